//! Dtypes and fill values as metadata spells them.

use base64::prelude::{BASE64_STANDARD, Engine};
use nthdim_core::{ByteOrder, DType, Dense, Kind, NAT, Result, TimeBase, TimeUnit, bf16, f16};
use nthdim_cpu::{nearest_bf16, nearest_f16};
use serde_json::{Value, json};

use crate::json;

const KINDS: [(char, Kind); 5] = [
    ('b', Kind::Bool),
    ('i', Kind::Signed),
    ('u', Kind::Unsigned),
    ('f', Kind::Float),
    ('c', Kind::Complex),
];

fn from_name(name: &str) -> Option<DType> {
    DType::NUMERIC.into_iter().find(|dtype| dtype.name() == name)
}

/// Reads NumPy's notation, such as `<f4`, `>M8[ms]` or `int16`.
pub fn from_numpy(text: &str) -> Option<(DType, ByteOrder)> {
    let code = text.strip_prefix(['<', '>', '|', '=']).unwrap_or(text);
    let (code, unit) = match code.strip_suffix(']').and_then(|code| code.split_once('[')) {
        Some((code, unit)) => (code, Some(unit.parse().ok()?)),
        None => (code, None),
    };
    let time = unit.unwrap_or(TimeBase::Generic.into());
    let dtype = match code {
        "M8" | "datetime64" => DType::Datetime(time),
        "m8" | "timedelta64" => DType::Timedelta(time),
        _ if unit.is_some() => return None,
        _ => from_name(code).or_else(|| {
            DType::NUMERIC.into_iter().find(|&dtype| to_numpy(dtype, ByteOrder::Big)[1..] == *code)
        })?,
    };
    let order = match text.as_bytes()[0] {
        b'<' if dtype.size() > 1 => ByteOrder::Little,
        b'>' if dtype.size() > 1 => ByteOrder::Big,
        _ => ByteOrder::NATIVE,
    };
    Some((dtype, order))
}

/// The dtype with this name or NumPy code, such as `float32`, `i2` or `datetime64[s]`.
pub fn parse_dtype(text: &str) -> Result<DType> {
    let dtype = from_numpy(text).map(|(dtype, _)| dtype);
    dtype.ok_or_else(|| nthdim_core::error!(Type, "there is no dtype {text:?}"))
}

/// NumPy's notation. It has none for bfloat16, which goes by its name.
pub fn to_numpy(dtype: DType, order: ByteOrder) -> String {
    let order = match order {
        _ if dtype.size() == 1 => '|',
        ByteOrder::Little => '<',
        ByteOrder::Big => '>',
    };
    let unit = &dtype.to_string()[dtype.name().len()..];
    match KINDS.iter().find(|kind| kind.1 == dtype.kind()) {
        _ if dtype == DType::BF16 => format!("{order}bfloat16"),
        Some((code, _)) => format!("{order}{code}{}", dtype.size()),
        None if dtype.kind() == Kind::Datetime => format!("{order}M8{unit}"),
        None => format!("{order}m8{unit}"),
    }
}

pub fn from_zarr(value: &Value) -> Option<DType> {
    let (name, settings) = json::named(value)?;
    let unit = || {
        let symbol = settings.get("unit")?.as_str()?.replace('μ', "u");
        let multiple = settings.get("scale_factor").map_or(Some(1), json::integer)?;
        format!("{multiple}{symbol}").parse::<TimeUnit>().ok()
    };
    match name {
        "numpy.datetime64" => unit().map(DType::Datetime),
        "numpy.timedelta64" => unit().map(DType::Timedelta),
        _ => from_name(name),
    }
}

pub fn to_zarr(dtype: DType) -> Value {
    let Some(unit) = dtype.time_unit() else { return dtype.name().into() };
    let settings = json!({"unit": unit.base.symbol(), "scale_factor": unit.multiple});
    json!({"name": format!("numpy.{}", dtype.name()), "configuration": settings})
}

/// One element.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Cell {
    pub dtype: DType,
    bytes: [u8; 16],
}

impl Cell {
    pub fn zero(dtype: DType) -> Self {
        Self { dtype, bytes: [0; 16] }
    }

    pub fn new(dtype: DType, bytes: &[u8]) -> Self {
        let mut cell = Self::zero(dtype);
        cell.bytes[..bytes.len()].copy_from_slice(bytes);
        cell
    }

    /// The first element of an array in native byte order.
    pub fn first_of(dense: &Dense) -> Self {
        let size = dense.dtype().size();
        Self::new(dense.dtype(), &dense.cells()[dense.layout().offset() * size..][..size])
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes[..self.dtype.size()]
    }

    /// The same bytes as another dtype of the same size.
    pub fn as_dtype(self, dtype: DType) -> Self {
        Self { dtype, ..self }
    }

    pub fn to_dense(self) -> Result<Dense> {
        let mut dense = Dense::empty(self.dtype, &[])?;
        dense.cells_mut()?.copy_from_slice(self.bytes());
        Ok(dense)
    }

    /// Fills `target` with copies of it.
    pub fn spread(&self, target: &mut [u8]) {
        let mut done = self.dtype.size().min(target.len());
        target[..done].copy_from_slice(&self.bytes[..done]);
        while done < target.len() {
            let more = done.min(target.len() - done);
            target.copy_within(..more, done);
            done += more;
        }
    }

