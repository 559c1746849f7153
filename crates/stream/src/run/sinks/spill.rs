//! The sink that writes tiles to spill files.

use std::collections::BTreeMap;
use std::sync::Mutex;

use nthdim_core::op::{Output, Results};
use nthdim_core::{Dense, Grid, Result, Shape};

use super::{
    Collector, Instruction, Reply, Tile, TileConsumer, WorkerSink, in_memory, kept_part,
    misdirected,
};
use crate::hold;
use crate::leaf::Elements;
use crate::plan::{Sink, SinkResult};
use crate::spill::{Piece, Spill, Writer};

pub struct SpillSink<'a> {
    sink: &'a Sink,
    grid: &'a Grid,
    order: &'a Shape,
    writer: Writer,
    /// A piece of each result, by their coordinates along the axes of the results.
    pieces: Mutex<BTreeMap<Shape, Vec<Piece>>>,
}

impl<'a> SpillSink<'a> {
    pub fn new(sink: &'a Sink, grid: &'a Grid, order: &'a Shape, writer: Writer) -> Self {
        Self { sink, grid, order, writer, pieces: Mutex::default() }
    }

    /// A number for each axis of the results: that of the grid's axis which it follows, or else `whole`.
    fn along_results(&self, of_grid: &[usize], whole: usize) -> Shape {
        let axes = self.sink.result.iter().map(|axis| axis.result_axis());
        axes.map(|axis| axis.map_or(whole, |axis| of_grid[axis])).collect()
    }
}

impl TileConsumer for SpillSink<'_> {
    fn take(&self, tile: &Tile, inputs: &[Dense]) -> Result<()> {
        let (results, _) = kept_part(self.sink, tile, inputs)?;
        let pieces =
            results.iter().map(|x| self.writer.write(x, self.order)).collect::<Result<_>>()?;
        hold(&self.pieces).insert(self.along_results(&tile.place, 0), pieces);
        Ok(())
    }
}

impl WorkerSink for SpillSink<'_> {
    fn replies(&mut self) -> Vec<Reply> {
        let pieces = std::mem::take(&mut *hold(&self.pieces));
        pieces.into_iter().map(|(place, pieces)| Reply::Pieces(place, pieces)).collect()
    }
}

impl Collector for SpillSink<'_> {
    fn instruction(&self) -> Instruction {
        Instruction::Spill {
            folder: self.writer.folder.clone(),
            order: self.order.clone(),
            is_compressed: self.writer.is_compressed,
        }
    }

    fn receive(&self, reply: Reply) -> Result<()> {
        let Reply::Pieces(place, pieces) = reply else { return misdirected() };
        hold(&self.pieces).insert(place, pieces);
        Ok(())
    }

    fn finish(&mut self) -> Result<Option<Results<SinkResult>>> {
        let pieces = std::mem::take(&mut *hold(&self.pieces));
        if pieces.is_empty() {
            // There were no tiles, so any length that depends on the data is zero.

            let empty = |x: &Output| Dense::empty(x.dtype, &x.shape);
            let results = self.sink.outputs.iter().map(empty).collect::<Result<Vec<_>>>()?;
            return Ok(Some(in_memory(results)));
        }
        let counts = self.along_results(&self.grid.counts(), 1);
        let spill = |(index, output): (usize, &Output)| {
            let pieces = pieces.values().map(|pieces| pieces[index].clone()).collect();
            let mut spill = Spill::new(output.dtype, self.order.clone(), &counts, pieces);
            spill.owner = self.writer.owner.clone();
            SinkResult { shape: spill.shape(), elements: Elements::Spilled(spill.into()) }
        };
        Ok(Some(self.sink.outputs.iter().enumerate().map(spill).collect()))
    }
}
