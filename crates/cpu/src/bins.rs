//! Histograms, bin numbers and interpolation.

use std::borrow::Cow;

use bytemuck::cast_slice;
use nthdim_core::op::{BinOp, Func, Op, Output, ReduceOp, Reduction, Side};
use nthdim_core::shape::AxisSet;
use nthdim_core::{
    Cut, Cuts, DType, Dense, Grid, Kind, Layout, Region, Result, Shape, bail, parallel,
};
use nthdim_kernels::bins::{equal_bins, interpolate};

use crate::compose::{apply_one, part, search};
use crate::fused::{self, small, tally};

/// The elements in one task of a plain loop.
const TASK: usize = 1 << 15;
/// A histogram over uneven bins takes up to 17 bytes for each element that it places, so it goes
/// through its input in pieces of this many, which stay in the second-level cache.
const PIECE: usize = 1 << 15;
/// The most runs of pieces that are summed side by side. Their number depends on the sizes alone, so
/// that a sum of weights does not depend on the threads.
const MOST_RUNS: usize = 32;

pub(crate) fn run(op: &BinOp, inputs: &[&Dense], output: &Output) -> Result<Dense> {
    let x = inputs[0];
    match *op {
        BinOp::Count { min_len } => count(x, inputs.get(1).copied(), min_len),
        BinOp::Edges { bins, range } => edges(x, bins, range, output.dtype),
        BinOp::Histogram { equal } => histogram(x, inputs[1], inputs.get(2).copied(), equal),
        BinOp::Digitize { right } => digitize(x, inputs[1], right),
        BinOp::Interp { left, right } => interp([x, inputs[1], inputs[2]], [left, right]),
        BinOp::InterpLanes { axis, left, right } => {
            let mut result = Dense::empty(output.dtype, &output.shape)?;
            if result.size() > 0 {
                crate::order::interp_lanes(
                    [x, inputs[1], inputs[2]],
                    axis,
                    [left, right],
                    &mut result,
                )?;
            }
            Ok(result)
        }
    }
}

fn floats(x: &Dense) -> Result<Cow<'_, Dense>> {
    if x.dtype() == DType::F64 && x.layout().is_contiguous() {
        return Ok(Cow::Borrowed(x));
    }
    small::cast(x, DType::F64).map_or_else(|| fused::cast(x, DType::F64), Ok).map(Cow::Owned)
}

fn elements(floats: &Dense) -> &[f64] {
    floats.contiguous_cells().unwrap_or_default()
}

/// A reduction of all of `x`, as a float.
fn reduce(x: &Dense, reduction: Reduction) -> Result<f64> {
    let axes = AxisSet::new(None, x.shape().len())?;
    let op =
        Op::Reduce(ReduceOp { reduction, skip_nan: false, axes, keepdims: false, dtype: None });
    let result = small::reduce(x, reduction, false).map_or_else(|| apply_one(&op, &[x]), Ok)?;
    Ok(elements(&*floats(&result)?)[0])
}

/// Whether `holds` is true of each element of a 1-D array and the next.
fn is_ordered(x: &Dense, holds: Func) -> Result<bool> {
    let Some(pairs @ 1..) = x.size().checked_sub(1) else { return Ok(true) };
    let from = |start| x.with_layout(x.layout().window(&[start], &[pairs])?);
    let earlier = from(0)?;
    let later = from(1)?;
    let general = || apply_one(&Op::Map(holds), &[&earlier, &later]);
    let each = small::map(holds, [&earlier, &later]).map_or_else(general, Ok)?;
    Ok(!each.cells::<u8>().contains(&0))
}

fn count(x: &Dense, weights: Option<&Dense>, min_len: usize) -> Result<Dense> {
    // A tiny input is counted directly, because setting up the general loop would take longer.
    if let (DType::I64, ..=256, None) = (x.dtype(), x.size().max(min_len), weights)
        && let Some(numbers) = x.contiguous_cells::<u64>()
        && let Some(&largest @ ..4096) = numbers.iter().max()
    {
        let mut counts = Dense::zeros(DType::I64, &[min_len.max(largest as usize + 1)])?;
        let cells = counts.cells_mut::<i64>()?;
        numbers.iter().for_each(|&number| cells[number.min(largest) as usize] += 1);
        return Ok(counts);
    }
    let mut len = min_len;
    if x.size() > 0 {
        if x.dtype().kind() == Kind::Signed && reduce(x, Reduction::Min)? < 0.0 {
            bail!(Value, "the numbers must not be negative");
        }
        len = len.max((reduce(x, Reduction::Max)? + 1.0) as usize);
    }
    tally((x, DType::I64), weights, len, &|block, bins| bins.copy_from_slice(cast_slice(block)))
}

fn edges(x: &Dense, bins: usize, range: Option<[f64; 2]>, dtype: DType) -> Result<Dense> {
    let [low, high] = match range {
        Some(range) => range,
        None if x.size() == 0 => [0.0, 1.0],
        None => [reduce(x, Reduction::Min)?, reduce(x, Reduction::Max)?],
    };
    if !(low.is_finite() && high.is_finite() && low <= high) {
        bail!(Value, "the range from {low} to {high} is not finite and in order");
    }
    // As in NumPy, a range found among float32 values is divided in float32.
    let round = |value: f64| {
        if range.is_none() && x.size() > 0 && dtype == DType::F32 {
            f64::from(value as f32)
        } else {
            value
        }
    };
    let [low, high] = if low == high { [low - 0.5, high + 0.5].map(round) } else { [low, high] };
    let step = round(round(high - low) / bins as f64);
    let mut edges = Dense::empty(DType::F64, &[bins.saturating_add(1)])?;
    for (i, edge) in edges.cells_mut::<f64>()?.iter_mut().enumerate() {
        *edge = if i == bins { high } else { round(round(i as f64 * step) + low) };
    }
    let edges = if dtype == DType::F64 { edges } else { fused::cast(&edges, dtype)? };
    if !is_ordered(&edges, Func::Less)? {
        bail!(Value, "{dtype} cannot tell {bins} bins apart between {low} and {high}");
    }
    Ok(edges)
}

