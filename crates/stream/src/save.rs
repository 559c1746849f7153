//! Streaming a result into a store.

use std::sync::Mutex;

use nthdim_core::{Cuts, Result, Shape};
use nthdim_store::ArrayWriter;

use crate::plan::{Forecast, Planner, TargetChunks, grain_of};
use crate::run::StoreTarget;
use crate::{Plan, Resources, Value, carry_out, keep};

/// A default chunk and the tile that it is part of may take up this share of the budget.
const CHUNK_SHARE: usize = 8;
/// Smaller chunks make too many files. This fits in what a process may use beyond its budget.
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

/// Hands every block of the one result of `plan` to `writer`. Its stored arrays have been pinned.
pub fn save(mut plan: Plan, resources: Resources<'_>, writer: &ArrayWriter<'_>) -> Result<()> {
    let geometry = writer.geometry();
    // The store refuses a list of chunks that takes more than half, unless it is negligible.
    let budget = resources.budget - geometry.bookkeeping.min(resources.budget / 2);
    let resources = Resources { budget, ..resources };
    let stager = resources.executor.and_then(|_| writer.stager());
    if resources.executor.is_some() && stager.is_none() && plan.steps.len() > 1 {
        // Workers cannot write there, but they can still do the computing.
        plan = Plan::new(&keep(&plan, resources)?)?;
    }
    // A worker holds all the chunks of a tile until it stages them.
    let staged = if stager.is_some() { plan.output(plan.results[0]).dtype.size() } else { 0 };
    let cells = |cuts: &Cuts| TargetChunks {
        cuts: cuts.clone(),
        scratch: geometry.scratch,
        element_scratch: geometry.element_scratch + staged,
    };
    let chunks = cells(&geometry.chunks);
    let in_chunks = |planner: &Planner<'_>, values: &[Value]| planner.save(&values[0], &chunks);
    if Forecast::new(&plan, resources.limits(), in_chunks).is_ok() {
        let target = StoreTarget { writer, stager: stager.as_ref(), turn: None };
        return carry_out(&plan, resources, Some(target), in_chunks);
    }
    // A chunk does not fit in memory before it is compressed, so it is written in parts, one at a time.
    let blocks = cells(&geometry.blocks);
    let in_blocks = |planner: &Planner<'_>, values: &[Value]| planner.save(&values[0], &blocks);
    let target = StoreTarget { writer, stager: None, turn: Some(&Mutex::default()) };
    carry_out(&plan, resources, Some(target), in_blocks)
}
