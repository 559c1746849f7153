//! The sink that folds tiles into a small result.

use std::collections::HashMap;
use std::sync::{Condvar, Mutex};
use std::time::Duration;

use nthdim_core::op::{Op, Output, Results};
use nthdim_core::{Dense, Result, parallel};
use nthdim_plan::Region;
use nthdim_plan::stream::{Kept, Sink, following};

use super::{Collector, Taker, Tile, in_memory, misdirected};
use crate::stream::cluster::{Brief, Parcel, Porter};
use crate::stream::evaluate::place;
use crate::stream::fold::{Fold, State};
use crate::stream::hold;

/// Merges the states of tiles in their turn, so that sums do not depend on the threads.
pub struct Folder<'a> {
    sink: &'a Sink,
    fold: Fold<'a>,
    folded: Mutex<Folded>,
    turned: Condvar,
}

#[derive(Default)]
struct Folded {
    cells: HashMap<Region, State>,
    turn: usize,
    /// Small states that came before their turn.
    early: HashMap<usize, (Region, State)>,
}

impl<'a> Folder<'a> {
    /// For the tiles from this turn on.
    pub fn new(sink: &'a Sink, op: &'a Op, input: &'a Output, turn: usize) -> Self {
        let (fold, folded) =
            (Fold { op, input, outputs: &sink.outputs }, Folded { turn, ..Folded::default() });
        Self { sink, fold, folded: folded.into(), turned: Condvar::new() }
    }

    fn merge(&self, cells: &mut HashMap<Region, State>, cell: Region, later: State) -> Result<()> {
        let Some(state) = cells.get_mut(&cell) else {
            cells.insert(cell, later);
            return Ok(());
        };
        self.fold.merge(&cell, state, later).map_err(|error| error.within(self.fold.op.name()))
    }
}

impl Porter for Folder<'_> {
    fn parcels(&mut self) -> Vec<Parcel> {
        hold(&self.folded).cells.drain().map(|(cell, state)| Parcel::State(cell, state)).collect()
    }
}

impl Taker for Folder<'_> {
    fn take(&self, tile: &Tile, inputs: &[Dense]) -> Result<()> {
        /// The most bytes in the states that do not wait for their turn.
        const EARLY: usize = 2 << 20;
        let (cell, region) = (
            self.sink.cell(&tile.region),
            following(&self.sink.inputs[0], &self.fold.input.shape, &tile.region),
        );

        let state = self.fold.start(inputs, &region, &cell)?;
        let bytes: usize = state.iter().map(|x| x.size() * x.dtype().size() + 1024).sum();
        let mut folded = hold(&self.folded);
        while folded.turn != tile.turn && (folded.early.len() + 1) * bytes > EARLY {
            drop(self.turned.wait_timeout(folded, Duration::from_millis(20)));
            parallel::check_interrupt()?;
            folded = hold(&self.folded);
        }
        let Folded { cells, turn, early } = &mut *folded;
        early.insert(tile.turn, (cell, state));
        while let Some((cell, later)) = early.remove(turn) {
            self.merge(cells, cell, later)?;
            *turn += 1;
        }
        self.turned.notify_all();
        Ok(())
    }
}

impl Collector for Folder<'_> {
    fn brief(&self) -> Brief {
        Brief::Fold
    }

    fn receive(&self, parcel: Parcel) -> Result<()> {
        let Parcel::State(cell, state) = parcel else { return misdirected() };
        self.merge(&mut hold(&self.folded).cells, cell, state)
    }

    fn finish(&mut self) -> Result<Option<Results<Kept>>> {
        let mut results = self
            .sink
            .outputs
            .iter()
            .map(|x| Dense::empty(x.dtype, &x.shape))
            .collect::<Result<Vec<_>>>()?;
        for (cell, state) in hold(&self.folded).cells.drain() {
            let finished = self
                .fold
                .finish(&cell, state)
                .map_err(|error| error.within(self.fold.op.name()))?;
            results
                .iter_mut()
                .zip(&finished)
                .try_for_each(|(whole, values)| place(whole, &cell, values))?;
        }
        Ok(Some(in_memory(results)))
    }
}
