//! Which positions belong to each group.

use std::ops::Range;

use nthdim_core::{DType, Dense, Result};
use serde::{Deserialize, Serialize};

use super::labels::too_large;

/// The positions of each group, in ascending order.
#[derive(Serialize, Deserialize)]
pub struct Membership {
    /// The length of the axis.
    len: usize,
    /// The positions of the first group, then those of the second, and so on.
    positions: Vec<usize>,
    /// Where each group starts among those, and where the last one ends.
    starts: Vec<usize>,
}

impl Membership {
    /// The groups that a vector of integer labels makes. A position with a negative label is in none.
    pub fn new(labels: &Dense, groups: usize) -> Result<Self> {
        let is_signed = labels.dtype() != DType::U64;
        // This is a copy, so no other thread can change a label between the two passes.
        let labels = crate::cast(labels, DType::I64)?;
        let labels = labels.cells::<i64>();
        let mut starts = vec![0; groups + 2];
        for &label in labels.iter().filter(|&&label| label >= 0 || !is_signed) {
            if label as u64 >= groups as u64 {
                return Err(too_large(label, groups));
            }
            starts[label as usize + 2] += 1;
        }
        (2..starts.len()).for_each(|group| starts[group] += starts[group - 1]);
        // Each group's next place is one entry late, so that in the end it is the next group's start.
        let mut positions = vec![0; starts.pop().unwrap_or(0)];
        for (position, &label) in labels.iter().enumerate().filter(|&(_, &label)| label >= 0) {
            let next = &mut starts[label as usize + 1];
            positions[*next] = position;
            *next += 1;
        }
        Ok(Self { len: labels.len(), positions, starts })
    }

    /// The number of groups.
    pub fn groups(&self) -> usize {
        self.starts.len() - 1
    }

    /// The positions of these groups, one group after another.
    pub fn of(&self, groups: Range<usize>) -> &[usize] {
        &self.positions[self.starts[groups.start]..self.starts[groups.end]]
    }

    /// `position` and up to `reach` neighbours on either side.
    pub fn window(&self, position: usize, reach: usize) -> Range<usize> {
        position.saturating_sub(reach)
            ..self.len.min(position.saturating_add(reach).saturating_add(1))
    }

    /// The windows of the positions of one group. A position that is in two of them counts twice.
    pub(crate) fn windows(&self, group: usize, reach: usize) -> impl Iterator<Item = Range<usize>> {
        self.of(group..group + 1).iter().map(move |&position| self.window(position, reach))
    }
}
