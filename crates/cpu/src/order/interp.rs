//! Interpolation in each lane, through points of its own.

use bytemuck::{cast_slice, cast_slice_mut};
use nthdim_core::shape::AxisSet;
use nthdim_core::{DType, Dense, Result};
use nthdim_kernels::bins::interpolate;
use nthdim_order::Sides;

use super::codec;
use super::lanes::for_each_batch_of;
use super::scratch::Scratch;
use super::search::search_row;
use super::wide::{WideLanes, WideScratch};

/// Fills the float64 `result`, which is not empty. The inputs broadcast to it, but for `axis`.
pub(crate) fn interp_lanes(
    inputs: [&Dense; 3],
    axis: usize,
    [left, right]: [Option<f64>; 2],
    result: &mut Dense,
) -> Result<()> {
    let spread = |x: &Dense| {
        let shape = nthdim_core::op::replaced(result.shape(), axis, 1, &[x.shape()[axis]]);
        x.with_layout(x.layout().broadcast_to(&shape)?)
    };
    let [x, xp, fp] = [spread(inputs[0])?, spread(inputs[1])?, spread(inputs[2])?];
    let [x, xp, fp] = [&x, &xp, &fp].map(|x| WideLanes::new(x, AxisSet::single(axis)));
    let [x, xp, fp] = [x?, xp?, fp?];
    let codec = codec::<i64>(DType::F64, false);
    let inner = result.shape()[axis + 1..].iter().product();
    let output = (result.cells_mut::<i64>()?, x.len, inner);
    type Room = ([WideScratch; 3], [Scratch; 2]);
    let batch = x.batch.min(xp.batch);
    for_each_batch_of(x.count, x.len + xp.len, batch, output, |room: &mut Room, batch, rows| {
        let ([x_room, xp_room, fp_room], [places, tree]) = room;
        let places = places.get(x.len)?;
        let xs = x.floats(batch.clone(), 0..x.len, x_room)?.chunks(x.len);
        let xps = xp.floats(batch.clone(), 0..xp.len, xp_room)?.chunks(xp.len);
        let fps = fp.floats(batch, 0..fp.len, fp_room)?.chunks(fp.len);
        for ((row, xs), (xp, fp)) in
            cast_slice_mut(rows).chunks_mut(x.len).zip(xs).zip(xps.zip(fps))
        {
            // A sort leaves the missing values of a series at its end, and they are no points.
            let Some(last) = xp.iter().rposition(|x| !x.is_nan()) else {
                row.fill(f64::NAN);
                continue;
            };
            let [xp, fp] = [&xp[..=last], &fp[..=last]];
            search_row(&codec, cast_slice(xp), cast_slice(xs), Sides::Same(true), places, tree)?;
            interpolate(
                xp,
                fp,
                [left.unwrap_or(fp[0]), right.unwrap_or(fp[last])],
                xs,
                places,
                row,
            );
        }
        Ok(())
    })
}
