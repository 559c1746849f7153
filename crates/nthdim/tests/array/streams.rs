//! Stored arrays under a memory budget.

use nthdim::random::Generator;
use nthdim::store::Settings;
use nthdim::{Array, ErrorKind, Options, Result, graph, s};

fn cube() -> Result<(Array, Array)> {
    let values = Generator::new(1).normal(0.0, 1.0, &[200, 30, 40])?;
    let maps = Settings { chunks: Some(vec![4, 30, 40]), ..Settings::default() };
    Ok((values.save_in_memory(&maps)?, values))
}

#[test]
fn order_statistics_equal_those_in_memory() -> Result<()> {
    let (stored, values) = cube()?;
    let work = |x: &Array| Ok([x.median(0)?, x.quantile([0.1, 0.7], ..)?, x.argsort(..)?]);
    let streamed: Result<[Array; 3]> = Options::default().memory(200_000)?.scope(|| work(&stored));
    for (streamed, right) in streamed?.iter().zip(work(&values)?) {
        assert!(graph::explain(&[streamed])?.contains("tiles"));
        assert_eq!(streamed.compute()?, right);
    }
    Ok(())
}

#[test]
fn only_a_persisted_result_survives_an_edit() -> Result<()> {
    let (mut stored, values) = cube()?;
    let doubled = (&stored * 2.0)?;
    let kept = graph::persist(&[&doubled])?;
    stored.assign(s![0], &0.0.into())?;
    assert_eq!(doubled.compute().map_err(|error| error.kind()).err(), Some(ErrorKind::Value));
    assert_eq!(kept[0], (&values * 2.0)?);
    Ok(())
}
