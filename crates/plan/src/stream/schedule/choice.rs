//! The tiles for a sweep, and what had better be kept before it.

use std::collections::HashSet;

use nthdim_core::Shape;
use nthdim_core::op::{MoveOp, Op, Output};

use super::excerpt::Excerpt;
use super::{Job, Schedule};
use crate::stream::follow::{Follows, following};
use crate::stream::tiling::{Tiler, Tiling};
use crate::stream::{Keep, Tiled, Tiles};
use crate::{Blocks, Cut, Grid, Kind, Plan, Region, Slot, Source};

/// Keeping a result is tried once a sweep takes this much longer than it would on one huge tile.
const WASTEFUL: f64 = 1.3;
const MOST_TRIED: usize = 16;

impl Schedule<'_> {
    /// The best tiles for these jobs, and whether they fit and waste little.
    pub(super) fn tile(&self, jobs: &[Job], plan: &Plan) -> Choice {
        let (fixed, domain) = (self.fixed(jobs), &jobs[0].domain);
        let (room, utmost) = (
            self.planner.room().saturating_sub(fixed),
            self.planner.utmost_room().saturating_sub(fixed),
        );
        if domain.contains(&0) {
            let grid = Grid { shape: domain.clone(), cuts: Blocks::in_memory(domain.len()).cuts };
            return Choice {
                tiling: Tiling { grid, cost: Default::default() },
                room,
                fits: true,
                overruns: false,
                is_good: true,
            };
        }
        let (tiles, sinks) =
            (Tiles::new(plan), Vec::from_iter(jobs.iter().map(|job| job.sink.clone())));
        let tiler = Tiler::new(&tiles, &sinks, self.outlet, domain);
        let ideal = tiler.measure(&Region::whole(domain)).time;
        let mut tiling = tiler.search(room);
        if tiling.memory() > room {
            tiling = tiler
                .search(utmost.min(tiling.memory().saturating_add(tiling.cost.scratch.max(room))));
        }
        let fits = tiling.memory() <= utmost;
        // What a store needs for a chunk or two cannot be helped.
        let overruns = tiling.memory() > room.max(2 * tiling.cost.scratch);
        let is_good = fits && !overruns && tiling.cost.time <= WASTEFUL * ideal;
        Choice { room: room.max(tiling.memory()), tiling, fits, overruns, is_good }
    }

    /// The job that would best be done before these, and the tiles that they could then have.
    pub(super) fn preparation(&self, jobs: &[Job], excerpt: &Excerpt) -> Option<(Job, Choice)> {
        let made = |slot: &Slot| {
            jobs.iter().any(|job| job.makes == *slot && job.sink.keep != Keep::Outlet)
        };
        let is_candidate = |slot: &Slot| match &excerpt.plan.steps[slot.step].kind {
            Kind::Source(source) => source.blocks.weight > 0.0,
            Kind::Constant(_) | Kind::Memory(_) | Kind::View(_) | Kind::Tiled(Tiled::Iota) => false,
            _ => true,
        };
        let used = excerpt
            .plan
            .results
            .iter()
            .chain(excerpt.plan.passes.iter().rev().flat_map(|pass| &pass.inputs));
        let mut seen = HashSet::new();
        let in_whole_plan = |slot: Slot| match excerpt.plan.steps[slot.step].kind {
            Kind::Source(_) => excerpt.origins[slot.step],
            _ => Slot { index: slot.index, ..excerpt.origins[slot.step] },
        };
        let candidates = used.copied().filter(is_candidate).map(in_whole_plan);
        let candidates =
            candidates.filter(|slot| seen.insert(*slot) && !made(slot)).take(MOST_TRIED);
        candidates
            .map(|slot| self.suppose_kept(jobs, slot))
            .min_by(|a, b| a.1.merit().partial_cmp(&b.1.merit()).expect("no cost is NaN"))
    }

    /// The job that keeps `slot`, and the tiles of `jobs` after it, whose time includes its own.
    fn suppose_kept(&self, jobs: &[Job], slot: Slot) -> (Job, Choice) {
        let (output, rank) = (self.plan.output(slot), self.plan.output(slot).shape.len());
        let mut job = self.copy(slot, self.place(slot, &mut self.planner.room()));
        let first = std::slice::from_ref(&job);
        let own = self.tile(first, &self.excerpt(first, None).plan);
        let after = |blocks: Blocks| {
            let excerpt = self.excerpt(jobs, Some((slot, &Source::new(None, blocks, ()))));
            (self.tile(jobs, &excerpt.plan), excerpt)
        };
        let mut blocks = Blocks::in_memory(rank);
        if let Keep::Spill(order) = &mut job.sink.keep {
            // The axes that the later tiles cut most go outside, so that they read long runs.
            let free =
                Blocks { element_bytes: output.dtype.size(), weight: 2.0, copies: 2, ..blocks };
            let (choice, excerpt) = after(free);
            let step = excerpt.origins.iter().position(|&origin| origin == slot).unwrap_or(0);
            let sides = sides(&job.sink.result, &own.tiling.grid, output);
            if let Some(asked) =
                asked_of(step, jobs, &excerpt.plan, &choice.tiling.grid).filter(|x| x.len() == rank)
            {
                let share =
                    |&axis: &usize| (asked[axis].len as f64 / sides[axis].side as f64).min(1.0);
                order.sort_by(|a, b| share(a).total_cmp(&share(b)));
            }
            blocks = spill_blocks(&sides, order, output.dtype.size());
        }
        let mut choice = after(blocks).0;
        choice.tiling.cost.time += own.tiling.cost.time;
        (job, choice)
    }
}

