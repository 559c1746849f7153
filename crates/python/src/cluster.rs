//! Dask clusters and notebooks, as the engine sees them.

use nthdim::{Error, ErrorKind, Executor, ProgressBar};
use pyo3::prelude::*;
use pyo3::types::PyBytes;

use crate::{Result, adapter, engine};

/// A `nthdim._cluster.Cluster`.
#[derive(Debug)]
pub(crate) struct Cluster(Py<PyAny>);

impl Cluster {
    pub fn new(client: &Bound<'_, PyAny>) -> PyResult<Self> {
        Ok(Self(
            client.py().import("nthdim._cluster")?.call_method1("Cluster", (client,))?.unbind(),
        ))
    }
}

fn raised(exception: PyErr) -> Error {
    let error = Error::new(ErrorKind::Io, format!("the cluster raised {exception}"));
    engine::raise_later(exception);
    error
}

impl Executor for Cluster {
    fn slots(&self) -> nthdim::Result<usize> {
        Python::attach(|py| adapter::call_method(self.0.bind(py), "slots", ())?.extract())
            .map_err(raised)
    }

    fn run(
        &self,
        job: &[u8],
        tasks: usize,
        deliver: &mut (dyn FnMut(&[u8]) -> nthdim::Result<()> + Send),
    ) -> nthdim::Result<()> {
        Python::attach(|py| {
            let replies = self
                .0
                .bind(py)
                .call_method1("run", (PyBytes::new(py, job), tasks))
                .map_err(raised)?;
            let next = || adapter::call(py, "builtins", "next", (&replies, py.None()));
            let outcome = (0..tasks).map(|_| next()).try_for_each(|reply| {
                let reply = reply.map_err(raised)?;
                let bytes: &[u8] = reply.extract().map_err(|cause| raised(PyErr::from(cause)))?;
                py.detach(|| deliver(bytes))
            });
            // That calls off the tasks that are left.
            adapter::call_method(&replies, "close", ()).map_err(raised)?;
            outcome
        })
    }
}

/// Does one task of a job on a worker.
#[pyfunction]
fn _run_task<'py>(py: Python<'py>, job: &[u8], task: usize) -> Result<Bound<'py, PyBytes>> {
    Ok(PyBytes::new(py, &engine::run(py, usize::MAX, || nthdim::run_task(job, task))?))
}

/// A `nthdim._progress.NotebookBar`.
struct NotebookBar(Py<PyAny>);

impl NotebookBar {
    fn if_in_notebook() -> Option<Box<dyn ProgressBar>> {
        Python::try_attach(|py| {
            let bar = adapter::call(py, "nthdim._progress", "notebook_bar", ());
            let bar = bar.map_err(engine::raise_later).ok().filter(|bar| !bar.is_none())?;
            Some(Box::new(Self(bar.unbind())) as _)
        })?
    }
}

impl ProgressBar for NotebookBar {
    fn show(&mut self, share: f64, text: &str) {
        // Ctrl-C may arrive while Python draws.
        Python::try_attach(|py| {
            adapter::call_method(self.0.bind(py), "show", (share, text))
                .map_err(engine::raise_later)
                .ok();
        });
    }
}

impl Drop for NotebookBar {
    fn drop(&mut self) {
        Python::try_attach(|py| self.0.call_method0(py, "close").map_err(engine::raise_later).ok());
    }
}

pub(crate) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    nthdim::set_progress_bars(NotebookBar::if_in_notebook);
    module.setattr("_run_task", wrap_pyfunction!(_run_task, module)?)
}
