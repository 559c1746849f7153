//! DLPack: sharing memory with other array libraries, in both directions.

use std::ffi::{CStr, c_void};
use std::ptr::{self, NonNull};

use nthdim::{Array, ByteOrder, DType, Kind, Layout, MAX_RANK};
use nthdim_core::{Dense, Shape, Strides};
use pyo3::exceptions::{PyBufferError, PyTypeError};
use pyo3::prelude::*;
use pyo3::types::IntoPyDict;
use pyo3::{ffi, intern};

use crate::args::DeviceName;
use crate::error::{Exception, raise};
use crate::ndarray::Foreign;
use crate::{PyArray, Result, add_functions, door};

const CPU: (i32, i32) = (1, 0);
/// The device types whose memory the host can read: its own, pinned by CUDA or ROCm, and managed.
const HOST_MEMORY: [i32; 4] = [1, 3, 11, 13];
const READ_ONLY: u64 = 1;
const IS_COPIED: u64 = 2;

#[repr(C)]
#[derive(Clone, Copy)]
struct Tensor {
    data: *mut u8,
    device: [i32; 2],
    rank: i32,
    code: u8,
    bits: u8,
    lanes: u16,
    shape: *const i64,
    strides: *const i64,
    byte_offset: u64,
}

/// `DLManagedTensor`, from before version 1.
#[repr(C)]
struct Legacy {
    tensor: Tensor,
    context: *mut c_void,
    deleter: Option<unsafe extern "C" fn(*mut Self)>,
}

/// `DLManagedTensorVersioned`.
#[repr(C)]
struct Versioned {
    version: [u32; 2],
    context: *mut c_void,
    deleter: Option<unsafe extern "C" fn(*mut Self)>,
    flags: u64,
    tensor: Tensor,
}

/// A tensor with the means to free it.
trait Managed: Sized + 'static {
    /// The name of its capsule before and after a consumer has taken it.
    const NAMES: [&'static CStr; 2];

    fn new(tensor: Tensor, flags: u64) -> Self;
    fn deleter(&self) -> Option<unsafe extern "C" fn(*mut Self)>;
    /// The tensor and its flags, unless it is of an unknown version.
    fn contents(&self) -> Option<(Tensor, u64)>;
}

impl Managed for Legacy {
    const NAMES: [&'static CStr; 2] = [c"dltensor", c"used_dltensor"];

    fn new(tensor: Tensor, _: u64) -> Self {
        Self { tensor, context: ptr::null_mut(), deleter: Some(free_export) }
    }

    fn deleter(&self) -> Option<unsafe extern "C" fn(*mut Self)> {
        self.deleter
    }

    /// Without flags nothing says that it may be written.
    fn contents(&self) -> Option<(Tensor, u64)> {
        Some((self.tensor, READ_ONLY))
    }
}

impl Managed for Versioned {
    const NAMES: [&'static CStr; 2] = [c"dltensor_versioned", c"used_dltensor_versioned"];

    fn new(tensor: Tensor, flags: u64) -> Self {
        Self {
            version: [1, 0],
            context: ptr::null_mut(),
            deleter: Some(free_export),
            flags,
            tensor,
        }
    }

    fn deleter(&self) -> Option<unsafe extern "C" fn(*mut Self)> {
        self.deleter
    }

    fn contents(&self) -> Option<(Tensor, u64)> {
        (self.version[0] == 1).then_some((self.tensor, self.flags))
    }
}

fn type_code(dtype: DType) -> Option<u8> {
    match dtype.kind() {
        _ if dtype == DType::BF16 => Some(4),
        Kind::Signed => Some(0),
        Kind::Unsigned => Some(1),
        Kind::Float => Some(2),
        Kind::Complex => Some(5),
        Kind::Bool => Some(6),
        Kind::Datetime | Kind::Timedelta => None,
    }
}

fn refusal(reason: impl std::fmt::Display) -> Exception {
    PyBufferError::new_err(format!("DLPack: {reason}")).into()
}

/// A managed tensor of ours, followed by what it points to.
#[repr(C)]
struct Export<M> {
    managed: M,
    _axes: Vec<i64>,
    _dense: Dense,
}

unsafe extern "C" fn free_export<M>(managed: *mut M) {
    // SAFETY: `export` made this box, which starts with the managed tensor, and it is freed once.
    drop(unsafe { Box::from_raw(managed.cast::<Export<M>>()) });
}

unsafe extern "C" fn free_if_unused<M: Managed>(capsule: *mut ffi::PyObject) {
    // SAFETY: the capsule has its first name only while it still owns the export.
    unsafe {
        if ffi::PyCapsule_IsValid(capsule, M::NAMES[0].as_ptr()) != 0 {
            free_export(ffi::PyCapsule_GetPointer(capsule, M::NAMES[0].as_ptr()).cast::<M>());
        }
    }
}

fn export<M: Managed>(
    py: Python<'_>,
    dense: Dense,
    code: u8,
    flags: u64,
) -> PyResult<Bound<'_, PyAny>> {
    let (layout, rank) = (dense.layout(), dense.shape().len());
    let lens = layout.shape().iter().map(|&len| len as i64);
    let axes: Vec<i64> = lens.chain(layout.strides().iter().map(|&stride| stride as i64)).collect();
    let tensor = Tensor {
        data: dense.as_ptr(),
        device: CPU.into(),
        rank: rank as i32,
        code,
        bits: 8 * dense.dtype().size() as u8,
        lanes: 1,
        shape: axes.as_ptr(),
        strides: axes[rank..].as_ptr(),
        byte_offset: 0,
    };
    // SAFETY: the consumer answers for races on the memory that it is lent. The capsule owns the box.
    unsafe {
        dense.alias();
        let export = Box::into_raw(Box::new(Export {
            managed: M::new(tensor, flags),
            _axes: axes,
            _dense: dense,
        }));
        Bound::from_owned_ptr_or_err(
            py,
            ffi::PyCapsule_New(export.cast(), M::NAMES[0].as_ptr(), Some(free_if_unused::<M>)),
        )
    }
}

#[pymethods]
impl PyArray {
    fn __dlpack_device__(&self) -> (i32, i32) {
        CPU
    }

