//! The results that are to be computed next.

use std::collections::HashSet;

use nthdim_core::op::access::InputAccess;
use nthdim_core::op::{Op, Output};
use nthdim_core::{DType, Rearrange, Shape};
use nthdim_cpu::Demand;
use nthdim_graph::Slot;

use super::{Computed, Schedule};
use crate::plan::{Placement, Sink};
use crate::tile_op::{Barrier, Rule};
use crate::{NodeKind, Plan, TileOp};

/// A chain of steps is cut where its [depths](stack_depth) add up to this, so that computing a tile
/// cannot overflow the stack.
const DEEPEST: usize = 192;
/// A level of a stencil is kept once a tile may need more regions than this of the array below it.
const WIDEST_FAN: usize = 32;
/// A result is kept in memory only if it takes no more than this share of the room that is left.
pub const KEPT_SHARE: usize = 4;

/// A sink, and what it is for.
#[derive(Clone)]
pub(super) struct Job {
    pub sink: Sink,
    /// The shape of the grid that it needs.
    pub domain: Shape,
    pub inputs: Vec<Slot>,
    /// The step whose results it makes, from this one of them on.
    pub makes: Slot,
}

/// A step that still has to be computed.
struct Pending {
    step: usize,
    /// Those of its results that are needed.
    slots: Vec<Slot>,
}

/// How the steps that are pending use the results of one step.
#[derive(Clone, Copy, Default)]
struct Uses {
    slices: usize,
    /// Whether any use is not a slice.
    is_read_whole: bool,
}

fn row_major_spill(output: &Output) -> Placement {
    Placement::Spill((0..output.shape.len()).collect())
}

/// How much a step adds to the recursion that computes a tile, in fused elementwise steps.
fn stack_depth(rule: Rule<'_>) -> usize {
    match rule {
        Rule::Op(Op::Map(_) | Op::Cast(_)) => 1,
        // These ask for several regions of their inputs.
        Rule::Concat { .. } => 24,
        Rule::View(Rearrange::Reshape(_))
        | Rule::Iota
        | Rule::Draw(_)
        | Rule::Segmented(_)
        | Rule::Merge(_)
        | Rule::Probe(_)
        | Rule::Ranks(_)
        | Rule::LaneSieve(_)
        | Rule::Groups(_)
        | Rule::Barrier(_) => 12,
        Rule::Array(_) | Rule::Load(_) | Rule::Op(_) | Rule::View(_) | Rule::Bits | Rule::Whole => {
            4
        }
    }
}

/// Whether a step's results take much more work than their size suggests.
pub fn is_costly(plan: &Plan, step: usize) -> bool {
    let step = &plan.steps[step];
    let rule = Rule::of(&step.kind);
    let Rule::Op(op) = rule else {
        return matches!(rule, Rule::Ranks(_) | Rule::LaneSieve(_) | Rule::Groups(_));
    };
    let dtypes: Vec<DType> = step.inputs.iter().map(|&input| plan.output(input).dtype).collect();
    Demand::of(op, &dtypes).is_costly
}

