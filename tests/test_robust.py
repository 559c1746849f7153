"""Robust statistics, interpolation along an axis and lexsort, against their definitions."""

import nthdim as nd
import numpy as np
import pytest
from arrays import assert_same, choose, tied_values
from astropy.stats import sigma_clipped_stats
from scipy import stats

pytestmark = pytest.mark.filterwarnings("ignore")

# Lanes that are sorted side by side, one by one, and on disk.
SHAPES = [
    ((15, 20, 37), 0),
    ((50, 64), -1),
    ((6, 40, 9), (0, 2)),
    ((3, 1500), 1),
    ((70, 600), None),
    ((2, 30_000), 1),
]
DTYPES = ["f8", "f4", "u1", "i2", "f2", "u2", "i8"]


def close(ours, expected, dtype):
    """Floats keep their dtype, and integers give float64."""
    ours = np.asarray(ours)
    assert ours.dtype == (dtype if np.dtype(dtype).kind == "f" else "f8")
    assert ours.shape == np.shape(expected)
    tolerance = max(8 * float(np.finfo(ours.dtype).eps), 1e-11)
    np.testing.assert_allclose(ours, expected, rtol=tolerance, atol=8 * tolerance)


def stack(seed):
    rng = np.random.default_rng(seed)
    shape, axis = SHAPES[seed % len(SHAPES)]
    x = tied_values(rng, shape, DTYPES[seed % len(DTYPES)], choose(rng, [0, 0.01, 0.4]))
    x[rng.random(shape) < 0.04] += 90
    if x.dtype.kind == "f" and axis == 0:
        x[:, 0, 0] = np.nan
    return rng, x, axis


@pytest.mark.parametrize("seed", range(18))
def test_clipping_equals_astropy(place, seed):
    rng, x, axis = stack(seed)
    if x.dtype.kind == "f":
        x.flat[[5, 77]] = np.inf, -np.inf
    keywords = {"sigma": choose(rng, [1.3, 2.1, 3.0]), "maxiters": choose(rng, [1, 5, None])}
    keywords |= choose(rng, [{}, {"sigma_lower": 1.1}, {"sigma_upper": 0.9}])
    ours = nd.compute(*nd.sigma_clipped_stats(place(x), axis=axis, **keywords))
    expected = sigma_clipped_stats(x.astype("f8"), axis=axis, **keywords)
    for found, wanted in zip(ours, expected, strict=True):
        close(found, wanted, x.dtype)


@pytest.mark.parametrize("seed", range(18))
@pytest.mark.parametrize("nan_policy", ["propagate", "omit"])
def test_deviation_trimmed_mean_and_mode_equal_scipy(place, seed, nan_policy):
    rng, x, axis = stack(seed)
    keywords = {"axis": axis, "nan_policy": nan_policy, "keepdims": seed % 2 == 0}
    placed, wide = place(x), x.astype("f8")
    expected = stats.median_abs_deviation(wide, scale="normal", **keywords)
    close(nd.median_abs_deviation(placed, scale="normal", **keywords), expected, x.dtype)
    cut = choose(rng, [0, 0.1, 0.37])
    close(nd.trim_mean(placed, cut, **keywords), stats.trim_mean(wide, cut, **keywords), x.dtype)
    ours, expected = nd.mode(placed, **keywords), stats.mode(wide, **keywords)
    assert_same(ours.mode, np.asarray(expected.mode).astype(x.dtype))
    assert_same(ours.count, np.asarray(expected.count).astype("i8"))


def test_special_lanes():
    big = np.array([2**62 + 1, 2**62, 2**62 + 1])
    assert nd.mode(big).mode == 2**62 + 1
    assert nd.mode([0.0, -0.0, 1, 1]).count == 2
    assert nd.mode(np.array([5, 2, 5], "M8[D]")).mode == np.datetime64(5, "D")
    assert nd.mode([True, False, True]).mode.dtype == bool
    assert nd.median_abs_deviation([1, 2, 4, np.inf, -np.inf]) == 2
    assert nd.trim_mean([1, 2, np.inf], 0.4) == 2
    on_the_limit = np.arange(50)[:, None] + np.array([0] * 8 + [1] * 2)
    np.testing.assert_allclose(nd.sigma_clipped_stats(on_the_limit, 2.5, axis=1)[2], 0.4)
    assert nd.sigma_clipped_stats(np.full(50, 0.1))[2] == 0
    assert np.isnan(nd.trim_mean(np.ones((0, 3)), 0.1)).tolist() == [True] * 3
    assert nd.mode(np.ones((0, 3))).count.tolist() == [0] * 3


