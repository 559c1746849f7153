//! Discrete Fourier transforms along one axis.

use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::{Input, Output, Results};
use crate::{DType, Error, Kind, Result, Shape, bail};

/// Which transform is scaled by the length.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Norm {
    /// The inverse one.
    #[default]
    Backward,
    /// Both, by its square root.
    Ortho,
    /// The forward one.
    Forward,
}

impl FromStr for Norm {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match name {
            "backward" => Ok(Self::Backward),
            "ortho" => Ok(Self::Ortho),
            "forward" => Ok(Self::Forward),
            _ => bail!(Value, "norm must be \"backward\", \"ortho\" or \"forward\", not {name:?}"),
        }
    }
}

/// A transform of signals of `len` points along `axis`. The input is cut or padded with zeros to suit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct FourierOp {
    /// The axis of the signal.
    pub axis: usize,
    /// The number of points in the signal.
    pub len: usize,
    /// From the spectrum to the signal.
    pub inverse: bool,
    /// The signal is real, and the spectrum holds only its first `len / 2 + 1` terms.
    pub real: bool,
    /// The scaling.
    pub norm: Norm,
}

impl FourierOp {
    /// The factor on the plain sum.
    pub fn scale(&self) -> f64 {
        match (self.norm, self.inverse) {
            (Norm::Ortho, _) => (self.len as f64).sqrt().recip(),
            (Norm::Backward, true) | (Norm::Forward, false) => (self.len as f64).recip(),
            _ => 1.0,
        }
    }

    /// The lengths of a lane before and after.
    pub fn lens(&self) -> [usize; 2] {
        let spectrum = if self.real { self.len / 2 + 1 } else { self.len };
        if self.inverse { [spectrum, self.len] } else { [self.len, spectrum] }
    }

    pub(super) fn name(&self) -> &'static str {
        [["fft", "ifft"], ["rfft", "irfft"]][usize::from(self.real)][usize::from(self.inverse)]
    }

    pub(super) fn infer(&self, inputs: &[Input<'_>]) -> Result<Results<Output>> {
        let Input { dtype, shape } = inputs[0];
        let complex = match dtype.kind() {
            Kind::Complex if self.real && !self.inverse => bail!(Type, "{dtype} is not real"),
            Kind::Float | Kind::Complex => dtype.to_complex(),
            Kind::Datetime | Kind::Timedelta => bail!(Type, "{dtype} is not a number"),
            _ => DType::C128,
        };
        if self.len == 0 {
            bail!(Value, "a transform needs at least one point");
        }
        let mut shape = Shape::from_slice(shape);
        shape[self.axis] = self.lens()[1];
        Ok(Output::one(if self.real && self.inverse { complex.to_real() } else { complex }, shape))
    }
}
