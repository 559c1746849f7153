//! Calling a user's function, and checking what it gives.

use nthdim_core::op::{Blockwise, Output, Results, UserOp};
use nthdim_core::shape::Tuple;
use nthdim_core::{ByteOrder, Casting, DType, Dense, Result, bail};

use crate::Demand;

/// A call through Python takes about as long as copying this many bytes. Counting it makes tiles large
/// enough for the function's own work to dominate.
const CALL_TIME: f64 = 2e6;
/// A function of NumPy's makes a few passes over its input.
const INPUT_TIME: f64 = 8.0;

pub(crate) fn run(op: &UserOp, inputs: &[&Dense], outputs: &[Output]) -> Result<Results<Dense>> {
    if outputs.iter().all(|output| output.size() == 0) {
        return outputs.iter().map(|output| Dense::empty(output.dtype, &output.shape)).collect();
    }
    let results = op.function.body.call(inputs)?;
    if results.len() != outputs.len() {
        bail!(Value, "the function gave {} results, not {}", results.len(), outputs.len());
    }
    results.into_iter().zip(outputs).map(|(result, output)| checked(result, output)).collect()
}

/// `result` as `output` describes it, in memory that the function cannot change later.
fn checked(result: Dense, output: &Output) -> Result<Dense> {
    if result.shape() != &output.shape[..] {
        let [given, wanted] = [result.shape(), &output.shape].map(Tuple);
        bail!(Value, "the function gave shape {given} where {wanted} was expected");
    } else if !result.dtype().can_cast(output.dtype, Casting::SameKind) {
        let [given, wanted] = [result.dtype(), output.dtype];
        bail!(
            Type,
            "the function gave {given} where {wanted} was expected; state its dtype if it varies"
        );
    }
    crate::cast(&*crate::to_byte_order(&result, ByteOrder::NATIVE)?, output.dtype)
}

pub(crate) fn demand(op: &UserOp, dtypes: &[DType]) -> Demand {
    let widest = dtypes.iter().chain(&op.dtypes).map(|dtype| dtype.size()).max().unwrap_or(0);
    let temporaries = op.temporaries.saturating_mul(widest);
    // The function may be given a copy of each input, and each of its results is copied.
    let plain = Demand {
        first_scratch: widest,
        other_scratch: widest,
        result_scratch: widest * op.dtypes.len(),
        input_time: INPUT_TIME,
        call_time: CALL_TIME,
        ..Demand::default()
    };
    match op.blockwise {
        Blockwise::Blocks { .. } => {
            Demand { result_scratch: plain.result_scratch.saturating_add(temporaries), ..plain }
        }
        Blockwise::Gufunc { .. } => Demand {
            first_scratch: widest.saturating_add(temporaries),
            other_scratch: widest.saturating_add(temporaries),
            is_costly: true,
            ..plain
        },
    }
}
