//! Quantiles of the elements that a mask picks.
//!
//! In a block of short lanes the other elements are replaced by the last of the order, so the picked ones
//! keep their ranks and the lanes can still be sorted side by side. A long lane is compressed instead.

use nthdim_core::op::{Func, MoveOp, Op, ReduceOp, Reduction, SelectOp};
use nthdim_core::shape::AxisSet;
use nthdim_core::{Cut, DType, Dense, Region, Result, Shape, bail, parallel};
use nthdim_kernels::tiles::tiles;
use nthdim_order::Word;

use super::ranking::Ranking;
use super::sift::SIFTED_LANE;
use crate::compose::{apply_one, part, reshape};
use crate::order::lanes::block_cuts;
use crate::order::{codec, elements, with_key};

/// The element of `dtype` that no other follows in the order: NaN, NaT or the greatest integer.
pub fn last_in_order(dtype: DType) -> Result<Dense> {
    let mut last = Dense::empty(dtype, &[])?;
    with_key!(dtype, K => {
        let codec = codec::<K>(dtype, false);
        last.cells_mut()?[0] = codec.decode(<K as Word>::MAX);
    });
    Ok(last)
}

/// Fills `result` with the quantiles at the fractions `q`. `mask` has the shape of `x`.
pub fn quantiles(
    op: SelectOp,
    x: &Dense,
    mask: &Dense,
    q: Option<&Dense>,
    result: &mut Dense,
) -> Result<()> {
    let len = op.axes.count(x.shape());
    let ranking = Ranking::new(op.statistic, q, len)?;
    if x.size() == 0 || result.size() == 0 {
        return super::reduce(x, op.axes, &ranking.statistic(), result);
    }
    let is_long = len >= SIFTED_LANE;
    let kept: Shape = (0..x.shape().len()).filter(|&axis| !op.axes.contains(axis)).collect();
    let cuts = block_cuts(x, op.axes, len);
    let dtype = result.dtype();
    let shape = Shape::from_slice(result.shape());
    let count = ranking.statistic().count();
    let mut stacked =
        Dense::empty(dtype, &[&[count][..], &op.axes.reduce(x.shape(), false)].concat())?;
    let of_kept = kept.iter().map(|&axis| if is_long { Cut::every(1) } else { cuts[axis] });
    let tiles = tiles(&mut stacked, [Cut::every(count)].into_iter().chain(of_kept).collect())?;
    parallel::for_each(tiles, |mut tile| {
        let mut region = Region::whole(x.shape());
        kept.iter().zip(&tile.region()[1..]).for_each(|(&axis, &span)| region[axis] = span);
        let [x, mask] = [part(x, &region)?, part(mask, &region)?];
        let mut values = Dense::empty(dtype, &tile.region().shape())?;
        if is_long {
            let picked = apply_one(&Op::Move(MoveOp::Compress { axis: 0 }), &[&x, &mask])?;
            check_counts(&[picked.size() as i64], dtype)?;
            super::reduce(&picked, AxisSet::all(1), &ranking.statistic(), &mut values)?;
        } else {
            let counting = ReduceOp {
                reduction: Reduction::CountNonzero,
                skip_nan: false,
                axes: op.axes,
                keepdims: false,
                dtype: None,
            };
            let counts =
                crate::contiguous(&apply_one(&Op::Reduce(counting), &[&mask])?)?.into_owned();
            check_counts(elements(&counts), dtype)?;
            let filled =
                apply_one(&Op::Map(Func::Where), &[&mask, &x, &last_in_order(x.dtype())?])?;
            super::reduce_lowest(
                &filled,
                op.axes,
                &ranking.statistic(),
                Some(elements(&counts)),
                &mut values,
            )?;
        }
        tile.write(values.cells(), values.layout())
    })?;
    *result = reshape(&stacked, &shape)?;
    Ok(())
}

/// An empty lane gives NaN or NaT, which integers lack.
fn check_counts(counts: &[i64], dtype: DType) -> Result<()> {
    if (dtype.is_integer() || dtype == DType::Bool) && counts.contains(&0) {
        bail!(Value, "the mask leaves a lane empty, and {dtype} has no NaN for its result");
    }
    Ok(())
}
