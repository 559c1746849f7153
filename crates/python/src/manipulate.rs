//! The functions that rearrange, join and split arrays.

use nthdim::{Array, ByteOrder, DType, PadMode};
use nthdim_core::shape::{self, Tuple};
use nthdim_core::{Shape, Strides};
use pyo3::prelude::*;
use pyo3::types::{PyList, PyTuple};

use crate::args::{self, Ints, Order};
use crate::dtype::Descr;
use crate::error::raise;
use crate::indexing::or_flat;
use crate::{ArrayLike, PyArray, Result, add_functions, door};

/// The elements of `x` under `shape`, in which one length may be -1 for "the rest".
///
/// Memory is shared where possible; `copy=True` always copies, and `copy=False` never does.
#[pyfunction]
#[pyo3(signature = (x, /, shape, order=Order::C, *, copy=None))]
#[pyo3(text_signature = "(x, /, shape, order='C', *, copy=None)")]
fn reshape(
    py: Python<'_>,
    x: ArrayLike<'_>,
    mut shape: Ints,
    order: Order,
    copy: Option<bool>,
) -> Result<PyArray> {
    if order == Order::K {
        raise!(Value, "reshape: order must be one of C, F and A");
    } else if order.is_column_major(&x) {
        shape.0.reverse();
        let reshaped = reshape(py, x.transpose()?.into(), shape, Order::C, copy)?;
        return Ok(reshaped.array()?.transpose()?.into());
    }
    if copy == Some(false) && !x.reshapes_in_place(&shape)? {
        raise!(Value, "cannot reshape {} to {} without a copy", Tuple(x.shape()), Tuple(&shape));
    }
    match copy {
        Some(true) => door::copy(py, &[&x], || x.copy()?.reshape(&shape)),
        _ if x.in_memory().is_some_and(|x| x.layout().is_contiguous()) => {
            Ok(x.reshape(&shape)?.into())
        }
        _ => door::copy(py, &[&x], || x.reshape(&shape)),
    }
}

/// The elements of `x` along one axis, sharing its memory where possible.
#[pyfunction]
#[pyo3(signature = (x, /, order=Order::C), text_signature = "(x, /, order='C')")]
fn ravel(py: Python<'_>, x: ArrayLike<'_>, order: Order) -> Result<PyArray> {
    flatten(py, x, order, None)
}

fn flatten(py: Python<'_>, x: ArrayLike<'_>, order: Order, copy: Option<bool>) -> Result<PyArray> {
    let x = match order.axes(&x) {
        Some(axes) => x.permute_dims(&axes)?.into(),
        None => x,
    };
    reshape(py, x, Ints::one(-1), Order::C, copy)
}

/// A view of `x` with its axes in the order `axes`.
#[pyfunction]
#[pyo3(signature = (x, /, axes))]
fn permute_dims(py: Python<'_>, x: ArrayLike<'_>, axes: Ints) -> Result<PyArray> {
    door::view(py, &x, |x| x.permute_dims(&axes))
}

/// As `permute_dims`; without `axes`, they are reversed.
#[pyfunction]
#[pyo3(signature = (x, /, axes=None))]
fn transpose(py: Python<'_>, x: ArrayLike<'_>, axes: Option<Ints>) -> Result<PyArray> {
    door::view(py, &x, |x| axes.map_or_else(|| x.transpose(), |axes| x.permute_dims(&axes)))
}

/// A view of `x` with its last two axes swapped.
#[pyfunction]
#[pyo3(signature = (x, /))]
pub(crate) fn matrix_transpose(py: Python<'_>, x: ArrayLike<'_>) -> Result<PyArray> {
    door::view(py, &x, Array::matrix_transpose)
}

/// A view of `x` with two axes swapped.
#[pyfunction]
#[pyo3(signature = (x, /, axis1, axis2))]
fn swapaxes(py: Python<'_>, x: ArrayLike<'_>, axis1: isize, axis2: isize) -> Result<PyArray> {
    door::view(py, &x, |x| x.swapaxes(axis1, axis2))
}

