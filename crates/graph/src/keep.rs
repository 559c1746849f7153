//! Keeping small results, so that they are computed once.
//!
//! A loop over `(x[i] - mean) / std` computes a new graph for each `i`, and all of them share the
//! nodes of `mean` and `std`. The first computation leaves the elements with those nodes, and later
//! plans take them as constants. A node is kept only if that costs no further work, and only if a
//! later graph can reach it.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use nthdim_core::index::Pick;
use nthdim_core::op::{Input, MoveOp, Op, Output, Results};
use nthdim_core::shape::AxisSet;
use nthdim_core::{Dense, Rearrange};

use crate::graph::Node;
use crate::{Extension, NodeKind, Value};

/// A result of up to this many bytes is kept even if it is as large as what it is made from.
const TINY_BYTES: usize = 64 << 10;
/// A larger result is kept only if it is made from at least this many times its size.
const SUMMARY_RATIO: usize = 4;

/// The bytes that all the nodes of this process keep.
static KEPT_BYTES: AtomicUsize = AtomicUsize::new(0);

/// The elements of each result of a node.
pub(crate) struct Kept {
    pub elements: Results<Dense>,
    bytes: usize,
}

impl Drop for Kept {
    fn drop(&mut self) {
        KEPT_BYTES.fetch_sub(self.bytes, Ordering::Relaxed);
    }
}

impl<X: Extension> Value<X> {
    /// Whether both are results of one node.
    pub fn shares_node_with(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.node, &other.node)
    }

    /// Has later plans take `elements`, one for each result of its node, instead of computing that.
    /// Nothing may write to them.
    pub fn keep(&self, elements: Results<Dense>) {
        if self.node.outputs.len() == elements.len() && self.gpu().is_none() {
            let bytes = bytes(&self.node.outputs);
            KEPT_BYTES.fetch_add(bytes, Ordering::Relaxed);
            // Another thread may have been first, with the same elements.
            let _ = self.node.kept.set(Kept { elements, bytes });
        }
    }
}

fn bytes(outputs: &[Output]) -> usize {
    outputs.iter().map(Output::bytes).fold(0, usize::saturating_add)
}

/// A node of the graph that is about to be computed.
struct Visit<'a, X> {
    node: &'a Arc<Node<X>>,
    /// The positions of its inputs among the visits. A node that is kept already has none.
    inputs: Vec<usize>,
    /// Whether computing it twice could give two results.
    is_live: bool,
    /// The bytes of the largest array that it is made from.
    largest: usize,
    /// The references to it from other nodes of this graph.
    uses: usize,
    /// Whether the computation needs all the work behind it.
    is_needed_whole: bool,
    /// Whether a later graph can reach it, other than through a node that is kept.
    is_reachable: bool,
}

/// Every node behind `values`, each after its inputs, and the positions of the values' own nodes.
fn visit<'a, X>(
    values: &'a [Value<X>],
    is_live: fn(&NodeKind<X>) -> bool,
) -> (Vec<Visit<'a, X>>, Vec<usize>) {
    let mut visits: Vec<Visit<'a, X>> = Vec::new();
    let mut positions = HashMap::new();
    // Each node, with the number of its inputs that have been visited.
    let mut path: Vec<_> = values.iter().map(|value| (&value.node, 0)).collect();
    while let Some((node, done)) = path.pop() {
        let is_kept = node.kept.get().is_some();
        let inputs = if is_kept { &[] } else { &node.inputs[..] };
        if positions.contains_key(&Arc::as_ptr(node)) {
            continue;
        } else if let Some(input) = inputs.get(done) {
            path.extend([(node, done + 1), (&input.node, 0)]);
            continue;
        }
        let inputs: Vec<usize> = inputs.iter().map(|x| positions[&Arc::as_ptr(&x.node)]).collect();
        inputs.iter().for_each(|&input| visits[input].uses += 1);
        let before = inputs.iter().map(|&input| &visits[input]);
        let visit = Visit {
            node,
            is_live: (!is_kept && is_live(&node.kind)) || before.clone().any(|x| x.is_live),
            largest: before.map(|x| x.largest).fold(bytes(&node.outputs), usize::max),
            inputs,
            uses: 0,
            is_needed_whole: false,
            is_reachable: false,
        };
        positions.insert(Arc::as_ptr(node), visits.len());
        visits.push(visit);
    }
    let roots = values.iter().map(|value| positions[&Arc::as_ptr(&value.node)]).collect();
    (visits, roots)
}

