//! The order functions on lanes that are too long for memory.

use nthdim_core::op::{
    self, Distinct, Func, Op, OrderOp, RankMethod, Reduction, Results, ScanOp, Side,
};
use nthdim_core::shape::{self, AxisSet};
use nthdim_core::{DType, Kind, Result, Shape};
use smallvec::smallvec;

use super::build::{self, concat, float, integer, map, positions};
use crate::Value;
use crate::stream::cost::bytes;
use crate::stream::follow::selected_axes;
use crate::stream::{Planner, Tiled};

/// A sieve looks for no more quantiles than this in one lane, nor in all its lanes.
const SIEVED: (usize, usize) = (12, 256);
/// A lane of more bytes than this is sieved even if it fits: loading it takes longer.
const LOADED_LANE: usize = 64 << 20;
/// A sieve keeps no more than this share of the elements.
const CANDIDATES: usize = 12;

/// The array, flattened if there is no axis, and the axis that its lanes run along.
fn along(x: &Value, axis: Option<isize>) -> Result<(Value, usize)> {
    match axis {
        Some(axis) => Ok((x.clone(), shape::axis(axis, x.shape().len())?)),
        None => Ok((x.flat()?, 0)),
    }
}

impl Planner<'_> {
    /// Another way to the `plain` results of `op`, if that is needed or quicker.
    pub(super) fn order(
        &self,
        op: &OrderOp,
        inputs: &[Value],
        plain: &[Value],
    ) -> Result<Option<Results<Value>>> {
        let (x, whole) = (&inputs[0], Op::Order(op.clone()));
        let long = |axis: Option<isize>| -> Result<_> {
            let (x, axis) = along(x, axis)?;
            Ok((!self.fits(&whole, x.shape()[axis], x.dtype())).then_some((x, axis)))
        };
        let sorted = |axis, descending, indices: bool| {
            let Some((x, axis)) = long(axis)? else { return Ok(None) };
            let payload = indices.then(|| positions(x.shape(), axis)).transpose()?;
            self.sort_by(&x, payload.as_ref(), axis, descending).map(|mut both| both.pop())
        };
        let one = match *op {
            OrderOp::Sort { axis, descending, indices } => sorted(axis, descending, indices)?,
            OrderOp::Partition { axis, indices, .. } => sorted(axis, false, indices)?,
            OrderOp::Nth { .. } | OrderOp::Quantile { .. } => self.select(op, inputs, &plain[0])?,
            OrderOp::TopK { axis, k, largest } => {
                let len = x.size() / (plain[0].size() / k);
                if len / 64 >= k && self.can_fold(&whole, x.dtype(), 8 * plain[0].size()) {
                    return Ok(Some(plain[0].recast_all(Tiled::Fold(whole), inputs)));
                }
                let Some((x, axis)) = long(axis)? else { return Ok(None) };
                let both = self.sort_by(&x, Some(&positions(x.shape(), axis)?), axis, largest)?;
                return both.iter().map(|x| x.between(axis, 0, k)).collect::<Result<_>>().map(Some);
            }
            OrderOp::Rank { axis, method } => {
                long(axis)?.map(|(x, axis)| self.rank(&x, axis, method)).transpose()?
            }
            OrderOp::Rolling { .. } => None,
            OrderOp::Search { side } => self.search(side, inputs, &plain[0])?,
            OrderOp::Unique(distinct) => return self.unique(x, distinct).map(Some),
            OrderOp::IsIn { .. } if self.fits(&whole, 2 * inputs[1].size(), inputs[1].dtype()) => {
                None
            }
            OrderOp::IsIn { invert } => {
                let members = self.keep(&self.sort_by(&inputs[1].flat()?, None, 0, false)?)?;
                let place =
                    |side| self.apply(Op::Order(OrderOp::Search { side }), &[&members[0], x]);
                let is_tied = map(Func::Less, &[&place(Side::Left)?, &place(Side::Right)?])?;
                let is_in = map(Func::LogicalAnd, &[&is_tied, &x.is_present()?])?;
                Some(if invert { map(Func::LogicalNot, &[&is_in])? } else { is_in })
            }
        };
        Ok(one.map(|value| smallvec![value]))
    }

    fn select(&self, op: &OrderOp, inputs: &[Value], plain: &Value) -> Result<Option<Value>> {
        let (x, whole) = (&inputs[0], Op::Order(op.clone()));
        let (axes, _) = selected_axes(op, x.shape().len()).expect("the operation has been checked");
        let len = axes.count(x.shape());
        let (lanes, fits) = (x.size() / len, self.fits(&whole, len, x.dtype()));
        let can_sieve = x.dtype().kind() != Kind::Complex
            && plain.size() / lanes <= SIEVED.0
            && plain.size() <= SIEVED.1;
        // The same operation, on these axes of another arrangement of the lanes.
        let over = |listed: Option<isize>| {
            let mut op = op.clone();
            match &mut op {
                OrderOp::Nth { axis, keepdims, .. } => (*axis, *keepdims) = (listed, false),
                OrderOp::Quantile { axes, keepdims, .. } => {
                    (*axes, *keepdims) = (listed.map(|axis| smallvec![axis]), false)
                }
                _ => {}
            }
            Op::Order(op)
        };
        let with = |first: &[Value]| [first, &inputs[1..]].concat();
        let selected = if can_sieve && (!fits || bytes(len, x.dtype()) > LOADED_LANE) {
            let room = (self.room() / 2)
                .min(bytes(x.size(), x.dtype()) / CANDIDATES * 2)
                .max(plain.size() << 15);
            let (op, inputs) = if lanes == 1 {
                (over(None), with(&[x.in_any_order()]))
            } else {
                (whole, inputs.to_vec())
            };
            build::plain(op.clone(), &Vec::from_iter(&inputs))?
                .recast(Tiled::Sieve { op, room }, &inputs)
        } else if fits {
            return Ok(None);
        } else {
            let shape: Shape = axes.reduce(x.shape(), false).into_iter().chain([len]).collect();
            let (rows, last) = (x.with_last(axes)?.0.reshaped(&shape)?, shape.len() - 1);
            let descending = matches!(op, OrderOp::Nth { reverse: true, .. });
            let sorted = self.sort_by(&rows, None, last, descending)?.swap_remove(0);
            let present =
                self.apply(build::reduce(Reduction::CountNonzero, axes), &[&x.is_present()?])?;
            let shaped = build::plain(over(Some(-1)), &Vec::from_iter(&with(&[rows])))?;
            shaped.recast(Tiled::Ranks(over(Some(-1))), &with(&[sorted, present]))
        };
        selected.reshaped(plain.shape()).map(Some)
    }

    fn running_sum(&self, x: &Value, axis: usize) -> Result<Value> {
        self.apply(Op::Scan(ScanOp { product: false, skip_nan: false, axis, dtype: None }), &[x])
    }

    /// Ranks are found in sorted order, and then put back.
    fn rank(&self, x: &Value, axis: usize, method: RankMethod) -> Result<Value> {
        let (x, back) = x.with_last(AxisSet::single(axis))?;
        let last = x.shape().len() - 1;
        let both =
            self.keep(&self.sort_by(&x, Some(&positions(x.shape(), last)?), last, false)?)?;
        let (sorted, one) = (&both[0], float(1.0)?);
        let place = |side| {
            self.probe(Op::Order(OrderOp::Search { side }), sorted, sorted, last, true)?
                .cast(DType::F64)
        };
        let ranks = match method {
            RankMethod::Ordinal => map(Func::Add, &[&positions(x.shape(), last)?, &one])?,
            RankMethod::Dense => {
                self.running_sum(&boundaries(sorted, last, false)?.0, last)?.cast(DType::F64)?
            }
            RankMethod::Min => map(Func::Add, &[&place(Side::Left)?, &one])?,
            RankMethod::Max => place(Side::Right)?,
            RankMethod::Average => {
                let ends = map(Func::Add, &[&place(Side::Left)?, &place(Side::Right)?])?;
                map(Func::Divide, &[&map(Func::Add, &[&ends, &one])?, &float(2.0)?])?
            }
        };
        let ranks = map(Func::Where, &[&sorted.is_present()?, &ranks, &float(f64::NAN)?])?;
        self.unsort(&both[1], &ranks, last)?.view(back)
    }

    fn unique(&self, x: &Value, distinct: Distinct) -> Result<Results<Value>> {
        let flat = x.flat()?;
        if x.size() == 0 {
            let none = build::zeros(DType::I64, &[0])?;
            let positions = [none.clone(), build::zeros(DType::I64, x.shape())?]
                .into_iter()
                .filter(|_| distinct.positions);
            return Ok([flat]
                .into_iter()
                .chain(positions)
                .chain(distinct.counts.then_some(none))
                .collect());
        }
        // Each tile is thinned out first, which for few distinct values leaves little to sort.
        let op = Op::Order(OrderOp::Unique(distinct));
        let thinned = match distinct.positions {
            true => vec![flat, Value::iota(x.size())],
            false => self.keep(
                &build::plain(op.clone(), &[&flat])?
                    .recast_all(Tiled::Append { op, axis: 0 }, &[flat]),
            )?,
        };
        let sorted = self.keep(&self.sort_by(&thinned[0], thinned.get(1), 0, false)?)?;
        let (starts, ends) = boundaries(&sorted[0], 0, distinct.equal_nan)?;
        let mut masked = vec![(sorted[0].clone(), starts.clone())];
        masked.extend(distinct.positions.then(|| (sorted[1].clone(), starts.clone())));
        if distinct.counts {
            let so_far = match distinct.positions {
                true => map(Func::Add, &[&Value::iota(x.size()), &integer(1)?])?,
                false => self.running_sum(&sorted[1], 0)?,
            };
            masked.push((so_far, ends));
        }
        let mut results: Results<Value> = self.compress(&masked, 0, op::UNKNOWN_LEN)?.into();
        if let Some(so_far) = results.last_mut().filter(|_| distinct.counts) {
            let before = concat(
                &[integer(0)?.reshaped(&[1])?, so_far.between(0, 0, so_far.size() - 1)?],
                0,
            )?;
            *so_far = map(Func::Subtract, &[so_far, &before])?;
        }
        if distinct.positions {
            let numbers = map(Func::Subtract, &[&self.running_sum(&starts, 0)?, &integer(1)?])?;
            results.insert(2, self.unsort(&sorted[1], &numbers, 0)?.reshaped(x.shape())?);
        }
        Ok(results)
    }
}

/// Whether each element of sorted lanes is the first of its value, and whether it is the last.
fn boundaries(sorted: &Value, axis: usize, equal_nan: bool) -> Result<(Value, Value)> {
    let len = sorted.shape()[axis];
    let (earlier, later) = (sorted.between(axis, 0, len - 1)?, sorted.between(axis, 1, len)?);
    let mut differs = map(Func::NotEqual, &[&earlier, &later])?;
    if equal_nan {
        differs = map(Func::LogicalAnd, &[&differs, &earlier.is_present()?])?;
    }
    let edge = build::truth()?.broadcast(&op::replaced(sorted.shape(), axis, 1, &[1]))?;
    Ok((concat(&[edge.clone(), differs.clone()], axis)?, concat(&[differs, edge], axis)?))
}
