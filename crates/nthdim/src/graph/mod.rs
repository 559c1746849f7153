//! Deferred arrays, whose operations are recorded and later run as one optimised plan.
//!
//! ```
//! use nthdim::{array, graph};
//!
//! let x = array![3.0, 4.0].lazy();
//! let norm = (&x * &x)?.sum(..)?.sqrt()?;
//! assert!(graph::explain(&[&norm])?.starts_with("1. multiply, sum ->"));
//! assert_eq!(norm.compute()?.item::<f64>()?, 5.0);
//! # Ok::<(), nthdim::Error>(())
//! ```

mod deferred;
mod evaluate;
mod lengths;
mod run;
mod trace;

use nthdim_core::op::{MoveOp, Op, Output, Results};
use nthdim_core::{DType, Layout, Result, bail};
use nthdim_stream::{NodeKind, Plan, TileOp, Value};

pub(crate) use self::deferred::Deferred;
pub(crate) use self::evaluate::check_untraced;
pub(crate) use self::run::{run, unshared};
pub use self::trace::{Compiled, Trace, is_tracing};
pub(crate) use self::trace::{is_captured, suspend};
use crate::array::{Backing, Route};
use crate::device::gpu;
use crate::stream::{self, leaf};
use crate::{Array, Options};

impl Array {
    /// A deferred array that reads this one whenever it is computed.
    ///
    /// Operations on it are checked at once, but only recorded. Assigning to it leaves this array as it is.
    #[must_use]
    pub fn lazy(&self) -> Self {
        if self.is_deferred() { self.clone() } else { Deferred::new(self.live_value()).into() }
    }

    /// Whether its elements have yet to be computed.
    #[inline]
    pub fn is_deferred(&self) -> bool {
        self.as_deferred().is_some()
    }

    /// The array in memory: computed if it is deferred, and loaded if it is stored.
    pub fn compute(&self) -> Result<Self> {
        Ok(compute(&[self])?.swap_remove(0))
    }

    /// Computes a small deferred result now, so that taking it apart does not repeat the work.
    #[doc(hidden)]
    pub fn compute_if_small(&self) -> Result<()> {
        self.as_computable().map_or(Ok(()), |deferred| {
            under_options(&[self], || evaluate::compute_if_small(deferred))
        })
    }

    /// What it holds, if it is deferred.
    #[inline]
    fn as_deferred(&self) -> Option<&Deferred> {
        match &self.backing {
            Backing::Deferred(deferred) => Some(deferred),
            Backing::Memory(_) | Backing::Stored(_) | Backing::Device(_) => None,
        }
    }

    /// As [`Array::as_deferred`], except in a traced function, where nothing is computed.
    fn as_computable(&self) -> Option<&Deferred> {
        self.as_deferred().filter(|_| !is_tracing())
    }

    /// The same elements, such that no write to the result reaches this array, unless that is on a GPU.
    #[doc(hidden)]
    #[inline]
    pub fn detached(&self) -> Result<Self> {
        Ok(match &self.backing {
            Backing::Memory(dense) => nthdim_cpu::copy(dense)?.into(),
            Backing::Deferred(deferred) => deferred.detached().into(),
            Backing::Stored(_) | Backing::Device(_) => self.clone(),
        })
    }

    /// The deferred array that stands for it in a traced function that [captures](Route::Captured) it.
    pub(crate) fn stand_in(&self) -> Deferred {
        Deferred::captured(self.live_value())
    }

    /// Its state as a deferred array, if operations on it are recorded.
    #[inline]
    pub(crate) fn deferred(&self) -> Option<Deferred> {
        match self.route() {
            Route::Deferred(deferred) => Some(deferred.clone()),
            Route::Captured => Some(self.stand_in()),
            Route::Memory(_) | Route::Stored(_) | Route::Device(_) => None,
        }
    }

    /// A view of its bytes as `dtype`.
    ///
    /// `locate` turns the layout of the array into that of the view, and `record` gives the view as a
    /// step of a graph. Such a view of a stored array refuses writes, which would never reach the store.
    #[inline]
    pub(crate) fn reinterpreted(
        &self,
        dtype: DType,
        locate: impl FnOnce(&Layout) -> Result<Layout>,
        record: impl FnOnce() -> Result<Value>,
    ) -> Result<Self> {
        let deferred = match self.route() {
            Route::Memory(dense) => {
                return Ok(dense.reinterpret(dtype, locate(dense.layout())?)?.into());
            }
            Route::Device(tensor) => {
                return Ok(tensor.reinterpret(dtype, locate(tensor.layout())?)?.into());
            }
            Route::Stored(stored) => Deferred::read_only(leaf::as_it_is(stored)?),
            Route::Deferred(deferred) => deferred.clone(),
            Route::Captured => self.stand_in(),
        };
        Ok(deferred.reinterpreted(record()?, locate).into())
    }

