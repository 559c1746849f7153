//! The time and the memory that a tile takes.
//!
//! Time is counted in bytes that could be copied meanwhile. Memory is the sum of every buffer that the
//! tile needs, since freed ones stay resident for the next tile.

use std::collections::HashSet;

use nthdim_core::op::{BinOp, LinalgOp, MoveOp, Op, OrderOp};
use nthdim_core::{DType, Kind as DTypeKind, Rearrange};

use super::{Tiled, Tiles};
use crate::{Kind, Region, Slot, Span};

/// The time that it takes to start on any step.
const STEP: f64 = 20e3;
/// Of many parts, or many inputs of a concatenation, only so many are looked at.
const LOOKED_AT: usize = 6;
/// Kernels work on no more lanes than this at a time, over all threads.
const LANES_AT_ONCE: usize = 256;
const HUGE_PAGE: usize = 2 << 20;

#[derive(Clone, Copy, Debug, Default)]
pub struct Cost {
    pub time: f64,
    /// The bytes that are decoded or read from files.
    pub read: f64,
    pub memory: usize,
    /// What each thread needs besides, while it decodes a block.
    pub scratch: usize,
}

impl Cost {
    /// Counts a buffer, which is rounded up to huge pages if it is large.
    pub fn hold(&mut self, bytes: usize) {
        let rounding = if bytes >= HUGE_PAGE { HUGE_PAGE - 1 - (bytes - 1) % HUGE_PAGE } else { 0 };
        self.memory = self.memory.saturating_add(bytes).saturating_add(rounding);
    }

    /// Adds work that is done `times` over, and holds its memory meanwhile.
    fn add(&mut self, other: Self, times: f64) {
        (self.time, self.read) = (self.time + other.time * times, self.read + other.read * times);
        self.memory = self.memory.saturating_add(other.memory);
        self.scratch = self.scratch.max(other.scratch);
    }
}

pub fn bytes(elements: usize, dtype: DType) -> usize {
    elements.saturating_mul(dtype.size())
}

/// The bytes that `op` needs beside its inputs and results, for each element of the lanes in hand.
pub fn lane_scratch(op: &Op, dtype: DType) -> usize {
    let size = dtype.size();
    match op {
        Op::Order(_) if dtype.kind() == DTypeKind::Complex => 80,
        Op::Order(
            OrderOp::Sort { indices: false, .. } | OrderOp::Partition { indices: false, .. },
        ) => 2 * size,
        Op::Order(OrderOp::Nth { .. } | OrderOp::Quantile { .. }) => 3 * size,
        Op::Order(OrderOp::Search { .. } | OrderOp::IsIn { .. }) => 3 * size,
        Op::Order(OrderOp::Sort { .. } | OrderOp::Partition { .. } | OrderOp::TopK { .. }) => {
            16 + size
        }
        Op::Order(_) => 32 + size,
        Op::Linalg(LinalgOp::Matmul) | Op::Scan(_) | Op::Bin(_) => 8,
        Op::Linalg(_) => 6 * size.max(8),
        Op::Fourier(_) => 8 * size.max(4),
        _ => 0,
    }
}

/// The time and the scratch memory of `op` on inputs of these dtypes and regions.
fn effort(op: &Op, inputs: &[(DType, &Region)], lane: usize, results: usize) -> (f64, usize) {
    let Some(&(dtype, x)) = inputs.first() else { return (0.0, 0) };
    let in_hand = x.size().min(lane.saturating_mul(LANES_AT_ONCE));
    let lanes = in_hand.saturating_mul(lane_scratch(op, dtype));
    let each = |size: usize| {
        inputs.iter().map(|x| x.1.size().saturating_mul(size)).fold(0, usize::saturating_add)
    };
    let read = bytes(x.size(), dtype) as f64;
    match op {
        Op::Linalg(LinalgOp::Matmul) => {
            let depth = x.last().map_or(1, |span| span.len);
            // Half floats and mixed dtypes are converted first.
            let is_plain = dtype == inputs[1].0 && dtype.size() > 2;
            let converted =
                if is_plain { 0 } else { each(8).saturating_add(results.saturating_mul(8)) };
            (results as f64 * depth as f64 / 4.0, converted.saturating_add(each(dtype.size())))
        }
        Op::Order(OrderOp::Search { .. } | OrderOp::IsIn { .. })
        | Op::Bin(BinOp::Digitize { .. }) => {
            let tables = inputs.iter().map(|x| bytes(x.1.size(), x.0).saturating_mul(2));
            (8.0 * results as f64, tables.fold(results.saturating_mul(8), usize::saturating_add))
        }
        Op::Bin(_) => (4.0 * read, each(16)),
        Op::Linalg(_) | Op::Fourier(_) => {
            (8.0 * read, lanes.saturating_add(each(2 * dtype.size().max(8))))
        }
        Op::Order(OrderOp::Rolling { .. }) => {
            (24.0 * read, x.size().saturating_mul(lane_scratch(op, dtype)))
        }
        Op::Order(_) => (4.0 * read, lanes),
        Op::Scan(_) if dtype.size() == 2 => (read, results.saturating_mul(4)),
        Op::Move(MoveOp::Gather { .. } | MoveOp::GatherAlong { .. }) => {
            (results as f64 * 8.0, inputs[1..].iter().map(|x| x.1.size().saturating_mul(16)).sum())
        }
        _ => (0.0, 0),
    }
}

