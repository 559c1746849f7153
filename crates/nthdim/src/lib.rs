//! N-dimensional arrays with the fastest exact order statistics.

#![forbid(unsafe_code)]

mod arrange;
mod array;
mod axes;
mod create;
mod device;
mod exec;
pub mod fft;
pub mod graph;
mod index;
mod join;
pub mod linalg;
pub mod math;
mod options;
mod order;
mod print;
pub mod random;
mod scalar;
mod sets;
pub mod store;
mod typed;

pub use array::Array;
pub use axes::Axes;
pub use device::Device;
pub use index::Key;
pub use nthdim_core::op::PadMode;
pub use nthdim_core::op::{Distinct, QuantileMethod, RankMethod, Side};
pub use nthdim_core::view::{Iter, IterMut};
pub use nthdim_core::{
    ByteOrder, Casting, Civil, Complex, Complex32, Complex64, DType, Element, Error, ErrorKind,
    Kind, Layout, MAX_RANK, NAT, Result, TimeBase, TimeUnit, bf16, f16,
};
pub use nthdim_core::{Index, Nested, Slice, View, ViewMut, s};
pub use options::Options;
pub use order::{Along, Quantiles, Rolling};
pub use scalar::Scalar;
pub use sets::Unique;
