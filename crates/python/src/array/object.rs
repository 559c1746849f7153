//! Makes `Array` objects for the calls so short that making the object is most of their work.
//!
//! PyO3 builds a value, calls `object.__new__`, and then moves the value in. Here it is built where
//! it stays, in the memory of an object that has just been freed. Either side may free the
//! other's objects, and [`check_layout`] holds the two to one layout.

use std::mem::offset_of;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicPtr, AtomicUsize, Ordering::Relaxed};

use nthdim::Array;
use nthdim_core::{DType, Dense, Index};
use pyo3::exceptions::PyImportError;
use pyo3::prelude::*;
use pyo3::{PyTypeInfo, ffi};

use super::PyArray;
use crate::Result;

#[repr(C)]
struct Object {
    base: ffi::PyObject,
    value: PyArray,
    weak_references: *mut ffi::PyObject,
}

/// The last few single elements that were handed out. One that Python has let go is filled anew, as
/// `zip` does with its tuple. The GIL guards them.
static RECENT: [AtomicPtr<Object>; 4] = [const { AtomicPtr::new(null_mut()) }; _];
static OLDEST: AtomicUsize = AtomicUsize::new(0);

/// Objects without a value or references, which still hold their class. The GIL guards them.
static RETIRED: [AtomicPtr<Object>; 16] = [const { AtomicPtr::new(null_mut()) }; _];
static RETIRED_COUNT: AtomicUsize = AtomicUsize::new(0);

/// # Safety
/// `object` is an array that outlives the result.
#[inline(always)]
pub(super) unsafe fn value<'a>(object: *mut ffi::PyObject) -> &'a PyArray {
    // SAFETY: the caller's promise.
    unsafe { &(*object.cast::<Object>()).value }
}

/// Frees `object` or keeps it for reuse, and says so, if it has no owner or weak reference to tell.
///
/// # Safety
/// The GIL is held, and `object` is an array that has no references left.
#[inline(always)]
pub(super) unsafe fn retire(object: *mut ffi::PyObject) -> bool {
    // SAFETY: the caller's promise. A retired object is not looked at until it has a new value.
    unsafe {
        let Object { value, weak_references, .. } = &mut *object.cast();
        let Some(dense) = value.array.in_memory_mut() else { return false };
        if !weak_references.is_null() || (dense.is_sole_holder() && !dense.is_inline()) {
            return false;
        }
        ffi::PyObject_GC_UnTrack(object.cast());
        std::ptr::drop_in_place(dense);
        let count = RETIRED_COUNT.load(Relaxed);
        if let Some(slot) = RETIRED.get(count) {
            slot.store(object.cast(), Relaxed);
            RETIRED_COUNT.store(count + 1, Relaxed);
        } else {
            let class = ffi::Py_TYPE(object);
            ffi::PyObject_GC_Del(object.cast());
            ffi::Py_DecRef(class.cast());
        }
    }
    true
}

/// Fails unless [`Object`] is what PyO3 makes, behind a header for the garbage collector.
pub(super) fn check_layout(py: Python<'_>) -> Result<()> {
    let probe = Bound::new(py, PyArray::from(Array::from(Dense::empty(DType::U8, &[])?)))?;
    let class = |name: &str| probe.get_type().getattr(name)?.extract::<usize>();
    let value = std::ptr::from_ref(probe.get()).addr() - probe.as_ptr().addr();
    if value != offset_of!(Object, value)
        || class("__weakrefoffset__")? != offset_of!(Object, weak_references)
        || class("__basicsize__")? != size_of::<Object>()
        || class("__flags__")? & ffi::Py_TPFLAGS_HAVE_GC as usize == 0
    {
        return Err(PyImportError::new_err("nthdim's arrays have an unexpected layout").into());
    }
    Ok(())
}

