//! Graphs of nthdim's operations, and the plans that run them.
//!
//! A graph of [`Value`]s records work without doing it. A [`Plan`] is that graph in order, with
//! repeated work merged, sorts turned into selections where that is enough, and elementwise steps
//! fused into passes. None of that recurses, so the depth of a graph is limited only by memory.
//!
//! A graph is generic over an [`Extension`], through which another crate adds steps of its own. That is
//! how stored arrays and tiling come in, without this crate knowing of either.

#![forbid(unsafe_code)]
// A new kind of operation or step must not compile until every rule here has been told about it.
#![deny(clippy::wildcard_enum_match_arm, clippy::match_wildcard_for_single_variants)]

mod build;
mod explain;
mod fuse;
mod graph;
mod keep;
mod lengths;
mod plan;
mod rewrite;
mod run;

pub use explain::{Bytes, Footprint, LISTED_PASSES};
pub use fuse::Pass;
pub use graph::{Extension, NodeKind, Value};
pub use keep::worth_keeping;
pub use lengths::{for_true_length, unknown_length};
pub use plan::{Plan, Slot, Step};
