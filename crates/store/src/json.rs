//! JSON as Python writes it, which has numbers that serde_json cannot hold: the bare words `NaN`,
//! `Infinity` and `-Infinity`, and integers of any size.
//!
//! In a [`Value`] those are strings that start with a NUL, and they are written back as they came.

use nthdim_core::{Result, bail, error};
use serde_json::{Map, Value};

/// A JSON object.
pub type Object = Map<String, Value>;

/// The longest metadata document that is read.
pub const MAX_DOCUMENT: usize = 64 << 20;
const WORDS: [&str; 3] = ["NaN", "-Infinity", "Infinity"];
/// How a string that stands for such a number starts.
const MARK: &str = r#""\u0000"#;

/// Parses a document that holds one object.
pub fn parse(bytes: &[u8]) -> Result<Object> {
    let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
    let value = serde_json::from_slice(&quoted(bytes));
    match value.map_err(|cause| error!(Value, "invalid JSON: {cause}"))? {
        Value::Object(object) => Ok(object),
        _ => bail!(Value, "invalid JSON: it does not hold an object"),
    }
}

/// Whether a token is a number that serde_json would refuse or round.
fn is_wide(token: &str) -> bool {
    let digits = token.strip_prefix('-').unwrap_or(token);
    let is_integer = !digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit());
    let fits = || token.parse::<i64>().is_ok() || token.parse::<u64>().is_ok();
    WORDS.contains(&token) || (is_integer && !fits())
}

/// The same text, with each wide number in a marked string.
fn quoted(mut rest: &[u8]) -> Vec<u8> {
    let is_in_token = |byte: &u8| byte.is_ascii_alphanumeric() || b"+-.".contains(byte);
    let mut quoted = Vec::with_capacity(rest.len());
    while let Some(first) = rest.first() {
        let len = match first {
            b'"' => string_len(rest),
            _ => rest.iter().take_while(|byte| is_in_token(byte)).count().max(1),
        };
        let token;
        (token, rest) = rest.split_at(len);
        if is_in_token(first) && str::from_utf8(token).is_ok_and(is_wide) {
            quoted.extend([MARK.as_bytes(), token, b"\""].concat());
        } else {
            quoted.extend(token);
        }
    }
    quoted
}

/// The length, with its quotes, of the string that `text` starts with.
fn string_len(text: &[u8]) -> usize {
    let mut end = 1;
    while let Some(&byte) = text.get(end).filter(|&&byte| byte != b'"') {
        end += if byte == b'\\' { 2 } else { 1 };
    }
    text.len().min(end + 1)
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

/// Undoes [`quoted`].
fn unquoted(text: String) -> String {
    if !text.contains(MARK) {
        return text;
    }
    let mut unquoted = String::with_capacity(text.len());
    let mut rest = &*text;
    while let Some(start) = rest.find('"') {
        let end = start + string_len(&rest.as_bytes()[start..]);
        let string = &rest[start..end];
        let number = string.strip_prefix(MARK).and_then(|marked| marked.strip_suffix('"'));
        unquoted += &rest[..start];
        unquoted += number.filter(|number| is_wide(number)).unwrap_or(string);
        rest = &rest[end..];
    }
    unquoted + rest
}

/// A number of any size, or one of the three words, bare or quoted.
pub fn float(value: &Value) -> Option<f64> {
    let Some(text) = value.as_str() else { return value.as_f64() };
    Some(text.trim_start_matches('\0')).filter(|token| is_wide(token))?.parse().ok()
}

/// A float as Python writes it.
pub fn from_float(float: f64) -> Value {
    match float {
        f64::INFINITY => "\0Infinity".into(),
        f64::NEG_INFINITY => "\0-Infinity".into(),
        _ if float.is_nan() => "\0NaN".into(),
        _ => float.into(),
    }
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
