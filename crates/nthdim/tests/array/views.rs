use nthdim::{Array, ErrorKind, Index, Result, View, ViewMut, s};

fn counting(len: i32) -> Vec<i32> {
    (0..len).collect()
}

#[test]
fn rank_zero_is_one_element() -> Result<()> {
    let buffer = counting(1);
    let view = View::new(&buffer, &[], &[], 0)?;
    assert_eq!((view.size(), view.strides(), view.layout().offset()), (1, &[][..], 0));
    assert_eq!(view.to_vec(), [0]);
    Ok(())
}

#[test]
fn an_empty_axis_leaves_nothing_to_iterate() -> Result<()> {
    let view = View::<i32>::from_slice(&[], &[2, 0, 8])?;
    assert_eq!((view.size(), view.iter().next()), (0, None));
    assert_eq!(view.lanes(1)?.map(|lane| lane.size()).collect::<Vec<_>>(), [0; 16]);
    assert_eq!(ndarray::ArrayViewD::from(view).shape(), [2, 0, 8]);
    Ok(())
}

#[test]
fn a_strided_view_iterates_indexes_and_copies() -> Result<()> {
    let buffer = counting(36);
    let view = View::new(&buffer, &[3, 3], &[12, 2], 0)?;
    let expected = [0, 2, 4, 12, 14, 16, 24, 26, 28];
    assert!(view.iter().eq(&expected));
    assert_eq!((view[[1, 1]], *view.get(&[1, 1])?), (14, 14));
    let copy = Array::try_from(view)?;
    assert_eq!(copy.view::<i32>()?.strides(), [3, 1]);
    assert_eq!(copy.as_slice::<i32>()?, expected);
    Ok(())
}

#[test]
fn a_view_reports_the_one_step_that_walks_it() -> Result<()> {
    let buffer = counting(20);
    let view = |strides: [isize; 2]| View::new(&buffer, &[3, 2], &strides, 0);
    assert_eq!(view([2, 1])?.layout().step(), Some(1));
    assert_eq!(view([4, 2])?.layout().step(), Some(2));
    assert_eq!(view([8, 2])?.layout().step(), None);
    assert_eq!(view([8, 2])?.to_vec(), [0, 2, 8, 10, 16, 18]);
    Ok(())
}

#[test]
fn a_block_is_written_whole_or_not_at_all() -> Result<()> {
    let (mut buffer, block) = (counting(9), counting(4));
    let block = View::from_slice(&block, &[2, 2])?;
    let mut view = ViewMut::from_slice(&mut buffer, &[3, 3])?;
    assert_eq!(view.update_slice(&block, &[0, 2]).unwrap_err().kind(), ErrorKind::Index);
    assert_eq!(view.view().to_vec(), counting(9));
    view.update_slice(&block, &[0, 1])?;
    assert_eq!(buffer, [0, 0, 1, 3, 2, 3, 6, 7, 8]);
    Ok(())
}

#[test]
fn a_view_cannot_leave_its_buffer_or_write_a_cell_twice() {
    let mut buffer = counting(6);
    assert!(View::new(&buffer, &[2, 3], &[3, 1], 1).is_err());
    assert!(View::new(&buffer, &[2], &[-1], 0).is_err());
    assert!(View::new(&buffer, &[3], &[isize::MAX], 0).is_err());
    assert!(View::new(&buffer, &[2, 3], &[1], 0).is_err());
    assert!(View::new(&buffer, &[2, 3], &[0, 1], 0).is_ok());
    assert!(ViewMut::new(&mut buffer, &[2, 3], &[0, 1], 0).is_err());
    assert!(ViewMut::new(&mut buffer, &[2, 3], &[2, 1], 0).is_err());
}

#[test]
fn slices_mean_what_they_mean_in_numpy() -> Result<()> {
    let buffer = counting(5);
    let view = View::from_slice(&buffer, &[5])?;
    assert_eq!(view.slice(s![-9..;-1])?.size(), 0);
    assert_eq!(view.slice(s![3..0;-2])?.to_vec(), [3, 1]);
    assert_eq!(view.slice(s![3..=0;-1])?.to_vec(), [3, 2, 1, 0]);
    assert_eq!(view.slice(s![-2..=-1])?.to_vec(), [3, 4]);
    assert_eq!(view.slice(s![1..usize::MAX;isize::MAX])?.to_vec(), [1]);
    assert_eq!(view.slice(s![Index::NewAxis, Index::Ellipsis, Index::NewAxis])?.shape(), [1, 5, 1]);
    assert_eq!(view.slice(s![5]).unwrap_err().kind(), ErrorKind::Index);
    assert_eq!(view.slice(s![..;0]).unwrap_err().kind(), ErrorKind::Value);
    Ok(())
}

#[test]
fn interleaved_halves_are_written_from_two_threads() -> Result<()> {
    let mut buffer = [0; 8];
    let (mut left, mut right) = ViewMut::from_slice(&mut buffer, &[2, 4])?.split_at(1, 1)?;
    std::thread::scope(|scope| {
        scope.spawn(|| left.fill(1));
        scope.spawn(|| right.iter_mut().zip(2..).for_each(|(cell, value)| *cell = value));
    });
    assert_eq!(buffer, [1, 2, 3, 4, 1, 5, 6, 7]);
    Ok(())
}

#[test]
fn views_agree_with_ndarray_on_random_arrangements() -> Result<()> {
    let mut rng = fastrand::Rng::with_seed(2);
    for _ in 0..300 {
        let shape: Vec<usize> = (0..rng.usize(1..5)).map(|_| rng.usize(1..6)).collect();
        let buffer = counting(shape.iter().product::<usize>() as i32);
        let mut theirs = ndarray::ArrayViewD::from_shape(&shape[..], &buffer).unwrap();
        for axis in 0..shape.len() {
            let slice = ndarray::Slice::from(..).step_by(rng.choice([1, 2, -1, -3]).unwrap());
            theirs.slice_axis_inplace(ndarray::Axis(axis), slice);
        }
        theirs.swap_axes(0, rng.usize(..shape.len()));
        let (ours, axis) = (View::try_from(theirs.view())?, rng.usize(..shape.len()));
        assert!(ours.iter().eq(&theirs) && ours.iter().len() == theirs.len());
        assert_eq!(ours.iter().skip(1).sum::<i32>(), theirs.iter().skip(1).sum::<i32>());
        let lanes = theirs.lanes(ndarray::Axis(axis)).into_iter().map(|lane| lane.to_vec());
        assert!(ours.lanes(axis as isize)?.map(|lane| lane.to_vec()).eq(lanes));
        let slabs = ours.axis_iter(axis as isize)?.map(ndarray::ArrayViewD::from);
        assert!(slabs.eq(theirs.axis_iter(ndarray::Axis(axis))));
        assert_eq!(ndarray::ArrayViewD::from(ours).as_ptr(), theirs.as_ptr());
    }
    Ok(())
}
