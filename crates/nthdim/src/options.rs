//! Settings for how work is done.

use std::cell::RefCell;
use std::path::Path;
use std::sync::{Arc, LazyLock, Mutex};

use bytesize::ByteSize;
use nthdim_core::{Result, bail, error, parallel};
use nthdim_stream::Resources;
use rustix::process::{Resource, getrlimit};

use crate::Executor;

static DEFAULTS: LazyLock<Mutex<Options>> = LazyLock::new(Mutex::default);

thread_local! {
    static IN_SCOPE: RefCell<Option<Options>> = const { RefCell::new(None) };
}

/// Settings for how work is done. They change no result, except in the rounding of streamed sums.
///
/// ```
/// let frugal = nthdim::Options::default().threads(1)?.memory(512 << 20)?;
/// frugal.scope(|| { /* work */ });
/// # Ok::<(), nthdim::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct Options {
    threads: Option<usize>,
    memory: Option<usize>,
    spill_dir: Option<Arc<Path>>,
    progress: Option<bool>,
    /// `Some(None)` keeps work in this process, whatever other options say.
    executor: Option<Option<Arc<dyn Executor>>>,
}

impl Options {
    /// The most threads that a call uses. `None` means the process's default: one for each core.
    pub fn threads(mut self, threads: impl Into<Option<usize>>) -> Result<Self> {
        self.threads = threads.into().map(parallel::check_threads).transpose()?;
        Ok(self)
    }

    /// The bytes that work on stored and deferred arrays may take, beside results that are asked for
    /// in memory. `None` means the process's default: half of what it may use.
    pub fn memory(mut self, bytes: impl Into<Option<usize>>) -> Result<Self> {
        self.memory = bytes.into();
        if self.memory == Some(0) {
            bail!(Value, "memory must be positive, not 0");
        }
        Ok(self)
    }

    /// The bytes in a size such as `"512MB"` or `"1.5 GiB"`.
    pub fn parse_memory(text: &str) -> Result<usize> {
        let size = text.trim().parse::<ByteSize>();
        size.map(|size| size.0 as usize)
            .map_err(|_| error!(Value, "memory must be a size such as \"512MB\", not {text:?}"))
    }

    /// The folder for what does not fit in memory between passes. `None` means the process's default:
    /// the first of the temporary folder, `/var/tmp` and the home folder that is on a disk.
    pub fn spill_dir(mut self, folder: Option<&Path>) -> Result<Self> {
        let checked = |folder: &Path| match folder.is_dir() {
            true => Ok(std::path::absolute(folder)?.into()),
            false => Err(error!(NotFound, "spill_dir: {} is not a folder", folder.display())),
        };
        self.spill_dir = folder.map(checked).transpose()?;
        Ok(self)
    }

    /// Whether streamed work that takes over two seconds shows a progress bar. `None` means the
    /// process's default: only if standard error is a terminal.
    #[must_use]
    pub fn progress(self, progress: impl Into<Option<bool>>) -> Self {
        Self { progress: progress.into(), ..self }
    }

    /// What runs the tasks of streamed work; with `None`, this process's threads do.
    #[must_use]
    pub fn executor(self, executor: Option<Arc<dyn Executor>>) -> Self {
        Self { executor: Some(executor), ..self }
    }

    /// Runs `work` on this thread under these options.
    pub fn scope<R>(&self, work: impl FnOnce() -> R) -> R {
        struct ScopeGuard(Option<Options>);
        impl Drop for ScopeGuard {
            fn drop(&mut self) {
                IN_SCOPE.set(self.0.take());
            }
        }
        let _restore = ScopeGuard(IN_SCOPE.replace(Some(self.clone())));
        match self.threads {
            Some(threads) => parallel::with_threads(threads, work),
            None => work(),
        }
    }

    /// Those of the innermost [`Options::scope`] on this thread, which deferred results keep.
    pub(crate) fn in_scope() -> Option<Self> {
        IN_SCOPE.with_borrow(Clone::clone)
    }

    /// Those in scope, with the defaults for what they leave open.
    pub(crate) fn in_force() -> Self {
        Self::in_scope().unwrap_or_default().or(&Self::defaults())
    }

    /// These, with `others` for what they leave open.
    pub(crate) fn or(self, others: &Self) -> Self {
        Self {
            threads: self.threads.or(others.threads),
            memory: self.memory.or(others.memory),
            spill_dir: self.spill_dir.or_else(|| others.spill_dir.clone()),
            progress: self.progress.or(others.progress),
            executor: self.executor.or_else(|| others.executor.clone()),
        }
    }

    pub(crate) fn budget(&self) -> usize {
        self.memory.unwrap_or_else(|| *USABLE_MEMORY / 2)
    }

    pub(crate) fn resources(&self) -> Resources<'_> {
        Resources {
            budget: self.budget(),
            machine_memory: *USABLE_MEMORY,
            spill_dir: self.spill_dir.as_deref(),
            progress: self.progress,
            executor: self.executor.as_ref().and_then(Option::as_deref),
        }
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

static USABLE_MEMORY: LazyLock<usize> = LazyLock::new(usable_memory);

/// The least of the machine's memory and the limits on this process: its own, and those of the control
/// groups that containers and batch systems put it in.
fn usable_memory() -> usize {
    let mut system = sysinfo::System::new();
    system.refresh_memory();
    let groups = std::fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    let group_limits = groups.lines().flat_map(|line| {
        let (home, name, group) = match line.splitn(3, ':').collect::<Vec<_>>()[..] {
            [_, "", group] => ("/sys/fs/cgroup", "memory.max", Some(group)),
            [_, "memory", group] => ("/sys/fs/cgroup/memory", "memory.limit_in_bytes", Some(group)),
            _ => ("", "", None),
        };
        let limit = move |group: &Path| {
            std::fs::read_to_string(format!("{home}{}/{name}", group.display()))
                .ok()?
                .trim()
                .parse()
                .ok()
        };
        group.into_iter().flat_map(|group| Path::new(group).ancestors()).filter_map(limit)
    });
    let own_limits =
        [Resource::As, Resource::Data].into_iter().filter_map(|kind| getrlimit(kind).current);
    group_limits.chain(own_limits).fold(system.total_memory(), u64::min) as usize
}
