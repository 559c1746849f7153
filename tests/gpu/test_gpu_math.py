"""Elementwise functions, conversions and reductions on a GPU give what they give on the CPU."""

from collections import defaultdict
from functools import partial

import nthdim as nd
import numpy as np
import pytest
from gpu_checks import REALS, awkward, check, is_float
from math_cases import BFLOAT16, assert_same, edge_values, random_values, scrambled

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

EXACT = [
    *["abs", "bitwise_invert", "ceil", "conj", "floor", "imag", "isfinite", "isinf", "isnan"],
    *["logical_not", "negative", "positive", "reciprocal", "rint", "sign", "signbit", "sqrt"],
    *["square", "trunc"],
]
EXACT_OF_TWO = [
    *["add", "bitwise_and", "bitwise_left_shift", "bitwise_or", "bitwise_right_shift"],
    *["bitwise_xor", "copysign", "divide", "equal", "floor_divide", "fmax", "fmin", "fmod"],
    *["greater", "greater_equal", "less", "less_equal", "logical_and", "logical_or"],
    *["logical_xor", "maximum", "minimum", "multiply", "nextafter", "not_equal", "remainder"],
    "subtract",
]
ROUNDED = [
    *["acos", "acosh", "asin", "asinh", "atan", "atanh", "cbrt", "cos", "cosh", "exp", "exp2"],
    *["expm1", "log", "log10", "log1p", "log2", "sin", "sinh", "tan", "tanh"],
]
ROUNDED_OF_TWO = ["atan2", "hypot", "logaddexp", "pow"]
# The CUDA library's largest documented error, and the CPU's.
ULPS = 8


@pytest.fixture
def rng():
    return np.random.default_rng(6)


def named(of_one, of_two):
    unary = {name: lambda x, y, name=name: getattr(nd, name)(x) for name in of_one}
    return unary | {name: getattr(nd, name) for name in of_two}


def check_together(gpu, functions, x, y, ulps=0):
    """Compiles one kernel for all the functions with one dtype of result, a row for each.

    An eager call is the same code with one step, and would take a compilation for each function.
    """
    groups = defaultdict(dict)
    for name, function in functions.items():
        try:
            expected = function(nd.asarray(x), nd.asarray(y))
        except TypeError:
            continue
        groups[expected.dtype][name] = expected

    def rows(x, y, names, *chosen):
        result = functions[names[0]](x, y)
        for name, here in zip(names[1:], chosen[1:], strict=True):
            result = nd.where(here, functions[name](x, y), result)
        return result

    for group in groups.values():
        shape = len(group), len(x)
        inputs = [nd.broadcast_to(nd.asarray(z, device=gpu), shape) for z in (x, y)]
        chosen = nd.asarray(np.eye(len(group), dtype=bool)[..., None], device=gpu)
        results = np.asarray(nd.compile(rows)(*inputs, tuple(group), *chosen))
        for result, (name, expected) in zip(results, group.items(), strict=True):
            try:
                assert_same(result, expected, ulps)
            except AssertionError as error:
                raise AssertionError(name) from error


def pairs(rng, first, second):
    x, y = (z.ravel() for z in np.meshgrid(edge_values(first), edge_values(second)))
    return [np.concatenate([z, random_values(rng, z.dtype, 500)]) for z in (x, y)]


@pytest.mark.parametrize("dtype", REALS, ids=str)
def test_exact_functions(gpu, rng, dtype):
    # Those that take integers as floats are the same code after a conversion.
    floating = {"copysign", "divide", "nextafter", "reciprocal", "sqrt"}
    functions = named(EXACT, EXACT_OF_TWO) | {"clip": lambda x, y: nd.clip(x, y, y * y)}
    if not is_float(dtype):
        functions = {name: functions[name] for name in functions if name not in floating}
        functions["pow"] = lambda x, y: x ** nd.maximum(y, 0)
    check_together(gpu, functions, *pairs(rng, dtype, dtype))


@pytest.mark.parametrize("dtype", ["f4", "f8", "f2", BFLOAT16, "i2"], ids=str)
def test_rounded_functions(gpu, rng, dtype):
    dtype = np.dtype(dtype)
    whole = dtype in ("f4", "f8")
    functions = named(ROUNDED, ROUNDED_OF_TWO) if whole else named(["exp", "sqrt"], ["hypot"])
    check_together(
        gpu, functions, *pairs(rng, dtype, dtype), ulps=ULPS if dtype.itemsize > 2 else 2
    )


@pytest.mark.parametrize("dtypes", [("i8", "u8"), ("u8", "i1"), ("u1", "f2"), ("?", "i4")], ids=str)
def test_mixed_dtypes(gpu, rng, dtypes):
    functions = named([], ["add", "divide", "equal", "not_equal", "less", "greater_equal"])
    check_together(gpu, functions, *pairs(rng, *map(np.dtype, dtypes)))


@pytest.mark.parametrize("source", REALS, ids=str)
def test_conversions(gpu, rng, source):
    def through(target):
        """One dtype of result for every target, which keeps all that the target holds."""
        if is_float(target):
            return lambda x, y: x.astype(target).astype("f8")
        return lambda x, y: x.astype(target).astype("i8")

    halfway = np.array([1 + 2**-11 + 2**-40, 1 + 2**-8 + 2**-40, 2049, 65520, 2**31, 3e9, 1e19])
    x = np.concatenate([edge_values(source), awkward(rng, source, 500), halfway.astype(source)])
    check_together(gpu, {str(target): through(target) for target in REALS}, x, x)


