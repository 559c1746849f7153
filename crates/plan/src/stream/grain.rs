//! The cuts along which each result comes apart without any work being repeated.

use nthdim_core::Rearrange;
use nthdim_core::index::Pick;
use nthdim_core::op::{MoveOp, Op, RandomOp};

use super::{Follows, Tiled, Tiles, reshape};
use crate::{Cut, Cuts, Kind};

/// Coarsens `cuts` to suit an input that follows them and has this grain.
pub fn coarsen(cuts: &mut [Cut], follows: &Follows, grain: &[Cut]) {
    for (axis, cut) in follows.iter().zip(grain) {
        if let Some(axis) = axis.filter(|&axis| cut.side > cuts[axis].side) {
            cuts[axis] = *cut;
        }
    }
}

/// The grain of the first result of each step that ends a pass.
pub fn grains(tiles: &Tiles<'_>) -> Vec<Cuts> {
    let mut grains = vec![Cuts::new(); tiles.plan.steps.len()];
    for pass in &tiles.plan.passes {
        let step = &tiles.plan.steps[pass.last()];
        let (shape, input) =
            (&step.outputs[0].shape, |index: usize| &grains[pass.inputs[index].step]);
        let follows = tiles.follows(pass.last());
        let is_followed = |axis| follows.iter().any(|input| input.contains(&Some(axis)));
        let is_free =
            pass.inputs.is_empty() || matches!(step.kind, Kind::View(Rearrange::Broadcast(_)));
        let side = |axis| Cut::every(if is_free || is_followed(axis) { 1 } else { shape[axis] });
        let mut cuts: Cuts = (0..shape.len()).map(side).collect();
        for (index, follows) in follows.iter().enumerate() {
            coarsen(&mut cuts, follows, input(index));
        }
        // Another result of the input's step may have another rank.
        let is_first = pass.inputs.iter().all(|x| grains[x.step].len() == tiles.shape(*x).len());
        match &step.kind {
            Kind::Source(source) => cuts = source.blocks.cuts.clone(),
            _ if shape.contains(&0) || !is_first => {}
            Kind::View(Rearrange::Pick(picks)) => cuts = picked(&picks.0, input(0)),
            Kind::View(Rearrange::Reshape(to)) => {
                cuts = reshape::grain(tiles.shape(pass.inputs[0]), to, input(0));
            }
            Kind::Op(Op::Move(MoveOp::Concat { axis })) => {
                let largest =
                    (0..pass.inputs.len()).max_by_key(|&i| tiles.shape(pass.inputs[i])[*axis]);
                let largest = largest.unwrap_or(0);
                let before: usize =
                    pass.inputs[..largest].iter().map(|&x| tiles.shape(x)[*axis]).sum();
                cuts = input(largest).clone();
                let side = cuts[*axis].side.min(tiles.shape(pass.inputs[largest])[*axis]);
                cuts[*axis] = Cut { side, lead: (cuts[*axis].lead + side - before % side) % side };
            }
            Kind::Tiled(Tiled::Draw(_)) => cuts[0] = Cut::every(RandomOp::BLOCK),
            Kind::Tiled(Tiled::Segmented { axis, len, .. }) => cuts[*axis] = Cut::every(*len),
            Kind::Tiled(Tiled::Merge { .. }) => cuts.fill(Cut::every(1)),
            _ => {}
        }
        grains[pass.last()] = cuts;
    }
    grains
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
