//! The tags of a page that users see as attributes.

use nthdim_core::{DType, Kind};
use serde_json::Value;
use tiff_reader::{Ifd, TagValue};

use crate::json::{self, Object};

/// GDAL's items of metadata, in XML.
pub const GDAL_METADATA: u16 = 42112;
/// The number that stands for a missing value, as text.
pub const GDAL_NODATA: u16 = 42113;

/// The type that a tag is written in.
#[derive(Clone, Copy)]
pub enum TagKind {
    Ascii,
    Short,
    Rational,
    Double,
}

/// The number, the name and the type of each tag that is an attribute.
pub const KEPT_TAGS: [(u16, &str, TagKind); 18] = [
    (269, "DocumentName", TagKind::Ascii),
    (270, "ImageDescription", TagKind::Ascii),
    (271, "Make", TagKind::Ascii),
    (272, "Model", TagKind::Ascii),
    (282, "XResolution", TagKind::Rational),
    (283, "YResolution", TagKind::Rational),
    (296, "ResolutionUnit", TagKind::Short),
    (305, "Software", TagKind::Ascii),
    (306, "DateTime", TagKind::Ascii),
    (315, "Artist", TagKind::Ascii),
    (33432, "Copyright", TagKind::Ascii),
    (33550, "ModelPixelScale", TagKind::Double),
    (33922, "ModelTiepoint", TagKind::Double),
    (34264, "ModelTransformation", TagKind::Double),
    (34735, "GeoKeyDirectory", TagKind::Short),
    (34736, "GeoDoubleParams", TagKind::Double),
    (34737, "GeoAsciiParams", TagKind::Ascii),
    (50844, "RPCCoefficient", TagKind::Double),
];

fn value_of(value: &TagValue) -> Option<Value> {
    let mut items: Vec<Value> = match value {
        TagValue::Ascii(text) => vec![text.trim_end_matches('\0').into()],
        TagValue::Rational(pairs) => {
            pairs.iter().map(|&[a, b]| json::from_float(f64::from(a) / f64::from(b))).collect()
        }
        TagValue::Double(floats) => floats.iter().copied().map(json::from_float).collect(),
        integers => integers.as_u64_vec()?.into_iter().map(Value::from).collect(),
    };
    Some(if items.len() == 1 { items.remove(0) } else { items.into() })
}

/// The attributes of a series of `dtype`, whose first page is `ifd` and has so many samples.
pub fn attributes(ifd: &Ifd, dtype: DType, samples: usize) -> Object {
    let text = |code| ifd.tag(code)?.value.as_str();
    let kept = KEPT_TAGS
        .iter()
        .filter_map(|&(code, name, _)| Some((name.to_owned(), value_of(&ifd.tag(code)?.value)?)));
    let mut attrs = Object::from_iter(kept);
    // tifffile's note of the shape would be false of any view or result.
    if text(270).is_some_and(|description| {
        description.starts_with('{') && description.contains("\"shape\":")
    }) {
        attrs.shift_remove("ImageDescription");
    }
    if let Some(metadata) = text(GDAL_METADATA) {
        add_gdal_items(&mut attrs, metadata, samples);
    }
    if let Some(code) = text(GDAL_NODATA).map(|code| code.trim_matches(['\0', ' '])) {
        let integer = code
            .parse::<i128>()
            .ok()
            .and_then(serde_json::Number::from_i128)
            .filter(|_| dtype.kind() != Kind::Float);
        let code = integer.map(Value::from).or_else(|| code.parse().ok().map(json::from_float));
        attrs.extend(code.map(|code| ("_FillValue".to_owned(), code)));
    }
    attrs
}

/// Adds the items of the whole dataset, and the scale, offset and unit if all bands agree on them.
fn add_gdal_items(attrs: &mut Object, metadata: &str, samples: usize) {
    let Ok(document) = roxmltree::Document::parse(metadata.trim_end_matches('\0')) else { return };
    let items =
        Vec::from_iter(document.root_element().children().filter(|item| item.has_tag_name("Item")));
    for item in
        items.iter().filter(|item| !item.has_attribute("sample") && !item.has_attribute("domain"))
    {
        // GDAL's copies of a NetCDF file's packing are notes: it applies only those of the bands.
        if let Some(name) =
            item.attribute("name").filter(|name| !crate::cf::attributes::PACKING.contains(name))
        {
            attrs.insert(name.into(), unescaped(item.text().unwrap_or_default()).into());
        }
    }
    for (role, name, neutral) in [("scale", "scale_factor", 1.0), ("offset", "add_offset", 0.0)] {
        let of_bands = items.iter().filter(|item| item.attribute("role") == Some(role));
        let factors = Vec::from_iter(of_bands.filter_map(|item| item.text()?.parse::<f64>().ok()));
        match factors.first() {
            None => {}
            Some(first)
                if factors.len() < samples || factors.iter().any(|factor| factor != first) =>
            {
                attrs.insert(
                    format!("band_{role}s"),
                    factors.into_iter().map(json::from_float).collect(),
                );
            }
            Some(&first) => {
                attrs.extend((first != neutral).then(|| (name.to_owned(), json::from_float(first))))
            }
        }
    }
    // Applying one half of a packing would give values in no units at all.
    if attrs.contains_key("band_scales") || attrs.contains_key("band_offsets") {
        for (name, kept_as) in [("scale_factor", "band_scales"), ("add_offset", "band_offsets")] {
            if let Some(factor) = attrs.shift_remove(name) {
                attrs.insert(kept_as.into(), vec![factor; samples].into());
            }
        }
    }
}

/// GDAL escapes the text of an item once more than XML asks for.
fn unescaped(text: &str) -> String {
    text.replace("&lt;", "<").replace("&gt;", ">").replace("&quot;", "\"").replace("&amp;", "&")
}
