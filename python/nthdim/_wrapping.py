"""What `nthdim.wrap` shows of another library's array, beside its elements."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from . import _foreign
from ._mappings import to_json

# In these, Zarr v2, HDF5 and netCDF-4 keep the names of axes and their own bookkeeping.
_INTERNAL = {
    "_ARRAY_DIMENSIONS",
    "DIMENSION_LABELS",
    "_Netcdf4Coordinates",
    "_Netcdf4Dimid",
    "_nczarr_attr",
}


class Description(NamedTuple):
    source: _foreign.Source
    dims: list[str | None]
    attrs: dict[str, Any]
    is_parallel: bool


def describe(array: Any, dtype: Any) -> Description:
    """The body of `nthdim.wrap`. A `Source` is taken as it is, without dims or attributes."""
    is_bare = isinstance(array, _foreign.Source)
    source = array if is_bare else _foreign.source(array)
    if dtype is not None:
        source.dtype = dtype
    attributes = {} if is_bare else _attributes(array)
    dims = [] if is_bare else _dims(array, attributes)
    if len(dims) != len(source.shape):
        dims = [None] * len(source.shape)
    attrs = {name: value for name, value in attributes.items() if name not in _INTERNAL}
    return Description(source, dims, attrs, _is_parallel(source.array))


def _is_parallel(array: Any) -> bool:
    """Whether it is known to allow reads from several threads. netCDF4 does not."""
    zarr_array = getattr(sys.modules.get("zarr"), "Array", None)
    return type(array) in (np.ndarray, np.memmap, zarr_array)


def _dims(array: Any, attributes: Mapping[str, Any]) -> list[str | None]:
    names = (
        getattr(getattr(array, "metadata", None), "dimension_names", None)  # Zarr v3
        or attributes.get("_ARRAY_DIMENSIONS")  # Zarr v2
        or getattr(array, "dims", None)  # xarray and h5py
        or getattr(array, "dimensions", None)  # netCDF4
    )
    if not isinstance(names, Iterable):
        return []
    # h5py has an object for each axis, whose label is empty if it has none.
    labels = [getattr(name, "label", name) for name in names]
    return [label if isinstance(label, str) and label else None for label in labels]


def _attributes(array: Any) -> dict[str, Any]:
    """Those that JSON can hold."""
    if hasattr(array, "ncattrs"):
        given = {name: array.getncattr(name) for name in array.ncattrs()}
    else:
        given = getattr(array, "attrs", {})
    if not isinstance(given, Mapping):
        return {}
    attributes = {}
    for name in given:
        # h5py raises OSError for a type that it cannot read.
        with suppress(TypeError, ValueError, OSError):
            value = given[name]
            value = value.decode() if isinstance(value, bytes) else value
            to_json({name: value})
            attributes[name] = value
    return attributes
