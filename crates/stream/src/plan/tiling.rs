//! Choosing the shape of a sweep's tiles: the quickest that fits.
//!
//! Each axis has a ladder of possible cuts, from the finest up. The search starts at the grain of the
//! inputs, steps down the ladders until a tile fits, and then steps up while that saves time.

use nthdim_core::op::access::InputAccess;
use nthdim_core::op::{Input, Output};
use nthdim_core::{Cut, Cuts, Grid, Region, Shape, Span};
use nthdim_cpu::Fold;
use nthdim_graph::Slot;

use super::cost::{Cost, Meter};
use super::grain::coarsen;
use super::{Placement, Sink, TargetChunks, TilePlan};
use crate::tile_op::Barrier;

/// The search starts from tiles of about this many elements, which fit a core's own cache.
const FIRST_TILE: usize = 128 << 10;
/// A first tile has no more elements than the room has bytes, divided by this.
const FIRST_TILE_SHARE: usize = 64;
/// About what the caches hold for one core.
const CACHED_BYTES: f64 = 8e6;
/// Each doubling of a tile's memory beyond that is taken to slow it by this share.
const SLOWING: f64 = 0.03;
/// A larger tile has to save this share of the time.
const WORTH_GROWING: f64 = 0.01;
/// A grid that reads this many times as much as one huge tile is compared with one of whole lanes.
const REREADING: f64 = 1.2;
/// A matrix product is slow on slices of its inner axis that are thinner than this.
const THINNEST_PRODUCT: usize = 64;

/// A grid, with the time and the bytes read for all its tiles, and the memory for one.
#[derive(Clone, Debug)]
pub struct Tiling {
    pub grid: Grid,
    pub cost: Cost,
}

impl Tiling {
    /// The memory for one tile on one thread.
    pub fn memory(&self) -> usize {
        self.cost.memory.saturating_add(self.cost.scratch)
    }
}

/// A tiling, and the rung of each ladder that gives it.
struct Candidate {
    rungs: Shape,
    tiling: Tiling,
}

pub struct Tiler<'a> {
    tiles: &'a TilePlan<'a>,
    sinks: &'a [Sink],
    target: Option<&'a TargetChunks>,
    domain: &'a [usize],
    /// For each axis, the cuts that it can have, from the finest up.
    ladders: Vec<Vec<Cut>>,
    /// The rungs at which no block of an input is read twice.
    natural: Shape,
}

/// 1, 2, 3, 4, 6, 8, 12 and so on, up to `most`.
fn factors(most: usize) -> impl Iterator<Item = usize> {
    let next = |&n: &usize| Some(if n.is_power_of_two() { n + n.div_ceil(2) } else { n + n / 3 });
    std::iter::successors(Some(1), next).take_while(move |&n| n <= most)
}

/// Cuts of an axis into multiples of `unit`: even parts of a cell of `grain`, and even groups of such.
fn ladder(len: usize, unit: Cut, grain: Cut) -> Vec<Cut> {
    let cell = grain.side.min(len).next_multiple_of(unit.side);
    let cells = len.div_ceil(cell);
    let finer = factors(cell).map(|parts| cell.div_ceil(parts).next_multiple_of(unit.side));
    let coarser = factors(cells).map(|group| cells.div_ceil(cells.div_ceil(group)) * cell);
    let sides = finer.chain(coarser).chain([unit.side]).filter(|&side| side < len);
    let mut sides: Vec<_> = sides.collect();
    sides.sort_unstable();
    sides.dedup();
    let lead = |side: usize| if unit.side > 1 { unit.lead } else { grain.lead % side };
    sides.into_iter().map(|side| Cut { side, lead: lead(side) }).chain([Cut::every(len)]).collect()
}

fn quickest(candidates: impl IntoIterator<Item = Candidate>) -> Option<Candidate> {
    candidates.into_iter().min_by(|a, b| a.tiling.cost.time.total_cmp(&b.tiling.cost.time))
}

