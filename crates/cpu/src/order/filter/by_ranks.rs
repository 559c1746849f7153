//! Large windows, and those that leave out missing elements. A block is argsorted, unless it holds
//! bytes, and the window then slides over its ranks.

use nthdim_core::op::Footprint;
use nthdim_core::{Result, Shape};
use nthdim_order::{Columns, Key, MOST_COLUMNS, MOST_RANKS, MOST_ROWS, Ranked, Stencil, Wanted};

use super::blocks::Blocks;
use super::{Filter, Method};
use crate::order::scratch::Scratch;
use crate::order::sort::argsort;

// Rough cycles for each result, from the filter benchmarks.
/// The histograms, for a window of two axes.
const HISTOGRAM_CYCLES: usize = 25;
/// Each further row that enters them in a step.
const ROW_CYCLES: usize = 8;
/// The sort of a block, and picking from its ranks.
const RANKING_CYCLES: usize = 60;
/// Finding a member of a sliding window.
const SLIDING_CYCLES: usize = 30;
/// Each cell that enters a sliding window, and the one that leaves.
const EDGE_CYCLES: usize = 7;

/// A block takes no more steps of single cells than this, so that Ctrl-C is noticed.
const MOST_STEPS: usize = 1 << 27;
/// Histograms need more than this of a block's width to be left for results.
const LEAST_RESULT_COLUMNS: usize = 32;

/// The most cells in a block for a window of this shape. A block that is a few windows long along each
/// axis is mostly results and not halo.
pub(super) fn most_cells(window: &[usize]) -> usize {
    let cells: usize = window.iter().product();
    let doubled = cells << window.iter().filter(|&&len| len > 1).count().min(3);
    (MOST_RANKS * (4 * cells).div_ceil(MOST_RANKS).next_power_of_two().min(4)).max(doubled)
}

pub(super) struct ByRanks<'a, K> {
    filter: &'a Filter<'a, K>,
    blocks: Blocks,
    /// The length of a block along each axis of the array.
    lens: Shape,
    uses_histograms: bool,
    cycles: usize,
}

enum Walker {
    Histograms(Columns),
    Sliding(Stencil),
}

pub(super) struct Prepared<'a, K> {
    plan: ByRanks<'a, K>,
    walker: Walker,
}

impl<'a, K: Key> ByRanks<'a, K> {
    pub fn plan(filter: &'a Filter<'a, K>) -> Self {
        let footprint = &filter.op.footprint;
        let window = &footprint.shape;
        // The window moves quickest along its longest axis, where its edges are the smallest.
        let mut order: Shape = (0..window.len()).collect();
        order.sort_by_key(|&axis| window[axis]);
        let len_from_last = |nth: usize| order.iter().nth_back(nth).map_or(1, |&axis| window[axis]);
        let width = len_from_last(0);
        let rows = filter.count.div_ceil(width);

        let ranking = if size_of::<K>() == 1 { 0 } else { RANKING_CYCLES };
        let histograms =
            ranking + HISTOGRAM_CYCLES + ROW_CYCLES * (rows / len_from_last(1)).saturating_sub(1);
        let sliding = RANKING_CYCLES + SLIDING_CYCLES + EDGE_CYCLES * rows;
        let is_narrow = size_of::<K>() == 1 || width + LEAST_RESULT_COLUMNS <= MOST_COLUMNS;
        let fits = rows <= MOST_ROWS && filter.count <= u16::MAX.into() && is_narrow;
        let uses_histograms = footprint.cells.is_none() && rows > 1 && fits && histograms < sliding;

        let most_results = if uses_histograms { usize::MAX } else { MOST_STEPS / rows };
        let most_len =
            if uses_histograms && size_of::<K>() > 1 { MOST_COLUMNS } else { usize::MAX };
        let sides = sides(window, filter.shape, most_len, most_results);
        let lens: Shape = sides.iter().zip(window).map(|(side, len)| side + len - 1).collect();
        let blocks = Blocks::new(order, sides, &lens);
        Self {
            filter,
            blocks,
            lens,
            uses_histograms,
            cycles: if uses_histograms { histograms } else { sliding },
        }
    }

