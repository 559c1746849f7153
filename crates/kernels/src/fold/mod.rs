//! Kernels that fold dense blocks into running states.
//!
//! A reduction says how to start, extend, merge and finish the state of one lane. From that come two
//! vectorised loops: along rows, whose elements are neighbours, and down columns, which advances many
//! lanes at once. A state is a few words, and the states of several lanes are stored word by word,
//! in planes, so that the second loop needs no shuffles.

mod extreme;
mod moments;
mod scan;
mod sum;

use bytemuck::Pod;
use nthdim_core::op::Reduction;
use nthdim_core::{DType, Result};
pub use scan::{Carry, Scanner};

use crate::map::{Level, typed, typed_mut};

/// The most words in the state of one lane.
pub const MAX_PLANES: usize = 5;

/// The rows that [`Folder::push_table`] takes.
pub const ROWS_AT_ONCE: usize = 8;

/// What varies at run time, so that one compiled loop serves several reductions.
#[derive(Clone, Copy, Debug, Default)]
struct Settings {
    skip_nan: bool,
    /// The elements in a lane.
    count: usize,
    /// The difference in index between neighbours in a lane.
    spacing: usize,
    /// Whether to divide a sum by its count, or to take the root of a variance.
    derived: bool,
    correction: f64,
    keys: extreme::Keys,
}

/// A reduction whose state is `N` words.
trait Fold<const N: usize> {
    type In: Pod;
    type Word: Pod;
    type Out: Pod;

    /// Whether the test for NaN is so much of its work that a loop without one is worth compiling.
    const HAS_LOOP_WITHOUT_NAN: bool = false;

    fn empty() -> [Self::Word; N];

    fn push(s: &Settings, state: [Self::Word; N], x: Self::In, index: usize) -> [Self::Word; N];

    /// The state of the elements of `a` followed by those of `b`.
    fn merge(s: &Settings, a: [Self::Word; N], b: [Self::Word; N]) -> [Self::Word; N];

    fn finish(s: &Settings, state: [Self::Word; N]) -> Result<Self::Out>;

    /// Pushes a run of at most 65,535 elements, the first of which has index `first`.
    #[inline(always)]
    fn row(
        s: &Settings,
        mut state: [Self::Word; N],
        xs: &[Self::In],
        first: usize,
    ) -> [Self::Word; N] {
        for (i, &x) in xs.iter().enumerate() {
            state = Self::push(s, state, x, first + i);
        }
        state
    }

    /// Whether later elements can no longer change the result.
    #[inline(always)]
    fn is_settled(_: &Settings, _state: [Self::Word; N]) -> bool {
        false
    }
}

/// The states of `len` lanes.
struct Planes<'a, W, const N: usize>([&'a mut [W]; N]);

impl<'a, W: Pod, const N: usize> Planes<'a, W, N> {
    #[inline(always)]
    fn new(mut states: &'a mut [u64], len: usize) -> Self {
        let width = states.len() / N;
        let mut planes: [&mut [W]; N] = std::array::from_fn(|_| Default::default());
        for plane in &mut planes {
            let words;
            (words, states) = states.split_at_mut(width);
            *plane = &mut bytemuck::cast_slice_mut(words)[..len];
        }
        Self(planes)
    }

    #[inline(always)]
    fn get(&self, lane: usize) -> [W; N] {
        let mut state = [W::zeroed(); N];
        for (word, plane) in state.iter_mut().zip(&self.0) {
            *word = plane[lane];
        }
        state
    }

    #[inline(always)]
    fn set(&mut self, lane: usize, state: [W; N]) {
        for (word, plane) in state.iter().zip(&mut self.0) {
            plane[lane] = *word;
        }
    }
}

fn reset<F: Fold<N>, const N: usize>(states: &mut [u64]) {
    let len = states.len() / N;
    for (plane, word) in Planes::<_, N>::new(states, len).0.into_iter().zip(F::empty()) {
        plane.fill(word);
    }
}

