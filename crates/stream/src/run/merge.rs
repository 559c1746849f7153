//! A range of ranks of a lane that is sorted within each of its segments.
//!
//! A fence is the last key of a block of `stride` keys. All that precede the nth fence in the lane's
//! order lie in the blocks of the first n fences, or in the next block of some segment. That bounds both
//! what can be left out before a range and what is needed for its end, whatever the keys are.

use nthdim_core::op::Results;
use nthdim_core::{Dense, Region, Result, Span};
use nthdim_cpu::compose::{argsort, part, place, reshape, sort, take};
use nthdim_graph::Slot;

use super::evaluate::Evaluator;
use crate::plan::Needs;
use crate::tile_op::Merge;

impl Evaluator<'_> {
    /// `inputs` are the ranks of the fences, the keys, and perhaps a payload.
    pub(super) fn merge(
        &mut self,
        merge: Merge,
        inputs: &[Slot],
        needs: &Needs,
    ) -> Result<Results<Dense>> {
        let Merge { axis, segment, stride, descending } = merge;
        let wanted = needs.hull[axis];
        let len = needs.inputs[1][axis].len;
        let ranks = self.read(inputs[0], &needs.inputs[0])?;
        let ranks = nthdim_cpu::contiguous(&ranks)?;
        let ranks = ranks.contiguous_cells::<i64>().unwrap_or_default();

        // So many blocks certainly come before the range.
        let skipped = (wanted.start / stride).saturating_sub(len.div_ceil(segment));
        let part_of_segment = |start: usize| {
            let end = len.min(start + segment);
            let blocks_among = |fences: usize| {
                ranks[start / stride..end / stride].partition_point(|&rank| rank < fences as i64)
            };
            let last = blocks_among(wanted.end().div_ceil(stride)) + 1;
            Span::between(start + blocks_among(skipped) * stride, end.min(start + last * stride))
        };
        let parts: Vec<Span> = (0..len).step_by(segment).map(part_of_segment).collect();
        let gather = |index: usize| self.gather(inputs[index], &needs.inputs[index], axis, &parts);

        let keys = gather(1)?;
        let first = wanted.start - skipped * stride;
        let range = Region::from_iter([Span::between(first, first + wanted.len)]);
        let results = if inputs.len() == 2 {
            vec![part(&sort(&keys, 0, descending)?, &range)?]
        } else {
            let order = part(&argsort(&keys, 0, descending)?, &range)?;
            vec![take(&keys, &order, 0)?, take(&gather(2)?, &order, 0)?]
        };
        results.iter().map(|x| reshape(x, &needs.hull.shape())).collect()
    }

    /// These parts of the one lane in `region`, as a vector.
    fn gather(&self, slot: Slot, region: &Region, axis: usize, parts: &[Span]) -> Result<Dense> {
        let total = parts.iter().map(|span| span.len).sum();
        let mut all = Dense::empty(self.tiles.plan.output(slot).dtype, &[total])?;
        let mut end = 0;
        for &span in parts {
            let values = reshape(&self.read_apart(slot, &region.with(axis, span))?, &[span.len])?;
            place(&mut all, &Region::from_iter([Span::between(end, end + span.len)]), &values)?;
            end += span.len;
        }
        Ok(all)
    }
}
