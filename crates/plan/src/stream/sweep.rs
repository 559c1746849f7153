//! One pass over the tiles of a grid.

use std::any::Any;
use std::collections::HashSet;

use nthdim_core::op::{BinOp, LinalgOp, MoveOp, Op, OrderOp, Output, Reduction, Results};
use nthdim_core::shape::AxisSet;
use nthdim_core::{DType, Kind as DTypeKind, Shape};
use serde::{Deserialize, Serialize};
use smallvec::smallvec;

use super::cost::{Cost, bytes, lane_scratch};
use super::follow::{self, Follows, following};
use super::{Outlet, Tiled};
use crate::{Grid, Plan, Region};

/// Where a sink's results go.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Keep {
    /// Memory, as part of the budget.
    Memory,
    /// Memory that the user asked for.
    Result,
    /// A spill file, in which each tile has its axes in this order.
    Spill(Shape),
    /// The store that is being written.
    Outlet,
}

/// What a sink does with its tiles.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Action {
    /// Keeps them as they are.
    Copy,
    /// Computes a barrier from them.
    Barrier(Tiled),
}

/// One consumer of a sweep's tiles.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Sink {
    pub action: Action,
    pub keep: Keep,
    /// For each input, the axis of the grid that each of its own axes runs along.
    pub inputs: Vec<Follows>,
    /// The same for the results.
    pub result: Follows,
    pub outputs: Results<Output>,
}

/// A result of a sink.
pub struct Kept {
    /// Its shape, now that every length is known.
    pub shape: Shape,
    /// Whatever the runner needs to read it again.
    pub elements: Box<dyn Any + Send + Sync>,
}

/// Independent tasks, one for each tile, which compute the inputs of some sinks.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Sweep {
    /// Its results are the inputs of the sinks, in their order.
    pub plan: Plan,
    /// The tiles.
    pub grid: Grid,
    /// What becomes of them.
    pub sinks: Vec<Sink>,
    /// The bytes that are decoded or read from files, over all tiles.
    pub read: f64,
    /// The memory that is taken whatever the number of tiles in hand.
    pub fixed: usize,
    /// The memory for one tile, and what each thread that works on it needs besides.
    pub tile: (usize, usize),
    /// The memory that the tiles in hand may take together.
    pub room: usize,
}

impl Sweep {
    /// What it does, in the words that users wrote.
    pub fn names(&self) -> Vec<&'static str> {
        let steps = self.plan.passes.iter().flat_map(|pass| self.plan.names(pass));
        let sinks = self.sinks.iter().filter_map(|sink| match (&sink.action, &sink.keep) {
            (Action::Barrier(tiled), _) => tiled.name(),
            (_, Keep::Spill(_)) => Some("spill"),
            (_, Keep::Outlet) => Some("save"),
            _ => None,
        });
        let mut seen = HashSet::new();
        steps.chain(sinks).filter(|name| seen.insert(*name)).collect()
    }

    /// How many tiles to work on at once, and the threads that each of them gets.
    pub fn crew(&self, threads: usize) -> (usize, usize) {
        /// The bytes for each thread from which one tile keeps them all busy.
        const SHARE: usize = 4 << 20;
        let (memory, scratch) = self.tile;
        let abreast =
            (self.room / (memory + scratch).max(1)).min(self.grid.count()).clamp(1, threads);
        let helpers = (self.room.saturating_sub(memory) / scratch.max(1)).clamp(1, threads);
        let busy = helpers.min(memory.div_ceil(SHARE.max(2 * scratch)));
        if abreast == 1 || busy > abreast { (1, helpers) } else { (abreast, 1) }
    }

    /// Whether it is a pass over data, and not a little work on what is in memory.
    pub fn is_pass(&self) -> bool {
        self.read > 0.0 || self.grid.count() > 1
    }

    /// The most memory that it takes, beside the results that the user asked for.
    pub fn peak(&self, threads: usize) -> usize {
        let ((abreast, helpers), (memory, scratch)) = (self.crew(threads), self.tile);
        self.fixed + abreast * (memory + helpers * scratch)
    }
}

/// The bytes that a fold keeps for each element of its result.
pub fn state_bytes(op: &Op, input: DType) -> usize {
    match op {
        _ if input.kind() == DTypeKind::Complex => 48,
        Op::Reduce(op) => match op.reduction {
            Reduction::Min | Reduction::Max | Reduction::Any | Reduction::All => 8,
            Reduction::ArgMin | Reduction::ArgMax => 16,
            _ => 24,
        },
        Op::Order(_) => 16,
        _ => 8,
    }
}

/// The inverse of `follows`, for a result of this rank.
pub fn inverted(follows: &[Option<usize>], rank: usize) -> Follows {
    (0..rank).map(|axis| follows.iter().position(|&own| own == Some(axis))).collect()
}

fn identity(rank: usize) -> Follows {
    (0..rank).map(Some).collect()
}

impl Sink {
    /// The sink that keeps an array, whose axes run along those of the grid as `follows` says.
    pub(crate) fn copy(output: &Output, follows: Follows, keep: Keep) -> Self {
        let (inputs, outputs) = (vec![follows.clone()], smallvec![output.clone()]);
        Self { action: Action::Copy, keep, inputs, result: follows, outputs }
    }

