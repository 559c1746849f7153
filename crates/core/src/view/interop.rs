//! Views of [`Dense`] arrays, and conversion to and from `ndarray`. Nothing here copies.

use std::marker::PhantomData;

use ndarray::{ArrayView, ArrayViewD, ArrayViewMut, ArrayViewMutD, Axis, Dimension, IxDyn};
use ndarray::{RawArrayViewMut, ShapeBuilder};

use super::{View, ViewMut};
use crate::{ByteOrder, DType, Dense, Element, Error, Layout, Result, Shape, bail};

impl Dense {
    /// Fails unless the elements can be read as `T`.
    pub fn check_element<T: Element>(&self) -> Result<()> {
        if !T::reads(self.dtype()) {
            bail!(Type, "the elements are {}, not {}", self.dtype(), T::DTYPE);
        }
        Ok(())
    }

    /// The elements as `T`, which must be their type.
    pub fn view<T: Element>(&self) -> Result<View<'_, T>> {
        self.check_element::<T>()?;
        if self.byte_order() != ByteOrder::NATIVE {
            bail!(Type, "the elements are not in this machine's byte order");
        }
        let (bytes, layout) = (self.cells::<u8>(), self.layout().clone());
        if T::DTYPE == DType::Bool
            && View::with_layout(bytes, layout.clone())?.iter().fold(0, |all, byte| all | byte) > 1
        {
            bail!(Value, "the array has bytes other than 0 and 1, which are no Rust bools");
        }
        // The buffer is aligned for the dtype, and any other element type takes all bit patterns.
        Ok(View { base: bytes.as_ptr().cast(), layout, borrow: PhantomData })
    }

    /// As [`Dense::view`], for writing. It fails where [`Dense::cells_mut`] does.
    pub fn view_mut<T: Element>(&mut self) -> Result<ViewMut<'_, T>> {
        let layout = self.view::<T>()?.layout;
        if layout.may_overlap_itself() {
            bail!(Value, "the array repeats its elements, so it is read-only");
        }
        let base = self.cells_mut::<u8>()?.as_mut_ptr().cast();
        Ok(ViewMut::exclusive(View { base, layout, borrow: PhantomData }))
    }
}

impl<T> View<'_, T> {
    /// `first` is the address of the element whose coordinates are all zero.
    fn around(first: *const T, shape: &[usize], strides: &[isize]) -> Result<Self> {
        let layout = Layout::spanning(shape, strides)?;
        Ok(Self { base: first.wrapping_sub(layout.offset()), layout, borrow: PhantomData })
    }

    fn to_raw_ndarray(&self) -> RawArrayViewMut<T, IxDyn> {
        if self.size() == 0 {
            // SAFETY: without elements, ndarray's default strides are zero and reach nothing.
            return unsafe {
                RawArrayViewMut::from_shape_ptr(self.shape(), std::ptr::dangling_mut())
            };
        }
        // ndarray builds from the lowest address and positive strides; axes are then turned round.
        let axes = || self.shape().iter().zip(self.strides());
        let strides: Shape =
            axes().map(|(&len, stride)| if len > 1 { stride.unsigned_abs() } else { 0 }).collect();
        let shape = IxDyn(self.shape()).strides(IxDyn(&strides));
        let lowest = self.base.wrapping_add(self.layout.span().start).cast_mut();
        // SAFETY: the same elements, which lie in one allocation.
        let mut raw = unsafe { RawArrayViewMut::from_shape_ptr(shape, lowest) };
        for (axis, _) in self.strides().iter().enumerate().filter(|(_, stride)| **stride < 0) {
            raw.invert_axis(Axis(axis));
        }
        raw
    }
}

impl<'a, T> From<View<'a, T>> for ArrayViewD<'a, T> {
    fn from(view: View<'a, T>) -> Self {
        // SAFETY: the same elements under the same borrow.
        unsafe { view.to_raw_ndarray().deref_into_view() }
    }
}

impl<'a, T> From<ViewMut<'a, T>> for ArrayViewMutD<'a, T> {
    fn from(view: ViewMut<'a, T>) -> Self {
        // SAFETY: the same elements under the same borrow.
        unsafe { view.view.to_raw_ndarray().deref_into_view_mut() }
    }
}

impl<'a, T, D: Dimension> TryFrom<ArrayView<'a, T, D>> for View<'a, T> {
    type Error = Error;

    fn try_from(view: ArrayView<'a, T, D>) -> Result<Self> {
        Self::around(view.as_ptr(), view.shape(), view.strides())
    }
}

impl<'a, T, D: Dimension> TryFrom<ArrayViewMut<'a, T, D>> for ViewMut<'a, T> {
    type Error = Error;

    fn try_from(mut view: ArrayViewMut<'a, T, D>) -> Result<Self> {
        View::around(view.as_mut_ptr(), view.shape(), view.strides()).map(Self::exclusive)
    }
}
