//! Making an array: locking its place, defining it, writing it and committing it.

use std::path::Path;

use nthdim_core::shape::Tuple;
use nthdim_core::{ByteOrder, DType, Dense, Result, Shape, bail};

use super::definition::{self, Definition};
use super::location::{Location, retrying};
use super::remove::make_way;
use super::{Mode, Settings};
use crate::array::handle::{Handle, advance_epoch};
use crate::backend::lock::Lock;
use crate::backend::npy::NewNpy;
use crate::backend::place::{BackendKind, Place};
use crate::cf::{Encoding, SEEN_AS};
use crate::write::target::Target;
use crate::zarr::meta::{self, Cell, Node, V3};
use crate::{
    Access, ArrayWriter, Compression, FileFormat, Group, Reader, Stored, Subset, Transaction, json,
};

/// Where a new array goes.
#[derive(Clone, Copy)]
pub enum Destination<'a> {
    /// A store of its own in memory.
    Memory,
    /// A path or a URL.
    Path(&'a Path),
    /// The member of a group that has this name.
    Member(&'a Group, &'a str),
}

impl Destination<'_> {
    /// Runs `make`, which makes a [`NewArray`] here, and names the destination in its errors. It runs a
    /// second time if another process has made the same file meanwhile and `mode` allows for that.
    pub fn attempt<R>(self, mode: Mode, make: impl Fn() -> Result<R>) -> Result<R> {
        match self {
            Self::Memory => make(),
            Self::Path(path) => retrying(path, mode, make),
            Self::Member(_, name) => make().map_err(|error| error.within(name)),
        }
    }

    /// Stores values that are in memory.
    pub(crate) fn save(self, values: &Dense, settings: &Settings) -> Result<Stored> {
        self.attempt(settings.mode, || {
            let array = NewArray::begin(self, settings)?.define(values.into(), None)?;
            array.writer()?.write_all(values)?;
            array.commit()
        })
    }
}

/// What is known of the values of a new array before they are written.
#[derive(Clone, Copy)]
pub struct Incoming<'a> {
    /// The length of each axis.
    pub shape: &'a [usize],
    /// Their type.
    pub dtype: DType,
    /// The byte order in which the array is to read.
    pub byte_order: ByteOrder,
    /// The stored array that they are a copy of, whose dims, attributes and packing are kept.
    pub original: Option<&'a Reader>,
}

impl<'a> From<&'a Dense> for Incoming<'a> {
    fn from(values: &'a Dense) -> Self {
        let byte_order = values.byte_order();
        Self { shape: values.shape(), dtype: values.dtype(), byte_order, original: None }
    }
}

/// The place of a new array, locked against other writers.
///
/// Open what is to be saved only after this has begun, for the reason that [`Edit`](crate::Edit) gives.
pub struct NewArray<'a> {
    settings: &'a Settings,
    place: Place,
    lock: PlaceLock,
    /// `None` in memory and in a group that is open.
    location: Option<Location>,
}

enum PlaceLock {
    Zarr { transaction: Transaction, old: Option<Box<Node>> },
    Npy { _lock: Option<Lock>, exists: bool },
}

/// A new array that is ready for its values. Dropping it leaves things as they were.
#[must_use = "nothing is saved unless `commit` is called"]
pub struct DefinedArray<'a> {
    /// It is declared first so that it is dropped while the lock is still held.
    draft: ArrayDraft,
    new: NewArray<'a>,
}

enum ArrayDraft {
    /// The transaction is nested in the lock's, so readers that were opened before it do not see it.
    Zarr {
        transaction: Transaction,
        definition: Box<Definition>,
    },
    Npy {
        file: NewNpy,
        replaces: bool,
    },
}

