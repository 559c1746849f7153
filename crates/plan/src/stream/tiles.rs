//! What it takes to compute a region of any step of a plan.

use nthdim_core::index::Pick;
use nthdim_core::op::{MoveOp, Op, OrderOp, RandomOp};
use nthdim_core::{Rearrange, shape};
use smallvec::{SmallVec, smallvec};

use super::follow::{self, Follows, following};
use super::grain::grains;
use super::{Tiled, reshape};
use crate::{Cut, Cuts, Kind, Pass, Plan, Region, Slot, Span};

/// No more elements than this are read for the sake of keeping a block in one piece.
const LONGEST_RUN: usize = 2 << 20;

/// What a region of a step's results is made from.
pub struct Needs {
    /// What is computed: a region that holds the one that was asked for.
    pub hull: Region,
    /// A region of each input of the step's pass.
    pub inputs: SmallVec<[Region; 2]>,
}

/// A plan, read backwards from a region of a result.
pub struct Tiles<'a> {
    /// The plan.
    pub plan: &'a Plan,
    nodes: Vec<Node<'a>>,
    /// For each step that ends a pass, the cuts along which its first result repeats no work.
    pub grains: Vec<Cuts>,
}

#[derive(Clone, Default)]
struct Node<'a> {
    pass: Option<&'a Pass>,
    follows: SmallVec<[Follows; 2]>,
    users: usize,
}

impl<'a> Tiles<'a> {
    /// For a plan with no barriers.
    pub fn new(plan: &'a Plan) -> Self {
        let mut nodes = vec![Node::default(); plan.steps.len()];
        for pass in &plan.passes {
            nodes[pass.last()] =
                Node { pass: Some(pass), follows: pass_follows(plan, pass), users: 0 };
        }
        let used = plan.passes.iter().flat_map(|pass| &pass.inputs).chain(&plan.results);
        used.for_each(|slot| nodes[slot.step].users += 1);
        let tiles = Self { plan, nodes, grains: Vec::new() };
        Self { grains: grains(&tiles), ..tiles }
    }

    /// The cells along `axis` that are best read whole from `table`, and the most positions to read at
    /// once for `span` elements, which are no fewer than a cell unless that is huge.
    pub fn probed(&self, table: Slot, region: &Region, axis: usize, span: usize) -> (Cut, usize) {
        let grain = self.grains[table.step].get(axis).copied().unwrap_or(Cut::every(1));
        let across = region.size() / region[axis].len;
        let most = (span / across).max(grain.side.min(LONGEST_RUN / across));
        (grain, most.clamp(1, region[axis].len))
    }

