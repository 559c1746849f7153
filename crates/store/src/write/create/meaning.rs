//! What the numbers of a new array will mean.
//!
//! The attributes that scale and mask play one of two parts, and the caller says which. As a
//! *packing* they are applied to the values on their way in. As a *description* they say that the
//! values are packed already, and those are stored as they are. Either way they are stored, and are
//! undone when the array is read.

use nthdim_core::{ByteOrder, DType, Kind, Result, bail};

use super::{Incoming, Settings};
use crate::array::handle::ArrayState;
use crate::cf::attributes::{self, FACTORS, IN_PACKED_UNITS, PACKING, TIME};
use crate::cf::{Encoding, SEEN_AS, seen_as};
use crate::json::Object;

/// The Zarr array that is being saved.
#[derive(Clone, Copy)]
pub struct Original<'a> {
    pub state: &'a ArrayState,
    /// Whether it gives its numbers, and not the values that they stand for.
    pub is_undecoded: bool,
}

impl<'a> Original<'a> {
    pub fn of(incoming: Incoming<'a>) -> Option<Self> {
        let zarr = incoming.original?.zarr()?;
        Some(Self { state: &zarr.state, is_undecoded: !zarr.handle.access().decode })
    }
}

pub struct Meaning {
    /// All that are stored.
    pub attributes: Object,
    /// How the values that were given become numbers.
    pub writing: Encoding,
    /// How the numbers will be read.
    pub reading: Encoding,
    /// Whether the values that were given are numbers which stand for something else.
    pub is_described: bool,
}

impl Meaning {
    pub fn new(incoming: Incoming<'_>, settings: &Settings) -> Result<Self> {
        let Incoming { dtype, byte_order, .. } = incoming;
        let original = Original::of(incoming);
        let shown = || {
            let attributes = incoming.original?.attrs();
            Some(if original.is_some() { attributes } else { inert(attributes, dtype, settings) })
        };
        let mut attributes = settings.attrs.clone().or_else(shown).unwrap_or_default();
        let stored = storage_dtype(dtype, original, settings);
        let mut packing = match &settings.packing {
            Some(packing) => checked(packing, &attributes)?,
            None => implied_packing(dtype, stored, original, settings, &mut attributes),
        };
        attributes::spell_plainly(&mut packing, stored);
        let writing = writing(dtype, stored, &mut packing, settings)?;

        let description = Encoding::new(stored, ByteOrder::NATIVE, &attributes);
        let is_described = description.map_or(true, |description| !description.is_identity());
        if is_described && stored != dtype {
            if attributes.contains_key("_Unsigned") && stored.size() != dtype.size() {
                bail!(Value, "numbers marked _Unsigned mean something else in {stored}");
            }
            attributes::spell_plainly(&mut attributes, dtype);
        }
        attributes.extend(packing);
        attributes::spell_fill_as_xarray(&mut attributes, stored);

        let reading = match Encoding::new(stored, ByteOrder::NATIVE, &attributes) {
            // What cannot be understood can still be copied.
            Err(_) if original.is_some_and(|original| original.is_undecoded) => {
                Encoding::raw(stored, ByteOrder::NATIVE)
            }
            reading => reading?,
        };
        let mut meaning = Self { attributes, writing, reading, is_described };
        if !is_described && settings.packing.is_none() {
            meaning.read_back_as(dtype, byte_order)?;
        }
        Ok(meaning)
    }

    /// Has the array read as the dtype that was given, unless its values would not fit that.
    fn read_back_as(&mut self, dtype: DType, order: ByteOrder) -> Result<()> {
        let Encoding { stored, dtype: decoded, .. } = self.reading;
        let is_same_kind = !self.reading.is_packed() || decoded.kind() == dtype.kind();
        let is_inexact = matches!(dtype.kind(), Kind::Float | Kind::Complex);
        let fits = self.writing.dtype == dtype && (is_same_kind || is_inexact);
        if fits && (decoded, ByteOrder::NATIVE) != (dtype, order) {
            self.attributes.insert(SEEN_AS.into(), seen_as(dtype, order, stored));
            self.reading = Encoding::new(stored, ByteOrder::NATIVE, &self.attributes)?;
        }
        Ok(())
    }
}

