//! Holding implicit loads to the memory budget.
//!
//! [`Array::compute`] is a request, and loads an array of any size. Everything else that needs a
//! stored or deferred array in memory comes through here.

use bytesize::ByteSize;

use nthdim_core::{Result, bail};

use crate::{Array, Options, graph};

/// Inputs that take more than this share of the budget leave too little for the work on them.
const INPUT_SHARE: usize = 4;

/// Whether inputs of this many bytes should be streamed rather than held in memory.
#[doc(hidden)]
pub fn is_worth_streaming(bytes: usize) -> bool {
    bytes > Options::in_force().budget() / INPUT_SHARE
}

/// As [`graph::compute`], but a `Memory` error that names `call` if the arrays that are not yet in
/// memory would together exceed the budget.
///
/// The error comes before anything is read, unless a length depends on the data.
pub fn compute_within_budget(call: &str, arrays: &[&Array]) -> Result<Vec<Array>> {
    let has_length = |x: &&Array| x.has_known_shape();
    let options = graph::options_for(arrays).unwrap_or_default().or(&Options::defaults());
    let check = |arrays: &[&Array]| {
        let outside = arrays.iter().copied().filter(|x| x.is_pending()).filter(has_length);
        let bytes =
            outside.map(|x| x.size().saturating_mul(x.itemsize())).fold(0, usize::saturating_add);
        if bytes > options.budget() {
            let [bytes, budget] =
                [bytes, options.budget()].map(|n| ByteSize(n as u64).display().si());
            bail!(
                Memory,
                "{call}: this cannot stream, and would load {bytes} under a memory budget of {budget}; \
                 call compute() on the array to load it all the same, or raise the option `memory`"
            );
        }
        Ok(())
    };
    check(arrays)?;
    if arrays.iter().all(has_length) {
        return graph::compute(arrays);
    }
    // Spill files hold the results until their lengths are known.
    let kept = graph::persist(arrays)?;
    let kept: Vec<&Array> =
        arrays.iter().zip(&kept).map(|(&x, kept)| if x.is_pending() { kept } else { x }).collect();
    check(&kept)?;
    graph::compute(&kept)
}

impl Array {
    /// [`compute_within_budget`] for one array.
    pub fn compute_within_budget(&self, call: &str) -> Result<Self> {
        match self.in_memory() {
            Some(_) => Ok(self.clone()),
            None => Ok(compute_within_budget(call, &[self])?.swap_remove(0)),
        }
    }
}
