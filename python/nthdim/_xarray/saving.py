"""Saving xarray's objects.

In xarray a variable's `encoding` asks for its values to be packed, and its `attrs` say that they
are packed already. Those go to the engine as `packing` and `attrs`.
"""

from __future__ import annotations

import os
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import xarray as xr
from xarray.coding.strings import EncodedStringCoder

import nthdim as nd
from nthdim import _native

from .arrays import our_array
from .times import PACKING, clock_for_streaming, count_times

# What xarray itself calls a DataArray that has no name.
_UNNAMED = "__xarray_dataarray_variable__"


def save(
    path: Any,
    x: xr.Dataset | xr.DataArray | xr.DataTree,
    mode: str | None,
    *,
    append_dim: str | None = None,
    region: Mapping[str, slice | str] | str | None = None,
    storage_options: Mapping[str, Any] | None = None,
    **layout: Any,
) -> Any:
    """Write `x` as a group that xarray reopens, and return the group."""
    if isinstance(x, xr.DataArray):
        is_bare = path is None or os.fspath(path).endswith(".npy")
        if is_bare and append_dim is None and region is None:
            return _native.save(path, _values(x.variable), mode or "w-", **layout)
        x = x.to_dataset(name=_UNNAMED if x.name is None or x.name in x.coords else x.name)
    if path is None:
        raise ValueError("save: a dataset needs a path")
    single_file = layout.pop("single_file", None)
    if unknown := set(layout) - {"chunks", "blocks", "compression"}:
        raise TypeError(f"save: a dataset takes no {min(unknown)}; set each variable's encoding")
    nodes = x.subtree if isinstance(x, xr.DataTree) else [x]
    dims = dict.fromkeys((dim for node in nodes for dim in node.dims), "auto")
    for keyword in {"chunks", "blocks"} & set(layout):
        if not isinstance(layout[keyword], Mapping) or not set(layout[keyword]) <= set(dims):
            raise ValueError(f"save: {keyword} must map some of {tuple(dims)} to lengths")
    if isinstance(region, str):
        region = dict.fromkeys(dims, region)
    spans = None if region is None else dict(region)
    dataset = _dataset(x, layout, is_root=True)
    return _native._save_dataset(
        path, dataset, mode, append_dim, spans, single_file, storage_options
    )


def _dataset(
    x: xr.Dataset | xr.DataTree, layout: Mapping[str, Any], is_root: bool = False
) -> dict[str, Any]:
    """A dataset or a tree in the form that `_native._save_dataset` takes."""
    children = {}
    if isinstance(x, xr.DataTree):
        children = {name: _dataset(child, layout) for name, child in x.children.items()}
        # The top of what is saved has no parent in the store to inherit coordinates from.
        x = x.to_dataset(inherit=is_root)
    variables, attrs = xr.conventions.encode_dataset_coordinates(x)
    for name, variable in variables.items():
        if not all(isinstance(each, str) for each in (name, *variable.dims)) or "/" in name:
            raise ValueError(f"save: {name!r} and its dims must be named by text without a slash")
        xr.conventions.ensure_not_multiindex(variable, name)
        if not isinstance(variable.dtype, np.dtype):
            # One of pandas' own dtypes, such as a category.
            variable = xr.Variable(variable.dims, variable.values, variable.attrs)
            variables[name] = variable
        # `decode_coords="all"` moves the attributes that name other variables to the encoding.
        links = {key: variable.encoding.get(key) for key in xr.conventions.CF_RELATED_DATA}
        variable.attrs = variable.attrs | {key: link for key, link in links.items() if link}
    variables |= count_times(variables)
    return {
        "variables": {name: _variable(name, each, layout) for name, each in variables.items()},
        "coordinates": list(x.coords),
        "attrs": attrs,
        "children": children,
    }


