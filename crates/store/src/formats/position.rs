//! The attributes that place an image on the Earth or in the sky, by the positions of its pixels.

use serde_json::Value;

use crate::Subset;
use crate::json::{self, Object};

/// The tags of GeoTIFF, by the names that tifffile gives them.
pub const GEOREFERENCING: [&str; 6] =
    [SCALE, TIEPOINT, TRANSFORMATION, KEYS, "GeoDoubleParams", "GeoAsciiParams"];
const SCALE: &str = "ModelPixelScale";
const TIEPOINT: &str = "ModelTiepoint";
const TRANSFORMATION: &str = "ModelTransformation";
pub const KEYS: &str = "GeoKeyDirectory";
/// The key that says whether whole coordinates are the corners of pixels or, as 2, their centres.
const RASTER_TYPE: f64 = 1025.0;
/// How the keywords of a FITS world coordinate system begin. Each goes on with the number of an axis.
const WCS: [&str; 16] = [
    "CRPIX", "CRVAL", "CDELT", "CROTA", "CTYPE", "CUNIT", "CD", "PC", "PV", "PS", "LTV", "LTM",
    "A_", "B_", "AP_", "BP_",
];

/// The numbers in an attribute.
pub fn floats(attrs: &Object, name: &str) -> Option<Vec<f64>> {
    match attrs.get(name)? {
        Value::Array(items) => items.iter().map(json::float).collect(),
        one => json::float(one).map(|one| vec![one]),
    }
}

/// Where the pixel in a column and a row is: `x[0] * column + x[1] * row + x[2]`, and likewise `y`.
pub struct Affine {
    pub x: [f64; 3],
    pub y: [f64; 3],
}

impl Affine {
    fn of(attrs: &Object) -> Option<Self> {
        if let Some([a, b, _, c, d, e, _, f, ..]) = floats(attrs, TRANSFORMATION).as_deref() {
            return Some(Self { x: [*a, *b, *c], y: [*d, *e, *f] });
        }
        let (&[column, row, _, x, y, _], &[dx, dy, ..]) =
            (&floats(attrs, TIEPOINT)?[..], &floats(attrs, SCALE)?[..])
        else {
            return None;
        };
        Some(Self { x: [dx, 0.0, x - column * dx], y: [0.0, -dy, y + row * dy] })
    }

    /// Writes it as GDAL does: as a scale and a tiepoint if north is up, and otherwise as a matrix.
    pub fn put(&self, attrs: &mut Object) {
        let Self { x: [a, b, c], y: [d, e, f] } = *self;
        attrs.retain(|name, _| ![SCALE, TIEPOINT, TRANSFORMATION].contains(&name.as_str()));
        if b == 0.0 && d == 0.0 && a > 0.0 && e < 0.0 {
            attrs.insert(SCALE.into(), [a, -e, 0.0].into());
            attrs.insert(TIEPOINT.into(), [0.0, 0.0, 0.0, c, f, 0.0].into());
        } else {
            let rows = [[a, b, 0.0, c], [d, e, 0.0, f], [0.0; 4], [0.0, 0.0, 0.0, 1.0]];
            attrs.insert(TRANSFORMATION.into(), rows.as_flattened().into());
        }
    }
}

/// Makes the attributes of a whole array with these `dims` true of its `view`, or drops those that
/// cannot be.
pub fn follow_view(attrs: &mut Object, dims: &[Option<String>], view: &Subset) {
    let is_whole = view.origin.iter().all(|&start| start == 0)
        && view.axes == Subset::whole(&view.origin).axes;
    if is_whole {
        return;
    }
    if attrs.contains_key(TIEPOINT) || attrs.contains_key(TRANSFORMATION) {
        follow_on_earth(attrs, dims, view);
    }
    if attrs.contains_key("CRPIX1") {
        follow_in_sky(attrs, view);
    }
}

/// Drops the attributes that say where pixels are, for an array whose pixels have moved.
pub fn drop_position(attrs: &mut Object) {
    let is_of_an_axis = |name: &str, start: &&str| {
        name.strip_prefix(start)
            .is_some_and(|rest| rest == "ORDER" || rest.starts_with(|c: char| c.is_ascii_digit()))
    };
    attrs.retain(|name, _| {
        !GEOREFERENCING.contains(&name.as_str())
            && !WCS.iter().any(|start| is_of_an_axis(name, start))
    });
}

fn follow_on_earth(attrs: &mut Object, dims: &[Option<String>], view: &Subset) {
    let keys = floats(attrs, KEYS).unwrap_or_default();
    let counts_centres =
        keys.chunks_exact(4).skip(1).any(|key| key[0] == RASTER_TYPE && key[3] == 2.0);
    let centre = if counts_centres { 0.0 } else { 0.5 };
    // The place of the axis in the view, and the start and step that lead from its pixels to the old ones.
    let walk = |name: &str| {
        let axis = dims.iter().position(|dim| dim.as_deref() == Some(name))?;
        let place = view.axes.iter().position(|walk| walk.is_some_and(|walk| walk.0 == axis))?;
        let step = view.axes[place]?.1 as f64;
        Some((place, view.origin[axis] as f64 + centre * (1.0 - step), step))
    };
    let upright = walk("y").zip(walk("x")).filter(|(y, x)| y.0 < x.0);
    let Some(((_, top, row_step), (_, left, column_step))) = upright else {
        return drop_position(attrs);
    };
    if (top, left, row_step, column_step) == (0.0, 0.0, 1.0, 1.0) {
        return;
    }
    if let Some(Affine { x, y }) = Affine::of(attrs) {
        let moved = |[a, b, c]: [f64; 3]| [a * column_step, b * row_step, c + a * left + b * top];
        Affine { x: moved(x), y: moved(y) }.put(attrs);
    } else if let Some(mut points) = floats(attrs, TIEPOINT) {
        for point in points.chunks_exact_mut(6) {
            point[0] = (point[0] - left) / column_step;
            point[1] = (point[1] - top) / row_step;
        }
        attrs.insert(TIEPOINT.into(), points.into());
    }
}

fn follow_in_sky(attrs: &mut Object, view: &Subset) {
    // FITS numbers the axes from the last. Only leading ones may be dropped without renumbering.
    let rank = view.origin.len();
    let is_crop =
        view.axes.iter().rev().zip((0..rank).rev()).all(|(walk, axis)| *walk == Some((axis, 1)));
    if !is_crop || view.axes.len() < rank.min(2) {
        return drop_position(attrs);
    }
    for (number, &start) in (1..).zip(view.origin.iter().rev()).filter(|(_, start)| **start > 0) {
        let reference = format!("CRPIX{number}");
        // A letter after the number marks an alternative system.
        let is_reference =
            |name: &str| name.trim_end_matches(|c: char| c.is_ascii_uppercase()) == reference;
        for (_, value) in attrs.iter_mut().filter(|(name, _)| is_reference(name)) {
            *value = json::float(value)
                .map_or(Value::Null, |pixel| json::from_float(pixel - start as f64));
        }
    }
}
