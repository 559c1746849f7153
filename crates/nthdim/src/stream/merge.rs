//! A range of ranks of a lane that is sorted within each of its segments.

use nthdim_core::op::Results;
use nthdim_core::{Dense, Result};
use nthdim_plan::stream::Needs;
use nthdim_plan::{Region, Slot, Span};

use super::evaluate::{Evaluator, dense, place, reshaped};
use crate::{Along, Array};

impl Evaluator<'_> {
    /// `inputs` are the ranks of the fences, the keys, and perhaps a payload.
    ///
    /// A fence is the last key of a block of `stride`. All that precede the nth fence in the lane's order
    /// lie in the blocks of the first n fences, or in the next block of some segment. That bounds both
    /// what can be left out before the range and what is needed for its end.
    pub(super) fn merge(
        &mut self,
        inputs: &[Slot],
        needs: &Needs,
        axis: usize,
        (segment, stride): (usize, usize),
        descending: bool,
    ) -> Result<Results<Dense>> {
        let (wanted, len) = (needs.hull[axis], needs.inputs[1][axis].len);
        let ranks = self.read(inputs[0], &needs.inputs[0])?;
        let ranks = nthdim_cpu::contiguous(&ranks)?;
        let ranks = ranks.contiguous_cells::<i64>().unwrap_or_default();
        let skipped = (wanted.start / stride).saturating_sub(len.div_ceil(segment));
        let part = |start: usize| {
            let end = len.min(start + segment);
            let blocks = |fences: usize| {
                ranks[start / stride..end / stride].partition_point(|&rank| rank < fences as i64)
            };
            let last = blocks(wanted.end().div_ceil(stride)) + 1;
            Span::between(start + blocks(skipped) * stride, end.min(start + last * stride))
        };
        let parts: Vec<Span> = (0..len).step_by(segment).map(part).collect();
        let gather = |index: usize| -> Result<Array> {
            let total = parts.iter().map(|span| span.len).sum();
            let (mut all, mut end) =
                (Dense::empty(self.tiles.plan.output(inputs[index]).dtype, &[total])?, 0);
            for &span in &parts {
                let values = reshaped(
                    self.read_apart(inputs[index], &needs.inputs[index].with(axis, span))?,
                    &[span.len],
                )?;
                place(&mut all, &Region::from_iter([Span::between(end, end + span.len)]), &values)?;
                end += span.len;
            }
            Ok(Array::from(all))
        };
        let (keys, along, first) =
            (gather(1)?, Along::from(0).descending(descending), wanted.start - skipped * stride);
        let cut = |x: Array| x.window(&[first], &[wanted.len]);
        let results = if inputs.len() == 2 {
            vec![cut(keys.sorted(along)?)?]
        } else {
            let order = cut(keys.argsort(along)?)?;
            vec![keys.take(&order, 0)?, gather(2)?.take(&order, 0)?]
        };
        results.iter().map(|x| reshaped(dense(x)?, &needs.hull.shape())).collect()
    }
}
