//! The sink that hands tiles to a store.

use std::sync::Mutex;

use nthdim_core::op::Results;
use nthdim_core::{Dense, Result};
use nthdim_store::{ArrayWriter, ChunkStager, StagedChunk};
use smallvec::smallvec;

use super::{Collector, Instruction, Reply, Tile, TileConsumer, misdirected};
use crate::hold;
use crate::leaf::Elements;
use crate::plan::{Sink, SinkResult};

/// Where the tiles that are saved go.
#[derive(Clone, Copy)]
pub struct StoreTarget<'a> {
    pub writer: &'a ArrayWriter<'a>,
    /// What workers write with, if they can.
    pub stager: Option<&'a ChunkStager>,
    /// Held for each write, if tiles share chunks.
    pub turn: Option<&'a Mutex<()>>,
}

pub struct StoreSink<'a> {
    sink: &'a Sink,
    target: StoreTarget<'a>,
    /// Whether workers write the tiles.
    is_remote: bool,
    staged: Mutex<Vec<StagedChunk>>,
}

impl<'a> StoreSink<'a> {
    pub fn new(sink: &'a Sink, target: StoreTarget<'a>, is_remote: bool) -> Self {
        Self { sink, target, is_remote, staged: Mutex::default() }
    }
}

impl TileConsumer for StoreSink<'_> {
    fn take(&self, tile: &Tile, inputs: &[Dense]) -> Result<()> {
        let _alone = self.target.turn.map(hold);
        self.target.writer.write(&self.sink.cell(&tile.region).start(), &inputs[0])
    }
}

impl Collector for StoreSink<'_> {
    fn instruction(&self) -> Instruction {
        let stager = self.target.stager.expect("workers save only where they can write");
        Instruction::Stage(stager.clone())
    }

    fn receive(&self, reply: Reply) -> Result<()> {
        let Reply::Chunks(chunks) = reply else { return misdirected() };
        hold(&self.staged).extend(chunks);
        Ok(())
    }

    fn finish(&mut self) -> Result<Option<Results<SinkResult>>> {
        if self.is_remote {
            self.target.writer.adopt(std::mem::take(&mut hold(&self.staged)))?;
        }
        let shape = self.sink.outputs[0].shape.clone();
        Ok(Some(smallvec![SinkResult { shape, elements: Elements::Absent }]))
    }
}
