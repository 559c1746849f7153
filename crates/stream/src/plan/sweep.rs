//! One pass over the tiles of a grid.

use std::collections::HashSet;

use nthdim_core::Grid;
use serde::{Deserialize, Serialize};

use super::Sink;
use crate::Plan;

/// A thread is kept busy by its share of a tile if that has this many bytes.
const THREAD_SHARE: usize = 4 << 20;

/// Independent tasks, one for each tile, which compute the inputs of some sinks.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Sweep {
    /// Its results are the inputs of the sinks, in their order.
    pub plan: Plan,
    pub grid: Grid,
    pub sinks: Vec<Sink>,
    /// The bytes that are decoded or read from files, over all tiles.
    pub read: f64,
    /// The bytes in the spill files of earlier sweeps that are still needed.
    pub on_disk: usize,
    /// The memory that is taken whatever the number of tiles in hand.
    pub fixed: usize,
    /// The memory for one tile.
    pub tile_memory: usize,
    /// What each thread that works on a tile needs besides.
    pub thread_scratch: usize,
    /// The memory that the tiles in hand may take together.
    pub room: usize,
}

/// How threads share a sweep. One of the two numbers is 1.
#[derive(Clone, Copy)]
pub struct Concurrency {
    /// How many tiles are worked on at once.
    pub tiles: usize,
    /// How many threads work on each.
    pub threads_each: usize,
}

impl Sweep {
    /// What it does, in the words that users wrote.
    pub fn name(&self) -> String {
        let steps = self.plan.passes.iter().flat_map(|pass| self.plan.names(pass));
        let names = steps.chain(self.sinks.iter().filter_map(Sink::name));
        let mut seen = HashSet::new();
        names.filter(|name| seen.insert(*name)).collect::<Vec<_>>().join(", ")
    }

    /// The way that keeps most of `threads` busy within the room.
    pub fn concurrency(&self, threads: usize) -> Concurrency {
        let Self { tile_memory, thread_scratch, room, .. } = *self;
        let fitting = room / (tile_memory + thread_scratch).max(1);
        let tiles = fitting.min(self.grid.count()).clamp(1, threads);
        let threads_each =
            (room.saturating_sub(tile_memory) / thread_scratch.max(1)).clamp(1, threads);
        let busy = threads_each.min(tile_memory.div_ceil(THREAD_SHARE.max(2 * thread_scratch)));
        if tiles == 1 || busy > tiles {
            Concurrency { tiles: 1, threads_each }
        } else {
            Concurrency { tiles, threads_each: 1 }
        }
    }

    /// Whether it is a pass over data, and not a little work on what is in memory.
    pub fn is_pass(&self) -> bool {
        self.read > 0.0 || self.grid.count() > 1
    }

    /// The most memory that it takes, beside the results that the user asked for.
    pub fn peak(&self, threads: usize) -> usize {
        let Concurrency { tiles, threads_each } = self.concurrency(threads);
        self.fixed + tiles * (self.tile_memory + threads_each * self.thread_scratch)
    }
}
