//! What stored numbers mean, by the CF conventions as xarray applies them.
//!
//! An [`Encoding`] is the only route between the numbers in a store and the values that users see.
//! Its packing scales and masks them, and its clock turns counts into datetime64. [`Times`] serve
//! the calendars that datetime64 lacks.

pub mod attributes;
mod calendar;
mod exact;
mod origin;
mod packing;
mod time;
mod times;
mod variables;

use nthdim_core::{ByteOrder, DType, Dense, Error, Kind, Layout, Result, Shape, bail, error};
use nthdim_cpu::{cast, to_byte_order};
use serde_json::{Value, json};

use self::attributes::{CODES, FACTORS, PACKING, TIME};
pub use self::exact::exactly;
use self::packing::Packing;
use self::time::Units;
pub use self::times::Times;
use crate::json::Object;
use crate::zarr::meta::dtype::{from_numpy, to_numpy};
use crate::zarr::meta::{Cell, Meta};

/// How many nanoseconds a time may move when it is counted in a float. A float64 of days since
/// the year 1 has steps of about this size.
const FLOAT_TOLERANCE: u64 = 10_000;

/// The attribute that holds the dtype that users see, where Zarr's own is not it.
pub const SEEN_AS: &str = "_nthdim";

/// The value of [`SEEN_AS`]. It names the stored dtype too, so that it means nothing if another
/// program copies it to an array of another type.
pub fn seen_as(dtype: DType, order: ByteOrder, stored: DType) -> Value {
    json!({"dtype": to_numpy(dtype, order), "stored_as": stored.to_string()})
}

/// How values that are written become the dtype of their array.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Conversion {
    /// As in an assignment of NumPy, where 1.5 becomes the integer 1.
    Cast,
    /// A value that would change is refused. One that is a missing code itself counts as missing.
    ByValue,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Encoding {
    pub stored: DType,
    pub dtype: DType,
    pub byte_order: ByteOrder,
    pub conversion: Conversion,
    packing: Option<Packing>,
    /// The attributes that say what the stored numbers mean, whether or not they are decoded.
    description: Object,
    /// The attributes that it applies, which users do not see.
    pub attributes: Vec<&'static str>,
}

fn is_time(dtype: DType) -> bool {
    dtype.time_unit().is_some()
}

impl Encoding {
    /// The numbers as they are stored.
    pub fn raw(stored: DType, byte_order: ByteOrder) -> Self {
        Self {
            stored,
            dtype: stored,
            byte_order,
            conversion: Conversion::Cast,
            packing: None,
            description: Object::new(),
            attributes: Vec::new(),
        }
    }

    /// As [`Encoding::raw`], except that a time that is written is counted in the array's units.
    pub fn undecoded(stored: DType, byte_order: ByteOrder, attributes: &Object) -> Self {
        let description = attributes::only(attributes, &[&PACKING[..], &TIME].concat());
        Self { description, ..Self::raw(stored, byte_order) }
    }

    /// The values that the numbers stand for.
    pub fn new(stored: DType, byte_order: ByteOrder, attributes: &Object) -> Result<Self> {
        let seen = attributes.get(SEEN_AS).filter(|seen| seen["stored_as"] == stored.to_string());
        let seen = seen.map(|seen| {
            let dtype = seen["dtype"].as_str().and_then(from_numpy);
            dtype.ok_or_else(|| error!(Value, "the attribute {SEEN_AS} names no dtype"))
        });
        let seen = seen.transpose()?;
        let mut encoding = Self::undecoded(stored, byte_order, attributes);
        if stored == DType::I8 && attributes.get("dtype").is_some_and(|dtype| dtype == "bool") {
            encoding.dtype = DType::Bool;
            encoding.attributes.push("dtype");
        } else if stored.is_integer() || stored.kind() == Kind::Float {
            let mut packing = Packing::new(stored, attributes)?;
            if seen.is_some_and(|(dtype, _)| !is_time(dtype)) {
                // What is seen as numbers stays numbers, whatever its units.
                packing = packing.without_clock();
            }
            encoding.attributes = packing.attributes();
            if packing.changes_values() {
                (encoding.dtype, encoding.byte_order) = (packing.dtype(), ByteOrder::NATIVE);
                encoding.packing = Some(packing);
            }
        }
        encoding.attributes.push(SEEN_AS);
        if let Some(seen) = seen {
            (encoding.dtype, encoding.byte_order) = seen;
        }
        Ok(encoding)
    }

