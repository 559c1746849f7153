//! Telling whether an array has changed, without reading it.
//!
//! Each chunk has a version that changes with its bytes, whoever writes them. Looking at those of very
//! many would take too long, so for such an array some stand for the rest, together with a version
//! that each commit of ours changes.

use std::hash::{DefaultHasher, Hash, Hasher};

use nthdim_core::{Result, Shape};

use crate::Reader;
use crate::reader::Opened;
use crate::selection::unravel;

const MOST_CHUNKS: usize = 4096;

/// A number that is equal for equal values, and most likely only for those.
pub fn digest(of: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    of.hash(&mut hasher);
    hasher.finish()
}

impl Reader {
    /// A number that changes when its elements do; `None` for a wrapped array.
    pub fn stamp(&self) -> Result<Option<u64>> {
        let Opened::Zarr { handle, snapshot, state } = &*self.opened else { return Ok(None) };
        let (meta, prefix, view) = (&state.meta, &handle.place.prefix, self.view());
        let mut reach: Vec<_> = view.origin.iter().map(|&at| [at; 2]).collect();
        for (walk, &len) in view.axes.iter().zip(view.shape()) {
            if let Some((axis, step)) = *walk {
                reach[axis][usize::from(step > 0)] =
                    view.origin[axis].wrapping_add_signed(step * (len.max(1) as isize - 1));
            }
        }
        let first: Shape =
            reach.iter().zip(&meta.chunk).map(|(ends, side)| ends[0] / side).collect();
        let counts: Shape = (0..first.len())
            .map(|axis| reach[axis][1] / meta.chunk[axis] + 1 - first[axis])
            .collect();
        // An array in object storage is never edited, and each read checks that it was not replaced.
        let count: usize = if self.is_distant() { 0 } else { counts.iter().product() };
        let version = |nth: usize| {
            let place = unravel(
                (nth as u128 * count as u128 / count.min(MOST_CHUNKS) as u128) as usize,
                &counts,
            );
            let place: Shape = place.iter().zip(&first).map(|(at, first)| at + first).collect();
            snapshot.version(&meta.keys.name(prefix, &place))
        };
        handle.place.blame(|| {
            let versions = (0..count.min(MOST_CHUNKS)).map(version).collect::<Result<Vec<_>>>()?;
            let generation = (count > MOST_CHUNKS || self.is_distant())
                .then(|| snapshot.generation(prefix))
                .transpose()?;
            let encoding = crate::json::document(&state.attributes().0);
            Ok(Some(digest((versions, generation, &state.epoch, encoding, meta.fill.bytes()))))
        })
    }
}
