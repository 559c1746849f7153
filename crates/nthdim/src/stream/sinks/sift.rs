//! The sink that selects from lanes too long for memory.

use std::sync::Mutex;

use nthdim_core::op::{Output, Results};
use nthdim_core::{Dense, Layout, Result};
use nthdim_cpu::{Catch, Mesh, Ranking, Sieve};
use nthdim_plan::stream::{Kept, Sink};
use nthdim_plan::{Region, Span};

use super::{Collector, Taker, Tile, in_memory, misdirected};
use crate::stream::cluster::{Brief, Parcel};
use crate::stream::evaluate::{place, reshaped};
use crate::stream::hold;
use crate::stream::leaf::part;

/// Selects from long lanes, each with a sieve of its own.
pub struct Sifter<'a> {
    sink: &'a Sink,
    input: &'a Output,
    sieves: Vec<Mutex<Box<dyn Sieve + 'a>>>,
}

/// Sifts what a tile has of each lane through that lane's `mesh`, and hands on the catch.
pub fn sift_lanes(
    sink: &Sink,
    input: &Output,
    (tile, values): (&Tile, &Dense),
    mesh: impl Fn(usize) -> Mesh,
    mut keep: impl FnMut(usize, Catch) -> Result<()>,
) -> Result<()> {
    let folded = sink.folded_axes();
    let lanes =
        Layout::contiguous(&folded.reduce(&input.shape, true))?.broadcast_to(&input.shape)?;
    tile.region.lanes(|axis| !folded.contains(axis)).try_for_each(|region| {
        let lane = lanes.position(&region.start())?;
        keep(lane, mesh(lane).sift(&part(values, &region.within(&tile.region))?, tile.turn as u64)?)
    })
}

impl<'a> Sifter<'a> {
    /// Unless it is `hopeful`, the first pass only samples.
    pub fn new(
        sink: &'a Sink,
        ranking: &'a Ranking<'a>,
        input: &'a Output,
        room: usize,
        hopeful: bool,
    ) -> Self {
        let lanes: usize = sink.folded_axes().reduce(&input.shape, false).iter().product();
        let sieve = |_| Mutex::new(<dyn Sieve>::new(ranking, input.dtype, room / lanes, hopeful));
        Self { sink, input, sieves: (0..lanes).map(sieve).collect() }
    }
}

impl Taker for Sifter<'_> {
    fn take(&self, tile: &Tile, inputs: &[Dense]) -> Result<()> {
        let sieve = |lane: usize| hold(&self.sieves[lane]);
        sift_lanes(
            self.sink,
            self.input,
            (tile, &inputs[0]),
            |lane| sieve(lane).mesh(),
            |lane, catch| sieve(lane).absorb(catch),
        )
    }
}

impl Collector for Sifter<'_> {
    fn brief(&self) -> Brief {
        Brief::Sift(self.sieves.iter().map(|sieve| hold(sieve).mesh()).collect())
    }

    fn receive(&self, parcel: Parcel) -> Result<()> {
        let Parcel::Catch(lane, catch) = parcel else { return misdirected() };
        hold(&self.sieves[lane]).absorb(catch)
    }

    fn finish(&mut self) -> Result<Option<Results<Kept>>> {
        let (Output { dtype, shape }, lanes) = (&self.sink.outputs[0], self.sieves.len());
        let mut results = Dense::empty(*dtype, &[shape.iter().product::<usize>() / lanes, lanes])?;
        let mut is_done = true;
        for (lane, sieve) in self.sieves.iter().enumerate() {
            let column = Region::whole(results.shape()).with(1, Span::between(lane, lane + 1));
            match hold(sieve).conclude(*dtype)? {
                Some(found) => place(&mut results, &column, &reshaped(found, &column.shape())?)?,
                None => is_done = false,
            }
        }
        Ok(is_done.then_some(in_memory([reshaped(results, shape)?])))
    }
}
