"""Reductions and running sums, against NumPy in higher precision."""

import itertools
import math

import nthdim as nd
import numpy as np
import pytest
from math_cases import BFLOAT16, NUMBERS, assert_same, random_values, scrambled

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

CHOICES = ["min", "max", "argmin", "argmax"]
EXACT = [*CHOICES, "any", "all", "count_nonzero"]
TOTALS = ["sum", "mean", "var", "std"]
SHAPES = [
    (),
    (1, 1),
    (13,),
    (4, 5, 6),
    (300, 3, 2),
    (2, 1100, 5),
    (40, 3, 700),
    (140_000, 2),
    (2, 140_000),
]


def check(name, x, **options):
    actual, expected = (np.asarray(getattr(xp, name)(x, **options)) for xp in (nd, np))
    if name.removeprefix("nan") in EXACT or expected.dtype.kind in "iu":
        assert_same(actual, expected, ulps=0.1)
        return
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    wide = x.astype(np.clongdouble if x.dtype.kind == "c" else np.longdouble)
    precise = np.asarray(getattr(np, name)(wide, **options)).astype(actual.dtype)
    scale = np.nanmax(abs(wide), initial=0) * math.sqrt(x.size)
    rtol = max(np.finfo(actual.dtype).eps, 1e-13)
    np.testing.assert_allclose(actual, precise, rtol=rtol, atol=1e-14 * float(scale))


def axis_choices(name, rank):
    sizes = [1] if "arg" in name else range(rank + 1)
    sets = [axes for size in sizes for axes in itertools.combinations(range(rank), size)]
    return [None, *(axes[0] if len(axes) == 1 else axes for axes in sets)]


@pytest.mark.parametrize("name", EXACT + TOTALS)
def test_every_dtype(name):
    rng = np.random.default_rng(0)
    for dtype in NUMBERS:
        x = random_values(rng, dtype, (70, 90))
        for axis in None, 0, 1:
            check(name, x, axis=axis, keepdims=axis == 0)


@pytest.mark.parametrize("shape", SHAPES)
def test_every_axis_and_layout(shape):
    rng = np.random.default_rng(1)
    x = rng.integers(-99, 99, shape).astype("f4")
    for layout, name in itertools.product([x, scrambled(rng, x)], ["sum", "var", "max", "argmin"]):
        for axis in axis_choices(name, x.ndim):
            check(name, layout, axis=axis)


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", "c16"])
@pytest.mark.parametrize("shape", [(5, 6), (90, 1500)])
def test_nan_propagates_or_is_skipped(dtype, shape):
    rng = np.random.default_rng(2)
    x = random_values(rng, dtype, shape)
    x[1:, 1:][rng.random(x[1:, 1:].shape) < 0.2] = -np.nan
    for name, prefix, axis in itertools.product(CHOICES + TOTALS, ["", "nan"], [None, 0, 1]):
        check(prefix + name, x, axis=axis)


def test_lanes_with_nothing_in_them():
    missing = np.full((2, 3), np.nan)
    for name in "nanmin", "nanmax", "nanmean", "nanvar", "nansum", "nanprod":
        check(name, missing, axis=1)
    with pytest.raises(ValueError, match=r"nanargmax: .* only NaN"):
        nd.nanargmax(missing, axis=0)
    empty = np.zeros((0, 3))
    for name, axis in itertools.product([*TOTALS, "prod", "any", "all"], [None, 0, 1]):
        check(name, empty, axis=axis)
    check("max", empty, axis=1)
    with pytest.raises(ValueError, match=r"max: shape \(0, 3\)"):
        nd.max(empty, axis=0)


def test_infinities_and_zeros():
    for x in [np.inf, 1.0], [np.inf, -np.inf], [-np.inf] * 2, [-0.0, 0.0], [0.0, -0.0], [1e308] * 2:
        for name in "sum", "max", "argmax", "argmin", "nanargmax":
            for values in np.array(x), np.repeat(x, 2000), np.tile(x, (40, 1)).T.copy():
                np.testing.assert_array_equal(
                    getattr(nd, name)(values, 0), getattr(np, name)(values, 0)
                )
    assert_same(nd.max([-0.0]), -0.0)


def test_sums_are_accurate_on_every_axis():
    ones = nd.ones((17_000_000, 2), dtype="f4")
    assert ones.sum(axis=0).tolist() == [17_000_000] * 2
    assert ones[:, 0].cumsum()[-1].item() == 17_000_000
    tenths = np.full((200_000, 40), 0.1)
    assert_same(nd.sum(tenths, axis=0), np.full(40, math.fsum(tenths[:, 0])), ulps=1)
    assert_same(nd.sum(tenths), math.fsum(tenths[:, 0]) * 40, ulps=4)
    assert nd.sum(np.ones(4096, BFLOAT16)).item() == 4096
    offset = 1e9 + np.tile([[0.0], [1.0]], (50_000, 3))
    for axis in None, 0:
        np.testing.assert_allclose(nd.var(offset, axis=axis), 0.25, rtol=1e-6)


