//! Functions that are traced once and then run as plans.
//!
//! While a thread traces, memory that others can write to (all that Python holds) is hidden from it,
//! so that operations on captured arrays are recorded too. Code that insists on the elements pins
//! them, and the trace is good only for as long as they stay the same.

use std::cell::RefCell;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use nthdim_core::op::Output;
use nthdim_core::shape::Tuple;
use nthdim_core::{Dense, Result, bail};
use nthdim_plan::{Kind, Plan, Value};

use super::{Deferred, run};
use crate::Array;

/// The threads that are tracing, so that the others need not look at their own state.
static TRACING: AtomicUsize = AtomicUsize::new(0);
static NEXT_TRACE: AtomicU64 = AtomicU64::new(0);

thread_local! {
    /// What the trace that this thread is recording has pinned so far.
    static PINS: RefCell<Option<Vec<Pin>>> = const { RefCell::new(None) };
}

/// An array, and a contiguous copy of the elements that a trace depends on it having.
#[derive(Debug)]
struct Pin(Array, Dense);

impl Pin {
    fn holds(&self) -> Result<bool> {
        fn bytes(x: &Dense) -> &[u8] {
            &x.cells()[x.layout().offset() * x.dtype().size()..][..x.size() * x.dtype().size()]
        }
        let now = self.0.dense()?;
        Ok(now.shape() == self.1.shape()
            && bytes(&*nthdim_cpu::contiguous(&now)?) == bytes(&self.1))
    }
}

/// Whether this thread is inside a function that is being traced.
#[inline]
pub fn is_tracing() -> bool {
    TRACING.load(Ordering::Relaxed) > 0 && PINS.with_borrow(Option::is_some)
}

/// Whether this thread must treat `dense` as unknown.
#[inline]
pub(crate) fn hides(dense: &Dense) -> bool {
    is_tracing() && dense.is_aliased()
}

/// Notes that the trace being recorded has looked at the elements of `array`.
#[cold]
pub(crate) fn pin(array: &Array) -> Result<()> {
    let mut untraced = suspend();
    if let Some(pins) = &mut untraced.0 {
        pins.push(Pin(array.clone(), nthdim_cpu::copy(&*array.dense()?)?));
    }
    Ok(())
}

/// Pins all that `plan` reads, if it is about to run inside a traced function.
pub(super) fn pin_inputs(plan: &Plan) -> Result<()> {
    plan.steps.iter().take_while(|_| is_tracing()).try_for_each(|step| match &step.kind {
        Kind::Memory(dense) => pin(&dense.clone().into()),
        Kind::Resident(_, array) => pin(&crate::device::gpu::resident(&**array)),
        Kind::Source(_) => bail!(
            Type,
            "a compiled function cannot branch on a traced value, such as a stored array's"
        ),
        _ => Ok(()),
    })
}

/// Puts this thread's tracing back as it was.
pub(crate) struct Restore(Option<Vec<Pin>>);

impl Drop for Restore {
    fn drop(&mut self) {
        if self.0.is_some() {
            PINS.set(self.0.take());
        }
    }
}

/// Lets this thread compute until the result is dropped.
pub(crate) fn suspend() -> Restore {
    Restore(if is_tracing() { PINS.take() } else { None })
}

/// The plan of a function for arguments of certain dtypes and shapes.
#[derive(Debug)]
pub struct Trace {
    plan: Plan,
    /// Whether the plan reads arrays that are not in memory.
    reaches_out: bool,
    signature: Vec<Output>,
    devices: Vec<crate::Device>,
    /// The arguments that the function assigned to. Their new values follow its results.
    assigned: Vec<usize>,
    pins: Vec<Pin>,
}

