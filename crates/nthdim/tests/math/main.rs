//! Arithmetic, calendars and graphs through the Rust API.

use std::sync::atomic::{AtomicUsize, Ordering};

use nthdim::graph::{self, Compiled};
use nthdim::math::{self, Func};
use nthdim::{Array, Axes, Civil, DType, ErrorKind, Result, Side, TimeBase, array, s};

#[test]
fn operators_chain_and_bare_numbers_adapt() -> Result<()> {
    let x = array![[1u8, 2], [3, 200]];
    assert_eq!((&x * 2 + &x)?, array![[3u8, 6], [9, 88]]);
    assert_eq!((1.0 - (&x / 2)?)?, array![[0.5, 0.0], [-0.5, -99.0]]);
    assert_eq!(math::select(x.greater(2), &x, 0)?, array![[0u8, 0], [3, 200]]);
    assert_eq!(x.sum(Axes::from(-1).keepdims(true))?, array![[3u64], [203]]);
    assert_eq!((&x + 300).unwrap_err().kind(), ErrorKind::Overflow);
    let mismatch = (&x + array![1u8, 2, 3] + &x).unwrap_err();
    assert_eq!(mismatch.to_string(), "add: shapes (2, 2) and (3,) do not broadcast");
    Ok(())
}

#[test]
fn updates_never_show_through_a_clone() -> Result<()> {
    for len in [3, 300_000] {
        let original = Array::ones(DType::F32, &[len])?;
        for mut x in [original.clone(), original.lazy(), original.slice(s![..])?] {
            let before = x.clone();
            x.update(Func::Add, &original)?;
            x.update(Func::Multiply, 2)?;
            assert_eq!(x.mean(..)?.item::<f32>()?, 4.0);
            assert_eq!(before.max(..)?.item::<f32>()?, 1.0);
        }
    }
    Ok(())
}

#[test]
fn the_calendar_counts_every_day_once() -> Result<()> {
    let day = TimeBase::Day.into();
    let mut ticks = Civil::date(-400, 1, 1).to_ticks(day)?;
    for year in -400..2401 {
        let leap = u8::from(year % 4 == 0 && (year % 100 != 0 || year % 400 == 0));
        for (month, len) in (1..).zip([31, 28 + leap, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31]) {
            assert_eq!(Civil::from_ticks(ticks, day), Some(Civil::date(year, month, 1)));
            assert_eq!(Civil::date(year, month, len).to_ticks(day)?, ticks + i64::from(len) - 1);
            assert!(!Civil::date(year, month, len + 1).is_valid());
            ticks += i64::from(len);
        }
    }
    assert_eq!(Civil::date(1970, 1, 1).to_ticks(day)?, 0);
    Ok(())
}

#[test]
fn dates_parse_and_print() -> Result<()> {
    for text in ["-001", "2024-02", "1969-12-31T23", "2024-02-29T12:30:05.250", "12345-01-01"] {
        let (civil, precision) = Civil::parse(text)?;
        let ticks = civil.to_ticks(precision.into())?;
        assert_eq!(Civil::from_ticks(ticks, precision.into()).unwrap().format(precision), text);
    }
    for text in ["", "2023-02-29", "2024-13", "2024-01-01T24", "2024-01-01 0:0:0.", "soon"] {
        assert_eq!(Civil::parse(text).unwrap_err().kind(), ErrorKind::Value, "{text}");
    }
    let late = Civil::parse("2500-01-01")?.0.to_ticks(TimeBase::Nanosecond.into());
    assert_eq!(late.unwrap_err().kind(), ErrorKind::Overflow);
    Ok(())
}

#[test]
fn compiled_functions_trace_on_each_call() -> Result<()> {
    let traces = AtomicUsize::new(0);
    let function = Compiled::new(|x| {
        traces.fetch_add(1, Ordering::Relaxed);
        let sorted = x[0].sorted(-1)?;
        Ok(vec![sorted.searchsorted(&x[0], Side::Left)?, sorted.nth_element(x[1].clone(), -1)?])
    });
    for (n, expected) in [(0, 1), (1, 5)] {
        let results = function.call(&[&array![1, 20, 5], &n.into()])?;
        assert_eq!(results, [array![0i64, 2, 1], expected.into()]);
    }
    function.call(&[&array![1.0], &0.into()])?;
    assert_eq!(traces.into_inner(), 3);

    let branching = Compiled::new(|x| Ok(vec![x[0].any(..)?.item::<bool>()?.into()]));
    assert!(branching.call(&[&array![1]]).unwrap_err().to_string().contains("cannot branch"));
    Ok(())
}

#[test]
fn deep_graphs_need_no_stack() -> Result<()> {
    let work = || {
        let deep = (0..100_000).try_fold(array![0i64, 1].lazy(), |x, _| x + 1)?;
        assert!(graph::explain(&[&deep])?.contains("1563 passes"));
        assert_eq!(deep.compute()?, array![100_000i64, 100_001]);
        Ok(())
    };
    std::thread::Builder::new().stack_size(256 << 10).spawn(work)?.join().unwrap()
}
