//! Sharing threads over a stack of matrices.

use nthdim_core::{Result, parallel};
use nthdim_numerics::Par;

/// The multiplications and additions in one task of small matrices: enough to outweigh handing the
/// task to a thread.
const TASK_STEPS: usize = 1 << 19;
/// From this many steps on, which is a product of 128 by 128, one matrix is worth several threads.
const PARALLEL_STEPS: usize = 1 << 21;

/// How `count` matrices, which each cost `steps`, are run.
#[derive(Clone, Copy)]
pub(crate) struct Schedule {
    /// The number of matrices in a task.
    pub chunk: usize,
    /// The threads that one matrix gets.
    pub par: Par,
}

impl Schedule {
    pub fn new(count: usize, steps: usize) -> Self {
        let threads = parallel::threads();
        // Whole matrices keep the threads busy if there are many, or as many for each thread.
        let shared = steps >= PARALLEL_STEPS
            && count < 4 * threads
            && threads > 1
            && !count.is_multiple_of(threads);
        Self {
            chunk: (TASK_STEPS / steps.max(1)).max(1),
            par: if shared { Par::rayon(threads) } else { Par::Seq },
        }
    }

    /// Runs each task, with a state that `init` makes once for each thread.
    pub fn run<T: Send, S: Send>(
        self,
        mut tasks: impl Iterator<Item = T> + Send,
        init: impl Fn() -> Result<S> + Sync,
        run: impl Fn(&mut S, T) -> Result<()> + Sync,
    ) -> Result<()> {
        if self.par == Par::Seq {
            return parallel::for_each_with(tasks, init, run);
        }
        let mut state = init()?;
        tasks.try_for_each(|task| {
            parallel::check_interrupt()?;
            parallel::install(|| run(&mut state, task))?
        })
    }
}
