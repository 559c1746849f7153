//! Which results are kept between sweeps, and which sweeps are shared.
//!
//! Barriers are kept, and so are costly steps with small results. Everything else is computed anew
//! for each tile that needs it, unless keeping it first makes a sweep quicker or lets it fit. That is
//! how a stored array whose chunks cut across the wanted lanes comes to be spilled and read back.

mod batch;
mod choice;
mod jobs;
mod subplan;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::Ordering;

use nthdim_core::op::{Output, Results};
use nthdim_core::{Result, parallel};
use nthdim_graph::Slot;

use self::choice::{Choice, result_cuts};
use self::jobs::Job;
pub use self::jobs::{KEPT_SHARE, is_costly};
use super::{Placement, Planner, SinkResult, Sweep, TargetChunks};
use crate::leaf::{Blocks, Reservation};
use crate::{Leaf, Plan, Value};

/// Of this many jobs or fewer only the first is done, since what follows from it may free its memory.
const FEW_JOBS: usize = 16;

/// A result that has been computed.
#[derive(Clone)]
pub struct Computed {
    pub leaf: Arc<Leaf>,
    /// Its dtype and its true shape.
    pub output: Output,
}

pub struct Schedule<'a> {
    planner: &'a Planner<'a>,
    plan: Plan,
    /// Where the plan's results go; `None` for wherever suits their size.
    goal: Option<Placement>,
    target: Option<&'a TargetChunks>,
    /// For each step, whether it is a summary that can share a read with the work that uses it.
    is_rejoined: Vec<bool>,
    /// The results that later sweeps read.
    kept: HashMap<Slot, Computed>,
    /// The plan's own results that are where they should be.
    delivered: HashMap<Slot, Computed>,
}

impl<'a> Schedule<'a> {
    pub fn new(
        planner: &'a Planner<'a>,
        values: &[Value],
        goal: Option<Placement>,
        target: Option<&'a TargetChunks>,
    ) -> Result<Self> {
        let plan = Plan::new(values)?;
        let is_rejoined = planner.rejoined_within(&plan, usize::MAX);
        Ok(Self {
            planner,
            plan,
            goal,
            target,
            is_rejoined,
            kept: HashMap::new(),
            delivered: HashMap::new(),
        })
    }

    pub fn run(mut self) -> Result<Vec<Computed>> {
        loop {
            let ready = self.ready();
            if ready.is_empty() {
                return Ok(self.plan.results.iter().map(|x| self.delivered[x].clone()).collect());
            }
            // Finding the jobs takes a walk over the whole plan, so many are done on one walk.
            let sweeps = if ready.len() > FEW_JOBS { usize::MAX } else { 1 };
            for mut jobs in self.shared_sweeps(ready).into_iter().take(sweeps) {
                // An earlier sweep may have kept a result for its own sake.
                jobs.retain(|job| {
                    self.goal.as_ref() == Some(&job.sink.placement)
                        || !self.kept.contains_key(&job.makes)
                });
                if !jobs.is_empty() {
                    self.carry_out(jobs)?;
                }
            }
        }
    }

    /// The memory that these jobs hold throughout their sweep.
    fn fixed(&self, jobs: &[Job]) -> usize {
        jobs.iter().map(|job| job.sink.fixed(self.plan.output(job.inputs[0]).dtype)).sum()
    }

    /// Runs one sweep for `jobs`, or for some of them, after any sweeps that make it better.
    fn carry_out(&mut self, mut jobs: Vec<Job>) -> Result<()> {
        let mut prepared = HashSet::new();
        loop {
            parallel::check_interrupt()?;
            let subplan = self.subplan(&jobs, None);
            let choice = self.tile(&jobs, &subplan.plan);
            let preparation = if choice.is_good { None } else { self.preparation(&jobs, &subplan) };
            let helps = |(job, then): &(Job, Choice)| {
                then.merit() < choice.merit() && prepared.insert(job.makes)
            };
            match preparation.filter(helps) {
                Some((job, _)) => self.carry_out(vec![job])?,
                None if !choice.fits && jobs.len() > 1 => jobs.truncate(jobs.len() / 2),
                None => return self.sweep(&jobs, subplan.plan, choice),
            }
        }
    }

    fn sweep(&mut self, jobs: &[Job], plan: Plan, choice: Choice) -> Result<()> {
        let cost = choice.tiling.cost;
        let sweep = Sweep {
            plan,
            grid: choice.tiling.grid,
            sinks: jobs.iter().map(|job| job.sink.clone()).collect(),
            read: cost.read,
            on_disk: self.planner.on_disk.load(Ordering::Relaxed),
            fixed: self.fixed(jobs),
            tile_memory: cost.memory,
            thread_scratch: cost.scratch,
            room: choice.room,
        };
        let held = self.planner.held();
        if !choice.fits {
            let parts = [sweep.fixed, cost.memory, cost.scratch, held];
            let needed = parts.into_iter().fold(0, usize::saturating_add);
            return Err(self.planner.shortage(&sweep.name(), needed));
        }
        for (job, results) in jobs.iter().zip(self.planner.runner.run(&sweep, held)?) {
            self.record(job, results, &sweep);
        }
        Ok(())
    }

    /// Notes where the results of `job` are.
    fn record(&mut self, job: &Job, results: Results<SinkResult>, sweep: &Sweep) {
        let placement = &job.sink.placement;
        for (index, SinkResult { shape, elements }) in results.into_iter().enumerate() {
            let output = Output::new(job.sink.outputs[index].dtype, shape);
            let blocks = if let Placement::Spill(order) = placement {
                let pieces = result_cuts(&job.sink, &sweep.grid, &output);
                Blocks::spilled(pieces, order, output.dtype.size())
            } else {
                Blocks::in_memory(output.shape.len())
            };
            let mut leaf = Leaf::new(None, blocks, elements);
            let total = match placement {
                Placement::Memory => Some(&self.planner.held),
                Placement::Spill(_) => Some(&self.planner.on_disk),
                Placement::Result | Placement::Store => None,
            };
            leaf.reservation = total.map(|total| Reservation::new(total, output.bytes()));
            let results = match placement {
                Placement::Result | Placement::Store => &mut self.delivered,
                Placement::Memory | Placement::Spill(_) => &mut self.kept,
            };
            let slot = Slot { index: job.makes.index + index, ..job.makes };
            results.insert(slot, Computed { leaf: Arc::new(leaf), output });
        }
    }
}
