//! The points at which tests interrupt a commit: one before each change to the file system.

#[cfg(not(test))]
#[inline]
pub fn step() -> std::io::Result<()> {
    Ok(())
}

/// Makes a file or a folder durable.
#[cfg(not(test))]
pub fn sync(file: &std::fs::File) -> std::io::Result<()> {
    step()?;
    super::disk::sync(file)
}

#[cfg(test)]
pub use injected::*;

#[cfg(test)]
mod injected {
    use std::cell::{Cell, RefCell};
    use std::fs::File;
    use std::io;
    use std::ops::Range;
    use std::os::unix::fs::MetadataExt;

    thread_local! {
        static TAKEN: Cell<usize> = const { Cell::new(0) };
        static FAILING: Cell<(usize, usize)> = const { Cell::new((0, 0)) };
        /// The inodes that this thread has synced.
        pub static SYNCED: RefCell<Vec<u64>> = const { RefCell::new(Vec::new()) };
    }

    /// These tests cut no power, so they take note of a sync and do not wait for the disk.
    pub fn sync(file: &File) -> io::Result<()> {
        step()?;
        let inode = file.metadata()?.ino();
        SYNCED.with_borrow_mut(|synced| synced.push(inode));
        Ok(())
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
