//! Decompositions of one matrix.

use bytemuck::{Pod, cast_slice_mut};
use faer::diag::DiagMut;
use faer::dyn_stack::{MemBuffer, MemStack, StackReq};

use faer::linalg::evd::{self, ComputeEigenvectors};
use faer::linalg::householder;
use faer::linalg::lu::partial_pivoting as lu;
use faer::linalg::qr::no_pivoting::factor as qr;
use faer::linalg::svd::{self, ComputeSvdVectors};
use faer::linalg::temp_mat_scratch;
use faer::mat::AsMatMut;
use faer::perm::PermRef;
use faer::prelude::{Reborrow, ReborrowMut, default};
use faer::reborrow::IntoConst;
use faer::traits::ComplexField;
use faer::traits::math_utils::{abs, conj, from_f64, mul_real, real};
use faer::{ColMut, Conj, MatMut, MatRef, Par, c64};

use crate::hermitian;

/// Why a matrix cannot be decomposed.
pub(crate) type Result<T> = std::result::Result<T, &'static str>;

/// What to compute from a matrix, and the results that it fills.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Decomposition {
    /// The lower factor.
    Cholesky,
    /// The solutions, in the place of the right-hand sides.
    Solve,
    Inverse,
    /// The determinant; or its sign, and the logarithm of its size.
    Determinant,
    /// Q and R.
    Qr {
        full: bool,
    },
    /// U, the singular values, and the conjugate of V; or the values alone.
    Svd {
        vectors: bool,
        full: bool,
    },
    /// The real eigenvalues, then perhaps the vectors.
    Eigh {
        vectors: bool,
    },
    /// The complex eigenvalues, then perhaps the complex vectors.
    Eig {
        vectors: bool,
    },
}

/// The type of the elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Precision {
    /// Float32, for Cholesky, solve and eigh alone: each decomposition takes long to compile.
    Single,
    /// Float64.
    Double,
    /// Complex128.
    Complex,
}

/// One decomposition, for any number of matrices of one shape.
#[derive(Clone, Copy, Debug)]
pub struct Job {
    /// What to compute.
    pub op: Decomposition,
    /// What the matrices hold.
    pub precision: Precision,
    /// Their rows.
    pub m: usize,
    /// Their columns.
    pub n: usize,
    /// The number of right-hand sides of a solve.
    pub columns: usize,
    /// The threads that each matrix gets.
    pub par: Par,
}

/// The working memory of a [`Job`].
pub struct Scratch(MemBuffer);

impl Job {
    /// Working memory for one thread, if it can be had.
    pub fn scratch(self) -> Option<Scratch> {
        let needs = match self.precision {
            _ if self.m.min(self.n) == 0 => StackReq::EMPTY,
            Precision::Single => self.common_needs::<f32>(),
            Precision::Double => self.needs::<f64>(),
            Precision::Complex => self.needs::<c64>(),
        };
        MemBuffer::try_new(needs).ok().map(Scratch)
    }

    /// `parts` are the bytes of a matrix, which is destroyed, and of its results. All go by columns.
    #[inline(never)]
    pub fn run(self, parts: &mut [&mut [u8]], scratch: &mut Scratch) -> Result<()> {
        let stack = MemStack::new(&mut scratch.0);
        let mut parts = parts.iter_mut().map(std::mem::take);
        let parts = std::array::from_fn(|_| parts.next().unwrap_or_default());
        match self.precision {
            Precision::Single => self.run_common::<f32>(parts, stack),
            Precision::Double => self.run_typed::<f64>(parts, stack),
            Precision::Complex => self.run_typed::<c64>(parts, stack),
        }
    }
}

pub(crate) trait Scalar: ComplexField<Real: Pod + Into<f64>> + Pod {}
impl<T: ComplexField<Real: Pod + Into<f64>> + Pod> Scalar for T {}

/// The scalars that have every decomposition.
trait Field: ComplexField<Real = f64> + Pod + std::ops::MulAssign {
    /// Sets the eigenvalues, and the eigenvectors unless there is no room for them.
    fn eigen(
        a: MatMut<'_, Self>,
        values: &mut [c64],
        vectors: &mut [c64],
        par: Par,
        stack: &mut MemStack,
    ) -> Result<()>;
}

