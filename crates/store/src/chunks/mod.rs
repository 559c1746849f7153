//! Reading, writing and moving the chunks of one array, in its stored dtype.

#[cfg(feature = "object-store")]
mod fetch;
mod output;
mod read;
mod splice;
mod write;

use std::ops::Range;

use nthdim_core::{Error, Result, Shape, parallel};

pub use self::splice::Splice;
use crate::Transaction;
use crate::codec::Index;
use crate::kv::{Blob, Snapshot, Value};
use crate::meta::Meta;
use crate::scratch::Scratch;
use crate::selection::unravel;

/// The decoded bytes that are worth a task of their own.
const SMALLEST_TASK: usize = 128 << 10;
/// Up to this many places, looking for each chunk is quicker than listing a large array.
const PROBED: usize = 1 << 14;

/// The chunks of the array at `prefix`.
#[derive(Clone, Copy)]
pub struct Chunks<'a> {
    pub snapshot: &'a dyn Snapshot,
    pub prefix: &'a str,
    pub meta: &'a Meta,
    /// The most bytes that decoded blocks may take up in the cache.
    pub cache: usize,
}

/// A chunk that exists.
struct Chunk<'a> {
    meta: &'a Meta,
    /// Its key within the array.
    name: String,
    blob: Blob,
    index: Option<Index>,
}

fn blame(name: &str, error: Error) -> Error {
    error.within(format_args!("chunk {name}"))
}

impl Chunk<'_> {
    /// Where a block is, unless it was never written.
    fn find(&self, block: usize) -> Result<Option<Range<usize>>> {
        let range = self.index.as_ref().map_or(Ok(Some(0..self.blob.len())), |i| i.find(block));
        let checked =
            |range: Range<usize>| self.meta.chain.check_encoded_len(range.len()).map(|()| range);
        range.and_then(|range| range.map(checked).transpose()).map_err(|e| blame(&self.name, e))
    }

    /// Lends `consume` a whole decoded block, and says whether it exists.
    fn decode(&self, block: usize, consume: impl FnOnce(&[u8]) -> Result<()>) -> Result<bool> {
        let (chain, Some(range)) = (&self.meta.chain, self.find(block)?) else { return Ok(false) };
        let decoded = self.blob.with(range, |bytes| chain.decode(bytes, 0..chain.len, consume));
        decoded.map(|()| true).map_err(|error| blame(&self.name, error))
    }

    /// Appends a block to `target` as it is stored.
    fn copy(&self, block: usize, target: &mut Scratch) -> Result<()> {
        let Some(range) = self.find(block)? else { return Ok(()) };
        self.blob
            .read_into(range.start, target.grow(range.len())?)
            .map_err(|e| blame(&self.name, e))
    }
}

impl<'a> Chunks<'a> {
    fn key(&self, place: &[usize]) -> String {
        self.meta.keys.name(self.prefix, place)
    }

    fn open(&self, place: &[usize]) -> Result<Option<Chunk<'a>>> {
        let mut name = self.key(place);
        let Some(blob) = self.snapshot.get(&name)? else { return Ok(None) };
        name.drain(..self.prefix.len());
        let index = self.meta.sharding.as_ref().map(|shards| shards.read_index(&blob, blob.len()));
        let index = index.transpose().map_err(|error| blame(&name, error))?;
        Ok(Some(Chunk { meta: self.meta, name, blob, index }))
    }

    /// The place of every chunk that exists, also past the ends of the array.
    fn list(&self) -> Result<Vec<Shape>> {
        let keys = self.snapshot.keys(self.prefix)?;
        Ok(keys.iter().filter_map(|key| self.meta.keys.place(&key[self.prefix.len()..])).collect())
    }

    /// The bytes that the chunks take up, if they can be listed.
    pub fn footprint(&self) -> Result<Option<u64>> {
        #[cfg(feature = "object-store")]
        if let Some(remote) = self.snapshot.remote() {
            let is_chunk = |key: &str| self.meta.keys.place(&key[self.prefix.len()..]).is_some();
            let sum = |all: Vec<(String, u64)>| {
                all.iter().filter(|(key, _)| is_chunk(key)).map(|(_, len)| len).sum()
            };
            return Ok(remote.sizes(self.prefix)?.map(sum));
        }
        let len =
            |place: &Shape| Ok(self.snapshot.get(&self.key(place))?.map_or(0, |b| b.len() as u64));
        self.list()?.iter().map(len).sum::<Result<_>>().map(Some)
    }

    /// The places of the chunks that exist in this part of the grid.
    fn existing(&self, region: &[Range<usize>]) -> Result<Vec<Shape>> {
        let counts: Shape = region.iter().map(Range::len).collect();
        let count = counts.iter().fold(1, |count: usize, &side| count.saturating_mul(side));
        if count > PROBED {
            let mut places = self.list()?;
            places.retain(|place| region.iter().zip(place).all(|(range, at)| range.contains(at)));
            return Ok(places);
        }
        let mut places = Vec::new();
        for index in 0..count {
            let place = unravel(index, &counts);
            let place: Shape =
                place.iter().zip(region).map(|(at, range)| at + range.start).collect();
            places.extend(self.snapshot.get(&self.key(&place))?.map(|_| place));
        }
        Ok(places)
    }

    /// Appends the encoding of a block to `target`, or nothing if it holds only the fill value.
    fn encode(&self, block: &[u8], target: &mut Scratch) -> Result<()> {
        if self.meta.fill.fills(block) { Ok(()) } else { self.meta.chain.encode(block, target) }
    }

    /// Stages a chunk whose blocks `produce` appends one by one. `None` if it appends nothing.
    ///
    /// About `expected` of the blocks take any work.
    fn build(
        &self,
        transaction: &Transaction,
        key: &str,
        expected: usize,
        produce: &(dyn Fn(usize, &mut Scratch) -> Result<()> + Sync),
    ) -> Result<Option<Value>> {
        let (sharding, block_len) = (self.meta.sharding.as_ref(), self.meta.chain.len);
        let count = sharding.map_or(1, |sharding| sharding.count);
        let most = if parallel::threads() > 1 { 4 * parallel::threads() } else { 1 };
        let tasks = (expected * block_len / (4 * SMALLEST_TASK)).clamp(1, most.min(count));
        let pieces = parallel::map(0..tasks, |task| {
            let mut bytes = Scratch::with_capacity(expected.div_ceil(tasks) * (block_len + 128))?;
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
        let frame = sharding.map(|sharding| sharding.frame(lengths)).transpose()?;
        let [before, after] = frame.as_ref().map_or([&[][..]; 2], |[a, b]| [a, b]);
        let blocks = pieces.iter().map(|(bytes, _)| &bytes[..]);
        let parts: Vec<_> = [before].into_iter().chain(blocks).chain([after]).collect();
        transaction.stage(key, &parts).map(Some)
    }
}

/// Runs a task for each chunk: side by side if there are enough of them to occupy every thread,
/// and otherwise in turn, so that the blocks of each can be spread over the threads.
fn for_each_chunk(count: usize, task: impl Fn(usize) -> Result<()> + Sync) -> Result<()> {
    if count < parallel::threads() {
        (0..count).try_for_each(task)
    } else {
        parallel::for_each(0..count, task)
    }
}
