//! What becomes of a sweep's tiles.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Condvar, Mutex};
use std::time::Duration;

use nthdim_core::op::{Op, Output, Results, UNKNOWN_LEN};
use nthdim_core::{Dense, Layout, Result, Shape, parallel};
use nthdim_cpu::{Ranking, Sieve};
use nthdim_plan::stream::{Action, Kept, Sink, Tiled, following};
use nthdim_plan::{Grid, Region, Span};
use nthdim_store::Write;

use super::evaluate::{apply, place, reshaped};
use super::fold::{Fold, State};
use super::hold;
use super::leaf::{Leaf, part};
use super::spill::{Piece, Spill, Writer};

/// One tile of a sweep.
pub struct Tile {
    /// Its turn among the tiles.
    pub turn: usize,
    /// Its coordinates in the grid.
    pub place: Shape,
    pub region: Region,
}

/// Takes the tiles of a sweep, from any number of threads at once.
pub trait Collector: Sync {
    fn take(&self, tile: &Tile, inputs: &[Dense]) -> Result<()>;

    /// The results after all the tiles, or `None` if it needs them all again.
    fn finish(&mut self) -> Result<Option<Results<Kept>>>;
}

fn in_memory(results: impl IntoIterator<Item = Dense>) -> Option<Results<Kept>> {
    let kept = |dense: Dense| Kept {
        shape: dense.shape().into(),
        elements: Box::new(Leaf::Memory(dense)),
    };
    Some(results.into_iter().map(kept).collect())
}

/// The results that one tile gives a sink that keeps them, and where they lie if that is known.
fn arranged(sink: &Sink, tile: &Tile, inputs: &[Dense]) -> Result<(Results<Dense>, Region)> {
    match &sink.action {
        &Action::Barrier(Tiled::Fences { axis, stride }) => {
            let (span, all) = (tile.region[axis], Region::whole(inputs[0].shape()));
            let fences = Span::between(span.start / stride, span.end() / stride);
            let start =
                if fences.len > 0 { (fences.start + 1) * stride - 1 - span.start } else { 0 };
            let picked =
                part(&inputs[0], &all.with(axis, Span { start, len: fences.len, step: stride }))?;
            Ok((Results::from_buf([picked]), tile.region.with(axis, fences)))
        }
        Action::Barrier(Tiled::Append { op, .. }) => Ok((apply(op, inputs)?, Region::default())),
        _ => Ok((inputs.into(), sink.cell(&tile.region))),
    }
}

/// Fills an array in memory.
pub struct Assembler<'a> {
    sink: &'a Sink,
    /// Runs of rows, each with its first row. Threads that fill different ones do not wait.
    slabs: Vec<(usize, Mutex<&'a mut [u8]>)>,
}

impl<'a> Assembler<'a> {
    pub fn new(sink: &'a Sink, whole: &'a mut Dense) -> Result<Self> {
        /// Slabs are as large as a huge page, which two threads had better not fault in at once.
        const SLAB: usize = 2 << 20;
        let row = (whole.shape().iter().skip(1).product::<usize>() * whole.dtype().size()).max(1);
        let rows = SLAB.div_ceil(row);
        let slabs =
            (0..).step_by(rows).zip(whole.cells_mut()?.chunks_mut(rows * row).map(Mutex::new));
        Ok(Self { sink, slabs: slabs.collect() })
    }
}

impl Collector for Assembler<'_> {
    fn take(&self, tile: &Tile, inputs: &[Dense]) -> Result<()> {
        let ((results, region), Output { dtype, shape }) =
            (arranged(self.sink, tile, inputs)?, &self.sink.outputs[0]);
        let (values, whole) = (&results[0], Layout::contiguous(shape)?);
        let rows = region.first().copied().unwrap_or(Span::between(0, 1));
        let reached = self.slabs.partition_point(|slab| slab.0 <= rows.start).saturating_sub(1)
            ..self.slabs.partition_point(|slab| slab.0 < rows.end());
        parallel::for_each(reached.filter(|_| values.size() > 0), |index| {
            let (first, slab) = &self.slabs[index];
            let part = region.with(
                0,
                rows.clipped(*first, self.slabs.get(index + 1).map_or(usize::MAX, |next| next.0)),
            );
            let (to, from) =
                (part.picks().apply(&whole)?, part.within(&region).picks().apply(values.layout())?);
            let skipped = whole.strides().first().map_or(0, |&row| first * row as usize);
            let to = Layout::new(to.shape(), to.strides(), to.offset() - skipped)?;
            nthdim_cpu::copy_strided(*dtype, (&mut hold(slab), &to), (values.cells(), &from), false)
        })
    }

    /// The array is its owner's to hand on.
    fn finish(&mut self) -> Result<Option<Results<Kept>>> {
        Ok(Some(Results::new()))
    }
}

