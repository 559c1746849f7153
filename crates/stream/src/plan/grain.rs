//! The grain of a result: the cuts along which it comes apart without any work being repeated.
//!
//! That of a stored array is its blocks. A step inherits the grain of its inputs along the axes that
//! they follow, and cannot be cut at all along the others.

use nthdim_core::index::Pick;
use nthdim_core::op::RandomOp;
use nthdim_core::op::access::InputAccess;
use nthdim_core::{Cut, Cuts, Rearrange};
use nthdim_graph::{Pass, Slot};

use super::{TilePlan, reshape};
use crate::tile_op::{Rule, Segmented};

/// Coarsens `cuts` to suit an input that is read as `access` says, and has this grain.
pub fn coarsen(cuts: &mut [Cut], access: &InputAccess, grain: &[Cut]) {
    for (axis, cut) in access.iter().zip(grain) {
        if let Some(axis) = axis.result_axis().filter(|&axis| cut.side > cuts[axis].side) {
            cuts[axis] = *cut;
        }
    }
}

/// The grain of the first result of `pass`. Those of earlier passes are known.
pub fn of_pass(tiles: &TilePlan<'_>, pass: &Pass) -> Cuts {
    let step = pass.last();
    let rule = tiles.rule(step);
    let shape = &tiles.plan.steps[step].outputs[0].shape;
    let is_free = pass.inputs.is_empty() || matches!(rule, Rule::View(Rearrange::Broadcast(_)));
    let side = |axis| if is_free || tiles.is_followed(step, axis) { 1 } else { shape[axis] };
    let mut cuts: Cuts = (0..shape.len()).map(|axis| Cut::every(side(axis))).collect();
    for (access, &input) in tiles.accesses(step).iter().zip(&pass.inputs) {
        coarsen(&mut cuts, access, tiles.grain(input));
    }
    let has_grain = |&input: &Slot| tiles.grain(input).len() == tiles.shape(input).len();
    let can_derive = !shape.contains(&0) && pass.inputs.iter().all(has_grain);
    match rule {
        Rule::Load(leaf) => cuts = leaf.blocks.cuts.clone(),
        Rule::View(Rearrange::Pick(picks)) if can_derive => {
            cuts = picked(&picks.0, tiles.grain(pass.inputs[0]));
        }
        Rule::View(Rearrange::Reshape(to)) if can_derive => {
            cuts = reshape::grain(tiles.shape(pass.inputs[0]), to, tiles.grain(pass.inputs[0]));
        }
        Rule::Concat { axis } if can_derive => cuts = joined(tiles, &pass.inputs, axis),
        Rule::Draw(_) => cuts[0] = Cut::every(RandomOp::BLOCK),
        Rule::Segmented(&Segmented { axis, len, .. }) => cuts[axis] = Cut::every(len),
        Rule::Groups(groups) => {
            cuts[groups.op.group_axis(tiles.shape(pass.inputs[0]).len(), shape.len())] =
                groups.grain(tiles.grain_along(pass.inputs[0], groups.op.axis));
        }
        Rule::Merge(_) => cuts.fill(Cut::every(1)),
        Rule::Array(_)
        | Rule::Op(_)
        | Rule::Concat { .. }
        | Rule::View(_)
        | Rule::Bits
        | Rule::Whole
        | Rule::Iota
        | Rule::Probe(_)
        | Rule::Ranks(_)
        | Rule::LaneSieve(_)
        | Rule::Barrier(_) => {}
    }
    cuts
}

/// A concatenation takes the grain of its longest input, moved to where that begins.
fn joined(tiles: &TilePlan<'_>, inputs: &[Slot], axis: usize) -> Cuts {
    let len = |&input: &Slot| tiles.shape(input)[axis];
    let longest = (0..inputs.len()).max_by_key(|&index| len(&inputs[index])).unwrap_or(0);
    let before: usize = inputs[..longest].iter().map(len).sum();
    let mut cuts = Cuts::from_slice(tiles.grain(inputs[longest]));
    let side = cuts[axis].side.min(len(&inputs[longest]));
    cuts[axis] = Cut { side, lead: (cuts[axis].lead + side - before % side) % side };
    cuts
}

fn picked(picks: &[Pick], grain: &[Cut]) -> Cuts {
    let mut cuts = grain.iter();
    let cut = |pick: &Pick| match *pick {
        Pick::At(_) => cuts.next().and(None),
        Pick::NewAxis => Some(Cut::every(1)),
        Pick::Range { start, step, .. } => cuts.next().map(|cut| cut.picked(start, step)),
    };
    picks.iter().filter_map(cut).collect()
}
