//! The sink that fills an array in memory.

use std::sync::Mutex;

use nthdim_core::op::{Output, Results};
use nthdim_core::{Dense, Layout, Region, Result, Span, parallel};

use super::{Collector, Instruction, Reply, Tile, TileConsumer, kept_part, misdirected};
use crate::hold;
use crate::plan::{Sink, SinkResult};

/// A slab is as large as a huge page, which two threads had better not fault in at once.
const SLAB_BYTES: usize = 2 << 20;

pub struct MemorySink<'a> {
    sink: &'a Sink,
    /// The number of rows in a slab. A row is one position along the first axis.
    slab_rows: usize,
    /// Threads that fill different slabs do not wait for each other.
    slabs: Vec<Mutex<&'a mut [u8]>>,
}

impl<'a> MemorySink<'a> {
    pub fn new(sink: &'a Sink, whole: &'a mut Dense) -> Result<Self> {
        let row = (whole.shape().iter().skip(1).product::<usize>() * whole.dtype().size()).max(1);
        let slab_rows = SLAB_BYTES.div_ceil(row);
        let slabs = whole.cells_mut()?.chunks_mut(slab_rows * row).map(Mutex::new).collect();
        Ok(Self { sink, slab_rows, slabs })
    }

    fn put(&self, region: &Region, values: &Dense) -> Result<()> {
        if values.size() == 0 {
            return Ok(());
        }
        let Output { dtype, shape, .. } = &self.sink.outputs[0];
        let whole = Layout::contiguous(shape)?;
        let row_len = whole.strides().first().map_or(0, |&stride| stride as usize);
        let rows = region.first().copied().unwrap_or(Span::between(0, 1));
        let reached = rows.start / self.slab_rows..rows.end().div_ceil(self.slab_rows);
        parallel::for_each(reached, |index| {
            let first = index * self.slab_rows;
            let part = region.with(0, rows.clipped(first, first + self.slab_rows));
            let from = part.within(region).picks().apply(values.layout())?;
            let to = part.picks().apply(&whole)?;
            let to = Layout::new(to.shape(), to.strides(), to.offset() - first * row_len)?;
            let mut slab = hold(&self.slabs[index]);
            nthdim_cpu::copy_strided(*dtype, (&mut slab, &to), (values.cells(), &from), false)
        })
    }
}

impl TileConsumer for MemorySink<'_> {
    fn take(&self, tile: &Tile, inputs: &[Dense]) -> Result<()> {
        let (results, region) = kept_part(self.sink, tile, inputs)?;
        self.put(&region, &results[0])
    }
}

impl Collector for MemorySink<'_> {
    fn instruction(&self) -> Instruction {
        Instruction::SendTiles
    }

    fn receive(&self, reply: Reply) -> Result<()> {
        let Reply::Values(region, values) = reply else { return misdirected() };
        self.put(&region, &values)
    }

    /// It gives no results, since it has only borrowed the array.
    fn finish(&mut self) -> Result<Option<Results<SinkResult>>> {
        Ok(Some(Results::new()))
    }
}
