//! Sweeps whose tiles are computed by other processes.
//!
//! A task is a run of tiles. It reads its sources, and writes spill files and chunks, in storage that
//! the processes share. What it sends back is small, unless the user asked for the result in memory.
//! A task that is repeated writes new files, and only those of the attempt that reports back are used.

use std::fmt::Debug;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use nthdim_core::{Dense, Error, Ration, Result, Shape, bail, error, parallel};
use nthdim_cpu::{Catch, Mesh};
use nthdim_plan::stream::{Action, Keep, Sweep, Tiled, Tiles};
use nthdim_plan::{Blocks, Kind, Region, Source};
use nthdim_store::{Delegate, StagedChunk, Ticket};
use serde::{Deserialize, Serialize};

use super::fold::State;
use super::hold;
use super::leaf::Leaf;
use super::sinks::{Collector, Folder, Spiller, Taker, Tile, arranged, sift_lanes};
use super::spill::{Piece, Spill, Writer};
use super::work::Work;

/// Each thread of the cluster gets at least so many tasks, so that they all finish together.
const TASKS_EACH: usize = 3;
/// The most bytes that a task reads, and that it sends back.
const MOST_READ: f64 = 256e6;
const MOST_SENT: usize = 8 << 20;

/// Runs tasks in other processes, such as the workers of a Dask cluster.
pub trait Executor: Debug + Send + Sync {
    /// How many tasks can run at once.
    fn slots(&self) -> Result<usize>;

    /// Has [`run_task`] called with `job` and each number below `tasks`, perhaps more than once, and
    /// hands what one call returned for each to `deliver`, in their order.
    fn run(
        &self,
        job: &[u8],
        tasks: usize,
        deliver: &mut (dyn FnMut(&[u8]) -> Result<()> + Send),
    ) -> Result<()>;
}

/// What a task needs to know to do a sink's part.
#[derive(Serialize, Deserialize)]
pub enum Brief {
    Gather,
    Spill(PathBuf),
    Fold,
    Sift(Vec<Mesh>),
    Stage(Delegate),
}

/// Some of what a task sends back to a sink.
#[derive(Serialize, Deserialize)]
pub enum Parcel {
    Values(Region, Dense),
    Pieces(Shape, Vec<Piece>),
    State(Region, State),
    Catch(usize, Catch),
    Chunks(Vec<StagedChunk>),
}

#[derive(Serialize, Deserialize)]
enum Portable {
    Stored(Box<Ticket>),
    Memory(Dense),
    Spilled(Arc<Spill>),
}

#[derive(Serialize, Deserialize)]
struct Job {
    /// Its sources are blanked out.
    sweep: Sweep,
    /// The step of each source.
    sources: Vec<(usize, Blocks, Portable)>,
    /// The index of each sink that takes part.
    briefs: Vec<(usize, Brief)>,
    tasks: usize,
}

/// Plain data has no description of itself, so both ends must be one version.
const VERSION: &str = env!("CARGO_PKG_VERSION");

fn garbled(cause: postcard::Error) -> Error {
    error!(Value, "the client and its workers do not understand each other: {cause}")
}

/// Whether other processes can read all that `sweep` does.
pub fn can_share(sweep: &Sweep) -> Result<bool> {
    Ok(Job::new(sweep)?.is_some())
}

