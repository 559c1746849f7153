//! A plan as text.

use std::fmt;

use nthdim_core::op::{Lengths, Output, UNKNOWN_LEN};

use crate::{Kind, Pass, Plan};

/// Of a longer plan, only the first passes are listed.
const LISTED: usize = 100;

/// A number of bytes. Lengths that depend on the data are left out, which makes it a lower bound.
#[derive(Clone, Copy, Default)]
struct Bytes {
    known: f64,
    more: bool,
}

impl Bytes {
    fn of<'a>(outputs: impl IntoIterator<Item = &'a Output>) -> Self {
        outputs.into_iter().fold(Self::default(), |bytes, output| {
            let more = output.shape.contains(&UNKNOWN_LEN);
            let size = output.shape.iter().map(|&len| len as f64).product::<f64>();
            bytes.plus(Self {
                known: if more { 0.0 } else { size * output.dtype.size() as f64 },
                more,
            })
        })
    }

    fn plus(self, other: Self) -> Self {
        Self { known: self.known + other.known, more: self.more || other.more }
    }
}

impl fmt::Display for Bytes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let power = (self.known.max(1.0).log10() as usize / 3).min(4);
        let (amount, unit) =
            (self.known / 1e3f64.powi(power as i32), ["B", "kB", "MB", "GB", "TB"][power]);
        write!(f, "{}{amount:.*} {unit}", if self.more { "at least " } else { "" }, power.min(1))
    }
}

impl Plan {
    /// The names of a pass's steps; none if it only finds or rearranges elements.
    pub fn names(&self, pass: &Pass) -> Vec<&'static str> {
        let name = |&step: &usize| match &self.steps[step].kind {
            Kind::Op(op) => Some(op.name()),
            Kind::Source(_) => Some("load"),
            Kind::Assign(..) => Some("assign"),
            _ => None,
        };
        pass.steps.iter().filter_map(name).collect()
    }
}

impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (mut count, mut read, mut held, mut peak) =
            (0, Bytes::default(), 0.0, Bytes::default());
        // For each step, the step that made its memory; for that one, its size and its holders.
        let mut maker: Vec<usize> = (0..self.steps.len()).collect();
        let mut made = vec![(0.0, 0usize); self.steps.len()];
        for pass in &self.passes {
            let (names, last) = (self.names(pass), pass.last());
            let outputs = &self.steps[last].outputs;
            if names.is_empty() {
                maker[last] = pass.inputs.first().map_or(last, |input| maker[input.step]);
            } else {
                let reads = match self.steps[last].kind {
                    Kind::Source(_) => Bytes::of(outputs),
                    _ => Bytes::of(pass.inputs.iter().map(|&input| self.output(input))),
                };
                let writes = Bytes::of(outputs);
                (count, read, held) = (count + 1, read.plus(reads), held + writes.known);
                peak = Bytes { known: peak.known.max(held), more: peak.more || writes.more };
                made[last].0 = writes.known;
                if count <= LISTED {
                    let shape = Lengths(&outputs[0].shape);
                    let (names, dtype) = (names.join(", "), outputs[0].dtype);
                    writeln!(f, "{count}. {names} -> {dtype} {shape}; reads {reads}")?;
                }
            }
            made[maker[last]].1 += 1;
            for &step in &pass.releases {
                let (bytes, holders) = &mut made[maker[step]];
                *holders -= 1;
                held -= if *holders == 0 { *bytes } else { 0.0 };
            }
        }
        if count > LISTED {
            writeln!(f, "...")?;
        }
        let passes = if count == 1 { "pass" } else { "passes" };
        write!(f, "{count} {passes}, {read} read, peak memory {peak}")
    }
}
