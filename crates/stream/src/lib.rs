//! Computing graphs of nthdim's operations tile by tile, within a memory budget.
//!
//! Any step of a plan can give any region of its results, by asking its inputs for the regions that
//! those depend on. A *sweep* does that for each tile of a grid, and hands the tiles to *sinks*, which
//! keep them or fold them into something small.
//!
//! The module `plan` decides the sweeps, and does no I/O. The module `run` carries them out, on threads
//! or on the workers of a cluster. Sweeps start from a [`leaf`], and what does not fit in memory between
//! two of them goes to a spill file.

#![forbid(unsafe_code)]
// A new kind of operation or step must not compile until every rule here has been told about it.
#![deny(clippy::wildcard_enum_match_arm, clippy::match_wildcard_for_single_variants)]

pub mod leaf;
mod plan;
mod run;
mod save;
mod slices;
mod spill;
mod tile_op;

use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use nthdim_core::{Dense, Result};

pub use self::leaf::Leaf;
use self::plan::{Forecast, Limits, Planner};
pub use self::run::{Executor, ProgressBar, run_task, set_progress_bars};
use self::run::{StoreTarget, SweepRunner};
pub use self::save::{save, suitable_chunks};
pub use self::tile_op::TileOp;

/// One result of a node of a graph that may read stored arrays.
pub type Value = nthdim_graph::Value<TileOp>;
/// What such a node does.
pub type NodeKind = nthdim_graph::NodeKind<TileOp>;
/// Such a graph, put in order.
pub type Plan = nthdim_graph::Plan<TileOp>;
type Step = nthdim_graph::Step<TileOp>;

/// What one computation may use.
#[derive(Clone, Copy)]
pub struct Resources<'a> {
    /// The bytes of memory, beside results that are asked for in memory.
    pub budget: usize,
    /// The bytes of memory that the process could have, which bound the page cache too.
    pub machine_memory: usize,
    /// The folder for spill files, unless it is the default one.
    pub spill_dir: Option<&'a Path>,
    /// Whether long work shows a progress bar. `None` shows it in a terminal or a notebook.
    pub progress: Option<bool>,
    /// What runs the tiles, unless this process's threads do.
    pub executor: Option<&'a dyn Executor>,
}

impl Resources<'_> {
    fn limits(&self) -> Limits {
        Limits { budget: self.budget, is_shared: self.executor.is_some() }
    }
}

fn hold<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Lowers `plan` and has `finish` compute it, once a forecast has shown that this can be done.
fn carry_out<R>(
    plan: &Plan,
    resources: Resources<'_>,
    store: Option<StoreTarget<'_>>,
    finish: impl Fn(&Planner<'_>, &[Value]) -> Result<R>,
) -> Result<R> {
    let limits = resources.limits();
    let forecast =
        Forecast::new(plan, limits, |planner, values| finish(planner, values).map(drop))?;
    let runner = SweepRunner::new(resources, store, &forecast)?;
    let (planner, values) = Planner::new(plan, limits, &runner)?;
    finish(&planner, &values)
}

/// The results of `plan` in memory. Its stored arrays have been [pinned](leaf::pin_all).
pub fn compute(plan: &Plan, resources: Resources<'_>) -> Result<Vec<Dense>> {
    let leaves = carry_out(plan, resources, None, |planner, values| planner.results(values))?;
    let elements = |leaf: Arc<Leaf>| leaf.in_memory().expect("results are in memory").clone();
    Ok(leaves.into_iter().map(elements).collect())
}

/// As [`compute`], with the results in memory if they are small and otherwise in spill files.
pub fn keep(plan: &Plan, resources: Resources<'_>) -> Result<Vec<Value>> {
    carry_out(plan, resources, None, |planner, values| planner.keep(values))
}

/// What [`compute`] would do, as text. Nothing is read.
pub fn explain(plan: &Plan, resources: Resources<'_>) -> Result<String> {
    let finish = |planner: &Planner<'_>, values: &[Value]| planner.results(values).map(drop);
    Ok(Forecast::new(plan, resources.limits(), finish)?.to_string())
}
