//! `a[key] += x` on a stored array, as one commit.
//!
//! Python runs that statement as three calls: it gets `a[key]`, adds to what it got, and assigns the
//! result. Another writer could come between them, and its change would be lost. So when the first
//! call begins such a statement, it returns an [`AugmentedTarget`] instead. Its operator does
//! all three steps in one transaction, and the assignment that follows has nothing left to do.

use nthdim::Array;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::{ffi, intern};

use super::wait;
use crate::{PyArray, Result};

/// The left side of an augmented assignment. Only the interpreter ever holds one.
#[pyclass(frozen, module = "nthdim._native", name = "_AugmentedTarget")]
pub(crate) struct AugmentedTarget {
    array: Array,
    key: Py<PyAny>,
}

/// Whether the subscript that Python is evaluating is the left side of an augmented assignment.
///
/// The compiler keeps the container and the key for the assignment by putting `COPY 2` twice before
/// such a subscript, and before no other.
fn is_augmented(py: Python<'_>) -> PyResult<bool> {
    static COPY: PyOnceLock<u8> = PyOnceLock::new();
    let find = || py.import("opcode")?.getattr("opmap")?.get_item("COPY")?.extract();
    let copy = *COPY.get_or_try_init(py, find)?;
    // SAFETY: this thread is attached, and the result is null or a borrowed reference.
    let frame = unsafe { Bound::from_borrowed_ptr_or_opt(py, ffi::PyEval_GetFrame().cast()) };
    let Some(frame) = frame else { return Ok(false) };
    let offset: usize = frame.getattr(intern!(py, "f_lasti"))?.extract()?;
    let code = frame.getattr(intern!(py, "f_code"))?.getattr(intern!(py, "co_code"))?;
    let before = code.extract::<&[u8]>()?.get(..offset);
    Ok(before.is_some_and(|before| before.ends_with(&[copy, 2, copy, 2])))
}

impl AugmentedTarget {
    /// What `array[key]` is to return, if it begins an augmented assignment to a stored array.
    #[inline]
    pub fn of<'py>(array: &Array, key: &Bound<'py, PyAny>) -> Result<Option<Bound<'py, PyAny>>> {
        let is_writable = array.as_stored().is_some_and(|stored| stored.access().writable);
        if !is_writable || !is_augmented(key.py())? {
            return Ok(None);
        }
        let target = Self { array: array.clone(), key: key.clone().unbind() };
        Ok(Some(Bound::new(key.py(), target)?.into_any()))
    }

    /// Applies the function of this name in Python's module `operator`.
    fn update(&self, operator: &str, operand: &Bound<'_, PyAny>) -> Result<()> {
        let py = operand.py();
        let operator = py.import("operator")?.getattr(operator)?;
        let array = Bound::new(py, PyArray::from(self.array.clone()))?.into_any();
        let transaction = wait(py, || self.array.transaction())?;
        let updated = operator.call1((array.get_item(&self.key)?, operand))?;
        array.set_item(&self.key, updated)?;
        wait(py, || transaction.commit())
    }
}

macro_rules! operators {
    ($($name:ident)+) => {
        #[pymethods]
        impl AugmentedTarget {
            $(fn $name(&self, operand: &Bound<'_, PyAny>) -> Result<()> {
                self.update(stringify!($name), operand)
            })+

            fn __ipow__(&self, operand: &Bound<'_, PyAny>, _modulus: Option<Py<PyAny>>) -> Result<()> {
                self.update("__ipow__", operand)
            }
        }
    };
}

operators! {
    __iadd__ __isub__ __imul__ __imatmul__ __itruediv__ __ifloordiv__ __imod__
    __ilshift__ __irshift__ __iand__ __ior__ __ixor__
}
