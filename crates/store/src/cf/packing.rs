//! Packed and masked variables, by the CF conventions as xarray applies them.

use bytemuck::Pod;
use nthdim_core::{DType, Dense, Kind, NAT, Result, bail, error, parallel};
use nthdim_cpu::cast;
use serde_json::Value;

use super::attributes::{self, CODES, PACKING};
use super::exact::{exactly, show};
use super::time::Clock;
use super::{Conversion, FLOAT_TOLERANCE};
use crate::json::{self, Object};
use crate::zarr::meta::Cell;

/// The elements that a thread converts at a time: enough to outweigh handing out the task.
const TASK: usize = 1 << 16;

#[derive(Clone, Debug, PartialEq)]
pub struct Packing {
    stored: DType,
    /// What the stored bits are, which `_Unsigned` can change.
    number: DType,
    /// The numbers that stand for a missing value. The first is the one that is written.
    codes: Vec<Cell>,
    scale: Option<f64>,
    offset: Option<f64>,
    clock: Option<Clock>,
}

impl Packing {
    /// What these attributes do to an array of integers or floats.
    pub fn new(stored: DType, attributes: &Object) -> Result<Self> {
        let unsigned = attributes.get("_Unsigned").and_then(Value::as_str);
        let kind = match unsigned {
            Some("true") if stored.is_integer() => Kind::Unsigned,
            Some("false") if stored.is_integer() => Kind::Signed,
            _ => stored.kind(),
        };
        let is_twin = |dtype: &DType| (dtype.kind(), dtype.size()) == (kind, stored.size());
        let twin = DType::NUMERIC.into_iter().find(is_twin).filter(|_| stored.is_integer());
        let number = twin.unwrap_or(stored);
        let code = |value: &Value| match stored.kind() {
            Kind::Float => json::float(value).filter(|code| !code.is_nan()).and_then(|code| {
                let cell = Cell::from_float(stored, code);
                (cell.to_float().is_finite() == code.is_finite()).then_some(cell)
            }),
            _ => json::integer(value).and_then(|code| {
                let as_stored = Cell::from_integer(stored, code).map(|cell| cell.as_dtype(number));
                as_stored.or(Cell::from_integer(number, code))
            }),
        };
        let mut codes = Vec::new();
        for name in CODES {
            codes.extend(attributes::codes(attributes, name)?.iter().filter_map(code));
        }
        Ok(Self {
            stored,
            number,
            codes,
            scale: attributes::factor(attributes, "scale_factor")?,
            offset: attributes::factor(attributes, "add_offset")?,
            clock: Clock::from_attributes(attributes),
        })
    }

    /// The same, with times left as the numbers that count them.
    pub fn without_clock(self) -> Self {
        Self { clock: None, ..self }
    }

