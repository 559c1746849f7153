//! The QR decomposition, by Householder reflections.

use faer::dyn_stack::{MemStack, StackReq};
use faer::linalg::qr::no_pivoting::factor as qr;
use faer::linalg::{householder, temp_mat_scratch, temp_mat_zeroed};
use faer::mat::AsMatMut;
use faer::prelude::{ReborrowMut, default};
use faer::reborrow::IntoConst;
use faer::traits::math_utils::{from_f64, mul_real};
use faer::{Conj, Par};

use super::matrix::{Double, matrix, normalise, set_identity};

pub fn needs<T: Double>(m: usize, n: usize, full: bool, par: Par) -> StackReq {
    let block = qr::recommended_block_size::<T>(m, n);
    let apply = householder::apply_block_householder_sequence_on_the_left_in_place_scratch::<T>;
    let columns = if full { m } else { m.min(n) };
    let work =
        qr::qr_in_place_scratch::<T>(m, n, block, par, default()).or(apply(m, block, columns));
    temp_mat_scratch::<T>(block, m.min(n)).and(work)
}

/// Sets `q` and `r`, whose lengths say whether the full factors are wanted.
pub fn qr<T: Double>(
    a: &mut [T],
    [m, n]: [usize; 2],
    q: &mut [T],
    r: &mut [T],
    par: Par,
    stack: &mut MemStack,
) {
    if a.is_empty() {
        return set_identity(matrix(q, m));
    }
    let Ok(factor) = normalise(a) else {
        q.fill(from_f64(f64::NAN));
        r.fill(from_f64(f64::NAN));
        return;
    };
    let block = qr::recommended_block_size::<T>(m, n);
    let short = m.min(n);
    let (mut factors, stack) = temp_mat_zeroed::<T, _, _>(block, short, stack);
    qr::qr_in_place(matrix(a, m), factors.as_mat_mut(), par, stack, default());
    for (j, (to, from)) in r.chunks_mut(r.len() / n).zip(a.chunks_mut(m)).enumerate() {
        let kept = short.min(j + 1);
        to[kept..].fill(T::zeroed());
        to.iter_mut().zip(&from[..kept]).for_each(|(to, from)| *to = mul_real(from, &factor));
    }
    let mut q = matrix(q, m);
    let basis = matrix(a, m).into_const();
    let factors = factors.as_mat_mut().into_const();
    set_identity(q.rb_mut());
    // Applied from the last to the first, each block of reflections changes only the lower right
    // corner of Q, because the rest is still the identity.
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
}
