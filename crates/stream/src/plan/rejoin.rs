//! Summaries of lanes that are combined with those lanes again, as in `x - median(x, axis)`.
//!
//! A summary is usually kept by a sweep of its own, after which its array is read once more. If a tile
//! can hold whole lanes, it can do both from one read.

use nthdim_core::op::Op;
use nthdim_core::{Rearrange, Region, Span};
use nthdim_graph::Slot;
use smallvec::SmallVec;

use super::cost::bytes;
use super::schedule::is_costly;
use super::{Planner, TilePlan};
use crate::Plan;
use crate::tile_op::Rule;

/// No more summaries than this are followed through one step, which keeps the work linear.
const FOLLOWED: usize = 8;

/// What a step is computed from, element by element.
#[derive(Clone, Default)]
struct Lineage {
    /// The array of the same shape that it comes from, unless that is the step itself.
    base: Option<Slot>,
    summaries: SmallVec<[usize; 2]>,
}

/// For each step, whether it is a summary that is later combined with the array that it summarises.
fn rejoined(plan: &Plan) -> Vec<bool> {
    let mut is_rejoined = vec![false; plan.steps.len()];
    let mut lineages = Vec::<Lineage>::with_capacity(plan.steps.len());
    for (index, step) in plan.steps.iter().enumerate() {
        let base = |slot: Slot| lineages[slot.step].base.unwrap_or(slot);
        let rule = Rule::of(&step.kind);
        let is_elementwise = matches!(rule, Rule::Op(Op::Map(_) | Op::Cast(_)));
        let mut own = Lineage::default();
        if is_elementwise || matches!(rule, Rule::View(_)) {
            let earlier = step.inputs.iter().flat_map(|x| &lineages[x.step].summaries);
            own.summaries = earlier.copied().take(FOLLOWED).collect();
        } else if matches!(rule, Rule::Op(_)) && !step.inputs.is_empty() && is_costly(plan, index) {
            own.summaries.push(index);
        }
        if is_elementwise {
            let is_full = |x: &&Slot| {
                let kind = Rule::of(&plan.steps[x.step].kind);
                let is_spread = matches!(kind, Rule::View(Rearrange::Broadcast(_)));
                plan.output(**x).shape == step.outputs[0].shape && !is_spread
            };
            let bases: SmallVec<[Slot; 3]> =
                step.inputs.iter().filter(is_full).map(|&x| base(x)).collect();
            for &summary in &own.summaries {
                is_rejoined[summary] |= bases.contains(&base(plan.steps[summary].inputs[0]));
            }
            own.base = bases.first().copied();
        }
        lineages.push(own);
    }
    is_rejoined
}

impl Planner<'_> {
    /// As [`rejoined`], for the summaries whose lanes fit a tile and have at most `most` bytes there.
    pub(super) fn rejoined_within(&self, plan: &Plan, most: usize) -> Vec<bool> {
        /// The lanes are held as they are read and as they are combined, beside a kernel's scratch.
        const LANE_COPIES: usize = 3;
        let mut is_rejoined = rejoined(plan);
        if is_rejoined.contains(&true) {
            let tiles = TilePlan::new(plan);
            let most = most.min(self.room() / LANE_COPIES);
            for (step, is_rejoined) in is_rejoined.iter_mut().enumerate() {
                *is_rejoined = *is_rejoined && tiles.lanes_under_a_block(step) <= most;
            }
        }
        is_rejoined
    }
}

impl TilePlan<'_> {
    /// The bytes in the lanes that the operation of `step` reads under one block of its first input.
    fn lanes_under_a_block(&self, step: usize) -> usize {
        let step = &self.plan.steps[step];
        let input = step.inputs[0];
        let Rule::Op(op) = Rule::of(&step.kind) else { return usize::MAX };
        let accesses = op.access(&self.plan.describe(&step.inputs), &step.outputs[0].shape);
        // A result that is fused into this step has no grain of its own, but shares that of its pass.
        let mut array = input;
        while self.grain(array).is_empty() && !self.shape(array).is_empty() {
            let inputs = &self.plan.steps[array.step].inputs;
            let is_full = |x: &&Slot| self.shape(**x) == self.shape(array);
            let Some(&full) = inputs.iter().find(is_full) else { break };
            array = full;
        }
        let span = |(axis, &len): (usize, &usize)| match accesses[0][axis].result_axis() {
            Some(_) => Span::between(0, self.grain_along(array, axis).side.min(len)),
            None => Span::between(0, len),
        };
        let lanes: Region = self.shape(input).iter().enumerate().map(span).collect();
        bytes(lanes.size(), self.plan.output(input).dtype)
    }
}