#[inline(always)]
fn rows<F: Fold<N>, const N: usize>(
    s: Settings,
    states: &mut [u64],
    xs: &[u8],
    first: usize,
) -> bool {
    let (xs, lanes) = (typed::<F::In>(xs), states.len() / N);
    let (mut planes, len) = (Planes::new(states, lanes), xs.len() / lanes);
    for lane in 0..lanes {
        planes.set(lane, F::row(&s, planes.get(lane), &xs[lane * len..][..len], first));
    }
    F::is_settled(&s, planes.get(0))
}

#[inline(always)]
fn columns<F: Fold<N>, const N: usize>(s: Settings, states: &mut [u64], xs: &[u8], first: usize) {
    let xs = typed::<F::In>(xs);
    let mut planes = Planes::new(states, xs.len());
    #[expect(clippy::needless_range_loop, reason = "one index shows that every plane is in bounds")]
    for lane in 0..xs.len() {
        planes.set(lane, F::push(&s, planes.get(lane), xs[lane], first + lane));
    }
}

#[inline(always)]
fn table<F: Fold<N>, const N: usize>(s: Settings, states: &mut [u64], xs: &[u8], first: usize) {
    if F::HAS_LOOP_WITHOUT_NAN && !s.skip_nan {
        return push_table::<F, N>(Settings { skip_nan: false, ..s }, states, xs, first);
    }
    push_table::<F, N>(s, states, xs, first);
}

#[inline(always)]
fn push_table<F: Fold<N>, const N: usize>(
    s: Settings,
    states: &mut [u64],
    xs: &[u8],
    first: usize,
) {
    let (xs, lanes) = (typed::<F::In>(xs), states.len() / N);
    let mut planes = Planes::new(states, lanes);
    let row = |row: usize| &xs[row * s.spacing..][..lanes];
    let rows: [_; ROWS_AT_ONCE] = [row(0), row(1), row(2), row(3), row(4), row(5), row(6), row(7)];
    for lane in 0..lanes {
        let mut state = planes.get(lane);
        for (row, xs) in rows.iter().enumerate() {
            state = F::push(&s, state, xs[lane], first + row * s.spacing + lane);
        }
        planes.set(lane, state);
    }
}

fn merge<F: Fold<N>, const N: usize>(s: &Settings, states: &mut [u64], later: &mut [u64]) {
    let (lanes, later_lanes) = (states.len() / N, later.len() / N);
    let (mut planes, later) = (Planes::new(states, lanes), Planes::new(later, later_lanes));
    for start in (0..later_lanes).step_by(lanes) {
        for lane in 0..lanes {
            planes.set(lane, F::merge(s, planes.get(lane), later.get(start + lane)));
        }
    }
}

fn finish<F: Fold<N>, const N: usize>(
    s: &Settings,
    states: &mut [u64],
    out: &mut [u8],
) -> Result<()> {
    let (s, out) = (*s, typed_mut::<F::Out>(out));
    let planes = Planes::new(states, out.len());
    for (lane, out) in out.iter_mut().enumerate() {
        *out = F::finish(&s, planes.get(lane))?;
    }
    Ok(())
}

/// The loops of one [`Fold`].
#[derive(Debug)]
struct Loops {
    planes: usize,
    reset: fn(&mut [u64]),
    rows: fn(Level, &Settings, &mut [u64], &[u8], usize) -> bool,
    columns: fn(Level, &Settings, &mut [u64], &[u8], usize),
    table: fn(Level, &Settings, &mut [u64], &[u8], usize),
    merge: fn(&Settings, &mut [u64], &mut [u64]),
    finish: fn(&Settings, &mut [u64], &mut [u8]) -> Result<()>,
}

