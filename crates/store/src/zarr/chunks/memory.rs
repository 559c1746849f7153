//! Keeping edits within the memory budget.
//!
//! An edit holds two things: each chunk that it is building, until that is staged, and a record of
//! every chunk that it has changed, until the commit. The first is bounded by building fewer chunks at
//! once. The second grows with the number of chunks, so an edit of too many is refused.

use std::cell::Cell;

use nthdim_core::{MemoryCeiling, Result, bail, parallel};

use super::Chunks;

/// What a transaction and its commit hold for each changed chunk. The peaks that were measured range
/// from 310 bytes, for a save to a zip, to 490, for a deletion in a folder.
const RECORD_BYTES: usize = 512;
/// Needs below this are never refused. It is half of the 32 MB by which docs/streaming.md lets the
/// process exceed its budget.
const ALWAYS_ALLOWED: usize = 16 << 20;

thread_local! {
    static BUDGET: Cell<usize> = const { Cell::new(usize::MAX) };
}

/// Runs `work`, and keeps the edits that it makes on this thread within `bytes` of memory.
pub fn with_budget<R>(bytes: usize, work: impl FnOnce() -> R) -> R {
    struct Restore(usize);
    impl Drop for Restore {
        fn drop(&mut self) {
            BUDGET.set(self.0);
        }
    }
    let _restore = Restore(BUDGET.replace(bytes));
    work()
}

/// The bytes of the innermost [`with_budget`] on this thread.
pub fn budget() -> usize {
    BUDGET.get()
}

/// The memory for chunks that wait in a transaction for further appends.
pub(super) fn room_to_wait() -> usize {
    const SHARE: usize = 16;
    const MOST: usize = 256 << 20;
    (BUDGET.get() / SHARE).clamp(ALWAYS_ALLOWED / 2, MOST)
}

fn megabytes(bytes: usize) -> usize {
    bytes.div_ceil(1_000_000)
}

/// Fails unless a chunk of `bytes` can be held.
pub(super) fn check_chunk(bytes: usize) -> Result<()> {
    if bytes > BUDGET.get().saturating_add(ALWAYS_ALLOWED) {
        let needed = megabytes(bytes);
        bail!(
            Memory,
            "writing one chunk needs {needed} MB; use smaller chunks, or raise the option `memory`"
        );
    }
    Ok(())
}

/// The bytes in the records of `count` changed chunks. Fails unless they leave half of the budget for
/// the values.
pub(super) fn check_records(count: usize) -> Result<usize> {
    let bytes = count.saturating_mul(RECORD_BYTES);
    if bytes > (BUDGET.get() / 2).max(ALWAYS_ALLOWED) {
        let needed = megabytes(bytes.saturating_mul(2));
        bail!(
            Memory,
            "a save or an edit of {count} chunks needs {needed} MB to keep track of them; use larger chunks, or raise the option `memory`"
        );
    }
    Ok(bytes)
}

impl Chunks<'_> {
    /// Runs a task that builds a chunk, `count` times.
    ///
    /// As many chunks as the threads and the budget allow are built side by side. If there are fewer
    /// chunks than that, or only one fits, they are built in turn, and the threads share the blocks.
    pub(super) fn for_each_chunk(
        &self,
        count: usize,
        task: impl Fn(usize) -> Result<()> + Sync,
    ) -> Result<()> {
        let chunk = self.encoded_bound(self.blocks_in_chunk());
        // A thread decodes an old block while it holds the new one.
        let thread = self.meta.chain.scratch() + self.meta.chain.len;
        let (budget, threads) = (BUDGET.get(), parallel::threads());
        let side_by_side = (budget / chunk.saturating_add(thread)).clamp(1, threads);
        // Freed buffers are kept for reuse, which a tight budget has to count.
        let _freed_count = (side_by_side < threads).then(|| MemoryCeiling::new(budget));
        if side_by_side > 1 && count >= side_by_side {
            return parallel::with_threads(side_by_side, || parallel::for_each(0..count, task));
        }
        let threads = threads.min(budget.saturating_sub(chunk) / thread);
        parallel::with_threads(threads, || {
            (0..count).try_for_each(|nth| {
                if nth > 0 {
                    parallel::check_interrupt()?;
                }
                task(nth)
            })
        })
    }
}
