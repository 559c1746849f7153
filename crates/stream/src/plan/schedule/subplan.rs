//! The part of a plan that one sweep computes.

use std::collections::HashSet;

use nthdim_graph::Slot;
use smallvec::smallvec;

use super::{Computed, Job, Schedule};
use crate::{NodeKind, Plan, Step, TileOp};

/// The steps that the inputs of some jobs need, as a plan of their own.
pub(super) struct Subplan {
    pub plan: Plan,
    /// What each of those steps is in the whole plan.
    pub origins: Vec<Slot>,
}

/// A step of a subplan.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Origin {
    /// The result that it loads, or else the first result of the step that it computes.
    slot: Slot,
    is_loaded: bool,
}

impl Schedule<'_> {
    /// The subplan for `jobs`. With `supposed`, it is as if that result had been kept too.
    pub(super) fn subplan(&self, jobs: &[Job], supposed: Option<(Slot, &Computed)>) -> Subplan {
        let kept = |slot: Slot| match supposed {
            Some((own, computed)) if own == slot => Some(computed),
            Some(_) | None => self.kept.get(&slot),
        };
        let origin = |slot: Slot| match kept(slot) {
            Some(_) => Origin { slot, is_loaded: true },
            None => Origin { slot: Slot { index: 0, ..slot }, is_loaded: false },
        };
        let wanted = || jobs.iter().flat_map(|job| job.inputs.iter().copied());
        let mut pending: Vec<Slot> = wanted().collect();
        let mut seen = HashSet::new();
        while let Some(slot) = pending.pop() {
            if seen.insert(origin(slot)) && !origin(slot).is_loaded {
                pending.extend(&self.plan.steps[slot.step].inputs);
            }
        }
        let mut origins = Vec::from_iter(seen);
        origins.sort_unstable();

        let renumber = |slot: Slot| Slot {
            step: origins.partition_point(|&other| other < origin(slot)),
            index: if origin(slot).is_loaded { 0 } else { slot.index },
        };
        let step = |&Origin { slot, is_loaded }: &Origin| match kept(slot).filter(|_| is_loaded) {
            Some(Computed { leaf, output }) => Step {
                kind: NodeKind::Extension(TileOp::Load(leaf.clone())),
                inputs: smallvec![],
                outputs: smallvec![output.clone()],
            },
            None => {
                let step = &self.plan.steps[slot.step];
                Step { inputs: step.inputs.iter().map(|&x| renumber(x)).collect(), ..step.clone() }
            }
        };
        let plan =
            Plan::of_steps(origins.iter().map(step).collect(), wanted().map(renumber).collect());
        Subplan { plan, origins: origins.iter().map(|origin| origin.slot).collect() }
    }
}
