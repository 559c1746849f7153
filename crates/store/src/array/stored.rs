//! The handle to a stored array.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use nthdim_core::shape::{self, Tuple};
use nthdim_core::{ByteOrder, DType, Dense, Result, Shape, bail, error};

use super::handle::{ArrayState, Handle};
use crate::json::Object;
use crate::{Access, EditWatch, Group, Member, Reader, Source, Subset, Transaction};

/// An array in a store, or a live view of a part of one. Clones refer to the same array.
#[derive(Clone)]
pub struct Stored {
    pub(crate) origin: Origin,
    /// As it was when this was opened, taken as a view, or last refreshed.
    pub(crate) whole_shape: Shape,
    /// `None` for the whole array, whatever its shape becomes.
    pub(crate) window: Option<Arc<Window>>,
}

#[derive(Clone)]
pub(crate) enum Origin {
    Zarr(Arc<Handle>),
    Wrapped(Arc<dyn Source>),
}

/// A view, and the epoch of the array when it was taken.
#[derive(PartialEq)]
pub(crate) struct Window {
    pub view: Subset,
    pub epoch: Option<Vec<u8>>,
}

impl fmt::Debug for Stored {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Stored({:?}, {}, {})", self.label(), Tuple(self.shape()), self.dtype())
    }
}

impl From<Arc<Handle>> for Stored {
    fn from(handle: Arc<Handle>) -> Self {
        let whole_shape = handle.last_seen().meta.shape.clone();
        Self { origin: Origin::Zarr(handle), whole_shape, window: None }
    }
}

impl Stored {
    /// A read-only array that asks `source` for each part when it is read.
    pub fn wrap(source: impl Source + 'static) -> Result<Self> {
        shape::checked_size(source.shape())?;
        let fits = |block: &[usize]| block.len() == source.shape().len() && !block.contains(&0);
        if !source.block_shape().is_none_or(|block| fits(&block)) {
            bail!(Value, "the blocks of the source do not fit its shape {}", Tuple(source.shape()));
        }
        if source.dims().len() != source.shape().len() {
            bail!(Value, "the dims of the source do not fit its shape {}", Tuple(source.shape()));
        }
        let whole_shape = source.shape().into();
        Ok(Self { origin: Origin::Wrapped(Arc::new(source)), whole_shape, window: None })
    }

    pub(crate) fn handle(&self) -> Option<&Arc<Handle>> {
        match &self.origin {
            Origin::Zarr(handle) => Some(handle),
            Origin::Wrapped(_) => None,
        }
    }

    pub(crate) fn editable(&self) -> Result<&Arc<Handle>> {
        self.handle().ok_or_else(|| error!(Value, "a wrapped array is read-only"))
    }

    /// The type of the values.
    pub fn dtype(&self) -> DType {
        match &self.origin {
            Origin::Zarr(handle) => handle.dtype,
            Origin::Wrapped(source) => source.dtype(),
        }
    }

    /// The byte order of the values that are read.
    pub fn byte_order(&self) -> ByteOrder {
        match &self.origin {
            Origin::Zarr(handle) => handle.byte_order,
            Origin::Wrapped(source) => source.byte_order(),
        }
    }

    /// The length of each axis, as it was when the array was opened or last [refreshed](Self::refresh).
    pub fn shape(&self) -> &[usize] {
        self.window().map_or(&self.whole_shape, Subset::shape)
    }

    /// Looks up the present shape of the array. A view and a wrapped array keep theirs.
    ///
    /// This never waits for a writer, so callers may hold locks of their own, such as Python's.
    pub fn refresh(&mut self) -> Result<()> {
        if let (Origin::Zarr(handle), None) = (&self.origin, &self.window) {
            self.whole_shape = handle.glance()?.meta.shape.clone();
        }
        Ok(())
    }

    /// Takes the shape that an edit has just given the whole array.
    #[doc(hidden)]
    pub fn resized_to(&mut self, shape: &[usize]) {
        self.whole_shape = shape.into();
    }

    /// Where it is, for messages.
    pub fn label(&self) -> &str {
        match &self.origin {
            Origin::Zarr(handle) => &handle.place.label,
            Origin::Wrapped(source) => source.label(),
        }
    }

    /// An absolute path or a URL that opens the whole array, unless it is in memory.
    pub fn path(&self) -> Option<PathBuf> {
        self.handle()?.place.path()
    }