/// The axes of the results of `node` along which a part takes as much work as the whole, such as the
/// `k` of `top_k`.
fn indivisible_axes<X: Extension>(node: &Node<X>) -> AxisSet {
    let rank = node.outputs.iter().map(|output| output.shape.len()).max().unwrap_or(0);
    // A part of a copy or of a draw is streamed without the rest.
    let op = node.kind.op().filter(|op| !matches!(op, Op::Move(_) | Op::Random(_)));
    let inputs: Vec<Input<'_>> = node.inputs.iter().map(|input| input.output().into()).collect();
    let accesses = op.map(|op| op.access(&inputs, &node.outputs[0].shape));
    let is_whole = |&axis: &usize| {
        accesses.as_ref().is_some_and(|accesses| !accesses.iter().any(|input| input.follows(axis)))
    };
    (0..rank).filter(is_whole).collect()
}

/// Whether computing all of `user` takes all the work behind its input.
fn needs_all<X: Extension>(user: &Node<X>, input: &Value<X>) -> bool {
    if let NodeKind::View(Rearrange::Pick(picks)) = &user.kind {
        let indivisible = indivisible_axes(&input.node);
        let picks = picks.0.iter().filter(|pick| **pick != Pick::NewAxis);
        return picks.zip(input.shape()).enumerate().all(|(axis, (pick, &len))| {
            let is_all = matches!(*pick, Pick::Range { len: taken, .. } if taken == len);
            is_all || len == 1 || indivisible.contains(axis)
        });
    }
    let is_lookup = matches!(
        user.kind.op(),
        Some(Op::Move(
            MoveOp::Gather { .. } | MoveOp::GatherAlong { .. } | MoveOp::Compress { .. }
        ))
    );
    let is_looked_in = is_lookup && Arc::ptr_eq(&input.node, &user.inputs[0].node);
    !is_looked_in && !matches!(user.kind, NodeKind::Part(_) | NodeKind::View(Rearrange::Diagonal))
}

/// The results of each node that is worth keeping while `values` are computed.
///
/// `is_live` tells the leaves whose elements may change. What all nodes keep stays within `room` bytes.
pub fn worth_keeping<X: Extension>(
    values: &[Value<X>],
    is_live: fn(&NodeKind<X>) -> bool,
    room: usize,
) -> Vec<Results<Value<X>>> {
    let (mut visits, roots) = visit(values, is_live);
    roots.iter().for_each(|&root| visits[root].is_needed_whole = true);
    let mut room = room.saturating_sub(KEPT_BYTES.load(Ordering::Relaxed));
    let mut chosen = Vec::new();
    while let Some(visit) = visits.pop() {
        let node = visit.node;
        let bytes = bytes(&node.outputs);
        let is_reachable = visit.is_reachable || Arc::strong_count(node) > visit.uses;
        let is_whole = visit.is_needed_whole || is_indivisible(node);
        let is_small = bytes <= TINY_BYTES.max(visit.largest / SUMMARY_RATIO).min(room);
        let is_work = !visit.inputs.is_empty();
        let is_chosen = is_reachable && is_whole && is_small && is_work && !visit.is_live;
        if is_chosen {
            room -= bytes;
            let result = |index| Value { node: node.clone(), index };
            chosen.push((0..node.outputs.len()).map(result).collect());
        }
        for (&position, input) in visit.inputs.iter().zip(&node.inputs) {
            visits[position].is_reachable |= is_reachable && !is_chosen;
            visits[position].is_needed_whole |= is_whole && needs_all(node, input);
        }
    }
    chosen
}

/// Whether any part of the results of `node` takes as much work as all of them.
fn is_indivisible<X: Extension>(node: &Node<X>) -> bool {
    let indivisible = indivisible_axes(node);
    let mut axes = node.outputs.iter().flat_map(|output| output.shape.iter().enumerate());
    axes.all(|(axis, &len)| len == 1 || indivisible.contains(axis))
}
