"""Times as the counts of the CF conventions, which every reader of such stores knows."""

from __future__ import annotations

import re
import warnings
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import xarray as xr
from xarray.core.common import contains_cftime_datetimes

from .arrays import our_array

PACKING = ("_FillValue", "missing_value", "scale_factor", "add_offset", "_Unsigned")


def count_times(variables: Mapping[Hashable, xr.Variable]) -> dict[Hashable, xr.Variable]:
    """Those of `variables` that hold times, as numbers. Bounds share their coordinate's units.

    Lazy times are left out, since the engine can count those tile by tile.
    """
    times = {name: variable for name, variable in variables.items() if _holds_times(variable)}
    bounds = {name: _bounds(name, times) for name in times}
    owned = {name for names in bounds.values() for name in names}
    counted = {}
    for name in times:
        if not bounds[name] and (name in owned or _is_streamed(times[name])):
            continue
        family = {each: times[each] for each in [name, *bounds[name]]}
        values = np.concatenate([each.to_numpy().ravel() for each in family.values()])
        numbers = _encode(name, values, times[name].encoding)
        ends = np.cumsum([each.size for each in family.values()])
        for (each, variable), part in zip(
            family.items(), np.split(numbers.values, ends[:-1]), strict=True
        ):
            attrs = variable.attrs | numbers.attrs
            counted[each] = xr.Variable(variable.dims, part.reshape(variable.shape), attrs)
    return counted


def clock_for_streaming(variable: xr.Variable) -> dict[str, str]:
    """The units for times that are not looked at beforehand. The default ones fit any."""
    clock = {"units": "nanoseconds"}
    if variable.dtype.kind == "M":
        clock = {"units": "nanoseconds since 1970-01-01", "calendar": "proleptic_gregorian"}
    return {key: variable.encoding.get(key, default) for key, default in clock.items()}


def _is_streamed(variable: xr.Variable) -> bool:
    is_lazy = our_array(variable) is not None or not variable._in_memory
    return is_lazy and variable.ndim > 1 and variable.dtype in ("M8[ns]", "m8[ns]")


def _holds_times(variable: xr.Variable) -> bool:
    kind = variable.dtype.kind
    return kind in "mM" or (kind == "O" and contains_cftime_datetimes(variable))


def _bounds(name: Hashable, times: Mapping[Hashable, xr.Variable]) -> list[str]:
    named = [times[name].attrs.get(key) for key in ("bounds", "climatology")]
    alike = {each for each in times if times[each].dtype.kind == times[name].dtype.kind} - {name}
    return [each for each in named if isinstance(each, str) and each in alike]


def _encode(name: Hashable, values: Any, encoding: Mapping[str, Any]) -> xr.Variable:
    """By all of `encoding` if that keeps these times, and otherwise by its units and calendar."""
    clock = {key: encoding[key] for key in ("units", "calendar") if key in encoding}
    packing = {key: encoding[key] for key in PACKING if key in encoding}
    if np.dtype(encoding.get("dtype") or values.dtype).kind in "iuf":
        packing["dtype"] = encoding["dtype"]

    def encoded(encoding: Mapping[str, Any]) -> xr.Variable:
        variable = xr.Variable("time", values, encoding=encoding)
        return xr.conventions.encode_cf_variable(variable, name=name)

    if packing:
        # What packed the times in their last store may not fit these.
        with warnings.catch_warnings(action="ignore"):
            try:
                numbers = encoded(clock | packing)
                if numbers.dtype == np.float64 or _decodes_to(numbers, values):
                    return numbers
            except (ArithmeticError, ValueError):
                pass
    numbers = encoded(clock)
    if "units" in clock:
        return numbers
    # xarray picks the longest step that fits these times, which would refuse many later ones.
    units = re.sub(r"^(days|hours|minutes)\b", "seconds", numbers.attrs["units"])
    return encoded(clock | {"units": units})


def _decodes_to(numbers: xr.Variable, values: Any) -> bool:
    is_cftime = values.dtype.kind == "O"
    unit = "us" if is_cftime else np.datetime_data(values.dtype)[0]
    coder = xr.coders.CFDatetimeCoder(use_cftime=is_cftime, time_unit=unit)
    decoded = xr.conventions.decode_cf_variable("time", numbers.copy(), decode_times=coder)
    return bool(decoded.equals(xr.Variable("time", values)))