impl Job {
    fn new(sweep: &Sweep) -> Result<Option<Self>> {
        let (mut sweep, mut sources) = (sweep.clone(), Vec::new());
        for (position, step) in sweep.plan.steps.iter_mut().enumerate() {
            match &mut step.kind {
                // What lies between the elements of a view is not sent.
                Kind::Constant(dense) | Kind::Memory(dense) => {
                    *dense = nthdim_cpu::fused::snapshot(&super::leaf::native(dense.clone())?)?
                }
                Kind::Source(source) => {
                    let portable = match Leaf::of(source) {
                        Leaf::Closed(stored, stamp) => {
                            super::leaf::checked(stored.reader()?, &step.outputs[0].shape, *stamp)?
                                .ticket()?
                                .map(|x| Portable::Stored(x.into()))
                        }
                        Leaf::Open(reader) => reader.ticket()?.map(|x| Portable::Stored(x.into())),
                        Leaf::Ticketed(_) => None,
                        Leaf::Memory(dense) => Some(Portable::Memory(dense.clone())),
                        Leaf::Spilled(spill) => {
                            spill.is_shared().then(|| Portable::Spilled(spill.clone()))
                        }
                    };
                    let Some(portable) = portable else { return Ok(None) };
                    sources.push((position, source.blocks.clone(), portable));
                    step.kind = Kind::Bits;
                }
                _ => {}
            }
        }
        Ok(Some(Self { sweep, sources, briefs: Vec::new(), tasks: 0 }))
    }
}

/// Has the workers hand every tile to these sinks, and tells `report` the share that is done.
pub fn pass(
    executor: &dyn Executor,
    sweep: &Sweep,
    collectors: &[(usize, Box<dyn Collector + '_>)],
    report: &(dyn Fn(f64) + Sync),
) -> Result<()> {
    let Some(mut job) = Job::new(sweep)? else { bail!(Value, "an input has changed meanwhile") };
    job.briefs = collectors.iter().map(|(index, collector)| (*index, collector.brief())).collect();
    let gathered = job
        .briefs
        .iter()
        .filter(|brief| matches!(brief.1, Brief::Gather))
        .map(|brief| &sweep.sinks[brief.0].outputs[0]);
    let sent: usize = gathered.map(|x| x.shape.iter().product::<usize>() * x.dtype.size()).sum();
    let tasks = (TASKS_EACH * executor.slots()?.max(1))
        .max((sweep.read / MOST_READ) as usize)
        .max(sent / MOST_SENT);
    job.tasks = tasks.min(sweep.grid.count());
    let (tasks, mut done) = (job.tasks, 0);
    executor.run(&postcard::to_stdvec(&(VERSION, job)).map_err(garbled)?, tasks, &mut |reply| {
        let reply: Result<Vec<Vec<Parcel>>, Failure> =
            postcard::from_bytes(reply).map_err(garbled)?;
        for (parcels, (_, collector)) in reply.map_err(Error::from)?.into_iter().zip(collectors) {
            parcels.into_iter().try_for_each(|parcel| collector.receive(parcel))?;
        }
        done += 1;
        report(done as f64 / tasks as f64);
        Ok(())
    })
}

/// An error as plain data: the position of its kind in [`KINDS`], and its message.
#[derive(Serialize, Deserialize)]
struct Failure(usize, String);

const KINDS: [nthdim_core::ErrorKind; 9] = {
    use nthdim_core::ErrorKind::*;
    [Io, Value, Index, Type, Overflow, LinAlg, Memory, NotFound, Permission]
};

impl From<Failure> for Error {
    fn from(Failure(kind, message): Failure) -> Self {
        Self::new(KINDS[kind % KINDS.len()], message)
    }
}

/// Does one task of a job from [`Executor::run`], on this thread, and returns what to send back.
pub fn run_task(job: &[u8], task: usize) -> Result<Vec<u8>> {
    let (version, rest) = postcard::take_from_bytes::<&str>(job).map_err(garbled)?;
    if version != VERSION {
        bail!(Value, "the client has nthdim {version}, but this worker has {VERSION}");
    }
    let job = postcard::from_bytes(rest).map_err(garbled)?;
    let failure = |error: Error| {
        Failure(KINDS.iter().position(|&kind| kind == error.kind()).unwrap_or(0), error.to_string())
    };
    postcard::to_stdvec(&parallel::with_threads(1, || parcels(job, task)).map_err(failure))
        .map_err(garbled)
}

/// A sink on a worker, which makes parcels of each tile.
struct Packer<'a>(Box<Pack<'a>>, Mutex<Vec<Parcel>>);

type Pack<'a> = dyn Fn(&Tile, &[Dense]) -> Result<Vec<Parcel>> + Sync + 'a;

/// A sink's part on a worker.
pub trait Porter: Taker {
    fn parcels(&mut self) -> Vec<Parcel>;
}

impl Taker for Packer<'_> {
    fn take(&self, tile: &Tile, inputs: &[Dense]) -> Result<()> {
        self.0(tile, inputs).map(|parcels| hold(&self.1).extend(parcels))
    }
}

