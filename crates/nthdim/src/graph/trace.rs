//! Functions that are traced, and then run as plans.
//!
//! While a thread traces, memory that others can write to (all that Python holds) is not read,
//! so that operations on captured arrays are recorded and fused too. A function is traced on every
//! call, so its plan never depends on anything that may since have changed.

use std::cell::Cell;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};

use nthdim_core::op::Output;
use nthdim_core::shape::Tuple;
use nthdim_core::{Dense, Result, bail};
use nthdim_stream::{NodeKind, Plan, Value};

use super::{Deferred, run};
use crate::Array;

/// The threads that are tracing, so that the others need not look at their own state.
static TRACING_THREADS: AtomicUsize = AtomicUsize::new(0);
static NEXT_TRACE: AtomicU64 = AtomicU64::new(0);

thread_local! {
    static IS_TRACING: Cell<bool> = const { Cell::new(false) };
}

/// Whether this thread is inside a function that is being traced.
#[inline]
pub fn is_tracing() -> bool {
    TRACING_THREADS.load(Ordering::Relaxed) > 0 && IS_TRACING.get()
}

/// Whether this thread is tracing a function that captures `dense`, and so must not read it yet.
#[inline]
pub(crate) fn is_captured(dense: &Dense) -> bool {
    is_tracing() && dense.is_aliased()
}

/// Turns this thread's tracing on or off, and says whether it was on.
fn set_tracing(is_on: bool) -> bool {
    let was_on = IS_TRACING.replace(is_on);
    if is_on && !was_on {
        TRACING_THREADS.fetch_add(1, Ordering::Relaxed);
    } else if was_on && !is_on {
        TRACING_THREADS.fetch_sub(1, Ordering::Relaxed);
    }
    was_on
}

/// Puts this thread's tracing back as it was, when dropped.
pub(crate) struct TracingGuard {
    was_on: bool,
}

impl Drop for TracingGuard {
    fn drop(&mut self) {
        set_tracing(self.was_on);
    }
}

/// Lets this thread compute until the result is dropped.
pub(crate) fn suspend() -> TracingGuard {
    TracingGuard { was_on: set_tracing(false) }
}

/// The plan of a function for arguments of certain dtypes and shapes.
#[derive(Debug)]
pub struct Trace {
    plan: Plan,
    /// Whether the plan reads arrays that are not in memory.
    reads_outside_memory: bool,
    signature: Vec<Output>,
    devices: Vec<crate::Device>,
    /// The arguments that the function assigned to. Their new values follow its results.
    assigned: Vec<usize>,
}

impl Trace {
    /// Calls `function` on stand-ins for `arguments`, and plans what it does to them.
    pub fn record<E: From<nthdim_core::Error>>(
        arguments: &[&Array],
        function: impl FnOnce(&[Array]) -> Result<Vec<Array>, E>,
    ) -> Result<Self, E> {
        let trace = NEXT_TRACE.fetch_add(1, Ordering::Relaxed);
        let signature: Vec<Output> = arguments.iter().map(|x| x.describe()).collect();
        let devices: Vec<_> = arguments.iter().map(|x| x.device()).collect();
        let stand_in = |(position, output): (usize, &Output)| {
            let mut value = Value::new(NodeKind::Argument { trace, position }, [], output.clone());
            if let gpu @ Some(_) = devices[position].ordinal() {
                value = value.then(NodeKind::Transfer(gpu));
            }
            Deferred::new(value).into()
        };
        let stand_ins: Vec<Array> = signature.iter().enumerate().map(stand_in).collect();

        let results = {
            let _restore = TracingGuard { was_on: set_tracing(true) };
            function(&stand_ins)?
        };

        let assigned: Vec<usize> =
            (0..stand_ins.len()).filter(|&i| stand_ins[i].assignments() > 0).collect();
        let outputs = results.iter().chain(assigned.iter().map(|&position| &stand_ins[position]));
        let plan = Plan::new(&outputs.map(Array::live_value).collect::<Vec<_>>())?;
        let is_foreign =
            |kind: &NodeKind| matches!(kind, NodeKind::Argument { trace: of, .. } if *of != trace);
        if plan.steps.iter().any(|step| is_foreign(&step.kind)) {
            Err(nthdim_core::error!(
                Value,
                "compile: a traced value has escaped from another call"
            ))?;
        }
        Ok(Self {
            reads_outside_memory: crate::stream::reads_outside_memory(&plan),
            plan,
            signature,
            devices,
            assigned,
        })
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
                crate::device::gpu::check_no_overlap(target, position, &loaded, &self.plan)?;
                continue;
            }
            let target = loaded[position].dense()?;
            let others = loaded.iter().enumerate().filter(|other| other.0 != position);
            let captured = self.plan.steps.iter().filter_map(|step| match &step.kind {
                NodeKind::Memory(dense) => Some(dense),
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
        if !self.reads_outside_memory {
            return run::run(&self.plan, arguments);
        }
        let mut plan = self.plan.clone();
        for step in &mut plan.steps {
            if let NodeKind::Argument { position, .. } = step.kind {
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

    /// The plan as text, as by [`explain`](super::explain).
    pub fn explain(&self) -> String {
        self.plan.to_string()
    }
}

/// A function that runs as a fused plan. Each call traces it anew.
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
}

impl<F: Fn(&[Array]) -> Result<Vec<Array>>> Compiled<F> {
    /// Wraps `function`, which is not called yet.
    pub fn new(function: F) -> Self {
        Self { function }
    }

    /// The function's results. If an argument is deferred or stored, they are deferred.
    pub fn call(&self, arguments: &[&Array]) -> Result<Vec<Array>> {
        if is_tracing() || arguments.iter().any(|x| x.is_pending()) {
            return (self.function)(&arguments.iter().copied().cloned().collect::<Vec<_>>());
        }
        Trace::record(arguments, &self.function)?.run(arguments)
    }
}
