//! A selection network as data. The build script uses this file too.

/// The square windows whose medians are compiled as straight code.
pub const STRAIGHT_SIDES: [usize; 2] = [3, 5];
/// The rows of windows in a tile of that code.
pub const STRAIGHT_ROWS: usize = 16;
/// The vectors in a slot. A comparator has to wait for the writes of earlier ones, and several
/// independent vectors fill that time.
pub(super) const SLOT_VECTORS: usize = 4;

/// A vector that moves between a slot and an offset of the block.
#[derive(Clone, Copy, Debug)]
pub(super) struct Transfer {
    pub slot: u32,
    pub offset: u32,
}

/// Reads two slots, and writes their minimum and their maximum to two others.
#[derive(Clone, Copy, Debug)]
pub(super) struct Comparator {
    pub inputs: [u16; 2],
    pub low: u16,
    pub high: u16,
}

/// Where a stage ends among the loads, the comparators and the stores, which it does in that order.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Stage {
    pub loads: usize,
    pub comparators: usize,
    pub stores: usize,
}

/// A program without branches on the data that gives the results of a tile of windows.
///
/// It works on slots, which hold vectors. Every slot that it names is below `slots`.
#[derive(Clone, Debug, Default)]
pub struct Network {
    pub(super) stages: Vec<Stage>,
    pub(super) loads: Vec<Transfer>,
    pub(super) comparators: Vec<Comparator>,
    pub(super) stores: Vec<Transfer>,
    pub(super) slots: usize,
}

impl Network {
    /// The vectors of room that it works in.
    pub fn room(&self) -> usize {
        self.slots * SLOT_VECTORS
    }

    /// The vectors that it writes for each result, which is what limits its speed.
    pub fn writes_per_result(&self) -> usize {
        (self.loads.len() + 2 * self.comparators.len()) / self.stores.len() + 1
    }

    /// The same network for a block in which `place` gives each of its offsets.
    #[must_use]
    pub fn placed(&self, place: impl Fn(usize) -> usize) -> Self {
        let mut placed = self.clone();
        for transfer in placed.loads.iter_mut().chain(&mut placed.stores) {
            let offset = place(transfer.offset as usize);
            transfer.offset = offset.try_into().expect("a block fits in the cache");
        }
        placed
    }
}