fn histogram(x: &Dense, edges: &Dense, weights: Option<&Dense>, equal: bool) -> Result<Dense> {
    let len = edges.size() - 1;
    if equal {
        let edges = floats(edges)?;
        let find =
            |block: &[u8], bins: &mut [u64]| equal_bins(elements(&edges), cast_slice(block), bins);
        return tally((x, DType::F64), weights, len, &find);
    }
    if !is_ordered(edges, Func::LessEqual)? {
        bail!(Value, "the edges of the bins must not decrease");
    }
    let lower = edges.with_layout(edges.layout().window(&[0], &[len])?)?;
    let last = edges.with_layout(edges.layout().window(&[len], &[1])?.select_axes([])?)?;
    // Each piece has a table of its own, so it must be large beside that.
    let pieces = pieces(x, PIECE.max(len.saturating_mul(8)));
    // An empty array still gives a table.
    let count = pieces.count().max(1);
    let tally_piece = |nth: usize| {
        if nth > 0 {
            parallel::check_interrupt()?;
        }
        let piece = if count == 1 { Region::whole(x.shape()) } else { pieces.tile(nth) };
        let x = part(x, &piece)?;
        let weights = weights.map(|weights| part(weights, &piece)).transpose()?;
        // Place 0 is before the first bin. Values beyond the last are sent there too.
        let mut places = search(&lower, &x, Side::Right)?;
        fused::update(
            Func::Multiply,
            &mut places,
            &apply_one(&Op::Map(Func::LessEqual), &[&x, &last])?,
        )?;
        tally((&places, DType::I64), weights.as_ref(), len, &|block, bins| {
            let places = cast_slice::<_, u64>(block);
            bins.iter_mut().zip(places).for_each(|(bin, place)| *bin = place.wrapping_sub(1));
        })
    };
    let runs = if len > PIECE { 1 } else { count.min(MOST_RUNS) };
    let totals = parallel::map(0..runs, |run| {
        let run = run * count / runs..(run + 1) * count / runs;
        sum(run.map(&tally_piece))
    })?;
    sum(totals.into_iter().map(Ok))
}

/// The sum of one or more tables.
fn sum(mut tables: impl Iterator<Item = Result<Dense>>) -> Result<Dense> {
    let first = tables.next().expect("there is at least one table")?;
    tables.try_fold(first, |mut total, table| {
        fused::update(Func::Add, &mut total, &table?).map(|()| total)
    })
}

/// A grid of pieces of at most `elements` each that cover `x`, each as compact in its memory as can be.
fn pieces(x: &Dense, mut elements: usize) -> Grid {
    let mut cuts: Cuts = x.shape().iter().map(|&len| Cut::every(len)).collect();
    let mut axes: Shape = (0..cuts.len()).collect();
    axes.sort_by_key(|&axis| x.layout().strides()[axis].unsigned_abs());
    for axis in axes {
        cuts[axis].side = cuts[axis].side.min(elements);
        elements /= cuts[axis].side;
    }
    Grid { shape: x.shape().into(), cuts }
}

fn digitize(x: &Dense, edges: &Dense, right: bool) -> Result<Dense> {
    let side = if right { Side::Left } else { Side::Right };
    if is_ordered(edges, Func::LessEqual)? {
        return search(edges, x, side);
    } else if !is_ordered(edges, Func::GreaterEqual)? {
        bail!(Value, "the edges of the bins must all rise or all fall");
    }
    let layout = edges.layout();
    let len = edges.size();
    let reversed = Layout::new(&[len], &[-layout.strides()[0]], layout.position(&[len - 1])?)?;
    let mut places = search(&edges.with_layout(reversed)?, x, side)?;
    parallel::for_each(places.cells_mut::<i64>()?.chunks_mut(TASK), |places| {
        places.iter_mut().for_each(|place| *place = len as i64 - *place);
        Ok(())
    })?;
    Ok(places)
}

fn interp([x, xp, fp]: [&Dense; 3], [left, right]: [Option<f64>; 2]) -> Result<Dense> {
    let x = floats(x)?;
    let xp = floats(xp)?;
    let fp = floats(fp)?;
    let places = search(&xp, &x, Side::Right)?;
    let xs = elements(&x);
    let xp = elements(&xp);
    let fp = elements(&fp);
    let beyond = [left.unwrap_or(fp[0]), right.unwrap_or(fp[fp.len() - 1])];
    let mut out = Dense::empty(DType::F64, x.shape())?;
    let parts =
        out.cells_mut()?.chunks_mut(TASK).zip(xs.chunks(TASK).zip(places.cells().chunks(TASK)));
    parallel::for_each(parts, |(out, (xs, places))| {
        interpolate(xp, fp, beyond, xs, places, out);
        Ok(())
    })?;
    Ok(out)
}
