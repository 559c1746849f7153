//! What Python passes between square brackets.

use nthdim::{Array, Index, Key, Slice};
use numpy::PyUntypedArray;
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyInt, PySlice, PyTuple};
use smallvec::SmallVec;

use crate::error::raise;
use crate::{ArrayLike, PyArray, Result, engine};

/// The most items that a key can usefully have: each axis indexed, and as many new ones.
const LONGEST_KEY: usize = 2 * nthdim::MAX_RANK + 1;

/// The item as a basic index, or `None` if it should be an array.
#[inline]
pub(super) fn basic(item: Borrowed<'_, '_, PyAny>) -> Result<Option<Index>> {
    if item.is_exact_instance_of::<PySlice>() {
        let (mut start, mut stop, mut step) = (0, 0, 0);
        // SAFETY: the object is a slice. Missing bounds come back as the ends of the integers.
        if unsafe { ffi::PySlice_Unpack(item.as_ptr(), &mut start, &mut stop, &mut step) } < 0 {
            return Err(PyErr::fetch(item.py()).into());
        }
        return Ok(Some(Slice::new(Some(start), Some(stop)).step(step).into()));
    }
    let is_integer = item.is_exact_instance_of::<PyInt>() || {
        if item.is_none() {
            return Ok(Some(Index::NewAxis));
        } else if item.is(item.py().Ellipsis()) {
            return Ok(Some(Index::Ellipsis));
        }
        // SAFETY: any object can be asked.
        let indexes = unsafe { ffi::PyIndex_Check(item.as_ptr()) } != 0;
        indexes
            && !item.is_exact_instance_of::<PyArray>()
            && !item.is_instance_of::<PyUntypedArray>()
            && !item.is_exact_instance_of::<PyBool>()
    };
    match is_integer.then(|| item.extract()) {
        Some(Ok(index)) => Ok(Some(Index::At(index))),
        Some(Err(_)) if item.is_instance_of::<PyInt>() => {
            raise!(Index, "index {} is out of bounds", *item)
        }
        _ => Ok(None),
    }
}

/// A key as Python passed it. Each array stands in for the `None` in its place.
#[derive(Default)]
pub(super) struct ParsedKey<'a> {
    pub(super) items: SmallVec<[Option<Index>; 4]>,
    pub(super) arrays: SmallVec<[ArrayLike<'a>; 1]>,
}

impl<'a> ParsedKey<'a> {
    #[inline]
    pub(super) fn read(&mut self, key: &'a Bound<'_, PyAny>) -> Result<()> {
        let Ok(tuple) = key.cast::<PyTuple>() else { return self.push(key.as_borrowed()) };
        if tuple.len() > LONGEST_KEY {
            raise!(Index, "{} indices are too many for any array", tuple.len());
        }
        tuple.iter_borrowed().try_for_each(|item| self.push(item))
    }

    #[inline]
    fn push(&mut self, item: Borrowed<'a, '_, PyAny>) -> Result<()> {
        let index = basic(item)?;
        self.items.push(index);
        if index.is_none() {
            match ArrayLike::read_indices(item) {
                Ok(array) => self.arrays.push(array),
                Err(error) if error.is::<pyo3::exceptions::PyTypeError>(item.py()) => raise!(
                    Index,
                    "an index is an integer, a slice, `...`, None or an array of integers or bools, not this {}",
                    item.get_type().name()?
                ),
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    pub(super) fn keys(&self) -> SmallVec<[Key<'_>; 4]> {
        let mut arrays = self.arrays.iter().map(|array| Key::Array(array));
        self.items
            .iter()
            .filter_map(|item| item.map(Key::Basic).or_else(|| arrays.next()))
            .collect()
    }

    pub(super) fn elements(&self, x: &Array) -> usize {
        engine::elements(self.arrays.iter().map(|array| &**array).chain([x]))
    }
}
