//! Reading from object storage, where what counts is the number of round trips.
//!
//! The first brings each chunk whole, or its index if only a few of its blocks are wanted. The second
//! brings those blocks, with neighbours in one request. Each answer is decoded as it comes.

use std::ops::Range;
use std::sync::Mutex;

use nthdim_core::{ErrorKind, Result, bail, parallel};
use object_store::UpdateVersion;

use super::output::OutputPart;
use super::{Chunk, Chunks, in_chunk};
use crate::array::stamp::digest;
use crate::backend::object::{ByteRange, Fetched, Remote, Request};
use crate::backend::{Blob, hold};
use crate::zarr::codec::MAX_ENCODED;
use crate::zarr::meta::Keys;
use crate::zarr::selection::{Level, unravel};

/// A larger chunk comes in pieces, which travel and decode side by side.
const LARGEST_WHOLE: usize = 16 << 20;
const LARGEST_PIECE: usize = 4 << 20;
/// Skipping fewer bytes than this is not worth another request: at 100 MB/s they take about 1 ms.
const SMALLEST_GAP: usize = 128 << 10;

/// The row-major index of a chunk, and the region of the result that it fills.
type Wanted<'a> = (usize, OutputPart<'a>);

/// What tells one state of a chunk from another.
#[derive(Clone)]
struct Version {
    len: usize,
    tag: UpdateVersion,
    /// The digest of its index.
    index: u64,
}

/// Blocks that lie close together in one chunk.
struct Piece<'a> {
    key: String,
    /// What the chunk was when its index was read.
    version: Version,
    range: Range<usize>,
    blocks: Vec<Block<'a>>,
}

/// Where a block is in its chunk, and the region of the result that it fills.
struct Block<'a> {
    range: Range<usize>,
    region: OutputPart<'a>,
}

/// What the first round leaves to do.
#[derive(Default)]
struct Remainder<'a> {
    absent: Vec<Wanted<'a>>,
    pieces: Vec<Piece<'a>>,
}

