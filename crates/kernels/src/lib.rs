//! Vectorised copy, cast, elementwise and reduction kernels over slices.

pub mod copy;
pub mod map;
