//! JSON as Python writes it, which has the bare words `NaN`, `Infinity` and `-Infinity`.
//!
//! In a [`Value`] those are strings that start with a NUL, and they are written back as they came.

use nthdim_core::{Result, bail, error};
use serde_json::{Map, Value};

/// A JSON object.
pub type Object = Map<String, Value>;

/// The longest metadata document that is read.
pub const MAX_DOCUMENT: usize = 64 << 20;
const WORDS: [(&str, f64); 3] =
    [("NaN", f64::NAN), ("-Infinity", f64::NEG_INFINITY), ("Infinity", f64::INFINITY)];

/// Parses a document that holds one object.
pub fn parse(bytes: &[u8]) -> Result<Object> {
    let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
    let value = serde_json::from_slice(bytes).or_else(|_| serde_json::from_slice(&quoted(bytes)));
    match value.map_err(|cause| error!(Value, "invalid JSON: {cause}"))? {
        Value::Object(object) => Ok(object),
        _ => bail!(Value, "invalid JSON: it does not hold an object"),
    }
}

fn quoted(mut rest: &[u8]) -> Vec<u8> {
    let (mut quoted, mut in_string) = (Vec::with_capacity(rest.len()), false);
    while let Some(&byte) = rest.first() {
        let word = WORDS.iter().find(|word| !in_string && rest.starts_with(word.0.as_bytes()));
        let len = word.map_or(if byte == b'\\' { rest.len().min(2) } else { 1 }, |w| w.0.len());
        match word {
            Some((word, _)) => quoted.extend(format!(r#""\u0000{word}""#).bytes()),
            None => quoted.extend(&rest[..len]),
        }
        in_string ^= byte == b'"';
        rest = &rest[len..];
    }
    quoted
}

/// The text of a value, on one line.
pub fn text(value: &Value) -> String {
    unquoted(value.to_string())
}

/// The text of a document, indented.
pub fn document(object: &Object) -> Vec<u8> {
    unquoted(format!("{:#}", Value::Object(object.clone()))).into_bytes()
}

/// As [`document`], refusing one that could not be read back, here or in a group's copy of it.
pub(crate) fn checked_document(object: &Object) -> Result<Vec<u8>> {
    const MAX_DEPTH: usize = 100;
    fn fits(value: &Value, depth: usize) -> bool {
        match value {
            Value::Array(items) => depth > 0 && items.iter().all(|item| fits(item, depth - 1)),
            Value::Object(items) => depth > 0 && items.values().all(|item| fits(item, depth - 1)),
            _ => true,
        }
    }
    if !object.values().all(|value| fits(value, MAX_DEPTH)) {
        bail!(Value, "attributes are nested deeper than the limit of {MAX_DEPTH}");
    }
    match document(object) {
        bytes if bytes.len() <= MAX_DOCUMENT => Ok(bytes),
        _ => bail!(Value, "the metadata is longer than the limit of {} MiB", MAX_DOCUMENT >> 20),
    }
}

fn unquoted(text: String) -> String {
    WORDS.iter().fold(text, |text, (word, _)| text.replace(&format!(r#""\u0000{word}""#), word))
}

/// A number, or one of the three words, bare or quoted.
pub fn float(value: &Value) -> Option<f64> {
    let Some(text) = value.as_str() else { return value.as_f64() };
    WORDS.iter().find(|word| word.0 == text.trim_start_matches('\0')).map(|word| word.1)
}

/// A whole number, however it is spelled.
pub fn integer(value: &Value) -> Option<i128> {
    let whole = || value.as_f64().filter(|float| float.fract() == 0.0).map(|float| float as i128);
    value.as_number()?.as_i128().or_else(whole)
}

/// The field `name` as `read` understands it, or an error that shows what is there instead.
pub fn field<'a, T>(
    object: &'a Object,
    name: &str,
    read: impl FnOnce(&'a Value) -> Option<T>,
) -> Result<T> {
    let Some(value) = object.get(name) else { bail!(Value, "{name} is missing") };
    read(value).ok_or_else(|| error!(Value, "{name} cannot be {:.100}", text(value)))
}

/// As [`field`], for one that may be absent or null.
pub fn optional<'a, T>(
    object: &'a Object,
    name: &str,
    read: impl FnOnce(&'a Value) -> Option<T>,
) -> Result<Option<T>> {
    let is_given = object.get(name).is_some_and(|value| !value.is_null());
    is_given.then(|| field(object, name, read)).transpose()
}

/// A list of lengths or positions.
pub fn sizes(value: &Value) -> Option<nthdim_core::Shape> {
    value.as_array()?.iter().map(|size| integer(size)?.try_into().ok()).collect()
}

/// The name and configuration of a codec, dtype or other extension point of Zarr v3.
pub fn named(value: &Value) -> Option<(&str, Object)> {
    let configuration = value.get("configuration").and_then(Value::as_object).cloned();
    Some((value.get("name").unwrap_or(value).as_str()?, configuration.unwrap_or_default()))
}

/// The object that a `json!` literal makes.
pub(crate) fn object(value: Value) -> Object {
    if let Value::Object(object) = value { object } else { Object::new() }
}
