//! Indexing and assignment on stored arrays. A key is resolved against the commit that it reads.

use nthdim_core::index::Picks;
use nthdim_core::op::{self, Input};
use nthdim_core::{DType, Dense, Rearrange, Result, Shape, bail, shape};
use nthdim_cpu::moves;
use nthdim_store::{Points, Stored, Subset};

use crate::graph::Deferred;
use crate::index::{AdvancedIndex, IndexKind, Selection};
use crate::stream::leaf;
use crate::{Array, Options};

/// What the store spends on each point, beside its coordinates.
const POINT_BYTES: usize = 48;
/// So many points are always written as points, however small the array is.
const FEW_POINTS: usize = 1 << 20;
/// A key with arrays that selects more bytes than this gives a deferred result.
const MOST_READ_AT_ONCE: usize = 64 << 20;

/// Resolves a key against a shape.
pub type Resolve<'a> = &'a dyn Fn(&[usize]) -> Result<Selection>;

/// The live view that `change` makes, if it is one that a store can express.
pub fn rearranged(stored: &Stored, change: &Rearrange) -> Result<Array> {
    match change {
        Rearrange::Pick(picks) => {
            let reader = stored.reader()?;
            reader.check_shape(stored)?;
            Ok(reader.live(reader.view().pick(picks)?).into())
        }
        Rearrange::Permute(order) => stored.select(|view| view.permute(order)).map(Array::from),
        _ => Ok(Deferred::read_only(leaf::as_it_is(stored)?).rearrange(change)?.into()),
    }
}

/// What a key selects: a live view, unless it holds arrays or `copies_element` and it names one.
///
/// What arrays select is read at once if it is little, and is otherwise deferred.
pub fn read(stored: &Stored, resolve: Resolve<'_>, copies_element: bool) -> Result<Array> {
    let reader = super::reader(stored)?;
    let Selection { picks, lookup } = resolve(reader.view().shape())?;
    let view = reader.view().pick(&picks)?;
    let Some(lookup) = lookup else {
        let is_copy = copies_element && view.shape().is_empty();
        return Ok(if is_copy { reader.read(&view)?.into() } else { reader.live(view).into() });
    };
    let most = MOST_READ_AT_ONCE.min(Options::in_force().budget() / 8);
    let is_little = |shape: &[usize]| bytes(shape, stored.dtype()) <= most;
    let is_known = lookup.arrays.iter().all(|x| x.in_memory().is_some());
    let scattered =
        if is_known { Scattered::new(&view, &lookup, stored.dtype(), most)? } else { None };
    let Some(scattered) = scattered.filter(|scattered| is_little(&scattered.shape)) else {
        let whole = match is_known && is_little(view.shape()) {
            true => reader.read(&view)?.into(),
            false => Array::from(reader.live(view.clone())),
        };
        drop(reader);
        return in_memory(&view, lookup).read(&whole);
    };
    let rows = Array::from(reader.read_points(&scattered.view, &scattered.points)?);
    let (order, shape) = scattered.with_points_first();
    let place_of = |axis| order.iter().position(|&moved| moved == axis);
    let back = Rearrange::Permute((0..order.len()).filter_map(place_of).collect());
    rows.rearrange(&Rearrange::Reshape(shape))?.rearrange(&back)
}

/// Assigns `values` to what a key selects, as one commit.
pub fn write(stored: &Stored, resolve: Resolve<'_>, values: &Array) -> Result<()> {
    let transaction = stored.transaction()?;
    let reader = stored.reader()?;
    let Selection { picks, lookup } = resolve(reader.view().shape())?;
    let view = reader.view().pick(&picks)?;
    let assign = |values: &Array| super::write::assign(&reader.live(view.clone()), values);
    match lookup {
        None => assign(values)?,
        Some(lookup) if is_masking(&lookup, values, &view, stored.dtype()) => {
            let (order, mask) = (
                lookup
                    .order
                    .unwrap_or_else(|| Rearrange::Permute((0..view.shape().len()).collect())),
                &lookup.arrays[0],
            );
            let mut target = Array::from(reader.live(view)).rearrange(&order)?;
            let mut shape = Shape::from_slice(mask.shape());
            shape.resize(target.ndim() - lookup.axis, 1);
            let value = Array::from(stored.convert(&*values.ravel()?.dense()?)?);
            let masked =
                crate::math::select(mask.rearrange(&Rearrange::Reshape(shape))?, &value, &target)?;
            target.assign(&[], &masked)?;
        }
        Some(lookup) => {
            let values = &values.compute_within_budget("assignment")?;
            match Scattered::new(&view, &lookup.computed()?, stored.dtype(), usize::MAX)? {
                Some(scattered) => {
                    let (values, (order, _)) = (values.dense()?, scattered.with_points_first());
                    let fitted =
                        moves::fitted(values.layout(), &scattered.shape)?.select_axes(order)?;
                    let rows =
                        Rearrange::Reshape(scattered.view.selected_shape(Some(&scattered.points)));
                    let rows = Array::from(values.with_layout(fitted)?).rearrange(&rows)?;
                    let (target, rows) = (reader.live(scattered.view), rows.dense()?);
                    super::write::within_budget(|| target.assign_points(&scattered.points, &rows))?;
                }
                None => {
                    if Array::is_too_large(stored.dtype(), view.shape()) {
                        let shape = shape::Tuple(view.shape());
                        bail!(
                            Memory,
                            "this assignment needs all of shape {shape} in memory; assign in parts, or raise the option `memory`"
                        );
                    }
                    let mut whole = reader.read(&view)?;
                    let values = stored.convert(&*values.dense()?)?.into();
                    let layout = whole.layout().clone();
                    in_memory(&view, lookup).write(&mut whole, layout, &values)?;
                    assign(&whole.into())?;
                }
            }
        }
    }
    transaction.commit()
}

