//! Sorting, selection and search along any axis.

use nthdim_core::op::{OrderOp, Output, Results};
use nthdim_core::{Dense, Result, bail};

pub(crate) fn run(op: &OrderOp, _: &[&Dense], _: &[Output]) -> Result<Results<Dense>> {
    bail!(Type, "{op:?} has no kernel")
}
