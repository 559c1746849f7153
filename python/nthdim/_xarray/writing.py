"""Filling the arrays that `to_zarr` and `to_netcdf` have created."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

import nthdim as nd
from nthdim._foreign import chunk_shape

# The size of what another library is given at once. With that library's copies of it, it fits in
# the 32 MB that the budget allows beside itself.
_SLAB_BYTES = 4 << 20

Region = tuple[slice, ...]


def write(sources: Sequence[Any], targets: Sequence[Any], regions: Sequence[Region | None]) -> None:
    """Assign each source to its region of its target, within the memory budget."""
    foreign = []
    for source, target, region in zip(sources, targets, regions, strict=True):
        if (stored := _as_stored(target)) is not None:
            stored[region or ...] = source
        else:
            foreign.append((source, target, region))
    # The slabs suit the target and not the plan, so each would repeat work of the others.
    computed = nd.persist(*(source for source, _, _ in foreign))
    for values, (_, target, region) in zip(computed, foreign, strict=True):
        starts = [part.start or 0 for part in region] if region else [0] * values.ndim
        for slab in _slabs(values, _unit_of_storage(target) or [1] * values.ndim):
            place = tuple(
                slice(start + part.start, start + part.stop)
                for start, part in zip(starts, slab, strict=True)
            )
            target[place or ...] = np.asarray(values[slab])


def _as_stored(target: Any) -> Any:
    """One of zarr-python's arrays as ours, if it is in a folder and in a form that we write."""
    root = getattr(getattr(target, "store", None), "root", None)
    if root is None or type(target.store).__name__ != "LocalStore":
        return None
    try:
        return nd.open(root / target.path, "r+", decode=False)
    except (PermissionError, TypeError, ValueError):
        return None


def _unit_of_storage(target: Any) -> Any:
    """The shape of what the target compresses or writes as one piece, if it has such pieces."""
    # xarray wraps the variables of a NetCDF file.
    array = target.get_array() if hasattr(target, "get_array") else target
    return getattr(array, "shards", None) or chunk_shape(array)


def _slabs(x: nd.Array, unit: Sequence[int]) -> Iterator[Region]:
    """Boxes of whole units that cover `x`, in row-major order."""
    sides = list(unit)
    for axis in reversed(range(x.ndim)):
        units = max(1, _SLAB_BYTES // (math.prod(sides) * x.itemsize))
        sides[axis] = max(1, min(sides[axis] * units, x.shape[axis]))
    cuts = [
        [slice(start, min(start + side, length)) for start in range(0, length, side)]
        for length, side in zip(x.shape, sides, strict=True)
    ]
    return itertools.product(*cuts)