    /// The attributes that it uses up.
    pub fn attributes(&self) -> Vec<&'static str> {
        let mut names = PACKING.to_vec();
        match self.clock.map(|clock| clock.dtype.kind()) {
            Some(Kind::Datetime) => names.extend(["units", "calendar"]),
            Some(_) => names.extend(["units", "dtype"]),
            None => {}
        }
        names
    }

    pub fn is_scaled(&self) -> bool {
        self.scale.is_some() || self.offset.is_some()
    }

    /// Whether any value is read as something other than what is stored.
    pub fn changes_values(&self) -> bool {
        self.dtype() != self.stored || self.is_scaled() || !self.codes.is_empty()
    }

    /// The dtype that users see.
    pub fn dtype(&self) -> DType {
        match (self.clock, self.number) {
            (Some(clock), _) => clock.dtype,
            _ if self.is_scaled() => DType::F64,
            (_, number) if self.codes.is_empty() || number.kind() == Kind::Float => number,
            (_, number) if number.size() <= 2 => DType::F32,
            _ => DType::F64,
        }
    }

    /// What is stored for a missing value, if anything can be.
    pub fn missing(&self) -> Option<Cell> {
        let implied = match self.number {
            number if number.kind() == Kind::Float => Some(Cell::from_float(number, f64::NAN)),
            DType::I64 if self.clock.is_some() => Cell::from_integer(DType::I64, NAT.into()),
            _ => None,
        };
        self.codes.first().copied().or(implied).map(|cell| cell.as_dtype(self.stored))
    }

    /// Whether the values can be NaN or NaT.
    pub fn has_gaps(&self) -> bool {
        !self.dtype().is_integer()
    }

    /// Whether the stored numbers are whole counts, which must not pass through a float.
    pub fn counts_exactly(&self) -> bool {
        self.number.is_integer() && !self.is_scaled()
    }

    /// Whole counts as int64, with NaT's number for a missing one. `stored` is contiguous.
    pub fn read_counts(&self, stored: &Dense) -> Result<Dense> {
        let numbers = stored.reinterpret(self.number, stored.layout().clone())?;
        let codes = self.integer_codes();
        try_update(cast(&numbers, DType::I64)?, |count| {
            Ok(if codes.contains(&count) { NAT } else { count })
        })
    }

    /// Undoes [`Packing::read_counts`].
    pub fn write_counts(&self, counts: Dense) -> Result<Dense> {
        let missing = self.integer_codes().first().copied().unwrap_or(NAT);
        let counts = try_update(counts, |count| Ok(if count == NAT { missing } else { count }))?;
        let numbers = exactly(&counts, self.number)?;
        numbers.reinterpret(self.stored, numbers.layout().clone())
    }

    fn integer_codes(&self) -> Vec<i64> {
        self.codes.iter().map(|code| code.to_integer() as i64).collect()
    }

    fn float_codes(&self) -> Vec<f64> {
        self.codes.iter().map(|code| code.to_float()).collect()
    }

    /// `stored` is contiguous, and has its buffer to itself.
    pub fn decode(&self, stored: Dense) -> Result<Dense> {
        let numbers = stored.reinterpret(self.number, stored.layout().clone())?;
        drop(stored);
        let out_of_range = |number: String| {
            error!(
                Overflow,
                "the time {number} is outside the range of {}; read it undecoded",
                self.dtype()
            )
        };
        let ticks = match self.clock {
            _ if !self.has_gaps() => return Ok(numbers),
            None => return converted(self.unpack(numbers)?, self.dtype()),
            Some(clock) if self.counts_exactly() => {
                let codes = self.integer_codes();
                try_update(converted(numbers, DType::I64)?, |number: i64| {
                    let number = if codes.contains(&number) { NAT } else { number };
                    clock.read_integer(number).ok_or_else(|| out_of_range(number.to_string()))
                })?
            }
            Some(clock) => {
                try_update(converted(self.unpack(numbers)?, DType::F64)?, |bits: i64| {
                    let number = f64::from_bits(bits as u64);
                    clock.read_float(number).ok_or_else(|| out_of_range(number.to_string()))
                })?
            }
        };
        ticks.reinterpret(self.dtype(), ticks.layout().clone())
    }

    /// Whether float32 holds all its numbers and factors.
    pub fn is_single(&self) -> bool {
        let fits = |factor: Option<f64>| factor.is_none_or(|x| f64::from(x as f32) == x);
        let is_narrow = self.number.size() <= 2 || self.number == DType::F32;
        self.is_scaled()
            && self.clock.is_none()
            && is_narrow
            && fits(self.scale)
            && fits(self.offset)
    }

    /// As [`Packing::decode`] in float32, which is how netCDF4, xarray and astropy unpack such numbers.
    pub fn decode_single(&self, stored: Dense) -> Result<Dense> {
        let numbers = stored.reinterpret(self.number, stored.layout().clone())?;
        drop(stored);
        let codes = self.float_codes();
        let scale = self.scale.unwrap_or(1.0) as f32;
        let offset = self.offset.unwrap_or(-0.0) as f32;
        update(converted(numbers, DType::F32)?, |values: &mut [f32]| {
            for code in codes.iter().map(|&code| code as f32) {
                values.iter_mut().for_each(|x| *x = if *x == code { f32::NAN } else { *x });
            }
            values.iter_mut().for_each(|x| *x = *x * scale + offset);
            Ok(())
        })
    }

    /// Masks and scales, in float32 where that is exact and otherwise in float64.
    fn unpack(&self, numbers: Dense) -> Result<Dense> {
        let codes = self.float_codes();
        if self.dtype() == DType::F32 {
            return update(converted(numbers, DType::F32)?, |values: &mut [f32]| {
                for code in codes.iter().map(|&code| code as f32) {
                    values.iter_mut().for_each(|x| *x = if *x == code { f32::NAN } else { *x });
                }
                Ok(())
            });
        }
        // Adding -0.0 changes nothing, not even the sign of a zero.
        let (scale, offset) = (self.scale.unwrap_or(1.0), self.offset.unwrap_or(-0.0));
        update(converted(numbers, DType::F64)?, |values: &mut [f64]| {
            for &code in &codes {
                values.iter_mut().for_each(|x| *x = if *x == code { f64::NAN } else { *x });
            }
            values.iter_mut().for_each(|x| *x = *x * scale + offset);
            Ok(())
        })
    }

    /// `values` have the dtype that users see.
    pub fn encode(&self, values: &Dense, conversion: Conversion) -> Result<Dense> {
        let numbers = match self.clock {
            _ if !self.has_gaps() => cast(values, self.number)?,
            None if conversion == Conversion::ByValue && !self.is_scaled() => {
                self.pack(self.masked(cast(values, DType::F64)?)?, values)?
            }
            None => self.pack(cast(values, DType::F64)?, values)?,
            Some(clock) if self.counts_exactly() => self.count(clock, values)?,
            Some(clock) => {
                let floats = try_update(cast(values, DType::I64)?, |ticks: i64| {
                    let number = if ticks == NAT { f64::NAN } else { clock.write_float(ticks) };
                    Ok(number.to_bits() as i64)
                })?;
                let numbers = floats.reinterpret(DType::F64, floats.layout().clone())?;
                drop(floats);
                self.check_instants(self.pack(numbers, values)?, values)?
            }
        };
        numbers.reinterpret(self.stored, numbers.layout().clone())
    }

    /// Turns the values that are codes themselves into NaN.
    fn masked(&self, floats: Dense) -> Result<Dense> {
        let codes = self.float_codes();
        let is_narrow = self.number == DType::F32;
        update(floats, |values: &mut [f64]| {
            for &code in &codes {
                let is_code = |x: f64| x == code || (is_narrow && x as f32 == code as f32);
                values.iter_mut().for_each(|x| *x = if is_code(*x) { f64::NAN } else { *x });
            }
            Ok(())
        })
    }

    fn count(&self, clock: Clock, times: &Dense) -> Result<Dense> {
        let mut numbers = cast(times, DType::I64)?;
        let missing = self.missing().map(|code| code.as_dtype(self.number).to_integer() as i64);
        let is_free =
            |number: &i64| self.codes.iter().all(|code| code.to_integer() != (*number).into());
        for (index, ticks) in numbers.cells_mut::<i64>()?.iter_mut().enumerate() {
            match if *ticks == NAT { missing } else { clock.write_integer(*ticks).filter(is_free) }
            {
                Some(number) => *ticks = number,
                None => bail!(Value, "its units cannot express the time {}", show(times, index)?),
            }
        }
        exactly(&numbers, self.number)
    }

    /// Fails if a float has moved a time by more than float64 has to.
    fn check_instants(&self, numbers: Dense, times: &Dense) -> Result<Dense> {
        let before = cast(times, DType::I64)?;
        let after = self.decode(cast(&numbers, self.number)?)?;
        let mut pairs = before.cells::<i64>().iter().zip(after.cells::<i64>());
        let tolerance = if self.dtype().kind() == Kind::Datetime { FLOAT_TOLERANCE } else { 1 };
        match pairs.position(|(before, after)| before.abs_diff(*after) > tolerance) {
            Some(index) => {
                bail!(Value, "its units cannot express the time {}", show(times, index)?)
            }
            None => Ok(numbers),
        }
    }

    /// Undoes [`Packing::unpack`] on `floats`, which stand for `shown`.
    fn pack(&self, floats: Dense, shown: &Dense) -> Result<Dense> {
        let (scale, offset) = (self.scale.unwrap_or(1.0), self.offset.unwrap_or(0.0));
        let is_whole = self.number.is_integer();
        let mut floats = update(floats, |values: &mut [f64]| {
            values.iter_mut().for_each(|x| *x = (*x - offset) / scale);
            if is_whole {
                values.iter_mut().for_each(|x| *x = x.round_ties_even());
            }
            Ok(())
        })?;
        if !is_whole {
            floats = cast(&exactly(&floats, self.number)?, DType::F64)?;
        }
        let bits = 8 * self.number.size() as i32;
        let range = match self.number.kind() {
            Kind::Unsigned => 0.0..2f64.powi(bits),
            _ => -(2f64.powi(bits - 1))..2f64.powi(bits - 1),
        };
        let codes = self.float_codes();
        let missing = self.missing().map(|code| code.as_dtype(self.number).to_float());
        for (index, x) in floats.cells_mut::<f64>()?.iter_mut().enumerate() {
            let fault = match missing {
                Some(code) if x.is_nan() => {
                    *x = code;
                    continue;
                }
                _ if codes.contains(x) => "would be stored as the code for a missing one",
                _ if is_whole && !range.contains(x) => "does not fit its packing",
                _ => continue,
            };
            bail!(Value, "the value {} {fault} in {}", show(shown, index)?, self.stored);
        }
        converted(floats, self.number)
    }
}

fn converted(values: Dense, dtype: DType) -> Result<Dense> {
    if values.dtype() == dtype { Ok(values) } else { cast(&values, dtype) }
}

/// Changes a contiguous array in place, a piece at a time on each thread.
fn update<T: Pod + Send>(
    mut values: Dense,
    change: impl Fn(&mut [T]) -> Result<()> + Sync,
) -> Result<Dense> {
    parallel::for_each(values.cells_mut::<T>()?.chunks_mut(TASK), change)?;
    Ok(values)
}

fn try_update(values: Dense, change: impl Fn(i64) -> Result<i64> + Sync) -> Result<Dense> {
    update(values, |cells: &mut [i64]| {
        cells.iter_mut().try_for_each(|x| change(*x).map(|y| *x = y))
    })
}
