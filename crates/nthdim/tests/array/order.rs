//! The order functions through the public interface.

use nthdim::{Along, Array, DType, Distinct, ErrorKind, Kind, RankMethod, Result, Side, array};

#[test]
fn tables_are_searched_row_by_row_in_every_real_dtype() -> Result<()> {
    let is_real = |dtype: &DType| dtype.is_integer() || dtype.kind() == Kind::Float;
    for dtype in DType::NUMERIC.into_iter().filter(is_real) {
        let tables = array![[0, 3, 9, 9, 10], [1, 2, 3, 4, 5]].astype(dtype)?;
        let values = array![[2, 4, 9], [0, 2, 6]].astype(dtype)?;
        assert_eq!(tables.searchsorted(&values, Side::Left)?, array![[1i64, 2, 2], [0, 1, 5]]);
        assert_eq!(tables.searchsorted(&values, Side::Right)?, array![[1i64, 2, 4], [0, 2, 5]]);
    }
    Ok(())
}

#[test]
fn the_rank_of_a_selection_can_be_an_array() -> Result<()> {
    let x = array![[11f32, 20., 52.], [67., 18., 29.], [130., 24., 5.], [0.3, -0.4, -15.]];
    let second = x.nth_element(Array::from(1i32), Along::from(-1).descending(true))?;
    assert_eq!(second, array![20f32, 29., 24., -0.4]);
    assert_eq!(x.nth_element(3, -1).unwrap_err().kind(), ErrorKind::Value);
    assert_eq!(x.nth_element(0, 2).unwrap_err().kind(), ErrorKind::Axis);
    Ok(())
}

#[test]
fn one_order_holds_throughout() -> Result<()> {
    let x = array![2.0, f64::NAN, 0.0, 2.0, -0.0];
    assert_eq!(x.argsort(0)?, array![2i64, 4, 0, 3, 1]);
    assert_eq!(x.bottom_k(3, None)?.1, array![2i64, 4, 0]);
    assert_eq!(x.partitioned(&[2], 0)?.get::<f64>(&[2])?, 2.0);
    assert_eq!(x.nanmedian(..)?.item::<f64>()?, 1.0);
    assert!(x.median(..)?.item::<f64>()?.is_nan());
    assert_eq!(x.rank(0, RankMethod::Average)?.get::<f64>(&[3])?, 3.5);
    assert_eq!(x.is_in(&array![0, 7])?, array![false, false, true, false, true]);
    let counts = x.unique_with(Distinct { counts: true, ..Distinct::default() })?.counts;
    assert_eq!(counts, Some(array![2i64, 2, 1]));
    Ok(())
}
