"""The xarray engine "nthdim".

xarray is given the stored numbers and decodes them lazily, so that attributes, encodings and
keywords work as with its own engines. Wherever our engine reads the same values, our own array then
takes the place of xarray's lazy one, which it would load to compute on.
"""

from __future__ import annotations

import os
import warnings
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from xarray.backends import BackendEntrypoint

import nthdim as nd

from . import hooks
from .arrays import lazily_indexed

# The attributes that say what stored numbers mean.
_CODES = {"_FillValue", "missing_value"}
_FACTORS = {"scale_factor", "add_offset"}
_DECODING = _CODES | _FACTORS | {"_Unsigned", "units", "calendar", "dtype"}
_SEEN_AS = "_nthdim"


class Backend(BackendEntrypoint):
    """`xr.open_dataset(path, engine="nthdim")`."""

    description = "Open Zarr, NetCDF, HDF5, TIFF and FITS as deferred nthdim arrays"
    supports_groups = True

    def open_dataset(
        self,
        filename_or_obj: Any,
        *,
        drop_variables: str | Iterable[str] | None = None,
        mask_and_scale: bool | Mapping[str, bool] = True,
        decode_times: Any = True,
        decode_timedelta: Any = None,
        decode_coords: Any = True,
        concat_characters: bool | Mapping[str, bool] = True,
        use_cftime: bool | Mapping[str, bool] | None = None,
        group: str | None = None,
        storage_options: Mapping[str, Any] | None = None,
    ) -> xr.Dataset:
        hooks.install()
        dropped = {drop_variables} if isinstance(drop_variables, str) else set(drop_variables or ())
        raw = _open(filename_or_obj, group, False, storage_options)
        if isinstance(raw, nd.Group):
            decoded = raw._node.with_decoding(True)
        else:
            decoded = _open(filename_or_obj, group, True, storage_options)
        arrays, undecoded = _read_members(raw, decoded, dropped, mask_and_scale)
        attrs = dict(raw.attrs.items()) if isinstance(raw, nd.Group) else {}
        mentioned = _mentioned([attrs, *(variable.attrs for variable in undecoded.values())])
        variables, attrs, coordinates = xr.conventions.decode_cf_variables(
            undecoded,
            attrs,
            concat_characters=concat_characters,
            mask_and_scale=mask_and_scale,
            decode_times=decode_times,
            decode_coords=decode_coords,
            drop_variables=dropped,
            use_cftime=use_cftime,
            decode_timedelta=decode_timedelta,
        )
        for name, variable in variables.items():
            if name in arrays:
                variables[name] = arrays[name].finish(variable, name in mentioned)
            else:
                # Bytes that are not in their declared encoding fail only when they are used.
                with suppress(UnicodeError, LookupError):
                    variable.load()
        dataset = xr.Dataset(variables, attrs=attrs).set_coords(coordinates & set(variables))
        # xarray would otherwise note the URL here, with any secret in it.
        dataset.encoding["source"] = _label(raw)
        hooks.opened.add(Path(_label(raw)).resolve())
        return dataset

    def open_groups_as_dict(self, filename_or_obj: Any, **keywords: Any) -> dict[str, xr.Dataset]:
        top = (keywords.pop("group", None) or "").strip("/")
        pending = [("", _open(filename_or_obj, top, False, keywords.get("storage_options")))]
        datasets = {}
        while pending:
            path, node = pending.pop(0)
            datasets[path or "/"] = self.open_dataset(filename_or_obj, group=top + path, **keywords)
            for name in node if isinstance(node, nd.Group) else ():
                # What cannot be opened is an array, and has been warned of.
                with suppress(TypeError, ValueError):
                    if isinstance(member := node[name], nd.Group):
                        pending.append((f"{path}/{name}", member))
        return datasets

    def open_datatree(self, filename_or_obj: Any, **keywords: Any) -> xr.DataTree:
        return xr.DataTree.from_dict(self.open_groups_as_dict(filename_or_obj, **keywords))


def _open(
    path: Any, group: str | None, decode: bool, storage_options: Mapping[str, Any] | None
) -> Any:
    """The group at `path`, or the array that is to be the only variable. `path` may be a group."""
    if isinstance(path, nd.Group):
        node: Any = path._node.with_decoding(decode)
    else:
        node = nd.open(path, "r", decode, storage_options)
    inner = (group or "").strip("/")
    if inner and not (isinstance(node, nd.Group) and inner in node):
        raise FileNotFoundError(f"{_label(node)}: it has no group {inner!r}")
    return node[inner] if inner else node


def _label(node: Any) -> str:
    return str(node.path if isinstance(node, nd.Group) else node._place[1])


