//! Which results are kept between sweeps, and which sweeps are shared.
//!
//! Barriers are kept, and so are costly steps with small results. Everything else is computed anew
//! for each tile that needs it, unless keeping it first makes a sweep quicker or lets it fit. That is
//! how a source whose chunks cut across the wanted lanes comes to be spilled and read back.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use nthdim_core::op::{Op, OrderOp, Output};
use nthdim_core::{Rearrange, Result, Shape, error};
use smallvec::smallvec;

use super::cost::bytes;
use super::follow::{Follows, following};
use super::sweep::inverted;
use super::tiles::step_follows;
use super::tiling::{Tiler, Tiling};
use super::{Action, Keep, Outlet, Planner, Sink, Sweep, Tiled, Tiles};
use crate::explain::Bytes;
use crate::source::Claim;
use crate::{Blocks, Cut, Grid, Kind, Plan, Region, Slot, Source, Step, Value};

/// A chain of steps is cut where its weights add up to this, so that no tile recurses deeply.
const DEEPEST: usize = 192;
/// Keeping a result is tried once a sweep takes this much longer than it would on one huge tile.
const WASTEFUL: f64 = 1.3;
const MOST_TRIED: usize = 16;

/// A sink, and what it is for.
#[derive(Clone)]
struct Job {
    sink: Sink,
    domain: Shape,
    inputs: Vec<Slot>,
    /// The step whose results it makes, from this one of them on.
    makes: Slot,
}

/// The steps that the inputs of some jobs need, as a plan of their own.
struct Excerpt {
    plan: Plan,
    /// What each of those steps is in the whole plan.
    origins: Vec<Slot>,
}

pub struct Schedule<'a> {
    planner: &'a Planner<'a>,
    plan: Plan,
    kept: HashMap<Slot, (Arc<Source>, Output)>,
    /// Where the plan's results go; `None` for wherever suits their size.
    goal: Option<Keep>,
    outlet: Option<&'a Outlet>,
    delivered: HashMap<Slot, (Arc<Source>, Output)>,
}

fn size(output: &Output) -> usize {
    bytes(Region::whole(&output.shape).size(), output.dtype)
}

fn row_major(output: &Output) -> Keep {
    Keep::Spill((0..output.shape.len()).collect())
}

/// Whether a step's results take much more work than their size suggests.
fn is_costly(kind: &Kind) -> bool {
    match kind {
        Kind::Op(Op::Order(OrderOp::Search { .. } | OrderOp::IsIn { .. })) => false,
        Kind::Op(op) => matches!(
            op,
            Op::Reduce(_) | Op::Scan(_) | Op::Order(_) | Op::Linalg(_) | Op::Fourier(_)
        ),
        Kind::Tiled(tiled) => matches!(tiled, Tiled::Ranks(_)),
        _ => false,
    }
}

fn weight(kind: &Kind) -> usize {
    match kind {
        Kind::Op(Op::Map(_) | Op::Cast(_)) => 1,
        // These ask for several regions of their inputs.
        Kind::View(Rearrange::Reshape(_)) | Kind::Tiled(_) => 12,
        _ if kind.is_concatenation() => 24,
        _ => 4,
    }
}

/// How a spill file reads, whose tiles have these sides and their axes in this order.
fn spill_blocks(sides: &[Cut], order: &[usize], element_bytes: usize) -> Blocks {
    /// Reading fewer bytes than this takes hardly less time.
    const RUN: usize = 8 << 10;
    let (mut cuts, mut left) = (Blocks::in_memory(order.len()).cuts, RUN / element_bytes);
    for &axis in order.iter().rev() {
        cuts[axis] = if left >= sides[axis].side { sides[axis] } else { Cut::every(left) };
        left /= cuts[axis].side;
    }
    Blocks { cuts, element_bytes, weight: 2.0, start: 500.0, call: 40e3, scratch: 0, copies: 2 }
}

impl<'a> Schedule<'a> {
    pub fn new(
        planner: &'a Planner<'a>,
        values: &[Value],
        goal: Option<Keep>,
        outlet: Option<&'a Outlet>,
    ) -> Result<Self> {
        let (kept, delivered) = Default::default();
        Ok(Self { planner, plan: Plan::new(values)?, kept, goal, outlet, delivered })
    }

