//! The commonest views, made by editing a layout in place.
//!
//! The general route builds and validates a new layout, which takes longer than NumPy's whole call.
//! These need no validation, since they keep some of the same elements, each at most once. They
//! return `None` for anything else, errors included, and the general route then takes over.

use crate::index::{Index, Pick};
use crate::{Dense, Layout, shape};

impl Dense {
    /// The view that `key` picks, if it holds only integers and slices.
    #[inline(always)]
    pub fn sliced(&self, key: &[Index]) -> Option<Self> {
        let mut view = self.clone();
        let Layout { shape, strides, offset } = &mut view.layout;
        let (lens, steps) = (&mut shape[..], &mut strides[..]);
        let (rank, mut kept, mut empty) = (lens.len(), 0, false);
        if key.len() > rank {
            return None;
        }
        for axis in 0..rank {
            let pick = match key.get(axis) {
                None => Pick::all(lens[axis]),
                Some(&Index::At(index)) => Pick::At(shape::position(index, lens[axis])?),
                Some(Index::Slice(slice)) => slice.resolve(lens[axis]).ok()?,
                Some(_) => return None,
            };
            let (Pick::At(start) | Pick::Range { start, .. }) = pick else { return None };
            *offset = offset.wrapping_add_signed(steps[axis].wrapping_mul(start as isize));
            if let Pick::Range { len, step, .. } = pick {
                (lens[kept], steps[kept]) = (len, steps[axis].wrapping_mul(step));
                (kept, empty) = (kept + 1, empty || len == 0);
            }
        }
        if empty {
            *offset = 0;
        }
        shape.truncate(kept);
        strides.truncate(kept);
        Some(view)
    }

    /// A copy of the element that `key` names, if it has an integer for every axis.
    #[inline(always)]
    pub fn element(&self, key: &[Index]) -> Option<Self> {
        let position = self.locate(key)?;
        let mut copy = Self::empty(self.dtype(), &[]).ok()?.with_byte_order(self.byte_order());
        crate::with_word!(self.dtype(), Word => copy.cells_mut::<Word>().ok()?[0] = self.cells::<Word>()[position]);
        Some(copy)
    }

    /// The position of the element that `key` names, if it has an integer for every axis.
    #[inline(always)]
    pub fn locate(&self, key: &[Index]) -> Option<usize> {
        if key.len() != self.shape().len() {
            return None;
        }
        let mut position = self.layout.offset;
        for ((item, &len), &stride) in key.iter().zip(self.shape()).zip(self.layout.strides()) {
            let Index::At(index) = *item else { return None };
            position = position
                .wrapping_add_signed(stride.wrapping_mul(shape::position(index, len)? as isize));
        }
        Some(position)
    }

    /// The view with the axes in reverse order.
    #[inline(always)]
    #[must_use]
    pub fn transposed(&self) -> Self {
        let mut view = self.clone();
        view.layout.shape.reverse();
        view.layout.strides.reverse();
        view
    }

    /// The view under `shape`, in which one length may be -1, if this array is contiguous.
    #[inline(always)]
    pub fn reshaped(&self, shape: &[isize]) -> Option<Self> {
        let (size, mut given, mut open) = (self.size(), 1usize, 0);
        for &len in shape {
            match len {
                -1 => open += 1,
                1.. => given = given.checked_mul(len as usize)?,
                _ => return None,
            }
        }
        let rest = if open == 1 { size / given } else { 1 };
        if open > 1
            || given * rest != size
            || size == 0
            || shape.len() > crate::MAX_RANK
            || !self.layout.is_contiguous()
        {
            return None;
        }
        let mut view = self.clone();
        view.layout.shape.clear();
        view.layout.strides.clear();
        shape
            .iter()
            .for_each(|&len| view.layout.shape.push(if len < 0 { rest } else { len as usize }));
        shape.iter().for_each(|_| view.layout.strides.push(1));
        for axis in (1..shape.len()).rev() {
            view.layout.strides[axis - 1] =
                view.layout.strides[axis] * view.layout.shape[axis] as isize;
        }
        Some(view)
    }
}
