//! A worker's side of a sweep that runs on a cluster.

use std::error::Error as _;
use std::sync::Mutex;

use nthdim_core::op::Output;
use nthdim_core::{Dense, MemoryCeiling, Result, bail, parallel};

use super::cluster::{ClusterJob, Outcome, VERSION, garbled};
use super::sinks::{
    FoldSink, Instruction, Reply, SpillSink, Tile, TileConsumer, WorkerSink, filter_lanes,
    kept_part,
};
use super::work::Work;
use crate::leaf::{Elements, KEPT_OPEN};
use crate::plan::{Sink, Sweep, TilePlan};
use crate::spill::Writer;
use crate::{NodeKind, Plan, TileOp, hold};

/// Does one task of a job from [`Executor::run`](crate::Executor::run), on this thread, and returns
/// what to send back.
///
/// That includes nthdim's own errors. The failure of a user's function is returned as an error instead,
/// so that the executor can hand on its cause.
pub fn run_task(job: &[u8], task: usize) -> Result<Vec<u8>> {
    let (version, rest) = postcard::take_from_bytes::<&str>(job).map_err(garbled)?;
    if version != VERSION {
        bail!(Value, "the client has nthdim {version}, but this worker has {VERSION}");
    }
    let job = postcard::from_bytes(rest).map_err(garbled)?;
    let outcome = match parallel::with_threads(1, || replies(job, task)) {
        Ok(replies) => Outcome::Done(replies),
        Err(error) if error.source().is_some() => return Err(error),
        Err(error) => Outcome::Failed(error.kind(), error.to_string()),
    };
    postcard::to_stdvec(&outcome).map_err(garbled)
}

/// Opens the stored arrays of `plan` once for the whole task, unless they are too many.
fn open_stored(plan: &mut Plan) -> Result<()> {
    let leaves = plan.steps.iter_mut().filter_map(|step| {
        if let NodeKind::Extension(TileOp::Load(leaf)) = &mut step.kind { Some(leaf) } else { None }
    });
    let leaves: Vec<_> = leaves.collect();
    if leaves.len() <= KEPT_OPEN {
        for leaf in leaves {
            if let Elements::Described(descriptor) = &leaf.elements {
                *leaf = leaf.through(Elements::Open(descriptor.open()?.caching(0)));
            }
        }
    }
    Ok(())
}

fn replies(job: ClusterJob, task: usize) -> Result<Vec<Vec<Reply>>> {
    let ClusterJob { mut sweep, instructions, tasks } = job;
    open_stored(&mut sweep.plan)?;
    let _ceiling = MemoryCeiling::new(sweep.peak(1));
    let tiles = TilePlan::new(&sweep.plan);
    let work = Work::new(&sweep, &tiles);
    let count = sweep.grid.count();
    let turns = task * count / tasks..(task + 1) * count / tasks;
    let mut sinks = Vec::new();
    for (index, instruction) in &instructions {
        let input = work.first_input(*index);
        sinks.push(worker_sink(&sweep, &sweep.sinks[*index], input, instruction, turns.start)?);
    }
    for turn in turns {
        let indices = instructions.iter().map(|&(index, _)| index);
        work.compute(turn, &|_| {}, indices.zip(sinks.iter().map(|sink| &**sink as _)))?;
    }
    Ok(sinks.iter_mut().map(|sink| sink.replies()).collect())
}

/// What follows `instruction` for the tiles from `first_turn` on.
fn worker_sink<'a>(
    sweep: &'a Sweep,
    sink: &'a Sink,
    input: &'a Output,
    instruction: &'a Instruction,
    first_turn: usize,
) -> Result<Box<dyn WorkerSink + 'a>> {
    Ok(match instruction {
        Instruction::Fold(fold) => Box::new(FoldSink::new(sink, fold, input, first_turn)),
        Instruction::Spill { folder, order, is_compressed } => {
            let writer = Writer::joining(folder)?.compressing(*is_compressed);
            Box::new(SpillSink::new(sink, &sweep.grid, order, writer))
        }
        Instruction::SendTiles => replying(move |tile, inputs| {
            let (results, region) = kept_part(sink, tile, inputs)?;
            Ok(vec![Reply::Values(region, nthdim_cpu::copy(&results[0])?)])
        }),
        Instruction::Filter(filters) => replying(move |tile, inputs| {
            let mut replies = Vec::new();
            let keep = |lane, part| {
                replies.push(Reply::Filtered(lane, part));
                Ok(())
            };
            filter_lanes(sink, input, tile, &inputs[0], |lane| filters[lane].clone(), keep)?;
            Ok(replies)
        }),
        Instruction::Stage(stager) => replying(move |tile, inputs| {
            let start = sink.cell(&tile.region).start();
            Ok(vec![Reply::Chunks(stager.write(&start, &inputs[0])?)])
        }),
    })
}

/// A sink that makes replies of each tile by itself.
struct Replying<F> {
    reply: F,
    replies: Mutex<Vec<Reply>>,
}

fn replying<'a>(
    reply: impl Fn(&Tile, &[Dense]) -> Result<Vec<Reply>> + Sync + 'a,
) -> Box<dyn WorkerSink + 'a> {
    Box::new(Replying { reply, replies: Mutex::default() })
}

impl<F: Fn(&Tile, &[Dense]) -> Result<Vec<Reply>> + Sync> TileConsumer for Replying<F> {
    fn take(&self, tile: &Tile, inputs: &[Dense]) -> Result<()> {
        (self.reply)(tile, inputs).map(|replies| hold(&self.replies).extend(replies))
    }
}

impl<F: Fn(&Tile, &[Dense]) -> Result<Vec<Reply>> + Sync> WorkerSink for Replying<F> {
    fn replies(&mut self) -> Vec<Reply> {
        std::mem::take(&mut hold(&self.replies))
    }
}
