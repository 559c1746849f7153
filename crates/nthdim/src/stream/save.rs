//! Pushing the values of an array to a store's writer.

use nthdim_core::index::{Pick, Picks};

use nthdim_core::{ByteOrder, Dense, Layout, Rearrange, Result, Shape};
use nthdim_store::{ArrayWriter, Incoming, NewArray, Reader, Stored};
use nthdim_stream::{Plan, Value};

use super::{has_gpu, is_small, leaf};
use crate::array::Backing;
use crate::{Array, Options, graph};

/// The values of an array as they were when it was opened, with every length known.
///
/// The target's lock must be held before they are opened, and they must be written or dropped before it
/// is committed. Waiting for either while holding a reader could deadlock with another writer.
pub(crate) enum OpenValues {
    Memory(Dense),
    Stored(Reader, ByteOrder),
    /// A deferred array whose sources are pinned, and the options for computing it.
    Deferred(Value, Options),
}

impl OpenValues {
    pub fn new(array: &Array) -> Result<Self> {
        match &array.backing {
            Backing::Stored(stored) => Ok(Self::Stored(stored.reader()?, stored.byte_order())),
            Backing::Deferred(deferred) if !graph::is_tracing() => {
                let options = graph::options_for(&[array]).unwrap_or_default();
                let options = options.or(&Options::defaults());
                Ok(Self::Deferred(pinned(&deferred.value(), &options)?, options))
            }
            Backing::Memory(_) | Backing::Deferred(_) | Backing::Device(_) => {
                Ok(Self::Memory(array.dense()?.into_owned()))
            }
        }
    }

    pub fn describe(&self) -> Incoming<'_> {
        match self {
            Self::Memory(dense) => dense.into(),
            Self::Stored(reader, byte_order) => Incoming {
                shape: reader.view().shape(),
                dtype: reader.dtype(),
                byte_order: *byte_order,
                original: Some(reader),
            },
            Self::Deferred(value, _) => Incoming {
                shape: value.shape(),
                dtype: value.dtype(),
                byte_order: ByteOrder::NATIVE,
                original: None,
            },
        }
    }

    /// Makes them the contents of `new`, and commits it.
    pub fn save(self, new: NewArray<'_>) -> Result<Stored> {
        let chunks = self.chunks_for(&new)?;
        let array = new.define(self.describe(), chunks.as_deref())?;
        self.write(array.writer()?)?;
        array.commit()
    }

    /// Chunks that suit the order in which they are computed better than the default ones, if any do.
    fn chunks_for(&self, new: &NewArray<'_>) -> Result<Option<Shape>> {
        let (value, budget) = match self {
            Self::Memory(_) => return Ok(None),
            Self::Stored(reader, _) => (leaf::opened(reader.clone()), Options::in_force().budget()),
            Self::Deferred(value, options) => (value.clone(), options.budget()),
        };
        let Some(usual) = new.default_chunks(self.describe())? else { return Ok(None) };
        nthdim_stream::suitable_chunks(&value, &usual, budget)
    }

    /// Writes them all, broadcast as in an assignment.
    pub fn write(self, mut writer: ArrayWriter<'_>) -> Result<()> {
        let (value, options) = match self {
            Self::Memory(dense) => return writer.write_all(&dense),
            Self::Stored(reader, _) => {
                (leaf::opened(writer.copy_from(reader)), Options::in_force())
            }
            Self::Deferred(value, options) => (value, options),
        };
        let plan = Plan::new(&[fitted(value, writer.shape())?])?;
        if writer.shape().contains(&0) {
            return Ok(());
        }
        let _untraced = graph::suspend();
        options.scope(|| {
            if is_small(plan.footprint().peak, &options) {
                let whole = graph::run(&plan, &[])?.swap_remove(0);
                return writer.write(&Shape::from_elem(0, whole.ndim()), &*whole.dense()?);
            }
            nthdim_stream::save(plan, options.resources(), &writer)
        })
    }
}

/// `value` with its sources pinned. It is computed first if it is on a GPU or a length is unknown.
fn pinned(value: &Value, options: &Options) -> Result<Value> {
    let values = std::slice::from_ref(value);
    graph::check_untraced(values)?;
    let mut plan = Plan::new(values)?;
    if has_gpu(&plan) {
        Ok(Array::from(super::compute(plan)?[0].dense()?.into_owned()).live_value())
    } else if !value.output().is_known() {
        Ok(options.scope(|| super::keep(plan))?.swap_remove(0))
    } else {
        leaf::pin_all(&mut plan)?;
        Ok(plan.values().swap_remove(0))
    }
}

/// `value` broadcast to `shape`, without the extra leading axes of length 1 that an assignment allows.
fn fitted(mut value: Value, shape: &[usize]) -> Result<Value> {
    if value.shape() == shape {
        return Ok(value);
    }
    nthdim_cpu::moves::fitted(&Layout::contiguous(value.shape())?, shape)?;
    while value.shape().len() > shape.len() {
        value = value.view(Rearrange::Pick(Picks::along(0, Pick::At(0), value.shape())))?;
    }
    value.view(Rearrange::Broadcast(shape.into()))
}
