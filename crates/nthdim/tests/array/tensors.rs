use nthdim::{Array, ByteOrder, DType, Device, ErrorKind, Result, array, s};

#[test]
fn a_literal_describes_lends_and_prints_itself() -> Result<()> {
    let x = array![[[1, 2, 3], [4, 5, 6]]];
    assert_eq!((x.ndim(), x.shape(), x.size(), x.itemsize()), (3, &[1, 2, 3][..], 6, 4));
    assert_eq!(x.byte_strides().unwrap(), [24, 12, 4]);
    assert_eq!(x.as_slice::<i32>()?, [1, 2, 3, 4, 5, 6]);
    assert_eq!(x.to_string(), "[[[1 2 3]\n  [4 5 6]]]");
    assert_eq!(format!("{x:?}"), "Array([[[1, 2, 3],\n        [4, 5, 6]]], dtype=int32)");
    Ok(())
}

#[test]
fn elements_go_by_coordinates_or_by_flat_index() -> Result<()> {
    let mut x = array![[1, 2], [3, 4], [5, 6]].transpose()?;
    for (flat, expected) in [1, 3, 5, 2, 4, 6].into_iter().enumerate() {
        assert_eq!(x.coordinates(flat)?, [flat / 3, flat % 3]);
        assert_eq!(x.flat_index(&x.coordinates(flat)?)?, flat);
        assert_eq!((x.get_flat(flat)?, x.get(&x.coordinates(flat)?)?), (expected, expected));
    }
    x.set(&[1, 0], 20)?;
    x.set_flat(2, 50)?;
    assert_eq!(x, array![[1, 3, 50], [20, 4, 6]]);
    assert_eq!(x.get::<f32>(&[0, 0]).unwrap_err().kind(), ErrorKind::Type);
    assert_eq!(x.set(&[0, 0], 1u8).unwrap_err().kind(), ErrorKind::Type);
    for outside in [&[2, 0][..], &[0, 3], &[0], &[0, 0, 0]] {
        assert_eq!(x.get::<i32>(outside).unwrap_err().kind(), ErrorKind::Index);
        assert_eq!(x.set(outside, 0).unwrap_err().kind(), ErrorKind::Index);
    }
    assert_eq!(x.get_flat::<i32>(6).unwrap_err().kind(), ErrorKind::Index);
    Ok(())
}

#[test]
fn equal_means_the_same_dtype_shape_and_values() -> Result<()> {
    let x = array![1, 2];
    assert_eq!(x, array![2, 1].flip(None)?);
    assert_eq!(x, x.to_byte_order(ByteOrder::Big)?);
    assert_ne!(x, array![1.0f32, 2.0]);
    assert_ne!(x, array![[1, 2]]);
    assert_ne!(x, array![1, 3]);
    assert_ne!(array![f64::NAN], array![f64::NAN]);
    Ok(())
}

#[test]
fn a_reset_tensor_is_filled_copied_and_windowed() -> Result<()> {
    let mut x = array![1.5];
    x.reset(DType::U16, &[2, 4, 5], Device::Cpu)?;
    x.as_slice_mut::<u16>()?.iter_mut().zip(0..).for_each(|(cell, value)| *cell = value);
    let counted = Array::arange(DType::U16, 0, 40, 1)?.reshape(&[2, 4, 5])?;
    assert_eq!((&x, x.device()), (&counted, Device::Cpu));

    let copy = x.copy()?;
    let mut window = x.view_mut::<u16>()?.window(&[0, 1, 1], &[2, 2, 3])?;
    assert_eq!(window.view().to_vec(), [6, 7, 8, 11, 12, 13, 26, 27, 28, 31, 32, 33]);
    window[[1, 1, 2]] = 99;
    assert_eq!(x.get::<u16>(&[1, 2, 3])?, 99);
    assert_eq!(copy, counted);
    Ok(())
}

#[test]
fn a_write_never_shows_through_another_array() -> Result<()> {
    let mut x = array![1, 2, 3, 4];
    let (clone, mut tail) = (x.clone(), x.slice(s![1..])?);
    x.assign(s![1..], &x.slice(s![..-1])?)?;
    tail.assign(s![&array![true, false, true]], &0.5.into())?;
    assert_eq!([x, clone, tail], [array![1, 1, 2, 3], array![1, 2, 3, 4], array![0, 3, 0]]);
    Ok(())
}

#[test]
fn a_broadcast_array_refuses_writes() -> Result<()> {
    let mut x = array![1, 2].broadcast_to(&[2, 2])?;
    assert!(x.set(&[0, 0], 5).is_err() && x.view_mut::<i32>().is_err());
    Ok(())
}

#[test]
fn bytes_that_are_no_bools_are_read_but_not_lent() -> Result<()> {
    let flags = array![0u8, 7].view_as(DType::Bool)?;
    assert_eq!(flags.to_vec::<bool>()?, [false, true]);
    assert!(flags.as_slice::<bool>().is_err());
    Ok(())
}

#[test]
fn ndarray_converts_both_ways_without_a_copy() -> Result<()> {
    let mut theirs = ndarray::Array2::from_shape_fn((4, 6), |(i, j)| (10 * i + j) as f32);
    theirs.slice_collapse(ndarray::s![1..;-1, ..;2]);
    let (expected, address) = (theirs.clone().into_dyn(), theirs.as_ptr());
    let mut ours = Array::try_from(theirs)?;
    assert_eq!(ours.as_ndarray::<f32>()?, expected);
    ours.as_ndarray_mut::<f32>()?[[0, 1]] = -1.0;
    assert_eq!((ours.as_ndarray::<f32>()?.as_ptr(), ours.get(&[0, 1])?), (address, -1.0f32));
    Ok(())
}