/// The `&'static Loops` of a fold with `$n` planes; with `scalar`, for the baseline processor alone.
macro_rules! code {
    (scalar $fold:ty, $n:literal) => {
        $crate::fold::code!(@with $fold, $n,
            |_, s, states, xs, first| super::rows::<$fold, $n>(*s, states, xs, first),
            |_, s, states, xs, first| super::columns::<$fold, $n>(*s, states, xs, first),
            |_, s, states, xs, first| super::table::<$fold, $n>(*s, states, xs, first)
        )
    };
    (@with $fold:ty, $n:literal, $rows:expr, $columns:expr, $table:expr) => {
        const {
            &Loops {
                planes: $n,
                reset: super::reset::<$fold, $n>,
                rows: $rows,
                columns: $columns,
                table: $table,
                merge: super::merge::<$fold, $n>,
                finish: super::finish::<$fold, $n>,
            }
        }
    };
    ($fold:ty, $n:literal) => {
        $crate::fold::code!(@with $fold, $n,
            multiversion!(|s: &Settings, states: &mut [u64], xs: &[u8], first: usize| -> bool {
                super::rows::<$fold, $n>(*s, states, xs, first)
            }),
            multiversion!(|s: &Settings, states: &mut [u64], xs: &[u8], first: usize| {
                super::columns::<$fold, $n>(*s, states, xs, first);
            }),
            multiversion!(|s: &Settings, states: &mut [u64], xs: &[u8], first: usize| {
                super::table::<$fold, $n>(*s, states, xs, first);
            })
        )
    };
}
use code;

/// One reduction of one dtype. The states that its methods take have [`Folder::planes`] words for
/// each lane.
#[derive(Clone, Copy, Debug)]
pub struct Folder {
    /// The dtype that elements must be converted to.
    pub input: DType,
    /// The dtype that [`Folder::finish`] writes.
    pub output: DType,
    /// Whether taking elements far out of order could overflow where going in order would not.
    pub keeps_order: bool,
    settings: Settings,
    code: &'static Loops,
}

impl Folder {
    /// For lanes of `count` elements of `dtype`, whose indices are `spacing` apart.
    #[inline]
    pub fn new(
        reduction: Reduction,
        skip_nan: bool,
        dtype: DType,
        count: usize,
        spacing: usize,
    ) -> Self {
        use Reduction::*;
        let derived = matches!(reduction, Mean | Std(_));
        let mut settings = Settings { skip_nan, count, spacing, derived, ..Settings::default() };
        let (input, output, code) = match reduction {
            Sum | Mean => sum::sum(dtype, &settings),
            Prod => sum::product(dtype),
            CountNonzero => sum::sum(DType::Bool, &settings),
            Var(correction) | Std(correction) => {
                settings.correction = correction;
                moments::variance(dtype)
            }
            Min | Max | ArgMin | ArgMax | Any | All => {
                extreme::extreme(reduction, dtype, &mut settings)
            }
        };
        Self {
            input,
            output,
            keeps_order: reduction == Prod && !input.is_integer(),
            settings,
            code,
        }
    }

    /// The words in the state of one lane.
    #[inline]
    pub fn planes(&self) -> usize {
        self.code.planes
    }

    /// Empties every lane.
    #[inline]
    pub fn reset(&self, states: &mut [u64]) {
        (self.code.reset)(states);
    }

    /// Cuts `xs` into one run for each lane, each starting at index `first`, and pushes them.
    /// Says whether the first lane's result is settled.
    #[inline]
    pub fn push_rows(&self, level: Level, states: &mut [u64], xs: &[u8], first: usize) -> bool {
        (self.code.rows)(level, &self.settings, states, xs, first)
    }

    /// Pushes each element of `xs` to a lane of its own. Their indices count up from `first`.
    #[inline]
    pub fn push_columns(&self, level: Level, states: &mut [u64], xs: &[u8], first: usize) {
        (self.code.columns)(level, &self.settings, states, xs, first);
    }

    /// As [`Folder::push_columns`] for [`ROWS_AT_ONCE`] rows, which start `spacing` elements apart in `xs`.
    #[inline]
    pub fn push_table(&self, level: Level, states: &mut [u64], xs: &[u8], first: usize) {
        (self.code.table)(level, &self.settings, states, xs, first);
    }

    /// Merges in `later`, which holds one or more states for each lane, the lanes varying fastest.
    #[inline]
    pub fn merge(&self, states: &mut [u64], later: &mut [u64]) {
        (self.code.merge)(&self.settings, states, later);
    }

    /// Writes the result of every lane.
    #[inline]
    pub fn finish(&self, states: &mut [u64], out: &mut [u8]) -> Result<()> {
        (self.code.finish)(&self.settings, states, out)
    }
}

/// The dtype that a fold takes, the one that it gives, and its loops.
type Choice = (DType, DType, &'static Loops);
