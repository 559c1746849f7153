//! The codec `scale_offset`, which stores `(x - offset) * scale` in the arithmetic of the dtype.

use bytemuck::cast_slice_mut;
use nthdim_core::{DType, Result, bail};

use super::damaged;
use super::filter::is_real;
use super::step::Decoder;
use crate::json::{self, Object};
use crate::scratch::Scratch;
use crate::zarr::meta::Cell;

pub struct ScaleOffset {
    scale: Cell,
    offset: Cell,
}

impl ScaleOffset {
    pub fn parse(settings: &Object, dtype: DType) -> Result<Self> {
        if !is_real(dtype) {
            bail!(Value, "it is not supported for {dtype}");
        }
        let mut settings = settings.clone();
        settings.entry("scale").or_insert(1.into());
        settings.entry("offset").or_insert(0.into());
        let number = |name| json::field(&settings, name, |value| Cell::from_json(dtype, value));
        let codec = Self { scale: number("scale")?, offset: number("offset")? };
        if codec.scale.to_float() == 0.0 {
            bail!(Value, "scale cannot be 0");
        }
        Ok(codec)
    }

    /// `None` if the result is not an integer of the dtype.
    fn decode_integer(&self, stored: Cell) -> Option<Cell> {
        let (number, scale) = (stored.to_integer(), self.scale.to_integer());
        let quotient = (number % scale == 0).then_some(number / scale)?;
        Cell::from_integer(stored.dtype, quotient + self.offset.to_integer())
    }

    /// Rounds after each of the two operations, as arithmetic on half floats does.
    fn decode_half(&self, stored: Cell) -> Cell {
        let quotient = Cell::from_float(stored.dtype, stored.to_float() / self.scale.to_float());
        Cell::from_float(stored.dtype, quotient.to_float() + self.offset.to_float())
    }
}

impl Decoder for ScaleOffset {
    fn decode(&self, bytes: &[u8], _: usize) -> Result<Scratch> {
        let dtype = self.scale.dtype;
        let (scale, offset) = (self.scale.to_float(), self.offset.to_float());
        let mut numbers = Scratch::copy_of(bytes)?;
        match dtype {
            _ if !bytes.len().is_multiple_of(dtype.size()) => {
                return Err(damaged(format_args!("{} bytes are no array of {dtype}", bytes.len())));
            }
            DType::F32 => {
                let (scale, offset) = (scale as f32, offset as f32);
                cast_slice_mut(&mut numbers)
                    .iter_mut()
                    .for_each(|x: &mut f32| *x = *x / scale + offset);
            }
            DType::F64 => {
                cast_slice_mut(&mut numbers)
                    .iter_mut()
                    .for_each(|x: &mut f64| *x = *x / scale + offset);
            }
            _ => {
                for number in numbers.chunks_exact_mut(dtype.size()) {
                    let stored = Cell::new(dtype, number);
                    let decoded = if dtype.is_integer() {
                        self.decode_integer(stored)
                    } else {
                        Some(self.decode_half(stored))
                    };
                    let Some(decoded) = decoded else {
                        let stored = stored.to_integer();
                        return Err(damaged(format_args!(
                            "{stored} / {scale} + {offset} is no {dtype}"
                        )));
                    };
                    number.copy_from_slice(decoded.bytes());
                }
            }
        }
        Ok(numbers)
    }
}
