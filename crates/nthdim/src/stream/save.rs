//! Streaming an array into a store.

use nthdim_core::{DType, Rearrange, Result, Shape};
use nthdim_store::{Funnel, Reader, Stream, Write};
use nthdim_stream::{Plan, Value};

use super::{has_gpu, is_small, leaf};
use crate::{Array, Options, graph};

/// A deferred array that is about to be saved, and the options for that.
pub(crate) struct Pending(pub Value, pub Options);

/// An array whose sources are pinned, and whose lengths are known.
struct Opened(Value, Options);

pub(crate) fn stream_stored(reader: Reader) -> Box<dyn Stream> {
    Box::new(Opened(leaf::opened(reader), Options::in_force()))
}

impl nthdim_store::Pending for Pending {
    fn dtype(&self) -> DType {
        self.0.dtype()
    }

    fn open(&self) -> Result<Box<dyn Stream>> {
        let mut plan = Plan::new(std::slice::from_ref(&self.0))?;
        let value = if has_gpu(&plan) {
            Array::from(super::compute(plan)?[0].dense()?.into_owned()).live_value()
        } else if !self.0.output().is_known() {
            self.1.scope(|| super::keep(plan))?.swap_remove(0)
        } else {
            leaf::pin_all(&mut plan)?;
            plan.values().swap_remove(0)
        };
        Ok(Box::new(Opened(value, self.1.clone())))
    }
}

impl Stream for Opened {
    fn shape(&self) -> &[usize] {
        self.0.shape()
    }

    fn rearrange(&mut self, change: Rearrange) -> Result<()> {
        self.0.view(change).map(|view| self.0 = view)
    }

    fn chunks(&self, usual: &[usize]) -> Result<Option<Shape>> {
        nthdim_stream::suitable_chunks(&self.0, usual, self.1.budget())
    }

    fn pour(&self, funnel: &Funnel<'_>, write: Write<'_>) -> Result<()> {
        let Self(value, options) = self;
        let plan = Plan::new(std::slice::from_ref(value))?;
        let _untraced = graph::suspend();
        options.scope(|| {
            if is_small(plan.footprint().peak, options) {
                let whole = graph::run(&plan, &[])?.swap_remove(0);
                return write(&Shape::from_elem(0, whole.ndim()), &*whole.dense()?);
            }
            nthdim_stream::save(plan, options.resources(), funnel, write)
        })
    }
}