impl Field for c64 {
    fn eigen(
        a: MatMut<'_, Self>,
        values: &mut [c64],
        vectors: &mut [c64],
        par: Par,
        stack: &mut MemStack,
    ) -> Result<()> {
        let vectors = (!vectors.is_empty()).then(|| matrix(vectors, a.nrows()));
        evd::evd_cplx(a.rb(), DiagMut::from_slice_mut(values), None, vectors, par, stack, default())
            .map_err(diverged)
    }
}

impl Field for f64 {
    fn eigen(
        a: MatMut<'_, Self>,
        values: &mut [c64],
        vectors: &mut [c64],
        par: Par,
        stack: &mut MemStack,
    ) -> Result<()> {
        let n = a.nrows();
        let (mut parts, stack) = faer::linalg::temp_mat_zeroed::<f64, _, _>(n, n + 2, stack);
        let (parts, mut packed) = parts.as_mat_mut().split_at_col_mut(2);
        let (mut re, mut im) = parts.two_cols_mut(0, 1);
        let wanted = (!vectors.is_empty()).then(|| packed.rb_mut());
        evd::evd_real(
            a.rb(),
            re.rb_mut().as_diagonal_mut(),
            im.rb_mut().as_diagonal_mut(),
            None,
            wanted,
            par,
            stack,
            default(),
        )
        .map_err(diverged)?;
        // A conjugate pair shares two columns: the real part of the first vector, and its imaginary part.
        let mut second = false;
        for (j, value) in values.iter_mut().enumerate() {
            *value = c64::new(re[j], im[j]);
            for (i, cell) in vectors.iter_mut().skip(j * n).take(n).enumerate() {
                *cell = match (second, im[j] == 0.0) {
                    (true, _) => c64::new(packed[(i, j - 1)], -packed[(i, j)]),
                    (false, true) => packed[(i, j)].into(),
                    (false, false) => c64::new(packed[(i, j)], packed[(i, j + 1)]),
                };
            }
            second = !second && im[j] != 0.0;
        }
        Ok(())
    }
}

pub(crate) fn diverged<E>(_: E) -> &'static str {
    "the iteration did not converge"
}

pub(crate) fn matrix<T>(cells: &mut [T], rows: usize) -> MatMut<'_, T> {
    let columns = cells.len().checked_div(rows).unwrap_or(0);
    MatMut::from_column_major_slice_mut(cells, rows, columns)
}

fn typed<T: Pod>(bytes: &mut [u8]) -> &mut [T] {
    if bytes.is_empty() { &mut [] } else { cast_slice_mut(bytes) }
}

fn identity<T: Field>(mut matrix: MatMut<'_, T>) {
    matrix.fill(from_f64(0.0));
    matrix.diagonal_mut().fill(from_f64(1.0));
}

/// Brings a matrix near 1 if its squares could overflow or vanish, and returns the factor that undoes that.
pub(crate) fn normalise<T: Scalar>(cells: &mut [T]) -> Result<f64> {
    let parts: &mut [T::Real] = cast_slice_mut(cells);
    let sizes = parts.iter().map(|&part| part.into().abs().to_bits());
    let largest = f64::from_bits(sizes.max().unwrap_or(0));
    if !largest.is_finite() {
        return Err("a matrix holds NaN or infinity");
    } else if largest == 0.0 || (1e-6..1e6).contains(&largest) {
        return Ok(1.0);
    }
    let factor = largest.log2().floor().clamp(-1022.0, 1022.0).exp2();
    parts.iter_mut().for_each(|part| *part = from_f64((*part).into() / factor));
    Ok(factor)
}

/// Factors `a` in place and runs `then` on it, the order of its rows, and its determinant's sign:
/// the parity of that order, or zero if it is singular.
fn with_lu<T: Scalar>(
    mut a: MatMut<'_, T>,
    par: Par,
    stack: &mut MemStack,
    then: impl FnOnce(MatRef<'_, T>, PermRef<'_, usize>, f64, &mut MemStack) -> Result<()>,
) -> Result<()> {
    let n = a.nrows();
    let (mut orders, stack) = stack.make_with(2 * n, |_| 0usize);
    let (forward, backward) = orders.split_at_mut(n);
    let (info, order) =
        lu::factor::lu_in_place(a.rb_mut(), forward, backward, par, stack, default());
    let singular = (0..n).any(|i| a[(i, i)] == T::zeroed());
    let parity = if info.transposition_count % 2 == 0 { 1.0 } else { -1.0 };
    then(a.rb(), order, if singular { 0.0 } else { parity }, stack)
}

const SINGULAR: &str = "a matrix is singular";

