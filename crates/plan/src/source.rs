//! Elements that a plan reads from outside itself.

use std::any::Any;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use serde::{Deserialize, Serialize};

use crate::{Cut, Cuts};

/// A stored array, or a result that was kept from an earlier sweep.
pub struct Source {
    /// Equal for sources that give the same elements.
    pub identity: Option<u64>,
    /// What reading it costs.
    pub blocks: Blocks,
    /// Whatever the runner of the plan needs to read it.
    pub elements: Box<dyn Any + Send + Sync>,
    pub(crate) _claim: Option<Claim>,
}

impl Source {
    /// A source that takes up no memory of the budget.
    pub fn new(
        identity: Option<u64>,
        blocks: Blocks,
        elements: impl Any + Send + Sync,
    ) -> Arc<Self> {
        Arc::new(Self { identity, blocks, elements: Box::new(elements), _claim: None })
    }
}

impl fmt::Debug for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Source").field("blocks", &self.blocks).finish_non_exhaustive()
    }
}

/// The pieces that a source is read in. Times are in bytes that could be copied meanwhile.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Blocks {
    /// The cells that are read whole, however little of them is wanted.
    pub cuts: Cuts,
    /// The bytes that are read for an element.
    pub element_bytes: usize,
    /// The time for one of those bytes; zero if the elements are in memory.
    pub weight: f64,
    /// The time that it takes to start on a cell.
    pub start: f64,
    /// Larger cells, if it has such, and the time that it takes to start on one.
    pub pieces: (Cuts, f64),
    /// The time that it takes to start on a region.
    pub call: f64,
    /// The bytes that a thread needs to decode a cell.
    pub scratch: usize,
    /// How many buffers of a region's size it takes to read it.
    pub copies: usize,
}

impl Blocks {
    /// For elements in memory, with this many axes.
    pub fn in_memory(rank: usize) -> Self {
        Self { cuts: Cuts::from_elem(Cut::every(1), rank), ..Self::default() }
    }
}

/// A share of a count of bytes, which is given back when this is dropped.
pub(crate) struct Claim(Arc<AtomicUsize>, usize);

impl Claim {
    pub fn new(count: &Arc<AtomicUsize>, bytes: usize) -> Self {
        count.fetch_add(bytes, Ordering::Relaxed);
        Self(count.clone(), bytes)
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.0.fetch_sub(self.1, Ordering::Relaxed);
    }
}
