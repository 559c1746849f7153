//! The element of some rank in each window of a block: the kernels of median and rank filters.
//!
//! A block is a row-major array that includes its halo. A window is a set of offsets from its first
//! corner, and its result is written to the place of that corner in a second array of the same shape.

mod compile;
pub mod histogram;
pub mod network;
mod program;
pub mod sliding;
mod stencil;

pub use self::compile::compile_network;
pub use self::histogram::{Columns, MOST_COLUMNS, MOST_RANKS, MOST_ROWS};
pub use self::program::{Network, STRAIGHT_ROWS, STRAIGHT_SIDES};
pub use self::sliding::Ranked;
pub use self::stencil::Stencil;
