//! HDF5, and NetCDF-4, which is HDF5 with named dimensions.

mod chunks;
mod dimensions;
mod filters;
mod links;
mod types;

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use hdf5_reader::error::Error as Hdf5Error;
use hdf5_reader::group::Group;
use hdf5_reader::messages::HdfMessage;
use hdf5_reader::messages::dataspace::DataspaceType;
use hdf5_reader::{Dataset, Datatype, Hdf5File, OpenOptions, StringPadding, StringSize};
use nthdim_core::{Error, Result, bail, error};

use self::links::{Link, Links};
use super::input::{Input, Pages, unwrapped};
use super::{Catalog, Entry, Labels, scale_in_float32, unsupported};
use crate::cf::attributes::FACTORS;
use crate::zarr::codec::damaged;
use crate::zarr::text::MOST_BYTES;

const SIGNATURE: &[u8] = b"\x89HDF\r\n\x1a\n";
/// NetCDF-4 puts this before the name of a variable that is named like a dimension but is not its
/// coordinate.
pub const NOT_A_COORDINATE: &str = "_nc4_non_coord_";
/// NetCDF-4 begins the attribute `NAME` of a dimension that has no coordinate with this.
pub const BARE_DIMENSION: &str = "This is a netCDF dimension but not a netCDF variable.";

pub struct Hdf5 {
    input: Arc<Input>,
    file: Hdf5File,
    /// The links of the groups that have been listed, by the address of each group.
    links: Mutex<HashMap<u64, Arc<Links>>>,
    /// The length of each unlimited dimension that has been looked up, by its address.
    lengths: Mutex<HashMap<u64, u64>>,
}

/// Whether it is HDF5. A block of the user's, such as MATLAB's, may come before the signature.
pub fn has_signature(pages: &Pages) -> Result<bool> {
    let doubling = std::iter::successors(Some(512u64), |start| start.checked_mul(2));
    for start in [0].into_iter().chain(doubling).take_while(|start| start + 8 <= pages.len()) {
        if pages.read(start, SIGNATURE.len())?[..] == *SIGNATURE {
            return Ok(true);
        }
    }
    Ok(false)
}

fn translated(error: Hdf5Error) -> Error {
    match error {
        Hdf5Error::Context { source, .. } => translated(*source),
        Hdf5Error::Io(cause) => unwrapped(cause),
        Hdf5Error::UnsupportedLayoutClass(3) => unsupported("a virtual dataset"),
        Hdf5Error::UnsupportedDatatypeClass(class) => {
            unsupported(format_args!("HDF5's class of data types {class}"))
        }
        Hdf5Error::GroupNotFound(_) | Hdf5Error::DatasetNotFound(_) => error!(NotFound, "{error}"),
        Hdf5Error::UnsupportedEncoding(what) => {
            unsupported(what.trim_end_matches(" is not supported"))
        }
        Hdf5Error::ResourceLimit(_) => error!(Value, "{error}"),
        error => damaged(error),
    }
}

