//! Rectangular windows of any size, in constant time and with no branch on the data.
//!
//! Each column of the block keeps a histogram of its elements in the window's rows, and the window's own
//! histogram gains one column and loses one at each step (Perreault and Hébert, 2007). The histograms
//! are cumulative, so the bin that holds a rank is found by counting the entries that do not exceed it.
//!
//! Bytes are their own bins. Wider elements are replaced by their ranks in the block, and a bin is then
//! a few words of a bit set, in which the wanted member of the window is picked out.

use fearless_simd::prelude::*;
use fearless_simd::u8x64;

use super::sliding::WantedRank;
use super::stencil::Move;
use super::{Ranked, Stencil};
use crate::window::nth_set_bit;
use crate::{Codec, Word};

const BINS: usize = 256;
/// The last bin is kept for missing elements.
const MISSING_BIN: usize = BINS - 1;
/// A column's counts are bytes, so a window has at most this many rows.
pub const MOST_ROWS: usize = 255;
/// The column of each rank is a byte, so a block of ranks is at most this wide.
pub const MOST_COLUMNS: usize = 256;
/// In a block of up to this many ranks, each bin is one word.
pub const MOST_RANKS: usize = 64 * MISSING_BIN;

/// A window that takes the same run of columns from each of its rows.
pub struct Columns {
    /// The first cell of each row of the window, which moves along all axes but the last.
    pub rows: Stencil,
    /// The columns in a window. With its rows it has fewer than 2^16 cells.
    pub width: usize,
    /// The columns in the block.
    pub block_width: usize,
}

/// For each bin, how many elements are in it or in a lower one.
#[derive(Clone, Copy)]
#[repr(align(64))]
struct Cumulative<T>([T; BINS]);

impl Cumulative<u16> {
    /// The bin that holds the element of this rank.
    #[inline(always)]
    fn bin_of(&self, rank: usize) -> usize {
        let passed = self.0.iter().map(|&count| u16::from(count <= rank as u16));
        usize::from(passed.fold(0, u16::wrapping_add)) % BINS
    }
}

/// The histograms of the columns of a block.
struct Histograms<'a> {
    window: &'a Columns,
    bins: &'a [u8],
    /// One more than there are columns. The first stays empty.
    columns: Vec<Cumulative<u8>>,
}

impl<'a> Histograms<'a> {
    #[inline(always)]
    fn new(window: &'a Columns, bins: &'a [u8]) -> Self {
        Self { window, bins, columns: vec![Cumulative([0; BINS]); window.block_width + 1] }
    }

    /// Follows a move of the window's rows.
    #[inline(always)]
    fn follow<S: Simd>(&mut self, simd: S, step: &Move<'_>) {
        let first_bins = u8x64::from_fn(simd, |bin| bin as u8);
        let row = |start: usize| &self.bins[start..][..self.window.block_width];
        let mut leaving = step.leaving.places();
        for entering in step.entering.places().map(row) {
            let leaving = leaving.next().map(row);
            for (column, histogram) in self.columns[1..].iter_mut().enumerate() {
                for (part, counts) in histogram.0.chunks_exact_mut(64).enumerate() {
                    let bins = first_bins + 64 * part as u8;
                    let mut updated = u8x64::from_slice(simd, counts);
                    updated = bins.simd_ge(entering[column]).select(updated + 1, updated);
                    if let Some(leaving) = leaving {
                        updated = bins.simd_ge(leaving[column]).select(updated - 1, updated);
                    }
                    updated.store_slice(counts);
                }
            }
        }
    }

    /// Hands `pick` the first column and the histogram of each window along the current rows.
    #[inline(always)]
    fn for_each_window(&self, mut pick: impl FnMut(usize, &Cumulative<u16>)) {
        let mut window = Cumulative([0u16; BINS]);
        for column in &self.columns[1..self.window.width] {
            window.0.iter_mut().zip(&column.0).for_each(|(sum, &count)| *sum += u16::from(count));
        }
        let pairs = self.columns.iter().zip(&self.columns[self.window.width..]);
        for (first, (leaving, entering)) in pairs.enumerate() {
            for bin in 0..BINS {
                let change = u16::from(entering.0[bin]).wrapping_sub(leaving.0[bin].into());
                window.0[bin] = window.0[bin].wrapping_add(change);
            }
            pick(first, &window);
        }
    }
}

