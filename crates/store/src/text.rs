//! Arrays of text, such as the names of seasons or stations along an axis.
//!
//! The engine has no dtype for them. They are labels, so they are read and written whole.

use nthdim_core::shape::{Tuple, checked_size};
use nthdim_core::{DType, Result, Shape, bail, error, parallel};
use serde_json::{Value, json};

use crate::codec::Chain;
use crate::json::{self, Object};
use crate::meta::{Cell, Node, V3};
use crate::selection::{ravel, unravel};
use crate::{Group, Mode};

const MOST_STRINGS: usize = 1 << 24;
const MOST_BYTES: usize = 256 << 20;

/// An array of strings.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Text {
    /// The length of each axis.
    pub shape: Vec<usize>,
    /// In row-major order.
    pub values: Vec<String>,
    /// The name of each axis, where it has one.
    pub dims: Vec<Option<String>>,
    /// Its attributes.
    pub attrs: Object,
}

/// How the strings of a chunk are laid out.
#[derive(Clone, Copy)]
enum Spelling {
    /// A count, and then each as a length and UTF-8.
    Counted,
    /// Each is this many bytes, padded with zeros.
    Bytes(usize),
    Utf32(usize),
}

impl Spelling {
    fn of_v2(dtype: &str, codecs: &[Value]) -> Option<Self> {
        let width = || dtype.get(2..)?.parse::<usize>().ok();
        match dtype.get(..2)? {
            "|S" => width().map(Self::Bytes),
            "<U" => width()?.checked_mul(4).map(Self::Utf32),
            "|O" => (codecs.first()?["name"] == "vlen-utf8").then_some(Self::Counted),
            _ => None,
        }
    }

    fn of_v3(data_type: &Value) -> Option<Self> {
        let (name, settings) = json::named(data_type)?;
        let width = || json::integer(settings.get("length_bytes")?)?.try_into().ok();
        match name {
            "string" => Some(Self::Counted),
            "null_terminated_bytes" => width().map(Self::Bytes),
            "fixed_length_utf32" => width().map(Self::Utf32),
            _ => None,
        }
    }

    fn read(self, mut bytes: &[u8], count: usize) -> Option<Vec<String>> {
        let utf8 = |bytes: &[u8]| String::from_utf8(bytes.into()).ok();
        let letter = |word: &[u8; 4]| char::from_u32(u32::from_le_bytes(*word));
        let length = |bytes: &mut &[u8]| {
            Some(u32::from_le_bytes(bytes.split_off(..4)?.try_into().ok()?) as usize)
        };
        if matches!(self, Self::Counted) && length(&mut bytes)? != count {
            return None;
        }
        let next = |_| {
            let padded: String = match self {
                Self::Counted => {
                    return length(&mut bytes).and_then(|n| utf8(bytes.split_off(..n)?));
                }
                Self::Bytes(width) => utf8(bytes.split_off(..width)?)?,
                Self::Utf32(width) => bytes
                    .split_off(..width)?
                    .as_chunks()
                    .0
                    .iter()
                    .map(letter)
                    .collect::<Option<_>>()?,
            };
            Some(padded.trim_end_matches('\0').into())
        };
        (0..count).map(next).collect()
    }
}

/// The spelling, the shape of a chunk, and the codecs from its bytes on.
fn layout(node: &Node) -> Result<(Spelling, Shape, Chain)> {
    let document = &node.document;
    let (spelling, chunk, mut codecs) = if node.version == 2 {
        let filters = json::optional(document, "filters", Value::as_array)?.into_iter().flatten();
        let codecs = filters.chain(json::optional(document, "compressor", Some)?);
        let codecs = codecs.map(|codec| json!({"name": codec.get("id"), "configuration": codec}));
        let (codecs, chunk) =
            (Vec::from_iter(codecs), json::field(document, "chunks", json::sizes)?);
        let is_row_major = chunk.len() < 2 || document.get("order").is_some_and(|o| o == "C");
        let dtype = document.get("dtype").and_then(Value::as_str).filter(|_| is_row_major);
        (dtype.and_then(|dtype| Spelling::of_v2(dtype, &codecs)), chunk, codecs)
    } else {
        let grid = json::field(document, "chunk_grid", json::named)?.1;
        let codecs = json::field(document, "codecs", Value::as_array)?.clone();
        let is_plain = codecs.first().and_then(json::named).is_some_and(|(name, settings)| {
            matches!(name, "bytes" | "vlen-utf8")
                && settings.get("endian").is_none_or(|e| e != "big")
        });
        let spelling = document.get("data_type").and_then(Spelling::of_v3).filter(|_| is_plain);
        (spelling, json::field(&grid, "chunk_shape", json::sizes)?, codecs)
    };
    let spelling = spelling.ok_or_else(|| error!(Type, "its data type is not supported"))?;
    let has_serialiser = node.version == 3 || matches!(spelling, Spelling::Counted);
    codecs.splice(..usize::from(has_serialiser), [json!("bytes")]);
    Ok((spelling, chunk, Chain::parse(&codecs, &[MOST_BYTES], Cell::zero(DType::U8))?))
}

