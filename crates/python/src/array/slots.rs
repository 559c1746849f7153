//! Puts bare C functions in the three slots of the class that the shortest calls go through.
//!
//! PyO3's wrappers keep a count in thread-local storage, and its destructor looks slots up by
//! number. Together that is a third of `x[2:5]`. Each function here does the plain case in memory,
//! and leaves all else to the one that it replaced.

use std::ffi::{c_int, c_void};
use std::mem::transmute;
use std::panic::catch_unwind;
use std::ptr::null_mut;
use std::sync::OnceLock;

use pyo3::prelude::*;
use pyo3::{PyTypeInfo, ffi};

use super::{PyArray, object};

/// How CPython's type object begins. The stable ABI does not promise it, so [`install`] checks it.
#[repr(C)]
struct Class {
    base: ffi::PyVarObject,
    name_and_sizes: [usize; 3],
    dealloc: *mut c_void,
    others: [usize; 6],
    /// The first slot is the length.
    as_sequence: *mut [*mut c_void; 1],
    /// The second slot is the subscript.
    as_mapping: *mut [*mut c_void; 2],
}

struct Replaced {
    dealloc: ffi::destructor,
    length: ffi::lenfunc,
    subscript: ffi::binaryfunc,
}

static REPLACED: OnceLock<Replaced> = OnceLock::new();

/// Replaces the slots, if they are where [`Class`] has them. Without that the calls are only slower.
pub(super) fn install(py: Python<'_>) {
    let raw = PyArray::type_object_raw(py);
    // SAFETY: the GIL is held. A heap type is larger than a `Class` and holds its own tables of
    // slots, so a table is followed only if it lies there. Each slot has the signature of its number.
    unsafe {
        let class = &mut *raw.cast::<Class>();
        let is_inside = |table: usize| table.wrapping_sub(raw.addr()) < 1024;
        let holds = |slot: *mut c_void, number: c_int| slot == ffi::PyType_GetSlot(raw, number);
        if !(holds(class.dealloc, ffi::Py_tp_dealloc)
            && is_inside(class.as_sequence.addr())
            && is_inside(class.as_mapping.addr())
            && holds((*class.as_sequence)[0], ffi::Py_sq_length)
            && holds((*class.as_mapping)[1], ffi::Py_mp_subscript))
        {
            return;
        }
        let swap = std::mem::replace;
        REPLACED.get_or_init(|| Replaced {
            dealloc: transmute::<*mut c_void, ffi::destructor>(swap(
                &mut class.dealloc,
                dealloc as _,
            )),
            length: transmute::<*mut c_void, ffi::lenfunc>(swap(
                &mut (*class.as_sequence)[0],
                length as _,
            )),
            subscript: transmute::<*mut c_void, ffi::binaryfunc>(swap(
                &mut (*class.as_mapping)[1],
                subscript as _,
            )),
        });
    }
}

#[cold]
fn replaced() -> &'static Replaced {
    REPLACED.wait()
}

unsafe extern "C" fn dealloc(x: *mut ffi::PyObject) {
    // SAFETY: Python calls this with the GIL, for an array that has no references left.
    unsafe {
        if !object::retire(x) {
            (replaced().dealloc)(x);
        }
    }
}

unsafe extern "C" fn length(x: *mut ffi::PyObject) -> isize {
    // SAFETY: Python calls this with the GIL, for a live array.
    unsafe {
        match object::value(x).in_memory().map(|x| x.shape()) {
            Some(&[len, ..]) => len as isize,
            _ => (replaced().length)(x),
        }
    }
}

unsafe extern "C" fn subscript(
    x: *mut ffi::PyObject,
    key: *mut ffi::PyObject,
) -> *mut ffi::PyObject {
    // SAFETY: Python calls this with the GIL, for a live array and a live key.
    unsafe {
        let quickly = || {
            let py = Python::assume_attached();
            match object::value(x).index_quickly(&Borrowed::from_ptr(py, key)) {
                Ok(part) => part.map(Bound::into_ptr),
                Err(error) => Python::attach(|py| {
                    PyErr::from(error).restore(py);
                    Some(null_mut())
                }),
            }
        };
        catch_unwind(quickly).ok().flatten().unwrap_or_else(|| (replaced().subscript)(x, key))
    }
}
