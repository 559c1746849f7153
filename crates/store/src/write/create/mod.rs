//! Making and removing arrays and groups.

mod blueprint;
mod group;
mod meaning;
mod site;

use std::path::Path;
use std::str::FromStr;

use nthdim_core::shape::Tuple;
use nthdim_core::{ByteOrder, DType, Dense, Error, ErrorKind, Result, bail, error};

use self::blueprint::Blueprint;
use self::group::group_document;
pub use self::group::{create_group, save_group, update_group};
use self::site::Site;
use crate::array::handle::{Handle, advance_epoch};
use crate::backend::place::{Kind, Place};
use crate::backend::{Snapshot, npy, sync_parent, unfinished};
use crate::json::{self, Object};
use crate::write::assign::Target;
use crate::write::feed::Feed;
use crate::zarr::consolidate;
use crate::zarr::meta::{self, Cell, EPOCH, Node, V2_ARRAY, V2_ATTRIBUTES, V3};
use crate::{Access, Compression, Stored, Transaction, Values, View};

/// What to do if an array is there already. Nothing else is ever replaced.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Mode {
    /// Fail (`"w-"`).
    #[default]
    New,
    /// Replace it (`"w"`).
    Replace,
    /// Open it, if it has the same dtype and rank (`"a"`).
    Reuse,
}

impl FromStr for Mode {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match text {
            "w-" => Ok(Self::New),
            "w" => Ok(Self::Replace),
            "a" => Ok(Self::Reuse),
            _ => bail!(Value, "the mode must be \"w-\", \"w\" or \"a\", not {text:?}"),
        }
    }
}

/// How a new array is stored. What is left out has a good default.
#[derive(Clone, Debug, Default)]
pub struct Settings {
    /// What to do if an array is there already.
    pub mode: Mode,
    /// The unit of storage.
    pub chunks: Option<Vec<usize>>,
    /// The unit of compression. It is adjusted to divide the chunk.
    pub blocks: Option<Vec<usize>>,
    /// How blocks are compressed.
    pub compression: Option<Compression>,
    /// The type that values are kept in.
    pub storage_dtype: Option<DType>,
    /// One zip file instead of a folder. A path that ends in `.zip` implies it.
    pub single_file: Option<bool>,
    /// The name of each axis.
    pub dims: Option<Vec<Option<String>>>,
    /// Its attributes. Those that scale or mask say that the values are packed already, unless a
    /// `storage_dtype` is given without a `packing`: then they are the packing.
    pub attrs: Option<Object>,
    /// The attributes by which the values are to be packed, such as `scale_factor`.
    pub packing: Option<Object>,
    /// What a cell reads as if it was never written. For saving, the default is NaN or NaT where
    /// the dtype has one.
    pub fill_value: Option<Dense>,
}

impl Settings {
    /// Whether any of them is about the shape or the meaning of one array.
    fn describes_an_array(&self) -> bool {
        self.chunks.is_some()
            || self.blocks.is_some()
            || self.storage_dtype.is_some()
            || self.dims.is_some()
            || self.attrs.is_some()
            || self.packing.is_some()
            || self.fill_value.is_some()
    }
}

/// What a new array holds.
#[derive(Clone, Copy)]
enum Contents<'a> {
    Filled { shape: &'a [usize], fill: Option<&'a Dense> },
    Values(Values<'a>),
}

/// Creates an array whose cells all read as `fill`, or zero. Without a path it is kept in memory.
pub fn create(
    path: Option<&Path>,
    shape: &[usize],
    dtype: (DType, ByteOrder),
    fill: Option<&Dense>,
    settings: &Settings,
) -> Result<Stored> {
    if let Some(fill) = fill.filter(|fill| fill.size() != 1) {
        bail!(Value, "the fill value must be one value, not shape {}", Tuple(fill.shape()));
    }
    make(path, dtype, Contents::Filled { shape, fill }, settings)
}

/// Stores `values`. If those are stored too, their dims, attributes and packing are kept.
pub fn save(path: Option<&Path>, values: Values<'_>, settings: &Settings) -> Result<Stored> {
    if settings.mode == Mode::Reuse {
        bail!(Value, "the mode must be \"w-\" or \"w\" for saving; use append to extend an array");
    }
    make(path, values.dtype(), Contents::Values(values), settings)
}

