//! Computing deferred arrays, and keeping the small results on the way.

use nthdim_core::op::Results;
use nthdim_core::{Dense, Result, bail};
use nthdim_stream::{NodeKind, Plan, TileOp, Value};

use super::{Deferred, trace};
use crate::{Array, Options, stream};

/// Fails if one of `values` depends on an argument of a function that is being traced.
pub(crate) fn check_untraced(values: &[Value]) -> Result<()> {
    if values.iter().any(Value::is_traced) {
        bail!(
            Type,
            "a traced value has no elements yet, so a compiled function cannot branch on it or convert \
             it to a number or another kind of array; choose between values with `where`"
        );
    }
    Ok(())
}

/// The results that are kept may together take up this share of the memory budget.
const KEPT_SHARE: usize = 4;

/// Whether a node reads elements anew whenever it is computed, or puts its results on a GPU.
fn is_live(kind: &NodeKind) -> bool {
    matches!(kind, NodeKind::Memory(_) | NodeKind::Resident(..) | NodeKind::Transfer(_))
        || matches!(kind, NodeKind::Extension(TileOp::Load(leaf)) if leaf.is_live())
}

fn worth_keeping(values: &[Value]) -> Vec<Results<Value>> {
    nthdim_graph::worth_keeping(values, is_live, Options::in_force().budget() / KEPT_SHARE)
}

/// The elements of each of `values`, in memory of its own. The nodes of `kept` keep theirs.
fn compute_keeping(mut values: Vec<Value>, kept: &[Results<Value>]) -> Result<Vec<Array>> {
    let asked = values.len();
    values.extend(kept.iter().flatten().cloned());
    let mut results = stream::compute(Plan::new(&values)?)?;
    let mut extras = results.split_off(asked).into_iter();
    for node in kept {
        let elements = extras.by_ref().take(node.len()).map(|x| Ok(x.dense()?.into_owned()));
        node[0].keep(elements.collect::<Result<_>>()?);
    }
    Ok(results)
}

/// The elements of each array, in memory of its own. Small results on the way are kept.
pub(super) fn compute(arrays: &[&Deferred]) -> Result<Vec<Array>> {
    let values: Vec<Value> = arrays.iter().map(|array| array.value()).collect();
    check_untraced(&values)?;
    let kept = worth_keeping(&values);
    compute_keeping(values, &kept)
}

/// Computes `array` if its elements would be kept.
pub(super) fn compute_if_small(array: &Deferred) -> Result<()> {
    let value = array.value();
    let kept = worth_keeping(std::slice::from_ref(&value));
    if kept.first().is_some_and(|node| node[0].shares_node_with(&value)) {
        compute_keeping(Vec::new(), &kept)?;
    }
    Ok(())
}

impl Deferred {
    /// The elements, in memory of their own.
    pub fn compute(&self) -> Result<Dense> {
        let array =
            super::under_options(&[&self.clone().into()], || compute(&[self]))?.swap_remove(0);
        let _untraced = trace::suspend();
        Ok(array.dense()?.into_owned())
    }
}
