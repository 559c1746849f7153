//! The state of a deferred array, with its views and assignments.
//!
//! A graph never changes, so an assignment makes a new value of the whole array. As in NumPy, an array
//! and its views have one *base*. The base holds the latest value, and each view knows its place in that.

use std::fmt;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};

use nthdim_core::op::{MoveOp, Op, Output};
use nthdim_core::{DType, Dense, Layout, Rearrange, Result, Shape, bail};
use nthdim_graph::{for_true_length, unknown_length};
use nthdim_stream::{NodeKind, TileOp, Value};

use super::trace;
use crate::array::Backing;
use crate::{Array, Options};

/// What an array shares with its views.
struct Base {
    latest: Mutex<Latest>,
    /// Whether its arrays see each other's writes, as with [`Dense::alias`]. If not, an array that is
    /// assigned to first gets a base of its own.
    aliased: AtomicBool,
    write_mode: WriteMode,
    /// The options that were in scope when it was recorded.
    options: Option<Options>,
}

/// What an assignment to a base does.
#[derive(Clone, Copy, PartialEq)]
enum WriteMode {
    /// It becomes a step of the graph.
    Recorded,
    /// It fails, since the base stands for an array that a traced function captures.
    Captured,
    /// It fails, since the array is read-only.
    Refused,
    /// It is done at once, in memory. The array was deferred only because it is larger than the budget.
    Allocating,
}

/// The value of a base after all the assignments so far.
struct Latest {
    value: Value,
    assignments: u64,
}

#[derive(Clone)]
pub(crate) struct Deferred {
    /// Its value until someone assigns to the base.
    first: Value,
    base: Arc<Base>,
    /// Its place in a contiguous copy of the whole, read as its own dtype; `None` if it is the whole.
    place: Option<Arc<Layout>>,
}

impl From<Deferred> for Array {
    fn from(deferred: Deferred) -> Self {
        Self { backing: Backing::Deferred(deferred) }
    }
}

impl fmt::Debug for Deferred {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Deferred").field(self.output()).finish()
    }
}

impl Deferred {
    pub fn new(value: Value) -> Self {
        Self::under(value, Options::in_scope())
    }

    pub fn under(value: Value, options: Option<Options>) -> Self {
        Self::with_new_base(value, WriteMode::Recorded, options)
    }

    /// Stands for an array that a traced function captures.
    pub fn captured(value: Value) -> Self {
        Self::with_new_base(value, WriteMode::Captured, Options::in_scope())
    }

    pub fn read_only(value: Value) -> Self {
        Self::with_new_base(value, WriteMode::Refused, Options::in_scope())
    }

    pub fn unallocated(value: Value) -> Self {
        Self::with_new_base(value, WriteMode::Allocating, Options::in_scope())
    }

    fn with_new_base(value: Value, write_mode: WriteMode, options: Option<Options>) -> Self {
        let latest = Mutex::new(Latest { value: value.clone(), assignments: 0 });
        let base = Base { latest, aliased: AtomicBool::new(false), write_mode, options };
        Self { first: value, base: Arc::new(base), place: None }
    }

    pub fn options(&self) -> Option<&Options> {
        self.base.options.as_ref()
    }

    /// A new array of this value, under the same options.
    fn derived(&self, value: Value, write_mode: WriteMode) -> Self {
        Self::with_new_base(value, write_mode, self.base.options.clone().or_else(Options::in_scope))
    }

    /// The same value in a base of its own, which sees no assignment to this one.
    pub fn detached(&self) -> Self {
        Self::under(self.value(), self.base.options.clone())
    }

    #[inline]
    pub fn output(&self) -> &Output {
        self.first.output()
    }

    pub fn alias(&self) {
        self.base.aliased.store(true, Ordering::Relaxed);
    }

