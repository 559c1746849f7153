//! Putting a new chunk together from its blocks.

use nthdim_core::{Result, parallel};

use super::{Chunks, SMALLEST_TASK, memory};
use crate::Transaction;
use crate::backend::EntryValue;
use crate::scratch::Scratch;

/// What the header and the checksum of a block may add to its length.
const BLOCK_OVERHEAD: usize = 128;
/// With a few tasks for each thread, one that is slow does not keep the others waiting.
const TASKS_PER_THREAD: usize = 4;

/// What building a chunk is expected to take.
#[derive(Clone, Copy)]
pub(super) struct Estimate {
    /// The blocks that have to be encoded.
    pub blocks: usize,
    /// The bytes in the finished chunk.
    pub bytes: usize,
    /// If a later write is likely to replace it, the memory that such chunks may take meanwhile.
    pub room_to_wait: Option<usize>,
}

impl Chunks<'_> {
    /// The most bytes that so many blocks take once they are encoded.
    pub(super) fn encoded_bound(&self, blocks: usize) -> usize {
        blocks.saturating_mul(self.meta.chain.len + BLOCK_OVERHEAD)
    }

    pub(super) fn blocks_in_chunk(&self) -> usize {
        self.meta.sharding.as_ref().map_or(1, |sharding| sharding.count)
    }

    /// Appends the encoding of a block to `target`, or nothing if it holds only the fill value.
    pub(super) fn encode(&self, block: &[u8], target: &mut Scratch) -> Result<()> {
        if self.meta.fill.fills(block) { Ok(()) } else { self.meta.chain.encode(block, target) }
    }

    /// Stages a chunk whose blocks `produce` appends one by one. `None` if it appends nothing.
    pub(super) fn build(
        &self,
        transaction: &Transaction,
        key: &str,
        estimate: Estimate,
        produce: &(dyn Fn(usize, &mut Scratch) -> Result<()> + Sync),
    ) -> Result<Option<EntryValue>> {
        let count = self.blocks_in_chunk();
        let bytes = estimate.bytes.min(self.encoded_bound(count));
        memory::check_chunk(bytes)?;
        let most = if parallel::threads() > 1 { TASKS_PER_THREAD * parallel::threads() } else { 1 };
        let work = estimate.blocks * self.meta.chain.len;
        let tasks = (work / (4 * SMALLEST_TASK)).clamp(1, most.min(count));
        // An encoder asks for the room of a whole block, however little of it is used.
        let capacity =
            (bytes / tasks + self.encoded_bound(1)).min(self.encoded_bound(count.div_ceil(tasks)));
        let pieces = parallel::map(0..tasks, |task| {
            let mut bytes = Scratch::with_capacity(capacity)?;
            let lengths = (task * count / tasks..(task + 1) * count / tasks).map(|block| {
                let start = bytes.len();
                produce(block, &mut bytes).map(|()| bytes.len() - start)
            });
            let lengths = lengths.collect::<Result<Vec<_>>>()?;
            Ok((bytes, lengths))
        })?;
        if pieces.iter().all(|(bytes, _)| bytes.is_empty()) {
            return Ok(None);
        }
        let lengths = pieces.iter().flat_map(|(_, lengths)| lengths).copied();
        let frame =
            self.meta.sharding.as_ref().map(|sharding| sharding.frame(lengths)).transpose()?;
        let [before, after] = frame.as_ref().map_or([&[][..]; 2], |[a, b]| [a, b]);
        let blocks = pieces.iter().map(|(bytes, _)| &bytes[..]);
        let parts: Vec<_> = [before].into_iter().chain(blocks).chain([after]).collect();
        Ok(Some(match estimate.room_to_wait {
            Some(room) => transaction.stage_for_now(key, &parts, room)?,
            None => transaction.stage(key, &parts)?,
        }))
    }
}
