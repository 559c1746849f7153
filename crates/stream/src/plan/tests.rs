//! The planner on arrays that exist only on paper. Nothing here reads or computes an element.

use std::cell::RefCell;
use std::sync::Arc;

use nthdim_core::op::{
    FourierOp, Fractions, Func, Norm, Op, OrderOp, OrderStatistic, Output, QuantileMethod,
    ReduceOp, Reduction, Results, RollingOp, SelectOp, WindowOp,
};
use nthdim_core::shape::AxisSet;
use nthdim_core::{Cut, DType, ErrorKind, Region, Result, Span};

use super::{Forecast, Limits, Planner, Runner, SinkResult, Sweep, TilePlan};
use crate::leaf::{Blocks, Elements};
use crate::{Leaf, Plan, TileOp, Value};

/// Twenty years of daily maps, which take 30 GB.
const CUBE: [usize; 3] = [7300, 720, 1440];
const CUBE_BYTES: f64 = 7300.0 * 720.0 * 1440.0 * 4.0;
const GIGABYTE: Limits = Limits { budget: 1_000_000_000, is_shared: false };

/// A compressed float32 array in blocks of these sides.
fn stored(shape: &[usize], block: &[usize]) -> Value {
    let blocks = Blocks {
        cuts: block.iter().map(|&side| Cut::every(side)).collect(),
        element_bytes: 4,
        byte_time: 4.0,
        scratch: 4 * block.iter().product::<usize>(),
        copies: 1,
        ..Blocks::default()
    };
    let leaf = Arc::new(Leaf::new(Some(1), blocks, Elements::Absent));
    TileOp::load(leaf, Output::new(DType::F32, shape.into()))
}

fn maps() -> Value {
    stored(&CUBE, &[4, 720, 1440])
}

fn reduce(reduction: Reduction, x: &Value, axes: AxisSet) -> Value {
    let op = ReduceOp { reduction, skip_nan: false, axes, keepdims: false, dtype: None };
    Value::apply_one(&Op::Reduce(op), &[x]).unwrap()
}

fn median(x: &Value, axes: AxisSet) -> Value {
    let statistic = OrderStatistic::Quantile {
        fractions: Fractions::Median,
        method: QuantileMethod::Linear,
        skip_missing: false,
    };
    let op = OrderOp::Select(SelectOp { statistic, axes, keepdims: false });
    Value::apply_one(&Op::Order(op), &[x]).unwrap()
}

fn forecast(values: &[Value], limits: Limits) -> Result<Forecast> {
    Forecast::new(&Plan::new(values)?, limits, |planner, values| planner.results(values).map(drop))
}

/// A runner that keeps the sweeps that it is given.
#[derive(Default)]
struct Recorder(RefCell<Vec<Sweep>>);

impl Runner for Recorder {
    fn run(&self, sweep: &Sweep, _: usize) -> Result<Vec<Results<SinkResult>>> {
        self.0.borrow_mut().push(sweep.clone());
        let result = |x: &Output| SinkResult { shape: x.shape.clone(), elements: Elements::Absent };
        Ok(sweep.sinks.iter().map(|sink| sink.outputs.iter().map(result).collect()).collect())
    }

    fn number(&self, _: &Leaf) -> Result<Option<i64>> {
        Ok(None)
    }
}

fn sweeps(value: &Value, limits: Limits) -> Vec<Sweep> {
    let recorder = Recorder::default();
    let plan = Plan::new(std::slice::from_ref(value)).unwrap();
    let (planner, values) = Planner::new(&plan, limits, &recorder).unwrap();
    planner.results(&values).unwrap();
    recorder.0.take()
}

#[test]
fn reductions_of_one_array_share_one_read_in_its_own_blocks() {
    let x = maps();
    let squares = Value::map(Func::Multiply, &[&x, &x]).unwrap();
    let time = AxisSet::single(0);
    let both = [reduce(Reduction::Mean, &squares, time), reduce(Reduction::Max, &x, time)];
    let forecast = forecast(&both, GIGABYTE).unwrap();
    assert_eq!((forecast.passes, forecast.spilled), (1, 0));
    assert!((forecast.read / CUBE_BYTES - 1.0).abs() < 0.01, "{forecast}");

    let grid = &sweeps(&both[0], GIGABYTE)[0].grid;
    assert_eq!(grid.cuts[0].side % 4, 0);
    assert_eq!([grid.cuts[1].side, grid.cuts[2].side], [720, 1440]);
}

