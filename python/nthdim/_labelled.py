"""`save` and `compute`, widened to xarray's objects without importing xarray."""

from __future__ import annotations

import functools
import sys
from typing import Any

from . import _native


def _is_labelled(x: object) -> bool:
    xarray = sys.modules.get("xarray")
    return xarray is not None and isinstance(x, xarray.Dataset | xarray.DataArray | xarray.DataTree)


@functools.wraps(_native.save, assigned=["__doc__"])
def save(path: Any, x: Any, mode: str | None = None, **keywords: Any) -> Any:
    if not _is_labelled(x):
        if named := {"append_dim", "region"} & set(keywords):
            raise TypeError(
                f"save: {min(named)} is for xarray's objects; edit an array with nd.open"
            )
        return _native.save(path, x, "w-" if mode is None else mode, **keywords)
    from . import _xarray

    return _xarray.save(path, x, mode, **keywords)


@functools.wraps(_native.compute, assigned=["__doc__"])
def compute(*arrays: Any) -> Any:
    if not any(map(_is_labelled, arrays)):
        return _native.compute(*arrays)
    from . import _xarray

    return _xarray.compute(*arrays)
