"""Seeded random inputs, at sizes that reach every path, against plain references."""

import bisect
import zlib
from fractions import Fraction

import bottleneck
import nthdim as nd
import numpy as np
import order_reference as reference
import pytest
import scipy.stats
from order_reference import DTYPES, PATTERNS, REALS, assert_same_bits, assert_same_values, make

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

METHODS = [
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


@pytest.fixture
def rng(request):
    return np.random.default_rng(zlib.crc32(request.node.name.encode()))


def inputs(rng, dtype):
    """Arrays and an axis: short lanes side by side, middling ones, and long ones."""
    lengths = [*rng.integers(1, 40, 5), *rng.integers(40, 700, 4), *rng.integers(700, 9000, 2)]
    lengths += [rng.integers(33_000, 50_000), rng.integers(132_000, 150_000)]
    for length in lengths:
        most = min(90, 160_000 // length)
        others = [rng.integers(1, most + 1)] if most > 1 else []
        others += [rng.integers(1, 4)] if length < 700 else []
        axis = int(rng.integers(len(others) + 1))
        x = make(rng, (length, *others), dtype, rng.choice(PATTERNS))
        x = np.moveaxis(x, 0, axis).copy()
        yield (reference.scatter_in_memory(rng, x) if rng.random() < 0.4 else x), axis


@pytest.mark.parametrize("dtype", DTYPES)
def test_sort_argsort_nth_and_top_k(rng, dtype):
    for x, axis in inputs(rng, dtype):
        before, descending = x.tobytes(), bool(rng.integers(2))
        order = reference.argsort(x, axis, descending)
        ordered = np.take_along_axis(x, order, axis)
        assert_same_bits(nd.argsort(x, axis, descending), order)
        assert_same_bits(nd.sort(x, axis, descending), ordered)
        length = x.shape[axis]
        for n in 0, int(rng.integers(length)), length - 1:
            assert_same_values(nd.nth_element(x, n, axis, descending), ordered.take(n, axis))
        for k in 1, int(rng.integers(min(length, 60) + 1)), int(rng.integers(length + 1)):
            values, indices = nd.top_k(x, k, axis, largest=descending)
            assert_same_bits(indices, order.take(range(k), axis))
            assert_same_bits(values, ordered.take(range(k), axis))
        assert x.tobytes() == before


@pytest.mark.parametrize("dtype", ["uint8", "int16", "float32", "int64", "float64", "M8[s]"])
@pytest.mark.parametrize("pattern", PATTERNS)
def test_one_long_lane_of_each_pattern(rng, dtype, pattern):
    x = make(rng, 300_001, dtype, pattern)
    order = reference.argsort(x)
    assert_same_bits(nd.argsort(x), order)
    assert_same_bits(nd.sort(x), x[order])
    assert_same_bits(nd.top_k(x, 77, largest=False)[1], order[:77])
    for n in rng.integers(x.size, size=3):
        assert_same_values(nd.nth_element(x, n), x[order[n]])
        check_partition(x, 0, [n], x[order])


def check_partition(x, axis, ranks, ordered):
    indices = np.asarray(nd.argpartition(x, ranks, axis))
    assert_same_bits(
        np.sort(np.moveaxis(indices, axis, -1)), np.indices(np.moveaxis(x, axis, -1).shape)[-1]
    )
    edges = sorted(
        {edge for rank in ranks for edge in (rank % x.shape[axis], rank % x.shape[axis] + 1)}
    )
    for parted in np.asarray(nd.partition(x, ranks, axis)), np.take_along_axis(x, indices, axis):
        parts = [reference.sort(part, axis) for part in np.split(parted, edges, axis)]
        assert_same_values(np.concatenate(parts, axis), ordered)


@pytest.mark.parametrize("dtype", DTYPES)
def test_partition(rng, dtype):
    for x, axis in inputs(rng, dtype):
        ranks = rng.integers(-x.shape[axis], x.shape[axis], rng.choice([1, 1, 3, 20]))
        check_partition(x, axis, ranks, reference.sort(x, axis))


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int16", "int32", *reference.FLOATS])
def test_quantiles(rng, dtype):
    for x, axis in inputs(rng, dtype):
        if reference.is_float(dtype):
            # NumPy's interpolation makes NaN of infinities.
            x[np.abs(x.astype("float64")) > 1e4] = 1
        q, method = rng.random(rng.choice([1, 3, 30])), str(rng.choice(METHODS))
        axis = [axis, axis, None, (0, -1)][rng.integers(4 if x.ndim > 1 else 3)]
        wide = x.astype("float64")
        for name, arguments in ("median", {}), ("quantile", {"q": q, "method": method}):
            for function in name, "nan" + name:
                actual = np.asarray(getattr(nd, function)(x, axis=axis, keepdims=True, **arguments))
                expected = getattr(np, function)(wide, axis=axis, keepdims=True, **arguments)
                assert actual.shape == expected.shape
                tolerance = {2: 1e-2, 4: 1e-6}.get(actual.itemsize, 1e-12)
                np.testing.assert_allclose(actual.astype("float64"), expected, tolerance, 1e-7)


@pytest.mark.parametrize("method", METHODS)
def test_each_method_matches_numpy_exactly(rng, method):
    q = np.concatenate([np.arange(41) / 40, np.arange(13) / 12, rng.random(10)])
    for length in range(1, 26):
        for x in rng.standard_normal(length), rng.integers(-99, 99, length, "int32"):
            assert_same_values(nd.quantile(x, q, method=method), np.quantile(x, q, method=method))
    assert_same_values(nd.percentile(x, 30, method=method), np.percentile(x, 30.0, method=method))


def test_ranks_that_a_sample_misses(rng):
    """One band in some hundreds misses, so these lanes take the second attempt too."""
    x = np.lib.stride_tricks.sliding_window_view(rng.standard_normal(36_000, "float32"), 33_000)
    x = x[:1500]
    expected = [np.partition(row, 9000)[9000] for row in x]
    assert_same_values(nd.nth_element(x, 9000), expected)


@pytest.mark.parametrize("dtype", DTYPES)
def test_rank(rng, dtype):
    for x, axis in list(inputs(rng, dtype))[::2]:
        method = str(rng.choice(["average", "min", "max", "dense", "ordinal"]))
        plain = x.astype("float64") if reference.is_float(dtype) else x
        codes = np.unique(plain, return_inverse=True)[1].reshape(x.shape)
        codes = np.where(reference.missing(x), np.nan, codes)
        expected = scipy.stats.rankdata(codes, method, axis=axis, nan_policy="omit")
        assert_same_values(nd.rank(x, axis, method), expected.astype("float64"))


@pytest.mark.parametrize("dtype", ["int8", "uint16", "int32", "float32", "float64"])
def test_rolling(rng, dtype):
    for x, axis in inputs(rng, dtype):
        window = int(rng.integers(1, min(x.shape[axis], rng.choice([8, 70, 40_000])) + 1))
        least = int(rng.integers(1, window + 1))
        if reference.is_float(dtype):
            x[np.abs(x) > 1e4] = 1
        expected = bottleneck.move_median(x.astype("float64"), window, least, axis)
        expected = expected.astype(dtype if reference.is_float(dtype) else "float64")
        assert_same_values(nd.rolling_median(x, window, axis, least), expected)


@pytest.mark.parametrize("method", METHODS)
def test_rolling_quantile(rng, method):
    x, window, q = rng.standard_normal(300), int(rng.integers(1, 50)), rng.random()
    x[rng.random(300) < 0.3] = np.nan
    padded = np.concatenate([np.full(window - 1, np.nan), x])
    windows = np.lib.stride_tricks.sliding_window_view(padded, window)
    expected = np.nanquantile(windows, q, axis=1, method=method)
    assert_same_values(nd.rolling_quantile(x, window, q, min_count=1, method=method), expected)


def test_rolling_median_that_jumps_over_later_values():
    x = np.concatenate([np.tile([-1e9, 1e9], 6000), np.arange(30_000.0)])
    assert_same_values(nd.rolling_median(x, 9001), bottleneck.move_median(x, 9001))


@pytest.mark.parametrize("dtype", DTYPES)
def test_searchsorted(rng, dtype):
    sizes = [(0, 5), (3, 1), (7, 300), (100, 40), (900, 5000), (5000, 700), (90_000, 100)]
    for length, count in [*sizes, (70_000, 40_000), (20_000, 60_000)]:
        unsorted = make(rng, length + 3, dtype, rng.choice(["random", "ties"]))[3:]
        sorter = reference.argsort(unsorted)
        # A slice starts anywhere in a cache line.
        skipped = int(rng.integers(min(length, 9) + 1))
        table = unsorted[sorter][skipped:]
        values = np.concatenate([make(rng, count, dtype), rng.permutation(table)[:count]])
        plain = [x.astype("float64") if reference.is_float(dtype) else x for x in (table, values)]
        for side in "left", "right":
            expected = np.searchsorted(*plain, side)
            assert_same_bits(nd.searchsorted(table, values, side), expected)
            assert_same_bits(nd.searchsorted(table[::-1].copy()[::-1], values, side), expected)
            found = np.asarray(nd.searchsorted(unsorted, values, side, sorter))
            assert_same_bits(np.maximum(found - skipped, 0), expected)


def test_searchsorted_in_rows_that_broadcast(rng):
    for count in 1, 5, 90, 3000:
        tables, values = np.sort(rng.random((4, 1, 200))), rng.random((3, count))
        expected = [[np.searchsorted(table[0], row) for row in values] for table in tables]
        assert_same_bits(nd.searchsorted(tables, values), np.array(expected))
        assert_same_bits(nd.searchsorted(np.asfortranarray(tables), values), np.array(expected))


@pytest.mark.parametrize("table_dtype", REALS[:-2])
def test_searchsorted_compares_mixed_dtypes_exactly(rng, table_dtype):
    def numbers(dtype):
        edges = [
            sign * (2**power + step)
            for sign in (1, -1)
            for step in (-1, 0, 1)
            for power in (0, 7, 8, 11, 24, 31, 53, 60, 63)
        ]
        if reference.is_float(dtype):
            edges = np.array([*edges, 0.1, -0.5, 2.0**64, 1e300, 1e-300], "float64").astype(dtype)
        elif dtype != "bool":
            edges = [edge for edge in edges if np.iinfo(dtype).min <= edge <= np.iinfo(dtype).max]
        return np.concatenate([np.array(edges, dtype), make(rng, 30, dtype, "ties")])

    def exact(x):
        x = x.astype("float64") if reference.is_float(x.dtype) else x
        return [
            (1, 0) if v != v else (0, Fraction(v) if np.isfinite(float(v)) else v)
            for v in x.tolist()
        ]

    table = reference.sort(numbers(table_dtype))
    ordered = exact(table)
    for dtype in REALS[:-2]:
        values = numbers(dtype)
        for side, search in ("left", bisect.bisect_left), ("right", bisect.bisect_right):
            expected = [search(ordered, value) for value in exact(values)]
            assert np.asarray(nd.searchsorted(table, values, side)).tolist() == expected, dtype


@pytest.mark.parametrize("dtype", DTYPES)
def test_unique(rng, dtype):
    for size in 0, 1, 30, 700, 140_000:
        x = make(rng, (size, 1), dtype, rng.choice(PATTERNS))
        if x.dtype.kind == "c":
            x[np.isnan(x)] = np.nan
        plain = x.astype("float64") if reference.is_float(dtype) else x
        for equal_nan in False, True:
            _, *expected = np.unique(plain, True, True, True, equal_nan=equal_nan)
            expected.insert(0, x.ravel()[expected[0]])
            for part, right in zip(
                nd.unique(x, True, True, True, equal_nan=equal_nan), expected, strict=True
            ):
                assert_same_bits(part, right)
            values, counts = nd.unique(x, return_counts=True, equal_nan=equal_nan)
            assert_same_bits(values, expected[0])
            assert_same_bits(counts, expected[3])


@pytest.mark.parametrize("dtype", DTYPES)
def test_isin(rng, dtype):
    for size, count in (5, 0), (5, 3), (900, 40), (70_000, 2000):
        for pattern in "random", "ties", "clustered":
            x = make(rng, size, dtype, pattern)
            members = rng.choice(x[size // 2 :], count)
            plain = [a.astype("float64") if reference.is_float(dtype) else a for a in (x, members)]
            expected = np.isin(*plain) & ~reference.missing(x)
            assert_same_bits(nd.isin(x, members), expected)
            assert_same_bits(nd.isin(x, members, invert=True), ~expected)


def test_argsort_of_a_long_lane_in_a_narrow_range(rng):
    x = rng.integers(-20_000, 20_000, 700_000).astype("m8[s]")
    x[::97] = np.timedelta64("NaT", "s")
    for descending in False, True:
        assert_same_bits(nd.argsort(x, descending=descending), reference.argsort(x, -1, descending))


@pytest.mark.parametrize("count", [1, 300, 4_000, 16_000, 17_000])
@pytest.mark.parametrize("dtype", ["i2", "u8", "f4", "f8"])
def test_unique_of_few_values_among_many(rng, dtype, count):
    values = rng.integers(30_000, size=count).astype(dtype)
    if values.dtype.kind == "f":
        values[1:5] = [0.0, -0.0, np.nan, -np.nan][: len(values[1:5])]
    for x in rng.choice(values, (600, 1000)), np.repeat(values, 600_000 // count):
        for equal_nan in False, True:
            _, *expected = np.unique(x, True, True, True, equal_nan=equal_nan)
            ours = nd.unique(x, True, True, True, equal_nan=equal_nan)
            for part, right in zip(ours, [x.ravel()[expected[0]], *expected], strict=True):
                assert_same_bits(part, right)


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
@pytest.mark.parametrize("count", [1, 2, 6, 7, 12])
def test_either_zero_among_few_members_matches_both(dtype, count):
    x = np.tile(np.array([0.0, -0.0, np.nan, 1, 5, 11, 99], dtype), 1000)
    for zero in 0.0, -0.0:
        members = np.array([*range(1, count), zero], dtype)
        for invert in False, True:
            assert_same_bits(nd.isin(x, members, invert=invert), np.isin(x, members, invert=invert))
