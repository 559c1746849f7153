//! The part of a plan that one sweep computes.

use std::collections::HashSet;
use std::sync::Arc;

use smallvec::smallvec;

use super::{Job, Schedule, size};
use crate::{Kind, Plan, Slot, Source, Step};

/// The steps that the inputs of some jobs need, as a plan of their own.
pub(super) struct Excerpt {
    pub plan: Plan,
    /// What each of those steps is in the whole plan.
    pub origins: Vec<Slot>,
}

impl Schedule<'_> {
    /// The arrays that a job reads.
    pub(super) fn sources(&self, job: &Job) -> HashSet<Slot> {
        let Excerpt { plan, origins } = self.excerpt(std::slice::from_ref(job), None);
        let is_array = |step: &Step| step.inputs.is_empty() && size(&step.outputs[0]) > 16;
        plan.steps.iter().zip(origins).filter(|x| is_array(x.0)).map(|x| x.1).collect()
    }

    /// With `supposed`, as if that result were kept in this source.
    pub(super) fn excerpt(&self, jobs: &[Job], supposed: Option<(Slot, &Arc<Source>)>) -> Excerpt {
        let source = |slot: Slot| match supposed {
            Some((kept, source)) if kept == slot => Some(source),
            _ => self.kept.get(&slot).map(|kept| &kept.0),
        };
        // A step that is computed goes by its first result.
        let origin = |slot: Slot| {
            if source(slot).is_some() { (slot, true) } else { (Slot { index: 0, ..slot }, false) }
        };
        let wanted = || jobs.iter().flat_map(|job| job.inputs.iter().copied());
        let (mut pending, mut seen): (Vec<_>, _) = (wanted().collect(), HashSet::new());
        while let Some(slot) = pending.pop() {
            if seen.insert(origin(slot)) && !origin(slot).1 {
                pending.extend(&self.plan.steps[slot.step].inputs);
            }
        }
        let mut origins = Vec::from_iter(seen);
        origins.sort_unstable();
        let renumber = |slot: Slot| {
            let step = origins.partition_point(|&other| other < origin(slot));
            Slot { step, index: if origin(slot).1 { 0 } else { slot.index } }
        };
        let step = |&(slot, is_kept): &(Slot, bool)| match source(slot).filter(|_| is_kept) {
            Some(source) => {
                let output = self.kept.get(&slot).map_or(self.plan.output(slot), |kept| &kept.1);
                Step {
                    kind: Kind::Source(source.clone()),
                    inputs: smallvec![],
                    outputs: smallvec![output.clone()],
                }
            }
            None => {
                let step = &self.plan.steps[slot.step];
                Step { inputs: step.inputs.iter().map(|&x| renumber(x)).collect(), ..step.clone() }
            }
        };
        let plan =
            Plan::of_steps(origins.iter().map(step).collect(), wanted().map(renumber).collect());
        Excerpt { plan, origins: origins.into_iter().map(|origin| origin.0).collect() }
    }
}
