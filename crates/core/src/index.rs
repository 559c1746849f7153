//! Basic indexing: integers, slices, new axes and the ellipsis.

use std::ops::{Range, RangeFrom, RangeFull, RangeInclusive, RangeTo, RangeToInclusive};

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use crate::shape::{self, Tuple};
use crate::{Layout, Result, Shape, Strides, bail, error};

/// Builds a key for slicing, with the meaning that it has in NumPy.
///
/// Each item is an integer, a range, a range with a step after a semicolon, [`Index::NewAxis`] or
/// [`Index::Ellipsis`]. Negative numbers count from the end. `s![1, ..;2, 5..1;-1]` is Python's
/// `[1, ::2, 5:1:-1]`.
#[macro_export]
macro_rules! s {
    (@item $item:expr) => { $item };
    (@item $range:expr; $step:expr) => { $crate::Slice::from($range).step($step) };
    ($($item:expr $(; $step:expr)?),* $(,)?) => {
        &[$(
            #[allow(clippy::reversed_empty_ranges)]
            ::core::convert::Into::into($crate::s!(@item $item $(; $step)?))
        ),*]
    };
}

/// Python's `start:stop:step`. Bounds past either end are clipped.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub struct Slice {
    pub start: Option<isize>,
    pub stop: Option<isize>,
    pub step: isize,
    /// Whether `stop` itself is taken, as in `a..=b`.
    pub inclusive: bool,
}

impl Slice {
    /// The slice from `start` to just before `stop`.
    #[inline]
    pub fn new(start: Option<isize>, stop: Option<isize>) -> Self {
        Self { start, stop, step: 1, inclusive: false }
    }

    /// The same bounds with another step. A negative one walks down from `start`.
    #[inline]
    #[must_use]
    pub fn step(self, step: isize) -> Self {
        Self { step, ..self }
    }

    /// What it picks from an axis of this length.
    #[inline(always)]
    pub fn resolve(self, len: usize) -> Result<Pick> {
        let (len, step) = (len as isize, self.step);
        if step == 0 {
            bail!(Value, "a slice cannot have a step of zero");
        }
        let (low, high) = if step > 0 { (0, len) } else { (-1, len - 1) };
        let clip = |bound: isize, past: isize| {
            (if bound < 0 { bound + len } else { bound }).saturating_add(past).clamp(low, high)
        };
        let past = if self.inclusive { step.signum() } else { 0 };
        let start = self.start.map_or(if step > 0 { low } else { high }, |start| clip(start, 0));
        let stop = self.stop.map_or(if step > 0 { high } else { low }, |stop| clip(stop, past));
        let distance = ((stop - start) * step.signum()).max(0) as usize;
        let len = if step == 1 { distance } else { distance.div_ceil(step.unsigned_abs()) };
        let start = if len == 0 { 0 } else { start as usize };
        Ok(Pick::Range { start, len, step: if len <= 1 { 1 } else { step } })
    }
}

/// One item of a basic key. The [`s!`] macro builds them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Index {
    /// One position, which removes the axis.
    At(isize),
    /// Evenly spaced positions.
    Slice(Slice),
    /// A new axis of length 1.
    NewAxis,
    /// All of as many axes as the other items leave.
    Ellipsis,
}

impl<T: Into<Slice>> From<T> for Index {
    #[inline]
    fn from(slice: T) -> Self {
        Self::Slice(slice.into())
    }
}

impl From<RangeFull> for Slice {
    #[inline]
    fn from(_: RangeFull) -> Self {
        Self::new(None, None)
    }
}

fn saturated(int: impl TryInto<isize>) -> isize {
    int.try_into().unwrap_or(isize::MAX)
}

macro_rules! integers {
    ($($int:ty),+) => {$(
        impl From<$int> for Index {
            fn from(index: $int) -> Self {
                Self::At(saturated(index))
            }
        }
        impl From<Range<$int>> for Slice {
            fn from(range: Range<$int>) -> Self {
                Self::new(Some(saturated(range.start)), Some(saturated(range.end)))
            }
        }
        impl From<RangeFrom<$int>> for Slice {
            fn from(range: RangeFrom<$int>) -> Self {
                Self::new(Some(saturated(range.start)), None)
            }
        }
        impl From<RangeTo<$int>> for Slice {
            fn from(range: RangeTo<$int>) -> Self {
                Self::new(None, Some(saturated(range.end)))
            }
        }
        impl From<RangeInclusive<$int>> for Slice {
            fn from(range: RangeInclusive<$int>) -> Self {
                Self { inclusive: true, ..Self::from(*range.start()..*range.end()) }
            }
        }
        impl From<RangeToInclusive<$int>> for Slice {
            fn from(range: RangeToInclusive<$int>) -> Self {
                Self { inclusive: true, ..Self::from(..range.end) }
            }
        }
    )+};
}

