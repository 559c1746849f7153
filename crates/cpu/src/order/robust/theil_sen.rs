//! The Theil-Sen slope of each lane: the median of the slopes between all pairs of its points.

use nthdim_core::op::{NanPolicy, RobustOp};
use nthdim_core::{DType, Dense, Result, parallel};

use super::nan_refusal;
use super::slopes::Points;
use crate::order::lanes::TASK_ELEMENTS;
use crate::order::wide::{WideLanes, WideScratch};

/// The float64 slope of each lane of `y` over the same lane of `x`.
pub fn slopes(op: &RobustOp, y: &Dense, x: &Dense) -> Result<Dense> {
    let y = WideLanes::new(y, op.axes)?;
    let x = WideLanes::new(x, op.axes)?;
    let len = y.len;
    let mut slopes = Dense::empty(DType::F64, &[y.count])?;
    let batch = y.batch.min(8 * TASK_ELEMENTS / len.saturating_mul(len)).max(1);
    let tasks = (0..y.count).step_by(batch).zip(slopes.cells_mut::<f64>()?.chunks_mut(batch));
    let start = || Ok(<(Points, [WideScratch; 2])>::default());
    parallel::for_each_with(tasks, start, |(points, [y_room, x_room]), (first, slopes)| {
        let lanes = first..first + slopes.len();
        let y = y.floats(lanes.clone(), 0..len, y_room)?.chunks(len);
        let x = x.floats(lanes, 0..len, x_room)?.chunks(len);
        for (slope, (y, x)) in slopes.iter_mut().zip(y.zip(x)) {
            points.set(x, y);
            *slope = match op.nan_policy {
                NanPolicy::Raise if points.len() < len => return Err(nan_refusal()),
                NanPolicy::Propagate if points.len() < len => f64::NAN,
                _ => points.median_slope()?,
            };
        }
        Ok(())
    })?;
    Ok(slopes)
}
