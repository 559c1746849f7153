//! Small windows, by a selection network. Its vectors run along the innermost axes, and its tile of
//! windows lies along one or two of the others.

use std::cell::RefCell;
use std::rc::Rc;

use nthdim_core::op::Footprint;
use nthdim_core::{Layout, Result, Shape, Strides, unravel};
use nthdim_order::{Codec, Key, Network, STRAIGHT_ROWS, STRAIGHT_SIDES, compile_network};

use super::blocks::Blocks;
use super::{Filter, Method};
use crate::order::scratch::Scratch;

/// A block and its results together leave most of a second-level cache to the slots.
const BLOCK_BYTES: usize = 160 << 10;
/// Rows of this length are read from memory at full speed.
const ROW_BYTES: usize = 4096;
const CACHE_LINE: usize = 64;
/// The side of a tile along one axis, and along each of two. The rows at its rim are sorted twice.
const TILE_SIDES: [usize; 2] = [32, 8];
/// Each vector that an interpreted network writes takes about this many cycles.
const WRITE_CYCLES: usize = 2;
/// Compiling takes about this many cycles for each cell of each window of a tile.
const COMPILE_CYCLES: usize = 150;
/// So many are spent even on a small array, since the network is kept for the next.
const MOST_COMPILE_CYCLES: usize = 1 << 20;

/// What a network depends on.
#[derive(PartialEq)]
struct Request {
    footprint: Footprint,
    rank: usize,
    tile: Shape,
}

thread_local! {
    /// Frames and tiles come one after another with the same filter, so the last network is kept.
    static LAST: RefCell<Option<(Request, Rc<Network>)>> = const { RefCell::new(None) };
}

impl Request {
    /// The lengths of the box that the windows of a tile cover.
    fn covered(&self) -> Shape {
        self.footprint
            .shape
            .iter()
            .zip(&self.tile)
            .map(|(window, side)| window + side - 1)
            .collect()
    }

    fn network(self) -> Result<Rc<Network>> {
        let kept = LAST.take().filter(|(last, _)| *last == self);
        let network = match kept {
            Some((_, network)) => network,
            None => {
                let covered =
                    Blocks::new((0..self.tile.len()).collect(), self.tile.clone(), &self.covered());
                let window = covered.window(&self.footprint)?;
                Rc::new(compile_network(&window, &covered.strides, &self.tile, self.rank))
            }
        };
        LAST.set(Some((self, network.clone())));
        Ok(network)
    }
}

enum Code {
    Interpreted(Network),
    /// The median of a square, which was compiled with the crate.
    Straight {
        side: usize,
        axes: [usize; 2],
    },
}

pub(super) struct ByNetwork<K> {
    code: Code,
    codec: Codec<K>,
    blocks: Blocks,
    tile: Shape,
    /// The first of the axes that the vectors run along.
    inner: usize,
}

impl<K: Key> ByNetwork<K> {
    /// The method, if it takes fewer cycles for each result than `to_beat`.
    pub fn if_quicker(filter: &Filter<'_, K>, to_beat: usize) -> Result<Option<Self>> {
        let window = &filter.op.footprint.shape;
        let mut tile = tile(window, filter.shape, K::width());
        if filter.skips {
            return Ok(None);
        } else if let Some(axes) = straight_axes(filter).filter(|axes| tile[axes[0]] > 1) {
            tile.fill(1);
            tile[axes[0]] = STRAIGHT_ROWS;
            return Ok(Some(Self::new(filter, tile, |_| Code::Straight {
                side: window[axes[0]],
                axes,
            })));
        }
        let results: usize = filter.shape.iter().product();
        let compiling = COMPILE_CYCLES * filter.count * tile.iter().product::<usize>();
        // A sparse footprint would make a block far larger than the cache.
        let is_sparse = window.iter().product::<usize>() > BLOCK_BYTES / 32;
        let most_writes = to_beat * K::width() / WRITE_CYCLES;
        // No network gets by with fewer than a comparator for each cell.
        if compiling > results.saturating_mul(to_beat).max(MOST_COMPILE_CYCLES)
            || is_sparse
            || 2 * filter.count > most_writes
        {
            return Ok(None);
        }
        let request = Request {
            footprint: filter.op.footprint.clone(),
            rank: filter.rank,
            tile: tile.clone(),
        };
        let covered = request.covered();
        let network = request.network()?;
        let placed = |blocks: &Blocks| {
            let place = |offset| {
                unravel(offset, &covered)
                    .iter()
                    .zip(&blocks.strides)
                    .map(|(at, stride)| at * stride)
                    .sum()
            };
            Code::Interpreted(network.placed(place))
        };
        Ok((network.writes_per_result() <= most_writes).then(|| Self::new(filter, tile, placed)))
    }

