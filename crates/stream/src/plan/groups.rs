//! What a range of groups needs of the axis that their labels run along.
//!
//! Daily maps that are grouped by month need not be read, or spilled, as whole series. A tile of a few
//! groups reads only the runs of days that belong to them. A position along that axis is called a row.

use std::collections::HashMap;
use std::fmt;
use std::sync::{Arc, Mutex};

use nthdim_core::op::GroupOp;
use nthdim_core::{Cut, Dense, Result, Span};
use nthdim_cpu::Membership;
use serde::{Deserialize, Serialize};

use crate::hold;

/// Where rows are gathered from several reads, a read has no more elements than this unless one block
/// has. It is then still in the cache when its rows are copied out.
const LONGEST_READ: usize = 1 << 20;
/// The search for tiles asks for the same few ranges of groups many times, so this many are remembered.
const REMEMBERED: usize = 256;

/// A grouped statistic whose labels are known, so that it can be cut along its groups.
#[derive(Clone, Serialize, Deserialize)]
pub struct Groups {
    pub(crate) op: GroupOp,
    membership: Arc<Membership>,
    #[serde(skip)]
    remembered: Arc<Mutex<HashMap<Span, Arc<Rows>>>>,
}

/// This is what tells equal steps apart, so it gives the place of the labels and not their values.
impl fmt::Debug for Groups {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} by {:p}", self.op, self.membership)
    }
}

/// The rows that a range of groups takes.
pub struct Rows {
    /// They are ascending, with gaps between them.
    pub runs: Vec<Span>,
    pub len: usize,
    /// About the most rows that any range of as many groups takes.
    pub most: usize,
}

impl Groups {
    pub(crate) fn new(op: GroupOp, labels: &Dense) -> Result<Self> {
        let membership = Arc::new(Membership::new(labels, op.groups)?);
        Ok(Self { op, membership, remembered: Arc::default() })
    }

    fn members(&self, first: usize, groups: usize) -> &[usize] {
        self.membership.of(first..first + groups)
    }

    pub(crate) fn rows(&self, groups: Span) -> Arc<Rows> {
        let mut remembered = hold(&self.remembered);
        if remembered.len() >= REMEMBERED {
            remembered.clear();
        }
        remembered.entry(groups).or_insert_with(|| Arc::new(self.find_rows(groups))).clone()
    }

    fn find_rows(&self, groups: Span) -> Rows {
        let mut members = self.members(groups.start, groups.len).to_vec();
        members.sort_unstable();
        let mut runs = Vec::<Span>::new();
        for window in members.iter().map(|&member| self.membership.window(member, self.op.reach)) {
            let start = runs
                .pop_if(|last| last.end() >= window.start)
                .map_or(window.start, |last| last.start);
            runs.push(Span::between(start, window.end));
        }
        let len: usize = runs.iter().map(|run| run.len).sum();
        let others =
            (0..=self.op.groups - groups.len).map(|first| self.members(first, groups.len).len());
        let most_members = others.max().unwrap_or(0);
        let most = (len * most_members).checked_div(members.len()).unwrap_or(most_members);
        Rows { runs, len, most: most.min(self.membership.window(0, usize::MAX).len()) }
    }

    /// The number of members of the largest group.
    pub(crate) fn largest(&self) -> usize {
        (0..self.op.groups).map(|group| self.members(group, 1).len()).max().unwrap_or(0)
    }

    /// Whether the members of some group lie apart, as the Januaries of several years do.
    pub(crate) fn are_interleaved(&self) -> bool {
        let has_gap = |members: &[usize]| members.windows(2).any(|pair| pair[1] > pair[0] + 1);
        (0..self.op.groups).any(|group| has_gap(self.members(group, 1)))
    }

    /// The cut of the groups that keeps together those that share a block of an input with this grain.
    pub(crate) fn grain(&self, rows: Cut) -> Cut {
        let is_in_first_block =
            |&group: &usize| self.members(group, 1).first().is_some_and(|&row| row < rows.side);
        Cut::every((0..self.op.groups).filter(is_in_first_block).count())
    }

    /// The label of each of `rows`, counted from the first of `groups`; -1 for one that is only a neighbour.
    ///
    /// The rows hold every window whole, so each has the same members among them as along the axis.
    pub(crate) fn labels(&self, groups: Span, rows: &Rows) -> Result<Dense> {
        let positions: Vec<usize> = rows.runs.iter().flat_map(|run| run.start..run.end()).collect();
        let mut labels = vec![-1i64; rows.len];
        for (label, group) in (0..).zip(groups.start..groups.end()) {
            for member in self.members(group, 1) {
                labels[positions.partition_point(|position| position < member)] = label;
            }
        }
        Dense::from_slice(&labels, &[rows.len])
    }
}

impl Rows {
    /// Reads that cover the rows of an input with this grain, and decode no block twice. A row has
    /// `row_len` elements.
    pub fn reads(&self, grain: Cut, row_len: usize) -> Vec<Span> {
        if let [only] = self.runs[..] {
            return vec![only];
        }
        let block = |row: usize| (row + grain.lead) / grain.side;
        let longest = longest_read(grain, row_len);
        let mut reads = Vec::<Span>::new();
        for run in &self.runs {
            let shares_block = |last: &mut Span| block(last.end() - 1) == block(run.start);
            let mut start = reads.pop_if(shares_block).map_or(run.start, |last| last.start);
            while start < run.end() {
                let end = (block(start) * grain.side + longest - grain.lead).min(run.end());
                reads.push(Span::between(start, end));
                start = end;
            }
        }
        reads
    }
}

/// The most rows in one of several reads, which is a whole number of blocks.
pub fn longest_read(grain: Cut, row_len: usize) -> usize {
    (LONGEST_READ / row_len.max(1) / grain.side).max(1) * grain.side
}
