"""cftime's dates, recognised without importing cftime."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np


def cftime_dates(values: Any) -> tuple[str, tuple[int, ...], list[Any]] | None:
    """The calendar, the shape and the row-major list of `values`, if they are cftime's dates."""
    cftime = sys.modules.get("cftime")
    if cftime is None:
        return None
    first = values
    while isinstance(first, list | tuple) and first:
        first = first[0]
    holds_objects = getattr(getattr(first, "dtype", None), "kind", None) == "O"
    if not (holds_objects or isinstance(first, cftime.datetime)):
        return None
    array = np.asarray(values, object)
    calendars = {x.calendar if isinstance(x, cftime.datetime) else None for x in array.flat}
    if calendars <= {None}:
        return None
    if len(calendars) > 1:
        raise ValueError("the dates are not all on one calendar")
    return str(calendars.pop()), array.shape, list(array.flat)
