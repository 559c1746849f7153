//! Decoded blocks, found by a hash of their encoded bytes.
//!
//! Every read fetches those bytes anew, so nothing here can go stale, whoever writes to the store.

use std::ops::Range;
use std::sync::{Arc, Mutex};

use lru::LruCache;

use crate::scratch::Scratch;

const BUDGET: usize = 128 << 20;

/// The identity of a chain, and the hash of what it decodes.
type Key = (u128, u128);

pub struct Block {
    pub bytes: Scratch,
    /// The part that was decoded.
    pub valid: Range<usize>,
}

struct Cache {
    blocks: LruCache<Key, Arc<Block>>,
    bytes: usize,
}

/// Only ever tried, never waited for, so a `fork` cannot hang on it.
static CACHE: Mutex<Option<Cache>> = Mutex::new(None);

pub fn get(key: Key) -> Option<Arc<Block>> {
    CACHE.try_lock().ok()?.as_mut()?.blocks.get(&key).cloned()
}

pub fn put(key: Key, block: Block) {
    let Some(mut cache) = CACHE.try_lock().ok().filter(|_| block.bytes.capacity() <= BUDGET) else {
        return;
    };
    let cache = cache.get_or_insert_with(|| Cache { blocks: LruCache::unbounded(), bytes: 0 });
    cache.bytes += block.bytes.capacity();
    if let Some(replaced) = cache.blocks.put(key, Arc::new(block)) {
        cache.bytes -= replaced.bytes.capacity();
    }
    while cache.bytes > BUDGET
        && let Some((_, oldest)) = cache.blocks.pop_lru()
    {
        cache.bytes -= oldest.bytes.capacity();
    }
}
