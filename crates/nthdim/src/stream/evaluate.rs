//! Computes a region of any step of a plan, with the kernels that work on whole arrays.

use std::collections::HashMap;

use nthdim_core::index::{Pick, Picks};
use nthdim_core::op::{MoveOp, Op, RandomOp, Results};
use nthdim_core::{DType, Dense, Layout, Rearrange, Result};
use nthdim_cpu::{Ranking, sequence};
use nthdim_plan::stream::{Needs, Tiled, Tiles, reshaped_part};
use nthdim_plan::{Kind, Region, Slot, Span};
use smallvec::{SmallVec, smallvec};

use super::leaf::{Leaf, native, part};
use crate::graph::run_pass;
use crate::{Array, exec};

/// Computes the regions that one tile needs.
pub struct Evaluator<'a> {
    pub tiles: &'a Tiles<'a>,

    remembered: HashMap<(usize, Region), Results<Dense>>,
}

/// `op` on arrays in memory.
pub fn apply(op: &Op, inputs: &[Dense]) -> Result<Results<Dense>> {
    let inputs: SmallVec<[Array; 3]> = inputs.iter().cloned().map(Array::from).collect();
    exec::apply_many(op, &inputs.iter().collect::<SmallVec<[_; 3]>>())?.iter().map(dense).collect()
}

pub fn dense(array: &Array) -> Result<Dense> {
    Ok(array.operand()?.into_owned())
}

/// The elements of `x` in row-major order, under another shape.
pub fn reshaped(x: Dense, shape: &[usize]) -> Result<Dense> {
    dense(&Array::from(x).rearrange(&Rearrange::Reshape(shape.into()))?)
}

/// Writes `values` to a region of `target`.
pub fn place(target: &mut Dense, region: &Region, values: &Dense) -> Result<()> {
    nthdim_cpu::copy_into_part(target, &region.picks().apply(target.layout())?, values)
}

impl<'a> Evaluator<'a> {
    pub fn new(tiles: &'a Tiles<'a>) -> Self {
        Self { tiles, remembered: HashMap::new() }
    }

    /// As [`Evaluator::read`], without keeping what it takes on the way.
    pub fn read_apart(&self, slot: Slot, region: &Region) -> Result<Dense> {
        Self::new(self.tiles).read(slot, region)
    }

    /// The elements of `region`, in native byte order and with any strides.
    pub fn read(&mut self, slot: Slot, region: &Region) -> Result<Dense> {
        let (tiles, dtype) = (self.tiles, self.tiles.plan.output(slot).dtype);
        if region.size() == 0 {
            return Dense::empty(dtype, &region.shape());
        } else if let Some(parts) = tiles.parts(slot, region) {
            let mut whole = Dense::empty(dtype, &region.shape())?;
            for each in parts {
                nthdim_core::parallel::check_interrupt()?;
                place(&mut whole, &each.within(region), &self.read_apart(slot, &each)?)?;
            }
            return Ok(whole);
        }
        let needs = match &tiles.plan.steps[slot.step].kind {
            Kind::Constant(dense) | Kind::Memory(dense) => return native(part(dense, region)?),
            Kind::Op(Op::Move(MoveOp::Concat { axis })) => {
                let (input, region) = tiles.joined_part(slot.step, *axis, region);
                return dense(&Array::from(self.read(input, &region)?).to_dtype(dtype)?);
            }
            Kind::Source(_) => Needs { hull: region.clone(), inputs: smallvec![] },
            _ => tiles.needs(slot, region),
        };
        let key = (slot.step, needs.hull.clone());
        let results = match self.remembered.get(&key) {
            Some(results) => results.clone(),
            None => self.compute(slot, &needs)?,
        };
        let result = part(&results[slot.index], &region.within(&needs.hull));
        if tiles.is_shared(slot.step) {
            self.remembered.insert(key, results);
        }
        result
    }

