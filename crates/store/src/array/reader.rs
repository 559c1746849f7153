//! Reading one commit of an array, whole or tile by tile.

use std::sync::Arc;

use nthdim_core::index::{Pick, Picks};
use nthdim_core::shape::Tuple;
use nthdim_core::{ByteOrder, DType, Dense, Layout, Result, Shape, Strides, bail};

use crate::array::handle::{Handle, State};
use crate::array::stored::{Origin, Window};
use crate::backend::Snapshot;
use crate::zarr::chunking::slab;
use crate::zarr::chunks::Chunks;
use crate::{Points, Stored, View};

/// An array of another library, which can be read in parts.
pub trait Source: Send + Sync {
    /// The length of each axis.
    fn shape(&self) -> &[usize];

    /// The type of the elements.
    fn dtype(&self) -> (DType, ByteOrder);

    /// The shape of the pieces that it decodes at once, if it has such.
    fn block_shape(&self) -> Option<&[usize]> {
        None
    }

    /// A copy of the elements at `(start, step, len)` on each axis. Steps are positive.
    fn read(&self, ranges: &[(usize, usize, usize)]) -> Result<Dense>;
}

pub(crate) enum Opened {
    Zarr { handle: Arc<Handle>, snapshot: Box<dyn Snapshot>, state: Arc<State> },
    Foreign(Arc<dyn Source>),
}

/// A stored array as of one commit. Any number of threads can read it at once.
///
/// No commit to the same folder can finish while it lives, so drop it before making one.
#[derive(Clone)]
pub struct Reader {
    pub(crate) opened: Arc<Opened>,
    pub(crate) view: View,
    /// Whether it gives values, and not the numbers that they are stored as.
    pub(crate) decodes: bool,
    /// The most bytes that decoded blocks may take up in the cache.
    pub(crate) cache: usize,
}

/// The blocks that a reader decodes whole, and what that takes.
pub struct Grain {
    /// Their sides along the axes of [`Reader::view`].
    pub block: Shape,
    /// How much the first along each axis lacks.
    pub lead: Shape,
    /// The bytes that are decoded for each element of one that is in the view.
    pub element_bytes: usize,
    /// About how many times as long as copying those it takes to decode them.
    pub slowness: f64,
    /// The bytes that a thread needs for that.
    pub scratch: usize,
    /// How many buffers of a result's size a read takes.
    pub copies: usize,
    /// Whether each read waits for a network.
    pub is_distant: bool,
}

impl Reader {
    pub(crate) fn new(opened: Arc<Opened>, stored: &Stored) -> Result<Self> {
        let view = match &*opened {
            Opened::Zarr { handle, state, .. } => handle.place.blame(|| stored.view_in(state))?,
            Opened::Foreign(source) => {
                stored.window().cloned().unwrap_or_else(|| View::whole(source.shape()))
            }
        };
        Ok(Self { opened, view, decodes: true, cache: usize::MAX })
    }

    /// The same commit, for `stored`, which has the same [`Stored::identity`].
    pub fn of(&self, stored: &Stored) -> Result<Self> {
        Self::new(self.opened.clone(), stored)
    }

    /// The same, keeping at most so many bytes of decoded blocks for later reads.
    #[must_use]
    pub fn caching(self, cache: usize) -> Self {
        Self { cache, ..self }
    }

    /// The type of what it reads.
    pub fn dtype(&self) -> DType {
        match &*self.opened {
            Opened::Zarr { state, .. } if self.decodes => state.encoding.dtype,
            Opened::Zarr { state, .. } => state.meta.dtype,
            Opened::Foreign(source) => source.dtype().0,
        }
    }

    /// Whether it reads from another library's array.
    pub fn is_wrapped(&self) -> bool {
        self.state().is_none()
    }

    /// The elements that the array stood for when this was opened. Views to read derive from it.
    pub fn view(&self) -> &View {
        &self.view
    }