impl Job {
    fn common_needs<T: Scalar>(self) -> StackReq {
        let Self { n, par, .. } = self;
        match self.op {
            Decomposition::Cholesky => hermitian::cholesky_needs::<T>(n, par),
            Decomposition::Eigh { vectors } => hermitian::eigh_needs::<T>(n, vectors, par),
            _ => StackReq::new::<usize>(2 * n).and(StackReq::any_of(&[
                lu::factor::lu_in_place_scratch::<usize, T>(n, n, par, default()),
                lu::solve::solve_in_place_scratch::<usize, T>(n, self.columns, par),
            ])),
        }
    }

    /// Runs the decompositions that every precision has.
    fn run_common<T: Scalar>(self, parts: [&mut [u8]; 4], stack: &mut MemStack) -> Result<()> {
        let (Self { n, par, .. }, [a, first, second, _]) = (self, parts);
        let a = typed::<T>(a);
        match self.op {
            _ if a.is_empty() => Ok(()),
            Decomposition::Cholesky => hermitian::cholesky(a, n, typed(first), par, stack),
            Decomposition::Eigh { .. } => {
                hermitian::eigh(a, typed(first), typed(second), par, stack)
            }
            Decomposition::Solve => with_lu(matrix(a, n), par, stack, |a, order, sign, stack| {
                (sign != 0.0).then_some(()).ok_or(SINGULAR)?;
                lu::solve::solve_in_place(a, a, order, matrix(typed(first), n), par, stack);
                Ok(())
            }),
            _ => Err("this decomposition needs double precision"),
        }
    }

    fn needs<T: Field>(self) -> StackReq {
        let Self { m, n, par, .. } = self;
        let wanted =
            |vectors| if vectors { ComputeEigenvectors::Yes } else { ComputeEigenvectors::No };
        let values = StackReq::new::<T>(m.min(n));
        match self.op {
            Decomposition::Qr { full } => {
                let block = qr::recommended_block_size::<T>(m, n);
                let apply =
                    householder::apply_block_householder_sequence_on_the_left_in_place_scratch::<T>;
                let columns = if full { m } else { m.min(n) };
                let work = qr::qr_in_place_scratch::<T>(m, n, block, par, default())
                    .or(apply(m, block, columns));
                temp_mat_scratch::<T>(block, m.min(n)).and(work)
            }
            Decomposition::Svd { vectors, full } => {
                let vectors = match (vectors, full) {
                    (false, _) => ComputeSvdVectors::No,
                    (true, false) => ComputeSvdVectors::Thin,
                    (true, true) => ComputeSvdVectors::Full,
                };
                values.and(svd::svd_scratch::<T>(m, n, vectors, vectors, par, default()))
            }
            Decomposition::Eig { vectors } => {
                let work = evd::evd_scratch::<T>(
                    n,
                    ComputeEigenvectors::No,
                    wanted(vectors),
                    par,
                    default(),
                );
                temp_mat_scratch::<T>(n, n + 2).and(work)
            }
            Decomposition::Inverse => {
                self.common_needs::<T>().and(lu::inverse::inverse_scratch::<usize, T>(n, par))
            }
            _ => self.common_needs::<T>(),
        }
    }

