//! Decoded blocks, found by a hash of their encoded bytes.
//!
//! Every read fetches those bytes anew, so nothing here can go stale, whoever writes to the store.
//! A block is kept only when it is asked for a second time: the first read is quicker if it decodes
//! just its part, into memory that is already warm.

use std::sync::{Arc, Mutex};

use lru::LruCache;

use crate::scratch::Scratch;

const MAX_BYTES: usize = 128 << 20;
/// Each entry counts as this many bytes beside its block, which bounds the number of entries.
const KEY_BYTES: usize = 1 << 10;

/// The identity of a chain, and the hash of what it decodes.
type Key = (u128, u128);

#[derive(Clone)]
pub enum Entry {
    /// The block has been read once, and will be kept if it is read again.
    Seen,
    Decoded(Arc<Scratch>),
}

impl Entry {
    fn bytes(&self) -> usize {
        match self {
            Self::Seen => KEY_BYTES,
            Self::Decoded(block) => KEY_BYTES + block.capacity(),
        }
    }
}

struct Cache {
    entries: LruCache<Key, Entry>,
    bytes: usize,
}

/// Nothing waits for this lock, so a forked child cannot hang on it. A busy cache counts as a miss.
static CACHE: Mutex<Option<Cache>> = Mutex::new(None);

/// Whether a block of `len` bytes would leave room for others.
pub fn can_hold(len: usize, room: usize) -> bool {
    len <= MAX_BYTES.min(room) / 2
}

pub fn get(key: Key) -> Option<Entry> {
    CACHE.try_lock().ok()?.as_mut()?.entries.get(&key).cloned()
}

pub fn put(key: Key, entry: Entry, room: usize) {
    let Ok(mut cache) = CACHE.try_lock() else { return };
    let cache = cache.get_or_insert_with(|| Cache { entries: LruCache::unbounded(), bytes: 0 });
    cache.bytes += entry.bytes();
    cache.bytes -= cache.entries.put(key, entry).map_or(0, |replaced| replaced.bytes());
    while cache.bytes > MAX_BYTES.min(room)
        && let Some((_, oldest)) = cache.entries.pop_lru()
    {
        cache.bytes -= oldest.bytes();
    }
}
