//! Operations whose partial results on tiles merge into the whole result.
//!
//! An operation is a [`Fold`] only if it is listed here, with its own rule for merging.

mod top_k;

use nthdim_core::op::access::{Accesses, AxisAccess, InputAccess};
use nthdim_core::op::{
    BinOp, Func, GroupOp, Input, LinalgOp, Op, OrderOp, Output, ReduceOp, Reduction, Results,
    TopKOp,
};
use nthdim_core::{DType, Dense, Kind, Region, Result, Shape};
use serde::{Deserialize, Serialize};
use smallvec::smallvec;

use crate::Demand;
use crate::compose::{apply_one, reshape, to_dtype};
use crate::fused::{self, Folding};

/// An operation that can take its inputs tile by tile, in any order.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Fold {
    /// The states of the reduction's own kernel merge.
    Reduce(ReduceOp),
    /// The winners of two tiles compete again.
    TopK(TopKOp),
    /// The products of slices of the inner axis add up.
    Matmul,
    /// The counts of `bincount` add up. The bins are those below `len`.
    Count {
        /// The number of bins.
        len: usize,
    },
    /// The counts of a histogram add up.
    Histogram {
        /// As for [`BinOp::Histogram`].
        equal: bool,
    },
    /// The sums or the counts of groups add up. They have no window.
    GroupTotals(GroupOp),
}

/// What is known of one cell of a fold's results from some of the tiles.
pub type Partial = Results<Dense>;

/// The space that a fold's tiles are cut from, and how its arrays lie in that.
pub struct Domain {
    /// The length of each axis.
    pub shape: Shape,
    /// How each input follows those axes.
    pub inputs: Accesses,
    /// How the results follow them. The other axes are folded away.
    pub result: InputAccess,
}

/// The time and the memory that a fold takes for one tile.
pub struct TileDemand {
    /// In bytes that could be copied meanwhile.
    pub time: f64,
    /// The bytes for the kernel.
    pub scratch: usize,
    /// The bytes for the partial result and for merging it.
    pub partial: usize,
}

impl Fold {
    /// The operation that it computes.
    pub fn op(self) -> Op {
        match self {
            Self::Reduce(op) => Op::Reduce(op),
            Self::TopK(op) => Op::Order(OrderOp::TopK(op)),
            Self::Matmul => Op::Linalg(LinalgOp::Matmul),
            Self::Count { len } => Op::Bin(BinOp::Count { min_len: len }),
            Self::Histogram { equal } => Op::Bin(BinOp::Histogram { equal }),
            Self::GroupTotals(op) => Op::Group(op),
        }
    }

    /// Its domain, for a first result of this shape.
    pub fn domain(self, inputs: &[Input<'_>], result: &[usize]) -> Domain {
        let mut accesses = self.op().access(inputs, result);
        let first = inputs[0].shape;
        let weights = match self {
            Self::Matmul => {
                // The inner axis comes after those of the result.
                let inner = AxisAccess::Follows(result.len());
                accesses[0][first.len() - 1] = inner;
                accesses[1][inputs[1].shape.len().saturating_sub(2)] = inner;
                let shape = result.iter().chain(first.last()).copied().collect();
                return Domain {
                    shape,
                    inputs: accesses,
                    result: InputAccess::identity(result.len()),
                };
            }
            Self::Reduce(_) | Self::TopK(_) => None,
            Self::GroupTotals(op) => {
                accesses[1][0] = AxisAccess::Follows(op.axis);
                None
            }
            Self::Count { .. } => Some(1),
            Self::Histogram { .. } => Some(2),
        };
        let result = accesses[0].inverted(result.len());
        accesses[0] = InputAccess::identity(first.len());
        if let Some(weights) = weights.and_then(|index| accesses.get_mut(index)) {
            *weights = InputAccess::identity(first.len());
        }
        Domain { shape: first.into(), inputs: accesses, result }
    }

    /// The bytes in a partial result for each element of the result, if the first input has this dtype.
    pub fn state_bytes(self, dtype: DType) -> usize {
        use Reduction::*;
        match self {
            _ if dtype.kind() == Kind::Complex => 48,
            Self::Reduce(op) => match op.reduction {
                Min | Max | Any | All => 8,
                ArgMin | ArgMax => 16,
                Sum | Prod | Mean | Var(_) | Std(_) | CountNonzero => 24,
            },
            Self::TopK(_) => 16,
            Self::Matmul | Self::Count { .. } | Self::Histogram { .. } | Self::GroupTotals(_) => 8,
        }
    }

    /// What it takes for a tile with these inputs, which bears on `cell` of the results.
    pub fn demand(self, inputs: &[Input<'_>], cell: &Output) -> TileDemand {
        /// Merging reads two partial results and writes one.
        const MERGE_TIME: f64 = 3.0;
        /// The copies of a partial result that a merge by ordinary operations makes.
        const MERGE_COPIES: usize = 6;
        /// Totals that are in their final dtype are added in place.
        const TOTAL_COPIES: usize = 2;
        /// The time that a winner of `top_k` takes to be sorted among those of other tiles.
        const WINNER_TIME: f64 = 100.0;
        let x = inputs[0];
        let state = cell.size().saturating_mul(self.state_bytes(x.dtype));
        let dtypes: Vec<DType> = inputs.iter().map(|input| input.dtype).collect();
        let kernel = Demand::of(&self.op(), &dtypes);
        let (time, scratch, copies) = match self {
            // The kernel takes a contiguous tile, and floats of 32 bits or more as they are.
            Self::Reduce(ReduceOp { dtype: None, .. })
                if x.dtype.kind() == Kind::Float && x.dtype.size() >= 4 =>
            {
                (x.bytes() as f64 / 2.0, x.bytes(), 1)
            }
            Self::Reduce(_) => {
                let converted = x.size().saturating_mul(2 * x.dtype.size().max(4));
                (8.0 * x.size() as f64, x.bytes().saturating_add(converted), 1)
            }
            Self::TopK(_) => {
                let time = x.bytes() as f64 + WINNER_TIME * cell.size() as f64;
                (time, kernel.scratch(inputs, x.size(), cell), MERGE_COPIES)
            }
            Self::GroupTotals(op) => {
                let lane = op.statistic.axes().count(x.shape);
                let scratch = kernel.scratch(inputs, lane, cell).saturating_add(state);
                (kernel.time(inputs, lane, cell), scratch, TOTAL_COPIES)
            }
            Self::Matmul | Self::Count { .. } | Self::Histogram { .. } => {
                let inner = x.shape.last().copied().unwrap_or(1);
                let scratch = kernel.scratch(inputs, inner, cell).saturating_add(state);
                (kernel.time(inputs, inner, cell), scratch, MERGE_COPIES)
            }
        };
        TileDemand {
            time: time + MERGE_TIME * state as f64,
            scratch,
            partial: state.saturating_mul(copies),
        }
    }
}

/// A fold of one array.
pub struct TileFolder<'a> {
    /// How partial results are made and merged.
    pub fold: &'a Fold,
    /// The whole of the first input.
    pub input: &'a Output,
    /// The whole of the results.
    pub outputs: &'a [Output],
}

impl TileFolder<'_> {
    fn folding<'s>(&'s self, op: &'s ReduceOp, cell: &Region) -> Folding<'s> {
        Folding::new(op, self.input.dtype, &self.input.shape, cell.size())
    }