integers!(i32, isize, usize);

/// An [`Index`] that has been checked against its axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Pick {
    /// One position, which removes the axis.
    At(usize),
    /// `len` positions from `start`. The step is 1 if there are fewer than two.
    #[allow(missing_docs)]
    Range { start: usize, len: usize, step: isize },
    /// A new axis of length 1.
    NewAxis,
}

impl Pick {
    /// All of an axis of this length.
    #[inline]
    pub fn all(len: usize) -> Self {
        Self::Range { start: 0, len, step: 1 }
    }
}

/// A resolved key: one pick for each axis of an array, in order, and new axes among them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Picks(pub SmallVec<[Pick; 3]>);

impl Picks {
    /// Checks `key` against `shape`.
    #[inline]
    pub fn new(key: &[Index], shape: &[usize]) -> Result<Self> {
        let used = key.iter().filter(|item| matches!(item, Index::At(_) | Index::Slice(_))).count();
        let Some(spare) = shape.len().checked_sub(used) else {
            bail!(Index, "{used} indices are too many for shape {}", Tuple(shape));
        };
        let (mut picks, mut axis, mut spare) = (SmallVec::new(), 0, Some(spare));
        for item in key {
            let pick = match *item {
                Index::At(index) => Pick::At(
                    shape::position(index, shape[axis])
                        .ok_or_else(|| out_of_bounds(index, axis, shape[axis]))?,
                ),
                Index::Slice(slice) => slice.resolve(shape[axis])?,
                Index::NewAxis => Pick::NewAxis,
                Index::Ellipsis => {
                    let Some(spare) = spare.take() else {
                        bail!(Index, "an index can have only one ellipsis");
                    };
                    picks.extend(shape[axis..][..spare].iter().map(|&len| Pick::all(len)));
                    axis += spare;
                    continue;
                }
            };
            axis += usize::from(pick != Pick::NewAxis);
            picks.push(pick);
        }
        shape[axis..].iter().for_each(|&len| picks.push(Pick::all(len)));
        Ok(Self(picks))
    }

    /// `pick` on one axis, and all of the others.
    pub fn along(axis: usize, pick: Pick, shape: &[usize]) -> Self {
        let each = |(other, &len)| if other == axis { pick } else { Pick::all(len) };
        Self(shape.iter().enumerate().map(each).collect())
    }

    /// The shape of what is picked.
    pub fn shape(&self) -> Shape {
        let len = |pick: &Pick| match *pick {
            Pick::At(_) => None,
            Pick::Range { len, .. } => Some(len),
            Pick::NewAxis => Some(1),
        };
        self.0.iter().filter_map(len).collect()
    }

    /// The part of `layout` that is picked. It has the shape that these picks were made for.
    #[inline]
    pub fn apply(&self, layout: &Layout) -> Result<Layout> {
        let (mut shape, mut strides, mut offset) = (Shape::new(), Strides::new(), layout.offset());
        let mut axes = layout.strides().iter().copied();
        for pick in &self.0 {
            let stride = if *pick == Pick::NewAxis { 0 } else { axes.next().unwrap_or(0) };
            let (start, kept) = match *pick {
                Pick::At(index) => (index, None),
                Pick::Range { start, len, step } => (start, Some((len, step))),
                Pick::NewAxis => (0, Some((1, 0))),
            };
            // The strides of an empty array are arbitrary, so they may wrap.
            offset = offset.wrapping_add_signed(stride.wrapping_mul(start as isize));
            if let Some((len, step)) = kept {
                shape.push(len);
                strides.push(stride.wrapping_mul(step));
            }
        }
        Layout::new(&shape, &strides, offset)
    }
}

/// The error for an index that its axis does not have.
#[cold]
pub fn out_of_bounds(index: impl std::fmt::Display, axis: usize, len: usize) -> crate::Error {
    error!(Index, "index {index} is out of bounds for axis {axis} of length {len}")
}
