//! The filters of numcodecs that change numbers. They are read but not written.

use nthdim_core::{ByteOrder, DType, Dense, Kind, Result, bail};
use nthdim_cpu::{cast, to_byte_order};

use super::damaged;
use super::step::Decoder;
use crate::json::{self, Object};
use crate::scratch::Scratch;
use crate::zarr::meta::dtype::from_numpy;

pub struct Filter {
    arithmetic: Arithmetic,
    decoded: (DType, ByteOrder),
    encoded: (DType, ByteOrder),
}

enum Arithmetic {
    None,
    Delta,
    Scale { scale: f64, offset: f64 },
}

impl Filter {
    pub fn parse(name: &str, settings: &Object, current: DType) -> Result<Self> {
        let dtype = |field| json::optional(settings, field, |text| from_numpy(text.as_str()?));
        let fields =
            if name == "astype" { ["decode_dtype", "encode_dtype"] } else { ["dtype", "astype"] };
        let decoded = dtype(fields[0])?.unwrap_or((current, ByteOrder::NATIVE));
        let encoded = dtype(fields[1])?.unwrap_or(decoded);
        let arithmetic = match name {
            "delta" => Arithmetic::Delta,
            "fixedscaleoffset" => Arithmetic::Scale {
                scale: json::field(settings, "scale", json::float)?,
                offset: json::field(settings, "offset", json::float)?,
            },
            _ => Arithmetic::None,
        };
        let is_half = matches!(decoded.0, DType::F16 | DType::BF16) && name == "delta";
        if !is_real(decoded.0) || !is_real(encoded.0) || is_half {
            bail!(Value, "it is not supported from {} to {}", decoded.0, encoded.0);
        }
        Ok(Self { arithmetic, decoded, encoded })
    }

    pub fn encoded_dtype(&self) -> DType {
        self.encoded.0
    }

    pub fn decoded_dtype(&self) -> DType {
        self.decoded.0
    }
}

impl Decoder for Filter {
    fn decode(&self, bytes: &[u8], _: usize) -> Result<Scratch> {
        let ((from, from_order), (to, to_order)) = (self.encoded, self.decoded);
        let stored = elements(bytes, from)?.with_byte_order(from_order);
        let stored = to_byte_order(&stored, ByteOrder::NATIVE)?;
        let values = match self.arithmetic {
            Arithmetic::None => stored.into_owned(),
            Arithmetic::Delta if to.is_integer() => {
                accumulate(cast(&stored, DType::I64)?, i64::wrapping_add)?
            }
            Arithmetic::Delta if to == DType::F32 => {
                accumulate(cast(&stored, to)?, |a: f32, b| a + b)?
            }
            Arithmetic::Delta => accumulate(cast(&stored, to)?, |a: f64, b| a + b)?,
            Arithmetic::Scale { scale, offset } if from == DType::F32 => {
                let mut values = cast(&stored, from)?;
                let (scale, offset) = (scale as f32, offset as f32);
                values.cells_mut::<f32>()?.iter_mut().for_each(|x| *x = *x / scale + offset);
                values
            }
            Arithmetic::Scale { scale, offset } => {
                let mut values = cast(&stored, DType::F64)?;
                values.cells_mut::<f64>()?.iter_mut().for_each(|x| *x = *x / scale + offset);
                values
            }
        };
        Scratch::copy_of(to_byte_order(&cast(&values, to)?, to_order)?.cells())
    }
}

/// A copy of `bytes` as an array of `dtype`.
pub fn elements(bytes: &[u8], dtype: DType) -> Result<Dense> {
    if !bytes.len().is_multiple_of(dtype.size()) {
        return Err(damaged(format_args!("{} bytes are no array of {dtype}", bytes.len())));
    }
    let mut elements = Dense::empty(dtype, &[bytes.len() / dtype.size()])?;
    elements.cells_mut()?.copy_from_slice(bytes);
    Ok(elements)
}

pub fn is_real(dtype: DType) -> bool {
    dtype.is_integer() || dtype.kind() == Kind::Float
}

fn accumulate<T: bytemuck::Pod>(mut values: Dense, add: fn(T, T) -> T) -> Result<Dense> {
    let cells = values.cells_mut::<T>()?;
    for index in 1..cells.len() {
        cells[index] = add(cells[index - 1], cells[index]);
    }
    Ok(values)
}
