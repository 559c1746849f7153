//! The eigenvalues of a symmetric tridiagonal matrix, by the QL iteration of Pal, Walker and Kahan.
//!
//! Without eigenvectors only the squares of the rotations matter, so no step takes a root. That is
//! over twice as fast as faer's iteration.

/// Turns `diagonal` into the rising eigenvalues, unless the iteration does not converge.
///
/// `below` has the element below each one of the diagonal, and a zero last. The matrix is scaled to
/// lie near 1.
pub fn eigenvalues(diagonal: &mut [f64], below: &mut [f64]) -> Option<()> {
    const NEGLIGIBLE: f64 = f64::EPSILON * f64::EPSILON / 4.0;
    below.iter_mut().for_each(|cell| *cell *= *cell);
    let squares = below;
    let largest =
        diagonal.iter().zip(&*squares).fold(0.0, |most, (d, e)| (d * d).max(*e).max(most));
    for first in 0..diagonal.len() {
        let (diagonal, squares) = (&mut diagonal[first..], &mut squares[first..]);
        for sweeps in 0.. {
            // Small eigenvalues keep their own precision, unless that stalls the iteration.
            let floor = if sweeps < 30 { 1e-200 } else { NEGLIGIBLE * largest };
            let is_cut = |&i: &usize| {
                squares[i] <= NEGLIGIBLE * (diagonal[i] * diagonal[i + 1]).abs() + floor
            };
            let last = (0..diagonal.len() - 1).find(is_cut).unwrap_or(diagonal.len() - 1);
            if last == 0 {
                break;
            } else if sweeps > 30 * diagonal.len() + 60 {
                return None;
            }
            sweep(&mut diagonal[..=last], &mut squares[..=last]);
        }
    }
    diagonal.sort_unstable_by(f64::total_cmp);
    Some(())
}

/// One shifted QL step on a block that does not split.
fn sweep(diagonal: &mut [f64], squares: &mut [f64]) {
    let (below, last) = (squares[0].sqrt(), diagonal.len() - 1);
    let slant = (diagonal[1] - diagonal[0]) / (2.0 * below);
    let shift = diagonal[0] - below / (slant + slant.hypot(1.0).copysign(slant));
    // `cos`, `sin` and `pivot` are squares.
    let (mut cos, mut sin, mut gamma) = (1.0, 0.0, diagonal[last] - shift);
    let mut pivot = gamma * gamma;
    for i in (0..last).rev() {
        let (sum, old_cos, old_gamma) = (pivot + squares[i], cos, gamma);
        squares[i + 1] = sin * sum;
        (cos, sin) = (pivot / sum, squares[i] / sum);
        gamma = cos * (diagonal[i] - shift) - sin * old_gamma;
        diagonal[i + 1] = old_gamma + (diagonal[i] - gamma);
        pivot = if cos > 1e-280 { gamma * gamma * (sum / pivot) } else { old_cos * squares[i] };
    }
    (squares[0], diagonal[0]) = (sin * pivot, shift + gamma);
}