    fn latest(&self) -> MutexGuard<'_, Latest> {
        self.base.latest.lock().expect("nothing panics under this lock")
    }

    pub fn assignments(&self) -> u64 {
        self.latest().assignments
    }

    pub fn value(&self) -> Value {
        match (&*self.latest(), &self.place) {
            (Latest { assignments: 0, .. }, _) => self.first.clone(),
            (Latest { value, .. }, None) => value.clone(),
            (Latest { value, .. }, Some(place)) => {
                let whole = read_as(value, self.output().dtype);
                Value::new(NodeKind::Part((**place).clone()), [whole], self.output().clone())
            }
        }
    }

    /// How its elements lie in a contiguous copy of the whole.
    ///
    /// If a length is unknown, only the order of the strides has a meaning.
    pub fn place(&self) -> Result<Layout> {
        /// The shortest axis whose stride matters.
        const ANY_LENGTH: usize = 2;
        if let Some(place) = &self.place {
            return Ok((**place).clone());
        }
        let lengths = self.output().lengths();
        Layout::contiguous(&lengths.iter().map(|len| len.unwrap_or(ANY_LENGTH)).collect::<Shape>())
    }

    pub fn rearrange(&self, change: &Rearrange) -> Result<Self> {
        self.view(self.value().view(change.clone())?)
    }

    /// The array of `view`, which is a [`NodeKind::View`] of this one's value.
    pub fn view(&self, view: Value) -> Result<Self> {
        let NodeKind::View(change) = view.kind() else { unreachable!("the value is a view") };
        let place = self.place()?;
        let place = match for_true_length(change, self.output(), view.output(), place.shape()) {
            Ok(change) => change.apply(&place)?,
            // The position lies along an unknown axis, beyond the length that stands in for that.
            Err(_) => Some(Layout::contiguous(view.shape())?),
        };
        Ok(match place {
            Some(place) => {
                Self { first: view, base: self.base.clone(), place: Some(Arc::new(place)) }
            }
            None => self.derived(view, WriteMode::Recorded),
        })
    }

    /// `part`, which reads some of these bytes as another dtype, as a view of this array. `locate`
    /// turns the place of this array into that of the part.
    pub fn reinterpreted(
        &self,
        part: Value,
        locate: impl FnOnce(&Layout) -> Result<Layout>,
    ) -> Self {
        let whole = self.latest().value.output().clone();
        let divides = whole.bytes().is_multiple_of(part.dtype().size());
        match self.place().and_then(|place| locate(&place)) {
            Ok(place) if divides && whole.is_known() => {
                Self { first: part, base: self.base.clone(), place: Some(Arc::new(place)) }
            }
            _ => self.derived(part, WriteMode::Recorded),
        }
    }

    /// Fails if it cannot be assigned to, and gives it a base of its own if no other array may see that.
    pub fn prepare_to_write(&mut self) -> Result<()> {
        let whole = self.latest().value.output().clone();
        if self.base.write_mode == WriteMode::Refused || self.place()?.may_overlap_itself() {
            bail!(Value, "the array is read-only");
        } else if !whole.is_known() {
            return Err(unknown_length(&[whole.lengths()]).within("assignment"));
        } else if !self.base.aliased.load(Ordering::Relaxed) {
            let allocates = self.base.write_mode == WriteMode::Allocating;
            *self = self.derived(
                self.value(),
                if allocates { WriteMode::Allocating } else { WriteMode::Recorded },
            );
        } else if self.base.write_mode == WriteMode::Captured {
            bail!(Value, "a compiled function cannot write to an array that it captures");
        }
        Ok(())
    }

    /// Records a write of `operands[0]` to `part` of the whole, or to what `lookup` takes of that by
    /// the other operands.
    pub fn assign(&self, part: Layout, lookup: Option<MoveOp>, operands: &[&Array]) -> Result<()> {
        let mut inputs = operands.iter().map(|x| x.value()).collect::<Result<Vec<_>>>()?;
        let mut target = Output::new(self.output().dtype, part.shape().into());
        if let Some(op) = &lookup {
            let part = Value::new(NodeKind::Part(part.clone()), [], target);
            let inputs = [part].into_iter().chain(inputs[1..].iter().cloned()).collect();
            target = Value::apply(&Op::Move(op.clone()), inputs)?[0].output().clone();
        }
        if target.is_known() && operands[0].has_known_shape() {
            nthdim_cpu::moves::fitted(&Layout::contiguous(operands[0].shape())?, &target.shape)?;
        }
        if self.base.write_mode == WriteMode::Allocating
            && !trace::is_tracing()
            && self.has_dtype_of_base()
        {
            return self.write_now(part, lookup, operands);
        }
        let mut whole = self.latest();
        let old = read_as(&whole.value, self.output().dtype);
        let output = whole.value.output();
        inputs.insert(0, old.clone());
        let mut value = Value::new(NodeKind::Assign(part, lookup), inputs, old.output().clone());
        if old.output().dtype != output.dtype {
            value = reshaped(read_as(&value, output.dtype), output.shape.clone());
        }
        *whole = Latest { value, assignments: whole.assignments + 1 };
        Ok(())
    }

    fn has_dtype_of_base(&self) -> bool {
        self.latest().value.dtype() == self.output().dtype
    }

    /// As [`Deferred::assign`], in place unless a deferred result still needs the old elements.
    fn write_now(&self, part: Layout, lookup: Option<MoveOp>, operands: &[&Array]) -> Result<()> {
        // Nothing that depends on the base may be computed once that is locked.
        let is_large = |x: &&Array| x.is_pending() && Array::is_too_large(x.dtype(), x.shape());
        let operands = if operands.iter().any(is_large) {
            super::persist(operands)?
        } else {
            super::compute(operands)?
        };
        let value = self.latest().value.clone();
        let mut target = match value.kind() {
            NodeKind::Constant(dense) => dense.clone(),
            _ => self.derived(value.clone(), WriteMode::Recorded).compute()?,
        };
        if *target.layout() != Layout::contiguous(target.shape())? {
            target = nthdim_cpu::copy(&target)?;
        }
        let mut whole = self.latest();
        let output = value.output().clone();
        let mut target = Array::from(target);
        drop(value);
        // This releases the base's hold on the elements, so that the write need not copy them.
        whole.value = TileOp::iota(0);
        let written = crate::index::write_part(
            &mut target,
            part,
            lookup.as_ref(),
            &operands[1..],
            &operands[0],
        );
        let value = Value::new(NodeKind::Constant(target.dense()?.into_owned()), [], output);
        *whole = Latest { value, assignments: whole.assignments + 1 };
        written
    }

    /// The elements, which stay with the array if they are few.
    pub fn show(&self, most: usize) -> Result<Option<Dense>> {
        let value = self.value();
        if value.size() > most || (trace::is_tracing() && value.varies()) || value.is_traced() {
            return Ok(None);
        }
        let dense = self.compute()?;
        value.keep([dense.clone()].into());
        Ok(Some(dense))
    }
}

fn reshaped(value: Value, shape: Shape) -> Value {
    let output = Output::new(value.output().dtype, shape.clone());
    Value::new(NodeKind::View(Rearrange::Reshape(shape)), [value], output)
}

/// `whole` itself if it has this dtype, and otherwise its bytes as a contiguous row of it.
fn read_as(whole: &Value, dtype: DType) -> Value {
    let from = whole.output().dtype;
    let size = whole.output().shape.iter().product();
    if from == dtype {
        return whole.clone();
    }
    let row = reshaped(whole.clone(), Shape::from_slice(&[size]));
    // The cast makes the row contiguous, and puts it in native byte order.
    let row = Value::new(NodeKind::Op(Op::Cast(from)), [row.clone()], row.output().clone());
    let shape = Shape::from_slice(&[size * from.size() / dtype.size()]);
    Value::new(NodeKind::Bits, [row], Output::new(dtype, shape))
}
