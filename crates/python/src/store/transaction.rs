//! `with` blocks whose edits are one commit.

use std::sync::Mutex;

use nthdim::store::{self, Member};
use pyo3::prelude::*;

use super::task::confine_to_task;
use super::{hand_out, wait};
use crate::Result;

/// A `with` block whose edits are one commit.
#[pyclass(frozen, module = "nthdim")]
pub(super) struct Transaction {
    target: Member,
    /// One for each time that it has been entered.
    open: Mutex<Vec<store::Transaction>>,
}

impl Transaction {
    pub fn on(target: Member) -> Self {
        Self { target, open: Mutex::default() }
    }

    fn open(&self) -> std::sync::MutexGuard<'_, Vec<store::Transaction>> {
        self.open.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
    }
}

#[pymethods]
impl Transaction {
    fn __enter__<'py>(&self, py: Python<'py>) -> Result<Bound<'py, PyAny>> {
        let transaction = wait(py, || match &self.target {
            Member::Array(array) => array.transaction(),
            Member::Group(group) => group.transaction(),
        })?;
        confine_to_task(py, &transaction);
        let target = hand_out(py, self.target.clone())?;
        self.open().push(transaction);
        Ok(target)
    }

    fn __exit__(
        &self,
        kind: &Bound<'_, PyAny>,
        _value: Py<PyAny>,
        _trace: Py<PyAny>,
    ) -> Result<()> {
        let (transaction, has_failed) = (self.open().pop(), !kind.is_none());
        let end = || transaction.filter(|_| !has_failed).map_or(Ok(()), store::Transaction::commit);
        wait(kind.py(), end)
    }
}
