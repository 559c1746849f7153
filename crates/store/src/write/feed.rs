//! The values that are written to a store, from wherever they come.

use nthdim_core::index::{Pick, Picks};
use nthdim_core::{ByteOrder, DType, Dense, Rearrange, Result, Shape};

use crate::cf::Encoding;
use crate::{Delegation, Reader, Stored, View};

/// Values in memory are converted and written in tiles of about this many bytes.
const TILE: usize = 8 << 20;

/// Takes a block of values and where it starts. Any number of threads may call it at once.
pub type Write<'a> = &'a (dyn Fn(&[usize], &Dense) -> Result<()> + Sync);

/// Makes a [`Stream`] of what a reader reads.
pub type Streamer = fn(Reader) -> Box<dyn Stream>;

/// How the target of a [`Stream`] takes its values.
pub struct Funnel<'a> {
    /// The sides of the cells that are best written whole.
    pub chunk: Shape,
    /// The sides of their parts. Writing a chunk part by part takes less memory and more time.
    pub block: Shape,
    /// How much the first cell along each axis lacks.
    pub lead: Shape,
    /// The bytes that a thread needs to write a chunk.
    pub scratch: usize,
    /// The bytes that converting an element takes.
    pub element_scratch: usize,
    /// How other processes can write it all, if they can.
    pub delegation: Option<Delegation<'a>>,
}

/// Values that are computed or read block by block.
pub trait Stream {
    /// The length of each axis.
    fn shape(&self) -> &[usize];

    /// Changes their arrangement.
    fn rearrange(&mut self, change: Rearrange) -> Result<()>;

    /// Chunks for a new array that suit it better than the `usual` ones, if there are any.
    fn chunks(&self, usual: &[usize]) -> Result<Option<Shape>>;

    /// Writes every value once. Blocks that share a chunk are not written at the same time.
    fn pour(&self, funnel: &Funnel, write: Write<'_>) -> Result<()>;
}

/// Values that have yet to be computed.
pub trait Pending: Sync {
    /// Their type.
    fn dtype(&self) -> DType;

    /// Fixes what they are computed from as it is now.
    fn open(&self) -> Result<Box<dyn Stream>>;
}

/// What is written.
#[derive(Clone, Copy)]
pub enum Values<'a> {
    /// An array in memory.
    Memory(&'a Dense),
    /// A stored array, and how to stream it.
    Stored(&'a Stored, Streamer),
    /// A deferred array.
    Pending(&'a dyn Pending),
}

impl Values<'_> {
    pub(crate) fn dtype(self) -> (DType, ByteOrder) {
        match self {
            Self::Memory(dense) => (dense.dtype(), dense.byte_order()),
            Self::Stored(stored, _) => (stored.dtype(), stored.byte_order()),
            Self::Pending(pending) => (pending.dtype(), ByteOrder::NATIVE),
        }
    }

    /// Fixes the values as they are now. The target's transaction must have begun: waiting for it
    /// while holding a reader could deadlock with another writer.
    pub(crate) fn open(self) -> Result<Feed> {
        Ok(match self {
            Self::Memory(dense) => Feed::Memory(dense.clone()),
            Self::Stored(stored, streamer) => Feed::Stored(stored.reader()?, streamer),
            Self::Pending(pending) => Feed::Stream(pending.open()?),
        })
    }
}

pub enum Feed {
    Memory(Dense),
    Stored(Reader, Streamer),
    Stream(Box<dyn Stream>),
}

impl Feed {
    pub fn shape(&self) -> &[usize] {
        match self {
            Self::Memory(dense) => dense.shape(),
            Self::Stored(reader, _) => reader.view().shape(),
            Self::Stream(stream) => stream.shape(),
        }
    }

    pub fn reader(&self) -> Option<&Reader> {
        if let Self::Stored(reader, _) = self { Some(reader) } else { None }
    }

    pub fn pick(self, picks: &Picks) -> Result<Self> {
        Ok(match self {
            Self::Memory(dense) => Self::Memory(dense.with_layout(picks.apply(dense.layout())?)?),
            Self::Stored(reader, streamer) => {
                Self::Stored(Reader { view: reader.view.pick(picks)?, ..reader }, streamer)
            }
            Self::Stream(mut stream) => {
                stream.rearrange(Rearrange::Pick(picks.clone())).map(|()| Self::Stream(stream))?
            }
        })
    }

    /// The values repeated to fill `shape`, as in an assignment.
    pub fn broadcast(mut self, shape: &[usize]) -> Result<Self> {
        while self.shape().len() > shape.len() && self.shape()[0] == 1 {
            let picks = Picks::along(0, Pick::At(0), self.shape());
            self = self.pick(&picks)?;
        }
        let mut stream = match self {
            _ if self.shape() == shape => return Ok(self),
            Self::Memory(dense) => {
                return Ok(Self::Memory(dense.with_layout(dense.layout().broadcast_to(shape)?)?));
            }
            Self::Stored(reader, streamer) => streamer(reader),
            Self::Stream(stream) => stream,
        };
        stream.rearrange(Rearrange::Broadcast(shape.into())).map(|()| Self::Stream(stream))
    }

    /// Has it give the numbers that `encoding` stores, if it is packed alike, and says whether it is.
    pub fn undecode_for(&mut self, encoding: &Encoding) -> bool {
        let Self::Stored(reader, _) = self else { return false };
        reader.decodes = !reader.state().is_some_and(|state| state.encoding.agrees_with(encoding));
        !reader.decodes
    }

    /// As [`Stream::chunks`].
    pub fn chunks(&self, usual: &[usize]) -> Result<Option<Shape>> {
        match self {
            Self::Memory(_) => Ok(None),
            Self::Stored(reader, streamer) => streamer(reader.clone()).chunks(usual),
            Self::Stream(stream) => stream.chunks(usual),
        }
    }

    /// As [`Stream::pour`], to the elements of `view`.
    pub fn pour(self, view: &View, funnel: &Funnel, write: Write<'_>) -> Result<()> {
        let dense = match self {
            Self::Stored(reader, streamer) => return streamer(reader).pour(funnel, write),
            Self::Stream(stream) => return stream.pour(funnel, write),
            Self::Memory(dense) => dense,
        };
        let (mut tile, shape) = (funnel.chunk.clone(), dense.shape());
        for axis in (0..shape.len()).rev() {
            let size = |tile: &[usize]| {
                tile.iter().zip(shape).map(|(side, len)| side.min(len)).product::<usize>()
            };
            while size(&tile).saturating_mul(funnel.element_scratch) < TILE
                && tile[axis] < shape[axis]
            {
                tile[axis] *= 2;
            }
        }
        view.tiles(&tile).try_for_each(|(start, shape)| {
            nthdim_core::parallel::check_interrupt()?;
            write(&start, &dense.with_layout(dense.layout().window(&start, &shape)?)?)
        })
    }
}
