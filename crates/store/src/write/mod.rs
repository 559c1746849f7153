//! Creating arrays, and writing values to them.

pub mod create;
pub mod edit;
pub mod staging;
pub mod target;
pub mod writer;
