//! Reading: only the blocks that are touched, and of those only as much as is wanted.

use std::ops::Range;

use nthdim_core::{Dense, Result, parallel};

use super::output::{Output, OutputPart};
use super::{Chunk, Chunks, SMALLEST_TASK, in_chunk};
use crate::scratch::Scratch;
use crate::zarr::codec::Chain;
use crate::zarr::selection::unravel;
use crate::{Points, Subset};

/// The most decoded bytes in a task, which keeps it short enough for Ctrl-C with any common codec.
const LARGEST_TASK: usize = 8 << 20;

impl Chunks<'_> {
    /// The selected elements, contiguous in a buffer of their own.
    pub fn read(&self, view: &Subset, points: Option<&Points>) -> Result<Dense> {
        let meta = self.meta;
        let shape = view.selected_shape(points);
        if shape.contains(&0) {
            return Dense::empty(meta.dtype, &shape);
        }
        let mut output = Output::new(meta, view, points)?;
        #[cfg(feature = "object-store")]
        if let Some(remote) = self.snapshot.remote() {
            self.fetch(remote, output.chunks(meta)?.collect())?;
            return Ok(output.finish());
        }
        let blocks = output.selection().blocks(meta.block());
        let chunks = output.chunks(meta)?;
        let work = blocks.saturating_mul(meta.chain.len);
        let threads = parallel::threads().min(work / SMALLEST_TASK).max(1);
        let task_bytes = if threads > 1 { work / (4 * threads) } else { work };
        let tasks_per_chunk = (work / chunks.len() / task_bytes.clamp(SMALLEST_TASK, LARGEST_TASK))
            .clamp(1, blocks / chunks.len());
        // `take` tells `for_each` how many tasks there are, so that it wakes no more threads than that.
        let count = chunks.len() * tasks_per_chunk;
        let tasks = chunks
            .flat_map(|(chunk, region)| {
                region.shares(tasks_per_chunk).map(move |share| (chunk, share))
            })
            .take(count);
        let grid = meta.grid();
        parallel::with_threads(threads, || {
            parallel::for_each(tasks, |(chunk, share)| {
                let Some(chunk) = self.open(&unravel(chunk, &grid))? else {
                    return share.fill(meta);
                };
                let mut blocks = share.blocks(meta);
                blocks.try_for_each(|(block, region)| {
                    chunk.read_at(chunk.find(block)?, region, self.cache)
                })
            })
        })?;
        Ok(output.finish())
    }
}

impl Chunk<'_> {
    /// Fills `region` from the block that lies in `range`, or that was never written.
    ///
    /// Decoded blocks may take up `cache` bytes in the cache.
    pub(super) fn read_at(
        &self,
        range: Option<Range<usize>>,
        mut region: OutputPart<'_>,
        cache: usize,
    ) -> Result<()> {
        let Some(range) = range else { return region.fill(self.meta.fill) };
        let chain = &self.meta.chain;
        let layout = &chain.layout;
        let size = self.meta.dtype.size();
        let span = region.part().span(layout);
        let wanted = span.start * size..span.end * size;
        let read = if chain.is_plain() && !self.blob.is_checked() {
            Scratch::new(wanted.end).and_then(|mut bytes| {
                self.blob.read_into(range.start + wanted.start, &mut bytes[wanted.start..])?;
                region.copy(&bytes, layout)
            })
        } else {
            self.blob.with(range, |bytes| region.decode(chain, bytes, cache))
        };
        read.map_err(|error| in_chunk(&self.name, error))
    }
}

impl OutputPart<'_> {
    /// Fills it from an encoded block. Decoded blocks may take up `cache` bytes in the cache.
    pub fn decode(mut self, chain: &Chain, bytes: &[u8], cache: usize) -> Result<()> {
        let layout = &chain.layout;
        let size = chain.len / layout.size();
        let span = self.part().span(layout);
        let wanted = span.start * size..span.end * size;
        if chain.is_worth_caching(cache) && !self.part().covers_most(layout.shape()) {
            return chain.decode_cached(bytes, wanted, cache, |block| self.copy(block, layout));
        }
        if let Some(target) = self.as_whole_block(layout)?
            && chain.decode_into(bytes, target)?
        {
            return Ok(());
        }
        if self.prefers_planes(layout)
            && chain.decode_planes(bytes, |planes| self.unshuffle(planes, layout))?
        {
            return Ok(());
        }
        chain.decode(bytes, wanted, |block| self.copy(block, layout))
    }
}
