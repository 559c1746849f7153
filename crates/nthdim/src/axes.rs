//! The axes of a reduction.

use std::ops::RangeFull;

use nthdim_core::Strides;

/// The axes that a reduction folds: `..` for all, one axis, or several. Negative ones count from the end.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Axes {
    pub(crate) listed: Option<Strides>,
    pub(crate) keepdims: bool,
}

impl Axes {
    /// Whether the folded axes stay in the result, with length 1.
    #[must_use]
    pub fn keepdims(self, keepdims: bool) -> Self {
        Self { keepdims, ..self }
    }
}

impl From<RangeFull> for Axes {
    fn from(_: RangeFull) -> Self {
        Self::default()
    }
}

impl From<Option<&[isize]>> for Axes {
    #[inline]
    fn from(axes: Option<&[isize]>) -> Self {
        Self { listed: axes.map(Strides::from_slice), keepdims: false }
    }
}

impl From<isize> for Axes {
    fn from(axis: isize) -> Self {
        [axis].into()
    }
}

impl<const N: usize> From<[isize; N]> for Axes {
    fn from(axes: [isize; N]) -> Self {
        Some(&axes[..]).into()
    }
}
