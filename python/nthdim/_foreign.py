"""The arrays of other libraries: which are read part by part, and which hide masked cells."""

from __future__ import annotations

import datetime
import math
import mmap
import numbers
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

import nthdim as nd

# Items of a list that hold no array.
_PLAIN = (numbers.Number, np.generic, str, bytes, type(None), datetime.date, datetime.timedelta)
# NumPy refuses lists that are nested deeper.
_DEEPEST = 64
# Integers that may be masked are looked through up to this size, and stay integers if none is.
_LOOKED_THROUGH_BYTES = 16 << 20
# The most of a memory map that is resident at once.
_MAPPED_BYTES = 4 << 20


def refuse_masked(values: Any) -> None:
    if np.ma.is_masked(values):
        raise TypeError(
            "the masked cells of this array would count as data: use its filled() method"
        )


def chunk_shape(array: Any) -> Any:
    """The length of a chunk along each axis, if the library tells."""
    chunks = array.chunking() if hasattr(array, "chunking") else getattr(array, "chunks", None)
    # The one chunk that our own arrays report is not a unit of reading.
    if isinstance(chunks, tuple | list) and not isinstance(_unlabelled(array), nd.Array):
        # Dask lists the length of every chunk.
        return [max(side) if isinstance(side, tuple) else side for side in chunks]
    # xarray knows the chunks of the file.
    sides = getattr(array, "encoding", {}).get("preferred_chunks")
    return sides and [sides.get(dim, 1) for dim in array.dims]


class Source:
    """Anything with `shape`, `dtype` and slicing, as `nthdim.wrap` reads it."""

    def __init__(self, array: Any) -> None:
        self.array = array
        self.shape = tuple(array.shape)
        self.dtype = array.dtype
        self.chunks = chunk_shape(array)
        if 0 in self.shape:
            return
        # A netCDF variable that is packed gives another dtype than the one that it declares.
        if any(hasattr(array, name) for name in ("scale_factor", "add_offset", "_Unsigned")):
            self.dtype = self._slice((slice(0, 1),) * len(self.shape)).dtype
        if self._may_mask() and np.dtype(self.dtype).kind in "biu" and not self._masks_nothing():
            self.dtype = np.promote_types(self.dtype, np.float32)

    def _may_mask(self) -> bool:
        # Dask's `_meta` is an example of a chunk, and netCDF4's `mask` is a switch.
        example = getattr(self.array, "_meta", self.array)
        return np.ma.isMaskedArray(example) or getattr(self.array, "mask", False) is True

    def _masks_nothing(self) -> bool:
        if math.prod(self.shape) * self.dtype.itemsize > _LOOKED_THROUGH_BYTES:
            return False
        return not np.ma.is_masked(self._slice(tuple(slice(0, n) for n in self.shape)))

    def _slice(self, key: tuple[slice, ...]) -> Any:
        part = self.array[key]
        return np.asanyarray(part.compute() if hasattr(part, "__dask_graph__") else part)

    def read(self, key: tuple[slice, ...]) -> Any:
        """The part as an ndarray, with NaN or NaT in its masked cells."""
        part = self._slice(key)
        kind = np.dtype(self.dtype).kind
        if not np.ma.is_masked(part) and (kind in "biu" or not self._may_mask()):
            return np.asarray(part)
        if kind in "biu":
            raise TypeError(f"wrap: the source has masked cells, which {part.dtype} cannot hold")
        is_present = ~np.ma.getmaskarray(part)
        values = np.full(part.shape, "NaT" if kind in "mM" else np.nan, self.dtype)
        np.copyto(values, np.asarray(part), "unsafe", is_present)
        if part.dtype.kind in "iu" and np.any(abs(values) >= 2.0**53):
            raise TypeError(
                f"wrap: the source may mask cells, so its {part.dtype} is read as float64, which "
                "would round it; turn its masking off, or fill it"
            )
        return values