    fn run_typed<T: Field>(self, parts: [&mut [u8]; 4], stack: &mut MemStack) -> Result<()> {
        let (Self { m, n, par, .. }, [a, first, second, third]) = (self, parts);
        let a = typed::<T>(a);
        match self.op {
            Decomposition::Qr { .. } | Decomposition::Svd { .. } if a.is_empty() => {
                identity::<T>(matrix(typed(first), m));
                identity::<T>(matrix(typed(third), n));
            }
            Decomposition::Determinant if a.is_empty() => {
                typed::<T>(first).fill(from_f64(1.0));
                second.fill(0);
            }
            _ if a.is_empty() => {}
            Decomposition::Cholesky | Decomposition::Solve | Decomposition::Eigh { .. } => {
                self.run_common::<T>([cast_slice_mut(a), first, second, third], stack)?;
            }
            Decomposition::Qr { .. } => self.qr(a, typed(first), typed(second), stack)?,
            Decomposition::Svd { vectors, .. } => {
                // faer leaves some of the zeros of a full factor unwritten.
                first.fill(0);
                third.fill(0);
                let factor = normalise(a)?;
                let (mut found, stack) = stack.make_with(m.min(n), |_| T::zeroed());
                let (values, u, v) = match vectors {
                    true => (
                        second,
                        Some(matrix(typed::<T>(first), m)),
                        Some(matrix(typed::<T>(third), n)),
                    ),
                    false => (first, None, None),
                };
                svd::svd(
                    matrix(a, m).rb(),
                    DiagMut::from_slice_mut(&mut found),
                    u,
                    v,
                    par,
                    stack,
                    default(),
                )
                .map_err(diverged)?;
                typed::<f64>(values)
                    .iter_mut()
                    .zip(&*found)
                    .for_each(|(to, from)| *to = real(from) * factor);
                if !T::IS_REAL {
                    typed::<T>(third).iter_mut().for_each(|cell| *cell = conj(cell));
                }
            }
            Decomposition::Eig { .. } => {
                let (factor, values, vectors) =
                    (normalise(a)?, typed::<c64>(first), typed::<c64>(second));
                T::eigen(matrix(a, n), values, vectors, par, stack)?;
                values.iter_mut().for_each(|value| *value *= factor);
                for vector in vectors.chunks_mut(n) {
                    let norm = ColMut::from_slice_mut(vector).norm_l2();
                    vector.iter_mut().for_each(|cell| *cell /= norm);
                }
            }
            Decomposition::Inverse => {
                with_lu(matrix(a, n), par, stack, |a, order, sign, stack| {
                    (sign != 0.0).then_some(()).ok_or(SINGULAR)?;
                    lu::inverse::inverse(matrix(typed(first), n), a, a, order, par, stack);
                    Ok(())
                })?
            }
            Decomposition::Determinant => with_lu(matrix(a, n), par, stack, |a, _, sign, _| {
                determinant(a, sign, &mut typed(first)[0], typed(second));
                Ok(())
            })?,
        }
        Ok(())
    }

    fn qr<T: Field>(
        self,
        a: &mut [T],
        q: &mut [T],
        r: &mut [T],
        stack: &mut MemStack,
    ) -> Result<()> {
        let Self { m, n, par, .. } = self;
        let Ok(factor) = normalise(a) else {
            [q, r].into_iter().for_each(|cells| cells.fill(from_f64(f64::NAN)));
            return Ok(());
        };
        let (block, short) = (qr::recommended_block_size::<T>(m, n), m.min(n));
        let (mut factors, stack) = faer::linalg::temp_mat_zeroed::<T, _, _>(block, short, stack);
        qr::qr_in_place(matrix(a, m), factors.as_mat_mut(), par, stack, default());
        for (j, (to, from)) in r.chunks_mut(r.len() / n).zip(a.chunks_mut(m)).enumerate() {
            let kept = short.min(j + 1);
            to[kept..].fill(T::zeroed());
            to.iter_mut().zip(&from[..kept]).for_each(|(to, from)| *to = mul_real(from, &factor));
        }
        let (mut q, basis, factors) =
            (matrix(q, m), matrix(a, m).into_const(), factors.as_mat_mut().into_const());
        identity(q.rb_mut());
        // From the last block back, each one meets only the corner that is no longer the identity.
        for first in (0..short).step_by(block).rev() {
            let len = block.min(short - first);
            householder::apply_block_householder_on_the_left_in_place_with_conj(
                basis.get(first.., first..first + len),
                factors.get(..len, first..first + len),
                Conj::No,
                q.rb_mut().get_mut(first.., first..),
                par,
                stack,
            );
        }
        Ok(())
    }
}

/// Sets the determinant from LU factors; or, if there is room for a `logarithm`, its sign and that.
fn determinant<T: Field>(a: MatRef<'_, T>, parity: f64, result: &mut T, logarithm: &mut [f64]) {
    *result = from_f64(parity);
    if parity == 0.0 {
        return logarithm.fill(f64::NEG_INFINITY);
    }
    let pivots = || (0..a.nrows()).map(|i| a[(i, i)]);
    // The plain product is exact for small integers, but may leave the range on its way.
    if logarithm.is_empty()
        && pivots().all(|pivot| {
            *result *= pivot;
            abs(result).is_normal()
        })
    {
        return;
    }
    let (mut sign, log) =
        (from_f64::<T>(parity), pivots().map(|pivot| abs(&pivot).ln()).sum::<f64>());
    for mut pivot in pivots() {
        let size = abs(&pivot);
        cast_slice_mut::<T, f64>(std::slice::from_mut(&mut pivot))
            .iter_mut()
            .for_each(|part| *part /= size);
        sign *= pivot;
    }
    *result = if logarithm.is_empty() { mul_real(&sign, &log.exp()) } else { sign };
    logarithm.fill(log);
}
