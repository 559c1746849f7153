//! Groups steps into passes over memory.
//!
//! An elementwise step joins the pass of its users if they are all in one pass whose loop has its
//! shape. So nothing is computed twice, and what is broadcast is computed at its own smaller size.

use nthdim_core::op::Op;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use crate::{Extension, Slot, Step};

/// The most steps in a pass, which keeps their blocks in cache.
const MOST_STEPS: usize = 64;

/// Steps that run together. Only the last one's results are stored.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Pass {
    /// The steps in order.
    pub steps: SmallVec<[usize; 2]>,
    /// The results of earlier passes that they read.
    pub inputs: SmallVec<[Slot; 2]>,
    /// The steps whose results are not needed after this pass.
    pub releases: SmallVec<[usize; 2]>,
}

impl Pass {
    /// The step whose results are stored.
    pub fn last(&self) -> usize {
        self.steps[self.steps.len() - 1]
    }
}

/// Who uses a step's results.
#[derive(Clone, Copy, PartialEq)]
enum Users {
    None,
    /// Only the pass that ends in this step.
    Pass(usize),
    Several,
}

fn is_elementwise<X: Extension>(step: &Step<X>) -> bool {
    matches!(step.kind.op(), Some(Op::Map(_) | Op::Cast(_)))
}

/// The shape that a step loops over, if it can end a fused pass.
fn loop_shape<'a, X: Extension>(steps: &'a [Step<X>], step: &'a Step<X>) -> Option<&'a [usize]> {
    let output = if is_elementwise(step) {
        &step.outputs[0]
    } else if matches!(step.kind.op(), Some(Op::Reduce(_) | Op::Scan(_))) {
        &steps[step.inputs[0].step].outputs[step.inputs[0].index]
    } else {
        return None;
    };
    output.is_known().then_some(&output.shape)
}

pub(crate) fn passes<X: Extension>(steps: &[Step<X>], results: &[Slot]) -> Vec<Pass> {
    let mut needed_later = vec![false; steps.len()];
    results.iter().for_each(|result| needed_later[result.step] = true);
    let mut passes = Vec::new();
    for members in groups(steps, results).into_iter().rev().filter(|members| !members.is_empty()) {
        let mut pass = Pass::default();
        for &input in members.iter().flat_map(|&member| &steps[member].inputs) {
            // A lone step keeps its inputs as they are, and may have very many.
            let is_lone = members.len() == 1;
            if is_lone || !(members.contains(&input.step) || pass.inputs.contains(&input)) {
                pass.inputs.push(input);
                if !std::mem::replace(&mut needed_later[input.step], true) {
                    pass.releases.push(input.step);
                }
            }
        }
        passes.push(Pass { steps: members, ..pass });
    }
    passes.reverse();
    passes
}

/// For each step, the steps of the pass that ends in it, in order.
fn groups<X: Extension>(steps: &[Step<X>], results: &[Slot]) -> Vec<SmallVec<[usize; 2]>> {
    let mut users = vec![Users::None; steps.len()];
    results.iter().for_each(|result| users[result.step] = Users::Several);
    let mut members = vec![SmallVec::<[usize; 2]>::new(); steps.len()];
    for (position, step) in steps.iter().enumerate().rev() {
        let joins = |last: usize| {
            is_elementwise(step)
                && members[last].len() < MOST_STEPS
                && loop_shape(steps, &steps[last]) == Some(&step.outputs[0].shape)
        };
        let last = match users[position] {
            Users::None => continue,
            Users::Pass(last) if joins(last) => last,
            Users::Pass(_) | Users::Several => position,
        };
        members[last].push(position);
        for input in &step.inputs {
            let alone = [Users::None, Users::Pass(last)].contains(&users[input.step]);
            users[input.step] = if alone { Users::Pass(last) } else { Users::Several };
        }
    }
    members.iter_mut().for_each(|group| group.reverse());
    members
}
