//! Selection from many lanes that the blocks of a store cut across, as maps cut across time series.

use std::sync::Arc;

use nthdim_core::op::{Op, OrderOp, Output, SelectOp};
use nthdim_core::{Cut, Cuts, Kind, Region, Result, Span};
use nthdim_cpu::{Demand, Ranking, SieveDesign};

use crate::leaf::{Blocks, Elements};
use crate::plan::cost::{Meter, bytes};
use crate::plan::schedule::{KEPT_SHARE, is_costly};
use crate::plan::{Planner, TilePlan};
use crate::tile_op::{LaneSieve, Rule};
use crate::{Leaf, NodeKind, Plan, TileOp, Value};

/// Each result costs a sieve one scan, and a spill costs about as much as this many.
const MOST_RESULTS: usize = 12;
/// With fewer lanes under one block, a row is too short to be worth its bookkeeping.
const FEWEST_LANES: usize = 16;
/// A slab has this many elements if its blocks allow, so that starting on it takes little of its time.
const LEAST_SLAB: usize = 32 << 10;
/// An input that takes longer than this for a byte, which no decoder does, is spilled and not read twice.
const SLOWEST_REREAD: f64 = 24.0;
/// Choosing pivots takes much of the time for lanes shorter than this. They are spilled instead if the
/// array has no more bytes than any disk and page cache hold.
const SHORTEST_COUNTED: usize = 1024;
const SMALL_SPILL: usize = 1 << 30;
/// One tile cannot be shared between the workers of a cluster, so it needs this many at least.
const FEWEST_SHARED_TILES: usize = 4;
/// The room leaves space for this many threads that read.
const READERS: usize = 2;
/// A tile's results are held as they are made, and as whatever uses them needs them.
const RESULT_COPIES: usize = 2;
/// This share of the room is left for the other steps, and for rounding buffers up to whole pages.
const SPARE_SHARE: usize = 24;

impl Planner<'_> {
    /// The plan of `x` as a later sweep will find it, and the bytes that are kept in memory by then.
    fn after_keeping(&self, x: &Value) -> Result<(Plan, usize)> {
        let plan = Plan::new(std::slice::from_ref(x))?;
        let mut steps = plan.steps.clone();
        let mut held = 0;
        for (index, step) in steps.iter_mut().enumerate() {
            let size: usize = step.outputs.iter().map(Output::bytes).sum();
            let is_barrier = matches!(Rule::of(&step.kind), Rule::Barrier(_));
            if is_barrier || (size <= self.room() / KEPT_SHARE && is_costly(&plan, index)) {
                let blocks = Blocks::in_memory(step.outputs[0].shape.len());
                let leaf = Leaf::new(None, blocks, Elements::Absent);
                step.kind = NodeKind::Extension(TileOp::Load(Arc::new(leaf)));
                step.inputs.clear();
                held += size;
            }
        }
        Ok((Plan::of_steps(steps, plan.results), held))
    }

    /// The selection by a sieve for each lane, if the lanes under one block do not fit but their sieves do.
    pub(super) fn sieve_lanes(
        &self,
        op: SelectOp,
        inputs: &[Value],
        plain: &Value,
    ) -> Result<Option<Value>> {
        let x = &inputs[0];
        let shape = x.shape();
        let len = op.axes.count(shape);
        let results = plain.size() / (x.size() / len);
        let argument = match inputs.get(1).map(|argument| Rule::of(argument.kind())) {
            Some(Rule::Array(argument)) => Some(nthdim_cpu::compose::to_native(argument.clone())?),
            Some(_) => return Ok(None),
            None => None,
        };
        if x.dtype().kind() == Kind::Complex || results > MOST_RESULTS {
            return Ok(None);
        }
        let (plan, held) = self.after_keeping(x)?;
        let tiles = TilePlan::new(&plan);
        let input = plan.results[0];
        let mut cuts: Cuts = (0..shape.len()).map(|axis| tiles.grain_along(input, axis)).collect();
        let first_cell = |cuts: &Cuts| -> Region {
            cuts.iter().zip(shape).map(|(cut, &len)| Span::between(0, cut.side.min(len))).collect()
        };
        let block = first_cell(&cuts);
        let lanes = block.size() / op.axes.count(&block.shape());
        let is_alone = self.is_shared && x.size() / len / lanes < FEWEST_SHARED_TILES;
        if lanes < FEWEST_LANES || is_alone {
            return Ok(None);
        }

        let kept = if plain.output().bytes() <= self.room() / KEPT_SHARE {
            plain.output().bytes()
        } else {
            0
        };
        let room = self.room().saturating_sub(held + kept);
        let mut series = block.clone();
        for axis in (0..shape.len()).rev().filter(|&axis| op.axes.contains(axis)) {
            series[axis] = Span::between(0, shape[axis]);
            let blocks = LEAST_SLAB.div_ceil(first_cell(&cuts).size());
            cuts[axis] = Cut { side: cuts[axis].side * blocks, ..cuts[axis] };
        }
        let tile_results = Output::new(plain.dtype(), [lanes * results][..].into());
        let kernel = Demand::of(&Op::Order(OrderOp::Select(op)), &[x.dtype()]);
        let described = Output::new(x.dtype(), series.shape());
        let mut loaded = Meter::new(&tiles).measure_apart(input, &series);
        loaded.hold(kernel.scratch(&[(&described).into()], len, &tile_results));
        loaded.hold(tile_results.bytes());
        if loaded.memory.saturating_add(loaded.scratch) <= room {
            return Ok(None);
        }

        let slab = first_cell(&cuts);
        let reader = Meter::new(&tiles).measure_slab(input, &slab);
        let others = READERS * reader.scratch + RESULT_COPIES * tile_results.bytes();
        let room = (room - room / SPARE_SHARE).saturating_sub(others);
        let ranking = Ranking::new(op.statistic, argument.as_ref(), len)
            .map_err(|error| error.within(op.statistic.name()))?;
        let is_slow = reader.time > SLOWEST_REREAD * bytes(slab.size(), x.dtype()) as f64;
        let is_small = len < SHORTEST_COUNTED && x.output().bytes() <= SMALL_SPILL;
        let design = SieveDesign::new(&ranking, x.dtype(), lanes, slab.size() / lanes, room)
            .filter(|design| design.reads == 1.0 || !(is_slow || is_small));
        let sieve = |design| TileOp::LaneSieve(LaneSieve { op, design, cuts });
        Ok(design.map(|design| plain.computed_by(sieve(design), inputs)))
    }
}
