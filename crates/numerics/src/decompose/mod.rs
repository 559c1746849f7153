//! Decompositions of one matrix.
//!
//! Each module gives faer's version of one family, and the working memory that it needs. Matrices
//! are stored by columns, and the input is overwritten.

mod eig;
mod hermitian;
mod lu;
mod matrix;
mod qr;
mod svd;

use bytemuck::Pod;
use faer::dyn_stack::{MemBuffer, MemStack, StackReq};
use faer::{Par, c64};

use self::eig::Eig;
use self::matrix::Scalar;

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

/// The type of the elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Precision {
    /// Float32, which only Cholesky, solve and eigh have, because each decomposition is slow to compile.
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
            Precision::Single => self.needs_in_any_precision::<f32>(),
            Precision::Double => self.needs::<f64>(),
            Precision::Complex => self.needs::<c64>(),
        };
        MemBuffer::try_new(needs).ok().map(Scratch)
    }

    /// Decomposes a matrix. `buffers` holds its bytes, and then those of each result.
    #[inline(never)]
    pub fn run(self, buffers: &mut [&mut [u8]], scratch: &mut Scratch) -> Result<()> {
        let stack = MemStack::new(&mut scratch.0);
        let mut buffers = buffers.iter_mut().map(std::mem::take);
        let buffers = std::array::from_fn(|_| buffers.next().unwrap_or_default());
        match self.precision {
            Precision::Single => self.run_in_any_precision::<f32>(buffers, stack),
            Precision::Double => self.run_in_double::<f64>(buffers, stack),
            Precision::Complex => self.run_in_double::<c64>(buffers, stack),
        }
    }

    fn needs_in_any_precision<T: Scalar>(self) -> StackReq {
        let Self { n, par, .. } = self;
        match self.op {
            Decomposition::Cholesky => hermitian::cholesky_needs::<T>(n, par),
            Decomposition::Eigh { vectors } => hermitian::eigh_needs::<T>(n, vectors, par),
            _ => lu::solve_needs::<T>(n, self.columns, par),
        }
    }

    fn run_in_any_precision<T: Scalar>(
        self,
        buffers: [&mut [u8]; 4],
        stack: &mut MemStack,
    ) -> Result<()> {
        let Self { n, par, .. } = self;
        let [a, first, second, _] = buffers;
        let a = typed::<T>(a);
        match self.op {
            _ if a.is_empty() => Ok(()),
            Decomposition::Cholesky => hermitian::cholesky(a, n, typed(first), par, stack),
            Decomposition::Eigh { .. } => {
                hermitian::eigh(a, typed(first), typed(second), par, stack)
            }
            Decomposition::Solve => lu::solve(a, n, typed(first), par, stack),
            _ => Err("this decomposition needs double precision"),
        }
    }

    fn needs<T: Eig>(self) -> StackReq {
        let Self { m, n, par, .. } = self;
        match self.op {
            Decomposition::Qr { full } => qr::needs::<T>(m, n, full, par),
            Decomposition::Svd { vectors, full } => svd::needs::<T>(m, n, vectors, full, par),
            Decomposition::Eig { vectors } => eig::needs::<T>(n, vectors, par),
            Decomposition::Inverse => lu::inverse_needs::<T>(n, par),
            Decomposition::Cholesky
            | Decomposition::Solve
            | Decomposition::Determinant
            | Decomposition::Eigh { .. } => self.needs_in_any_precision::<T>(),
        }
    }

    fn run_in_double<T: Eig>(self, buffers: [&mut [u8]; 4], stack: &mut MemStack) -> Result<()> {
        let Self { m, n, par, .. } = self;
        let [a, first, second, third] = buffers;
        match self.op {
            Decomposition::Cholesky | Decomposition::Solve | Decomposition::Eigh { .. } => {
                self.run_in_any_precision::<T>([a, first, second, third], stack)
            }
            Decomposition::Qr { .. } => {
                qr::qr::<T>(typed(a), [m, n], typed(first), typed(second), par, stack);
                Ok(())
            }
            Decomposition::Svd { vectors: true, .. } => {
                let factors = [typed(first), typed(third)];
                svd::svd::<T>(typed(a), [m, n], typed(second), Some(factors), par, stack)
            }
            Decomposition::Svd { vectors: false, .. } => {
                svd::svd::<T>(typed(a), [m, n], typed(first), None, par, stack)
            }
            Decomposition::Determinant => {
                lu::determinant::<T>(typed(a), n, &mut typed(first)[0], typed(second), par, stack);
                Ok(())
            }
            Decomposition::Eig { .. } | Decomposition::Inverse if a.is_empty() => Ok(()),
            Decomposition::Eig { .. } => {
                eig::eig::<T>(typed(a), typed(first), typed(second), par, stack)
            }
            Decomposition::Inverse => lu::inverse::<T>(typed(a), n, typed(first), par, stack),
        }
    }
}

/// The bytes as elements. An empty slice need not be aligned.
fn typed<T: Pod>(bytes: &mut [u8]) -> &mut [T] {
    if bytes.is_empty() { &mut [] } else { bytemuck::cast_slice_mut(bytes) }
}

fn diverged<E>(_: E) -> &'static str {
    "the iteration did not converge"
}