/// A view of `x` with each axis of `source` at its place in `destination`.
#[pyfunction]
#[pyo3(signature = (x, /, source, destination))]
fn moveaxis(py: Python<'_>, x: ArrayLike<'_>, source: Ints, destination: Ints) -> Result<PyArray> {
    door::view(py, &x, |x| x.moveaxis(&source, &destination))
}

/// A view of `x` with new axes of length 1, at these places in the result.
#[pyfunction]
#[pyo3(signature = (x, /, axis=Ints::one(0)), text_signature = "(x, /, axis=0)")]
fn expand_dims(py: Python<'_>, x: ArrayLike<'_>, axis: Ints) -> Result<PyArray> {
    door::view(py, &x, |x| x.expand_dims(&axis))
}

/// A view of `x` without these axes, which have length 1; for `None`, without every such axis.
#[pyfunction]
#[pyo3(signature = (x, /, axis=None))]
fn squeeze(py: Python<'_>, x: ArrayLike<'_>, axis: Option<Ints>) -> Result<PyArray> {
    door::view(py, &x, |x| x.squeeze(axis.as_deref()))
}

/// A view of `x` in reverse order along these axes, or along all for `None`.
#[pyfunction]
#[pyo3(signature = (x, /, axis=None))]
fn flip(py: Python<'_>, x: ArrayLike<'_>, axis: Option<Ints>) -> Result<PyArray> {
    door::view(py, &x, |x| x.flip(axis.as_deref()))
}

/// A view of diagonal `offset` of two axes, which give way to a new last axis.
#[pyfunction]
#[pyo3(signature = (x, /, offset=0, axis1=0, axis2=1))]
fn diagonal(
    py: Python<'_>,
    x: ArrayLike<'_>,
    #[pyo3(from_py_with = args::diagonal)] offset: isize,
    axis1: isize,
    axis2: isize,
) -> Result<PyArray> {
    door::view(py, &x, |x| x.diagonal(offset, [axis1, axis2]))
}

/// A view of every window of `window_shape` over the axes `axis` (by default all), on new last axes.
#[pyfunction]
#[pyo3(signature = (x, /, window_shape, axis=None))]
fn sliding_window_view(
    py: Python<'_>,
    x: ArrayLike<'_>,
    window_shape: Ints,
    axis: Option<Ints>,
) -> Result<PyArray> {
    let (lens, rank) = (window_shape.lengths()?, x.ndim());
    let axes = axis.map_or_else(|| (0..rank as isize).collect(), |axes| axes.0);
    if lens.len() != axes.len() {
        raise!(
            Value,
            "sliding_window_view: window {} does not match axes {}",
            Tuple(&lens),
            Tuple(&axes)
        );
    }
    door::view(py, &x, |x| {
        axes.iter().zip(lens).try_fold(x.clone(), |x, (&axis, len)| {
            x.sliding_windows(shape::axis(axis, rank)? as isize, len)
        })
    })
}

/// A view of `x` repeated to fill `shape`. Where any element repeats, it is read-only.
#[pyfunction]
#[pyo3(signature = (x, /, shape))]
fn broadcast_to(py: Python<'_>, x: ArrayLike<'_>, shape: Ints) -> Result<PyArray> {
    let shape = shape.lengths()?;
    door::view(py, &x, |x| x.broadcast_to(&shape))
}

/// Views of the arrays, each broadcast to their common shape.
#[pyfunction]
#[pyo3(signature = (*arrays))]
fn broadcast_arrays<'py>(arrays: &Bound<'py, PyTuple>) -> Result<Bound<'py, PyTuple>> {
    let py = arrays.py();
    args::with_arrays(&args::items(arrays)?, |arrays| {
        let weight = door::weight(arrays.iter().copied().filter(|x| x.in_memory().is_none()));
        args::tuple(py, door::run(py, weight, || Array::broadcast_arrays(arrays))?)
    })
}

