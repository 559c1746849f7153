"""The xarray engine "nthdim", and saving and computing xarray's objects.

Variables are handed to xarray as our own arrays, which it computes on through the Array API. They
are unpacked and masked by our engine, since xarray would load them to do that.
"""

from __future__ import annotations

import base64
import os
import struct
from collections.abc import Hashable, Iterable, Mapping
from typing import Any

import numpy as np
import xarray as xr
from xarray.backends import AbstractDataStore, BackendEntrypoint
from xarray.core.indexing import ArrayApiIndexingAdapter
from xarray.core.nputils import NumpyVIndexAdapter

import nthdim as nd

from . import _native

# What xarray itself calls a DataArray that has no name.
_UNNAMED = "__xarray_dataarray_variable__"
_PACKING = ("_FillValue", "missing_value", "scale_factor", "add_offset", "_Unsigned")


def _allow_pointwise_selection() -> None:
    """xarray refuses to pick points from any Array API array. Ours takes NumPy's keys."""
    refuse = ArrayApiIndexingAdapter._vindex_get

    def pick(self: Any, indexer: Any) -> Any:
        if isinstance(self.array, nd.Array):
            return NumpyVIndexAdapter(self.array)[indexer.tuple]
        return refuse(self, indexer)

    ArrayApiIndexingAdapter._vindex_get = pick


_allow_pointwise_selection()


class Backend(BackendEntrypoint):
    """`xr.open_dataset(path, engine="nthdim")`."""

    description = "Open Zarr stores as deferred nthdim arrays"
    supports_groups = True

    def open_dataset(
        self,
        filename_or_obj: Any,
        *,
        drop_variables: str | Iterable[str] | None = None,
        mask_and_scale: bool = True,
        decode_times: Any = True,
        decode_timedelta: Any = None,
        decode_coords: Any = True,
        use_cftime: bool | None = None,
        group: str | None = None,
        storage_options: Mapping[str, Any] | None = None,
    ) -> xr.Dataset:
        dropped = {drop_variables} if isinstance(drop_variables, str) else set(drop_variables or ())
        decoded, raw = _open(filename_or_obj, group, storage_options)
        store = _Store(decoded, raw, dropped, bool(mask_and_scale), bool(decode_times))
        dataset = xr.decode_cf(
            store,
            mask_and_scale=mask_and_scale,
            decode_times=decode_times,
            decode_timedelta=decode_timedelta,
            decode_coords=decode_coords,
            use_cftime=use_cftime,
        )
        # xarray has wrapped each array in its own lazy indexing, which transposes point by point.
        for name, variable in dataset.variables.items():
            given = store.variables[str(name)].data
            if isinstance(given, nd.Array) and given.dtype == variable.dtype:
                variable.data = given
                # That is the type of the values, which may not be how they are stored.
                variable.encoding.pop("dtype", None)
        # xarray would otherwise note the URL here, with any secret in it.
        dataset.encoding["source"] = store.source
        return dataset

    def open_groups_as_dict(self, filename_or_obj: Any, **keywords: Any) -> dict[str, xr.Dataset]:
        top = (keywords.pop("group", None) or "").strip("/")
        pending = [("", _open(filename_or_obj, top, keywords.get("storage_options"))[0])]
        datasets = {}
        while pending:
            path, node = pending.pop(0)
            datasets[path or "/"] = self.open_dataset(filename_or_obj, group=top + path, **keywords)
            members = _members(node, set()).items()
            pending += [(f"{path}/{name}", x) for name, x in members if isinstance(x, nd.Group)]
        return datasets

    def open_datatree(self, filename_or_obj: Any, **keywords: Any) -> xr.DataTree:
        return xr.DataTree.from_dict(self.open_groups_as_dict(filename_or_obj, **keywords))


def _open(path: Any, group: str | None, storage_options: Mapping[str, Any] | None) -> list[Any]:
    """The array or group at `path`, decoded and raw."""
    nodes: list[Any] = [nd.open(path, "r", decode, storage_options) for decode in (True, False)]
    inner = (group or "").strip("/")
    if inner and not (isinstance(nodes[0], nd.Group) and inner in nodes[0]):
        raise FileNotFoundError(f"{_label(nodes[0])}: it has no group {inner!r}")
    return [node[inner] for node in nodes] if inner else nodes


