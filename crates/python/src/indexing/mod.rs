//! Indexing and iteration.

mod assign;
mod key;
mod select;

use std::sync::atomic::{AtomicUsize, Ordering};

use nthdim::{Array, Index};
use pyo3::prelude::*;
use smallvec::SmallVec;

pub(crate) use self::assign::target;
use self::key::{ParsedKey, basic};
use crate::error::raise;
use crate::store::Origin;
use crate::{ArrayLike, PyArray, Result, engine};

/// What a basic key picks: a view, or one element as a scalar.
#[inline]
fn pick(py: Python<'_>, x: &Array, key: &[Index]) -> Result<PyArray> {
    let part = match x.in_memory() {
        Some(_) => x.slice(key)?,
        None => engine::run(py, usize::MAX, || x.slice(key))?,
    };
    Ok(if key.contains(&Index::Ellipsis) { part.into() } else { PyArray::result(part) })
}

impl PyArray {
    #[inline]
    fn select(&self, py: Python<'_>, key: &Bound<'_, PyAny>) -> Result<Self> {
        let x = self.unrefreshed()?;
        if let Some(index) = basic(key.as_borrowed())? {
            return pick(py, &x, &[index]);
        }
        let mut parsed = ParsedKey::default();
        parsed.read(key)?;
        if parsed.arrays.is_empty() {
            let key: SmallVec<[Index; 4]> = parsed.items.iter().flatten().copied().collect();
            return pick(py, &x, &key);
        }
        engine::run(py, parsed.elements(&x), || x.index(&parsed.keys())).map(Self::result)
    }
}

#[pymethods]
impl PyArray {
    fn __getitem__(slf: &Bound<'_, Self>, key: &Bound<'_, PyAny>) -> Result<Self> {
        let value = slf.get().select(key.py(), key)?;
        let origin = Origin::of(slf, key, &value);
        Ok(value.with_origin(origin))
    }

    fn __len__(&self) -> Result<usize> {
        match self.array()?.lengths().first() {
            Some(None) => {
                raise!(Type, "the length depends on the data; compute the array first")
            }
            Some(&Some(len)) => Ok(len),
            None => raise!(Type, "an array of rank 0 has no length"),
        }
    }

    fn __contains__(slf: &Bound<'_, Self>, value: &Bound<'_, PyAny>) -> Result<bool> {
        let equal = slf.rich_compare(value, pyo3::basic::CompareOp::Eq)?;
        let equal: ArrayLike<'_> = equal.extract()?;
        engine::run(slf.py(), engine::elements([&*equal]), || equal.any(..)?.item())
    }

    fn __iter__(slf: Bound<'_, Self>) -> Result<Rows> {
        let len = slf.get().__len__()?;
        let x = slf.get().array()?.into_owned();
        if x.is_deferred() {
            engine::run(slf.py(), usize::MAX, || x.compute_if_small())?;
        }
        Ok(Rows { len, array: slf.unbind(), next: AtomicUsize::new(0) })
    }
}

/// An iterator over the first axis.
#[pyclass(frozen, module = "nthdim")]
struct Rows {
    array: Py<PyArray>,
    len: usize,
    next: AtomicUsize,
}

#[pymethods]
impl Rows {
    fn __iter__(slf: Bound<'_, Self>) -> Bound<'_, Self> {
        slf
    }

    fn __next__(&self, py: Python<'_>) -> Result<Option<PyArray>> {
        let index = self.next.fetch_add(1, Ordering::Relaxed);
        if index >= self.len {
            return Ok(None);
        }
        pick(py, &*self.array.get().unrefreshed()?, &[index.into()]).map(Some)
    }
}

pub(crate) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    assign::register(module)?;
    select::register(module)
}
