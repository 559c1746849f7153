//! Arrays of text, such as the names of seasons or stations along an axis.
//!
//! The engine has no dtype for them. They are labels, so they are read and written whole.

mod layout;

use base64::prelude::{BASE64_STANDARD, Engine};
use nthdim_core::shape::{Tuple, checked_size};
use nthdim_core::{Result, Shape, bail, error, parallel};
use serde_json::{Value, json};

use self::layout::Layout;
use crate::json::{self, Object};
use crate::zarr::meta::{Node, V3};
use crate::zarr::selection::{ravel, unravel};
use crate::{Group, Mode};

const MOST_STRINGS: usize = 1 << 24;
pub const MOST_BYTES: usize = 256 << 20;

/// What the strings of a [`Text`] are.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum TextKind {
    /// They are in UTF-8.
    #[default]
    Unicode,
    /// They are bytes, in the encoding that the attribute `_Encoding` names or in none.
    Bytes {
        /// The least room that each is given.
        width: usize,
    },
}

/// An array of strings.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Text {
    /// The length of each axis.
    pub shape: Vec<usize>,
    /// In row-major order.
    pub values: Vec<Vec<u8>>,
    /// What those are.
    pub kind: TextKind,
    /// The name of each axis, where it has one.
    pub dims: Vec<Option<String>>,
    /// Its attributes.
    pub attrs: Object,
}

fn count(shape: &[usize]) -> Result<usize> {
    match checked_size(shape)? {
        count @ ..=MOST_STRINGS => Ok(count),
        _ => bail!(Value, "text of shape {} is past the limit of {MOST_STRINGS}", Tuple(shape)),
    }
}

fn check_bytes(bytes: usize) -> Result<()> {
    if bytes > MOST_BYTES {
        bail!(Value, "it is past the limit of {} MiB for text", MOST_BYTES >> 20);
    }
    Ok(())
}

impl Text {
    /// The same strings with the axes in this order.
    pub fn permuted(&self, order: &[usize]) -> Self {
        let shape = Vec::from_iter(order.iter().map(|&axis| self.shape[axis]));
        let string = |nth| {
            let mut at = vec![0; order.len()];
            for (&axis, position) in order.iter().zip(unravel(nth, &shape)) {
                at[axis] = position;
            }
            self.values[ravel(&at, &self.shape)].clone()
        };
        Self {
            values: (0..self.values.len()).map(string).collect(),
            dims: order.iter().map(|&axis| self.dims[axis].clone()).collect(),
            kind: self.kind,
            attrs: self.attrs.clone(),
            shape,
        }
    }

    /// Whether it holds single letters that spell words along the last axis, as NetCDF keeps text.
    pub fn is_spelled(&self) -> bool {
        self.kind == TextKind::Bytes { width: 1 } && self.values.iter().all(|each| each.len() <= 1)
    }

    /// The words, if it [is spelled](Text::is_spelled).
    pub fn joined(mut self) -> Self {
        if let Some(&letters @ 1..) = self.shape.last().filter(|_| self.is_spelled()) {
            self.values = self.values.chunks(letters).map(<[_]>::concat).collect();
            self.kind = TextKind::Bytes { width: letters };
            self.shape.pop();
            self.dims.pop();
        }
        self
    }

    /// Writes `part`, which has the same axes, from `start` on, and grows to hold it.
    pub fn write(&mut self, start: &[usize], part: &Self) -> Result<()> {
        let encoding = |text: &Self| {
            let name = text.attrs.get("_Encoding").and_then(Value::as_str).unwrap_or("utf-8");
            name.to_lowercase()
        };
        let (held, given) = (encoding(self), encoding(part));
        if held != given && !part.values.iter().all(|string| string.is_ascii()) {
            bail!(Value, "its text is in {held}, and this is in {given}");
        }
        let ends = start.iter().zip(&part.shape).map(|(start, len)| start + len);
        let shape = Vec::from_iter(ends.zip(&self.shape).map(|(end, &len)| end.max(len)));
        let mut values = vec![Vec::new(); count(&shape)?];
        for (text, start) in [(&*self, &vec![0; shape.len()][..]), (part, start)] {
            for (nth, string) in text.values.iter().enumerate() {
                let at = unravel(nth, &text.shape).into_iter().zip(start).map(|(i, by)| i + by);
                values[ravel(&Shape::from_iter(at), &shape)].clone_from(string);
            }
        }
        self.shape = shape;
        self.values = values;
        Ok(())
    }

