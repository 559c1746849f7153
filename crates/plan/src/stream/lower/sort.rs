//! Sorting lanes that do not fit in memory.
//!
//! One sweep sorts segments of each lane and spills them, and notes every so-manieth element as a
//! fence. The order of the fences then says, for any range of ranks, which part of each segment can
//! hold them. So any tile of the sorted lane is a sort of a little more than its own elements, and
//! neither ties nor skew can make one larger than another.

use nthdim_core::op::{MoveOp, Op, OrderOp, Output};
use nthdim_core::{Result, Shape};

use super::build::{plain, segmented};
use crate::stream::cost::lane_scratch;
use crate::stream::{Planner, Tiled};
use crate::{Kind, Value};

/// Segments that are longer sort more slowly, and are worth it only if there would be very many.
const QUICK_SEGMENT: usize = 4 << 20;
const SEGMENTS: usize = 64;
const SHORTEST_SEGMENT: usize = 64;
/// The memory that it takes to rank a fence.
const FENCE_BYTES: usize = 256;

pub fn sort(axis: usize, descending: bool, indices: bool) -> Op {
    Op::Order(OrderOp::Sort { axis: Some(axis as isize), descending, indices })
}

/// A segment and a stride that divides it, near those given. If it can be, the segment is made of
/// whole cells of `grain` or is an even part of one, so that no block is decoded for two tiles.
fn aligned(segment: usize, stride: usize, grain: usize) -> (usize, usize) {
    let parts = grain.div_ceil(segment);
    let even = (parts..2 * parts).find(|&parts| grain.is_multiple_of(parts));
    let fitted = even.map(|parts| if parts > 1 { grain / parts } else { segment / grain * grain });
    let divided = |fitted: usize| {
        let near = (stride.div_ceil(2)..=stride).rev().chain(stride + 1..2 * stride);
        near.into_iter()
            .find(|&stride| fitted.is_multiple_of(stride))
            .map(|stride| (fitted, stride))
    };
    fitted.and_then(divided).unwrap_or((segment / stride * stride, stride))
}

impl Planner<'_> {
    /// `keys` in stable order along `axis`, and then `payload`, which has their shape, in that order.
    pub(super) fn sort_by(
        &self,
        keys: &Value,
        payload: Option<&Value>,
        axis: usize,
        descending: bool,
    ) -> Result<Vec<Value>> {
        let (len, op) = (keys.shape()[axis], sort(axis, descending, payload.is_some()));
        let carried = payload.map_or(0, |payload| 8 + 3 * payload.dtype().size());
        let element = 4 * keys.dtype().size() + lane_scratch(&op, keys.dtype()) + carried;
        let arrange = |apply: &dyn Fn(Op, &[&Value]) -> Result<Value>| {
            let sorted = apply(op.clone(), &[keys])?;
            let take = |x| apply(Op::Move(MoveOp::GatherAlong { axis }), &[x, &sorted]);
            match payload {
                Some(payload) => Ok(vec![take(keys)?, take(payload)?]),
                None => Ok(vec![sorted.clone()]),
            }
        };
        let room = self.room();
        if len <= SHORTEST_SEGMENT || len.saturating_mul(element) <= room.min(self.promised) / 2 {
            return arrange(&plain);
        }
        // Two fit at once.
        let segment = (room / 2 / element)
            .min(QUICK_SEGMENT.max(len / SEGMENTS))
            .clamp(SHORTEST_SEGMENT, len);
        let fewest = len.saturating_mul(FENCE_BYTES) / room.max(Self::ALLOWANCE / 4);
        let stride =
            (segment / len.div_ceil(segment) / 32).min(4096).max(fewest).clamp(1, segment / 2);
        let (segment, stride) = aligned(segment, stride, Self::grain(keys)?[axis]);

        let mut runs = arrange(&|op, inputs| segmented(op, axis, segment, inputs))?;
        runs.push(runs[0].fences(axis, stride));
        let mut runs = self.keep(&runs)?;
        let fences = runs.pop().expect("it was pushed");
        // There are few enough fences for the allowance, if not for a tiny budget.
        let order = plain(sort(axis, descending, true), &[&fences])?;
        runs.insert(0, self.keep(&[plain(sort(axis, false, true), &[&order])?])?.swap_remove(0));

        let output = |x: &Value| Output { dtype: x.dtype(), shape: Shape::from_slice(x.shape()) };
        let (outputs, merge) = (
            runs[1..].iter().map(output).collect(),
            Tiled::Merge { axis, segment, stride, descending },
        );
        Ok(Value::many(Kind::Tiled(merge), runs.into(), outputs).into_vec())
    }

    /// `values` back in the order that they had before a sort, given their `positions` then.
    pub(super) fn unsort(&self, positions: &Value, values: &Value, axis: usize) -> Result<Value> {
        Ok(self.sort_by(positions, Some(values), axis, false)?.swap_remove(1))
    }
}