def _label(node: Any) -> str:
    return str(node.path if isinstance(node, nd.Group) else node._place[1])


def _members(node: Any, dropped: set[str]) -> dict[str, Any]:
    """By name, with None for what is neither numbers nor a group. An array is its own member."""
    if isinstance(node, nd.Array):
        return {os.path.splitext(os.path.basename(_label(node).rstrip("/")))[0]: node}
    members: dict[str, Any] = dict.fromkeys(name for name in node if name not in dropped)
    for name in members:
        try:
            members[name] = node[name]
        except TypeError:
            continue
    return members


def _named(dims: Iterable[str | None] | None, shape: tuple[int, ...], owner: str) -> list[str]:
    return [name or f"{owner}_dim_{axis}" for axis, name in enumerate(dims or [None] * len(shape))]


class _Store(AbstractDataStore):
    """The variables of a group. Labels along an axis are in NumPy's memory, and the rest stored."""

    def __init__(
        self, decoded: Any, raw: Any, dropped: set[str], unpack: bool, read_times: bool
    ) -> None:
        self.source = _label(decoded)
        self.attrs = dict(decoded.attrs.items()) if isinstance(decoded, nd.Group) else {}
        self.variables: dict[str, xr.Variable] = {}
        arrays, numbers = _members(decoded, dropped), _members(raw, dropped)
        attrs = {name: dict(x.attrs.items()) for name, x in numbers.items() if x is not None}
        mentions = [self.attrs.get("coordinates")]
        mentions += [each.get(key) for each in attrs.values() for key in ("coordinates", "bounds")]
        coordinates = {name for text in mentions if isinstance(text, str) for name in text.split()}
        for name, x in arrays.items():
            if x is None:
                self.variables[name] = _text(decoded, name)
            if not isinstance(x, nd.Array):
                continue
            dims, is_time = _named(x.dims, x.shape, name), x.dtype.kind in "mM"
            is_thin = x.ndim < 2 or (x.ndim == 2 and x.shape[1] == 2)
            is_label = dims == [name] or (is_thin and (is_time or name in coordinates))
            # xarray decodes times along an axis itself, as it knows more calendars and keeps units.
            is_cf_time = is_time and "_nthdim" not in attrs[name] and numbers[name].dtype != x.dtype
            if (is_cf_time and (is_label or not read_times)) or not (unpack or is_time):
                x, shown = numbers[name], _with_plain_fill(attrs[name], numbers[name].dtype)
            else:
                shown = dict(x.attrs.items())
            encoding = {}
            if chunk := x.chunk_shape:
                encoding["preferred_chunks"] = dict(zip(dims, chunk, strict=True))
            data = np.asarray(x) if is_label else x
            self.variables[name] = xr.Variable(dims, data, shown, encoding)

    def get_variables(self) -> dict[str, xr.Variable]:
        return self.variables

    def get_attrs(self) -> dict[str, Any]:
        return self.attrs


def _text(group: Any, name: str) -> xr.Variable:
    strings, shape, dims, attrs = group._node.text(name)
    return xr.Variable(_named(dims, shape, name), np.array(strings, str).reshape(shape), attrs)


def _with_plain_fill(attrs: dict[str, Any], dtype: np.dtype[Any]) -> dict[str, Any]:
    """Zarr v3 holds the `_FillValue` of floats as base64."""
    fill = attrs.get("_FillValue")
    if dtype.kind == "f" and isinstance(fill, str):
        fill = dtype.type(*struct.unpack("<d", base64.b64decode(fill)))
    return attrs if fill is None else attrs | {"_FillValue": fill}


def _ours(variable: xr.Variable) -> nd.Array | None:
    """The array behind a variable, if it is ours. `.data` would load another engine's."""
    inner = variable._data
    while not isinstance(inner, nd.Array) and hasattr(inner, "array"):
        inner = inner.array
    if isinstance(inner, nd.Array) and isinstance(variable.data, nd.Array):
        return variable.data
    return None


