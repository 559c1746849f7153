//! Between the numbers in a store and the values that users see.

mod exact;
mod packing;
mod time;

use nthdim_core::{ByteOrder, DType, Dense, Kind, Layout, Result, Shape, bail};
use nthdim_cpu::{cast, to_byte_order};
use serde_json::{Value, json};

pub use self::exact::exactly;
use self::packing::Packing;
use crate::json::Object;
use crate::meta::dtype::{from_numpy, to_numpy};
use crate::meta::{Cell, Meta};

/// The attribute that holds the dtype that users see, where Zarr's own is not it.
pub const SEEN_AS: &str = "_nthdim";

/// The value of [`SEEN_AS`]. It names the stored dtype too, so that it means nothing if another
/// program copies it to an array of another type.
pub fn seen_as(dtype: DType, order: ByteOrder, stored: DType) -> Value {
    json!({"dtype": to_numpy(dtype, order), "stored_as": stored.to_string()})
}

#[derive(Clone, Debug, PartialEq)]
pub struct Encoding {
    pub stored: DType,
    pub dtype: DType,
    pub byte_order: ByteOrder,
    packing: Option<Packing>,
    /// The attributes that describe it, which users do not see.
    pub attributes: Vec<&'static str>,
}

impl Encoding {
    /// The numbers as they are stored.
    pub fn raw(stored: DType, byte_order: ByteOrder) -> Self {
        Self { stored, dtype: stored, byte_order, packing: None, attributes: Vec::new() }
    }

    pub fn new(stored: DType, byte_order: ByteOrder, attributes: &Object) -> Result<Self> {
        let mut encoding = Self::raw(stored, byte_order);
        if stored == DType::I8 && attributes.get("dtype").is_some_and(|dtype| dtype == "bool") {
            encoding.dtype = DType::Bool;
            encoding.attributes.push("dtype");
        } else if stored.is_integer() || stored.kind() == Kind::Float {
            let packing = Packing::new(stored, attributes)?;
            encoding.attributes = packing.attributes();
            if packing.changes_values() {
                (encoding.dtype, encoding.byte_order) = (packing.dtype(), ByteOrder::NATIVE);
                encoding.packing = Some(packing);
            }
        }
        encoding.attributes.push(SEEN_AS);
        if let Some(seen) = attributes.get(SEEN_AS)
            && seen["stored_as"] == stored.to_string()
        {
            let Some(dtype) = seen["dtype"].as_str().and_then(from_numpy) else {
                bail!(Value, "the attribute {SEEN_AS} names no dtype");
            };
            (encoding.dtype, encoding.byte_order) = dtype;
        }
        Ok(encoding)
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
        let mut values = exactly(&convert(&distinct, self.dtype)?, self.unpacked())?;
        if let Some(packing) = &self.packing {
            values = packing.encode(&values)?;
        }
        values.with_layout(values.layout().broadcast_to(shape)?)
    }
}

/// Converts values as an assignment does, except that a time must stay the same instant.
pub fn convert(values: &Dense, dtype: DType) -> Result<Dense> {
    let values = to_byte_order(values, ByteOrder::NATIVE)?;
    let are_times = values.dtype().time_unit().is_some() && dtype.time_unit().is_some();
    if are_times || values.dtype() == dtype {
        exactly(&values, dtype)
    } else {
        cast(&values, dtype)
    }
}
