//! Runs a plan, pass by pass.

use nthdim_core::index::{Pick, Picks, out_of_bounds};
use nthdim_core::op::{Op, Results, UNKNOWN_LEN};
use nthdim_core::{ByteOrder, Dense, Layout, Rearrange, Result, bail, parallel};
use nthdim_cpu::fused::{self, Loop, Program};
use nthdim_plan::{Kind, Pass, Plan, Slot};
use smallvec::{SmallVec, smallvec};

use super::trace;
use crate::device::gpu;
use crate::{Array, Device, exec};

/// The results of `plan`, each in memory of its own and in native byte order.
pub(super) fn run(plan: &Plan, arguments: &[Array]) -> Result<Vec<Array>> {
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
        stored[pass.last()] = if pass.steps.len() > 1 {
            let result = match gpu::among(&inputs) {
                Some(gpu) => gpu::run_fused(gpu, plan, pass, &inputs),
                None => run_fused(plan, pass, &inputs).map(Array::from),
            };
            smallvec![result.map_err(|error| error.within(plan.names(pass).join(", ")))?]
        } else {
            run_step(plan, pass, &mut inputs, arguments)?
        };
    }
    let results: Vec<Array> =
        plan.results.iter().map(|slot| stored[slot.step][slot.index].clone()).collect();
    drop(stored);
    results.into_iter().map(apart).collect()
}

/// `result` in native byte order, and in memory that no other array shares.
fn apart(result: Array) -> Result<Array> {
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
        Kind::Source(source) => {
            let dense = source.load()?;
            if dense.shape() != &step.outputs[0].shape[..] {
                bail!(
                    Value,
                    "a stored array was resized after a deferred result was written on it"
                );
            }
            dense.into()
        }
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
            None => inputs[0].dense()?.with_layout(layout.clone())?.into(),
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

/// A change that was resolved for a stand-in length, now that the shape is known.
fn for_true_length(change: &Rearrange, from: &[usize]) -> Result<Rearrange> {
    match change {
        Rearrange::Reshape(to) => {
            let open = |&len: &usize| if len >= UNKNOWN_LEN { -1 } else { len as isize };
            Rearrange::reshape(from, &to.iter().map(open).collect::<Vec<_>>())
        }
        Rearrange::Pick(Picks(picks)) => {
            let mut picks = picks.clone();
            let axes = picks.iter_mut().filter(|pick| **pick != Pick::NewAxis).zip(from);
            for (axis, (pick, &len)) in axes.enumerate() {
                match *pick {
                    Pick::At(at) if at >= len => return Err(out_of_bounds(at as isize, axis, len)),
                    Pick::Range { len: UNKNOWN_LEN, .. } => *pick = Pick::all(len),
                    _ => {}
                }
            }
            Ok(Rearrange::Pick(Picks(picks)))
        }
        _ => Ok(change.clone()),
    }
}

/// Runs elementwise steps, and perhaps a reduction or scan of the last, as one program.
fn run_fused(plan: &Plan, pass: &Pass, inputs: &[Array]) -> Result<Dense> {
    let operands = inputs.iter().map(Array::operand).collect::<Result<SmallVec<[_; 4]>>>()?;
    let operands: SmallVec<[&Dense; 4]> = operands.iter().map(|operand| &**operand).collect();
    let shape = &plan.steps[pass.steps[0]].outputs[0].shape;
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
            return fused::conclude(&mut program, value, &operands, &walk, op, &step.outputs[0]);
        }
        let layout = walk.layout()?;
        drop(args);
        values.push((Slot { step: position, index: 0 }, value, layout));
    }
    unreachable!("a fused pass has only operations")
}
