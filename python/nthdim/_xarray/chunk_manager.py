"""xarray's extension point for lazy arrays: computing them, and applying functions to them."""

from __future__ import annotations

import functools
import importlib.util
import re
import threading
from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np
from xarray.namedarray.parallelcompat import ChunkManagerEntrypoint

import nthdim as nd

from .arrays import to_numpy
from .writing import write

# The kinds of dtype that our arrays can have.
KINDS = "biufcmM"
# xarray's and SciPy's functions work in float64 and copy freely, so they hold more than most.
_TEMPORARIES = 8


class ChunkManager(ChunkManagerEntrypoint):
    """Our arrays report one chunk along each axis, and the planner picks the tiles.

    So every request for chunks is met as it stands, and keywords for Dask's scheduler are ignored.
    """

    # xarray makes a sole manager the default for every engine, which this one must not become.
    # Where it is not listed, `hooks` still leads our arrays to it.
    available = importlib.util.find_spec("dask") is not None

    def __init__(self) -> None:
        self.array_cls = nd.Array

    def chunks(self, data: nd.Array) -> Any:
        return data.chunks

    def normalize_chunks(self, chunks: Any, shape: Any = None, *args: Any, **kwargs: Any) -> Any:
        return tuple((length,) for length in shape)

    def from_array(self, data: Any, chunks: Any, **kwargs: Any) -> Any:
        if data.dtype.kind not in KINDS:
            return np.asarray(data)
        return nd.lazy(data.copy()) if isinstance(data, np.ndarray) else nd.wrap(data)

    def rechunk(self, data: nd.Array, chunks: Any, **kwargs: Any) -> nd.Array:
        return data

    def unify_chunks(self, *args: Any, **kwargs: Any) -> tuple[dict[Any, Any], list[Any]]:
        arrays, names = args[::2], args[1::2]
        chunks: dict[Any, Any] = {}
        for x, dims in zip(arrays, names, strict=True):
            chunks.update(zip(dims, x.chunks, strict=True))
        return chunks, list(arrays)

    def compute(self, *data: Any, **kwargs: Any) -> tuple[Any, ...]:
        return _each(data, lambda *ours: map(to_numpy, nd.compute(*ours)), "compute")

    def persist(self, *data: Any, **kwargs: Any) -> tuple[Any, ...]:
        return _each(data, nd.persist, "persist")

    def shuffle(self, x: nd.Array, indexer: list[list[int]], axis: int, chunks: Any) -> nd.Array:
        return nd.take(x, np.concatenate(indexer), axis)

    @property
    def array_api(self) -> Any:
        return SimpleNamespace(**vars(nd) | {"full": _full})

    def apply_gufunc(
        self,
        func: Callable[..., Any],
        signature: str,
        *args: Any,
        output_dtypes: Any = None,
        vectorize: bool | None = None,
        allow_rechunk: bool = False,
        meta: Any = None,
        temporaries: int = _TEMPORARIES,
        **kwargs: Any,
    ) -> Any:
        if output_dtypes is None and meta is not None:
            output_dtypes = [each.dtype for each in (meta if isinstance(meta, tuple) else [meta])]
        inputs, _, outputs = signature.partition("->")
        cores = re.findall(r"\(.*?\)", inputs)
        constants = {nth: x for nth, x in enumerate(args) if _is_constant(x, cores[nth])}
        tiled = [nth for nth in range(len(args)) if nth not in constants]
        return nd.apply_gufunc(
            functools.partial(_call, func, constants),
            f"{','.join(cores[nth] for nth in tiled)}->{outputs}",
            *(args[nth] for nth in tiled),
            output_dtypes=output_dtypes,
            vectorize=bool(vectorize),
            temporaries=temporaries,
            **kwargs,
        )

    def map_blocks(
        self, func: Callable[..., Any], *args: Any, dtype: Any = None, **kwargs: Any
    ) -> nd.Array:
        array, *others = args
        if any(kwargs.pop(name, None) is not None for name in ("chunks", "drop_axis", "new_axis")):
            raise NotImplementedError("map_blocks: the function must keep the shape of its input")
        return nd.map_blocks(lambda tile: func(tile, *others, **kwargs), array, dtype=dtype)

    def reduction(
        self,
        arr: nd.Array,
        func: Callable[..., Any],
        combine_func: Callable[..., Any] | None = None,
        aggregate_func: Callable[..., Any] | None = None,
        axis: int | Sequence[int] | None = None,
        dtype: Any = None,
        keepdims: bool = False,
    ) -> Any:
        axes = tuple(range(arr.ndim)) if axis is None else tuple(np.atleast_1d(axis).tolist())
        last = tuple(range(-len(axes), 0))

        def reduce(tile: Any) -> Any:
            partial = func(tile, axis=last, keepdims=True)
            return (aggregate_func or func)(partial, axis=last, keepdims=False)

        signature = f"({','.join(f'n{nth}' for nth in range(len(axes)))})->()"
        moved = nd.moveaxis(arr, axes, last)
        result = self.apply_gufunc(reduce, signature, moved, output_dtypes=dtype)
        return nd.expand_dims(result, axes) if keepdims else result

    def store(
        self,
        sources: Sequence[Any],
        targets: Sequence[Any],
        regions: Sequence[tuple[slice, ...] | None] | None = None,
        compute: bool = True,
        **kwargs: Any,
    ) -> Any:
        places = regions or [None] * len(sources)
        if compute:
            return write(sources, targets, places)
        # xarray makes the rest of a delayed write with Dask too.
        from dask.delayed import delayed

        return delayed(lambda: write(sources, targets, places), pure=False)()

    def get_auto_chunk_size(self) -> int:
        """Any size will do, since no chunk is ever cut to it."""
        return 1 << 27


def _each(data: Sequence[Any], run: Callable[..., Any], method: str) -> tuple[Any, ...]:
    """`run` of all our arrays together, and `method` of any other library's lazy ones."""
    ours = iter(run(*(x for x in data if isinstance(x, nd.Array))))
    return tuple(
        next(ours) if isinstance(x, nd.Array) else getattr(x, method, lambda x=x: x)() for x in data
    )


def _full(shape: tuple[int, ...], fill_value: Any, dtype: Any = None, **chunking: Any) -> Any:
    value = np.full((), fill_value, dtype)
    if value.dtype.kind not in KINDS:
        return np.full(shape, value)
    return nd.broadcast_to(nd.lazy(value), shape).copy()


def _is_constant(x: Any, core: str) -> bool:
    """Whether `x` is text or objects, such as cftime's dates, of which every tile gets all."""
    dtype = x.dtype if hasattr(x, "dtype") else np.asarray(x).dtype
    return dtype.kind not in KINDS and np.ndim(x) == len(re.findall(r"\w+", core))


def _call(func: Callable[..., Any], constants: dict[int, Any], *tiles: Any, **kwargs: Any) -> Any:
    """`func` of the tiles, with the constants back at their positions."""
    arguments = list(tiles)
    for position, constant in constants.items():
        arguments.insert(position, constant)
    # One of Numba's threading layers aborts the process if two threads enter it. numbagg avoids
    # that in the threads of a pool, which it knows by their names. Python calls ours "Dummy".
    thread = threading.current_thread()
    if thread.name.startswith("Dummy"):
        thread.name = f"ThreadPoolExecutor-nthdim-{thread.ident}"
    return func(*arguments, **kwargs)
