//! The client's side of a sweep whose tiles are computed by other processes.
//!
//! A task is a run of tiles. It reads stored arrays, and writes spill files and chunks, in storage that
//! the processes share. What it sends back is small, unless the user asked for the result in memory.
//! A task that is repeated writes new files, and only those of the attempt that reports back are used.

use std::fmt::Debug;

use nthdim_core::op::Op;
use nthdim_core::{Error, ErrorKind, Result, bail, error};
use nthdim_cpu::compose::to_native;
use serde::{Deserialize, Serialize};

use super::ActiveSink;
use super::progress::Progress;
use super::sinks::{Instruction, Reply};
use crate::plan::Sweep;
use crate::{NodeKind, TileOp};

/// Each thread of the cluster gets at least so many tasks, so that they all finish together.
const TASKS_EACH: usize = 3;
/// The most bytes that a task reads, which keeps it short enough to repeat.
const MOST_READ: f64 = 256e6;
/// The most bytes that a task sends back.
const MOST_SENT: usize = 8 << 20;
/// The encoding does not describe itself, so both ends must be one version.
pub(super) const VERSION: &str = env!("CARGO_PKG_VERSION");

/// Runs tasks in other processes, such as the workers of a Dask cluster.
pub trait Executor: Debug + Send + Sync {
    /// How many tasks can run at once.
    fn slots(&self) -> Result<usize>;

    /// Has [`run_task`](crate::run_task) called with `job` and each number below `tasks`, perhaps more
    /// than once, and hands what one call returned for each to `deliver`, in their order.
    fn run(
        &self,
        job: &[u8],
        tasks: usize,
        deliver: &mut (dyn FnMut(&[u8]) -> Result<()> + Send),
    ) -> Result<()>;
}

/// What every task of a pass is sent.
#[derive(Serialize, Deserialize)]
pub(super) struct ClusterJob {
    pub sweep: Sweep,
    /// The index of each sink that takes part, and what a task does for it.
    pub instructions: Vec<(usize, Instruction)>,
    pub tasks: usize,
}

/// What a task sends back.
#[derive(Serialize, Deserialize)]
pub(super) enum Outcome {
    /// The replies for each sink that takes part.
    Done(Vec<Vec<Reply>>),
    Failed(ErrorKind, String),
}

pub(super) fn garbled(cause: postcard::Error) -> Error {
    error!(Value, "the client and its workers do not understand each other: {cause}")
}

/// `sweep` as it is sent, if other processes can read all that it reads and call all that it calls.
pub fn portable(sweep: &Sweep) -> Result<Option<Sweep>> {
    let mut sweep = sweep.clone();
    for step in &mut sweep.plan.steps {
        if let NodeKind::Constant(dense) | NodeKind::Memory(dense) = &mut step.kind {
            // What lies between the elements of a view is not sent.
            *dense = nthdim_cpu::fused::snapshot(&to_native(dense.clone())?)?;
        } else if let NodeKind::Extension(TileOp::Load(leaf)) = &mut step.kind {
            let Some(elements) = leaf.portable(&step.outputs[0].shape)? else { return Ok(None) };
            *leaf = leaf.through(elements);
        } else if let NodeKind::Op(Op::User(op)) = &step.kind
            && op.function.body.to_bytes()?.is_none()
        {
            return Ok(None);
        }
    }
    Ok(Some(sweep))
}

/// Has the workers hand every tile to these sinks.
pub fn pass(
    executor: &dyn Executor,
    sweep: &Sweep,
    sinks: &[ActiveSink<'_>],
    progress: &Progress,
) -> Result<()> {
    let Some(sweep) = portable(sweep)? else { bail!(Value, "an input has changed meanwhile") };
    let instructions: Vec<_> =
        sinks.iter().map(|sink| (sink.index, sink.collector.instruction())).collect();
    let gathered = instructions.iter().filter(|(_, what)| matches!(what, Instruction::SendTiles));
    let sent: usize = gathered.map(|&(index, _)| sweep.sinks[index].outputs[0].bytes()).sum();
    let tasks = (TASKS_EACH * executor.slots()?.max(1))
        .max((sweep.read / MOST_READ) as usize)
        .max(sent / MOST_SENT)
        .min(sweep.grid.count());
    let job = ClusterJob { sweep, instructions, tasks };
    let bytes = postcard::to_stdvec(&(VERSION, &job)).map_err(garbled)?;
    let mut done = 0;
    executor.run(&bytes, tasks, &mut |outcome| {
        let replies = match postcard::from_bytes(outcome).map_err(garbled)? {
            Outcome::Done(replies) => replies,
            Outcome::Failed(kind, message) => return Err(Error::new(kind, message)),
        };
        for (replies, sink) in replies.into_iter().zip(sinks) {
            replies.into_iter().try_for_each(|reply| sink.collector.receive(reply))?;
        }
        done += 1;
        progress.advance(done as f64 / tasks as f64);
        Ok(())
    })?;
    // A task only makes sure that it has the right array, and leaves the chunks to this one look.
    for step in &job.sweep.plan.steps {
        if let NodeKind::Extension(TileOp::Load(leaf)) = &step.kind {
            leaf.check_unchanged()?;
        }
    }
    Ok(())
}