/// Adds up the cost of the regions that one tile needs.
pub struct Meter<'a> {
    tiles: &'a Tiles<'a>,
    remembered: HashSet<(usize, Region)>,
}

impl<'a> Meter<'a> {
    pub fn new(tiles: &'a Tiles<'a>) -> Self {
        Self { tiles, remembered: HashSet::new() }
    }

    /// Adds what it takes to have `region` of a result to `cost`.
    pub fn measure(&mut self, slot: Slot, region: &Region, cost: &mut Cost) {
        let (tiles, step) = (self.tiles, &self.tiles.plan.steps[slot.step]);
        if region.size() == 0 {
            return;
        }
        let size = bytes(region.size(), step.outputs[slot.index].dtype);
        if let Some(parts) = tiles.parts(slot, region) {
            let looked_at = parts.iter().step_by(parts.len().div_ceil(LOOKED_AT));
            let times = parts.len() as f64 / looked_at.len() as f64;
            // The buffers of one part serve the next.
            let mut most = 0;
            for part in looked_at {
                let mut own = Cost::default();
                Self::new(tiles).measure(slot, part, &mut own);
                most = most.max(own.memory);
                cost.add(Cost { memory: 0, ..own }, times);
            }
            cost.add(Cost { time: size as f64, memory: most, ..Cost::default() }, 1.0);
            return cost.hold(size);
        }
        cost.time += STEP;
        match &step.kind {
            Kind::Constant(_) | Kind::Memory(_) => {}
            Kind::Source(source) if source.blocks.weight == 0.0 => {}
            Kind::Source(source) => {
                if tiles.is_shared(slot.step)
                    && !self.remembered.insert((slot.step, region.clone()))
                {
                    return;
                }
                let (blocks, shape) = (&source.blocks, tiles.shape(slot));
                let count: f64 =
                    (0..shape.len()).map(|i| blocks.cuts[i].touched(region[i]) as f64).product();
                let block: f64 =
                    (0..shape.len()).map(|i| blocks.cuts[i].side.min(shape[i]) as f64).product();
                let read = count * (block * blocks.element_bytes as f64);
                let pieces = blocks
                    .pieces
                    .0
                    .iter()
                    .zip(region.iter())
                    .map(|(cut, &span)| cut.touched(span) as f64);
                let time = read * blocks.weight
                    + count * blocks.start
                    + pieces.product::<f64>() * blocks.pieces.1
                    + size as f64;
                cost.add(
                    Cost { time: time + blocks.call, read, memory: 0, scratch: blocks.scratch },
                    1.0,
                );
                (0..blocks.copies).for_each(|_| cost.hold(size));
            }
            Kind::Op(Op::Move(MoveOp::Concat { axis })) => {
                self.measure_joined(slot, *axis, region, cost)
            }
            _ => self.measure_work(slot, region, cost),
        }
    }

    /// Other tiles come from other inputs, which may need more memory.
    fn measure_joined(&mut self, slot: Slot, axis: usize, region: &Region, cost: &mut Cost) {
        let (tiles, inputs) = (self.tiles, &self.tiles.plan.steps[slot.step].inputs);
        let (input, part) = tiles.joined_part(slot.step, axis, region);
        let mut own = Cost::default();
        self.measure(input, &part, &mut own);
        let others = inputs.iter().step_by(inputs.len().div_ceil(LOOKED_AT));
        // A chain of concatenations would otherwise be measured a number of times that doubles.
        let is_joined = |x: &Slot| tiles.plan.steps[x.step].kind.is_concatenation();
        for &other in others.filter(|&x| *x != input && !is_joined(x)) {
            let (span, mut theirs) = (Span { start: 0, ..part[axis] }, Cost::default());
            let part = part.with(axis, span.clipped(0, tiles.shape(other)[axis]));
            Self::new(tiles).measure(other, &part, &mut theirs);
            own.memory = own.memory.max(theirs.memory);
        }
        cost.add(own, 1.0);
        let dtype = tiles.plan.output(slot).dtype;
        if inputs.iter().any(|&x| tiles.plan.output(x).dtype != dtype) {
            cost.hold(bytes(region.size(), dtype));
        }
    }

