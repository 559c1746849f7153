//! Opening and closing gaps along an axis.
//!
//! A chunk that only changes its place is renamed, and a block that only changes its place is
//! copied as it is stored. The rest are decoded and put together again. Cells past the end of the
//! array may hold anything (another program may have shrunk it), so nothing is taken from there.

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;
use std::sync::Mutex;

use nthdim_core::{Result, Shape, parallel};
use nthdim_kernels::copy::strided;

use super::build::Estimate;
use super::{Chunk, Chunks, memory};
use crate::Transaction;
use crate::backend::{Edits, EntryValue, hold};
use crate::scratch::Scratch;
use crate::zarr::selection::{ravel, unravel};

/// Replaces `removed` cells from `start` on by `added` cells of the fill value.
#[derive(Clone, Copy)]
#[allow(missing_docs)]
pub struct Splice {
    pub axis: usize,
    pub start: usize,
    pub removed: usize,
    pub added: usize,
}

/// Old cells along the axis that stay together, and where the first of them goes.
#[derive(Clone)]
struct Stretch {
    from: Range<usize>,
    to: usize,
}

/// How a splice moves the cells along its axis: one stretch lies before the gap, and one after it.
struct Shift {
    axis: usize,
    stretches: [Stretch; 2],
    new_len: usize,
}

impl Shift {
    /// What goes into new chunk or block number `index`, when each has `side` cells along the axis.
    /// `to` counts from the start of that chunk or block.
    fn sources(&self, index: usize, side: usize) -> impl Iterator<Item = Stretch> {
        self.stretches.iter().filter_map(move |Stretch { from, to }| {
            let (first, end) = ((index * side).max(*to), ((index + 1) * side).min(to + from.len()));
            let old = |position: usize| position - to + from.start;
            (first < end).then(|| Stretch { from: old(first)..old(end), to: first - index * side })
        })
    }

    /// The old chunk or block that can serve unchanged as the new one with number `index`.
    fn same_as(&self, index: usize, side: usize) -> Option<usize> {
        let Stretch { from, to } = self.sources(index, side).next()?;
        // A last, partly filled one can stay only if the cells past the new end were never data.
        let is_last =
            index * side + from.len() == self.new_len && from.end == self.stretches[1].from.end;
        (to == 0 && from.start % side == 0 && (from.len() == side || is_last))
            .then_some(from.start / side)
    }

    /// The new chunks or blocks that take cells from the old one with number `index`.
    fn targets(&self, index: usize, side: usize) -> impl Iterator<Item = usize> {
        self.stretches.iter().flat_map(move |Stretch { from, to }| {
            let (first, end) = ((index * side).max(from.start), ((index + 1) * side).min(from.end));
            let new = |position: usize| position - from.start + to;
            if first < end { new(first) / side..new(end).div_ceil(side) } else { 0..0 }
        })
    }

    fn moved(&self, place: &[usize], index: usize) -> Shape {
        let mut place = Shape::from_slice(place);
        place[self.axis] = index;
        place
    }
}

impl Chunks<'_> {
    /// Rearranges the chunks. The caller changes the shape in the metadata.
    pub fn splice(&self, transaction: &Transaction, splice: Splice) -> Result<()> {
        let Splice { axis, start, removed, added } = splice;
        let (len, side) = (self.meta.shape[axis], self.meta.chunk[axis]);
        let tail = Stretch { from: start + removed..len, to: start + added };
        let stretches = [Stretch { from: 0..start, to: 0 }, tail];
        let shift = Shift { axis, stretches, new_len: len - removed + added };

        let mut region: Vec<_> = self.meta.grid().iter().map(|&count| 0..count).collect();
        region[axis] = start / side..len.max(shift.new_len).div_ceil(side);
        let existing = self.existing(&region)?;
        memory::check_records(existing.len())?;
        let targets = existing.iter().flat_map(|place| {
            shift.targets(place[axis], side).map(|index| shift.moved(place, index))
        });
        let mut edits: Edits = existing.iter().map(|place| (self.key(place), None)).collect();
        let mut rebuilt = Vec::new();
        for place in targets.collect::<BTreeSet<_>>() {
            match shift.same_as(place[axis], side) {
                Some(index) if index == place[axis] => edits.remove(&self.key(&place)),
                Some(index) => {
                    let value = transaction.value(&self.key(&shift.moved(&place, index)));
                    edits.insert(self.key(&place), value)
                }
                None => {
                    rebuilt.push(place);
                    None
                }
            };
        }
        let edits = Mutex::new(edits);
        self.for_each_chunk(rebuilt.len(), |nth| {
            if let Some(value) = self.rebuild(transaction, &shift, &rebuilt[nth])? {
                hold(&edits).insert(self.key(&rebuilt[nth]), Some(value));
            }
            Ok(())
        })?;
        transaction.apply(self.prefix, std::mem::take(&mut *hold(&edits)));
        Ok(())
    }

    fn rebuild(
        &self,
        transaction: &Transaction,
        shift: &Shift,
        place: &[usize],
    ) -> Result<Option<EntryValue>> {
        let (meta, axis, grid) = (self.meta, shift.axis, self.meta.block_grid());
        let (chunk_side, side) = (meta.chunk[axis], meta.block()[axis]);
        let mut chunks = HashMap::new();
        for Stretch { from, .. } in shift.sources(place[axis], chunk_side) {
            for index in from.start / chunk_side..from.end.div_ceil(chunk_side) {
                chunks.insert(index, self.open(&shift.moved(place, index))?);
            }
        }
        let sources = chunks.values().flatten().map(|chunk| chunk.blob.len());
        let estimate =
            Estimate { blocks: self.blocks_in_chunk(), bytes: sources.sum(), room_to_wait: None };
        self.build(transaction, &self.key(place), estimate, &|block, target| {
            let inner = unravel(block, &grid);
            // Blocks are counted along the whole axis here, not within their chunk.
            let index = place[axis] * grid[axis] + inner[axis];
            let old = |index: usize| -> Option<(&Chunk<'_>, usize)> {
                let chunk = chunks.get(&(index / grid[axis]))?.as_ref()?;
                Some((chunk, ravel(&shift.moved(&inner, index % grid[axis]), &grid)))
            };
            if let Some(same) = shift.same_as(index, side) {
                return old(same).map_or(Ok(()), |(chunk, block)| chunk.copy(block, target));
            }
            if shift.sources(index, side).next().is_none() {
                return Ok(());
            }
            parallel::check_interrupt()?;
            let (layout, corner) = (&meta.chain.layout, Shape::from_elem(0, grid.len()));
            let slab = |start, len| {
                layout.window(&shift.moved(&corner, start), &shift.moved(meta.block(), len))
            };
            let mut bytes = Scratch::new(meta.chain.len)?;
            meta.fill.spread(&mut bytes);
            for Stretch { from, to } in shift.sources(index, side) {
                for source in from.start / side..from.end.div_ceil(side) {
                    let Some((chunk, block)) = old(source) else { continue };
                    let (first, end) =
                        (from.start.max(source * side), from.end.min((source + 1) * side));
                    let (to, from) = (
                        slab(to + first - from.start, end - first)?,
                        slab(first % side, end - first)?,
                    );
                    chunk.decode(block, |old| {
                        strided(meta.dtype, (&mut bytes, &to), (old, &from), false)
                    })?;
                }
            }
            self.encode(&bytes, target)
        })
    }
}
