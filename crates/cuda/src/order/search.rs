//! Searching sorted tables.

use nthdim_core::op::Side;
use nthdim_core::{DType, Layout, Result, TimeCast};

use super::lanes::key_size;
use crate::launch::{Kernel, Launch, THREADS, busy_blocks, kernel, type_name};
use crate::lookup::Lookup;
use crate::program::is_real;
use crate::walk::Walk;
use crate::{Operand, Tensor, no_kernel};

/// A node of the search tree is one sector of global memory.
const NODE_BYTES: usize = 32;
/// The most bytes in the top level of a tree, which each block keeps in shared memory.
const TOP_BYTES: usize = 32 << 10;
/// More levels than any search tree has.
const LEVELS: usize = 32;
/// The values that a block of `kernels/search_tree.cu` needs to pay for loading the top level.
const MIN_VALUES_PER_BLOCK: usize = 8192;

pub(super) fn run(
    table: &Tensor,
    values: &Tensor,
    sorter: Option<Operand<'_>>,
    side: Side,
    shape: &[usize],
) -> Result<Tensor> {
    let (gpu, from, to) = (table.gpu(), values.dtype(), table.dtype());
    let are_same_times = || TimeCast::new(from, to).is_ok_and(|cast| cast.is_identity());
    if !(is_real(from) && is_real(to) || are_same_times()) {
        return Err(no_kernel(format_args!("to look for {from} among {to}")));
    }
    let last = table.shape().len() - 1;
    if let Some(sorter) = sorter {
        let mut lookup = Lookup::along(table, last, sorter, table.shape())?;
        lookup.wraps = false;
        return run(&lookup.gather()?, values, None, side, shape);
    }
    let (len, result) = (table.shape()[last], Tensor::empty(gpu, DType::I64, shape)?);
    let launch = |kernel: &'static Kernel| {
        (Launch::new(kernel).alias("T", type_name(to)).array("const T* table", table))
            .int("len", len)
            .signed("stride", table.layout().strides()[last])
    };
    let seeking = |launch: Launch<'_>, values: &Tensor, blocks| {
        (launch.clone().alias("V", type_name(from)).array("const V* values", values))
            .int("after", side == Side::Right)
            .int("count", result.size())
            .array("i64* out", &result)
            .run(gpu, blocks)
    };

    if result.size() == 0 || len == 0 {
        return Tensor::zeros(gpu, DType::I64, shape);
    } else if last > 0 || result.size() < (len / 4).max(MIN_VALUES_PER_BLOCK) {
        // Where each result's table starts. Values of rank 0 have no axis of their own.
        let leading = table.layout().select_axes(0..last)?;
        let own = usize::from(!values.shape().is_empty() && last > 0);
        let (lens, strides) = ([leading.shape(), &[1][..own]], [leading.strides(), &[0][..own]]);
        let starts = Layout::spanning(&lens.concat(), &strides.concat())?.broadcast_to(shape)?;
        let sought = values.layout().broadcast_to(shape)?;
        let walk = Walk::new(shape, 0..shape.len(), &[starts.strides(), sought.strides()]);
        let bisect =
            launch(kernel!("search_bisect", "keys", "probe")).walk("results", &walk.padded(2));
        seeking(bisect, values, result.size().div_ceil(THREADS))?;
        return Ok(result);
    }

    let (node, top) = (NODE_BYTES / key_size(to), TOP_BYTES / key_size(to));
    let (mut levels, mut depth, mut keys) = ([0; LEVELS], 0, len);
    while keys >= top {
        levels[depth + 1] = levels[depth] + (keys + 1).next_multiple_of(node);
        (depth, keys) = (depth + 1, keys / node);
    }
    let size = levels[depth] + (keys + 1).next_power_of_two();
    levels[depth + 1] = size;
    let tree = Tensor::empty(gpu, DType::U8, &[size, key_size(to)])?;
    let with_tree = |kernel| {
        (launch(kernel).constant("NODE", node).array("u8* tree", &tree).int("depth", depth))
            .field(format_args!("i64 levels[{LEVELS}]"), levels.map(|start| start as u64))
    };
    with_tree(kernel!("search_plant", "keys")).run(gpu, size.div_ceil(THREADS))?;
    let descend = (with_tree(kernel!("search_tree", "keys", "probe")).constant("TOP", top))
        .alias("Place", if u32::try_from(size).is_ok() { "u32" } else { "u64" });
    seeking(
        descend,
        &*values.contiguous()?,
        (result.size() / MIN_VALUES_PER_BLOCK).min(busy_blocks(gpu)),
    )?;
    Ok(result)
}
