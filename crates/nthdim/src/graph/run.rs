//! Runs a plan, pass by pass.

use nthdim_core::op::{Op, Output, Results, UNKNOWN_LEN};
use nthdim_core::{ByteOrder, DType, Dense, Layout, Result, Shape, parallel, shape};
use nthdim_cpu::fused::{self, Loop, Program};
use nthdim_plan::{Kind, Pass, Plan, Slot, for_true_length};
use smallvec::{SmallVec, smallvec};

use super::trace;
use crate::device::gpu;
use crate::{Array, Device, exec, stream};

/// The results of `plan`, each in memory of its own and in native byte order.
pub(crate) fn run(plan: &Plan, arguments: &[Array]) -> Result<Vec<Array>> {
    let _untraced = trace::suspend();
    let mut stored: Vec<Results<Array>> = vec![Results::new(); plan.steps.len()];
    for (count, pass) in plan.passes.iter().enumerate() {
        if count % 64 == 63 {
            parallel::check_interrupt()?;
        }
        let mut inputs: SmallVec<[Array; 4]> =
            pass.inputs.iter().map(|input| stored[input.step][input.index].clone()).collect();
        // Released first, so that an assignment finds its target unshared and need not copy it.
        pass.releases.iter().for_each(|&step| stored[step].clear());
        stored[pass.last()] = run_pass(plan, pass, &mut inputs, arguments)?;
    }
    let results: Vec<Array> =
        plan.results.iter().map(|slot| stored[slot.step][slot.index].clone()).collect();
    drop(stored);
    results.into_iter().map(apart).collect()
}

/// `result` in native byte order, and in memory that no other array shares.
pub(crate) fn apart(result: Array) -> Result<Array> {
    if let Some(tensor) = result.on_gpu() {
        return Ok(gpu::snapshot(tensor)?.into());
    }
    let mut dense = result.operand()?.into_owned();
    drop(result);
    if dense.is_aliased() || dense.is_shared() {
        dense = fused::snapshot(&dense)?;
    }
    debug_assert_eq!(dense.byte_order(), ByteOrder::NATIVE);
    Ok(dense.into())
}

/// Runs one pass on its inputs, or on matching tiles of them.
pub(crate) fn run_pass(
    plan: &Plan,
    pass: &Pass,
    inputs: &mut [Array],
    arguments: &[Array],
) -> Result<Results<Array>> {
    if pass.steps.len() == 1 {
        return run_step(plan, pass, inputs, arguments);
    }
    let result = match gpu::among(&*inputs) {
        Some(gpu) => gpu::run_fused(gpu, plan, pass, inputs),
        None => run_fused(plan, pass, inputs).map(Array::from),
    };
    Ok(smallvec![result.map_err(|error| error.within(plan.names(pass).join(", ")))?])
}

fn run_step(
    plan: &Plan,
    pass: &Pass,
    inputs: &mut [Array],
    arguments: &[Array],
) -> Result<Results<Array>> {
    let step = &plan.steps[pass.last()];
    Ok(smallvec![match &step.kind {
        Kind::Op(op) => return exec::apply_many(op, &inputs.iter().collect::<SmallVec<[_; 4]>>()),
        Kind::Constant(dense) | Kind::Memory(dense) => dense.clone().into(),
        Kind::Argument { position, .. } => arguments[*position].clone(),
        Kind::Source(source) => stream::load(source, &step.outputs[0].shape)?.into(),
        // The only one that a graph can have before it is cut into tiles counts up.
        Kind::Tiled(_) =>
            nthdim_cpu::sequence::integers(DType::I64, step.outputs[0].shape[0], 0, 1)?.into(),
        Kind::View(change) if plan.output(pass.inputs[0]).shape.contains(&UNKNOWN_LEN) => {
            inputs[0].rearrange(&for_true_length(change, inputs[0].shape())?)?
        }
        Kind::View(change) => inputs[0].rearrange(change)?,
        Kind::Bits => {
            let dtype = step.outputs[0].dtype;
            inputs[0].view_as(dtype).or_else(|_| inputs[0].copy()?.view_as(dtype))?
        }
        Kind::Resident(_, array) => gpu::resident(&**array),
        Kind::Transfer(gpu) => inputs[0].to_device(Device::numbered(*gpu))?,
        Kind::Part(layout) => match inputs[0].on_gpu() {
            Some(tensor) => tensor.with_layout(layout.clone())?.into(),
            None => {
                let mut whole = inputs[0].dense()?.into_owned();
                if !whole.layout().is_contiguous() || whole.layout().offset() > 0 {
                    whole = nthdim_cpu::copy(&whole)?;
                }
                whole.with_layout(layout.clone())?.into()
            }
        },
        Kind::Assign(part, lookup) => {
            let (whole, operands) = inputs.split_at_mut(1);
            let whole = std::mem::replace(&mut whole[0], false.into());
            let mut target = match gpu::among([&whole].into_iter().chain(&*operands)) {
                Some(gpu) => whole.to_device(Device::Cuda(gpu.ordinal()))?.copy()?,
                None => {
                    let mut target = whole.dense()?.into_owned();
                    drop(whole);
                    let is_ours =
                        !target.is_aliased() && !target.is_shared() && target.is_writable();
                    if !is_ours || *target.layout() != Layout::contiguous(target.shape())? {
                        target = nthdim_cpu::copy(&target)?;
                    }
                    target.into()
                }
            };
            crate::index::write_part(
                &mut target,
                part.clone(),
                lookup.as_ref(),
                &operands[1..],
                &operands[0],
            )?;
            target
        }
    }])
}

/// Runs elementwise steps, and perhaps a reduction or scan of the last, as one program.
fn run_fused(plan: &Plan, pass: &Pass, inputs: &[Array]) -> Result<Dense> {
    let operands = inputs.iter().map(Array::operand).collect::<Result<SmallVec<[_; 4]>>>()?;
    let operands: SmallVec<[&Dense; 4]> = operands.iter().map(|operand| &**operand).collect();
    let shape =
        &operands.iter().try_fold(Shape::new(), |all, x| shape::broadcast(&all, x.shape()))?;
    let mut program = Program::default();
    // Each value goes with the layout that it would have had in memory. The order of the loop, and so
    // the rounding of a sum, then comes out as it does when the steps run one by one.
    let mut values = Vec::with_capacity(operands.len() + pass.steps.len());
    for (&slot, x) in pass.inputs.iter().zip(&operands) {
        values.push((slot, program.input(x.dtype()), x.layout().clone()));
    }
    for &position in &pass.steps {
        let step = &plan.steps[position];
        let find = |input: &Slot| values.iter().rfind(|value| value.0 == *input);
        let args: SmallVec<[_; 3]> = step.inputs.iter().filter_map(find).collect();
        let walk = Loop::new(shape, args.iter().map(|arg| &arg.2));
        let Kind::Op(op) = &step.kind else { break };
        let value = match op {
            Op::Map(func) => {
                program.apply(*func, &args.iter().map(|arg| arg.1).collect::<SmallVec<[_; 3]>>())?
            }
            Op::Cast(dtype) => program.cast(args[0].1, *dtype)?,
            _ => args[0].1,
        };
        if position == pass.last() {
            let shape = match op {
                Op::Reduce(op) => op.axes.reduce(shape, op.keepdims),
                _ => shape.clone(),
            };
            let output = Output { dtype: step.outputs[0].dtype, shape };
            return fused::conclude(&mut program, value, &operands, &walk, op, &output);
        }
        let layout = walk.layout()?;
        drop(args);
        values.push((Slot { step: position, index: 0 }, value, layout));
    }
    unreachable!("a fused pass has only operations")
}
