//! Holds every operation to what it declares: the part of its inputs that it reads, and its scratch.
//!
//! The checks share one test, since memory is counted for the whole process.

use std::collections::BTreeSet;
use std::sync::Arc;

use fastrand::Rng;
use nthdim_core::op::access::hull;
use nthdim_core::op::*;
use nthdim_core::shape::AxisSet;
use nthdim_core::{
    DType, Dense, Region, Result, Span, mapped_bytes, parallel, release_spare_memory,
};
use nthdim_cpu::compose::{apply, apply_one, argsort, part, sort};
use nthdim_cpu::{Demand, cast};
use peak_alloc::PeakAlloc;
use serde::Deserialize;
use serde::de::value::{Error, StrDeserializer};

#[global_allocator]
static HEAP: PeakAlloc = PeakAlloc;

/// What a kernel may take whatever the size of its inputs: blocks and tables that fit a core's cache.
const FIXED_SCRATCH: usize = 1 << 20;

struct Case {
    op: Op,
    inputs: Vec<Dense>,
}

fn case(op: Op, inputs: &[&Dense]) -> Case {
    Case { op, inputs: inputs.iter().map(|&x| x.clone()).collect() }
}

/// Whole numbers below `limit`.
fn random(rng: &mut Rng, dtype: DType, shape: &[usize], limit: usize) -> Dense {
    let numbers: Vec<i64> = (0..shape.iter().product()).map(|_| rng.i64(0..limit as i64)).collect();
    cast(&Dense::from_slice(&numbers, shape).unwrap(), dtype).unwrap()
}

/// A user's function that reads one neighbour on either side along the first axis.
struct Smooth;

impl BlockFunction for Smooth {
    fn call(&self, inputs: &[&Dense]) -> Result<Vec<Dense>> {
        let len = inputs[0].shape()[0] as i64;
        let moved = |by: i64| {
            let rows: Vec<i64> = (0..len).map(|row| (row + by).clamp(0, len - 1)).collect();
            nthdim_cpu::compose::take(inputs[0], &Dense::from_slice(&rows, &[rows.len()])?, 0)
        };
        Ok(vec![apply_one(&Op::Map(Func::Maximum), &[&moved(-1)?, &moved(1)?])?])
    }
}

/// A user's function that needs its last axis whole.
struct SortRows;

impl BlockFunction for SortRows {
    fn call(&self, inputs: &[&Dense]) -> Result<Vec<Dense>> {
        Ok(vec![sort(inputs[0], 2, false)?, argsort(inputs[0], 2, false)?])
    }
}

fn user(function: impl BlockFunction + 'static, blockwise: Blockwise, dtypes: &[DType]) -> Op {
    let function = (Arc::new(function) as Arc<dyn BlockFunction>).into();
    Op::User(Arc::new(UserOp { function, blockwise, dtypes: dtypes.into(), temporaries: 4 }))
}