/// The tiles for a sweep.
pub(super) struct Choice {
    pub tiling: Tiling,
    pub room: usize,
    pub fits: bool,
    /// Whether it draws on the allowance.
    overruns: bool,
    pub is_good: bool,
}

impl Choice {
    /// Lower is better: fitting at all, then keeping to the budget, then being quick or else small.
    pub(super) fn merit(&self) -> (bool, bool, f64) {
        let measure = if self.fits { self.tiling.cost.time } else { self.tiling.memory() as f64 };
        (!self.fits, self.overruns || !self.fits, measure)
    }
}

/// The cuts of a result whose axes follow those of `grid`.
pub(super) fn sides(follows: &Follows, grid: &Grid, output: &Output) -> Vec<Cut> {
    let side =
        |(axis, &len): (&Option<usize>, _)| axis.map_or(Cut::every(len), |axis| grid.cuts[axis]);
    follows.iter().zip(&output.shape).map(side).collect()
}

/// A region that a tile in the middle of `grid` asks of `step`.
fn asked_of(step: usize, jobs: &[Job], plan: &Plan, grid: &Grid) -> Option<Region> {
    let middle: Shape = grid.counts().iter().map(|count| count.saturating_sub(1) / 2).collect();
    let (tiles, tile) = (Tiles::new(plan), grid.tile_at(&middle));
    let inputs = jobs.iter().flat_map(|job| &job.sink.inputs).zip(&plan.results);
    let mut pending: Vec<_> =
        inputs.map(|(follows, &x)| (x, following(follows, tiles.shape(x), &tile))).collect();
    let mut seen = HashSet::new();
    while let Some((slot, mut region)) = pending.pop() {
        if slot.step == step {
            return Some(region);
        } else if region.size() == 0 || !seen.insert(slot) {
            continue;
        }
        while let Some(mut parts) = tiles.parts(slot, &region) {
            region = parts.swap_remove(parts.len() / 2);
        }
        if let Kind::Op(Op::Move(MoveOp::Concat { axis })) = plan.steps[slot.step].kind {
            pending.push(tiles.joined_part(slot.step, axis, &region));
        } else {
            pending.extend(
                tiles.pass(slot.step).inputs.iter().copied().zip(tiles.needs(slot, &region).inputs),
            );
        }
    }
    None
}

/// How a spill file reads, whose tiles have these sides and their axes in this order.
pub(super) fn spill_blocks(sides: &[Cut], order: &[usize], element_bytes: usize) -> Blocks {
    /// Reading fewer bytes than this takes hardly less time.
    const RUN: usize = 8 << 10;
    let (mut cuts, mut left) = (Blocks::in_memory(order.len()).cuts, RUN / element_bytes);
    for &axis in order.iter().rev() {
        cuts[axis] = if left >= sides[axis].side { sides[axis] } else { Cut::every(left) };
        left /= cuts[axis].side;
    }
    Blocks {
        cuts,
        element_bytes,
        weight: 2.0,
        start: 500.0,
        pieces: (sides.into(), 25e3),
        call: 40e3,
        scratch: 0,
        copies: 2,
    }
}