impl Trace {
    /// Calls `function` on stand-ins for `arguments`, and plans what it does to them.
    pub fn record<E: From<nthdim_core::Error>>(
        arguments: &[&Array],
        function: impl FnOnce(&[Array]) -> Result<Vec<Array>, E>,
    ) -> Result<Self, E> {
        struct Recording(#[expect(dead_code, reason = "acts when dropped")] Restore);
        impl Drop for Recording {
            fn drop(&mut self) {
                PINS.take();
                TRACING.fetch_sub(1, Ordering::Relaxed);
            }
        }
        let trace = NEXT_TRACE.fetch_add(1, Ordering::Relaxed);
        let signature: Vec<Output> = arguments.iter().map(|x| x.describe()).collect();
        let devices: Vec<_> = arguments.iter().map(|x| x.device()).collect();
        let stand_in = |(position, output): (usize, &Output)| {
            let mut value = Value::new(Kind::Argument { trace, position }, [], output.clone());
            if let gpu @ Some(_) = devices[position].ordinal() {
                value = value.then(Kind::Transfer(gpu));
            }
            Deferred::new(value).into()
        };
        let stand_ins: Vec<Array> = signature.iter().enumerate().map(stand_in).collect();

        let recording = Recording(suspend());
        TRACING.fetch_add(1, Ordering::Relaxed);
        PINS.set(Some(Vec::new()));
        let results = function(&stand_ins)?;
        let pins = PINS.take().unwrap_or_default();
        drop(recording);

        let assigned: Vec<usize> =
            (0..stand_ins.len()).filter(|&i| stand_ins[i].assignments() > 0).collect();
        let outputs = results.iter().chain(assigned.iter().map(|&position| &stand_ins[position]));
        let plan = Plan::new(&outputs.map(Array::live_value).collect::<Vec<_>>())?;
        let is_foreign =
            |kind: &Kind| matches!(kind, Kind::Argument { trace: of, .. } if *of != trace);
        if plan.steps.iter().any(|step| is_foreign(&step.kind)) {
            Err(nthdim_core::error!(
                Value,
                "compile: a traced value has escaped from another call"
            ))?;
        }
        Ok(Self {
            reaches_out: crate::stream::reaches_out(&plan),
            plan,
            signature,
            devices,
            assigned,
            pins,
        })
    }

    /// Whether it was recorded for such arguments, and every captured array whose elements the
    /// function looked at still has the same ones.
    pub fn suits(&self, arguments: &[&Array]) -> Result<bool> {
        let holds = |all: bool, pin: &Pin| Ok(all && pin.holds()?);
        self.pins.iter().try_fold(self.takes(arguments), holds)
    }

    fn takes(&self, arguments: &[&Array]) -> bool {
        let expected = self.signature.iter().map(|x| (x.dtype, &x.shape[..]));
        arguments.iter().map(|x| (x.dtype(), x.shape())).eq(expected)
            && arguments.iter().map(|x| x.device()).eq(self.devices.iter().copied())
    }

    /// The function's results for these arguments.
    pub fn run(&self, arguments: &[&Array]) -> Result<Vec<Array>> {
        if !self.takes(arguments) {
            let shapes: Vec<_> = arguments.iter().map(|x| Tuple(x.shape())).collect();
            bail!(Value, "the function was not traced for arguments of shapes {}", Tuple(&shapes));
        }
        let loaded = super::compute(arguments)?;
        for &position in &self.assigned {
            if let Some(target) = loaded[position].on_gpu() {
                crate::device::gpu::check_apart(target, position, &loaded, &self.plan)?;
                continue;
            }
            let target = loaded[position].dense()?;
            let others = loaded.iter().enumerate().filter(|other| other.0 != position);
            let captured = self.plan.steps.iter().filter_map(|step| match &step.kind {
                Kind::Memory(dense) => Some(dense),
                _ => None,
            });
            if others
                .filter_map(|other| other.1.in_memory())
                .chain(captured)
                .any(|x| x.may_overlap(&target))
            {
                bail!(
                    Value,
                    "a compiled function cannot assign to an argument that overlaps another input"
                );
            }
        }
        let mut results = self.run_plan(&loaded)?;
        let new_values = results.split_off(results.len() - self.assigned.len());
        for (&position, values) in self.assigned.iter().zip(new_values) {
            // Only Python can assign to a stand-in, and there a clone writes in place.
            arguments[position].clone().assign(&[], &values)?;
        }
        Ok(results)
    }

    /// A function that captures stored arrays streams them.
    fn run_plan(&self, arguments: &[Array]) -> Result<Vec<Array>> {
        if !self.reaches_out {
            return run::run(&self.plan, arguments);
        }
        let mut plan = self.plan.clone();
        for step in &mut plan.steps {
            if let Kind::Argument { position, .. } = step.kind {
                step.kind = arguments[position].live_value().kind().clone();
            }
        }
        crate::stream::compute(plan)
    }

    /// The positions of the arguments that the function assigns to.
    #[doc(hidden)]
    pub fn assigned(&self) -> &[usize] {
        &self.assigned
    }

    /// Makes it good only for as long as `array` keeps its elements.
    #[doc(hidden)]
    pub fn pin(&mut self, array: &Array) -> Result<()> {
        self.pins.push(Pin(array.clone(), nthdim_cpu::copy(&*array.dense()?)?));
        Ok(())
    }

    /// The plan as text, as by [`explain`](super::explain).
    pub fn explain(&self) -> String {
        self.plan.to_string()
    }
}

/// A function that is traced once for each signature, and then runs as a fused plan.
///
/// Its results equal those of calling it directly, bit for bit.
///
/// ```
/// use nthdim::{array, graph::Compiled};
///
/// let distance = Compiled::new(|x| Ok(vec![(&x[0] - &x[1])?.square()?.sum(..)?.sqrt()?]));
/// let results = distance.call(&[&array![1.0, 1.0], &array![4.0, 5.0]])?;
/// assert_eq!(results[0].item::<f64>()?, 5.0);
/// # Ok::<(), nthdim::Error>(())
/// ```
pub struct Compiled<F> {
    function: F,
    /// The most recently made first.
    traces: Mutex<Vec<Arc<Trace>>>,
}

impl<F: Fn(&[Array]) -> Result<Vec<Array>>> Compiled<F> {
    /// How many signatures keep their plans.
    const KEPT: usize = 64;

    /// Wraps `function`, which is not called yet.
    pub fn new(function: F) -> Self {
        Self { function, traces: Mutex::default() }
    }

    /// The function's results. If an argument is deferred or stored, they are deferred.
    pub fn call(&self, arguments: &[&Array]) -> Result<Vec<Array>> {
        if is_tracing() || arguments.iter().any(|x| x.is_deferred() || x.as_stored().is_some()) {
            return (self.function)(&arguments.iter().copied().cloned().collect::<Vec<_>>());
        }
        let traces = || self.traces.lock().expect("nothing panics under this lock");
        let known = traces().iter().find(|trace| trace.takes(arguments)).cloned();
        if let Some(trace) = known
            && trace.suits(arguments)?
        {
            return trace.run(arguments);
        }
        let trace = Arc::new(Trace::record(arguments, &self.function)?);
        traces().insert(0, trace.clone());
        traces().truncate(Self::KEPT);
        trace.run(arguments)
    }
}
