//! The metadata of Zarr arrays and groups.

pub mod dtype;
mod keys;
mod v2;

use nthdim_core::shape::{Tuple, checked_size};
use nthdim_core::{ByteOrder, DType, Result, Shape, bail};
use serde_json::{Value, json};

pub use self::dtype::Cell;
pub use self::keys::Keys;
use crate::backend::Snapshot;
use crate::json::{self, MAX_DOCUMENT, Object};
use crate::zarr::codec::{Chain, Sharding};

pub const V3: &str = "zarr.json";
pub const V2_ARRAY: &str = ".zarray";
pub const V2_GROUP: &str = ".zgroup";
pub const V2_ATTRIBUTES: &str = ".zattrs";
/// Holds a token that changes whenever the cells of an array move, so that views can tell.
pub const EPOCH: &str = "nthdim.json";
/// The field that says why a variable in a file of another format cannot be read.
pub const REFUSAL: &str = "nthdim_refusal";

const ARRAY_FIELDS: [&str; 11] = [
    "zarr_format",
    "node_type",
    "shape",
    "data_type",
    "chunk_grid",
    "chunk_key_encoding",
    "fill_value",
    "codecs",
    "attributes",
    "dimension_names",
    "storage_transformers",
];

/// Whether a key is that of a document which makes its folder an array or a group.
pub fn is_document(key: &str) -> bool {
    matches!(key.rsplit('/').next(), Some(V3 | V2_ARRAY | V2_GROUP))
}

pub fn read_bytes(snapshot: &dyn Snapshot, key: &str) -> Result<Option<Vec<u8>>> {
    let Some(blob) = snapshot.get(key)? else { return Ok(None) };
    if blob.len() > MAX_DOCUMENT {
        bail!(Value, "{key} is longer than the limit of {} MiB", MAX_DOCUMENT >> 20);
    }
    let mut bytes = vec![0; blob.len()];
    blob.read_into(0, &mut bytes).map_err(|error| error.within(key))?;
    Ok(Some(bytes))
}

/// The unparsed documents of an array or a group.
#[derive(Clone, PartialEq)]
pub struct Documents {
    /// [`V3`], [`V2_ARRAY`] or [`V2_GROUP`].
    pub name: &'static str,
    pub(super) main: Vec<u8>,
    v2_attributes: Option<Vec<u8>>,
}

impl Documents {
    pub fn read(snapshot: &dyn Snapshot, prefix: &str) -> Result<Option<Self>> {
        for name in [V3, V2_ARRAY, V2_GROUP] {
            if let Some(main) = read_bytes(snapshot, &format!("{prefix}{name}"))? {
                let v2_attributes = match name {
                    V3 => None,
                    _ => read_bytes(snapshot, &format!("{prefix}{V2_ATTRIBUTES}"))?,
                };
                return Ok(Some(Self { name, main, v2_attributes }));
            }
        }
        Ok(None)
    }

    pub fn parse(&self) -> Result<Node> {
        let parse = || {
            let document = json::parse(&self.main)?;
            let version = if self.name == V3 { 3 } else { 2 };
            json::field(&document, "zarr_format", |v| json::integer(v).filter(|&v| v == version))?;
            let is_array = match self.name {
                V3 => json::field(&document, "node_type", |kind| match kind.as_str()? {
                    "array" => Some(true),
                    "group" => Some(false),
                    _ => None,
                })?,
                name => name == V2_ARRAY,
            };
            let attributes = json::optional(&document, "attributes", |a| a.as_object().cloned())?;
            let attributes = attributes.unwrap_or_default();
            Ok(Node { document, attributes, version: version as u8, is_array })
        };
        let mut node = parse().map_err(|error: nthdim_core::Error| error.within(self.name))?;
        if let Some(bytes) = &self.v2_attributes {
            node.attributes = json::parse(bytes).map_err(|error| error.within(V2_ATTRIBUTES))?;
        }
        Ok(node)
    }
}

/// An array or a group, parsed only as far as to tell which.
pub struct Node {
    pub document: Object,
    pub attributes: Object,
    pub version: u8,
    pub is_array: bool,
}

impl Node {
    pub fn read(snapshot: &dyn Snapshot, prefix: &str) -> Result<Option<Self>> {
        Documents::read(snapshot, prefix)?.map(|documents| documents.parse()).transpose()
    }

    pub fn keys(&self) -> Result<Keys> {
        let rank = json::field(&self.document, "shape", |shape| shape.as_array())?.len();
        match self.version {
            2 => Keys::v2(&self.document, rank),
            _ => Keys::v3(&self.document, rank),
        }
    }
}

/// Everything that is needed to find and decode the elements of an array.
pub struct Meta {
    /// As Zarr v3, also for a v2 array.
    pub document: Object,
    pub version: u8,
    pub shape: Shape,
    pub dtype: DType,
    /// The order that users see. Only Zarr v2 makes that part of the dtype.
    pub byte_order: ByteOrder,
    pub chunk: Shape,
    pub keys: Keys,
    pub fill: Cell,
    pub sharding: Option<Sharding>,
    pub chain: Chain,
    pub dims: Vec<Option<String>>,
    pub attributes: Object,
}

