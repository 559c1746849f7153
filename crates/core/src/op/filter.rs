//! Median, rank and percentile filters, as `scipy.ndimage` defines them.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::access::{AxisAccess, InputAccess};
use super::{Input, PadMode};
use crate::shape::Tuple;
use crate::{Kind, Result, Shape, bail};

/// The cells of a window. Along an axis of length `n`, the result belongs to its position `n / 2`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Footprint {
    /// The length along each axis of the array.
    pub shape: Shape,
    /// Whether each cell of that box counts, in row-major order. `None` means that all do.
    pub cells: Option<Arc<[bool]>>,
}

impl Footprint {
    /// No box may have more cells than this, which is that of 2048 x 2048.
    pub const MOST_CELLS: usize = 1 << 22;

    /// Fails unless a box of this shape is within the limit.
    pub fn check_size(shape: &[usize]) -> Result<()> {
        if shape.iter().fold(1, |cells: usize, &len| cells.saturating_mul(len)) > Self::MOST_CELLS {
            bail!(
                Value,
                "a window of shape {} is over the limit of {} cells",
                Tuple(shape),
                Self::MOST_CELLS
            );
        }
        Ok(())
    }

    /// The number of cells that count.
    pub fn count(&self) -> usize {
        match &self.cells {
            Some(cells) => cells.iter().filter(|&&counts| counts).count(),
            None => self.shape.iter().product(),
        }
    }
}

/// Which element of a window a filter gives.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum FilterRank {
    /// The middle one, or the upper of the two in the middle.
    Median,
    /// The one with this rank. A negative rank counts from the largest.
    Rank(isize),
    /// The one at this percentage of the count, rounded down. A negative one counts back from 100.
    Percentile(f64),
}

impl FilterRank {
    /// Its rank among `count` elements, if they have it.
    pub fn among(self, count: usize) -> Option<usize> {
        let last = count.checked_sub(1)?;
        match self {
            Self::Median => Some(count / 2),
            Self::Rank(rank) => crate::shape::position(rank, count),
            Self::Percentile(percent) => {
                let percent = if percent < 0.0 { percent + 100.0 } else { percent };
                (0.0..=100.0)
                    .contains(&percent)
                    .then(|| last.min((count as f64 * percent / 100.0) as usize))
            }
        }
    }
}

/// What a window finds beyond the ends of an axis.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Outside {
    /// Elements of the array.
    Padding(PadMode),
    /// The element that has the first of these bytes.
    Constant([u8; 8]),
}

/// The element of some rank in the window around each position.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct FilterOp {
    pub footprint: Footprint,
    pub rank: FilterRank,
    pub outside: Outside,
    /// Whether NaN and NaT are left out, and not ordered last.
    pub skip_nan: bool,
}

impl FilterOp {
    pub(super) fn check(&self, x: Input<'_>) -> Result<()> {
        Footprint::check_size(&self.footprint.shape)?;
        let count = self.footprint.count();
        if x.dtype.kind() == Kind::Complex {
            bail!(Type, "{} is not supported", x.dtype);
        } else if self.footprint.shape.len() != x.shape.len() {
            bail!(
                Value,
                "a window of shape {} does not suit shape {}",
                Tuple(&self.footprint.shape),
                Tuple(x.shape)
            );
        } else if count == 0 {
            bail!(Value, "the window is empty");
        }
        match self.rank {
            _ if self.rank.among(count).is_some() => Ok(()),
            FilterRank::Rank(rank) => {
                bail!(Value, "rank {rank} is outside a window of {count} cells")
            }
            FilterRank::Median | FilterRank::Percentile(_) => {
                bail!(Value, "the percentile must be from -100 to 100")
            }
        }
    }

    pub(super) fn access(&self) -> InputAccess {
        let along = |(axis, &len): (usize, &usize)| match self.outside {
            _ if len == 1 => AxisAccess::Follows(axis),
            Outside::Padding(PadMode::Wrap) => AxisAccess::Whole,
            Outside::Padding(_) | Outside::Constant(_) => {
                AxisAccess::Halo { axis, before: len / 2, after: (len - 1) / 2 }
            }
        };
        self.footprint.shape.iter().enumerate().map(along).collect()
    }
}

impl FilterRank {
    /// The name of the filter that gives it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Median => "median_filter",
            Self::Rank(_) => "rank_filter",
            Self::Percentile(_) => "percentile_filter",
        }
    }
}
