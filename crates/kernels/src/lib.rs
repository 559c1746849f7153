//! Vectorised copy, cast, elementwise and reduction kernels over slices.

pub mod coordinates;
pub mod copy;
pub mod lookup;
pub mod map;
pub mod mask;
pub mod sequence;