/// The operations on lanes, windows and single elements of a cube.
fn on_lanes(rng: &mut Rng, x: &Dense) -> Vec<Case> {
    let shape = x.shape();
    let dtype = x.dtype();
    let row = random(rng, dtype, &[shape[2]], 100);
    let q = Dense::from_slice(&[0.1, 0.5], &[2]).unwrap();
    let n = Dense::from_slice(&[1i64], &[]).unwrap();
    let blocks = Blockwise::Blocks { halo: [1, 0, 0][..].into(), whole: AxisSet::single(1) };
    let rows =
        Blockwise::Gufunc { input_cores: [1][..].into(), output_cores: vec![shape[2..].into(); 2] };
    let distinct = Distinct { equal_nan: true, positions: true, counts: true };
    let mut cases = vec![
        case(Op::Cast(DType::C128), &[x]),
        case(Op::Map(Func::Add), &[x, &row]),
        case(Op::Order(OrderOp::Unique(distinct)), &[x]),
        case(Op::Order(OrderOp::IsIn { invert: false }), &[x, &row]),
        case(Op::Order(OrderOp::IsIn { invert: false }), &[&row, x]),
        case(user(Smooth, blocks, &[dtype]), &[x]),
        case(user(SortRows, rows, &[dtype, DType::I64]), &[x]),
    ];
    let table = sort(x, 2, false).unwrap();
    let search = Op::Order(OrderOp::Search { side: Side::Left });
    cases.push(case(search.clone(), &[&table, x]));
    cases.push(case(search.clone(), &[&sort(&row, 0, false).unwrap(), x]));
    cases.push(case(search, &[x, &row, &argsort(x, 2, false).unwrap()]));
    for axis in [Some(0), Some(2), None] {
        let axes = axis.map_or(AxisSet::all(3), AxisSet::single);
        let select = |statistic| {
            Op::Order(OrderOp::Select(SelectOp { statistic, axes, keepdims: axis == Some(0) }))
        };
        let method = QuantileMethod::Lower;
        let quantile =
            OrderStatistic::Quantile { fractions: Fractions::Quantile, method, skip_missing: true };
        cases.push(case(select(quantile), &[x, &q]));
        cases.push(case(select(OrderStatistic::Nth { reverse: true }), &[x, &n]));
        let weighted = OrderStatistic::Quantile {
            fractions: Fractions::Quantile,
            method: QuantileMethod::Linear,
            skip_missing: true,
        };
        let weighted = SelectOp { statistic: weighted, axes, keepdims: false };
        cases.push(case(Op::Order(OrderOp::Weighted(weighted)), &[x, x, &q]));
        let mask = random(rng, DType::Bool, shape, 2);
        cases.push(case(Op::Order(OrderOp::Masked(weighted)), &[x, &mask, &q]));
        let robust = |statistic| {
            Op::Order(OrderOp::Robust(RobustOp {
                statistic,
                axes,
                keepdims: false,
                nan_policy: NanPolicy::Omit,
            }))
        };
        cases.push(case(
            robust(RobustStatistic::Clipped { clip: 1.5.into(), readmits: true }),
            &[x],
        ));
        cases.push(case(robust(RobustStatistic::Mode), &[x]));
        if axes.count(shape) < 10 {
            cases.push(case(robust(RobustStatistic::TheilSen), &[x, &mask]));
        }
        let along = axis.unwrap_or(1);
        let labels = random(rng, DType::I16, &[shape[along]], 3);
        let statistics = [
            (GroupStatistic::Select(weighted), &[x, &q, &labels][..]),
            (GroupStatistic::Weighted(weighted), &[x, x, &q, &labels]),
        ];
        for (statistic, inputs) in statistics {
            cases.push(case(
                Op::Group(GroupOp { statistic, axis: along, groups: 3, reach: along % 2 }),
                inputs,
            ));
        }
        for indices in [false, true] {
            cases.push(case(Op::Order(OrderOp::Sort { axis, descending: true, indices }), &[x]));
            cases.push(case(
                Op::Order(OrderOp::Partition { axis, kth: [1][..].into(), indices }),
                &[x],
            ));
        }
        cases.push(case(Op::Order(OrderOp::TopK(TopKOp { axis, k: 2, largest: true })), &[x]));
        cases.push(case(Op::Order(OrderOp::Rank { axis, method: RankMethod::Average }), &[x]));
        for reduction in [Reduction::Sum, Reduction::ArgMax, Reduction::Var(0.0)] {
            let op = ReduceOp { reduction, skip_nan: false, axes, keepdims: false, dtype: None };
            cases.push(case(Op::Reduce(op), &[x]));
        }
        let Some(axis) = axis else { continue };
        cases.push(case(
            Op::Scan(ScanOp { product: false, skip_nan: false, axis, dtype: None }),
            &[x],
        ));
        let transform =
            FourierOp { axis, len: shape[axis], inverse: false, real: false, norm: Norm::Ortho };
        cases.push(case(Op::Fourier(transform), &[x]));
        cases.push(case(Op::Order(OrderOp::LexSort { axis }), &[x, &mask]));
        let points = sort(x, axis, false).unwrap();
        cases.push(case(
            Op::Bin(BinOp::InterpLanes { axis, left: None, right: None }),
            &[x, &points, x],
        ));
        for (window, mode) in [([3, 2, 1], PadMode::Reflect), ([4, 1, 5], PadMode::Wrap)] {
            let footprint = Footprint { shape: window[..].into(), cells: None };
            let op = FilterOp {
                footprint,
                rank: FilterRank::Median,
                outside: Outside::Padding(mode),
                skip_nan: false,
            };
            cases.push(case(Op::Window(WindowOp::Filter(op)), &[x]));
        }
        for window in [3, shape[axis].min(30)] {
            let op = RollingOp {
                axis,
                window,
                after: axis / 2,
                min_count: 1,
                q: None,
                method: QuantileMethod::Linear,
            };
            cases.push(case(Op::Window(WindowOp::Rolling(op)), &[x]));
        }
    }
    cases
}

