//! A graph put in order, with repeated work merged.

use std::collections::HashMap;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use nthdim_core::op::{Input, Op, Output, Results};
use nthdim_core::{Dense, Layout, Result};
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use crate::graph::Node;
use crate::{Extension, NodeKind, Pass, Value, fuse, rewrite};

/// One result of one step.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Slot {
    pub step: usize,
    pub index: usize,
}

/// A node whose inputs are results of earlier steps.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Step<X> {
    pub kind: NodeKind<X>,
    pub inputs: SmallVec<[Slot; 2]>,
    pub outputs: Results<Output>,
}

/// How to compute some values. It displays as an account of its passes.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Plan<X> {
    /// Every step, each after its inputs.
    pub steps: Vec<Step<X>>,
    /// The work, in order. Steps that no pass names are not needed.
    pub passes: Vec<Pass>,
    /// Where the values will be.
    pub results: Vec<Slot>,
}

impl<X: Extension> Plan<X> {
    /// The plan for these values, in time linear in the size of their graph.
    pub fn new(values: &[Value<X>]) -> Result<Self> {
        Self::build(values, true)
    }

    /// As [`Plan::new`], but it goes back to the sources even of values that have been computed.
    pub fn from_sources(values: &[Value<X>]) -> Result<Self> {
        Self::build(values, false)
    }

    fn build(values: &[Value<X>], reuses: bool) -> Result<Self> {
        let mut order = PlanBuilder {
            reuses,
            steps: Vec::new(),
            visited: HashMap::new(),
            alike: HashMap::new(),
        };
        let mut results: Vec<Slot> = values.iter().map(|value| order.visit(value)).collect();
        let mut steps = order.steps;
        rewrite::sorts_to_selections(&mut steps, &mut results)?;
        Ok(Self::of_steps(steps, results))
    }

    /// The plan of these steps as they are, each of which comes after its inputs.
    pub fn of_steps(steps: Vec<Step<X>>, results: Vec<Slot>) -> Self {
        Self { passes: fuse::passes(&steps, &results), steps, results }
    }

    /// Its results, as a graph again.
    pub fn values(&self) -> Vec<Value<X>> {
        let mut values: Vec<Results<Value<X>>> = Vec::with_capacity(self.steps.len());
        for step in &self.steps {
            let inputs = step.inputs.iter().map(|x| values[x.step][x.index].clone()).collect();
            values.push(Value::many(step.kind.clone(), inputs, step.outputs.clone()));
        }
        self.results.iter().map(|x| values[x.step][x.index].clone()).collect()
    }

    /// The dtype and shape of a result.
    pub fn output(&self, slot: Slot) -> &Output {
        &self.steps[slot.step].outputs[slot.index]
    }

    /// The dtypes and shapes of some results, as the inputs of an operation.
    pub fn describe(&self, slots: &[Slot]) -> SmallVec<[Input<'_>; 3]> {
        slots.iter().map(|&slot| self.output(slot).into()).collect()
    }
}

/// A plan in the making.
struct PlanBuilder<X> {
    /// Whether a node that keeps its elements stands for them.
    reuses: bool,
    steps: Vec<Step<X>>,
    visited: HashMap<*const Node<X>, usize>,
    /// The steps with each fingerprint.
    alike: HashMap<u64, SmallVec<[usize; 1]>>,
}

impl<X: Extension> PlanBuilder<X> {
    fn visit(&mut self, value: &Value<X>) -> Slot {
        // Each node, with the number of its inputs that have been visited.
        let mut path = vec![(&value.node, 0)];
        while let Some((node, done)) = path.pop() {
            let is_visited = || self.visited.contains_key(&Arc::as_ptr(node));
            if done == 0 && (self.reuses && node.kept.get().is_some() || is_visited()) {
                continue;
            } else if let Some(input) = node.inputs.get(done) {
                path.extend([(node, done + 1), (&input.node, 0)]);
                continue;
            }
            let inputs = node.inputs.iter().map(|input| self.slot(input)).collect();
            let step =
                self.add(Step { kind: node.kind.clone(), inputs, outputs: node.outputs.clone() });
            self.visited.insert(Arc::as_ptr(node), step);
        }
        self.slot(value)
    }

    /// The place of `value`, whose node has been visited or keeps its elements.
    fn slot(&mut self, value: &Value<X>) -> Slot {
        let Some(kept) = value.node.kept.get().filter(|_| self.reuses) else {
            return Slot { step: self.visited[&Arc::as_ptr(&value.node)], index: value.index };
        };
        let step = self.add(Step {
            kind: NodeKind::Constant(kept.elements[value.index].clone()),
            inputs: SmallVec::new(),
            outputs: Results::from_buf([value.output().clone()]),
        });
        Slot { step, index: 0 }
    }

    /// The position of `step`, or of an earlier one that gives the same.
    fn add(&mut self, step: Step<X>) -> usize {
        if let Some(identity) = Identity::of(&step) {
            let mut hasher = std::hash::DefaultHasher::new();
            (&identity, &step.inputs).hash(&mut hasher);
            let alike = self.alike.entry(hasher.finish()).or_default();
            let is_same = |other: &Step<X>| {
                (&other.inputs, &other.outputs) == (&step.inputs, &step.outputs)
                    && Identity::of(other).as_ref() == Some(&identity)
            };
            if let Some(&earlier) = alike.iter().find(|&&other| is_same(&self.steps[other])) {
                return earlier;
            }
            alike.push(self.steps.len());
        }
        self.steps.push(step);
        self.steps.len() - 1
    }
}

/// What must agree, beside inputs and outputs, for two steps to give the same.
#[derive(PartialEq, Hash)]
enum Identity<'a> {
    Number(&'a [u8], nthdim_core::ByteOrder),
    Memory(usize, &'a Layout, nthdim_core::ByteOrder),
    Map(nthdim_core::op::Func),
    /// As text, since operations hold floats, which do not hash.
    Op(String),
    View(&'a nthdim_core::Rearrange),
    Part(&'a Layout),
    Extension(String),
}

impl<'a> Identity<'a> {
    fn of<X: Extension>(step: &'a Step<X>) -> Option<Self> {
        let memory = |x: &'a Dense| Self::Memory(x.as_ptr().addr(), x.layout(), x.byte_order());
        Some(match &step.kind {
            NodeKind::Constant(x) if x.size() == 1 => {
                let size = x.dtype().size();
                Self::Number(&x.cells()[x.layout().offset() * size..][..size], x.byte_order())
            }
            NodeKind::Constant(x) | NodeKind::Memory(x) => memory(x),
            NodeKind::Op(Op::Map(func)) => Self::Map(*func),
            NodeKind::Op(op) => Self::Op(format!("{op:?}")),
            NodeKind::View(change) => Self::View(change),
            NodeKind::Part(layout) => Self::Part(layout),
            NodeKind::Extension(step) => Self::Extension(step.identity()?),
            NodeKind::Resident(..)
            | NodeKind::Transfer(_)
            | NodeKind::Bits
            | NodeKind::Argument { .. }
            | NodeKind::Assign(..) => return None,
        })
    }
}
