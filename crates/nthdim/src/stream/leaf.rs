//! The arrays that plans read: stored ones, and results that were kept.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use nthdim_core::op::Output;
use nthdim_core::{ByteOrder, Dense, Result, bail};
use nthdim_plan::{Blocks, Cut, Kind, Plan, Region, Source, Value};
use nthdim_store::{Reader, Stored, Ticket};

use super::spill::Spill;

/// Of more stored arrays than this, the others are opened for each read, so that files do not run out.
pub const KEPT_OPEN: usize = 64;

/// What a [`Source`] holds.
pub enum Leaf {
    /// A stored array, and the stamp that it must still have, if any.
    Closed(Stored, Option<u64>),
    Open(Reader),
    /// As `Closed`, on a worker.
    Ticketed(Box<Ticket>),
    Memory(Dense),
    Spilled(Arc<Spill>),
}

impl Leaf {
    pub fn of(source: &Source) -> &Self {
        source.elements.downcast_ref().expect("every source that is read is made here")
    }

    /// The elements of `region`, in native byte order. The whole has this shape.
    pub fn read(&self, shape: &[usize], region: &Region) -> Result<Dense> {
        let read = |reader: &Reader| reader.read(&reader.view().pick(&region.picks())?);
        native(match self {
            Self::Closed(stored, stamp) => read(&checked(stored.reader()?, shape, *stamp)?)?,
            Self::Open(reader) => read(reader)?,
            Self::Ticketed(ticket) => read(&ticket.open()?.caching(0))?,
            Self::Memory(dense) => part(dense, region)?,
            Self::Spilled(spill) => spill.read(region)?,
        })
    }

    /// Whether it may be read only by the thread that started the work. Libraries such as netCDF
    /// cannot be called from several threads.
    pub fn is_confined(&self) -> bool {
        match self {
            Self::Closed(stored, _) => stored.is_wrapped(),
            Self::Open(reader) => reader.is_wrapped(),
            _ => false,
        }
    }
}

/// A view of `region` of `dense`.
pub fn part(dense: &Dense, region: &Region) -> Result<Dense> {
    dense.with_layout(region.picks().apply(dense.layout())?)
}

pub fn native(dense: Dense) -> Result<Dense> {
    if dense.byte_order() == ByteOrder::NATIVE {
        return Ok(dense);
    }
    Ok(nthdim_cpu::to_byte_order(&dense, ByteOrder::NATIVE)?.into_owned())
}

/// `reader`, held to the state that it has now, which must have this shape and stamp.
pub fn checked(reader: Reader, shape: &[usize], stamp: Option<u64>) -> Result<Reader> {
    let reader = reader.pinned();
    let label = reader.label();
    if reader.view().shape() != shape {
        bail!(Value, "{label} was resized after a deferred result was written on it");
    } else if stamp.is_some() && stamp != reader.stamp()? {
        bail!(
            Value,
            "{label} has changed since a deferred result was written on it; compute or save a result before changing its inputs"
        );
    }
    Ok(reader.caching(0))
}

/// Times are in bytes that could be copied meanwhile.
fn blocks(reader: &Reader) -> Blocks {
    let grain = reader.grain();
    let cuts =
        grain.block.iter().zip(&grain.lead).map(|(&side, &lead)| Cut { side, lead }).collect();
    let (start, call) = if grain.is_distant { (20e3, 50e6) } else { (10e3, 100e3) };
    let (element_bytes, scratch, copies) = (grain.element_bytes, grain.scratch, grain.copies);
    Blocks {
        cuts,
        element_bytes,
        weight: grain.slowness,
        start,
        pieces: Default::default(),
        call,
        scratch,
        copies,
    }
}

fn identity(of: impl Hash) -> Option<u64> {
    let mut hasher = DefaultHasher::new();
    of.hash(&mut hasher);
    Some(hasher.finish())
}

fn value(source: Arc<Source>, reader: &Reader) -> Value {
    Value::new(
        Kind::Source(source),
        [],
        Output { dtype: reader.dtype(), shape: reader.view().shape().into() },
    )
}

/// A stored array as it is now, which is an error to compute on once it has changed.
pub fn as_it_is(stored: &Stored) -> Result<Value> {
    let reader = stored.reader()?;
    let (stamp, blocks) = (reader.stamp()?, blocks(&reader));
    let identity = identity((stored.identity(), reader.view(), stamp));
    Ok(value(Source::new(identity, blocks, Leaf::Closed(stored.clone(), stamp)), &reader))
}

/// A stored array as it will be when a plan runs.
pub fn as_it_will_be(stored: &Stored) -> Kind {
    let blocks = Blocks { weight: 1.0, ..Blocks::in_memory(stored.shape().len()) };
    Kind::Source(Source::new(
        identity((stored.identity(), stored.window())),
        blocks,
        Leaf::Closed(stored.clone(), None),
    ))
}

/// What `reader` reads.
pub fn opened(reader: Reader) -> Value {
    let reader = reader.pinned().caching(0);
    value(Source::new(Some(0), blocks(&reader), Leaf::Open(reader.clone())), &reader)
}

/// Pins every stored array of `plan` to one commit, and checks that it is the one that is meant.
pub fn open_all(plan: &mut Plan) -> Result<()> {
    let mut open = HashMap::<usize, Reader>::new();
    for step in &mut plan.steps {
        let Kind::Source(source) = &mut step.kind else { continue };
        let Leaf::Closed(stored, stamp) = Leaf::of(source) else { continue };
        let known = open.get(&stored.identity());
        let is_kept = known.is_some() || open.len() < KEPT_OPEN;
        let reader = known.map_or_else(|| stored.reader(), |other| other.of(stored))?;
        if is_kept {
            open.entry(stored.identity()).or_insert_with(|| reader.clone());
        }
        let reader = checked(reader, &step.outputs[0].shape, *stamp)?;
        let (blocks, leaf) = match is_kept {
            true => (blocks(&reader), Leaf::Open(reader)),
            false => (blocks(&reader), Leaf::Closed(stored.clone(), reader.stamp()?)),
        };
        *source = Source::new(source.identity, blocks, leaf);
    }
    Ok(())
}
