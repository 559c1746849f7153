//! Streaming an array into a store.

use std::sync::Mutex;

use nthdim_core::op::UNKNOWN_LEN;
use nthdim_core::{DType, Dense, Rearrange, Result, Shape};
use nthdim_plan::stream::{Forecast, Outlet, Planner};
use nthdim_plan::{Cut, Plan, Value};
use nthdim_store::{Funnel, Reader, Stream, Write};

use super::runner::Drain;
use super::{carry_out, has_gpu, hold, is_small, leaf, limits};
use crate::{Array, Options};

/// A default chunk and the tile that it is part of may take up this share of the budget.
const CHUNK_SHARE: usize = 8;
/// Smaller chunks make too many files, and the allowance has room for this.
const LEAST_CHUNK: usize = 2 << 20;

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
        } else if self.0.shape().contains(&UNKNOWN_LEN) {
            self.1.scope(|| super::keep(plan))?.swap_remove(0)
        } else {
            leaf::open_all(&mut plan)?;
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

    /// Usual chunks are kept if a tile of them that repeats no work fits. Otherwise chunks are made of
    /// the smallest such tiles, which for an expression are the blocks of its source.
    fn chunks(&self, usual: &[usize]) -> Result<Option<Shape>> {
        let (shape, grain) = (self.shape(), Planner::grain(&self.0)?);
        let most = (self.1.budget() / CHUNK_SHARE).max(LEAST_CHUNK) / self.0.dtype().size();
        let size = |sides: &[usize]| {
            sides
                .iter()
                .zip(shape)
                .fold(1, |size: usize, (side, len)| size.saturating_mul(*side.min(len)))
        };
        let tile: Shape =
            usual.iter().zip(&grain).map(|(usual, grain)| *usual.max(grain)).collect();
        let is_natural = size(&grain) <= most.max(size(usual));
        if size(if is_natural { &tile } else { usual }) <= most {
            return Ok(None);
        }
        let (mut chunk, least) = if is_natural {
            (tile, grain)
        } else {
            (usual.into(), Shape::from_elem(1, shape.len()))
        };
        for least in [least, Shape::from_elem(1, shape.len())] {
            while let Some(axis) = (0..shape.len()).find(|&axis| chunk[axis] > least[axis])
                && size(&chunk) > most.min(size(usual))
            {
                chunk[axis] = (chunk[axis] / least[axis] / 2).max(1) * least[axis];
            }
        }
        Ok(Some(chunk))
    }

    fn pour(&self, funnel: &Funnel<'_>, write: Write<'_>) -> Result<()> {
        let (mut plan, options) = (Plan::new(std::slice::from_ref(&self.0))?, &self.1);
        let _untraced = crate::graph::suspend();
        options.scope(|| {
            if is_small(plan.footprint().0, options) {
                let whole = crate::graph::run(&plan, &[])?.swap_remove(0);
                return write(&Shape::from_elem(0, whole.ndim()), &*whole.dense()?);
            }
            let delegation = options.cluster().and(funnel.delegation.as_ref());
            if options.cluster().is_some() && delegation.is_none() && plan.steps.len() > 1 {
                // Workers cannot write there, but they can still do the computing.
                plan = Plan::new(&super::keep(plan.clone())?)?;
            }
            // A worker holds all the chunks of a tile until it stages them.
            let element_scratch =
                funnel.element_scratch + delegation.map_or(0, |_| self.0.dtype().size());
            let outlet = |sides: &[usize]| {
                let cut = |(&side, &lead): (&usize, &usize)| Cut { side, lead: lead % side };
                Outlet {
                    cuts: sides.iter().zip(&funnel.lead).map(cut).collect(),
                    scratch: funnel.scratch,
                    element_scratch,
                }
            };
            let (whole, parts) = (outlet(&funnel.chunk), outlet(&funnel.block));
            let in_chunks =
                |planner: &Planner<'_>, values: &[Value]| planner.pour(&values[0], &whole);
            if Forecast::new(&plan, limits(options), in_chunks).is_ok() {
                return carry_out(&plan, (options, Some(Drain { write, delegation })), in_chunks);
            }
            // A chunk does not fit in memory before it is compressed, so it is written in parts.
            let turn = Mutex::new(());
            let write = &|start: &[usize], values: &Dense| {
                let _alone = hold(&turn);
                write(start, values)
            };
            carry_out(
                &plan,
                (options, Some(Drain { write, delegation: None })),
                |planner, values| planner.pour(&values[0], &parts),
            )
        })
    }
}
