//! Runs sweeps on this process's threads.

use std::sync::Mutex;

use nthdim_core::op::{Op, Results};
use nthdim_core::{Dense, Ration, Result, parallel};
use nthdim_cpu::Ranking;
use nthdim_plan::stream::{
    Action, Keep, Kept, Runner, Sink, Sweep, Tiled, Tiles, following, grains,
};
use nthdim_plan::{Cuts, Kind, Region, Slot, Source, unravel};

use super::evaluate::Evaluator;
use super::leaf::Leaf;
use super::sinks::{Assembler, Collector, Folder, Pourer, Sifter, Spiller, Tile};
use super::spill::Writer;
use crate::{Array, Options};
use nthdim_store::Write;

/// Runs sweeps under some options, and hands what is to be stored to `write`.
pub struct Threads<'a> {
    pub options: &'a Options,
    pub write: Option<Write<'a>>,
}

/// A sweep that is ready to have its tiles computed.
struct Work<'a> {
    sweep: &'a Sweep,
    tiles: &'a Tiles<'a>,
    grains: Vec<Cuts>,
    /// The inputs of each sink.
    inputs: Vec<&'a [Slot]>,
}

/// A step between the indices of `count` tiles that visits them all, and spreads any run of them
/// evenly over the rest.
fn golden_step(count: usize) -> usize {
    fn is_coprime(a: usize, b: usize) -> bool {
        if b == 0 { a == 1 } else { is_coprime(b, a % b) }
    }
    let near = (count as f64 * 0.618_034).round() as usize;
    (near..count).find(|&step| is_coprime(step, count)).unwrap_or(1)
}

impl<'a> Work<'a> {
    fn new(sweep: &'a Sweep, tiles: &'a Tiles<'a>) -> Self {
        let mut results = &sweep.plan.results[..];
        let inputs =
            sweep.sinks.iter().filter_map(|sink| results.split_off(..sink.inputs.len())).collect();
        Self { sweep, tiles, grains: grains(tiles), inputs }
    }

    fn whole(&self, slot: Slot) -> Result<Dense> {
        Evaluator::new(self.tiles, &self.grains).read(slot, &Region::whole(self.tiles.shape(slot)))
    }

    /// What the sink with this index selects, if it is a sieve.
    fn ranking(&self, index: usize) -> Result<Option<Ranking<'a>>> {
        let sink = &self.sweep.sinks[index];
        let Action::Barrier(Tiled::Sieve { op: op @ Op::Order(order), .. }) = &sink.action else {
            return Ok(None);
        };
        let argument = self.inputs[index].get(1).map(|&slot| self.whole(slot)).transpose()?;
        let ranking = Ranking::new(
            order,
            argument.as_ref(),
            sink.folded_axes().count(&self.sweep.grid.shape),
        );
        ranking.map(Some).map_err(|error| error.within(op.name()))
    }

    /// Hands every tile to these sinks, which go by their index.
    fn pass(&self, collectors: &[(usize, Box<dyn Collector + '_>)]) -> Result<()> {
        let Sweep { grid, sinks, plan, .. } = self.sweep;
        let (counts, count) = (grid.counts(), grid.count());
        // A sieve does best on tiles that are well mixed.
        let is_sieved =
            sinks.iter().any(|sink| matches!(sink.action, Action::Barrier(Tiled::Sieve { .. })));
        let step = if is_sieved { golden_step(count) } else { 1 };
        let task = |turn: usize| {
            let place = unravel((turn as u128 * step as u128 % count as u128) as usize, &counts);
            let tile = Tile { turn, region: grid.tile_at(&place), place };
            let mut evaluator = Evaluator::new(self.tiles, &self.grains);
            collectors.iter().try_for_each(|(index, collector)| {
                let input = |(follows, &slot): (&nthdim_plan::stream::Follows, _)| {
                    evaluator.read(slot, &following(follows, self.tiles.shape(slot), &tile.region))
                };
                let inputs = sinks[*index].inputs.iter().zip(self.inputs[*index]).map(input);
                collector.take(&tile, &inputs.collect::<Result<Vec<_>>>()?)
            })
        };
        let is_confined =
            |kind: &Kind| matches!(kind, Kind::Source(source) if Leaf::of(source).is_confined());
        let is_confined = plan.steps.iter().any(|step| is_confined(&step.kind));
        match self.sweep.crew(parallel::threads()) {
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

/// Whether a sink's result is an array in memory that its tiles are copied to.
fn is_assembled(sink: &Sink) -> bool {
    matches!(sink.keep, Keep::Memory | Keep::Result)
        && matches!(sink.action, Action::Copy | Action::Barrier(Tiled::Fences { .. }))
}

impl Runner for Threads<'_> {
    fn run(&self, sweep: &Sweep, _: usize) -> Result<Vec<Results<Kept>>> {
        let tiles = Tiles::new(&sweep.plan);
        let work = Work::new(sweep, &tiles);
        let kept = |dense: Dense| {
            Results::from_buf([Kept {
                shape: dense.shape().into(),
                elements: Box::new(Leaf::Memory(dense)),
            }])
        };
        let array = |sink: &Sink| {
            is_assembled(sink).then(|| Dense::empty(sink.outputs[0].dtype, &sink.outputs[0].shape))
        };
        let mut arrays =
            sweep.sinks.iter().map(|sink| array(sink).transpose()).collect::<Result<Vec<_>>>()?;
        let _ration = Ration::new(sweep.peak(parallel::threads()));
        let rankings =
            (0..sweep.sinks.len()).map(|index| work.ranking(index)).collect::<Result<Vec<_>>>()?;

        let mut collectors = Vec::<(usize, Box<dyn Collector>)>::new();
        for (index, (sink, array)) in sweep.sinks.iter().zip(&mut arrays).enumerate() {
            let input = sweep.plan.output(work.inputs[index][0]);
            let collector: Box<dyn Collector> =
                match (&sink.action, &sink.keep, array, &rankings[index], self.write) {
                    (.., Some(array), _, _) => Box::new(Assembler::new(sink, array)?),
                    (Action::Barrier(Tiled::Fold(op)), ..) => {
                        Box::new(Folder::new(sink, op, input))
                    }
                    (Action::Barrier(Tiled::Sieve { room, .. }), .., Some(ranking), _) => {
                        Box::new(Sifter::new(sink, ranking, input, *room)?)
                    }
                    (_, Keep::Spill(order), ..) => {
                        let writer = Writer::new(self.options.spill_folder()?);
                        Box::new(Spiller {
                            sink,
                            grid: &sweep.grid,
                            order,
                            writer,
                            pieces: Mutex::default(),
                        })
                    }
                    (.., Some(write)) => Box::new(Pourer(sink, write)),
                    _ => unreachable!("only work that is being saved has an outlet"),
                };
            collectors.push((index, collector));
        }
        let mut results: Vec<_> = sweep.sinks.iter().map(|_| Results::new()).collect();
        while !collectors.is_empty() {
            work.pass(&collectors)?;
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
            .map(|(results, array)| array.map_or(results, kept))
            .collect())
    }

    fn number(&self, source: &Source) -> Result<Option<i64>> {
        Array::from(Leaf::of(source).read(&[], &Region::default())?).item().map(Some)
    }
}
