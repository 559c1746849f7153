//! The handle to a stored array, and the edits that it offers.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use nthdim_core::index::{Pick, Picks};
use nthdim_core::shape::{self, Tuple};
use nthdim_core::{ByteOrder, DType, Dense, Result, Shape, bail, error};

use crate::array::handle::{Handle, State, advance_epoch};
use crate::array::reader::Opened;
use crate::cf::Encoding;
use crate::json::{self, Object};
use crate::write::assign::Target;
use crate::write::feed::Feed;
use crate::zarr::chunks::Splice;
use crate::zarr::meta::{Meta, V3};
use crate::{Access, Points, Reader, Source, Transaction, Values, View};

/// An array in a store, or a live view of a part of one. Clones refer to the same array.
#[derive(Clone)]
pub struct Stored {
    pub(crate) origin: Origin,
    /// `None` for the whole array, whatever its shape becomes.
    pub(crate) window: Option<Arc<Window>>,
}

#[derive(Clone)]
pub(crate) enum Origin {
    Zarr(Arc<Handle>),
    Foreign(Arc<dyn Source>),
}

/// A view, and what the array was when it was taken.
pub(crate) struct Window {
    pub view: View,
    pub shape: Shape,
    pub epoch: Option<Vec<u8>>,
}

impl fmt::Debug for Stored {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Stored({:?}, {}, {})", self.label(), Tuple(self.shape()), self.dtype())
    }
}

impl From<Arc<Handle>> for Stored {
    fn from(handle: Arc<Handle>) -> Self {
        Self { origin: Origin::Zarr(handle), window: None }
    }
}

impl Stored {
    /// A read-only array that asks `source` for each part when it is read.
    pub fn wrap(source: impl Source + 'static) -> Result<Self> {
        shape::checked_size(source.shape())?;
        let fits = |block: &[usize]| block.len() == source.shape().len() && !block.contains(&0);
        if !source.block_shape().is_none_or(fits) {
            bail!(Value, "the blocks of the source do not fit its shape {}", Tuple(source.shape()));
        }
        Ok(Self { origin: Origin::Foreign(Arc::new(source)), window: None })
    }

    pub(crate) fn handle(&self) -> Option<&Arc<Handle>> {
        match &self.origin {
            Origin::Zarr(handle) => Some(handle),
            Origin::Foreign(_) => None,
        }
    }

    fn editable(&self) -> Result<&Handle> {
        self.handle()
            .map(|handle| &**handle)
            .ok_or_else(|| error!(Value, "a wrapped array is read-only"))
    }

    /// The type of the values.
    pub fn dtype(&self) -> DType {
        match &self.origin {
            Origin::Zarr(handle) => handle.dtype,
            Origin::Foreign(source) => source.dtype().0,
        }
    }

    /// The byte order of the values that are read.
    pub fn byte_order(&self) -> ByteOrder {
        match &self.origin {
            Origin::Zarr(handle) => handle.byte_order,
            Origin::Foreign(source) => source.dtype().1,
        }
    }

    /// The length of each axis. For a whole array this looks at the store, so it can change.
    pub fn shape(&self) -> &[usize] {
        match (&self.window, &self.origin) {
            (Some(window), _) => window.view.shape(),
            (None, Origin::Zarr(handle)) => handle.shape(),
            (None, Origin::Foreign(source)) => source.shape(),
        }
    }

    /// Where it is, for messages.
    pub fn label(&self) -> &str {
        self.handle().map_or("<wrapped>", |handle| &handle.place.label)
    }

    /// An absolute path or a URL that opens the whole array, unless it is in memory.
    pub fn path(&self) -> Option<PathBuf> {
        self.handle()?.place.path()
    }

