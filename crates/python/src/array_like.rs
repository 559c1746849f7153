//! Anything that a function takes in place of an array.

use std::borrow::Cow;
use std::ops::Deref;

use nthdim::{Array, Complex64, Element};
use nthdim_core::Dense;
use numpy::PyUntypedArray;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyComplex, PyFloat, PyInt};

use crate::error::Exception;
use crate::{PyArray, Result, ndarray};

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

    /// A 0-d array of bool, int64 (uint64 or float64 if it needs that), float64 or complex128.
    fn to_dense(self) -> nthdim::Result<Dense> {
        fn single<T: Element>(value: T) -> nthdim::Result<Dense> {
            Dense::from_slice(&[value], &[])
        }
        match self {
            Self::Bool(flag) => single(flag),
            Self::Int(int) => i64::try_from(int).map_or_else(|_| single(int as u64), single),
            Self::HugeInt(float) | Self::Float(float) => single(float),
            Self::Complex(complex) => single(complex),
        }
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

impl<'a, 'py> FromPyObject<'a, 'py> for ArrayLike<'a> {
    type Error = Exception;

    fn extract(object: Borrowed<'a, 'py, PyAny>) -> Result<Self> {
        if let Ok(ours) = object.cast_exact::<PyArray>() {
            // SAFETY: the class is frozen, and the object is borrowed for `'a`.
            let ours: &'a PyArray = unsafe { &*std::ptr::from_ref(ours.get()) };
            return Ok(Self { array: ours.array()?, weak: None });
        }
        let (dense, weak) = if let Ok(array) = object.cast_exact::<PyUntypedArray>() {
            (ndarray::from_numpy(&array)?, None)
        } else if let Some(weak) = Weak::of(object)? {
            (weak.to_dense()?, Some(weak))
        } else {
            (ndarray::from_numpy(&ndarray::read(&object, None)?)?, None)
        };
        Ok(Self { array: Cow::Owned(dense.into()), weak })
    }
}
