"""xarray's methods that would load our arrays or call NumPy on them, as calls to the engine."""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np
import xarray as xr

import nthdim as nd

from .chunk_manager import ChunkManager


def skips_nan(x: xr.Variable | xr.DataArray, skipna: bool | None) -> bool:
    """xarray's rule: NaN is skipped unless it is asked not to be."""
    return bool(x.dtype.kind in "fc" and (skipna is None or skipna))


def as_dims(dim: Any, default: Sequence[Hashable], every: Sequence[Hashable]) -> list[Hashable]:
    """The names that a `dim` argument stands for."""
    if dim is None or dim is ...:
        return list(default if dim is None else every)
    return [dim] if isinstance(dim, str) or not np.iterable(dim) else list(dim)


def quantile(
    x: xr.Variable, q: Any, dims: Sequence[Hashable], skipna: bool | None, **keywords: Any
) -> xr.Variable:
    q = np.asarray(q, np.float64)
    function = nd.nanquantile if skips_nan(x, skipna) else nd.quantile
    values = function(x.data, q, x.get_axis_num(tuple(dims)), **keywords)
    kept = [dim for dim in x.dims if dim not in dims]
    return xr.Variable(["quantile"] * q.ndim + kept, values)


def rank(x: xr.Variable, dim: Hashable, pct: bool) -> xr.Variable:
    ranks = x.copy(deep=False, data=nd.rank(x.data, x.get_axis_num(dim)))
    return ranks / x.count(dim) if pct else ranks


def rolling_median(x: nd.Array, axis: int, window: int, min_count: int, center: bool) -> nd.Array:
    if x.dtype.kind != "f":
        x = x.astype(np.promote_types(x.dtype, np.float32))
    # xarray takes a window that is longer than the axis, which finds only NaN there.
    length = x.shape[axis]
    if window > length:
        widths = [(0, window - length if each == axis else 0) for each in range(x.ndim)]
        padded = nd.pad(x, widths, constant_values=np.nan)
        return rolling_median(padded, axis, window, min_count, center)[
            (slice(None),) * axis + (slice(length),)
        ]
    return nd.rolling_median(x, window, axis, min_count, center=center)


def fill_forward(push: Callable[..., Any], x: nd.Array, limit: int | None, axis: int) -> Any:
    """`push` is xarray's function for ndarrays."""
    if x.dtype.kind in "biu":
        return x
    function = functools.partial(push, n=limit, axis=-1)
    return ChunkManager().apply_gufunc(
        function, "(n)->(n)", x, axis=axis, output_dtypes=x.dtype, temporaries=2
    )


def least_squares(solve: Callable[..., Any], lhs: Any, rhs: nd.Array, **keywords: Any) -> Any:
    """The coefficients and residuals of each series. `solve` is xarray's function for ndarrays."""

    def fit(series: Any) -> Any:
        columns = series.reshape(-1, series.shape[-1]).T
        coefficients, residuals = solve(lhs, columns, **keywords)
        return np.vstack([coefficients, residuals]).T.reshape(*series.shape[:-1], -1)

    # As one result, both come from one call.
    both = ChunkManager().apply_gufunc(
        fit,
        "(n)->(k)",
        rhs,
        axis=0,
        output_sizes={"k": lhs.shape[1] + 1},
        output_dtypes=np.result_type(lhs.dtype, rhs.dtype),
    )
    return both[:-1], both[-1]


def unstack(x: xr.Variable, index: Any, dim: Hashable, fill: tuple[Any, ...]) -> xr.Variable:
    """`dim` spread over the levels of a MultiIndex. `fill` has the value for gaps, if one is given.

    xarray assigns to an empty array, which needs all of it in memory. This selects instead.
    """
    positions = np.full(index.levshape, -1)
    positions[tuple(index.codes)] = np.arange(len(index))
    others = [each for each in x.dims if each != dim]
    axis = x.get_axis_num(dim)
    values = nd.take(x.data, np.maximum(positions, 0).ravel(), axis)
    values = values.reshape(*x.shape[:axis], *positions.shape, *x.shape[axis + 1 :])
    dims = [*x.dims[:axis], *index.names, *x.dims[axis + 1 :]]
    spread = xr.Variable(dims, values)
    if (positions < 0).any():
        fill = tuple(np.array(value, x.dtype) for value in fill)
        spread = spread.where(xr.Variable(index.names, positions >= 0), *fill)
    return xr.Variable(dims, spread.data, x.attrs, x.encoding).transpose(*others, *index.names)
