//! The statistics of a range of groups, from the rows that belong to them.

use nthdim_core::op::{self, GroupOp, Op};
use nthdim_core::{Dense, Region, Result, Span, parallel};
use nthdim_cpu::compose::{apply_one, part, place};
use nthdim_graph::Slot;

use super::evaluate::Evaluator;
use crate::plan::{Groups, Needs, Rows};

impl Evaluator<'_> {
    pub(super) fn groups(
        &mut self,
        groups: &Groups,
        inputs: &[Slot],
        needs: &Needs,
    ) -> Result<Dense> {
        let op = groups.op;
        let wanted = needs.hull[op.group_axis(needs.inputs[0].len(), needs.hull.len())];
        let rows = groups.rows(wanted);
        let mut arrays = Vec::new();
        for (index, (&input, region)) in inputs.iter().zip(&needs.inputs).enumerate() {
            let has_rows = index < op.statistic.arrays();
            arrays.push(if has_rows {
                self.rows(input, region, op.axis, &rows)?
            } else {
                self.read(input, region)?
            });
        }
        arrays.push(groups.labels(wanted, &rows)?);
        apply_one(&Op::Group(GroupOp { groups: wanted.len, ..op }), &Vec::from_iter(&arrays))
    }

    /// These rows along `axis` of `region`, one after another.
    fn rows(&self, slot: Slot, region: &Region, axis: usize, rows: &Rows) -> Result<Dense> {
        let read = |span: Span| self.read_apart(slot, &region.with(axis, span));
        if let [only] = rows.runs[..] {
            return read(only);
        }
        let shape = op::replaced(&region.shape(), axis, 1, &[rows.len]);
        let mut gathered = Dense::empty(self.tiles.plan.output(slot).dtype, &shape)?;
        let along = |start: usize, len: usize| {
            Region::whole(&shape).with(axis, Span::between(start, start + len))
        };
        let mut filled = 0;
        for span in rows.reads(self.tiles.grain_along(slot, axis), region.size() / region[axis].len)
        {
            parallel::check_interrupt()?;
            let values = read(span)?;
            let reached = &rows.runs[rows.runs.partition_point(|run| run.end() <= span.start)..];
            for run in reached.iter().take_while(|run| run.start < span.end()) {
                let run = run.clipped(span.start, span.end());
                place(
                    &mut gathered,
                    &along(filled, run.len),
                    &part(&values, &along(run.start - span.start, run.len))?,
                )?;
                filled += run.len;
            }
        }
        Ok(gathered)
    }
}
