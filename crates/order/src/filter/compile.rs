//! Builds the selection network for a tile of windows, in which neighbours share most of their work.
//!
//! The cells that all windows of a tile have in common are sorted once. Of those, the lowest and the
//! highest cannot have the wanted rank whatever the other cells hold, and are dropped. The tile is then
//! halved, and each half merges in the further cells that its own windows share, until one window with
//! one candidate is left. This follows Adams (2021) and Sugy (2025), for windows of any shape.

use std::collections::HashMap;

use super::program::{Comparator, Network, Stage, Transfer};

/// The number of a vector that the network loads or computes. Each is written once.
type Wire = usize;

#[derive(Clone, Copy)]
enum Step {
    Load { cell: usize, to: Wire },
    Compare { inputs: [Wire; 2], low: Wire, high: Wire },
    Store { corner: usize, from: Wire },
}

/// The elements seen so far that may still be the result of a window.
#[derive(Clone, Default)]
struct Candidates {
    sorted: Vec<Wire>,
    /// The rank of the result among these and the unseen cells.
    rank: usize,
    unseen: usize,
}

struct Builder<'a> {
    /// The offsets of a window's cells, ascending.
    window: &'a [usize],
    /// The strides of the box that the tile's windows cover, from the outermost axis on.
    strides: &'a [usize],
    steps: Vec<Step>,
    wires: usize,
    sorted: HashMap<Vec<usize>, Vec<Wire>>,
}

/// The network that gives the element of `rank` in each window of a `tile`, whose sides are powers of
/// two. `window` has the ascending offsets of a window's cells, in a row-major box with these `strides`.
pub fn compile_network(
    window: &[usize],
    strides: &[usize],
    tile: &[usize],
    rank: usize,
) -> Network {
    let mut builder =
        Builder { window, strides, steps: Vec::new(), wires: 0, sorted: HashMap::new() };
    let nothing_seen = Candidates { sorted: Vec::new(), rank, unseen: window.len() };
    builder.select(0, tile, &[], &nothing_seen);
    allocate(&builder.steps, builder.wires)
}

impl Builder<'_> {
    fn wire(&mut self) -> Wire {
        self.wires += 1;
        self.wires - 1
    }

    /// The axis that a tile is halved along, unless it is one window.
    fn longest_axis(tile: &[usize]) -> Option<usize> {
        (0..tile.len()).rev().max_by_key(|&axis| tile[axis]).filter(|&axis| tile[axis] > 1)
    }

    /// The cells that are in every window of the tile at offset 0, ascending.
    fn common_cells(&self, tile: &[usize]) -> Vec<usize> {
        let Some(axis) = Self::longest_axis(tile) else { return self.window.to_vec() };
        let mut half = tile.to_vec();
        half[axis] /= 2;
        let cells = self.common_cells(&half);
        let shift = half[axis] * self.strides[axis];
        let is_in_both =
            |&cell: &usize| cell >= shift && cells.binary_search(&(cell - shift)).is_ok();
        cells.iter().copied().filter(is_in_both).collect()
    }

    /// Finishes the windows of the tile at `corner`, given the `candidates` among the cells `seen`.
    fn select(&mut self, corner: usize, tile: &[usize], seen: &[usize], candidates: &Candidates) {
        let common: Vec<usize> = self.common_cells(tile).iter().map(|cell| corner + cell).collect();
        let new: Vec<usize> =
            common.iter().copied().filter(|cell| seen.binary_search(cell).is_err()).collect();
        let sorted = self.sort(&new);
        let candidates = self.admit(candidates, &sorted);
        let Some(axis) = Self::longest_axis(tile) else {
            return self.steps.push(Step::Store { corner, from: candidates.sorted[0] });
        };
        let mut half = tile.to_vec();
        half[axis] /= 2;
        for corner in [corner, corner + half[axis] * self.strides[axis]] {
            self.select(corner, &half, &common, &candidates);
        }
    }

    /// The candidates once the sorted wires `new` have been seen too.
    fn admit(&mut self, candidates: &Candidates, new: &[Wire]) -> Candidates {
        // An element is too low if it stays below the rank even with all the others before it.
        let trim = |sorted: &[Wire], rank: usize, others: usize| {
            let first = rank.saturating_sub(others);
            (sorted[first..sorted.len().min(rank + 1)].to_vec(), rank - first)
        };
        let unseen = candidates.unseen - new.len();
        let (new, rank) = trim(new, candidates.rank, unseen + candidates.sorted.len());
        let (sorted, rank) = trim(&self.merge(&candidates.sorted, &new), rank, unseen);
        Candidates { sorted, rank, unseen }
    }

    /// The elements in these ascending cells, in order. Each set of cells is sorted only once.
    fn sort(&mut self, cells: &[usize]) -> Vec<Wire> {
        if let Some(sorted) = self.sorted.get(cells) {
            return sorted.clone();
        }
        let sorted = match *cells {
            [] => Vec::new(),
            [cell] => {
                let to = self.wire();
                self.steps.push(Step::Load { cell, to });
                vec![to]
            }
            [first, .., last] => {
                let stride = *self
                    .strides
                    .iter()
                    .find(|&&stride| first / stride != last / stride)
                    .expect("the last stride is 1");
                let middle = if stride == 1 {
                    // Loads that follow each other make for fewer and longer stages.
                    cells.iter().for_each(|&cell| drop(self.sort(&[cell])));
                    cells.len() / 2
                } else {
                    self.aligned_split(cells, stride)
                };
                let lower = self.sort(&cells[..middle]);
                let upper = self.sort(&cells[middle..]);
                self.merge(&lower, &upper)
            }
        };
        self.sorted.insert(cells.to_vec(), sorted.clone());
        sorted
    }

    /// Where to split cells that span several positions of the axis with this stride. The cut falls on a
    /// multiple of the highest power of two, so that overlapping sets come to have parts in common.
    fn aligned_split(&self, cells: &[usize], stride: usize) -> usize {
        let outer =
            self.strides.iter().copied().rfind(|&outer| outer > stride).unwrap_or(usize::MAX);
        // The rows that a half tile adds begin one before a multiple of its side.
        let position = |cell: usize| cell % outer / stride + 1;
        let last = position(cells[cells.len() - 1]);
        let bit = (position(cells[0]) ^ last).ilog2();
        cells.partition_point(|&cell| position(cell) < last >> bit << bit)
    }

    /// Batcher's odd-even merge, for lists of any length.
    fn merge(&mut self, first: &[Wire], second: &[Wire]) -> Vec<Wire> {
        match (first, second) {
            ([], only) | (only, []) => return only.to_vec(),
            (&[first], &[second]) => return self.compare(first, second).into(),
            _ => {}
        }
        let [even, odd] = [0, 1].map(|parity| {
            let half = |list: &[Wire]| Vec::from_iter(list.iter().copied().skip(parity).step_by(2));
            self.merge(&half(first), &half(second))
        });
        let mut merged = vec![even[0]];
        for index in 0..odd.len().max(even.len() - 1) {
            match (odd.get(index), even.get(index + 1)) {
                (Some(&odd), Some(&even)) => merged.extend(self.compare(odd, even)),
                (odd, even) => merged.extend(odd.or(even)),
            }
        }
        merged
    }

    fn compare(&mut self, first: Wire, second: Wire) -> [Wire; 2] {
        let low = self.wire();
        let high = self.wire();
        self.steps.push(Step::Compare { inputs: [first, second], low, high });
        [low, high]
    }
}

