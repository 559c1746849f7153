//! Whether a plan runs on whole arrays or tile by tile, under the options in force.

mod save;

use nthdim_core::Result;
use nthdim_core::op::Op;
pub(crate) use nthdim_stream::leaf;
use nthdim_stream::{NodeKind, Plan, Value};

pub(crate) use self::save::OpenValues;
use crate::{Array, Options, graph};

/// Work that could be streamed is done whole if it takes up no more bytes than this, since planning
/// tiles would take about as long as the work.
const SMALL_BYTES: f64 = 4e6;
/// It must also take up no more than this share of the budget.
const SMALL_SHARE: f64 = 1.0 / 32.0;

fn is_small(bytes: f64, options: &Options) -> bool {
    let most = SMALL_BYTES.min(options.budget() as f64 * SMALL_SHARE);
    bytes == 0.0 || (bytes <= most && options.resources().executor.is_none())
}

fn has_gpu(plan: &Plan) -> bool {
    plan.steps
        .iter()
        .any(|step| matches!(step.kind, NodeKind::Resident(..) | NodeKind::Transfer(_)))
}

/// Whether `plan` reads arrays that are not in memory.
pub(crate) fn reads_outside_memory(plan: &Plan) -> bool {
    plan.steps.iter().any(|step| matches!(step.kind, NodeKind::Extension(_)))
}

/// Whether `plan` is to run tile by tile.
fn is_streamed(plan: &Plan, options: &Options) -> bool {
    let footprint = plan.footprint();
    // Tiles are the only way for a user's function to use more than one core.
    let calls_user = plan.steps.iter().any(|step| matches!(step.kind.op(), Some(Op::User(_))));
    let is_large = if reads_outside_memory(plan) || calls_user {
        !is_small(footprint.peak, options)
    } else {
        footprint.peak - footprint.results > options.budget() as f64
    };
    is_large && !has_gpu(plan)
}

/// The results of `plan`, which is run whole or tile by tile as its size demands.
pub(crate) fn compute(mut plan: Plan) -> Result<Vec<Array>> {
    let options = Options::in_force();
    leaf::pin_all(&mut plan)?;
    if !is_streamed(&plan, &options) {
        return graph::run(&plan, &[]);
    }
    let _untraced = graph::suspend();
    let results = nthdim_stream::compute(&plan, options.resources())?;
    drop(plan);
    results.into_iter().map(|dense| graph::unshared(dense.into())).collect()
}

/// The results of `plan`, in memory if they are small and otherwise in spill files.
pub(crate) fn keep(mut plan: Plan) -> Result<Vec<Value>> {
    let _untraced = graph::suspend();
    leaf::pin_all(&mut plan)?;
    nthdim_stream::keep(&plan, Options::in_force().resources())
}

/// What [`compute`] would do, as text.
pub(crate) fn explain(mut plan: Plan) -> Result<String> {
    let options = Options::in_force();
    leaf::pin_all(&mut plan)?;
    if !is_streamed(&plan, &options) {
        return Ok(plan.to_string());
    }
    nthdim_stream::explain(&plan, options.resources())
}