impl Meta {
    pub fn new(node: Node) -> Result<Self> {
        if let Some(reason) = node.document.get(REFUSAL).and_then(Value::as_str) {
            bail!(Value, "{reason}");
        }
        let name = if node.version == 2 { V2_ARRAY } else { V3 };
        let parse = || match node.version {
            2 => {
                let (document, byte_order) = v2::to_v3(&node)?;
                Ok(Self { version: 2, byte_order, keys: node.keys()?, ..Self::from_v3(document)? })
            }
            _ => Self::from_v3(node.document),
        };
        parse().map_err(|error| error.within(name))
    }

    pub fn from_v3(document: Object) -> Result<Self> {
        for (name, value) in &document {
            let is_optional = value.get("must_understand").is_some_and(|must| must == false);
            if !ARRAY_FIELDS.contains(&name.as_str()) && !is_optional {
                bail!(Value, "the field {name:?} is not supported");
            }
        }
        let none = |list: &Value| list.as_array()?.is_empty().then_some(());
        json::optional(&document, "storage_transformers", none)?;
        let shape = json::field(&document, "shape", json::sizes)?;
        checked_size(&shape).map_err(|cause| nthdim_core::error!(Value, "{cause}"))?;
        let data_type = json::field(&document, "data_type", Some)?;
        let Some(dtype) = dtype::from_zarr(data_type) else {
            bail!(Type, "the data type {:.100} is not supported", json::text(data_type));
        };
        let fill = json::field(&document, "fill_value", |value| Cell::from_json(dtype, value))?;
        let chunk = match json::field(&document, "chunk_grid", json::named)? {
            ("regular", grid) => json::field(&grid, "chunk_shape", json::sizes)?,
            (name, _) => bail!(Value, "the chunk grid {name:?} is not supported"),
        };
        let fits =
            |(&side, &len): (&usize, &usize)| side <= isize::MAX as usize && (side > 0 || len == 0);
        if chunk.len() != shape.len() || !chunk.iter().zip(&shape).all(fits) {
            bail!(Value, "shape {} cannot have chunks of {}", Tuple(&shape), Tuple(&chunk));
        }
        let chunk: Shape = chunk.iter().map(|&side| side.max(1)).collect();
        let codecs = json::field(&document, "codecs", Value::as_array)?;
        let (sharding, chain) = match codecs.first().and_then(json::named) {
            Some(("sharding_indexed", settings)) if codecs.len() == 1 => {
                Sharding::parse(&settings, &chunk, fill)
                    .map(|(shards, chain)| (Some(shards), chain))?
            }
            _ => (None, Chain::parse(codecs, &chunk, fill)?),
        };
        let dims = json::optional(&document, "dimension_names", |names| {
            let name = |name: &Value| serde_json::from_value(name.clone()).ok();
            names.as_array().filter(|names| names.len() == shape.len())?.iter().map(name).collect()
        })?;
        let attributes = json::optional(&document, "attributes", |a| a.as_object().cloned())?;
        Ok(Self {
            version: 3,
            byte_order: ByteOrder::NATIVE,
            keys: Keys::v3(&document, shape.len())?,
            dims: dims.unwrap_or_else(|| vec![None; shape.len()]),
            attributes: attributes.unwrap_or_default(),
            document,
            shape,
            dtype,
            chunk,
            fill,
            sharding,
            chain,
        })
    }

    pub fn block(&self) -> &[usize] {
        self.chain.layout.shape()
    }

    /// The number of chunks along each axis.
    pub fn grid(&self) -> Shape {
        self.shape.iter().zip(&self.chunk).map(|(len, &side)| len.div_ceil(side)).collect()
    }

    /// The number of blocks along each axis of a chunk.
    pub fn block_grid(&self) -> Shape {
        self.chunk.iter().zip(self.block()).map(|(chunk, block)| chunk / block).collect()
    }

    /// The codecs of a block.
    pub fn codecs(&self) -> &[Value] {
        let mut codecs = &self.document["codecs"];
        if self.sharding.is_some() {
            codecs = &codecs[0]["configuration"]["codecs"];
        }
        codecs.as_array().map_or(&[], Vec::as_slice)
    }

    /// The same metadata with one field changed.
    pub fn with(&self, name: &str, value: Value) -> Result<Self> {
        let mut document = self.document.clone();
        document.insert(name.into(), value);
        Self::from_v3(document)
    }
}

/// The document of a new array, with no attributes or names of dimensions.
pub fn array_document(shape: &[usize], chunk: &[usize], fill: Cell, codecs: Vec<Value>) -> Object {
    json::object(json!({
        "zarr_format": 3,
        "node_type": "array",
        "shape": shape,
        "data_type": dtype::to_zarr(fill.dtype),
        "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": chunk}},
        "chunk_key_encoding": {"name": "default", "configuration": {"separator": "/"}},
        "fill_value": fill.to_json(),
        "codecs": codecs,
        "attributes": {},
    }))
}

/// The codecs that lay elements out in this byte order, in Fortran's order of axes or in C's.
pub fn layout_codecs(order: ByteOrder, rank: usize, is_fortran: bool) -> Vec<Value> {
    let reversed: Vec<usize> = (0..rank).rev().collect();
    let transpose = json!({"name": "transpose", "configuration": {"order": reversed}});
    let endian = if order == ByteOrder::Big { "big" } else { "little" };
    let bytes = json!({"name": "bytes", "configuration": {"endian": endian}});
    is_fortran.then_some(transpose).into_iter().chain([bytes]).collect()
}

/// Fails unless this version of Zarr is the one that is written.
pub fn check_writable(version: u8) -> Result<()> {
    if version == 2 {
        bail!(Permission, "Zarr v2 is read-only; save or convert it to make it writable");
    }
    Ok(())
}
