from collections.abc import Iterable, Sequence
from typing import Any, Literal, NamedTuple, SupportsIndex, TypeAlias, TypedDict, Unpack

from numpy.typing import ArrayLike

from ._array import Array

_Axis: TypeAlias = SupportsIndex | None
_Axes: TypeAlias = SupportsIndex | Sequence[SupportsIndex] | None
_Ranks: TypeAlias = SupportsIndex | Iterable[SupportsIndex]
_Kind: TypeAlias = Literal["stable", "mergesort", "quicksort", "heapsort"] | None
_Side: TypeAlias = Literal["left", "right"]
_Ties: TypeAlias = Literal["average", "min", "max", "dense", "ordinal"]
_Method: TypeAlias = Literal[
    "inverted_cdf",
    "averaged_inverted_cdf",
    "closest_observation",
    "interpolated_inverted_cdf",
    "hazen",
    "weibull",
    "linear",
    "median_unbiased",
    "normal_unbiased",
    "lower",
    "higher",
    "midpoint",
    "nearest",
]

class _Grouping(TypedDict, total=False):
    by: ArrayLike | None
    groups: int | None
    window: int | None
    where: ArrayLike | None
    weights: ArrayLike | None

class _OrderMethods:
    def sort(
        self,
        axis: SupportsIndex = -1,
        descending: bool = False,
        stable: bool | None = True,
        *,
        kind: _Kind = None,
    ) -> None: ...
    def argsort(
        self,
        axis: _Axis = -1,
        descending: bool = False,
        stable: bool | None = True,
        *,
        kind: _Kind = None,
    ) -> Array: ...
    def partition(self, kth: _Ranks, axis: SupportsIndex = -1) -> None: ...
    def argpartition(self, kth: _Ranks, axis: _Axis = -1) -> Array: ...
    def searchsorted(
        self, values: ArrayLike, side: _Side = "left", sorter: ArrayLike | None = None
    ) -> Array: ...

class _UniqueAll(NamedTuple):
    values: Array
    indices: Array
    inverse_indices: Array
    counts: Array

class _UniqueCounts(NamedTuple):
    values: Array
    counts: Array

class _UniqueInverse(NamedTuple):
    values: Array
    inverse_indices: Array

def sort(
    x: ArrayLike,
    axis: _Axis = -1,
    descending: bool = False,
    stable: bool | None = True,
    *,
    kind: _Kind = None,
) -> Array: ...
def argsort(
    x: ArrayLike,
    axis: _Axis = -1,
    descending: bool = False,
    stable: bool | None = True,
    *,
    kind: _Kind = None,
) -> Array: ...
def partition(x: ArrayLike, kth: _Ranks, axis: _Axis = -1) -> Array: ...
def argpartition(x: ArrayLike, kth: _Ranks, axis: _Axis = -1) -> Array: ...
def nth_element(
    x: ArrayLike, n: ArrayLike, axis: _Axis = -1, reverse: bool = False, keepdims: bool = False
) -> Array: ...
def top_k(
    x: ArrayLike, k: SupportsIndex, axis: _Axis = -1, largest: bool = True, sorted: bool = True
) -> tuple[Array, Array]: ...
def searchsorted(
    table: ArrayLike, values: ArrayLike, side: _Side = "left", sorter: ArrayLike | None = None
) -> Array: ...
def median(
    x: ArrayLike, axis: _Axes = None, *, keepdims: bool = False, **grouping: Unpack[_Grouping]
) -> Array: ...
def nanmedian(
    x: ArrayLike, axis: _Axes = None, *, keepdims: bool = False, **grouping: Unpack[_Grouping]
) -> Array: ...
def quantile(
    x: ArrayLike,
    q: ArrayLike,
    axis: _Axes = None,
    *,
    method: _Method = "linear",
    keepdims: bool = False,
    **grouping: Unpack[_Grouping],
) -> Array: ...
def nanquantile(
    x: ArrayLike,
    q: ArrayLike,
    axis: _Axes = None,
    *,
    method: _Method = "linear",
    keepdims: bool = False,
    **grouping: Unpack[_Grouping],
) -> Array: ...
def percentile(
    x: ArrayLike,
    q: ArrayLike,
    axis: _Axes = None,
    *,
    method: _Method = "linear",
    keepdims: bool = False,
    **grouping: Unpack[_Grouping],
) -> Array: ...
def nanpercentile(
    x: ArrayLike,
    q: ArrayLike,
    axis: _Axes = None,
    *,
    method: _Method = "linear",
    keepdims: bool = False,
    **grouping: Unpack[_Grouping],
) -> Array: ...
def rank(x: ArrayLike, axis: _Axis = -1, method: _Ties = "average") -> Array: ...
def lexsort(keys: ArrayLike | Sequence[ArrayLike], axis: SupportsIndex = -1) -> Array: ...
def unique(
    x: ArrayLike,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    *,
    equal_nan: bool = True,
) -> Any: ...
def unique_values(x: ArrayLike, /) -> Array: ...
def unique_counts(x: ArrayLike, /) -> _UniqueCounts: ...
def unique_inverse(x: ArrayLike, /) -> _UniqueInverse: ...
def unique_all(x: ArrayLike, /) -> _UniqueAll: ...
def isin(x1: ArrayLike, x2: ArrayLike, /, *, invert: bool = False) -> Array: ...
