//! Choosing the shape of a sweep's tiles: the quickest that fits.

use nthdim_core::Shape;
use nthdim_core::op::Op;

use super::cost::{Cost, Meter};
use super::follow::following;
use super::grain::coarsen;
use super::{Action, Keep, Outlet, Sink, Tiled, Tiles};
use crate::{Cut, Cuts, Grid, Region, Span};

/// The search starts from tiles of about this many elements.
const FIRST_TILE: usize = 128 << 10;
/// Each doubling of a tile's memory beyond what the caches hold slows it by a little.
const CACHED_BYTES: f64 = 8e6;
const SLOWING: f64 = 0.03;
/// A larger tile has to save this share of the time.
const WORTH_GROWING: f64 = 0.01;

/// A grid, the time and the bytes read for all its tiles, and the memory for one.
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

pub struct Tiler<'a> {
    tiles: &'a Tiles<'a>,
    sinks: &'a [Sink],
    outlet: Option<&'a Outlet>,
    domain: &'a [usize],
    /// For each axis, the cuts that it can have, from the finest up.
    ladders: Vec<Vec<Cut>>,
    /// The rungs at which no block of a source is read twice.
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

impl<'a> Tiler<'a> {
    /// For a domain that is not empty.
    pub fn new(
        tiles: &'a Tiles<'a>,
        sinks: &'a [Sink],
        outlet: Option<&'a Outlet>,
        domain: &'a [usize],
    ) -> Self {
        let (grains, mut grain) = (&tiles.grains, Cuts::from_elem(Cut::every(1), domain.len()));
        for (follows, slot) in sinks.iter().flat_map(|sink| &sink.inputs).zip(&tiles.plan.results) {
            coarsen(&mut grain, follows, &grains[slot.step]);
        }
        let mut units = Cuts::from_elem(Cut::every(1), domain.len());
        if let Some((sink, outlet)) =
            sinks.iter().find(|sink| sink.keep == Keep::Outlet).zip(outlet)
        {
            coarsen(&mut units, &sink.result, &outlet.cuts);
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
        Self { tiles, sinks, outlet, domain, ladders, natural }
    }

    /// The cost of one tile.
    pub fn measure(&self, tile: &Region) -> Cost {
        let (mut meter, mut cost) = (Meter::new(self.tiles), Cost::default());
        let mut results = self.tiles.plan.results.iter();
        for sink in self.sinks {
            let input = |(follows, &slot): (&super::Follows, _)| {
                let region = following(follows, self.tiles.shape(slot), tile);
                meter.measure(slot, &region, &mut cost);
                (self.tiles.plan.output(slot).dtype, region.size())
            };
            let inputs: Vec<_> = sink.inputs.iter().zip(&mut results).map(input).collect();
            sink.measure(tile, &inputs, self.outlet, &mut cost);
        }
        cost
    }

    fn is_product(&self) -> bool {
        self.sinks
            .iter()
            .any(|sink| matches!(sink.action, Action::Barrier(Tiled::Fold(Op::Linalg(_)))))
    }

    /// Judges a grid by a few tiles along its diagonal; or by one off it for a matrix product, since
    /// in `m @ m.T` those on it read less.
    fn rate(&self, rungs: &[usize]) -> Tiling {
        let cuts = self.ladders.iter().zip(rungs).map(|(ladder, &rung)| ladder[rung]).collect();
        let grid = Grid { shape: self.domain.into(), cuts };
        let (counts, mut cost, mut covered) = (grid.counts(), Cost::default(), 0.0);
        let places = [|_| 0, |count: usize| 1.min(count - 1), |count| count / 2, |count| count - 1];
        let mut places =
            places.map(|at| counts.iter().map(|&count| at(count)).collect::<Shape>()).to_vec();
        places.dedup();
        if self.is_product() {
            let apart = |(axis, &count): (usize, &usize)| (axis % 2).min(count - 1);
            places = vec![counts.iter().enumerate().map(apart).collect()];
        }
        for tile in places.iter().map(|place| grid.tile_at(place)) {
            let own = self.measure(&tile);
            (cost.time, cost.read) = (cost.time + own.time, cost.read + own.read);
            (cost.memory, cost.scratch) =
                (cost.memory.max(own.memory), cost.scratch.max(own.scratch));
            covered += tile.size() as f64;
        }
        if grid.cuts.iter().any(|cut| cut.lead > 0) {
            // All of those may have been cut short on some axis.
            let full = grid.cuts.iter().map(|cut| Span::between(0, cut.side)).collect();
            cost.memory = cost.memory.max(self.measure(&full).memory);
        }
        let scale = Region::whole(self.domain).size() as f64 / covered;
        let slowing = 1.0 + SLOWING * (cost.memory as f64 / CACHED_BYTES).max(1.0).log2();
        Tiling {
            grid,
            cost: Cost { time: cost.time * scale * slowing, read: cost.read * scale, ..cost },
        }
    }

    /// The grids that differ from `rungs` on one axis, by one of these numbers of rungs.
    fn moves(&self, rungs: &Shape, steps: &[isize]) -> Vec<(Shape, Tiling)> {
        let mut moves = Vec::<(Shape, Tiling)>::new();
        for (axis, &step) in
            (0..rungs.len()).rev().flat_map(|axis| steps.iter().map(move |s| (axis, s)))
        {
            let mut moved = rungs.clone();
            moved[axis] = rungs[axis].saturating_add_signed(step).min(self.ladders[axis].len() - 1);
            if moved != *rungs && moves.last().is_none_or(|last| last.0 != moved) {
                moves.push((moved.clone(), self.rate(&moved)));
            }
        }
        moves
    }

    /// The quickest grid whose tiles fit in `room`, or else the one with the smallest tiles.
    pub fn search(&self, room: usize) -> Tiling {
        let mut rungs = self.natural.clone();
        for axis in (0..rungs.len()).rev() {
            let size = |rungs: &Shape| {
                self.ladders.iter().zip(rungs).map(|(l, &r)| l[r].side).product::<usize>()
            };
            while rungs[axis] + 1 < self.ladders[axis].len()
                && size(&rungs) < FIRST_TILE.min(room / 64)
            {
                rungs[axis] += 1;
            }
        }
        let mut found = vec![self.search_from(rungs, room)];
        if self.is_product() {
            // With the result whole, each operand is read once. No small step leads there.
            let mut rungs: Shape = self.ladders.iter().map(|ladder| ladder.len() - 1).collect();
            let depth = rungs.len() - 1;
            rungs[depth] =
                self.ladders[depth].partition_point(|cut| cut.side < 64).min(rungs[depth]);
            found.push(self.search_from(rungs, room));
        }
        let merit = |x: &Tiling| (x.memory().max(room), x.cost.time as u64);
        found.into_iter().min_by_key(merit).expect("there is a first")
    }

    fn search_from(&self, mut rungs: Shape, room: usize) -> Tiling {
        let mut best = self.rate(&rungs);
        let quickest =
            |a: &(Shape, Tiling), b: &(Shape, Tiling)| a.1.cost.time.total_cmp(&b.1.cost.time);
        while best.memory() > room {
            let steps: &[isize] = if best.memory() / 4 > room { &[-2] } else { &[-1, -2] };
            // Of equally quick ones the first axes are cut, which keeps rows whole.
            let moves = self.moves(&rungs, steps).into_iter().rev();
            let (smaller, others): (Vec<_>, Vec<_>) =
                moves.partition(|x| x.1.memory() < best.memory());
            let moves = if smaller.is_empty() { others } else { smaller };
            let Some(next) = moves.into_iter().min_by(quickest) else { return best };
            (rungs, best) = next;
        }
        loop {
            let moves = self.moves(&rungs, &[1, 2]).into_iter();
            let is_better = |x: &(Shape, Tiling)| {
                x.1.memory() <= room && x.1.cost.time < best.cost.time * (1.0 - WORTH_GROWING)
            };
            let Some(next) = moves.filter(is_better).min_by(quickest) else { return best };
            (rungs, best) = next;
        }
    }
}
