//! The metadata of a new array.

use nthdim_core::{ByteOrder, DType, Dense, Kind, NAT, Result, Shape, bail, error};
use nthdim_cpu::to_byte_order;

use super::Settings;
use super::meaning::{Meaning, Original};
use crate::array::reader::Opened;
use crate::backend::place;
use crate::cf::{Conversion, Encoding, attributes};
use crate::json;
use crate::write::feed::Feed;
use crate::zarr::chunking;
use crate::zarr::meta::{self, Cell, Meta};
use crate::{Access, Compression, Reader};

pub struct Blueprint {
    pub meta: Meta,
    /// How the values that were given become numbers.
    pub encoding: Encoding,
    /// How the array is handed back.
    pub access: Access,
}

impl Blueprint {
    /// `feed` is what is being saved, if anything.
    pub fn new(
        shape: &[usize],
        dtype: (DType, ByteOrder),
        fill: Option<&Dense>,
        feed: Option<&Feed>,
        settings: &Settings,
    ) -> Result<Self> {
        nthdim_core::shape::checked_size(shape).map_err(|cause| error!(Value, "{cause}"))?;
        let source = feed.and_then(Feed::reader);
        let (original, home) = match source.map(|source| &*source.opened) {
            Some(Opened::Zarr { handle, state, .. }) => {
                let is_undecoded = !handle.access().decode;
                (Some(Original { state, is_undecoded }), Some(handle.place.kind))
            }
            _ => (None, None),
        };
        let meaning = Meaning::new(dtype, original, settings)?;
        let stored = meaning.writing.stored;
        let decode = match feed {
            Some(_) => original.is_none_or(|original| !original.is_undecoded),
            None => is_created_decoded(&meaning, dtype.0)?,
        };

        // A .npy file has no fill value to hand on.
        let inherited_fill = original
            .map(|original| original.state.meta.fill)
            .filter(|_| home != Some(place::Kind::Npy) && settings.packing.is_none())
            .filter(|fill| fill.dtype == stored);
        let fill = match fill.or(settings.fill_value.as_ref()) {
            Some(fill) if feed.is_none() && decode => encoded(fill, &meaning.reading)?,
            Some(fill) => encoded(fill, &meaning.writing)?,
            None => (meaning.reading.missing().or(inherited_fill))
                .or_else(|| feed.and_then(|_| missing(dtype.0, &meaning.writing)))
                .unwrap_or(Cell::zero(stored)),
        };

        // Shards are laid out on purpose, so a copy of the whole array keeps them.
        let model = original
            .map(|original| &original.state.meta)
            .filter(|meta| meta.sharding.is_some() && meta.shape[..] == *shape);
        let (chunk, block) = grid(shape, stored, model, feed, settings)?;
        let compression =
            settings.compression.or(model.and_then(compression_of)).unwrap_or_default();
        let codecs = chunking::codecs(&chunk, &block, stored.size(), compression);
        let mut document = meta::array_document(shape, &chunk, fill, codecs);
        document["attributes"] = meaning.attributes.into();
        let inherited = source
            .map(Reader::dims)
            .filter(|dims| dims.iter().any(Option::is_some) || dims.is_empty());
        if let Some(dims) = settings.dims.clone().or(inherited) {
            if dims.len() != shape.len() {
                bail!(Value, "{} dims do not name the {} axes", dims.len(), shape.len());
            }
            document.insert("dimension_names".into(), dims.into());
        }
        Ok(Self {
            meta: Meta::from_v3(document)?,
            encoding: meaning.writing,
            access: Access { writable: true, decode },
        })
    }
}

/// Whoever creates an array by the dtype of its packed numbers goes on to write such numbers.
fn is_created_decoded(meaning: &Meaning, dtype: DType) -> Result<bool> {
    let decode = !meaning.is_described || meaning.reading.dtype == dtype;
    if !decode && meaning.writing.is_packed() && attributes::rescales(&meaning.attributes) {
        bail!(Value, "it would read as {}; create it with that dtype", meaning.reading.dtype);
    }
    Ok(decode)
}

fn encoded(fill: &Dense, encoding: &Encoding) -> Result<Cell> {
    if fill.size() != 1 {
        let shape = nthdim_core::shape::Tuple(fill.shape());
        bail!(Value, "the fill value must be one value, not shape {shape}");
    }
    let mut encoding = encoding.clone();
    encoding.conversion = Conversion::Cast;
    let fill = encoding.convert(fill)?;
    // The fill value may be the missing code itself.
    encoding.conversion = Conversion::ByValue;
    Ok(Cell::first_of(&*to_byte_order(&encoding.encode(&fill)?, ByteOrder::NATIVE)?))
}

/// What is stored for the NaN or NaT of `dtype`, if it has one that can be stored.
fn missing(dtype: DType, encoding: &Encoding) -> Option<Cell> {
    let cell = match dtype.kind() {
        Kind::Float | Kind::Complex => Cell::from_float(dtype.to_real(), f64::NAN),
        Kind::Datetime | Kind::Timedelta => Cell::from_integer(dtype, NAT.into())?,
        _ => return None,
    };
    let can_be_missing = encoding.stored == DType::I64 || !encoding.stored.is_integer();
    encoded(&cell.to_dense().ok()?, encoding).ok().filter(|_| can_be_missing)
}

/// The sides of a chunk and of a block.
fn grid(
    shape: &[usize],
    stored: DType,
    model: Option<&Meta>,
    feed: Option<&Feed>,
    settings: &Settings,
) -> Result<(Shape, Shape)> {
    match (&settings.chunks, &settings.blocks, model) {
        (None, None, Some(model)) => Ok((model.chunk.clone(), model.block().into())),
        (None, None, None) => {
            let usual = chunking::choose(shape, stored.size(), None, None)?;
            match feed.map(|feed| feed.chunks(&usual.0)).transpose()?.flatten() {
                Some(chunk) => chunking::choose(shape, stored.size(), Some(&chunk), None),
                None => Ok(usual),
            }
        }
        (chunk, block, _) => {
            chunking::choose(shape, stored.size(), chunk.as_deref(), block.as_deref())
        }
    }
}

fn compression_of(meta: &Meta) -> Option<Compression> {
    let mut codecs = meta.codecs().iter().filter_map(json::named);
    codecs.find_map(|(_, settings)| settings.get("cname")?.as_str()?.parse().ok())
}
