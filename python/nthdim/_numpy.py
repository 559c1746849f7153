"""NumPy's functions on our arrays.

A call goes to our function of the same meaning. One that we lack, or that has an argument that we
lack, stays NumPy's work, on ndarrays.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

import nthdim as nd

# NumPy's parameters in order: those that go to ours by position, and those that go by name.
_SIGNATURES = {
    "a / axis dtype out keepdims": "sum prod mean nansum nanprod nanmean",
    "a / axis dtype out ddof keepdims": "var std nanvar nanstd",
    "a / axis out keepdims": "min max nanmin nanmax any all ptp",
    "a / axis out": "argmin argmax nanargmin nanargmax",
    "a / axis dtype out": "cumsum cumprod nancumsum nancumprod",
    "a / axis out overwrite_input keepdims": "median nanmedian",
    "a q / axis out overwrite_input method keepdims": (
        "quantile percentile nanquantile nanpercentile"
    ),
    "a / axis kind order": "sort argsort",
    "a kth / axis kind order": "partition argpartition",
    "a v / side sorter": "searchsorted",
    "ar / return_index return_inverse return_counts axis": "unique",
    "element test_elements / assume_unique invert": "isin",
    "a / axis": "count_nonzero expand_dims squeeze",
    "m / axis": "flip",
    "m / k": "tril triu",
    "a / axes": "transpose",
    "a / order subok": "copy ravel",
    "a shape / order": "reshape",
    "a axis1 axis2 /": "swapaxes",
    "a source destination /": "moveaxis",
    "a / offset axis1 axis2": "diagonal",
    "a shift / axis": "roll",
    "a repeats / axis": "repeat",
    "A reps /": "tile",
    "array shape / subok": "broadcast_to",
    "array pad_width / mode": "pad",
    "x window_shape / axis": "lib.stride_tricks.sliding_window_view",
    "arrays / axis out": "concatenate stack",
    "tup /": "vstack hstack column_stack",
    "ary indices_or_sections / axis": "split array_split",
    "a indices / axis out mode": "take",
    "arr indices / axis": "take_along_axis",
    "arr indices values / axis": "put_along_axis",
    "condition a / axis out": "compress",
    "a / dtype order subok shape": "empty_like zeros_like ones_like",
    "a fill_value / dtype order subok shape": "full_like",
    "a /": "nonzero flatnonzero argwhere linalg.inv linalg.det linalg.slogdet linalg.cholesky",
    "x /": (
        "unique_values unique_counts unique_inverse unique_all matrix_transpose unstack "
        "cumulative_sum cumulative_prod linalg.svdvals linalg.vector_norm linalg.matrix_norm"
    ),
    "val /": "real imag",
    "z / deg": "angle",
    "x dtype /": "astype",
    "a / min max out": "clip",
    "a / decimals out": "round around",
    "x / copy nan posinf neginf": "nan_to_num",
    "a / n axis prepend append": "diff",
    "a b / rtol atol equal_nan": "isclose allclose",
    "a1 a2 / equal_nan": "array_equal",
    "x / weights minlength": "bincount",
    "a / bins range density weights": "histogram",
    "x / bins right": "digitize",
    "x / xp fp left right period": "interp",
    "a b / out": "dot linalg.solve",
    "a b / axes": "tensordot",
    "a / full_matrices compute_uv hermitian": "linalg.svd",
    "a n /": "linalg.matrix_power",
    "x / ord axis keepdims": "linalg.norm",
    "a / n axis norm out": "fft.fft fft.ifft fft.rfft fft.irfft fft.hfft fft.ihfft",
    "a / s axes norm out": (
        "fft.fft2 fft.ifft2 fft.rfft2 fft.irfft2 fft.fftn fft.ifftn fft.rfftn fft.irfftn"
    ),
    "x / axes": "fft.fftshift fft.ifftshift",
}
_RENAMED = {"a_min": "min", "a_max": "max"}
# Keywords that only permit or hint, and values that are NumPy's defaults.
_HINTS = {"overwrite_input", "subok", "assume_unique", "optimize"}
_DEFAULTS = {"order": "K", "mode": "raise", "kind": "introselect", "casting": "same_kind"}
_UFUNCS: dict[tuple[Any, str], Any] = {
    **{
        (getattr(np, name), "__call__"): getattr(nd, name)
        for name in ["matmul", "vecdot", "deg2rad", "rad2deg"]
    },
    (np.radians, "__call__"): nd.deg2rad,
    (np.degrees, "__call__"): nd.rad2deg,
}
_FOLDS: dict[tuple[Any, str], Any] = {
    (np.add, "reduce"): nd.sum,
    (np.multiply, "reduce"): nd.prod,
    (np.minimum, "reduce"): nd.min,
    (np.maximum, "reduce"): nd.max,
    (np.fmin, "reduce"): nd.nanmin,
    (np.fmax, "reduce"): nd.nanmax,
    (np.logical_or, "reduce"): nd.any,
    (np.logical_and, "reduce"): nd.all,
    (np.add, "accumulate"): nd.cumsum,
    (np.multiply, "accumulate"): nd.cumprod,
}


class _Twin(NamedTuple):
    function: Callable[..., Any]
    # None passes every positional argument as it is.
    leading: list[str] | None = None
    named: tuple[str, ...] = ()

    def __call__(self, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        if self.leading is not None:
            count = len(self.leading)
            if len(arguments) > count + len(self.named):
                raise TypeError
            keywords = dict(zip(self.named, arguments[count:], strict=False), **keywords)
            rest = [
                keywords.pop(name) for name in self.leading[len(arguments) :] if name in keywords
            ]
            arguments = (*arguments[:count], *rest)
        return self.function(*arguments, **dict(_meant(keywords)))


def _meant(keywords: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    """The keywords that make a difference, under our names."""
    for name, value in keywords.items():
        is_default = (
            (value is None and name != "axis")
            or value is vars(np)["_NoValue"]
            or (value is True and name == "where")
            or (isinstance(value, str) and _DEFAULTS.get(name) == value)
        )
        if not is_default and name not in _HINTS:
            yield _RENAMED.get(name, name), value


def _pad(x: Any, pad_width: Any, mode: Any = "constant", **keywords: Any) -> Any:
    if mode not in ("constant", "edge", "reflect", "symmetric", "wrap"):
        raise TypeError
    return nd.pad(x, pad_width, mode, **keywords)


def _histogram(x: Any, bins: Any = 10, **keywords: Any) -> Any:
    if isinstance(bins, str):
        raise TypeError
    return nd.histogram(x, bins, **keywords)


def _nonzero(x: Any) -> Any:
    """Computed, since those who call NumPy's, such as xarray's indexing, need the length."""
    return nd.compute(*nd.nonzero(x))


def _twins() -> dict[Any, _Twin]:
    guarded: dict[str, Any] = {"pad": _pad, "histogram": _histogram, "nonzero": _nonzero}
    twins = {}
    for signature, names in _SIGNATURES.items():
        leading, named = (part.split() for part in signature.split("/"))
        for name in names.split():
            ours = guarded.get(name) or attrgetter(name)(nd)
            twins[attrgetter(name)(np)] = _Twin(ours, leading, tuple(named))
    return twins | {
        np.amin: twins[np.min],
        np.amax: twins[np.max],
        np.where: _Twin(nd.where),
        np.einsum: _Twin(nd.einsum),
        np.broadcast_arrays: _Twin(nd.broadcast_arrays),
        np.result_type: _Twin(nd.result_type),
        np.append: _Twin(lambda x, values, axis=None: nd.concat([x, values], axis=axis)),
        np.shape: _Twin(lambda a: a.shape),
        np.ndim: _Twin(lambda a: a.ndim),
        np.size: _Twin(lambda a: a.size),
        np.iscomplexobj: _Twin(lambda x: x.dtype.kind == "c"),
        np.isrealobj: _Twin(lambda x: x.dtype.kind != "c"),
    }


_TWINS = _twins()


def _plain(value: Any) -> Any:
    """`value` with ndarrays for our arrays."""
    if type(value) in (list, tuple):
        return type(value)(map(_plain, value))
    if not isinstance(value, nd.Array):
        return value
    if value.device != "cpu":
        raise TypeError('there is no GPU kernel for it; move the array with to_device("cpu")')
    plain = np.asarray(value)
    if value.flags is None:
        # It is a copy, so what NumPy wrote to it would be lost.
        plain.flags.writeable = False
    return plain


def _leave_to_numpy(call: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    return call(*_plain(arguments), **{name: _plain(value) for name, value in keywords.items()})


def function(
    called: Any, types: Iterable[type], arguments: tuple[Any, ...], keywords: dict[str, Any]
) -> Any:
    """The body of `Array.__array_function__`."""
    others = set(types) - {nd.Array, np.ndarray}
    if not all(issubclass(other, np.ndarray) for other in others):
        return NotImplemented
    if not others and (twin := _TWINS.get(called)):
        try:
            return twin(arguments, keywords)
        except TypeError:
            pass
    return _leave_to_numpy(getattr(called, "_implementation", called), arguments, keywords)


def ufunc(called: np.ufunc, method: str, inputs: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    """The rest of `Array.__array_ufunc__`, after the plain elementwise calls."""
    operands = (*inputs, *keywords.get("out", ()))
    if any(
        hasattr(x, "__array_ufunc__") and not isinstance(x, nd.Array | np.ndarray) for x in operands
    ):
        return NotImplemented
    try:
        if ours := _FOLDS.get((called, method)):
            return _Twin(ours)(inputs, {"axis": 0} | keywords)
        if ours := _UFUNCS.get((called, method)):
            return _Twin(ours)(inputs, keywords)
    except TypeError:
        pass
    if method == "at" and isinstance(inputs[0], nd.Array) and inputs[0].flags is None:
        raise ValueError(f"{called.__name__}.at: the array is not in memory")
    return _leave_to_numpy(getattr(called, method), inputs, keywords)
