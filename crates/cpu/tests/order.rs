//! Holds the order kernels of every instruction set that this machine can run to a naive reference.

use std::cmp::Ordering;
use std::sync::{Mutex, PoisonError};

use fastrand::Rng;
use nthdim_core::op::{
    Distinct, Input, Op, OrderOp, OrderStatistic, QuantileMethod, RollingOp, SelectOp, Side,
    TopKOp, WindowOp,
};
use nthdim_core::shape::AxisSet;
use nthdim_core::{DType, Dense, Layout, TimeBase, f16};
use nthdim_order::Isa;

const DTYPES: [DType; 9] = [
    DType::U8,
    DType::I8,
    DType::U16,
    DType::F16,
    DType::I32,
    DType::F32,
    DType::U64,
    DType::F64,
    DType::Timedelta(nthdim_core::TimeUnit { base: TimeBase::Second, multiple: 1 }),
];

/// An element: its bits, and its value unless it is missing. Only one half of a value is ever used.
#[derive(Clone, Copy, Debug)]
struct Item {
    bits: u64,
    value: Option<(i128, f64)>,
}

impl Item {
    fn new(dtype: DType, bits: u64) -> Self {
        let float = |value: f64| (!value.is_nan()).then_some((0, value));
        let unused = 64 - 8 * dtype.size();
        let value = match dtype {
            DType::F16 => float(f16::from_bits(bits as u16).into()),
            DType::F32 => float(f32::from_bits(bits as u32).into()),
            DType::F64 => float(f64::from_bits(bits)),
            DType::U8 | DType::U16 | DType::U64 => Some((bits.into(), 0.0)),
            DType::Timedelta(_) if bits == 1 << 63 => None,
            _ => Some((((bits << unused) as i64 >> unused).into(), 0.0)),
        };
        Self { bits, value }
    }

    fn compare(&self, other: &Self, descending: bool) -> Ordering {
        match (self.value, other.value) {
            (Some(a), Some(b)) if descending => b.partial_cmp(&a).unwrap(),
            (Some(a), Some(b)) => a.partial_cmp(&b).unwrap(),
            (a, b) => a.is_none().cmp(&b.is_none()),
        }
    }
}

/// Random bits, or a few that repeat, with both zeros and the extremes among them.
fn random_items(rng: &mut Rng, dtype: DType, len: usize) -> Vec<Item> {
    let all = u64::MAX >> (64 - 8 * dtype.size());
    let few = [0, all / 2 + 1, all / 2, all, rng.u64(..) & all, 1];
    let odds = [0, 5, 90, 100][rng.usize(..4)];
    let mut bits = || if rng.u8(..100) < odds { few[rng.usize(..6)] } else { rng.u64(..) & all };
    (0..len).map(|_| Item::new(dtype, bits())).collect()
}

fn dense(dtype: DType, items: &[Item], shape: &[usize]) -> Dense {
    let mut dense = Dense::empty(dtype, shape).unwrap();
    for (cell, item) in dense.cells_mut::<u8>().unwrap().chunks_mut(dtype.size()).zip(items) {
        cell.copy_from_slice(&item.bits.to_le_bytes()[..dtype.size()]);
    }
    dense
}

fn items(dense: &Dense) -> Vec<Item> {
    let cells = dense.cells::<u8>().chunks(dense.dtype().size());
    let bits =
        cells.map(|cell| cell.iter().rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte)));
    bits.map(|bits| Item::new(dense.dtype(), bits)).collect()
}

fn bits(items: &[Item]) -> Vec<u64> {
    items.iter().map(|item| item.bits).collect()
}

fn values(items: &[Item]) -> Vec<Option<(i128, f64)>> {
    items.iter().map(|item| item.value).collect()
}

fn stable_order(items: &[Item], descending: bool) -> Vec<u64> {
    let mut order: Vec<_> = (0..items.len() as u64).collect();
    order.sort_by(|&a, &b| items[a as usize].compare(&items[b as usize], descending));
    order
}

fn sorted(items: &[Item], descending: bool) -> Vec<Item> {
    stable_order(items, descending).iter().map(|&position| items[position as usize]).collect()
}

/// Calls `check` with the last result of `op` on each instruction set.
fn on_each_isa(op: OrderOp, inputs: &[&Dense], check: impl Fn(&[Item]) -> bool) {
    run_on_each_isa(&Op::Order(op), inputs, check);
}

