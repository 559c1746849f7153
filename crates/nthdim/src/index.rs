//! Indexing and assignment, with NumPy's rules.

use std::ops;

use nthdim_core::index::{Index, Pick, Picks, Slice};
use nthdim_core::op::{self, MoveOp, Op};
use nthdim_core::shape::{self, Tuple};
use nthdim_core::{DType, Dense, Layout, Rearrange, Result, Shape, bail};
use nthdim_cpu::compose;
use smallvec::SmallVec;

use crate::arrange::{block, named};
use crate::array::State;
use crate::graph::Deferred;
use crate::{Array, exec, store};

/// One item of a key that may hold arrays. The [`s!`](crate::s) macro builds them.
#[derive(Clone, Copy, Debug)]
pub enum Key<'a> {
    /// An integer, a slice, a new axis or the ellipsis.
    Basic(Index),
    /// Integer positions, or a mask over as many axes as it has.
    Array(&'a Array),
}

impl<'a> From<&'a Array> for Key<'a> {
    fn from(array: &'a Array) -> Self {
        Self::Array(array)
    }
}

macro_rules! basic_keys {
    ($($type:ty),+) => {$(
        impl From<$type> for Key<'_> {
            fn from(index: $type) -> Self {
                Self::Basic(index.into())
            }
        }
    )+};
    (@ranges $($int:ty),+) => {$(
        basic_keys!($int, ops::Range<$int>, ops::RangeFrom<$int>, ops::RangeTo<$int>);
        basic_keys!(ops::RangeInclusive<$int>, ops::RangeToInclusive<$int>);
    )+};
}

basic_keys!(Index, Slice, ops::RangeFull);
basic_keys!(@ranges i32, isize, usize);

/// A resolved key: first the basic picks, which leave whole the axes that arrays index.
pub(crate) struct Selection {
    pub picks: Picks,
    pub lookup: Option<Lookup>,
}

