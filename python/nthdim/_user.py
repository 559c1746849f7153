"""Users' own functions, applied tile by tile."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from ._native import _apply_gufunc, _map_blocks  # type: ignore[import-not-found]

if TYPE_CHECKING:
    from ._array import Array


@dataclass
class TileFunction:
    """A function with its keywords. It always gives a sequence of results."""

    function: Callable[..., Any]
    keywords: dict[str, Any]
    has_one_result: bool
    # Python's numbers among the arguments, by position. As arrays they would widen the result.
    numbers: dict[int, complex] = field(default_factory=dict)

    def __call__(self, *tiles: np.ndarray[Any, Any]) -> Sequence[Any]:
        arguments: list[Any] = list(tiles)
        for position, number in self.numbers.items():
            arguments.insert(position, number)
        results = self.function(*arguments, **self.keywords)
        if results is None:
            raise TypeError("the function that was applied to a tile returned None")
        if self.has_one_result:
            return [results]
        if not isinstance(results, tuple | list):
            raise TypeError(f"the function gave a {type(results).__name__}, not a tuple of results")
        return results


def pickled(function: TileFunction) -> bytes:
    """The function as it is sent to Dask's workers. Dask itself depends on cloudpickle."""
    import cloudpickle  # type: ignore[import-untyped]

    return bytes(cloudpickle.dumps(function))


def map_blocks(
    f: Callable[..., Any],
    /,
    *arrays: ArrayLike,
    dtype: DTypeLike | None = None,
    halo: int | Sequence[int] | dict[int, int] = 0,
    whole: int | Sequence[int] = (),
    temporaries: int | None = None,
    **keywords: Any,
) -> Array:
    """Apply `f` to matching tiles of `arrays`, which broadcast together.

    `f` takes ndarrays and any other `keywords`, and gives an array of the shape that those
    broadcast to. It may be called from several threads at once. The result is deferred if an input
    is stored or deferred.

    `dtype` is that of the result; without it, `f` is first called on a small array of ones. `halo`
    is the number of neighbours on either side that each result depends on, for all axes, for each,
    or in a dict for some. They are added to a tile and trimmed from its result, and nothing is
    added at the array's own edges. `whole` names axes that are never cut. `temporaries` is the
    number of arrays of a tile's size that `f` holds at once, which the plan leaves room for; the
    default is 4.
    """
    given: dict[int, Any] = dict(enumerate(arrays))
    numbers = {place: x for place, x in given.items() if type(x) in (bool, int, float, complex)}
    tiled = [x for place, x in given.items() if place not in numbers]
    function = TileFunction(f, keywords, has_one_result=True, numbers=numbers)
    result: Array = _map_blocks(function, tiled, dtype, halo, whole, temporaries)
    return result


def apply_gufunc(
    f: Callable[..., Any],
    signature: str,
    /,
    *arrays: ArrayLike,
    output_dtypes: DTypeLike | Sequence[DTypeLike] | None = None,
    output_sizes: Mapping[str, int] | None = None,
    vectorize: bool = False,
    axes: Sequence[int | Sequence[int]] | None = None,
    axis: int | None = None,
    keepdims: bool = False,
    temporaries: int | None = None,
    **keywords: Any,
) -> Any:
    """Apply `f`, which needs some axes of its inputs whole, as `dask.array.apply_gufunc` does.

    `signature` names those core axes for each input and result, as in `"(n),(n)->()"`. They are the
    last ones, unless `axis` or `axes` says where they are; `f` always finds them last. The other
    axes broadcast, and are cut into tiles. With `vectorize`, `f` is called on one core at a time.

    `output_sizes` gives the lengths of core axes that only results have. Without `output_dtypes`,
    `f` is first called on small arrays of ones. `temporaries` and other `keywords` are as for
    `map_blocks`. The result is an array, or a tuple of them if the signature has several.
    """
    has_one_result = signature.partition("->")[2].count("(") == 1
    dtypes: Any = output_dtypes
    if dtypes is not None and not isinstance(dtypes, tuple | list):
        dtypes = [dtypes]
    if vectorize:
        f = np.vectorize(f, dtypes, excluded=set(keywords), signature=signature.replace(" ", ""))
    description = {
        "signature": signature,
        "output_dtypes": dtypes,
        "output_sizes": dict(output_sizes or {}),
        "axes": axes,
        "axis": axis,
        "keepdims": keepdims,
        "temporaries": temporaries,
    }
    results = _apply_gufunc(TileFunction(f, keywords, has_one_result), arrays, description)
    return results[0] if has_one_result else tuple(results)
