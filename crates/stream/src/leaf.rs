//! The arrays that a plan reads from outside itself: stored ones, and results that were kept.

use std::collections::HashMap;
use std::fmt;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use nthdim_core::op::Output;
use nthdim_core::{Cut, Cuts, Dense, Region, Result, bail};
use nthdim_cpu::compose;
use nthdim_store::{Reader, ReaderDescriptor, Stored};
use serde::{Deserialize, Serialize};

use crate::plan::times;
use crate::slices::Slices;
use crate::spill::{self, Spill};
use crate::{NodeKind, Plan, TileOp, Value};

/// Of more stored arrays than this, the others are opened for each read, so that files do not run out.
pub(crate) const KEPT_OPEN: usize = 64;

/// An array that a plan reads.
#[derive(Serialize, Deserialize)]
pub struct Leaf {
    /// Equal for stored arrays that give the same elements. A result that was kept has none.
    pub(crate) identity: Option<u64>,
    pub(crate) blocks: Blocks,
    pub(crate) elements: Elements,
    /// The part of the budget or of the disk that it takes up, for as long as it lives.
    #[serde(skip)]
    pub(crate) reservation: Option<Reservation>,
    /// The same elements as a view of a larger leaf, which other leaves of its plan are views of too.
    #[serde(skip)]
    pub(crate) as_view: Option<Value>,
}

/// Where the elements of a [`Leaf`] are.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Elements {
    Memory(Dense),
    Spilled(Arc<Spill>),
    /// A stored array that another process has described. It is opened for each read.
    Described(Arc<ReaderDescriptor>),
    /// Nowhere that can be read: the result is only foreseen, or has gone to a store.
    Absent,
    // The variants that cannot be sent have to come last, since they are sent by number.
    /// A stored array that is opened for each read. It must then still have this stamp, if there is one.
    #[serde(skip)]
    Closed {
        stored: Stored,
        stamp: Option<u64>,
    },
    /// One commit of a stored array.
    #[serde(skip)]
    Open(Reader),
}

/// The pieces that a leaf is read in, and what reading them takes, in the unit of [`times`].
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Blocks {
    /// The cells that are read whole, however little of them is wanted.
    pub cuts: Cuts,
    /// Larger cells that take time to start on, if there are such.
    pub pieces: Cuts,
    /// The bytes that are read for an element.
    pub element_bytes: usize,
    /// The time for one of those bytes. It is zero if the elements are in memory.
    pub byte_time: f64,
    /// The times that it takes to start on a block, on a piece and on a region.
    pub block_time: f64,
    pub piece_time: f64,
    pub region_time: f64,
    /// The bytes that a thread needs to decode a block.
    pub scratch: usize,
    /// How many buffers of a region's size it takes to read it.
    pub copies: usize,
}

impl Blocks {
    pub fn in_memory(rank: usize) -> Self {
        Self { cuts: Cuts::from_elem(Cut::every(1), rank), ..Self::default() }
    }

    pub fn is_in_memory(&self) -> bool {
        self.byte_time == 0.0
    }

    /// A spill file at its best, before the order of its axes is chosen.
    pub fn spilled_in_any_order(rank: usize, element_bytes: usize) -> Self {
        Self { element_bytes, byte_time: times::SPILL_BYTE, copies: 2, ..Self::in_memory(rank) }
    }

    /// A spill file whose `pieces` have their axes in this order.
    pub fn spilled(pieces: Cuts, order: &[usize], element_bytes: usize) -> Self {
        let mut blocks = Self::spilled_in_any_order(order.len(), element_bytes);
        // The shortest run that is worth a read fills the innermost axes.
        let mut left = spill::LEAST_READ / element_bytes;
        for &axis in order.iter().rev() {
            blocks.cuts[axis] =
                if left >= pieces[axis].side { pieces[axis] } else { Cut::every(left) };
            left /= blocks.cuts[axis].side;
        }
        Self {
            pieces,
            block_time: times::SPILL_RUN,
            piece_time: times::SPILL_PIECE,
            region_time: times::SPILL_REGION,
            ..blocks
        }
    }

