//! A progress bar for work that has gone on for a while.

use std::io::{IsTerminal, Write, stderr};
use std::sync::{Mutex, OnceLock};
use std::thread::{self, ThreadId};
use std::time::{Duration, Instant};

use crate::hold;

const SHOWN_AFTER: Duration = Duration::from_secs(2);
const REDRAWN_AFTER: Duration = Duration::from_millis(200);

/// Shows how far some work has come, until it is dropped.
pub trait ProgressBar: Send {
    /// `share` goes from 0 to 1.
    fn show(&mut self, share: f64, text: &str);
}

type Maker = fn() -> Option<Box<dyn ProgressBar>>;

static MAKER: OnceLock<Maker> = OnceLock::new();

/// Registers what makes a bar where there is a better place for one than the terminal, such as a
/// notebook. Only the first call counts. It and its bars are used on the thread that started the work.
pub fn set_progress_bars(make: Maker) {
    MAKER.get_or_init(|| make);
}

/// One line of standard error, which is cleared in the end.
struct Line;

impl ProgressBar for Line {
    fn show(&mut self, share: f64, text: &str) {
        const CELLS: usize = 24;
        let full = (share * CELLS as f64) as usize;
        // A line that wraps cannot be drawn over.
        let _ =
            write!(stderr(), "\r{}{} {text:.54}\x1b[K", "█".repeat(full), "░".repeat(CELLS - full));
    }
}

impl Drop for Line {
    fn drop(&mut self) {
        let _ = write!(stderr(), "\r\x1b[K");
    }
}

pub struct Progress {
    thread: ThreadId,
    start: Instant,
    state: Mutex<BarState>,
}

struct BarState {
    /// The option `progress`; it turns false if there is nowhere to show a bar.
    is_wanted: Option<bool>,
    bar: Option<Box<dyn ProgressBar>>,
    next_drawing: Duration,
    pass: usize,
    passes: usize,
    name: String,
}

impl Progress {
    pub fn new(is_wanted: Option<bool>, passes: usize) -> Self {
        let state = BarState {
            is_wanted,
            bar: None,
            next_drawing: SHOWN_AFTER,
            pass: 0,
            passes,
            name: String::new(),
        };
        Self { thread: thread::current().id(), start: Instant::now(), state: state.into() }
    }

    /// Starts on a pass, which may be one that was not foreseen.
    pub fn begin(&self, name: String, is_extra: bool) {
        let mut state = hold(&self.state);
        state.pass += 1;
        state.name = name;
        state.passes = state.pass.max(state.passes + usize::from(is_extra));
    }

    /// Notes that this share of the pass is done.
    pub fn advance(&self, share: f64) {
        if thread::current().id() != self.thread {
            return;
        }
        let mut state = hold(&self.state);
        let elapsed = self.start.elapsed();
        if elapsed < state.next_drawing || state.is_wanted == Some(false) || state.pass == 0 {
            return;
        }
        if state.bar.is_none() {
            let is_seen = state.is_wanted.unwrap_or_else(|| stderr().is_terminal());
            state.bar = MAKER
                .get()
                .and_then(|make| make())
                .or_else(|| is_seen.then(|| Box::new(Line) as _));
            state.is_wanted = Some(state.bar.is_some());
        }
        let BarState { pass, passes, name, bar, next_drawing, .. } = &mut *state;
        let share = ((*pass - 1) as f64 + share) / *passes as f64;
        let left = (elapsed.as_secs_f64() * (1.0 - share) / share) as u64;
        let text = format!(
            "{:3.0}% {}:{:02} left, pass {pass} of {passes}: {name}",
            100.0 * share,
            left / 60,
            left % 60
        );
        bar.iter_mut().for_each(|bar| bar.show(share, &text));
        *next_drawing = elapsed + REDRAWN_AFTER;
    }
}
