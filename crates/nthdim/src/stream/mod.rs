//! Computing on arrays tile by tile, within a memory budget.
//!
//! [`nthdim_plan::stream`] decides the sweeps. Here [`leaf`] reads what they start from, [`evaluate`]
//! computes their tiles, [`sinks`] take those, and [`runner`] puts threads or a [`cluster`] to it.

mod cluster;
mod evaluate;
mod fold;
pub(crate) mod leaf;
mod merge;
mod probe;
mod progress;
mod runner;
mod save;
mod shared;
mod sinks;
pub(crate) mod spill;
mod work;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use nthdim_core::{Dense, Result};
use nthdim_plan::stream::{Forecast, Limits, Planner};
use nthdim_plan::{Kind, Plan, Region, Source, Value};

pub use self::cluster::{Executor, run_task};
use self::leaf::Leaf;
use self::progress::Progress;
pub use self::progress::{ProgressBar, set_progress_bars};
use self::runner::{Crew, Drain};
pub(crate) use self::save::{Pending, stream_stored};
use crate::Options;

/// Work on stored arrays that takes up no more bytes than this, nor more than this share of the
/// budget, is done whole.
const SMALL: (f64, f64) = (4e6, 1.0 / 32.0);

fn hold<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn is_small(bytes: f64, options: &Options) -> bool {
    let is_empty = bytes == 0.0;
    is_empty
        || (bytes <= SMALL.0.min(options.budget() as f64 * SMALL.1) && options.cluster().is_none())
}

fn limits(options: &Options) -> Limits {
    /// What the client keeps has to be sent to it, and from it to each worker.
    const SENT: usize = 4 << 20;
    Limits { budget: options.budget(), kept: options.cluster().map_or(usize::MAX, |_| SENT) }
}

fn has_gpu(plan: &Plan) -> bool {
    plan.steps.iter().any(|step| matches!(step.kind, Kind::Resident(..) | Kind::Transfer(_)))
}

/// Whether `plan` reads arrays that are not in memory.
pub(crate) fn reaches_out(plan: &Plan) -> bool {
    plan.steps.iter().any(|step| matches!(step.kind, Kind::Source(_) | Kind::Tiled(_)))
}

/// Whether `plan` is to run tile by tile.
fn is_streamed(plan: &Plan, options: &Options) -> bool {
    let (peak, results) = plan.footprint();
    let is_large = if reaches_out(plan) {
        !is_small(peak, options)
    } else {
        peak - results > options.budget() as f64
    };
    is_large && !has_gpu(plan)
}

/// Lowers `plan` and has `finish` compute it, once the same on paper has shown that it can be done.
fn carry_out<R>(
    plan: &Plan,
    (options, drain): (&Options, Option<Drain<'_>>),
    finish: impl Fn(&Planner<'_>, &[Value]) -> Result<R>,
) -> Result<R> {
    let forecast =
        Forecast::new(plan, limits(options), |planner, values| finish(planner, values).map(drop))?;
    let crew = Crew { options, drain, progress: Progress::new(options.progress, forecast.passes) };
    let (planner, values) = Planner::new(plan, limits(options), &crew)?;
    finish(&planner, &values)
}

/// The results of `plan`, which is run whole or tile by tile as its size demands.
pub(crate) fn compute(mut plan: Plan) -> Result<Vec<crate::Array>> {
    let options = Options::in_force();
    leaf::open_all(&mut plan)?;
    if !is_streamed(&plan, &options) {
        return crate::graph::run(&plan, &[]);
    }
    let _untraced = crate::graph::suspend();
    let sources = carry_out(&plan, (&options, None), |planner, values| planner.results(values))?;
    let whole = |source: Arc<Source>| match Leaf::of(&source) {
        Leaf::Memory(dense) => Ok(dense.clone()),
        _ => unreachable!("results are in memory"),
    };
    let results = sources.into_iter().map(whole).collect::<Result<Vec<Dense>>>()?;
    drop(plan);
    results.into_iter().map(|dense| crate::graph::apart(dense.into())).collect()
}

/// The results of `plan`, in memory if they are small and otherwise in spill files.
pub(crate) fn keep(mut plan: Plan) -> Result<Vec<Value>> {
    let _untraced = crate::graph::suspend();
    leaf::open_all(&mut plan)?;
    carry_out(&plan, (&Options::in_force(), None), |planner, values| planner.keep(values))
}

/// What [`compute`] would do, as text.
pub(crate) fn explain(mut plan: Plan) -> Result<String> {
    let options = Options::in_force();
    leaf::open_all(&mut plan)?;
    if !is_streamed(&plan, &options) {
        return Ok(plan.to_string());
    }
    let finish = |planner: &Planner<'_>, values: &[Value]| planner.results(values).map(drop);
    Ok(Forecast::new(&plan, limits(&options), finish)?.to_string())
}

/// All the elements of a source of this shape.
pub(crate) fn load(source: &Source, shape: &[usize]) -> Result<Dense> {
    Leaf::of(source).read(shape, &Region::whole(shape))
}
