from collections.abc import Sequence
from typing import Literal, SupportsIndex, TypeAlias

from numpy.typing import ArrayLike

from ._array import Array
from ._order import _Axes, _Method

_Size: TypeAlias = SupportsIndex | Sequence[SupportsIndex] | None
_Mode: TypeAlias = Literal[
    "reflect", "constant", "nearest", "mirror", "wrap", "grid-mirror", "grid-constant", "grid-wrap"
]

def rolling_median(
    x: ArrayLike,
    window: SupportsIndex,
    axis: SupportsIndex = -1,
    min_count: SupportsIndex | None = None,
    *,
    center: bool = False,
) -> Array: ...
def rolling_quantile(
    x: ArrayLike,
    window: SupportsIndex,
    q: float,
    axis: SupportsIndex = -1,
    min_count: SupportsIndex | None = None,
    *,
    method: _Method = "linear",
    center: bool = False,
) -> Array: ...
def median_filter(
    x: ArrayLike,
    size: _Size = None,
    footprint: ArrayLike | None = None,
    mode: _Mode = "reflect",
    cval: ArrayLike | None = None,
    axes: _Axes = None,
    *,
    skip_nan: bool = False,
) -> Array: ...
def rank_filter(
    x: ArrayLike,
    rank: SupportsIndex,
    size: _Size = None,
    footprint: ArrayLike | None = None,
    mode: _Mode = "reflect",
    cval: ArrayLike | None = None,
    axes: _Axes = None,
    *,
    skip_nan: bool = False,
) -> Array: ...
def percentile_filter(
    x: ArrayLike,
    percentile: float,
    size: _Size = None,
    footprint: ArrayLike | None = None,
    mode: _Mode = "reflect",
    cval: ArrayLike | None = None,
    axes: _Axes = None,
    *,
    skip_nan: bool = False,
) -> Array: ...
