"""xarray's grouped and weighted statistics as the engine's, each of which is one operation."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

import nthdim as nd

from . import methods

_SPREAD = {"skipna", "ddof"}
# The statistics that the engine takes by group, each with the keywords that it can follow.
KEYWORDS = {
    "count": set(),
    "any": set(),
    "all": set(),
    "sum": {"skipna", "min_count"},
    "prod": {"skipna", "min_count"},
    "mean": {"skipna"},
    "min": {"skipna"},
    "max": {"skipna"},
    "std": _SPREAD,
    "var": _SPREAD,
    "median": {"skipna"},
    "quantile": {"q", "method", "skipna"},
    "first": {"skipna"},
    "last": {"skipna"},
}


@dataclass
class Groups:
    """A label from 0 to `count - 1` for each position, or -1 for one that is in no group.

    No group is empty. `dim` is the dimension that results have for the groups.
    """

    labels: xr.Variable
    count: int
    dim: Hashable

    @classmethod
    def from_codes(cls, codes: xr.Variable, dim: Hashable) -> Groups:
        """xarray's codes also count the groups that are empty."""
        present = np.unique(codes.values[codes.values >= 0])
        labels = np.where(codes.values >= 0, np.searchsorted(present, codes.values), -1)
        return cls(xr.Variable(codes.dims, labels), len(present), dim)

    def can_reduce(self, x: xr.Variable) -> bool:
        return x.dtype.kind in "biuf" and set(self.labels.dims) <= set(x.dims)

    def reduce(
        self, name: str, x: xr.Variable, dims: Sequence[Hashable], **keywords: Any
    ) -> xr.Variable:
        """The statistic `name` of each group over `dims`, which include those of the labels."""
        reduced = {dim: length for dim, length in x.sizes.items() if dim in dims}
        by = {
            "axis": x.get_axis_num(tuple(reduced)),
            "by": self.labels.set_dims(reduced).values,
            "groups": self.count,
        }
        skips = methods.skips_nan(x, keywords.pop("skipna", None))
        values = _statistic(name, x.data, by, skips, **keywords)
        kept = [self.dim, *(dim for dim in x.dims if dim not in reduced)]
        result = xr.Variable(["quantile"] * (values.ndim - len(kept)) + kept, values)
        return result.transpose(self.dim, ...)


def _statistic(
    name: str,
    x: nd.Array,
    by: dict[str, Any],
    skips_nan: bool,
    min_count: int | None = None,
    **keywords: Any,
) -> Any:
    match name:
        case "count":
            return nd.count_nonzero(~nd.isnan(x), **by)
        case "any" | "all":
            skips_nan = False
        case "first" | "last":
            return _end(nd.min if name == "first" else nd.max, x, by, skips_nan)
        case "quantile":
            keywords["q"] = np.asarray(keywords["q"], np.float64)
    result = getattr(nd, "nan" * skips_nan + name)(x, **by, **keywords)
    if min_count and skips_nan:
        return nd.where(_statistic("count", x, by, False) < min_count, np.nan, result)
    return result


def _end(extreme: Any, x: nd.Array, by: dict[str, Any], skips_nan: bool) -> Any:
    """The element of each group at its least or greatest position along the one reduced axis."""
    (axis,) = by["axis"]
    x = nd.moveaxis(x, axis, 0)
    by = by | {"axis": 0}
    positions = np.arange(len(x))
    if not skips_nan:
        return nd.take(x.astype(x.dtype), extreme(positions, **by), 0)
    positions = positions.reshape(-1, *[1] * (x.ndim - 1))
    ends = extreme(nd.where(nd.isnan(x), len(x) if extreme is nd.min else -1, positions), **by)
    # Every element but the one at the end of its group becomes NaN, and so is skipped.
    is_end = nd.take(ends, np.maximum(by["by"], 0), 0) == positions
    return nd.nanmax(nd.where(is_end, x, np.nan), **by)


def weighted_quantile(
    x: xr.DataArray, weights: xr.DataArray, q: Any, dim: Any, skipna: bool | None
) -> xr.DataArray:
    dims = methods.as_dims(dim, x.dims, x.dims)
    x, weights = xr.align(x, weights, join="inner", copy=False)
    if not set(weights.dims) <= set(x.dims):
        x = xr.broadcast(x, weights)[0]
    q = np.atleast_1d(np.asarray(q, np.float64))
    spread = weights.variable.set_dims(x.dims).data
    result = methods.quantile(x.variable, q, dims, skipna, weights=spread).astype(np.float64)
    coords = {name: each for name, each in x.coords.items() if not set(each.dims) & set(dims)}
    return xr.DataArray(result, coords | {"quantile": q}, name=x.name).squeeze()
