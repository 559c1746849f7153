//! Decompositions of one matrix, in float64 or complex128.

use bytemuck::{Pod, cast_slice_mut};
use faer::diag::DiagMut;
use faer::dyn_stack::{MemBuffer, MemStack, StackReq};
use faer::linalg::cholesky::llt::factor as llt;
use faer::linalg::evd::{self, ComputeEigenvectors};
use faer::linalg::householder;
use faer::linalg::lu::partial_pivoting as lu;
use faer::linalg::qr::no_pivoting::factor as qr;
use faer::linalg::svd::{self, ComputeSvdVectors};
use faer::linalg::temp_mat_scratch;
use faer::mat::AsMatMut;
use faer::prelude::{Reborrow, ReborrowMut, default};
use faer::reborrow::IntoConst;
use faer::traits::ComplexField;
use faer::traits::math_utils::{abs, conj, from_f64, imag, mul_real, real};
use faer::{ColMut, Conj, MatMut, Par, c64};

/// Why a matrix cannot be decomposed.
type Result<T> = std::result::Result<T, &'static str>;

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

/// One decomposition, for any number of matrices of one shape.
#[derive(Clone, Copy, Debug)]
pub struct Job {
    /// What to compute.
    pub op: Decomposition,
    /// Whether the matrices are complex128 rather than float64.
    pub complex: bool,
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
        let needs = if self.complex { self.needs::<c64>() } else { self.needs::<f64>() };
        MemBuffer::try_new(needs).ok().map(Scratch)
    }

    /// `parts` are the bytes of a matrix, which is destroyed, and of its results. All go by columns.
    #[inline(never)]
    pub fn run(self, parts: &mut [&mut [u8]], scratch: &mut Scratch) -> Result<()> {
        let stack = MemStack::new(&mut scratch.0);
        if self.complex {
            self.run_typed::<c64>(parts, stack)
        } else {
            self.run_typed::<f64>(parts, stack)
        }
    }
}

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

fn diverged<E>(_: E) -> &'static str {
    "the iteration did not converge"
}

fn matrix<T>(cells: &mut [T], rows: usize) -> MatMut<'_, T> {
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
fn normalise<T: Field>(cells: &mut [T]) -> Result<f64> {
    let parts: &mut [f64] = cast_slice_mut(cells);
    let largest = f64::from_bits(parts.iter().map(|part| part.abs().to_bits()).max().unwrap_or(0));
    if !largest.is_finite() {
        return Err("a matrix holds NaN or infinity");
    } else if largest == 0.0 || (1e-6..1e6).contains(&largest) {
        return Ok(1.0);
    }
    let factor = largest.log2().floor().clamp(-1022.0, 1022.0).exp2();
    parts.iter_mut().for_each(|part| *part /= factor);
    Ok(factor)
}

