//! Decompositions of stacks of matrices, in float64, complex128 or, for a few, float32.

use bytemuck::{cast_slice, cast_slice_mut};
use nthdim_core::op::{Factors, LinalgOp};
use nthdim_core::{Complex64, DType, Dense, Result, bail, error, parallel};
use nthdim_numerics::{Decomposition, Job, Par, Precision};
use smallvec::SmallVec;

use crate::small;
use crate::stack::Schedule;

/// Threads that factor one matrix wait for each other so often that they pay only from about 500
/// rows, which is 500³ / 4 steps.
const PARALLEL_FACTORING_STEPS: usize = 30_000_000;
/// An estimate of what calling faer costs, in steps.
const SETUP_STEPS: usize = 1024;
/// An estimate of how many times the work of a direct factoring an iterative decomposition takes.
const ITERATIVE: usize = 4;
const DIRECT: usize = 1;

type Parts<'a> = SmallVec<[&'a mut [u8]; 4]>;

/// Runs `op` on the `count` matrices of `m` by `n` in `a`, which it destroys.
///
/// Every buffer holds one item for each matrix. `results` are those of `op`, and a solve starts with
/// its right-hand sides there. Matrices are stored by columns, except for the adjoint of V.
pub fn run(
    op: LinalgOp,
    a: &mut Dense,
    count: usize,
    [m, n]: [usize; 2],
    results: &mut [Dense],
) -> Result<()> {
    let (op, effort) = match op {
        LinalgOp::Matmul => bail!(Value, "a product is no decomposition"),
        LinalgOp::Cholesky => (Decomposition::Cholesky, DIRECT),
        LinalgOp::Solve => (Decomposition::Solve, DIRECT),
        LinalgOp::Inverse => (Decomposition::Inverse, DIRECT),
        LinalgOp::Determinant | LinalgOp::LogDeterminant => (Decomposition::Determinant, DIRECT),
        LinalgOp::Qr(factors) => (Decomposition::Qr { full: factors == Factors::Full }, DIRECT),
        LinalgOp::Svd(factors) => (
            Decomposition::Svd { vectors: factors.is_some(), full: factors == Some(Factors::Full) },
            ITERATIVE,
        ),
        LinalgOp::Eigh { vectors } => (Decomposition::Eigh { vectors }, ITERATIVE),
        LinalgOp::Eig { vectors } => (Decomposition::Eig { vectors }, ITERATIVE),
    };
    let dtype = a.dtype();
    let mut parts =
        std::iter::once(a).chain(results).map(Dense::cells_mut).collect::<Result<Parts<'_>>>()?;
    let sizes: SmallVec<[usize; 4]> = parts.iter().map(|part| part.len() / count.max(1)).collect();
    let columns = if op == Decomposition::Solve { sizes[1] / dtype.size() / n.max(1) } else { 0 };
    let steps = ((m * n).saturating_mul(m.min(n) + columns) / 4).saturating_add(SETUP_STEPS);
    let mut schedule = Schedule::new(count, steps.saturating_mul(effort));
    if effort == DIRECT
        && steps < PARALLEL_FACTORING_STEPS >> usize::from(op == Decomposition::Inverse)
    {
        schedule.par = Par::Seq;
    }
    let precision = match dtype {
        DType::F32 => Precision::Single,
        DType::C128 => Precision::Complex,
        _ => Precision::Double,
    };
    let job = Job { op, precision, m, n, columns, par: schedule.par };
    let tasks = (0..count).step_by(schedule.chunk).map(|first| {
        let len = schedule.chunk.min(count - first);
        (len, take(&mut parts, &sizes, len))
    });
    let tiny = matches!(op, Decomposition::Solve | Decomposition::Inverse)
        && dtype == DType::F64
        && sizes[1] > 0;
    if let Some(solve) = small::solves(n).filter(|_| tiny) {
        return parallel::for_each(tasks, |(_, mut parts)| {
            let b: &mut [f64] = cast_slice_mut(parts.pop().unwrap_or_default());
            if op == Decomposition::Inverse {
                b.fill(0.0);
                b.chunks_mut(n * n)
                    .for_each(|b| b.iter_mut().step_by(n + 1).for_each(|cell| *cell = 1.0));
            }
            let solved = solve(cast_slice(parts[0]), b, sizes[1] / (8 * n));
            solved.then_some(()).ok_or_else(|| error!(LinAlg, "a matrix is singular"))
        });
    }
    let scratch = || job.scratch().ok_or_else(|| error!(Memory, "cannot allocate working memory"));
    schedule.run(tasks, scratch, |scratch, (len, mut parts)| {
        (0..len).try_for_each(|_| {
            let mut parts = take(&mut parts, &sizes, 1);
            let largest = (op == Decomposition::Eig { vectors: true } && n > 0).then(|| {
                cast_slice::<u8, f64>(parts[0]).iter().fold(0.0, |most, x| x.abs().max(most))
            });
            let mut lent: Parts<'_> = parts.iter_mut().map(|part| &mut **part).collect();
            job.run(&mut lent, scratch).map_err(|reason| error!(LinAlg, "{reason}"))?;
            drop(lent);
            match (largest, &mut parts[..]) {
                (Some(largest), [_, values, vectors]) => {
                    replace_overflowed_vectors(cast_slice(values), cast_slice_mut(vectors), largest)
                }
                _ => Ok(()),
            }
        })
    })
}

/// Replaces the eigenvectors that overflowed, which happens where an eigenvalue repeats in a nearly
/// defective matrix. Each gets the vector of another eigenvalue that differs only by rounding.
fn replace_overflowed_vectors(
    values: &[Complex64],
    vectors: &mut [Complex64],
    largest: f64,
) -> Result<()> {
    let n = values.len();
    let usable: Vec<bool> = vectors
        .chunks(n)
        .map(|vector| vector.iter().map(Complex64::norm_sqr).sum::<f64>() > 0.5)
        .collect();
    for lost in (0..n).filter(|&index| !usable[index]) {
        let distance = |index: usize| (values[index] - values[lost]).norm();
        let nearest = (0..n)
            .filter(|&index| usable[index])
            .min_by(|&a, &b| distance(a).total_cmp(&distance(b)));
        match nearest.filter(|&index| distance(index) <= n as f64 * f64::EPSILON * largest) {
            Some(index) => vectors.copy_within(index * n..(index + 1) * n, lost * n),
            None => {
                bail!(LinAlg, "a matrix is too close to defective for its eigenvectors to be found")
            }
        }
    }
    Ok(())
}

/// Takes `count` items, of these sizes in bytes, off the front of each part.
fn take<'a>(parts: &mut Parts<'a>, sizes: &[usize], count: usize) -> Parts<'a> {
    let front = |(part, size): (&mut &'a mut [u8], &usize)| {
        part.split_off_mut(..size * count).unwrap_or_default()
    };
    parts.iter_mut().zip(sizes).map(front).collect()
}
