//! The part of an array that a part of its reshaped form comes from.
//!
//! The axes before and after fall into groups with equal products. Within a group, a region is covered
//! by one run of the flat index.

use std::ops::Range;

use nthdim_core::{Layout, Result, Shape, Strides};
use smallvec::SmallVec;

use crate::{Cut, Cuts, Region, Span};

/// A part is read by itself, to leave out what lies between it and the next, if that is at least this long.
const WORTH_SKIPPING: usize = 1 << 12;

struct Group {
    from: Range<usize>,
    to: Range<usize>,
}

/// Both shapes have the same size, which is not zero.
fn groups(from: &[usize], to: &[usize]) -> SmallVec<[Group; 4]> {
    let (mut groups, mut i, mut j) = (SmallVec::new(), 0, 0);
    while i < from.len() || j < to.len() {
        let start = (i, j);
        if from.get(i) == Some(&1) {
            i += 1;
        } else if to.get(j) == Some(&1) {
            j += 1;
        } else {
            let (mut before, mut after) = (from[i], to[j]);
            (i, j) = (i + 1, j + 1);
            while before != after {
                if before < after {
                    (before, i) = (before * from[i], i + 1);
                } else {
                    (after, j) = (after * to[j], j + 1);
                }
            }
        }
        groups.push(Group { from: start.0..i, to: start.1..j });
    }
    groups
}

impl Group {
    fn is_unchanged(&self) -> bool {
        (self.from.len(), self.to.len()) == (1, 1)
    }

    /// The flat indices of the first and the last element of `region`.
    fn ends(&self, to: &[usize], region: &Region) -> (usize, usize) {
        self.to.clone().fold((0, 0), |(first, last), axis| {
            (first * to[axis] + region[axis].start, last * to[axis] + region[axis].end() - 1)
        })
    }

    /// The length of the shortest run that holds whole cells of `cuts`.
    fn run(&self, from: &[usize], cuts: &[Cut]) -> usize {
        let side = |axis: usize| cuts.get(axis).map_or(1, |cut| cut.side.min(from[axis]));
        let thick = self.from.clone().find(|&axis| side(axis) > 1);
        thick.map_or(1, |axis| side(axis) * from[axis + 1..self.from.end].iter().product::<usize>())
    }

    /// The first axis of the input on which those two differ, and the elements in one step along it.
    fn fork(&self, from: &[usize], (first, last): (usize, usize)) -> Option<(usize, usize)> {
        let unit = |axis: usize| (axis, from[axis + 1..self.from.end].iter().product::<usize>());
        self.from.clone().map(unit).find(|(_, unit)| first / unit != last / unit)
    }
}

/// The smallest region of the input that has, in each group, one run that covers `region`.
pub fn source(from: &[usize], to: &[usize], region: &Region) -> Region {
    let mut spans = Region::whole(from);
    for group in groups(from, to) {
        if group.is_unchanged() {
            spans[group.from.start] = region[group.to.start];
            continue;
        }
        let (first, last) = group.ends(to, region);
        for axis in group.from.clone() {
            let unit: usize = from[axis + 1..group.from.end].iter().product();
            let at = |index: usize| index / unit % from[axis];
            spans[axis] = Span::between(at(first), at(last) + 1);
            if spans[axis].len > 1 {
                break;
            }
        }
    }
    spans
}

/// Where `region` of the reshaped array lies in a contiguous copy of its [`source`].
pub fn reshaped_part(from: &[usize], to: &[usize], region: &Region) -> Result<Layout> {
    let source = source(from, to, region);
    let copy = Layout::contiguous(&source.shape())?;
    let (mut strides, mut offset) = (Strides::from_elem(0, to.len()), 0);
    for group in groups(from, to).into_iter().filter(|group| !group.from.is_empty()) {
        let mut stride = copy.strides()[group.from.end - 1];
        if group.is_unchanged() {
            strides[group.to.start] = stride;
            continue;
        }
        let skipped =
            group.from.clone().fold(0, |flat, axis| flat * from[axis] + source[axis].start);
        offset += (group.ends(to, region).0 - skipped) * stride as usize;
        for axis in group.to.rev() {
            strides[axis] = stride * region[axis].step as isize;
            stride *= to[axis] as isize;
        }
    }
    Layout::new(&region.shape(), &strides, offset)
}

/// Parts of `region` whose sources are together much smaller than its own, if it has such. The input
/// is read in cells of `cuts`.
pub fn parts(
    (from, cuts): (&[usize], &[Cut]),
    to: &[usize],
    region: &Region,
) -> Option<Vec<Region>> {
    let source = source(from, to, region);
    let surplus = source.size() - region.size();
    if surplus < WORTH_SKIPPING.max(region.size() / 4) {
        return None;
    }
    groups(from, to).into_iter().filter(|group| !group.is_unchanged()).find_map(|group| {
        let axis = group.to.clone().find(|&axis| region[axis].len > 1)?;
        let (span, ends) = (region[axis], group.ends(to, region));
        let inner: usize = to[axis + 1..group.to.end].iter().product();
        let taken: usize = region[axis + 1..group.to.end].iter().map(|span| span.len).product();
        if taken < inner * span.step {
            // Positions that begin in one cell stay together.
            let covered: usize = source[group.from.clone()].iter().map(|span| span.len).product();
            let across = source.size() / covered;
            let cell = group.run(from, cuts).max(WORTH_SKIPPING / across);
            let (mut rest, mut parts) = (span, Vec::new());
            while rest.len > 0 {
                let flat = ends.0 + (rest.start - span.start) * inner;
                let end = rest.start + (cell - flat % cell).div_ceil(inner);
                parts.push(region.with(axis, rest.clipped(0, end)));
                rest = rest.clipped(end, usize::MAX);
            }
            if parts.len() > 1 {
                return Some(parts);
            }
        }
        // The ragged ends of the run come apart from the whole rows between them.
        let (run, covered) =
            (ends.1 + 1 - ends.0, source[group.from.clone()].iter().map(|span| span.len));
        let (_, unit) =
            group.fork(from, ends).filter(|_| covered.product::<usize>() - run > run / 4)?;
        let edges = [ends.0.next_multiple_of(unit), (ends.1 + 1) / unit * unit];
        let [low, high] = edges.map(|edge| span.start + (edge - ends.0) / inner);
        let edges = [span.start, low, low + 1, high, high + 1, span.end()];
        let edges = if unit.is_multiple_of(inner) {
            &[span.start, low, high, span.end()]
        } else {
            &edges[..]
        };
        let mut edges = Shape::from_slice(edges);
        edges.sort_unstable();
        let spans = edges.windows(2).map(|pair| span.clipped(pair[0], pair[1]));
        let parts: Vec<_> =
            spans.filter(|span| span.len > 0).map(|s| region.with(axis, s)).collect();
        (parts.len() > 1).then_some(parts)
    })
}

/// Cuts of the reshaped array whose cells hold whole cells of `cuts`, as far as that is possible.
pub fn grain(from: &[usize], to: &[usize], cuts: &[Cut]) -> Cuts {
    let mut grain = Cuts::from_elem(Cut::every(1), to.len());
    for group in groups(from, to) {
        if group.is_unchanged() {
            grain[group.to.start] = cuts[group.from.start];
            continue;
        }
        let mut run = group.run(from, cuts);
        for axis in group.to.rev() {
            grain[axis] = Cut::every(run.min(to[axis]));
            run = run.div_ceil(to[axis]);
        }
    }
    grain
}
