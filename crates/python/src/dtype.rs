//! Dtypes as `np.dtype` objects, and back.

use nthdim::{Array, ByteOrder, DType, TimeBase, TimeUnit};
use numpy::npyffi::{PyArray_DatetimeDTypeMetaData, PyDataType_C_METADATA};
use numpy::{PyArrayDescr, PyArrayDescrMethods};
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;

use crate::Result;
use crate::error::{Exception, NoSuchDType};

/// What an `np.dtype` says. As an argument it takes whatever `np.dtype()` takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Descr {
    pub dtype: DType,
    pub byte_order: ByteOrder,
}

impl From<DType> for Descr {
    #[inline]
    fn from(dtype: DType) -> Self {
        Self { dtype, byte_order: ByteOrder::NATIVE }
    }
}

impl Descr {
    #[inline]
    pub fn of(array: &Array) -> Self {
        Self { dtype: array.dtype(), byte_order: array.byte_order() }
    }

    #[inline]
    pub fn from_numpy(descr: &Bound<'_, PyArrayDescr>) -> Result<Self> {
        let unknown = || NoSuchDType::new_err(format!("nthdim has no dtype like {descr}")).into();
        let dtype = match (descr.char(), descr.itemsize()) {
            (b'd', _) => DType::F64,
            (b'f', _) if descr.kind() == b'f' => DType::F32,
            (b'e', _) if descr.kind() == b'f' => DType::F16,
            (b'?', _) => DType::Bool,
            (b'F', _) if descr.kind() == b'c' => DType::C64,
            (b'D', _) => DType::C128,
            (_, size) => match (descr.kind(), size) {
                (b'i', 1) => DType::I8,
                (b'i', 2) => DType::I16,
                (b'i', 4) => DType::I32,
                (b'i', 8) => DType::I64,
                (b'u', 1) => DType::U8,
                (b'u', 2) => DType::U16,
                (b'u', 4) => DType::U32,
                (b'u', 8) => DType::U64,
                (b'M', _) => DType::Datetime(time_unit(descr)),
                (b'm', _) => DType::Timedelta(time_unit(descr)),
                (_, 2) if descr.typeobj().name()? == "bfloat16" => DType::BF16,
                _ => return Err(unknown()),
            },
        };
        if dtype.size() != descr.itemsize() {
            return Err(unknown());
        }
        let byte_order = match descr.byteorder() {
            b'<' => ByteOrder::Little,
            b'>' => ByteOrder::Big,
            _ => ByteOrder::NATIVE,
        };
        Ok(Self { dtype, byte_order })
    }

    #[inline]
    pub fn to_numpy(self, py: Python<'_>) -> PyResult<Bound<'_, PyArrayDescr>> {
        static NATIVE: [PyOnceLock<Py<PyArrayDescr>>; DType::NUMERIC.len()] =
            [const { PyOnceLock::new() }; _];
        let create = || {
            if self.dtype == DType::BF16 {
                // Importing it teaches NumPy the name.
                py.import("ml_dtypes")?;
            }
            PyArrayDescr::new(py, self.dtype.to_string())
        };
        let native = match self.dtype.numeric_index() {
            Some(index) => {
                NATIVE[index].get_or_try_init(py, || create().map(Bound::unbind))?.bind(py).clone()
            }
            None => create()?,
        };
        if self.byte_order == ByteOrder::NATIVE {
            return Ok(native);
        }
        Ok(native.call_method0("newbyteorder")?.cast_into()?)
    }
}

fn time_unit(descr: &Bound<'_, PyArrayDescr>) -> TimeUnit {
    use TimeBase::*;
    // NumPy's numbering, which has a gap at 3.
    const BASES: [TimeBase; 14] = [
        Year,
        Month,
        Week,
        Day,
        Day,
        Hour,
        Minute,
        Second,
        Millisecond,
        Microsecond,
        Nanosecond,
        Picosecond,
        Femtosecond,
        Attosecond,
    ];
    // SAFETY: every datetime64 and timedelta64 dtype has this metadata.
    let meta = unsafe {
        let data = PyDataType_C_METADATA(descr.py(), descr.as_dtype_ptr());
        &(*data.cast::<PyArray_DatetimeDTypeMetaData>()).meta
    };
    let base = BASES.get(meta.base as usize).copied().unwrap_or(Generic);
    TimeUnit { base, multiple: meta.num.max(1).unsigned_abs() }
}

impl<'py> FromPyObject<'_, 'py> for Descr {
    type Error = Exception;

    fn extract(object: Borrowed<'_, 'py, PyAny>) -> Result<Self> {
        if let Ok(descr) = object.cast::<PyArrayDescr>() {
            return Self::from_numpy(&descr);
        }
        if object.extract::<&str>().is_ok_and(|name| name == DType::BF16.name()) {
            return Ok(DType::BF16.into());
        }
        Self::from_numpy(&PyArrayDescr::new(object.py(), object)?)
    }
}

impl<'py> IntoPyObject<'py> for Descr {
    type Target = PyArrayDescr;
    type Output = Bound<'py, PyArrayDescr>;
    type Error = PyErr;

    fn into_pyobject(self, py: Python<'py>) -> PyResult<Self::Output> {
        self.to_numpy(py)
    }
}

pub(crate) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    DType::NUMERIC.into_iter().try_for_each(|dtype| module.add(dtype.name(), Descr::from(dtype)))
}
