//! The codec `cast_value`, which stores each number as the same value in another dtype.
//!
//! Decoding is a cast too, under the same settings. A number that `scalar_map` lists becomes what is
//! listed. Any other is rounded as `rounding` says, and then clamped, wrapped or refused as
//! `out_of_range` says.

use std::cmp::Ordering;

use nthdim_core::{DType, Dense, Kind, Result, bail, error};
use serde_json::Value;

use super::filter::{elements, is_real};
use super::step::Decoder;
use crate::json::{self, Object};
use crate::scratch::Scratch;
use crate::zarr::meta::{Cell, dtype};

pub struct CastValue {
    encoded: DType,
    decoded: DType,
    rounding: Rounding,
    out_of_range: Option<OutOfRange>,
    /// Pairs of a stored number and what it stands for. The first that matches counts.
    scalar_map: Vec<[Cell; 2]>,
}

#[derive(Clone, Copy, PartialEq)]
enum Rounding {
    NearestEven,
    NearestAway,
    TowardsZero,
    TowardsPositive,
    TowardsNegative,
}

#[derive(Clone, Copy, PartialEq)]
enum OutOfRange {
    Clamp,
    Wrap,
}

impl CastValue {
    pub fn parse(settings: &Object, decoded: DType) -> Result<Self> {
        let encoded = json::field(settings, "data_type", dtype::from_zarr)?;
        if !is_real(decoded) || !is_real(encoded) {
            bail!(Value, "it is not supported from {decoded} to {encoded}");
        }
        let rounding = json::optional(settings, "rounding", |name| match name.as_str()? {
            "nearest-even" => Some(Rounding::NearestEven),
            "nearest-away" => Some(Rounding::NearestAway),
            "towards-zero" => Some(Rounding::TowardsZero),
            "towards-positive" => Some(Rounding::TowardsPositive),
            "towards-negative" => Some(Rounding::TowardsNegative),
            _ => None,
        })?;
        let out_of_range =
            json::optional(settings, "out_of_range", |name| match name.as_str()? {
                "clamp" => Some(OutOfRange::Clamp),
                "wrap" => Some(OutOfRange::Wrap),
                _ => None,
            })?;
        let pair = |pair: &Value| match &pair.as_array()?[..] {
            [from, to] => Some([Cell::from_json(encoded, from)?, Cell::from_json(decoded, to)?]),
            _ => None,
        };
        let scalar_map =
            json::optional(settings, "scalar_map", |map| match map.as_object()?.get("decode") {
                None | Some(Value::Null) => Some(Vec::new()),
                Some(pairs) => pairs.as_array()?.iter().map(pair).collect(),
            })?;
        Ok(Self {
            encoded,
            decoded,
            rounding: rounding.unwrap_or(Rounding::NearestEven),
            out_of_range,
            scalar_map: scalar_map.unwrap_or_default(),
        })
    }

    pub fn encoded_dtype(&self) -> DType {
        self.encoded
    }

    /// Whether the decoded dtype holds every stored number exactly, as it does in the usual case of
    /// floats that are stored in fewer bytes.
    fn is_exact(&self) -> bool {
        let keeps_sign =
            self.decoded.kind() != Kind::Unsigned || self.encoded.kind() == Kind::Unsigned;
        let is_wider = self.decoded.size() > self.encoded.size();
        is_wider
            && (self.decoded.kind() == Kind::Float || (self.encoded.is_integer() && keeps_sign))
    }

    fn mapped(&self, stored: Cell) -> Option<Cell> {
        let matches = |key: Cell| match self.encoded.kind() {
            Kind::Float if key.to_float().is_nan() => stored.to_float().is_nan(),
            Kind::Float => key.to_float() == stored.to_float(),
            _ => key == stored,
        };
        self.scalar_map.iter().find(|[key, _]| matches(*key)).map(|[_, value]| *value)
    }

    /// `None` if the decoded dtype has no number for `stored`.
    fn cast(&self, stored: Cell) -> Option<Cell> {
        if self.decoded.is_integer() {
            self.cast_to_integer(stored)
        } else {
            self.cast_to_float(stored)
        }
    }

