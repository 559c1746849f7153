//! A [`Catalog`], shown as a read-only Zarr store.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use nthdim_core::{Error, ErrorKind, Result, bail, error};
use serde_json::json;

use super::input::{Input, check_version};
use super::{Catalog, Elements, Entry, FileFormat, Labels, catalog_of, guarded, open_catalog};
use crate::backend::place::{BackendKind, Place};
use crate::backend::url::Url;
use crate::backend::{Backend, Blob, Snapshot, Writer, hold};
use crate::json::{self, Object};
use crate::zarr::meta::{REFUSAL, V3};
use crate::{StorageOptions, Text};

fn read_only() -> Error {
    error!(
        Permission,
        "NetCDF, HDF5, TIFF and FITS files are read-only; save or convert it to change it"
    )
}

/// The root of the file at `path`, if there is one and it is in a format that we read.
pub fn place_of_file(path: &Path, writable: bool) -> Result<Option<Place>> {
    let input = match Input::open(path) {
        // Without the right to list, a bucket denies what is absent.
        Err(error) if error.kind() == ErrorKind::Permission && Url::parse(path).is_some() => None,
        input => input?,
    };
    let Some(input) = input else { return Ok(None) };
    let Some(catalog) = catalog_of(&input)? else { return Ok(None) };
    if writable {
        return Err(read_only());
    }
    let label = crate::label(&input.path);
    let options = input.options().cloned();
    let shown = Shown::new(catalog, Some(input.clone()));
    let backend = Box::new(Files { shown: Mutex::new(shown), options });
    Ok(Some(Place::in_backend(backend, BackendKind::File, PathBuf::from(&label), label)))
}

/// The place that `url` names, if it leads into a file that has the extension of a format.
pub fn place_by_extension(url: Url<'_>, writable: bool) -> Result<Option<Place>> {
    let names = Vec::from_iter(url.path.split('/'));
    let Some(file) = names.iter().position(|name| FileFormat::is_read(Path::new(name))) else {
        return Ok(None);
    };
    let user = url.user.map(|user| format!("{user}@")).unwrap_or_default();
    let query = url.query.map(|query| format!("?{query}")).unwrap_or_default();
    let path = format!("{}://{user}{}/{}{query}", url.scheme, url.host, names[..=file].join("/"));
    let Some(root) = place_of_file(Path::new(&path), writable)? else { return Ok(None) };
    names[file + 1..].iter().try_fold(root, |place, name| place.member(name)).map(Some)
}

/// The root of a catalog that is joined from many files.
pub(super) fn place_of_joined(
    catalog: Arc<dyn Catalog>,
    label: String,
    options: Option<StorageOptions>,
) -> Place {
    let backend = Box::new(Files { shown: Mutex::new(Shown::new(catalog, None)), options });
    Place::in_backend(backend, BackendKind::Joined, format!("{:x}", crate::random()).into(), label)
}

struct Files {
    shown: Mutex<Arc<Shown>>,
    options: Option<StorageOptions>,
}

impl Backend for Files {
    fn read(&self) -> Result<Box<dyn Snapshot>> {
        let mut shown = hold(&self.shown).clone();
        if let Some(input) = &shown.input
            && check_version(&input.path, input.version).is_err()
        {
            let (input, catalog) = open_catalog(&input.path)?;
            shown = Shown::new(catalog, Some(input));
            *hold(&self.shown) = shown.clone();
        }
        Ok(Box::new(shown))
    }

    fn write(&self) -> Result<Box<dyn Writer>> {
        Err(read_only())
    }

    fn storage_options(&self) -> Option<&StorageOptions> {
        self.options.as_ref()
    }
}

/// One state of a catalog, with the entries that have been asked for.
struct Shown {
    catalog: Arc<dyn Catalog>,
    /// The file, if there is only one.
    input: Option<Arc<Input>>,
    nodes: Mutex<HashMap<String, Option<Arc<ShownNode>>>>,
}

