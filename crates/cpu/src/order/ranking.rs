//! What a selection wants from each lane, once its arguments have been checked.

use nthdim_core::op::{Fractions, Op, OrderOp, QuantileMethod};
use nthdim_core::{DType, Dense, Layout, Result, bail};
use smallvec::{SmallVec, smallvec};

use super::statistic::Statistic;
use super::{dense_as, elements};

/// An nth element or some quantiles, of lanes of one length.
pub struct Ranking<'a> {
    op: &'a OrderOp,
    pub(super) len: usize,
    rank: usize,
    q: SmallVec<[f64; 4]>,
}

impl<'a> Ranking<'a> {
    /// `argument` is the second input of `op`.
    #[inline]
    pub fn new(op: &'a OrderOp, argument: Option<&Dense>, len: usize) -> Result<Self> {
        let (rank, q) = match (op, argument) {
            (OrderOp::Quantile { fractions, .. }, Some(q)) => {
                let q = dense_as(q, DType::F64)?;
                (0, elements(&q).iter().map(|&q| fractions.of(q)).collect::<Result<_>>()?)
            }
            (_, Some(n)) => (checked_rank(n, len)?, smallvec![]),
            (_, None) => (0, smallvec![0.5]),
        };
        Ok(Self { op, len, rank, q })
    }

    #[inline]
    pub(super) fn statistic(&self) -> Statistic<'_> {
        match *self.op {
            OrderOp::Quantile { fractions, method, skip_missing, .. } => {
                let is_median = fractions == Fractions::Median;
                Statistic::Quantiles { q: &self.q, method, skip_missing, is_median }
            }
            _ => Statistic::Nth {
                rank: self.rank,
                reverse: matches!(self.op, OrderOp::Nth { reverse: true, .. }),
            },
        }
    }

    /// The results for a lane with `present` elements not missing, as a vector of `dtype`. `element`
    /// gives the one that has a rank.
    pub fn results(
        &self,
        (present, dtype): (usize, DType),
        element: &mut dyn FnMut(usize) -> Result<Dense>,
    ) -> Result<Dense> {
        let statistic = self.statistic();
        let mut results = Dense::empty(dtype, &[statistic.count()])?;
        for index in 0..statistic.count() {
            // The last element is missing if any is.
            let missing = self.len - 1;
            let present = if matches!(self.op, OrderOp::Nth { .. }) { self.len } else { present };
            let (ranks, weight) = statistic
                .position(index, present, self.len)
                .map_or(([missing; 2], 0.0), |at| ([at.lower, at.upper], at.weight));
            let lower = element(ranks[0])?;
            let upper = if ranks[0] == ranks[1] { lower.clone() } else { element(ranks[1])? };
            let place = Layout::new(&[], &[], index)?;
            crate::copy_into_part(&mut results, &place, &self.between([&lower, &upper], weight)?)?;
        }
        Ok(results)
    }

    /// The same selection from just two elements, so that it rounds as it does from a whole lane.
    fn between(&self, both: [&Dense; 2], weight: f64) -> Result<Dense> {
        let mut pair = Dense::empty(both[0].dtype(), &[2])?;
        for (index, x) in both.into_iter().enumerate() {
            crate::copy_into_part(
                &mut pair,
                &Layout::new(&[], &[], index)?,
                &x.with_layout(x.layout().select_axes([])?)?,
            )?;
        }
        let (op, argument) = match *self.op {
            OrderOp::Quantile { fractions, method, .. } => {
                let method = if method.interpolates() { QuantileMethod::Linear } else { method };
                let fractions =
                    if fractions == Fractions::Median { fractions } else { Fractions::Quantile };
                let op = OrderOp::Quantile {
                    axes: None,
                    fractions,
                    method,
                    skip_missing: false,
                    keepdims: false,
                };
                (op, Dense::from_slice(&[weight], &[])?)
            }
            _ => (
                OrderOp::Nth { axis: None, reverse: false, keepdims: false },
                Dense::zeros(DType::I64, &[])?,
            ),
        };
        let (op, inputs) = (Op::Order(op), [&pair, &argument]);
        Ok(crate::run(&op, &inputs, &op.infer(&inputs.map(Into::into))?)?.swap_remove(0))
    }
}

fn checked_rank(n: &Dense, len: usize) -> Result<usize> {
    let n = match n.dtype() {
        DType::U64 => i128::from(elements::<u64>(n)[0]),
        _ => i128::from(elements::<i64>(&*dense_as(n, DType::I64)?)[0]),
    };
    if !(0..len as i128).contains(&n) {
        bail!(Value, "n = {n} is outside 0 <= n < {len}");
    }
    Ok(n as usize)
}
