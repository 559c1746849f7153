//! The trait through which every array outside memory is read.

use nthdim_core::index::{Pick, Picks};
use nthdim_core::shape::Tuple;
use nthdim_core::{ByteOrder, DType, Dense, Layout, Region, Result, Shape, Strides, bail};

use crate::json::Object;
use crate::zarr::chunking::slab;
use crate::{Points, Subset};

/// Of bytes that are stored as they are, reading fewer than this saves no time.
pub(crate) const LEAST_READ: usize = 16 << 10;
/// The [`ReadCost::decode_time`] of a source that does not state one: a guess at a light compressor.
const UNKNOWN_DECODE_TIME: f64 = 4.0;
/// A call to a source takes about as long as reading this many elements.
const CALL_ELEMENTS: usize = 1 << 14;

/// An array that can be read in parts: a Zarr array, a file in another format, or another library's.
///
/// Only the shape, the dtype and [`read`](Source::read) are required. The shape and the dtype must
/// not change while the source lives.
pub trait Source: Send + Sync {
    /// The length of each axis.
    fn shape(&self) -> &[usize];

    /// The type of the elements.
    fn dtype(&self) -> DType;

    /// The elements of `region`, in any layout and byte order. Its spans are not empty.
    fn read(&self, region: &Region) -> Result<Dense>;

    /// The byte order in which users get the elements.
    fn byte_order(&self) -> ByteOrder {
        ByteOrder::NATIVE
    }

    /// Where it is, for messages.
    fn label(&self) -> &str {
        "<wrapped>"
    }

    /// The name of each axis, where it has one.
    fn dims(&self) -> Vec<Option<String>> {
        vec![None; self.shape().len()]
    }

    /// Its attributes. They are shown, and never applied to the elements.
    fn attrs(&self) -> Object {
        Object::new()
    }

    /// Whether a computation may read it from several threads at once. If not, it is read only by the
    /// thread that started the computation.
    fn is_parallel(&self) -> bool {
        false
    }

    /// The shape of the blocks that it decodes whole, if it has such. Tiles are made to follow them.
    fn block_shape(&self) -> Option<Vec<usize>> {
        None
    }

    /// A number that changes whenever an element of `region` does.
    ///
    /// With one, a deferred result is an error to compute once its input has changed. Without, it takes
    /// the values of the moment.
    fn version(&self, _region: &Region) -> Result<Option<u64>> {
        Ok(None)
    }

    /// The time and memory that reading takes, for planning.
    fn read_cost(&self) -> ReadCost {
        let element_bytes = self.dtype().size();
        let block_bytes =
            block_of(self).iter().fold(element_bytes, |bytes, &side| bytes.saturating_mul(side));
        ReadCost {
            element_bytes,
            decode_time: UNKNOWN_DECODE_TIME,
            // A block as it is stored, and as it is decoded.
            scratch: block_bytes.saturating_mul(2),
            // The source's own buffer, what it returns, and the copy that is made of that.
            copies: 3,
            is_remote: false,
        }
    }

    /// The elements of `subset`, or those at `points` of it, contiguous in a buffer of their own.
    ///
    /// By default they are copied out of what [`Source::read`] gives. A source that can decode
    /// straight to their places saves that copy by providing this.
    fn read_subset(&self, subset: &Subset, points: Option<&Points>) -> Result<Dense> {
        match points {
            None => read_arranged(self, subset),
            Some(points) => read_points(self, subset, points),
        }
    }
}

/// The time and memory that reading a [`Source`] takes.
#[derive(Clone, Copy, Debug)]
pub struct ReadCost {
    /// The bytes that are decoded for each element.
    pub element_bytes: usize,
    /// The time to decode a byte, as a multiple of the time to copy one.
    pub decode_time: f64,
    /// The bytes that a thread needs to decode a block.
    pub scratch: usize,
    /// How many buffers of its result's size a read takes, the result included.
    pub copies: usize,
    /// Whether each read waits for a network.
    pub is_remote: bool,
}

/// The blocks of `source`, or else the shortest runs that are worth a read.
pub(crate) fn block_of(source: &(impl Source + ?Sized)) -> Shape {
    let run = || slab(source.shape(), LEAST_READ / source.dtype().size());
    source.block_shape().map_or_else(run, Shape::from)
}

fn empty(source: &(impl Source + ?Sized), shape: &[usize]) -> Result<Dense> {
    Ok(Dense::empty(source.dtype(), shape)?.with_byte_order(source.byte_order()))
}

/// Reads the region of `subset`, and then reorders and reverses its axes as `subset` does.
fn read_arranged(source: &(impl Source + ?Sized), subset: &Subset) -> Result<Dense> {
    let mut result = empty(source, subset.shape())?;
    if result.size() == 0 {
        return Ok(result);
    }
    let region = subset.region();
    let values = source.read(&region)?;
    if values.dtype() != result.dtype() || values.shape() != &region.shape()[..] {
        bail!(
            Value,
            "the source gave {} of shape {} for {} of {}",
            values.dtype(),
            Tuple(values.shape()),
            result.dtype(),
            Tuple(&region.shape())
        );
    }
    let mut strides = Strides::new();
    let mut offset = values.layout().offset();
    for (walk, &len) in subset.axes.iter().zip(subset.shape()) {
        let (stride, step) =
            walk.map_or((0, 1), |(axis, step)| (values.layout().strides()[axis], step));
        strides.push(stride * step.signum());
        offset = offset.wrapping_add_signed(if step < 0 { (len - 1) as isize * stride } else { 0 });
    }
    let arranged = values.with_layout(Layout::new(subset.shape(), &strides, offset)?)?;
    nthdim_cpu::copy_into(&mut result, &arranged)?;
    Ok(result)
}

/// Reads the box around the points if they are dense in it, and otherwise each point alone.
fn read_points(source: &(impl Source + ?Sized), subset: &Subset, points: &Points) -> Result<Dense> {
    let mut result = empty(source, &subset.selected_shape(Some(points)))?;
    if result.size() == 0 {
        return Ok(result);
    }
    let mut corner = Shape::from_elem(0, subset.shape().len());
    let mut sides = Shape::from(subset.shape());
    for (axis, along) in &points.coordinates {
        corner[*axis] = along.iter().copied().min().unwrap_or(0);
        sides[*axis] = along.iter().max().map_or(0, |last| last + 1 - corner[*axis]);
    }
    let around = subset.window(&corner, &sides)?;
    let is_dense = sides.iter().product::<usize>() <= result.size() + CALL_ELEMENTS * points.len;
    let whole = is_dense.then(|| read_arranged(source, &around)).transpose()?;
    for point in 0..points.len {
        let pick = |axis| match points.along(axis) {
            Some(along) => Pick::At(along[point] - corner[axis]),
            None => Pick::all(sides[axis]),
        };
        let picks = Picks((0..sides.len()).map(pick).collect());
        let values = match &whole {
            Some(whole) => whole.with_layout(picks.apply(whole.layout())?)?,
            None => read_arranged(source, &around.pick(&picks)?)?,
        };
        let row = Picks::along(0, Pick::At(point), result.shape()).apply(result.layout())?;
        nthdim_cpu::copy_into_part(&mut result, &row, &values)?;
    }
    Ok(result)
}
