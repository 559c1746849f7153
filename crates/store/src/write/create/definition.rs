//! The metadata of a new array.

use nthdim_core::{ByteOrder, DType, Dense, Kind, NAT, Result, Shape, bail, error};
use nthdim_cpu::to_byte_order;

use super::meaning::{Meaning, Original, storage_dtype};
use super::{Incoming, Settings};
use crate::backend::place::BackendKind;
use crate::cf::{Conversion, Encoding, SEEN_AS, attributes, seen_as};
use crate::zarr::chunking;
use crate::zarr::meta::{self, Cell, Meta};
use crate::{Access, Compression, FileFormat, Reader, json};

pub struct Definition {
    pub meta: Meta,
    /// How the values that were given become numbers.
    pub encoding: Encoding,
    /// How the array is handed back.
    pub access: Access,
}

impl Definition {
    /// For an array that is created without values, and reads as `fill`.
    pub fn empty(
        incoming: Incoming<'_>,
        fill: Option<&Dense>,
        settings: &Settings,
    ) -> Result<Self> {
        let meaning = Meaning::new(incoming, settings)?;
        let decode = is_created_decoded(&meaning, incoming.dtype)?;
        let fill = match fill.or(settings.fill_value.as_ref()) {
            Some(fill) if decode => encoded(fill, &meaning.reading)?,
            Some(fill) => encoded(fill, &meaning.writing)?,
            None => meaning.reading.missing().unwrap_or(Cell::zero(meaning.writing.stored)),
        };
        Self::new(incoming, meaning, fill, decode, None, settings)
    }

    /// For an array that is saved. Any `chunks` take the place of the [`default_chunks`].
    pub fn for_values(
        incoming: Incoming<'_>,
        chunks: Option<&[usize]>,
        settings: &Settings,
    ) -> Result<Self> {
        let meaning = Meaning::new(incoming, settings)?;
        let stored = meaning.writing.stored;
        // Only Zarr has a fill value to hand on.
        let inherited_fill = (incoming.original.and_then(Reader::zarr))
            .filter(|zarr| zarr.handle.place.kind != BackendKind::Npy && zarr.elements.is_none())
            .filter(|_| settings.packing.is_none())
            .map(|zarr| zarr.state.meta.fill)
            .filter(|fill| fill.dtype == stored);
        let fill = match &settings.fill_value {
            Some(fill) => encoded(fill, &meaning.writing)?,
            None => (meaning.reading.missing().or(inherited_fill))
                .or_else(|| missing(incoming.dtype, &meaning.writing))
                .unwrap_or(Cell::zero(stored)),
        };
        let decode = Original::of(incoming).is_none_or(|original| !original.is_undecoded);
        Self::new(incoming, meaning, fill, decode, chunks, settings)
    }

    fn new(
        incoming: Incoming<'_>,
        meaning: Meaning,
        fill: Cell,
        decode: bool,
        chunks: Option<&[usize]>,
        settings: &Settings,
    ) -> Result<Self> {
        let shape = checked_shape(incoming)?;
        let size = meaning.writing.stored.size();
        let model = sharded_original(incoming);
        let (chunk, block) = match (settings.chunks.as_deref(), settings.blocks.as_deref(), model) {
            (None, None, Some(model)) => (model.chunk.clone(), model.block().into()),
            (chunk, block, _) => chunking::choose(shape, size, chunk.or(chunks), block)?,
        };
        let compression =
            settings.compression.or(model.and_then(compression_of)).unwrap_or_default();
        let codecs = chunking::codecs(&chunk, &block, size, compression);
        let mut document = meta::array_document(shape, &chunk, fill, codecs);
        document["attributes"] = meaning.attributes.into();
        let inherited = (incoming.original.map(Reader::dims))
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

fn checked_shape(incoming: Incoming<'_>) -> Result<&[usize]> {
    nthdim_core::shape::checked_size(incoming.shape).map_err(|cause| error!(Value, "{cause}"))?;
    Ok(incoming.shape)
}

/// Shards are laid out on purpose, so a copy of the whole array keeps them.
fn sharded_original(incoming: Incoming<'_>) -> Option<&Meta> {
    let meta = &incoming.original?.state()?.meta;
    (meta.sharding.is_some() && meta.shape[..] == *incoming.shape).then_some(meta)
}

/// The chunks that `incoming` would get, unless the settings or its original fix them.
pub fn default_chunks(incoming: Incoming<'_>, settings: &Settings) -> Result<Option<Shape>> {
    let is_given = settings.chunks.is_some() || settings.blocks.is_some();
    if is_given || sharded_original(incoming).is_some() {
        return Ok(None);
    }
    let size = storage_dtype(incoming.dtype, Original::of(incoming), settings).size();
    Ok(Some(chunking::choose(checked_shape(incoming)?, size, None, None)?.0))
}

/// The chunks that suit `incoming` in a file of `format`.
pub fn chunks_in(format: FileFormat, incoming: Incoming<'_>, settings: &Settings) -> Shape {
    format.chunks(
        incoming.shape,
        storage_dtype(incoming.dtype, Original::of(incoming), settings).size(),
    )
}

/// The `settings` with which `incoming` is staged for a file of `format`. Any `chunks` take the place of
/// the [usual ones](chunks_in).
pub fn for_file(
    format: FileFormat,
    incoming: Incoming<'_>,
    chunks: Option<&[usize]>,
    mut settings: Settings,
) -> Settings {
    // The chunks of NetCDF are those that are staged. An image is read in rows.
    let chosen =
        settings.chunks.take().or(chunks.map(Vec::from)).filter(|_| format == FileFormat::NetCdf);
    settings.chunks =
        Some(chosen.unwrap_or_else(|| chunks_in(format, incoming, &settings).to_vec()));
    settings.blocks = None;
    // In NetCDF the type of the factors is that of the values, which JSON cannot say.
    if let (DType::F32, Some(packing), Some(stored), Some(attrs)) =
        (incoming.dtype, &settings.packing, settings.storage_dtype, &mut settings.attrs)
        && attributes::rescales(packing)
    {
        attrs.insert(SEEN_AS.into(), seen_as(DType::F32, ByteOrder::NATIVE, stored));
    }
    settings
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

fn compression_of(meta: &Meta) -> Option<Compression> {
    let mut codecs = meta.codecs().iter().filter_map(json::named);
    codecs.find_map(|(_, settings)| settings.get("cname")?.as_str()?.parse().ok())
}
