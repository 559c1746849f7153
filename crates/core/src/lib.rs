//! Dtypes, layouts, buffers, threads and the table of operations behind nthdim.

mod buffer;
mod calendar;
mod dense;
mod dtype;
mod element;
mod error;
pub mod index;
mod layout;
mod nested;
pub mod op;
pub mod parallel;
mod promote;
mod rearrange;
mod runs;
pub mod shape;
mod shortcuts;
mod time_unit;
pub mod view;
mod wire;

pub use buffer::{Ration, release_spare_memory};
pub use calendar::{Civil, TimeCast, format_datetime};
pub use dense::Dense;
pub use dtype::{ByteOrder, DType, Kind};
pub use element::{Element, NAT};
pub use error::{Error, ErrorKind, Result};
pub use half::{bf16, f16};
pub use index::{Index, Slice};
pub use layout::{Layout, Offsets};
pub use nested::Nested;
pub use num_complex::{Complex, Complex32, Complex64};
pub use promote::{Casting, FloatLimits};
pub use rearrange::Rearrange;
pub use runs::{Run, Runs};
pub use shape::{MAX_RANK, Shape, Strides};
pub use time_unit::{TimeBase, TimeUnit};
pub use view::{View, ViewMut};
