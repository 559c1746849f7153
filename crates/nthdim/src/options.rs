//! Settings for how work is done.

use std::cell::RefCell;
use std::sync::Mutex;

use nthdim_core::{Result, parallel};

static DEFAULTS: Mutex<Options> = Mutex::new(Options { threads: None });

thread_local! {
    static IN_SCOPE: RefCell<Option<Options>> = const { RefCell::new(None) };
}

/// Settings for how work is done. They never change a result.
///
/// ```
/// let one_thread = nthdim::Options::default().threads(1)?;
/// one_thread.scope(|| { /* work */ });
/// # Ok::<(), nthdim::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Options {
    threads: Option<usize>,
}

impl Options {
    /// The most threads that a call uses. `None` means the process's default: one for each core.
    pub fn threads(mut self, threads: impl Into<Option<usize>>) -> Result<Self> {
        self.threads = threads.into().map(parallel::check_threads).transpose()?;
        Ok(self)
    }

    /// Runs `work` on this thread under these options.
    pub fn scope<R>(&self, work: impl FnOnce() -> R) -> R {
        struct Restore(Option<Options>);
        impl Drop for Restore {
            fn drop(&mut self) {
                IN_SCOPE.set(self.0.take());
            }
        }
        let _restore = Restore(IN_SCOPE.replace(Some(self.clone())));
        match self.threads {
            Some(threads) => parallel::with_threads(threads, work),
            None => work(),
        }
    }

    /// Those of the innermost [`Options::scope`] on this thread, which deferred results keep.
    pub(crate) fn in_scope() -> Option<Self> {
        IN_SCOPE.with_borrow(Clone::clone)
    }

    /// The options that [`Options::set_defaults`] last set.
    pub fn defaults() -> Self {
        DEFAULTS.lock().expect("nothing panics under this lock").clone()
    }

    /// Makes these the options of the whole process, outside any [`Options::scope`].
    pub fn set_defaults(self) -> Result<()> {
        parallel::set_threads(self.threads)?;
        *DEFAULTS.lock().expect("nothing panics under this lock") = self;
        Ok(())
    }
}