/// Arrays that index the axes from `axis` on, once the axes are in `order`.
pub(crate) struct Lookup {
    pub order: Option<Rearrange>,
    pub axis: usize,
    pub arrays: SmallVec<[Array; 2]>,
    pub kind: LookupKind,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum LookupKind {
    Indices,
    Along,
    Mask,
}

impl LookupKind {
    pub fn op(self, axis: usize) -> MoveOp {
        match self {
            Self::Indices => MoveOp::Gather { axis },
            Self::Along => MoveOp::GatherAlong { axis },
            Self::Mask => MoveOp::Compress { axis },
        }
    }
}

/// Does what [`Selection::record_write`] recorded.
pub(crate) fn write_part(
    target: &mut Array,
    part: Layout,
    lookup: Option<&MoveOp>,
    indices: &[Array],
    values: &Array,
) -> Result<()> {
    let by = |kind, axis| Some(Lookup { order: None, axis, arrays: indices.into(), kind });
    let lookup = match lookup {
        Some(&MoveOp::Gather { axis }) => by(LookupKind::Indices, axis),
        Some(&MoveOp::GatherAlong { axis }) => by(LookupKind::Along, axis),
        Some(&MoveOp::Compress { axis }) => by(LookupKind::Mask, axis),
        _ => None,
    };
    let selection = Selection { picks: Picks::default(), lookup };
    match target.on_gpu() {
        Some(tensor) => crate::device::gpu::write(&selection, tensor, part, values),
        None => selection.write(target.dense_mut()?, part, values),
    }
}

impl From<Picks> for Selection {
    #[inline]
    fn from(picks: Picks) -> Self {
        Self { picks, lookup: None }
    }
}

impl Selection {
    pub fn new(key: &[Key<'_>], shape: &[usize]) -> Result<Self> {
        Self::resolved(key, |basic| Picks::new(basic, shape), None)
    }

    /// As [`Selection::new`], for an array whose lengths need not be known.
    fn of(key: &[Key<'_>], array: &Array) -> Result<Self> {
        Self::resolved(key, |basic| array.resolve(basic), Some(array))
    }

    fn resolved(
        key: &[Key<'_>],
        resolve: impl FnOnce(&[Index]) -> Result<Picks>,
        indexed_array: Option<&Array>,
    ) -> Result<Self> {
        let all = Index::from(..);
        let mut basic = SmallVec::<[Index; 4]>::new();
        // Each array, with the place in `basic` of the first axis that it indexes.
        let mut arrays = SmallVec::<[(usize, &Array); 3]>::new();
        for item in key {
            match *item {
                Key::Basic(index) => basic.push(index),
                Key::Array(array) => {
                    arrays.push((basic.len(), array));
                    match (array.dtype(), array.ndim()) {
                        (DType::Bool, 0) => basic.push(Index::NewAxis),
                        (DType::Bool, rank) => basic.extend(std::iter::repeat_n(all, rank)),
                        (dtype, _) if dtype.is_integer() => basic.push(all),
                        (dtype, _) => {
                            bail!(Index, "indices must be integers or bools, not {dtype}")
                        }
                    }
                }
            }
        }
        let picks = resolve(&basic)?;
        if arrays.is_empty() {
            return Ok(picks.into());
        }
        let picked = picks.shape();
        let axis_of = |place: usize| {
            let axes = |item: &Index| match item {
                Index::At(_) => 0,
                Index::Ellipsis => picks.0.len() + 1 - basic.len(),
                _ => 1,
            };
            basic[..place].iter().map(axes).sum::<usize>()
        };
        let lone = arrays.len() == 1;
        let (mut indexed, mut indices, mut kind) =
            (Shape::new(), SmallVec::new(), LookupKind::Indices);
        for (place, array) in arrays {
            let axis = axis_of(place);
            if array.dtype() != DType::Bool {
                indexed.push(axis);
                indices.push(array.clone());
                continue;
            }
            let mask = if array.ndim() == 0 { array.ravel()? } else { array.clone() };
            match Array::check_known(&[indexed_array.unwrap_or(&mask), &mask]) {
                Ok(()) => op::check_mask(&picked, axis, mask.shape())?,
                // The operation that applies a lone mask checks it when it runs.
                Err(_) if lone => {}
                Err(unknown) => return Err(unknown),
            }
            indexed.extend(axis..axis + mask.ndim());
            if lone {
                indices.push(mask);
                kind = LookupKind::Mask;
            } else {
                indices.extend(mask.nonzero()?);
            }
        }
        // Beside arrays, integers count as arrays. If anything separates two, their axes go first.
        let advanced = |item: &&Key<'_>| matches!(item, Key::Array(_) | Key::Basic(Index::At(_)));
        let separated = key
            .iter()
            .skip_while(|item| !advanced(item))
            .skip_while(advanced)
            .any(|item| advanced(&item));
        let others = (0..picked.len()).filter(|axis| !indexed.contains(axis));
        let order =
            separated.then(|| Rearrange::Permute(indexed.iter().copied().chain(others).collect()));
        let axis = if separated { 0 } else { indexed[0] };
        Ok(Self { picks, lookup: Some(Lookup { order, axis, arrays: indices, kind }) })
    }

    /// One array that indexes `axis` of all of an array of this shape.
    fn lookup(kind: LookupKind, axis: usize, indices: &Array, shape: &[usize]) -> Self {
        let (picks, arrays) = (
            Picks(shape.iter().map(|&len| Pick::all(len)).collect()),
            [indices.clone()].into_iter().collect(),
        );
        Self { picks, lookup: Some(Lookup { order: None, axis, arrays, kind }) }
    }

    pub fn read(&self, array: &Array) -> Result<Array> {
        let picked = array.pick(self.picks.clone())?;
        let Some(Lookup { order, axis, arrays, kind }) = &self.lookup else { return Ok(picked) };
        let ordered = if let Some(order) = order { picked.rearrange(order)? } else { picked };
        let op = kind.op(*axis);
        ordered.moved(op, &arrays.iter().collect::<SmallVec<[_; 3]>>())
    }

    /// Records an assignment to a deferred array.
    fn record_write(&self, target: &mut Deferred, values: &Array) -> Result<()> {
        target.prepare_to_write()?;
        let picked = self.picks.apply(&target.place()?)?;
        let Some(Lookup { order, axis, arrays, kind }) = &self.lookup else {
            return target.assign(picked, None, &[values]);
        };
        let ordered = if let Some(order) = order { order.apply(&picked)? } else { None };
        let operands: Vec<_> = [values].into_iter().chain(arrays).collect();
        target.assign(ordered.unwrap_or(picked), Some(kind.op(*axis)), &operands)
    }

    /// Assigns `values` within `picked`, which places the picked elements in the buffer of `target`.
    pub fn write(&self, target: &mut Dense, picked: Layout, values: &Array) -> Result<()> {
        let converted;
        let values = if values.dtype() == target.dtype() {
            values.dense()?
        } else {
            converted = values.astype(target.dtype())?;
            converted.dense()?
        };
        let Some(Lookup { order, axis, arrays, kind }) = &self.lookup else {
            return compose::assign(target, &picked, None, &[], &values);
        };
        let ordered = if let Some(order) = order { order.apply(&picked)? } else { None };
        let arrays = arrays.iter().map(Array::operand).collect::<Result<SmallVec<[_; 2]>>>()?;
        let indices: SmallVec<[&Dense; 2]> = arrays.iter().map(|x| &**x).collect();
        compose::assign(
            target,
            &ordered.unwrap_or(picked),
            Some(&kind.op(*axis)),
            &indices,
            &values,
        )
    }
}

impl Array {
    /// The part that a basic key picks, over the same memory. One element comes back as a copy.
    #[inline]
    pub fn slice(&self, key: &[Index]) -> Result<Self> {
        if let Some(stored) = self.as_stored().filter(|_| !self.defers()) {
            let resolve = |shape: &[usize]| Picks::new(key, shape).map(Selection::from);
            return store::index::read(stored, &resolve, !key.contains(&Index::Ellipsis));
        }
        let part = self.pick(self.resolve(key)?)?;
        if part.ndim() == 0 && !key.contains(&Index::Ellipsis) { part.copy() } else { Ok(part) }
    }

    /// What NumPy gives for this key: a copy if the key holds arrays, and else a view.
    ///
    /// ```
    /// use nthdim::{array, s};
    ///
    /// let x = array![[1, 2, 3], [4, 5, 6]];
    /// assert_eq!(x.index(s![.., &array![2, 0]])?, array![[3, 1], [6, 4]]);
    /// assert_eq!(x.index(s![&array![false, true], 1..])?, array![[5, 6]]);
    /// # Ok::<(), nthdim::Error>(())
    /// ```
    pub fn index(&self, key: &[Key<'_>]) -> Result<Self> {
        if let Some(stored) = self.as_stored().filter(|_| !self.defers()) {
            return store::index::read(stored, &|shape| Selection::new(key, shape), false);
        }
        match key {
            [Key::Array(mask)] if mask.dtype() == DType::Bool && mask.ndim() > 0 => {
                self.moved(MoveOp::Compress { axis: 0 }, &[mask])
            }
            [Key::Array(indices)] if indices.dtype().is_integer() && self.ndim() > 0 => {
                self.moved(MoveOp::Gather { axis: 0 }, &[indices])
            }
            _ => Selection::of(key, self)?.read(self),
        }
    }

    /// Writes `values`, converted and broadcast, to what [`Array::index`] gives for `key`.
    ///
    /// Values that overlap the target act as if copied first. After an error in the key or the
    /// values, nothing has been written.
    pub fn assign(&mut self, key: &[Key<'_>], values: &Self) -> Result<()> {
        self.write(&|shape| Selection::new(key, shape), values)
    }

    /// The one route to assignment. A stored array knows its shape for sure only once it is locked.
    fn write(&mut self, resolve: store::index::Resolve<'_>, values: &Self) -> Result<()> {
        if let Some(stored) = self.as_stored().filter(|_| !self.defers()) {
            return store::index::write(stored, resolve, values);
        }
        let selection = resolve(named("assignment", || self.known_shape())?)?;
        if let State::Deferred(deferred) = &mut self.state {
            return selection.record_write(deferred, values);
        } else if let State::Device(tensor) = &mut self.state {
            return crate::device::gpu::assign(&selection, tensor, values);
        }
        let target = self.dense_mut()?;
        let picked = selection.picks.apply(target.layout())?;
        selection.write(target, picked, values)
    }

    /// Writes `values` as the block that begins at `start`, or nothing if it does not fit.
    pub fn update_slice(&mut self, values: &Self, start: &[usize]) -> Result<()> {
        named("update_slice", || {
            self.write(
                &|shape| block(shape, start, values.known_shape()?).map(Selection::from),
                values,
            )
        })
    }

    /// The elements at `indices` along `axis`, whose place the axes of `indices` take.
    pub fn take(&self, indices: &Self, axis: isize) -> Result<Self> {
        let axis = named("take", || shape::axis(axis, self.ndim()))?;
        if let Some(stored) = self.as_stored().filter(|_| !self.defers()) {
            let resolve =
                |shape: &[usize]| Ok(Selection::lookup(LookupKind::Indices, axis, indices, shape));
            return named("take", || store::index::read(stored, &resolve, false));
        }
        self.moved(MoveOp::Gather { axis }, &[indices])
    }

    /// For each lane along `axis`, its elements at the matching lane of `indices`.
    pub fn take_along_axis(&self, indices: &Self, axis: isize) -> Result<Self> {
        let axis = named("take_along_axis", || shape::axis(axis, self.ndim()))?;
        self.moved(MoveOp::GatherAlong { axis }, &[indices])
    }

    /// Writes `values` to the elements that [`Array::take_along_axis`] reads.
    pub fn put_along_axis(&mut self, indices: &Self, values: &Self, axis: isize) -> Result<()> {
        let resolve = |shape: &[usize]| {
            Ok(Selection::lookup(
                LookupKind::Along,
                shape::axis(axis, shape.len())?,
                indices,
                shape,
            ))
        };
        named("put_along_axis", || self.write(&resolve, values))
    }

    /// The coordinates of the elements that are not zero: an int64 array for each axis.
    pub fn nonzero(&self) -> Result<Vec<Self>> {
        Ok(exec::apply_many(&Op::Move(MoveOp::Nonzero), &[self])?.into_vec())
    }

    /// The row-major indices into `shape` of `coordinates`: arrays that broadcast, one for each axis.
    pub fn ravel_multi_index(coordinates: &[&Self], shape: &[usize]) -> Result<Self> {
        let coordinates = named("ravel_multi_index", || {
            shape::checked_size(shape)?;
            if coordinates.len() != shape.len() {
                bail!(
                    Value,
                    "{} coordinates do not match shape {}",
                    coordinates.len(),
                    Tuple(shape)
                );
            }
            Self::broadcast_arrays(coordinates)?
                .iter()
                .map(Self::to_positions)
                .collect::<Result<Vec<_>>>()
        })?;
        let op = Op::Move(MoveOp::Ravel { shape: Shape::from_slice(shape) });
        exec::apply(&op, &coordinates.iter().collect::<SmallVec<[_; 4]>>())
    }

    /// The coordinates in `shape` of these row-major indices: an int64 array for each axis.
    pub fn unravel_index(&self, shape: &[usize]) -> Result<Vec<Self>> {
        let flat = named("unravel_index", || shape::checked_size(shape).and(self.to_positions()))?;
        if shape.is_empty() {
            return flat.unravel_index(&[1]).map(|_| Vec::new());
        }
        let op = Op::Move(MoveOp::Unravel { shape: Shape::from_slice(shape) });
        Ok(exec::apply_many(&op, &[&flat])?.into_vec())
    }

    fn to_positions(&self) -> Result<Self> {
        if !self.dtype().is_integer() {
            bail!(Type, "indices must be integers, not {}", self.dtype());
        }
        self.to_dtype(DType::I64)
    }
}
