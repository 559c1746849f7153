"""Functions that are widened to xarray's objects, without importing xarray."""

from __future__ import annotations

import functools
import sys
from contextlib import suppress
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
    from ._xarray.arrays import evaluate, to_numpy

    return evaluate(_native.compute, arrays, to_numpy)


@functools.wraps(_native.persist, assigned=["__doc__"])
def persist(*arrays: Any) -> Any:
    if not any(map(_is_labelled, arrays)):
        return _native.persist(*arrays)
    from ._xarray.arrays import evaluate

    return evaluate(_native.persist, arrays, lambda x: x)


@functools.wraps(_native.explain, assigned=["__doc__"])
def explain(*arrays: Any) -> Any:
    if not any(map(_is_labelled, arrays)):
        return _native.explain(*arrays)
    from ._xarray.arrays import our_variables

    plain = [x for x in arrays if not _is_labelled(x)]
    return _native.explain(*plain, *(variable.data for variable in our_variables(*arrays)))


def chunks(x: Any) -> tuple[tuple[int], ...]:
    """The body of `Array.chunks`, which is the first thing that xarray asks of an array."""
    if x.device != "cpu":
        raise AttributeError("an array on a GPU has no chunks")
    if "xarray" in sys.modules:
        # The one who asks may be another library, to which xarray's version does not matter.
        with suppress(ImportError):
            from ._xarray import hooks

            hooks.install()
    return tuple((length,) for length in x.shape)
