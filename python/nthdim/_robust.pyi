from typing import Literal, NamedTuple, SupportsIndex, TypeAlias

from numpy.typing import ArrayLike

from ._array import Array
from ._order import _Axes

_NanPolicy: TypeAlias = Literal["propagate", "omit", "raise"]

class _ModeResult(NamedTuple):
    mode: Array
    count: Array  # type: ignore[assignment]

def sigma_clipped_stats(
    x: ArrayLike,
    sigma: float = 3.0,
    maxiters: SupportsIndex | None = 5,
    axis: _Axes = None,
    *,
    sigma_lower: float | None = None,
    sigma_upper: float | None = None,
    keepdims: bool = False,
) -> tuple[Array, Array, Array]: ...
def median_abs_deviation(
    x: ArrayLike,
    axis: _Axes = 0,
    *,
    scale: float | Literal["normal"] = 1.0,
    nan_policy: _NanPolicy = "propagate",
    keepdims: bool = False,
) -> Array: ...
def trim_mean(
    x: ArrayLike,
    proportiontocut: float,
    axis: _Axes = 0,
    *,
    nan_policy: _NanPolicy = "propagate",
    keepdims: bool = False,
) -> Array: ...
def mode(
    x: ArrayLike, axis: _Axes = 0, nan_policy: _NanPolicy = "propagate", keepdims: bool = False
) -> _ModeResult: ...
def theil_sen(
    y: ArrayLike,
    x: ArrayLike | None = None,
    axis: SupportsIndex = -1,
    *,
    nan_policy: _NanPolicy = "propagate",
) -> Array: ...