    /// What it takes beside [`Stored::path`] to open it, if it is at a URL.
    pub fn storage_options(&self) -> Option<&crate::StorageOptions> {
        self.handle()?.place.store.home.storage_options()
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

    /// A number that is the same for all the views that were taken through one handle, while it lives.
    pub fn identity(&self) -> usize {
        match &self.origin {
            Origin::Zarr(handle) => Arc::as_ptr(handle).addr(),
            Origin::Foreign(source) => Arc::as_ptr(source).addr(),
        }
    }

    /// The array that it is a view of, or else itself.
    #[must_use]
    pub fn whole(&self) -> Self {
        Self { origin: self.origin.clone(), window: None }
    }

    /// The part of the array that it stands for, unless that is all of it.
    pub fn window(&self) -> Option<&View> {
        self.window.as_ref().map(|window| &window.view)
    }

    pub(crate) fn view_in(&self, state: &State) -> Result<View> {
        let Some(window) = &self.window else { return Ok(View::whole(&state.meta.shape)) };
        if (&window.shape, &window.epoch) != (&state.meta.shape, &state.epoch) {
            bail!(Value, "the array was resized or replaced after this view of it was taken");
        }
        Ok(window.view.clone())
    }

    /// Opens the array as it is now.
    pub fn reader(&self) -> Result<Reader> {
        let opened = match &self.origin {
            Origin::Zarr(handle) => handle.place.blame(|| {
                let snapshot = handle.snapshot()?;
                let state = handle.state(&*snapshot)?;
                Ok(Opened::Zarr { handle: handle.clone(), snapshot, state })
            })?,
            Origin::Foreign(source) => Opened::Foreign(source.clone()),
        };
        Reader::new(opened.into(), self)
    }

    /// All its values, contiguous in a buffer of their own.
    pub fn load(&self) -> Result<Dense> {
        let reader = self.reader()?;
        reader.read(reader.view())
    }

    /// The live view that `choose` makes of this one.
    pub fn select(&self, choose: impl FnOnce(&View) -> Result<View>) -> Result<Self> {
        let reader = self.reader()?;
        Ok(reader.live(choose(reader.view())?))
    }

    /// The name of each axis, where it has one.
    pub fn dims(&self) -> Result<Vec<Option<String>>> {
        Ok(self.reader()?.dims())
    }

    /// The attributes, without those that describe packing unless it was opened undecoded.
    pub fn attrs(&self) -> Result<Object> {
        Ok(self.reader()?.state().map(|state| state.attributes().1).unwrap_or_default())
    }

    /// Changes the attributes, as one commit.
    pub fn update_attrs(&self, change: impl FnOnce(&mut Object)) -> Result<()> {
        self.editable()?.update_attributes(change)
    }

    /// Begins a transaction on the whole store that the array is in.
    pub fn transaction(&self) -> Result<Transaction> {
        let handle = self.editable()?;
        handle.place.blame(|| handle.begin())
    }

    /// Whether both are the same view, taken through the same handle.
    fn is(&self, other: &Self) -> bool {
        let views = [self, other].map(|x| x.window.as_ref().map(|w| (&w.view, &w.shape, &w.epoch)));
        self.handle().zip(other.handle()).is_some_and(|(a, b)| Arc::ptr_eq(a, b))
            && views[0] == views[1]
    }

    /// Runs `change` with `values` as they are before it starts.
    fn edit_with<R>(
        &self,
        values: Values<'_>,
        change: impl FnOnce(&Transaction, &State, Feed) -> Result<R>,
    ) -> Result<R> {
        let handle = self.editable()?;
        handle.edit(|_, state| {
            let (feed, nested) = (values.open()?, handle.begin()?);
            let result = change(&nested, &state, feed)?;
            nested.commit().map(|()| result)
        })
    }

    fn target<'a>(&'a self, meta: &'a Meta, encoding: &'a Encoding) -> Result<Target<'a>> {
        Ok(Target { place: &self.editable()?.place, meta, encoding })
    }

    /// Writes `values`, which broadcast, to all of it.
    pub fn assign(&self, values: Values<'_>) -> Result<()> {
        self.edit_with(values, |transaction, state, feed| {
            let view = self.view_in(state)?;
            // Python ends `a[key] += 1` by assigning the view to itself.
            if matches!(values, Values::Stored(source, _) if self.is(source)) {
                return Ok(());
            }
            self.target(&state.meta, &state.encoding)?.write(transaction, &view, feed)
        })
    }

    /// Writes `values` to `points`. Of points that are the same, the last counts.
    pub fn assign_points(&self, points: &Points, values: &Dense) -> Result<()> {
        self.editable()?.edit(|transaction, state| {
            let target = self.target(&state.meta, &state.encoding)?;
            target.write_points(transaction, &self.view_in(&state)?, points, values)
        })
    }

    /// Changes the length of an axis, and writes `feed`, or else blanks, to the cells that it adds.
    fn splice(
        &self,
        transaction: &Transaction,
        (meta, encoding): (&Meta, &Encoding),
        splice: Splice,
        feed: Option<Feed>,
    ) -> Result<Meta> {
        let Splice { axis, start, removed, added } = splice;
        let mut shape = meta.shape.clone();
        shape[axis] = (shape[axis] - removed).saturating_add(added);
        let resized = meta.with("shape", shape.to_vec().into())?;
        if removed == added {
            return Ok(resized);
        }
        let prefix = &self.editable()?.place.prefix;
        // Appended values overwrite whatever lies past the end, so no chunk has to be prepared.
        if feed.is_none() || start < meta.shape[axis] {
            self.target(meta, encoding)?.chunks(transaction)?.splice(transaction, splice)?;
        }
        transaction.put(prefix, V3, json::document(&resized.document));
        advance_epoch(transaction, prefix);

        let gap = Pick::Range { start, len: added, step: 1 };
        let gap = View::whole(&shape).pick(&Picks::along(axis, gap, &shape))?;
        if let Some(feed) = feed {
            self.target(&resized, encoding)?.write(transaction, &gap, feed)?;
        } else if !gap.shape().contains(&0) && encoding.blank(meta)? != meta.fill {
            let (raw, blank) =
                (Encoding::raw(meta.dtype, ByteOrder::NATIVE), encoding.blank(meta)?);
            self.target(&resized, &raw)?.write(
                transaction,
                &gap,
                Feed::Memory(blank.to_dense()?),
            )?;
        }
        Ok(resized)
    }

    fn check_whole(&self) -> Result<()> {
        if self.is_view() {
            bail!(Value, "a view cannot change the shape of its array");
        }
        Ok(())
    }

    /// Grows or shrinks each axis at `start`, or else at its end, and returns the new shape.
    pub fn resize(&self, shape: &[usize], start: Option<&[usize]>) -> Result<Shape> {
        self.check_whole()?;
        self.editable()?.edit(|transaction, state| {
            let old = &state.meta.shape;
            if shape.len() != old.len() {
                bail!(Value, "shape {} cannot be resized to {}", Tuple(old), Tuple(shape));
            }
            let ends: Shape = old.iter().zip(shape).map(|(old, new)| *old.min(new)).collect();
            let start = start.unwrap_or(&ends);
            let fits = |i: usize| start[i] <= ends[i] || old[i] == shape[i];
            if start.len() != old.len() || !(0..old.len()).all(fits) {
                let (old, shape, start) = (Tuple(old), Tuple(shape), Tuple(start));
                bail!(Value, "shape {old} cannot be resized to {shape} at {start}");
            }
            // Shrinking first leaves less to move.
            let mut axes: Shape = (0..old.len()).filter(|&axis| old[axis] != shape[axis]).collect();
            axes.sort_by_key(|&axis| shape[axis] > old[axis]);
            let mut resized = None;
            for axis in axes {
                let (removed, added) = (old[axis] - ends[axis], shape[axis] - ends[axis]);
                let meta = resized.as_ref().unwrap_or(&state.meta);
                let splice = Splice { axis, start: start[axis], removed, added };
                resized = Some(self.splice(transaction, (meta, &state.encoding), splice, None)?);
            }
            Ok(shape.into())
        })
    }

    /// Inserts `values` before position `index` of `axis`, or appends them, and returns the new
    /// shape. Values that lack that axis are one step along it.
    pub fn insert(&self, index: Option<isize>, values: Values<'_>, axis: isize) -> Result<Shape> {
        self.check_whole()?;
        self.edit_with(values, |transaction, state, mut feed| {
            let old = &state.meta.shape;
            let (axis, given) = (shape::axis(axis, old.len())?, Shape::from(feed.shape()));
            let start = index.map_or(Ok(old[axis]), |index| boundary(index, axis, old[axis]))?;
            if given.len() + 1 == old.len() {
                let mut picks = Picks(given.iter().map(|&len| Pick::all(len)).collect());
                picks.0.insert(axis, Pick::NewAxis);
                feed = feed.pick(&picks)?;
            }
            let mut gap = old.clone();
            gap[axis] = if given.is_empty() { 1 } else { *feed.shape().get(axis).unwrap_or(&1) };
            if !given.is_empty() && feed.shape() != &gap[..] {
                let (given, old) = (Tuple(&given), Tuple(old));
                bail!(Value, "values of shape {given} do not fit along axis {axis} of shape {old}");
            }
            let splice = Splice { axis, start, removed: 0, added: gap[axis] };
            Ok(self.splice(transaction, (&state.meta, &state.encoding), splice, Some(feed))?.shape)
        })
    }

    /// Deletes the positions from `start` to just before `stop` of `axis`, and returns the new shape.
    pub fn delete(&self, start: isize, stop: Option<isize>, axis: isize) -> Result<Shape> {
        self.check_whole()?;
        self.editable()?.edit(|transaction, state| {
            let axis = shape::axis(axis, state.meta.shape.len())?;
            let len = state.meta.shape[axis];
            let stop = stop.map_or(Ok(len), |stop| boundary(stop, axis, len))?;
            let start = boundary(start, axis, len)?;
            let Some(removed) = stop.checked_sub(start) else {
                bail!(Value, "the start {start} lies after the stop {stop}");
            };
            let splice = Splice { axis, start, removed, added: 0 };
            Ok(self.splice(transaction, (&state.meta, &state.encoding), splice, None)?.shape)
        })
    }
}

/// A position between two cells, or at either end, that may count from the end.
fn boundary(index: isize, axis: usize, len: usize) -> Result<usize> {
    let position = if index < 0 { len.checked_add_signed(index) } else { Some(index as usize) };
    position
        .filter(|&at| at <= len)
        .ok_or_else(|| nthdim_core::index::out_of_bounds(index, axis, len))
}
