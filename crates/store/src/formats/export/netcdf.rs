//! NetCDF-4: each variable is a dataset of HDF5, and each dimension a scale that is attached to it.

use std::collections::HashMap;
use std::path::Path;
use std::rc::Rc;

use nthdim_core::{
    ByteOrder, DType, Dense, Error, ErrorKind, Kind, NAT, Result, Shape, TimeBase, bail, error,
};
use nthdim_cpu::cast;
use rust_hdf5::{DatatypeMessage, H5Dataset, H5File, H5Group, LibverBound};

use super::netcdf_attributes::{Owner, put_all};
use super::{DEFLATE_LEVEL, bytes_of, deflated, in_order};
use crate::cf::{SEEN_AS, attributes};
use crate::formats::hdf5::{BARE_DIMENSION, NOT_A_COORDINATE};
use crate::json::{self, Object};
use crate::zarr::meta::Cell;
use crate::zarr::selection::unravel;
use crate::{Group, Member, Reader, Stored, Text, TextKind};

/// A variable of up to this many bytes is not worth compressing.
const SMALL: usize = 2 << 10;

pub fn failed(cause: rust_hdf5::Hdf5Error) -> Error {
    error!(Io, "writing NetCDF failed: {cause}")
}

/// Writes `root`, which gives its numbers as they are stored. An array becomes the variable `name`.
pub fn write(path: &Path, root: &Member, name: &str) -> Result<()> {
    // The library of NetCDF needs the order of creation, and any release of it reads this version.
    let options = H5File::options().no_locking().track_order(true).libver(LibverBound::V18);
    let file = options.create(path).map_err(failed)?;
    let mut scope = Scope { group: file.root_group(), dimensions: HashMap::new(), next_id: &mut 0 };
    match root {
        Member::Array(array) => scope.add_variables(vec![Variable::numbers(name, array)?])?,
        Member::Group(group) => scope.add_group(group)?,
    }
    drop(scope);
    file.close_no_sync().map_err(failed)
}

struct Variable {
    name: String,
    shape: Shape,
    dims: Vec<Option<String>>,
    attrs: Object,
    contents: Contents,
}

enum Contents {
    /// They are written as `dtype`.
    Numbers {
        reader: Reader,
        chunk: Shape,
        dtype: DType,
    },
    Text(Text),
}

impl Variable {
    fn numbers(name: &str, array: &Stored) -> Result<Self> {
        let reader = array.reader()?.caching(0);
        let mut attrs = reader.attrs();
        attributes::spell_plainly(&mut attrs, array.dtype());
        let dtype = stored_as(array.dtype(), &mut attrs).map_err(|error| error.within(name))?;
        let shape: Shape = array.shape().into();
        let staged = array.grid()?.map(|(chunk, _)| chunk).unwrap_or(shape.clone());
        let chunk = staged.iter().zip(&shape).map(|(&side, &len)| side.min(len)).collect();
        Ok(Self {
            name: name.into(),
            shape,
            dims: reader.dims(),
            attrs,
            contents: Contents::Numbers { reader, chunk, dtype },
        })
    }

    /// Bytes are spelled along one more dimension, which is the only way that NetCDF has for them.
    fn text(name: &str, mut text: Text) -> Self {
        if let (TextKind::Bytes { width }, false) = (text.kind, text.is_spelled()) {
            let width = text.values.iter().map(Vec::len).fold(width.max(1), usize::max);
            let letters = |word: &Vec<u8>| {
                Vec::from_iter((0..width).map(|at| Vec::from_iter(word.get(at).copied())))
            };
            text.values = text.values.iter().flat_map(letters).collect();
            text.shape.push(width);
            text.dims.push(Some(format!("string{width}")));
        }
        Self {
            name: name.into(),
            shape: text.shape[..].into(),
            dims: text.dims.clone(),
            attrs: text.attrs.clone(),
            contents: Contents::Text(text),
        }
    }

    fn is_coordinate(&self) -> bool {
        self.dims == [Some(self.name.clone())]
    }
}

