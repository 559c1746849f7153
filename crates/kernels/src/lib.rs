//! Vectorised copy, cast, elementwise and reduction kernels over slices.

#[macro_use]
mod multiversion;

pub mod bins;
pub mod coordinates;
pub mod copy;
pub mod decompose;
pub mod fold;
pub mod fourier;
pub mod lookup;
pub mod lz4;
pub mod map;
pub mod mask;
pub mod matmul;
pub mod random;
pub mod sequence;
pub mod shuffle;
mod small;
mod stack;
pub mod tiles;
