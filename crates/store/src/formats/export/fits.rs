//! FITS: one uncompressed image, with the attributes as its header.

use std::fs::File;
use std::io::Write;

use nthdim_core::{ByteOrder, DType, Kind, Result, bail};
use serde_json::Value;

use super::image::Image;
use super::{FileFormat, bytes_of, in_order};
use crate::Subset;
use crate::formats::fits::{BLOCK, Header, INTEGERS};
use crate::formats::variable::Words;
use crate::json;

pub fn write(mut file: &File, mut image: Image) -> Result<()> {
    // Floats have no code for missing values but NaN, and `BZERO` cannot serve two purposes.
    let is_shifted = INTEGERS.iter().any(|integer| integer.2 == image.dtype);
    if image.dtype.kind() == Kind::Float || (is_shifted && image.scale.or(image.offset).is_some()) {
        image.unpack()?;
    }
    image.dtype = match image.dtype {
        DType::Bool => DType::U8,
        DType::F16 | DType::BF16 => DType::F32,
        dtype if dtype.kind() == Kind::Complex => bail!(Type, "a FITS image cannot hold {dtype}"),
        dtype => dtype,
    };
    let dtype = image.dtype;
    let bias = INTEGERS.iter().find(|integer| integer.2 == dtype).map(|integer| integer.3);
    file.write_all(&header(&image, bias).to_bytes())?;

    let chunk = FileFormat::Fits.chunks(image.shape(), dtype.size());
    let tiles = Vec::from_iter(Subset::whole(image.shape()).tiles(&chunk));
    let words = Words { order: ByteOrder::Big, is_biased: bias.is_some() };
    let convert = |number: usize| {
        let (corner, shape) = &tiles[number];
        let mut bytes = bytes_of(&image.read(corner, shape)?).to_vec();
        words.to_stored(dtype, &mut bytes);
        Ok(bytes)
    };
    in_order(tiles.len(), chunk.iter().product::<usize>() * dtype.size(), convert, |_, bytes| {
        Ok(file.write_all(&bytes)?)
    })?;
    Ok(file.set_len(file.metadata()?.len().next_multiple_of(BLOCK as u64))?)
}

/// `bias` is what `BZERO` must be for the image's dtype, if FITS lacks that.
fn header(image: &Image, bias: Option<i128>) -> Header {
    let integer = |number: i128| serde_json::Number::from_i128(number).map(Value::from);
    let bits = 8 * image.dtype.size() as i64;
    let mut header = Header::default();
    let mut put = |name: &str, value: Option<Value>| {
        header.0.extend(value.map(|value| (name.to_owned(), value)))
    };
    put("SIMPLE", Some(true.into()));
    put("BITPIX", Some(if image.dtype.kind() == Kind::Float { -bits } else { bits }.into()));
    put("NAXIS", Some(image.shape().len().into()));
    for (number, &len) in (1..).zip(image.shape().iter().rev()) {
        put(&format!("NAXIS{number}"), Some(len.into()));
    }
    put("BSCALE", image.scale.map(Value::from).or(bias.map(|_| 1.into())));
    put("BZERO", image.offset.map(Value::from).or(bias.and_then(integer)));
    put(
        "BLANK",
        image
            .code
            .as_ref()
            .and_then(json::integer)
            .and_then(|code| integer(code - bias.unwrap_or(0))),
    );
    header.extend(image.notes());
    header
}