    /// The group that it is a member of, if there is one that can be opened.
    pub fn parent(&self) -> Option<Group> {
        let place = self.handle()?.place.parent()?;
        match super::group::open_place(&place, Access::READ).ok()? {
            Member::Group(group) => Some(group),
            Member::Array(_) => None,
        }
    }

    /// What it takes beside [`Stored::path`] to open it, if it is at a URL.
    pub fn storage_options(&self) -> Option<&crate::StorageOptions> {
        self.handle()?.place.store.backend.storage_options()
    }

    /// How it was opened.
    pub fn access(&self) -> Access {
        self.handle().map_or(Access::READ, |handle| handle.access())
    }

    /// Whether it stands for a fixed part of an array, not for the array itself.
    pub fn is_view(&self) -> bool {
        self.window.is_some()
    }

    /// Whether it reads from another library's array.
    pub fn is_wrapped(&self) -> bool {
        self.handle().is_none()
    }

    /// As [`Source::is_parallel`].
    pub fn is_parallel(&self) -> bool {
        match &self.origin {
            Origin::Zarr(_) => true,
            Origin::Wrapped(source) => source.is_parallel(),
        }
    }

    /// A number that is the same for all the views that were taken through one handle, while it lives.
    pub fn identity(&self) -> usize {
        match &self.origin {
            Origin::Zarr(handle) => Arc::as_ptr(handle).addr(),
            Origin::Wrapped(source) => Arc::as_ptr(source).addr(),
        }
    }

    /// The array that it is a view of, or else itself.
    #[must_use]
    pub fn whole(&self) -> Self {
        Self { window: None, ..self.clone() }
    }

    /// The part of the array that it stands for, unless that is all of it.
    pub fn window(&self) -> Option<&Subset> {
        self.window.as_ref().map(|window| &window.view)
    }

    /// The elements that it stands for, once the array has this shape and epoch.
    pub(crate) fn subset_at(&self, shape: &[usize], epoch: Option<&[u8]>) -> Result<Subset> {
        let Some(window) = &self.window else { return Ok(Subset::whole(shape)) };
        if self.whole_shape[..] != *shape || window.epoch.as_deref() != epoch {
            bail!(Value, "the array was resized or replaced after this view of it was taken");
        }
        Ok(window.view.clone())
    }

    pub(crate) fn subset_in(&self, state: &ArrayState) -> Result<Subset> {
        self.subset_at(&state.meta.shape, state.epoch.as_deref())
    }

    /// Opens the array as it is now.
    pub fn reader(&self) -> Result<Reader> {
        Reader::open(self)
    }

    /// All its values, contiguous in a buffer of their own.
    pub fn load(&self) -> Result<Dense> {
        let reader = self.reader()?;
        reader.read(reader.view())
    }

    /// The live view that `choose` makes of this one.
    pub fn select(&self, choose: impl FnOnce(&Subset) -> Result<Subset>) -> Result<Self> {
        let reader = self.reader()?;
        Ok(reader.live(choose(reader.view())?))
    }

    /// The name of each axis, where it has one.
    pub fn dims(&self) -> Result<Vec<Option<String>>> {
        Ok(self.reader()?.dims())
    }

    /// The attributes, without those that describe packing unless it was opened undecoded.
    pub fn attrs(&self) -> Result<Object> {
        Ok(self.reader()?.attrs())
    }

    /// Changes the attributes, as one commit.
    pub fn update_attrs(&self, change: impl FnOnce(&mut Object)) -> Result<()> {
        self.editable()?.update_attributes(change)
    }

    /// Begins a transaction on the whole store that the array is in.
    pub fn transaction(&self) -> Result<Transaction> {
        let handle = self.editable()?;
        handle.place.with_label(|| handle.begin())
    }

    /// Notices this thread's edits to the array from now on. `None` if this handle cannot make any.
    #[doc(hidden)]
    pub fn watch_edits(&self) -> Option<Arc<EditWatch>> {
        self.handle().filter(|handle| handle.access().writable).map(|it| it.place.watch_edits())
    }

    /// Whether both are the same view, taken through the same handle.
    pub fn is_same_view(&self, other: &Self) -> bool {
        self.identity() == other.identity()
            && self.whole_shape == other.whole_shape
            && self.window == other.window
    }
}
