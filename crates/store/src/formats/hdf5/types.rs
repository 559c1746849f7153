//! HDF5's data types, and the values of its attributes.

use hdf5_reader::{Attribute, Dataset, Datatype, StringSize, VarLenKind};
use nthdim_core::{ByteOrder, DType, Kind, Result};
use serde_json::Value;

use super::translated;
use crate::TextKind;
use crate::formats::variable::Words;
use crate::formats::{text_of, unsupported};
use crate::json::{self, Object};
use crate::zarr::meta::Cell;

/// The attributes in which HDF5 and NetCDF-4 keep their dimensions and their own notes.
const HIDDEN: [&str; 8] = [
    "DIMENSION_LIST",
    "DIMENSION_LABELS",
    "REFERENCE_LIST",
    "_Netcdf4Dimid",
    "_Netcdf4Coordinates",
    "_NCProperties",
    "_nc3_strict",
    "_Netcdf4BeginId",
];

fn order_of(order: hdf5_reader::ByteOrder) -> ByteOrder {
    match order {
        hdf5_reader::ByteOrder::LittleEndian => ByteOrder::Little,
        hdf5_reader::ByteOrder::BigEndian => ByteOrder::Big,
    }
}

fn numeric(kind: Kind, size: usize) -> Option<DType> {
    let fits =
        |dtype: &DType| (dtype.kind(), dtype.size()) == (kind, size) && *dtype != DType::BF16;
    DType::NUMERIC.into_iter().find(fits)
}

/// The dtype that h5py gives, if we have it.
fn number_type(datatype: &Datatype) -> Option<(DType, ByteOrder)> {
    let (kind, size, order) = match datatype {
        Datatype::FixedPoint { size, signed: true, byte_order } => (Kind::Signed, size, byte_order),
        Datatype::FixedPoint { size, byte_order, .. } | Datatype::Bitfield { size, byte_order } => {
            (Kind::Unsigned, size, byte_order)
        }
        Datatype::FloatingPoint { size, byte_order } => (Kind::Float, size, byte_order),
        Datatype::Enum { base, members } => {
            let (dtype, order) = number_type(base)?;
            let is_bool = dtype.size() == 1
                && members.iter().map(|member| &member.name).eq(["FALSE", "TRUE"]);
            return Some((if is_bool { DType::Bool } else { dtype }, order));
        }
        Datatype::Compound { size, fields } => {
            let [re, im] = &fields[..] else { return None };
            let (part, order) =
                number_type(&re.datatype).filter(|(part, _)| part.kind() == Kind::Float)?;
            let is_complex = (&*re.name, &*im.name) == ("r", "i")
                && number_type(&im.datatype) == Some((part, order))
                && (re.byte_offset, im.byte_offset as usize, *size as usize)
                    == (0, part.size(), 2 * part.size());
            return Some((numeric(Kind::Complex, *size as usize).filter(|_| is_complex)?, order));
        }
        _ => return None,
    };
    Some((numeric(kind, usize::from(*size))?, order_of(*order)))
}

/// The type of the numbers in `dataset`.
pub fn dtype_of(dataset: &Dataset) -> Result<(DType, ByteOrder)> {
    let Some((dtype, order)) = number_type(dataset.dtype()) else {
        return Err(unsupported(match dataset.dtype() {
            Datatype::Compound { .. } => "a compound data type".into(),
            Datatype::VarLen { .. } => "a data type of variable length".into(),
            Datatype::Array { .. } => "a data type of arrays".into(),
            Datatype::Opaque { .. } => "an opaque data type".into(),
            Datatype::Reference { .. } => "a data type of references".into(),
            other => format!("the data type {other:?}"),
        }));
    };
    if !matches!(dataset.dtype(), Datatype::FixedPoint { .. } | Datatype::FloatingPoint { .. }) {
        return Ok((dtype, order));
    }
    // The library drops which bits are used, so those are taken from the message itself.
    let raw = dataset.raw_datatype().map_err(translated)?;
    let precision = usize::from(u16::from_le_bytes([raw[10], raw[11]]));
    let is_vax = raw[1] & 0x40 != 0;
    let is_whole = raw[8..10] == [0, 0] && precision == 8 * dtype.size();
    match (dtype, raw.get(13)) {
        _ if !is_whole => Err(unsupported(format_args!("{dtype} cut down to {precision} bits"))),
        _ if dtype.is_integer() => Ok((dtype, order)),
        (DType::F16, Some(8)) => Ok((DType::BF16, order)),
        (DType::F16, Some(5)) | (DType::F32, Some(8)) | (DType::F64, Some(11)) if !is_vax => {
            Ok((dtype, order))
        }
        _ => Err(unsupported("a float that is not IEEE's")),
    }
}

/// What the strings are, if the type is one of text.
pub fn text_kind(datatype: &Datatype) -> Option<TextKind> {
    match datatype {
        Datatype::String { size: StringSize::Fixed(width), .. } => {
            Some(TextKind::Bytes { width: *width as usize })
        }
        Datatype::String { .. } | Datatype::VarLen { kind: VarLenKind::String, .. } => {
            Some(TextKind::Unicode)
        }
        _ => None,
    }
}

/// One stored element.
pub fn cell(dtype: DType, order: ByteOrder, bytes: &[u8]) -> Cell {
    let mut bytes = bytes.to_vec();
    Words::in_order(order).to_native(dtype, &mut bytes);
    Cell::new(dtype, &bytes)
}

/// The items of an attribute, unless it holds neither numbers nor text.
fn items(attribute: &Attribute) -> Option<Vec<Value>> {
    if let Datatype::String { size: StringSize::Fixed(width), .. } = attribute.datatype {
        let strings = attribute.raw_data.chunks(width.max(1) as usize);
        let text = |string: &[u8]| text_of(string).trim_end_matches('\0').into();
        // NetCDF-4 writes empty text as no string at all.
        let is_empty = attribute.shape.contains(&0) || attribute.raw_data.is_empty();
        return Some(if is_empty { vec!["".into()] } else { strings.map(text).collect() });
    }
    if text_kind(&attribute.datatype).is_some() {
        return Some(attribute.read_strings().ok()?.into_iter().map(Value::from).collect());
    }
    let (dtype, order) = number_type(&attribute.datatype)?;
    let number = |bytes| match cell(dtype, order, bytes) {
        float if dtype.kind() == Kind::Float => json::from_float(float.to_float()),
        other => other.to_json(),
    };
    let count = attribute.num_elements().ok()? as usize;
    Some(attribute.raw_data.chunks_exact(dtype.size()).take(count).map(number).collect())
}

/// `items` as lists within lists of this shape.
fn nested(mut items: Vec<Value>, shape: &[u64]) -> Value {
    for &len in shape.iter().skip(1).rev().filter(|&&len| len > 0) {
        items = items.chunks(len as usize).map(Value::from).collect();
    }
    items.into()
}

/// The attributes that users see. As in NetCDF, a list of one item is that item.
pub fn attributes(all: &[Attribute]) -> Object {
    let is_scale = all.iter().any(|each| {
        each.name == "CLASS" && each.read_string().is_ok_and(|class| class == "DIMENSION_SCALE")
    });
    let is_hidden =
        |name: &str| HIDDEN.contains(&name) || (is_scale && matches!(name, "CLASS" | "NAME"));
    let pair = |attribute: &Attribute| {
        let mut items = items(attribute)?;
        let value =
            if items.len() == 1 { items.remove(0) } else { nested(items, &attribute.shape) };
        Some((attribute.name.clone(), value))
    };
    all.iter().filter(|attribute| !is_hidden(&attribute.name)).filter_map(pair).collect()
}
