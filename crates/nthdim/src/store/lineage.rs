//! The stored image that a deferred result was computed from, pixel by pixel.
//!
//! A median of frames or the ratio of two bands lies where its sources lie. So it is written to a TIFF or
//! FITS file with their georeferencing or header.

use nthdim_core::{Layout, Rearrange, Result};
use nthdim_graph::Slot;
use nthdim_stream::{NodeKind, Plan, TileOp, Value};

use super::{FileFormat, Settings, Stored};

/// The axes of a step's results along which the rows and the columns of `source` lie, each in its place.
#[derive(Clone, Copy)]
struct Pixels<'a> {
    source: &'a Stored,
    axes: [usize; 2],
}

/// `settings` with the attributes that `value` inherits in a file of `format`, if it inherits any.
pub(super) fn inheriting(
    settings: &Settings,
    value: &Value,
    format: FileFormat,
) -> Result<Option<Settings>> {
    if settings.attrs.is_some() || format == FileFormat::NetCdf {
        return Ok(None);
    }
    let plan = Plan::from_sources(std::slice::from_ref(value))?;
    let mut of_steps = Vec::with_capacity(plan.steps.len());
    for step in 0..plan.steps.len() {
        of_steps.push(pixels_of(&plan, step, &of_steps)?);
    }
    let Some(Pixels { source, axes: [y, x] }) = of_steps[plan.results[0].step] else {
        return Ok(None);
    };
    let mut dims = vec![None; y];
    dims.extend(["y", "x"].map(|name| Some(name.into())));
    if format == FileFormat::Tiff && x + 2 == value.shape().len() {
        // TIFF alone can have its bands last.
        dims.push(Some("s".into()));
    }
    let attrs = format.inherited(source.attrs()?);
    let is_upright = x == y + 1 && dims.len() == value.shape().len();
    Ok((is_upright && !attrs.is_empty()).then(|| Settings {
        attrs: Some(attrs),
        dims: settings.dims.clone().or(Some(dims)),
        ..settings.clone()
    }))
}

/// The pixels in the results of `step`: those of the first of its inputs whose pixels stay in place.
fn pixels_of<'a>(
    plan: &'a Plan,
    step: usize,
    earlier: &[Option<Pixels<'a>>],
) -> Result<Option<Pixels<'a>>> {
    let step = &plan.steps[step];
    let shape = &step.outputs[0].shape;
    if !step.outputs.iter().all(|output| output.is_known() && output.shape == *shape) {
        return Ok(None);
    }
    let first_kept = |moved: &dyn Fn(usize, [usize; 2]) -> Option<[usize; 2]>| {
        let kept = |(nth, &input): (usize, &Slot)| {
            let Pixels { source, axes: old } = earlier[input.step]?;
            let axes = moved(nth, old)?;
            let sides = old.map(|axis| plan.output(input).shape[axis]);
            (axes.map(|axis| shape[axis]) == sides).then_some(Pixels { source, axes })
        };
        step.inputs.iter().enumerate().find_map(kept)
    };
    Ok(match &step.kind {
        NodeKind::Extension(TileOp::Load(leaf)) => {
            let Some(source) = leaf.stored() else { return Ok(None) };
            let dims = source.dims()?;
            let axis = |name| dims.iter().position(|dim| dim.as_deref() == Some(name));
            axis("y").zip(axis("x")).map(|(y, x)| Pixels { source, axes: [y, x] })
        }
        NodeKind::Op(op) if step.inputs.iter().any(|input| earlier[input.step].is_some()) => {
            let accesses = op.access(&plan.describe(&step.inputs), shape);
            first_kept(&|nth, [y, x]| {
                Some([accesses[nth][y].result_axis()?, accesses[nth][x].result_axis()?])
            })
        }
        NodeKind::View(change) => {
            first_kept(&|_, axes| in_view(change, &plan.output(step.inputs[0]).shape, axes))
        }
        _ => None,
    })
}

/// The axes of a view that run forward through these `axes` of an array of `shape`, one step at a time.
fn in_view(change: &Rearrange, shape: &[usize], axes: [usize; 2]) -> Option<[usize; 2]> {
    let whole = Layout::contiguous(shape).ok()?;
    let view = change.apply(&whole).ok()??;
    let find = |axis: usize| {
        let mut walks = view.shape().iter().zip(view.strides());
        walks.position(|(&len, &stride)| (len, stride) == (shape[axis], whole.strides()[axis]))
    };
    Some([find(axes[0])?, find(axes[1])?])
}
