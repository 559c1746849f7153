//! Runs a plan, pass by pass.

use nthdim_core::op::Results;
use nthdim_core::{ByteOrder, Result, parallel};
use nthdim_cpu::fused;
use nthdim_graph::{Pass, for_true_length};
use nthdim_stream::{NodeKind, Plan};
use smallvec::{SmallVec, smallvec};

use super::trace;
use crate::device::gpu;
use crate::{Array, Device, exec};

/// The results of `plan`, each in memory of its own and in native byte order.
pub(crate) fn run(plan: &Plan, arguments: &[Array]) -> Result<Vec<Array>> {
    let _untraced = trace::suspend();
    let mut stored: Vec<Results<Array>> = vec![Results::new(); plan.steps.len()];
    for (count, pass) in plan.passes.iter().enumerate() {
        if count % 64 == 63 {
            parallel::check_interrupt()?;
        }
        let inputs: SmallVec<[Array; 4]> =
            pass.inputs.iter().map(|input| stored[input.step][input.index].clone()).collect();
        // Released first, so that an assignment finds its target unshared and need not copy it.
        pass.releases.iter().for_each(|&step| stored[step].clear());
        stored[pass.last()] = run_pass(plan, pass, inputs, arguments)?;
    }
    let results: Vec<Array> =
        plan.results.iter().map(|slot| stored[slot.step][slot.index].clone()).collect();
    drop(stored);
    results.into_iter().map(unshared).collect()
}

/// `result` in native byte order, and in memory that no other array shares.
pub(crate) fn unshared(result: Array) -> Result<Array> {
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

fn run_pass(
    plan: &Plan,
    pass: &Pass,
    inputs: SmallVec<[Array; 4]>,
    arguments: &[Array],
) -> Result<Results<Array>> {
    let step = &plan.steps[pass.last()];
    let output = &step.outputs[0];
    Ok(smallvec![match (&step.kind, gpu::among(&inputs)) {
        (NodeKind::Argument { position, .. }, _) => arguments[*position].clone(),
        (NodeKind::Extension(step), _) => step.whole(&output.shape)?.into(),
        (NodeKind::Resident(_, array), _) => gpu::resident(&**array),
        (NodeKind::Transfer(gpu), _) => inputs[0].to_device(Device::numbered(*gpu))?,
        (NodeKind::Constant(_) | NodeKind::Memory(_), _) | (_, None) => {
            let dense = |input: Array| Ok(input.dense()?.into_owned());
            let inputs = inputs.into_iter().map(dense).collect::<Result<_>>()?;
            return Ok(plan.run_pass(pass, inputs)?.into_iter().map(Array::from).collect());
        }
        (NodeKind::Op(op), Some(_)) if pass.steps.len() == 1 => {
            return exec::apply_many(op, &inputs.iter().collect::<SmallVec<[_; 4]>>());
        }
        (NodeKind::Op(_), Some(gpu)) => {
            let result = gpu::run_fused(gpu, plan, pass, &inputs);
            result.map_err(|error| error.within(plan.names(pass).join(", ")))?
        }
        (NodeKind::View(change), Some(_)) => {
            let planned = plan.output(pass.inputs[0]);
            inputs[0].rearrange(&*for_true_length(change, planned, output, inputs[0].shape())?)?
        }
        (NodeKind::Bits, Some(_)) => {
            inputs[0].view_as(output.dtype).or_else(|_| inputs[0].copy()?.view_as(output.dtype))?
        }
        (NodeKind::Part(layout), Some(_)) => {
            let whole = inputs[0].on_gpu().expect("its one input is on a GPU");
            whole.with_layout(layout.clone())?.into()
        }
        (NodeKind::Assign(part, lookup), Some(gpu)) => {
            let mut target = inputs[0].to_device(Device::Cuda(gpu.ordinal()))?.copy()?;
            crate::index::write_part(
                &mut target,
                part.clone(),
                lookup.as_ref(),
                &inputs[2..],
                &inputs[1],
            )?;
            target
        }
    }])
}