    #[pyo3(signature = (*, stream=None, max_version=None, dl_device=None, copy=None))]
    fn __dlpack__<'py>(
        &self,
        py: Python<'py>,
        stream: Option<Bound<'py, PyAny>>,
        max_version: Option<(u32, u32)>,
        dl_device: Option<(i32, i32)>,
        copy: Option<bool>,
    ) -> Result<Bound<'py, PyAny>> {
        let x = self.array()?;
        if stream.is_some() {
            raise!(Value, "DLPack: the CPU has no streams");
        } else if dl_device.is_some_and(|device| device != CPU) {
            return Err(refusal("cannot export to another device"));
        }
        let code =
            type_code(x.dtype()).ok_or_else(|| refusal(format!("it has no {}", x.dtype())))?;
        let versioned = max_version.is_some_and(|(major, _)| major >= 1);
        let shareable = x.in_memory().filter(|dense| {
            dense.byte_order() == ByteOrder::NATIVE && (versioned || dense.is_writable())
        });
        let (dense, flags) = match (shareable, copy) {
            (Some(dense), None | Some(false)) => {
                (dense.clone(), if dense.is_writable() { 0 } else { READ_ONLY })
            }
            (None, Some(false)) => {
                return Err(refusal("this array cannot be exported without a copy"));
            }
            _ => {
                let copied =
                    || Ok(x.to_byte_order(ByteOrder::NATIVE)?.copy()?.dense()?.into_owned());
                (door::run(py, door::weight([&*x]), copied)?, IS_COPIED)
            }
        };
        let export = if versioned { export::<Versioned> } else { export::<Legacy> };
        Ok(export(py, dense, code, flags)?)
    }
}

/// A managed tensor that another library made.
struct Import<M: Managed>(NonNull<M>);

// SAFETY: DLPack lets any thread call the deleter, and nothing else is done with it.
unsafe impl<M: Managed> Send for Import<M> {}
// SAFETY: as above.
unsafe impl<M: Managed> Sync for Import<M> {}

impl<M: Managed> Drop for Import<M> {
    fn drop(&mut self) {
        // SAFETY: the tensor is ours to free, once.
        unsafe { self.0.as_ref().deleter().map(|deleter| deleter(self.0.as_ptr())) };
    }
}