impl<'a> Tiler<'a> {
    /// For a domain that is not empty.
    pub fn new(
        tiles: &'a TilePlan<'a>,
        sinks: &'a [Sink],
        target: Option<&'a TargetChunks>,
        domain: &'a [usize],
    ) -> Self {
        let mut grain = Cuts::from_elem(Cut::every(1), domain.len());
        for (access, &slot) in sinks.iter().flat_map(|sink| &sink.inputs).zip(&tiles.plan.results) {
            coarsen(&mut grain, access, tiles.grain(slot));
        }
        let mut units = Cuts::from_elem(Cut::every(1), domain.len());
        let saved = sinks.iter().find(|sink| sink.placement == Placement::Store);
        if let Some((sink, target)) = saved.zip(target) {
            coarsen(&mut units, &sink.result, &target.cuts);
        }
        let ladder = |axis: usize| match sinks.iter().all(|sink| sink.cuts_along(axis)) {
            true => ladder(domain[axis], units[axis], grain[axis]),
            false => vec![Cut::every(domain[axis])],
        };
        let ladders: Vec<_> = (0..domain.len()).map(ladder).collect();
        let rung = |(ladder, grain): (&Vec<Cut>, &Cut)| {
            ladder.partition_point(|cut| cut.side < grain.side).min(ladder.len() - 1)
        };
        let natural = ladders.iter().zip(&grain).map(rung).collect();
        Self { tiles, sinks, target, domain, ladders, natural }
    }

    /// The cost of one tile.
    pub fn measure(&self, tile: &Region) -> Cost {
        let mut meter = Meter::new(self.tiles);
        let accesses = self.sinks.iter().flat_map(|sink| &sink.inputs);
        let request = |(access, &slot): (&InputAccess, &Slot)| {
            (slot, access.region(self.tiles.shape(slot), tile))
        };
        let requests: Vec<_> = accesses.zip(&self.tiles.plan.results).map(request).collect();
        let mut cost = meter.share(requests.iter().cloned());
        let mut requests = requests.iter();
        for sink in self.sinks {
            let input = |&(slot, ref region): &(Slot, Region)| {
                cost.add(meter.measure(slot, region), 1.0);
                Output::new(self.tiles.plan.output(slot).dtype, region.shape())
            };
            let inputs: Vec<Output> =
                requests.by_ref().take(sink.inputs.len()).map(input).collect();
            let inputs: Vec<Input<'_>> = inputs.iter().map(Input::from).collect();
            sink.measure(tile, &inputs, self.target, &mut cost);
        }
        cost
    }

    fn is_product(&self) -> bool {
        self.sinks.iter().any(|sink| matches!(sink.barrier, Some(Barrier::Fold(Fold::Matmul))))
    }

    fn cuts(&self, rungs: &[usize]) -> Cuts {
        self.ladders.iter().zip(rungs).map(|(ladder, &rung)| ladder[rung]).collect()
    }

    /// The tiles that stand for all those of `grid`: a few along its diagonal. For a matrix product it
    /// is one beside the diagonal, since in `m @ m.T` those on it read less.
    fn typical_tiles(&self, grid: &Grid) -> Vec<Region> {
        let counts = grid.counts();
        if self.is_product() {
            let beside = |(axis, &count): (usize, &usize)| (axis % 2).min(count - 1);
            return vec![grid.tile_at(&counts.iter().enumerate().map(beside).collect::<Shape>())];
        }
        let places = [|_| 0, |count: usize| 1.min(count - 1), |count| count / 2, |count| count - 1];
        let tile = |at: fn(usize) -> usize| {
            grid.tile_at(&counts.iter().copied().map(at).collect::<Shape>())
        };
        let mut tiles = places.map(tile).to_vec();
        tiles.dedup();
        tiles
    }

    fn rate(&self, rungs: Shape) -> Candidate {
        let grid = Grid { shape: self.domain.into(), cuts: self.cuts(&rungs) };
        let mut cost = Cost::default();
        let mut covered = 0.0;
        for tile in self.typical_tiles(&grid) {
            let own = self.measure(&tile);
            cost.add(Cost { memory: 0, ..own }, 1.0);
            cost.memory = cost.memory.max(own.memory);
            covered += tile.size() as f64;
        }
        if grid.cuts.iter().any(|cut| cut.lead > 0) {
            // Each of those tiles may have been cut short on some axis.
            let full = grid.cuts.iter().map(|cut| Span::between(0, cut.side)).collect();
            cost.memory = cost.memory.max(self.measure(&full).memory);
        }
        let scale = Region::whole(self.domain).size() as f64 / covered;
        let slowing = 1.0 + SLOWING * (cost.memory as f64 / CACHED_BYTES).max(1.0).log2();
        cost.time *= scale * slowing;
        cost.read *= scale;
        Candidate { rungs, tiling: Tiling { grid, cost } }
    }