#[test]
fn lanes_that_cut_across_the_blocks_are_sieved_or_else_spilled_once() {
    let over_time = [median(&maps(), AxisSet::single(0))];
    let sieved = forecast(&over_time, GIGABYTE).unwrap();
    assert!(sieved.spilled == 0 && sieved.read < 2.5 * CUBE_BYTES, "{sieved}");

    let across = forecast(&over_time, Limits { budget: 200_000_000, ..GIGABYTE }).unwrap();
    assert_eq!((across.passes, across.spilled as f64), (2, CUBE_BYTES));

    let series = stored(&CUBE, &[7300, 10, 10]);
    let along = forecast(&[median(&series, AxisSet::single(0))], GIGABYTE).unwrap();
    assert_eq!((along.passes, along.spilled), (1, 0));
}

#[test]
fn a_lane_too_long_for_memory_is_sieved() {
    let sweeps = sweeps(&median(&maps(), AxisSet::all(3)), GIGABYTE);
    assert!(sweeps[0].sinks[0].is_sieve());
    assert_eq!(sweeps.iter().filter(|sweep| sweep.is_pass()).count(), 1);
}

#[test]
fn the_peak_is_within_every_budget() {
    let x = stored(&[2000, 300, 400], &[2, 150, 200]);
    let sort = Op::Order(OrderOp::Sort { axis: None, descending: false, indices: false });
    let sorted = Value::apply_one(&sort, &[&x]).unwrap();
    let anomaly = Value::map(Func::Subtract, &[&x, &median(&x, AxisSet::single(0))]).unwrap();
    let works =
        [reduce(Reduction::Max, &anomaly, AxisSet::all(3)), sorted.between(0, 0, 99).unwrap()];
    for budget in [80 << 20, 200 << 20, 700 << 20] {
        for work in &works {
            let limits = Limits { budget, ..GIGABYTE };
            let forecast = forecast(std::slice::from_ref(work), limits).unwrap();
            assert!(forecast.peak <= budget, "{forecast}");
        }
    }
}

#[test]
fn a_lane_that_cannot_be_cut_is_refused_by_name() {
    let len = 1 << 30;
    let op = FourierOp { axis: 0, len, inverse: false, real: true, norm: Norm::Backward };
    let spectrum = Value::apply_one(&Op::Fourier(op), &[&stored(&[len], &[1 << 20])]).unwrap();
    let error = forecast(&[spectrum], GIGABYTE).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Memory);
    assert!(error.to_string().starts_with("rfft: it needs"), "{error}");
}

#[test]
fn a_halo_is_read_through_the_steps_around_it() {
    let op = RollingOp {
        after: 0,
        axis: 0,
        window: 5,
        min_count: 1,
        q: None,
        method: QuantileMethod::Linear,
    };
    let x = stored(&[100, 8], &[10, 8]);
    let smooth = Value::apply_one(&Op::Window(WindowOp::Rolling(op)), &[&x]).unwrap();
    let plan = Plan::new(&[smooth.between(0, 1, 100).unwrap()]).unwrap();
    let tiles = TilePlan::new(&plan);
    let rows_read = |start: usize, end: usize| {
        let region = Region::whole(&[99, 8]).with(0, Span::between(start, end));
        let sliced = &tiles.needs(plan.results[0], &region).inputs[0];
        let rolling = tiles.pass(plan.results[0].step).inputs[0];
        tiles.needs(rolling, sliced).inputs[0][0]
    };
    assert_eq!(rows_read(49, 59), Span::between(46, 60));
    // At the start there is nothing before, and the kernel needs one whole window.
    assert_eq!(rows_read(0, 1), Span::between(0, 5));
}