    fn of(reader: &Reader) -> Self {
        let cost = reader.read_cost();
        Self {
            cuts: reader.blocks(),
            element_bytes: cost.element_bytes,
            // No time at all would mean that it is in memory.
            byte_time: cost.decode_time.max(1.0),
            block_time: if cost.is_remote { times::REMOTE_BLOCK } else { times::LOCAL_BLOCK },
            region_time: if cost.is_remote { times::REMOTE_REGION } else { times::LOCAL_REGION },
            scratch: cost.scratch,
            copies: cost.copies,
            ..Self::default()
        }
    }
}

/// A share of a count of bytes, which is given back when this is dropped.
pub(crate) struct Reservation {
    total: Arc<AtomicUsize>,
    bytes: usize,
}

impl Reservation {
    pub fn new(total: &Arc<AtomicUsize>, bytes: usize) -> Self {
        total.fetch_add(bytes, Ordering::Relaxed);
        Self { total: total.clone(), bytes }
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.total.fetch_sub(self.bytes, Ordering::Relaxed);
    }
}

impl fmt::Debug for Leaf {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Leaf").field("blocks", &self.blocks).finish_non_exhaustive()
    }
}

impl Leaf {
    pub(crate) fn new(identity: Option<u64>, blocks: Blocks, elements: Elements) -> Self {
        Self { identity, blocks, elements, reservation: None, as_view: None }
    }

    /// The same leaf, with its elements reached in another way.
    pub(crate) fn through(&self, elements: Elements) -> Arc<Self> {
        Arc::new(Self::new(self.identity, self.blocks.clone(), elements))
    }

    /// Whether it gives the values of the moment each time that a plan runs.
    pub fn is_live(&self) -> bool {
        matches!(self.elements, Elements::Closed { stamp: None, .. })
    }

    /// The stored array that it stands for, unless that has been pinned and kept open.
    pub fn stored(&self) -> Option<&Stored> {
        if let Elements::Closed { stored, .. } = &self.elements { Some(stored) } else { None }
    }

    pub(crate) fn in_memory(&self) -> Option<&Dense> {
        if let Elements::Memory(dense) = &self.elements { Some(dense) } else { None }
    }

    /// The elements of `region`, in native byte order. The whole has this shape.
    pub(crate) fn read(&self, shape: &[usize], region: &Region) -> Result<Dense> {
        let read = |reader: &Reader| reader.read(&reader.view().pick(&region.picks())?);
        compose::to_native(match &self.elements {
            Elements::Memory(dense) => compose::part(dense, region)?,
            Elements::Spilled(spill) => spill.read(region)?,
            Elements::Described(descriptor) => read(&descriptor.open()?.caching(0))?,
            Elements::Closed { stored, stamp } => read(&checked(stored.reader()?, shape, *stamp)?)?,
            Elements::Open(reader) => read(reader)?,
            Elements::Absent => unreachable!("a result that is not kept is never read"),
        })
    }

    /// Whether it may be read only by the thread that started the work. Libraries such as netCDF
    /// cannot be called from several threads.
    pub(crate) fn is_confined(&self) -> bool {
        match &self.elements {
            Elements::Closed { stored, .. } => !stored.is_parallel(),
            Elements::Open(reader) => !reader.is_parallel(),
            Elements::Memory(_)
            | Elements::Spilled(_)
            | Elements::Described(_)
            | Elements::Absent => false,
        }
    }

    /// Fails if it is a stored array that was described to other processes, and has changed since.
    pub(crate) fn check_unchanged(&self) -> Result<()> {
        let Elements::Described(descriptor) = &self.elements else { return Ok(()) };
        descriptor.check_unchanged()
    }

