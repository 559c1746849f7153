//! A key, resolved against the shape of an array.

use nthdim_core::index::{Index, Pick, Picks};
use nthdim_core::op::{self, MoveOp};
use nthdim_core::{DType, Rearrange, Result, Shape, bail};
use smallvec::SmallVec;

use super::Key;
use crate::Array;

/// A resolved key: first the basic picks, which leave whole the axes that arrays index.
pub(crate) struct Selection {
    pub picks: Picks,
    pub lookup: Option<AdvancedIndex>,
}

/// Arrays that index the axes from `axis` on, once the axes are in `order`.
pub(crate) struct AdvancedIndex {
    pub order: Option<Rearrange>,
    pub axis: usize,
    pub arrays: SmallVec<[Array; 2]>,
    pub kind: IndexKind,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum IndexKind {
    Indices,
    Along,
    Mask,
}

impl IndexKind {
    pub fn op(self, axis: usize) -> MoveOp {
        match self {
            Self::Indices => MoveOp::Gather { axis },
            Self::Along => MoveOp::GatherAlong { axis },
            Self::Mask => MoveOp::Compress { axis },
        }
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
    pub(super) fn of(key: &[Key<'_>], array: &Array) -> Result<Self> {
        Self::resolved(key, |basic| array.resolve(basic), Some(array))
    }

    fn resolved(
        key: &[Key<'_>],
        resolve: impl FnOnce(&[Index]) -> Result<Picks>,
        indexed_array: Option<&Array>,
    ) -> Result<Self> {
        let SplitKey { basic, arrays } = SplitKey::new(key)?;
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
        let mut indexed = Shape::new();
        let mut indices = SmallVec::new();
        let mut kind = IndexKind::Indices;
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
                kind = IndexKind::Mask;
            } else {
                indices.extend(mask.nonzero()?);
            }
        }
        let separated = has_separated_arrays(key);
        let others = (0..picked.len()).filter(|axis| !indexed.contains(axis));
        let order =
            separated.then(|| Rearrange::Permute(indexed.iter().copied().chain(others).collect()));
        let axis = if separated { 0 } else { indexed[0] };
        Ok(Self { picks, lookup: Some(AdvancedIndex { order, axis, arrays: indices, kind }) })
    }

    /// One array that indexes `axis` of all of an array of this shape.
    pub(super) fn lookup(kind: IndexKind, axis: usize, indices: &Array, shape: &[usize]) -> Self {
        let picks = Picks(shape.iter().map(|&len| Pick::all(len)).collect());
        let arrays = [indices.clone()].into_iter().collect();
        Self { picks, lookup: Some(AdvancedIndex { order: None, axis, arrays, kind }) }
    }

    pub fn read(&self, array: &Array) -> Result<Array> {
        let picked = array.pick(self.picks.clone())?;
        let Some(AdvancedIndex { order, axis, arrays, kind }) = &self.lookup else {
            return Ok(picked);
        };
        let ordered = if let Some(order) = order { picked.rearrange(order)? } else { picked };
        let op = kind.op(*axis);
        ordered.moved(op, &arrays.iter().collect::<SmallVec<[_; 3]>>())
    }
}

/// A key with its arrays taken out.
struct SplitKey<'a> {
    /// The key, with a full slice for each axis that an array indexes.
    basic: SmallVec<[Index; 4]>,
    /// Each array, with the place in `basic` of the first axis that it indexes.
    arrays: SmallVec<[(usize, &'a Array); 3]>,
}

impl<'a> SplitKey<'a> {
    #[inline]
    fn new(key: &[Key<'a>]) -> Result<Self> {
        let all = Index::from(..);
        let mut basic = SmallVec::new();
        let mut arrays = SmallVec::new();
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
        Ok(Self { basic, arrays })
    }
}

/// Whether anything stands between two arrays of `key`, where integers count as arrays.
///
/// NumPy then puts the axes of the arrays first in the result.
fn has_separated_arrays(key: &[Key<'_>]) -> bool {
    let is_advanced = |item: &&Key<'_>| matches!(item, Key::Array(_) | Key::Basic(Index::At(_)));
    let mut after_first_run =
        key.iter().skip_while(|item| !is_advanced(item)).skip_while(is_advanced);
    after_first_run.any(|item| is_advanced(&item))
}