impl Chunks<'_> {
    /// Fills the region of each of these chunks.
    pub(super) fn fetch(&self, remote: &Remote, chunks: Vec<Wanted<'_>>) -> Result<()> {
        let confirmed = remote.confirm(self.prefix)?;
        let first_round = self.fetch_chunks(remote, self.meta.keys, chunks);
        // What looks like damage may be the chunks of another array that has taken this one's place.
        if !first_round.as_ref().is_err_and(|error| error.kind() == ErrorKind::Interrupted) {
            confirmed()?;
        }
        let Remainder { absent, pieces } = first_round?;
        self.fetch_pieces(remote, pieces)?;
        if absent.is_empty() {
            return Ok(());
        }
        // A chunk that is absent means the fill value only if the array is still there.
        remote.confirm(self.prefix)?()?;
        parallel::for_each(absent, |(_, region)| region.fill(self.meta.fill))
    }

    /// The most bytes that a chunk can plausibly have. A longer answer is refused unread.
    fn longest_answer(&self) -> usize {
        let count = self.blocks_in_chunk();
        let decoded = count.saturating_mul(self.meta.chain.len);
        decoded.saturating_mul(8).saturating_add(count << 13).min(MAX_ENCODED)
    }

    /// The request for a whole chunk, or for its index if much of the chunk is not wanted.
    fn first_request(&self, key: String, region: &OutputPart<'_>) -> Request {
        let meta = self.meta;
        let whole = self.blocks_in_chunk().saturating_mul(meta.chain.len);
        let skipped = whole - region.part().split(meta, Level::Blocks).len() * meta.chain.len;
        let is_whole = whole <= LARGEST_WHOLE && skipped <= (whole / 4).max(SMALLEST_GAP);
        let (span, expected) = match meta.sharding.as_ref().map(|s| s.index_place()) {
            Some((len, true)) if !is_whole => (ByteRange::Between(0..len), len),
            Some((len, false)) if !is_whole => (ByteRange::Last(len), len),
            _ => (ByteRange::All, whole),
        };
        Request { key, span, expected, limit: self.longest_answer() }
    }

    fn fetch_chunks<'a>(
        &self,
        remote: &Remote,
        keys: Keys,
        chunks: Vec<Wanted<'a>>,
    ) -> Result<Remainder<'a>> {
        let meta = self.meta;
        let grid = meta.grid();
        let key = |chunk: usize| keys.name(self.prefix, &unravel(chunk, &grid));
        let requests = chunks.iter().map(|(chunk, region)| self.first_request(key(*chunk), region));
        let requests = requests.collect();
        let remainder = Mutex::new(Remainder::default());
        fetch_each(remote, requests, chunks, |(chunk, region), answer| {
            let Some(Fetched { bytes, len, tag, .. }) = answer else {
                hold(&remainder).absent.push((chunk, region));
                return Ok(());
            };
            let key = key(chunk);
            let name = key[self.prefix.len()..].to_owned();
            // Only a chunk that comes in pieces has a version to keep, and these bytes are its index.
            let version = (bytes.len() < len).then(|| Version { len, tag, index: digest(&bytes) });
            let blob = Blob::from(bytes);
            let index = meta.sharding.as_ref().map(|sharding| sharding.read_index(&blob, len));
            let index = index.transpose().map_err(|error| in_chunk(&name, error))?;
            let chunk = Chunk { meta, name, blob, index };
            let mut blocks = Vec::new();
            for (block, region) in region.shares(1).flat_map(|share| share.blocks(meta)) {
                match chunk.find(block)? {
                    Some(range) if version.is_some() => blocks.push(Block { range, region }),
                    range => chunk.read_at(range, region, self.cache)?,
                }
            }
            if let Some(version) = version {
                hold(&remainder).pieces.extend(gather(&key, &version, blocks));
            }
            Ok(())
        })?;
        let mut remainder = std::mem::take(&mut *hold(&remainder));
        if let Some(nested) = keys.nested() {
            let found = self.fetch_chunks(remote, nested, remainder.absent)?;
            remainder.absent = found.absent;
            remainder.pieces.extend(found.pieces);
        }
        Ok(remainder)
    }

    /// Whether the blocks of `piece` are in `answer` where its index said.
    fn is_unchanged(&self, remote: &Remote, piece: &Piece<'_>, answer: &Fetched) -> Result<bool> {
        let Version { len, tag, index } = &piece.version;
        if answer.len != *len || answer.tag == *tag {
            return Ok(answer.len == *len);
        }
        // Each mirror of a web server may have a tag of its own, so there the index decides.
        let client = remote.client()?;
        let Some(sharding) = self.meta.sharding.as_ref().filter(|_| client.is_web()) else {
            return Ok(false);
        };
        let (expected, is_first) = sharding.index_place();
        let span =
            if is_first { ByteRange::Between(0..expected) } else { ByteRange::Last(expected) };
        let request = Request { key: piece.key.clone(), span, expected, limit: *len };
        let again = client.wait(|client| async move { client.get(&request).await })?;
        Ok(again.is_some_and(|again| digest(&again.bytes) == *index))
    }

    fn fetch_pieces(&self, remote: &Remote, pieces: Vec<Piece<'_>>) -> Result<()> {
        let request = |piece: &Piece<'_>| Request {
            key: piece.key.clone(),
            span: ByteRange::Between(piece.range.clone()),
            expected: piece.range.len(),
            limit: self.longest_answer(),
        };
        fetch_each(remote, pieces.iter().map(request).collect(), pieces, |piece, answer| {
            let name = piece.key[self.prefix.len()..].to_owned();
            let Fetched { bytes, start, .. } = match answer {
                Some(answer) if self.is_unchanged(remote, &piece, &answer)? => answer,
                _ => bail!(Io, "another writer changed chunk {name} while it was being read"),
            };
            let chunk = Chunk { meta: self.meta, name, blob: bytes.into(), index: None };
            piece.blocks.into_iter().try_for_each(|Block { range, region }| {
                chunk.read_at(Some(range.start - start..range.end - start), region, self.cache)
            })
        })
    }
}

/// Sends the requests, and hands `consume` each answer with the item that goes with its request.
fn fetch_each<T: Send>(
    remote: &Remote,
    requests: Vec<Request>,
    items: Vec<T>,
    consume: impl Fn(T, Option<Fetched>) -> Result<()> + Sync,
) -> Result<()> {
    let items: Vec<_> = items.into_iter().map(|item| Mutex::new(Some(item))).collect();
    remote.client()?.fetch(requests, &|nth, answer| {
        let item = hold(&items[nth]).take().expect("each request is answered once");
        consume(item, answer?)
    })
}

/// Groups the blocks of one chunk into pieces.
fn gather<'a>(key: &str, version: &Version, mut blocks: Vec<Block<'a>>) -> Vec<Piece<'a>> {
    blocks.sort_by_key(|block| block.range.start);
    let mut pieces: Vec<Piece<'a>> = Vec::new();
    for block in blocks {
        let range = block.range.clone();
        let takes = |piece: &&mut Piece<'a>| {
            range.start <= piece.range.end + SMALLEST_GAP
                && range.end - piece.range.start <= LARGEST_PIECE
        };
        match pieces.last_mut().filter(takes) {
            Some(piece) => {
                piece.range.end = piece.range.end.max(range.end);
                piece.blocks.push(block);
            }
            None => pieces.push(Piece {
                key: key.into(),
                version: version.clone(),
                range,
                blocks: vec![block],
            }),
        }
    }
    pieces
}
