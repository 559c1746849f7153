//! Reading from object storage, where what counts is the number of round trips.
//!
//! The first brings each chunk whole, or its index if only a few of its blocks are wanted. The second
//! brings those blocks, with neighbours in one request. Each answer is decoded as it comes.

use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use nthdim_core::{ErrorKind, Result, bail};
use object_store::UpdateVersion;

use super::output::Output;
use super::{Chunk, Chunks, blame};
use crate::codec::MAX_ENCODED;
use crate::kv::object::{Fetched, Remote, Request, Span};
use crate::kv::{Blob, hold};
use crate::selection::{Level, Split, unravel};

/// A larger chunk comes in pieces, which travel and decode side by side.
const LARGEST_WHOLE: usize = 16 << 20;
const LARGEST_PIECE: usize = 4 << 20;
/// Skipping fewer bytes than this is not worth another request.
const SMALLEST_GAP: usize = 128 << 10;

/// Blocks that lie close together in one chunk.
struct Piece {
    /// Which of the touched chunks.
    chunk: usize,
    /// What that chunk was when its index was read.
    version: (usize, UpdateVersion),
    range: Range<usize>,
    /// Which of the touched blocks of that chunk, and where each is.
    blocks: Vec<(usize, Range<usize>)>,
}

impl Chunks<'_> {
    /// Copies the parts of these `chunks` to `output`.
    pub(super) fn fetch(
        &self,
        remote: &Remote,
        chunks: &Split<'_>,
        output: &Output<'_>,
    ) -> Result<()> {
        let (meta, grid, client) = (self.meta, self.meta.grid(), remote.client()?);
        let key = |nth: usize| self.key(&unravel(chunks.get(nth).0, &grid));
        let name = |nth: usize| key(nth).split_off(self.prefix.len());
        let blocks = |nth: usize| chunks.get(nth).1.split(meta, Level::Blocks);
        let count = meta.sharding.as_ref().map_or(1, |sharding| sharding.count);
        let whole = count.saturating_mul(meta.chain.len);
        let limit = whole.saturating_mul(8).saturating_add(count << 13).min(MAX_ENCODED);
        let first = |nth: usize| {
            let skipped = whole - blocks(nth).len() * meta.chain.len;
            let is_whole = whole <= LARGEST_WHOLE && skipped <= (whole / 4).max(SMALLEST_GAP);
            let (span, expected) = match meta.sharding.as_ref().map(|s| s.index_place()) {
                Some((len, true)) if !is_whole => (Span::Between(0..len), len),
                Some((len, false)) if !is_whole => (Span::Last(len), len),
                _ => (Span::All, whole),
            };
            Request { key: key(nth), span, expected, limit }
        };

        let confirmed = remote.confirm(self.prefix)?;
        let (pieces, has_gaps) = (Mutex::new(Vec::new()), AtomicBool::new(false));
        let first_round = client.fetch((0..chunks.len()).map(first).collect(), &|nth, answer| {
            let Some(Fetched { bytes, len, tag, .. }) = answer? else {
                has_gaps.store(true, Ordering::Relaxed);
                return output.fill(&chunks.get(nth).1, meta.fill);
            };
            let (blob, name, blocks) = (Blob::from(bytes), name(nth), blocks(nth));
            let index = meta.sharding.as_ref().map(|sharding| sharding.read_index(&blob, len));
            let index = index.transpose().map_err(|error| blame(&name, error))?;
            let chunk = Chunk { meta, name, blob, index };
            let mut wanted = Vec::new();
            for touched in 0..blocks.len() {
                let (block, part) = blocks.get(touched);
                match chunk.find(block)? {
                    Some(range) if chunk.blob.len() < len => wanted.push((touched, range)),
                    range => chunk.read_at(range, &part, output)?,
                }
            }
            hold(&pieces).extend(gather(nth, &(len, tag), wanted));
            Ok(())
        });
        // What looks like damage may be the chunks of another array that has taken this one's place.
        if first_round.as_ref().is_err_and(|e| e.kind() == ErrorKind::Interrupted) {
            return first_round;
        }
        confirmed().and(first_round)?;

        let pieces = std::mem::take(&mut *hold(&pieces));
        let second = |piece: &Piece| {
            let (span, expected) = (Span::Between(piece.range.clone()), piece.range.len());
            Request { key: key(piece.chunk), span, expected, limit }
        };
        client.fetch(pieces.iter().map(second).collect(), &|nth, answer| {
            let (piece, name) = (&pieces[nth], name(pieces[nth].chunk));
            let is_same = |now: &Fetched| (now.len, now.tag.clone()) == piece.version;
            let Some(Fetched { bytes, start, .. }) = answer?.filter(is_same) else {
                bail!(Io, "another writer changed chunk {name} while it was being read");
            };
            let (chunk, blocks) =
                (Chunk { meta, name, blob: bytes.into(), index: None }, blocks(piece.chunk));
            piece.blocks.iter().try_for_each(|(touched, range)| {
                let range = range.start - start..range.end - start;
                chunk.read_at(Some(range), &blocks.get(*touched).1, output)
            })
        })?;
        // A chunk that is absent means the fill value only if the array is still there.
        if has_gaps.into_inner() { remote.confirm(self.prefix)?() } else { Ok(()) }
    }
}

fn gather(
    chunk: usize,
    version: &(usize, UpdateVersion),
    mut blocks: Vec<(usize, Range<usize>)>,
) -> Vec<Piece> {
    blocks.sort_by_key(|(_, range)| range.start);
    let mut pieces: Vec<Piece> = Vec::new();
    for (touched, range) in blocks {
        let takes = |piece: &&mut Piece| {
            range.start <= piece.range.end + SMALLEST_GAP
                && range.end - piece.range.start <= LARGEST_PIECE
        };
        match pieces.last_mut().filter(takes) {
            Some(piece) => {
                piece.range.end = piece.range.end.max(range.end);
                piece.blocks.push((touched, range));
            }
            None => {
                let blocks = vec![(touched, range.clone())];
                pieces.push(Piece { chunk, version: version.clone(), range, blocks });
            }
        }
    }
    pieces
}
