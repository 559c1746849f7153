//! The first `k` elements of lanes that come in tiles. A partial result is the winners so far, and
//! their positions in the whole lane.

use nthdim_core::op::{Op, OrderOp, TopKOp};
use nthdim_core::{Dense, Layout, Region, Result};

use super::Partial;
use crate::compose::{apply, argsort, concat, take_along};

/// As `op`, for lanes that may have fewer than `k` elements.
fn winners(op: TopKOp, x: &Dense) -> Result<Partial> {
    let len = op.axis.map_or(x.size(), |axis| x.shape()[axis]);
    apply(&Op::Order(OrderOp::TopK(TopKOp { k: op.k.min(len), ..op })), &[x])
}

/// The winners of `tile`, which is `region` of an array of shape `whole`.
pub fn start(op: TopKOp, tile: &Dense, region: &Region, whole: &[usize]) -> Result<Partial> {
    let mut partial = winners(op, tile)?;
    let placed = Layout::contiguous(whole)?.window(&region.start(), &region.shape())?;
    for position in partial[1].cells_mut::<i64>()? {
        let in_tile = *position as usize;
        *position = match op.axis {
            Some(axis) => region[axis].start + in_tile,
            None => placed.offsets_in(in_tile..in_tile + 1).sum(),
        } as i64;
    }
    Ok(partial)
}

pub fn merge(op: TopKOp, a: &Partial, b: &Partial) -> Result<Partial> {
    let axis = op.axis.unwrap_or(0);
    let values = concat(&[&a[0], &b[0]], axis)?;
    let positions = concat(&[&a[1], &b[1]], axis)?;
    // Of equal values the first wins, and tiles come in any order. So they compete in the lane's order.
    let order = argsort(&positions, axis, false)?;
    let mut both = winners(op, &take_along(&values, &order, axis)?)?;
    both[1] = take_along(&positions, &take_along(&order, &both[1], axis)?, axis)?;
    Ok(both)
}
