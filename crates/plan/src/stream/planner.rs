//! From a plan to its sweeps, which a runner carries out as they are decided.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use nthdim_core::op::Results;
use nthdim_core::{Result, Shape};

use super::schedule::Schedule;
use super::{Keep, Kept, Sweep, Tiles};
use crate::{Cuts, Kind, Plan, Source, Value};

/// A smaller budget is taken for this one.
const LEAST_BUDGET: usize = 32 << 10;
/// Tiles of a large array do not shrink below this share of it, up to [`Planner::ALLOWANCE`].
const FINEST_SHARE: usize = 64;

/// Carries out sweeps.
pub trait Runner {
    /// The results of each sink. `held` bytes of the budget are taken by earlier results.
    fn run(&self, sweep: &Sweep, held: usize) -> Result<Vec<Results<Kept>>>;

    /// The value of a 0-d int64 result, unless the sweeps are only being foreseen.
    fn number(&self, source: &Source) -> Result<Option<i64>>;
}

/// The store that a sweep writes to.
#[derive(Clone, Debug)]
pub struct Outlet {
    /// Its chunks, which are written whole.
    pub cuts: Cuts,
    /// The bytes that a thread needs to write one.
    pub scratch: usize,
    /// The bytes that converting an element for it takes.
    pub element_scratch: usize,
}

/// The memory that a plan has.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// The bytes that may be taken at once.
    pub budget: usize,
    /// The most bytes in a result that is kept in memory between sweeps, if it could be spilled.
    pub kept: usize,
}

/// Computes arrays within a memory budget.
pub struct Planner<'r> {
    /// The budget that the user set.
    pub(super) promised: usize,
    budget: usize,
    pub(super) most_kept: usize,
    /// The bytes of the results that are kept in memory between sweeps.
    pub(super) held: Arc<AtomicUsize>,
    pub(super) runner: &'r dyn Runner,
}

impl<'r> Planner<'r> {
    /// What may be taken beyond the budget where nothing else works, such as for one chunk of a store.
    pub const ALLOWANCE: usize = 20 << 20;

    /// A planner for `plan`, and the results of that in a form that can be computed tile by tile.
    ///
    /// Sorts are begun, and lengths that depend on the data are found, so this may run sweeps.
    pub fn new(plan: &Plan, limits: Limits, runner: &'r dyn Runner) -> Result<(Self, Vec<Value>)> {
        let promised = limits.budget.max(LEAST_BUDGET);
        let outputs =
            plan.steps.iter().filter(|step| step.inputs.is_empty()).flat_map(|step| &step.outputs);
        let largest = outputs.map(|x| super::cost::bytes(x.shape.iter().product(), x.dtype)).max();
        let budget = promised.max((largest.unwrap_or(0) / FINEST_SHARE).min(Self::ALLOWANCE / 2));
        let planner =
            Self { promised, budget, most_kept: limits.kept, held: Arc::default(), runner };
        let values = planner.lower(plan)?;
        Ok((planner, values))
    }

    pub(super) fn held(&self) -> usize {
        self.held.load(Ordering::Relaxed)
    }

    /// What is left of the budget.
    pub fn room(&self) -> usize {
        self.budget.saturating_sub(self.held())
    }

    /// What is left of it with the allowance.
    pub(super) fn utmost_room(&self) -> usize {
        self.promised.saturating_add(Self::ALLOWANCE).saturating_sub(self.held())
    }

    /// Computes `values` into memory that is not part of the budget.
    pub fn results(&self, values: &[Value]) -> Result<Vec<Arc<Source>>> {
        Schedule::new(self, values, Some(Keep::Result), None)?.run()
    }

    /// Computes `values` into memory or spill files, and returns values that read them from there.
    pub fn keep(&self, values: &[Value]) -> Result<Vec<Value>> {
        let mut schedule = Schedule::new(self, values, None, None)?;
        let sources = schedule.run()?.into_iter().zip(schedule.outputs());
        Ok(sources.map(|(source, output)| Value::new(Kind::Source(source), [], output)).collect())
    }

    /// Computes `value` into a store.
    pub fn pour(&self, value: &Value, outlet: &Outlet) -> Result<()> {
        Schedule::new(self, std::slice::from_ref(value), Some(Keep::Outlet), Some(outlet))?
            .run()
            .map(drop)
    }

    /// The shape of the smallest tiles of `value` for which no work is repeated.
    pub fn grain(value: &Value) -> Result<Shape> {
        let plan = Plan::new(std::slice::from_ref(value))?;
        let (grains, shape) = (Tiles::new(&plan).grains, &value.output().shape);
        let grain = &grains[plan.results[0].step];
        let side = |(axis, &len): (usize, &usize)| {
            grain.get(axis).map_or(len, |cut| cut.side.min(len)).max(1)
        };
        Ok(shape.iter().enumerate().map(side).collect())
    }
}
