//! Gathers and searches in lanes that are too long for memory, or of which little is wanted.
//!
//! A tile of keys is looked up in order, so that each part of the lane is read at most once for it.
//! Where there are many such tiles, all the keys are sorted first and the results are put back after.

use nthdim_core::Result;
use nthdim_core::op::{self, MoveOp, Op, OrderOp, Side};

use super::build::{self, positions};
use crate::Value;
use crate::stream::{Planner, Tiled};

/// The memory that one key of a tile takes.
const KEY_BYTES: usize = 128;
/// Up to this many tiles of keys, reading the lane for each is quicker than two sorts.
const UNSORTED_TILES: usize = 8;
/// Fewer keys than one for so many elements of a lane leave most of its blocks unread.
const SPARSE: usize = 1 << 16;

impl Planner<'_> {
    /// `op` on a `table` that is read in parts along `axis`.
    pub(super) fn probe(
        &self,
        op: Op,
        table: &Value,
        keys: &Value,
        axis: usize,
        ascending: bool,
    ) -> Result<Value> {
        let span = (self.room() / 32 / table.dtype().size()).clamp(64, 4 << 20);
        let plain = build::plain(op.clone(), &[table, keys])?;
        Ok(plain.recast(Tiled::Probe { op, axis, span, ascending }, &[table.clone(), keys.clone()]))
    }

    /// As [`Planner::probe`], where the lanes of `keys` and of the result run along `along`.
    fn look_up(
        &self,
        op: Op,
        (table, axis): (&Value, usize),
        (keys, along): (&Value, usize),
    ) -> Result<Value> {
        let is_gather = matches!(op, Op::Move(MoveOp::Gather { .. }));
        if keys.shape()[along].saturating_mul(KEY_BYTES) / UNSORTED_TILES <= self.room() {
            return self.probe(op, table, keys, axis, false);
        }
        let both = self.keep(&self.sort_by(
            keys,
            Some(&positions(keys.shape(), along)?),
            along,
            false,
        )?)?;
        let found = self.probe(op, table, &both[0], axis, true)?;
        match is_gather {
            true => self.unsort(&both[1].along(axis, found.shape())?, &found, axis),
            false => self.unsort(&both[1], &found, along),
        }
    }

    pub(super) fn search(
        &self,
        side: Side,
        inputs: &[Value],
        plain: &Value,
    ) -> Result<Option<Value>> {
        let (op, table, values) = (Op::Order(OrderOp::Search { side }), &inputs[0], &inputs[1]);
        let last = table.shape().len() - 1;
        let (len, lanes) = (table.shape()[last], table.size() / table.shape()[last]);
        if self.fits(&op, len * (inputs.len() - 1), table.dtype())
            && plain.size() / lanes >= len / SPARSE
        {
            return Ok(None);
        }
        let table = match inputs.get(2) {
            Some(sorter) => {
                self.apply(Op::Move(MoveOp::GatherAlong { axis: last }), &[table, sorter])?
            }
            None => table.clone(),
        };
        let keys = match (last, values.shape().is_empty()) {
            (0, _) => values.flat()?,
            (_, true) => values.broadcast(&op::replaced(table.shape(), last, 1, &[1]))?,
            (_, false) => values.broadcast(plain.shape())?,
        };
        let found = self.look_up(op, (&table, last), (&keys, keys.shape().len() - 1))?;
        found.reshaped(plain.shape()).map(Some)
    }

    pub(super) fn gather_along(
        &self,
        axis: usize,
        inputs: &[Value],
        plain: &Value,
    ) -> Result<Option<Value>> {
        let (op, x) = (Op::Move(MoveOp::GatherAlong { axis }), &inputs[0]);
        if self.fits(&op, x.shape()[axis], x.dtype()) {
            return Ok(None);
        }
        self.look_up(op, (x, axis), (&inputs[1].broadcast(plain.shape())?, axis)).map(Some)
    }

    /// Indices into an axis of this length as int64, counted from its start. One outside it is an error.
    pub(super) fn checked_positions(&self, indices: &Value, len: usize) -> Result<Value> {
        self.apply(Op::Move(MoveOp::Gather { axis: 0 }), &[&Value::iota(len), indices])
    }

    pub(super) fn gather(
        &self,
        axis: usize,
        inputs: &[Value],
        plain: &Value,
    ) -> Result<Option<Value>> {
        let (op, x, indices) = (Op::Move(MoveOp::Gather { axis }), &inputs[0], &inputs[1..]);
        let indexed = &x.shape()[axis..axis + indices.len()];
        let len: usize = indexed.iter().product();
        let spread =
            &plain.shape()[axis..axis + plain.shape().len() + indices.len() - x.shape().len()];
        // Keys that lead to most of the blocks save nothing.
        let block: usize = Self::grain(x)?[axis..axis + indices.len()].iter().product();
        if self.fits(&op, len, x.dtype())
            && spread.iter().product::<usize>().saturating_mul(block) >= len
        {
            return Ok(None);
        }
        let flat = match indices {
            [only] => only.clone(),
            _ => {
                let counted_forward =
                    |(index, &len)| self.checked_positions(index, len)?.broadcast(spread);
                let coordinates =
                    indices.iter().zip(indexed).map(counted_forward).collect::<Result<Vec<_>>>()?;
                build::plain(
                    Op::Move(MoveOp::Ravel { shape: indexed.into() }),
                    &Vec::from_iter(&coordinates),
                )?
            }
        };
        let table = x.reshaped(&op::replaced(x.shape(), axis, indices.len(), &[len]))?;
        self.look_up(op, (&table, axis), (&flat.flat()?, 0))?.reshaped(plain.shape()).map(Some)
    }
}
