//! A statistic of each group of positions along an axis.

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::access::{Accesses, InputAccess};
use super::{Input, Op, OrderOp, Output, ReduceOp, Reduction, Results, SelectOp};
use crate::shape::{self, AxisSet, Tuple};
use crate::{Result, bail};

/// What is computed for each group. None of these keeps its reduced axes.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub enum GroupStatistic {
    Reduce(ReduceOp),
    Select(SelectOp),
    /// As [`OrderOp::Weighted`].
    Weighted(SelectOp),
    /// As [`OrderOp::Masked`].
    Masked(SelectOp),
}

impl GroupStatistic {
    /// The operation on a single group.
    pub fn op(self) -> Op {
        match self {
            Self::Reduce(op) => Op::Reduce(op),
            Self::Select(op) => Op::Order(OrderOp::Select(op)),
            Self::Weighted(op) => Op::Order(OrderOp::Weighted(op)),
            Self::Masked(op) => Op::Order(OrderOp::Masked(op)),
        }
    }

    /// The axes that it reduces.
    pub fn axes(self) -> AxisSet {
        match self {
            Self::Reduce(ReduceOp { axes, .. })
            | Self::Select(SelectOp { axes, .. })
            | Self::Weighted(SelectOp { axes, .. })
            | Self::Masked(SelectOp { axes, .. }) => axes,
        }
    }

    /// The same statistic over other axes.
    #[must_use]
    pub fn over(self, axes: AxisSet) -> Self {
        match self {
            Self::Reduce(op) => Self::Reduce(ReduceOp { axes, ..op }),
            Self::Select(op) => Self::Select(SelectOp { axes, ..op }),
            Self::Weighted(op) => Self::Weighted(SelectOp { axes, ..op }),
            Self::Masked(op) => Self::Masked(SelectOp { axes, ..op }),
        }
    }

    /// How many of its first inputs have an element for each position. Any other gives quantiles.
    pub fn arrays(self) -> usize {
        match self {
            Self::Reduce(_) | Self::Select(_) => 1,
            Self::Weighted(_) | Self::Masked(_) => 2,
        }
    }
}

/// A statistic of each group. Its inputs are those of the statistic, and then a vector of labels.
///
/// The axes of the result are those of any quantiles, then the groups, then those that are not reduced.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct GroupOp {
    /// It reduces `axis`, and perhaps other axes, which belong to every group whole.
    pub statistic: GroupStatistic,
    /// The axis that the labels run along.
    pub axis: usize,
    /// The number of groups. A position with a negative label is in none.
    pub groups: usize,
    /// How many neighbours on either side of each of its positions a group takes too.
    pub reach: usize,
}

impl GroupOp {
    /// No more groups than this are accepted, since each takes memory even if it is empty.
    pub const MOST_GROUPS: usize = 1 << 28;

    /// The place of the groups among the axes of a result, given the rank of that and of the first input.
    pub fn group_axis(&self, input_rank: usize, result_rank: usize) -> usize {
        let reduced = self.statistic.axes();
        result_rank - 1 - (0..input_rank).filter(|&axis| !reduced.contains(axis)).count()
    }

    pub(super) fn infer(&self, inputs: &[Input<'_>]) -> Result<Results<Output>> {
        let (labels, inputs) = inputs.split_last().expect("the labels are an input");
        let x = inputs[0];
        if let GroupStatistic::Reduce(op) = self.statistic
            && matches!(op.reduction, Reduction::ArgMin | Reduction::ArgMax)
        {
            bail!(Type, "it does not take groups");
        } else if !labels.dtype.is_integer() {
            bail!(Type, "labels must be integers, not {}", labels.dtype);
        } else if labels.shape != [x.shape[self.axis]] {
            bail!(
                Value,
                "labels of shape {} do not match shape {}",
                Tuple(labels.shape),
                Tuple(x.shape)
            );
        } else if self.groups > Self::MOST_GROUPS {
            bail!(Value, "{} groups are more than the limit of {}", self.groups, Self::MOST_GROUPS);
        }
        let mut results = self.statistic.op().infer(inputs)?;
        let shape = &mut results[0].shape;
        shape.insert(self.group_axis(x.shape.len(), shape.len() + 1), self.groups);
        shape::checked_size(shape)?;
        Ok(results)
    }

    pub(super) fn access(&self, inputs: &[Input<'_>], result: &[usize]) -> Accesses {
        let (_, inputs) = inputs.split_last().expect("the labels are an input");
        let rank = inputs[0].shape.len();
        let before = self.group_axis(rank, result.len()) + 1;
        let lanes = InputAccess::reduced(rank, self.statistic.axes(), false, before);
        let mut accesses = SmallVec::from_elem(lanes, self.statistic.arrays());
        accesses.extend(inputs[accesses.len()..].iter().map(|q| InputAccess::whole(q.shape.len())));
        accesses.push(InputAccess::whole(1));
        accesses
    }
}