    /// The dtype and the true shape of each result.
    pub fn outputs(&self) -> Vec<Output> {
        self.plan.results.iter().map(|slot| self.delivered[slot].1.clone()).collect()
    }

    pub fn run(&mut self) -> Result<Vec<Arc<Source>>> {
        loop {
            let mut ready = self.ready();
            if ready.is_empty() {
                return Ok(self.plan.results.iter().map(|x| self.delivered[x].0.clone()).collect());
            }
            let mut jobs = vec![ready.remove(0)];
            let mut sources = self.sources(&jobs[0]);
            let mut fixed = self.fixed(&jobs);
            for job in ready {
                let (own, more) = (self.sources(&job), self.fixed(std::slice::from_ref(&job)));
                let is_sibling = jobs.iter().any(|other| other.makes.step == job.makes.step);
                let shares =
                    !own.is_disjoint(&sources) && fixed + more <= self.planner.room() / 4 * 3;
                if job.domain == jobs[0].domain && (is_sibling || shares) {
                    sources.extend(own);
                    fixed += more;
                    jobs.push(job);
                }
            }
            self.carry_out(jobs)?;
        }
    }

    /// The jobs that wait for no other. Results that nothing needs any more are let go.
    fn ready(&mut self) -> Vec<Job> {
        for &slot in &self.plan.results {
            let step = &self.plan.steps[slot.step];
            let own = if let Kind::Source(source) = &step.kind {
                Some((source.clone(), step.outputs[0].clone()))
            } else {
                None
            };
            let suits = |source: &Source| match self.goal {
                Some(Keep::Result) => source.blocks.weight == 0.0,
                Some(_) => false,
                None => source.identity.is_none(),
            };
            if let Some(found) = self.kept.get(&slot).cloned().or(own).filter(|x| suits(&x.0)) {
                self.delivered.entry(slot).or_insert(found);
            }
        }
        let wanted: Vec<Slot> =
            self.plan.results.iter().copied().filter(|x| !self.delivered.contains_key(x)).collect();
        let (steps, mut needed) =
            (&self.plan.steps, HashSet::<Slot>::from_iter(wanted.iter().copied()));
        let mut is_read_whole = vec![false; steps.len()];
        let open = |needed: &HashSet<Slot>, step: usize| -> Vec<Slot> {
            let slots = (0..steps[step].outputs.len()).map(|index| Slot { step, index });
            slots.filter(|slot| needed.contains(slot) && !self.kept.contains_key(slot)).collect()
        };
        let last = wanted.iter().map(|slot| slot.step + 1).max().unwrap_or(0);
        let mut live = Vec::new();
        for position in (0..last).rev() {
            let slots = open(&needed, position);
            if !slots.is_empty() {
                needed.extend(&steps[position].inputs);
                let is_pick = matches!(steps[position].kind, Kind::View(Rearrange::Pick(_)));
                steps[position].inputs.iter().for_each(|x| is_read_whole[x.step] |= !is_pick);
                live.push((position, slots));
            }
        }
        self.kept.retain(|slot, _| needed.contains(slot));

        // For each step, the weight of the longest chain to it; `None` if it waits for a job.
        let (mut depths, mut jobs) = (vec![Some(0); steps.len()], Vec::new());
        let mut room = self.planner.room();
        let depth = |depths: &[Option<usize>], slot: &Slot| {
            if self.kept.contains_key(slot) { Some(0) } else { depths[slot.step] }
        };
        for (position, slots) in live.into_iter().rev() {
            let step = &steps[position];
            let below =
                step.inputs.iter().try_fold(0, |most, x| Some(most.max(depth(&depths, x)?)));
            depths[position] = below.map(|below| below + weight(&step.kind));
            let Some(own) = depths[position] else { continue };
            let is_small = step.outputs.iter().map(size).fold(0, usize::saturating_add) <= room / 4;
            let is_worth_keeping = is_costly(&step.kind) && is_small && is_read_whole[position];
            if let Kind::Tiled(tiled) = &step.kind
                && tiled.is_barrier()
            {
                jobs.push(self.barrier(position, tiled, &mut room));
            } else if is_worth_keeping || own >= DEEPEST {
                jobs.extend(slots.iter().map(|&slot| self.copy(slot, self.place(slot, &mut room))));
            } else {
                continue;
            }
            depths[position] = None;
        }
        for (index, &slot) in wanted.iter().enumerate() {
            if depth(&depths, &slot).is_some() && !wanted[..index].contains(&slot) {
                let keep = self.goal.clone().unwrap_or_else(|| self.place(slot, &mut room));
                jobs.push(self.copy(slot, keep));
            }
        }
        jobs
    }