fn make(
    path: Option<&Path>,
    dtype: (DType, ByteOrder),
    contents: Contents<'_>,
    settings: &Settings,
) -> Result<Stored> {
    let Some(path) = path else { return make_zarr(&Place::in_memory(), dtype, contents, settings) };
    at_site(path, settings.mode, settings.single_file, |site| {
        let array = match site.place.kind {
            Kind::Npy => make_npy(&site, dtype, contents, settings)?,
            _ => make_zarr(&site.place, dtype, contents, settings)?,
        };
        match site.finish()? {
            Some(moved) => open_array(&moved, array.access()),
            None => Ok(array),
        }
    })
}

fn at_site<R>(
    path: &Path,
    mode: Mode,
    single_file: Option<bool>,
    make: impl Fn(Site) -> Result<R>,
) -> Result<R> {
    let attempt = || make(Site::prepare(path, mode, single_file)?);
    // Of two that create the same file at once, the loser finds it there when it tries again.
    let lost = |error: &Error| error.kind() == ErrorKind::Exists && mode != Mode::New;
    let made = attempt().or_else(|error| if lost(&error) { attempt() } else { Err(error) });
    made.map_err(|error| error.within(crate::label(path)))
}

fn open_array(place: &Place, access: Access) -> Result<Stored> {
    Handle::open(place.clone(), &*place.store.snapshot(true)?, access).map(Stored::from)
}

fn reuse(place: &Place, dtype: (DType, ByteOrder), contents: Contents<'_>) -> Result<Stored> {
    let Contents::Filled { shape, .. } = contents else { bail!(Exists, "it exists already") };
    let mut array = open_array(place, Access::WRITE)?;
    let rank = array.shape().len();
    let (found, raw) = (array.dtype(), open_array(place, Access::WRITE.raw())?);
    if found != dtype.0 && raw.dtype() == dtype.0 && array.attrs()?.len() < raw.attrs()?.len() {
        // It is asked for by the type of its numbers, as it was when it was created.
        array = if raw.attrs()?.contains_key(crate::cf::SEEN_AS) { array } else { raw };
    }
    if (array.dtype(), rank) != (dtype.0, shape.len()) {
        bail!(Value, "it holds {found} of rank {rank}, not {} of rank {}", dtype.0, shape.len());
    }
    if array.byte_order() != dtype.1 && dtype.0.size() > 1 {
        bail!(Value, "it holds {found} in the other byte order");
    }
    Ok(array)
}

fn make_zarr(
    place: &Place,
    dtype: (DType, ByteOrder),
    contents: Contents<'_>,
    settings: &Settings,
) -> Result<Stored> {
    let (outer, prefix) = (place.store.begin()?, &place.prefix);
    let old = Node::read(outer.state(), prefix)?;
    match (&old, settings.mode) {
        (Some(node), _) if !node.is_array => {
            bail!(Exists, "it is a group, which is never replaced")
        }
        (Some(_), Mode::New) => bail!(Exists, "it exists already"),
        (Some(node), Mode::Reuse) => {
            return meta::check_writable(node.version).and_then(|()| reuse(place, dtype, contents));
        }
        _ => {}
    }
    let (blueprint, feed) = match contents {
        Contents::Filled { shape, fill } => {
            (Blueprint::new(shape, dtype, fill, None, settings)?, None)
        }
        Contents::Values(values) => {
            let feed = values.open()?;
            (Blueprint::new(feed.shape(), dtype, None, Some(&feed), settings)?, Some(feed))
        }
    };
    let transaction = place.store.begin()?;
    make_way(&transaction, place, old.as_ref())?;
    let Blueprint { meta, encoding, access } = &blueprint;
    transaction.put(prefix, V3, json::checked_document(&meta.document)?);
    if old.is_some() {
        advance_epoch(&transaction, prefix);
    }
    if let Some(feed) = feed {
        Target { place, meta, encoding }.write(&transaction, &View::whole(&meta.shape), feed)?;
    }
    let handle = Handle::open(place.clone(), transaction.state(), *access)?;
    transaction.commit()?;
    outer.commit()?;
    Ok(handle.into())
}

