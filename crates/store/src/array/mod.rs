//! Open arrays and groups, and reading from them.

pub mod group;
pub mod handle;
pub mod info;
pub mod reader;
pub mod stamp;
pub mod stored;
pub mod ticket;
pub mod view;
