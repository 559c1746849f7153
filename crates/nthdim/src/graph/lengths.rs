//! Arrays with a length that depends on the data.
//!
//! [`Array::shape`] has 0 for such a length. A function that is made of others must not compute with
//! that number. It either works on [`Array::lengths`] and the views of this file, or it asks for
//! [`Array::known_shape`], which tells the user to compute the array first.

use nthdim_core::index::{Index, Picks};
use nthdim_core::{Lengths, Rearrange, Result, Shape};
use nthdim_graph::unknown_length;

use super::Deferred;
use crate::Array;

impl Array {
    /// The length of each axis, or `None` where it depends on data that have yet to be computed.
    ///
    /// ```
    /// let x = nthdim::array![[1, 2], [3, 4]].lazy();
    /// let rows = x.index(nthdim::s![&x.sum(1)?.greater(5)?])?;
    /// assert_eq!(*rows.lengths(), [None, Some(2)]);
    /// assert_eq!(*rows.compute()?.lengths(), [Some(1), Some(2)]);
    /// # Ok::<(), nthdim::Error>(())
    /// ```
    pub fn lengths(&self) -> Lengths {
        match self.with_unknown_length() {
            Some(deferred) => deferred.output().lengths(),
            None => self.shape().iter().copied().map(Some).collect(),
        }
    }

    /// Whether none of its [lengths](Array::lengths) depends on the data.
    #[inline]
    pub fn has_known_shape(&self) -> bool {
        self.with_unknown_length().is_none()
    }

    /// The shape, or an error if a length depends on data that have yet to be computed.
    #[inline]
    pub fn known_shape(&self) -> Result<&[usize]> {
        if self.has_known_shape() {
            Ok(self.shape())
        } else {
            Err(unknown_length(&[self.lengths()]))
        }
    }

    /// The length of `axis`, or an error if that depends on data that have yet to be computed.
    #[doc(hidden)]
    #[inline]
    pub fn known_len(&self, axis: usize) -> Result<usize> {
        match self.with_unknown_length() {
            Some(deferred) if deferred.output().unknown.contains(axis) => {
                Err(unknown_length(&[self.lengths()]))
            }
            Some(_) | None => Ok(self.shape()[axis]),
        }
    }

    /// Fails if a length of any of `arrays` depends on the data.
    #[inline]
    pub(crate) fn check_known(arrays: &[&Self]) -> Result<()> {
        arrays.iter().try_for_each(|array| array.known_shape().map(drop))
    }

    #[inline]
    fn with_unknown_length(&self) -> Option<&Deferred> {
        self.as_deferred().filter(|deferred| !deferred.output().is_known())
    }

    /// Checks a basic key. Of an unknown axis, it may take everything or one position from the front.
    #[inline]
    pub(crate) fn resolve(&self, key: &[Index]) -> Result<Picks> {
        match self.with_unknown_length() {
            Some(_) => resolve_for_any_length(key, self.lengths()),
            None => Picks::new(key, self.shape()),
        }
    }

    /// The view that `picks` take, where a range along an unknown axis stands for all of that axis.
    #[inline]
    pub(crate) fn pick(&self, picks: Picks) -> Result<Self> {
        match self.with_unknown_length() {
            Some(deferred) => {
                Ok(deferred.view(deferred.value().pick_for_any_length(picks)?)?.into())
            }
            None => self.rearrange(&Rearrange::Pick(picks)),
        }
    }

    /// The same elements under `lengths`, which have `None` for "the rest" if a length is unknown.
    pub(crate) fn reshape_to(&self, lengths: &[Option<usize>]) -> Result<Self> {
        match self.with_unknown_length() {
            Some(deferred) => {
                Ok(deferred.view(deferred.value().reshape_for_any_length(lengths)?)?.into())
            }
            None => {
                self.rearrange(&Rearrange::Reshape(lengths.iter().flatten().copied().collect()))
            }
        }
    }
}

fn resolve_for_any_length(key: &[Index], lengths: Lengths) -> Result<Picks> {
    let is_for_one_axis = |item: &&Index| matches!(item, Index::At(_) | Index::Slice(_));
    let under_ellipsis = lengths.len().saturating_sub(key.iter().filter(is_for_one_axis).count());
    // Each unknown axis is taken to be just long enough for its item.
    let mut shape: Shape = lengths.iter().map(|len| len.unwrap_or(0)).collect();
    let mut axis = 0;
    for item in key {
        let is_unknown = lengths.get(axis) == Some(&None);
        match *item {
            Index::At(position @ 0..) if is_unknown => shape[axis] = position as usize + 1,
            Index::At(_) if is_unknown => return Err(unknown_length(&[lengths])),
            Index::Slice(slice) if is_unknown && !takes_everything(slice) => {
                return Err(unknown_length(&[lengths]));
            }
            Index::At(_) | Index::Slice(_) | Index::NewAxis | Index::Ellipsis => {}
        }
        axis += match item {
            Index::At(_) | Index::Slice(_) => 1,
            Index::NewAxis => 0,
            Index::Ellipsis => under_ellipsis,
        };
    }
    Picks::new(key, &shape)
}

fn takes_everything(slice: nthdim_core::Slice) -> bool {
    // Python gives the greatest integer for a missing stop.
    matches!(slice.start, None | Some(0))
        && matches!(slice.stop, None | Some(isize::MAX))
        && slice.step == 1
}