    /// The sink that computes a barrier, and the shape of its grid.
    pub(crate) fn barrier(
        tiled: &Tiled,
        shapes: &[&[usize]],
        outputs: &Results<Output>,
        keep: Keep,
    ) -> (Self, Shape) {
        let (mut domain, rank) = (Shape::from_slice(shapes[0]), outputs[0].shape.len());
        let whole = |shape: &&[usize]| Follows::from_elem(None, shape.len());
        let mut inputs: Vec<Follows> = shapes.iter().map(whole).collect();
        inputs[0] = identity(domain.len());
        let result = match tiled {
            Tiled::Fold(op @ Op::Linalg(LinalgOp::Matmul)) => {
                inputs = follow::follows(op, shapes, &outputs[0].shape).into_vec();
                inputs[0][shapes[0].len() - 1] = Some(rank);
                inputs[1][shapes[1].len().saturating_sub(2)] = Some(rank);
                domain = outputs[0].shape.iter().chain(shapes[0].last()).copied().collect();
                identity(rank)
            }
            Tiled::Fold(Op::Bin(op)) => {
                let weights = if matches!(op, BinOp::Count { .. }) { 1 } else { 2 };
                inputs.iter_mut().skip(weights).for_each(|input| *input = identity(domain.len()));
                smallvec![None]
            }
            Tiled::Fold(op) | Tiled::Sieve { op, .. } => {
                inverted(&follow::follows(op, shapes, &outputs[0].shape)[0], rank)
            }
            Tiled::Append { op: Op::Move(MoveOp::Compress { axis }), .. } => {
                inputs[1] = smallvec![Some(*axis)];
                identity(rank)
            }
            _ => identity(rank),
        };
        let action = Action::Barrier(tiled.clone());
        (Self { action, keep, inputs, result, outputs: outputs.clone() }, domain)
    }

    /// The axes of the grid that it takes in parts. It needs the others whole.
    pub(crate) fn cuts_along(&self, axis: usize) -> bool {
        self.inputs.iter().any(|input| input.contains(&Some(axis)))
    }

    /// The axes of its first input that it folds away.
    pub fn folded_axes(&self) -> AxisSet {
        let rank = self.inputs[0].len();
        let folded = (0..rank).filter(|&axis| !self.result.contains(&Some(axis)));
        let folded: Vec<isize> = folded.map(|axis| axis as isize).collect();
        AxisSet::new(Some(&folded), rank).expect("the axes are distinct, and within the rank")
    }

    /// The part of its results that a tile of the grid bears on.
    pub fn cell(&self, tile: &Region) -> Region {
        following(&self.result, &self.outputs[0].shape, tile)
    }

    /// The memory that it holds throughout a sweep, if its first input has this dtype.
    pub(crate) fn fixed(&self, input: DType) -> usize {
        let size = |output: &Output| bytes(output.shape.iter().product(), output.dtype);
        let kept = if self.keep == Keep::Memory { self.outputs.iter().map(size).sum() } else { 0 };
        match &self.action {
            Action::Barrier(Tiled::Fold(op)) => {
                kept + self.outputs[0].shape.iter().product::<usize>() * state_bytes(op, input)
            }
            Action::Barrier(Tiled::Sieve { room, .. }) => kept + room,
            _ => kept,
        }
    }

    /// Adds its own work on a tile, of which its inputs have these dtypes and numbers of elements.
    pub(crate) fn measure(
        &self,
        tile: &Region,
        inputs: &[(DType, usize)],
        outlet: Option<&Outlet>,
        cost: &mut Cost,
    ) {
        /// Writing to a spill file takes this many times as long as copying.
        const SPILLING: f64 = 5.0;
        let ((dtype, len), cell) = (inputs[0], self.cell(tile).size());
        let size = bytes(len, dtype);
        match &self.action {
            Action::Barrier(Tiled::Fold(op)) => {
                let state = cell.saturating_mul(state_bytes(op, dtype));
                let (time, scratch) = match op {
                    Op::Reduce(op)
                        if op.dtype.is_none()
                            && dtype.size() >= 4
                            && dtype.kind() == DTypeKind::Float =>
                    {
                        (size as f64 / 2.0, size)
                    }
                    Op::Reduce(_) => (
                        8.0 * len as f64,
                        size.saturating_add(len.saturating_mul(dtype.size().max(4) * 2)),
                    ),
                    Op::Order(OrderOp::TopK { .. }) => (
                        size as f64 + 100.0 * cell as f64,
                        len.saturating_mul(lane_scratch(op, dtype)),
                    ),
                    Op::Linalg(_) => {
                        let depth = tile.last().map_or(1, |span| span.len) as f64;
                        (
                            cell as f64 * depth / 4.0,
                            inputs.iter().map(|x| bytes(x.1, x.0).saturating_mul(2)).sum(),
                        )
                    }
                    _ => (4.0 * size as f64, len.saturating_mul(16).saturating_add(state)),
                };
                cost.time += time + 3.0 * state as f64;
                cost.hold(scratch);
                cost.hold(state.saturating_mul(if matches!(op, Op::Reduce(_)) { 1 } else { 6 }));
            }
            Action::Barrier(Tiled::Sieve { .. }) => {
                cost.time += size as f64;
                cost.hold(size.saturating_mul(2));
            }
            Action::Barrier(Tiled::Append { op, .. }) => {
                cost.time += size as f64 * SPILLING;
                cost.hold(size.saturating_add(len.saturating_mul(lane_scratch(op, dtype))));
            }
            Action::Barrier(_) => {}
            Action::Copy => match (&self.keep, outlet) {
                (Keep::Spill(_), _) => {
                    cost.time += size as f64 * SPILLING;
                    cost.hold(size);
                }
                (Keep::Outlet, Some(outlet)) => {
                    cost.time += size as f64 * SPILLING;
                    cost.hold(len.saturating_mul(outlet.element_scratch));
                    cost.scratch = cost.scratch.saturating_add(outlet.scratch);
                }
                _ => cost.time += size as f64,
            },
        }
    }
}