def _variable(name: Hashable, variable: xr.Variable, layout: Mapping[str, Any]) -> dict[str, Any]:
    if variable.dtype.kind == "O":
        variable = _without_objects(name, variable)
    if variable.dtype.kind in "SUT":
        return _text(name, variable)
    return {"values": _values(variable), "layout": _layout(variable, layout)}


def _without_objects(name: Hashable, variable: xr.Variable) -> xr.Variable:
    """Python's strings or numbers as NumPy's. A missing string is an empty one, as in xarray."""
    is_missing = variable.isnull().values
    present = variable.values[~is_missing].tolist()
    for kind, missing in [(str, ""), (bytes, b""), (int | float | np.number | np.bool_, np.nan)]:
        if all(isinstance(item, kind) for item in present):
            items = np.where(is_missing, np.array(missing, object), variable.values).tolist()
            values = np.array(items, np.dtypes.StringDType() if kind is str else None)
            values = values.reshape(variable.shape)
            return xr.Variable(variable.dims, values, variable.attrs, variable.encoding)
    kinds = sorted({type(item).__name__ for item in present})
    raise TypeError(f"save: {name} holds a {' and a '.join(kinds)}, which cannot be stored")


def _text(name: Hashable, variable: xr.Variable) -> dict[str, Any]:
    if variable.encoding.get("dtype") == "S1":
        variable = EncodedStringCoder().encode(variable.to_base_variable().as_numpy(), name)
    strings = variable.values.ravel().tolist()
    is_bytes = variable.dtype.kind == "S"
    # xarray fails on a marker for missing text, and on an encoding for what is not bytes.
    unreadable = {"_FillValue"} if is_bytes else {"_FillValue", "_Encoding"}
    return {
        "strings": strings if is_bytes else [(string or "").encode() for string in strings],
        "width": variable.dtype.itemsize if is_bytes else None,
        "shape": variable.shape,
        "dims": variable.dims,
        "attrs": {key: value for key, value in variable.attrs.items() if key not in unreadable},
    }


def _values(variable: xr.Variable) -> Any:
    """Our array, an ndarray, or a stand-in that reads another engine's variable part by part."""
    if (ours := our_array(variable)) is not None:
        return ours
    if variable._in_memory or variable.ndim == 0:
        return variable.values
    return nd.wrap(_Parts(variable))


class _Parts:
    def __init__(self, variable: xr.Variable) -> None:
        self.shape, self.dtype, self._variable = variable.shape, variable.dtype, variable
        sides = {dim: each[0] for dim, each in variable.chunksizes.items()}
        sides = sides or variable.encoding.get("preferred_chunks", {})
        self.chunks = [sides.get(dim, 1) for dim in variable.dims]

    def __getitem__(self, key: tuple[slice, ...]) -> Any:
        return self._variable[key].values


def _layout(variable: xr.Variable, given: Mapping[str, Any]) -> dict[str, Any]:
    """The keywords of `nd.save` for one variable."""
    encoding = variable.encoding
    attrs = dict(variable.attrs)
    packing = {key: encoding[key] for key in PACKING if encoding.get(key) is not None}
    stored = np.dtype(encoding.get("dtype") or variable.dtype)
    if stored.kind not in "biufc":
        stored = variable.dtype
    if variable.dtype.kind in "mM":
        packing |= clock_for_streaming(variable)
        if stored.kind not in "iuf" or "units" not in encoding:
            stored = np.dtype(np.int64)
    if stored.kind == "f" and "_FillValue" not in attrs and "_FillValue" not in encoding:
        packing["_FillValue"] = np.nan
    for each in attrs, packing:
        if isinstance(fill := each.get("_FillValue"), complex | np.complexfloating):
            each["_FillValue"] = [fill.real, fill.imag]
    layout = {**given, "dims": variable.dims, "attrs": attrs, "packing": packing}
    layout["storage_dtype"] = stored
    for keyword in {"chunks", "blocks"} & set(given):
        layout[keyword] = [given[keyword].get(dim, -1) for dim in variable.dims]
    return layout
