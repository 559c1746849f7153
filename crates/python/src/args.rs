//! Arguments that many functions share.

use std::ops::Deref;

use nthdim_core::{MAX_RANK, Shape, Strides, shape::Tuple};
use pyo3::prelude::*;
use pyo3::types::{PyInt, PyTuple};

use crate::Result;
use crate::error::{Exception, raise};

/// An integer or a sequence of them, one for each axis at most: axes, a shape, shifts.
#[derive(Clone, Debug)]
pub(crate) struct Ints(pub Strides);

impl Ints {
    /// These integers as the lengths of axes.
    pub fn lengths(&self) -> Result<Shape> {
        if self.iter().any(|&len| len < 0) {
            raise!(Value, "shape {} has a negative length", Tuple(self));
        }
        Ok(self.iter().map(|len| len.unsigned_abs()).collect())
    }
}

impl Deref for Ints {
    type Target = [isize];

    #[inline]
    fn deref(&self) -> &[isize] {
        &self.0
    }
}

impl<'py> FromPyObject<'_, 'py> for Ints {
    type Error = Exception;

    fn extract(object: Borrowed<'_, 'py, PyAny>) -> Result<Self> {
        let mut ints = Strides::new();
        if let Ok(tuple) = object.cast::<PyTuple>() {
            for item in tuple.iter_borrowed() {
                ints.push(item.extract()?);
            }
        } else if !object.is_instance_of::<PyInt>()
            && let Ok(items) = object.try_iter()
        {
            for item in items.take(MAX_RANK + 1) {
                ints.push(item?.extract()?);
            }
        } else {
            ints.push(object.extract()?);
        }
        if ints.len() > MAX_RANK {
            raise!(Value, "an array has at most {MAX_RANK} axes");
        }
        Ok(Self(ints))
    }
}