    /// Memory for a small result, which is taken out of `room`, and a spill file for a large one.
    fn place(&self, slot: Slot, room: &mut usize) -> Keep {
        let output = self.plan.output(slot);
        if size(output) > *room / 4 {
            return row_major(output);
        }
        *room -= size(output);
        Keep::Memory
    }

    fn shapes(&self, step: usize) -> Vec<&[usize]> {
        self.plan.steps[step].inputs.iter().map(|&x| &self.plan.output(x).shape[..]).collect()
    }

    fn barrier(&self, position: usize, tiled: &Tiled, room: &mut usize) -> Job {
        let (step, makes) = (&self.plan.steps[position], Slot { step: position, index: 0 });
        let keep = match tiled {
            Tiled::Fences { .. } => self.place(makes, room),
            Tiled::Append { .. } => row_major(&step.outputs[0]),
            _ => Keep::Memory,
        };
        let (sink, domain) = Sink::barrier(tiled, &self.shapes(position), &step.outputs, keep);
        Job { sink, domain, inputs: step.inputs.to_vec(), makes }
    }

    /// The job that keeps a result. If it is of lanes, its grid is that of the array that has them, so
    /// that it can share a sweep with other work on that array.
    fn copy(&self, slot: Slot, keep: Keep) -> Job {
        let (step, output) = (&self.plan.steps[slot.step], self.plan.output(slot));
        let rank = output.shape.len();
        let (mut domain, mut follows) =
            (output.shape.clone(), (0..rank).map(Some).collect::<Follows>());
        if let Kind::Op(
            Op::Reduce(_)
            | Op::Order(OrderOp::Nth { .. } | OrderOp::Quantile { .. } | OrderOp::TopK { .. }),
        ) = step.kind
            && !self.kept.contains_key(&slot)
            && let shapes = self.shapes(slot.step)
            && !shapes[0].contains(&0)
        {
            follows = inverted(&step_follows(&step.kind, &shapes, &output.shape)[0], rank);
            domain = shapes[0].into();
        }
        Job { sink: Sink::copy(output, follows, keep), domain, inputs: vec![slot], makes: slot }
    }

    fn fixed(&self, jobs: &[Job]) -> usize {
        jobs.iter().map(|job| job.sink.fixed(self.plan.output(job.inputs[0]).dtype)).sum()
    }

    /// The arrays that a job reads.
    fn sources(&self, job: &Job) -> HashSet<Slot> {
        let Excerpt { plan, origins } = self.excerpt(std::slice::from_ref(job), None);
        let is_array = |step: &Step| step.inputs.is_empty() && size(&step.outputs[0]) > 16;
        plan.steps.iter().zip(origins).filter(|x| is_array(x.0)).map(|x| x.1).collect()
    }

