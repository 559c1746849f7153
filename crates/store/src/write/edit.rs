//! Changing the values and the shape of an array that exists.

use std::sync::Arc;

use nthdim_core::index::{Pick, Picks};
use nthdim_core::shape::{self, Tuple};
use nthdim_core::{ByteOrder, Dense, Result, Shape, bail};

use super::target::Target;
use crate::array::handle::{ArrayState, Handle, advance_epoch};
use crate::cf::Encoding;
use crate::zarr::chunks::Splice;
use crate::zarr::meta::{Meta, V3};
use crate::{ArrayWriter, Points, Stored, Subset, Transaction, json};

/// One write to a stored array, which holds the store's lock. Dropping it undoes the write.
///
/// Begin it, then open what is to be written, then ask for the writer. Waiting for the lock while
/// holding a [`Reader`](crate::Reader) could deadlock with another writer, and so could committing
/// while holding one. Errors do not name the array.
#[must_use = "the write is undone unless `commit` is called"]
pub struct Edit {
    /// Takes the write. Readers that were opened before it do not see it, so a source may overlap its
    /// target. It is declared first so that it is dropped first.
    nested: Option<Transaction>,
    transaction: Transaction,
    handle: Arc<Handle>,
    stored: Stored,
    state: Arc<ArrayState>,
    resized: Option<Meta>,
}

impl Edit {
    /// The writer for all that the array or view stands for.
    pub fn assign(&mut self) -> Result<ArrayWriter<'_>> {
        let subset = self.stored.subset_in(&self.state)?;
        let transaction = self.nested.insert(self.handle.begin()?);
        ArrayWriter::zarr(target(transaction, &self.handle, &self.state), subset)
    }

    /// Makes room for values of this `shape` before position `index` of `axis`, or at its end, and
    /// returns the writer for them. Values that lack that axis are one step along it.
    pub fn insert(
        &mut self,
        index: Option<isize>,
        axis: isize,
        shape: &[usize],
    ) -> Result<ArrayWriter<'_>> {
        self.stored.check_whole()?;
        let old = &self.state.meta.shape;
        let axis = shape::axis(axis, old.len())?;
        let start = index.map_or(Ok(old[axis]), |index| boundary(index, axis, old[axis]))?;
        let has_axis = shape.len() == old.len();
        let added = if has_axis { shape[axis] } else { 1 };

        let transaction = self.nested.insert(self.handle.begin()?);
        let target = target(transaction, &self.handle, &self.state);
        let mut grown = old.clone();
        grown[axis] = old[axis].saturating_add(added);
        let pick =
            if has_axis { Pick::Range { start, len: added, step: 1 } } else { Pick::At(start) };
        let gap = Picks::along(axis, pick, &grown);
        if !shape.is_empty() && gap.shape()[..] != *shape {
            let (shape, old) = (Tuple(shape), Tuple(old));
            bail!(Value, "values of shape {shape} do not fit along axis {axis} of shape {old}");
        }
        let splice = Splice { axis, start, removed: 0, added };
        // Appended values overwrite whatever lies past the end, so no chunk has to be prepared.
        let meta = self.resized.insert(reshape(target, splice, start < old[axis])?);
        ArrayWriter::zarr(Target { meta, ..target }, Subset::whole(&grown).pick(&gap)?)
    }

    /// Keeps what was written, and returns the shape of the whole array.
    pub fn commit(self) -> Result<Shape> {
        self.nested.map(Transaction::commit).transpose()?;
        self.transaction.commit()?;
        Ok(self.resized.as_ref().unwrap_or(&self.state.meta).shape.clone())
    }
}

fn target<'a>(
    transaction: &'a Transaction,
    handle: &'a Handle,
    state: &'a ArrayState,
) -> Target<'a> {
    Target { transaction, place: &handle.place, meta: &state.meta, encoding: &state.encoding }
}

/// Changes the length of an axis, and returns the new metadata.
fn reshape(target: Target<'_>, splice: Splice, moves_chunks: bool) -> Result<Meta> {
    let Target { transaction, place, meta, .. } = target;
    let Splice { axis, removed, added, .. } = splice;
    let mut shape = meta.shape.clone();
    shape[axis] = (shape[axis] - removed).saturating_add(added);
    let resized = meta.with("shape", shape.to_vec().into())?;
    if removed != added {
        if moves_chunks {
            target.chunks()?.splice(transaction, splice)?;
        }
        transaction.put(&place.prefix, V3, json::document(&resized.document));
        advance_epoch(transaction, &place.prefix);
    }
    Ok(resized)
}