    fn compute(&mut self, slot: Slot, needs: &Needs) -> Result<Results<Dense>> {
        let (tiles, hull) = (self.tiles, &needs.hull);
        let (step, pass) = (&tiles.plan.steps[slot.step], tiles.pass(slot.step));
        let named = |error: nthdim_core::Error| error.within(tiles.plan.names(pass).join(", "));
        match &step.kind {
            Kind::Source(source) => {
                return Ok(smallvec![Leaf::of(source).read(tiles.shape(slot), hull)?]);
            }
            &Kind::Tiled(Tiled::Merge { axis, segment, stride, descending }) => {
                return self.merge(&pass.inputs, needs, axis, (segment, stride), descending);
            }
            Kind::Tiled(Tiled::Probe { op, axis, span, .. }) => {
                return Ok(smallvec![
                    self.probe(op, &pass.inputs, needs, *axis, *span).map_err(named)?
                ]);
            }
            Kind::Tiled(Tiled::Ranks(op)) => {
                return Ok(smallvec![self.ranks(op, slot, needs).map_err(named)?]);
            }
            _ => {}
        }
        let mut inputs = SmallVec::<[Dense; 2]>::new();
        for (&input, region) in pass.inputs.iter().zip(&needs.inputs) {
            inputs.push(self.read(input, region)?);
        }
        let from = pass.inputs.first().map_or(&[][..], |&input| tiles.shape(input));
        match &step.kind {
            Kind::View(change) => Ok(smallvec![view(change, &inputs[0], from, hull)?]),
            Kind::Tiled(tiled) => {
                Ok(smallvec![tiled_step(tiled, &inputs, hull, step.outputs[0].dtype)?])
            }
            _ => {
                let mut inputs: SmallVec<[Array; 4]> =
                    inputs.into_iter().map(Array::from).collect();
                run_pass(tiles.plan, pass, &mut inputs, &[])?.iter().map(dense).collect()
            }
        }
    }

    /// A selection from one sorted lane.
    fn ranks(&mut self, op: &Op, slot: Slot, needs: &Needs) -> Result<Dense> {
        let (Op::Order(op), inputs) = (op, &self.tiles.pass(slot.step).inputs) else {
            unreachable!("it is a selection")
        };
        let present = Array::from(self.read(inputs[1], &needs.inputs[1])?).item::<i64>()? as usize;
        let argument =
            inputs.get(2).map(|&input| self.read(input, &needs.inputs[2])).transpose()?;
        let (lane, last) = (&needs.inputs[0], needs.inputs[0].len() - 1);
        let ranking = Ranking::new(op, argument.as_ref(), lane[last].len)?;
        let mut element =
            |rank| self.read_apart(inputs[0], &lane.with(last, Span::between(rank, rank + 1)));
        reshaped(
            ranking.results((present, self.tiles.plan.output(slot).dtype), &mut element)?,
            &needs.hull.shape(),
        )
    }
}

/// `region` of what `change` makes of an array of shape `from`, given the part `x` that it needs.
fn view(change: &Rearrange, x: &Dense, from: &[usize], region: &Region) -> Result<Dense> {
    let change = match change {
        Rearrange::Pick(picks) => {
            let mut lens = region.iter().map(|span| span.len);
            let local = |pick: &Pick| match *pick {
                Pick::At(_) => Pick::At(0),
                Pick::NewAxis => lens.next().map_or(Pick::NewAxis, |_| Pick::NewAxis),
                Pick::Range { step, .. } => match lens.next().unwrap_or(0) {
                    len if step < 0 => Pick::Range { start: len - 1, len, step: -1 },
                    len => Pick::all(len),
                },
            };
            &Rearrange::Pick(Picks(picks.0.iter().map(local).collect()))
        }
        Rearrange::Reshape(to) => {
            let (part, run) = (reshaped_part(from, to, region)?, nthdim_cpu::contiguous(x)?);
            return run.with_layout(Layout::new(
                part.shape(),
                part.strides(),
                part.offset() + run.layout().offset(),
            )?);
        }
        Rearrange::Broadcast(_) => &Rearrange::Broadcast(region.shape()),
        change => change,
    };
    dense(&Array::from(x.clone()).rearrange(change)?)
}

fn tiled_step(tiled: &Tiled, inputs: &[Dense], region: &Region, dtype: DType) -> Result<Dense> {
    match *tiled {
        Tiled::Iota => sequence::integers(
            DType::I64,
            region[0].len,
            region[0].start as i64,
            region[0].step as i64,
        ),
        Tiled::Draw(ref op) => {
            let (first_block, shape) = (region[0].start / RandomOp::BLOCK, Some(region.shape()));
            Ok(apply(&Op::Random(RandomOp { first_block, shape, ..op.clone() }), inputs)?
                .swap_remove(0))
        }
        Tiled::Segmented { ref op, axis, len } if region[axis].len <= len => {
            Ok(apply(op, inputs)?.swap_remove(0))
        }
        Tiled::Segmented { ref op, axis, len } => {
            let (mut whole, all) =
                (Dense::empty(dtype, &region.shape())?, Region::whole(&region.shape()));
            for start in (0..all[axis].len).step_by(len) {
                let segment = all.with(axis, all[axis].clipped(start, start + len));
                let inputs =
                    inputs.iter().map(|x| part(x, &segment)).collect::<Result<Vec<_>>>()?;
                place(&mut whole, &segment, &apply(op, &inputs)?[0])?;
            }
            Ok(whole)
        }
        _ => unreachable!("the other steps read for themselves, or are barriers"),
    }
}