impl Job {
    fn needs<T: Field>(self) -> StackReq {
        let Self { m, n, par, .. } = self;
        let wanted =
            |vectors| if vectors { ComputeEigenvectors::Yes } else { ComputeEigenvectors::No };
        let values = StackReq::new::<T>(m.min(n));
        match self.op {
            _ if m.min(n) == 0 => StackReq::EMPTY,
            Decomposition::Cholesky => llt::cholesky_in_place_scratch::<T>(n, par, default()),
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
            Decomposition::Eigh { vectors } => {
                values.and(evd::self_adjoint_evd_scratch::<T>(n, wanted(vectors), par, default()))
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
            _ => StackReq::new::<usize>(2 * n).and(StackReq::any_of(&[
                lu::factor::lu_in_place_scratch::<usize, T>(n, n, par, default()),
                lu::solve::solve_in_place_scratch::<usize, T>(n, self.columns, par),
                lu::inverse::inverse_scratch::<usize, T>(
                    if self.op == Decomposition::Inverse { n } else { 0 },
                    par,
                ),
            ])),
        }
    }

    fn run_typed<T: Field>(self, parts: &mut [&mut [u8]], stack: &mut MemStack) -> Result<()> {
        let Self { m, n, par, .. } = self;
        let mut parts = parts.iter_mut().map(std::mem::take);
        let mut next = || parts.next().unwrap_or_default();
        let (a, first, second, third) = (typed::<T>(next()), next(), next(), next());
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
            Decomposition::Cholesky => {
                if llt::cholesky_in_place(matrix(a, n), default(), par, stack, default()).is_err() {
                    return Err("a matrix is not positive definite");
                }
                for (j, (to, from)) in typed::<T>(first).chunks_mut(n).zip(a.chunks(n)).enumerate()
                {
                    to[..j].fill(T::zeroed());
                    to[j..].copy_from_slice(&from[j..]);
                }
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
            Decomposition::Eigh { vectors } => {
                for (j, column) in a.chunks_mut(n).enumerate() {
                    column[..j].fill(T::zeroed());
                    column[j] = from_f64(real(&column[j]));
                }
                let factor = normalise(a)?;
                let (mut found, stack) = stack.make_with(n, |_| T::zeroed());
                let vectors = vectors.then(|| matrix(typed::<T>(second), n));
                evd::self_adjoint_evd(
                    matrix(a, n).rb(),
                    DiagMut::from_slice_mut(&mut found),
                    vectors,
                    par,
                    stack,
                    default(),
                )
                .map_err(diverged)?;
                typed::<f64>(first)
                    .iter_mut()
                    .zip(&*found)
                    .for_each(|(to, from)| *to = real(from) * factor);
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
            _ => self.lu(matrix(a, n), typed(first), typed(second), stack)?,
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

    fn lu<T: Field>(
        self,
        mut a: MatMut<'_, T>,
        result: &mut [T],
        logarithm: &mut [f64],
        stack: &mut MemStack,
    ) -> Result<()> {
        let Self { n, par, .. } = self;
        let (mut orders, stack) = stack.make_with(2 * n, |_| 0usize);
        let (forward, backward) = orders.split_at_mut(n);
        let (info, order) =
            lu::factor::lu_in_place(a.rb_mut(), forward, backward, par, stack, default());
        let (a, singular) =
            (a.rb(), (0..n).any(|i| (real(&a[(i, i)]), imag(&a[(i, i)])) == (0.0, 0.0)));
        match self.op {
            Decomposition::Solve | Decomposition::Inverse if singular => {
                return Err("a matrix is singular");
            }
            Decomposition::Solve => {
                lu::solve::solve_in_place(a, a, order, matrix(result, n), par, stack)
            }
            Decomposition::Inverse => {
                lu::inverse::inverse(matrix(result, n), a, a, order, par, stack)
            }
            _ if singular => {
                result.fill(T::zeroed());
                logarithm.fill(f64::NEG_INFINITY);
            }
            _ => {
                let parity: T =
                    from_f64(if info.transposition_count % 2 == 0 { 1.0 } else { -1.0 });
                let pivots = || (0..n).map(|i| a[(i, i)]);
                let mut product = parity;
                // The plain product is exact for small integers, but may leave the range on its way.
                if logarithm.is_empty()
                    && pivots().all(|pivot| {
                        product *= pivot;
                        abs(&product).is_normal()
                    })
                {
                    result[0] = product;
                    return Ok(());
                }
                let (mut sign, log) = (parity, pivots().map(|pivot| abs(&pivot).ln()).sum::<f64>());
                for mut pivot in pivots() {
                    let size = abs(&pivot);
                    cast_slice_mut::<T, f64>(std::slice::from_mut(&mut pivot))
                        .iter_mut()
                        .for_each(|part| *part /= size);
                    sign *= pivot;
                }
                result[0] = if logarithm.is_empty() { mul_real(&sign, &log.exp()) } else { sign };
                logarithm.fill(log);
            }
        }
        Ok(())
    }
}