fn make_npy(
    site: &Site,
    dtype: (DType, ByteOrder),
    contents: Contents<'_>,
    settings: &Settings,
) -> Result<Stored> {
    let (place, path) = (&site.place, &site.place.store.identity);
    let is_compressed = settings.compression.is_some_and(|kind| kind != Compression::None);
    if is_compressed || settings.describes_an_array() {
        bail!(
            Value,
            "a .npy file has no chunks, blocks, compression, storage dtype, packing, fill value, \
             dims or attributes"
        );
    }
    if !place.prefix.is_empty() || place.store.in_transaction() {
        bail!(
            Value,
            "a .npy file has no members, and cannot be replaced inside its own transaction"
        );
    }
    let _alone = match settings.mode {
        Mode::New if site.existed => bail!(Exists, "it exists already"),
        Mode::Reuse if site.existed => return reuse(place, dtype, contents),
        _ => crate::backend::lock::Lock::current(path)?,
    };
    let feed = match contents {
        Contents::Values(values) => values.open()?,
        Contents::Filled { shape, fill } => {
            let encoding = crate::cf::Encoding::raw(dtype.0, ByteOrder::NATIVE);
            let fill =
                fill.map_or_else(|| Cell::zero(dtype.0).to_dense(), |fill| encoding.encode(fill))?;
            Feed::Memory(fill).broadcast(shape)?
        }
    };
    let whole = View::whole(feed.shape());
    npy::write(path, site.existed, dtype, whole.shape(), |funnel, write| {
        feed.pour(&whole, funnel, write)
    })?;
    open_array(place, Access::WRITE)
}

/// The keys that make up the array at `prefix`, and whether there are others.
fn parts(snapshot: &dyn Snapshot, prefix: &str, array: &Node) -> Result<(Vec<String>, bool)> {
    let (chunks, mut keys) = (array.keys()?, snapshot.keys(prefix)?);
    let all = keys.len();
    keys.retain(|key| {
        let name = &key[prefix.len()..];
        [V3, V2_ARRAY, V2_ATTRIBUTES, EPOCH].contains(&name) || chunks.place(name).is_some()
    });
    let has_others = keys.len() < all;
    Ok((keys, has_others))
}

/// Deletes the `old` array at `place`, or sees that nothing is there, and makes the groups above it.
pub(crate) fn make_way(transaction: &Transaction, place: &Place, old: Option<&Node>) -> Result<()> {
    let (state, prefix) = (transaction.state(), &place.prefix);
    for group in consolidate::ancestors(prefix) {
        match Node::read(state, group)? {
            Some(node) if node.is_array => bail!(Value, "it lies inside an array"),
            Some(node) => meta::check_writable(node.version)?,
            // The root of a zip that wraps its contents in a folder is no group.
            None if group.is_empty() && !state.folders("")?.is_empty() => {}
            None => transaction.put(group, V3, group_document(group.is_empty())),
        }
    }
    match old {
        Some(array) => {
            transaction.apply(prefix, parts(state, prefix, array)?.0.into_iter().map(|k| (k, None)))
        }
        None if state.keys(prefix)?.is_empty() => {}
        None => bail!(Exists, "it holds files that are not an array or a group"),
    }
    Ok(())
}

/// Removes the array at `path`. Files in its folder that are not part of it stay.
pub fn remove(path: &Path) -> Result<()> {
    let removed = Place::find(path, true).and_then(|place| remove_place(&place));
    removed.map_err(|error| error.within(crate::label(path)))
}

fn array_at(snapshot: &dyn Snapshot, place: &Place) -> Result<Node> {
    let node = Node::read(snapshot, &place.prefix)?;
    match node {
        Some(node) if node.is_array => Ok(node),
        Some(_) => bail!(Value, "it is a group, not an array"),
        None if place.prefix.is_empty() => bail!(Value, "it is not an array"),
        None => Err(error!(NotFound, "there is no array here")),
    }
}

fn remove_place(place: &Place) -> Result<()> {
    #[cfg(feature = "object-store")]
    if let Some(remote) = place.store.snapshot(false)?.remote()
        && crate::backend::object::clear_unfinished(remote, &place.prefix)?
    {
        return Ok(());
    }
    // Looking first spares a folder that is no array even the writer's lock.
    array_at(&*place.store.snapshot(true)?, place)?;
    let (is_nested, root) = (place.store.in_transaction(), &place.store.identity);
    if is_nested && place.kind == Kind::Npy {
        bail!(Value, "a .npy file cannot be removed inside its own transaction");
    }
    let transaction = place.store.begin()?;
    let array = array_at(transaction.state(), place)?;
    let is_whole_store = place.prefix.is_empty() && !is_nested && place.kind != Kind::Remote;
    if is_whole_store && place.kind != Kind::Folder && !parts(transaction.state(), "", &array)?.1 {
        crate::backend::fault::step()?;
        std::fs::remove_file(root)?;
        return sync_parent(root).map_err(unfinished);
    }
    make_way(&transaction, place, Some(&array))?;
    transaction.commit()?;
    if is_whole_store && std::fs::remove_dir(root).is_ok() {
        sync_parent(root).map_err(unfinished)?;
    }
    Ok(())
}
