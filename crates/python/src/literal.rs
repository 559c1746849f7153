//! Python's numbers, and nested lists of them, as elements.

use nthdim::{Complex32, Complex64, DType, Element, Kind, MAX_RANK};
use nthdim_core::{Dense, Shape};
use nthdim_cpu::{nearest_bf16, nearest_f16};
use pyo3::prelude::*;
use pyo3::types::{PyList, PyTuple};

use crate::Result;
use crate::array_like::Weak;
use crate::error::raise;

impl Weak {
    /// The dtype that it has on its own.
    #[inline]
    pub fn default_dtype(self) -> DType {
        match self {
            Self::Bool(_) => DType::Bool,
            Self::Int(int) if int > i64::MAX.into() => DType::U64,
            Self::Int(_) => DType::I64,
            Self::HugeInt(_) | Self::Float(_) => DType::F64,
            Self::Complex(_) => DType::C128,
        }
    }

    /// A 0-d array of `dtype`. An integer dtype that cannot hold the value is an error.
    #[inline]
    pub fn to_dtype(self, dtype: DType) -> Result<Dense> {
        let mut dense = Dense::empty(dtype, &[])?;
        self.encode(dtype, dense.cells_mut()?)?;
        Ok(dense)
    }

    /// Writes it to `cell` as an element of `dtype`, in native byte order.
    #[inline]
    pub fn encode(self, dtype: DType, cell: &mut [u8]) -> Result<()> {
        fn put<T: Element>(cell: &mut [u8], value: T) {
            cell.copy_from_slice(bytemuck::bytes_of(&value));
        }
        let Complex64 { re, im } = match self {
            Self::Bool(flag) => f64::from(flag).into(),
            Self::Int(int) => i64::try_from(int).map_or(int as u64 as f64, |int| int as f64).into(),
            Self::HugeInt(float) | Self::Float(float) => float.into(),
            Self::Complex(complex) if matches!(dtype.kind(), Kind::Complex | Kind::Bool) => complex,
            Self::Complex(_) => raise!(Type, "cannot convert a complex number to {dtype}"),
        };
        match dtype {
            DType::Bool => put(cell, re != 0.0 || im != 0.0),
            DType::F16 => put(cell, nearest_f16(re)),
            DType::BF16 => put(cell, nearest_bf16(re)),
            DType::F32 => put(cell, re as f32),
            DType::F64 => put(cell, re),
            DType::C64 => put(cell, Complex32::new(re as f32, im as f32)),
            DType::C128 => put(cell, Complex64::new(re, im)),
            _ => {
                let int = match self {
                    Self::Int(int) => int,
                    Self::Float(_) if re.is_nan() || !dtype.is_integer() => {
                        raise!(Value, "cannot convert the float {re} to {dtype}")
                    }
                    _ => re as i128,
                };
                let bits = 8 * dtype.size();
                let lowest = if dtype.kind() == Kind::Unsigned { 0 } else { -(1 << (bits - 1)) };
                if !(lowest..lowest + (1 << bits)).contains(&int) {
                    let value =
                        if let Self::Int(_) = self { int.to_string() } else { format!("{re:?}") };
                    raise!(Overflow, "{value} is out of bounds for {dtype}");
                }
                match dtype.size() {
                    1 => put(cell, int as u8),
                    2 => put(cell, int as u16),
                    4 => put(cell, int as u32),
                    _ => put(cell, int as u64),
                }
            }
        }
        Ok(())
    }
}

/// An exact list or tuple, whose items can be read without running Python code.
enum Items<'a, 'py> {
    List(Borrowed<'a, 'py, PyList>),
    Tuple(Borrowed<'a, 'py, PyTuple>),
}

impl<'a, 'py> Items<'a, 'py> {
    #[inline]
    fn of(object: Borrowed<'a, 'py, PyAny>) -> Option<Self> {
        object.cast_exact().map(Self::List).or_else(|_| object.cast_exact().map(Self::Tuple)).ok()
    }

    fn len(&self) -> usize {
        match self {
            Self::List(list) => list.len(),
            Self::Tuple(tuple) => tuple.len(),
        }
    }

