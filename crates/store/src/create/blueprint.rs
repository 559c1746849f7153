//! The metadata of a new array.

use nthdim_core::{ByteOrder, DType, Dense, Kind, Result, bail};
use nthdim_cpu::to_byte_order;

use super::Settings;
use crate::cf::{Encoding, SEEN_AS, seen_as};
use crate::feed::Feed;
use crate::handle::State;
use crate::json::{self, Object};
use crate::meta::{self, Cell, Meta};
use crate::reader::Opened;
use crate::{Access, Compression, Reader, chunking};

pub struct Blueprint {
    pub meta: Meta,
    pub encoding: Encoding,
    /// How the array is handed back, so that it reads as the values that were given.
    pub access: Access,
}

impl Blueprint {
    /// `feed` is what is being saved, if anything.
    pub fn new(
        shape: &[usize],
        (dtype, order): (DType, ByteOrder),
        fill: Option<&Dense>,
        feed: Option<&Feed>,
        settings: &Settings,
    ) -> Result<Self> {
        nthdim_core::shape::checked_size(shape)
            .map_err(|cause| nthdim_core::error!(Value, "{cause}"))?;
        let source = feed.and_then(Feed::reader);
        let state = source.and_then(Reader::state);
        let (hidden, shown) = state.map(State::attributes).unwrap_or_default();
        let mut attributes = settings.attrs.clone().unwrap_or(shown);
        let same_numbers =
            state.filter(|state| settings.storage_dtype.is_none_or(|d| d == state.meta.dtype));
        let is_widened = state.zip(settings.storage_dtype).is_some_and(|(state, stored)| {
            let is_repacked = state.encoding.attributes.iter().any(|a| attributes.contains_key(*a));
            let numbers = state.meta.dtype;
            state.encoding.unpacked() != numbers && holds_all(stored, numbers) && !is_repacked
        });
        if same_numbers.is_some() || is_widened {
            attributes = hidden.into_iter().chain(attributes).collect();
        }
        let stored =
            settings.storage_dtype.or(same_numbers.map(|state| state.meta.dtype)).unwrap_or(dtype);
        meta::spell_fill_as_xarray(&mut attributes, stored);
        let is_raw = matches!(source.map(|s| &*s.opened), Some(Opened::Zarr { handle, .. }) if !handle.access().decode);
        let (encoding, decode) = match same_numbers {
            Some(_) if is_raw => (Encoding::raw(stored, ByteOrder::NATIVE), false),
            _ => encoding((dtype, order), stored, &mut attributes)?,
        };
        let fill = match fill {
            Some(fill) => {
                Cell::first_of(&*to_byte_order(&encoding.encode(fill)?, ByteOrder::NATIVE)?)
            }
            None => (encoding.missing().or(same_numbers.map(|state| state.meta.fill)))
                .unwrap_or(Cell::zero(stored)),
        };

        // Shards are laid out on purpose, so a copy of the whole array keeps them.
        let model = state
            .map(|state| &state.meta)
            .filter(|meta| meta.sharding.is_some() && meta.shape[..] == *shape);
        let (chunk, block) = match (&settings.chunks, &settings.blocks, model) {
            (None, None, Some(model)) => (model.chunk.clone(), model.block().into()),
            (None, None, None) => {
                let usual = chunking::choose(shape, stored.size(), None, None)?;
                match feed.map(|feed| feed.chunks(&usual.0)).transpose()?.flatten() {
                    Some(chunk) => chunking::choose(shape, stored.size(), Some(&chunk), None)?,
                    None => usual,
                }
            }
            (chunk, block, _) => {
                chunking::choose(shape, stored.size(), chunk.as_deref(), block.as_deref())?
            }
        };
        let compression =
            settings.compression.or(model.and_then(compression_of)).unwrap_or_default();
        let codecs = chunking::codecs(&chunk, &block, stored.size(), compression);
        let mut document = meta::array_document(shape, &chunk, fill, codecs);
        document["attributes"] = attributes.into();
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
            encoding,
            access: Access { writable: true, decode },
        })
    }
}

/// How values of `dtype` become numbers of `stored`, and whether that is by decoding.
fn encoding(
    (dtype, order): (DType, ByteOrder),
    stored: DType,
    attributes: &mut Object,
) -> Result<(Encoding, bool)> {
    attributes.shift_remove(SEEN_AS);
    let implied = Encoding::new(stored, ByteOrder::NATIVE, attributes)?;
    if dtype == stored && implied.dtype != dtype {
        // Numbers labelled "days since 2000" or with a scale are given as they are to be stored.
        return Ok((Encoding::raw(stored, ByteOrder::NATIVE), false));
    }
    if (implied.dtype, ByteOrder::NATIVE) != (dtype, order) {
        attributes.insert(SEEN_AS.into(), seen_as(dtype, order, stored));
    }
    Ok((Encoding::new(stored, ByteOrder::NATIVE, attributes)?, true))
}

/// Whether both are integer types, and `wide` has every value of `narrow`.
fn holds_all(wide: DType, narrow: DType) -> bool {
    let has_signs = wide.kind() == Kind::Signed || narrow.kind() == Kind::Unsigned;
    wide.is_integer() && narrow.is_integer() && wide.size() > narrow.size() && has_signs
}

fn compression_of(meta: &Meta) -> Option<Compression> {
    let mut codecs = meta.codecs().iter().filter_map(json::named);
    codecs.find_map(|(_, settings)| settings.get("cname")?.as_str()?.parse().ok())
}