/// Drops the steps that no result depends on, and gives each wire a slot for as long as it is needed.
fn allocate(steps: &[Step], wires: usize) -> Network {
    /// The slot for outputs that nothing reads.
    const UNREAD: u16 = 0;
    // Going backwards, a wire takes a slot at its last use, and frees it where it is written.
    let mut slot_of = vec![UNREAD; wires];
    let mut free = Vec::new();
    let mut network = Network { slots: 1, ..Network::default() };
    let mut stages = vec![Stage::default()];
    for &step in steps.iter().rev() {
        let written = match step {
            Step::Load { to, .. } => [slot_of[to], UNREAD],
            Step::Compare { low, high, .. } => [slot_of[low], slot_of[high]],
            Step::Store { .. } => [UNREAD; 2],
        };
        free.extend(written.into_iter().filter(|&slot| slot != UNREAD));
        let mut read = |wire: Wire| {
            if slot_of[wire] == UNREAD {
                slot_of[wire] = free.pop().unwrap_or_else(|| {
                    network.slots += 1;
                    u16::try_from(network.slots - 1).expect("the window is small")
                });
            }
            slot_of[wire]
        };
        let stage = stages.len() - 1;
        match step {
            Step::Store { corner, from } => {
                network.stores.push(Transfer { slot: read(from).into(), offset: corner as u32 });
                match &mut stages[stage] {
                    Stage { loads: 0, comparators: 0, stores } => *stores += 1,
                    _ => stages.push(Stage { stores: 1, ..Stage::default() }),
                }
            }
            _ if written == [UNREAD; 2] => {}
            Step::Compare { inputs, .. } => {
                let [low, high] = written;
                network.comparators.push(Comparator { inputs: inputs.map(read), low, high });
                match &mut stages[stage] {
                    Stage { loads: 0, comparators, .. } => *comparators += 1,
                    _ => stages.push(Stage { comparators: 1, ..Stage::default() }),
                }
            }
            Step::Load { cell, .. } => {
                network.loads.push(Transfer { slot: written[0].into(), offset: cell as u32 });
                stages[stage].loads += 1;
            }
        }
    }
    network.loads.reverse();
    network.comparators.reverse();
    network.stores.reverse();
    let mut end = Stage::default();
    for counts in stages.iter().rev() {
        end.loads += counts.loads;
        end.comparators += counts.comparators;
        end.stores += counts.stores;
        network.stages.push(end);
    }
    network
}
