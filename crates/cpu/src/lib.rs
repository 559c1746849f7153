//! Runs nthdim's operations on strided memory, on all cores.

mod copy;
mod order;

use nthdim_core::op::{Op, Output, Results};
use nthdim_core::{Dense, Result};

pub use crate::copy::{contiguous, copy, copy_into, copy_into_part, to_byte_order};

/// Computes `op` into new contiguous arrays.
///
/// The inputs are in native byte order, and `outputs` is what [`Op::infer`] made of them.
#[inline]
pub fn run(op: &Op, inputs: &[&Dense], outputs: &[Output]) -> Result<Results<Dense>> {
    match op {
        Op::Order(op) => order::run(op, inputs, outputs),
    }
}
