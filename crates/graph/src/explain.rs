//! A plan as text.

use std::fmt;

use nthdim_core::op::Output;

use crate::{Extension, NodeKind, Pass, Plan};

/// Of a longer plan, only the first passes are listed.
pub const LISTED_PASSES: usize = 100;

/// A number of bytes. Lengths that depend on the data are left out, which makes it a lower bound.
#[derive(Clone, Copy, Default)]
pub struct Bytes {
    known: f64,
    is_lower_bound: bool,
}

impl From<usize> for Bytes {
    fn from(bytes: usize) -> Self {
        Self { known: bytes as f64, is_lower_bound: false }
    }
}

impl Bytes {
    fn of<'a>(outputs: impl IntoIterator<Item = &'a Output>) -> Self {
        outputs.into_iter().fold(Self::default(), |bytes, output| {
            let is_lower_bound = !output.is_known();
            let size = output.shape.iter().map(|&len| len as f64).product::<f64>();
            bytes.plus(Self {
                known: if is_lower_bound { 0.0 } else { size * output.dtype.size() as f64 },
                is_lower_bound,
            })
        })
    }

    fn plus(self, other: Self) -> Self {
        Self {
            known: self.known + other.known,
            is_lower_bound: self.is_lower_bound || other.is_lower_bound,
        }
    }
}

impl fmt::Display for Bytes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let power = (self.known.max(1.0).log10() as usize / 3).min(4);
        let amount = self.known / 1e3f64.powi(power as i32);
        let unit = ["B", "kB", "MB", "GB", "TB"][power];
        write!(
            f,
            "{}{amount:.*} {unit}",
            if self.is_lower_bound { "at least " } else { "" },
            power.min(1)
        )
    }
}

impl<X: Extension> Plan<X> {
    /// The names of a pass's steps; none if it only finds or rearranges elements.
    pub fn names(&self, pass: &Pass) -> Vec<&'static str> {
        let name = |&step: &usize| match &self.steps[step].kind {
            NodeKind::Op(op) => Some(op.name()),
            NodeKind::Extension(step) => step.name(),
            NodeKind::Assign(..) => Some("assign"),
            NodeKind::Constant(_)
            | NodeKind::Memory(_)
            | NodeKind::Argument { .. }
            | NodeKind::View(_)
            | NodeKind::Bits
            | NodeKind::Part(_)
            | NodeKind::Transfer(_)
            | NodeKind::Resident(..) => None,
        };
        pass.steps.iter().filter_map(name).collect()
    }
}

/// The bytes that the arrays of a plan take up. Those whose length depends on the data are left out.
#[derive(Clone, Copy, Debug)]
pub struct Footprint {
    /// The most at any time.
    pub peak: f64,
    /// Those of its results.
    pub results: f64,
}

/// The memory that one step makes, and how many steps still refer to it.
#[derive(Clone, Copy, Default)]
struct Allocation {
    bytes: f64,
    holders: usize,
}

/// What running a plan in memory takes.
#[derive(Default)]
struct Totals {
    passes: usize,
    read: Bytes,
    peak: Bytes,
}

impl<X: Extension> Plan<X> {
    /// Shows `note` each pass that computes, with the totals so far and the bytes that it reads.
    fn totals(&self, mut note: impl FnMut(&Totals, &Pass, Bytes)) -> Totals {
        let mut totals = Totals::default();
        let mut held = 0.0;
        // For each step, the step that made its memory, which is another if it is a view.
        let mut owner: Vec<usize> = (0..self.steps.len()).collect();
        let mut buffers = vec![Allocation::default(); self.steps.len()];
        for pass in &self.passes {
            let last = pass.last();
            let step = &self.steps[last];
            if matches!(step.kind, NodeKind::Op(_) | NodeKind::Assign(..) | NodeKind::Extension(_))
            {
                let writes = Bytes::of(&step.outputs);
                let inputs = pass.inputs.iter().map(|&input| self.output(input));
                let reads = if step.kind.is_load() { writes } else { Bytes::of(inputs) };
                held += writes.known;
                totals.passes += 1;
                totals.read = totals.read.plus(reads);
                totals.peak.known = totals.peak.known.max(held);
                totals.peak.is_lower_bound |= writes.is_lower_bound;
                buffers[last].bytes = writes.known;
                note(&totals, pass, reads);
            } else {
                owner[last] = pass.inputs.first().map_or(last, |input| owner[input.step]);
            }
            buffers[owner[last]].holders += 1;
            for &step in &pass.releases {
                let buffer = &mut buffers[owner[step]];
                buffer.holders -= 1;
                held -= if buffer.holders == 0 { buffer.bytes } else { 0.0 };
            }
        }
        totals
    }

    /// The memory that it takes if it runs on whole arrays.
    pub fn footprint(&self) -> Footprint {
        let results = Bytes::of(self.results.iter().map(|&result| self.output(result)));
        Footprint { peak: self.totals(|_, _, _| {}).peak.known, results: results.known }
    }
}

impl<X: Extension> fmt::Display for Plan<X> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut lines = Vec::new();
        let Totals { passes: count, read, peak } = self.totals(|totals, pass, reads| {
            if let count @ ..=LISTED_PASSES = totals.passes {
                let output = &self.steps[pass.last()].outputs[0];
                let names = self.names(pass).join(", ");
                let dtype = output.dtype;
                let shape = output.lengths();
                lines.push(format!("{count}. {names} -> {dtype} {shape}; reads {reads}"));
            }
        });
        lines.iter().try_for_each(|line| writeln!(f, "{line}"))?;
        if count > LISTED_PASSES {
            writeln!(f, "...")?;
        }
        let passes = if count == 1 { "pass" } else { "passes" };
        write!(f, "{count} {passes}, {read} read, peak memory {peak}")
    }
}
