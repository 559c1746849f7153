//! Writing values from memory or from another stored array, in bounded memory.

use nthdim_core::index::{Pick, Picks};
use nthdim_core::shape::Tuple;
use nthdim_core::{ByteOrder, DType, Dense, Result, Shape, bail};

use crate::chunks::Chunks;
use crate::encoding::Encoding;
use crate::meta::Meta;
use crate::place::Place;
use crate::{Points, Reader, Stored, Transaction, View};

/// Values are converted and written in tiles of between these many bytes.
const SMALLEST_TILE: usize = 32 << 20;
const LARGEST_TILE: usize = 128 << 20;

/// What is written.
#[derive(Clone, Copy)]
pub enum Values<'a> {
    /// An array in memory.
    Memory(&'a Dense),
    /// A stored array, which is streamed.
    Stored(&'a Stored),
}

impl<'a> Values<'a> {
    pub(crate) fn dtype(self) -> (DType, ByteOrder) {
        match self {
            Self::Memory(dense) => (dense.dtype(), dense.byte_order()),
            Self::Stored(stored) => (stored.dtype(), stored.byte_order()),
        }
    }

    /// Fixes the values as they are now. The target's transaction must have begun: waiting for it
    /// while holding a reader could deadlock with another writer.
    pub(crate) fn open(self) -> Result<Feed> {
        match self {
            Self::Memory(dense) => Ok(Feed::Memory(dense.clone())),
            Self::Stored(stored) => stored.reader().map(Feed::Stored),
        }
    }
}

pub enum Feed {
    Memory(Dense),
    Stored(Reader),
}

impl Feed {
    pub fn shape(&self) -> &[usize] {
        match self {
            Self::Memory(dense) => dense.shape(),
            Self::Stored(reader) => reader.view().shape(),
        }
    }

    pub fn pick(self, picks: &Picks) -> Result<Self> {
        Ok(match self {
            Self::Memory(dense) => Self::Memory(dense.with_layout(picks.apply(dense.layout())?)?),
            Self::Stored(reader) => {
                Self::Stored(Reader { view: reader.view.pick(picks)?, ..reader })
            }
        })
    }

    /// The values repeated to fill `shape`, as in an assignment.
    pub fn broadcast(mut self, shape: &[usize]) -> Result<Self> {
        while self.shape().len() > shape.len() && self.shape()[0] == 1 {
            let picks = Picks::along(0, Pick::At(0), self.shape());
            self = self.pick(&picks)?;
        }
        let dense = match self {
            _ if self.shape() == shape => return Ok(self),
            Self::Memory(dense) => dense,
            Self::Stored(reader) => {
                nthdim_core::Layout::contiguous(reader.view().shape())?.broadcast_to(shape)?;
                reader.read(reader.view())?
            }
        };
        Ok(Self::Memory(dense.with_layout(dense.layout().broadcast_to(shape)?)?))
    }

    pub fn values(&self, start: &[usize], shape: &[usize]) -> Result<Dense> {
        match self {
            Self::Memory(dense) => dense.with_layout(dense.layout().window(start, shape)?),
            Self::Stored(reader) => reader.read(&reader.view().window(start, shape)?),
        }
    }

    /// What `encoding` stores for a block of the values. Numbers that are packed alike are copied.
    fn numbers(&self, encoding: &Encoding, start: &[usize], shape: &[usize]) -> Result<Dense> {
        match self {
            Self::Stored(reader)
                if reader.state().is_some_and(|s| s.encoding.agrees_with(encoding)) =>
            {
                reader.fetch(&reader.view().window(start, shape)?, None, false)
            }
            _ => encoding.encode(&self.values(start, shape)?),
        }
    }

    /// A tile of whole chunks of the target that also holds whole blocks of the source, if it can.
    fn tile(&self, chunk: &[usize], encoding: &Encoding) -> Shape {
        let shape = self.shape();
        let block = match self {
            Self::Memory(dense) if encoding.is_identity() && dense.dtype() == encoding.dtype => {
                return shape.into();
            }
            Self::Memory(_) => chunk.into(),
            Self::Stored(reader) => reader.block_shape(),
        };
        let mut counts: Shape =
            (0..shape.len()).map(|i| block[i].min(shape[i]).div_ceil(chunk[i])).collect();
        let bytes = |counts: &[usize]| {
            let sides = (0..shape.len()).map(|i| shape[i].min(counts[i] * chunk[i]));
            sides.product::<usize>().saturating_mul(encoding.stored.size())
        };
        while bytes(&counts) > LARGEST_TILE
            && let Some(most) = counts.iter_mut().max().filter(|most| **most > 1)
        {
            *most = most.div_ceil(2);
        }
        for axis in (0..shape.len()).rev() {
            while bytes(&counts) < SMALLEST_TILE && counts[axis] * chunk[axis] < shape[axis] {
                counts[axis] *= 2;
            }
        }
        counts.iter().zip(chunk).map(|(count, side)| count * side).collect()
    }
}

/// An array that is being written.
pub struct Target<'a> {
    pub place: &'a Place,
    pub meta: &'a Meta,
    pub encoding: &'a Encoding,
}

impl Target<'_> {
    pub fn chunks<'a>(&'a self, transaction: &'a Transaction) -> Result<Chunks<'a>> {
        if let Some(codec) = &self.meta.chain.read_only {
            bail!(Value, "the codec {codec:?} is only read; save or convert the array to edit it");
        }
        Ok(Chunks { snapshot: transaction.state(), prefix: &self.place.prefix, meta: self.meta })
    }

    /// `feed` must have been opened before `transaction` began. A wrapped source opens what it
    /// reads only when it is asked, and that may be this very array.
    pub fn write(&self, transaction: &Transaction, view: &View, feed: Feed) -> Result<()> {
        let chunks = self.chunks(transaction)?;
        let feed = transaction.unseen(|| feed.broadcast(view.shape()))?;
        if view.shape().contains(&0) {
            return Ok(());
        }
        for (start, shape) in view.tiles(&feed.tile(&view.spans(&self.meta.chunk), self.encoding)) {
            let numbers = transaction.unseen(|| feed.numbers(self.encoding, &start, &shape))?;
            chunks.write(transaction, &view.window(&start, &shape)?, None, &numbers)?;
        }
        Ok(())
    }

    pub fn write_points(
        &self,
        transaction: &Transaction,
        view: &View,
        points: &Points,
        values: &Dense,
    ) -> Result<()> {
        points.check(view)?;
        let shape = view.selected_shape(Some(points));
        if values.shape() != &shape[..] {
            bail!(
                Value,
                "shape {} is not the {} of the points",
                Tuple(values.shape()),
                Tuple(&shape)
            );
        }
        self.chunks(transaction)?.write(
            transaction,
            view,
            Some(points),
            &self.encoding.encode(values)?,
        )
    }
}
