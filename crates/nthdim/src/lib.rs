//! N-dimensional arrays with the fastest exact order statistics.

#![forbid(unsafe_code)]

mod array;
mod exec;
mod math;
mod options;

pub use array::Array;
pub use nthdim_core::{
    ByteOrder, Casting, Civil, Complex, Complex32, Complex64, DType, Element, Error, ErrorKind,
    Kind, Layout, MAX_RANK, NAT, Result, TimeBase, TimeUnit, bf16, f16,
};
pub use options::Options;