/// The shape that all of these broadcast to.
#[pyfunction]
#[pyo3(signature = (*shapes))]
fn broadcast_shapes<'py>(shapes: &Bound<'py, PyTuple>) -> Result<Bound<'py, PyTuple>> {
    let mut common = Shape::new();
    for shape in shapes {
        common = shape::broadcast(&common, &shape.extract::<Ints>()?.lengths()?)?;
    }
    Ok(PyTuple::new(shapes.py(), common)?)
}

/// The arrays one after another along `axis`, in their common dtype. `None` flattens them first.
#[pyfunction]
#[pyo3(signature = (arrays, /, axis=Some(0)), text_signature = "(arrays, /, axis=0)")]
fn concat(arrays: &Bound<'_, PyAny>, axis: Option<isize>) -> Result<PyArray> {
    match axis {
        Some(axis) => join(arrays, |arrays| Array::concat(arrays, axis)),
        None => join_each(arrays, Array::ravel, |_| 0),
    }
}

fn join(
    arrays: &Bound<'_, PyAny>,
    work: impl FnOnce(&[&Array]) -> nthdim::Result<Array> + Send,
) -> Result<PyArray> {
    args::with_arrays(&args::items(arrays)?, |parts| door::copy(arrays.py(), parts, || work(parts)))
}

/// Concatenates what `prepare` makes of each array, along the axis that suits the rank of the first.
fn join_each(
    arrays: &Bound<'_, PyAny>,
    prepare: fn(&Array) -> nthdim::Result<Array>,
    axis: fn(usize) -> isize,
) -> Result<PyArray> {
    join(arrays, |arrays| {
        let parts = arrays.iter().map(|x| prepare(x)).collect::<nthdim::Result<Vec<_>>>()?;
        Array::concat(&parts.iter().collect::<Vec<_>>(), axis(parts.first().map_or(0, Array::ndim)))
    })
}

fn with_rank(x: &Array, rank: usize) -> nthdim::Result<Array> {
    x.expand_dims(&(0..rank.saturating_sub(x.ndim()) as isize).collect::<Strides>())
}

/// Arrays of one shape, side by side along a new `axis`.
#[pyfunction]
#[pyo3(signature = (arrays, /, axis=0))]
fn stack(arrays: &Bound<'_, PyAny>, axis: isize) -> Result<PyArray> {
    join(arrays, |arrays| Array::stack(arrays, axis))
}

/// The arrays one below another. A 1-D array is a row.
#[pyfunction]
#[pyo3(signature = (arrays, /))]
fn vstack(arrays: &Bound<'_, PyAny>) -> Result<PyArray> {
    join_each(arrays, |x| with_rank(x, 2), |_| 0)
}

/// The arrays side by side: along their second axis, or their only one.
#[pyfunction]
#[pyo3(signature = (arrays, /))]
fn hstack(arrays: &Bound<'_, PyAny>) -> Result<PyArray> {
    join_each(arrays, |x| with_rank(x, 1), |rank| isize::from(rank > 1))
}

/// The arrays side by side. A 1-D array is a column.
#[pyfunction]
#[pyo3(signature = (arrays, /))]
fn column_stack(arrays: &Bound<'_, PyAny>) -> Result<PyArray> {
    join_each(arrays, |x| if x.ndim() < 2 { x.reshape(&[-1, 1]) } else { Ok(x.clone()) }, |_| 1)
}

fn views(
    py: Python<'_>,
    x: &Array,
    work: impl FnOnce() -> nthdim::Result<Vec<Array>> + Send,
) -> Result<Vec<Array>> {
    door::run(py, x.in_memory().map_or(usize::MAX, |_| 0), work)
}