@pytest.mark.parametrize("shape", [(1_500_000,), (3000, 500), (500_000, 3), (5, 300, 1000)])
def test_results_do_not_depend_on_the_thread_count(shape):
    x = np.random.default_rng(3).normal(size=shape)
    for name, axis in itertools.product(["sum", "std", "cumsum"], range(len(shape))):
        results = set()
        for threads in 1, 2, 7:
            with nd.options(threads=threads):
                results.add(np.asarray(getattr(nd, name)(x, axis=axis)).tobytes())
        assert len(results) == 1


def test_early_exits_find_the_first():
    flags = np.zeros(3_000_000, "u1")
    flags[[1_000_001, 2_900_000]] = 7, 255
    assert nd.argmax(flags.view(bool)).item() == 1_000_001
    assert nd.any(flags.view(bool)) and not nd.all(flags) and not nd.any(flags[:1_000_001])
    assert nd.any(flags[1_000_000:]) and nd.argmax(flags[1_000_000:].view(bool)).item() == 1
    assert nd.argmax(np.where(flags, np.nan, 1)).item() == 1_000_001


def test_products_go_in_order():
    seesaw = np.tile([1e200, 1e-200], 500)
    assert_same(nd.prod(seesaw), np.prod(seesaw))
    assert_same(nd.prod(np.stack([seesaw] * 3, 1), axis=0), np.full(3, np.prod(seesaw)))
    for dtype in "i1", "u8", "f4", "c8":
        check("prod", random_values(np.random.default_rng(4), dtype, (9, 20)), axis=1)


def test_dtype_and_correction():
    x = np.arange(300, dtype="i2").reshape(3, 100)
    for name, dtype in itertools.product(["sum", "prod", "cumsum"], ["i1", "u4", bool, "c16"]):
        assert_same(getattr(nd, name)(x % 3, 1, dtype), getattr(np, name)(x % 3, 1, dtype))
    assert_same(nd.std(x, axis=1, correction=1), np.std(x, axis=1, ddof=1), ulps=4)
    assert_same(nd.asarray(x).var(ddof=2), x.var(ddof=2), ulps=4)
    assert math.isnan(nd.var([1.0, 2.0], correction=2))


@pytest.mark.parametrize("shape", [(0, 2), *SHAPES[1:], (3, 300, 600), (50, 9000)])
def test_running_sums_and_products(shape):
    rng = np.random.default_rng(5)
    for dtype, axis in itertools.product(["i2", "f8", "c16"], range(len(shape))):
        x = scrambled(rng, random_values(rng, dtype, shape))
        assert_same(nd.cumsum(x, axis), np.cumsum(x, axis))
        if dtype != "c16":
            options = {"axis": axis, "include_initial": True}
            assert_same(nd.cumulative_prod(x, **options), np.cumulative_prod(x, **options))
    x = np.where(rng.random(shape) < 0.3, np.nan, rng.random(shape))
    assert_same(nd.nancumsum(x), np.nancumsum(x))
    assert_same(nd.nancumprod(x, 0), np.nancumprod(x, 0))


def test_bad_axes():
    with pytest.raises(np.exceptions.AxisError, match="sum: axis 2 is out of bounds"):
        nd.sum(nd.zeros((2, 2)), axis=2)
    with pytest.raises(ValueError, match="nanmean: axis -2 is repeated"):
        nd.nanmean(nd.zeros((2, 2)), axis=(0, -2))
    with pytest.raises(ValueError, match=r"cumulative_sum: .* needs an axis"):
        nd.cumulative_sum(nd.zeros((2, 2)))


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
@pytest.mark.parametrize("signs", [[1], [-1], [1, -1]], ids=str)
@pytest.mark.parametrize("odd", [0.0, -0.0, np.inf, -np.inf, np.nan, -np.nan], ids=repr)
def test_extremes_of_long_runs_of_any_sign(dtype, signs, odd):
    rng = np.random.default_rng(0)
    x = (rng.uniform(1, 9, (4, 3000)) * rng.choice(signs, (4, 3000))).astype(dtype)
    x[[1, 2, 3, 3], [0, 1500, 700, 2999]] = odd
    for name in "min", "max", "argmin", "argmax":
        check(name, x, axis=1)


def test_variance_of_float32_survives_an_offset_and_a_first_outlier():
    x = np.random.default_rng(0).normal(1e6, 1, (3, 4096)).astype("f4")
    x[1, ::1024], x[2] = -1e9, 0.1
    np.testing.assert_allclose(nd.var(x, axis=1), x.astype("f8").var(axis=1), rtol=1e-7)