@pytest.mark.parametrize("seed", range(30))
def test_broadcasting_and_strides(gpu, seed):
    rng = np.random.default_rng(seed)
    shape = rng.choice([1, 3, 8, 37], rng.integers(0, 4))
    other = np.where(rng.random(len(shape)) < 0.3, 1, shape)[rng.integers(2) :]
    x, y = (scrambled(rng, random_values(rng, "f4", tuple(s))) for s in (shape, other))
    check(gpu, lambda x, y: x - y, x, y)


def test_every_alignment_and_tail(gpu):
    x = np.arange(1100, dtype="f4")
    for start in range(5):
        for length in 1, 3, 4, 1023, 1024, 1025:
            check(gpu, lambda x: x[start : start + length] - x[:length], x)  # noqa: B023


def test_numbers_are_arguments(gpu, emulator):
    x = nd.asarray([1, 2, 3], "f4", device=gpu)
    emulator.events()
    result = (x - np.float32(0.5)) * 4
    assert emulator.events() == ["map_kernel"] * 2
    assert_same(result, np.array([2, 6, 10], "f4"))


def five_steps(x, y):
    return nd.sqrt(x * x + y * y) - 1


@pytest.mark.parametrize("dtype", ["f2", "f4"])
def test_compiled_equals_eager(gpu, rng, dtype):
    x, y = random_values(rng, dtype, (2, 5001))
    check(gpu, five_steps, x, y, compiled=True)


def test_compiled_sums_equal_eager(gpu, rng):
    x = random_values(rng, "f8", (300, 70)) * 10.0 ** rng.integers(-9, 9, (300, 70))
    check(gpu, lambda x: [nd.sum(x.T * 3, axis=1), nd.sum(x.T, axis=1)], x, ulps=1e3, compiled=True)


def test_a_compiled_expression_is_one_kernel(gpu, emulator):
    x, function = nd.ones(100, "f4", device=gpu), nd.compile(five_steps)
    function(x, x)
    emulator.events()
    function(x, x)
    assert emulator.events() == ["map_kernel"]


def test_negative_powers_of_integers(gpu):
    x = nd.asarray([2, 3, 4], device=gpu)
    for power in lambda x: x ** (x - 3), nd.compile(lambda x: nd.sum(x ** (x - 3))):
        with pytest.raises(ValueError, match="negative powers"):
            power(x)
    assert (x ** (x - 2)).tolist() == [1, 3, 16]


# Each fold, on each kind of element that it treats differently.
FOLDS = {
    "sum": "? i1 u4 i8 f2 f4 f8",
    "nansum": "f4",
    "prod": "i2 f4",
    "nanprod": "f8",
    "mean": "u8 f4",
    "nanmean": "f8",
    "var": "i4 f4",
    "nanstd": "f8",
    "min": "? i1 u8 f2 f8",
    "max": "u2 i8 f4",
    "nanmin": "f4",
    "nanmax": "f8",
    "argmin": "? u1 i4 f4",
    "argmax": "u8 f2 f8",
    "nanargmax": "f4",
    "any": "? f4",
    "all": "i2",
    "count_nonzero": "f2",
}


@pytest.mark.parametrize(
    ("name", "dtype"), [(name, dtype) for name in FOLDS for dtype in FOLDS[name].split()]
)
def test_reductions(gpu, rng, name, dtype):
    is_exact = "min" in name or "max" in name
    for shape, axis in ((40, 50), 0), ((40, 3), 1), ((3, 700), 1), ((20_000, 2), 0), ((30_000,), 0):
        x = awkward(rng, dtype, shape, missing=0.2 / shape[axis])
        if is_float(x.dtype) and not is_exact:
            x = np.where(np.isnan(x), x, rng.uniform(0.99, 1.01, shape).astype(dtype))
        # Floats are added in another order, which shows in double precision.
        ulps = 0 if is_exact else 2 if dtype in ("f2", "f4") else 500
        check(gpu, partial(getattr(nd, name), axis=axis), x, ulps=ulps)


@pytest.mark.parametrize("seed", range(20))
def test_reductions_over_any_axes_and_strides(gpu, seed):
    rng = np.random.default_rng(seed)
    shape = tuple(rng.choice([1, 2, 9, 40], rng.integers(0, 4)))
    x = scrambled(rng, rng.integers(0, 5, shape).astype("i8"))
    axes = tuple(np.flatnonzero(rng.random(x.ndim) < 0.6))
    check(gpu, lambda x: [nd.sum(x, axis=axes, keepdims=True), nd.argmax(x)], x)


def test_reductions_at_their_edges(gpu):
    def on(values, dtype="f4"):
        return nd.asarray(np.array(values, dtype), device=gpu)

    nothing, nans = nd.zeros((0, 3), "f4", device=gpu), on([np.nan, -np.nan])
    assert nd.sum(nothing, axis=0).tolist() == [0] * 3 and nd.sum(nothing, axis=1).shape == (0,)
    assert nd.prod(nothing).item() == 1
    assert np.isnan([nd.mean(nothing), nd.nanmin(nans), nd.var(on([1, np.inf]))]).all()
    assert nd.var(on([1, 2, 4]), correction=1).item() == np.float32(7 / 3)
    assert nd.var(on(1e9 + np.arange(5000) % 2, "f8"), correction=0).item() == pytest.approx(
        0.25, 1e-6
    )
    assert nd.sum(on([1e100, 1, -1e100], "f8")).item() == 1
    assert nd.argmin(on([1, 0.0, -0.0])).item() == 1
    ones = nd.broadcast_to(on(1), (17_000_000, 2))
    assert nd.sum(ones, axis=0).tolist() == [17_000_000] * 2
    with pytest.raises(ValueError, match="only NaN"):
        nd.nanargmax(nans)
