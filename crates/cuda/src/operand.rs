//! The inputs of an operation on a GPU, some of which may be in the host's memory.

use std::borrow::Cow;

use nthdim_core::{DType, Dense, Error, Layout, Result, error};

use crate::{Gpu, Tensor};

/// An input, in native byte order.
///
/// The host may give single numbers, indices and the parameters of an operation. Any other array of
/// its own is refused, so that no large transfer happens unasked.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub enum Operand<'a> {
    Device(&'a Tensor),
    Host(&'a Dense),
}

impl<'a> From<&'a Tensor> for Operand<'a> {
    fn from(tensor: &'a Tensor) -> Self {
        Self::Device(tensor)
    }
}

impl<'a> Operand<'a> {
    pub(crate) fn dtype(self) -> DType {
        match self {
            Self::Device(tensor) => tensor.dtype(),
            Self::Host(dense) => dense.dtype(),
        }
    }

    pub(crate) fn layout(self) -> &'a Layout {
        match self {
            Self::Device(tensor) => tensor.layout(),
            Self::Host(dense) => dense.layout(),
        }
    }

    /// Its bytes, if it is one number in the host's memory, perhaps broadcast.
    pub(crate) fn number(self) -> Option<&'a [u8]> {
        let Self::Host(dense) = self else { return None };
        let (layout, size) = (dense.layout(), dense.dtype().size());
        (dense.size() > 0 && layout.strides().iter().all(|&stride| stride == 0))
            .then(|| &dense.cells()[layout.offset() * size..][..size])
    }

    /// Its real numbers in row-major order, for the host. It waits for a GPU that has them.
    pub(crate) fn numbers(self, gpu: &'static Gpu) -> Result<Vec<f64>> {
        let dense = match self {
            Self::Device(_) => self.on(gpu)?.download()?,
            Self::Host(dense) => dense.clone(),
        };
        Ok(nthdim_cpu::cast(&dense, DType::F64)?.cells()[..dense.size()].to_vec())
    }

    /// The array on `gpu`, which it must be on already unless it is one number.
    pub(crate) fn on(self, gpu: &'static Gpu) -> Result<Cow<'a, Tensor>> {
        match self {
            Self::Host(_) if self.number().is_none() => Err(mixed(gpu, "cpu")),
            _ => self.moved_to(gpu),
        }
    }

    /// The array on `gpu`, which it must be on already unless it is in the host's memory.
    pub(crate) fn moved_to(self, gpu: &'static Gpu) -> Result<Cow<'a, Tensor>> {
        match self {
            Self::Device(tensor) if std::ptr::eq(tensor.gpu(), gpu) => Ok(Cow::Borrowed(tensor)),
            Self::Device(tensor) => Err(mixed(gpu, tensor.gpu())),
            Self::Host(dense) => Tensor::upload(gpu, dense).map(Cow::Owned),
        }
    }
}

fn mixed(one: &Gpu, other: impl std::fmt::Display) -> Error {
    error!(Value, "the arrays are on {one} and {other}; move them together with to_device")
}
