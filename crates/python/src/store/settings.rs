//! Layout keywords and attributes.

use nthdim::store::{Attributes, Compression, Settings, StorageOptions, json};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyString};

use crate::Result;
use crate::dtype::Descr;
use crate::error::raise;

pub(super) fn settings(
    mode: &str,
    lengths: &[Option<usize>],
    layout: Option<&Bound<'_, PyDict>>,
) -> Result<Settings> {
    let mut settings = Settings { mode: mode.parse()?, ..Settings::default() };
    for (name, value) in layout.into_iter().flatten() {
        let given = Some(&value).filter(|value| !value.is_none());
        match name.extract()? {
            "chunks" => settings.chunks = given.map(|value| sides(value, lengths)).transpose()?,
            "blocks" => settings.blocks = given.map(|value| sides(value, lengths)).transpose()?,
            "compression" => {
                let name = value.extract::<Option<&str>>()?;
                settings.compression = Some(name.map_or(Ok(Compression::None), str::parse)?);
            }
            "storage_dtype" => {
                settings.storage_dtype = value.extract::<Option<Descr>>()?.map(|d| d.dtype)
            }
            "single_file" => settings.single_file = value.extract()?,
            "dims" if value.is_instance_of::<PyString>() => {
                settings.dims = Some(vec![value.extract()?])
            }
            "dims" => settings.dims = value.extract()?,
            "attrs" => settings.attrs = given.map(attributes_from_python).transpose()?,
            "packing" => settings.packing = given.map(attributes_from_python).transpose()?,
            name => raise!(Type, "there is no layout keyword {name:?}"),
        }
    }
    Ok(settings)
}

/// A length for each axis, or one for all of them. None and -1 stand for the whole axis.
pub(super) fn sides(value: &Bound<'_, PyAny>, lengths: &[Option<usize>]) -> Result<Vec<usize>> {
    let given: Vec<Option<isize>> = match value.try_iter() {
        Ok(items) => {
            items.take(lengths.len() + 1).map(|item| item?.extract()).collect::<PyResult<_>>()?
        }
        Err(_) => vec![value.extract()?; lengths.len()],
    };
    let side = |(axis, side): (usize, Option<isize>)| match side {
        None | Some(-1) => match lengths.get(axis) {
            Some(None) => raise!(
                Value,
                "the length of axis {axis} depends on the data; compute the array first"
            ),
            len => Ok(len.copied().flatten().unwrap_or(1).max(1)),
        },
        Some(side @ 0..) => Ok(side as usize),
        Some(side) => raise!(Value, "a chunk or a block cannot have a side of {side}"),
    };
    given.into_iter().enumerate().map(side).collect()
}

pub(super) fn storage(options: &Bound<'_, PyAny>) -> Result<StorageOptions> {
    let pairs = options.py().import("nthdim._mappings")?.call_method1("to_pairs", (options,))?;
    Ok(pairs.extract::<Vec<(String, String)>>()?.into_iter().collect())
}

pub(super) fn attributes_from_python(attributes: &Bound<'_, PyAny>) -> Result<Attributes> {
    let text =
        attributes.py().import("nthdim._mappings")?.call_method1("to_json", (attributes,))?;
    Ok(json::parse(text.extract::<&str>()?.as_bytes()).map_err(|error| error.within("attrs"))?)
}

pub(super) fn attributes_to_python(
    py: Python<'_>,
    attributes: Attributes,
) -> Result<Bound<'_, PyAny>> {
    Ok(py.import("json")?.call_method1("loads", (json::text(&attributes.into()),))?)
}