/// A new object that holds what `make` returns. The collector does not track it, since an array
/// shows it no references.
#[inline(always)]
fn emplace(py: Python<'_>, make: impl FnOnce() -> PyArray) -> Result<Bound<'_, PyArray>> {
    let last = RETIRED_COUNT.load(Relaxed).wrapping_sub(1);
    // SAFETY: either way the base of the object is set, and the other fields are before it is used.
    unsafe {
        let object = if let Some(slot) = RETIRED.get(last) {
            RETIRED_COUNT.store(last, Relaxed);
            ffi::Py_IncRef(slot.load(Relaxed).cast());
            slot.load(Relaxed)
        } else {
            ffi::PyObject_GC_New::<Object>(PyArray::type_object_raw(py))
        };
        if object.is_null() {
            return Err(PyErr::fetch(py).into());
        }
        (&raw mut (*object).value).write(make());
        (&raw mut (*object).weak_references).write(null_mut());
        Ok(Bound::from_owned_ptr(py, object.cast()).cast_into_unchecked())
    }
}

impl PyArray {
    /// The object for the result of some work.
    #[inline(always)]
    pub fn object(py: Python<'_>, array: Array) -> Result<Bound<'_, PyAny>> {
        let object = emplace(py, || Self { array })?;
        // SAFETY: nobody else has seen the object yet.
        unsafe { (*object.as_ptr().cast::<Object>()).value.adopt() };
        Ok(object.into_any())
    }

    /// The view that `edit` makes of a clone of `x`, unless it declines. `x` is [`Self::in_memory`].
    #[inline(always)]
    pub fn view_of<'py>(
        py: Python<'py>,
        x: &Dense,
        edit: impl FnOnce(&mut Dense) -> bool,
    ) -> Result<Option<Bound<'py, PyAny>>> {
        let object = emplace(py, || Self { array: x.clone().into() })?;
        // SAFETY: nobody else has seen the object yet.
        let view = unsafe { (*object.as_ptr().cast::<Object>()).value.array.in_memory_mut() };
        let Some(view) = view else { return Ok(None) };
        Ok(if edit(view) { Some(object.into_any()) } else { None })
    }

    /// What a basic `key` picks from `x`, unless the key is wrong. `x` is [`Self::in_memory`].
    #[inline(always)]
    pub fn pick<'py>(
        py: Python<'py>,
        x: &Dense,
        key: &[Index],
    ) -> Result<Option<Bound<'py, PyAny>>> {
        match x.locate(key) {
            Some(position) => Self::element(py, x, position).map(Some),
            None => Self::view_of(
                py,
                x,
                #[inline(always)]
                |view| view.narrow(key),
            ),
        }
    }

    /// A copy of the element at `position` in the buffer of `x`.
    #[inline]
    fn element<'py>(py: Python<'py>, x: &Dense, position: usize) -> Result<Bound<'py, PyAny>> {
        for object in RECENT.iter().map(|slot| slot.load(Relaxed)) {
            // SAFETY: the slot owns a reference. If that is the only one to the object, and the
            // object the only holder of its memory, nobody can see the element change.
            unsafe {
                if let Some(Object { value, weak_references, .. }) = object.as_ref()
                    && ffi::Py_REFCNT(object.cast()) == 1
                    && weak_references.is_null()
                    && let Some(own) = value.in_memory()
                    && (own.dtype(), own.byte_order()) == (x.dtype(), x.byte_order())
                    && own.is_sole_holder()
                {
                    let bytes = std::slice::from_raw_parts_mut(own.as_ptr(), x.dtype().size());
                    x.copy_element(position, bytes);
                    return Ok(Bound::from_borrowed_ptr(py, object.cast()));
                }
            }
        }
        Self::new_element(py, x, position)
    }

    #[inline(never)]
    fn new_element<'py>(py: Python<'py>, x: &Dense, position: usize) -> Result<Bound<'py, PyAny>> {
        let object = Self::object(py, x.element_at(position)?.into())?;
        let oldest = OLDEST.load(Relaxed) % RECENT.len();
        let replaced = RECENT[oldest].load(Relaxed);
        RECENT[oldest].store(object.clone().into_ptr().cast(), Relaxed);
        OLDEST.store(oldest + 1, Relaxed);
        // SAFETY: the slot owned this reference, or was null.
        drop(unsafe { Bound::from_owned_ptr_or_opt(py, replaced.cast()) });
        Ok(object)
    }
}
