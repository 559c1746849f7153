//! Reducing lanes to an element of some rank, or to quantiles.

mod bands;
pub mod blend;
pub mod gathered;
pub mod labelled;
pub mod masked;
pub mod ranking;
pub mod sieve;
mod sift;
mod tiled;
pub mod top_k;
pub mod weighted;

use std::ops::Range;

use nthdim_core::op::QuantileMethod;
use nthdim_core::shape::AxisSet;
use nthdim_core::{Dense, Kind, Result};
use nthdim_order::{Codec, Key, MAX_TILE_WIDTH, Neighbours, Position, Wanted, tile_len};
use smallvec::SmallVec;

use self::blend::Blend;
use self::sift::{SIFTED_LANE, select};
use self::tiled::{KnownRows, TileOrder};
use super::lanes::{Lanes, for_each_batch};
use super::scratch::Scratch;
use super::sort::{SHORT_LANE, side_by_side};
use super::{codec, complex, with_key};

/// From this many short lanes on, it pays to work out how much of each has to be sorted.
const MANY_LANES: usize = 256;

/// What is wanted from each lane.
pub enum LaneStatistic<'a> {
    Nth { rank: usize, reverse: bool },
    Quantiles { q: &'a [f64], method: QuantileMethod, skip_missing: bool, is_median: bool },
}

type Positions = SmallVec<[Option<Position>; 4]>;

impl LaneStatistic<'_> {
    /// The results for each lane.
    pub fn count(&self) -> usize {
        if let Self::Quantiles { q, .. } = self { q.len() } else { 1 }
    }

    pub fn is_descending(&self) -> bool {
        matches!(self, Self::Nth { reverse: true, .. })
    }

    pub fn is_median(&self) -> bool {
        matches!(self, Self::Quantiles { is_median: true, .. })
    }

    /// Where a result lies in a lane of `len` with `present` elements not missing; `None` if it is missing.
    #[inline]
    pub fn position(&self, result: usize, present: usize, len: usize) -> Option<Position> {
        match *self {
            Self::Nth { rank, .. } => {
                (rank < present).then_some(Position { lower: rank, upper: rank, weight: 0.0 })
            }
            Self::Quantiles { skip_missing, .. }
                if present == 0 || (present < len && !skip_missing) =>
            {
                None
            }
            Self::Quantiles { q, method, .. } => {
                let rank = method.rank(q[result], present);
                let lower = rank as i64 as usize;
                let weight = rank - rank as i64 as f64;
                Some(Position { lower, upper: lower + usize::from(weight > 0.0), weight })
            }
        }
    }

    /// How many elements the results of a lane come from, if `present` of its `len` are not missing. It is
    /// 0 if the results are missing.
    #[inline(always)]
    fn counted(&self, present: usize, len: usize) -> usize {
        let propagates = matches!(self, Self::Quantiles { skip_missing: false, .. });
        if present < len && propagates { 0 } else { present.min(len) }
    }

    /// The ranks that a lane's results need.
    pub fn ranks(&self, present: usize, len: usize) -> SmallVec<[usize; 8]> {
        ranks(self.positions(present, len))
    }

    #[inline]
    fn positions(&self, present: usize, len: usize) -> impl Iterator<Item = Option<Position>> {
        (0..self.count()).map(move |result| self.position(result, present, len))
    }
}

/// The ranks that these positions need, ascending and each once.
fn ranks(positions: impl Iterator<Item = Option<Position>>) -> SmallVec<[usize; 8]> {
    let mut ranks: SmallVec<_> = positions.flatten().flat_map(|at| [at.lower, at.upper]).collect();
    ranks.sort_unstable();
    ranks.dedup();
    ranks
}

/// Fills `result`, whose axes are those of the statistic and then those of `x` that remain.
pub fn reduce(
    x: &Dense,
    axes: AxisSet,
    statistic: &LaneStatistic<'_>,
    result: &mut Dense,
) -> Result<()> {
    reduce_lowest(x, axes, statistic, None, result)
}

/// As [`reduce`]. With `counts`, which need real lanes too short to be sifted, only so many of the lowest
/// elements of each lane count.
#[inline]
fn reduce_lowest(
    x: &Dense,
    axes: AxisSet,
    statistic: &LaneStatistic<'_>,
    counts: Option<&[i64]>,
    result: &mut Dense,
) -> Result<()> {
    if result.size() == 0 {
        Ok(())
    } else if x.dtype().kind() == Kind::Complex {
        complex::reduce(x, axes, statistic, result)
    } else if result.dtype().size() == x.dtype().size() {
        with_key!(x.dtype(), K => reduce_to::<K, K>(x, axes, statistic, counts, result))
    } else {
        with_key!(x.dtype(), K => reduce_to::<K, i64>(x, axes, statistic, counts, result))
    }
}