/// The dtype in which NetCDF holds `dtype`. `attrs` get what xarray needs to read it back.
fn stored_as(dtype: DType, attrs: &mut Object) -> Result<DType> {
    if let Some(unit) = dtype.time_unit() {
        let step = match (unit.base, unit.multiple) {
            (TimeBase::Day, 1) => "days",
            (TimeBase::Hour, 1) => "hours",
            (TimeBase::Minute, 1) => "minutes",
            (TimeBase::Second, 1) => "seconds",
            (TimeBase::Millisecond, 1) => "milliseconds",
            (TimeBase::Microsecond, 1) => "microseconds",
            (TimeBase::Nanosecond, 1) => "nanoseconds",
            _ => bail!(Type, "NetCDF has no unit of time for {dtype}; convert it to days or finer"),
        };
        attrs.insert("_FillValue".into(), NAT.into());
        if dtype.kind() == Kind::Datetime {
            attrs.insert("units".into(), format!("{step} since 1970-01-01").into());
            attrs.insert("calendar".into(), "proleptic_gregorian".into());
        } else {
            attrs.insert("units".into(), step.into());
            attrs.insert("dtype".into(), dtype.to_string().into());
        }
        return Ok(DType::I64);
    }
    Ok(match dtype {
        DType::Bool => {
            attrs.insert("dtype".into(), "bool".into());
            DType::I8
        }
        DType::F16 | DType::BF16 => DType::F32,
        _ if dtype.kind() == Kind::Complex => bail!(Type, "NetCDF cannot hold {dtype}"),
        _ => dtype,
    })
}

fn datatype(dtype: DType) -> DatatypeMessage {
    match dtype {
        DType::I8 => DatatypeMessage::i8_type(),
        DType::I16 => DatatypeMessage::i16_type(),
        DType::I32 => DatatypeMessage::i32_type(),
        DType::I64 => DatatypeMessage::i64_type(),
        DType::U8 => DatatypeMessage::u8_type(),
        DType::U16 => DatatypeMessage::u16_type(),
        DType::U32 => DatatypeMessage::u32_type(),
        DType::U64 => DatatypeMessage::u64_type(),
        DType::F32 => DatatypeMessage::f32_type(),
        _ => DatatypeMessage::f64_type(),
    }
}

fn wide(sizes: &[usize]) -> Vec<u64> {
    sizes.iter().map(|&size| size as u64).collect()
}

/// A group that is being written.
struct Scope<'a> {
    group: H5Group,
    /// The length and the scale of each dimension, its own and those of the groups above it.
    dimensions: HashMap<String, (usize, Rc<H5Dataset>)>,
    /// The number of the file's next dimension.
    next_id: &'a mut i32,
}