/// The operations that move the elements of a cube, or count them.
fn moves_and_bins(rng: &mut Rng, x: &Dense) -> Vec<Case> {
    let shape = x.shape();
    let dtype = x.dtype();
    let moved = |op: MoveOp, inputs: &[&Dense]| case(Op::Move(op), inputs);
    let positions = random(rng, DType::I32, &[shape[1] / 2, 3], shape[1]);
    let each = random(rng, DType::I64, shape, shape[1]);
    let flat = random(rng, DType::I64, &[x.size()], 100);
    let widths = vec![[0, 0], [2, 1], [0, 0]];
    let edges = Dense::from_slice(&[0.0, 1.0, 7.0, 90.0], &[4]).unwrap();
    let draw = RandomOp {
        distribution: Distribution::Normal,
        seed: 1,
        draw: 0,
        first_block: 0,
        dtype: DType::F64,
        shape: None,
    };
    vec![
        moved(MoveOp::Copy, &[x]),
        moved(MoveOp::Concat { axis: 1 }, &[x, x]),
        moved(MoveOp::Gather { axis: 1 }, &[x, &positions]),
        moved(MoveOp::Gather { axis: 1 }, &[&random(rng, dtype, &[1, shape[1]], 100), &each]),
        moved(MoveOp::GatherAlong { axis: 1 }, &[x, &each]),
        moved(MoveOp::Compress { axis: 1 }, &[x, &random(rng, DType::Bool, &shape[1..], 2)]),
        moved(MoveOp::Nonzero, &[&random(rng, DType::Bool, shape, 2)]),
        moved(MoveOp::Repeat { axis: 1 }, &[x, &random(rng, DType::I64, &[shape[1]], 3)]),
        moved(MoveOp::Roll { shifts: [0, 2, 0][..].into() }, &[x]),
        moved(MoveOp::Triangle { upper: true, k: 1 }, &[x]),
        moved(MoveOp::Pad { widths: widths.clone(), mode: Some(PadMode::Reflect) }, &[x]),
        moved(MoveOp::Pad { widths, mode: None }, &[x, &random(rng, dtype, &[3, 2], 100)]),
        moved(MoveOp::Ravel { shape: [shape[1]; 2][..].into() }, &[&each, &each]),
        moved(MoveOp::Unravel { shape: [10, 10][..].into() }, &[&flat]),
        case(Op::Bin(BinOp::Count { min_len: 0 }), &[&flat]),
        case(Op::Bin(BinOp::Edges { bins: 9, range: None }), &[x]),
        case(Op::Bin(BinOp::Histogram { equal: false }), &[x, &edges, x]),
        case(Op::Bin(BinOp::Digitize { right: true }), &[x, &edges]),
        case(Op::Bin(BinOp::Interp { left: None, right: None }), &[x, &edges, &edges]),
        case(Op::Random(draw), &[x, x]),
    ]
}

/// Products of a cube, and decompositions of as many elements in a stack of square matrices.
fn linear_algebra(rng: &mut Rng, x: &Dense) -> Vec<Case> {
    let dtype = x.dtype();
    let side = x.shape()[1].min(40);
    let square = random(rng, dtype, &[x.size().min(100_000) / (side * side) + 1, side, side], 2);
    // A heavy diagonal makes them positive definite.
    let diagonal: Vec<f64> =
        (0..side * side).map(|at| f64::from(at % (side + 1) == 0) * 99.0).collect();
    let diagonal = cast(&Dense::from_slice(&diagonal, &[side, side]).unwrap(), dtype).unwrap();
    let square = apply_one(&Op::Map(Func::Add), &[&square, &diagonal]).unwrap();
    let right = random(rng, dtype, &[x.shape()[2], 5], 2);
    let mut cases = vec![
        case(Op::Linalg(LinalgOp::Matmul), &[x, &right]),
        case(Op::Linalg(LinalgOp::Matmul), &[&random(rng, dtype, &[x.shape()[1]], 2), x]),
        case(Op::Linalg(LinalgOp::Solve), &[&square, &diagonal]),
    ];
    use LinalgOp::*;
    let factors = Factors::Full;
    let others = [Cholesky, Inverse, Determinant, LogDeterminant, Qr(factors), Svd(Some(factors))];
    let others = others.into_iter().chain([Eigh { vectors: true }, Eig { vectors: false }]);
    cases.extend(others.map(|op| case(Op::Linalg(op), &[&square])));
    cases
}

/// Every case that is defined for a cube of this dtype and shape.
fn cases(rng: &mut Rng, dtype: DType, shape: &[usize]) -> Vec<Case> {
    let x = random(rng, dtype, shape, 100);
    let mut cases = on_lanes(rng, &x);
    cases.append(&mut moves_and_bins(rng, &x));
    cases.append(&mut linear_algebra(rng, &x));
    cases.retain(|case| {
        case.op.infer(&case.inputs.iter().map(Input::from).collect::<Vec<_>>()).is_ok()
    });
    cases
}

fn numbers(x: &Dense) -> Vec<f64> {
    cast(x, DType::C128).unwrap().cells().to_vec()
}

