//! A graph put in order, with repeated work merged.

use std::collections::HashMap;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use nthdim_core::op::{Op, Output, Results};
use nthdim_core::{Dense, Layout, Result};
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use crate::graph::Node;
use crate::{Kind, Pass, Value, fuse, rewrite};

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
pub struct Step {
    pub kind: Kind,
    pub inputs: SmallVec<[Slot; 2]>,
    pub outputs: Results<Output>,
}

/// How to compute some values. It displays as an account of its passes.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Plan {
    /// Every step, each after its inputs.
    pub steps: Vec<Step>,
    /// The work, in order. Steps that no pass names are not needed.
    pub passes: Vec<Pass>,
    /// Where the values will be.
    pub results: Vec<Slot>,
}

impl Plan {
    /// The plan for these values, in time linear in the size of their graph.
    pub fn new(values: &[Value]) -> Result<Self> {
        let mut order = Order::default();
        let mut results: Vec<Slot> = values.iter().map(|value| order.visit(value)).collect();
        let mut steps = order.steps;
        rewrite::sorts_to_selections(&mut steps, &mut results)?;
        Ok(Self::of_steps(steps, results))
    }

    pub(crate) fn of_steps(steps: Vec<Step>, results: Vec<Slot>) -> Self {
        Self { passes: fuse::passes(&steps, &results), steps, results }
    }

    /// Its results, as a graph again.
    pub fn values(&self) -> Vec<Value> {
        let mut values: Vec<Results<Value>> = Vec::with_capacity(self.steps.len());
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
}

#[derive(Default)]
struct Order {
    steps: Vec<Step>,
    visited: HashMap<*const Node, usize>,
    /// The steps with each fingerprint.
    alike: HashMap<u64, SmallVec<[usize; 1]>>,
}

impl Order {
    fn visit(&mut self, value: &Value) -> Slot {
        // Each node, with the number of its inputs that have been visited.
        let mut path = vec![(&value.node, 0)];
        while let Some((node, done)) = path.pop() {
            let is_visited = || self.visited.contains_key(&Arc::as_ptr(node));
            if done == 0 && (node.kept.get().is_some() || is_visited()) {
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
    fn slot(&mut self, value: &Value) -> Slot {
        let Some(kept) = value.node.kept.get() else {
            return Slot { step: self.visited[&Arc::as_ptr(&value.node)], index: value.index };
        };
        let step = self.add(Step {
            kind: Kind::Constant(kept.elements[value.index].clone()),
            inputs: SmallVec::new(),
            outputs: Results::from_buf([value.output().clone()]),
        });
        Slot { step, index: 0 }
    }

    /// The position of `step`, or of an earlier one that gives the same.
    fn add(&mut self, step: Step) -> usize {
        if let Some(identity) = Identity::of(&step) {
            let mut hasher = std::hash::DefaultHasher::new();
            (&identity, &step.inputs).hash(&mut hasher);
            let alike = self.alike.entry(hasher.finish()).or_default();
            let is_same = |other: &Step| {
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
    Source(u64),
}

impl<'a> Identity<'a> {
    fn of(step: &'a Step) -> Option<Self> {
        let memory = |x: &'a Dense| Self::Memory(x.as_ptr().addr(), x.layout(), x.byte_order());
        Some(match &step.kind {
            Kind::Constant(x) if x.size() == 1 => {
                let size = x.dtype().size();
                Self::Number(&x.cells()[x.layout().offset() * size..][..size], x.byte_order())
            }
            Kind::Constant(x) | Kind::Memory(x) => memory(x),
            Kind::Op(Op::Map(func)) => Self::Map(*func),
            Kind::Op(op) => Self::Op(format!("{op:?}")),
            Kind::View(change) => Self::View(change),
            Kind::Part(layout) => Self::Part(layout),
            Kind::Resident(..) | Kind::Transfer(_) => return None,

            Kind::Tiled(tiled) => Self::Op(format!("{tiled:?}")),
            Kind::Source(source) => Self::Source(source.identity?),
            Kind::Bits | Kind::Argument { .. } | Kind::Assign(..) => return None,
        })
    }
}
