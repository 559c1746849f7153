use std::sync::atomic::{AtomicUsize, Ordering};

use nthdim_core::Region;
use nthdim_core::op::{Fractions, Op, OrderOp, OrderStatistic, QuantileMethod, SelectOp};
use nthdim_core::shape::AxisSet;
use nthdim_order::Isa;

use super::*;
use crate::compose::{apply_one, part};
use crate::order::elements;

const LEN: usize = 1500;
const LANES: usize = 37;
const SLAB_ROWS: usize = 4;

struct InMemory {
    x: Dense,
    reads: AtomicUsize,
}

impl Slabs for InMemory {
    fn count(&self) -> usize {
        LEN / SLAB_ROWS
    }

    fn read(&self, index: usize) -> Result<Dense> {
        self.reads.fetch_add(1, Ordering::Relaxed);
        let rows = nthdim_core::Span::between(index * SLAB_ROWS, (index + 1) * SLAB_ROWS);
        part(&self.x, &Region::whole(self.x.shape()).with(0, rows))
    }

    fn is_parallel(&self) -> bool {
        true
    }

    fn advance(&self, _: f64) {}
}

/// Lanes with noise, trends, seasons, ties, gaps and extremes.
fn lanes(dtype: DType) -> Dense {
    let mut random = fastrand::Rng::with_seed(1);
    let value = |index: usize| {
        let time = (index / LANES) as f64;
        let noise = random.f64();
        match index % LANES % 10 {
            0 => 200.0 * noise - 100.0,
            1 => time / 12.0,
            2 => 50.0 * (time / 58.0).sin() + noise,
            3 => (noise - 0.7).max(0.0) * 400.0,
            4 => (noise * 3.0).floor(),
            5 if noise < 0.9 => f64::NAN,
            6 => [f64::NEG_INFINITY, -0.0, 0.0, f64::INFINITY][random.usize(..4)],
            7 => f64::NAN,
            8 => 7.0,
            _ => (30.0 * noise - 25.0).exp(),
        }
    };
    let values: Vec<f64> = (0..LEN * LANES).map(value).collect();
    crate::cast(&Dense::from_slice(&values, &[LEN, LANES]).unwrap(), dtype).unwrap()
}

/// Checks a sieve against the selection in memory, and returns how often it read the rows.
fn reads(
    dtype: DType,
    statistic: OrderStatistic,
    argument: &Dense,
    design: impl Fn(&Ranking) -> SieveDesign,
) -> f64 {
    let slabs = InMemory { x: lanes(dtype), reads: AtomicUsize::new(0) };
    let op = SelectOp { statistic, axes: AxisSet::single(0), keepdims: false };
    let right = apply_one(&Op::Order(OrderOp::Select(op)), &[&slabs.x, argument]).unwrap();
    let ranking = Ranking::new(statistic, Some(argument), LEN).unwrap();
    let output = Output::new(right.dtype(), right.shape().into());
    let found = sieve_lanes(&design(&ranking), &ranking, dtype, &slabs, &output).unwrap();
    let bytes = |x: &Dense| x.cells::<u8>()[..output.bytes()].to_vec();
    assert_eq!(bytes(&found), bytes(&right), "{dtype} {:?}", elements::<u8>(argument));
    slabs.reads.load(Ordering::Relaxed) as f64 / slabs.count() as f64
}

fn quantiles(skip_missing: bool) -> OrderStatistic {
    let method = QuantileMethod::Linear;
    OrderStatistic::Quantile { fractions: Fractions::Quantile, method, skip_missing }
}

fn with_room(dtype: DType, each: usize) -> impl Fn(&Ranking) -> SieveDesign {
    move |ranking| SieveDesign::new(ranking, dtype, LANES, SLAB_ROWS, each * LANES).unwrap()
}

#[test]
fn little_room_takes_two_passes_and_much_room_one() {
    let q = Dense::from_slice(&[0.05, 0.5, 0.95], &[3]).unwrap();
    for isa in Isa::available() {
        isa.force();
        for dtype in [DType::I8, DType::F16, DType::F32, DType::F64] {
            let design = |each: usize| with_room(dtype, 400 + each * dtype.size());
            assert!(reads(dtype, quantiles(true), &q, design(120)) < 2.3);
            assert_eq!(reads(dtype, quantiles(true), &q, design(900)), 1.0);
        }
    }
}

#[test]
fn ranks_that_escape_are_found_in_a_few_more_passes() {
    let q = Dense::from_slice(&[0.0, 0.3, 0.7, 1.0], &[4]).unwrap();
    let n = Dense::from_slice(&[120i64], &[]).unwrap();
    let asked = [
        (quantiles(true), &q),
        (quantiles(false), &q),
        (OrderStatistic::Nth { reverse: true }, &n),
    ];
    for (statistic, argument) in asked {
        for dtype in [DType::U8, DType::F32, DType::I64] {
            let cramped = |ranking: &Ranking| {
                let design = with_room(dtype, 1 << 16)(ranking);
                let pool = 16 * argument.size() * dtype.size();
                SieveDesign { room: design.state + design.least_batch + pool, ..design }
            };
            let reads = reads(dtype, statistic, argument, cramped);
            assert!((2.0..=8.0).contains(&reads), "{dtype}: {reads}");
        }
    }
}
