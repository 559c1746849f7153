//! Single elements whose type is not known until run time.

use bytemuck::pod_read_unaligned as read;
use nthdim_core::shape::Tuple;
use nthdim_core::{Complex32, Complex64, DType, Dense, Result, bail, bf16, f16};

use crate::Array;

/// An element, in the widest type of its kind.
#[derive(Clone, Copy, Debug, PartialEq)]
#[allow(missing_docs)]
pub enum Scalar {
    Bool(bool),
    /// A signed integer, or the ticks of a time.
    Int(i64),
    UInt(u64),
    Float(f64),
    Complex(Complex64),
}

impl Scalar {
    /// The element at `position` in the buffer of `dense`, which is in native byte order.
    #[doc(hidden)]
    #[inline]
    pub fn read(dense: &Dense, position: usize) -> Self {
        let size = dense.dtype().size();
        let bytes = &dense.cells::<u8>()[position * size..][..size];
        match dense.dtype() {
            DType::Bool => Self::Bool(bytes[0] != 0),
            DType::I8 => Self::Int(read::<i8>(bytes).into()),
            DType::I16 => Self::Int(read::<i16>(bytes).into()),
            DType::I32 => Self::Int(read::<i32>(bytes).into()),
            DType::I64 | DType::Datetime(_) | DType::Timedelta(_) => Self::Int(read(bytes)),
            DType::U8 => Self::UInt(bytes[0].into()),
            DType::U16 => Self::UInt(read::<u16>(bytes).into()),
            DType::U32 => Self::UInt(read::<u32>(bytes).into()),
            DType::U64 => Self::UInt(read(bytes)),
            DType::F16 => Self::Float(read::<f16>(bytes).into()),
            DType::BF16 => Self::Float(read::<bf16>(bytes).into()),
            DType::F32 => Self::Float(read::<f32>(bytes).into()),
            DType::F64 => Self::Float(read(bytes)),
            DType::C64 => {
                let Complex32 { re, im } = read(bytes);
                Self::Complex(Complex64::new(re.into(), im.into()))
            }
            DType::C128 => Self::Complex(read(bytes)),
        }
    }
}

impl Array {
    /// The only element, whatever its dtype.
    pub fn to_scalar(&self) -> Result<Scalar> {
        if self.size() != 1 {
            bail!(Value, "an array of shape {} is not one element", Tuple(self.known_shape()?));
        }
        let dense = self.operand()?;
        Ok(Scalar::read(&dense, dense.layout().offset()))
    }
}