    /// How values of `dtype` are packed into a new array, by the attributes in `packing`.
    pub fn for_saving(dtype: DType, stored: DType, packing: &Object) -> Result<Self> {
        let mut packing = packing.clone();
        if !is_time(dtype) && dtype != DType::Bool {
            // These are counts already.
            packing.retain(|name, _| !TIME.contains(&name.as_str()));
        }
        if dtype.is_integer() && !FACTORS.iter().any(|name| packing.contains_key(*name)) {
            // These hold their missing codes already, and a float could not hold all of them.
            packing.retain(|name, _| !CODES.contains(&name.as_str()));
        }
        let mut encoding = Self::new(stored, ByteOrder::NATIVE, &packing)?;
        if !encoding.counts_times() || encoding.dtype.kind() == dtype.kind() {
            encoding.dtype = dtype;
        }
        Ok(Self { conversion: Conversion::ByValue, ..encoding })
    }

    /// What [`Encoding::from_json`] needs to write the same numbers in another process.
    pub fn to_json(&self) -> Value {
        json!({
            "description": self.description,
            "dtype": to_numpy(self.dtype, ByteOrder::NATIVE),
            "is_packed": self.is_packed(),
            "is_by_value": self.conversion == Conversion::ByValue,
        })
    }

    pub fn from_json(stored: DType, value: &Value) -> Result<Self> {
        let dtype = value["dtype"].as_str().and_then(from_numpy);
        let (Some((dtype, _)), Some(description)) = (dtype, value["description"].as_object())
        else {
            bail!(Value, "{value} describes no encoding");
        };
        let packing = (value["is_packed"] == true).then(|| {
            let packing = Packing::new(stored, description)?;
            Ok::<_, Error>(if is_time(dtype) { packing } else { packing.without_clock() })
        });
        let is_by_value = value["is_by_value"] == true;
        Ok(Self {
            dtype,
            packing: packing.transpose()?,
            conversion: if is_by_value { Conversion::ByValue } else { Conversion::Cast },
            ..Self::undecoded(stored, ByteOrder::NATIVE, description)
        })
    }

    /// Whether it scales, masks or counts.
    pub fn is_packed(&self) -> bool {
        self.packing.is_some()
    }

    /// Whether the stored numbers count time, whether or not they are read as times.
    pub fn counts_times(&self) -> bool {
        !is_time(self.stored) && Units::of(&self.description).is_some()
    }

    /// The dtype that the CF attributes alone would give.
    pub fn unpacked(&self) -> DType {
        self.packing.as_ref().map_or(self.stored, Packing::dtype)
    }

    /// Whether values are stored as they are.
    pub fn is_identity(&self) -> bool {
        self.dtype == self.stored && self.packing.is_none()
    }

    /// Whether both read the same numbers as the same values.
    pub fn agrees_with(&self, other: &Self) -> bool {
        (self.stored, self.dtype, &self.packing) == (other.stored, other.dtype, &other.packing)
    }

    /// What is stored for a missing value, where values are packed or masked.
    pub fn missing(&self) -> Option<Cell> {
        self.packing.as_ref().filter(|packing| packing.has_gaps())?.missing()
    }

    /// What is stored in the cells that a resize adds.
    pub fn blank(&self, meta: &Meta) -> Result<Cell> {
        match self.packing.as_ref().filter(|packing| packing.has_gaps()).map(Packing::missing) {
            None => Ok(meta.fill),
            Some(Some(missing)) => Ok(missing),
            Some(None) => bail!(
                Value,
                "its packing has no _FillValue to mark new cells as missing; append values instead"
            ),
        }
    }

