//! What becomes of a sweep's tiles.

mod fold;
mod keep;
mod sift;

use nthdim_core::op::Results;
use nthdim_core::{Dense, Result, Shape, bail};
use nthdim_plan::Region;
use nthdim_plan::stream::Kept;

pub use self::fold::Folder;
pub use self::keep::{Assembler, Pourer, Spiller, arranged};
pub use self::sift::{Sifter, sift_lanes};
use super::cluster::{Brief, Parcel};
use super::leaf::Leaf;

/// One tile of a sweep.
pub struct Tile {
    /// Its turn among the tiles.
    pub turn: usize,
    /// Its coordinates in the grid.
    pub place: Shape,
    pub region: Region,
}

/// Takes the tiles of a sweep, from any number of threads at once.
pub trait Taker: Sync {
    fn take(&self, tile: &Tile, inputs: &[Dense]) -> Result<()>;
}

/// Makes a sink's results from tiles, or from what workers have made of them.
pub trait Collector: Taker {
    fn brief(&self) -> Brief;

    /// Takes what a worker made by following [`Collector::brief`].
    fn receive(&self, parcel: Parcel) -> Result<()>;

    /// The results after all the tiles, or `None` if it needs them all again.
    fn finish(&mut self) -> Result<Option<Results<Kept>>>;
}

fn misdirected() -> Result<()> {
    bail!(Value, "a worker sent something that it was not asked for")
}

pub fn in_memory(results: impl IntoIterator<Item = Dense>) -> Results<Kept> {
    let kept = |dense: Dense| Kept {
        shape: dense.shape().into(),
        elements: Box::new(Leaf::Memory(dense)),
    };
    results.into_iter().map(kept).collect()
}
