//! Graphs of nthdim's operations, and the plans that run them.
//!
//! A graph of [`Value`]s records work without doing it. A [`Plan`] is that graph in order, with
//! repeated work merged, sorts turned into selections where that is enough, and elementwise steps
//! fused into passes. Nothing here recurses, so the depth of a graph is limited only by memory.

#![forbid(unsafe_code)]

mod explain;
mod fuse;
mod graph;
mod plan;
mod rewrite;

pub use fuse::Pass;
pub use graph::{Kind, Source, Value};
pub use plan::{Plan, Slot, Step};
