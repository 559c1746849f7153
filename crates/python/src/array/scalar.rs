//! Results of rank 0, which are immutable and hashable as NumPy's scalars are.
//!
//! A scalar is an `Array`, as the Array API standard requires. It never hands out its memory: every
//! function gets a copy, so no view can change it. Whatever writes in place asks [`PyArray::target`].
//!
//! The one exception is `x[mask] = value`. The standard allows that on every array, and SciPy does it
//! to the results of reductions. So it works until the scalar is first hashed.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use nthdim::Array;
use pyo3::prelude::*;

use super::PyArray;
use crate::Result;
use crate::error::{Exception, raise};
use crate::store::Origin;

impl PyArray {
    /// What a computation gave: a scalar, if it has rank 0.
    #[inline]
    pub fn result(array: Array) -> Self {
        match array.ndim() == 0 && array.as_stored().is_none() {
            true => Self { array, is_scalar: true, is_hashed: false.into(), origin: None },
            false => array.into(),
        }
    }

    /// `array`, which holds these values in another form: a scalar, if this is one.
    #[inline]
    pub fn derive(&self, array: Array) -> Self {
        if self.is_scalar { Self::result(array) } else { array.into() }
    }

    /// As [`PyArray::derive`], from an argument of any type.
    #[inline]
    pub fn derive_from(source: &Bound<'_, PyAny>, array: Array) -> Self {
        if Self::is_scalar(source) { Self::result(array) } else { array.into() }
    }

    #[inline]
    pub fn is_scalar(object: &Bound<'_, PyAny>) -> bool {
        object.cast_exact::<Self>().is_ok_and(|array| array.get().is_scalar)
    }

    /// The array, for writing to in place.
    #[inline]
    pub fn target(&self) -> Result<Array> {
        if self.is_scalar {
            raise!(Type, "a scalar cannot be changed; its copy() is an array that can");
        }
        Ok(self.refreshed()?.into_owned())
    }

    /// As [`PyArray::target`], for assigning through a mask.
    pub fn target_of_mask(&self) -> Result<Array> {
        let is_captured = nthdim::graph::is_tracing() && !self.array.is_deferred();
        if self.is_scalar && !self.is_hashed.load(Ordering::Relaxed) && !is_captured {
            return Self::from(self.array.clone()).target();
        }
        self.target()
    }
}

/// The left side of an operator such as `+=`. A scalar is refused, so that Python turns to `+`.
pub(crate) struct Mutable {
    pub array: Array,
    pub origin: Option<Arc<Origin>>,
}

impl TryFrom<&Bound<'_, PyArray>> for Mutable {
    type Error = Exception;

    #[inline]
    fn try_from(array: &Bound<'_, PyArray>) -> Result<Self> {
        let this = array.get();
        if let Some(origin) = this.origin().filter(|_| this.is_scalar) {
            origin.refuse();
        }
        Ok(Self { array: this.target()?, origin: this.origin.clone() })
    }
}

#[pymethods]
impl PyArray {
    /// That of NumPy's scalar, which for a number is that of Python's.
    fn __hash__(&self, py: Python<'_>) -> Result<isize> {
        if !self.is_scalar {
            raise!(Type, "unhashable type: 'nthdim.Array'; only a scalar has a hash");
        }
        self.is_hashed.store(true, Ordering::Relaxed);
        let value = match self.array.dtype().time_unit() {
            Some(_) => self.__array__(py, None, None)?.get_item(())?,
            None => self.sole(py)?,
        };
        // Python hashes a NaN by its address, which would differ from call to call.
        Ok(if value.ne(&value)? { 0 } else { value.hash()? })
    }

    /// NumPy's scalar for a scalar in memory, and otherwise the array itself.
    #[pyo3(name = "_numpy_result")]
    pub fn numpy_result<'py>(this: &Bound<'py, Self>) -> Result<Bound<'py, PyAny>> {
        let array = this.get();
        if array.is_scalar && array.array.in_memory().is_some() {
            return Ok(array.__array__(this.py(), None, None)?.get_item(())?);
        }
        Ok(this.clone().into_any())
    }
}