def _read_members(
    raw: Any, decoded: Any, dropped: set[str], mask_and_scale: bool | Mapping[str, bool]
) -> tuple[dict[str, _Member], dict[str, xr.Variable]]:
    """The arrays of numbers, and all the variables undecoded. An odd one is left out."""
    if isinstance(raw, nd.Array):
        name = os.path.splitext(os.path.basename(_label(raw).rstrip("/")))[0]
        raw, decoded = {name: raw}, {name: decoded}
    arrays, variables = {}, {}
    for name in raw:
        unpacks = mask_and_scale
        if isinstance(unpacks, Mapping):
            unpacks = unpacks.get(name, True)
        try:
            try:
                numbers = raw[name]
            except TypeError:
                if name not in dropped:
                    variables[name] = _text(raw, name)
                continue
            if isinstance(numbers, nd.Array):
                arrays[name] = _Member.open(name, numbers, decoded, bool(unpacks))
                variables[name] = arrays[name].undecoded()
        except (TypeError, ValueError) as error:
            if name not in dropped:
                message = f"the variable {name!r} is left out: {error}"
                warnings.warn(message, xr.SerializationWarning, stacklevel=2)
    return arrays, variables


def _mentioned(all_attrs: Iterable[Mapping[str, Any]]) -> set[str]:
    """The variables that others name as their coordinates or bounds."""
    lists = [attrs.get(key) for attrs in all_attrs for key in ("coordinates", "bounds")]
    return {name for names in lists if isinstance(names, str) for name in names.split()}


def _named(dims: Iterable[str | None] | None, shape: tuple[int, ...], owner: str) -> list[str]:
    return [name or f"{owner}_dim_{axis}" for axis, name in enumerate(dims or [None] * len(shape))]


def _text(group: Any, name: str) -> xr.Variable:
    text = group._node.text(name)
    if text["width"] is None:
        values = np.array([string.decode() for string in text["strings"]], str)
        # xarray would try to decode these again.
        text["attrs"].pop("_Encoding", None)
    else:
        values = np.array(text["strings"], bytes)
        values = values.astype(f"S{max(text['width'], values.itemsize)}")
    dims = _named(text["dims"], text["shape"], name)
    return xr.Variable(dims, values.reshape(text["shape"]), text["attrs"])


@dataclass
class _Member:
    """An array of a group, as its numbers and as the values that our engine reads from them."""

    name: str
    numbers: nd.Array
    values: nd.Array
    attrs: dict[str, Any]
    unpacks: bool

    @classmethod
    def open(cls, name: str, numbers: Any, decoded: Any, unpacks: bool) -> _Member:
        try:
            values = decoded[name]
        except ValueError:
            if unpacks:
                raise
            values = numbers
        attrs = numbers.attrs._node.plain_attrs()
        if numbers.dtype.kind == "c" and isinstance(attrs.get("_FillValue"), list):
            attrs["_FillValue"] = complex(*attrs["_FillValue"])
        factors = {key: attrs[key] for key in _FACTORS & set(attrs)}
        is_single = values.dtype == np.float32 and numbers.dtype.itemsize <= 2
        if is_single and factors and all(float(np.float32(x)) == x for x in factors.values()):
            # xarray knows float32 values by float32 factors, and writes those back to NetCDF.
            attrs |= {key: np.float32(factor) for key, factor in factors.items()}
            attrs.pop(_SEEN_AS, None)
        return cls(name, numbers, values, attrs, unpacks)

    def undecoded(self) -> xr.Variable:
        dims = _named(self.numbers.dims, self.numbers.shape, self.name)
        encoding = {}
        if chunk := self.numbers.chunk_shape:
            encoding["preferred_chunks"] = dict(zip(dims, chunk, strict=True))
        data = lazily_indexed(self.numbers)
        return xr.Variable(dims, data, dict(self.attrs), encoding)

    def finish(self, variable: xr.Variable, is_mentioned: bool) -> xr.Variable:
        """What xarray has decoded, over our array if one is the same. Labels are loaded."""
        ours = self._same_as(variable)
        attrs = dict(variable.attrs)
        is_seen_as = ours is self.values and attrs.pop(_SEEN_AS, None) is not None
        dtype = variable.dtype if ours is None else ours.dtype
        is_time = dtype.kind in "mMO"
        is_thin = variable.ndim < 2 or (variable.ndim == 2 and variable.shape[1] == 2)
        is_label = variable.dims == (self.name,) or (is_thin and (is_time or is_mentioned))
        # xarray rounds the times of labels, which must equal those from its other engines.
        if ours is None or (is_label and is_time and not is_seen_as):
            return variable.load() if is_label else variable
        if ours.dtype != variable.dtype and not is_seen_as:
            # xarray unpacks float32 into float32, and gives every dtype in native byte order.
            ours = ours.astype(variable.dtype)
        return xr.Variable(
            variable.dims, np.asarray(ours) if is_label else ours, attrs, variable.encoding
        )

    def _same_as(self, variable: xr.Variable) -> nd.Array | None:
        """Whichever of our two arrays has had the same attributes applied as `variable`."""
        applied_by_xarray = _DECODING & set(self.attrs) - set(variable.attrs)
        applied_by_us = _DECODING & set(self.attrs) - set(self.values.attrs)
        dtype = self.values.dtype
        is_alike = (
            dtype.newbyteorder("=") == variable.dtype
            or dtype.kind == variable.dtype.kind == "f"
            or (_SEEN_AS in self.attrs and (self.unpacks or dtype.kind in "mM"))
        )
        if applied_by_xarray == applied_by_us and is_alike:
            return self.values
        mask_nothing = {name for name in _CODES if self.attrs.get(name) != self.attrs.get(name)}
        if applied_by_xarray <= mask_nothing and self.numbers.dtype == variable.dtype:
            return self.numbers
        return None
