//! The sink that folds tiles into a small result.

use std::collections::HashMap;
use std::sync::{Condvar, Mutex};
use std::time::Duration;

use nthdim_core::op::{Output, Results};
use nthdim_core::{Dense, Error, Grid, Region, Result, Span, parallel};
use nthdim_cpu::compose::place;
use nthdim_cpu::{Fold, Partial, TileFolder};

use super::{
    Collector, ComputePart, Instruction, Reply, Tile, TileConsumer, WorkerSink, in_memory,
    misdirected,
};
use crate::hold;
use crate::plan::{Sink, SinkResult};

/// Partial results that come before their turn are set aside, up to this many bytes. Beyond that their
/// threads wait.
const EARLY_BYTES: usize = 2 << 20;
/// A part of a tile that is computed and folded at once has this many bytes, which fit a core's own cache.
const PART_BYTES: usize = 256 << 10;
/// About what an array takes beside its elements.
const ARRAY_OVERHEAD: usize = 1024;
/// A thread that waits for its turn looks for Ctrl-C this often.
const POLL_EVERY: Duration = Duration::from_millis(20);

/// Merges the partial results of tiles in their turn, so that sums do not depend on the threads.
pub struct FoldSink<'a> {
    sink: &'a Sink,
    folder: TileFolder<'a>,
    merged: Mutex<Merged>,
    turn_passed: Condvar,
}

#[derive(Default)]
struct Merged {
    cells: HashMap<Region, Partial>,
    /// The turn of the tile that is merged next.
    turn: usize,
    /// The cells and the partial results of later turns.
    early: HashMap<usize, (Region, Partial)>,
}

impl<'a> FoldSink<'a> {
    /// For the tiles from this turn on.
    pub fn new(sink: &'a Sink, fold: &'a Fold, input: &'a Output, turn: usize) -> Self {
        Self {
            sink,
            folder: TileFolder { fold, input, outputs: &sink.outputs },
            merged: Mutex::new(Merged { turn, ..Merged::default() }),
            turn_passed: Condvar::new(),
        }
    }

    fn named(&self, error: Error) -> Error {
        error.within(self.folder.fold.op().name())
    }

    fn merge(
        &self,
        cells: &mut HashMap<Region, Partial>,
        cell: Region,
        later: Partial,
    ) -> Result<()> {
        let Some(partial) = cells.get_mut(&cell) else {
            cells.insert(cell, later);
            return Ok(());
        };
        self.folder.merge(&cell, partial, later).map_err(|error| self.named(error))
    }

    /// Merges the partial result of `tile` when its turn has come.
    fn deliver(&self, tile: &Tile, cell: Region, partial: Partial) -> Result<()> {
        let bytes: usize =
            partial.iter().map(|x| x.size() * x.dtype().size() + ARRAY_OVERHEAD).sum();
        let mut merged = hold(&self.merged);
        while merged.turn != tile.turn && (merged.early.len() + 1) * bytes > EARLY_BYTES {
            drop(self.turn_passed.wait_timeout(merged, POLL_EVERY));
            parallel::check_interrupt()?;
            merged = hold(&self.merged);
        }
        let Merged { cells, turn, early } = &mut *merged;
        early.insert(tile.turn, (cell, partial));
        while let Some((cell, later)) = early.remove(turn) {
            self.merge(cells, cell, later)?;
            *turn += 1;
        }
        self.turn_passed.notify_all();
        Ok(())
    }
}

impl TileConsumer for FoldSink<'_> {
    fn take(&self, tile: &Tile, inputs: &[Dense]) -> Result<()> {
        let cell = self.sink.cell(&tile.region);
        let region = self.sink.inputs[0].region(&self.folder.input.shape, &tile.region);
        let partial =
            self.folder.start(inputs, &region, &cell).map_err(|error| self.named(error))?;
        self.deliver(tile, cell, partial)
    }

    /// Each part is folded while it is still in the cache. All of them bear on the one result.
    fn take_in_parts(&self, tile: &Tile, compute: ComputePart<'_>) -> Result<()> {
        let cell = self.sink.cell(&tile.region);
        let parts =
            Grid::of_rows(&tile.region.shape(), PART_BYTES / self.folder.input.dtype.size());
        let partials = parallel::map(0..parts.count(), |index| {
            let moved =
                |(part, tile): (&Span, &Span)| Span { start: tile.start + part.start, ..*part };
            let part: Region =
                parts.tile(index).iter().zip(tile.region.iter()).map(moved).collect();
            self.folder.start(&[compute(&part)?], &part, &cell).map_err(|error| self.named(error))
        })?;
        let mut partials = partials.into_iter();
        let mut partial = partials.next().expect("a tile is not empty");
        partials.try_for_each(|later| self.folder.merge(&cell, &mut partial, later))?;
        self.deliver(tile, cell, partial)
    }
}

impl WorkerSink for FoldSink<'_> {
    fn replies(&mut self) -> Vec<Reply> {
        hold(&self.merged)
            .cells
            .drain()
            .map(|(cell, partial)| Reply::Partial(cell, partial))
            .collect()
    }
}

impl Collector for FoldSink<'_> {
    fn instruction(&self) -> Instruction {
        Instruction::Fold(*self.folder.fold)
    }

    fn receive(&self, reply: Reply) -> Result<()> {
        let Reply::Partial(cell, partial) = reply else { return misdirected() };
        self.merge(&mut hold(&self.merged).cells, cell, partial)
    }

    fn finish(&mut self) -> Result<Option<Results<SinkResult>>> {
        let empty = |output: &Output| Dense::empty(output.dtype, &output.shape);
        let mut results = self.sink.outputs.iter().map(empty).collect::<Result<Vec<_>>>()?;
        for (cell, partial) in hold(&self.merged).cells.drain() {
            let finished = self.folder.finish(&cell, partial).map_err(|error| self.named(error))?;
            for (whole, values) in results.iter_mut().zip(&finished) {
                place(whole, &cell, values)?;
            }
        }
        Ok(Some(in_memory(results)))
    }
}
