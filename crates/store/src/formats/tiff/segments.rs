//! The strips and tiles of a series, which are its chunks.

use std::cell::RefCell;
use std::ops::Range;
use std::sync::Arc;

use bytemuck::Pod;
use nthdim_core::{ByteOrder, Result, Shape};
use weezl::decode::{Configuration, Decoder};
use weezl::{BitOrder, LzwStatus};

use super::page::{Page, UNCOMPRESSED};
use super::series::Series;
use super::{Tiff, attributes};
use crate::formats::variable::{ChunkIndex, Coding, Runs, Starts, Variable, Words, geometry};
use crate::formats::{Entry, Labels, unsupported};
use crate::scratch::Scratch;
use crate::zarr::chunks::OutputPart;
use crate::zarr::codec::{Compressor, damaged, drain};
use crate::zarr::meta::{Cell, Meta};

const FORMAT: &str = "TIFF";
const NO_PREDICTOR: u16 = 1;
const HORIZONTAL_PREDICTOR: u16 = 2;
const FLOAT_PREDICTOR: u16 = 3;
const PACKBITS: u16 = 32773;

thread_local! {
    static LZW: RefCell<Decoder> =
        RefCell::new(Configuration::with_tiff_size_switch(BitOrder::Msb, 8).with_yield_on_full_buffer(true).build());
}

/// The name of a compression that we read.
fn compression_name(code: u16) -> Result<&'static str> {
    let other = match code {
        UNCOMPRESSED => return Ok("none"),
        5 => return Ok("lzw"),
        8 | 32946 => return Ok("deflate"),
        PACKBITS => return Ok("packbits"),
        34925 => return Ok("lzma"),
        34926 | 50000 => return Ok("zstd"),
        2..=4 => "CCITT",
        6 | 7 => "JPEG",
        33003 | 33005 | 34712 => "JPEG 2000",
        34887 => "LERC",
        50001 => "WebP",
        50002 | 52546 => "JPEG XL",
        _ => "of that kind",
    };
    Err(unsupported(format_args!("TIFF compression {code} ({other})")))
}

impl Tiff {
    pub(super) fn array(&self, series: &Series) -> Result<Entry> {
        let page = &series.page;
        let codec = compression_name(page.compression)?;
        let dtype = page.dtype()?;
        let attrs = attributes::attributes(&self.pages[series.pages[0]], dtype, page.samples);
        // GDAL leaves out the tiles that hold only its code for missing values.
        let fill = attrs
            .get("_FillValue")
            .and_then(|code| Cell::from_json(dtype, code))
            .unwrap_or(Cell::zero(dtype));
        let letters = Vec::from_iter(series.axes.iter().map(|axis| axis.letter));
        let is_unique =
            |letter: &char| letters.iter().filter(|other| *other == letter).count() == 1;
        let name = |letter: &char| {
            (!matches!(letter, 'Q' | 'I') && is_unique(letter))
                .then(|| letter.to_lowercase().to_string())
        };
        let labels = Labels { dims: letters.iter().map(name).collect(), attrs };

        let shape: Shape = series.axes.iter().map(|axis| axis.len).collect();
        let ranges = self.ranges(series)?;
        let words = Words::in_order(self.order);
        let has_whole_words = page.bits() == 8 * dtype.size();
        let is_plain = page.compression == UNCOMPRESSED
            && page.predictor == NO_PREDICTOR
            && has_whole_words
            && !page.is_bit_reversed;
        if let Some(starts) = starts_of_pages(series, &ranges, dtype.size()).filter(|_| is_plain) {
            let is_a_page = |&axes: &usize| {
                shape[axes..].iter().try_fold(1usize, |size, &len| size.checked_mul(len))
                    == Some(page.size())
            };
            let runs =
                Runs { starts, outer_axes: (0..=shape.len()).find(is_a_page).unwrap_or(0), words };
            return Ok(Entry::array(
                labels,
                runs.variable(self.input.clone(), FORMAT, &shape, fill)?,
            ));
        }
        if series.pages.len() != series.page_count() {
            return Err(damaged("its description calls for pages that it lacks"));
        }
        let predictor = match page.predictor {
            NO_PREDICTOR => None,
            HORIZONTAL_PREDICTOR if has_whole_words && dtype.size() <= 8 => {
                Some("horizontal predictor")
            }
            FLOAT_PREDICTOR if dtype.kind() == nthdim_core::Kind::Float => Some("float predictor"),
            other => {
                return Err(unsupported(format_args!(
                    "the TIFF predictor {other} for {} bits of {dtype}",
                    page.bits()
                )));
            }
        };
        let coding = match is_plain {
            true => Coding::Plain(words),
            false => {
                Coding::Compressed(predictor.into_iter().chain([codec]).map(String::from).collect())
            }
        };
        let chunk: Shape = series.axes.iter().map(|axis| axis.side).collect();
        let meta = geometry(&shape, &chunk, fill)?;
        let index = Box::new(Segments {
            page: page.clone(),
            codec,
            order: self.order,
            meta: meta.clone(),
            ranges,
        });
        Ok(Entry::array(
            labels,
            Variable { input: self.input.clone(), format: FORMAT, meta, index, coding },
        ))
    }