/// A tuple of views of `x`, one at each position along `axis`, without that axis.
#[pyfunction]
#[pyo3(signature = (x, /, *, axis=0))]
fn unstack<'py>(py: Python<'py>, x: ArrayLike<'_>, axis: isize) -> Result<Bound<'py, PyTuple>> {
    args::tuple(py, views(py, &x, || x.unstack(axis))?)
}

/// A list of views that divide `x` along `axis`: into so many equal parts, or at these positions.
#[pyfunction]
#[pyo3(signature = (x, /, indices_or_sections, axis=0))]
fn split<'py>(
    x: ArrayLike<'_>,
    indices_or_sections: &Bound<'py, PyAny>,
    axis: isize,
) -> Result<Bound<'py, PyList>> {
    let len = x.shape()[shape::axis(axis, x.ndim()).map_err(|error| error.within("split"))?];
    if indices_or_sections.is_instance_of::<pyo3::types::PyInt>()
        || indices_or_sections.len().is_err()
    {
        let count: isize = indices_or_sections.extract()?;
        if count > 0 && !len.is_multiple_of(count.unsigned_abs()) {
            raise!(Value, "split: a length of {len} does not divide into {count} equal parts");
        }
    }
    array_split(x, indices_or_sections, axis)
}

/// As `split`, but if the parts cannot be equal, the first ones are longer by one.
#[pyfunction]
#[pyo3(signature = (x, /, indices_or_sections, axis=0))]
fn array_split<'py>(
    x: ArrayLike<'_>,
    indices_or_sections: &Bound<'py, PyAny>,
    axis: isize,
) -> Result<Bound<'py, PyList>> {
    let (py, cuts) =
        (indices_or_sections.py(), ArrayLike::read_indices(indices_or_sections.as_borrowed())?);
    let positions = integers(py, "split", &cuts)?;
    let parts = views(py, &x, || match cuts.ndim() {
        0 => x.split(positions[0].max(0).unsigned_abs(), axis),
        _ => x.split_at(&positions, axis),
    })?;
    Ok(PyList::new(py, parts.into_iter().map(PyArray::from))?)
}

fn integers(py: Python<'_>, call: &str, x: &Array) -> Result<Vec<isize>> {
    if !x.dtype().is_integer() {
        raise!(Type, "{call}: expected integers, not {}", x.dtype());
    }
    let read = || x.astype(DType::I64)?.compute_within_budget(call)?.to_vec::<i64>();
    Ok(door::run(py, door::weight([x]), read)?.into_iter().map(|int| int as isize).collect())
}

/// `x` with its elements moved on by `shift` along `axis`, wrapping round; `None` rolls it flat.
#[pyfunction]
#[pyo3(signature = (x, /, shift, axis=None))]
fn roll(py: Python<'_>, x: ArrayLike<'_>, shift: Ints, axis: Option<Ints>) -> Result<PyArray> {
    let axes = axis.as_deref().unwrap_or(&[0]);
    let Ok(count) = shape::broadcast(&[shift.len()], &[axes.len()]) else {
        raise!(Value, "roll: shifts {} do not match axes {}", Tuple(&shift), Tuple(axes));
    };
    let shifts = shift.iter().copied().cycle().zip(axes.iter().copied().cycle()).take(count[0]);
    let rolled = |x: &Array| x.roll(&shifts.collect::<smallvec::SmallVec<[_; 4]>>());
    door::copy(py, &[&x], || match axis.is_some() || x.ndim() == 1 {
        true => rolled(&x),
        false => rolled(&x.ravel()?)?
            .reshape(&x.shape().iter().map(|&len| len as isize).collect::<Strides>()),
    })
}

/// The whole of `x`, so many times along each axis.
#[pyfunction]
#[pyo3(signature = (x, repetitions, /))]
fn tile(py: Python<'_>, x: ArrayLike<'_>, repetitions: Ints) -> Result<PyArray> {
    let counts = repetitions.lengths()?;
    let weight = counts.iter().copied().fold(door::weight([&*x]), usize::saturating_mul);
    door::run(py, weight, || x.tile(&counts)).map(PyArray::from)
}

