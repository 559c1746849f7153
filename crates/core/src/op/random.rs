//! Drawing random numbers.

use serde::{Deserialize, Serialize};

use super::{Input, Output, Results};
use crate::shape::{self, Tuple};
use crate::{DType, Kind, Result, Shape, bail};

/// A family of distributions. Its parameters, which are arrays, are listed with each.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Distribution {
    /// Low and high; high itself is left out.
    Uniform,
    /// Mean and standard deviation.
    Normal,
    /// Mean and standard deviation of the logarithm.
    LogNormal,
    /// Scale.
    Exponential,
    /// Shape and scale.
    Gamma,
    /// Both shapes.
    Beta,
    /// Trials and probability.
    Binomial,
    /// Mean.
    Poisson,
    /// Low and high, which are integers.
    Integers {
        /// Whether high itself can be drawn.
        endpoint: bool,
    },
    /// None: the result is the flat indices of its own shape, in random order.
    Permutation,
}

/// A draw, whose values follow from these fields and the parameters alone.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct RandomOp {
    pub distribution: Distribution,
    pub seed: u128,
    /// How many draws came before from this seed.
    pub draw: u64,
    /// How many blocks of a longer draw come before these values.
    pub first_block: usize,
    pub dtype: DType,
    /// By default, the shape that the parameters broadcast to.
    pub shape: Option<Shape>,
}

impl RandomOp {
    /// The values in a block, each of which has a generator of its own.
    pub const BLOCK: usize = 16 << 10;

    pub(super) fn name(&self) -> &'static str {
        match self.distribution {
            Distribution::Uniform => "uniform",
            Distribution::Normal => "normal",
            Distribution::LogNormal => "lognormal",
            Distribution::Exponential => "exponential",
            Distribution::Gamma => "gamma",
            Distribution::Beta => "beta",
            Distribution::Binomial => "binomial",
            Distribution::Poisson => "poisson",
            Distribution::Integers { .. } => "integers",
            Distribution::Permutation => "permutation",
        }
    }

    pub(super) fn infer(&self, inputs: &[Input<'_>]) -> Result<Results<Output>> {
        use Distribution::*;
        let whole = |dtype: DType| dtype.is_integer() || dtype == DType::Bool;
        let (parameters, suits) = match self.distribution {
            Integers { .. } => (2, whole(self.dtype)),
            Binomial => (2, self.dtype == DType::I64),
            Poisson => (1, self.dtype == DType::I64),
            Permutation => (0, self.dtype == DType::I64),
            family => (
                if family == Exponential { 1 } else { 2 },
                matches!(self.dtype, DType::F32 | DType::F64),
            ),
        };
        if !suits || inputs.len() != parameters {
            bail!(Type, "cannot draw {} from {} parameters", self.dtype, inputs.len());
        }
        let mut shape = self.shape.clone().unwrap_or_default();
        for input in inputs {
            let fraction =
                input.dtype.kind() == Kind::Float && !matches!(self.distribution, Integers { .. });
            if !whole(input.dtype) && !fraction {
                bail!(Type, "a parameter cannot be {}", input.dtype);
            }
            shape = shape::broadcast(&shape, input.shape)?;
            if let Some(size) = self.shape.as_ref().filter(|size| **size != shape) {
                bail!(
                    Value,
                    "parameters of shape {} do not fit size {}",
                    Tuple(input.shape),
                    Tuple(size)
                );
            }
        }
        Ok(Output::one(self.dtype, shape))
    }
}
