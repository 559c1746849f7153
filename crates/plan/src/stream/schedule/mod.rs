//! Which results are kept between sweeps, and which sweeps are shared.
//!
//! Barriers are kept, and so are costly steps with small results. Everything else is computed anew
//! for each tile that needs it, unless keeping it first makes a sweep quicker or lets it fit. That is
//! how a source whose chunks cut across the wanted lanes comes to be spilled and read back.

mod choice;
mod excerpt;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use nthdim_core::op::{Op, OrderOp, Output};
use nthdim_core::{Rearrange, Result, Shape, error, parallel};

use self::choice::{sides, spill_blocks};
use super::cost::bytes;
use super::follow::Follows;
use super::sweep::inverted;
use super::tiles::step_follows;
use super::tiling::Tiling;
use super::{Keep, Outlet, Planner, Sink, Sweep, Tiled};
use crate::explain::Bytes;
use crate::source::Claim;
use crate::{Blocks, Kind, Plan, Region, Slot, Source, Value};

/// A chain of steps is cut where its weights add up to this, so that no tile recurses deeply.
const DEEPEST: usize = 192;

/// A sink, and what it is for.
#[derive(Clone)]
struct Job {
    sink: Sink,
    domain: Shape,
    inputs: Vec<Slot>,
    /// The step whose results it makes, from this one of them on.
    makes: Slot,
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
        let (mut is_read_whole, mut slicings) = (vec![false; steps.len()], vec![0; steps.len()]);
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
                for input in &steps[position].inputs {
                    is_read_whole[input.step] |= !is_pick;
                    slicings[input.step] += usize::from(is_pick);
                }
                live.push((position, slots));
            }
        }
        self.kept.retain(|slot, _| needed.contains(slot));

        // For each step, the weight of the longest chain to it; `None` if it waits for a job.
        let (mut depths, mut jobs) = (vec![Some(0); steps.len()], Vec::new());
        // And about how many regions of one array a region of it needs.
        let (mut fans, mut room) = (vec![1; steps.len()], self.planner.room());
        let depth = |depths: &[Option<usize>], slot: &Slot| {
            if self.kept.contains_key(slot) { Some(0) } else { depths[slot.step] }
        };
        for (position, slots) in live.into_iter().rev() {
            let step = &steps[position];
            let below =
                step.inputs.iter().try_fold(0, |most, x| Some(most.max(depth(&depths, x)?)));
            depths[position] = below.map(|below| below + weight(&step.kind));
            let Some(own) = depths[position] else { continue };
            fans[position] = self.fan(position, &fans);
            // Each level of a stencil would otherwise multiply the work on all those below it.
            let is_stencil =
                fans[position] > 2 && slicings[position] > 1 && !step.kind.is_shifting();
            let is_small = step.outputs.iter().map(size).fold(0, usize::saturating_add) <= room / 4;
            let is_worth_keeping = is_costly(&step.kind) && is_small && is_read_whole[position];
            if let Kind::Tiled(tiled) = &step.kind
                && tiled.is_barrier()
            {
                jobs.push(self.barrier(position, tiled, &mut room));
            } else if is_worth_keeping || is_stencil || own >= DEEPEST {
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

    /// Inputs that are shifted each need a region of their own, and the others may share one.
    fn fan(&self, position: usize, fans: &[usize]) -> usize {
        let step = &self.plan.steps[position];
        let (mut shifted, mut most) = (0usize, 0);
        for input in
            step.inputs.iter().filter(|x| self.plan.output(**x).shape.iter().any(|&len| len > 1))
        {
            let fan = if self.kept.contains_key(input) { 1 } else { fans[input.step] };
            match self.plan.steps[input.step].kind.is_shifting() && !step.kind.is_shifting() {
                true => shifted = shifted.saturating_add(fan),
                false => most = most.max(fan),
            }
        }
        shifted.saturating_add(most).max(1)
    }

    /// Memory for a small result, which is taken out of `room`, and a spill file for a large one.
    fn place(&self, slot: Slot, room: &mut usize) -> Keep {
        let output = self.plan.output(slot);
        if size(output) > self.planner.most_kept.min(*room / 4) {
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

    fn carry_out(&mut self, mut jobs: Vec<Job>) -> Result<()> {
        let mut prepared = HashSet::new();
        let (excerpt, choice) = loop {
            parallel::check_interrupt()?;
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