    fn new(filter: &Filter<'_, K>, tile: Shape, code: impl FnOnce(&Blocks) -> Code) -> Self {
        let inner = tile.iter().rposition(|&side| side > 1).map_or(0, |axis| axis + 1);
        let blocks = blocks::<K>(&filter.op.footprint.shape, filter.shape, &tile, inner);
        Self { code: code(&blocks), codec: filter.codec, blocks, tile, inner }
    }
}

/// The two axes of the window, if it is a square whose median has straight code.
fn straight_axes<K>(filter: &Filter<'_, K>) -> Option<[usize; 2]> {
    let window = &filter.op.footprint.shape;
    let axes: Shape = (0..window.len()).filter(|&axis| window[axis] > 1).collect();
    let axes: [usize; 2] = axes[..].try_into().ok()?;
    let side = window[axes[0]];
    let is_square = window[axes[1]] == side && filter.count == side * side;
    (is_square && STRAIGHT_SIDES.contains(&side) && filter.rank == filter.count / 2).then_some(axes)
}

/// The windows of a tile along each axis. Enough elements must follow its axes to fill vectors.
fn tile(window: &[usize], shape: &[usize], width: usize) -> Shape {
    let suits = |&axis: &usize| {
        window[axis] > 1 && shape[axis + 1..].iter().product::<usize>() >= (width / 2).max(4)
    };
    let axes: Shape = (0..shape.len()).filter(suits).take(TILE_SIDES.len()).collect();
    let side = |axis: usize| match axes.contains(&axis) {
        true => TILE_SIDES[axes.len() - 1].min(shape[axis].next_power_of_two()),
        false => 1,
    };
    (0..shape.len()).map(side).collect()
}

/// Blocks of whole tiles, with long rows along the axes from `inner` on.
fn blocks<K>(window: &[usize], shape: &[usize], tile: &[usize], inner: usize) -> Blocks {
    let mut sides = Shape::from_slice(tile);
    let len = |sides: &[usize], axis: usize| sides[axis] + window[axis] - 1;
    let bytes = |sides: &[usize], from: usize| {
        (from..shape.len()).map(|axis| len(sides, axis)).product::<usize>() * size_of::<K>()
    };
    for axis in (0..shape.len()).rev() {
        let mut room = BLOCK_BYTES / (bytes(&sides, 0) / len(&sides, axis));
        if axis >= inner && inner > 0 {
            room = room.min(ROW_BYTES.div_ceil(bytes(&sides, axis + 1)) + window[axis] - 1);
        }
        // Along an inner axis the windows that overhang the halo are computed too, so it must be long.
        let least = if axis >= inner { 8 * (window[axis] - 1) } else { 0 };
        let least = if axis + 1 == shape.len() { least.max(CACHE_LINE) } else { least };
        let wanted =
            (room.saturating_sub(window[axis] - 1).max(least) / tile[axis]).max(1) * tile[axis];
        // Blocks of one size leave no sliver at the end.
        sides[axis] =
            shape[axis].div_ceil(shape[axis].div_ceil(wanted)).next_multiple_of(tile[axis]);
    }
    let mut lens: Shape = (0..shape.len()).map(|axis| len(&sides, axis)).collect();
    let line = CACHE_LINE / size_of::<K>();
    if let Some(last) = lens.last_mut().filter(|last| **last >= 8 * line) {
        // Rows of an odd number of cache lines are aligned, and spread over the cache's sets.
        *last = (last.div_ceil(line) | 1) * line;
    }
    Blocks::new((0..shape.len()).collect(), sides, &lens)
}

impl<K: Key> Method<K> for ByNetwork<K> {
    fn blocks(&self) -> &Blocks {
        &self.blocks
    }

    fn run(
        &self,
        bits: &[K],
        sides: &[usize],
        results: &mut [K],
        room: &mut [Scratch; 3],
    ) -> Result<()> {
        let [keys, slots, _] = room;
        let keys = keys.get(bits.len())?;
        K::encode(&self.codec, bits, keys);
        let strides = &self.blocks.strides;
        let len = 1
            + (self.inner..sides.len())
                .map(|axis| (sides[axis] - 1) * strides[axis])
                .sum::<usize>();
        let counts: Shape =
            (0..self.inner).map(|axis| sides[axis].div_ceil(self.tile[axis])).collect();
        let steps: Strides =
            (0..self.inner).map(|axis| (self.tile[axis] * strides[axis]) as isize).collect();
        for corner in Layout::new(&counts, &steps, 0)?.offsets() {
            let keys = &keys[corner..];
            let results = &mut results[corner..];
            match &self.code {
                Code::Interpreted(network) => {
                    K::run_network(
                        network,
                        &self.codec,
                        keys,
                        len,
                        slots.get(network.room() * K::width())?,
                        results,
                    );
                }
                Code::Straight { side, axes } => {
                    K::square_medians(
                        *side,
                        axes.map(|axis| strides[axis]),
                        &self.codec,
                        keys,
                        len,
                        results,
                    );
                }
            }
        }
        Ok(())
    }
}
