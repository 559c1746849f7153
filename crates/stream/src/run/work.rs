//! Computing the tiles of a sweep, wherever that happens.

use nthdim_core::op::Output;
use nthdim_core::{Region, Result, Shape, unravel};
use nthdim_cpu::Ranking;
use nthdim_graph::Slot;
use smallvec::SmallVec;

use super::evaluate::Evaluator;
use super::sinks::{Tile, TileConsumer};
use crate::plan::{Sink, Sweep, TilePlan, gcd};
use crate::tile_op::Barrier;

/// A sweep that is ready to have its tiles computed.
pub struct Work<'a> {
    pub sweep: &'a Sweep,
    pub tiles: &'a TilePlan<'a>,
    /// The inputs of each sink.
    inputs: Vec<&'a [Slot]>,
    /// The number of tiles along each axis.
    counts: Shape,
    /// From the index of one turn's tile to that of the next.
    step: usize,
}

/// A step between the indices of `count` tiles that visits them all, and spreads any run of them
/// evenly over the rest. Steps of the golden ratio spread best.
fn golden_step(count: usize) -> usize {
    let near = (count as f64 * 0.618_034).round() as usize;
    (near..count).find(|&step| gcd(step, count) == 1).unwrap_or(1)
}

impl<'a> Work<'a> {
    pub fn new(sweep: &'a Sweep, tiles: &'a TilePlan<'a>) -> Self {
        let mut results = &sweep.plan.results[..];
        let inputs = sweep.sinks.iter().filter_map(|sink| results.split_off(..sink.inputs.len()));
        // A sieve does best on tiles that are well mixed.
        let has_sieve = sweep.sinks.iter().any(Sink::is_sieve);
        let step = if has_sieve { golden_step(sweep.grid.count()) } else { 1 };
        Self { sweep, tiles, inputs: inputs.collect(), counts: sweep.grid.counts(), step }
    }

    /// The first input of the sink with this index.
    pub fn first_input(&self, index: usize) -> &'a Output {
        self.sweep.plan.output(self.inputs[index][0])
    }

    /// What the sink with this index selects, if it is a sieve.
    pub fn ranking(&self, index: usize) -> Result<Option<Ranking>> {
        let Some(Barrier::Sieve { op, .. }) = self.sweep.sinks[index].barrier else {
            return Ok(None);
        };
        let whole = |&slot: &Slot| {
            Evaluator::new(self.tiles).read(slot, &Region::whole(self.tiles.shape(slot)))
        };
        let argument = self.inputs[index].get(1).map(whole).transpose()?;
        let ranking =
            Ranking::new(op.statistic, argument.as_ref(), op.axes.count(&self.sweep.grid.shape));
        ranking.map(Some).map_err(|error| error.within(op.statistic.name()))
    }

    /// Computes the tile whose turn this is for each consumer, which goes with the index of its sink.
    /// A tile that takes long tells `advance` what share of it is done.
    pub fn compute<'t>(
        &self,
        turn: usize,
        advance: &(dyn Fn(f64) + Sync),
        consumers: impl Iterator<Item = (usize, &'t dyn TileConsumer)>,
    ) -> Result<()> {
        let count: usize = self.counts.iter().product();
        let index = (turn as u128 * self.step as u128 % count as u128) as usize;
        let place = unravel(index, &self.counts);
        let tile = Tile { turn, region: self.sweep.grid.tile_at(&place), place };
        let consumers: SmallVec<[_; 4]> = consumers.collect();
        let requests = |index: usize| {
            let inputs = self.sweep.sinks[index].inputs.iter().zip(self.inputs[index]);
            inputs
                .map(|(access, &slot)| (slot, access.region(self.tiles.shape(slot), &tile.region)))
        };
        let mut evaluator = Evaluator::new(self.tiles);
        evaluator.advance = advance;
        evaluator.share(consumers.iter().flat_map(|&(index, _)| requests(index)))?;
        consumers.iter().try_for_each(|&(index, consumer)| {
            let slot = self.inputs[index][0];
            if self.sweep.sinks[index].is_total() && self.tiles.is_passing_map(slot.step) {
                return consumer.take_in_parts(&tile, &evaluator.in_parts(slot, &tile.region)?);
            }
            let inputs = requests(index).map(|(slot, region)| evaluator.read(slot, &region));
            consumer.take(&tile, &inputs.collect::<Result<Vec<_>>>()?)
        })
    }
}
