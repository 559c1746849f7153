//! Vectorised copy, cast, elementwise and reduction kernels over slices.

#[macro_use]
mod multiversion;

pub mod bins;
pub mod coordinates;
pub mod copy;
pub mod fold;
pub mod lookup;
pub mod map;
pub mod mask;
pub mod sequence;
pub mod shuffle;
