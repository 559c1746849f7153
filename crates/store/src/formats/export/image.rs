//! The one array that a TIFF or FITS file takes.

use nthdim_core::shape::Tuple;
use nthdim_core::{ByteOrder, DType, Dense, Kind, Result, bail};
use nthdim_cpu::{cast, to_byte_order};
use serde_json::Value;

use crate::cf::attributes::{self, CODES, IN_PACKED_UNITS, PACKING};
use crate::cf::{Encoding, SEEN_AS};
use crate::formats::position::{Affine, GEOREFERENCING, KEYS};
use crate::json::Object;
use crate::{Group, Member, Reader, Stored};

/// The keys of GeoTIFF for longitude and latitude on WGS 84, with pixels as areas.
const WGS_84: [u16; 16] = [1, 1, 0, 3, 1024, 0, 1, 2, 1025, 0, 1, 1, 2048, 0, 1, 4326];

pub struct Image {
    reader: Reader,
    /// What turns the staged numbers into those to write, unless they are the same.
    decoding: Option<Encoding>,
    pub dtype: DType,
    pub dims: Vec<Option<String>>,
    /// Without those that scale and mask.
    pub attrs: Object,
    /// The number that stands for a missing value.
    pub code: Option<Value>,
    pub scale: Option<f64>,
    pub offset: Option<f64>,
    /// The group that it is in.
    group: Option<Group>,
}

impl Image {
    /// `root` if it is an array, and otherwise the member that is not a coordinate of another.
    pub fn of(root: &Member) -> Result<Self> {
        let (array, group) = match root {
            Member::Array(array) => (array.clone(), None),
            Member::Group(group) => (only_variable(group)?, Some(group.clone())),
        };
        let (dtype, shape) = (array.dtype(), array.shape());
        if shape.is_empty() || shape.contains(&0) || dtype.time_unit().is_some() {
            bail!(Value, "an image cannot be {dtype} of shape {}", Tuple(shape));
        }
        let reader = array.reader()?.caching(0);
        let mut attrs = reader.attrs();
        attributes::spell_plainly(&mut attrs, dtype);
        let mut codes = CODES
            .iter()
            .map(|name| attributes::codes(&attrs, name))
            .collect::<Result<Vec<_>>>()?
            .concat();
        codes.dedup();
        let mut image = Self {
            dims: reader.dims(),
            reader,
            decoding: None,
            dtype,
            code: codes.first().cloned(),
            scale: attributes::factor(&attrs, "scale_factor")?,
            offset: attributes::factor(&attrs, "add_offset")?,
            attrs,
            group,
        };
        if codes.len() > 1 || image.attrs.contains_key("_Unsigned") {
            image.unpack()?;
        }
        Ok(image)
    }

    /// Has it give values, with NaN for the missing ones, for a format that cannot express its packing.
    pub fn unpack(&mut self) -> Result<()> {
        let packing = attributes::only(&self.attrs, &[&PACKING[..], &[SEEN_AS]].concat());
        let encoding = Encoding::new(self.reader.dtype(), ByteOrder::NATIVE, &packing)?;
        self.attrs.retain(|name, _| {
            !IN_PACKED_UNITS.contains(&name.as_str()) || !attributes::rescales(&packing)
        });
        self.dtype = encoding.dtype;
        self.decoding = Some(encoding);
        self.code = None;
        self.scale = None;
        self.offset = None;
        Ok(())
    }

    /// The attributes that are only to be passed on.
    pub fn notes(&self) -> Object {
        let is_applied = |name: &str| {
            PACKING.contains(&name) || [SEEN_AS, "coordinates", "grid_mapping"].contains(&name)
        };
        self.attrs.clone().into_iter().filter(|(name, _)| !is_applied(name)).collect()
    }

    pub fn is_georeferenced(&self) -> bool {
        GEOREFERENCING.iter().any(|name| self.attrs.contains_key(*name))
    }

    pub fn shape(&self) -> &[usize] {
        self.reader.view().shape()
    }

