//! Reading: only the blocks that are touched, and of those only as much as is wanted.

use std::ops::Range;

use nthdim_core::{Dense, Result, parallel};

use super::output::Output;
use super::{Chunk, Chunks, SMALLEST_TASK, blame};
use crate::scratch::Scratch;
use crate::selection::{Level, Part, Selection, unravel};
use crate::{Points, View};

const LARGEST_TASK: usize = 8 << 20;

impl Chunks<'_> {
    /// The selected elements, contiguous in a buffer of their own.
    pub fn read(&self, view: &View, points: Option<&Points>) -> Result<Dense> {
        let meta = self.meta;
        let mut result = Dense::empty(meta.dtype, &view.selected_shape(points))?;
        if result.size() == 0 {
            return Ok(result);
        }
        let selection = Selection::new(meta, view, points, result.layout())?;
        let (chunks, grid) = (selection.whole().split(meta, Level::Chunks), meta.grid());
        let blocks = selection.blocks(meta.block());
        let work = blocks.saturating_mul(meta.chain.len);
        let threads = parallel::threads().min(work / SMALLEST_TASK).max(1);
        let task = if threads > 1 { work / (4 * threads) } else { work };
        let slices = (work / chunks.len() / task.clamp(SMALLEST_TASK, LARGEST_TASK))
            .clamp(1, blocks / chunks.len());

        let output = Output::new(result.cells_mut()?, meta.dtype, self.cache);
        #[cfg(feature = "object-store")]
        if let Some(remote) = self.snapshot.remote() {
            return self.fetch(remote, &chunks, &output).map(|()| result);
        }
        let read_slice = |task: usize| {
            let ((chunk, part), slice) = (chunks.get(task / slices), task % slices);
            let Some(chunk) = self.open(&unravel(chunk, &grid))? else {
                return if slice == 0 { output.fill(&part, meta.fill) } else { Ok(()) };
            };
            let blocks = part.split(meta, Level::Blocks);
            (slice * blocks.len() / slices..(slice + 1) * blocks.len() / slices).try_for_each(
                |nth| {
                    let (block, part) = blocks.get(nth);
                    chunk.read_at(chunk.find(block)?, &part, &output)
                },
            )
        };
        parallel::with_threads(threads, || {
            parallel::for_each(0..chunks.len() * slices, read_slice)
        })?;
        Ok(result)
    }
}

impl Chunk<'_> {
    /// Copies a part of the block that lies in `range`, or that was never written.
    pub(super) fn read_at(
        &self,
        range: Option<Range<usize>>,
        part: &Part<'_>,
        output: &Output<'_>,
    ) -> Result<()> {
        let (chain, size) = (&self.meta.chain, self.meta.dtype.size());
        let Some(range) = range else { return output.fill(part, self.meta.fill) };
        let span = part.span(&chain.layout);
        let wanted = span.start * size..span.end * size;
        let copy = |decoded: &[u8]| output.copy(part, decoded, &chain.layout);
        let read = if chain.is_plain() && !self.blob.is_checked() {
            Scratch::new(wanted.end).and_then(|mut bytes| {
                self.blob.read_into(range.start + wanted.start, &mut bytes[wanted.start..])?;
                copy(&bytes)
            })
        } else if chain.is_worth_caching(output.cache) && !part.covers_most(self.meta.block()) {
            self.blob.with(range, |bytes| chain.decode_cached(bytes, wanted, output.cache, copy))
        } else {
            self.blob.with(range, |bytes| {
                let join = |planes: &[&[u8]]| output.join(part, planes, &chain.layout);
                let in_place = |target: &mut [u8]| chain.decode_into(bytes, target);
                if output.decode_in_place(part, &chain.layout, in_place)?
                    || (output.can_join(part, &chain.layout) && chain.decode_planes(bytes, join)?)
                {
                    return Ok(());
                }
                chain.decode(bytes, wanted, copy)
            })
        };
        read.map_err(|error| blame(&self.name, error))
    }
}
