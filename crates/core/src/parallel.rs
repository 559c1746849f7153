//! Threads, and stopping long work.
//!
//! Work is a sequence of tasks that the calling thread and the pool's threads take in turn. The
//! caller's part matters twice: it starts without waiting for a thread to wake, and between its
//! tasks it looks for Ctrl-C. So a task should take well under a second.

use std::cell::{Cell, RefCell};
use std::num::NonZero;
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, OnceLock};
use std::thread;
use std::time::{Duration, Instant};

use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::{Error, Result, bail, error};

/// The most threads that can be asked for.
pub const MAX_THREADS: usize = 1024;
const POLL_EVERY: Duration = Duration::from_millis(50);
/// Waking a sleeping thread takes about as long as this, so the caller spins first.
const SPIN_FOR: Duration = Duration::from_micros(200);

static DEFAULT_THREADS: AtomicUsize = AtomicUsize::new(0);
static INTERRUPT_HOOK: OnceLock<fn() -> bool> = OnceLock::new();

thread_local! {
    /// This thread's allowance; 0 means the default.
    static THREADS: Cell<usize> = const { Cell::new(0) };
    /// Set while this thread works on tasks that other threads share.
    static STOP: RefCell<Option<Arc<AtomicBool>>> = const { RefCell::new(None) };
    static IS_POOL_THREAD: Cell<bool> = const { Cell::new(false) };
    static LAST_POLL: Cell<Option<Instant>> = const { Cell::new(None) };
}

/// How many threads work started here may use. Inside a task that is 1.
#[inline]
pub fn threads() -> usize {
    match (THREADS.get(), DEFAULT_THREADS.load(Ordering::Relaxed)) {
        (0, 0) => cores(),
        (0, threads) | (threads, _) => threads,
    }
}

pub(crate) fn cores() -> usize {
    static CORES: OnceLock<usize> = OnceLock::new();
    *CORES.get_or_init(|| thread::available_parallelism().map_or(1, NonZero::get))
}

/// Fails unless `threads` is a usable number of threads.
pub fn check_threads(threads: usize) -> Result<usize> {
    if !(1..=MAX_THREADS).contains(&threads) {
        bail!(Value, "threads must be between 1 and {MAX_THREADS}, not {threads}");
    }
    Ok(threads)
}

/// Sets the number of threads for the whole process; `None` means one for each core.
pub fn set_threads(threads: Option<usize>) -> Result<()> {
    DEFAULT_THREADS.store(threads.map_or(Ok(0), check_threads)?, Ordering::Relaxed);
    Ok(())
}

/// Runs `work` with an allowance of `threads` on this thread.
pub fn with_threads<R>(threads: usize, work: impl FnOnce() -> R) -> R {
    struct Restore(usize);
    impl Drop for Restore {
        fn drop(&mut self) {
            THREADS.set(self.0);
        }
    }
    let _restore = Restore(THREADS.replace(threads.clamp(1, MAX_THREADS)));
    work()
}

/// Registers the function that says whether the user wants to stop. Only the first call counts.
///
/// It is called about every 50 ms during long work, on the thread that started the work.
pub fn set_interrupt_hook(hook: fn() -> bool) {
    INTERRUPT_HOOK.get_or_init(|| hook);
}

/// Fails if the user wants to stop, or if a task that runs beside this one has failed.
pub fn check_interrupt() -> Result<()> {
    let stopped = STOP.with_borrow(|stop| stop.as_ref().is_some_and(|s| s.load(Ordering::Relaxed)));
    if stopped || (!IS_POOL_THREAD.get() && poll_hook()) {
        bail!(Interrupted, "interrupted");
    }
    Ok(())
}

fn poll_hook() -> bool {
    let Some(hook) = INTERRUPT_HOOK.get() else { return false };
    let now = Instant::now();
    LAST_POLL.get().is_none_or(|last| now - last >= POLL_EVERY) && {
        LAST_POLL.set(Some(now));
        hook()
    }
}

/// Runs every task, and returns the first error. After an error no new task starts.
#[inline]
pub fn for_each<I>(tasks: I, run: impl Fn(I::Item) -> Result<()> + Sync) -> Result<()>
where
    I: IntoIterator<IntoIter: Send>,
{
    for_each_with(tasks, || Ok(()), |(), task| run(task))
}

/// As [`for_each`], with a state (scratch space, say) that `init` makes once for each thread.
pub fn for_each_with<I, S>(
    tasks: I,
    init: impl Fn() -> Result<S> + Sync,
    run: impl Fn(&mut S, I::Item) -> Result<()> + Sync,
) -> Result<()>
where
    I: IntoIterator<IntoIter: Send>,
{
    let mut tasks = tasks.into_iter();
    let most = tasks.size_hint().1.unwrap_or(usize::MAX);
    if most <= 1 {
        return tasks.next().map_or(Ok(()), |task| run(&mut init()?, task));
    }
    let tasks = Mutex::new(tasks);
    let next = || tasks.lock().ok()?.next();
    on_threads(threads().min(most), &|| {
        let Some(first) = next() else { return Ok(()) };
        let mut state = init()?;
        std::iter::once(first).chain(std::iter::from_fn(next)).try_for_each(|task| {
            check_interrupt()?;
            run(&mut state, task)
        })
    })
}