    /// Whether `bytes` repeat it, bit for bit.
    pub fn fills(&self, bytes: &[u8]) -> bool {
        let size = self.dtype.size();
        bytes.starts_with(self.bytes()) && bytes[size..] == bytes[..bytes.len() - size]
    }

    /// The element with the low bits of `bits`.
    pub fn from_bits(dtype: DType, bits: u64) -> Self {
        let unused = if ByteOrder::NATIVE == ByteOrder::Big { 8 - dtype.size() } else { 0 };
        Self::new(dtype, &bits.to_ne_bytes()[unused..][..dtype.size()])
    }

    pub fn bits(&self) -> u64 {
        let unused = if ByteOrder::NATIVE == ByteOrder::Big { 8 - self.dtype.size() } else { 0 };
        u64::from_ne_bytes(bytemuck::pod_read_unaligned(&self.bytes[..8])) >> (8 * unused)
    }

    /// An integer, if the dtype can hold it.
    pub fn from_integer(dtype: DType, value: i128) -> Option<Self> {
        let cell = Self::from_bits(dtype, value as u64);
        (cell.to_integer() == value).then_some(cell)
    }

    pub fn to_integer(self) -> i128 {
        let unused = 64 - 8 * self.dtype.size();
        match self.dtype.kind() {
            Kind::Unsigned | Kind::Bool => self.bits().into(),
            _ => ((self.bits() as i64) << unused >> unused).into(),
        }
    }

    /// The nearest value of a float dtype.
    pub fn from_float(dtype: DType, value: f64) -> Self {
        let bits = match dtype {
            DType::F16 => nearest_f16(value).to_bits().into(),
            DType::BF16 => nearest_bf16(value).to_bits().into(),
            DType::F32 => (value as f32).to_bits().into(),
            _ => value.to_bits(),
        };
        Self::from_bits(dtype, bits)
    }

    pub fn to_float(self) -> f64 {
        match self.dtype {
            DType::F16 => f16::from_bits(self.bits() as u16).into(),
            DType::BF16 => bf16::from_bits(self.bits() as u16).into(),
            DType::F32 => f32::from_bits(self.bits() as u32).into(),
            DType::F64 => f64::from_bits(self.bits()),
            _ => self.to_integer() as f64,
        }
    }

    /// Reads a fill value of Zarr v2 or v3.
    pub fn from_json(dtype: DType, value: &Value) -> Option<Self> {
        match (dtype.kind(), value) {
            (_, Value::Null) => Some(Self::zero(dtype)),
            (Kind::Complex, _) => {
                let real_alone = [value.clone(), 0.into()];
                let [re, im] = value.as_array().map_or(&real_alone[..], Vec::as_slice) else {
                    return None;
                };
                let [re, im] = [re, im].map(|part| Self::from_json(dtype.to_real(), part));
                Some(Self::new(dtype, &[re?.bytes(), im?.bytes()].concat()))
            }
            (_, Value::Bool(value)) => Self::from_json(dtype, &u8::from(*value).into()),
            (Kind::Float, _) => match value.as_str().and_then(|text| text.strip_prefix("0x")) {
                Some(digits) if digits.len() == 2 * dtype.size() => {
                    Some(Self::from_bits(dtype, u64::from_str_radix(digits, 16).ok()?))
                }
                _ => {
                    let in_text = || value.as_str()?.parse().ok();
                    Some(Self::from_float(dtype, json::float(value).or_else(in_text)?))
                }
            },
            (Kind::Datetime | Kind::Timedelta, _) if value == "NaT" => {
                Self::from_integer(dtype, NAT.into())
            }
            (_, Value::String(digits)) => Self::from_integer(dtype, digits.parse().ok()?),
            _ => Self::from_integer(dtype, json::integer(value)?),
        }
    }

    pub fn to_json(self) -> Value {
        match self.dtype.kind() {
            Kind::Bool => (self.bits() != 0).into(),
            Kind::Unsigned => self.bits().into(),
            Kind::Complex => {
                let parts = self.bytes().chunks(self.dtype.size() / 2);
                parts.map(|part| Self::new(self.dtype.to_real(), part).to_json()).collect()
            }
            Kind::Float => match self.to_float() {
                f64::INFINITY => "Infinity".into(),
                f64::NEG_INFINITY => "-Infinity".into(),
                value if !value.is_nan() => value.into(),
                _ if self == Self::from_float(self.dtype, f64::NAN) => "NaN".into(),
                _ => format!("0x{:01$x}", self.bits(), 2 * self.dtype.size()).into(),
            },
            _ => (self.to_integer() as i64).into(),
        }
    }

    /// The attribute `_FillValue` as xarray writes it in Zarr v3.
    pub fn to_fill_attribute(self) -> Value {
        match self.dtype.kind() {
            Kind::Float => BASE64_STANDARD.encode(self.to_float().to_le_bytes()).into(),
            _ => self.to_json(),
        }
    }
}

/// A float in an attribute, where xarray may have written its bytes in base64.
pub fn attribute_float(value: &Value) -> Option<f64> {
    json::float(value).or_else(|| {
        Some(f64::from_le_bytes(BASE64_STANDARD.decode(value.as_str()?).ok()?.try_into().ok()?))
    })
}