    /// The rough cycles for each result.
    pub fn cycles(&self) -> usize {
        self.cycles
    }

    pub fn prepare(self) -> Result<Prepared<'a, K>> {
        let footprint = &self.filter.op.footprint;
        let strides = self.blocks.in_own_order(&self.blocks.strides);
        let walker = match self.blocks.order.last().filter(|_| self.uses_histograms) {
            Some(&last) => {
                let mut rows = Footprint { shape: footprint.shape.clone(), cells: None };
                let width = std::mem::replace(&mut rows.shape[last], 1);
                let rows = Stencil::new(self.blocks.window(&rows)?, &strides[..strides.len() - 1]);
                Walker::Histograms(Columns { rows, width, block_width: self.lens[last] })
            }
            None => Walker::Sliding(Stencil::new(self.blocks.window(footprint)?, &strides)),
        };
        Ok(Prepared { plan: self, walker })
    }
}

/// The results of a block along each axis. The axes of the window grow in step while the block fits.
fn sides(window: &[usize], shape: &[usize], most_len: usize, most_results: usize) -> Shape {
    let most_cells = most_cells(window);
    let at_scale = |scale: usize| -> Shape {
        let side = |(&len, &whole): (&usize, &usize)| match len {
            1 => 1,
            _ => (len * scale / 64).min(most_len - (len - 1)).clamp(1, whole),
        };
        window.iter().zip(shape).map(side).collect()
    };
    let fits = |scale: usize| {
        let sides = at_scale(scale);
        let cells = sides
            .iter()
            .zip(window)
            .fold(1, |cells: usize, (side, len)| cells.saturating_mul(side + len - 1));
        cells <= most_cells && sides.iter().product::<usize>() <= most_results
    };
    let scale = (0..20)
        .rev()
        .fold(0, |scale, bit| if fits(scale | 1 << bit) { scale | 1 << bit } else { scale });
    // Blocks of one size leave no sliver at the end.
    at_scale(scale)
        .iter()
        .zip(shape)
        .map(|(&side, &whole)| whole.div_ceil(whole.div_ceil(side)))
        .collect()
}

impl<K: Key> Method<K> for Prepared<'_, K> {
    fn blocks(&self) -> &Blocks {
        &self.plan.blocks
    }

    fn run(
        &self,
        bits: &[K],
        sides: &[usize],
        results: &mut [K],
        room: &mut [Scratch; 3],
    ) -> Result<()> {
        let Filter { op, ref codec, rank, skips, .. } = *self.plan.filter;
        let bits = &bits[..self.plan.blocks.cells];
        let row_sides = &sides[..sides.len().saturating_sub(1)];
        if let (Walker::Histograms(columns), 1) = (&self.walker, size_of::<K>()) {
            K::filter_bytes(columns, row_sides, codec, bits, rank, results);
            return Ok(());
        }
        let [order, ranks, sorted] = room;
        let order = order.get(bits.len())?;
        argsort::arrange(codec, bits, bits.len(), Wanted::All, order, ranks)?;
        let ranks = ranks.get::<u32>(bits.len())?;
        let sorted = sorted.get::<K>(bits.len())?;
        for ((rank, &place), element) in (0..).zip(&*order).zip(&mut *sorted) {
            ranks[place as usize] = rank;
            *element = bits[place as usize];
        }
        let present = if skips {
            sorted.partition_point(|&bits| !codec.is_missing(bits))
        } else {
            bits.len()
        };
        let block = Ranked { ranks, sorted, present, wanted: &|count| op.rank.among(count) };
        match &self.walker {
            Walker::Histograms(columns) => K::filter_ranks(columns, row_sides, &block, results),
            Walker::Sliding(stencil) => K::slide_stencil(stencil, sides, &block, results),
        }
        Ok(())
    }
}
