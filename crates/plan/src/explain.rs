//! A plan as text.

use std::fmt;

use nthdim_core::op::{Lengths, Output, UNKNOWN_LEN};

use crate::{Kind, Pass, Plan};

/// Of a longer plan, only the first passes are listed.
pub(crate) const LISTED: usize = 100;

/// A number of bytes. Lengths that depend on the data are left out, which makes it a lower bound.
#[derive(Clone, Copy, Default)]
pub(crate) struct Bytes {
    known: f64,
    more: bool,
}

impl From<usize> for Bytes {
    fn from(bytes: usize) -> Self {
        Self { known: bytes as f64, more: false }
    }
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
            Kind::Tiled(tiled) => tiled.name(),
            Kind::Source(source) => (source.blocks.weight > 0.0).then_some("load"),
            Kind::Assign(..) => Some("assign"),
            _ => None,
        };
        pass.steps.iter().filter_map(name).collect()
    }
}

/// What running a plan in memory takes.
#[derive(Default)]
struct Account {
    passes: usize,
    read: Bytes,
    peak: Bytes,
}

impl Plan {
    /// Shows `note` each pass that computes, with the account so far and the bytes that it reads.
    fn account(&self, mut note: impl FnMut(&Account, &Pass, Bytes)) -> Account {
        let (mut account, mut held) = (Account::default(), 0.0);
        // For each step, the step that made its memory; for that one, its size and its holders.
        let mut maker: Vec<usize> = (0..self.steps.len()).collect();
        let mut made = vec![(0.0, 0usize); self.steps.len()];
        for pass in &self.passes {
            let (last, step) = (pass.last(), &self.steps[pass.last()]);
            if let Kind::Op(_) | Kind::Source(_) | Kind::Assign(..) | Kind::Tiled(_) = step.kind {
                let reads = match step.kind {
                    Kind::Source(_) => Bytes::of(&step.outputs),
                    _ => Bytes::of(pass.inputs.iter().map(|&input| self.output(input))),
                };
                let (writes, peak) = (Bytes::of(&step.outputs), account.peak);
                held += writes.known;
                account = Account {
                    passes: account.passes + 1,
                    read: account.read.plus(reads),
                    peak: Bytes { known: peak.known.max(held), more: peak.more || writes.more },
                };
                made[last].0 = writes.known;
                note(&account, pass, reads);
            } else {
                maker[last] = pass.inputs.first().map_or(last, |input| maker[input.step]);
            }
            made[maker[last]].1 += 1;
            for &step in &pass.releases {
                let (bytes, holders) = &mut made[maker[step]];
                *holders -= 1;
                held -= if *holders == 0 { *bytes } else { 0.0 };
            }
        }
        account
    }

    /// The most bytes that its arrays take up at once if it runs in memory, and the bytes of its
    /// results. Those whose length depends on the data are left out.
    pub fn footprint(&self) -> (f64, f64) {
        let results = Bytes::of(self.results.iter().map(|&result| self.output(result)));
        (self.account(|_, _, _| {}).peak.known, results.known)
    }
}

impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut lines = Vec::new();
        let Account { passes: count, read, peak } = self.account(|account, pass, reads| {
            if let count @ ..=LISTED = account.passes {
                let Output { dtype, shape } = &self.steps[pass.last()].outputs[0];
                let (names, shape) = (self.names(pass).join(", "), Lengths(shape));
                lines.push(format!("{count}. {names} -> {dtype} {shape}; reads {reads}"));
            }
        });
        lines.iter().try_for_each(|line| writeln!(f, "{line}"))?;
        if count > LISTED {
            writeln!(f, "...")?;
        }
        let passes = if count == 1 { "pass" } else { "passes" };
        write!(f, "{count} {passes}, {read} read, peak memory {peak}")
    }
}