/// `None` if there is no such object, or it is of the other kind.
fn found<T>(result: Result<T, Hdf5Error>) -> Result<Option<T>> {
    match result.map_err(translated) {
        Err(error) if error.kind() == nthdim_core::ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}

fn text_attribute(dataset: &Dataset, name: &str) -> Option<String> {
    dataset.attribute(name).ok()?.read_string().ok()
}

fn is_bare_dimension(dataset: &Dataset) -> bool {
    text_attribute(dataset, "NAME").is_some_and(|name| name.starts_with(BARE_DIMENSION))
}

impl Hdf5 {
    pub fn open(input: &Arc<Input>, pages: Pages) -> Result<Self> {
        // Without resolvers, no link and no external storage leads to another file.
        let options = OpenOptions::default()
            .with_chunk_cache_bytes(0)
            .with_chunk_cache_slots(1)
            .with_max_read_bytes(MOST_BYTES);
        let file =
            Hdf5File::from_storage_with_options(pages.storage, options).map_err(translated)?;
        input.range(0, file.superblock().eof_address)?;
        Ok(Self { input: input.clone(), file, links: Mutex::default(), lengths: Mutex::default() })
    }

    /// The groups from the root to the one at `path`.
    fn groups(&self, path: &str) -> Result<Option<Vec<Group>>> {
        let mut groups = vec![self.file.root_group().map_err(translated)?];
        for name in path.split('/').filter(|name| !name.is_empty()) {
            let Some(group) = found(groups[groups.len() - 1].group(name))? else { return Ok(None) };
            groups.push(group);
        }
        Ok(Some(groups))
    }

    /// The dataset that users know as `name`.
    fn dataset(group: &Group, name: &str) -> Result<Option<Dataset>> {
        match found(group.dataset(name))?.filter(|dataset| !is_bare_dimension(dataset)) {
            Some(dataset) => Ok(Some(dataset)),
            None => found(group.dataset(&format!("{NOT_A_COORDINATE}{name}"))),
        }
    }

    fn messages(&self, address: u64) -> Result<Arc<hdf5_reader::object_header::ObjectHeader>> {
        self.file.get_or_parse_header(address).map_err(translated)
    }

    fn variable(&self, groups: &[Group], dataset: &Dataset) -> Result<Entry> {
        let header = self.messages(dataset.address())?;
        for message in &header.messages {
            match message {
                HdfMessage::ExternalFiles(_) => {
                    return Err(unsupported("a dataset whose values lie in other files"));
                }
                HdfMessage::Dataspace(space) if space.dataspace_type == DataspaceType::Null => {
                    return Err(unsupported("a dataset without a shape"));
                }
                _ => {}
            }
        }
        let attributes = dataset.attributes();
        let (dims, shape) = self.axes(groups, dataset)?;
        let mut labels = Labels { dims, attrs: types::attributes(&attributes) };
        if let Some(kind) = types::text_kind(dataset.dtype()) {
            return Ok(Entry::Text(
                labels,
                dataset.shape().iter().map(|&len| len as usize).collect(),
                kind,
            ));
        }
        let numbers = self.numbers(dataset, &header.messages, &shape)?;
        let mut factors = attributes.iter().filter(|each| FACTORS.contains(&each.name.as_str()));
        if factors.all(|factor| matches!(factor.datatype, Datatype::FloatingPoint { size: 4, .. }))
        {
            scale_in_float32(&mut labels.attrs, numbers.meta.dtype);
        }
        Ok(Entry::array(labels, numbers))
    }
}

impl Catalog for Hdf5 {
    fn entry(&self, path: &str) -> Result<Option<Entry>> {
        let (above, name) = path.rsplit_once('/').unwrap_or(("", path));
        let Some(groups) = self.groups(above)? else { return Ok(None) };
        let parent = &groups[groups.len() - 1];
        let attrs = |group: &Group| Ok(types::attributes(&group.attributes().map_err(translated)?));
        if name.is_empty() {
            return attrs(parent).map(|attrs| Some(Entry::Group(attrs)));
        }
        if let Some(dataset) = Self::dataset(parent, name)? {
            return self.variable(&groups, &dataset).map(Some);
        }
        if let Some(group) = found(parent.group(name))? {
            return attrs(&group).map(|attrs| Some(Entry::Group(attrs)));
        }
        match self.links(parent.address())?.get(name) {
            Some(Link::External) => Err(unsupported("a link to another file")),
            Some(Link::Soft) => bail!(Value, "it is a link that leads nowhere"),
            // A dimension or a data type.
            Some(Link::Hard(_)) | None => Ok(None),
        }
    }

    fn members(&self, path: &str) -> Result<Vec<String>> {
        let Some(group) = self.groups(path)?.and_then(|mut groups| groups.pop()) else {
            return Ok(Vec::new());
        };
        let links = self.links(group.address())?;
        Ok(links.keys().map(|name| name.trim_start_matches(NOT_A_COORDINATE).into()).collect())
    }

    fn strings(&self, path: &str) -> Result<Vec<Vec<u8>>> {
        let (above, name) = path.rsplit_once('/').unwrap_or(("", path));
        let group = self.groups(above)?.and_then(|mut groups| groups.pop());
        let dataset = group.map(|group| Self::dataset(&group, name)).transpose()?.flatten();
        let dataset = dataset.ok_or_else(|| error!(NotFound, "it is gone"))?;
        if let Datatype::String { size: StringSize::Fixed(width @ 1..), padding, .. } =
            dataset.dtype()
        {
            let bytes = dataset.read_raw_bytes().map_err(translated)?;
            let unpadded = |string: &[u8]| match padding {
                StringPadding::SpacePad => string.trim_ascii_end().to_vec(),
                StringPadding::NullTerminate => {
                    string.iter().copied().take_while(|&byte| byte != 0).collect()
                }
                StringPadding::NullPad => string.to_vec(),
            };
            return Ok(bytes.chunks(*width as usize).map(unpadded).collect());
        }
        Ok(dataset
            .read_strings()
            .map_err(translated)?
            .into_iter()
            .map(String::into_bytes)
            .collect())
    }
}
