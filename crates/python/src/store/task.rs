//! Transactions among the tasks of asyncio, which take turns on one thread.

use nthdim::store::Transaction;
use pyo3::prelude::*;

/// The task that this thread is running, if any.
fn current_task(py: Python<'_>) -> Option<Bound<'_, PyAny>> {
    // A program that has not imported asyncio has no tasks, and need not wait for the import.
    let asyncio = py.import("sys").ok()?.getattr("modules").ok()?.get_item("asyncio").ok()?;
    // This raises where no event loop is running.
    asyncio.call_method0("current_task").ok().filter(|task| !task.is_none())
}

/// Keeps a transaction that a task has begun from the other tasks of its thread.
pub(super) fn confine_to_task(py: Python<'_>, transaction: &Transaction) {
    let Some(owner) = current_task(py).map(Bound::unbind) else { return };
    transaction.confine(move || {
        Python::try_attach(|py| current_task(py).is_some_and(|task| task.is(&owner)))
            .unwrap_or(false)
    });
}
