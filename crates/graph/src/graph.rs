//! Work that has been written down but not done.

use std::fmt::Debug;
use std::sync::{Arc, OnceLock};

use nthdim_core::op::{MoveOp, Op, Output, Results};
use nthdim_core::{DType, Dense, Layout, Rearrange, Result};
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use crate::keep::Kept;
use crate::lengths;

/// A step that another crate defines and runs.
pub trait Extension: Clone + Debug {
    /// What plans and errors call it, if it does anything that users asked for.
    fn name(&self) -> Option<&'static str>;

    /// Text that is equal for steps that give the same from the same inputs, if that can be known.
    fn identity(&self) -> Option<String>;

    /// Whether it reads elements from outside the graph.
    fn is_load(&self) -> bool;
}

/// What a node of the graph does.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum NodeKind<X> {
    /// Elements that never change.
    Constant(Dense),
    /// Memory that others may write to, read whenever a plan runs.
    Memory(Dense),
    /// An argument of a traced function.
    Argument {
        /// Which tracing it belongs to.
        trace: u64,
        /// Its position among the arguments.
        position: usize,
    },
    /// An operation on the inputs.
    Op(Op),
    /// Another arrangement of the input.
    View(Rearrange),
    /// The bytes of the input, read as the dtype of the output.
    Bits,
    /// The elements that this layout places within the input, a result of [`NodeKind::Assign`].
    Part(Layout),
    /// A contiguous copy of the first input, with the second written to the part that the layout
    /// places. With an operation, only to what that would take of the part by the other inputs.
    Assign(Layout, Option<MoveOp>),
    /// The input on the GPU with this number, or else on the host.
    Transfer(Option<usize>),
    /// A step that another crate runs.
    Extension(X),
    // This cannot be sent to another process, so it has to come last: variants are sent by number.
    /// An array on the GPU with this number, read whenever a plan runs.
    #[serde(skip)]
    Resident(usize, Arc<dyn std::any::Any + Send + Sync>),
}

impl<X: Extension> NodeKind<X> {
    /// The operation, if it is one.
    pub fn op(&self) -> Option<&Op> {
        if let Self::Op(op) = self { Some(op) } else { None }
    }

    /// Whether it reads elements from outside the graph through an extension.
    pub fn is_load(&self) -> bool {
        matches!(self, Self::Extension(step) if step.is_load())
    }
}

pub(crate) struct Node<X> {
    pub kind: NodeKind<X>,
    pub inputs: SmallVec<[Value<X>; 2]>,
    pub outputs: Results<Output>,
    /// Whether it depends on an [`NodeKind::Argument`].
    is_traced: bool,
    /// Whether it depends on anything but constants.
    varies: bool,
    /// The GPU that its results are on.
    gpu: Option<usize>,
    /// Its results, once they have been computed and found worth keeping.
    pub kept: OnceLock<Kept>,
}

impl<X> Drop for Node<X> {
    fn drop(&mut self) {
        // Left to the compiler, dropping a long chain would overflow the stack.
        let mut pending = std::mem::take(&mut self.inputs);
        while let Some(value) = pending.pop() {
            if let Some(mut node) = Arc::into_inner(value.node) {
                pending.append(&mut node.inputs);
            }
        }
    }
}

/// One result of a node.
#[derive(Clone)]
pub struct Value<X> {
    pub(crate) node: Arc<Node<X>>,
    pub(crate) index: usize,
}

impl<X: Extension> Value<X> {
    /// The results of a new node.
    pub fn many(
        kind: NodeKind<X>,
        inputs: SmallVec<[Self; 2]>,
        outputs: Results<Output>,
    ) -> Results<Self> {
        let is_argument = matches!(kind, NodeKind::Argument { .. });
        let is_traced = is_argument || inputs.iter().any(Self::is_traced);
        let varies = is_argument
            || kind.is_load()
            || matches!(kind, NodeKind::Memory(_) | NodeKind::Resident(..))
            || inputs.iter().any(Self::varies);
        let mut gpu = inputs.iter().find_map(Self::gpu);
        if let NodeKind::Resident(own, _) = kind {
            gpu = Some(own);
        } else if let NodeKind::Transfer(to) = kind {
            gpu = to;
        }
        let node =
            Arc::new(Node { kind, inputs, outputs, is_traced, varies, gpu, kept: OnceLock::new() });
        (0..node.outputs.len()).map(|index| Self { node: node.clone(), index }).collect()
    }

    /// The one result of a new node.
    pub fn new(kind: NodeKind<X>, inputs: impl IntoIterator<Item = Self>, output: Output) -> Self {
        Self::many(kind, inputs.into_iter().collect(), Results::from_buf([output])).swap_remove(0)
    }

    /// The results of `op`, which is checked against its inputs now.
    pub fn apply(op: &Op, inputs: SmallVec<[Self; 2]>) -> Result<Results<Self>> {
        let outputs =
            lengths::infer(op, &inputs.iter().map(Self::output).collect::<SmallVec<[_; 3]>>())?;
        Ok(Self::many(NodeKind::Op(op.clone()), inputs, outputs))
    }

    /// The result of a new node that takes this value and keeps its dtype and shape.
    #[must_use]
    pub fn then(self, kind: NodeKind<X>) -> Self {
        let output = self.output().clone();
        Self::new(kind, [self], output)
    }

    /// The number of the GPU that it is computed on, if it is.
    pub fn gpu(&self) -> Option<usize> {
        self.node.gpu
    }

    /// Its dtype and shape.
    pub fn output(&self) -> &Output {
        &self.node.outputs[self.index]
    }

    /// The same result, whose length along `axis` turns out to be known.
    #[must_use]
    pub fn with_length(&self, axis: usize, len: usize) -> Self {
        let mut lengths = self.output().lengths();
        lengths[axis] = Some(len);
        let output = Output::with_lengths(self.dtype(), &lengths);
        Self::new(self.node.kind.clone(), self.node.inputs.iter().cloned(), output)
    }

    /// The type of its elements.
    pub fn dtype(&self) -> DType {
        self.output().dtype
    }

    /// The length of each axis, with 0 for one that depends on the data.
    pub fn shape(&self) -> &[usize] {
        &self.output().shape
    }

    /// What its node does.
    pub fn kind(&self) -> &NodeKind<X> {
        &self.node.kind
    }

    /// The number of elements, or `usize::MAX` if that depends on the data.
    pub fn size(&self) -> usize {
        self.output().size()
    }

    /// Whether it depends on an argument of a traced function, and so cannot be computed by itself.
    pub fn is_traced(&self) -> bool {
        self.node.is_traced
    }

    /// Whether computing it twice could give two results.
    pub fn varies(&self) -> bool {
        self.node.varies
    }
}