impl Porter for Packer<'_> {
    fn parcels(&mut self) -> Vec<Parcel> {
        std::mem::take(&mut hold(&self.1))
    }
}

fn parcels(
    Job { mut sweep, sources, briefs, tasks }: Job,
    task: usize,
) -> Result<Vec<Vec<Parcel>>> {
    let is_many = sources.len() > super::leaf::KEPT_OPEN;
    for (position, blocks, portable) in sources {
        let leaf = match portable {
            Portable::Stored(ticket) if is_many => Leaf::Ticketed(ticket),
            Portable::Stored(ticket) => Leaf::Open(ticket.open()?.caching(0)),
            Portable::Memory(dense) => Leaf::Memory(dense),
            Portable::Spilled(spill) => Leaf::Spilled(spill),
        };
        sweep.plan.steps[position].kind = Kind::Source(Source::new(None, blocks, leaf));
    }
    let (tiles, _ration) = (Tiles::new(&sweep.plan), Ration::new(sweep.peak(1)));
    let (work, count) = (Work::new(&sweep, &tiles), sweep.grid.count());
    let turns = task * count / tasks..(task + 1) * count / tasks;
    let mut porters = Vec::<(usize, Box<dyn Porter>)>::new();
    for (index, brief) in &briefs {
        let (sink, input) = (&sweep.sinks[*index], work.input(*index));
        let packer = |pack| -> Box<dyn Porter> { Box::new(Packer(pack, Mutex::default())) };
        porters.push((
            *index,
            match (brief, &sink.action, &sink.keep) {
                (Brief::Spill(folder), _, Keep::Spill(order)) => {
                    Box::new(Spiller::new(sink, &sweep.grid, order, Writer::joining(folder)?))
                }
                (Brief::Fold, Action::Barrier(Tiled::Fold(op)), _) => {
                    Box::new(Folder::new(sink, op, input, turns.start))
                }
                (Brief::Sift(meshes), ..) => {
                    packer(Box::new(move |tile: &Tile, inputs: &[Dense]| {
                        let mut parcels = Vec::new();
                        sift_lanes(
                            sink,
                            input,
                            (tile, &inputs[0]),
                            |lane| meshes[lane].clone(),
                            |lane, catch| {
                                parcels.push(Parcel::Catch(lane, catch));
                                Ok(())
                            },
                        )?;
                        Ok(parcels)
                    }))
                }
                (Brief::Stage(delegate), ..) => {
                    packer(Box::new(move |tile: &Tile, inputs: &[Dense]| {
                        Ok(vec![Parcel::Chunks(
                            delegate.write(&sink.cell(&tile.region).start(), &inputs[0])?,
                        )])
                    }))
                }
                _ => packer(Box::new(move |tile: &Tile, inputs: &[Dense]| {
                    let (results, region) = arranged(sink, tile, inputs)?;
                    Ok(vec![Parcel::Values(region, nthdim_cpu::copy(&results[0])?)])
                })),
            },
        ));
    }
    for turn in turns {
        work.compute(
            turn,
            porters.iter().map(|(index, porter)| (*index, &**porter as &dyn Taker)),
        )?;
    }
    Ok(porters.iter_mut().map(|(_, porter)| porter.parcels()).collect())
}