impl Scope<'_> {
    fn add_group(&mut self, source: &Group) -> Result<()> {
        let (mut variables, mut children) = (Vec::new(), Vec::new());
        for name in source.names()? {
            match source.get(&name) {
                Ok(Member::Array(array)) => variables.push(Variable::numbers(&name, &array)?),
                Ok(Member::Group(child)) => children.push((name, child)),
                Err(error) if error.kind() == ErrorKind::Type => {
                    variables.push(Variable::text(&name, source.text(&name)?))
                }
                Err(error) => return Err(error),
            }
        }
        put_all(Owner::Group(&self.group), &source.attrs()?, None)?;
        self.add_variables(variables)?;
        for (name, child) in children {
            let group = self.group.create_group(&name).map_err(failed)?;
            Scope { group, dimensions: self.dimensions.clone(), next_id: self.next_id }
                .add_group(&child)?;
        }
        Ok(())
    }

    fn add_variables(&mut self, mut variables: Vec<Variable>) -> Result<()> {
        let dimensions = name_dimensions(&mut variables)?;
        for (name, len) in &dimensions {
            let coordinate = variables
                .iter()
                .find(|variable| variable.name == *name && variable.is_coordinate());
            let (scale, title) = match coordinate {
                Some(coordinate) => (self.add_dataset(name, coordinate)?, name.clone()),
                None if self.dimensions.get(name).is_some_and(|(above, _)| above == len) => {
                    continue;
                }
                None => {
                    let empty = self.group.new_dataset::<f32>().shape([*len as u64]).create(name);
                    (empty.map_err(failed)?, format!("{BARE_DIMENSION}{len:10}"))
                }
            };
            scale.set_scale(Some(&title)).map_err(failed)?;
            scale
                .set_attr_typed(
                    "_Netcdf4Dimid",
                    DatatypeMessage::i32_type(),
                    self.next_id.to_le_bytes().into(),
                )
                .map_err(failed)?;
            *self.next_id += 1;
            self.dimensions.insert(name.clone(), (*len, Rc::new(scale)));
        }
        for variable in variables.iter().filter(|variable| !variable.is_coordinate()) {
            let clashes = dimensions.iter().any(|(name, _)| *name == variable.name);
            let prefix = if clashes { NOT_A_COORDINATE } else { "" };
            let dataset = self.add_dataset(&format!("{prefix}{}", variable.name), variable)?;
            for (axis, dim) in variable.dims.iter().flatten().enumerate() {
                dataset.attach_scale(axis, &self.dimensions[dim].1).map_err(failed)?;
            }
        }
        Ok(())
    }

    fn add_dataset(&self, name: &str, variable: &Variable) -> Result<H5Dataset> {
        let mut attrs = variable.attrs.clone();
        let shape = wide(&variable.shape);
        let builder = self.group.new_dataset::<u8>();
        let builder = if shape.is_empty() { builder.scalar() } else { builder.shape(&shape) };
        let (dataset, dtype) = match &variable.contents {
            Contents::Text(text) if text.kind == TextKind::Unicode => {
                let strings = Vec::from_iter(
                    text.values.iter().map(|string| str::from_utf8(string).unwrap_or_default()),
                );
                (self.group.write_vlen_strings_nd(name, &strings, &shape).map_err(failed)?, None)
            }
            Contents::Text(text) => {
                let dataset = builder
                    .datatype(DatatypeMessage::fixed_string(1))
                    .create(name)
                    .map_err(failed)?;
                let letters = Vec::from_iter(
                    text.values.iter().map(|letter| letter.first().copied().unwrap_or(0)),
                );
                dataset.write_raw_bytes(&letters).map_err(failed)?;
                (dataset, None)
            }
            Contents::Numbers { reader, chunk, dtype } => {
                let fill = attrs.get("_FillValue").and_then(|fill| Cell::from_json(*dtype, fill));
                let mut builder = builder.datatype(datatype(*dtype));
                if let Some(fill) = fill {
                    builder = builder.fill_value_bytes(fill.bytes());
                }
                let is_small = variable.shape.iter().product::<usize>() * dtype.size() <= SMALL;
                if !is_small {
                    builder = builder.chunk(&wide(chunk)).shuffle_deflate(DEFLATE_LEVEL as u32);
                }
                let dataset = builder.create(name).map_err(failed)?;
                let has_nan = match is_small {
                    true => write_whole(&dataset, reader, *dtype)?,
                    false => write_chunks(&dataset, reader, chunk, *dtype)?,
                };
                // CDO takes NaN for a missing value only if it is told so.
                if has_nan && attributes::CODES.iter().all(|code| !attrs.contains_key(*code)) {
                    attrs.insert("_FillValue".into(), json::from_float(f64::NAN));
                }
                (dataset, Some(*dtype))
            }
        };
        if dtype.is_none() {
            attrs.shift_remove("_FillValue");
        }
        put_all(
            Owner::Dataset(&dataset),
            &attrs,
            dtype.map(|dtype| (dtype, reads_as_float32(&attrs))),
        )?;
        Ok(dataset)
    }
}

fn reads_as_float32(attrs: &Object) -> bool {
    attrs.get(SEEN_AS).is_some_and(|seen| {
        seen["dtype"] == *crate::zarr::meta::dtype::to_numpy(DType::F32, ByteOrder::NATIVE)
    })
}

