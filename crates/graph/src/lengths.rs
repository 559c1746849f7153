//! Lengths that depend on the data, such as that of `x[mask]`.
//!
//! An [`Output`] says which of its axes are unknown. This file decides what can be recorded for such a
//! value, and which axes of the result are unknown in turn. When a plan runs, each step is checked
//! again, against the true lengths.

use std::borrow::Cow;

use nthdim_core::index::{Pick, Picks, out_of_bounds};
use nthdim_core::op::{Input, Op, Output, Results};
use nthdim_core::shape::{self, Tuple};
use nthdim_core::{Error, Lengths, Rearrange, Result, Shape, bail, error};
use smallvec::SmallVec;

use crate::{Extension, NodeKind, Value};

/// The error for work that cannot be recorded until a length of these arrays is known.
#[cold]
pub fn unknown_length(arrays: &[Lengths]) -> Error {
    let shapes: Vec<String> = arrays.iter().map(Lengths::to_string).collect();
    let noun = if shapes.len() == 1 { "shape" } else { "shapes" };
    error!(
        Value,
        "a length in {noun} {} depends on the data; compute the array first",
        shapes.join(" and ")
    )
}

/// The results of `op`, some of whose `inputs` may have unknown lengths.
///
/// The rules of an operation are written for numbers. So they are tried with every unknown length set
/// to a large number, then to another, and then to zero. The operation has to accept both large
/// numbers, and a length of a result is known only if all the trials agree on it.
pub(crate) fn infer(op: &Op, inputs: &[&Output]) -> Result<Results<Output>> {
    if inputs.iter().all(|input| input.is_known()) {
        return op.infer(&inputs.iter().map(|&x| x.into()).collect::<SmallVec<[_; 3]>>());
    }
    let long = trial_length(inputs);
    let refusal = || unknown_length(&Vec::from_iter(inputs.iter().map(|x| x.lengths())));
    let (first, second) = match (trial(op, inputs, long), trial(op, inputs, 2 * long)) {
        (Ok(first), Ok(second)) => (first, second),
        // This fault, such as an unsuitable dtype, has nothing to do with the length.
        (Err(first), Err(second)) if first.to_string() == second.to_string() => return Err(first),
        (Err(_), _) | (_, Err(_)) => return Err(refusal()),
    };
    let results = agreed(&first, &second);
    // The empty trial finds a length such as `min(len, 3)`, which the long ones agree on.
    Ok(trial(op, inputs, 0).map_or_else(|_| results.clone(), |empty| agreed(&results, &empty)))
}

/// A length that arguments such as the `k` of `top_k` stay below, and that leaves room in a `usize`
/// for the known axes.
fn trial_length(inputs: &[&Output]) -> usize {
    const BITS_FOR_UNKNOWN_AXES: usize = 32;
    let count = |input: &&Output| input.lengths().iter().filter(|len| len.is_none()).count();
    1 << (BITS_FOR_UNKNOWN_AXES / inputs.iter().map(count).fold(1, usize::max))
}

/// The results of `op` if each unknown length turns out to be `len`.
fn trial(op: &Op, inputs: &[&Output], len: usize) -> Result<Results<Output>> {
    let supposed = |input: &&Output| {
        let shape: Shape = input.lengths().iter().map(|own| own.unwrap_or(len)).collect();
        shape::checked_size(&shape).map(|_| Output::new(input.dtype, shape))
    };
    let inputs = inputs.iter().map(supposed).collect::<Result<Vec<_>>>()?;
    op.infer(&inputs.iter().map(Input::from).collect::<Vec<_>>())
}

/// The results of two trials, with each length on which they differ unknown.
fn agreed(first: &[Output], second: &[Output]) -> Results<Output> {
    let merged = |(a, b): (&Output, &Output)| {
        let mut lengths = a.lengths();
        for (len, other) in lengths.iter_mut().zip(b.lengths().iter()) {
            len.take_if(|len| Some(*len) != *other);
        }
        Output::with_lengths(a.dtype, &lengths)
    };
    first.iter().zip(second).map(merged).collect()
}

