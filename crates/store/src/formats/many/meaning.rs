//! Joining one variable: whether the files agree on it, and what its numbers are to mean.

use std::sync::Arc;

use nthdim_core::shape::Tuple;
use nthdim_core::{ByteOrder, DType, Result, Shape, parallel};

use super::joined::{Conversion, Joined, Part};
use super::survey::{Found, mismatch};
use super::{Along, Many};
use crate::Times;
use crate::cf::attributes::{self, IN_PACKED_UNITS, PACKING, TIME};
use crate::cf::{Encoding, SEEN_AS};
use crate::formats::{Elements, Entry, Labels};
use crate::json::{self, Object};

/// The attributes that say what numbers mean.
pub fn of(attrs: &Object) -> Object {
    attributes::only(attrs, &[&PACKING[..], &TIME, &[SEEN_AS]].concat())
}

pub fn counts_time(attrs: &Object) -> bool {
    attrs
        .get("units")
        .and_then(|units| units.as_str())
        .is_some_and(|units| units.contains(" since "))
}

fn are_times(found: &Found) -> bool {
    Times::are_meant(found.variable.meta.dtype, &found.meaning)
}

/// How `other` differs from `first`, if it does in a way that keeps them from being joined.
fn difference(first: &Found, other: &Found, along: Along) -> Option<String> {
    let (shape, other_shape) = (&first.variable.meta.shape, &other.variable.meta.shape);
    let is_joined = |axis: usize| !along.is_new && axis == along.axis;
    if shape.len() != other_shape.len()
        || (0..shape.len()).any(|axis| !is_joined(axis) && shape[axis] != other_shape[axis])
    {
        return Some(format!("its shape: {} and {}", Tuple(shape), Tuple(other_shape)));
    }
    if first.dims != other.dims {
        let names = |found: &Found| {
            Vec::from_iter(found.dims.iter().map(|dim| dim.as_deref().unwrap_or("?"))).join(", ")
        };
        return Some(format!("its dims: ({}) and ({})", names(first), names(other)));
    }
    // Images that are joined side by side lie in different places by design.
    let is_side_by_side =
        !along.is_new && matches!(first.dims[along.axis].as_deref(), Some("y" | "x"));
    if !is_side_by_side && first.georeferencing != other.georeferencing {
        return Some("its georeferencing".into());
    }
    match (first.meaning.get("units"), other.meaning.get("units")) {
        _ if are_times(first) && are_times(other) => None,
        (Some(units), Some(others)) if units != others => {
            Some(format!("its units: {units} and {others}"))
        }
        _ if are_times(first) != are_times(other) => Some("whether it holds times".into()),
        _ => None,
    }
}

impl Many {
    /// The variable at `path`, which has these `labels` in the first file and is `found` in each.
    pub(super) fn join(
        &self,
        path: &str,
        mut labels: Labels,
        along: Along,
        found: Vec<Found>,
    ) -> Result<Entry> {
        let first = &found[0];
        for other in &found {
            if let Some(difference) = difference(first, other, along) {
                let name = if path.is_empty() { "the image" } else { path };
                let how = format_args!("disagree about {name}, in {difference}");
                return Err(mismatch(&first.variable.input.path, &other.variable.input.path, how));
            }
        }
        let (dtype, conversion) = self.reconcile(path, &mut labels.attrs, &found)?;
        labels.attrs.shift_remove("actual_range");
        let mut shape: Shape = first.variable.meta.shape.clone();
        if along.is_new {
            shape.insert(0, 1);
            labels.dims.insert(0, self.dim.clone());
        }
        let mut end = 0;
        let mut parts = Vec::new();
        for (each, (path, version)) in found.iter().zip(&self.files) {
            end += if along.is_new { 1 } else { each.variable.meta.shape[along.axis] };
            let meaning =
                if conversion.needs_meaning() { json::document(&each.meaning) } else { Vec::new() };
            parts.push(Part { path: path.clone(), version: *version, end, meaning });
        }
        shape[along.axis] = end;
        let variables = found.into_iter().map(|each| each.variable).collect();
        let joined = Joined::new(path, along, (dtype, &shape), conversion, parts, variables)?;
        Ok(Entry::Array(labels, Elements::Joined(Arc::new(joined))))
    }

    /// The dtype of the joined numbers, and how those of each file become them. `attrs` are made to
    /// describe them.
    fn reconcile(
        &self,
        path: &str,
        attrs: &mut Object,
        found: &[Found],
    ) -> Result<(DType, Conversion)> {
        let first = &found[0];
        let stored = |each: &Found| each.variable.meta.dtype;
        let do_agree = found.iter().all(|each| each.meaning == first.meaning);
        if do_agree && found.iter().all(|each| stored(each) == stored(first)) {
            return Ok((stored(first), Conversion::None));
        }
        if found.iter().any(|each| attributes::rescales(&each.meaning)) || are_times(first) {
            attrs.retain(|name, _| !IN_PACKED_UNITS.contains(&name.as_str()));
        }
        attrs.retain(|name, _| !PACKING.contains(&name.as_str()) && name != SEEN_AS);
        if !self.decode {
            // No one attribute would be true of all these numbers.
            attrs.retain(|name, value| {
                !TIME.contains(&name.as_str())
                    || found.iter().all(|each| each.meaning.get(name) == Some(value))
            });
            return Ok((
                found.iter().map(stored).try_fold(stored(first), DType::promote)?,
                Conversion::Cast,
            ));
        }
        if are_times(first) {
            let (dtype, clock) = self.common_clock(path, found)?;
            attrs.extend(clock.clone());
            return Ok((dtype, Conversion::Recount(json::document(&clock))));
        }
        let mut common = None;
        for each in found {
            let encoding = Encoding::new(stored(each), ByteOrder::NATIVE, &each.meaning);
            let dtype = encoding
                .map_err(|error| error.within(crate::label(&each.variable.input.path)))?
                .dtype;
            common = Some(common.map_or(Ok(dtype), |common| dtype.promote(common))?);
        }
        attrs.shift_remove("dtype");
        Ok((common.unwrap_or(stored(first)), Conversion::Decode))
    }

    /// The dtype and the units in which the times of all the files are counted.
    fn common_clock(&self, path: &str, found: &[Found]) -> Result<(DType, Object)> {
        let mut clock = attributes::only(&found[0].meaning, &TIME);
        if found[0].dims.len() <= 1 {
            let times = parallel::map(found, Found::times)?;
            Times::refine(&mut clock, &Vec::from_iter(times.iter().flatten()))?;
            let has_gaps = times.iter().flatten().any(|times| times.instants().contains(&None));
            if has_gaps {
                clock.insert("_FillValue".into(), i64::MIN.into());
            }
            return Ok((DType::I64, clock));
        }
        // Bounds must have the units of their coordinate.
        let name = path.rsplit('/').next().unwrap_or(path);
        for entry in self.joined.values() {
            if let Entry::Array(owner, _) = entry
                && owner
                    .words("bounds")
                    .chain(owner.words("climatology"))
                    .any(|bounds| bounds == name)
            {
                clock = attributes::only(&owner.attrs, &TIME);
            }
        }
        Ok((DType::F64, clock))
    }
}
