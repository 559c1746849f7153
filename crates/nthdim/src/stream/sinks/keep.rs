//! The sinks that keep tiles: in memory, in spill files or in a store.

use std::collections::BTreeMap;
use std::sync::Mutex;

use nthdim_core::op::{Output, Results, UNKNOWN_LEN};
use nthdim_core::{Dense, Layout, Result, Shape, parallel};
use nthdim_plan::stream::{Action, Kept, Sink, Tiled};
use nthdim_plan::{Grid, Region, Span};
use nthdim_store::{Delegation, StagedChunk, Write};

use super::{Collector, Taker, Tile, in_memory, misdirected};
use crate::stream::cluster::{Brief, Parcel, Porter};
use crate::stream::evaluate::apply;
use crate::stream::hold;
use crate::stream::leaf::{Leaf, part};
use crate::stream::spill::{Piece, Spill, Writer};

/// The results that one tile gives a sink that keeps them, and where they lie if that is known.
pub fn arranged(sink: &Sink, tile: &Tile, inputs: &[Dense]) -> Result<(Results<Dense>, Region)> {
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

impl Taker for Assembler<'_> {
    fn take(&self, tile: &Tile, inputs: &[Dense]) -> Result<()> {
        let (results, region) = arranged(self.sink, tile, inputs)?;
        self.put(&region, &results[0])
    }
}

impl Assembler<'_> {
    fn put(&self, region: &Region, values: &Dense) -> Result<()> {
        let Output { dtype, shape } = &self.sink.outputs[0];
        let whole = Layout::contiguous(shape)?;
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
                (part.picks().apply(&whole)?, part.within(region).picks().apply(values.layout())?);
            let skipped = whole.strides().first().map_or(0, |&row| first * row as usize);
            let to = Layout::new(to.shape(), to.strides(), to.offset() - skipped)?;
            nthdim_cpu::copy_strided(*dtype, (&mut hold(slab), &to), (values.cells(), &from), false)
        })
    }
}

impl Collector for Assembler<'_> {
    fn brief(&self) -> Brief {
        Brief::Gather
    }

    fn receive(&self, parcel: Parcel) -> Result<()> {
        let Parcel::Values(region, values) = parcel else { return misdirected() };
        self.put(&region, &values)
    }

    /// The array is its owner's to hand on.
    fn finish(&mut self) -> Result<Option<Results<Kept>>> {
        Ok(Some(Results::new()))
    }
}

/// Writes tiles to spill files.
pub struct Spiller<'a> {
    sink: &'a Sink,
    grid: &'a Grid,
    order: &'a Shape,
    writer: Writer,
    /// By their coordinates along the axes of the results.
    pieces: Mutex<BTreeMap<Shape, Vec<Piece>>>,
}

impl Porter for Spiller<'_> {
    fn parcels(&mut self) -> Vec<Parcel> {
        let pieces = std::mem::take(&mut *hold(&self.pieces));
        pieces.into_iter().map(|(place, pieces)| Parcel::Pieces(place, pieces)).collect()
    }
}

impl<'a> Spiller<'a> {
    pub fn new(sink: &'a Sink, grid: &'a Grid, order: &'a Shape, writer: Writer) -> Self {
        Self { sink, grid, order, writer, pieces: Mutex::default() }
    }

    fn along_results(&self, of_grid: &[usize], whole: usize) -> Shape {
        self.sink.result.iter().map(|axis| axis.map_or(whole, |axis| of_grid[axis])).collect()
    }
}

impl Taker for Spiller<'_> {
    fn take(&self, tile: &Tile, inputs: &[Dense]) -> Result<()> {
        let results = arranged(self.sink, tile, inputs)?.0;
        let pieces =
            results.iter().map(|x| self.writer.write(x, self.order)).collect::<Result<_>>()?;
        hold(&self.pieces).insert(self.along_results(&tile.place, 0), pieces);
        Ok(())
    }
}

impl Collector for Spiller<'_> {
    fn brief(&self) -> Brief {
        Brief::Spill(self.writer.folder.clone())
    }

    fn receive(&self, parcel: Parcel) -> Result<()> {
        let Parcel::Pieces(place, pieces) = parcel else { return misdirected() };
        hold(&self.pieces).insert(place, pieces);
        Ok(())
    }

    fn finish(&mut self) -> Result<Option<Results<Kept>>> {
        let (pieces, counts) =
            (std::mem::take(&mut *hold(&self.pieces)), self.along_results(&self.grid.counts(), 1));
        if pieces.is_empty() {
            let known =
                |x: &Output| x.shape.iter().map(|&len| len % UNKNOWN_LEN).collect::<Shape>();
            let empty = self.sink.outputs.iter().map(|x| Dense::empty(x.dtype, &known(x)));
            return empty.collect::<Result<Vec<_>>>().map(in_memory).map(Some);
        }
        let spill = |(index, output): (usize, &Output)| {
            let pieces = pieces.values().map(|pieces| pieces[index].clone()).collect();
            let mut spill = Spill::new(output.dtype, self.order.clone(), &counts, pieces);
            spill.owner = self.writer.owner.clone();
            Kept { shape: spill.shape(), elements: Box::new(Leaf::Spilled(spill.into())) }
        };
        Ok(Some(self.sink.outputs.iter().enumerate().map(spill).collect()))
    }
}

/// Hands tiles to a store.
pub struct Pourer<'a> {
    sink: &'a Sink,
    write: Write<'a>,
    /// How workers write, if they do.
    delegation: Option<&'a Delegation<'a>>,
    staged: Mutex<Vec<StagedChunk>>,
}

impl<'a> Pourer<'a> {
    pub fn new(sink: &'a Sink, write: Write<'a>, delegation: Option<&'a Delegation<'a>>) -> Self {
        Self { sink, write, delegation, staged: Mutex::default() }
    }
}

impl Taker for Pourer<'_> {
    fn take(&self, tile: &Tile, inputs: &[Dense]) -> Result<()> {
        (self.write)(&self.sink.cell(&tile.region).start(), &inputs[0])
    }
}

impl Collector for Pourer<'_> {
    fn brief(&self) -> Brief {
        self.delegation
            .map_or(Brief::Gather, |delegation| Brief::Stage(delegation.delegate.clone()))
    }

    fn receive(&self, parcel: Parcel) -> Result<()> {
        let Parcel::Chunks(chunks) = parcel else { return misdirected() };
        hold(&self.staged).extend(chunks);
        Ok(())
    }

    fn finish(&mut self) -> Result<Option<Results<Kept>>> {
        if let Some(delegation) = self.delegation {
            delegation.adopt(std::mem::take(&mut hold(&self.staged)))?;
        }
        let shape = self.sink.outputs[0].shape.clone();
        Ok(Some(Results::from_buf([Kept { shape, elements: Box::new(()) }])))
    }
}