/// Each element along `axis` as often as `repeats` says: one integer, or one for each.
///
/// With `axis=None`, `x` is flattened first.
#[pyfunction]
#[pyo3(signature = (x, repeats, /, axis=None))]
fn repeat(x: ArrayLike<'_>, repeats: &Bound<'_, PyAny>, axis: Option<isize>) -> Result<PyArray> {
    let (py, counts) = (repeats.py(), ArrayLike::read_indices(repeats.as_borrowed())?);
    door::copy(py, &[&x, &counts], || or_flat(&x, axis, |x, axis| x.repeat(&counts, axis)))
}

/// `x` with cells added at the ends of each axis.
///
/// `pad_width` and `constant_values` broadcast to a pair (before, after) for each axis. `mode` is
/// `"constant"`, `"edge"`, `"reflect"`, `"symmetric"` or `"wrap"`, as in NumPy.
#[pyfunction]
#[pyo3(signature = (x, /, pad_width, mode="constant", *, constant_values=None))]
#[pyo3(text_signature = "(x, /, pad_width, mode='constant', *, constant_values=0)")]
fn pad(
    x: ArrayLike<'_>,
    pad_width: &Bound<'_, PyAny>,
    mode: &str,
    constant_values: Option<&Bound<'_, PyAny>>,
) -> Result<PyArray> {
    let (py, widths) = (pad_width.py(), ArrayLike::read_indices(pad_width.as_borrowed())?);
    let widths = integers(
        py,
        "pad",
        &widths.broadcast_to(&[x.ndim(), 2]).map_err(|error| error.within("pad"))?,
    )?;
    if let Some(width) = widths.iter().find(|&&width| width < 0) {
        raise!(Value, "pad: width {width} is negative");
    }
    let widths: Vec<_> =
        widths.as_chunks::<2>().0.iter().map(|pair| pair.map(isize::unsigned_abs)).collect();
    let mode = match (mode, constant_values) {
        ("constant", _) => None,
        (_, Some(_)) => raise!(Value, "pad: mode {mode:?} takes no constant_values"),
        ("edge", _) => Some(PadMode::Edge),
        ("reflect", _) => Some(PadMode::Reflect),
        ("symmetric", _) => Some(PadMode::Symmetric),
        ("wrap", _) => Some(PadMode::Wrap),
        _ => raise!(Value, "pad: there is no mode {mode:?}"),
    };
    let values = match constant_values {
        Some(values) => ArrayLike::read_as(values.as_borrowed(), x.dtype())?.array.into_owned(),
        None => Array::zeros(x.dtype(), &[])?,
    };
    let weight = widths.iter().flatten().copied().fold(door::weight([&*x]), usize::saturating_add);
    let padded =
        || mode.map_or_else(|| x.pad_constant(&widths, &values), |mode| x.pad(&widths, mode));
    door::run(py, weight, padded).map(PyArray::from)
}

#[pymethods]
impl PyArray {
    /// A view with the axes in reverse order.
    #[getter(T)]
    fn reversed_axes(&self, py: Python<'_>) -> Result<Self> {
        door::view(py, &*self.array()?, Array::transpose)
    }

    /// A view with the last two axes swapped.
    #[getter(mT)]
    fn swapped_last_axes(&self, py: Python<'_>) -> Result<Self> {
        door::view(py, &*self.array()?, Array::matrix_transpose)
    }

    /// As `nthdim.reshape`. The shape is one sequence or several integers.
    #[pyo3(signature = (*shape, order=Order::C, copy=None))]
    #[pyo3(text_signature = "($self, *shape, order='C', copy=None)")]
    fn reshape(
        slf: &Bound<'_, Self>,
        shape: &Bound<'_, PyTuple>,
        order: Order,
        copy: Option<bool>,
    ) -> Result<Self> {
        reshape(slf.py(), slf.extract()?, Ints::spread(shape)?, order, copy)
    }

