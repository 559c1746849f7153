//! Anything that a function takes in place of an array.

use std::borrow::Cow;
use std::ops::Deref;

use nthdim::{Array, Complex64, DType, Kind, TimeBase};
use numpy::{PyArrayDescrMethods, PyUntypedArray, PyUntypedArrayMethods};
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyComplex, PyFloat, PyInt};

use crate::dtype::Descr;
use crate::error::{Exception, NoSuchDType, raise};
use crate::foreign::{self, Read};
use crate::{PyArray, Result, literal, ndarray};

/// A Python `bool`, `int`, `float` or `complex`, which adapts to the dtype of the arrays it meets.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Weak {
    Bool(bool),
    /// An integer that fits `i64` or `u64`.
    Int(i128),
    /// A larger integer, rounded.
    HugeInt(f64),
    Float(f64),
    Complex(Complex64),
}

impl Weak {
    /// The value of `object` if it is one of Python's own numbers. NumPy's scalars are not.
    #[inline]
    pub fn of(object: Borrowed<'_, '_, PyAny>) -> Result<Option<Self>> {
        Ok(Some(if let Ok(float) = object.cast_exact::<PyFloat>() {
            Self::Float(float.value())
        } else if let Ok(flag) = object.cast_exact::<PyBool>() {
            Self::Bool(flag.is_true())
        } else if object.is_instance_of::<PyInt>() {
            match object.extract::<i64>().map(i128::from) {
                Ok(int) => Self::Int(int),
                Err(_) => match object.extract::<u64>() {
                    Ok(int) => Self::Int(int.into()),
                    Err(_) => Self::HugeInt(object.extract()?),
                },
            }
        } else if let Ok(complex) = object.cast_exact::<PyComplex>() {
            Self::Complex(Complex64::new(complex.real(), complex.imag()))
        } else {
            return Ok(None);
        }))
    }
}

/// An argument that is an array of ours, an ndarray (not copied), a nested sequence or a scalar.
pub(crate) struct ArrayLike<'a> {
    pub array: Cow<'a, Array>,
    /// Its value, if it was a Python number.
    pub weak: Option<Weak>,
}

impl Deref for ArrayLike<'_> {
    type Target = Array;

    #[inline]
    fn deref(&self) -> &Array {
        &self.array
    }
}

impl From<Array> for ArrayLike<'_> {
    #[inline]
    fn from(array: Array) -> Self {
        Self { array: Cow::Owned(array), weak: None }
    }
}

impl<'a, 'py> FromPyObject<'a, 'py> for ArrayLike<'a> {
    type Error = Exception;

    #[inline]
    fn extract(object: Borrowed<'a, 'py, PyAny>) -> Result<Self> {
        Self::read(object, &mut 0)
    }
}

impl<'a> ArrayLike<'a> {
    /// Reads one argument of a call. `held` counts the bytes that its arguments have brought into
    /// memory: another library's array is streamed instead once they would be too many.
    pub fn read(object: Borrowed<'a, '_, PyAny>, held: &mut usize) -> Result<Self> {
        if let Ok(ours) = object.cast_exact::<PyArray>() {
            // SAFETY: the class is frozen, and the object is borrowed for `'a`.
            let ours: &'a PyArray = unsafe { &*std::ptr::from_ref(ours.get()) };
            return Ok(Self { array: ours.array()?, weak: None });
        } else if let Ok(array) = object.cast_exact::<PyUntypedArray>() {
            return foreign::from_ndarray(&array, held).map(Self::from);
        } else if let Some(weak) = Weak::of(object)? {
            let array = weak.to_dtype(weak.default_dtype())?.into();
            return Ok(Self { array: Cow::Owned(array), weak: Some(weak) });
        } else if let Some(dense) = literal::read(object, None)? {
            return Ok(Array::from(dense).into());
        }
        let array = match foreign::read(&object, held)? {
            Read::Ours(array) => return Ok(array.into()),
            Read::ForNumPy(object) => ndarray::read(&object, None)?,
        };
        if array.dtype().has_object() {
            let name = object.get_type().name()?;
            let message = format!("cannot make an array of numbers or times from this {name}");
            return Err(NoSuchDType::new_err(message).into());
        }
        foreign::from_ndarray(&array, held).map(Self::from)
    }

    /// An array over the memory of an ndarray, even if that is a large memory map.
    #[inline]
    pub fn in_place(array: &Bound<'_, PyUntypedArray>) -> Result<Self> {
        ndarray::refuse_masked(array)?;
        Ok(Array::from(ndarray::from_numpy(array)?).into())
    }

    /// As the extraction, but Python's numbers, text and objects are read straight as `dtype`.
    /// Arrays keep their own.
    pub fn read_as(object: Borrowed<'a, '_, PyAny>, dtype: DType) -> Result<Self> {
        let owned = |array: Array| Ok(Self { array: Cow::Owned(array), weak: None });
        if object.is_exact_instance_of::<PyArray>() {
            return object.extract();
        } else if let Some(weak) = Weak::of(object)? {
            return owned(weak.to_dtype(dtype)?.into());
        } else if let Some(dense) = literal::read(object, Some(dtype))? {
            return owned(dense.into());
        }
        let object = match foreign::read(&object, &mut 0)? {
            Read::Ours(array) => return owned(array),
            Read::ForNumPy(object) => object,
        };
        let array = ndarray::read(&object, None)?;
        if !matches!(array.dtype().kind(), b'U' | b'S' | b'O' | b'T') {
            return owned(foreign::from_ndarray(&array, &mut 0)?);
        }
        let parse = |dtype: DType| -> Result<Array> {
            let descr = Descr::from(dtype).to_numpy(object.py())?;
            Ok(ndarray::from_numpy(&ndarray::read(&object, Some(descr))?)?.into())
        };
        let parsed = parse(dtype)?;
        // NumPy lets a date wrap round when a fine unit cannot reach it. Seconds reach any.
        if dtype.kind() == Kind::Datetime
            && parsed.dtype().time_unit().is_some_and(|unit| unit.base > TimeBase::Second)
        {
            let seconds = DType::Datetime(TimeBase::Second.into());
            let (kept, meant) =
                (parsed.astype(seconds)?.to_vec::<i64>()?, parse(seconds)?.to_vec::<i64>()?);
            if let Some((_, &meant)) = kept.iter().zip(&meant).find(|(a, b)| a.abs_diff(**b) > 1) {
                let date = nthdim_core::format_datetime(meant, TimeBase::Second.into());
                raise!(Overflow, "{date} is out of bounds for {}", parsed.dtype());
            }
        }
        owned(parsed)
    }

    /// As the extraction, but an empty list has no numbers and so counts as integers.
    pub fn read_indices(object: Borrowed<'a, '_, PyAny>) -> Result<Self> {
        let indices: Self = object.extract()?;
        if indices.size() > 0
            || object.is_instance_of::<PyArray>()
            || object.is_instance_of::<PyUntypedArray>()
        {
            return Ok(indices);
        }
        Ok(Self { array: Cow::Owned(indices.astype(DType::I64)?), weak: None })
    }
}
