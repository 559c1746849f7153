//! The keys that index an array.

use std::ops;

use nthdim_core::index::{Index, Slice};

use crate::Array;

/// One item of a key that may hold arrays. The [`s!`](crate::s) macro builds them.
#[derive(Clone, Copy, Debug)]
pub enum Key<'a> {
    /// An integer, a slice, a new axis or the ellipsis.
    Basic(Index),
    /// Integer positions, or a mask over as many axes as it has.
    Array(&'a Array),
}

impl<'a> From<&'a Array> for Key<'a> {
    fn from(array: &'a Array) -> Self {
        Self::Array(array)
    }
}

macro_rules! basic_keys {
    ($($type:ty),+) => {$(
        impl From<$type> for Key<'_> {
            fn from(index: $type) -> Self {
                Self::Basic(index.into())
            }
        }
    )+};
    (@ranges $($int:ty),+) => {$(
        basic_keys!($int, ops::Range<$int>, ops::RangeFrom<$int>, ops::RangeTo<$int>);
        basic_keys!(ops::RangeInclusive<$int>, ops::RangeToInclusive<$int>);
    )+};
}

basic_keys!(Index, Slice, ops::RangeFull);
basic_keys!(@ranges i32, isize, usize);
