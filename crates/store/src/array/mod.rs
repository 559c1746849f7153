//! Open arrays and groups, and reading from them.

pub mod descriptor;
pub mod group;
pub mod handle;
pub mod info;
pub mod reader;
pub mod source;
pub mod stamp;
pub mod stored;
pub mod subset;
pub mod zarr_source;