    /// Its elements as another process can reach them, if one can. The whole has this shape.
    pub(crate) fn portable(&self, shape: &[usize]) -> Result<Option<Elements>> {
        let described =
            |reader: &Reader| Ok(reader.descriptor()?.map(Arc::new).map(Elements::Described));
        match &self.elements {
            Elements::Closed { stored, stamp } => {
                described(&checked(stored.reader()?, shape, *stamp)?)
            }
            Elements::Open(reader) => described(reader),
            Elements::Spilled(spill) => Ok(spill.is_shared().then(|| self.elements.clone())),
            Elements::Memory(_) | Elements::Described(_) => Ok(Some(self.elements.clone())),
            Elements::Absent => Ok(None),
        }
    }
}

/// `reader`, held to the state that it has now, which must have this shape and stamp.
fn checked(reader: Reader, shape: &[usize], stamp: Option<u64>) -> Result<Reader> {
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

pub(crate) fn identity(of: impl Hash) -> Option<u64> {
    let mut hasher = DefaultHasher::new();
    of.hash(&mut hasher);
    Some(hasher.finish())
}

pub(crate) fn value(identity: Option<u64>, reader: &Reader, elements: Elements) -> Value {
    let output = Output::new(reader.dtype(), reader.view().shape().into());
    TileOp::load(Arc::new(Leaf::new(identity, Blocks::of(reader), elements)), output)
}

/// A stored array as it is now, which is an error to compute on once it has changed.
pub fn as_it_is(stored: &Stored) -> Result<Value> {
    let reader = stored.reader()?;
    reader.check_shape(stored)?;
    let stamp = reader.stamp()?;
    let identity = identity((stored.identity(), reader.view(), stamp));
    Ok(value(identity, &reader, Elements::Closed { stored: stored.clone(), stamp }))
}

/// A stored array as it will be when a plan runs.
pub fn as_it_will_be(stored: &Stored) -> NodeKind {
    // Its true blocks are found when it is pinned.
    let blocks = Blocks { byte_time: 1.0, ..Blocks::in_memory(stored.shape().len()) };
    let identity = identity((stored.identity(), stored.window()));
    let elements = Elements::Closed { stored: stored.clone(), stamp: None };
    NodeKind::Extension(TileOp::Load(Arc::new(Leaf::new(identity, blocks, elements))))
}

/// What `reader` reads, for a plan that reads no other stored array.
pub fn opened(reader: Reader) -> Value {
    let reader = reader.pinned().caching(0);
    value(identity(reader.view()), &reader, Elements::Open(reader.clone()))
}

/// Pins every stored array of `plan` to one commit, and checks that it is the one that is meant.
pub fn pin_all(plan: &mut Plan) -> Result<()> {
    let mut open = HashMap::<usize, Slices>::new();
    for stored in plan.steps.iter().filter_map(|step| Some(closed(&step.kind)?.0)) {
        if let Some(slices) = open.get_mut(&stored.identity()) {
            slices.add(stored)?;
        } else if open.len() < KEPT_OPEN {
            open.insert(stored.identity(), Slices::new(stored)?);
        }
    }
    open.values_mut().try_for_each(Slices::join)?;
    for step in &mut plan.steps {
        let Some((stored, stamp, identity)) = closed(&step.kind) else { continue };
        let slices = open.get(&stored.identity());
        let reader = slices.map_or_else(|| stored.reader(), |slices| slices.reader.of(stored))?;
        let reader = checked(reader, &step.outputs[0].shape, stamp)?;
        let blocks = Blocks::of(&reader);
        let as_view = slices.map_or(Ok(None), |slices| slices.view(reader.view()))?;
        let elements = match slices {
            Some(_) => Elements::Open(reader),
            None => Elements::Closed { stored: stored.clone(), stamp: reader.stamp()? },
        };
        let leaf = Leaf { as_view, ..Leaf::new(identity, blocks, elements) };
        step.kind = NodeKind::Extension(TileOp::Load(Arc::new(leaf)));
    }
    Ok(())
}

/// The stored array that a step loads, with its stamp and its identity, if that has not been pinned.
fn closed(kind: &NodeKind) -> Option<(&Stored, Option<u64>, Option<u64>)> {
    let NodeKind::Extension(TileOp::Load(leaf)) = kind else { return None };
    let Elements::Closed { stored, stamp } = &leaf.elements else { return None };
    Some((stored, *stamp, leaf.identity))
}