    fn measure_work(&mut self, slot: Slot, region: &Region, cost: &mut Cost) {
        let (tiles, step) = (self.tiles, &self.tiles.plan.steps[slot.step]);
        let (pass, mut needs) = (tiles.pass(slot.step), tiles.needs(slot, region));
        if tiles.is_shared(slot.step) && !self.remembered.insert((slot.step, needs.hull.clone())) {
            return;
        }
        let (results, dtype) =
            (needs.hull.size(), |index: usize| tiles.plan.output(pass.inputs[index]).dtype);
        let mut times = 1.0;
        match step.kind {
            Kind::Tiled(Tiled::Merge { axis, segment, stride, .. }) => {
                let len = needs.inputs[1][axis].len;
                let runs = len.div_ceil(segment);
                let read = len.min(results + (2 * runs + 2) * stride);
                needs.inputs[1..].iter_mut().for_each(|input| input[axis] = Span::between(0, read));
                let indices = needs.inputs.len() > 2;
                let sort = Op::Order(OrderOp::Sort { axis: None, descending: false, indices });
                let moved = step.outputs.iter().map(|x| 2 * x.dtype.size()).sum::<usize>();
                cost.hold(read.saturating_mul(
                    lane_scratch(&sort, dtype(1)) + moved + 8 * usize::from(indices),
                ));
                cost.time += (read * (4 * moved)) as f64 + runs as f64 * 2.0 * STEP;
            }
            Kind::Tiled(Tiled::Probe { axis, span, ascending, .. }) => {
                let (len, wanted) = (needs.inputs[0][axis].len, needs.inputs[1].size());
                let share =
                    wanted as f64 / tiles.shape(pass.inputs[1]).iter().product::<usize>() as f64;
                let span = tiles.probed(pass.inputs[0], &needs.inputs[0], axis, span).1;
                let [one, run] = [1, span].map(|len| {
                    let mut own = Cost::default();
                    Self::new(tiles).measure(
                        pass.inputs[0],
                        &needs.inputs[0].with(axis, Span::between(0, len)),
                        &mut own,
                    );
                    own
                });
                // It reads around each key or right through, whichever is quicker.
                let runs = if ascending { share } else { 1.0 } * len as f64 / span as f64;
                let (each, times) = if one.time * (wanted as f64) < run.time * runs {
                    (one, wanted as f64)
                } else {
                    (run, runs)
                };
                cost.add(Cost { memory: run.memory, ..each }, times);
                cost.hold(bytes(needs.inputs[0].size() / len * span, dtype(0)).saturating_mul(2));
                cost.hold(wanted.saturating_mul(48));
                cost.hold(bytes(2 * results, step.outputs[0].dtype));
                cost.time += 40.0 * wanted as f64;
                needs.inputs[0][axis].len = 0;
            }
            Kind::Tiled(Tiled::Ranks(_)) => {
                needs.inputs[0].last_mut().into_iter().for_each(|span| *span = Span::between(0, 2));
                times = results as f64;
            }
            Kind::Op(ref op) | Kind::Tiled(Tiled::Segmented { ref op, .. }) => {
                let inputs: Vec<_> =
                    needs.inputs.iter().enumerate().map(|(i, x)| (dtype(i), x)).collect();
                let lane = match (&step.kind, tiles.follows(slot.step).first()) {
                    (Kind::Tiled(Tiled::Segmented { len, .. }), _) => *len,
                    (_, Some(follows)) => {
                        let whole = needs.inputs[0].iter().zip(follows).filter(|x| x.1.is_none());
                        whole.map(|x| x.0.len).product()
                    }
                    _ => needs.inputs.first().map_or(0, Region::size),
                };
                let (time, scratch) = effort(op, &inputs, lane, results);
                cost.time += time;
                cost.hold(scratch);
            }
            Kind::Tiled(Tiled::Draw(_)) => cost.time += 30.0 * results as f64,
            _ => {}
        }
        for (index, (&input, region)) in pass.inputs.iter().zip(&needs.inputs).enumerate() {
            let mut own = Cost::default();
            self.measure(input, region, &mut own);
            cost.add(own, if index == 0 { times } else { 1.0 });
            if !matches!(step.kind, Kind::View(_)) {
                cost.time += (bytes(region.size(), dtype(index)) * pass.steps.len()) as f64 / 4.0;
            }
        }
        match step.kind {
            // A reshape copies what is not contiguous, which only a view or memory in hand can be.
            Kind::View(Rearrange::Reshape(_)) => {
                match &tiles.plan.steps[pass.inputs[0].step].kind {
                    Kind::Source(source) if source.blocks.weight > 0.0 => {}
                    _ => cost.hold(bytes(needs.inputs[0].size(), dtype(0))),
                }
            }
            Kind::View(_) | Kind::Tiled(Tiled::Merge { .. }) => {}
            _ => step.outputs.iter().for_each(|output| {
                let is_alike = output.shape[..] == *tiles.shape(slot);
                // Other results of a decomposition are no larger than two of its inputs.
                let size = if is_alike { results } else { 2 * needs.inputs[0].size() };
                cost.hold(bytes(size, output.dtype));
            }),
        }
    }
}