    pub(crate) fn is_distant(&self) -> bool {
        matches!(&*self.opened, Opened::Zarr { handle, .. } if handle.place.store.home.storage_options().is_some())
    }

    /// How its elements are best read.
    pub fn grain(&self) -> Grain {
        /// Of bytes that are stored as they are, reading fewer than this saves no time.
        const RUN: usize = 16 << 10;
        let size = self.dtype().size();
        let (block, size, slowness, scratch, copies): (Shape, _, _, _, usize) = match &*self.opened
        {
            Opened::Zarr { state, .. } => {
                let (meta, encoding) = (&state.meta, &state.encoding);
                let is_converted = self.decodes
                    && (!encoding.is_identity() || encoding.byte_order != ByteOrder::NATIVE);
                let block = match meta.chain.is_plain() && meta.chain.layout.is_contiguous() {
                    true => slab(meta.block(), RUN / size)
                        .iter()
                        .zip(meta.block())
                        .map(|(a, b)| *a.min(b))
                        .collect(),
                    false => meta.block().into(),
                };
                (
                    block,
                    meta.dtype.size(),
                    meta.chain.slowness(),
                    meta.chain.scratch(),
                    if is_converted { 3 } else { 1 },
                )
            }
            Opened::Foreign(source) => {
                let block = source
                    .block_shape()
                    .map_or_else(|| slab(source.shape(), RUN / size), Shape::from);
                let scratch =
                    block.iter().fold(2 * size, |bytes, side| bytes.saturating_mul(*side));
                (block, size, 4.0, scratch, 3)
            }
        };
        let spans = self.view.spans(&block);
        let share = block.iter().map(|&side| side as f64).product::<f64>()
            / spans.iter().map(|&side| side as f64).product::<f64>();
        let is_distant = self.is_distant();
        let (element_bytes, lead) = ((share * size as f64) as usize, self.view.leads(&block));
        Grain {
            block: spans,
            lead,
            element_bytes,
            slowness,
            scratch,
            copies: copies + usize::from(is_distant),
            is_distant,
        }
    }

    /// Where it is, for messages.
    pub fn label(&self) -> &str {
        match &*self.opened {
            Opened::Zarr { handle, .. } => &handle.place.label,
            Opened::Foreign(_) => "<wrapped>",
        }
    }

    /// The name of each axis of [`Reader::view`], where it has one.
    pub fn dims(&self) -> Vec<Option<String>> {
        let name = |walk: &Option<(usize, isize)>| self.state()?.meta.dims[(*walk)?.0].clone();
        self.view.axes.iter().map(name).collect()
    }

    /// A handle to these elements that goes on showing their present values.
    pub fn live(&self, view: View) -> Stored {
        let (origin, shape, epoch) = match &*self.opened {
            Opened::Zarr { handle, state, .. } => {
                (Origin::Zarr(handle.clone()), state.meta.shape.clone(), state.epoch.clone())
            }
            Opened::Foreign(source) => {
                (Origin::Foreign(source.clone()), source.shape().into(), None)
            }
        };
        Stored { origin, window: Some(Arc::new(Window { view, shape, epoch })) }
    }

    /// The values in `view`, contiguous in a buffer of their own.
    pub fn read(&self, view: &View) -> Result<Dense> {
        self.fetch(view, None)
    }

    /// The values at `points` of `view`.
    pub fn read_points(&self, view: &View, points: &Points) -> Result<Dense> {
        points.check(view)?;
        self.fetch(view, Some(points))
    }

    pub(crate) fn state(&self) -> Option<&State> {
        match &*self.opened {
            Opened::Zarr { state, .. } => Some(state),
            Opened::Foreign(_) => None,
        }
    }