    /// The pass that ends in `step`.
    pub fn pass(&self, step: usize) -> &'a Pass {
        self.nodes[step].pass.expect("only the last step of a pass is asked for")
    }

    /// How the inputs of that pass follow its results. Those that are left out are needed whole.
    pub fn follows(&self, step: usize) -> &[Follows] {
        &self.nodes[step].follows
    }

    /// Whether the results of `step` are asked for more than once, and so are worth remembering.
    pub fn is_shared(&self, step: usize) -> bool {
        self.nodes[step].users > 1
    }

    /// The shape of a result.
    pub fn shape(&self, slot: Slot) -> &'a [usize] {
        &self.plan.output(slot).shape
    }

    /// The inputs of a concatenation, each with the positions along `axis` where it starts and ends.
    fn joined(&self, step: usize, axis: usize) -> impl Iterator<Item = (Slot, usize, usize)> {
        self.plan.steps[step].inputs.iter().scan(0, move |end, &input| {
            let start = std::mem::replace(end, *end + self.shape(input)[axis]);
            Some((input, start, *end))
        })
    }

    /// The input of a concatenation that all of `region` comes from, and where it lies in that.
    pub fn joined_part(&self, step: usize, axis: usize, region: &Region) -> (Slot, Region) {
        let span = region[axis];
        let found = self.joined(step, axis).find(|part| span.start < part.2);
        let (input, start, _) = found.expect("the region is within the result");
        (input, region.with(axis, Span { start: span.start - start, ..span }))
    }

    /// Parts of `region` that are to be computed one by one, if it cannot be computed at once.
    pub fn parts(&self, slot: Slot, region: &Region) -> Option<Vec<Region>> {
        let step = &self.plan.steps[slot.step];
        let lanes = |axis: usize| region.lanes(|other| other != axis).collect();
        let parts: Vec<Region> = match step.kind {
            Kind::Op(Op::Move(MoveOp::Concat { axis })) => {
                let spans =
                    self.joined(slot.step, axis).map(|part| region[axis].clipped(part.1, part.2));
                spans.filter(|span| span.len > 0).map(|span| region.with(axis, span)).collect()
            }
            Kind::View(Rearrange::Reshape(ref to)) => {
                let input = step.inputs[0];
                return reshape::parts((self.shape(input), &self.grains[input.step]), to, region);
            }
            Kind::Tiled(Tiled::Merge { axis, .. }) => lanes(axis),
            Kind::Tiled(Tiled::Probe { op: Op::Move(MoveOp::Gather { .. }), .. }) => return None,
            Kind::Tiled(Tiled::Probe { .. } | Tiled::Ranks(_)) => {
                let table = &self.follows(slot.step)[0];
                region.lanes(|axis| table.contains(&Some(axis))).collect()
            }
            _ => return None,
        };
        (parts.len() > 1).then_some(parts)
    }

    /// What `region` of a result is made from. It is not empty, and has no [parts](Self::parts).
    ///
    /// A step that chooses what to read from what it has read gives all that it might.
    pub fn needs(&self, slot: Slot, region: &Region) -> Needs {
        let (step, pass) = (&self.plan.steps[slot.step], self.pass(slot.step));
        let (result, follows) = (self.shape(slot), self.follows(slot.step));
        let from = || self.shape(pass.inputs[0]);
        let just = |input: Region| Needs { hull: region.clone(), inputs: smallvec![input] };
        let is_followed = |axis| follows.iter().any(|input| input.contains(&Some(axis)));
        let span =
            |axis| if is_followed(axis) { region[axis] } else { Span::between(0, result[axis]) };
        let cells = |axis: usize, len: usize| {
            let end = region[axis].end().next_multiple_of(len).min(result[axis]);
            Span::between(region[axis].start / len * len, end)
        };
        let mut hull: Region = (0..result.len()).map(span).collect();
        match step.kind {
            Kind::View(Rearrange::Pick(ref picks)) => return just(picked(&picks.0, region)),
            Kind::View(Rearrange::Reshape(ref to)) => {
                return just(reshape::source(from(), to, region));
            }
            Kind::View(Rearrange::Broadcast(_)) => hull = region.clone(),
            Kind::View(Rearrange::Windows { axis, len }) => {
                hull[axis] = Span::between(region[axis].start, region[axis].end());
                let reach = Span::between(hull[axis].start, hull[axis].end() + len - 1);
                let input = following(&follows[0], from(), &hull).with(axis, reach);
                return Needs { hull, inputs: smallvec![input] };
            }
            Kind::Op(Op::Order(OrderOp::Rolling { axis, window, .. })) => {
                let axis = shape::position(axis, result.len()).unwrap_or_default();
                let start = region[axis].start.saturating_sub(window - 1);
                hull[axis] = Span::between(start, region[axis].end().max(window));
            }
            Kind::Tiled(Tiled::Iota) => hull = region.clone(),
            Kind::Tiled(Tiled::Draw(_)) => hull[0] = cells(0, RandomOp::BLOCK),
            Kind::Tiled(Tiled::Segmented { axis, len, .. }) => hull[axis] = cells(axis, len),
            Kind::Tiled(Tiled::Merge { axis, .. }) => {
                hull[axis] = Span::between(region[axis].start, region[axis].end());
            }
            _ => {}
        }
        let input = |(index, &input): (usize, &Slot)| match follows.get(index) {
            Some(follows) => following(follows, self.shape(input), &hull),
            None => Region::whole(self.shape(input)),
        };
        Needs { inputs: pass.inputs.iter().enumerate().map(input).collect(), hull }
    }
}

