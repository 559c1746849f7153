//! The attributes that say what stored numbers mean, as files spell them.

use nthdim_core::{DType, Kind, Result};
use serde_json::Value;

use crate::json::{self, Object};
use crate::zarr::meta::Cell;
use crate::zarr::meta::dtype::attribute_float;

/// These hold the numbers that stand for a missing value.
pub const CODES: [&str; 2] = ["_FillValue", "missing_value"];
/// A value is `number * scale_factor + add_offset`.
pub const FACTORS: [&str; 2] = ["scale_factor", "add_offset"];
/// These mask and scale.
pub const PACKING: [&str; 5] =
    ["_FillValue", "missing_value", "scale_factor", "add_offset", "_Unsigned"];
/// These make times of numbers. `dtype` marks durations, and also bools.
pub const TIME: [&str; 3] = ["units", "calendar", "dtype"];
/// These are in terms of the stored numbers, and so are false of unpacked values.
pub const IN_PACKED_UNITS: [&str; 5] =
    ["valid_range", "valid_min", "valid_max", "flag_values", "flag_masks"];

/// The attributes that have one of these names.
pub fn only(attributes: &Object, names: &[&str]) -> Object {
    let wanted = attributes.iter().filter(|(name, _)| names.contains(&name.as_str()));
    wanted.map(|(name, value)| (name.clone(), value.clone())).collect()
}

/// Whether these attributes make values differ from their numbers, other than by masking.
pub fn rescales(attributes: &Object) -> bool {
    let is_not =
        |name, neutral| factor(attributes, name).is_ok_and(|f| f.is_some_and(|f| f != neutral));
    is_not("scale_factor", 1.0) || is_not("add_offset", 0.0) || attributes.contains_key("_Unsigned")
}

/// The words of a text attribute. C programs leave a NUL at its end, and people any kind of space.
pub(crate) fn words(text: &str) -> impl Iterator<Item = &str> {
    text.trim_end_matches('\0').split_whitespace()
}

/// A number in text, as C, Fortran or NetCDF's CDL would write it: `-999.`, `1.d20`, `1e20f`.
fn spelled(text: &str) -> Option<Value> {
    if let Ok(integer) = text.parse::<i128>()
        && let Some(number) = serde_json::Number::from_i128(integer)
    {
        return Some(number.into());
    }
    let plain = || text.trim_end_matches(['f', 'F']).replace(['d', 'D'], "e").parse();
    text.parse().or_else(|_| plain()).ok().map(json::from_float)
}

/// The numbers that an attribute holds. Text without a digit, such as "N/A", holds none.
fn numbers(value: &Value) -> Option<Vec<Value>> {
    match value {
        Value::Null => Some(Vec::new()),
        Value::Number(_) => Some(vec![value.clone()]),
        Value::Array(items) => {
            Some(items.iter().map(numbers).collect::<Option<Vec<_>>>()?.concat())
        }
        Value::String(text) => {
            let words = words(text).map(|word| spelled(word.trim_end_matches(',')));
            let has_digits = text.bytes().any(|byte| byte.is_ascii_digit());
            (words.collect::<Option<_>>())
                .or_else(|| attribute_float(value).map(|float| vec![json::from_float(float)]))
                .or_else(|| (!has_digits).then(Vec::new))
        }
        Value::Bool(flag) => Some(vec![u8::from(*flag).into()]),
        Value::Object(_) => None,
    }
}

/// The missing codes in the attribute `name`.
pub fn codes(attributes: &Object, name: &str) -> Result<Vec<Value>> {
    Ok(json::optional(attributes, name, numbers)?.unwrap_or_default())
}

/// The scale or the offset.
pub fn factor(attributes: &Object, name: &str) -> Result<Option<f64>> {
    json::optional(attributes, name, |value| match &numbers(value)?[..] {
        [one] => json::float(one).filter(|factor| factor.is_finite()),
        _ => None,
    })
}

/// Rewrites the codes and factors as plain numbers, with the codes of a float `dtype` rounded to it.
/// A code that is no number is dropped, and what cannot be understood stays.
pub fn spell_plainly(attributes: &mut Object, dtype: DType) {
    for name in FACTORS {
        if let Ok(Some(factor)) = factor(attributes, name) {
            attributes.insert(name.into(), factor.into());
        }
    }
    let rounded = |code: Value| match json::float(&code) {
        Some(float) if dtype.kind() == Kind::Float => {
            let nearest = Cell::from_float(dtype, float).to_float();
            json::from_float(if nearest.is_finite() { nearest } else { float })
        }
        _ => code,
    };
    for name in CODES {
        let Ok(codes) = codes(attributes, name) else { continue };
        match &mut Vec::from_iter(codes.into_iter().map(rounded))[..] {
            [] => attributes.shift_remove(name),
            [one] => attributes.insert(name.into(), one.take()),
            several => attributes.insert(name.into(), several.to_vec().into()),
        };
    }
}

/// Writes `_FillValue` in the one way that xarray reads for an array of `dtype` in Zarr v3.
pub fn spell_fill_as_xarray(attributes: &mut Object, dtype: DType) {
    let Ok(codes) = codes(attributes, "_FillValue") else { return };
    let in_base64 = |code: &Value| {
        json::float(code).map(|float| Cell::from_float(dtype.to_real(), float).to_fill_attribute())
    };
    let spelled = match (&codes[..], dtype.kind()) {
        ([code], Kind::Float) => in_base64(code),
        ([_, _], Kind::Complex) => codes.iter().map(in_base64).collect(),
        ([code], Kind::Signed | Kind::Unsigned) => json::integer(code).map(|integer| {
            // With `_Unsigned`, the byte 255 is stored as -1.
            let wrapped = || Cell::from_integer(dtype, integer - (1 << (8 * dtype.size())));
            let cell = Cell::from_integer(dtype, integer)
                .or_else(|| wrapped().filter(|_| attributes.contains_key("_Unsigned")));
            cell.map_or_else(|| code.clone(), Cell::to_json)
        }),
        ([], _) => None,
        _ => return,
    };
    match spelled {
        Some(spelled) => attributes.insert("_FillValue".into(), spelled),
        // It marks no cell, and xarray would refuse the whole group for it.
        None => attributes.shift_remove("_FillValue"),
    };
}
