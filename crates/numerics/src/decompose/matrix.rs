//! The element types of matrices, and steps that several decompositions share.

use bytemuck::{Pod, cast_slice_mut};
use faer::MatMut;
use faer::traits::ComplexField;
use faer::traits::math_utils::from_f64;

use super::Result;

/// Float32, float64 or complex128.
pub trait Scalar: ComplexField<Real: Pod + Into<f64>> + Pod {}
impl<T: ComplexField<Real: Pod + Into<f64>> + Pod> Scalar for T {}

/// Float64 or complex128.
pub trait Double: ComplexField<Real = f64> + Pod + std::ops::MulAssign {}
impl<T: ComplexField<Real = f64> + Pod + std::ops::MulAssign> Double for T {}

/// `cells` as a column-major matrix with this many rows.
pub fn matrix<T>(cells: &mut [T], rows: usize) -> MatMut<'_, T> {
    let columns = cells.len().checked_div(rows).unwrap_or(0);
    MatMut::from_column_major_slice_mut(cells, rows, columns)
}

pub fn set_identity<T: Double>(mut matrix: MatMut<'_, T>) {
    matrix.fill(from_f64(0.0));
    matrix.diagonal_mut().fill(from_f64(1.0));
}

/// Divides a very large or very small matrix by a power of two, so that the squares of its elements
/// neither overflow nor vanish. Returns the divisor.
pub fn normalise<T: Scalar>(cells: &mut [T]) -> Result<f64> {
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
