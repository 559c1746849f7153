//! N-dimensional arrays with the fastest exact order statistics.
//!
//! One type, [`Array`], is in memory, in a Zarr [`store`], or part of a [`graph`] that has yet to run.
//! Its dtype and rank are run-time values, and every operation returns a [`Result`].
//!
//! ```
//! use nthdim::store::{Access, Settings};
//! use nthdim::{Array, array};
//!
//! # let folder = tempfile::tempdir()?;
//! # let path = folder.path().join("days.zarr");
//! let days = array![[1.0, 10.0], [f64::NAN, 30.0], [3.0, 20.0]];
//! days.save(&path, &Settings::default())?;
//!
//! let stored = Array::open(&path, Access::READ)?;
//! assert_eq!(stored.nanmedian(0)?.compute()?, array![2.0, 20.0]);
//! # Ok::<(), nthdim::Error>(())
//! ```
//!
//! With the feature `object-store`, a path may be an `s3://`, `gs://` or `https://` URL.

#![forbid(unsafe_code)]

mod arrange;
mod array;
mod axes;
mod budget;
mod create;
mod device;
mod exec;
pub mod fft;
mod filter;
pub mod graph;
mod index;
mod join;
pub mod linalg;
pub mod math;
mod options;
mod order;
mod over;
mod print;
pub mod random;
mod robust;
mod scalar;
mod sets;
pub mod store;
mod stream;
mod typed;
pub mod user;
mod window;

pub use array::Array;
pub use axes::Axes;
pub use budget::{compute_within_budget, is_worth_streaming};
pub use device::Device;
pub use filter::Filter;
pub use index::Key;
pub use nthdim_core::op::PadMode;
pub use nthdim_core::op::{Distinct, NanPolicy, QuantileMethod, RankMethod, Side, SigmaClip};
pub use nthdim_core::view::{Iter, IterMut};
pub use nthdim_core::{
    ByteOrder, Casting, Civil, Complex, Complex32, Complex64, DType, Element, Error, ErrorKind,
    Kind, Layout, Lengths, MAX_RANK, NAT, Result, TimeBase, TimeUnit, bf16, f16,
};
pub use nthdim_core::{Index, Nested, Slice, View, ViewMut, s};
pub use nthdim_stream::{Executor, ProgressBar, run_task, set_progress_bars};
pub use options::Options;
pub use order::{Along, Quantiles};
pub use over::Over;
pub use robust::Clipped;
pub use scalar::Scalar;
pub use sets::Unique;
pub use window::Rolling;

#[cfg(doctest)]
#[doc = include_str!("../../../README.md")]
struct Readme;
