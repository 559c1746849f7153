//! Reading a vector of labels, and checking it on the way.

use std::ops::Range;

use nthdim_core::shape::AxisSet;
use nthdim_core::{DType, Dense, Error, Result, error};

use crate::order::wide::{WideLanes, WideScratch};

/// Labels of any integer dtype, each of which must be below the number of groups.
pub(crate) struct Labels<'a> {
    lane: WideLanes<'a>,
    is_signed: bool,
    pub groups: usize,
}

impl<'a> Labels<'a> {
    /// `labels` is not empty.
    pub fn new(labels: &'a Dense, groups: usize) -> Result<Self> {
        let lane = WideLanes::new(labels, AxisSet::all(1))?;
        Ok(Self { lane, is_signed: labels.dtype() != DType::U64, groups })
    }

    /// `part` of the labels. A uint64 keeps its bits.
    pub fn read<'b>(&'b self, part: Range<usize>, room: &'b mut WideScratch) -> Result<&'b [i64]> {
        self.lane.integers(0..1, part, room)
    }

    /// Fails unless `label`, which is that of no group, is negative.
    #[inline]
    pub fn check_stray(&self, label: i64) -> Result<()> {
        if label < 0 && self.is_signed { Ok(()) } else { Err(too_large(label, self.groups)) }
    }
}

#[cold]
pub(super) fn too_large(label: i64, groups: usize) -> Error {
    error!(Value, "the label {} is not below the number of groups, {groups}", label as u64)
}