/// Takes the tensor out of `capsule`, if that holds an unused one of this kind.
fn import<M: Managed>(capsule: &Bound<'_, PyAny>) -> Result<Option<Dense>> {
    let (capsule, [name, used]) = (capsule.as_ptr(), M::NAMES.map(CStr::as_ptr));
    // SAFETY: a capsule of this name holds such a tensor, and renaming it takes the tensor over.
    let (owner, contents) = unsafe {
        let valid = ffi::PyCapsule_IsValid(capsule, name) != 0;
        let managed = valid.then(|| ffi::PyCapsule_GetPointer(capsule, name).cast::<M>());
        let Some(managed) = managed.and_then(NonNull::new) else { return Ok(None) };
        ffi::PyCapsule_SetName(capsule, used);
        (Import(managed), managed.as_ref().contents())
    };
    let (tensor, flags) = contents.ok_or_else(|| refusal("the tensor is of an unknown version"))?;
    let Tensor { code, bits, lanes, rank, .. } = tensor;
    let matches = |dtype: &DType| {
        (type_code(*dtype), 8 * dtype.size(), 1) == (Some(code), bits.into(), lanes)
    };
    let dtype = (DType::NUMERIC.into_iter().find(matches))
        .ok_or_else(|| refusal(format!("nthdim has no dtype with code {code} and {bits} bits")))?;
    if !HOST_MEMORY.contains(&tensor.device[0]) {
        return Err(refusal("the tensor is not in the memory of the CPU"));
    } else if !(0..=MAX_RANK as i32).contains(&rank) {
        return Err(refusal(format!("an array cannot have {rank} axes")));
    }
    // SAFETY: a tensor's shape, and its strides unless they are null, have an item for each axis.
    let items = |first: *const i64| (0..rank as usize).map(move |axis| unsafe { *first.add(axis) });
    let shape: Shape = items(tensor.shape).map(|len| len as usize).collect();
    let mut strides = match tensor.strides.is_null() {
        true => Strides::from_slice(Layout::contiguous(&shape)?.strides()),
        false => items(tensor.strides).map(|stride| stride as isize).collect(),
    };
    strides.iter_mut().for_each(|stride| *stride = stride.wrapping_mul(dtype.size() as isize));
    let foreign = Foreign {
        first: tensor.data.wrapping_add(tensor.byte_offset as usize),
        descr: dtype.into(),
        shape: &shape,
        byte_strides: &strides,
        writable: flags & READ_ONLY == 0,
    };
    // SAFETY: the producer keeps the memory valid until the deleter is called.
    unsafe { foreign.into_dense(Box::new(owner)) }.map(Some)
}

/// An array over the memory of `x`, which is any object with a `__dlpack__` method.
///
/// `copy=True` always copies, and `copy=False` never does.
#[pyfunction]
#[pyo3(signature = (x, /, *, device=None, copy=None))]
fn from_dlpack(
    x: &Bound<'_, PyAny>,
    device: Option<DeviceName>,
    copy: Option<bool>,
) -> Result<PyArray> {
    let (py, method) = (x.py(), x.getattr(intern!(x.py(), "__dlpack__"))?);
    let keywords = [(intern!(py, "max_version"), (1, 0))].into_py_dict(py)?;
    if device.is_some() {
        keywords.set_item("dl_device", CPU)?;
    }
    if copy == Some(false) {
        keywords.set_item("copy", false)?;
    }
    let capsule = match method.call((), Some(&keywords)) {
        // The standard's way to meet a producer from before these keywords.
        Err(error) if error.is_instance_of::<PyTypeError>(py) => method.call0()?,
        capsule => capsule?,
    };
    let dense = import::<Versioned>(&capsule)?
        .map_or_else(|| import::<Legacy>(&capsule), |x| Ok(Some(x)))?;
    let dense = dense.ok_or_else(|| refusal("the capsule holds no tensor"))?;
    match (copy, dense.is_aliased(), Array::from(dense)) {
        (Some(false), false, _) => {
            Err(refusal("misaligned memory cannot be imported without a copy"))
        }
        (Some(true), true, array) => door::compute(py, &[&array], || array.copy()),
        (_, _, array) => Ok(array.into()),
    }
}

pub(crate) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    add_functions!(module, from_dlpack);
    Ok(())
}
