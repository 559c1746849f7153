//! Graphs of nthdim's operations, and the plans that run them.
//!
//! A graph of [`Value`]s records work without doing it. A [`Plan`] is that graph in order, with
//! repeated work merged, sorts turned into selections where that is enough, and elementwise steps
//! fused into passes. None of that recurses, so the depth of a graph is limited only by memory.
//! [`stream`] cuts a plan into tiles, for arrays that do not fit in it.

#![forbid(unsafe_code)]

mod explain;
mod fuse;
mod graph;
mod keep;
mod plan;
mod region;
mod rewrite;
mod source;
pub mod stream;

pub use fuse::Pass;
pub use graph::{Kind, Value};
pub use keep::worth_keeping;
pub use plan::{Plan, Slot, Step};
pub use region::{Cut, Cuts, Grid, Region, Span, unravel};
pub use rewrite::for_true_length;
pub use source::{Blocks, Source};