/// Gives every axis a name, and returns the name and the length of each dimension.
fn name_dimensions(variables: &mut [Variable]) -> Result<Vec<(String, usize)>> {
    let mut all: Vec<(String, usize)> = Vec::new();
    // In the order of the largest variable, which is the order that tools list them in.
    variables.sort_by_key(|variable| std::cmp::Reverse(variable.shape.len()));
    for variable in variables {
        for (axis, (dim, &len)) in variable.dims.iter_mut().zip(&variable.shape).enumerate() {
            let clashes = |name: &str| {
                all.iter().any(|(other, other_len)| other == name && *other_len != len)
            };
            let name = dim.get_or_insert_with(|| match format!("dim_{axis}") {
                name if clashes(&name) => format!("{name}_{len}"),
                name => name,
            });
            if clashes(name) || name.contains('/') {
                bail!(
                    Value,
                    "NetCDF cannot have the dimension {name:?} of {}: a name has one length, and no slash",
                    variable.name
                );
            }
            if all.iter().all(|(other, _)| other != name) {
                all.push((name.clone(), len));
            }
        }
    }
    Ok(all)
}

/// The `numbers` as `dtype`, and whether any is NaN.
fn prepared(numbers: Dense, dtype: DType) -> Result<(Dense, bool)> {
    let numbers =
        if numbers.dtype().size() == dtype.size() { numbers } else { cast(&numbers, dtype)? };
    let has_nan = match dtype {
        DType::F32 => numbers.cells::<f32>().iter().fold(false, |any, x| any | x.is_nan()),
        DType::F64 => numbers.cells::<f64>().iter().fold(false, |any, x| any | x.is_nan()),
        _ => false,
    };
    Ok((numbers, has_nan))
}

/// Writes the numbers of a small variable, and says whether any is NaN.
fn write_whole(dataset: &H5Dataset, reader: &Reader, dtype: DType) -> Result<bool> {
    let (numbers, has_nan) = prepared(reader.read(reader.view())?, dtype)?;
    if numbers.size() > 0 {
        dataset.write_raw_bytes(bytes_of(&numbers)).map_err(failed)?;
    }
    Ok(has_nan)
}

/// Shuffles, compresses and writes every chunk, and says whether any number is NaN.
fn write_chunks(
    dataset: &H5Dataset,
    reader: &Reader,
    chunk: &[usize],
    dtype: DType,
) -> Result<bool> {
    let shape = reader.view().shape();
    let grid: Shape = shape.iter().zip(chunk).map(|(len, &side)| len.div_ceil(side)).collect();
    let bytes = chunk.iter().product::<usize>() * dtype.size();
    let compress = |number: usize| {
        let corner: Shape =
            unravel(number, &grid).iter().zip(chunk).map(|(at, side)| at * side).collect();
        let sides: Shape =
            (0..shape.len()).map(|axis| chunk[axis].min(shape[axis] - corner[axis])).collect();
        let (mut numbers, has_nan) =
            prepared(reader.read(&reader.view().window(&corner, &sides)?)?, dtype)?;
        if sides[..] != *chunk {
            // A chunk at the edge is stored whole.
            let mut whole = Dense::zeros(numbers.dtype(), chunk)?;
            let part = whole.layout().window(&vec![0; chunk.len()], &sides)?;
            nthdim_cpu::copy_into_part(&mut whole, &part, &numbers)?;
            numbers = whole;
        }
        let mut shuffled = crate::scratch::Scratch::new(bytes)?;
        nthdim_kernels::shuffle::split(dtype.size(), bytes_of(&numbers), &mut shuffled);
        Ok((deflated(&shuffled), has_nan))
    };
    let mut any_nan = false;
    in_order(grid.iter().product(), bytes, compress, |number, (compressed, has_nan)| {
        any_nan |= has_nan;
        dataset.write_chunk_raw_at(&wide(&unravel(number, &grid)), &compressed, 0).map_err(failed)
    })?;
    Ok(any_nan)
}