struct ShownNode {
    entry: Entry,
    document: Blob,
}

impl Shown {
    fn new(catalog: Arc<dyn Catalog>, input: Option<Arc<Input>>) -> Arc<Self> {
        Arc::new(Self { catalog, input, nodes: Mutex::default() })
    }

    fn ask<R>(&self, question: impl FnOnce(&dyn Catalog) -> Result<R>) -> Result<R> {
        let _open = self.input.as_ref().map(|input| input.hold()).transpose()?;
        guarded(|| question(&*self.catalog))
    }

    fn node(&self, prefix: &str) -> Result<Option<Arc<ShownNode>>> {
        if let Some(node) = hold(&self.nodes).get(prefix) {
            return Ok(node.clone());
        }
        let entry = match self.ask(|catalog| catalog.entry(prefix.trim_end_matches('/'))) {
            // A variable that we do not read must not hide the others.
            Err(error) if error.kind() == ErrorKind::Value => {
                Some(Entry::Refused(error.to_string()))
            }
            entry => entry?,
        };
        let node = entry.map(|entry| {
            let document = json::document(&document_of(&entry)?).into();
            Ok::<_, Error>(Arc::new(ShownNode { entry, document }))
        });
        Ok(hold(&self.nodes).entry(prefix.into()).or_insert(node.transpose()?).clone())
    }

    /// The only chunk of the text that `key` is below, if it is below any.
    fn text_chunk(&self, key: &str) -> Result<Option<Blob>> {
        let Some(path) = key.trim_end_matches("/0").strip_suffix("/c") else { return Ok(None) };
        let node = self.node(&format!("{path}/"))?;
        let Some(Entry::Text(_, _, kind)) = node.as_ref().map(|node| &node.entry) else {
            return Ok(None);
        };
        let values = self.ask(|catalog| catalog.strings(path))?;
        Ok(Some(Text { values, kind: *kind, ..Text::default() }.stored()?.1.into()))
    }
}

fn document_of(entry: &Entry) -> Result<Object> {
    let (mut document, Labels { dims, attrs }) = match entry {
        Entry::Group(attrs) => {
            return Ok(json::object(
                json!({"zarr_format": 3, "node_type": "group", "attributes": attrs}),
            ));
        }
        Entry::Refused(reason) => {
            return Ok(json::object(
                json!({"zarr_format": 3, "node_type": "array", "shape": [], REFUSAL: reason}),
            ));
        }
        Entry::Array(labels, elements) => (elements.meta().document.clone(), labels),
        Entry::Text(labels, shape, kind) => {
            (Text { shape: shape.to_vec(), kind: *kind, ..Text::default() }.stored()?.0, labels)
        }
    };
    document.insert("attributes".into(), attrs.clone().into());
    if dims.iter().any(Option::is_some) || dims.is_empty() {
        document.insert("dimension_names".into(), dims.clone().into());
    } else {
        document.shift_remove("dimension_names");
    }
    Ok(document)
}

impl Snapshot for Arc<Shown> {
    fn get(&self, key: &str) -> Result<Option<Blob>> {
        match key.strip_suffix(V3) {
            Some(prefix) => Ok(self.node(prefix)?.map(|node| node.document.clone())),
            None => self.text_chunk(key),
        }
    }

    fn keys(&self, _: &str) -> Result<Vec<String>> {
        bail!(Value, "a file of this format has no keys to list")
    }

    fn folders(&self, prefix: &str) -> Result<BTreeSet<String>> {
        Ok(self.ask(|catalog| catalog.members(prefix.trim_end_matches('/')))?.into_iter().collect())
    }

    fn elements(&self, prefix: &str) -> Result<Option<Elements>> {
        Ok(self.node(prefix)?.and_then(|node| match &node.entry {
            Entry::Array(_, elements) => Some(elements.clone()),
            Entry::Group(_) | Entry::Text(..) | Entry::Refused(_) => None,
        }))
    }
}