    /// Whether an array of this dtype and shape is too large for the budget, so that making it is
    /// deferred. One that is too large for any disk is not, so that it fails at once.
    #[inline]
    pub(crate) fn is_too_large(dtype: DType, shape: &[usize]) -> bool {
        /// The planner's least budget. Smaller arrays need not look the budget up.
        const ALWAYS_FITS: usize = 32 << 10;
        /// A pebibyte.
        const FITS_NO_DISK: usize = 1 << 50;
        let bytes = shape.iter().fold(dtype.size(), |bytes, &len| bytes.saturating_mul(len));
        (ALWAYS_FITS..FITS_NO_DISK).contains(&bytes) && bytes > Options::in_force().budget()
    }

    /// This array, deferred because it is larger than the budget. The first assignment allocates it.
    pub(crate) fn unallocated(&self) -> Result<Self> {
        Ok(Deferred::unallocated(self.value()?).into())
    }

    /// The deferred int64 numbers below `len`.
    pub(crate) fn iota(len: usize) -> Result<Self> {
        nthdim_core::shape::checked_size(&[len])?;
        Ok(Deferred::new(TileOp::iota(len)).into())
    }

    /// The options that it keeps, if it is deferred.
    pub(crate) fn options(&self) -> Option<&Options> {
        self.as_deferred()?.options()
    }

    /// The array as Python holds it. Once its memory is aliased, every clone and view sees its writes.
    ///
    /// What a traced function makes for itself is deferred, so that traced values can be written to it.
    #[doc(hidden)]
    #[inline]
    pub fn share(&mut self) {
        if is_tracing() && self.in_memory().is_some() {
            *self = self.lazy();
        }
        match &self.backing {
            Backing::Deferred(deferred) => deferred.alias(),
            Backing::Device(tensor) => tensor.alias(),
            Backing::Memory(_) | Backing::Stored(_) => {}
        }
    }

    /// How often it or one of its views has been assigned to, if it is deferred.
    fn assignments(&self) -> u64 {
        self.as_deferred().map_or(0, Deferred::assignments)
    }

    /// Its bytes read as `dtype`, which changes the length of the last axis to match.
    pub(crate) fn bits(&self, dtype: DType) -> Result<Value> {
        let mut lengths = self.lengths();
        if dtype.size() != self.itemsize() {
            let last = self.ndim().checked_sub(1);
            let len = last.map(|axis| self.known_len(axis)).transpose()?;
            let bytes = len.map(|len| len * self.itemsize());
            let Some(bytes) = bytes.filter(|bytes| bytes.is_multiple_of(dtype.size())) else {
                bail!(Value, "view: {} of shape {lengths} cannot be read as {dtype}", self.dtype());
            };
            lengths[self.ndim() - 1] = Some(bytes / dtype.size());
        }
        Ok(Value::new(NodeKind::Bits, [self.value()?], Output::with_lengths(dtype, &lengths)))
    }

    fn describe(&self) -> Output {
        Output::with_lengths(self.dtype(), &self.lengths())
    }

    /// Its elements as they will be when a plan runs.
    pub(crate) fn live_value(&self) -> Value {
        let kind = match &self.backing {
            Backing::Deferred(deferred) => return deferred.value(),
            Backing::Device(tensor) => return gpu::live_value(tensor),
            Backing::Memory(dense) if dense.is_aliased() => NodeKind::Memory(dense.clone()),
            Backing::Memory(dense) => NodeKind::Constant(dense.clone()),
            Backing::Stored(stored) => leaf::as_it_will_be(stored),
        };
        Value::new(kind, [], self.describe())
    }

    /// Its elements as an operand: as they are now, except that a traced function reads them anew
    /// on each call.
    fn value(&self) -> Result<Value> {
        let snapshot = match self.route() {
            Route::Deferred(_) | Route::Captured => return Ok(self.live_value()),
            Route::Device(tensor) => return Ok(gpu::live_value(&gpu::snapshot(tensor)?)),
            Route::Stored(stored) => return leaf::as_it_is(stored),
            Route::Memory(dense) if dense.is_aliased() => nthdim_cpu::fused::snapshot(dense)?,
            Route::Memory(dense) => dense.clone(),
        };
        Ok(Value::constant(snapshot))
    }
}