    fn cast_to_integer(&self, stored: Cell) -> Option<Cell> {
        let float = stored.to_float();
        let whole = match self.rounding {
            _ if self.encoded.is_integer() => stored.to_integer(),
            _ if !float.is_finite() => return None,
            Rounding::NearestEven => float.round_ties_even() as i128,
            Rounding::NearestAway => float.round() as i128,
            Rounding::TowardsZero => float as i128,
            Rounding::TowardsPositive => float.ceil() as i128,
            Rounding::TowardsNegative => float.floor() as i128,
        };
        let span = 1i128 << (8 * self.decoded.size());
        let least = if self.decoded.kind() == Kind::Signed { -span / 2 } else { 0 };
        match self.out_of_range {
            None => Cell::from_integer(self.decoded, whole),
            Some(OutOfRange::Clamp) => {
                Cell::from_integer(self.decoded, whole.clamp(least, least + span - 1))
            }
            // A float that is too large for `whole` is a multiple of 2^64.
            Some(OutOfRange::Wrap) if whole == i128::MAX => Some(Cell::zero(self.decoded)),
            Some(OutOfRange::Wrap) => Some(Cell::from_bits(self.decoded, whole as u64)),
        }
    }

    fn cast_to_float(&self, stored: Cell) -> Option<Cell> {
        let float = stored.to_float();
        let near = Cell::from_float(self.decoded, float);
        if !float.is_finite() {
            return Some(near);
        } else if near.to_float().is_infinite() {
            return self.within_range(near);
        }
        // Compares a magnitude with that of `stored`, exactly even if float64 cannot hold that.
        let compare = |magnitude: f64| match self.encoded.is_integer() && magnitude >= TWO_TO_53 {
            true => (magnitude as i128).cmp(&stored.to_integer().abs()),
            false => magnitude.total_cmp(&float.abs()),
        };
        // Floats of one sign are in the order of their bits.
        let step =
            |cell: Cell, by| Cell::from_bits(self.decoded, cell.bits().wrapping_add_signed(by));
        let (inner, outer) = match compare(near.to_float().abs()) {
            Ordering::Equal => return Some(near),
            Ordering::Less => (near, step(near, 1)),
            Ordering::Greater => (step(near, -1), near),
        };
        let goes_out = match self.rounding {
            Rounding::TowardsZero => false,
            Rounding::TowardsPositive => float > 0.0,
            Rounding::TowardsNegative => float < 0.0,
            Rounding::NearestEven | Rounding::NearestAway => {
                let (low, high) = (inner.to_float().abs(), outer.to_float().abs());
                let middle_is = match self.encoded.is_integer() {
                    _ if high.is_infinite() => return self.within_range(near),
                    true => (low as i128 + high as i128).cmp(&(2 * stored.to_integer().abs())),
                    false => (low + high).total_cmp(&(2.0 * float.abs())),
                };
                let tie_goes_out = self.rounding == Rounding::NearestAway || outer.bits() % 2 == 0;
                middle_is.is_lt() || (middle_is.is_eq() && tie_goes_out)
            }
        };
        self.within_range(if goes_out { outer } else { inner })
    }

    /// A finite number that rounds to infinity is out of range, and clamping keeps the infinity.
    fn within_range(&self, rounded: Cell) -> Option<Cell> {
        (rounded.to_float().is_finite() || self.out_of_range == Some(OutOfRange::Clamp))
            .then_some(rounded)
    }
}

/// From here on, float64 holds only some of the integers.
const TWO_TO_53: f64 = (1u64 << 53) as f64;

impl Decoder for CastValue {
    fn decode(&self, bytes: &[u8], _: usize) -> Result<Scratch> {
        let stored = elements(bytes, self.encoded)?;
        let is_exact = self.is_exact();
        let mut values = match is_exact {
            true => nthdim_cpu::cast(&stored, self.decoded)?,
            false => Dense::empty(self.decoded, stored.shape())?,
        };
        if !is_exact || !self.scalar_map.is_empty() {
            let values = values.cells_mut::<u8>()?.chunks_exact_mut(self.decoded.size());
            for (value, stored) in values.zip(bytes.chunks_exact(self.encoded.size())) {
                let stored = Cell::new(self.encoded, stored);
                let decoded = match self.mapped(stored) {
                    Some(mapped) => mapped,
                    None if is_exact => continue,
                    None => self.cast(stored).ok_or_else(|| {
                        error!(
                            Value,
                            "cast_value: {} does not fit {}",
                            stored.to_json(),
                            self.decoded
                        )
                    })?,
                };
                value.copy_from_slice(decoded.bytes());
            }
        }
        Scratch::copy_of(values.cells())
    }
}
