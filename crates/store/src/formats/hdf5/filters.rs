//! HDF5's filters, as steps of our chains of codecs.

use hdf5_reader::FilterRegistry;
use hdf5_reader::messages::filter_pipeline::FilterDescription;
use nthdim_core::Result;

use crate::formats::unsupported;
use crate::json::Object;
use crate::scratch::Scratch;
use crate::zarr::codec::{Blosc, Checksum, Compressor, Decoder, Step, damaged};

/// The name of a filter, by the number that the HDF Group has given it.
pub fn name(filter: &FilterDescription) -> String {
    let known = match filter.id {
        1 => "deflate",
        2 => "shuffle",
        3 => "fletcher32",
        4 => "szip",
        5 => "nbit",
        6 => "scaleoffset",
        307 => "bzip2",
        32000 => "lzf",
        32001 => "blosc",
        32004 => "lz4",
        32008 => "bitshuffle",
        32013 => "zfp",
        32015 => "zstd",
        32026 => "blosc2",
        id => {
            return format!("{} (number {id})", filter.name.as_deref().unwrap_or("without a name"));
        }
    };
    known.into()
}

/// The step that undoes `filter`, for elements of `size` bytes.
pub fn step(filter: &FilterDescription, size: usize) -> Result<Step> {
    Ok(match &*name(filter) {
        "deflate" => Step::Compress(Compressor::Zlib(0)),
        "shuffle" => Step::Shuffle(size),
        "fletcher32" => Step::Check(Checksum::FLETCHER32),
        "bzip2" => Step::Compress(Compressor::Bzip2(1)),
        "zstd" => Step::Compress(Compressor::Zstd { level: 0, has_checksum: false }),
        "blosc" => Step::Blosc(Blosc::parse(&Object::new(), size)?),
        "lzf" => Step::ReadOnly(Box::new(Expander(expand_lzf))),
        "lz4" => Step::ReadOnly(Box::new(Expander(expand_lz4))),
        "szip" | "nbit" | "scaleoffset" => {
            Step::ReadOnly(Box::new(InLibrary { filter: filter.clone(), size }))
        }
        name => return Err(unsupported(format_args!("the HDF5 filter {name}"))),
    })
}

/// A filter that only HDF5 has, which its parser decodes.
struct InLibrary {
    filter: FilterDescription,
    size: usize,
}

impl Decoder for InLibrary {
    fn decode(&self, bytes: &[u8], limit: usize) -> Result<Scratch> {
        let decoded =
            FilterRegistry::new().apply_with_limit(&self.filter, bytes, self.size, Some(limit));
        Scratch::copy_of(&decoded.map_err(damaged)?)
    }
}

/// A filter whose function fills a buffer and returns the length, unless the bytes are damaged.
struct Expander(fn(&[u8], &mut [u8]) -> Option<usize>);

impl Decoder for Expander {
    fn decode(&self, bytes: &[u8], limit: usize) -> Result<Scratch> {
        let mut target = Scratch::new(limit)?;
        let len = self.0(bytes, &mut target).ok_or_else(|| damaged("it does not decompress"))?;
        target.truncate(len);
        Ok(target)
    }
}

/// The decoded length of the chunk and that of a block, and then each block after its own length. One
/// that LZ4 cannot shrink is stored as it is.
fn expand_lz4(mut bytes: &[u8], target: &mut [u8]) -> Option<usize> {
    let number = |bytes: &mut &[u8], width: usize| {
        Some(
            bytes
                .split_off(..width)?
                .iter()
                .fold(0, |number, &byte| number << 8 | usize::from(byte)),
        )
    };
    let len = number(&mut bytes, 8)?;
    for block in target.get_mut(..len)?.chunks_mut(number(&mut bytes, 4)?.max(1)) {
        let stored_len = number(&mut bytes, 4)?;
        let stored = bytes.split_off(..stored_len)?;
        if stored_len == block.len() {
            block.copy_from_slice(stored);
        } else if lz4::block::decompress_to_buffer(stored, block.len().try_into().ok(), block)
            .ok()?
            != block.len()
        {
            return None;
        }
    }
    Some(len)
}

/// The compressor that comes with h5py. A control byte begins either a run of literal bytes or a copy
/// of earlier ones.
fn expand_lzf(mut bytes: &[u8], target: &mut [u8]) -> Option<usize> {
    let mut end = 0;
    while let Some(&control) = bytes.split_off_first() {
        let (mut len, low_bits) = (usize::from(control >> 5), usize::from(control & 31));
        if len == 0 {
            let literal = bytes.split_off(..low_bits + 1)?;
            target.get_mut(end..end + literal.len())?.copy_from_slice(literal);
            end += literal.len();
            continue;
        }
        if len == 7 {
            len += usize::from(*bytes.split_off_first()?);
        }
        let distance = (low_bits << 8) + usize::from(*bytes.split_off_first()?) + 1;
        let window = target.get_mut(end.checked_sub(distance)?..end + len + 2)?;
        // The copy may overlap its source, which then repeats.
        (distance..window.len()).for_each(|at| window[at] = window[at - distance]);
        end += len + 2;
    }
    Some(end)
}
