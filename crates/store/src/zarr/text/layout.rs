//! How the strings of a chunk are laid out.

use nthdim_core::{DType, Result, Shape, error};
use serde_json::{Value, json};

use super::{MOST_BYTES, TextKind};
use crate::json;
use crate::zarr::codec::Chain;
use crate::zarr::meta::{Cell, Node};

#[derive(Clone, Copy)]
pub enum Spelling {
    /// A count, and then each string as its length and its bytes.
    Counted(TextKind),
    /// Each is this many bytes, padded with zeros.
    Bytes(usize),
    /// The same, with four bytes for each letter.
    Utf32 { width: usize, is_big_endian: bool },
}

impl Spelling {
    fn of_v2(dtype: &str, codecs: &[Value]) -> Option<Self> {
        let width = || dtype.get(2..)?.parse::<usize>().ok();
        match dtype.get(1..2)? {
            "S" => width().map(Self::Bytes),
            "U" => {
                let is_big_endian = dtype.starts_with('>');
                Some(Self::Utf32 { width: width()?.checked_mul(4)?, is_big_endian })
            }
            "O" => Self::counted(codecs.first()?["name"].as_str()?),
            _ => None,
        }
    }

    fn of_v3(data_type: &Value, serialiser: &Value) -> Option<Self> {
        let (name, settings) = json::named(data_type)?;
        let (codec, codec_settings) = json::named(serialiser)?;
        let width = || json::integer(settings.get("length_bytes")?)?.try_into().ok();
        match (name, codec) {
            ("string" | "bytes" | "variable_length_bytes", _) => Self::counted(codec),
            ("null_terminated_bytes", "bytes") => width().map(Self::Bytes),
            ("fixed_length_utf32", "bytes") => {
                let is_big_endian = codec_settings.get("endian").is_some_and(|end| end == "big");
                Some(Self::Utf32 { width: width()?, is_big_endian })
            }
            _ => None,
        }
    }

    fn counted(codec: &str) -> Option<Self> {
        match codec {
            "vlen-utf8" => Some(Self::Counted(TextKind::Unicode)),
            "vlen-bytes" => Some(Self::Counted(TextKind::Bytes { width: 1 })),
            _ => None,
        }
    }

    pub fn kind(self) -> TextKind {
        match self {
            Self::Counted(kind) => kind,
            Self::Bytes(width) => TextKind::Bytes { width },
            Self::Utf32 { .. } => TextKind::Unicode,
        }
    }

    /// The `count` strings in a chunk, unless it is damaged.
    pub fn read(self, mut bytes: &[u8], count: usize) -> Option<Vec<Vec<u8>>> {
        let length = |bytes: &mut &[u8]| {
            Some(u32::from_le_bytes(bytes.split_off(..4)?.try_into().ok()?) as usize)
        };
        if matches!(self, Self::Counted(_)) && length(&mut bytes)? != count {
            return None;
        }
        let next = |_| match self {
            Self::Counted(kind) => {
                let len = length(&mut bytes)?;
                let string = bytes.split_off(..len)?;
                (kind != TextKind::Unicode || str::from_utf8(string).is_ok()).then(|| string.into())
            }
            Self::Bytes(width) => Some(unpadded(bytes.split_off(..width)?.into())),
            Self::Utf32 { width, is_big_endian } => {
                let number = if is_big_endian { u32::from_be_bytes } else { u32::from_le_bytes };
                let words = bytes.split_off(..width)?.as_chunks().0.iter();
                let string: Option<String> = words.map(|&w| char::from_u32(number(w))).collect();
                Some(unpadded(string?.into()))
            }
        };
        (0..count).map(next).collect()
    }
}

fn unpadded(mut string: Vec<u8>) -> Vec<u8> {
    while string.pop_if(|byte| *byte == 0).is_some() {}
    string
}

pub struct Layout {
    pub spelling: Spelling,
    pub chunk: Shape,
    /// Whether the first axis varies fastest within a chunk.
    pub is_fortran: bool,
    /// The codecs from a chunk's bytes on.
    pub chain: Chain,
}

impl Layout {
    pub fn new(node: &Node) -> Result<Self> {
        let document = &node.document;
        let (spelling, chunk, mut codecs);
        if node.version == 2 {
            let filters =
                json::optional(document, "filters", Value::as_array)?.into_iter().flatten();
            let all = filters.chain(json::optional(document, "compressor", Some)?);
            codecs = Vec::from_iter(all.map(|c| json!({"name": c.get("id"), "configuration": c})));
            chunk = json::field(document, "chunks", json::sizes)?;
            let dtype = document.get("dtype").and_then(Value::as_str);
            spelling = dtype.and_then(|dtype| Spelling::of_v2(dtype, &codecs));
        } else {
            let (_, grid) = json::field(document, "chunk_grid", json::named)?;
            codecs = json::field(document, "codecs", Value::as_array)?.clone();
            chunk = json::field(&grid, "chunk_shape", json::sizes)?;
            let described = document.get("data_type").zip(codecs.first());
            spelling = described.and_then(|(data_type, first)| Spelling::of_v3(data_type, first));
        }
        let spelling = spelling.ok_or_else(|| error!(Type, "its data type is not supported"))?;
        let has_serialiser = node.version == 3 || matches!(spelling, Spelling::Counted(_));
        codecs.splice(..usize::from(has_serialiser), [json!("bytes")]);
        Ok(Self {
            spelling,
            chunk,
            is_fortran: document.get("order").is_some_and(|order| order == "F"),
            chain: Chain::parse(&codecs, &[MOST_BYTES], Cell::zero(DType::U8))?,
        })
    }
}
