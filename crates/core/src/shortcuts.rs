//! The commonest views, made by editing a layout in place.
//!
//! The general route builds and validates a new layout, which takes longer than NumPy's whole call.
//! These need no validation, since they keep some of the same elements, each at most once. They
//! decline anything else, errors included, and the general route then takes over.

use crate::index::{Index, Pick};
use crate::{Dense, Layout, MAX_RANK, Result, shape};

impl Layout {
    #[inline(always)]
    fn push(&mut self, len: usize, stride: isize) {
        self.shape.push(len);
        self.strides.push(stride);
    }

    #[inline(always)]
    fn clear_axes(&mut self) {
        // SAFETY: integers need no dropping.
        unsafe { (self.shape.set_len(0), self.strides.set_len(0)) };
    }

    /// Applies an integer or a slice to the first axis, or else changes nothing.
    #[inline(always)]
    fn narrow_first(&mut self, item: Index) -> Option<()> {
        let (lens, strides) = (&mut self.shape[..], &mut self.strides[..]);
        let (len, stride) = (*lens.first()?, *strides.first()?);
        let start = if let Index::At(index) = item {
            let start = shape::position(index, len)?;
            // Carried from the back, since a plain shift would become a call to `memmove`.
            let (rank, mut carried) = (lens.len() - 1, (0, 0));
            for (len, stride) in lens.iter_mut().zip(strides).rev() {
                carried = (std::mem::replace(len, carried.0), std::mem::replace(stride, carried.1));
            }
            self.shape.truncate(rank);
            self.strides.truncate(rank);
            start
        } else {
            let Index::Slice(slice) = item else { return None };
            let Pick::Range { start, len, step } = slice.resolve(len).ok()? else { return None };
            (lens[0], strides[0]) = (len, stride.wrapping_mul(step));
            start
        };
        let is_empty = self.size() == 0;
        self.offset =
            if is_empty { 0 } else { self.offset.wrapping_add_signed(stride * start as isize) };
        Some(())
    }

    /// Adds what `key` picks from `whole` to a layout of rank 0.
    #[inline(always)]
    fn push_picks(&mut self, whole: &Self, key: &[Index]) -> Option<()> {
        let (lens, strides) = (whole.shape(), whole.strides());
        let (mut axis, mut offset, mut empty) = (0, whole.offset, whole.size() == 0);
        for (place, item) in key.iter().enumerate() {
            let pick = match *item {
                Index::At(index) => Pick::At(shape::position(index, *lens.get(axis)?)?),
                Index::Slice(slice) => slice.resolve(*lens.get(axis)?).ok()?,
                Index::NewAxis => {
                    self.push(1, 0);
                    continue;
                }
                Index::Ellipsis => {
                    let later = &key[place + 1..];
                    let indexed = later.iter().filter(|item| **item != Index::NewAxis).count();
                    let end = lens.len().checked_sub(indexed).filter(|&end| end >= axis)?;
                    (!later.contains(&Index::Ellipsis)).then_some(())?;
                    (axis..end).for_each(|axis| self.push(lens[axis], strides[axis]));
                    axis = end;
                    continue;
                }
            };
            let (Pick::At(start) | Pick::Range { start, .. }) = pick else { return None };
            offset = offset.wrapping_add_signed(strides[axis].wrapping_mul(start as isize));
            if let Pick::Range { len, step, .. } = pick {
                self.push(len, strides[axis].wrapping_mul(step));
                empty |= len == 0;
            }
            axis += 1;
        }
        for axis in axis..lens.len() {
            self.push(lens[axis], strides[axis]);
        }
        self.offset = if empty { 0 } else { offset };
        (self.rank() <= MAX_RANK).then_some(())
    }
}

impl Dense {
    /// Becomes the view that `key` picks and says so, or else stays as it is.
    #[inline(always)]
    pub fn narrow(&mut self, key: &[Index]) -> bool {
        match *key {
            [item @ (Index::At(_) | Index::Slice(_))] => self.layout.narrow_first(item).is_some(),
            _ => self.narrow_any(key),
        }
    }

    #[inline(always)]
    fn narrow_any(&mut self, key: &[Index]) -> bool {
        let whole = self.layout.clone();
        self.layout.clear_axes();
        let narrowed = self.layout.push_picks(&whole, key).is_some();
        if !narrowed {
            self.layout = whole;
        }
        narrowed
    }

    /// The view that `key` picks.
    #[inline]
    pub fn sliced(&self, key: &[Index]) -> Option<Self> {
        let mut view = self.clone();
        view.narrow(key).then_some(view)
    }

    /// A copy of the element that `key` names, if it has an integer for every axis.
    #[inline(always)]
    pub fn element(&self, key: &[Index]) -> Option<Self> {
        self.element_at(self.locate(key)?).ok()
    }

    /// A copy of the element at `position` in the buffer.
    #[inline(always)]
    pub fn element_at(&self, position: usize) -> Result<Self> {
        let copy = Self::scalar(self.dtype(), |bytes| {
            self.copy_element(position, bytes);
            Ok(())
        });
        Ok(copy?.with_byte_order(self.byte_order()))
    }

    /// Copies the element at `position` in the buffer to `bytes`, which are aligned as an element is.
    #[inline(always)]
    pub fn copy_element(&self, position: usize, bytes: &mut [u8]) {
        crate::with_word!(self.dtype(), Word => *bytemuck::from_bytes_mut(bytes) = self.cells::<Word>()[position]);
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

    /// Becomes the view with the axes in reverse order.
    #[inline(always)]
    pub fn reverse_axes(&mut self) {
        self.layout.shape.reverse();
        self.layout.strides.reverse();
    }

    /// Takes `shape`, in which one length may be -1, and says so; or else stays as it is, as it does
    /// unless it is contiguous.
    #[inline(always)]
    pub fn refold(&mut self, shape: &[isize]) -> bool {
        let (size, mut given, mut open) = (self.size(), 1usize, 0);
        for &len in shape {
            match len {
                -1 => open += 1,
                1.. => given = given.saturating_mul(len as usize),
                _ => return false,
            }
        }
        let rest = if open == 1 { size / given } else { 1 };
        if open > 1
            || given * rest != size
            || size == 0
            || shape.len() > MAX_RANK
            || !self.layout.is_contiguous()
        {
            return false;
        }
        self.layout.clear_axes();
        for &len in shape {
            self.layout.push(if len < 0 { rest } else { len as usize }, 1);
        }
        let Layout { shape, strides, .. } = &mut self.layout;
        let mut step = 1;
        for (stride, &len) in strides.iter_mut().zip(shape.iter()).rev() {
            (*stride, step) = (step, step * len as isize);
        }
        true
    }
}
