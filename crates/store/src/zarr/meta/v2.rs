//! Zarr v2 arrays, described in the terms of v3.

use nthdim_core::{ByteOrder, Kind, NAT, Result, bail};
use serde_json::{Value, json};

use super::{Cell, Node, array_document, dtype, layout_codecs};
use crate::json::{self, Object};
use crate::zarr::codec::lenient_integer;

pub fn to_v3(node: &Node) -> Result<(Object, ByteOrder)> {
    let old = &node.document;
    let described = json::field(old, "dtype", Some)?;
    let Some((dtype, byte_order)) = described.as_str().and_then(dtype::from_numpy) else {
        bail!(Type, "the data type {:.100} is not supported", json::text(described));
    };
    let shape = json::field(old, "shape", json::sizes)?;
    let chunk = json::field(old, "chunks", json::sizes)?;
    let fill = json::optional(old, "fill_value", |value| Cell::from_json(dtype, value))?;
    let is_fortran = json::field(old, "order", |order| match order.as_str()? {
        "C" => Some(false),
        "F" => Some(true),
        _ => None,
    })?;
    let mut codecs = layout_codecs(byte_order, shape.len(), is_fortran);
    let filters = json::optional(old, "filters", Value::as_array)?.into_iter().flatten();
    for codec in filters.chain(json::optional(old, "compressor", Some)?) {
        let mut settings = codec.clone();
        // netCDF-C writes the size of the elements that it shuffles as 0, and means that of the dtype.
        if let Some(size) = settings.get_mut("elementsize")
            && lenient_integer(size) == Some(0)
        {
            *size = dtype.size().into();
        }
        codecs.push(json!({"name": codec.get("id"), "configuration": settings}));
    }
    let unset = dtype.time_unit().and_then(|_| Cell::from_integer(dtype, NAT.into()));
    let mut new =
        array_document(&shape, &chunk, fill.or(unset).unwrap_or(Cell::zero(dtype)), codecs);
    let separator = node.keys()?.separator();
    new["chunk_key_encoding"] = json!({"name": "v2", "configuration": {"separator": separator}});

    // This is how xarray names dimensions in v2, and there the fill value marks missing cells.
    let mut attributes = node.attributes.clone();
    if let Some(dims) = attributes.shift_remove("_ARRAY_DIMENSIONS") {
        new.insert("dimension_names".into(), dims);
        if let Some(fill) = fill.filter(|_| dtype.is_integer() || dtype.kind() == Kind::Float) {
            attributes.insert("_FillValue".into(), fill.to_fill_attribute());
        }
    }
    new["attributes"] = attributes.into();
    Ok((new, byte_order))
}