/// Records `op`, whose inputs are checked now.
pub(crate) fn record(op: &Op, inputs: &[&Array]) -> Result<Results<Array>> {
    let values = inputs.iter().map(|input| input.value()).collect::<Result<_>>()?;
    let mut results = Value::apply(op, values)?;
    if let (Op::Move(MoveOp::Compress { axis }), [_, mask]) = (op, inputs)
        && mask.in_memory().is_some()
    {
        results[0] =
            results[0].with_length(*axis, nthdim_cpu::moves::count_true(&*mask.operand()?)?);
    }
    let options = options_for(inputs);
    Ok(results.into_iter().map(|value| Deferred::under(value, options.clone()).into()).collect())
}

/// The options in scope. Any that are unset come from those under which `arrays` were recorded.
pub(crate) fn options_for(arrays: &[&Array]) -> Option<Options> {
    let kept = arrays.iter().filter_map(|array| array.options());
    kept.fold(Options::in_scope(), |all, kept| Some(all.unwrap_or_default().or(kept)))
}

/// Runs `work` under [`options_for`] these arrays.
fn under_options<R>(arrays: &[&Array], work: impl FnOnce() -> R) -> R {
    options_for(arrays).unwrap_or_default().scope(work)
}

/// The arrays in memory. Work that they have in common is done once.
pub fn compute(arrays: &[&Array]) -> Result<Vec<Array>> {
    let deferred: Vec<_> = arrays.iter().filter_map(|array| array.as_computable()).collect();
    let mut computed = if deferred.is_empty() {
        Vec::new()
    } else {
        under_options(arrays, || evaluate::compute(&deferred))?
    }
    .into_iter();
    let in_memory = |&array: &&Array| match array.route() {
        // Inside a traced function nothing can be computed yet, and nothing needs to be.
        Route::Deferred(_) if is_tracing() => Ok(array.clone()),
        Route::Deferred(_) => Ok(computed.next().expect("one result for each deferred array")),
        Route::Stored(stored) => Ok(crate::store::load(stored)?.into()),
        Route::Memory(_) | Route::Device(_) | Route::Captured => Ok(array.clone()),
    };
    arrays.iter().map(in_memory).collect()
}

/// As [`compute`], for deferred arrays that nothing will use again, so that no result is worth keeping.
pub(crate) fn compute_once(arrays: &[&Array]) -> Result<Vec<Array>> {
    stream::compute(plan_of(arrays)?)
}

/// What [`compute`] would do, as text: its passes, the bytes that they read, and the peak memory.
pub fn explain(arrays: &[&Array]) -> Result<String> {
    if arrays.is_empty() {
        bail!(Value, "explain: there are no arrays");
    }
    under_options(arrays, || stream::explain(plan_of(arrays)?))
}

fn plan_of(arrays: &[&Array]) -> Result<Plan> {
    Plan::new(&arrays.iter().map(|array| array.live_value()).collect::<Vec<_>>())
}

/// The same arrays, for saving one by one without reading what they are made from again for each:
/// those that are far smaller than that are [persisted](persist) together.
pub fn share_passes(arrays: &[&Array]) -> Result<Vec<Array>> {
    /// A result is a summary if computing it takes at least this many times its own memory.
    const SUMMARY_RATIO: f64 = 4.0;
    let is_summary = |array: &Array| {
        let footprint = plan_of(&[array])?.footprint();
        Ok(array.is_deferred() && footprint.results <= footprint.peak / SUMMARY_RATIO)
    };
    let chosen = arrays.iter().map(|array| is_summary(array)).collect::<Result<Vec<bool>>>()?;
    let summaries: Vec<&Array> =
        arrays.iter().zip(&chosen).filter(|x| *x.1).map(|x| *x.0).collect();
    let mut kept = if summaries.len() > 1 { persist(&summaries)? } else { Vec::new() }.into_iter();
    let each = |(&array, is_chosen): (&&Array, bool)| {
        is_chosen.then(|| kept.next()).flatten().unwrap_or_else(|| array.clone())
    };
    Ok(arrays.iter().zip(chosen).map(each).collect())
}

/// The arrays as they are now, computed in passes that they share, and kept within the memory budget:
/// in memory if they are small, and otherwise in spill files that last as long as the results do.
///
/// The results are deferred arrays that no later edit of a store affects.
pub fn persist(arrays: &[&Array]) -> Result<Vec<Array>> {
    if is_tracing() {
        return Ok(arrays.iter().copied().cloned().collect());
    }
    under_options(arrays, || {
        let plan = plan_of(arrays)?;
        evaluate::check_untraced(&plan.values())?;
        Ok(stream::keep(plan)?.into_iter().map(|value| Deferred::new(value).into()).collect())
    })
}
