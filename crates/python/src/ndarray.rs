//! NumPy's arrays as ours, and ours as NumPy's, over the same memory.

use std::any::Any;
use std::ffi::c_int;
use std::ptr;

use nthdim_core::{Dense, Layout, Strides};
use numpy::npyffi::{self, NPY_ARRAY_WRITEABLE, NpyTypes, PY_ARRAY_API};
use numpy::{PyArrayDescr, PyArrayDescrMethods, PyUntypedArray, PyUntypedArrayMethods};
use pyo3::prelude::*;

use crate::dtype::Descr;
use crate::{PyArray, Result};

/// Memory that another library owns.
pub(crate) struct Foreign<'a> {
    /// The address of the element whose coordinates are all zero.
    pub first: *mut u8,
    pub descr: Descr,
    pub shape: &'a [usize],
    pub byte_strides: &'a [isize],
    pub writable: bool,
}

impl Foreign<'_> {
    /// Whether an array can lie over it: whether it is aligned, with strides of whole elements.
    #[inline]
    pub fn is_shareable(&self) -> bool {
        // Sizes and alignments are powers of two.
        let (size, alignment) = (self.descr.dtype.size() as isize, self.descr.dtype.alignment());
        let whole = |(&len, &stride): (&usize, &isize)| len <= 1 || stride & (size - 1) == 0;
        self.shape.contains(&0)
            || (self.first.addr() & (alignment - 1) == 0
                && self.shape.iter().zip(self.byte_strides).all(whole))
    }

    /// An array over this memory if it [is shareable](Self::is_shareable), and otherwise a copy.
    ///
    /// # Safety
    /// The memory stays valid, as described, for as long as `owner` lives.
    #[inline]
    pub unsafe fn into_dense(self, owner: Box<dyn Any + Send + Sync>) -> Result<Dense> {
        if !self.is_shareable() {
            // SAFETY: the caller's promise.
            return unsafe { self.copy() };
        }
        let Descr { dtype, byte_order } = self.descr;
        let shift = dtype.size().trailing_zeros();
        let mut strides = Strides::from_slice(self.byte_strides);
        strides.iter_mut().for_each(|stride| *stride >>= shift);
        let layout = Layout::spanning(self.shape, &strides)?;
        let start = self.first.wrapping_sub(layout.offset() << shift);
        let writable = self.writable && (layout.is_contiguous() || !layout.may_overlap_itself());
        // SAFETY: the caller's promise. Python code answers for races on its own memory.
        unsafe {
            let dense = Dense::from_foreign(start, dtype, layout, writable, owner)?;
            dense.alias();
            Ok(dense.with_byte_order(byte_order))
        }
    }

    #[cold]
    unsafe fn copy(&self) -> Result<Dense> {
        let Descr { dtype, byte_order } = self.descr;
        let mut dense = Dense::empty(dtype, self.shape)?.with_byte_order(byte_order);
        let in_bytes = Layout::spanning(self.shape, self.byte_strides)?;
        let start = self.first.wrapping_sub(in_bytes.offset());
        for (cell, offset) in
            dense.cells_mut::<u8>()?.chunks_mut(dtype.size()).zip(in_bytes.offsets())
        {
            // SAFETY: an element of the memory that the caller vouches for.
            unsafe { ptr::copy_nonoverlapping(start.add(offset), cell.as_mut_ptr(), cell.len()) };
        }
        Ok(dense)
    }
}

#[inline]
pub(crate) fn describe<'a>(array: &'a Bound<'_, PyUntypedArray>) -> Result<Foreign<'a>> {
    // SAFETY: the pointer is that of a live ndarray.
    let fields = unsafe { &*npyffi::_PyArray_GET_ITEM_DATA(array.as_array_ptr()) };
    Ok(Foreign {
        first: fields.data.cast(),
        descr: Descr::from_numpy(&array.dtype())?,
        shape: array.shape(),
        byte_strides: array.strides(),
        writable: fields.flags & NPY_ARRAY_WRITEABLE != 0,
    })
}

/// The elements of an ndarray, without a copy unless they are misaligned.
#[inline]
pub(crate) fn from_numpy(array: &Bound<'_, PyUntypedArray>) -> Result<Dense> {
    // SAFETY: an ndarray keeps its memory in place while there are references to it.
    unsafe { describe(array)?.into_dense(Box::new(array.clone().unbind())) }
}

/// What `np.asarray(object, descr)` gives, for objects that only NumPy knows how to read.
pub(crate) fn read<'py>(
    object: &Bound<'py, PyAny>,
    descr: Option<Bound<'py, PyArrayDescr>>,
) -> Result<Bound<'py, PyUntypedArray>> {
    let (py, descr) = (object.py(), descr.map_or(ptr::null_mut(), |descr| descr.into_dtype_ptr()));
    let flags = npyffi::NPY_ARRAY_FORCECAST;
    // SAFETY: the call takes over the reference to the dtype, and returns a new one or null.
    let array = unsafe {
        let array =
            PY_ARRAY_API.PyArray_FromAny(py, object.as_ptr(), descr, 0, 0, flags, ptr::null_mut());
        Bound::from_owned_ptr_or_err(py, array)?.cast_into()?
    };
    refuse_masked(&array)?;
    Ok(array)
}

/// Fails if `array` is a masked array with a masked cell.
#[inline]
pub(crate) fn refuse_masked(array: &Bound<'_, PyUntypedArray>) -> Result<()> {
    if !array.is_exact_instance_of::<PyUntypedArray>() {
        crate::adapter::call(array.py(), "nthdim._foreign", "refuse_masked", (array,))?;
    }
    Ok(())
}

/// An ndarray over the memory of `dense`.
pub(crate) fn to_numpy(py: Python<'_>, dense: Dense) -> Result<Bound<'_, PyAny>> {
    let descr = Descr { dtype: dense.dtype(), byte_order: dense.byte_order() }.to_numpy(py)?;
    let size = dense.dtype().size() as isize;
    let mut shape: Strides = dense.shape().iter().map(|&len| len as isize).collect();
    let mut strides: Strides =
        dense.layout().strides().iter().map(|s| s.wrapping_mul(size)).collect();
    let (first, flags) =
        (dense.as_ptr(), if dense.is_writable() { NPY_ARRAY_WRITEABLE } else { 0 });
    let owner = Bound::new(py, PyArray::from(nthdim::Array::from(dense)))?;
    // SAFETY: the layout lies within memory that `owner` keeps alive, and that is now aliased. The
    // calls take over the references to the dtype and the owner.
    unsafe {
        let array = PY_ARRAY_API.PyArray_NewFromDescr(
            py,
            npyffi::get_type_object(py, NpyTypes::PyArray_Type),
            descr.into_dtype_ptr(),
            shape.len() as c_int,
            shape.as_mut_ptr(),
            strides.as_mut_ptr(),
            first.cast(),
            flags,
            ptr::null_mut(),
        );
        let array = Bound::from_owned_ptr_or_err(py, array)?;
        if PY_ARRAY_API.PyArray_SetBaseObject(py, array.as_ptr().cast(), owner.into_ptr()) < 0 {
            return Err(PyErr::fetch(py).into());
        }
        Ok(array)
    }
}
