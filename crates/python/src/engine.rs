//! Calls from Python into the engine. Each releases the GIL, applies the options, and turns Ctrl-C,
//! errors and panics into exceptions.

use std::cell::RefCell;
use std::panic::{AssertUnwindSafe, catch_unwind};

use nthdim::Array;
use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;

use crate::{PyArray, Result, options};

/// Up to this many elements, releasing the GIL would cost a good part of the work.
const MOST_WITH_GIL: usize = 2048;

thread_local! {
    /// What a signal handler raised while this thread was working.
    static RAISED: RefCell<Option<PyErr>> = const { RefCell::new(None) };
}

pub(crate) fn listen_for_signals() {
    nthdim_core::parallel::set_interrupt_hook(|| {
        if let Some(raised) = Python::try_attach(|py| py.check_signals().err()).flatten() {
            raise_later(raised);
        }
        RAISED.with_borrow(Option::is_some)
    });
}

/// Keeps an exception from Python code that the engine called, to be raised when the engine returns.
pub(crate) fn raise_later(exception: PyErr) {
    RAISED.set(Some(exception));
}

/// The elements of these inputs, as a measure of work; `usize::MAX` if one is not in memory.
#[inline]
pub(crate) fn elements<'a>(inputs: impl IntoIterator<Item = &'a Array>) -> usize {
    let size = |input: &Array| input.in_memory().map_or(usize::MAX, |dense| dense.size());
    inputs.into_iter().map(size).fold(0, usize::saturating_add)
}

/// Runs `work` on `inputs`, and hands its result to Python: as a scalar, if it has rank 0.
#[inline]
pub(crate) fn compute(
    py: Python<'_>,
    inputs: &[&Array],
    work: impl FnOnce() -> nthdim::Result<Array> + Send,
) -> Result<PyArray> {
    run(py, elements(inputs.iter().copied()), work).map(PyArray::result)
}

/// As [`compute`], for `work` that only moves elements, and so never gives a scalar.
#[inline]
pub(crate) fn copy(
    py: Python<'_>,
    inputs: &[&Array],
    work: impl FnOnce() -> nthdim::Result<Array> + Send,
) -> Result<PyArray> {
    run(py, elements(inputs.iter().copied()), work).map(PyArray::from)
}

/// As [`compute`], for `work` that only rearranges its input and so has no cost in memory.
#[inline]
pub(crate) fn view(
    py: Python<'_>,
    input: &Array,
    work: impl FnOnce(&Array) -> nthdim::Result<Array> + Send,
) -> Result<PyArray> {
    match input.in_memory() {
        Some(_) => Ok(work(input)?.into()),
        None => run(py, usize::MAX, || work(input)).map(PyArray::from),
    }
}

/// Runs `work`, which touches about `elements` elements (`usize::MAX` if it may wait for a file).
#[inline]
pub(crate) fn run<R: Send>(
    py: Python<'_>,
    elements: usize,
    work: impl FnOnce() -> nthdim::Result<R> + Send,
) -> Result<R> {
    let (mut work, mut result) = (Some(work), None);
    // Through `dyn`, so that the rest is compiled once and not for every function.
    enter(py, elements, &mut || {
        if let Some(work) = work.take() {
            result = Some(work()?);
        }
        Ok(())
    })?;
    Ok(result.expect("the work ran and did not fail"))
}

fn enter(
    py: Python<'_>,
    elements: usize,
    work: &mut (dyn FnMut() -> nthdim::Result<()> + Send),
) -> Result<()> {
    let options = options::current(py)?;
    let mut guarded = || {
        catch_unwind(AssertUnwindSafe(|| match &options {
            Some(options) => options.scope(&mut *work),
            None => work(),
        }))
    };
    match if elements <= MOST_WITH_GIL { guarded() } else { py.detach(guarded) } {
        Ok(Ok(())) if elements <= MOST_WITH_GIL => Ok(()),
        Ok(outcome) => match RAISED.take() {
            Some(raised) => Err(raised.into()),
            None => Ok(outcome?),
        },
        Err(panic) => {
            let text = panic.downcast_ref::<String>().map(String::as_str);
            let text = text.or_else(|| panic.downcast_ref::<&str>().copied()).unwrap_or("no cause");
            Err(PyRuntimeError::new_err(format!("a fault inside nthdim: {text}")).into())
        }
    }
}
