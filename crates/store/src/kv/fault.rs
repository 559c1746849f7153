//! The points at which tests interrupt a commit: one before each change to the file system.

#[cfg(not(test))]
#[inline]
pub fn step() -> std::io::Result<()> {
    Ok(())
}

/// Makes a file or a folder durable. These tests cut no power, so they do not wait for the disk.
pub fn sync(file: &std::fs::File) -> std::io::Result<()> {
    step()?;
    if cfg!(test) { Ok(()) } else { file.sync_data() }
}

#[cfg(test)]
pub use injected::*;

#[cfg(test)]
mod injected {
    use std::cell::Cell;
    use std::io;
    use std::ops::Range;

    thread_local! {
        static TAKEN: Cell<usize> = const { Cell::new(0) };
        static FAILING: Cell<(usize, usize)> = const { Cell::new((0, 0)) };
    }

    pub fn step() -> io::Result<()> {
        let (step, (first, end)) = (TAKEN.replace(TAKEN.get() + 1), FAILING.get());
        if (first..end).contains(&step) { Err(io::ErrorKind::StorageFull.into()) } else { Ok(()) }
    }

    /// Runs `work` on this thread with these steps failing, and says whether it reached them.
    pub fn failing<R>(steps: Range<usize>, work: impl FnOnce() -> R) -> (R, bool) {
        TAKEN.set(0);
        FAILING.set((steps.start, steps.end));
        let result = nthdim_core::parallel::with_threads(1, work);
        FAILING.set((0, 0));
        (result, TAKEN.get() > steps.start)
    }
}