    /// The block of `shape` at `corner`, contiguous, in its dtype and in a buffer of its own.
    pub fn read(&self, corner: &[usize], shape: &[usize]) -> Result<Dense> {
        let mut numbers = self.reader.read(&self.reader.view().window(corner, shape)?)?;
        if let Some(encoding) = &self.decoding {
            numbers = to_byte_order(&encoding.decode(numbers)?, ByteOrder::NATIVE)?.into_owned();
        }
        if numbers.dtype() == self.dtype { Ok(numbers) } else { cast(&numbers, self.dtype) }
    }

    /// Georeferences it by the coordinates of its last two axes, if it has evenly spaced ones and no
    /// tags. Only longitude and latitude get a reference system.
    pub fn place_by_coordinates(&mut self) {
        let Some(group) = &self.group else { return };
        let [.., Some(y), Some(x)] = &self.dims[..] else { return };
        let (Some(y), Some(x)) = (Spacing::of(group, y), Spacing::of(group, x)) else { return };
        if y.units.starts_with("degree") && y.units.ends_with(['E', 't']) {
            // Longitude runs down the rows, which no reader of GeoTIFF expects.
            return;
        }
        let affine = Affine {
            x: [x.step, 0.0, x.first - x.step / 2.0],
            y: [0.0, y.step, y.first - y.step / 2.0],
        };
        if !self.is_georeferenced() {
            affine.put(&mut self.attrs);
            if x.units.starts_with("degree") && x.units.ends_with(['E', 't']) {
                self.attrs.insert(KEYS.into(), WGS_84.into());
            }
        }
    }
}

/// An evenly spaced coordinate.
struct Spacing {
    first: f64,
    step: f64,
    units: String,
}

impl Spacing {
    fn of(group: &Group, dim: &str) -> Option<Self> {
        let Member::Array(coordinate) = group.get(dim).ok()? else { return None };
        let attrs = coordinate.attrs().ok()?;
        let is_real = coordinate.dtype().is_integer() || coordinate.dtype().kind() == Kind::Float;
        if !is_real || coordinate.shape().len() != 1 || attributes::rescales(&attrs) {
            return None;
        }
        let values = cast(&coordinate.load().ok()?, DType::F64).ok()?;
        let values @ [first, .., last] = values.cells::<f64>() else { return None };
        let step = (last - first) / (values.len() - 1) as f64;
        // A hundredth of a pixel allows for coordinates in float32.
        let is_even = values
            .iter()
            .zip(0..)
            .all(|(value, nth)| (value - first - step * f64::from(nth)).abs() < step.abs() / 100.0);
        let units = attrs.get("units").and_then(Value::as_str).unwrap_or_default().into();
        is_even.then_some(Self { first: *first, step, units })
    }
}

fn only_variable(group: &Group) -> Result<Stored> {
    let mut arrays = Vec::new();
    let mut labels = Vec::new();
    let mut note = |attrs: Object| {
        let lists = [
            "coordinates",
            "bounds",
            "climatology",
            "grid_mapping",
            "cell_measures",
            "ancillary_variables",
        ]
        .iter()
        .filter_map(|key| attrs.get(*key)?.as_str());
        labels.extend(lists.flat_map(str::split_whitespace).map(String::from));
    };
    note(group.attrs()?);
    for name in group.names()? {
        match group.get(&name) {
            Ok(Member::Array(array)) => {
                note(array.attrs()?);
                if array.dims()? != [Some(name.clone())] {
                    arrays.push((name, array));
                }
            }
            Ok(Member::Group(_)) => bail!(Value, "an image cannot hold the group {name}"),
            // Text only ever labels.
            Err(_) => {}
        }
    }
    arrays.retain(|(name, _)| !labels.contains(name));
    match &arrays[..] {
        [(_, array)] => Ok(array.clone()),
        _ => {
            let names = Vec::from_iter(arrays.iter().map(|(name, _)| &**name)).join(", ");
            bail!(Value, "an image holds one variable; choose one of ({names})")
        }
    }
}
