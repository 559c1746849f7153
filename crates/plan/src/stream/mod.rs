//! Plans for arrays larger than memory.
//!
//! Any step can give any region of its results, by asking its inputs for the regions that those depend
//! on ([`Tiles`]). A [`Sweep`] does that for each tile of a grid, and hands the tiles to sinks, which
//! keep them or fold them into something small. [`Planner`] first rewrites the operations that would
//! need too large a region (`lower`), and then decides which results are kept between sweeps and what
//! shape the tiles have (`schedule`, `tiling`). It reads nothing itself: a [`Runner`] does, or only
//! takes notes, which is how [`Forecast`] knows the passes and the peak memory beforehand.

mod cost;
mod follow;
mod forecast;
mod grain;
mod lower;
mod planner;
mod reshape;
mod schedule;
mod sweep;
mod tiles;
mod tiling;

use nthdim_core::op::{Op, RandomOp};
use serde::{Deserialize, Serialize};

pub use self::follow::{Follows, following};
pub use self::forecast::Forecast;

pub use self::planner::{Limits, Outlet, Planner, Runner};
pub use self::reshape::reshaped_part;
pub use self::sweep::{Action, Keep, Kept, Sink, Sweep};
pub use self::tiles::{Needs, Tiles};

/// Steps that exist only where arrays are too large to be worked on whole.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub enum Tiled {
    /// The int64 numbers from 0 up.
    Iota,
    /// The flattened values of a draw. Each input has one element, or one for each value.
    Draw(RandomOp),
    /// An operation on each stretch of `len` positions along `axis`, which keeps their number.
    Segmented { op: Op, axis: usize, len: usize },
    /// The second input, which is sorted within each segment, sorted throughout; and a third input in
    /// the same order. The first has the rank of every `stride`th element among those of its lane.
    Merge { axis: usize, segment: usize, stride: usize, descending: bool },
    /// A gather or a search that reads only what it needs of its first input, along `axis` and at
    /// most `span` elements (or one position) at a time. With `ascending`, the second input is known to be in order.
    Probe { op: Op, axis: usize, span: usize, ascending: bool },
    /// An operation whose results on tiles of its inputs combine into the whole result.
    Fold(Op),
    /// A selection from lanes that are too long for memory, with `room` bytes for its candidates.
    Sieve { op: Op, room: usize },
    /// A selection from lanes that are sorted along the last axis. The second input counts the
    /// elements that are not missing, and a third is the operation's own second.
    Ranks(Op),
    /// The last element of each whole stretch of `stride` positions along `axis`.
    Fences { axis: usize, stride: usize },
    /// The results of an operation on each tile, one after another along `axis`.
    Append { op: Op, axis: usize },
}

impl Tiled {
    /// Whether it is computed by a sweep over its inputs, and not region by region.
    fn is_barrier(&self) -> bool {
        matches!(
            self,
            Self::Fold(_) | Self::Sieve { .. } | Self::Fences { .. } | Self::Append { .. }
        )
    }

    /// The name that plans and errors give it, if it does anything that users asked for.
    pub fn name(&self) -> Option<&'static str> {
        match self {
            Self::Segmented { op, .. }
            | Self::Probe { op, .. }
            | Self::Fold(op)
            | Self::Sieve { op, .. }
            | Self::Ranks(op)
            | Self::Append { op, .. } => Some(op.name()),
            Self::Draw(_) => Some("random"),
            Self::Merge { .. } => Some("merge"),
            Self::Iota | Self::Fences { .. } => None,
        }
    }
}