/// As [`reshape`], and the cells that it adds read as missing.
fn reshape_with_blanks(target: Target<'_>, splice: Splice) -> Result<Meta> {
    let meta = reshape(target, splice, true)?;
    let gap = Pick::Range { start: splice.start, len: splice.added, step: 1 };
    let gap = Subset::whole(&meta.shape).pick(&Picks::along(splice.axis, gap, &meta.shape))?;
    if !gap.shape().contains(&0) {
        let blank = target.encoding.blank(&meta)?;
        if blank != meta.fill {
            let encoding = &Encoding::raw(meta.dtype, ByteOrder::NATIVE);
            ArrayWriter::zarr(Target { meta: &meta, encoding, ..target }, gap)?
                .write_all(&blank.to_dense()?)?;
        }
    }
    Ok(meta)
}

impl Stored {
    /// Waits to become the store's only writer.
    pub fn begin_edit(&self) -> Result<Edit> {
        let handle = self.editable()?.clone();
        let (transaction, state) = handle.begin_edit()?;
        Ok(Edit { nested: None, transaction, handle, stored: self.clone(), state, resized: None })
    }

    /// Writes `values` to `points`. Of points that are the same, the last counts.
    pub fn assign_points(&self, points: &Points, values: &Dense) -> Result<()> {
        let handle = self.editable()?;
        handle.edit(|transaction, state| {
            target(transaction, handle, &state).write_points(
                &self.subset_in(&state)?,
                points,
                values,
            )
        })
    }

    fn check_whole(&self) -> Result<()> {
        if self.is_view() {
            bail!(Value, "a view cannot change the shape of its array");
        }
        Ok(())
    }

    /// Grows or shrinks each axis at `start`, or else at its end, and returns the new shape.
    pub fn resize(&self, shape: &[usize], start: Option<&[usize]>) -> Result<Shape> {
        self.check_whole()?;
        let handle = self.editable()?;
        handle.edit(|transaction, state| {
            let old = &state.meta.shape;
            if shape.len() != old.len() {
                bail!(Value, "shape {} cannot be resized to {}", Tuple(old), Tuple(shape));
            }
            let ends: Shape = old.iter().zip(shape).map(|(old, new)| *old.min(new)).collect();
            let start = start.unwrap_or(&ends);
            let fits = |i: usize| start[i] <= ends[i] || old[i] == shape[i];
            if start.len() != old.len() || !(0..old.len()).all(fits) {
                let (old, shape, start) = (Tuple(old), Tuple(shape), Tuple(start));
                bail!(Value, "shape {old} cannot be resized to {shape} at {start}");
            }
            // Shrinking first leaves less to move.
            let mut axes: Shape = (0..old.len()).filter(|&axis| old[axis] != shape[axis]).collect();
            axes.sort_by_key(|&axis| shape[axis] > old[axis]);
            let target = target(transaction, handle, &state);
            let mut resized = None;
            for axis in axes {
                let removed = old[axis] - ends[axis];
                let added = shape[axis] - ends[axis];
                let splice = Splice { axis, start: start[axis], removed, added };
                let meta = resized.as_ref().unwrap_or(&state.meta);
                resized = Some(reshape_with_blanks(Target { meta, ..target }, splice)?);
            }
            Ok(shape.into())
        })
    }

    /// Deletes the positions from `start` to just before `stop` of `axis`, and returns the new shape.
    pub fn delete(&self, start: isize, stop: Option<isize>, axis: isize) -> Result<Shape> {
        self.check_whole()?;
        let handle = self.editable()?;
        handle.edit(|transaction, state| {
            let axis = shape::axis(axis, state.meta.shape.len())?;
            let len = state.meta.shape[axis];
            let stop = stop.map_or(Ok(len), |stop| boundary(stop, axis, len))?;
            let start = boundary(start, axis, len)?;
            let Some(removed) = stop.checked_sub(start) else {
                bail!(Value, "the start {start} lies after the stop {stop}");
            };
            let splice = Splice { axis, start, removed, added: 0 };
            Ok(reshape(target(transaction, handle, &state), splice, true)?.shape)
        })
    }
}

/// A position between two cells, or at either end, that may count from the end.
fn boundary(index: isize, axis: usize, len: usize) -> Result<usize> {
    let position = if index < 0 { len.checked_add_signed(index) } else { Some(index as usize) };
    position
        .filter(|&at| at <= len)
        .ok_or_else(|| nthdim_core::index::out_of_bounds(index, axis, len))
}
