//! Functions that users bring, as operations.

use std::fmt;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};

use super::access::{self, Accesses, AxisAccess, InputAccess};
use super::{Input, Output, Results};
use crate::shape::{self, AxisSet};
use crate::{DType, Dense, Result, Shape, bail};

/// A function of tiles. Any number of threads may call it at once.
pub trait BlockFunction: Send + Sync {
    /// Its results for one tile of each input.
    fn call(&self, inputs: &[&Dense]) -> Result<Vec<Dense>>;

    /// Bytes from which the [`FunctionLoader`] of another process can make it again, if there are any.
    fn to_bytes(&self) -> Result<Option<&[u8]>> {
        Ok(None)
    }
}

/// Makes a function from what its [`BlockFunction::to_bytes`] gave.
pub type FunctionLoader = fn(&[u8]) -> Arc<dyn BlockFunction>;

static LOADER: OnceLock<FunctionLoader> = OnceLock::new();

/// Registers how this process loads the functions that others send. Only the first call counts.
pub fn set_function_loader(loader: FunctionLoader) {
    LOADER.get_or_init(|| loader);
}

/// A [`BlockFunction`] that equals only its own clones, since what it does cannot be compared.
#[derive(Clone)]
pub struct UserFunction {
    id: u64,
    /// The function itself.
    pub body: Arc<dyn BlockFunction>,
}

impl From<Arc<dyn BlockFunction>> for UserFunction {
    fn from(body: Arc<dyn BlockFunction>) -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        Self { id: NEXT_ID.fetch_add(1, Ordering::Relaxed), body }
    }
}

impl PartialEq for UserFunction {
    fn eq(&self, other: &Self) -> bool {
        self.id == other.id
    }
}

impl fmt::Debug for UserFunction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "function {}", self.id)
    }
}

impl Serialize for UserFunction {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let bytes = self.body.to_bytes().map_err(ser::Error::custom)?;
        serializer.serialize_bytes(bytes.ok_or_else(|| ser::Error::custom("a local function"))?)
    }
}

impl<'de> Deserialize<'de> for UserFunction {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let load = LOADER.get().ok_or_else(|| de::Error::custom("functions cannot be loaded"))?;
        Ok(load(<&[u8]>::deserialize(deserializer)?).into())
    }
}

/// How the results of a user's function depend on its inputs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Blockwise {
    /// There is one result, which has the shape that the inputs broadcast to.
    Blocks {
        /// For each axis, how many neighbours on either side a result depends on.
        halo: Shape,
        /// The axes that are never cut.
        whole: AxisSet,
    },
    /// A generalised ufunc: the last axes of each array are its core, and the others broadcast.
    Gufunc {
        /// The number of core axes of each input.
        input_cores: Shape,
        /// The shape of the core of each result.
        output_cores: Vec<Shape>,
    },
}

/// A user's function, and what it takes to plan for it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct UserOp {
    /// What is called on each tile.
    pub function: UserFunction,
    /// How the arrays may be cut into tiles.
    pub blockwise: Blockwise,
    /// The dtype of each result.
    pub dtypes: Vec<DType>,
    /// How many arrays of the size of a tile the function holds at once, beside its inputs and results.
    pub temporaries: usize,
}

impl Blockwise {
    /// The name that users call it by.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Blocks { .. } => "map_blocks",
            Self::Gufunc { .. } => "apply_gufunc",
        }
    }

    /// The shape of each result.
    pub fn shapes(&self, inputs: &[Input<'_>]) -> Result<Vec<Shape>> {
        let mut stack = Shape::new();
        for (index, input) in inputs.iter().enumerate() {
            let core = match self {
                Self::Blocks { .. } => 0,
                Self::Gufunc { input_cores, .. } => input_cores[index],
            };
            stack = shape::broadcast(&stack, &input.shape[..input.shape.len() - core])?;
        }
        Ok(match self {
            Self::Blocks { .. } => vec![stack],
            Self::Gufunc { output_cores, .. } => output_cores
                .iter()
                .map(|core| stack.iter().chain(core).copied().collect())
                .collect(),
        })
    }

    /// How the inputs are read for a first result of this shape.
    pub fn access(&self, inputs: &[Input<'_>], result: &[usize]) -> Accesses {
        match self {
            Self::Blocks { halo, whole } => {
                let mut accesses = access::elementwise(inputs, result);
                for access in accesses.iter_mut().flat_map(|input| input.iter_mut()) {
                    let Some(axis) = access.result_axis() else { continue };
                    if whole.contains(axis) {
                        *access = AxisAccess::Whole;
                    } else if halo[axis] > 0 {
                        *access = AxisAccess::Halo { axis, before: halo[axis], after: halo[axis] };
                    }
                }
                accesses
            }
            Self::Gufunc { input_cores, output_cores } => {
                let stack = &result[..result.len() - output_cores[0].len()];
                let stacked =
                    |(x, &core): (&Input<'_>, _)| InputAccess::stacked(x.shape, core, stack);
                inputs.iter().zip(input_cores).map(stacked).collect()
            }
        }
    }
}

impl UserOp {
    pub(super) fn infer(&self, inputs: &[Input<'_>]) -> Result<Results<Output>> {
        let shapes = self.blockwise.shapes(inputs)?;
        if shapes.len() != self.dtypes.len() {
            bail!(Value, "there are {} dtypes for {} results", self.dtypes.len(), shapes.len());
        }
        let output = |(shape, &dtype): (Shape, _)| {
            shape::checked_size(&shape).map(|_| Output::new(dtype, shape))
        };
        shapes.into_iter().zip(&self.dtypes).map(output).collect()
    }
}
