//! Computing the tiles of a sweep, wherever that happens.

use nthdim_core::op::{Op, Output};
use nthdim_core::{Result, Shape};
use nthdim_cpu::Ranking;
use nthdim_plan::stream::{Action, Follows, Sink, Sweep, Tiled, Tiles, following};
use nthdim_plan::{Region, Slot, unravel};

use super::evaluate::Evaluator;
use super::sinks::{Taker, Tile};

/// A sweep that is ready to have its tiles computed.
pub struct Work<'a> {
    sweep: &'a Sweep,
    tiles: &'a Tiles<'a>,
    /// The inputs of each sink.
    inputs: Vec<&'a [Slot]>,
    counts: Shape,
    /// From the index of one turn's tile to that of the next.
    step: usize,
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
    pub fn new(sweep: &'a Sweep, tiles: &'a Tiles<'a>) -> Self {
        let mut results = &sweep.plan.results[..];
        let inputs = sweep.sinks.iter().filter_map(|sink| results.split_off(..sink.inputs.len()));
        // A sieve does best on tiles that are well mixed.
        let is_sieve = |sink: &Sink| matches!(sink.action, Action::Barrier(Tiled::Sieve { .. }));
        let step =
            if sweep.sinks.iter().any(is_sieve) { golden_step(sweep.grid.count()) } else { 1 };
        Self { sweep, tiles, inputs: inputs.collect(), counts: sweep.grid.counts(), step }
    }

    /// The first input of the sink with this index.
    pub fn input(&self, index: usize) -> &'a Output {
        self.sweep.plan.output(self.inputs[index][0])
    }

    /// What the sink with this index selects, if it is a sieve.
    pub fn ranking(&self, index: usize) -> Result<Option<Ranking<'a>>> {
        let sink = &self.sweep.sinks[index];
        let Action::Barrier(Tiled::Sieve { op: op @ Op::Order(order), .. }) = &sink.action else {
            return Ok(None);
        };
        let whole = |&slot: &Slot| {
            Evaluator::new(self.tiles).read(slot, &Region::whole(self.tiles.shape(slot)))
        };
        let argument = self.inputs[index].get(1).map(whole).transpose()?;
        let ranking = Ranking::new(
            order,
            argument.as_ref(),
            sink.folded_axes().count(&self.sweep.grid.shape),
        );
        ranking.map(Some).map_err(|error| error.within(op.name()))
    }

    /// Computes the tile whose turn this is for each taker, which goes with the index of its sink.
    pub fn compute<'t>(
        &self,
        turn: usize,
        mut takers: impl Iterator<Item = (usize, &'t dyn Taker)>,
    ) -> Result<()> {
        let count: usize = self.counts.iter().product();
        let place =
            unravel((turn as u128 * self.step as u128 % count as u128) as usize, &self.counts);
        let tile = Tile { turn, region: self.sweep.grid.tile_at(&place), place };
        let mut evaluator = Evaluator::new(self.tiles);
        takers.try_for_each(|(index, taker)| {
            let input = |(follows, &slot): (&Follows, _)| {
                evaluator.read(slot, &following(follows, self.tiles.shape(slot), &tile.region))
            };
            let inputs = self.sweep.sinks[index].inputs.iter().zip(self.inputs[index]).map(input);
            taker.take(&tile, &inputs.collect::<Result<Vec<_>>>()?)
        })
    }
}
