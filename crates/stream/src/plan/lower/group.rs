//! Grouped statistics as folds or cut along their groups, and weighted quantiles of long lanes.

use nthdim_core::op::{
    self, Fractions, Func, GroupOp, GroupStatistic, MoveOp, Op, OrderOp, OrderStatistic,
    QuantileMethod, ReduceOp, Reduction, SelectOp,
};
use nthdim_core::shape::AxisSet;
use nthdim_core::{DType, Kind, Result, bail};
use nthdim_cpu::{Fold, last_in_order};

use super::build::{reduce, running_sum};
use super::fold::fold;
use crate::plan::{Groups, Planner, grain_of};
use crate::tile_op::Rule;
use crate::{TileOp, Value};

/// Each estimate of a tile walks the members of its groups, so a longer axis is not cut by groups.
const LONGEST_CUT_AXIS: usize = 1 << 18;
/// Rows of fewer elements than this are not worth reading one by one.
const SHORTEST_ROW: usize = 16;
/// Each tile of a fold gives a total for every group. With more groups than this, such as the days of
/// the year, adding those up takes longer than a spill.
const MOST_FOLDED_GROUPS: usize = 64;

/// The statistic in a form that can be cut along its groups, if its labels are at hand.
fn cut_by_groups(op: GroupOp, inputs: &[Value]) -> Result<Option<Groups>> {
    let (labels, inputs) = inputs.split_last().expect("the labels are an input");
    let Rule::Array(labels) = Rule::of(labels.kind()) else { return Ok(None) };
    if labels.size() > LONGEST_CUT_AXIS || inputs[0].size() / labels.size() < SHORTEST_ROW {
        return Ok(None);
    }
    let labels = nthdim_cpu::compose::to_native(labels.clone())?;
    Groups::new(op, &labels).map(Some).map_err(|error| error.within(Op::Group(op).name()))
}

/// The statistic from totals that add up over tiles, in a wide dtype, if it is a sum, a count or a mean.
fn from_totals(op: GroupOp, inputs: &[Value]) -> Result<Option<Value>> {
    let (GroupStatistic::Reduce(asked), [x, labels]) = (op.statistic, inputs) else {
        return Ok(None);
    };
    let kind = x.dtype().kind();
    let is_real = matches!(kind, Kind::Bool | Kind::Signed | Kind::Unsigned | Kind::Float);
    if !is_real || op.reach > 0 || asked.dtype.is_some() {
        return Ok(None);
    }
    let total = |reduction, dtype, x: &Value| {
        let statistic = GroupStatistic::Reduce(ReduceOp { reduction, dtype, ..asked });
        let op = GroupOp { statistic, ..op };
        let plain = Value::apply_one(&Op::Group(op), &[x, labels])?;
        Result::Ok(plain.computed_by(fold(Fold::GroupTotals(op)), &[x.clone(), labels.clone()]))
    };
    if asked.reduction == Reduction::Mean {
        // A NaN that is not skipped makes the sum NaN, so it need not be counted either way.
        let count = total(Reduction::CountNonzero, None, &x.is_present()?)?.cast(DType::F64)?;
        let sum = total(Reduction::Sum, Some(DType::F64), x)?;
        return Value::map(Func::Divide, &[&sum, &count]).map(Some);
    }
    let is_total = matches!(asked.reduction, Reduction::Sum | Reduction::CountNonzero);
    let wide = (asked.reduction == Reduction::Sum && kind == Kind::Float).then_some(DType::F64);
    is_total.then(|| total(asked.reduction, wide, x)).transpose()
}

