"""NumPy's functions that are one of ours under other arguments. They keep NumPy's parameters.

A form returns `NotImplemented` for a call that is NumPy's work after all.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

import nthdim as nd

from ._native import _compute_within_budget  # type: ignore[import-not-found]

Function = Callable[..., Any]
FORMS: dict[Function, Function] = {}


def _form(of: Function) -> Callable[[Function], Function]:
    return lambda form: FORMS.setdefault(of, form)


def _of_rank(name: str, rank: int, x: Any) -> nd.Array:
    array = nd.asarray(x)
    if array.ndim < rank:
        raise ValueError(f"{name}: an array of shape {array.shape} has fewer than {rank} axes")
    return array


def _with_axes(*new: tuple[int, ...]) -> Function:
    """`atleast_1d` and its kin. `new` has the axes that an array gains, for each rank."""

    def widened(*arys: Any) -> Any:
        arrays = [nd.asarray(x) for x in arys]
        arrays = [nd.expand_dims(x, new[x.ndim]) if x.ndim < len(new) else x for x in arrays]
        return arrays[0] if len(arrays) == 1 else tuple(arrays)

    return widened


def _split(name: str, rank: int, axis: int) -> Function:
    def split(ary: Any, indices_or_sections: Any) -> Any:
        x = _of_rank(name, rank, ary)
        return nd.split(x, indices_or_sections, min(axis, x.ndim - 1))

    return split


def _by_shape_alone(function: Function) -> Function:
    """A function that reads no element, and so takes stand-ins for arrays outside memory."""

    def stand_in(x: Any) -> Any:
        if not isinstance(x, nd.Array):
            return x
        if x.flags is not None:
            return np.asarray(x)
        return np.broadcast_to(np.empty((), x.dtype), [length or 0 for length in x.shape])

    return lambda *args, **kwargs: function(
        *map(stand_in, args), **{name: stand_in(value) for name, value in kwargs.items()}
    )


@_form(np.rot90)
def _rot90(m: Any, k: int = 1, axes: Any = (0, 1)) -> Any:
    first, second = normalize_axis_tuple(axes, m.ndim)
    turned = nd.flip(m, [(), (second,), (first, second), (first,)][k % 4])
    return nd.swapaxes(turned, first, second) if k % 2 else turned


@_form(np.rollaxis)
def _rollaxis(a: Any, axis: int, start: int = 0) -> Any:
    axis = normalize_axis_index(axis, a.ndim)
    start = start if start == a.ndim else normalize_axis_index(start, a.ndim)
    return nd.moveaxis(a, axis, start - (axis < start))


@_form(np.delete)
def _delete(arr: Any, obj: Any, axis: int | None = None) -> Any:
    if axis is None or np.ndim(arr) < 2:
        return NotImplemented
    positions = np.arange(np.shape(arr)[normalize_axis_index(axis, np.ndim(arr))])
    return nd.take(arr, np.delete(positions, obj), axis)


@_form(np.select)
def _select(condlist: Any, choicelist: Any, default: Any = 0) -> Any:
    if len(condlist) != len(choicelist) or any(nd.asarray(x).dtype != bool for x in condlist):
        return NotImplemented
    chosen = nd.asarray(default, nd.result_type(*(_operand(x) for x in (*choicelist, default))))
    for condition, choice in reversed(list(zip(condlist, choicelist, strict=True))):
        chosen = nd.where(condition, choice, chosen)
    return chosen


def _operand(x: Any) -> Any:
    return x if type(x) in (bool, int, float, complex) else nd.asarray(x)


@_form(np.inner)
def _inner(a: Any, b: Any) -> Any:
    if np.ndim(a) == 0 or np.ndim(b) == 0:
        return nd.multiply(a, b)
    return nd.tensordot(a, b, (-1, -1))


@_form(np.pad)
def _pad(
    array: Any,
    pad_width: Any,
    mode: Any = "constant",
    constant_values: Any = None,
    stat_length: Any = None,
) -> Any:
    if isinstance(pad_width, dict):
        return NotImplemented
    if mode in _STATISTICS and constant_values is None and array.size:
        return _pad_with(_STATISTICS[mode], array, pad_width, stat_length)
    if mode not in ("constant", "edge", "reflect", "symmetric", "wrap") or stat_length is not None:
        return NotImplemented
    return nd.pad(array, pad_width, mode, constant_values=constant_values)


_STATISTICS: dict[str, Function] = {
    "maximum": nd.max,
    "mean": nd.mean,
    "median": nd.median,
    "minimum": nd.min,
}


def _pad_with(statistic: Function, x: nd.Array, pad_width: Any, stat_length: Any) -> Any:
    """`x` with the statistic of each end of an axis repeated beyond that end."""
    widths = np.broadcast_to(pad_width, (x.ndim, 2))
    lengths = np.broadcast_to(max(x.shape) if stat_length is None else stat_length, (x.ndim, 2))
    if widths.dtype.kind != "i" or lengths.dtype.kind != "i" or np.any(lengths < 1):
        return NotImplemented
    for axis in np.flatnonzero(widths.any(axis=1)).tolist():
        ends = slice(lengths[axis, 0]), slice(-lengths[axis, 1], None)
        margins = []
        for end, width in zip(ends, widths[axis].tolist(), strict=True):
            value = statistic(x[(slice(None),) * axis + (end,)], axis, keepdims=True)
            value = nd.round(value) if x.dtype.kind in "iu" else value
            margins.append(nd.repeat(value.astype(x.dtype), width, axis))
        x = nd.concat([margins[0], x, margins[1]], axis)
    return x


@_form(np.histogram)
def _histogram(
    a: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None
) -> Any:
    if isinstance(bins, str):
        return NotImplemented
    return nd.histogram(a, bins, range, bool(density), weights)


@_form(np.histogram_bin_edges)
def _histogram_bin_edges(a: Any, bins: Any = 10, range: Any = None, weights: Any = None) -> Any:
    return NotImplemented if isinstance(bins, str) else nd.histogram(a, bins, range)[1]


@_form(np.nonzero)
def _nonzero(a: Any) -> Any:
    """Computed, since those who call NumPy's, such as xarray's indexing, need the length."""
    return _compute_within_budget("numpy.nonzero", nd.nonzero(a))


@_form(np.einsum)
def _einsum(subscripts: Any, *operands: Any) -> Any:
    return nd.einsum(subscripts, *operands) if isinstance(subscripts, str) else NotImplemented


def _are_numbers(*values: Any) -> bool:
    """Whether each is None or one real number, which is all that our function takes there."""
    return all(
        x is None or (np.ndim(x) == 0 and np.asarray(x).dtype.kind in "biuf") for x in values
    )


def _close(ours: Function) -> Function:
    def close(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Any:
        if not _are_numbers(rtol, atol):
            return NotImplemented
        return ours(a, b, rtol, atol, bool(equal_nan))

    return close


@_form(np.nan_to_num)
def _nan_to_num(
    x: Any, copy: Any = True, nan: Any = 0.0, posinf: Any = None, neginf: Any = None
) -> Any:
    if not copy or not _are_numbers(nan, posinf, neginf):
        return NotImplemented
    return nd.nan_to_num(x, nan=nan, posinf=posinf, neginf=neginf)


def _has_times(*values: Any) -> bool:
    return any(nd.asarray(x).dtype.kind in "mM" for x in values if x is not None)


@_form(np.gradient)
def _gradient(f: Any, *varargs: Any, axis: Any = None, edge_order: int = 1) -> Any:
    if _has_times(f, *varargs):
        return NotImplemented
    return nd.gradient(f, *varargs, axis=axis, edge_order=edge_order)


@_form(np.trapezoid)
def _trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1) -> Any:
    return nd.trapezoid(y, x, dx, axis) if _are_numbers(dx) else NotImplemented


@_form(np.size)
def _size(a: Any, axis: Any = None) -> Any:
    if axis is None:
        return a.size
    lengths = [a.shape[each] for each in normalize_axis_tuple(axis, a.ndim)]
    return None if None in lengths else math.prod(lengths)


@_form(np.trace)
def _trace(a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: Any = None) -> Any:
    return a.trace(offset, axis1, axis2, dtype)


@_form(np.array_equiv)
def _array_equiv(a1: Any, a2: Any) -> bool:
    # Persisting finds a length that depends on the data.
    a1, a2 = (nd.persist(x)[0] if None in np.shape(x) else x for x in (a1, a2))
    try:
        np.broadcast_shapes(np.shape(a1), np.shape(a2))
    except ValueError:
        return False
    return bool(nd.equal(a1, a2).all())


_atleast_3d = _with_axes((0, 1, 2), (0, 2), (2,))

FORMS |= {
    np.atleast_1d: _with_axes((0,)),
    np.atleast_2d: _with_axes((0, 1), (0,)),
    np.atleast_3d: _atleast_3d,
    np.flipud: lambda m: nd.flip(_of_rank("flipud", 1, m), 0),
    np.fliplr: lambda m: nd.flip(_of_rank("fliplr", 2, m), 1),
    np.vsplit: _split("vsplit", 2, 0),
    np.hsplit: _split("hsplit", 1, 1),
    np.dsplit: _split("dsplit", 3, 2),
    np.dstack: lambda tup: nd.concat([_atleast_3d(x) for x in tup], 2),
    np.append: lambda arr, values, axis=None: nd.concat([arr, values], axis),
    np.diag: lambda v, k=0: nd.diagonal(v, k) if v.ndim == 2 else NotImplemented,
    np.extract: lambda condition, arr: nd.compress(nd.ravel(condition), nd.ravel(arr)),
    np.ediff1d: lambda ary: nd.diff(nd.ravel(ary)),
    np.union1d: lambda ar1, ar2: nd.unique(nd.concat([ar1, ar2], None)),
    np.outer: lambda a, b: nd.outer(nd.ravel(a), nd.ravel(b)),
    np.vdot: lambda a, b: nd.vecdot(nd.ravel(a), nd.ravel(b)),
    np.fix: lambda x: nd.trunc(x),
    np.isposinf: lambda x: nd.isinf(x) & ~nd.signbit(x),
    np.isneginf: lambda x: nd.isinf(x) & nd.signbit(x),
    np.isreal: lambda x: nd.imag(x) == 0,
    np.iscomplex: lambda x: nd.imag(x) != 0,
    np.isclose: _close(nd.isclose),
    np.allclose: _close(nd.allclose),
    np.where: lambda *operands: nd.where(*operands),
    np.broadcast_arrays: lambda *args: nd.broadcast_arrays(*args),
    np.shape: lambda a: a.shape,
    np.ndim: lambda a: a.ndim,
}
FORMS |= {
    function: _by_shape_alone(function)
    for function in (
        np.can_cast,
        np.common_type,
        np.diag_indices_from,
        np.einsum_path,
        np.iscomplexobj,
        np.isrealobj,
        np.may_share_memory,
        np.result_type,
        np.shares_memory,
    )
}
