//! Which part of its inputs an operation reads for a part of its result.
//!
//! This is all that a planner has to know to run an operation tile by tile. To get a region of the
//! result, it widens that to its [`hull`], runs the ordinary kernel on the [region of each
//! input](InputAccess::region) that goes with the hull, and cuts the wanted region out of what it gets.

use std::ops::{Deref, DerefMut};

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::Input;
use crate::shape::AxisSet;
use crate::{Region, Span};

/// How one axis of an input is read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum AxisAccess {
    /// Any part of the result needs all of it.
    Whole,
    /// A position along this axis of the result needs the same position of the input.
    Follows(usize),
    /// As `Follows`, and it also needs so many positions before and after, as far as the axis reaches.
    #[allow(missing_docs)]
    Halo { axis: usize, before: usize, after: usize },
}

impl AxisAccess {
    /// The axis of the result that it runs along with, if there is one.
    pub fn result_axis(self) -> Option<usize> {
        match self {
            Self::Whole => None,
            Self::Follows(axis) | Self::Halo { axis, .. } => Some(axis),
        }
    }
}

impl From<Option<usize>> for AxisAccess {
    fn from(result_axis: Option<usize>) -> Self {
        result_axis.map_or(Self::Whole, Self::Follows)
    }
}

/// How each axis of one input is read.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct InputAccess(SmallVec<[AxisAccess; 4]>);

/// How each input of an operation is read.
pub type Accesses = SmallVec<[InputAccess; 2]>;

impl Deref for InputAccess {
    type Target = [AxisAccess];

    fn deref(&self) -> &[AxisAccess] {
        &self.0
    }
}

impl DerefMut for InputAccess {
    fn deref_mut(&mut self) -> &mut [AxisAccess] {
        &mut self.0
    }
}

impl<T: Into<AxisAccess>> FromIterator<T> for InputAccess {
    fn from_iter<I: IntoIterator<Item = T>>(axes: I) -> Self {
        Self(axes.into_iter().map(Into::into).collect())
    }
}

impl InputAccess {
    /// An input of this rank that is needed whole.
    pub fn whole(rank: usize) -> Self {
        Self::except(rank, |_| true)
    }

    /// An input whose axes follow those of the result one to one.
    pub fn identity(rank: usize) -> Self {
        Self::except(rank, |_| false)
    }

    /// As [`InputAccess::identity`], but for the axes that are needed whole.
    pub fn except(rank: usize, is_whole: impl Fn(usize) -> bool) -> Self {
        (0..rank).map(|axis| (!is_whole(axis)).then_some(axis)).collect()
    }

    /// An input of this shape that broadcasts to the first axes of the result, whose lengths are `leading`.
    pub fn broadcast(shape: &[usize], leading: &[usize]) -> Self {
        Self::stacked(shape, 0, leading)
    }

    /// As [`InputAccess::broadcast`], for all but the input's last `core` axes, which are needed whole.
    pub fn stacked(shape: &[usize], core: usize, leading: &[usize]) -> Self {
        let stack = &shape[..shape.len() - core];
        let axes = leading.len() - stack.len()..leading.len();
        let followed = axes.zip(stack).map(|(axis, &len)| (len == leading[axis]).then_some(axis));
        followed.chain(std::iter::repeat_n(None, core)).collect()
    }

    /// An input of this rank that loses the `reduced` axes, in a result that starts with `new` other axes.
    pub fn reduced(rank: usize, reduced: AxisSet, keepdims: bool, new: usize) -> Self {
        let place = |axis| (0..axis).filter(|&other| keepdims || !reduced.contains(other)).count();
        (0..rank).map(|axis| (!reduced.contains(axis)).then(|| new + place(axis))).collect()
    }

    /// Whether one of its axes runs along with this axis of the result.
    pub fn follows(&self, result_axis: usize) -> bool {
        self.iter().any(|axis| axis.result_axis() == Some(result_axis))
    }

    /// How a result of this rank follows the input.
    #[must_use]
    pub fn inverted(&self, rank: usize) -> Self {
        (0..rank).map(|axis| self.iter().position(|own| own.result_axis() == Some(axis))).collect()
    }

    /// The number of elements in a lane: the part of an input of this shape that is never cut.
    pub fn lane_len(&self, shape: &[usize]) -> usize {
        let whole = self.iter().zip(shape).filter(|(axis, _)| **axis == AxisAccess::Whole);
        whole.fold(1, |len, (_, &side)| len.saturating_mul(side))
    }

    /// The region of an input of this shape that goes with the [`hull`] of a region of the result.
    pub fn region(&self, shape: &[usize], hull: &Region) -> Region {
        let span = |(axis, &len): (&AxisAccess, _)| match axis.result_axis() {
            Some(axis) => hull[axis],
            None => Span::between(0, len),
        };
        self.iter().zip(shape).map(span).collect()
    }
}

/// Every input broadcasts to the result.
pub fn elementwise(inputs: &[Input<'_>], result: &[usize]) -> Accesses {
    inputs.iter().map(|input| InputAccess::broadcast(input.shape, result)).collect()
}

/// Every input is needed whole.
pub fn all_whole(inputs: &[Input<'_>]) -> Accesses {
    inputs.iter().map(|input| InputAccess::whole(input.shape.len())).collect()
}

/// The region of a result of this shape that a kernel computes when `region` is wanted.
///
/// It is whole along the axes that no input follows. Along an axis with a halo it includes that, and is
/// at least one window long, so that the kernel accepts it whenever it accepts the whole.
pub fn hull(accesses: &[InputAccess], result: &[usize], region: &Region) -> Region {
    let span = |(axis, &len): (usize, &usize)| {
        let readers = || accesses.iter().flat_map(|input| input.iter());
        let halo = |reader: &AxisAccess| match *reader {
            AxisAccess::Halo { axis: own, before, after } if own == axis => Some((before, after)),
            AxisAccess::Halo { .. } | AxisAccess::Follows(_) | AxisAccess::Whole => None,
        };
        match readers().filter_map(halo).reduce(|a, b| (a.0.max(b.0), a.1.max(b.1))) {
            Some((before, after)) => {
                let window = before.saturating_add(after).saturating_add(1).min(len);
                let start = region[axis].start.saturating_sub(before).min(len - window);
                let end = region[axis].end().saturating_add(after).clamp(window, len);
                Span::between(start, end)
            }
            None if accesses.iter().any(|input| input.follows(axis)) => region[axis],
            None => Span::between(0, len),
        }
    };
    result.iter().enumerate().map(span).collect()
}
