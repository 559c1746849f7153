//! The distinct values of an array that is too large for memory, from its sorted elements.

use nthdim_core::op::{self, Distinct, Func, Results};
use nthdim_core::{DType, Result};

use super::build::running_sum;
use super::moves::Masked;
use crate::plan::Planner;
use crate::tile_op::{Append, Barrier};
use crate::{TileOp, Value};

/// For each element of sorted lanes, whether it begins and whether it ends a run of equal values.
pub(super) struct Runs {
    pub is_first: Value,
    pub is_last: Value,
}

impl Runs {
    pub fn of(sorted: &Value, axis: usize, equal_nan: bool) -> Result<Self> {
        let len = sorted.shape()[axis];
        let earlier = sorted.between(axis, 0, len - 1)?;
        let mut differs = Value::map(Func::NotEqual, &[&earlier, &sorted.between(axis, 1, len)?])?;
        if equal_nan {
            differs = Value::map(Func::LogicalAnd, &[&differs, &earlier.is_present()?])?;
        }
        let edge = Value::scalar(true)?.broadcast(&op::replaced(sorted.shape(), axis, 1, &[1]))?;
        Ok(Self {
            is_first: Value::concat(&[edge.clone(), differs.clone()], axis)?,
            is_last: Value::concat(&[differs, edge], axis)?,
        })
    }
}

/// The results of `unique` for an array with no elements.
fn of_nothing(x: &Value, distinct: Distinct) -> Result<Results<Value>> {
    let none = Value::zeros(DType::I64, &[0])?;
    let mut results = Results::from_buf([x.flat()?]);
    if distinct.positions {
        results.extend([none.clone(), Value::zeros(DType::I64, x.shape())?]);
    }
    results.extend(distinct.counts.then_some(none));
    Ok(results)
}

impl Planner<'_> {
    pub(super) fn unique(&self, x: &Value, distinct: Distinct) -> Result<Results<Value>> {
        if x.size() == 0 {
            return of_nothing(x, distinct);
        }
        let flat = x.flat()?;
        let one = Value::scalar(1i64)?;
        // Each value is sorted with its position, or else with how often it occurs in its tile.
        let pairs = if distinct.positions {
            vec![flat, TileOp::iota(x.size())]
        } else {
            // For few distinct values, thinning out each tile leaves little to sort.
            let append = Append::Unique(distinct);
            let plain = Value::apply_one(&append.op(), &[&flat])?;
            self.keep(&plain.all_computed_by(TileOp::Barrier(Barrier::Append(append)), &[flat]))?
        };
        let sorted = self.keep(&self.sort_by(&pairs[0], pairs.get(1), 0, false)?)?;
        let Runs { is_first, is_last } = Runs::of(&sorted[0], 0, distinct.equal_nan)?;
        let firsts = |values: &Value| Masked { values: values.clone(), mask: is_first.clone() };

        let mut masked = vec![firsts(&sorted[0])];
        masked.extend(distinct.positions.then(|| firsts(&sorted[1])));
        if distinct.counts {
            let so_far = match distinct.positions {
                true => Value::map(Func::Add, &[&TileOp::iota(x.size()), &one])?,
                false => self.apply(running_sum(0), &[&sorted[1]])?,
            };
            masked.push(Masked { values: so_far, mask: is_last });
        }
        let mut results: Results<Value> = self.compress(&masked, 0, None)?.into();
        if let Some(so_far) = results.last_mut().filter(|_| distinct.counts) {
            let earlier = so_far.between(0, 0, so_far.size() - 1)?;
            let before = Value::concat(&[Value::zeros(DType::I64, &[1])?, earlier], 0)?;
            *so_far = Value::map(Func::Subtract, &[so_far, &before])?;
        }
        if distinct.positions {
            let numbers =
                Value::map(Func::Subtract, &[&self.apply(running_sum(0), &[&is_first])?, &one])?;
            results.insert(2, self.unsort(&sorted[1], &numbers, 0)?.reshaped(x.shape())?);
        }
        Ok(results)
    }
}
