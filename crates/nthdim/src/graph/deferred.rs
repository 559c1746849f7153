//! The state of a deferred array, with its views and assignments.
//!
//! A graph never changes, so assignment makes a new value of the whole array. An array and its views
//! form a family that shares the latest such value, and each member knows its place within it.

use std::fmt;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};

use nthdim_core::op::{MoveOp, Op, Output, Results};
use nthdim_core::{DType, Dense, Layout, Rearrange, Result, Shape, bail};
use nthdim_graph::{for_true_length, unknown_length};
use nthdim_stream::{NodeKind, Plan, TileOp, Value};

use super::trace;
use crate::array::State;
use crate::{Array, Options, stream};

struct Family {
    whole: Mutex<Whole>,
    /// Whether members see each other's writes, as with [`Dense::alias`]. If not, a writer leaves.
    aliased: AtomicBool,
    writing: Writing,
    /// Those in force when it was written down.
    options: Option<Options>,
}

/// What an assignment to a family does.
#[derive(Clone, Copy, PartialEq)]
enum Writing {
    Recorded,
    /// It fails, since the family stands for an array that a traced function captures.
    Captured,
    Refused,
    /// It is done at once, in memory. The family was too large to be made unasked.
    Made,
}

struct Whole {
    value: Value,
    assignments: u64,
}

