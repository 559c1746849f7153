//! NetCDF-3, in its three variants: CDF-1, CDF-2 and CDF-5.

use std::sync::Arc;

use netcdf_reader::classic::header::{ClassicHeader, parse_header};
use netcdf_reader::{NcAttrValue, NcAttribute, NcFormat, NcType, NcVariable};
use nthdim_core::{ByteOrder, DType, Result, Shape, bail, error};
use serde_json::Value;

use super::input::{Input, Pages};
use super::variable::{Runs, Starts, Variable, Words};
use super::{Catalog, Entry, Labels, scale_in_float32, unsupported};
use crate::cf::attributes::FACTORS;
use crate::json::{self, Object};
use crate::zarr::codec::damaged;
use crate::zarr::meta::Cell;
use crate::{Subset, TextKind};

/// The header does not say how long it is, so ever more of the file is tried, from this many bytes.
const FIRST_GUESS: usize = 8 << 10;
const LONGEST_HEADER: usize = 64 << 20;

pub struct Classic {
    input: Arc<Input>,
    header: ClassicHeader,
    /// The bytes from one record to the next.
    record_stride: u64,
}

impl Classic {
    pub fn open(input: &Arc<Input>, pages: &Pages, version: u8) -> Result<Self> {
        let format = match version {
            1 => NcFormat::Classic,
            2 => NcFormat::Offset64,
            _ => NcFormat::Cdf5,
        };
        if pages.read(4, 4)?[..] == [0xff; 4] {
            return Err(unsupported("a file that was streamed without a count of its records"));
        }
        let longest = input.len.min(LONGEST_HEADER as u64) as usize;
        let mut len = FIRST_GUESS.min(longest);
        let header = loop {
            match parse_header(&pages.read(0, len)?, format) {
                Ok(header) => break header,
                Err(_) if len < longest => len = (4 * len).min(longest),
                Err(cause) => bail!(Io, "it is truncated or damaged: {cause}"),
            }
        };
        let records = header.variables.iter().filter(|variable| variable.is_record_var);
        let sizes = Vec::from_iter(records.map(|variable| variable.record_size));
        // Records are padded to four bytes, unless they hold only one variable.
        let record_stride = match sizes[..] {
            [size] => size,
            _ => sizes
                .iter()
                .fold(0u64, |sum, size| sum.saturating_add(size.div_ceil(4).saturating_mul(4))),
        };
        let file = Self { input: input.clone(), header, record_stride };
        file.header.variables.iter().try_for_each(|variable| file.check_end(variable))?;
        Ok(file)
    }

    fn check_end(&self, variable: &NcVariable) -> Result<()> {
        let len = match (variable.is_record_var, self.header.numrecs.checked_sub(1)) {
            (false, _) => variable._data_size,
            (true, Some(last)) => {
                self.record_stride.saturating_mul(last).saturating_add(variable.record_size)
            }
            (true, None) => return Ok(()),
        };
        self.input.range(variable.data_offset, len).map(drop)
    }

    fn find(&self, name: &str) -> Option<&NcVariable> {
        self.header.variables.iter().find(|variable| variable.name == name)
    }

    fn numbers(&self, variable: &NcVariable) -> Result<Variable> {
        let dtype = match variable.dtype {
            NcType::Byte => DType::I8,
            NcType::Char | NcType::UByte => DType::U8,
            NcType::Short => DType::I16,
            NcType::UShort => DType::U16,
            NcType::Int => DType::I32,
            NcType::UInt => DType::U32,
            NcType::Int64 => DType::I64,
            NcType::UInt64 => DType::U64,
            NcType::Float => DType::F32,
            NcType::Double => DType::F64,
            _ => return Err(damaged("a variable has a type that NetCDF-3 lacks")),
        };
        let shape: Shape = variable.dimensions.iter().map(|dim| dim.size as usize).collect();
        let runs = Runs {
            starts: Starts::Strided { first: variable.data_offset, stride: self.record_stride },
            outer_axes: variable.is_record_var.into(),
            words: Words::in_order(ByteOrder::Big),
        };
        runs.variable(self.input.clone(), "NetCDF-3", &shape, Cell::zero(dtype))
    }
}

fn attributes(all: &[NcAttribute]) -> Object {
    fn numbers<T: Copy + Into<Value>>(values: &[T]) -> Vec<Value> {
        values.iter().map(|&value| value.into()).collect()
    }
    let pair = |attribute: &NcAttribute| {
        let mut values = match &attribute.value {
            NcAttrValue::Chars(text) => vec![text.trim_end_matches('\0').into()],
            NcAttrValue::Bytes(values) => numbers(values),
            NcAttrValue::UBytes(values) => numbers(values),
            NcAttrValue::Shorts(values) => numbers(values),
            NcAttrValue::UShorts(values) => numbers(values),
            NcAttrValue::Ints(values) => numbers(values),
            NcAttrValue::UInts(values) => numbers(values),
            NcAttrValue::Int64s(values) => numbers(values),
            NcAttrValue::UInt64s(values) => numbers(values),
            floats => floats.as_f64_vec()?.into_iter().map(json::from_float).collect(),
        };
        let value = if values.len() == 1 { values.remove(0) } else { values.into() };
        Some((attribute.name.clone(), value))
    };
    all.iter().filter_map(pair).collect()
}

impl Catalog for Classic {
    fn entry(&self, path: &str) -> Result<Option<Entry>> {
        if path.is_empty() {
            return Ok(Some(Entry::Group(attributes(&self.header.global_attributes))));
        }
        let Some(variable) = self.find(path) else { return Ok(None) };
        let numbers = self.numbers(variable)?;
        let dims = variable.dimensions.iter().map(|dim| Some(dim.name.clone())).collect();
        let mut labels = Labels { dims, attrs: attributes(&variable.attributes) };
        if variable.dtype == NcType::Char {
            return Ok(Some(Entry::Text(
                labels,
                numbers.meta.shape.clone(),
                TextKind::Bytes { width: 1 },
            )));
        }
        let mut factors = FACTORS.iter().filter_map(|name| variable.attribute(name));
        if factors.all(|factor| matches!(factor.value, NcAttrValue::Floats(_))) {
            scale_in_float32(&mut labels.attrs, numbers.meta.dtype);
        }
        Ok(Some(Entry::array(labels, numbers)))
    }

    fn members(&self, _: &str) -> Result<Vec<String>> {
        Ok(self.header.variables.iter().map(|variable| variable.name.clone()).collect())
    }

    fn strings(&self, path: &str) -> Result<Vec<Vec<u8>>> {
        let letters =
            self.numbers(self.find(path).ok_or_else(|| error!(NotFound, "it is gone"))?)?;
        let letters = letters.read(&Subset::whole(&letters.meta.shape), None, 0)?;
        Ok(letters.cells::<u8>()[..letters.size()].iter().map(|&letter| vec![letter]).collect())
    }
}