/// Writes tiles to spill files.
pub struct Spiller<'a> {
    pub sink: &'a Sink,
    pub grid: &'a Grid,
    pub order: &'a Shape,
    pub writer: Writer,
    /// By their coordinates along the axes of the results.
    pub pieces: Mutex<BTreeMap<Shape, Vec<Piece>>>,
}

impl Spiller<'_> {
    fn along_results(&self, of_grid: &[usize], whole: usize) -> Shape {
        self.sink.result.iter().map(|axis| axis.map_or(whole, |axis| of_grid[axis])).collect()
    }
}

impl Collector for Spiller<'_> {
    fn take(&self, tile: &Tile, inputs: &[Dense]) -> Result<()> {
        let results = arranged(self.sink, tile, inputs)?.0;
        let pieces =
            results.iter().map(|x| self.writer.write(x, self.order)).collect::<Result<_>>()?;
        hold(&self.pieces).insert(self.along_results(&tile.place, 0), pieces);
        Ok(())
    }

    fn finish(&mut self) -> Result<Option<Results<Kept>>> {
        let (pieces, counts) =
            (std::mem::take(&mut *hold(&self.pieces)), self.along_results(&self.grid.counts(), 1));
        if pieces.is_empty() {
            let known =
                |x: &Output| x.shape.iter().map(|&len| len % UNKNOWN_LEN).collect::<Shape>();
            let empty = self.sink.outputs.iter().map(|x| Dense::empty(x.dtype, &known(x)));
            return empty.collect::<Result<Vec<_>>>().map(in_memory);
        }
        let spill = |(index, output): (usize, &Output)| {
            let pieces = pieces.values().map(|pieces| pieces[index].clone()).collect();
            let spill = Spill::new(output.dtype, self.order.clone(), &counts, pieces);
            Kept { shape: spill.shape(), elements: Box::new(Leaf::Spilled(spill)) }
        };
        Ok(Some(self.sink.outputs.iter().enumerate().map(spill).collect()))
    }
}

/// Hands tiles to a store.
pub struct Pourer<'a>(pub &'a Sink, pub Write<'a>);

impl Collector for Pourer<'_> {
    fn take(&self, tile: &Tile, inputs: &[Dense]) -> Result<()> {
        self.1(&self.0.cell(&tile.region).start(), &inputs[0])
    }

    fn finish(&mut self) -> Result<Option<Results<Kept>>> {
        let shape = self.0.outputs[0].shape.clone();
        Ok(Some(Results::from_buf([Kept { shape, elements: Box::new(()) }])))
    }
}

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
    pub fn new(sink: &'a Sink, op: &'a Op, input: &'a Output) -> Self {
        let fold = Fold { op, input, outputs: &sink.outputs };
        Self { sink, fold, folded: Mutex::default(), turned: Condvar::new() }
    }
}

impl Collector for Folder<'_> {
    fn take(&self, tile: &Tile, inputs: &[Dense]) -> Result<()> {
        /// The most bytes in the states that do not wait for their turn.
        const EARLY: usize = 2 << 20;
        let (cell, region) = (
            self.sink.cell(&tile.region),
            following(&self.sink.inputs[0], &self.fold.input.shape, &tile.region),
        );
        let named = |error: nthdim_core::Error| error.within(self.fold.op.name());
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
            match cells.get_mut(&cell) {
                Some(state) => self.fold.merge(&cell, state, later).map_err(named)?,
                None => drop(cells.insert(cell, later)),
            }
            *turn += 1;
        }
        self.turned.notify_all();
        Ok(())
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
        Ok(in_memory(results))
    }
}

/// Selects from long lanes, each with a sieve of its own.
pub struct Sifter<'a> {
    sink: &'a Sink,
    /// The lane of each element of the input.
    lanes: Layout,
    sieves: Vec<Mutex<Box<dyn Sieve + 'a>>>,
}

impl<'a> Sifter<'a> {
    pub fn new(
        sink: &'a Sink,
        ranking: &'a Ranking<'a>,
        input: &Output,
        room: usize,
    ) -> Result<Self> {
        let lanes = Layout::contiguous(&sink.folded_axes().reduce(&input.shape, true))?;
        let sieve =
            |_| Mutex::new(<dyn Sieve>::new(ranking, input.dtype, room / lanes.size(), true));
        Ok(Self {
            sink,
            sieves: (0..lanes.size()).map(sieve).collect(),
            lanes: lanes.broadcast_to(&input.shape)?,
        })
    }
}

impl Collector for Sifter<'_> {
    fn take(&self, tile: &Tile, inputs: &[Dense]) -> Result<()> {
        let folded = self.sink.folded_axes();
        for lane in tile.region.lanes(|axis| !folded.contains(axis)) {
            let sieve = &self.sieves[self.lanes.position(&lane.start())?];
            let mesh = hold(sieve).mesh();
            let catch =
                mesh.sift(&part(&inputs[0], &lane.within(&tile.region))?, tile.turn as u64)?;
            hold(sieve).absorb(catch)?;
        }
        Ok(())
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
        Ok(in_memory([reshaped(results, shape)?]).filter(|_| is_done))
    }
}