    /// With `supposed`, as if that result were kept in this source.
    fn excerpt(&self, jobs: &[Job], supposed: Option<(Slot, &Arc<Source>)>) -> Excerpt {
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

    /// The best tiles for these jobs, and whether they fit and waste little.
    fn tile(&self, jobs: &[Job], plan: &Plan) -> Choice {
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
        let is_good = tiling.memory() <= room.max(2 * tiling.cost.scratch)
            && fits
            && tiling.cost.time <= WASTEFUL * ideal;
        Choice { room: room.max(tiling.memory()), tiling, fits, is_good }
    }

    /// The job that would best be done before these, and the tiles that they could then have.
    fn preparation(&self, jobs: &[Job], excerpt: &Excerpt) -> Option<(Job, Choice)> {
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

    fn carry_out(&mut self, mut jobs: Vec<Job>) -> Result<()> {
        let mut prepared = HashSet::new();
        let (excerpt, choice) = loop {
            let excerpt = self.excerpt(&jobs, None);
            let choice = self.tile(&jobs, &excerpt.plan);
            let better = if choice.is_good { None } else { self.preparation(&jobs, &excerpt) };
            match better
                .filter(|(job, then)| then.merit() < choice.merit() && prepared.insert(job.makes))
            {
                Some((job, _)) => self.carry_out(vec![job])?,
                None if !choice.fits && jobs.len() > 1 => jobs.truncate(jobs.len() / 2),
                None => break (excerpt, choice),
            }
        };
        let (fixed, Tiling { grid, cost }) = (self.fixed(&jobs), choice.tiling);
        let sinks = jobs.iter().map(|job| job.sink.clone()).collect();
        let tile = (cost.memory, cost.scratch);
        let sweep = Sweep {
            plan: excerpt.plan,
            grid,
            sinks,
            read: cost.read,
            fixed,
            tile,
            room: choice.room,
        };
        if !choice.fits {
            let needed = [fixed, cost.memory, cost.scratch, self.planner.held()]
                .into_iter()
                .fold(0, usize::saturating_add);
            return Err(self.planner.shortage(&sweep.names().join(", "), needed));
        }
        let results = self.planner.runner.run(&sweep, self.planner.held())?;
        for (job, results) in jobs.iter().zip(results) {
            for (index, (kept, output)) in results.into_iter().zip(&job.sink.outputs).enumerate() {
                let output = Output { dtype: output.dtype, shape: kept.shape };
                let blocks = match &job.sink.keep {
                    Keep::Spill(order) => spill_blocks(
                        &sides(&job.sink.result, &sweep.grid, &output),
                        order,
                        output.dtype.size(),
                    ),
                    _ => Blocks::in_memory(output.shape.len()),
                };
                let _claim = (job.sink.keep == Keep::Memory)
                    .then(|| Claim::new(&self.planner.held, size(&output)));
                let source =
                    Arc::new(Source { identity: None, blocks, elements: kept.elements, _claim });
                let slot = Slot { index: job.makes.index + index, ..job.makes };
                let is_final = matches!(job.sink.keep, Keep::Result | Keep::Outlet);
                if is_final { &mut self.delivered } else { &mut self.kept }
                    .insert(slot, (source, output));
            }
        }
        Ok(())
    }
}

/// The tiles for a sweep.
struct Choice {
    tiling: Tiling,
    room: usize,
    fits: bool,
    is_good: bool,
}

impl Choice {
    /// Lower is better: fitting the budget, then fitting at all, then being quick or else small.
    fn merit(&self) -> (bool, f64) {
        (!self.fits, if self.fits { self.tiling.cost.time } else { self.tiling.memory() as f64 })
    }
}

/// The cuts of a result whose axes follow those of `grid`.
fn sides(follows: &Follows, grid: &Grid, output: &Output) -> Vec<Cut> {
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
        if let Kind::Op(Op::Move(nthdim_core::op::MoveOp::Concat { axis })) =
            plan.steps[slot.step].kind
        {
            pending.push(tiles.joined_part(slot.step, axis, &region));
        } else {
            pending.extend(
                tiles.pass(slot.step).inputs.iter().copied().zip(tiles.needs(slot, &region).inputs),
            );
        }
    }
    None
}

impl Planner<'_> {
    /// The error for work that cannot be done in less than `needed` bytes.
    pub(super) fn shortage(&self, work: &str, needed: usize) -> nthdim_core::Error {
        let [needed, budget] = [needed, self.promised].map(Bytes::from);
        error!(
            Memory,
            "{work}: it needs {needed} of memory at once, but the budget is {budget}; raise the option `memory`"
        )
    }
}

impl Sweep {
    /// What it does, in the words that users wrote.
    pub fn names(&self) -> Vec<&'static str> {
        let steps = self.plan.passes.iter().flat_map(|pass| self.plan.names(pass));
        let sinks = self.sinks.iter().filter_map(|sink| match (&sink.action, &sink.keep) {
            (Action::Barrier(tiled), _) => tiled.name(),
            (_, Keep::Spill(_)) => Some("spill"),
            (_, Keep::Outlet) => Some("save"),
            _ => None,
        });
        let mut seen = HashSet::new();
        steps.chain(sinks).filter(|name| seen.insert(*name)).collect()
    }
}