impl<'a> NewArray<'a> {
    /// Waits to become the only writer at `destination`.
    pub fn begin(destination: Destination<'_>, settings: &'a Settings) -> Result<Self> {
        let (place, location) = match destination {
            Destination::Memory => (Place::in_memory(), None),
            Destination::Path(path) => {
                let location = Location::prepare(path, settings.mode, settings.single_file)?;
                (location.place.clone(), Some(location))
            }
            Destination::Member(group, name) => {
                group.access.check_writable()?;
                (group.place.member(name)?, None)
            }
        };
        let lock = match &location {
            Some(location) if place.kind == BackendKind::Npy => lock_npy(location, settings)?,
            _ => lock_zarr(&place)?,
        };
        place.note_edit();
        let new = Self { settings, place, lock, location };
        if settings.mode == Mode::New && new.exists() {
            bail!(Exists, "it exists already");
        }
        Ok(new)
    }

    fn exists(&self) -> bool {
        match &self.lock {
            PlaceLock::Zarr { old, .. } => old.is_some(),
            PlaceLock::Npy { exists, .. } => *exists,
        }
    }

    /// The chunks that it would get, unless the settings, the original or the format fix them.
    pub fn default_chunks(&self, incoming: Incoming<'_>) -> Result<Option<Shape>> {
        match (&self.lock, self.place.kind) {
            (_, BackendKind::Staging(FileFormat::NetCdf)) if self.settings.chunks.is_none() => {
                Ok(Some(definition::chunks_in(FileFormat::NetCdf, incoming, self.settings)))
            }
            (_, BackendKind::Staging(_)) | (PlaceLock::Npy { .. }, _) => Ok(None),
            (PlaceLock::Zarr { .. }, _) => definition::default_chunks(incoming, self.settings),
        }
    }

    /// Defines the array that will hold `incoming`. Any `chunks` take the place of the
    /// [default ones](Self::default_chunks).
    pub fn define(
        mut self,
        incoming: Incoming<'_>,
        chunks: Option<&[usize]>,
    ) -> Result<DefinedArray<'a>> {
        if self.settings.mode == Mode::Reuse && self.exists() {
            bail!(Exists, "it exists already");
        }
        let mut settings = self.settings.clone();
        if let BackendKind::Staging(format) = self.place.kind {
            settings = definition::for_file(format, incoming, chunks, settings);
            if let Some(export) =
                self.location.as_mut().and_then(|location| location.export.as_mut())
            {
                export.describe(incoming, &settings);
            }
        }
        self.draft(incoming, || Definition::for_values(incoming, chunks, &settings))
    }

    fn draft(
        self,
        incoming: Incoming<'_>,
        define: impl FnOnce() -> Result<Definition>,
    ) -> Result<DefinedArray<'a>> {
        let place = &self.place;
        let draft = match &self.lock {
            PlaceLock::Zarr { old, .. } => {
                let definition = Box::new(define()?);
                let transaction = place.store.begin()?;
                make_way(&transaction, place, old.as_deref())?;
                let document = json::checked_document(&definition.meta.document)?;
                transaction.put(&place.prefix, V3, document);
                if old.is_some() {
                    advance_epoch(&transaction, &place.prefix);
                }
                ArrayDraft::Zarr { transaction, definition }
            }
            PlaceLock::Npy { exists, .. } => {
                let Incoming { shape, dtype, byte_order, .. } = incoming;
                let file = NewNpy::create(&place.store.identity, dtype, byte_order, shape)?;
                ArrayDraft::Npy { file, replaces: *exists }
            }
        };
        Ok(DefinedArray { draft, new: self })
    }

    /// Opens the array that is there, if it has the dtype and the rank that are `wanted`.
    fn reuse(self, wanted: Incoming<'_>) -> Result<Stored> {
        if let PlaceLock::Zarr { old: Some(node), .. } = &self.lock {
            meta::check_writable(node.version)?;
        }
        let mut array = open_array(&self.place, Access::WRITE)?;
        let raw = open_array(&self.place, Access::WRITE.raw())?;
        let found = array.dtype();
        let rank = array.shape().len();
        let Incoming { dtype, shape, .. } = wanted;
        if found != dtype && raw.dtype() == dtype && array.attrs()?.len() < raw.attrs()?.len() {
            // It is asked for by the type of its numbers, as it was when it was created.
            array = if raw.attrs()?.contains_key(SEEN_AS) { array } else { raw };
        }
        if array.dtype() != dtype || rank != shape.len() {
            bail!(Value, "it holds {found} of rank {rank}, not {dtype} of rank {}", shape.len());
        }
        if array.byte_order() != wanted.byte_order && dtype.size() > 1 {
            bail!(Value, "it holds {found} in the other byte order");
        }
        Ok(array)
    }
}