fn reduce_to<K: Key, O: Key>(
    x: &Dense,
    axes: AxisSet,
    statistic: &LaneStatistic<'_>,
    counts: Option<&[i64]>,
    result: &mut Dense,
) -> Result<()> {
    let blend = Blend { from: x.dtype(), to: result.dtype(), is_median: statistic.is_median() };
    let output = result.cells_mut::<O>()?;
    if x.size() == 0 {
        blend.write::<K, O>(&[Neighbours::missing()], output);
        let missing = output[0];
        output.fill(missing);
        return Ok(());
    }
    let lanes = Lanes::<K>::unordered(x, axes)?;
    // The elements that `counts` leave out are last only in ascending order.
    let tile_order = match lanes.len <= SHORT_LANE && lanes.count >= MANY_LANES && counts.is_none()
    {
        true => TileOrder::nearest_end(x.dtype(), statistic, lanes.len),
        false => TileOrder::whole(x.dtype(), statistic),
    };
    let picker = Picker {
        lanes: &lanes,
        codec: codec(x.dtype(), statistic.is_descending()),
        statistic,
        counts,
        tile_order,
    };
    let batch = match (lanes.len >= SIFTED_LANE, lanes.are_columns()) {
        (true, true) => 128 / size_of::<K>(),
        (true, false) => 1,
        (false, _) => lanes.batch(),
    };
    let output = (output, statistic.count(), lanes.count);
    for_each_batch(&lanes, batch, output, |room: &mut SelectScratch<K>, batch, rows| {
        room.picks.clear();
        if lanes.len >= SIFTED_LANE {
            picker.by_sifting(batch, room)?;
        } else if side_by_side::<K>(batch.len(), lanes.len, statistic.count() == 1) {
            picker.by_tiles(batch, room)?;
        } else {
            picker.by_partitioning(batch, room)?;
        }
        blend.write(&room.picks, rows);
        Ok(())
    })
}

/// What a thread keeps between batches.
#[derive(Default)]
struct SelectScratch<K> {
    picks: SmallVec<[Neighbours<K>; 4]>,
    buffer: Scratch,
    keys: Scratch,
    known: KnownRows,
}

struct Picker<'a, K> {
    lanes: &'a Lanes<'a, K>,
    codec: Codec<K>,
    statistic: &'a LaneStatistic<'a>,
    counts: Option<&'a [i64]>,
    tile_order: TileOrder<K>,
}

#[inline(always)]
fn pick<K: Key>(
    codec: &Codec<K>,
    position: Option<Position>,
    key_at: impl Fn(usize) -> K,
) -> Neighbours<K> {
    position.map_or_else(Neighbours::missing, |Position { lower, upper, weight }| Neighbours {
        lower: codec.decode(key_at(lower)),
        upper: codec.decode(key_at(upper)),
        weight,
    })
}

impl<K: Key> Picker<'_, K> {
    #[inline(always)]
    fn counted(&self, lane: usize, missing: usize) -> usize {
        let len = self.counts.map_or(self.lanes.len, |counts| counts[lane] as usize);
        self.statistic.counted(self.lanes.len - missing, len)
    }

    fn by_tiles(&self, batch: Range<usize>, room: &mut SelectScratch<K>) -> Result<()> {
        let len = self.lanes.len;
        let width = K::width();
        let count = self.statistic.count();
        room.picks.resize(batch.len() * count, Neighbours::missing());
        let mut upcoming = self.lanes.upcoming(batch.end..batch.end + batch.len());
        let grid = self.lanes.read_grid(batch.clone(), &mut room.buffer)?;
        let tile = room.keys.get(tile_len::<K>(len))?;
        let mut missing = [K::default(); MAX_TILE_WIDTH];
        for (first, picks) in (0..).step_by(width).zip(room.picks.chunks_mut(width * count)) {
            let lanes = grid.select(first..grid.lanes().len.min(first + width));
            let order = &self.tile_order;
            K::sort_tile(&order.codec, lanes, order.needed, tile, &mut missing, &mut upcoming);
            let counted = |lane: usize| {
                self.counted(batch.start + first + lane, missing[lane].into() as usize)
            };
            room.known.pick(self.statistic, order, tile, counted, picks);
        }
        Ok(())
    }

    fn by_partitioning(&self, batch: Range<usize>, room: &mut SelectScratch<K>) -> Result<()> {
        let len = self.lanes.len;
        let spare = K::scratch_len(len);
        let aligned = if spare > 0 { len.next_multiple_of(MAX_TILE_WIDTH) } else { len };
        let (keys, scratch) = room.keys.get(aligned + spare)?.split_at_mut(aligned);
        let keys = &mut keys[..len];
        for (lane, bits) in
            batch.clone().zip(self.lanes.read(batch, 0..len, &mut room.buffer)?.chunks(len))
        {
            let counted = self.counted(lane, K::encode(&self.codec, bits, keys));
            let positions: Positions = self.statistic.positions(counted, counted).collect();
            K::arrange(keys, scratch, Wanted::Ranks(&ranks(positions.iter().copied())));
            room.picks.extend(
                positions
                    .iter()
                    .map(|&position| self::pick(&self.codec, position, |rank| keys[rank])),
            );
        }
        Ok(())
    }

    fn by_sifting(&self, batch: Range<usize>, room: &mut SelectScratch<K>) -> Result<()> {
        let positions = |present| self.statistic.positions(present, self.lanes.len);
        for lane in select(self.lanes, batch, &self.codec, &|present| {
            self.statistic.ranks(present, self.lanes.len).into_vec()
        })? {
            room.picks.extend(
                positions(lane.present)
                    .map(|position| self::pick(&self.codec, position, |rank| lane.key(rank))),
            );
        }
        Ok(())
    }
}
