//! Work that has been written down but not done.

use std::sync::{Arc, OnceLock};

use nthdim_core::op::{Input, MoveOp, Op, Output, Results, UNKNOWN_LEN};
use nthdim_core::{DType, Dense, Error, Layout, Rearrange, Result};
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use crate::Source;
use crate::keep::Kept;
use crate::stream::Tiled;

/// What a node of the graph does.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Kind {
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
    /// The elements that this layout places within the input, a result of [`Kind::Assign`].
    Part(Layout),
    /// A contiguous copy of the first input, with the second written to the part that the layout
    /// places. With an operation, only to what that would take of the part by the other inputs.
    Assign(Layout, Option<MoveOp>),
    /// The input on the GPU with this number, or else on the host.
    Transfer(Option<usize>),
    /// A step for arrays that are too large to be worked on whole.
    Tiled(Tiled),
    // The kinds that are not plain data have to come last: formats number the variants.
    /// Elements outside the graph.
    #[serde(skip)]
    Source(Arc<Source>),
    /// An array on the GPU with this number, read whenever a plan runs.
    #[serde(skip)]
    Resident(usize, Arc<dyn std::any::Any + Send + Sync>),
}

impl Kind {
    /// Whether it asks its inputs for other positions than it is asked for.
    pub(crate) fn is_shifting(&self) -> bool {
        self.is_concatenation() || matches!(self, Self::View(Rearrange::Pick(_)))
    }

    pub(crate) fn is_concatenation(&self) -> bool {
        matches!(self, Self::Op(Op::Move(MoveOp::Concat { .. })))
    }
}

pub(crate) struct Node {
    pub kind: Kind,
    pub inputs: SmallVec<[Value; 2]>,
    pub outputs: Results<Output>,
    /// Whether it depends on an [`Kind::Argument`].
    is_traced: bool,
    /// Whether it depends on anything but constants.
    varies: bool,
    /// The GPU that its results are on.
    gpu: Option<usize>,
    /// Its results, once they have been computed and found worth keeping.
    pub kept: OnceLock<Kept>,
}

impl Drop for Node {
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
pub struct Value {
    pub(crate) node: Arc<Node>,
    pub(crate) index: usize,
}

impl Value {
    /// The results of a new node.
    pub fn many(
        kind: Kind,
        inputs: SmallVec<[Self; 2]>,
        outputs: Results<Output>,
    ) -> Results<Self> {
        let is_argument = matches!(kind, Kind::Argument { .. });
        let is_traced = is_argument || inputs.iter().any(Self::is_traced);
        let varies = is_argument
            || matches!(kind, Kind::Memory(_) | Kind::Source(_) | Kind::Resident(..))
            || inputs.iter().any(Self::varies);
        let gpu = match kind {
            Kind::Resident(gpu, _) => Some(gpu),
            Kind::Transfer(gpu) => gpu,
            _ => inputs.iter().find_map(Self::gpu),
        };
        let node =
            Arc::new(Node { kind, inputs, outputs, is_traced, varies, gpu, kept: OnceLock::new() });
        (0..node.outputs.len()).map(|index| Self { node: node.clone(), index }).collect()
    }

    /// The one result of a new node.
    pub fn new(kind: Kind, inputs: impl IntoIterator<Item = Self>, output: Output) -> Self {
        Self::many(kind, inputs.into_iter().collect(), Results::from_buf([output])).swap_remove(0)
    }

    /// The results of `op`, which is checked against its inputs now.
    pub fn apply(op: &Op, inputs: SmallVec<[Self; 2]>) -> Result<Results<Self>> {
        let mut outputs =
            op.infer(&inputs.iter().map(Self::describe).collect::<Vec<_>>()).map_err(|error| {
                Error::new(
                    error.kind(),
                    error.to_string().replace(&UNKNOWN_LEN.to_string(), "None"),
                )
            })?;
        if inputs.iter().any(|input| input.output().shape.contains(&UNKNOWN_LEN)) {
            // Whatever was derived from a length that is not known is not known either.
            let lengths = outputs.iter_mut().flat_map(|output| &mut output.shape);
            lengths.filter(|len| **len > UNKNOWN_LEN / 4).for_each(|len| *len = UNKNOWN_LEN);
        }
        Ok(Self::many(Kind::Op(op.clone()), inputs, outputs))
    }

    /// The result of a new node that takes this value and keeps its dtype and shape.
    #[must_use]
    pub fn then(self, kind: Kind) -> Self {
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
        let mut output = self.output().clone();
        output.shape[axis] = len;
        Self::new(self.node.kind.clone(), self.node.inputs.iter().cloned(), output)
    }

    /// The type of its elements.
    pub fn dtype(&self) -> DType {
        self.output().dtype
    }

    /// The length of each axis.
    pub fn shape(&self) -> &[usize] {
        &self.output().shape
    }

    /// What its node does.
    pub fn kind(&self) -> &Kind {
        &self.node.kind
    }

    pub(crate) fn size(&self) -> usize {
        self.shape().iter().fold(1, |size, &len| size.saturating_mul(len))
    }

    fn describe(&self) -> Input<'_> {
        Input { dtype: self.output().dtype, shape: &self.output().shape }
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