    /// The partial result for `cell` from one tile, which is `region` of the first input.
    pub fn start(&self, inputs: &[Dense], region: &Region, cell: &Region) -> Result<Partial> {
        match self.fold {
            Fold::Reduce(op) => {
                Ok(smallvec![self.folding(op, cell).states(&inputs[0], &region.start())?])
            }
            Fold::TopK(op) => top_k::start(*op, &inputs[0], region, &self.input.shape),
            Fold::Matmul | Fold::Count { .. } | Fold::Histogram { .. } | Fold::GroupTotals(_) => {
                Ok(smallvec![self.term(inputs)?])
            }
        }
    }

    /// The operation on one tile, in a dtype in which many such terms can be added.
    fn term(&self, inputs: &[Dense]) -> Result<Dense> {
        let dtype = self.outputs[0].dtype;
        // Half floats would round, and perhaps overflow, tile by tile.
        let is_half = dtype.kind() == Kind::Float && dtype.size() == 2;
        let widened = |x: &Dense| if is_half { fused::cast(x, DType::F32) } else { Ok(x.clone()) };
        let inputs = inputs.iter().map(widened).collect::<Result<Vec<_>>>()?;
        let term = apply_one(&self.fold.op(), &Vec::from_iter(&inputs))?;
        let is_inexact = matches!(dtype.kind(), Kind::Float | Kind::Complex);
        fused::cast(&term, if is_inexact { dtype.promote(DType::F64)? } else { dtype })
    }

    /// Merges `later` into `partial`.
    pub fn merge(&self, cell: &Region, partial: &mut Partial, mut later: Partial) -> Result<()> {
        match self.fold {
            Fold::Reduce(op) => self.folding(op, cell).merge(&mut partial[0], &mut later[0]),
            Fold::TopK(op) => top_k::merge(*op, partial, &later).map(|both| *partial = both),
            Fold::Matmul | Fold::Count { .. } | Fold::Histogram { .. } | Fold::GroupTotals(_) => {
                let add = if later[0].dtype() == DType::Bool { Func::LogicalOr } else { Func::Add };
                fused::update(add, &mut partial[0], &later[0])
            }
        }
    }

    /// The results in `cell`, once every tile has been merged into `partial`.
    pub fn finish(&self, cell: &Region, mut partial: Partial) -> Result<Results<Dense>> {
        let shape = cell.shape();
        match self.fold {
            Fold::Reduce(op) => {
                let dtype = self.outputs[0].dtype;
                Ok(smallvec![self.folding(op, cell).finish(&mut partial[0], dtype, &shape)?])
            }
            Fold::TopK(_)
            | Fold::Matmul
            | Fold::Count { .. }
            | Fold::Histogram { .. }
            | Fold::GroupTotals(_) => {
                let result =
                    |(x, output): (_, &Output)| reshape(&to_dtype(x, output.dtype)?, &shape);
                partial.into_iter().zip(self.outputs).map(result).collect()
            }
        }
    }
}