fn bytes(shape: &[usize], dtype: DType) -> usize {
    shape.iter().fold(dtype.size(), |bytes, &len| bytes.saturating_mul(len))
}

/// Whether one value is written through a mask that is best streamed with the array.
fn is_masking(lookup: &AdvancedIndex, values: &Array, view: &Subset, dtype: DType) -> bool {
    let (mask, most) = (&lookup.arrays[0], Options::in_force().budget() / 8);
    let is_dense =
        |mask: &Dense| moves::count_true(mask).is_ok_and(|count| count > most / POINT_BYTES);
    lookup.kind == IndexKind::Mask
        && matches!(values.shape(), [] | [1])
        && mask.size() > 0
        && bytes(view.shape(), dtype) > most.min(MOST_READ_AT_ONCE)
        && mask.in_memory().is_none_or(is_dense)
}

impl AdvancedIndex {
    /// The same, with its arrays in memory.
    fn computed(&self) -> Result<Self> {
        let arrays =
            crate::compute_within_budget("assignment", &Vec::from_iter(&self.arrays))?.into();
        Ok(Self { order: self.order.clone(), arrays, ..*self })
    }
}

/// The same lookup, on a copy of `view`.
fn in_memory(view: &Subset, lookup: AdvancedIndex) -> Selection {
    let picks = Picks(view.shape().iter().map(|&len| nthdim_core::index::Pick::all(len)).collect());
    Selection { picks, lookup: Some(lookup) }
}

/// A lookup as the store takes it.
struct Scattered {
    view: Subset,
    points: Points,
    /// The shape of the result, in which the points make up the axes in `spread`.
    shape: Shape,
    spread: std::ops::Range<usize>,
}

impl Scattered {
    /// `None` if the list of points would take more memory than `most`, or than a copy of the whole view.
    fn new(
        view: &Subset,
        lookup: &AdvancedIndex,
        dtype: DType,
        most: usize,
    ) -> Result<Option<Self>> {
        let view = match &lookup.order {
            Some(Rearrange::Permute(order)) => view.permute(order)?,
            _ => view.clone(),
        };
        let most = most.min(bytes(view.shape(), dtype).max(FEW_POINTS * POINT_BYTES));
        let are_too_many = |count: usize| count > most / POINT_BYTES;
        let (axis, first) = (lookup.axis, &lookup.arrays[0]);
        let indices = match lookup.kind {
            IndexKind::Mask if are_too_many(moves::count_true(&*first.operand()?)?) => {
                return Ok(None);
            }
            IndexKind::Mask => first.nonzero()?,
            IndexKind::Indices => lookup.arrays.to_vec(),
            IndexKind::Along => return Ok(None),
        };
        let described: Vec<_> =
            indices.iter().map(|x| Input { dtype: x.dtype(), shape: x.shape() }).collect();
        let shape = op::gathered(view.shape(), axis, &described)?;
        let spread = axis..axis + shape.len() + indices.len() - view.shape().len();
        let len = shape::checked_size(&shape[spread.clone()])?;
        if are_too_many(len) {
            return Ok(None);
        }
        let along = |(index, axis): (&Array, usize)| {
            Ok((
                axis,
                positions(&index.broadcast_to(&shape[spread.clone()])?, axis, view.shape()[axis])?,
            ))
        };
        let coordinates = indices.iter().zip(axis..).map(along).collect::<Result<_>>()?;
        Ok(Some(Self { view, points: Points { len, coordinates }, shape, spread }))
    }

    /// The axes of the result with those of the points first, and their lengths.
    fn with_points_first(&self) -> (Shape, Shape) {
        let others = (0..self.shape.len()).filter(|axis| !self.spread.contains(axis));
        self.spread.clone().chain(others).map(|axis| (axis, self.shape[axis])).unzip()
    }
}

/// The indices in row-major order, counted from the start of an axis of this length.
pub fn positions(indices: &Array, axis: usize, len: usize) -> Result<Vec<usize>> {
    nthdim_cpu::compose::positions(&*indices.operand()?, axis, len)
}
