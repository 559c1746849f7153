//! Median, rank and percentile filters, a block at a time.
//!
//! Each block is copied with its halo into a buffer that fits the cache, so the kernels see no edge and
//! no stride. Small windows go through a selection network, and large ones through histograms or ranks.

mod blocks;
mod by_network;
mod by_ranks;

use nthdim_core::op::{FilterOp, Outside, ReduceOp, Reduction};
use nthdim_core::shape::AxisSet;
use nthdim_core::{Dense, Result, parallel};
use nthdim_kernels::tiles::tiles;
use nthdim_order::{Codec, Key};

use self::blocks::Blocks;
use self::by_network::ByNetwork;
use self::by_ranks::ByRanks;
use super::scratch::Scratch;
use super::{codec, elements, with_key, with_true_as_one};
use crate::Demand;
use crate::compose::apply_one;

/// A filter on elements that are ordered by `codec`.
struct Filter<'a, K> {
    op: &'a FilterOp,
    shape: &'a [usize],
    codec: Codec<K>,
    /// The number of cells in a window.
    count: usize,
    /// The rank that is wanted from a window with nothing left out.
    rank: usize,
    /// Whether there are missing elements to leave out.
    skips: bool,
}

/// A way to filter one block.
trait Method<K>: Sync {
    fn blocks(&self) -> &Blocks;

    /// Writes the results of `sides` windows along each axis of the block, at their first corners.
    fn run(
        &self,
        bits: &[K],
        sides: &[usize],
        results: &mut [K],
        room: &mut [Scratch; 3],
    ) -> Result<()>;
}

/// Fills `result`, which is not empty.
pub(crate) fn filter(op: &FilterOp, x: &Dense, result: &mut Dense) -> Result<()> {
    let x = with_true_as_one(x)?;
    with_key!(x.dtype(), K => filter_keys::<K>(op, &x, result))
}

fn filter_keys<K: Key>(op: &FilterOp, x: &Dense, result: &mut Dense) -> Result<()> {
    let codec = codec::<K>(x.dtype(), false);
    let count = op.footprint.count();
    let rank = op.rank.among(count).expect("the rank was checked");
    let skips = op.skip_nan && has_missing(&codec, x, op.outside)?;
    let filter = Filter { op, shape: x.shape(), codec, count, rank, skips };
    let by_ranks = ByRanks::plan(&filter);
    let method: Box<dyn Method<K>> = match ByNetwork::if_quicker(&filter, by_ranks.cycles())? {
        Some(by_network) => Box::new(by_network),
        None => Box::new(by_ranks.prepare()?),
    };
    let blocks = method.blocks();
    let tiles = tiles(result, blocks.cuts())?;
    let start = || Ok(<([Scratch; 2], [Scratch; 3])>::default());
    parallel::for_each_in_runs(tiles, start, |([bits, results], room), mut tile| {
        let bits = bits.get::<K>(blocks.len())?;
        let results = results.get::<K>(blocks.len())?;
        blocks.gather(x, op, tile.region(), bytemuck::cast_slice_mut(bits))?;
        let shape = tile.region().shape();
        method.run(bits, &blocks.in_own_order(&shape), results, room)?;
        tile.write(bytemuck::cast_slice(results), &blocks.layout(&shape, 0)?)
    })
}

/// Whether any window can hold a NaN or a NaT.
fn has_missing<K: Key>(codec: &Codec<K>, x: &Dense, outside: Outside) -> Result<bool> {
    if !codec.has_missing() {
        return Ok(false);
    } else if let Outside::Constant(bytes) = outside
        && codec.is_missing(bytemuck::pod_read_unaligned(&bytes[..size_of::<K>()]))
    {
        return Ok(true);
    }
    let axes = AxisSet::all(x.shape().len());
    let op =
        ReduceOp { reduction: Reduction::Max, skip_nan: false, axes, keepdims: false, dtype: None };
    let greatest = apply_one(&nthdim_core::op::Op::Reduce(op), &[x])?;
    Ok(codec.is_missing(elements(&greatest)[0]))
}

pub(crate) fn demand(op: &FilterOp, size: usize) -> Demand {
    /// A cell of a block is held as it is, packed for the sort and in its scratch, as a rank, in order
    /// and as a result. A cell of the window is held as an offset.
    const CELL_BYTES: usize = 32;
    let cells = by_ranks::most_cells(&op.footprint.shape);
    Demand {
        // Booleans are copied.
        first_scratch: usize::from(size == 1),
        fixed_scratch: if cells > 2 * nthdim_order::MOST_RANKS {
            cells * (CELL_BYTES + 2 * size)
        } else {
            0
        },
        input_time: (op.footprint.count() as f64 / 4.0).min(50.0),
        is_costly: true,
        ..Demand::default()
    }
}