impl DefinedArray<'_> {
    /// The writer for all its values.
    pub fn writer(&self) -> Result<ArrayWriter<'_>> {
        match &self.draft {
            ArrayDraft::Zarr { transaction, definition } => {
                let Definition { meta, encoding, .. } = &**definition;
                let target = Target { transaction, place: &self.new.place, meta, encoding };
                ArrayWriter::zarr(target, Subset::whole(&meta.shape))
            }
            ArrayDraft::Npy { file, .. } => Ok(ArrayWriter::npy(file)),
        }
    }

    /// Puts the array in its place, and opens it.
    pub fn commit(self) -> Result<Stored> {
        let array = match self.draft {
            ArrayDraft::Zarr { transaction, definition } => {
                let place = self.new.place.clone();
                let handle = Handle::open(place, transaction.state(), definition.access)?;
                transaction.commit()?;
                handle.into()
            }
            ArrayDraft::Npy { file, replaces } => {
                file.publish(replaces)?;
                open_array(&self.new.place, Access::WRITE)?
            }
        };
        self.new.lock.release()?;
        match self.new.location.map(Location::finish).transpose()?.flatten() {
            Some(moved) => {
                let writable = moved.kind != BackendKind::File;
                open_array(&moved, Access { writable, ..array.access() })
            }
            None => Ok(array),
        }
    }
}

impl PlaceLock {
    /// Commits what was done under it.
    fn release(self) -> Result<()> {
        match self {
            Self::Zarr { transaction, .. } => transaction.commit(),
            Self::Npy { .. } => Ok(()),
        }
    }
}

fn lock_zarr(place: &Place) -> Result<PlaceLock> {
    let transaction = place.store.begin()?;
    let old = Node::read(transaction.state(), &place.prefix)?;
    if old.as_ref().is_some_and(|node| !node.is_array) {
        bail!(Exists, "it is a group, which is never replaced");
    }
    Ok(PlaceLock::Zarr { transaction, old: old.map(Box::new) })
}

fn lock_npy(location: &Location, settings: &Settings) -> Result<PlaceLock> {
    let place = &location.place;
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
    let exists = location.existed;
    let is_kept = exists && settings.mode != Mode::Replace;
    let lock = if is_kept { None } else { Lock::current(&place.store.identity)? };
    Ok(PlaceLock::Npy { _lock: lock, exists })
}

fn open_array(place: &Place, access: Access) -> Result<Stored> {
    Handle::open(place.clone(), &*place.store.snapshot(true)?, access).map(Stored::from)
}

/// Creates an array whose cells all read as `fill`, or zero. Without a path it is kept in memory.
pub fn create(
    path: Option<&Path>,
    shape: &[usize],
    (dtype, byte_order): (DType, ByteOrder),
    fill: Option<&Dense>,
    settings: &Settings,
) -> Result<Stored> {
    if let Some(fill) = fill.filter(|fill| fill.size() != 1) {
        bail!(Value, "the fill value must be one value, not shape {}", Tuple(fill.shape()));
    }
    let incoming = Incoming { shape, dtype, byte_order, original: None };
    let destination = path.map_or(Destination::Memory, Destination::Path);
    destination.attempt(settings.mode, || {
        let new = NewArray::begin(destination, settings)?;
        new.place.check_editable()?;
        if settings.mode == Mode::Reuse && new.exists() {
            return new.reuse(incoming);
        }
        let array = new.draft(incoming, || Definition::empty(incoming, fill, settings))?;
        if let ArrayDraft::Npy { .. } = array.draft {
            // It has no fill value, so every cell is written.
            let fill = match fill {
                Some(fill) => Encoding::raw(dtype, ByteOrder::NATIVE).encode(fill)?,
                None => Cell::zero(dtype).to_dense()?,
            };
            array.writer()?.write_all(&fill)?;
        }
        array.commit()
    })
}
