//! Attributes, in the types that NetCDF has.

use nthdim_core::{DType, Kind, Result};
use rust_hdf5::{DatatypeMessage, H5Dataset, H5Group, H5Type, VarLenUnicode};
use serde_json::Value;

use super::netcdf::failed;
use crate::cf::SEEN_AS;
use crate::cf::attributes::{CODES, FACTORS, IN_PACKED_UNITS};
use crate::json::{self, Object};
use crate::zarr::meta::Cell;

/// Names that HDF5 and NetCDF-4 keep for themselves, and our own note.
const RESERVED: [&str; 8] = [
    "CLASS",
    "NAME",
    "DIMENSION_LIST",
    "REFERENCE_LIST",
    "_Netcdf4Dimid",
    "_Netcdf4Coordinates",
    "_NCProperties",
    SEEN_AS,
];
/// Longer text does not fit in the header of an object, and goes to the heap as a string.
const LONGEST_IN_HEADER: usize = 60_000;

#[derive(Clone, Copy)]
pub enum Owner<'a> {
    Group(&'a H5Group),
    Dataset(&'a H5Dataset),
}

impl Owner<'_> {
    fn text(self, name: &str, text: &str) -> rust_hdf5::Result<()> {
        if text.len() > LONGEST_IN_HEADER {
            return self.strings(name, &[text]);
        }
        let bytes = if text.is_empty() { vec![0] } else { text.into() };
        let datatype = DatatypeMessage::fixed_string(bytes.len() as u32);
        match self {
            Self::Group(group) => group.set_attr_typed(name, datatype, bytes),
            Self::Dataset(dataset) => dataset.set_attr_typed(name, datatype, bytes),
        }
    }

    fn strings(self, name: &str, strings: &[&str]) -> rust_hdf5::Result<()> {
        match self {
            Self::Group(group) => group.set_attr_string_array(name, strings),
            Self::Dataset(dataset) => dataset
                .new_attr::<VarLenUnicode>()
                .shape([strings.len() as u64])
                .create(name)?
                .write_string_array(strings),
        }
    }

    fn typed<T: H5Type + bytemuck::Pod>(self, name: &str, cells: &[Cell]) -> rust_hdf5::Result<()> {
        let values = Vec::from_iter(
            cells.iter().map(|cell| bytemuck::pod_read_unaligned::<T>(cell.bytes())),
        );
        match self {
            Self::Group(group) => group.set_attr_array_numeric(name, &values),
            Self::Dataset(dataset) => dataset
                .new_attr::<T>()
                .shape([values.len() as u64])
                .create(name)?
                .write_array(&values),
        }
    }

    fn numbers(self, name: &str, dtype: DType, cells: &[Cell]) -> rust_hdf5::Result<()> {
        match dtype {
            DType::I8 => self.typed::<i8>(name, cells),
            DType::I16 => self.typed::<i16>(name, cells),
            DType::I32 => self.typed::<i32>(name, cells),
            DType::I64 => self.typed::<i64>(name, cells),
            DType::U8 => self.typed::<u8>(name, cells),
            DType::U16 => self.typed::<u16>(name, cells),
            DType::U32 => self.typed::<u32>(name, cells),
            DType::U64 => self.typed::<u64>(name, cells),
            DType::F32 => self.typed::<f32>(name, cells),
            _ => self.typed::<f64>(name, cells),
        }
    }
}

fn is_number(value: &Value) -> bool {
    value.is_number()
        || value.is_boolean()
        || value.as_str().is_some_and(|text| text.starts_with('\0'))
}

/// The first of the usual dtypes that holds all the `items`, after the one that is `preferred`.
fn as_numbers(items: &[Value], preferred: Option<DType>) -> Option<(DType, Vec<Cell>)> {
    let is_float = |item: &Value| item.is_f64() || item.is_string();
    let usual: &[DType] = match items {
        _ if items.iter().any(is_float) => &[DType::F64],
        [Value::Bool(_), ..] => &[DType::I8, DType::F64],
        _ => &[DType::I32, DType::I64, DType::U64, DType::F64],
    };
    let cell = |dtype: DType, item: &Value| match dtype.kind() {
        Kind::Float if !item.is_boolean() => {
            json::float(item).map(|float| Cell::from_float(dtype, float))
        }
        _ => Cell::from_json(dtype, item),
    };
    let cells =
        |dtype| Some((dtype, items.iter().map(|item| cell(dtype, item)).collect::<Option<_>>()?));
    preferred.into_iter().chain(usual.iter().copied()).find_map(cells)
}

/// Writes `attrs`. For a variable of numbers, `numbers` has its dtype and whether it reads as float32.
pub fn put_all(owner: Owner<'_>, attrs: &Object, numbers: Option<(DType, bool)>) -> Result<()> {
    for (name, value) in attrs.iter().filter(|(name, _)| !RESERVED.contains(&name.as_str())) {
        let items = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
        let fits_float32 = |name: &&str| {
            attrs
                .get(*name)
                .and_then(json::float)
                .is_none_or(|factor| f64::from(factor as f32) == factor)
        };
        // The conventions want some in the type of the variable, and a factor's type is that of the values.
        let preferred = numbers.and_then(|(dtype, is_single)| match &**name {
            name if CODES.contains(&name) || IN_PACKED_UNITS.contains(&name) => Some(dtype),
            name if FACTORS.contains(&name) && is_single && FACTORS.iter().all(fits_float32) => {
                Some(DType::F32)
            }
            name if FACTORS.contains(&name) => Some(DType::F64),
            _ => None,
        });
        let cells = Some(items)
            .filter(|items| !items.is_empty() && items.iter().all(is_number))
            .and_then(|items| as_numbers(items, preferred));
        let strings = items.iter().map(Value::as_str).collect::<Option<Vec<_>>>();
        let put = match (cells, value, strings) {
            (Some((dtype, cells)), ..) => owner.numbers(name, dtype, &cells),
            (_, Value::String(text), _) => owner.text(name, text),
            (_, _, Some(strings)) if !strings.is_empty() => owner.strings(name, &strings),
            _ => owner.text(name, &json::text(value)),
        };
        put.map_err(|cause| failed(cause).within(format_args!("the attribute {name}")))?;
    }
    Ok(())
}