impl Planner<'_> {
    pub(super) fn grouped(
        &self,
        op: GroupOp,
        inputs: &[Value],
        plain: &Value,
    ) -> Result<Option<Value>> {
        let x = &inputs[0];
        let groups = cut_by_groups(op, inputs)?;
        let should_fold = match &groups {
            // Tiles of groups would each decode the blocks that they share.
            Some(groups) => {
                op.groups <= MOST_FOLDED_GROUPS
                    && grain_of(x)?[op.axis] > 1
                    && groups.are_interleaved()
                    // A mean has two totals.
                    && self.can_fold(Fold::GroupTotals(op), x.dtype(), 2 * plain.size())
            }
            None => !self.fits(&Op::Group(op), op.statistic.axes().count(x.shape()), x.dtype()),
        };
        if should_fold && let Some(folded) = from_totals(op, inputs)? {
            return folded.cast(plain.dtype()).map(Some);
        }
        if should_fold && groups.is_none() && op.reach == 0 {
            return self.by_sorted_labels(op, inputs, plain).map(Some);
        }
        let unlabelled = &inputs[..inputs.len() - 1];
        Ok(groups.map(|groups| plain.computed_by(TileOp::Groups(groups), unlabelled)))
    }

    /// Quantiles of weighted lanes that do not fit in memory, by the kernel's own formulas, from the sorted
    /// elements and the running sum of their weights.
    pub(super) fn weighted(
        &self,
        op: SelectOp,
        inputs: &[Value],
        plain: &Value,
    ) -> Result<Option<Value>> {
        let whole = Op::Order(OrderOp::Weighted(op));
        let x = &inputs[0];
        let OrderStatistic::Quantile { fractions, method, skip_missing } = op.statistic else {
            return Ok(None);
        };
        if self.fits(&whole, op.axes.count(x.shape()), x.dtype()) {
            return Ok(None);
        }
        let map = Value::map;
        let number = |number: f64| Value::scalar(number);
        let weights = inputs[1].cast(DType::F64)?;
        self.check_weights(&whole, &weights, inputs.get(2), fractions)?;

        let rows = x.as_rows(op.axes)?;
        let last = rows.shape().len() - 1;
        let weights =
            map(Func::Where, &[&x.is_present()?, &weights, &number(0.0)?])?.as_rows(op.axes)?;
        let sorted = self.keep(&self.sort_by(&rows, Some(&weights), last, false)?)?;
        let weights = &sorted[1];
        // The sum of each lane, with its last axis kept.
        let sum = |x: &Value| {
            let axis = x.shape().len() - 1;
            let sums = self.apply(reduce(Reduction::Sum, AxisSet::single(axis)), &[x])?;
            sums.reshaped(&op::replaced(x.shape(), axis, 1, &[1]))
        };
        let total = sum(weights)?;

        let q = inputs.get(2).map_or_else(|| number(0.5), |q| q.cast(DType::F64))?;
        let q = map(
            Func::Divide,
            &[&q, &number(if fractions == Fractions::Percentile { 100.0 } else { 1.0 })?],
        )?;
        let q = q.reshaped(&[&[q.size()][..], &vec![1; last + 1]].concat())?;
        let running = self.apply(running_sum(last), &[weights])?;
        let through = map(Func::Divide, &[&running, &total])?;
        let mut results = if method == QuantileMethod::Linear {
            let shares = map(Func::Divide, &[weights, &total])?;
            // The width of a window is one over Kish's effective sample size.
            let width = sum(&map(Func::Multiply, &[&shares, &shares])?)?;
            let low = map(Func::Multiply, &[&q, &map(Func::Subtract, &[&number(1.0)?, &width])?])?;
            let high = map(Func::Add, &[&low, &width])?;
            let start = map(Func::Maximum, &[&map(Func::Subtract, &[&through, &shares])?, &low])?;
            let overlap = map(Func::Subtract, &[&map(Func::Minimum, &[&through, &high])?, &start])?;
            let is_inside = map(Func::Greater, &[&overlap, &number(0.0)?])?;
            let inside = |x: &Value| sum(&map(Func::Where, &[&is_inside, x, &number(0.0)?])?);
            let weighted = map(Func::Multiply, &[&sorted[0].cast(DType::F64)?, &overlap])?;
            map(Func::Divide, &[&inside(&weighted)?, &inside(&overlap)?])?
        } else {
            self.first_reaching(&sorted[0], &running, &q, &whole)?
        };
        let missing = last_in_order(results.dtype())?;
        if !skip_missing {
            let len = rows.shape()[last];
            let is_complete = sorted[0].between(last, len - 1, len)?.is_present()?;
            results = map(Func::Where, &[&is_complete, &results, &Value::constant(missing)])?;
        }
        results.cast(plain.dtype())?.reshaped(plain.shape()).map(Some)
    }

    /// For each `q`, the first of the `sorted` elements at which the `running` weight reaches that share.
    fn first_reaching(&self, sorted: &Value, running: &Value, q: &Value, op: &Op) -> Result<Value> {
        let map = Value::map;
        let last = sorted.shape().len() - 1;
        let len = sorted.shape()[last];
        let running = self.keep(std::slice::from_ref(running))?.swap_remove(0);
        let total = running.between(last, len - 1, len)?;
        let has_weight = |x: &Value| map(Func::Greater, &[x, &Value::scalar(0.0)?]);
        let is_all_missing = map(Func::LogicalNot, &[&sorted.between(last, 0, 1)?.is_present()?])?;
        if !self.holds(&map(Func::LogicalOr, &[&has_weight(&total)?, &is_all_missing])?)? {
            bail!(Value, "{}: the weights of a lane are all zero", op.name());
        }
        let reaches = map(Func::GreaterEqual, &[&map(Func::Divide, &[&running, &total])?, q])?;
        let is_found = map(Func::LogicalAnd, &[&reaches, &has_weight(&running)?])?;
        let ranks =
            self.apply(reduce(Reduction::ArgMax, AxisSet::single(last + 1)), &[&is_found])?;
        // The ranks of each lane go along its axis, and the quantiles then come first again.
        let (ranks, back) = ranks.with_last(AxisSet::single(0))?;
        let found = self
            .apply(Op::Move(MoveOp::GatherAlong { axis: last }), &[sorted, &ranks])?
            .view(back)?;
        found.reshaped(&[found.shape(), &[1]].concat())
    }

    /// Refuses the weights and the fractions that the kernel would refuse.
    fn check_weights(
        &self,
        op: &Op,
        weights: &Value,
        q: Option<&Value>,
        fractions: Fractions,
    ) -> Result<()> {
        let all_within = |x: &Value, limit: f64| {
            let from_zero = Value::map(Func::GreaterEqual, &[x, &Value::scalar(0.0)?])?;
            let to_limit = Value::map(Func::LessEqual, &[x, &Value::scalar(limit)?])?;
            self.holds(&Value::map(Func::LogicalAnd, &[&from_zero, &to_limit])?)
        };
        let whole = if fractions == Fractions::Percentile { 100.0 } else { 1.0 };
        if !q.map_or(Ok(true), |q| all_within(q, whole))? {
            bail!(Value, "{}: q must be from 0 to {whole}", op.name());
        } else if !all_within(weights, f64::MAX)? {
            bail!(Value, "{}: weights must be finite and not negative", op.name());
        }
        Ok(())
    }
}
