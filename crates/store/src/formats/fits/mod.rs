//! FITS images.
//!
//! A file is a sequence of *units* (HDUs), each a header and its data. As in astropy's `getdata`, the
//! file opens as its first image. Any unit goes by its number or its `EXTNAME`.

mod header;
mod tiles;

use std::sync::Arc;

use nthdim_core::{ByteOrder, DType, Result, Shape, bail};
use serde_json::Value;

pub use self::header::{BLOCK, Header};
use super::input::{Input, Pages};
use super::variable::{Runs, Words};
use super::{Catalog, Entry, Labels, scale_in_float32, unsupported};
use crate::json::{self, Object};
use crate::zarr::codec::damaged;
use crate::zarr::meta::Cell;

const FORMAT: &str = "FITS";
/// For each `BITPIX`: its dtype, and the one that it stands for if `BZERO` is the given number.
pub const INTEGERS: [(i64, DType, DType, i128); 4] = [
    (8, DType::U8, DType::I8, -(1 << 7)),
    (16, DType::I16, DType::U16, 1 << 15),
    (32, DType::I32, DType::U32, 1 << 31),
    (64, DType::I64, DType::U64, 1 << 63),
];

pub struct Fits {
    input: Arc<Input>,
    units: Vec<Unit>,
}

struct Unit {
    header: Header,
    /// Where its data begins.
    start: u64,
}

impl Fits {
    pub fn open(input: &Arc<Input>, pages: Pages) -> Result<Self> {
        let mut units = Vec::new();
        let mut next = 0;
        // The standard allows other records after the last unit.
        while next == 0 || (next + 8 <= pages.len() && pages.read(next, 8)?[..] == *b"XTENSION") {
            let (header, start) = Header::read(&pages, next)?;
            let len = header.data_len()?;
            next = input.range(start, len)?.end.next_multiple_of(BLOCK as u64);
            units.push(Unit { header, start });
        }
        Ok(Self { input: input.clone(), units })
    }

    fn image(&self, unit: &Unit) -> Result<Entry> {
        let header = &unit.header;
        let prefix = if unit.is_compressed() { "Z" } else { "" };
        let shape = header.shape(prefix)?;
        let Pixels { stored, dtype, mut attrs } =
            Pixels::of(header, header.required(&format!("{prefix}BITPIX"))?)?;
        let is_biased = stored != dtype;
        let numbers = match unit.is_compressed() {
            true => tiles::variable(&self.input, unit, &shape, stored, dtype)?,
            false => {
                let runs = Runs::contiguous(unit.start, Words { order: ByteOrder::Big, is_biased });
                runs.variable(self.input.clone(), FORMAT, &shape, Cell::zero(dtype))?
            }
        };
        attrs.extend(header.attributes());
        let name = |from_end: usize| ["x", "y", "z"].get(from_end).map(|name| name.to_string());
        Ok(Entry::array(
            Labels { dims: (0..shape.len()).rev().map(name).collect(), attrs },
            numbers,
        ))
    }
}

impl Unit {
    fn is_compressed(&self) -> bool {
        self.header.get("ZIMAGE") == Some(&Value::Bool(true))
    }

    fn is_image(&self) -> bool {
        let is_array = self.header.text("XTENSION").is_none_or(|kind| kind == "IMAGE")
            && !self.header.has_groups();
        self.is_compressed()
            || (is_array && self.header.shape("").is_ok_and(|shape: Shape| !shape.is_empty()))
    }
}

/// What the numbers of an image are.
struct Pixels {
    /// As `BITPIX` says.
    stored: DType,
    /// The same, unless `BZERO` only moves its range.
    dtype: DType,
    /// Any other scaling, and the code for missing values, in the terms of the CF conventions.
    attrs: Object,
}

impl Pixels {
    fn of(header: &Header, bitpix: i64) -> Result<Self> {
        let scale = header.float("BSCALE").unwrap_or(1.0);
        let mut zero = header.float("BZERO").unwrap_or(0.0);
        let mut blank = header
            .integer("BLANK")
            .or(header.integer("ZBLANK"))
            .map(i128::from)
            .filter(|_| bitpix > 0);
        let (stored, dtype) = match (bitpix, INTEGERS.iter().find(|integer| integer.0 == bitpix)) {
            (-32, _) => (DType::F32, DType::F32),
            (-64, _) => (DType::F64, DType::F64),
            (_, Some(&(_, stored, shifted, bias))) if scale == 1.0 && zero == bias as f64 => {
                zero = 0.0;
                blank = blank.map(|blank| blank + bias);
                (stored, shifted)
            }
            (_, Some(&(_, stored, ..))) => (stored, stored),
            (_, None) => return Err(damaged(format_args!("BITPIX cannot be {bitpix}"))),
        };
        // astropy scales narrow numbers in float32.
        let is_narrow = dtype.size() <= 2 || dtype == DType::F32;
        let factor =
            |factor: f64| json::from_float(if is_narrow { (factor as f32).into() } else { factor });
        let mut attrs = Object::new();
        attrs.extend((scale != 1.0).then(|| ("scale_factor".into(), factor(scale))));
        attrs.extend((zero != 0.0).then(|| ("add_offset".into(), factor(zero))));
        let blank = blank.and_then(|blank| Cell::from_integer(dtype, blank));
        attrs.extend(blank.map(|blank| ("_FillValue".into(), blank.to_json())));
        scale_in_float32(&mut attrs, dtype);
        Ok(Self { stored, dtype, attrs })
    }
}

impl Catalog for Fits {
    fn entry(&self, path: &str) -> Result<Option<Entry>> {
        let is_named = |unit: &&Unit| {
            unit.header.text("EXTNAME").is_some_and(|name| name.eq_ignore_ascii_case(path))
        };
        let unit = match path.parse::<usize>() {
            Ok(number) => self.units.get(number),
            Err(_) if !path.is_empty() => self.units.iter().find(is_named),
            Err(_) => self.units.iter().find(|unit| unit.is_image()).or(self.units.last()),
        };
        match unit {
            None => Ok(None),
            Some(unit) if unit.is_image() => self.image(unit).map(Some),
            Some(unit) if unit.header.has_groups() => {
                Err(unsupported("a FITS unit of random groups"))
            }
            Some(unit) if unit.header.get("TFIELDS").is_some() => Err(unsupported("a FITS table")),
            Some(_) => bail!(Value, "it holds no image"),
        }
    }
}
