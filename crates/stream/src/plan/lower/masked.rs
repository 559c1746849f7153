//! Quantiles of what a mask picks from lanes that are too long for memory.

use nthdim_core::op::{Func, Op, OrderOp, OrderStatistic, ReduceOp, Reduction, SelectOp};
use nthdim_core::shape::AxisSet;
use nthdim_core::{DType, Result, bail};
use nthdim_cpu::last_in_order;

use crate::plan::Planner;
use crate::{TileOp, Value};

impl Planner<'_> {
    /// The elements that do not count become the last of the order, and are skipped as missing ones are.
    pub(super) fn masked_selection(
        &self,
        op: SelectOp,
        inputs: &[Value],
        plain: &Value,
    ) -> Result<Option<Value>> {
        let [x, mask, q @ ..] = inputs else { unreachable!("the mask is an input") };
        let whole = Op::Order(OrderOp::Masked(op));
        let OrderStatistic::Quantile { fractions, method, skip_missing } = op.statistic else {
            return Ok(None);
        };
        if self.fits(&whole, op.axes.count(x.shape()), x.dtype()) {
            return Ok(None);
        }
        let of_lanes = |reduction, x: &Value| {
            let op = ReduceOp {
                reduction,
                skip_nan: false,
                axes: op.axes,
                keepdims: op.keepdims,
                dtype: None,
            };
            self.apply(Op::Reduce(op), &[x])
        };
        let is_whole = |dtype: DType| dtype.is_integer() || dtype == DType::Bool;
        if is_whole(plain.dtype()) && !self.holds(&of_lanes(Reduction::Any, mask)?)? {
            bail!(
                Value,
                "{}: the mask leaves a lane empty, and {} has no NaN for its result",
                whole.name(),
                plain.dtype()
            );
        }
        // A float64 holds any narrower integer exactly, and has a NaN.
        let x = if is_whole(x.dtype()) && x.dtype().size() < 8 {
            x.cast(DType::F64)?
        } else {
            x.clone()
        };
        let or_last = |condition: &Value, x: &Value| {
            Value::map(Func::Where, &[condition, x, &Value::constant(last_in_order(x.dtype())?)])
        };
        let filled = or_last(mask, &x)?;
        let statistic = OrderStatistic::Quantile { fractions, method, skip_missing: true };
        if is_whole(x.dtype()) {
            let rows = filled.as_rows(op.axes)?;
            let last = rows.shape().len() - 1;
            let sorted = self.sort_by(&rows, None, last, false)?.swap_remove(0);
            let counts =
                of_lanes(Reduction::CountNonzero, mask)?.reshaped(&rows.shape()[..last])?;
            let of_rows = Op::Order(OrderOp::Select(SelectOp {
                statistic,
                axes: AxisSet::single(last),
                keepdims: false,
            }));
            let selected =
                Value::apply_one(&of_rows, &Vec::from_iter([&rows].into_iter().chain(q)))?;
            let selected = selected
                .computed_by(TileOp::Ranks(statistic), &[&[sorted, counts.clone()], q].concat());
            return or_last(&counts.cast(DType::Bool)?, &selected)?
                .reshaped(plain.shape())
                .map(Some);
        }
        let skipping = Op::Order(OrderOp::Select(SelectOp { statistic, ..op }));
        let mut selected = self.apply(skipping, &Vec::from_iter([&filled].into_iter().chain(q)))?;
        if !skip_missing && !is_whole(inputs[0].dtype()) {
            let is_fine = Value::map(
                Func::LogicalOr,
                &[&x.is_present()?, &Value::map(Func::LogicalNot, &[mask])?],
            )?;
            selected = or_last(&of_lanes(Reduction::All, &is_fine)?, &selected)?;
        }
        selected.cast(plain.dtype()).map(Some)
    }
}
