//! The sink that hands tiles to a store.

use std::sync::Mutex;

use nthdim_core::op::Results;
use nthdim_core::{Dense, Result};
use nthdim_store::{Delegation, StagedChunk, Write};
use smallvec::smallvec;

use super::{Collector, Instruction, Reply, Tile, TileConsumer, misdirected};
use crate::hold;
use crate::leaf::Elements;
use crate::plan::{Sink, SinkResult};

pub struct StoreSink<'a> {
    sink: &'a Sink,
    write: Write<'a>,
    /// How workers write, if they do.
    delegation: Option<&'a Delegation<'a>>,
    staged: Mutex<Vec<StagedChunk>>,
}

impl<'a> StoreSink<'a> {
    pub fn new(sink: &'a Sink, write: Write<'a>, delegation: Option<&'a Delegation<'a>>) -> Self {
        Self { sink, write, delegation, staged: Mutex::default() }
    }
}

impl TileConsumer for StoreSink<'_> {
    fn take(&self, tile: &Tile, inputs: &[Dense]) -> Result<()> {
        (self.write)(&self.sink.cell(&tile.region).start(), &inputs[0])
    }
}

impl Collector for StoreSink<'_> {
    fn instruction(&self) -> Instruction {
        let delegation = self.delegation.expect("workers save only where they can write");
        Instruction::Stage(delegation.delegate.clone())
    }

    fn receive(&self, reply: Reply) -> Result<()> {
        let Reply::Chunks(chunks) = reply else { return misdirected() };
        hold(&self.staged).extend(chunks);
        Ok(())
    }

    fn finish(&mut self) -> Result<Option<Results<SinkResult>>> {
        if let Some(delegation) = self.delegation {
            delegation.adopt(std::mem::take(&mut hold(&self.staged)))?;
        }
        let shape = self.sink.outputs[0].shape.clone();
        Ok(Some(smallvec![SinkResult { shape, elements: Elements::Absent }]))
    }
}