fn count(shape: &[usize]) -> Result<usize> {
    match checked_size(shape)? {
        count @ ..=MOST_STRINGS => Ok(count),
        _ => bail!(Value, "text of shape {} is past the limit of {MOST_STRINGS}", Tuple(shape)),
    }
}

impl Group {
    /// Reads the member `name`, which is an array of text.
    pub fn text(&self, name: &str) -> Result<Text> {
        let place = self.place.member(name)?;
        place.blame(|| {
            let snapshot = place.store.snapshot(self.access.writable)?;
            let node = Node::read(&*snapshot, &place.prefix)?.filter(|node| node.is_array);
            let mut node = node.ok_or_else(|| error!(NotFound, "there is no array here"))?;
            let (spelling, chunk, chain) = layout(&node)?;
            let (shape, keys) = (json::field(&node.document, "shape", json::sizes)?, node.keys()?);
            if chunk.len() != shape.len() {
                bail!(Value, "shape {} cannot have chunks of {}", Tuple(&shape), Tuple(&chunk));
            }
            let grid = shape.iter().zip(&chunk).map(|(len, &side)| len.div_ceil(side.max(1)));
            let (grid, each) = (Shape::from_iter(grid), count(&chunk)?);
            // The fill value of bytes is in base64, and in practice empty.
            let fill = node.document.get("fill_value").and_then(Value::as_str).unwrap_or_default();
            if fill.len().saturating_mul(count(&shape)?) > MOST_BYTES {
                bail!(Value, "its fill value is too long");
            }
            let (mut values, mut total) = (vec![fill.to_owned(); count(&shape)?], 0);
            for corner in (0..count(&grid)?).map(|nth| unravel(nth, &grid)) {
                parallel::check_interrupt()?;
                let Some(blob) = snapshot.get(&keys.name(&place.prefix, &corner))? else {
                    continue;
                };
                let bytes = blob.with_all(|bytes| chain.decode_up_to_len(bytes))?;
                total += bytes.len();
                if total > MOST_BYTES {
                    bail!(Value, "it is past the limit of {} MiB for text", MOST_BYTES >> 20);
                }
                let strings = spelling.read(&bytes, each);
                let strings = strings.ok_or_else(|| error!(Io, "a chunk is damaged"))?;
                for (nth, string) in strings.into_iter().enumerate() {
                    let mut at = unravel(nth, &chunk);
                    (0..at.len()).for_each(|axis| at[axis] += corner[axis] * chunk[axis]);
                    if at.iter().zip(&shape).all(|(at, len)| at < len) {
                        values[ravel(&at, &shape)] = string;
                    }
                }
            }
            let dims = node.attributes.shift_remove("_ARRAY_DIMENSIONS");
            let dims = dims.or(node.document.remove("dimension_names"));
            let dims = dims.and_then(|dims| serde_json::from_value(dims).ok());
            let dims = dims.unwrap_or_else(|| vec![None; shape.len()]);
            Ok(Text { shape: shape.to_vec(), values, dims, attrs: node.attributes })
        })
    }

    /// Stores `text` as the member `name`, in Zarr's data type `string`.
    pub fn save_text(&self, name: &str, text: &Text, mode: Mode) -> Result<()> {
        let (place, transaction) = (self.place.member(name)?, self.transaction()?);
        let Text { shape, values, dims, attrs } = text;
        place.blame(|| {
            if count(shape)? != values.len() || dims.len() != shape.len() {
                bail!(Value, "its strings and dims do not match its shape {}", Tuple(shape));
            }
            let old = Node::read(transaction.state(), &place.prefix)?;
            if old.as_ref().is_some_and(|old| !old.is_array || mode != Mode::Replace) {
                bail!(Exists, "it exists already");
            }
            crate::create::make_way(&transaction, &place, old.as_ref())?;
            let chunk: Vec<_> = shape.iter().map(|&len| len.max(1)).collect();
            let document = json::object(json!({
                "zarr_format": 3,
                "node_type": "array",
                "shape": shape,
                "data_type": "string",
                "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": chunk}},
                "chunk_key_encoding": {"name": "default", "configuration": {"separator": "/"}},
                "fill_value": "",
                "codecs": [{"name": "vlen-utf8", "configuration": {}}],
                "attributes": attrs,
                "dimension_names": dims,
            }));
            transaction.put(&place.prefix, V3, json::checked_document(&document)?);
            let mut bytes = (values.len() as u32).to_le_bytes().to_vec();
            for value in values {
                bytes.extend((value.len() as u32).to_le_bytes().iter().chain(value.as_bytes()));
            }
            if bytes.len() > MOST_BYTES {
                bail!(Value, "it is past the limit of {} MiB for text", MOST_BYTES >> 20);
            }
            if !values.is_empty() {
                let key = format!("{}c{}", place.prefix, "/0".repeat(shape.len()));
                let staged = transaction.stage(&key, &[&bytes])?;
                transaction.apply(&place.prefix, [(key, Some(staged))]);
            }
            transaction.commit()
        })
    }
}
