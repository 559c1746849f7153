//! Which axes of an operation can be cut, because each part of its result depends only on the
//! matching part of its inputs.

use nthdim_core::op::{BinOp, LinalgOp, MoveOp, Op, OrderOp};
use nthdim_core::shape::{self, AxisSet};
use smallvec::SmallVec;

use crate::{Region, Span};

/// For each axis of an input, the axis of the result that it runs along with; `None` if all of it is
/// needed for any part of the result.
pub type Follows = SmallVec<[Option<usize>; 4]>;

/// The region of an input of this shape that goes with a region of the result.
pub fn following(follows: &[Option<usize>], shape: &[usize], region: &Region) -> Region {
    let span =
        |(axis, &len): (&Option<usize>, _)| axis.map_or(Span::between(0, len), |a| region[a]);
    follows.iter().zip(shape).map(span).collect()
}

/// An input that broadcasts to the axes of `result` that end at `end`.
pub fn broadcast(input: &[usize], result: &[usize], end: usize) -> Follows {
    let axes = end - input.len()..end;
    axes.zip(input).map(|(axis, &len)| (len == result[axis]).then_some(axis)).collect()
}

/// An input whose last `own` axes are needed whole, and whose others broadcast to those before `end`.
fn stacked(input: &[usize], own: usize, result: &[usize], end: usize) -> Follows {
    let mut follows = broadcast(&input[..input.len() - own], result, end);
    follows.resize(input.len(), None);
    follows
}

/// An input that loses the `reduced` axes, after `leading` new ones.
pub fn reduced(rank: usize, reduced: AxisSet, keepdims: bool, leading: usize) -> Follows {
    let place = |axis| (0..axis).filter(|&other| keepdims || !reduced.contains(other)).count();
    (0..rank).map(|axis| (!reduced.contains(axis)).then(|| leading + place(axis))).collect()
}

/// The axes that a selection reduces, and whether it keeps them.
pub fn selected_axes(op: &OrderOp, rank: usize) -> Option<(AxisSet, bool)> {
    let (axes, keepdims) = match op {
        OrderOp::Nth { axis, keepdims, .. } => (axis.as_ref().map(std::slice::from_ref), keepdims),
        OrderOp::Quantile { axes, keepdims, .. } => (axes.as_deref(), keepdims),
        _ => return None,
    };
    Some((AxisSet::new(axes, rank).ok()?, *keepdims))
}

/// How each input of `op` follows a result of this shape. Inputs that are left out are needed whole.
pub fn follows(op: &Op, inputs: &[&[usize]], result: &[usize]) -> SmallVec<[Follows; 2]> {
    let (x, rank) = (inputs.first().copied().unwrap_or_default(), result.len());
    let first = |follows: Follows| SmallVec::from_iter([follows]);
    let elementwise =
        |count: usize| inputs[..count].iter().map(|x| broadcast(x, result, rank)).collect();
    let except = |is_whole: &dyn Fn(usize) -> bool| {
        first((0..x.len()).map(|axis| (!is_whole(axis)).then_some(axis)).collect())
    };
    let along = |axis: Option<isize>| {
        let axis = axis.and_then(|axis| shape::position(axis, x.len()));
        except(&|other| axis.is_none_or(|axis| axis == other))
    };
    match op {
        Op::Cast(_) | Op::Map(_) => elementwise(inputs.len()),
        Op::Reduce(op) => first(reduced(x.len(), op.axes, op.keepdims, 0)),
        Op::Scan(op) => except(&|axis| axis == op.axis),
        Op::Fourier(op) => except(&|axis| axis == op.axis),
        Op::Bin(BinOp::Digitize { .. } | BinOp::Interp { .. }) => elementwise(1),
        Op::Bin(_) | Op::Random(_) => SmallVec::new(),
        Op::Linalg(LinalgOp::Matmul) => product(x, inputs[1], result),
        Op::Linalg(_) => {
            let end = inputs.iter().map(|x| x.len() - 2).max().unwrap_or(0);
            inputs.iter().map(|x| stacked(x, 2, result, end)).collect()
        }
        Op::Move(op) => match *op {
            MoveOp::Copy | MoveOp::Ravel { .. } | MoveOp::Unravel { .. } => {
                elementwise(inputs.len())
            }
            MoveOp::Gather { axis } => gather(axis, inputs, result),
            MoveOp::GatherAlong { axis } => {
                let mut both: SmallVec<[Follows; 2]> = elementwise(2);
                both[0][axis] = None;
                both
            }
            MoveOp::Roll { ref shifts } => except(&|axis| shifts[axis] != 0),
            MoveOp::Triangle { .. } => except(&|axis| axis + 2 >= rank),
            MoveOp::Pad { ref widths, .. } => except(&|axis| widths[axis] != [0, 0]),
            MoveOp::Concat { .. }
            | MoveOp::Compress { .. }
            | MoveOp::Nonzero
            | MoveOp::Repeat { .. } => SmallVec::new(),
        },
        Op::Order(op) => match *op {
            OrderOp::Sort { axis, .. }
            | OrderOp::Partition { axis, .. }
            | OrderOp::TopK { axis, .. }
            | OrderOp::Rank { axis, .. } => along(axis),
            OrderOp::Rolling { .. } | OrderOp::IsIn { .. } => elementwise(1),
            OrderOp::Nth { .. } | OrderOp::Quantile { .. } => {
                let leading = inputs.get(1).map_or(0, |q| q.len());
                let follows = |(axes, keepdims)| reduced(x.len(), axes, keepdims, leading);
                selected_axes(op, x.len()).map(follows).into_iter().collect()
            }
            OrderOp::Search { .. } => {
                let end = if inputs[1].is_empty() { rank } else { rank - 1 };
                let table = stacked(x, 1, result, end);
                let all = [table.clone(), broadcast(inputs[1], result, rank), table];
                all.into_iter().take(inputs.len()).collect()
            }
            OrderOp::Unique(_) => SmallVec::new(),
        },
    }
}

fn product(a: &[usize], b: &[usize], result: &[usize]) -> SmallVec<[Follows; 2]> {
    let (has_rows, has_columns) = (a.len() > 1, b.len() > 1);
    let end = result.len() - usize::from(has_rows) - usize::from(has_columns);
    let mut both = [a, b].map(|x| stacked(x, x.len().min(2), result, end));
    if has_rows {
        both[0][a.len() - 2] = Some(end);
    }
    if has_columns {
        both[1][b.len() - 1] = Some(result.len() - 1);
    }
    both.into()
}

fn gather(axis: usize, inputs: &[&[usize]], result: &[usize]) -> SmallVec<[Follows; 2]> {
    let (rank, after) = (inputs[0].len(), axis + inputs.len() - 1);
    let end = result.len() - (rank - after);
    let source = (0..rank).map(|own| match own {
        _ if own < axis => Some(own),
        _ => own.checked_sub(after).map(|beyond| end + beyond),
    });
    let indices = inputs[1..].iter().map(|x| broadcast(x, result, end));
    [source.collect()].into_iter().chain(indices).collect()
}
