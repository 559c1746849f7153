//! Cheaper ways to the same values.

use nthdim_core::index::{Pick, Picks};
use nthdim_core::op::{Op, OrderOp, OrderStatistic, Output, SelectOp};
use nthdim_core::shape::AxisSet;
use nthdim_core::{DType, Dense, Rearrange, Result, Shape};
use smallvec::smallvec;

use crate::{NodeKind, Slot, Step};

/// Beyond this many ranks of one array, sorting it once is quicker.
const MOST_SELECTIONS: usize = 4;

/// A step that takes one rank of a sorted array.
struct RankOfSort {
    select: OrderOp,
    rank: usize,
    /// The axis of the sorted array that it removes.
    axis: usize,
    /// What it picks of the other axes.
    rest: Picks,
}

impl RankOfSort {
    fn of<X>(step: &Step<X>, steps: &[Step<X>]) -> Option<Self> {
        let NodeKind::View(Rearrange::Pick(picks)) = &step.kind else { return None };
        let sort = &steps[step.inputs[0].step];
        let NodeKind::Op(Op::Order(OrderOp::Sort { axis: given, descending, indices: false })) =
            sort.kind
        else {
            return None;
        };
        let axis = given.unwrap_or(0);
        let place =
            (0..picks.0.len()).filter(|&place| picks.0[place] != Pick::NewAxis).nth(axis)?;
        let mut rest = picks.clone();
        let Pick::At(rank) = rest.0.remove(place) else { return None };
        let unsorted = &steps[sort.inputs[0].step].outputs[sort.inputs[0].index];
        let select = OrderOp::Select(SelectOp {
            statistic: OrderStatistic::Nth { reverse: descending },
            axes: given.map_or(AxisSet::all(unsorted.shape.len()), AxisSet::single),
            keepdims: false,
        });
        Some(Self { select, rank, axis, rest })
    }
}

/// Turns `sort(x)[..., k]` into a selection, if the sort is needed for nothing else.
pub(crate) fn sorts_to_selections<X>(steps: &mut Vec<Step<X>>, results: &mut [Slot]) -> Result<()> {
    let ranks: Vec<Option<RankOfSort>> =
        steps.iter().map(|step| RankOfSort::of(step, steps)).collect();
    if ranks.iter().all(Option::is_none) {
        return Ok(());
    }
    // Any other use weighs as much as too many selections.
    let mut demand = vec![0; steps.len()];
    for (step, rank) in steps.iter().zip(&ranks) {
        let weight = if rank.is_some() { 1 } else { MOST_SELECTIONS + 1 };
        step.inputs.iter().for_each(|input| demand[input.step] += weight);
    }
    results.iter().for_each(|result| demand[result.step] += MOST_SELECTIONS + 1);

    let mut moved_to = Vec::with_capacity(steps.len());
    for (mut step, rank) in std::mem::take(steps).into_iter().zip(ranks) {
        let rank = rank.filter(|_| demand[step.inputs[0].step] <= MOST_SELECTIONS);
        step.inputs.iter_mut().for_each(|input| input.step = moved_to[input.step]);
        if let Some(RankOfSort { select, rank, axis, rest }) = rank {
            let sort = &steps[step.inputs[0].step];
            let unsorted = sort.inputs[0];
            let mut lengths = sort.outputs[0].lengths().to_vec();
            lengths.remove(axis);
            let selected = Output::with_lengths(sort.outputs[0].dtype, &lengths);
            let mut push = |kind, inputs, output: Output| {
                steps.push(Step { kind, inputs, outputs: smallvec![output] });
                Slot { step: steps.len() - 1, index: 0 }
            };
            let rank = NodeKind::Constant(Dense::from_slice(&[rank as i64], &[])?);
            let rank = push(rank, smallvec![], Output::new(DType::I64, Shape::new()));
            step.inputs[0] =
                push(NodeKind::Op(Op::Order(select)), smallvec![unsorted, rank], selected);
            step.kind = NodeKind::View(Rearrange::Pick(rest));
        }
        moved_to.push(steps.len());
        steps.push(step);
    }
    results.iter_mut().for_each(|result| result.step = moved_to[result.step]);
    Ok(())
}