    #[inline]
    fn get(&self, index: usize) -> PyResult<Bound<'py, PyAny>> {
        match self {
            Self::List(list) => PyListMethods::get_item(&**list, index),
            Self::Tuple(tuple) => PyTupleMethods::get_item(&**tuple, index),
        }
    }
}

enum Outcome {
    Done,
    /// A number needs this wider dtype.
    Widen(DType),
    /// The lists are ragged, or hold something else.
    Unusual,
}

struct Reader<'a> {
    dtype: DType,
    may_widen: bool,
    cells: &'a mut [u8],
    visited: usize,
}

impl Reader<'_> {
    fn read(
        &mut self,
        object: Borrowed<'_, '_, PyAny>,
        len: usize,
        inner: &[usize],
    ) -> Result<Outcome> {
        let Some(items) = Items::of(object).filter(|items| items.len() == len) else {
            return Ok(Outcome::Unusual);
        };
        for index in 0..len {
            self.visited += 1;
            if self.visited.is_multiple_of(1 << 16) {
                object.py().check_signals()?;
            }
            let item = items.get(index)?;
            let outcome = match inner.split_first() {
                Some((&len, inner)) => self.read(item.as_borrowed(), len, inner)?,
                None => self.number(item.as_borrowed())?,
            };
            if !matches!(outcome, Outcome::Done) {
                return Ok(outcome);
            }
        }
        Ok(Outcome::Done)
    }

    #[inline]
    fn number(&mut self, object: Borrowed<'_, '_, PyAny>) -> Result<Outcome> {
        let Some(weak) = Weak::of(object)? else { return Ok(Outcome::Unusual) };
        let own = weak.default_dtype();
        if self.may_widen && (own != self.dtype || matches!(weak, Weak::HugeInt(_))) {
            if own == DType::U64 || matches!(weak, Weak::HugeInt(_)) {
                return Ok(Outcome::Unusual);
            }
            let wider = self.dtype.promote(own)?;
            if wider != self.dtype {
                return Ok(Outcome::Widen(wider));
            }
        }
        weak.encode(self.dtype, self.cells.split_off_mut(..self.dtype.size()).unwrap_or_default())?;
        Ok(Outcome::Done)
    }
}

/// The array of `object`, if that is regularly nested lists or tuples of Python numbers.
pub(crate) fn read(
    object: Borrowed<'_, '_, PyAny>,
    wanted: Option<DType>,
) -> Result<Option<Dense>> {
    let (mut shape, mut first) = (Shape::new(), Some(object.to_owned()));
    while let Some(items) = first.as_ref().and_then(|first| Items::of(first.as_borrowed())) {
        if shape.len() == MAX_RANK {
            raise!(Value, "lists nested more than {MAX_RANK} deep are no array");
        }
        shape.push(items.len());
        first = (items.len() > 0).then(|| items.get(0)).transpose()?;
    }
    if let Some(ours) = first.as_ref().and_then(|first| first.cast_exact::<crate::PyArray>().ok()) {
        let x = ours.get().array()?;
        // NumPy would read them, and the work would go to the CPU unasked.
        if x.ndim() > 0 && x.device() != nthdim::Device::Cpu {
            raise!(Type, "a list of arrays on {} is no array; join them with stack", x.device());
        }
    }
    let first = first.map_or(Ok(Some(Weak::Float(0.0))), |first| Weak::of(first.as_borrowed()))?;
    let (Some(first), Some((&len, inner))) = (first, shape.split_first()) else { return Ok(None) };
    let own = if first.default_dtype() == DType::U64 { DType::I64 } else { first.default_dtype() };
    let mut dtype = wanted.unwrap_or(own);
    loop {
        let mut dense = Dense::empty(dtype, &shape)?;
        let mut reader =
            Reader { dtype, may_widen: wanted.is_none(), cells: dense.cells_mut()?, visited: 0 };
        match reader.read(object, len, inner)? {
            Outcome::Done => return Ok(Some(dense)),
            Outcome::Widen(wider) => dtype = wider,
            Outcome::Unusual => return Ok(None),
        }
    }
}