    /// The grids that differ from `rungs` on one axis, by one of these numbers of rungs. Those that
    /// differ on the last axis come first.
    fn neighbours(&self, rungs: &Shape, steps: &[isize]) -> Vec<Candidate> {
        let mut neighbours = Vec::<Candidate>::new();
        for axis in (0..rungs.len()).rev() {
            for &step in steps {
                let mut moved = rungs.clone();
                moved[axis] =
                    rungs[axis].saturating_add_signed(step).min(self.ladders[axis].len() - 1);
                if moved != *rungs && neighbours.last().is_none_or(|last| last.rungs != moved) {
                    neighbours.push(self.rate(moved));
                }
            }
        }
        neighbours
    }

    /// The quickest grid whose tiles fit in `room`, or else the one with the smallest tiles.
    pub fn search(&self, room: usize) -> Tiling {
        let mut rungs = self.natural.clone();
        let size = |rungs: &Shape| self.cuts(rungs).iter().map(|cut| cut.side).product::<usize>();
        let first_size = FIRST_TILE.min(room / FIRST_TILE_SHARE);
        for axis in (0..rungs.len()).rev() {
            while rungs[axis] + 1 < self.ladders[axis].len() && size(&rungs) < first_size {
                rungs[axis] += 1;
            }
        }
        let mut found = vec![self.search_from(rungs, room)];
        if self.is_product() {
            // With the result whole, each operand is read once. No small step leads there.
            let mut rungs: Shape = self.ladders.iter().map(|ladder| ladder.len() - 1).collect();
            let inner = rungs.len() - 1;
            let thinnest = self.ladders[inner].partition_point(|cut| cut.side < THINNEST_PRODUCT);
            rungs[inner] = thinnest.min(rungs[inner]);
            found.push(self.search_from(rungs, room));
        }
        if found[0].cost.read > REREADING * self.measure(&Region::whole(self.domain)).read {
            found.push(self.search_from(self.with_whole_lanes(), room));
        }
        let merit = |tiling: &Tiling| (tiling.memory().max(room), tiling.cost.time as u64);
        found.into_iter().min_by_key(merit).expect("there is a first")
    }

    /// The grain, left uncut along the axes where cutting it repeats much work.
    fn with_whole_lanes(&self) -> Shape {
        /// Leaving an axis whole has to save this share of the time.
        const WORTH_JOINING: f64 = 0.3;
        let mut best = self.rate(self.natural.clone());
        for (axis, ladder) in self.ladders.iter().enumerate() {
            let mut rungs = best.rungs.clone();
            rungs[axis] = ladder.len() - 1;
            let whole = self.rate(rungs);
            if whole.tiling.cost.time < best.tiling.cost.time * (1.0 - WORTH_JOINING) {
                best = whole;
            }
        }
        best.rungs
    }

    fn search_from(&self, rungs: Shape, room: usize) -> Tiling {
        let mut best = self.rate(rungs);
        while best.tiling.memory() > room {
            let is_far_too_large = best.tiling.memory() / 4 > room;
            let steps: &[isize] = if is_far_too_large { &[-2] } else { &[-1, -2] };
            // Of equally quick ones the first axes are cut, which keeps rows whole.
            let neighbours = self.neighbours(&best.rungs, steps).into_iter().rev();
            let (smaller, others): (Vec<_>, Vec<_>) =
                neighbours.partition(|other| other.tiling.memory() < best.tiling.memory());
            let Some(next) = quickest(smaller).or_else(|| quickest(others)) else {
                return best.tiling;
            };
            best = next;
        }
        loop {
            let to_beat = best.tiling.cost.time * (1.0 - WORTH_GROWING);
            let is_better =
                |x: &Candidate| x.tiling.memory() <= room && x.tiling.cost.time < to_beat;
            let larger = self.neighbours(&best.rungs, &[1, 2]).into_iter();
            let Some(next) = quickest(larger.filter(is_better)) else { return best.tiling };
            best = next;
        }
    }
}
