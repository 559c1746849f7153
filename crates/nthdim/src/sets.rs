//! Distinct values and membership.

use nthdim_core::Result;
use nthdim_core::op::{Distinct, Op, OrderOp};

use crate::{Array, exec};

/// What [`Array::unique_with`] found. Indices and counts are int64.
#[derive(Clone, Debug)]
pub struct Unique {
    /// The distinct values, in order.
    pub values: Array,
    /// The flat index at which each first occurs.
    pub indices: Option<Array>,
    /// For each element, the index of its value.
    pub inverse: Option<Array>,
    /// How often each occurs.
    pub counts: Option<Array>,
}

impl Array {
    /// The distinct values of the flattened array, in order. Each NaN is distinct.
    ///
    /// ```
    /// assert_eq!(nthdim::array![[3, 1], [3, 2]].unique()?, nthdim::array![1, 2, 3]);
    /// # Ok::<(), nthdim::Error>(())
    /// ```
    pub fn unique(&self) -> Result<Self> {
        Ok(self.unique_with(Distinct::default())?.values)
    }

    /// As [`Array::unique`], with what else `distinct` asks for.
    pub fn unique_with(&self, distinct: Distinct) -> Result<Unique> {
        let mut results = exec::apply_many(&Op::Order(OrderOp::Unique(distinct)), &[self])?;
        let mut last_if = |wanted: bool| if wanted { results.pop() } else { None };
        let counts = last_if(distinct.counts);
        let inverse = last_if(distinct.positions);
        let indices = last_if(distinct.positions);
        Ok(Unique { values: results.swap_remove(0), indices, inverse, counts })
    }

    /// Whether each element equals one of `members`. NaN equals nothing, and dtypes compare exactly.
    pub fn is_in(&self, members: &Self) -> Result<Self> {
        exec::apply(&Op::Order(OrderOp::IsIn { invert: false }), &[self, members])
    }

    /// The opposite of [`Array::is_in`].
    pub fn not_in(&self, members: &Self) -> Result<Self> {
        exec::apply(&Op::Order(OrderOp::IsIn { invert: true }), &[self, members])
    }
}