/// The elements of the input that `picks` take to `region`, in ascending order.
fn picked(picks: &[Pick], region: &Region) -> Region {
    let mut spans = region.iter();
    let source = |pick: &Pick| match *pick {
        Pick::At(position) => Some(Span::between(position, position + 1)),
        Pick::NewAxis => spans.next().and(None),
        Pick::Range { start, step, .. } => spans.next().map(|span| {
            let first = if step > 0 { span.start } else { span.end() - 1 };
            let start = start.wrapping_add_signed(first as isize * step);
            Span { start, len: span.len, step: span.step * step.unsigned_abs() }
        }),
    };
    picks.iter().filter_map(source).collect()
}

/// How the inputs of a step, which have these shapes, follow its first result.
pub fn step_follows(kind: &Kind, inputs: &[&[usize]], result: &[usize]) -> SmallVec<[Follows; 2]> {
    let rank = result.len();
    let elementwise = || inputs.iter().map(|x| follow::broadcast(x, result, rank)).collect();
    let leading = |kept: usize| {
        smallvec![(0..inputs[0].len()).map(|axis| (axis < kept).then_some(axis)).collect()]
    };
    match kind {
        Kind::Op(op) | Kind::Tiled(Tiled::Probe { op, .. }) => follow::follows(op, inputs, result),
        Kind::View(Rearrange::Permute(order)) => {
            smallvec![(0..rank).map(|axis| order.iter().position(|&moved| moved == axis)).collect()]
        }
        Kind::View(Rearrange::Broadcast(_))
        | Kind::Tiled(Tiled::Draw(_) | Tiled::Segmented { .. }) => elementwise(),
        Kind::View(Rearrange::Diagonal) => {
            smallvec![(0..rank).chain([rank - 1]).map(Some).collect()]
        }
        Kind::View(Rearrange::Windows { .. }) => leading(rank - 1),
        Kind::Bits => leading(if inputs[0] == result { rank } else { rank - 1 }),
        Kind::Tiled(Tiled::Merge { axis, .. }) => {
            let lane: Follows = (0..rank).map(|other| (other != *axis).then_some(other)).collect();
            smallvec![lane; inputs.len()]
        }
        Kind::Tiled(Tiled::Ranks(_)) => {
            let (kept, first) = (inputs[1].len(), rank - inputs[1].len());
            let lane = |len| (0..len).map(|axis| (axis < kept).then_some(first + axis)).collect();
            smallvec![lane(kept + 1), lane(kept)]
        }
        _ => SmallVec::new(),
    }
}

fn pass_follows(plan: &Plan, pass: &Pass) -> SmallVec<[Follows; 2]> {
    let (last, shape) = (&plan.steps[pass.last()], |&slot: &Slot| &plan.output(slot).shape[..]);
    let result = &last.outputs[0].shape;
    if pass.steps.len() == 1 {
        return step_follows(
            &last.kind,
            &pass.inputs.iter().map(shape).collect::<Vec<_>>(),
            result,
        );
    }
    // The inputs of fused steps broadcast to their loop, which the last step may reduce.
    let walked = &plan.steps[pass.steps[0]].outputs[0].shape;
    let walk = step_follows(&last.kind, &[walked], result).swap_remove(0);
    let through_loop = |input: &Slot| {
        let follows = follow::broadcast(shape(input), walked, walked.len());
        follows.into_iter().map(|axis| walk[axis?]).collect()
    };
    pass.inputs.iter().map(through_loop).collect()
}
