"""Our arrays inside xarray's variables."""

from __future__ import annotations

from typing import Any

import numpy as np
import xarray as xr
from xarray.core.indexing import ArrayApiIndexingAdapter
from xarray.core.nputils import NumpyVIndexAdapter

import nthdim as nd
from nthdim import _native

_LABELLED = xr.Dataset | xr.DataArray | xr.DataTree


def _allow_pointwise_selection() -> None:
    """xarray refuses to pick points from any Array API array. Ours takes NumPy's keys."""
    refuse = ArrayApiIndexingAdapter._vindex_get

    def pick(self: Any, indexer: Any) -> Any:
        if isinstance(self.array, nd.Array):
            return NumpyVIndexAdapter(self.array)[indexer.tuple]
        return refuse(self, indexer)

    ArrayApiIndexingAdapter._vindex_get = pick


_allow_pointwise_selection()


def our_array(variable: xr.Variable) -> nd.Array | None:
    """The array behind a variable, if it is ours. `.data` would load another engine's."""
    inner = variable._data
    while not isinstance(inner, nd.Array) and hasattr(inner, "array"):
        inner = inner.array
    if isinstance(inner, nd.Array) and isinstance(variable.data, nd.Array):
        return variable.data
    return None


def compute(*objects: Any) -> tuple[Any, ...]:
    """Copies of `objects` with NumPy arrays in place of ours, all computed together."""
    results = [x.copy(deep=False) if isinstance(x, _LABELLED) else x for x in objects]
    variables: list[xr.Variable] = []
    for x in results:
        if isinstance(x, xr.Dataset):
            variables += x.variables.values()
        elif isinstance(x, xr.DataTree):
            variables += [each for node in x.subtree for each in node.variables.values()]
        elif isinstance(x, xr.DataArray):
            variables += [x.variable, *x.coords.variables.values()]
    variables = [variable for variable in variables if our_array(variable) is not None]
    plain = [nth for nth, x in enumerate(results) if not isinstance(x, _LABELLED)]
    values = _native.compute(*(results[nth] for nth in plain), *map(our_array, variables))
    for nth, value in zip(plain, values, strict=False):
        results[nth] = value
    for variable, value in zip(variables, values[len(plain) :], strict=True):
        variable.data = np.asarray(value)
    return tuple(results)
