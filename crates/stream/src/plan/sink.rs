//! What becomes of a sweep's tiles, and what that costs.

use nthdim_core::op::access::{self, Accesses, AxisAccess, InputAccess};
use nthdim_core::op::{Input, Op, OrderOp, Output, Results};
use nthdim_core::shape::AxisSet;
use nthdim_core::{DType, Region, Shape};
use nthdim_cpu::{Domain, Fold};
use serde::{Deserialize, Serialize};
use smallvec::smallvec;

use super::cost::{Cost, element_scratch};
use super::{TargetChunks, times};
use crate::tile_op::{Append, Barrier};

/// Where a sink's results go.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Placement {
    /// Memory, as part of the budget.
    Memory,
    /// Memory that the user asked for.
    Result,
    /// A spill file, in which each tile has its axes in this order.
    Spill(Shape),
    /// The store that is being written.
    Store,
}

/// One consumer of a sweep's tiles.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Sink {
    /// What it computes from them. Without a barrier it keeps them as they are.
    pub barrier: Option<Barrier>,
    pub placement: Placement,
    /// How each input follows the axes of the grid.
    pub inputs: Accesses,
    /// How the results follow them.
    pub result: InputAccess,
    pub outputs: Results<Output>,
}

/// The space that the tiles of `barrier` are cut from.
fn domain(barrier: Barrier, inputs: &[Input<'_>], result: &[usize]) -> Domain {
    let shape = Shape::from_slice(inputs[0].shape);
    let mut accesses = access::all_whole(inputs);
    accesses[0] = InputAccess::identity(shape.len());
    let result = match barrier {
        Barrier::Fold(fold) => return fold.domain(inputs, result),
        Barrier::Sieve { op, .. } => {
            Op::Order(OrderOp::Select(op)).access(inputs, result)[0].inverted(result.len())
        }
        Barrier::Append(Append::Compress { axis }) => {
            accesses[1][0] = AxisAccess::Follows(axis);
            InputAccess::identity(result.len())
        }
        Barrier::Append(Append::Unique(_)) | Barrier::Fences { .. } => {
            InputAccess::identity(result.len())
        }
    };
    Domain { shape, inputs: accesses, result }
}

impl Sink {
    /// The sink that keeps an array, which follows the axes of the grid as `access` says.
    pub(super) fn copy(output: &Output, access: InputAccess, placement: Placement) -> Self {
        let outputs = smallvec![output.clone()];
        Self {
            barrier: None,
            placement,
            inputs: smallvec![access.clone()],
            result: access,
            outputs,
        }
    }

    /// The sink that computes a barrier, and the shape of its grid.
    pub(super) fn barrier(
        barrier: Barrier,
        inputs: &[Input<'_>],
        outputs: Results<Output>,
        placement: Placement,
    ) -> (Self, Shape) {
        let Domain { shape, inputs, result } = domain(barrier, inputs, &outputs[0].shape);
        (Self { barrier: Some(barrier), placement, inputs, result, outputs }, shape)
    }

    pub(super) fn name(&self) -> Option<&'static str> {
        match (self.barrier, &self.placement) {
            (Some(barrier), _) => barrier.name(),
            (None, Placement::Spill(_)) => Some("spill"),
            (None, Placement::Store) => Some("save"),
            (None, Placement::Memory | Placement::Result) => None,
        }
    }

    pub fn is_sieve(&self) -> bool {
        matches!(self.barrier, Some(Barrier::Sieve { .. }))
    }

    /// Whether it reduces all of its input to one number.
    pub fn is_total(&self) -> bool {
        matches!(self.barrier, Some(Barrier::Fold(Fold::Reduce(_)))) && self.outputs[0].size() == 1
    }

    /// Whether it takes this axis of the grid in parts. If not, it needs that whole.
    pub(super) fn cuts_along(&self, axis: usize) -> bool {
        self.inputs.iter().any(|input| input.follows(axis))
    }

    /// The axes of its first input that it folds away.
    pub fn folded_axes(&self) -> AxisSet {
        (0..self.inputs[0].len()).filter(|&axis| !self.result.follows(axis)).collect()
    }

    /// The part of its results that a tile of the grid bears on.
    pub fn cell(&self, tile: &Region) -> Region {
        self.result.region(&self.outputs[0].shape, tile)
    }

    /// The memory that it holds throughout a sweep, if its first input has this dtype.
    pub(super) fn fixed(&self, input: DType) -> usize {
        let is_in_budget = self.placement == Placement::Memory;
        let kept = if is_in_budget { self.outputs.iter().map(Output::bytes).sum() } else { 0 };
        kept + match self.barrier {
            Some(Barrier::Fold(fold)) => self.outputs[0].size() * fold.state_bytes(input),
            Some(Barrier::Sieve { room, .. }) => room,
            Some(Barrier::Fences { .. } | Barrier::Append(_)) | None => 0,
        }
    }

    /// Adds its own work on a tile, whose parts of the inputs are described by `inputs`.
    pub(super) fn measure(
        &self,
        tile: &Region,
        inputs: &[Input<'_>],
        target: Option<&TargetChunks>,
        cost: &mut Cost,
    ) {
        let x = inputs[0];
        let copying = x.bytes() as f64;
        let writing = copying * times::WRITTEN_BYTE;
        match (self.barrier, &self.placement) {
            (Some(Barrier::Fold(fold)), _) => {
                let cell = Output::new(self.outputs[0].dtype, self.cell(tile).shape());
                let demand = fold.demand(inputs, &cell);
                cost.time += demand.time;
                cost.hold(demand.scratch);
                cost.hold(demand.partial);
            }
            (Some(Barrier::Sieve { .. }), _) => {
                // The tile may be made contiguous, and all of it may lie inside the bands.
                cost.time += copying;
                cost.hold(x.bytes().saturating_mul(2));
            }
            (Some(Barrier::Append(append)), _) => {
                let scratch = x.size().saturating_mul(element_scratch(&append.op(), x.dtype));
                cost.time += writing;
                cost.hold(x.bytes().saturating_add(scratch));
            }
            (Some(Barrier::Fences { .. }), _) => {}
            (None, Placement::Spill(_)) => {
                cost.time += writing;
                cost.hold(x.bytes());
            }
            (None, Placement::Store) => {
                let target = target.expect("only work that is being saved writes to a store");
                cost.time += writing;
                cost.hold(x.size().saturating_mul(target.element_scratch));
                cost.scratch = cost.scratch.saturating_add(target.scratch);
            }
            (None, Placement::Memory | Placement::Result) => cost.time += copying,
        }
    }
}