#[inline(always)]
pub fn filter_bytes<S: Simd, K: Word>(
    simd: S,
    window: &Columns,
    sides: &[usize],
    codec: &Codec<K>,
    bits: &[K],
    rank: usize,
    results: &mut [K],
) {
    assert!(size_of::<K>() == 1);
    let lowest: i64 = K::MIN.into();
    let bins: Vec<u8> =
        bits.iter().map(|&bits| (codec.encode(bits).into() - lowest) as u8).collect();
    let mut histograms = Histograms::new(window, &bins);
    for step in window.rows.walk(sides) {
        histograms.follow(simd, &step);
        let results = &mut results[step.corner..];
        histograms.for_each_window(
            #[inline(always)]
            |column, counts| {
                results[column] = codec.decode(K::truncate(counts.bin_of(rank) as i64 + lowest));
            },
        );
    }
}

#[inline(always)]
pub fn filter_ranks<S: Simd, K: Word>(
    simd: S,
    window: &Columns,
    sides: &[usize],
    block: &Ranked<'_, K>,
    results: &mut [K],
) {
    let &Ranked { ranks, sorted, present, wanted } = block;
    assert!(window.block_width <= MOST_COLUMNS && window.width < MOST_COLUMNS);
    let words_per_bin = ranks.len().div_ceil(MOST_RANKS).next_power_of_two();
    let shift = 6 + words_per_bin.ilog2();
    let bin =
        |&rank: &u32| if rank < present as u32 { (rank >> shift) as u8 } else { MISSING_BIN as u8 };
    let bins: Vec<u8> = ranks.iter().map(bin).collect();
    let mut column_of = vec![0u8; BINS << shift];
    for row in ranks.chunks(window.block_width) {
        row.iter().enumerate().for_each(|(column, &rank)| column_of[rank as usize] = column as u8);
    }
    let mut is_in_rows = vec![0u64; BINS * words_per_bin];
    let mut histograms = Histograms::new(window, &bins);
    let mut wanted = WantedRank::new(wanted);
    let cells = window.rows.len() * window.width;
    // The bin of each window of a row, and the rank in it. Picking them apart lets both loops overlap.
    let mut found = [(0u8, 0u16); MOST_COLUMNS];
    for step in window.rows.walk(sides) {
        for start in step.leaving.places().chain(step.entering.places()) {
            for &rank in &ranks[start..][..window.block_width] {
                is_in_rows[rank as usize / 64] ^= 1 << (rank % 64);
            }
        }
        histograms.follow(simd, &step);
        histograms.for_each_window(
            #[inline(always)]
            |column, counts| {
                let count =
                    if present == ranks.len() { cells } else { counts.0[MISSING_BIN - 1].into() };
                found[column] = wanted.among(count).map_or((MISSING_BIN as u8, 0), |rank| {
                    let bin = counts.bin_of(rank);
                    let below = if bin == 0 { 0 } else { counts.0[bin - 1] };
                    (bin as u8, rank as u16 - below)
                });
            },
        );
        let results = &mut results[step.corner..][..window.block_width + 1 - window.width];
        for (first, (result, &(bin, rank))) in results.iter_mut().zip(&found).enumerate() {
            let mut rest = usize::from(rank);
            // A window that lacks the wanted rank has a missing element, so the last of all is one.
            let mut picked = sorted.len() - 1;
            for word in usize::from(bin) * words_per_bin..(usize::from(bin) + 1) * words_per_bin {
                let columns = u8x64::from_slice(simd, &column_of[64 * word..][..64]) - first as u8;
                let members = columns.simd_lt(window.width as u8).to_bitmask() & is_in_rows[word];
                if rest < members.count_ones() as usize {
                    picked = 64 * word + nth_set_bit(members, rest) as usize;
                    break;
                }
                rest -= members.count_ones() as usize;
            }
            *result = sorted[picked];
        }
    }
}