    /// Its document in Zarr v3, and the bytes of its only chunk.
    pub(crate) fn stored(&self) -> Result<(Object, Vec<u8>)> {
        let Self { shape, dims, attrs, .. } = self;
        let (data_type, codec, bytes) = self.serialised()?;
        let chunk: Vec<_> = shape.iter().map(|&len| len.max(1)).collect();
        let document = json::object(json!({
            "zarr_format": 3,
            "node_type": "array",
            "shape": shape,
            "data_type": data_type,
            "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": chunk}},
            "chunk_key_encoding": {"name": "default", "configuration": {"separator": "/"}},
            "fill_value": "",
            "codecs": [codec],
            "attributes": attrs,
            "dimension_names": dims,
        }));
        Ok((document, bytes))
    }

    /// Its data type and codec in Zarr v3, and the bytes of its only chunk.
    fn serialised(&self) -> Result<(Value, Value, Vec<u8>)> {
        let mut bytes = Vec::new();
        if let TextKind::Bytes { width } = self.kind {
            let width = self.values.iter().map(Vec::len).fold(width.max(1), usize::max);
            check_bytes(width.saturating_mul(self.values.len()))?;
            for (nth, string) in self.values.iter().enumerate() {
                bytes.extend(string);
                bytes.resize((nth + 1) * width, 0);
            }
            let settings = json!({"length_bytes": width});
            let data_type = json!({"name": "null_terminated_bytes", "configuration": settings});
            return Ok((data_type, json!({"name": "bytes"}), bytes));
        }
        bytes.extend((self.values.len() as u32).to_le_bytes());
        for string in &self.values {
            str::from_utf8(string).map_err(|_| error!(Value, "a string is not in UTF-8"))?;
            bytes.extend((string.len() as u32).to_le_bytes().iter().chain(string));
        }
        check_bytes(bytes.len())?;
        Ok((json!("string"), json!({"name": "vlen-utf8", "configuration": {}}), bytes))
    }
}

fn fill_value(node: &Node, kind: TextKind) -> Vec<u8> {
    let fill = node.document.get("fill_value").and_then(Value::as_str).unwrap_or_default();
    match kind {
        TextKind::Unicode => fill.into(),
        TextKind::Bytes { .. } => BASE64_STANDARD.decode(fill).unwrap_or_default(),
    }
}

impl Group {
    /// Reads the member `name`, which is an array of text.
    pub fn text(&self, name: &str) -> Result<Text> {
        let place = self.place.member(name)?;
        place.with_label(|| {
            let snapshot = place.store.snapshot(self.access.writable)?;
            let node = Node::read(&*snapshot, &place.prefix)?.filter(|node| node.is_array);
            let mut node = node.ok_or_else(|| error!(NotFound, "there is no array here"))?;
            let Layout { spelling, chunk, is_fortran, chain } = Layout::new(&node)?;
            let axes = crate::array::group::axes(&node)?;
            let shape = Vec::from_iter(axes.iter().map(|axis| axis.len));
            if chunk.len() != shape.len() {
                bail!(Value, "shape {} cannot have chunks of {}", Tuple(&shape), Tuple(&chunk));
            }
            let grid = shape.iter().zip(&chunk).map(|(len, &side)| len.div_ceil(side.max(1)));
            let grid = Shape::from_iter(grid);
            let reversed = Shape::from_iter(chunk.iter().rev().copied());
            let within_chunk = |nth| match is_fortran {
                true => unravel(nth, &reversed).into_iter().rev().collect(),
                false => unravel(nth, &chunk),
            };
            let fill = fill_value(&node, spelling.kind());
            check_bytes(fill.len().saturating_mul(count(&shape)?))?;
            let mut values = vec![fill; count(&shape)?];
            let keys = node.keys()?;
            let mut total = 0;
            for corner in (0..count(&grid)?).map(|nth| unravel(nth, &grid)) {
                parallel::check_interrupt()?;
                let Some((_, blob)) = keys.find(&place.prefix, &corner, |key| snapshot.get(key))?
                else {
                    continue;
                };
                let bytes = blob.with_all(|bytes| chain.decode_up_to_len(bytes))?;
                total += bytes.len();
                check_bytes(total)?;
                let strings = spelling.read(&bytes, count(&chunk)?);
                let strings = strings.ok_or_else(|| error!(Io, "a chunk is damaged"))?;
                for (nth, string) in strings.into_iter().enumerate() {
                    let mut at = within_chunk(nth);
                    (0..at.len()).for_each(|axis| at[axis] += corner[axis] * chunk[axis]);
                    if at.iter().zip(&shape).all(|(at, len)| at < len) {
                        values[ravel(&at, &shape)] = string;
                    }
                }
            }
            node.attributes.shift_remove("_ARRAY_DIMENSIONS");
            let dims = axes.into_iter().map(|axis| axis.dim).collect();
            Ok(Text { shape, values, kind: spelling.kind(), dims, attrs: node.attributes })
        })
    }

    /// Stores `text` as the member `name`, in the data type `string` or `null_terminated_bytes`.
    pub fn save_text(&self, name: &str, text: &Text, mode: Mode) -> Result<()> {
        let place = self.place.member(name)?;
        let transaction = self.transaction()?;
        let Text { shape, values, dims, .. } = text;
        place.with_label(|| {
            if count(shape)? != values.len() || dims.len() != shape.len() {
                bail!(Value, "its strings and dims do not match its shape {}", Tuple(shape));
            }
            let old = Node::read(transaction.state(), &place.prefix)?;
            if old.as_ref().is_some_and(|old| !old.is_array || mode != Mode::Replace) {
                bail!(Exists, "it exists already");
            }
            crate::write::create::make_way(&transaction, &place, old.as_ref())?;
            let (document, bytes) = text.stored()?;
            transaction.put(&place.prefix, V3, json::checked_document(&document)?);
            if !values.is_empty() {
                let key = format!("{}c{}", place.prefix, "/0".repeat(shape.len()));
                let staged = transaction.stage(&key, &[&bytes])?;
                transaction.apply(&place.prefix, [(key, Some(staged))]);
            }
            transaction.commit()
        })
    }
}
