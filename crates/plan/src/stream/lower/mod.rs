//! Rewrites the operations that would need too large a region of their inputs at once.

mod assign;
mod build;
mod lookup;
mod moves;
mod order;
mod scan;
mod sort;

use nthdim_core::op::{BinOp, LinalgOp, MoveOp, Op, Output, Reduction, Results, UNKNOWN_LEN};
use nthdim_core::shape::AxisSet;
use nthdim_core::{DType, Result, Shape};
use smallvec::smallvec;

use self::scan::is_inexact;
use super::cost::{bytes, lane_scratch};
use super::follow;
use super::sweep::state_bytes;
use super::{Planner, Tiled};
use crate::{Kind, Plan, Step, Value};

impl Planner<'_> {
    pub(super) fn lower(&self, plan: &Plan) -> Result<Vec<Value>> {
        let mut is_needed = vec![false; plan.steps.len()];
        plan.passes.iter().flat_map(|pass| &pass.steps).for_each(|&step| is_needed[step] = true);
        let mut lowered: Vec<Results<Value>> = Vec::with_capacity(plan.steps.len());
        for (step, is_needed) in plan.steps.iter().zip(is_needed) {
            let inputs = step.inputs.iter().map(|x| lowered[x.step][x.index].clone());
            let results = if is_needed {
                self.step(plan, step, &inputs.collect::<Vec<_>>())?
            } else {
                smallvec![]
            };
            lowered.push(results);
        }
        Ok(plan.results.iter().map(|x| lowered[x.step][x.index].clone()).collect())
    }

    /// The lengths of `inputs` are known, even where those in `plan` are not.
    fn step(&self, plan: &Plan, step: &Step, inputs: &[Value]) -> Result<Results<Value>> {
        let was_unknown = || plan.output(step.inputs[0]).shape.contains(&UNKNOWN_LEN);
        let unchanged =
            || Value::new(step.kind.clone(), inputs.iter().cloned(), step.outputs[0].clone());
        Ok(smallvec![match &step.kind {
            Kind::Op(Op::Move(MoveOp::Compress { axis })) =>
                self.masked(*axis, inputs, step.outputs[0].shape[*axis])?,
            Kind::Op(op) => return self.apply_many(op, inputs),
            Kind::View(change) if was_unknown() => {
                inputs[0].view(crate::for_true_length(change, inputs[0].shape())?)?
            }
            Kind::Bits if was_unknown() => {
                let (dtype, mut shape) =
                    (step.outputs[0].dtype, Shape::from_slice(inputs[0].shape()));
                shape
                    .last_mut()
                    .into_iter()
                    .for_each(|len| *len = bytes(*len, inputs[0].dtype()) / dtype.size());
                Value::new(Kind::Bits, inputs.iter().cloned(), Output { dtype, shape })
            }
            Kind::Part(layout) => match assign::part(&inputs[0], layout)? {
                Some(part) => part,
                None => self.whole("index", inputs).map(|()| unchanged())?,
            },
            Kind::Assign(layout, lookup) => match self.assign(layout, lookup.as_ref(), inputs)? {
                Some(assigned) => assigned,
                None => self.whole("assign", inputs).map(|()| unchanged())?,
            },
            _ => unchanged(),
        }])
    }

    /// Fails unless all of `inputs` and a copy of them fit.
    fn whole(&self, name: &str, inputs: &[Value]) -> Result<()> {
        let needed =
            inputs.iter().map(|x| bytes(x.size(), x.dtype())).fold(0, usize::saturating_add);
        self.check(name, needed.saturating_mul(2))
    }

    fn check(&self, name: &str, needed: usize) -> Result<()> {
        if needed > self.promised { Err(self.shortage(name, needed)) } else { Ok(()) }
    }

    /// Whether `op` can work on a lane of `len` elements of `dtype` in memory, and leave room for the
    /// steps around it.
    fn fits(&self, op: &Op, len: usize, dtype: DType) -> bool {
        len.saturating_mul(3 * dtype.size() + lane_scratch(op, dtype))
            <= self.room().min(self.promised) / 2
    }

    fn apply(&self, op: Op, inputs: &[&Value]) -> Result<Value> {
        let inputs: Vec<Value> = inputs.iter().copied().cloned().collect();
        Ok(self.apply_many(&op, &inputs)?.swap_remove(0))
    }

    fn apply_many(&self, op: &Op, inputs: &[Value]) -> Result<Results<Value>> {
        let plain = Value::apply(op, inputs.into()).map_err(|error| error.within(op.name()))?;
        let is_empty = inputs.iter().chain(&plain).any(|x| x.size() == 0);
        let is_ragged = plain[0].shape().contains(&UNKNOWN_LEN);
        let rewritten = match op {
            Op::Move(MoveOp::Copy) => Some(smallvec![inputs[0].clone()]),
            _ if is_empty && !is_ragged => None,
            Op::Order(op) => self.order(op, inputs, &plain)?,
            Op::Move(op) => self.moved(op, inputs, &plain[0])?,
            _ => self.numeric(op, inputs, &plain[0])?.map(|value| smallvec![value]),
        };
        if let Some(rewritten) = rewritten {
            return Ok(rewritten);
        }
        if plain[0].size() > 0
            && !matches!(op, Op::Map(_) | Op::Cast(_) | Op::Move(MoveOp::Concat { .. }))
        {
            self.check(op.name(), least_memory(op, inputs, &plain[0]))?;
        }
        Ok(plain)
    }

    /// Whether the state of a fold of `op` with this many results fits.
    fn can_fold(&self, op: &Op, input: DType, results: usize) -> bool {
        results.saturating_mul(state_bytes(op, input) + 8) <= self.room() / 3
    }

    fn numeric(&self, op: &Op, inputs: &[Value], plain: &Value) -> Result<Option<Value>> {
        let fold = |op: &Op, inputs: &[Value]| plain.recast(Tiled::Fold(op.clone()), inputs);
        if let Op::Random(op) = op {
            return build::draw(op, inputs, plain).map(Some);
        }
        let x = &inputs[0];
        Ok(match *op {
            Op::Reduce(mut reduce) => {
                let len = reduce.axes.count(x.shape());
                if reduce.reduction == Reduction::Prod && is_inexact(plain.dtype()) {
                    return self.product(reduce, x, plain);
                }
                let last = x.shape().iter().rposition(|&len| len > 1);
                let least =
                    if last.is_some_and(|last| reduce.axes.contains(last)) { 256 } else { 8 };
                let is_worth_it = len >= least && self.can_fold(op, x.dtype(), plain.size());
                if !is_worth_it && self.fits(op, len, x.dtype()) {
                    return Ok(None);
                }
                if len < x.size()
                    || matches!(reduce.reduction, Reduction::ArgMin | Reduction::ArgMax)
                {
                    return Ok(Some(fold(op, inputs)));
                }
                let x = x.in_any_order();
                (reduce.axes, reduce.keepdims) = (AxisSet::new(None, x.shape().len())?, false);
                let plain_total =
                    Value::apply(&Op::Reduce(reduce), smallvec![x.clone()])?.swap_remove(0);
                Some(
                    plain_total
                        .recast(Tiled::Fold(Op::Reduce(reduce)), &[x])
                        .reshaped(plain.shape())?,
                )
            }
            Op::Scan(scan) => self.scan(scan, x, plain.dtype())?,
            Op::Linalg(LinalgOp::Matmul) => {
                let depth = x.shape()[x.shape().len() - 1];
                let is_worth_it =
                    depth >= 1024 && self.can_fold(op, plain.dtype(), 4 * plain.size());
                (is_worth_it || !self.fits(op, 2 * depth, plain.dtype())).then(|| fold(op, inputs))
            }
            Op::Bin(BinOp::Histogram { .. }) if inputs.len() == 2 => {
                Some(fold(op, &[x.in_any_order(), inputs[1].clone()]))
            }
            Op::Bin(BinOp::Histogram { .. }) => Some(fold(op, inputs)),
            Op::Bin(BinOp::Edges { .. }) if x.size() > 2 => {
                let [least, most] = [Reduction::Min, Reduction::Max]
                    .map(|each| self.total(each, x)?.reshaped(&[1]));
                let ends = match op {
                    Op::Bin(BinOp::Edges { range: None, .. }) => {
                        build::concat(&[least?, most?], 0)?
                    }
                    _ => build::zeros(x.dtype(), &[2])?,
                };
                Some(self.apply(op.clone(), &[&ends])?)
            }
            Op::Bin(BinOp::Count { min_len }) => {
                let most = if x.size() == 0 {
                    -1
                } else {
                    self.number(&self.total(Reduction::Max, x)?)?.unwrap_or(0)
                };
                let min_len = min_len.max(most.saturating_add(1).max(0) as usize);
                let output = Output { dtype: plain.dtype(), shape: smallvec![min_len] };
                let kind = Kind::Tiled(Tiled::Fold(Op::Bin(BinOp::Count { min_len })));
                Some(match x.size() {
                    0 => build::zeros(plain.dtype(), &[min_len])?,
                    _ => Value::new(kind, inputs.iter().cloned(), output),
                })
            }
            _ => None,
        })
    }

    /// A reduction of all of `x`.
    fn total(&self, reduction: Reduction, x: &Value) -> Result<Value> {
        self.apply(build::reduce(reduction, AxisSet::new(None, x.shape().len())?), &[x])
    }

    /// Computes an integer now.
    fn number(&self, value: &Value) -> Result<Option<i64>> {
        self.runner.number(&self.results(&[value.cast(DType::I64)?])?[0])
    }
}

/// The memory that `op` takes for the smallest part of its result that it can compute.
fn least_memory(op: &Op, inputs: &[Value], result: &Value) -> usize {
    let shapes: Vec<_> = inputs.iter().map(Value::shape).collect();
    let follows = follow::follows(op, &shapes, result.shape());
    let whole = |(index, x): (usize, &Value)| {
        let is_whole =
            |axis: &usize| follows.get(index).is_none_or(|follows| follows[*axis].is_none());
        let len: usize =
            (0..x.shape().len()).filter(is_whole).map(|axis| x.shape()[axis]).product();
        len.saturating_mul(
            x.dtype().size() + if index == 0 { lane_scratch(op, x.dtype()) } else { 0 },
        )
    };
    inputs.iter().enumerate().map(whole).fold(0, usize::saturating_add)
}
