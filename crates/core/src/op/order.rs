//! Sorting, selection and search.

use smallvec::smallvec;

use super::{Input, Output, Results};
use crate::{Result, Shape};

/// An operation that depends on the order of elements.
#[derive(Clone, Debug, PartialEq)]
pub enum OrderOp {
    /// Sorts along an axis.
    Sort,
}

impl OrderOp {
    pub(super) fn name(&self) -> &'static str {
        "sort"
    }

    pub(super) fn infer(&self, inputs: &[Input<'_>]) -> Result<Results<Output>> {
        Ok(smallvec![Output { dtype: inputs[0].dtype, shape: Shape::from_slice(inputs[0].shape) }])
    }
}