fn run_on_each_isa(op: &Op, inputs: &[&Dense], check: impl Fn(&[Item]) -> bool) {
    static CHOICE_OF_ISA: Mutex<()> = Mutex::new(());
    let outputs = op.infer(&inputs.iter().map(|&input| input.into()).collect::<Vec<Input<'_>>>());
    for isa in Isa::available() {
        let result = {
            let _held = CHOICE_OF_ISA.lock().unwrap_or_else(PoisonError::into_inner);
            isa.force();
            nthdim_cpu::run(op, inputs, outputs.as_ref().unwrap()).unwrap().pop().unwrap()
        };
        assert!(check(&items(&result)), "{op:?} of {inputs:?} on {isa:?}");
    }
}

/// Checks every operation on `count` lanes of `len`, which lie in memory as rows or as columns.
fn check_lanes(rng: &mut Rng, dtype: DType, count: usize, len: usize) {
    let (axis, descending) = (Some(1), rng.bool());
    let cells = random_items(rng, dtype, count * len);
    let strides = if rng.bool() { [len as isize, 1] } else { [1, count as isize] };
    let x = dense(dtype, &cells, &[count * len]);
    let x = x.with_layout(Layout::new(&[count, len], &strides, 0).unwrap()).unwrap();
    let rows: Vec<_> = x.layout().offsets().map(|position| cells[position]).collect();
    let order: Vec<_> = rows.chunks(len).flat_map(|row| stable_order(row, descending)).collect();
    let ordered: Vec<_> =
        (0..).zip(&order).map(|(i, &at)| rows[i / len * len + at as usize]).collect();

    let sort = |indices| OrderOp::Sort { axis, descending, indices };
    on_each_isa(sort(false), &[&x], |result| bits(result) == bits(&ordered));
    on_each_isa(sort(true), &[&x], |result| bits(result) == order);

    let n = rng.usize(..len);
    let nth: Vec<_> = ordered.chunks(len).map(|row| row[n].value).collect();
    let statistic = OrderStatistic::Nth { reverse: descending };
    let op = OrderOp::Select(SelectOp { statistic, axes: AxisSet::single(1), keepdims: false });
    on_each_isa(op, &[&x, &Dense::from_slice(&[n as i64], &[]).unwrap()], |result| {
        values(result) == nth
    });

    let k = rng.usize(1..=len.min(40));
    let first: Vec<_> = order.chunks(len).flat_map(|row| row[..k].to_vec()).collect();
    on_each_isa(OrderOp::TopK(TopKOp { axis, k, largest: descending }), &[&x], |result| {
        bits(result) == first
    });

    let op = OrderOp::Partition { axis, kth: [n as isize][..].into(), indices: false };
    let checksum = |row: &[Item]| row.iter().fold(0u64, |sum, item| sum.wrapping_add(item.bits));
    on_each_isa(op, &[&x], |result| {
        result.chunks(len).zip(rows.chunks(len)).all(|(parted, row)| {
            parted[..n].iter().all(|item| item.compare(&parted[n], false).is_le())
                && parted[n..].iter().all(|item| item.compare(&parted[n], false).is_ge())
                && checksum(parted) == checksum(row)
        })
    });
}

#[test]
fn short_lanes() {
    let mut rng = Rng::with_seed(1);
    for dtype in DTYPES {
        for most in [4, 9, 17, 40, 70, 140, 300, 1030] {
            let (count, len) = (rng.usize(2..70), rng.usize(most / 2..=most));
            check_lanes(&mut rng, dtype, count, len);
        }
    }
}

#[test]
fn one_lane_of_every_small_length() {
    let mut rng = Rng::with_seed(2);
    for dtype in DTYPES {
        (1..270).for_each(|len| check_lanes(&mut rng, dtype, 1, len));
    }
}

#[test]
fn long_lanes() {
    let mut rng = Rng::with_seed(3);
    for dtype in DTYPES {
        for (count, least) in [(3, 4000), (2, 50_000), (1, 132_000)] {
            let len = least + rng.usize(..100);
            check_lanes(&mut rng, dtype, count, len);
        }
    }
}

#[test]
fn search_and_sets() {
    let mut rng = Rng::with_seed(4);
    for dtype in DTYPES {
        for (len, count) in
            [(1, 200), (20, 17), (70, 300), (1500, 4000), (9000, 700), (30_000, 130)]
        {
            let table = sorted(&random_items(&mut rng, dtype, len), false);
            let mut sought = random_items(&mut rng, dtype, count);
            sought.extend(table.iter().step_by(len / 50 + 1));
            if rng.bool() {
                sought = sorted(&sought, rng.bool());
            }
            let (x, y) = (dense(dtype, &table, &[len]), dense(dtype, &sought, &[sought.len()]));
            let places = |passes: fn(Ordering) -> bool| -> Vec<_> {
                let place =
                    |value| table.partition_point(|item| passes(item.compare(value, false)));
                sought.iter().map(|value| place(value) as u64).collect()
            };
            let (left, right) = (places(Ordering::is_lt), places(Ordering::is_le));
            on_each_isa(OrderOp::Search { side: Side::Left }, &[&x, &y], |found| {
                bits(found) == left
            });
            on_each_isa(OrderOp::Search { side: Side::Right }, &[&x, &y], |found| {
                bits(found) == right
            });

            let is_in = |i: usize| u64::from(left[i] < right[i] && sought[i].value.is_some());
            let members: Vec<_> = (0..sought.len()).map(is_in).collect();
            on_each_isa(OrderOp::IsIn { invert: false }, &[&y, &x], |found| bits(found) == members);
            let mut distinct = table.clone();
            distinct.dedup_by(|a, b| a.value.is_some() && a.value == b.value);
            on_each_isa(OrderOp::Unique(Distinct::default()), &[&x], |found| {
                bits(found) == bits(&distinct)
            });
        }
    }
}

#[test]
fn rolling_windows() {
    let mut rng = Rng::with_seed(5);
    for dtype in [DType::F16, DType::F32, DType::F64] {
        for window in [1, 2, 7, 30, 65] {
            let lane = random_items(&mut rng, dtype, 400);
            let lower_median = |end: usize| {
                let mut present =
                    values(&sorted(&lane[(end + 1).saturating_sub(window)..=end], false));
                present.retain(Option::is_some);
                *present.get(present.len().saturating_sub(1) / 2)?
            };
            let expected: Vec<_> = (0..lane.len()).map(lower_median).collect();
            let (q, method) = (Some(0.5), QuantileMethod::Lower);
            let op = RollingOp { after: 0, axis: 0, window, min_count: 1, q, method };
            run_on_each_isa(
                &Op::Window(WindowOp::Rolling(op)),
                &[&dense(dtype, &lane, &[400])],
                |result| values(result) == expected,
            );
        }
    }
}
