//! Runs one pass of a plan on arrays in memory, which may be whole or matching tiles.

use nthdim_core::op::{MoveOp, Op, Output, Results};
use nthdim_core::{ByteOrder, DType, Dense, Layout, Result, Shape, bail, shape};
use nthdim_cpu::compose::{self, to_native, to_row_major};
use nthdim_cpu::fused::{self, Loop, Program};
use smallvec::{SmallVec, smallvec};

use crate::{Extension, NodeKind, Pass, Plan, Slot, for_true_length};

/// A value of a fused program, with the layout that it would have had in memory. The order of the
/// loop, and so the rounding of a sum, then comes out as it does when the steps run one by one.
struct Register {
    slot: Slot,
    value: fused::ValueId,
    layout: Layout,
}

impl<X: Extension> Plan<X> {
    /// The results of `pass`, which computes them from `inputs` alone.
    pub fn run_pass(
        &self,
        pass: &Pass,
        mut inputs: SmallVec<[Dense; 2]>,
    ) -> Result<Results<Dense>> {
        let step = &self.steps[pass.last()];
        Ok(smallvec![match &step.kind {
            NodeKind::Op(op) => {
                let inputs =
                    inputs.into_iter().map(to_native).collect::<Result<SmallVec<[_; 2]>>>()?;
                let inputs: SmallVec<[&Dense; 4]> = inputs.iter().collect();
                let results = match pass.steps.len() {
                    1 => compose::apply(op, &inputs),
                    _ => self.run_fused(pass, &inputs).map(|result| smallvec![result]),
                };
                return results.map_err(|error| error.within(self.names(pass).join(", ")));
            }
            NodeKind::View(change) => {
                let planned = self.output(pass.inputs[0]);
                let change = for_true_length(change, planned, &step.outputs[0], inputs[0].shape())?;
                compose::rearrange(&inputs[0], &change)?
            }
            NodeKind::Bits => bits(inputs.swap_remove(0), step.outputs[0].dtype)?,
            NodeKind::Part(layout) =>
                to_row_major(inputs.swap_remove(0))?.with_layout(layout.clone())?,
            NodeKind::Assign(part, lookup) => {
                let whole = inputs.remove(0);
                assigned(whole, part, lookup.as_ref(), inputs)?
            }
            NodeKind::Constant(dense) | NodeKind::Memory(dense) => dense.clone(),
            NodeKind::Argument { .. }
            | NodeKind::Transfer(_)
            | NodeKind::Resident(..)
            | NodeKind::Extension(_) => bail!(Value, "{:?} needs more than its inputs", step.kind),
        }])
    }

    /// Runs elementwise steps, and perhaps a reduction or scan of the last, as one program.
    fn run_fused(&self, pass: &Pass, inputs: &[&Dense]) -> Result<Dense> {
        let shape =
            &inputs.iter().try_fold(Shape::new(), |all, x| shape::broadcast(&all, x.shape()))?;
        let mut program = Program::default();
        let mut registers = Vec::with_capacity(inputs.len() + pass.steps.len());
        for (&slot, x) in pass.inputs.iter().zip(inputs) {
            registers.push(Register {
                slot,
                value: program.input(x.dtype()),
                layout: x.layout().clone(),
            });
        }
        for &position in &pass.steps {
            let step = &self.steps[position];
            let NodeKind::Op(op) = &step.kind else { break };
            let find = |input: &Slot| registers.iter().rfind(|register| register.slot == *input);
            let operands: SmallVec<[&Register; 3]> = step.inputs.iter().filter_map(find).collect();
            let walk = Loop::new(shape, operands.iter().map(|operand| &operand.layout));
            let values: SmallVec<[_; 3]> = operands.iter().map(|operand| operand.value).collect();
            let mut value = values[0];
            if let Op::Map(func) = op {
                value = program.apply(*func, &values)?;
            } else if let Op::Cast(dtype) = op {
                value = program.cast(value, *dtype)?;
            }
            if position == pass.last() {
                let mut output = Output::new(step.outputs[0].dtype, shape.clone());
                if let Op::Reduce(op) = op {
                    output.shape = op.axes.reduce(shape, op.keepdims);
                }
                return fused::conclude(&mut program, value, inputs, &walk, op, &output);
            }
            let layout = walk.layout()?;
            drop(operands);
            registers.push(Register { slot: Slot { step: position, index: 0 }, value, layout });
        }
        unreachable!("a fused pass has only operations")
    }
}

/// The bytes of `x` read as `dtype`, which changes the length of the last axis to match.
fn bits(x: Dense, dtype: DType) -> Result<Dense> {
    let old = x.dtype().size();
    let x = if old == dtype.size() { x } else { to_row_major(x)? };
    let mut layout = x.layout().clone();
    if old != dtype.size() {
        let mut shape = Shape::from_slice(x.shape());
        shape.last_mut().into_iter().for_each(|len| *len = *len * old / dtype.size());
        layout = Layout::contiguous(&shape)?;
    }
    Ok(x.reinterpret(dtype, layout)?.with_byte_order(ByteOrder::NATIVE))
}

/// `whole` after an assignment, in its own memory if nothing else holds that. `operands` are the
/// values, and then the indices of the lookup.
fn assigned(
    mut whole: Dense,
    part: &Layout,
    lookup: Option<&MoveOp>,
    operands: SmallVec<[Dense; 2]>,
) -> Result<Dense> {
    let is_ours = !whole.is_aliased() && !whole.is_shared() && whole.is_writable();
    let mut target = if is_ours { to_row_major(whole)? } else { nthdim_cpu::copy(&whole)? };
    let operands = operands.into_iter().map(to_native).collect::<Result<Vec<_>>>()?;
    let values = compose::to_dtype(operands[0].clone(), target.dtype())?;
    compose::assign(&mut target, part, lookup, &Vec::from_iter(&operands[1..]), &values)?;
    Ok(target)
}
