"""Our arrays inside xarray's variables."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import xarray as xr
from xarray.backends import BackendArray
from xarray.core import indexing

import nthdim as nd

LABELLED = xr.Dataset | xr.DataArray | xr.DataTree


def our_array(variable: xr.Variable) -> nd.Array | None:
    """The array behind a variable, if it is ours. `.data` would load another engine's."""
    inner = variable._data
    while isinstance(inner, indexing.ExplicitlyIndexed) and hasattr(inner, "array"):
        inner = inner.array
    if isinstance(inner, nd.Array) and isinstance(variable.data, nd.Array):
        return variable.data
    return None


def variables_of(x: xr.Dataset | xr.DataArray | xr.DataTree) -> list[xr.Variable]:
    """All the variables of `x`, coordinates too."""
    if isinstance(x, xr.DataArray):
        return [x.variable, *x.coords.variables.values()]
    nodes = x.subtree if isinstance(x, xr.DataTree) else [x]
    return [variable for node in nodes for variable in node.variables.values()]


def our_variables(*objects: Any) -> list[xr.Variable]:
    """The variables that hold our arrays, in those of `objects` that are xarray's."""
    variables = [each for x in objects if isinstance(x, LABELLED) for each in variables_of(x)]
    return [variable for variable in variables if our_array(variable) is not None]


def evaluate(
    run: Callable[..., tuple[nd.Array, ...]],
    objects: tuple[Any, ...],
    convert: Callable[[nd.Array], Any],
) -> tuple[Any, ...]:
    """Copies of `objects` in which one call of `run` has replaced all our arrays.

    What goes back into a variable goes through `convert` first.
    """
    results = [x.copy(deep=False) if isinstance(x, LABELLED) else x for x in objects]
    variables = our_variables(*results)
    plain = [nth for nth, x in enumerate(results) if not isinstance(x, LABELLED)]
    values = run(*(results[nth] for nth in plain), *map(our_array, variables))
    for nth, value in zip(plain, values, strict=False):
        results[nth] = value
    for variable, value in zip(variables, values[len(plain) :], strict=True):
        variable.data = convert(value)
    return tuple(results)


def to_numpy(x: nd.Array) -> Any:
    """The values as an ndarray that may be written to, as those that xarray loads may."""
    return np.require(np.asarray(x), requirements="W")


def lazily_indexed(x: nd.Array) -> Any:
    """Our array as one of xarray's lazy ones, whose parts are ndarrays."""
    return indexing.LazilyIndexedArray(_Parts(x))


class _Parts(BackendArray):
    def __init__(self, x: nd.Array) -> None:
        self.shape = x.shape
        self.dtype = x.dtype
        self._x = x

    def __getitem__(self, key: Any) -> Any:
        support = indexing.IndexingSupport.BASIC
        return indexing.explicit_indexing_adapter(key, self.shape, support, self._read)

    def _read(self, key: Any) -> Any:
        return np.asarray(self._x[key])