/// The result of `change`. It was made for certain lengths, so only a permutation suits unknown ones.
pub(crate) fn rearranged(input: &Output, change: &Rearrange) -> Result<Output> {
    if input.is_known() {
        return Ok(Output::new(input.dtype, change.shape(&input.shape)?));
    }
    let lengths = input.lengths();
    let Rearrange::Permute(order) = change else { return Err(unknown_length(&[lengths])) };
    let permuted: Lengths = order.iter().map(|&axis| lengths[axis]).collect();
    Ok(Output::with_lengths(input.dtype, &permuted))
}

impl<X: Extension> Value<X> {
    /// What `picks` take, where a range along an unknown axis stands for all of that axis.
    pub fn pick_for_any_length(&self, picks: Picks) -> Result<Self> {
        let own = self.output().lengths();
        let mut own = own.iter();
        let len = |pick: &Pick| match *pick {
            Pick::NewAxis => Some(Some(1)),
            Pick::At(_) => own.next().and(None),
            Pick::Range { len, .. } => own.next().map(|whole| whole.and(Some(len))),
        };
        let lengths: Lengths = picks.0.iter().filter_map(len).collect();
        let output = Output::with_lengths(self.dtype(), &lengths);
        shape::checked_size(&output.shape)?;
        Ok(Self::new(NodeKind::View(Rearrange::Pick(picks)), [self.clone()], output))
    }

    /// Its elements under `lengths`, of which one is `None` for "the rest".
    ///
    /// The others must divide its known lengths, so that the rest is a whole number for any data.
    pub fn reshape_for_any_length(&self, lengths: &[Option<usize>]) -> Result<Self> {
        let known_size = |lengths: &[Option<usize>]| {
            shape::checked_size(&lengths.iter().map(|len| len.unwrap_or(1)).collect::<Shape>())
        };
        let own = self.output().lengths();
        let given = known_size(lengths)?;
        let has_one_rest = lengths.iter().filter(|len| len.is_none()).count() == 1;
        if !has_one_rest || given == 0 || !known_size(&own)?.is_multiple_of(given) {
            return Err(unknown_length(&[own]).within("reshape"));
        }
        let output = Output::with_lengths(self.dtype(), lengths);
        let change = Rearrange::Reshape(output.shape.clone());
        Ok(Self::new(NodeKind::View(change), [self.clone()], output))
    }
}

/// The `change` that was recorded from `input` to `output`, for an input whose true shape is `from`.
pub fn for_true_length<'a>(
    change: &'a Rearrange,
    input: &Output,
    output: &Output,
    from: &[usize],
) -> Result<Cow<'a, Rearrange>> {
    if input.is_known() {
        return Ok(Cow::Borrowed(change));
    }
    Ok(match change {
        Rearrange::Reshape(_) => {
            let or_rest = |len: &Option<usize>| len.map_or(-1, |len| len as isize);
            let to: Vec<isize> = output.lengths().iter().map(or_rest).collect();
            Cow::Owned(Rearrange::reshape(from, &to)?)
        }
        Rearrange::Pick(picks) => {
            let mut picks = picks.clone();
            let axes = picks.0.iter_mut().filter(|pick| **pick != Pick::NewAxis).zip(from);
            for (axis, (pick, &len)) in axes.enumerate() {
                match *pick {
                    Pick::At(at) if at >= len => return Err(out_of_bounds(at, axis, len)),
                    Pick::Range { .. } if input.unknown.contains(axis) => *pick = Pick::all(len),
                    Pick::At(_) | Pick::Range { .. } | Pick::NewAxis => {}
                }
            }
            Cow::Owned(Rearrange::Pick(picks))
        }
        Rearrange::Permute(_) => Cow::Borrowed(change),
        Rearrange::Broadcast(_) | Rearrange::Diagonal | Rearrange::Windows { .. } => {
            bail!(Value, "{change:?} was not made for shape {}", Tuple(from))
        }
    })
}