class _MemoryMap(Source):
    """An ndarray over a file. Its pages are given back once they are read."""

    def __init__(self, array: Any, shared: mmap.mmap | None) -> None:
        super().__init__(array)
        self._shared = shared

    def read(self, key: tuple[slice, ...]) -> Any:
        part = self.array[key]
        values = np.empty(part.shape, part.dtype)
        rows = max(1, _MAPPED_BYTES // max(1, abs(part.strides[0])))
        for start in range(0, len(part), rows):
            values[start : start + rows] = part[start : start + rows]
            if self._shared is not None:
                self._shared.madvise(mmap.MADV_DONTNEED)
        return values


def source(array: Any) -> Source:
    """What reads the parts of `array` for `nthdim.wrap`."""
    if not _has_slicing(array):
        raise TypeError(f"wrap: a {type(array).__name__} lacks shape, dtype or slicing")
    return _memory_map(array) or Source(array)


def _memory_map(array: Any) -> _MemoryMap | None:
    if not isinstance(array, np.ndarray) or array.ndim == 0 or np.ma.isMaskedArray(array):
        return None
    owner: Any = array
    mode = None
    while isinstance(owner, np.ndarray | memoryview):
        mode = getattr(owner, "mode", None) or mode
        owner = owner.obj if isinstance(owner, memoryview) else owner.base
    if not isinstance(owner, mmap.mmap):
        return None
    # A private map would lose its changes with its pages.
    return _MemoryMap(np.asarray(array), owner if mode in ("r", "r+", "w+") else None)


def wrap_if_mapped(array: Any) -> Any:
    """A stored array for an ndarray that lies over a file, and any other as it is."""
    if _memory_map(array) is None:
        return array
    # Sources are read in row-major order, which should be that of the file.
    axes = np.argsort([-abs(stride) for stride in array.strides], kind="stable")
    return nd.wrap(array.transpose(axes)).transpose(np.argsort(axes).tolist())


def _has_slicing(array: Any) -> bool:
    return all(hasattr(array, name) for name in ("shape", "dtype", "__getitem__"))


def is_lazy(array: Any) -> bool:
    """Whether this is another library's array of numbers or times that is not in memory."""
    if not _has_slicing(array) or isinstance(array, np.ndarray | np.generic | nd.Array):
        return False
    if not isinstance(array.dtype, np.dtype) or array.dtype.kind not in "biufcmM":
        return False
    if hasattr(array, "chunks") or hasattr(array, "chunking"):
        return True
    is_in_memory = any(hasattr(array, name) for name in ("__array_interface__", "__dlpack__"))
    return not is_in_memory and type(array).__module__.split(".")[0] not in ("pandas", "scipy")


def _unlabelled(array: Any) -> Any:
    """What one of xarray's objects holds, without loading it; any other object as it is."""
    xarray = sys.modules.get("xarray")
    if xarray is None or not isinstance(array, xarray.DataArray | xarray.Variable):
        return array
    from ._xarray.arrays import our_array

    variable = getattr(array, "variable", array)
    if variable._in_memory or our_array(variable) is not None or not is_lazy(variable):
        return variable.data
    return variable


def _found(value: Any, depth: int) -> Any:
    """One of our arrays if `value` holds any outside memory, and else an object for NumPy."""
    value = _unlabelled(value)
    if isinstance(value, (nd.Array, *_PLAIN)):
        return value
    if is_lazy(value):
        if any(math.isnan(length) for length in value.shape):
            value = value.copy().compute_chunk_sizes()
        # As a bare source it has no dims or attributes, like one that is small enough to be loaded.
        return nd.wrap(source(value))
    if hasattr(value, "__dlpack__") and str(getattr(value, "dtype", "")) == "torch.bfloat16":
        # PyTorch gives NumPy no array of this dtype.
        return nd.from_dlpack(value)
    if hasattr(value, "__array__"):
        value = np.asanyarray(value)
        refuse_masked(value)
        return wrap_if_mapped(value) if depth else value
    if not isinstance(value, Sequence) or isinstance(value, range | memoryview | bytearray):
        return value
    if depth == _DEEPEST or all(issubclass(kind, _PLAIN) for kind in set(map(type, value))):
        return value
    items = [_found(item, depth + 1) for item in value]
    outside = [item for item in items if isinstance(item, nd.Array) and item.strides is None]
    # Beside single values there may be None or text, which only NumPy reads.
    is_mixed = any(item is None or isinstance(item, str | datetime.date) for item in items)
    if not outside or (is_mixed and all(item.ndim == 0 for item in outside)):
        return items
    return nd.stack(items)


def argument(value: Any) -> tuple[Any, bool]:
    """What a function works on for `value`, and whether it should load that if it is small.

    One of our arrays inside a `DataArray` stays as it is.
    """
    inner = _unlabelled(value)
    if isinstance(inner, nd.Array):
        return inner, False
    return _found(inner, 0), True


def operand(value: Any) -> Any:
    """What our operator takes for an object that asks to come first, or None if it should.

    Dask's arrays and pandas' times ask to, but their own operators refuse our arrays.
    """
    pandas = sys.modules.get("pandas")
    if pandas is not None and isinstance(value, pandas.Timestamp | pandas.Timedelta):
        return None if getattr(value, "tzinfo", None) else value.to_numpy()
    if type(value).__module__.startswith("dask.array") and is_lazy(value):
        return _found(value, 0)
    return None