    /// As `nthdim.transpose`. The axes are one sequence or several integers.
    #[pyo3(signature = (*axes))]
    fn transpose(slf: &Bound<'_, Self>, axes: &Bound<'_, PyTuple>) -> Result<Self> {
        let given = axes.iter_borrowed().next().is_some_and(|first| !first.is_none());
        transpose(slf.py(), slf.extract()?, given.then(|| Ints::spread(axes)).transpose()?)
    }

    /// As `nthdim.ravel`.
    #[pyo3(signature = (order=Order::C), text_signature = "($self, order='C')")]
    fn ravel(slf: &Bound<'_, Self>, order: Order) -> Result<Self> {
        ravel(slf.py(), slf.extract()?, order)
    }

    /// A copy of the elements along one axis.
    #[pyo3(signature = (order=Order::C), text_signature = "($self, order='C')")]
    fn flatten(slf: &Bound<'_, Self>, order: Order) -> Result<Self> {
        flatten(slf.py(), slf.extract()?, order, Some(true))
    }

    /// As `nthdim.squeeze`.
    #[pyo3(signature = (axis=None))]
    fn squeeze(slf: &Bound<'_, Self>, axis: Option<Ints>) -> Result<Self> {
        squeeze(slf.py(), slf.extract()?, axis)
    }

    /// As `nthdim.swapaxes`.
    fn swapaxes(slf: &Bound<'_, Self>, axis1: isize, axis2: isize) -> Result<Self> {
        swapaxes(slf.py(), slf.extract()?, axis1, axis2)
    }

    /// As `nthdim.diagonal`.
    #[pyo3(signature = (offset=0, axis1=0, axis2=1))]
    fn diagonal(
        slf: &Bound<'_, Self>,
        #[pyo3(from_py_with = args::diagonal)] offset: isize,
        axis1: isize,
        axis2: isize,
    ) -> Result<Self> {
        diagonal(slf.py(), slf.extract()?, offset, axis1, axis2)
    }

    /// As `nthdim.repeat`.
    #[pyo3(signature = (repeats, axis=None))]
    fn repeat(
        slf: &Bound<'_, Self>,
        repeats: &Bound<'_, PyAny>,
        axis: Option<isize>,
    ) -> Result<Self> {
        repeat(slf.extract()?, repeats, axis)
    }

    /// The same bytes read as `dtype`. One of another size changes the length of the last axis.
    #[pyo3(signature = (dtype=None))]
    fn view(&self, py: Python<'_>, dtype: Option<Descr>) -> Result<Self> {
        door::view(py, &*self.array()?, |x| match dtype {
            Some(Descr { dtype, byte_order: ByteOrder::NATIVE }) => x.view_as(dtype),
            Some(descr) if x.device() != nthdim::Device::Cpu => x.to_byte_order(descr.byte_order),
            Some(descr) => Ok(x
                .view_as(descr.dtype)?
                .compute_within_budget("view")?
                .dense()?
                .into_owned()
                .with_byte_order(descr.byte_order)
                .into()),
            None => Ok(x.clone()),
        })
    }
}

pub(crate) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    add_functions!(module, reshape, ravel, permute_dims, transpose, matrix_transpose, swapaxes);
    add_functions!(module, moveaxis, expand_dims, squeeze, flip, diagonal, sliding_window_view);
    add_functions!(module, broadcast_to, broadcast_arrays, broadcast_shapes);
    add_functions!(
        module,
        concat,
        stack,
        vstack,
        hstack,
        column_stack,
        unstack,
        split,
        array_split
    );
    add_functions!(module, roll, tile, repeat, pad);
    module.add("concatenate", module.getattr("concat")?)
}