/// The attributes of a wrapped source, without those that would be applied to its values when the
/// copy is read. The source has applied them already, or its user has chosen not to.
fn inert(mut attributes: Object, dtype: DType, settings: &Settings) -> Object {
    let mut dropped = [&PACKING[..], &[SEEN_AS, "dtype"]].concat();
    if attributes::rescales(&attributes) {
        dropped.extend(IN_PACKED_UNITS);
    }
    dropped.extend(settings.packing.iter().flat_map(Object::keys).map(String::as_str));
    attributes.retain(|name, _| !dropped.contains(&name.as_str()));
    let reading = Encoding::new(dtype, ByteOrder::NATIVE, &attributes);
    if dtype.time_unit().is_some() || !reading.is_ok_and(|reading| reading.is_identity()) {
        attributes.retain(|name, _| !TIME.contains(&name.as_str()));
    }
    attributes
}

pub fn storage_dtype(dtype: DType, original: Option<Original<'_>>, settings: &Settings) -> DType {
    settings.storage_dtype.unwrap_or(match (&settings.packing, original) {
        (Some(packing), _) if dtype.time_unit().is_some() && packing.contains_key("units") => {
            DType::I64
        }
        (None, Some(original)) => original.state.meta.dtype,
        _ => dtype,
    })
}

fn checked(packing: &Object, attributes: &Object) -> Result<Object> {
    for name in packing.keys() {
        if !PACKING.contains(&name.as_str()) && !TIME.contains(&name.as_str()) {
            bail!(
                Value,
                "a packing has no {name:?}; it has {}, units and calendar",
                PACKING.join(", ")
            );
        }
        if attributes.contains_key(name) {
            bail!(
                Value,
                "{name} is both an attribute, which says that the values are packed, and in the \
                 packing or encoding, which asks to pack them"
            );
        }
    }
    Ok(packing.clone())
}

/// The packing of a caller who names none: the original's, and what `attributes` add to it if the
/// values are known not to be packed yet. Those are taken out of `attributes`.
fn implied_packing(
    dtype: DType,
    stored: DType,
    original: Option<Original<'_>>,
    settings: &Settings,
    attributes: &mut Object,
) -> Object {
    let gives_packed_numbers = original.is_some_and(|Original { state, is_undecoded }| {
        let decoded = Encoding::new(state.meta.dtype, ByteOrder::NATIVE, &state.meta.attributes);
        is_undecoded && decoded.map_or(true, |decoded| !decoded.is_identity())
    });
    let was_unpacked = original.is_some_and(|original| original.state.encoding.is_packed());
    let mut names = Vec::new();
    if was_unpacked || (settings.storage_dtype.is_some() && !gives_packed_numbers) {
        names.extend(PACKING);
    }
    if dtype.time_unit().is_some() && stored.time_unit().is_none() {
        names.extend(PACKING.into_iter().chain(TIME));
    }
    let added = attributes::only(attributes, &names);
    let Some(Original { state, .. }) = original else {
        attributes.retain(|name, _| !added.contains_key(name));
        return added;
    };

    let (inherited, shown) = state.attributes();
    let numbers = state.meta.dtype;
    let is_widened =
        state.encoding.unpacked() != numbers && holds_all(stored, numbers) && added.is_empty();
    let mut packing =
        if stored == numbers || is_widened { inherited.clone() } else { Object::new() };
    packing.retain(|name, _| name != SEEN_AS && !attributes.contains_key(name));
    attributes.retain(|name, _| !added.contains_key(name));
    packing.extend(added);
    let factors = |packing: &Object| FACTORS.map(|name| attributes::factor(packing, name).ok());
    if attributes::rescales(&inherited)
        && (stored != numbers && !is_widened || factors(&packing) != factors(&inherited))
    {
        attributes.retain(|name, value| {
            !IN_PACKED_UNITS.contains(&name.as_str()) || shown.get(name) != Some(value)
        });
    }
    packing
}

fn writing(
    dtype: DType,
    stored: DType,
    packing: &mut Object,
    settings: &Settings,
) -> Result<Encoding> {
    if dtype.kind() == Kind::Timedelta && packing.contains_key("units") {
        // Without this, xarray and we would read the counts as plain numbers.
        packing.entry("dtype").or_insert(dtype.to_string().into());
    }
    let encoding = Encoding::for_saving(dtype, stored, packing)?;
    if settings.packing.is_some() && dtype.kind() == Kind::Float && encoding.unpacked().is_integer()
    {
        // Packing into integers rounds, also with no scale.
        let mut rounding = packing.clone();
        rounding.insert("scale_factor".into(), 1.into());
        return Encoding::for_saving(dtype, stored, &rounding);
    }
    Ok(encoding)
}

/// Whether both are integer types, and `wide` has every value of `narrow`.
fn holds_all(wide: DType, narrow: DType) -> bool {
    let has_signs = wide.kind() == Kind::Signed || narrow.kind() == Kind::Unsigned;
    wide.is_integer() && narrow.is_integer() && wide.size() > narrow.size() && has_signs
}
