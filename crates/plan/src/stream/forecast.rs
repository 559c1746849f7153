//! What a plan would do, found by scheduling it for a runner that only takes notes.

use std::cell::RefCell;
use std::fmt;

use nthdim_core::op::{Lengths, Output, Results, UNKNOWN_LEN};
use nthdim_core::{Result, Shape};

use super::cost::bytes;
use super::{Action, Keep, Kept, Limits, Planner, Runner, Sink, Sweep, Tiled};
use crate::explain::{Bytes, LISTED};
use crate::{Plan, Source, Value};

/// The passes of a plan that is streamed, and what they take. It displays as an account of them.
#[derive(Clone, Debug, Default)]
pub struct Forecast {
    lines: Vec<String>,
    /// The number of passes over data.
    pub passes: usize,
    read: f64,
    spilled: usize,
    /// The most memory at any time, beside the results.
    peak: usize,
    results: usize,
    /// Whether it takes a length that depends on the data to be the most that it can be.
    is_bound: bool,
    /// Whether it stops short of passes that depend on the data.
    is_partial: bool,
}

struct Notes {
    forecast: RefCell<Forecast>,
    threads: usize,
}

impl Forecast {
    /// Plans `plan`, and has `finish` say what becomes of its results. Nothing is read.
    pub fn new(
        plan: &Plan,
        limits: Limits,
        finish: impl FnOnce(&Planner<'_>, &[Value]) -> Result<()>,
    ) -> Result<Self> {
        let notes =
            Notes { forecast: RefCell::default(), threads: nthdim_core::parallel::threads() };
        let planned = Planner::new(plan, limits, &notes);
        let outcome = planned.and_then(|(planner, values)| finish(&planner, &values));
        let forecast = notes.forecast.take();
        match outcome {
            // The true lengths may well suit what the greatest ones do not.
            Err(_) if forecast.is_bound => Ok(Self { is_partial: true, ..forecast }),
            outcome => outcome.map(|()| forecast),
        }
    }
}

impl Runner for Notes {
    fn run(&self, sweep: &Sweep, held: usize) -> Result<Vec<Results<Kept>>> {
        let (mut forecast, spilled) = (self.forecast.borrow_mut(), spilled(sweep));
        let bounded = |output: &Output| -> Shape {
            let len = |(axis, &len)| if len == UNKNOWN_LEN { sweep.grid.shape[axis] } else { len };
            output.shape.iter().enumerate().map(len).collect()
        };
        let sinks = || sweep.sinks.iter();
        let has = |test: fn(&Tiled) -> bool| {
            sinks().any(|x| matches!(&x.action, Action::Barrier(t) if test(t)))
        };
        let results =
            sinks().filter(|sink| sink.keep == Keep::Result).flat_map(|sink| &sink.outputs);
        forecast.results +=
            results.map(|x| bytes(x.shape.iter().product(), x.dtype)).sum::<usize>();
        forecast.peak = forecast.peak.max(held + sweep.peak(self.threads));
        forecast.is_bound |= sinks().any(|sink| sink.outputs[0].shape.contains(&UNKNOWN_LEN));
        (forecast.read, forecast.spilled) =
            (forecast.read + sweep.read, forecast.spilled + spilled);
        if sweep.is_pass() {
            forecast.passes += 1;
            let Output { dtype, shape } = &sweep.sinks[0].outputs[0];
            let sides = sweep.grid.cuts.iter().map(|cut| cut.side).collect::<Shape>();
            let mut line = format!(
                "{}. {} -> {dtype} {}; reads {} in {} tiles of {}",
                forecast.passes,
                sweep.names().join(", "),
                Lengths(shape),
                Bytes::from(sweep.read as usize),
                sweep.grid.count(),
                Lengths(&sides),
            );
            if spilled > 0 {
                line += &format!("; spills {}", Bytes::from(spilled));
            }
            if has(|tiled| matches!(tiled, Tiled::Sieve { .. })) {
                line += "; is repeated if a rank escapes it";
            }
            if forecast.passes <= LISTED {
                forecast.lines.push(line);
            }
        }
        let kept = |output| Kept { shape: bounded(output), elements: Box::new(()) };
        Ok(sinks().map(|sink| sink.outputs.iter().map(kept).collect()).collect())
    }

    fn number(&self, _: &Source) -> Result<Option<i64>> {
        self.forecast.borrow_mut().is_bound = true;
        Ok(None)
    }
}

fn spilled(sweep: &Sweep) -> usize {
    let spills = |sink: &&Sink| matches!(sink.keep, Keep::Spill(_));
    let size = |x: &Output| match x.shape.contains(&UNKNOWN_LEN) {
        true => bytes(sweep.grid.shape.iter().product(), x.dtype),
        false => bytes(x.shape.iter().product(), x.dtype),
    };
    sweep.sinks.iter().filter(spills).flat_map(|sink| &sink.outputs).map(size).sum()
}

impl fmt::Display for Forecast {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.lines.iter().try_for_each(|line| writeln!(f, "{line}"))?;
        if self.passes > LISTED {
            writeln!(f, "...")?;
        }
        if self.is_partial {
            writeln!(f, "The rest depends on the data.")?;
        } else if self.is_bound {
            writeln!(
                f,
                "Lengths that depend on the data are taken to be as great as they can be."
            )?;
        }
        let (count, read) = (self.passes, Bytes::from(self.read as usize));
        write!(f, "{count} {}, {read} read, ", if count == 1 { "pass" } else { "passes" })?;
        if self.spilled > 0 {
            write!(f, "{} spilled, ", Bytes::from(self.spilled))?;
        }
        write!(f, "peak memory {}", Bytes::from(self.peak + self.results))
    }
}