    /// The bytes of each strip or tile of `series`. One that was never written has none.
    fn ranges(&self, series: &Series) -> Result<Vec<Range<u64>>> {
        let count = series.page.segment_count();
        let mut ranges = Vec::new();
        for ifd in series.pages.iter().map(|&number| &self.pages[number]) {
            let table = ifd
                .tile_offsets()
                .zip(ifd.tile_byte_counts())
                .or_else(|| ifd.strip_offsets().zip(ifd.strip_byte_counts()));
            let table = table.filter(|(starts, lens)| starts.len().min(lens.len()) >= count);
            let (starts, lens) =
                table.ok_or_else(|| damaged("a page lists too few strips or tiles"))?;
            for (start, len) in starts.into_iter().zip(lens).take(count) {
                if (start == 0) != (len == 0) && !series.page.is_tiled {
                    return Err(damaged("a strip has no place or no length"));
                }
                ranges.push(self.input.range(start, if start == 0 { 0 } else { len })?);
            }
        }
        Ok(ranges)
    }
}

/// Where each page begins, if the strips of each make one run of elements of `size` bytes.
fn starts_of_pages(series: &Series, ranges: &[Range<u64>], size: usize) -> Option<Starts> {
    let page = &series.page;
    let bytes = page.size().checked_mul(size)? as u64;
    let start = |strips: &[Range<u64>]| {
        let (first, last) = (strips.first()?.start, strips.last()?.end);
        let is_run = strips.windows(2).all(|pair| pair[0].end == pair[1].start)
            && last.checked_sub(first) == Some(bytes);
        (is_run && !page.is_tiled).then_some(first)
    };
    let starts = ranges.chunks(page.segment_count()).map(start).collect::<Option<Vec<_>>>()?;
    Some(match starts[..] {
        [first] => Starts::Strided { first, stride: bytes },
        _ => Starts::Listed(starts),
    })
}

struct Segments {
    page: Page,
    codec: &'static str,
    order: ByteOrder,
    meta: Arc<Meta>,
    ranges: Vec<Range<u64>>,
}

impl Segments {
    /// At most `limit` bytes.
    fn decompress(&self, bytes: &[u8], limit: usize) -> Result<Scratch> {
        match self.codec {
            "deflate" => Compressor::Zlib(0).decode(bytes, limit, limit),
            "zstd" => {
                Compressor::Zstd { level: 0, has_checksum: false }.decode(bytes, limit, limit)
            }
            "lzma" => drain(lzma_rust2::XzReader::new(bytes, false), limit),
            "lzw" => expand_lzw(bytes, limit),
            "packbits" => Scratch::copy_of(
                &tiff_reader::filters::decompress(PACKBITS, bytes, 0, None, limit)
                    .map_err(damaged)?,
            ),
            _ => Scratch::copy_of(bytes),
        }
    }

    /// Turns decompressed `rows` of `row_bytes` each into elements.
    fn undo_predictor(&self, rows: &mut [u8], row_bytes: usize) -> Result<()> {
        let (dtype, samples) = (self.meta.dtype, self.page.interleaved());
        if self.page.predictor == FLOAT_PREDICTOR {
            // Its bytes are in one order whatever the file's.
            let order = tiff_reader::ByteOrder::BigEndian;
            let undo = |row| {
                tiff_reader::filters::fix_endianness_and_predict(
                    row,
                    self.page.bits() as u16,
                    samples as u16,
                    order,
                    FLOAT_PREDICTOR,
                )
            };
            return rows.chunks_mut(row_bytes).try_for_each(undo).map_err(damaged);
        }
        Words::in_order(self.order).to_native(dtype, rows);
        for row in
            rows.chunks_mut(row_bytes).filter(|_| self.page.predictor == HORIZONTAL_PREDICTOR)
        {
            match dtype.size() {
                1 => accumulate(row, samples, u8::wrapping_add),
                2 => accumulate(row, samples, u16::wrapping_add),
                4 => accumulate(row, samples, u32::wrapping_add),
                _ => accumulate(row, samples, u64::wrapping_add),
            }
        }
        Ok(())
    }

