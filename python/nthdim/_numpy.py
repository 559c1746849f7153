"""NumPy's functions on our arrays.

A call goes to our function of the same meaning. One that we lack, or that has an argument or a
dtype that we lack, stays NumPy's work, on ndarrays that must fit the memory budget.
"""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Iterable, Iterator
from operator import attrgetter
from typing import Any

import numpy as np

import nthdim as nd

from ._foreign import is_lazy
from ._native import (  # type: ignore[import-not-found]
    _compute_within_budget,
    _NoSuchDType,
    _reduce_masked,
)
from ._numpy_forms import FORMS

# NumPy's parameters in order: those that go to ours by position, and those that go by name.
_SIGNATURES = {
    "a / axis dtype out keepdims initial where": "sum prod nansum nanprod",
    "a / axis dtype out keepdims": "mean nanmean",
    "a / axis weights returned": "average",
    "a / axis dtype out ddof keepdims": "var std nanvar nanstd",
    "a / axis out keepdims initial where": "min max nanmin nanmax",
    "a / axis out keepdims": "any all ptp",
    "a / axis out": "argmin argmax nanargmin nanargmax",
    "a / axis dtype out": "cumsum cumprod nancumsum nancumprod",
    "a / axis out overwrite_input keepdims": "median nanmedian",
    "a q / axis out overwrite_input method keepdims": (
        "quantile percentile nanquantile nanpercentile"
    ),
    "a / axis kind order": "sort argsort",
    "a kth / axis kind order": "partition argpartition",
    "keys / axis": "lexsort",
    "a v / side sorter": "searchsorted",
    "ar / return_index return_inverse return_counts axis": "unique",
    "element test_elements / assume_unique invert": "isin",
    "a / axis": "count_nonzero expand_dims squeeze",
    "m / axis": "flip",
    "m / k": "tril triu",
    "a / axes": "transpose",
    "a / order subok": "copy ravel",
    "a shape / order": "reshape",
    "indices shape / order": "unravel_index",
    "a axis1 axis2 /": "swapaxes",
    "a source destination /": "moveaxis",
    "a / offset axis1 axis2": "diagonal",
    "a shift / axis": "roll",
    "a repeats / axis": "repeat",
    "A reps /": "tile",
    "array shape / subok": "broadcast_to",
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
    "a /": "flatnonzero argwhere linalg.inv linalg.det linalg.slogdet linalg.cholesky",
    "x /": (
        "unique_values unique_counts unique_inverse unique_all matrix_transpose unstack "
        "cumulative_sum cumulative_prod linalg.svdvals linalg.vector_norm linalg.matrix_norm "
        "linalg.diagonal linalg.trace linalg.matrix_transpose"
    ),
    "x1 x2 /": "linalg.matmul linalg.outer linalg.vecdot linalg.tensordot linalg.cross",
    "val /": "real imag",
    "z / deg": "angle",
    "x dtype /": "astype",
    "a / min max out": "clip",
    "a / decimals out": "round around",
    "a / n axis prepend append": "diff",
    "a1 a2 / equal_nan": "array_equal",
    "x / weights minlength": "bincount",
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
# Keywords that only permit or hint.
_HINTS = {"overwrite_input", "subok", "assume_unique", "optimize"}
# For keywords that our function lacks, the values that ask for what it does anyway. So does None.
_IMPLIED: dict[str, list[str | bool]] = {
    "casting": ["same_kind", "safe"],
    "compute_uv": [True],
    "hermitian": [False],
    "kind": ["introselect", "sort", "table"],
    "mode": ["raise"],
    "order": ["K", "C"],
    "reflect_type": ["even"],
    "sorted": [True, False],
    "where": [True],
    "writeable": [False],
}
_MASKED = "sum prod mean var std min max any all nansum nanprod nanmean nanvar nanstd nanmin nanmax"
_NO_VALUE = vars(np)["_NoValue"]
_FOLDS: dict[tuple[Any, str], Any] = {
    (np.add, "reduce"): np.sum,
    (np.multiply, "reduce"): np.prod,
    (np.minimum, "reduce"): np.min,
    (np.maximum, "reduce"): np.max,
    (np.fmin, "reduce"): np.nanmin,
    (np.fmax, "reduce"): np.nanmax,
    (np.logical_or, "reduce"): np.any,
    (np.logical_and, "reduce"): np.all,
    (np.add, "accumulate"): np.cumsum,
    (np.multiply, "accumulate"): np.cumprod,
}


class _Twin:
    """Our function for one of NumPy's. A call that it cannot take gives `NotImplemented`."""

    def __init__(self, function: Callable[..., Any], signature: str | None = None) -> None:
        """`signature` is a key of `_SIGNATURES`; without one, the parameters are NumPy's own."""
        self.function = function
        self.signature = signature and [part.split() for part in signature.split("/")]
        self.has_masked_form = signature is not None and function.__name__ in _MASKED.split()

    @functools.cached_property
    def parameters(self) -> dict[str, inspect.Parameter]:
        return dict(inspect.signature(self.function).parameters)

    @functools.cached_property
    def most_arguments(self) -> float:
        has_any = any(each.kind is each.VAR_POSITIONAL for each in self.parameters.values())
        return np.inf if has_any else len(self.parameters)

    def __call__(self, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        if self.signature:
            leading, named = self.signature
            if len(arguments) > len(leading) + len(named):
                return NotImplemented
            keywords = dict(zip(named, arguments[len(leading) :], strict=False), **keywords)
            rest = [keywords.pop(name) for name in leading[len(arguments) :] if name in keywords]
            arguments = (*arguments[: len(leading)], *rest)
        elif len(arguments) > self.most_arguments:
            return NotImplemented
        meant = dict(self._meant(keywords))
        lacking = set() if "kwargs" in self.parameters else meant.keys() - self.parameters
        # NumPy's quantiles take weights with this method alone, and refuse the others themselves.
        if meant.get("method") == "inverted_cdf":
            lacking.discard("weights")
        try:
            if not lacking:
                return self.function(*arguments, **meant)
            if self.has_masked_form and lacking <= {"where", "initial"}:
                return _reduce_masked(self.function.__name__, *arguments, **meant)
        except _NoSuchDType:
            pass
        return NotImplemented

    def _meant(self, keywords: dict[str, Any]) -> Iterator[tuple[str, Any]]:
        """The keywords that make a difference, under our names."""
        for name, value in keywords.items():
            name = _RENAMED.get(name, name)
            if value is _NO_VALUE or name in _HINTS:
                continue
            if name in self.parameters:
                # NumPy takes any object for a flag.
                is_flag = isinstance(self.parameters[name].default, bool)
                yield name, bool(value) if is_flag else value
            elif value is not None and not _is_implied(name, value):
                yield name, value


def _is_implied(name: str, value: Any) -> bool:
    return isinstance(value, str | bool) and value in _IMPLIED.get(name, ())


def _twins() -> dict[Any, _Twin]:
    twins = {called: _Twin(form) for called, form in FORMS.items()}
    for signature, names in _SIGNATURES.items():
        for name in names.split():
            twins[attrgetter(name)(np)] = _Twin(attrgetter(name)(nd), signature)
    return twins | {np.amin: twins[np.min], np.amax: twins[np.max]}


_TWINS = _twins()
_UFUNCS: dict[Any, _Twin] = {
    np.matmul: _Twin(nd.matmul),
    np.vecdot: _Twin(nd.vecdot),
    np.deg2rad: _Twin(nd.deg2rad),
    np.radians: _Twin(nd.deg2rad),
    np.rad2deg: _Twin(nd.rad2deg),
    np.degrees: _Twin(nd.rad2deg),
}


def _replace(value: Any, change: Callable[[nd.Array], Any]) -> Any:
    """`value` with `change` applied to our arrays in it, and to others' that are not in memory."""
    if type(value) in (list, tuple):
        return type(value)(_replace(item, change) for item in value)
    if isinstance(value, nd.Array):
        return change(value)
    return change(nd.wrap(value)) if is_lazy(value) else value


def _leave_to_numpy(
    name: str, call: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]
) -> Any:
    given = arguments, list(keywords.values())
    arrays: list[nd.Array] = []
    _replace(given, arrays.append)
    if any(x.device != "cpu" for x in arrays):
        raise TypeError('there is no GPU kernel for it; move the array with to_device("cpu")')
    plain = [np.asarray(x) for x in _compute_within_budget(name, tuple(arrays))]
    for x, values in zip(arrays, plain, strict=True):
        if x.flags is None or not x.flags.writeable:
            # It is a copy, so what NumPy wrote to it would be lost.
            values.flags.writeable = False
    remaining = iter(plain)
    arguments, others = _replace(given, lambda _: next(remaining))
    return call(*arguments, **dict(zip(keywords, others, strict=True)))


def or_numpy(call: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    """The result of `call`, which is given ndarrays instead if it needs a dtype that we lack."""
    try:
        return call(*arguments, **keywords)
    except _NoSuchDType:
        return _leave_to_numpy(call.__name__, call, arguments, keywords)


def _with_numpy_scalars(result: Any) -> Any:
    if isinstance(result, nd.Array):
        return result._numpy_result()
    if isinstance(result, tuple):
        return getattr(result, "_make", tuple)(map(_with_numpy_scalars, result))
    return result


def function(
    called: Any, types: Iterable[type], arguments: tuple[Any, ...], keywords: dict[str, Any]
) -> Any:
    """The body of `Array.__array_function__`."""
    others = set(types) - {nd.Array, np.ndarray, np.memmap}
    if not all(issubclass(other, np.ndarray) for other in others):
        return NotImplemented
    twin = None if others else _TWINS.get(called)
    if twin and (result := twin(arguments, keywords)) is not NotImplemented:
        return _with_numpy_scalars(result)
    name = f"{called.__module__}.{called.__name__}"
    return _leave_to_numpy(name, getattr(called, "_implementation", called), arguments, keywords)


def ufunc(called: np.ufunc, method: str, inputs: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    """The rest of `Array.__array_ufunc__`, after the plain elementwise calls."""
    operands = (*inputs, *keywords.get("out", ()))
    if any(
        hasattr(x, "__array_ufunc__") and not isinstance(x, nd.Array | np.ndarray) for x in operands
    ):
        return NotImplemented
    result = NotImplemented
    if not any(np.ma.isMaskedArray(x) for x in operands):
        # NumPy hands `out` on as a tuple.
        ours = keywords | {"out": keywords.get("out", [None])[0]}
        if fold := _FOLDS.get((called, method)):
            result = _TWINS[fold](inputs, {"axis": 0} | ours)
        elif method == "__call__" and called in _UFUNCS:
            result = _UFUNCS[called](inputs, ours)
    if result is not NotImplemented:
        return _with_numpy_scalars(result)
    if method == "at" and isinstance(inputs[0], nd.Array) and inputs[0].flags is None:
        raise ValueError(f"{called.__name__}.at: the array is not in memory")
    name = f"numpy.{called.__name__}.{method}".removesuffix(".__call__")
    return _leave_to_numpy(name, getattr(called, method), inputs, keywords)