    fn fetch(&self, view: &View, points: Option<&Points>) -> Result<Dense> {
        match (&*self.opened, points) {
            (Opened::Zarr { handle, snapshot, state }, _) => handle.place.blame(|| {
                let chunks =
                    Chunks { cache: self.cache, ..state.chunks(&**snapshot, &handle.place.prefix) };
                let numbers = chunks.read(view, points)?;
                if self.decodes { state.encoding.decode(numbers) } else { Ok(numbers) }
            }),
            (Opened::Foreign(source), None) => read_foreign(&**source, view),
            (Opened::Foreign(source), Some(points)) => read_foreign_points(&**source, view, points),
        }
    }
}

fn empty(source: &dyn Source, shape: &[usize]) -> Result<Dense> {
    Ok(Dense::empty(source.dtype().0, shape)?.with_byte_order(source.dtype().1))
}

fn read_foreign(source: &dyn Source, view: &View) -> Result<Dense> {
    let mut result = empty(source, view.shape())?;
    if result.size() == 0 {
        return Ok(result);
    }
    let mut ranges: Vec<_> = view.origin.iter().map(|&start| (start, 1, 1)).collect();
    for (&(axis, step), &len) in
        view.axes.iter().zip(view.shape()).filter_map(|(w, n)| Some((w.as_ref()?, n)))
    {
        let back = if step < 0 { (len - 1) * step.unsigned_abs() } else { 0 };
        ranges[axis] = (view.origin[axis] - back, step.unsigned_abs(), len);
    }
    let (values, shape) = (source.read(&ranges)?, Shape::from_iter(ranges.iter().map(|r| r.2)));
    if (values.dtype(), values.shape()) != (result.dtype(), &shape[..]) {
        let (dtype, got) = (values.dtype(), Tuple(values.shape()));
        bail!(
            Value,
            "the source gave {dtype} of shape {got} for {} of {}",
            result.dtype(),
            Tuple(&shape)
        );
    }
    let (mut strides, mut offset) = (Strides::new(), values.layout().offset());
    for (walk, &len) in view.axes.iter().zip(view.shape()) {
        let (stride, step) =
            walk.map_or((0, 1), |(axis, step)| (values.layout().strides()[axis], step));
        strides.push(stride * step.signum());
        offset = offset.wrapping_add_signed(if step < 0 { (len - 1) as isize * stride } else { 0 });
    }
    nthdim_cpu::copy_into(
        &mut result,
        &values.with_layout(Layout::new(view.shape(), &strides, offset)?)?,
    )?;
    Ok(result)
}

/// Reads the box around the points if they are dense in it, and otherwise each point alone.
fn read_foreign_points(source: &dyn Source, view: &View, points: &Points) -> Result<Dense> {
    /// A call to the source costs about as much as reading this many elements.
    const CALL: usize = 1 << 14;
    let mut result = empty(source, &view.selected_shape(Some(points)))?;
    if result.size() == 0 {
        return Ok(result);
    }
    let (mut corner, mut sides) =
        (Shape::from_elem(0, view.shape().len()), Shape::from(view.shape()));
    for (axis, along) in &points.coordinates {
        corner[*axis] = along.iter().copied().min().unwrap_or(0);
        sides[*axis] = along.iter().max().map_or(0, |last| last + 1 - corner[*axis]);
    }
    let around = view.window(&corner, &sides)?;
    let is_dense = sides.iter().product::<usize>() <= result.size() + CALL * points.len;
    let whole = is_dense.then(|| read_foreign(source, &around)).transpose()?;
    for point in 0..points.len {
        let pick = |axis| match points.along(axis) {
            Some(along) => Pick::At(along[point] - corner[axis]),
            None => Pick::all(sides[axis]),
        };
        let picks = Picks((0..sides.len()).map(pick).collect());
        let values = match &whole {
            Some(whole) => whole.with_layout(picks.apply(whole.layout())?)?,
            None => read_foreign(source, &around.pick(&picks)?)?,
        };
        let row = Picks::along(0, Pick::At(point), result.shape()).apply(result.layout())?;
        nthdim_cpu::copy_into_part(&mut result, &row, &values)?;
    }
    Ok(result)
}
