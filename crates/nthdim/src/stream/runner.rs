//! Runs sweeps, on this process's threads or on a cluster.

use std::sync::atomic::{AtomicUsize, Ordering};

use nthdim_core::op::Results;
use nthdim_core::{Dense, Ration, Result, parallel};
use nthdim_plan::stream::{Action, Keep, Kept, Runner, Sink, Sweep, Tiled, Tiles};
use nthdim_plan::{Kind, Region, Source};
use nthdim_store::{Delegation, Write};

use super::cluster::{self, Executor};
use super::leaf::Leaf;
use super::progress::Progress;
use super::sinks::{Assembler, Collector, Folder, Pourer, Sifter, Spiller, Taker, in_memory};
use super::spill::Writer;
use super::work::Work;
use crate::{Array, Options};

/// Where the tiles that are to be stored go: through this process, or else from workers.
#[derive(Clone, Copy)]
pub struct Drain<'a> {
    pub write: Write<'a>,
    pub delegation: Option<&'a Delegation<'a>>,
}

/// Runs the sweeps of one computation.
pub struct Crew<'a> {
    pub options: &'a Options,
    pub drain: Option<Drain<'a>>,
    pub progress: Progress,
}

type Collectors<'a> = Vec<(usize, Box<dyn Collector + 'a>)>;

/// Whether a sink's result is an array in memory that its tiles are copied to.
fn is_assembled(sink: &Sink) -> bool {
    matches!(sink.keep, Keep::Memory | Keep::Result)
        && matches!(sink.action, Action::Copy | Action::Barrier(Tiled::Fences { .. }))
}

impl Crew<'_> {
    /// The executor, if there is one whose workers can reach all that `sweep` reads and writes.
    fn executor(&self, sweep: &Sweep) -> Result<Option<&dyn Executor>> {
        let is_stranded = |sink: &Sink| {
            sink.keep == Keep::Outlet && self.drain.is_none_or(|drain| drain.delegation.is_none())
        };
        match self.options.cluster() {
            Some(executor)
                if sweep.is_pass()
                    && !sweep.sinks.iter().any(is_stranded)
                    && cluster::can_share(sweep)? =>
            {
                Ok(Some(executor))
            }
            _ => Ok(None),
        }
    }

    /// Hands every tile to these sinks, on this process's threads.
    fn pass(&self, sweep: &Sweep, work: &Work<'_>, collectors: &Collectors<'_>) -> Result<()> {
        let (count, done, progress) = (sweep.grid.count(), AtomicUsize::new(0), &self.progress);
        let task = |turn: usize| {
            work.compute(
                turn,
                collectors.iter().map(|(index, each)| (*index, &**each as &dyn Taker)),
            )?;
            progress.advance((done.fetch_add(1, Ordering::Relaxed) + 1) as f64 / count as f64);
            Ok(())
        };
        let is_confined =
            |kind: &Kind| matches!(kind, Kind::Source(source) if Leaf::of(source).is_confined());
        let is_confined = sweep.plan.steps.iter().any(|step| is_confined(&step.kind));
        match sweep.crew(parallel::threads()) {
            (abreast @ 2.., _) if !is_confined => {
                parallel::with_threads(abreast, || parallel::for_each(0..count, task))
            }
            (abreast, helpers) => parallel::with_threads(abreast * helpers, || {
                (0..count)
                    .try_for_each(|turn| parallel::check_interrupt().and_then(|()| task(turn)))
            }),
        }
    }
}

impl Runner for Crew<'_> {
    fn run(&self, sweep: &Sweep, _: usize) -> Result<Vec<Results<Kept>>> {
        let (tiles, executor) = (Tiles::new(&sweep.plan), self.executor(sweep)?);
        let work = Work::new(sweep, &tiles);
        let array = |sink: &Sink| {
            is_assembled(sink).then(|| Dense::empty(sink.outputs[0].dtype, &sink.outputs[0].shape))
        };
        let mut arrays =
            sweep.sinks.iter().map(|sink| array(sink).transpose()).collect::<Result<Vec<_>>>()?;
        let _ration = Ration::new(sweep.peak(parallel::threads()));
        let rankings =
            (0..sweep.sinks.len()).map(|index| work.ranking(index)).collect::<Result<Vec<_>>>()?;

        let mut collectors = Collectors::new();
        for (index, (sink, array)) in sweep.sinks.iter().zip(&mut arrays).enumerate() {
            let input = work.input(index);
            let collector: Box<dyn Collector> =
                match (&sink.action, &sink.keep, array, &rankings[index], self.drain) {
                    (.., Some(array), _, _) => Box::new(Assembler::new(sink, array)?),
                    (Action::Barrier(Tiled::Fold(op)), ..) => {
                        Box::new(Folder::new(sink, op, input, 0))
                    }
                    // Workers cannot narrow their bands as they go, and would send back every element.
                    (Action::Barrier(Tiled::Sieve { room, .. }), .., Some(ranking), _) => {
                        Box::new(Sifter::new(sink, ranking, input, *room, executor.is_none()))
                    }
                    (_, Keep::Spill(order), ..) => {
                        let folder = self.options.spill_folder()?;
                        let writer = if self.options.cluster().is_some() {
                            Writer::shared(&folder)?
                        } else {
                            Writer::unnamed(folder)
                        };
                        Box::new(Spiller::new(sink, &sweep.grid, order, writer))
                    }
                    (.., Some(Drain { write, delegation })) => {
                        Box::new(Pourer::new(sink, write, executor.and(delegation)))
                    }
                    _ => unreachable!("only work that is being saved has an outlet"),
                };
            collectors.push((index, collector));
        }
        let mut results: Vec<_> = sweep.sinks.iter().map(|_| Results::new()).collect();
        let mut is_repeated = false;
        while !collectors.is_empty() {
            if sweep.is_pass() {
                self.progress
                    .begin(sweep.names().join(", "), std::mem::replace(&mut is_repeated, true));
            }
            let progress = &self.progress;
            match executor {
                Some(executor) => {
                    cluster::pass(executor, sweep, &collectors, &|share| progress.advance(share))?
                }
                None => self.pass(sweep, &work, &collectors)?,
            }
            for (index, mut collector) in std::mem::take(&mut collectors) {
                match collector.finish()? {
                    Some(finished) => results[index] = finished,
                    None => collectors.push((index, collector)),
                }
            }
        }
        drop(collectors);
        Ok(results
            .into_iter()
            .zip(arrays)
            .map(|(results, array)| array.map_or(results, |array| in_memory([array])))
            .collect())
    }

    fn number(&self, source: &Source) -> Result<Option<i64>> {
        Array::from(Leaf::of(source).read(&[], &Region::default())?).item().map(Some)
    }
}