@pytest.mark.parametrize("length", [9, 40_000])
def test_mistakes_are_named(place, length):
    x = np.ones(length)
    x[3] = np.nan
    for call, message in [
        (lambda x: nd.trim_mean(x, 0.6), "from 0 to 0.5"),
        (lambda x: nd.trim_mean(x, 0.1, nan_policy="raise"), "contains NaN"),
        (lambda x: nd.mode(x, nan_policy="skip").mode, "nan_policy must be one of"),
        (lambda x: nd.median_abs_deviation(x, scale="t"), "scale must be a number"),
        (lambda x: nd.sigma_clipped_stats(x, sigma=-1)[0], "must not be negative"),
        (lambda x: nd.theil_sen(x, [1, 2]), "does not suit"),
        (lambda x: nd.interp(x, [1, 2], [1, 2, 3], axis=0), "xp has 2 points"),
        (lambda x: nd.lexsort((x, x[1:])), "the keys have shapes"),
    ]:
        with pytest.raises(ValueError, match=message):
            np.asarray(call(place(x)))


@pytest.mark.parametrize("seed", range(8))
def test_slopes_of_pixels_equal_scipy(place, seed):
    rng = np.random.default_rng(seed)
    y = tied_values(rng, (41, 5, 6), DTYPES[seed % 4], missing=0.01)
    x = choose(rng, [None, rng.integers(0, 25, 41), rng.random(y.shape)])
    each_x = np.broadcast_to((np.arange(41) if x is None else x).T, y.T.shape).T
    for nan_policy in "propagate", "omit":
        expected = stats.theilslopes(y.astype("f8"), each_x, axis=0, nan_policy=nan_policy).slope
        close(nd.theil_sen(place(y), x, axis=0, nan_policy=nan_policy), expected, y.dtype)


@pytest.mark.parametrize("seed", range(12))
def test_slopes_of_long_series_equal_those_of_all_pairs(seed):
    rng = np.random.default_rng(seed)
    length = int(rng.integers(400, 1500))
    x = [np.arange(length), rng.integers(0, 40, length), 1e9 + rng.random(length)][seed % 3]
    noise = [rng.standard_normal(length), rng.integers(0, 2, length), np.zeros(length)][seed // 4]
    y = noise + x * choose(rng, [0, 1 / 3, -2])
    run, rise = np.subtract.outer(x, x), np.subtract.outer(y, y)
    expected = np.median(rise[run > 0] / run[run > 0])
    np.testing.assert_allclose(nd.theil_sen(y, x), expected, rtol=1e-14)


def test_a_series_with_billions_of_pairs():
    x = np.arange(70_000.0)
    y = np.where(x % 10 == 0, 0, 0.25 * x)
    assert nd.theil_sen(y) == 0.25


@pytest.mark.parametrize("seed", range(8))
def test_interp_along_an_axis_equals_a_loop(place, seed):
    rng = np.random.default_rng(seed)
    x = tied_values(rng, (70, 8, 9), DTYPES[seed % 4])
    xp = np.sort(
        tied_values(rng, choose(rng, [(12,), (12, 8, 9), (12, 1, 9)]), missing=0.2), axis=0
    )
    fp = rng.random(choose(rng, [(12,), (12, 8, 1), (12, 8, 9)])).astype("f4")
    ends = choose(rng, [{}, {"left": -1, "right": np.nan}])
    each_xp, each_fp = (np.broadcast_to(p.T, (9, 8, 12)).T for p in (xp, fp))
    expected = np.empty(x.shape)
    for pixel in np.ndindex(8, 9):
        is_point = ~np.isnan(each_xp[:, *pixel])
        points = each_xp[is_point, *pixel], each_fp[is_point, *pixel]
        expected[:, *pixel] = np.interp(x[:, *pixel], *points, **ends)
    close(nd.interp(place(x), place(xp), place(fp), axis=0, **ends), expected, "f8")


@pytest.mark.parametrize("seed", range(12))
def test_lexsort_equals_numpy(place, seed):
    rng = np.random.default_rng(seed)
    shape, axis = [((0,), 0), ((900,), 0), ((70_000,), -1), ((40, 50, 3), 1)][seed % 4]
    kinds = [
        lambda: tied_values(rng, shape, choose(rng, DTYPES)),
        lambda: rng.integers(-2, 2, shape) * 2**62,
        lambda: choose(rng, [0.0, -0.0, np.nan]) * rng.integers(-1, 2, shape),
        lambda: rng.random(shape) < 0.5,
        lambda: tied_values(rng, shape, "i4") + 1j * rng.integers(0, 2, shape),
    ]
    keys = [choose(rng, kinds)() for _ in range(rng.integers(1, 5))]
    assert_same(nd.lexsort([place(key) for key in keys], axis), np.lexsort(keys, axis))
    keys = tied_values(rng, (3, 200))
    assert_same(np.lexsort(nd.asarray(place(keys))), np.lexsort(keys))
