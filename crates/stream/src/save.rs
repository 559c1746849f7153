//! Streaming a result into a store.

use std::sync::Mutex;

use nthdim_core::{Cut, Dense, Result, Shape};
use nthdim_store::{Funnel, Write};

use crate::plan::{Forecast, Planner, TargetChunks, grain_of};
use crate::run::StoreWriter;
use crate::{Plan, Resources, Value, carry_out, hold, keep};

/// A default chunk and the tile that it is part of may take up this share of the budget.
const CHUNK_SHARE: usize = 8;
/// Smaller chunks make too many files, and the allowance has room for this.
const LEAST_CHUNK: usize = 2 << 20;

/// Chunks for a new array of `value` that suit it better than the `usual` ones, if there are any.
///
/// The usual chunks are kept if a tile of them that repeats no work fits. Otherwise chunks are made of
/// the smallest such tiles, which for an expression are the blocks of the array that it reads.
pub fn suitable_chunks(value: &Value, usual: &[usize], budget: usize) -> Result<Option<Shape>> {
    let shape = value.shape();
    let grain = grain_of(value)?;
    let single = Shape::from_elem(1, shape.len());
    let most = (budget / CHUNK_SHARE).max(LEAST_CHUNK) / value.dtype().size();
    let size = |sides: &[usize]| {
        sides
            .iter()
            .zip(shape)
            .fold(1, |size: usize, (side, len)| size.saturating_mul(*side.min(len)))
    };
    let grain = if size(&grain) <= most.max(size(usual)) { grain } else { single.clone() };
    let mut chunk: Shape =
        usual.iter().zip(&grain).map(|(usual, grain)| *usual.max(grain)).collect();
    if size(&chunk) <= most {
        return Ok(None);
    }
    // The chunk is halved down to the grain first, and below that only if it has to be.
    for least in [grain, single] {
        while let Some(axis) = (0..shape.len()).find(|&axis| chunk[axis] > least[axis])
            && size(&chunk) > most.min(size(usual))
        {
            chunk[axis] = (chunk[axis] / least[axis] / 2).max(1) * least[axis];
        }
    }
    Ok(Some(chunk))
}

/// Hands every block of the one result of `plan` to `write`. Its stored arrays have been pinned.
pub fn save(
    mut plan: Plan,
    resources: Resources<'_>,
    funnel: &Funnel<'_>,
    write: Write<'_>,
) -> Result<()> {
    let delegation = resources.executor.and(funnel.delegation.as_ref());
    if resources.executor.is_some() && delegation.is_none() && plan.steps.len() > 1 {
        // Workers cannot write there, but they can still do the computing.
        plan = Plan::new(&keep(&plan, resources)?)?;
    }
    // A worker holds all the chunks of a tile until it stages them.
    let staged = delegation.map_or(0, |_| plan.output(plan.results[0]).dtype.size());
    let target = |sides: &[usize]| {
        let cut = |(&side, &lead): (&usize, &usize)| Cut { side, lead: lead % side };
        TargetChunks {
            cuts: sides.iter().zip(&funnel.lead).map(cut).collect(),
            scratch: funnel.scratch,
            element_scratch: funnel.element_scratch + staged,
        }
    };
    let chunks = target(&funnel.chunk);
    let in_chunks = |planner: &Planner<'_>, values: &[Value]| planner.save(&values[0], &chunks);
    if Forecast::new(&plan, resources.limits(), in_chunks).is_ok() {
        return carry_out(&plan, resources, Some(StoreWriter { write, delegation }), in_chunks);
    }
    // A chunk does not fit in memory before it is compressed, so it is written in parts, one at a time.
    let turn = Mutex::new(());
    let write = &|start: &[usize], values: &Dense| {
        let _alone = hold(&turn);
        write(start, values)
    };
    let blocks = target(&funnel.block);
    let in_blocks = |planner: &Planner<'_>, values: &[Value]| planner.save(&values[0], &blocks);
    carry_out(&plan, resources, Some(StoreWriter { write, delegation: None }), in_blocks)
}