/// As [`for_each_with`], for tasks that go through an array from front to back.
///
/// Each thread has one run of neighbouring tasks, and only then helps with the ends of the others.
/// So the next pass over the array finds each part in the cache of the core that takes it.
pub fn for_each_in_runs<T: Send, S>(
    tasks: impl IntoIterator<Item = T>,
    init: impl Fn() -> Result<S> + Sync,
    run: impl Fn(&mut S, T) -> Result<()> + Sync,
) -> Result<()> {
    let mut tasks: Vec<T> = tasks.into_iter().collect();
    let count = threads().min(tasks.len());
    let split = |run: usize| Mutex::new(tasks.split_off(tasks.len() * run / (run + 1)).into_iter());
    let runs: Vec<_> = (0..count).rev().map(split).collect();
    let (caller, helpers) = (thread::current().id(), AtomicUsize::new(0));
    on_threads(count, &|| {
        let is_caller = thread::current().id() == caller;
        let own = if is_caller {
            count.saturating_sub(1)
        } else {
            helpers.fetch_add(1, Ordering::Relaxed)
        };
        let mut state = init()?;
        for (turn, tasks) in runs.iter().cycle().skip(own).take(count).enumerate() {
            let next = || {
                tasks
                    .lock()
                    .ok()
                    .and_then(|mut tasks| if turn == 0 { tasks.next() } else { tasks.next_back() })
            };
            while let Some(task) = next() {
                check_interrupt()?;
                run(&mut state, task)?;
            }
        }
        Ok(())
    })
}

/// The result of every task, in the order of the tasks.
pub fn map<I, R: Send>(tasks: I, run: impl Fn(I::Item) -> Result<R> + Sync) -> Result<Vec<R>>
where
    I: IntoIterator<IntoIter: ExactSizeIterator + Send>,
{
    let tasks = tasks.into_iter();
    let mut results: Vec<Option<R>> = (0..tasks.len()).map(|_| None).collect();
    for_each(tasks.zip(&mut results), |(task, slot)| run(task).map(|result| *slot = Some(result)))?;
    Ok(results.into_iter().flatten().collect())
}

/// Runs `work` inside the pool, for libraries that use rayon themselves.
pub fn install<R: Send>(work: impl FnOnce() -> R + Send) -> Result<R> {
    let threads = threads();
    if threads == 1 {
        return Ok(work());
    }
    Ok(pool(threads)?.install(|| with_threads(threads, work)))
}

/// Runs `work` on `count` threads at once, this one among them.
fn on_threads(count: usize, work: &(dyn Fn() -> Result<()> + Sync)) -> Result<()> {
    if count <= 1 {
        return work();
    }
    let stop = Arc::new(AtomicBool::new(false));
    let first_error = OnceLock::<Error>::new();
    let record = |result: Result<()>| {
        if let Err(error) = result {
            first_error.get_or_init(|| error);
            stop.store(true, Ordering::Relaxed);
        }
    };
    let take_part = || {
        let outer = STOP.replace(Some(stop.clone()));
        let _restore = OnDrop(|| STOP.set(outer.clone()));
        record(with_threads(1, work));
    };
    let (working, caller) = (AtomicUsize::new(count - 1), thread::current());
    pool(count)?.in_place_scope(|scope| {
        for _ in 1..count {
            scope.spawn(|_| {
                let _done = OnDrop(|| {
                    working.fetch_sub(1, Ordering::Release);
                    caller.unpark();
                });
                take_part();
            });
        }
        take_part();
        let idle_since = Instant::now();
        // A pool thread must go on to the scope's own wait, which runs jobs that nobody else took.
        while working.load(Ordering::Acquire) > 0 && !IS_POOL_THREAD.get() {
            if idle_since.elapsed() < SPIN_FOR {
                std::hint::spin_loop();
            } else {
                thread::park_timeout(POLL_EVERY);
                record(check_interrupt());
            }
        }
    });
    first_error.into_inner().map_or(Ok(()), Err)
}

struct OnDrop<F: FnMut()>(F);

impl<F: FnMut()> Drop for OnDrop<F> {
    fn drop(&mut self) {
        (self.0)();
    }
}

/// A pool of at least `threads` threads that belongs to this process.
///
/// A forked child inherits a pool without its threads, and perhaps a lock that nobody will release.
/// So the pool is found without a lock, and one that is replaced is leaked, never joined.
fn pool(threads: usize) -> Result<&'static ThreadPool> {
    static POOL: AtomicPtr<(u32, ThreadPool)> = AtomicPtr::new(std::ptr::null_mut());
    let process = std::process::id();
    // SAFETY: the pointer is null or comes from `Box::leak`.
    if let Some((owner, pool)) = unsafe { POOL.load(Ordering::Acquire).as_ref() }
        && *owner == process
        && pool.current_num_threads() >= threads
    {
        return Ok(pool);
    }
    let pool = ThreadPoolBuilder::new()
        .num_threads(if threads <= cores() { cores() } else { threads.next_power_of_two() })
        .thread_name(|index| format!("nthdim-{index}"))
        .start_handler(|_| IS_POOL_THREAD.set(true))
        .build()
        .map_err(|cause| error!(Io, "cannot start {threads} threads: {cause}"))?;
    let entry: &'static _ = Box::leak(Box::new((process, pool)));
    POOL.store(std::ptr::from_ref(entry).cast_mut(), Ordering::Release);
    Ok(&entry.1)
}
