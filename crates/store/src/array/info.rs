//! A description of a stored array.

use std::fmt;

use nthdim_core::shape::Tuple;
use nthdim_core::{DType, Result, Shape};

use crate::Stored;
use crate::array::stored::Origin;
use crate::backend::place::BackendKind;
use crate::json::{self, Object};

/// How an array is stored. It prints as a table.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Info {
    /// Where it is.
    pub location: String,
    /// Such as `Zarr v3, folder`.
    pub format: String,
    /// The shape of the whole array.
    pub shape: Shape,
    /// The name of each axis, where it has one.
    pub dims: Vec<Option<String>>,
    /// The type of the values.
    pub dtype: DType,
    /// The type of the numbers in the store.
    pub storage_dtype: DType,
    /// The attributes that turn those numbers into values.
    pub packing: Object,
    /// The other attributes.
    pub attrs: Object,
    /// The shape of a chunk, if there are any.
    pub chunks: Option<Shape>,
    /// The shape of a block.
    pub blocks: Option<Shape>,
    /// The codecs of a block, in the order of encoding.
    pub codecs: Vec<String>,
    /// Whether damage to a block is detected.
    pub checksums: bool,
    /// The bytes that the chunks take up.
    pub stored_bytes: Option<u64>,
}

impl Stored {
    /// The shapes of a chunk and of a block of the whole array, if it has such.
    pub fn grid(&self) -> Result<Option<(Shape, Shape)>> {
        let reader = self.reader()?;
        Ok(match &self.origin {
            Origin::Zarr(handle) if handle.place.kind == BackendKind::Npy => None,
            Origin::Zarr(_) if reader.elements().is_some_and(|it| it.is_plain()) => None,
            Origin::Zarr(_) => {
                reader.state().map(|state| (state.meta.chunk.clone(), state.meta.block().into()))
            }
            Origin::Wrapped(source) => {
                source.block_shape().map(|block| (block[..].into(), block.into()))
            }
        })
    }

    /// Describes the whole array. This visits every chunk, to add up their sizes.
    pub fn info(&self) -> Result<Info> {
        let (chunks, blocks) = self.grid()?.unzip();
        let reader = self.whole().reader()?;
        let dtype = self.dtype();
        let mut info = Info {
            location: self.label().into(),
            format: "wrapped".into(),
            shape: reader.view().shape().into(),
            dims: reader.dims(),
            dtype,
            storage_dtype: dtype,
            packing: Object::new(),
            attrs: Object::new(),
            chunks,
            blocks,
            codecs: Vec::new(),
            checksums: false,
            stored_bytes: None,
        };
        let Some(zarr) = reader.zarr() else { return Ok(Info { attrs: reader.attrs(), ..info }) };
        let meta = &zarr.state.meta;
        let place = &zarr.handle.place;
        info.format = match place.kind {
            BackendKind::Npy => return Ok(Info { format: ".npy".into(), ..info }),
            BackendKind::Memory | BackendKind::Staging(_) => {
                format!("Zarr v{}, in memory", meta.version)
            }
            BackendKind::Folder => format!("Zarr v{}, folder", meta.version),
            BackendKind::Remote => format!("Zarr v{}, remote", meta.version),
            BackendKind::Zip => format!("Zarr v{}, single file", meta.version),
            BackendKind::File | BackendKind::Joined => {
                reader.elements().map(|it| it.format()).unwrap_or_default()
            }
        };
        (info.packing, info.attrs) = zarr.state.attributes();
        info.packing.shift_remove(crate::cf::SEEN_AS);
        if let Some(code) = info.packing.get_mut("_FillValue").filter(|code| code.is_string())
            && let Some(float) = crate::zarr::meta::dtype::attribute_float(code)
        {
            *code = crate::zarr::meta::Cell::from_float(DType::F64, float).to_json();
        }
        let describe = |(name, settings): (&str, Object)| match settings.get("cname") {
            Some(inner) => format!("{name} ({})", inner.as_str().unwrap_or_default()),
            None => name.to_owned(),
        };
        info.codecs = meta.codecs().iter().filter_map(json::named).map(describe).collect();
        (info.storage_dtype, info.checksums) = (meta.dtype, meta.chain.has_checksum());
        if let Some(elements) = &zarr.elements {
            info.codecs = elements.codecs().into();
            info.checksums = info.codecs.iter().any(|codec| codec == "fletcher32");
            info.stored_bytes = Some(place.with_label(|| elements.stored_bytes())?);
        } else {
            info.stored_bytes = place.with_label(|| zarr.chunks().footprint())?;
        }
        Ok(info)
    }
}

impl Info {
    /// The bytes that the values take in memory.
    pub fn bytes(&self) -> u128 {
        self.shape.iter().fold(self.dtype.size() as u128, |bytes, &len| bytes * len as u128)
    }
}

fn size(bytes: f64) -> String {
    let power = ((bytes.max(1.0).log10() / 3.0) as usize).min(6);
    let unit = ["B", "kB", "MB", "GB", "TB", "PB", "EB"][power];
    format!("{:.*} {unit}", power.min(1), bytes / 1e3f64.powi(power as i32))
}

impl fmt::Display for Info {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let list = |object: &Object| {
            let pairs =
                object.iter().map(|(name, value)| format!("{name} = {}", json::text(value)));
            pairs.collect::<Vec<_>>().join(&format!("\n{:12}", ""))
        };
        let sides = |sides: &Option<Shape>| sides.as_ref().map(|sides| Tuple(sides).to_string());
        let dims: Vec<_> = self.dims.iter().map(|name| name.as_deref().unwrap_or("?")).collect();
        let stored_as = (self.storage_dtype != self.dtype).then(|| self.storage_dtype.to_string());
        let rows = [
            ("format", Some(self.format.clone())),
            ("shape", Some(Tuple(&self.shape).to_string())),
            ("dims", self.dims.iter().any(Option::is_some).then(|| dims.join(", "))),
            ("dtype", Some(self.dtype.to_string())),
            ("stored as", stored_as),
            ("packing", Some(list(&self.packing))),
            ("chunks", sides(&self.chunks)),
            ("blocks", sides(&self.blocks)),
            ("codecs", Some(self.codecs.join(", "))),
            ("size", Some(size(self.bytes() as f64))),
            ("stored size", self.stored_bytes.map(|bytes| size(bytes as f64))),
            ("attributes", Some(list(&self.attrs))),
        ];
        write!(f, "{:12}{}", "array", self.location)?;
        for (name, text) in rows {
            if let Some(text) = text.filter(|text| !text.is_empty()) {
                write!(f, "\n{name:12}{text}")?;
            }
        }
        Ok(())
    }
}