impl Schedule<'_> {
    fn rule(&self, step: usize) -> Rule<'_> {
        Rule::of(&self.plan.steps[step].kind)
    }

    /// The jobs that wait for no other. Results that nothing needs any more are let go.
    pub(super) fn ready(&mut self) -> Vec<Job> {
        self.deliver();
        let mut wanted = self.plan.results.clone();
        let mut seen = HashSet::new();
        wanted.retain(|slot| !self.delivered.contains_key(slot) && seen.insert(*slot));
        let (pending, uses) = self.pending(&wanted);

        let mut jobs = Vec::new();
        let mut room = self.planner.room();
        // For each step, the depth of the longest chain to it; `None` if it waits for a job.
        let mut depths = vec![Some(0); self.plan.steps.len()];
        let depth = |depths: &[Option<usize>], slot: &Slot| {
            if self.kept.contains_key(slot) { Some(0) } else { depths[slot.step] }
        };
        let mut fans = vec![1; self.plan.steps.len()];
        for Pending { step, slots } in pending {
            let rule = self.rule(step);
            let mut inputs = self.plan.steps[step].inputs.iter();
            let below = inputs.try_fold(0, |most, input| Some(most.max(depth(&depths, input)?)));
            depths[step] = below.map(|below| below + stack_depth(rule));
            let Some(own_depth) = depths[step] else { continue };
            fans[step] = self.fan(step, &fans);
            // Where its shifts are too far apart to be shared, each level of a stencil multiplies the work.
            let is_stencil =
                fans[step] > WIDEST_FAN && uses[step].slices > 1 && !rule.is_shifting();
            let outputs = self.plan.steps[step].outputs.iter();
            let is_small =
                outputs.map(Output::bytes).fold(0, usize::saturating_add) <= room / KEPT_SHARE;
            let is_worth_keeping = is_small
                && !self.is_rejoined[step]
                && uses[step].is_read_whole
                && is_costly(&self.plan, step);
            if let Rule::Barrier(barrier) = rule {
                jobs.push(self.barrier(step, barrier, &mut room));
            } else if is_worth_keeping || is_stencil || own_depth >= DEEPEST {
                jobs.extend(slots.iter().map(|&slot| self.copy(slot, self.place(slot, &mut room))));
            } else {
                continue;
            }
            depths[step] = None;
        }
        for slot in wanted.into_iter().filter(|slot| depth(&depths, slot).is_some()) {
            let placement = self.goal.clone().unwrap_or_else(|| self.place(slot, &mut room));
            jobs.push(self.copy(slot, placement));
        }
        jobs
    }

    /// Notes the results of the plan that already are where they should be.
    fn deliver(&mut self) {
        for &slot in &self.plan.results {
            let step = &self.plan.steps[slot.step];
            let mut found = self.kept.get(&slot).cloned();
            if let NodeKind::Extension(TileOp::Load(leaf)) = &step.kind {
                found.get_or_insert(Computed {
                    leaf: leaf.clone(),
                    output: step.outputs[0].clone(),
                });
            }
            let suits = |found: &Computed| match self.goal {
                Some(Placement::Result) => found.leaf.blocks.is_in_memory(),
                Some(Placement::Memory | Placement::Spill(_) | Placement::Store) => false,
                // A stored array could change, and only those have an identity.
                None => found.leaf.identity.is_none(),
            };
            if let Some(found) = found.filter(suits) {
                self.delivered.entry(slot).or_insert(found);
            }
        }
    }

    /// The steps that `wanted` still needs, in order, and how each step is used by them. Kept results
    /// that they do not read are let go.
    fn pending(&mut self, wanted: &[Slot]) -> (Vec<Pending>, Vec<Uses>) {
        let steps = &self.plan.steps;
        let mut needed: HashSet<Slot> = wanted.iter().copied().collect();
        let mut uses = vec![Uses::default(); steps.len()];
        let mut pending = Vec::new();
        let end = wanted.iter().map(|slot| slot.step + 1).max().unwrap_or(0);
        for step in (0..end).rev() {
            let slots = (0..steps[step].outputs.len()).map(|index| Slot { step, index });
            let slots: Vec<Slot> = slots
                .filter(|slot| needed.contains(slot) && !self.kept.contains_key(slot))
                .collect();
            if slots.is_empty() {
                continue;
            }
            let is_slice = matches!(self.rule(step), Rule::View(Rearrange::Pick(_)));
            for input in &steps[step].inputs {
                needed.insert(*input);
                uses[input.step].slices += usize::from(is_slice);
                uses[input.step].is_read_whole |= !is_slice;
            }
            pending.push(Pending { step, slots });
        }
        self.kept.retain(|slot, _| needed.contains(slot));
        pending.reverse();
        (pending, uses)
    }

    /// About how many regions of one array a region of `step` needs, given that number for earlier
    /// steps. Inputs that are shifted each need a region of their own, and the others may share one.
    fn fan(&self, step: usize, fans: &[usize]) -> usize {
        let mut shifted = 0usize;
        let mut shared = 0;
        let is_array = |input: &&Slot| self.plan.output(**input).size() > 1;
        for input in self.plan.steps[step].inputs.iter().filter(is_array) {
            let fan = if self.kept.contains_key(input) { 1 } else { fans[input.step] };
            if self.rule(input.step).is_shifting() && !self.rule(step).is_shifting() {
                shifted = shifted.saturating_add(fan);
            } else {
                shared = shared.max(fan);
            }
        }
        shifted.saturating_add(shared).max(1)
    }

    /// Memory for a small result, which is taken out of `room`, and a spill file for a large one.
    pub(super) fn place(&self, slot: Slot, room: &mut usize) -> Placement {
        let output = self.plan.output(slot);
        if output.bytes() > self.planner.most_kept().min(*room / KEPT_SHARE) {
            return row_major_spill(output);
        }
        *room -= output.bytes();
        Placement::Memory
    }

    fn barrier(&self, step: usize, barrier: Barrier, room: &mut usize) -> Job {
        let makes = Slot { step, index: 0 };
        let step = &self.plan.steps[step];
        let placement = match barrier {
            Barrier::Fences { .. } => self.place(makes, room),
            Barrier::Append(_) => row_major_spill(&step.outputs[0]),
            Barrier::Fold(_) | Barrier::Sieve { .. } => Placement::Memory,
        };
        let inputs = self.plan.describe(&step.inputs);
        let (sink, domain) = Sink::barrier(barrier, &inputs, step.outputs.clone(), placement);
        Job { sink, domain, inputs: step.inputs.to_vec(), makes }
    }

    /// The job that keeps a result.
    pub(super) fn copy(&self, slot: Slot, placement: Placement) -> Job {
        let output = self.plan.output(slot);
        let own = || (output.shape.clone(), InputAccess::identity(output.shape.len()));
        let (domain, access) = self.summarised_array(slot).unwrap_or_else(own);
        Job { sink: Sink::copy(output, access, placement), domain, inputs: vec![slot], makes: slot }
    }

    /// If `slot` summarises the lanes of its first input, the shape of that and how `slot` follows it.
    ///
    /// With that shape for its grid, it can share a sweep with other work on the same array.
    fn summarised_array(&self, slot: Slot) -> Option<(Shape, InputAccess)> {
        let Rule::Op(op) = self.rule(slot.step) else { return None };
        let step = &self.plan.steps[slot.step];
        let output = self.plan.output(slot);
        let inputs = self.plan.describe(&step.inputs);
        let is_summary = inputs.first().is_some_and(|x| (1..x.size()).contains(&output.size()));
        if !is_summary || self.kept.contains_key(&slot) || !is_costly(&self.plan, slot.step) {
            return None;
        }
        let accesses = op.access(&inputs, &step.outputs[0].shape);
        let mut followed = accesses.iter().flat_map(|x| x.iter()).filter_map(|x| x.result_axis());
        if !followed.all(|axis| accesses[0].follows(axis)) {
            return None;
        }
        let mut access = accesses[0].inverted(output.shape.len());
        // Other work is more likely to be on the array as it was before its axes were moved.
        let mut array = step.inputs[0];
        while let Rule::View(Rearrange::Permute(order)) = self.rule(array.step) {
            access = access.iter().map(|axis| axis.result_axis().map(|at| order[at])).collect();
            array = self.plan.steps[array.step].inputs[0];
        }
        Some((self.plan.output(array).shape.clone(), access))
    }
}
