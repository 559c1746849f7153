//! The state of a deferred array, with its views and assignments.
//!
//! A graph never changes, so assignment makes a new value of the whole array. An array and its views
//! form a family that shares the latest such value, and each member knows its place within it.

use std::fmt;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};

use nthdim_core::index::Pick;
use nthdim_core::op::{MoveOp, Op, Output, UNKNOWN_LEN};
use nthdim_core::{Dense, Layout, Rearrange, Result, bail};
use nthdim_plan::{Kind, Plan, Value};

use super::{run, trace};
use crate::array::State;
use crate::{Array, Options};

struct Family {
    whole: Mutex<Whole>,
    /// Whether members see each other's writes, as with [`Dense::alias`]. If not, a writer leaves.
    aliased: AtomicBool,
    /// Those in force when it was written down.
    options: Option<Options>,
}

struct Whole {
    value: Value,
    assigned: bool,
}

#[derive(Clone)]
pub(crate) struct Deferred {
    /// Its value until someone assigns to the family.
    first: Value,
    family: Arc<Family>,
    /// Its place in a contiguous copy of the whole; `None` if it is the whole.
    place: Option<Arc<Layout>>,
}

impl From<Deferred> for Array {
    fn from(deferred: Deferred) -> Self {
        Self { state: State::Deferred(deferred) }
    }
}

impl fmt::Debug for Deferred {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Deferred").field(self.output()).finish()
    }
}

impl Deferred {
    pub fn new(value: Value) -> Self {
        let whole = Mutex::new(Whole { value: value.clone(), assigned: false });
        let family =
            Family { whole, aliased: AtomicBool::new(false), options: Options::in_scope() };
        Self { first: value, family: Arc::new(family), place: None }
    }

    #[inline]
    pub fn output(&self) -> &Output {
        self.first.output()
    }

    pub fn alias(&self) {
        self.family.aliased.store(true, Ordering::Relaxed);
    }

    fn whole(&self) -> MutexGuard<'_, Whole> {
        self.family.whole.lock().expect("nothing panics under this lock")
    }

    pub fn is_assigned(&self) -> bool {
        self.whole().assigned
    }

    pub fn value(&self) -> Value {
        match (&*self.whole(), &self.place) {
            (Whole { assigned: false, .. }, _) => self.first.clone(),
            (Whole { value, .. }, None) => value.clone(),
            (Whole { value, .. }, Some(place)) => {
                Value::new(Kind::Part((**place).clone()), [value.clone()], self.output().clone())
            }
        }
    }

    pub fn place(&self) -> Result<Layout> {
        self.place
            .as_deref()
            .map_or_else(|| Layout::contiguous(&self.output().shape), |x| Ok(x.clone()))
    }

    pub fn rearrange(&self, change: &Rearrange) -> Result<Self> {
        let Output { dtype, shape: from } = self.output();
        let mut shape = change.shape(from)?;
        let is_known = !from.contains(&UNKNOWN_LEN) && !shape.contains(&UNKNOWN_LEN);
        if !is_known {
            check_suits_any_length(change, from)?;
            shape.iter_mut().filter(|len| **len > UNKNOWN_LEN).for_each(|len| *len = UNKNOWN_LEN);
        }
        let view =
            Value::new(Kind::View(change.clone()), [self.value()], Output { dtype: *dtype, shape });
        Ok(match change.apply(&self.place()?)? {
            Some(place) => {
                Self { first: view, family: self.family.clone(), place: Some(Arc::new(place)) }
            }
            None => Self::new(view),
        })
    }

    /// Leaves a family whose other members must not see a write.
    pub fn prepare_to_write(&mut self) -> Result<()> {
        if self.place()?.may_overlap_itself() {
            bail!(Value, "the array is read-only");
        } else if self.whole().value.output().shape.contains(&UNKNOWN_LEN) {
            bail!(
                Value,
                "an array whose length depends on the data must be computed before it is assigned to"
            );
        } else if !self.family.aliased.load(Ordering::Relaxed) {
            *self = Self::new(self.value());
        }
        Ok(())
    }

    /// Records a write of `operands[0]` to `part` of the whole, or to what `lookup` takes of that by
    /// the other operands.
    pub fn assign(&self, part: Layout, lookup: Option<MoveOp>, operands: &[&Array]) -> Result<()> {
        let mut inputs = operands.iter().map(|x| x.value()).collect::<Result<Vec<_>>>()?;
        let mut target = Output { dtype: self.output().dtype, shape: part.shape().into() };
        if let Some(op) = &lookup {
            let part = Value::new(Kind::Part(part.clone()), [], target);
            let inputs = [part].into_iter().chain(inputs[1..].iter().cloned()).collect();
            target = Value::apply(&Op::Move(op.clone()), inputs)?[0].output().clone();
        }
        if !target.shape.contains(&UNKNOWN_LEN) && !operands[0].shape().contains(&UNKNOWN_LEN) {
            nthdim_cpu::moves::fitted(&Layout::contiguous(operands[0].shape())?, &target.shape)?;
        }
        let mut whole = self.whole();
        inputs.insert(0, whole.value.clone());
        let value = Value::new(Kind::Assign(part, lookup), inputs, whole.value.output().clone());
        *whole = Whole { value, assigned: true };
        Ok(())
    }

    /// The elements, which stay with the array if they are few.
    pub fn show(&self, most: usize) -> Result<Option<Dense>> {
        let value = self.value();
        let size = self.output().shape.iter().fold(1, |size: usize, &len| size.saturating_mul(len));
        if size > most || (trace::is_tracing() && value.varies()) || value.is_traced() {
            return Ok(None);
        }
        let dense = compute(&[self])?.swap_remove(0);
        value.keep(dense.clone());
        Ok(Some(dense))
    }
}

/// Fails unless `change`, which was resolved for a stand-in length, is right for the true one.
fn check_suits_any_length(change: &Rearrange, from: &[usize]) -> Result<()> {
    let suits = match change {
        Rearrange::Permute(_) => true,
        Rearrange::Reshape(to) => {
            let mut long = to.iter().filter(|&&len| len > UNKNOWN_LEN / 4);
            long.next().is_some_and(|len| len % UNKNOWN_LEN == 0) && long.next().is_none()
        }
        Rearrange::Pick(picks) => {
            let picks = picks.0.iter().filter(|pick| **pick != Pick::NewAxis);
            picks.zip(from).all(|(pick, &len)| match *pick {
                Pick::At(position) if position < UNKNOWN_LEN / 4 => true,
                pick => len != UNKNOWN_LEN || pick == Pick::all(len),
            })
        }
        _ => false,
    };
    if !suits {
        bail!(Value, "this needs a length that depends on the data; compute the array first");
    }
    Ok(())
}

/// The elements of each array, in memory of its own.
pub(super) fn compute(arrays: &[&Deferred]) -> Result<Vec<Dense>> {
    let values: Vec<Value> = arrays.iter().map(|array| array.value()).collect();
    if values.iter().any(Value::is_traced) {
        bail!(
            Type,
            "a traced value has no elements yet, so a compiled function cannot branch on it or convert \
             it to a number or another kind of array; choose between values with `where`"
        );
    }
    let plan = Plan::new(&values)?;
    trace::pin_inputs(&plan)?;
    let run = || run::run(&plan, &[]);
    match arrays.iter().find_map(|array| array.family.options.as_ref()) {
        Some(options) if Options::in_scope().is_none() => options.scope(run),
        _ => run(),
    }
}

impl Deferred {
    /// The elements, in memory of their own.
    pub fn compute(&self) -> Result<Dense> {
        Ok(compute(&[self])?.swap_remove(0))
    }
}
