//! Running or recording an operation. Every operation on arrays comes through here.

use nthdim_core::op::{Input, Op, Results};
use nthdim_core::{Dense, Result};
use smallvec::SmallVec;

use crate::Array;
use crate::array::Route;

type Few<T> = SmallVec<[T; 3]>;

/// Checks `op` against its inputs and computes it, or records it if one is deferred or stored.
///
/// Errors start with its name.
pub(crate) fn apply_many(op: &Op, inputs: &[&Array]) -> Result<Results<Array>> {
    let run = || {
        let gpu = crate::device::gpu::among(inputs.iter().copied());
        let is_recorded = |input: &&Array| match input.route() {
            Route::Deferred(_) | Route::Captured => true,
            // Work on a GPU does not stream, so it loads a stored input.
            Route::Stored(_) => gpu.is_none(),
            Route::Memory(_) | Route::Device(_) => false,
        };
        if inputs.iter().any(is_recorded) {
            return crate::graph::record(op, inputs);
        }
        let described: Few<Input<'_>> =
            inputs.iter().map(|x| Input { dtype: x.dtype(), shape: x.shape() }).collect();
        let outputs = op.infer(&described)?;
        if let Some(gpu) = gpu {
            return crate::device::gpu::apply(gpu, op, inputs, &outputs);
        }
        let mut operands = Few::new();
        for input in inputs {
            operands.push(input.operand()?);
        }
        let operands: Few<&Dense> = operands.iter().map(|operand| &**operand).collect();
        Ok(nthdim_cpu::run(op, &operands, &outputs)?.into_iter().map(Array::from).collect())
    };
    run().map_err(|error: nthdim_core::Error| error.within(op.name()))
}

/// As [`apply_many`], for an operation with one result.
#[inline]
pub(crate) fn apply(op: &Op, inputs: &[&Array]) -> Result<Array> {
    Ok(apply_many(op, inputs)?.swap_remove(0))
}