def compute(*objects: Any) -> tuple[Any, ...]:
    """Copies of `objects` with NumPy arrays in place of ours, all computed together."""
    results = [
        x.copy(deep=False) if isinstance(x, xr.Dataset | xr.DataArray) else x for x in objects
    ]
    variables: list[xr.Variable] = []
    for x in results:
        if isinstance(x, xr.Dataset):
            variables += x.variables.values()
        elif isinstance(x, xr.DataArray):
            variables += [x.variable, *x.coords.variables.values()]
    variables = [variable for variable in variables if _ours(variable) is not None]
    plain = [nth for nth, x in enumerate(results) if not isinstance(x, xr.Dataset | xr.DataArray)]
    values = _native.compute(*(results[nth] for nth in plain), *map(_ours, variables))
    for nth, value in zip(plain, values, strict=False):
        results[nth] = value
    for variable, value in zip(variables, values[len(plain) :], strict=True):
        variable.data = np.asarray(value)
    return tuple(results)


def save(
    path: Any,
    x: xr.Dataset | xr.DataArray,
    mode: str,
    *,
    storage_options: Mapping[str, Any] | None = None,
    **layout: Any,
) -> Any:
    """Write `x` as a group that xarray reopens, and return the group."""
    if isinstance(x, xr.DataArray):
        if path is None or os.fspath(path).endswith(".npy"):
            return _native.save(path, _values(x.variable), mode, **layout)
        x = x.to_dataset(name=_UNNAMED if x.name is None or x.name in x.coords else x.name)
    if mode not in ("w-", "w"):
        raise ValueError(f'save: the mode must be "w-" or "w", not {mode!r}')
    if path is None:
        raise ValueError("save: a dataset needs a path")
    single_file = layout.pop("single_file", None)
    if unknown := set(layout) - {"chunks", "blocks", "compression"}:
        raise TypeError(f"save: a dataset takes no {min(unknown)}; set each variable's encoding")
    for keyword in {"chunks", "blocks"} & set(layout):
        if not isinstance(layout[keyword], Mapping) or not set(layout[keyword]) <= set(x.dims):
            raise ValueError(f"save: {keyword} must map some of {tuple(x.dims)} to lengths")

    variables, attrs = xr.conventions.encode_dataset_coordinates(x)
    arrays, labels = [], []
    for name, variable in variables.items():
        if not all(isinstance(each, str) for each in (name, *variable.dims)) or "/" in name:
            raise ValueError(f"save: {name!r} and its dims must be named by text without a slash")
        xr.conventions.ensure_not_multiindex(variable, name)
        variable = _encode_times(variable, name)
        if variable.dtype.kind in "OSUT":
            strings = [_string(item, name) for item in variable.values.ravel().tolist()]
            labels.append((name, strings, variable.shape, variable.dims, variable.attrs))
        else:
            arrays.append((name, _values(variable), _layout(variable, layout)))
    return _native._save_group(path, mode, arrays, labels, attrs, single_file, storage_options)


def _string(item: object, name: str) -> str:
    if item is None or item != item:
        # A missing label, which xarray too saves as an empty one.
        return ""
    if not isinstance(item, str | bytes):
        raise TypeError(f"save: {name} holds a {type(item).__name__}, which cannot be stored")
    return item if isinstance(item, str) else item.decode()


def _encode_times(variable: xr.Variable, name: Hashable) -> xr.Variable:
    """Times as the numbers of the CF conventions, which every reader of such stores knows."""
    if variable.dtype.kind not in "mMO":
        return variable
    variable = variable.to_base_variable().as_numpy()
    # What packed the times in their last store may not fit these.
    variable.encoding = {k: v for k, v in variable.encoding.items() if k in ("units", "calendar")}
    variable = xr.coders.CFDatetimeCoder().encode(variable, name)
    return xr.coders.CFTimedeltaCoder().encode(variable, name)


def _values(variable: xr.Variable) -> Any:
    """Our array, an ndarray, or a stand-in that reads another engine's variable part by part."""
    if (ours := _ours(variable)) is not None:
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
    encoding = variable.encoding
    layout = {**given, "dims": variable.dims, "attrs": dict(variable.attrs)}
    for keyword in {"chunks", "blocks"} & set(given):
        layout[keyword] = [given[keyword].get(dim, -1) for dim in variable.dims]
    for key in ("grid_mapping", "bounds", "cell_measures", "climatology", "formula_terms"):
        if key in encoding:
            layout["attrs"][key] = encoding[key]
    if variable.dtype.kind == "f":
        layout["attrs"] |= {key: encoding[key] for key in _PACKING if encoding.get(key) is not None}
        layout["storage_dtype"] = encoding.get("dtype")
    return layout