/// Random regions of each result must come out the same from the declared parts of the inputs alone.
fn check_access(rng: &mut Rng, Case { op, inputs }: &Case) {
    let described: Vec<Input<'_>> = inputs.iter().map(Input::from).collect();
    let wholes = apply(op, &Vec::from_iter(inputs)).unwrap();
    let accesses = op.access(&described, wholes[0].shape());
    for (index, whole) in wholes.iter().enumerate().flat_map(|result| [result; 6]) {
        let span = |&len: &usize| {
            let start = rng.usize(..len);
            Span { start, len, step: rng.usize(1..3) }.clipped(0, rng.usize(start..len) + 1)
        };
        let region: Region = whole.shape().iter().map(span).collect();
        let hull = hull(&accesses, whole.shape(), &region);
        let read =
            |(x, access): (&Dense, &access::InputAccess)| part(x, &access.region(x.shape(), &hull));
        let parts = inputs.iter().zip(&accesses).map(read).collect::<Result<Vec<_>>>().unwrap();
        let tile = &apply(op, &Vec::from_iter(&parts)).unwrap()[index];
        assert_eq!(tile.shape(), &hull.shape()[..], "{op:?}");
        // Which side of a partition an element lands on is fixed, but not its place there.
        if matches!(op, Op::Order(OrderOp::Partition { .. })) {
            continue;
        }
        let found = numbers(&part(tile, &region.within(&hull)).unwrap());
        let expected = numbers(&part(whole, &region).unwrap());
        let is_close = |(a, b): (&f64, &f64)| {
            (a - b).abs() <= 1e-9 * b.abs().max(1.0) || (a.is_nan() && b.is_nan())
        };
        assert!(found.iter().zip(&expected).all(is_close), "{op:?} in {region:?}");
    }
}

/// The scratch that a case takes beyond what it declares, if it does.
fn excess_scratch(Case { op, inputs }: &Case) -> Option<String> {
    let described: Vec<Input<'_>> = inputs.iter().map(Input::from).collect();
    let dtypes: Vec<DType> = inputs.iter().map(Dense::dtype).collect();
    release_spare_memory();
    HEAP.reset_peak_usage();
    let before = HEAP.current_usage() + mapped_bytes();
    let results = apply(op, &Vec::from_iter(inputs)).unwrap();
    // Large buffers that were freed are still mapped, as they are while a sweep runs.
    let peak = HEAP.peak_usage() + mapped_bytes();
    release_spare_memory();
    let taken = peak - (HEAP.current_usage() + mapped_bytes()).max(before);

    let result = Output::new(results[0].dtype(), results[0].shape().into());
    let lane_len = op.access(&described, &result.shape)[0].lane_len(described[0].shape);
    let declared = Demand::of(op, &dtypes).scratch(&described, lane_len, &result);
    // A buffer of a huge page or more is rounded up to whole ones.
    let allowed =
        if declared < 2 << 20 { declared } else { declared + declared / 4 } + FIXED_SCRATCH;
    (taken > allowed)
        .then(|| format!("{op:?} of {described:?} takes {taken} bytes, not {declared}"))
}

/// The names of the variants of an enum, which its derived deserializer lists when it meets another.
fn variants<'a, T: Deserialize<'a>>() -> Vec<String> {
    let refusal = T::deserialize(StrDeserializer::<Error>::new("?")).err().unwrap().to_string();
    refusal.split('`').skip(3).step_by(2).map(String::from).collect()
}

/// A new operation fails this until it has a case above.
fn check_every_operation_has_a_case(cases: &[Case]) {
    let text: Vec<String> = cases.iter().map(|case| format!("{:?}", case.op)).collect();
    let families = [
        ("Order(", variants::<OrderOp>()),
        ("Window(", variants::<WindowOp>()),
        ("Move(", variants::<MoveOp>()),
        ("Bin(", variants::<BinOp>()),
        ("Linalg(", variants::<LinalgOp>()),
        ("", variants::<Op>()),
    ];
    let mut untested = BTreeSet::new();
    for (family, names) in families {
        assert!(!names.is_empty());
        let starts = names.iter().map(|name| format!("{family}{name}"));
        untested.extend(starts.filter(|start| !text.iter().any(|op| op.starts_with(start))));
    }
    assert!(untested.is_empty(), "{untested:?}");
}

#[test]
fn operations_do_what_they_declare() {
    let rng = &mut Rng::with_seed(0);
    let small = cases(rng, DType::F64, &[7, 6, 9]);
    check_every_operation_has_a_case(&small);
    small.iter().for_each(|case| check_access(rng, case));

    let mut excesses = Vec::new();
    for (dtype, shape) in [
        (DType::F32, [100, 60, 100]),
        (DType::I16, [4, 3, 60_000]),
        (DType::F64, [40_000, 3, 4]),
        (DType::F16, [100, 60, 100]),
        (DType::C64, [50, 60, 100]),
    ] {
        let cases = cases(rng, dtype, &shape);
        excesses.extend(parallel::with_threads(1, || {
            Vec::from_iter(cases.iter().filter_map(excess_scratch))
        }));
    }
    assert!(excesses.is_empty(), "{}", excesses.join("\n"));
}
