//! Telling whether an array has changed, without reading it.
//!
//! Each chunk has a version that changes with its bytes, whoever writes them. A stamp is a digest of the
//! versions of all the chunks that a view reaches. Locks keep our own writers from changing an array
//! while it is read, but not other tools, so a long computation also [pins](crate::Reader::pinned) them.

use std::collections::BTreeSet;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use nthdim_core::{Region, Result, Shape, Span, bail, parallel};

use crate::array::handle::ArrayState;
use crate::array::zarr_source::ZarrSource;
use crate::backend::place::{BackendKind, Place};
use crate::backend::{Blob, Snapshot};
use crate::zarr::meta::V3;
use crate::zarr::selection::unravel;

/// With more places for chunks than this, the array is listed, since most may never have been written.
const MOST_PROBED: usize = 1 << 16;
/// Looking at so many files takes about a millisecond on a local disk.
const CHUNKS_PER_TASK: usize = 256;

/// A number that is equal for equal values, and most likely only for those.
pub fn digest(of: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    of.hash(&mut hasher);
    hasher.finish()
}

/// The version of one chunk.
#[derive(Clone, Copy, Hash)]
struct Version {
    /// The digest of its key.
    key: u64,
    number: u64,
}

/// The chunks that a view reaches.
struct ChunkRange {
    place: Place,
    state: Arc<ArrayState>,
    /// Their positions along each axis of the grid of chunks.
    ranges: Vec<Range<usize>>,
}

impl ChunkRange {
    fn new(zarr: &ZarrSource, region: &Region) -> Self {
        let along = |(span, side): (&Span, &usize)| {
            let last = span.start + span.len.saturating_sub(1) * span.step;
            span.start / side..last / side + 1
        };
        let ranges = region.iter().zip(&zarr.state.meta.chunk).map(along).collect();
        Self { place: zarr.handle.place.clone(), state: zarr.state.clone(), ranges }
    }

    fn contains(&self, key: &str) -> bool {
        let name = key.strip_prefix(&self.place.prefix);
        name.and_then(|name| self.state.meta.keys.place(name))
            .is_some_and(|at| self.ranges.iter().zip(&at).all(|(range, at)| range.contains(at)))
    }

    /// The version of each that exists, in the order of their keys' digests.
    fn versions(&self, snapshot: &dyn Snapshot) -> Result<Vec<Version>> {
        let look = |key: &str| {
            Ok(snapshot.version(key)?.map(|number| Version { key: digest(key), number }))
        };
        let prefix = &self.place.prefix;
        let counts: Shape = self.ranges.iter().map(Range::len).collect();
        let count = counts.iter().fold(1, |count: usize, &side| count.saturating_mul(side));
        let probe = |nth: usize| -> Result<Option<Version>> {
            let mut at = unravel(nth, &counts);
            at.iter_mut().zip(&self.ranges).for_each(|(at, range)| *at += range.start);
            Ok(self.state.meta.keys.find(prefix, &at, look)?.map(|(_, version)| version))
        };
        let mut versions = Vec::new();
        if count <= MOST_PROBED {
            let batches = parallel::map(0..count.div_ceil(CHUNKS_PER_TASK), |batch| {
                let batch = (batch * CHUNKS_PER_TASK..count).take(CHUNKS_PER_TASK);
                batch.filter_map(|nth| probe(nth).transpose()).collect::<Result<Vec<_>>>()
            })?;
            versions = batches.concat();
        } else {
            snapshot.for_each_key(prefix, &mut |key| {
                if self.contains(key) {
                    versions.extend(look(key)?);
                }
                parallel::check_interrupt()
            })?;
        }
        versions.sort_unstable_by_key(|version| version.key);
        Ok(versions)
    }
}

/// A snapshot that refuses a chunk which is not what it was when the first one was asked for.
pub struct Pinned {
    unpinned: Arc<dyn Snapshot>,
    reach: ChunkRange,
    /// In the order of their keys.
    versions: OnceLock<Result<Vec<Version>>>,
}

impl Pinned {
    /// Whether all the chunks lie in one file, whose version stands for them.
    fn is_one_file(&self) -> bool {
        self.reach.place.kind == BackendKind::Npy
    }

    fn versions(&self) -> Result<&[Version]> {
        let look = || {
            if !self.is_one_file() {
                return self.reach.versions(&*self.unpinned);
            }
            let number = self.unpinned.version(V3)?;
            Ok(Vec::from_iter(number.map(|number| Version { key: digest(V3), number })))
        };
        self.versions.get_or_init(look).as_deref().map_err(Clone::clone)
    }

    /// Fails unless `key`, which is now at this version or absent, was so at first.
    fn check(&self, key: &str, now: Option<u64>) -> Result<()> {
        let versions = self.versions()?;
        let found = versions.binary_search_by_key(&digest(key), |version| version.key);
        if found.ok().map(|index| versions[index].number) != now {
            bail!(Value, "it has changed during the computation: another program is writing to it");
        }
        Ok(())
    }
}

impl Snapshot for Pinned {
    fn get(&self, key: &str) -> Result<Option<Blob>> {
        // The other threads may be waiting here for these very versions, so they cannot help.
        parallel::with_threads(1, || self.versions())?;
        let blob = self.unpinned.get(key)?;
        if self.is_one_file() {
            self.check(V3, self.unpinned.version(V3)?)?;
        } else if self.reach.contains(key) {
            self.check(key, blob.as_ref().map(Blob::version).transpose()?)?;
        }
        Ok(blob)
    }

    fn keys(&self, prefix: &str) -> Result<Vec<String>> {
        self.unpinned.keys(prefix)
    }

    fn generation(&self, prefix: &str) -> Result<u64> {
        self.get(V3)?;
        self.unpinned.generation(prefix)
    }

    fn folders(&self, prefix: &str) -> Result<BTreeSet<String>> {
        self.unpinned.folders(prefix)
    }

    fn pinned(&self) -> Option<&Pinned> {
        Some(self)
    }
}

impl ZarrSource {
    /// A number that changes when the elements of `region` do.
    pub fn stamp(&self, region: &Region) -> Result<u64> {
        let Self { handle, snapshot, state, .. } = self;
        let place = &handle.place;
        if let Some(elements) = &self.elements {
            return place.with_label(|| elements.version(region));
        }
        let reach = ChunkRange::new(self, region);
        let chunks = place.with_label(|| match snapshot.pinned() {
            // A `.npy` file has one version, and an array in object storage is only ever replaced.
            _ if matches!(place.kind, BackendKind::Npy | BackendKind::Remote) => {
                snapshot.generation(&place.prefix)
            }
            Some(pinned) if pinned.reach.ranges == reach.ranges => pinned.versions().map(digest),
            _ => reach.versions(&**snapshot).map(digest),
        })?;
        let encoding = crate::json::document(&state.attributes().0);
        Ok(digest((chunks, &state.epoch, encoding, state.meta.fill.bytes())))
    }

    /// Has it refuse any chunk of `region` that changes after the first read or stamp.
    pub fn pin(&mut self, region: &Region) {
        // The snapshots of the other backends never change, or check each read themselves.
        if matches!(self.handle.place.kind, BackendKind::Folder | BackendKind::Npy) {
            let reach = ChunkRange::new(self, region);
            let unpinned = self.snapshot.clone();
            self.snapshot = Arc::new(Pinned { unpinned, reach, versions: OnceLock::new() });
        }
    }
}