    /// `stored` is contiguous, native, and has its buffer to itself.
    pub fn decode(&self, stored: Dense) -> Result<Dense> {
        let mut values = match &self.packing {
            Some(packing) if self.dtype == DType::F32 && packing.is_single() => {
                packing.decode_single(stored)?
            }
            Some(packing) => packing.decode(stored)?,
            None => stored,
        };
        if values.dtype() != self.dtype {
            values = exactly(&values, self.dtype)?;
        }
        if self.byte_order != ByteOrder::NATIVE {
            values = to_byte_order(&values, self.byte_order)?.into_owned();
        }
        Ok(values)
    }

    /// Converts values of any dtype to its own. A time stays the same time, or is refused.
    pub fn convert(&self, values: &Dense) -> Result<Dense> {
        let values = to_byte_order(values, ByteOrder::NATIVE)?;
        let (from, to) = (values.dtype(), self.dtype);
        let is_by_value = self.conversion == Conversion::ByValue;
        match (is_time(from), is_time(to)) {
            _ if from == to => Ok(values.into_owned()),
            _ if values.size() == 0 => Dense::empty(to, values.shape()),
            (true, true) if from.kind() == to.kind() => exactly(&values, to),
            (true, false) if self.counts_times() => {
                self.values_of(&Times::from_ticks(&values, self.units()?.calendar)?)
            }
            (false, true) if self.counts_times() => bail!(
                Type,
                "it holds times, and these are {from}; write times, or open it undecoded to write counts"
            ),
            (false, false) if is_by_value => exactly(&values, to),
            (from_time, to_time) if is_by_value || (from_time && to_time) => {
                bail!(Type, "it holds {to}, and these are {from}")
            }
            _ => cast(&values, to),
        }
    }

    /// The units of the values that `source` gives, if those count dates in other units than its own.
    ///
    /// Dates on a calendar that datetime64 lacks are read as counts, but must be written as dates.
    pub fn foreign_units(&self, source: &Self) -> Option<Object> {
        let is_decoded = source.attributes.contains(&SEEN_AS);
        let given = source.units().ok().filter(|_| is_decoded && !is_time(source.dtype))?;
        let held = self.units().ok()?;
        (given.calendar.is_some() && given != held)
            .then(|| attributes::only(&source.description, &TIME))
    }

    fn units(&self) -> Result<Units> {
        Units::of(&self.description).ok_or_else(|| error!(Type, "it has no units of time"))?
    }

    /// The values of its own dtype that stand for `times`.
    pub fn values_of(&self, times: &Times) -> Result<Dense> {
        if is_time(self.dtype) && !self.counts_times() {
            return times.to_ticks(self.dtype);
        }
        self.decode(times.to_numbers(self.stored, &self.description)?)
    }

    /// The times that these stored numbers stand for.
    pub fn times_of(&self, stored: Dense) -> Result<Times> {
        if self.counts_times() {
            return Times::from_numbers(&stored, &self.description);
        }
        Times::from_values(&self.decode(stored)?, &Object::new())
    }

    /// The numbers to store for `values` of any dtype.
    pub fn encode(&self, values: &Dense) -> Result<Dense> {
        if self.is_identity() && values.dtype() == self.dtype {
            return Ok(values.clone());
        }
        // What a broadcast repeats is converted once.
        let (layout, shape) = (values.layout(), values.shape());
        let once = |(&len, &stride): (&usize, &isize)| if stride == 0 { len.min(1) } else { len };
        let distinct: Shape = shape.iter().zip(layout.strides()).map(once).collect();
        let distinct =
            values.with_layout(Layout::new(&distinct, layout.strides(), layout.offset())?)?;
        let mut values = exactly(&self.convert(&distinct)?, self.unpacked())?;
        if let Some(packing) = &self.packing {
            values = packing.encode(&values, self.conversion)?;
        }
        values.with_layout(values.layout().broadcast_to(shape)?)
    }
}
