//! The keywords that split the lanes of a statistic into groups, or give them a mask or weights.

use nthdim::{Array, Axes, Over};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::error::raise;
use crate::{ArrayLike, Result};

/// The values of the keywords `by`, `groups`, `window`, `where` and `weights`.
#[derive(Default)]
pub(crate) struct Grouping {
    labels: Option<Array>,
    groups: Option<usize>,
    window: Option<usize>,
    mask: Option<Array>,
    weights: Option<Array>,
}

impl Grouping {
    /// `None` if the call of the function `name` has none of them. Any other keyword is an error.
    pub fn parse(name: &str, keywords: Option<&Bound<'_, PyDict>>) -> Result<Option<Self>> {
        let mut grouping = Self::default();
        let mut is_given = false;
        for (keyword, value) in keywords.into_iter().flatten() {
            let keyword: String = keyword.extract()?;
            let count = || match value.extract::<Option<isize>>()? {
                Some(count @ ..0) => raise!(Value, "{name}: {keyword} = {count} is negative"),
                count => Result::Ok(count.map(isize::unsigned_abs)),
            };
            let owned = |array: ArrayLike<'_>| array.array.into_owned();
            match &*keyword {
                "by" | "groups" | "window" | "where" | "weights" if value.is_none() => continue,
                "by" => {
                    grouping.labels = Some(owned(ArrayLike::read_indices(value.as_borrowed())?))
                }
                "groups" => grouping.groups = count()?,
                "window" => grouping.window = count()?,
                "where" => grouping.mask = Some(owned(value.extract()?)),
                "weights" => grouping.weights = Some(owned(value.extract()?)),
                _ => raise!(Type, "{name}() got an unexpected keyword argument '{keyword}'"),
            }
            is_given = true;
        }
        Ok(is_given.then_some(grouping))
    }

    pub fn over<'a>(&'a self, x: &'a Array, axes: Axes, skip_nan: bool) -> Over<'a> {
        let grouped = x.over(axes).by(self.labels.as_ref()).groups(self.groups).window(self.window);
        grouped.mask(self.mask.as_ref()).weights(self.weights.as_ref()).skip_nan(skip_nan)
    }
}