#[derive(Clone)]
pub(crate) struct Deferred {
    /// Its value until someone assigns to the family.
    first: Value,
    family: Arc<Family>,
    /// Its place in a contiguous copy of the whole, read as its own dtype; `None` if it is the whole.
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
        Self::under(value, Options::in_scope())
    }

    pub fn under(value: Value, options: Option<Options>) -> Self {
        Self::found(value, Writing::Recorded, options)
    }

    /// Stands for an array that a traced function captures.
    pub fn captured(value: Value) -> Self {
        Self::found(value, Writing::Captured, Options::in_scope())
    }

    pub fn read_only(value: Value) -> Self {
        Self::found(value, Writing::Refused, Options::in_scope())
    }

    pub fn unmade(value: Value) -> Self {
        Self::found(value, Writing::Made, Options::in_scope())
    }

    fn found(value: Value, writing: Writing, options: Option<Options>) -> Self {
        let whole = Mutex::new(Whole { value: value.clone(), assignments: 0 });
        let family = Family { whole, aliased: AtomicBool::new(false), writing, options };
        Self { first: value, family: Arc::new(family), place: None }
    }

    pub fn options(&self) -> Option<&Options> {
        self.family.options.as_ref()
    }

    /// A new array of this value, under the same options.
    fn beside(&self, value: Value, writing: Writing) -> Self {
        Self::found(value, writing, self.family.options.clone().or_else(Options::in_scope))
    }

    /// The same value in a family of its own, which sees no assignment to this one.
    pub fn detached(&self) -> Self {
        Self::under(self.value(), self.family.options.clone())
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

    pub fn assignments(&self) -> u64 {
        self.whole().assignments
    }

    pub fn value(&self) -> Value {
        match (&*self.whole(), &self.place) {
            (Whole { assignments: 0, .. }, _) => self.first.clone(),
            (Whole { value, .. }, None) => value.clone(),
            (Whole { value, .. }, Some(place)) => {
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
                Self { first: view, family: self.family.clone(), place: Some(Arc::new(place)) }
            }
            None => self.beside(view, Writing::Recorded),
        })
    }

    /// `part`, which reads some of these bytes as another dtype, as a view of this array. `locate`
    /// turns the place of this array into that of the part.
    pub fn adopt(&self, part: Value, locate: impl FnOnce(&Layout) -> Result<Layout>) -> Self {
        let whole = self.whole().value.output().clone();
        let divides = whole.bytes().is_multiple_of(part.dtype().size());
        match self.place().and_then(|place| locate(&place)) {
            Ok(place) if divides && whole.is_known() => {
                Self { first: part, family: self.family.clone(), place: Some(Arc::new(place)) }
            }
            _ => self.beside(part, Writing::Recorded),
        }
    }

    /// Leaves a family whose other members must not see a write.
    pub fn prepare_to_write(&mut self) -> Result<()> {
        let whole = self.whole().value.output().clone();
        if self.family.writing == Writing::Refused || self.place()?.may_overlap_itself() {
            bail!(Value, "the array is read-only");
        } else if !whole.is_known() {
            return Err(unknown_length(&[whole.lengths()]).within("assignment"));
        } else if !self.family.aliased.load(Ordering::Relaxed) {
            let is_made = self.family.writing == Writing::Made;
            *self =
                self.beside(self.value(), if is_made { Writing::Made } else { Writing::Recorded });
        } else if self.family.writing == Writing::Captured {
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
        if self.family.writing == Writing::Made
            && !trace::is_tracing()
            && self.dtype_is_the_wholes()
        {
            return self.write_now(part, lookup, operands);
        }
        let mut whole = self.whole();
        let (old, output) = (read_as(&whole.value, self.output().dtype), whole.value.output());
        inputs.insert(0, old.clone());
        let mut value = Value::new(NodeKind::Assign(part, lookup), inputs, old.output().clone());
        if old.output().dtype != output.dtype {
            value = reshaped(read_as(&value, output.dtype), output.shape.clone());
        }
        *whole = Whole { value, assignments: whole.assignments + 1 };
        Ok(())
    }

    fn dtype_is_the_wholes(&self) -> bool {
        self.whole().value.dtype() == self.output().dtype
    }

    /// As [`Deferred::assign`], in place unless a deferred result still needs the old elements.
    fn write_now(&self, part: Layout, lookup: Option<MoveOp>, operands: &[&Array]) -> Result<()> {
        let (operands, value) = (super::compute(operands)?, self.whole().value.clone());
        let mut target = match value.kind() {
            NodeKind::Constant(dense) => dense.clone(),
            _ => self.beside(value.clone(), Writing::Recorded).compute()?,
        };
        if *target.layout() != Layout::contiguous(target.shape())? {
            target = nthdim_cpu::copy(&target)?;
        }
        let (mut whole, output, mut target) =
            (self.whole(), value.output().clone(), Array::from(target));
        drop(value);
        whole.value = TileOp::iota(0);
        let written = crate::index::write_part(
            &mut target,
            part,
            lookup.as_ref(),
            &operands[1..],
            &operands[0],
        );
        let value = Value::new(NodeKind::Constant(target.dense()?.into_owned()), [], output);
        *whole = Whole { value, assignments: whole.assignments + 1 };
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
    let (from, size) = (whole.output().dtype, whole.output().shape.iter().product());
    if from == dtype {
        return whole.clone();
    }
    let row = reshaped(whole.clone(), Shape::from_slice(&[size]));
    // The cast makes the row contiguous, and puts it in native byte order.
    let row = Value::new(NodeKind::Op(Op::Cast(from)), [row.clone()], row.output().clone());
    let shape = Shape::from_slice(&[size * from.size() / dtype.size()]);
    Value::new(NodeKind::Bits, [row], Output::new(dtype, shape))
}

pub(crate) fn check_untraced(values: &[Value]) -> Result<()> {
    if values.iter().any(Value::is_traced) {
        bail!(
            Type,
            "a traced value has no elements yet, so a compiled function cannot branch on it or convert \
             it to a number or another kind of array; choose between values with `where`"
        );
    }
    Ok(())
}

/// The results that are kept may together take up this share of the memory budget.
const KEPT_SHARE: usize = 4;

/// Whether a node reads elements anew whenever it is computed, or puts its results on a GPU.
fn is_live(kind: &NodeKind) -> bool {
    matches!(kind, NodeKind::Memory(_) | NodeKind::Resident(..) | NodeKind::Transfer(_))
        || matches!(kind, NodeKind::Extension(TileOp::Load(leaf)) if leaf.is_live())
}

fn worth_keeping(values: &[Value]) -> Vec<Results<Value>> {
    nthdim_graph::worth_keeping(values, is_live, Options::in_force().budget() / KEPT_SHARE)
}

/// The elements of each of `values`, in memory of its own. The nodes of `kept` keep theirs.
fn compute_keeping(mut values: Vec<Value>, kept: &[Results<Value>]) -> Result<Vec<Array>> {
    let asked = values.len();
    values.extend(kept.iter().flatten().cloned());
    let mut results = stream::compute(Plan::new(&values)?)?;
    let mut extras = results.split_off(asked).into_iter();
    for node in kept {
        let elements = extras.by_ref().take(node.len()).map(|x| Ok(x.dense()?.into_owned()));
        node[0].keep(elements.collect::<Result<_>>()?);
    }
    Ok(results)
}

/// The elements of each array, in memory of its own. Small results on the way are kept.
pub(super) fn compute(arrays: &[&Deferred]) -> Result<Vec<Array>> {
    let values: Vec<Value> = arrays.iter().map(|array| array.value()).collect();
    check_untraced(&values)?;
    let kept = worth_keeping(&values);
    compute_keeping(values, &kept)
}

/// Computes `array` if its elements would be kept.
pub(super) fn compute_if_small(array: &Deferred) -> Result<()> {
    let value = array.value();
    let kept = worth_keeping(std::slice::from_ref(&value));
    if kept.first().is_some_and(|node| node[0].shares_node_with(&value)) {
        compute_keeping(Vec::new(), &kept)?;
    }
    Ok(())
}

impl Deferred {
    /// The elements, in memory of their own.
    pub fn compute(&self) -> Result<Dense> {
        let array =
            super::under_options(&[&self.clone().into()], || compute(&[self]))?.swap_remove(0);
        let _untraced = trace::suspend();
        Ok(array.dense()?.into_owned())
    }
}
