//! The module `nthdim.cuda`.

use nthdim::Device;
use pyo3::prelude::*;

use crate::args::DeviceName;
use crate::{Result, add_functions, engine};

/// The number of GPUs that can be used; 0 without a driver.
#[pyfunction]
fn device_count(py: Python<'_>) -> usize {
    py.detach(|| Device::all().len() - 1)
}

/// Waits for the work that has been queued on a GPU. Reading a result waits by itself.
#[pyfunction]
#[pyo3(signature = (device=DeviceName(Device::Cuda(0))), text_signature = "(device='cuda:0')")]
fn synchronize(py: Python<'_>, device: DeviceName) -> Result<()> {
    engine::run(py, usize::MAX, || device.0.synchronize())
}

/// Gives the freed GPU memory that is kept for reuse back to the driver, for other libraries.
#[pyfunction]
fn empty_cache(py: Python<'_>) -> Result<()> {
    engine::run(py, usize::MAX, nthdim_cuda::release_spare_memory)
}

pub(crate) fn register(parent: &Bound<'_, PyModule>) -> PyResult<()> {
    let path = parent.py().import("sys")?.getattr("path")?;
    let folders = path.try_iter()?.filter_map(|folder| folder.ok()?.extract().ok());
    nthdim_cuda::set_package_folders(folders.collect());
    let module = crate::add_submodule(parent, "cuda", "NVIDIA GPUs.")?;
    add_functions!(&module, device_count, synchronize, empty_cache);
    Ok(())
}