    /// Widens samples that fill only a part of a word. Each row begins a new byte, with its top bit.
    fn unpack(&self, rows: &[u8], row_bytes: usize) -> Result<Scratch> {
        let (dtype, bits) = (self.meta.dtype, self.page.bits());
        let row_len = self.page.columns * self.page.interleaved() * dtype.size();
        let mut words = Scratch::new(rows.len() / row_bytes * row_len)?;
        for (row, target) in rows.chunks(row_bytes).zip(words.chunks_mut(row_len)) {
            let mut bytes = row.iter();
            let (mut held, mut count) = (0u64, 0);
            for word in target.chunks_mut(dtype.size()) {
                while count < bits {
                    held = held << 8 | u64::from(*bytes.next().unwrap_or(&0));
                    count += 8;
                }
                count -= bits;
                word.copy_from_slice(
                    Cell::from_bits(dtype, held >> count & ((1 << bits) - 1)).bytes(),
                );
            }
        }
        Ok(words)
    }
}

impl ChunkIndex for Segments {
    fn find(&self, chunk: usize) -> Result<Option<Range<u64>>> {
        Ok(Some(self.ranges[chunk].clone()).filter(|range| !range.is_empty()))
    }

    fn decode(&self, chunk: usize, bytes: &[u8], mut part: OutputPart<'_>, _: usize) -> Result<()> {
        let page = &self.page;
        let row_bytes = (page.columns * page.interleaved() * page.bits()).div_ceil(8);
        let top =
            chunk / page.width.div_ceil(page.columns) % page.height.div_ceil(page.rows) * page.rows;
        let needed = page.rows.min(page.height - top) * row_bytes;
        let reversed = page
            .is_bit_reversed
            .then(|| Vec::from_iter(bytes.iter().map(|byte| byte.reverse_bits())));
        let mut rows =
            self.decompress(reversed.as_deref().unwrap_or(bytes), page.rows * row_bytes)?;
        if rows.len() < needed {
            return Err(damaged(format_args!("it decodes to {} bytes, not {needed}", rows.len())));
        }
        rows.truncate(needed);
        if page.bits() == 8 * self.meta.dtype.size() {
            self.undo_predictor(&mut rows, row_bytes)?;
        } else {
            rows = self.unpack(&rows, row_bytes)?;
        }
        part.copy(&rows, &self.meta.chain.layout)
    }

    fn stored_bytes(&self) -> Result<u64> {
        Ok(self.ranges.iter().map(|range| range.end - range.start).sum())
    }
}

/// Adds to each sample of `row` the same one of the pixel before it.
fn accumulate<T: Pod>(row: &mut [u8], samples: usize, add: impl Fn(T, T) -> T) {
    let row: &mut [T] = bytemuck::cast_slice_mut(row);
    if samples == 1 {
        // A running sum stays in a register, which the general loop's does not.
        let mut sum = T::zeroed();
        for sample in row {
            sum = add(sum, *sample);
            *sample = sum;
        }
        return;
    }
    for at in samples..row.len() {
        row[at] = add(row[at - samples], row[at]);
    }
}

fn expand_lzw(mut bytes: &[u8], limit: usize) -> Result<Scratch> {
    if bytes.starts_with(&[0, 1]) {
        return Err(unsupported("the LZW of TIFF 5"));
    }
    let mut target = Scratch::new(limit)?;
    let mut len = 0;
    LZW.with_borrow_mut(|decoder| {
        decoder.reset();
        while len < limit {
            let step = decoder.decode_bytes(bytes, &mut target[len..]);
            bytes = &bytes[step.consumed_in..];
            len += step.consumed_out;
            if !matches!(step.status.map_err(damaged)?, LzwStatus::Ok) {
                break;
            }
        }
        Ok::<_, nthdim_core::Error>(())
    })?;
    target.truncate(len);
    Ok(target)
}
