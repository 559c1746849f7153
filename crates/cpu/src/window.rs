//! Statistics of moving windows.

use nthdim_core::op::{Output, WindowOp};
use nthdim_core::{DType, Dense, Result};

use crate::Demand;

pub(crate) fn run(op: &WindowOp, x: &Dense, output: &Output) -> Result<Dense> {
    let mut result = Dense::empty(output.dtype, &output.shape)?;
    if result.size() > 0 {
        match op {
            WindowOp::Rolling(op) => crate::order::rolling(op, x, &mut result)?,
            WindowOp::Filter(op) => crate::order::filter::filter(op, x, &mut result)?,
        }
    }
    Ok(result)
}

pub(crate) fn demand(op: &WindowOp, dtype: DType) -> Demand {
    match op {
        // A stretch of a lane is argsorted, and each of its results is first a pair of keys.
        WindowOp::Rolling(_) => Demand {
            first_scratch: 32 + dtype.size(),
            input_time: 24.0,
            is_costly: true,
            ..Demand::default()
        },
        WindowOp::Filter(op) => crate::order::filter::demand(op, dtype.size()),
    }
}
