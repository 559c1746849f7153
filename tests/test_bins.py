"""Histograms, bin numbers and interpolation, against NumPy."""

import subprocess
import sys
import textwrap

import nthdim as nd
import numpy as np
import pytest
from math_cases import assert_same, random_values, scrambled

SIZES = [0, 1, 50, 300_000]


@pytest.mark.parametrize("size", SIZES)
def test_bincount(size):
    rng = np.random.default_rng(0)
    for dtype, top in ("u1", 256), ("i4", 7), ("i8", 100_000), (bool, 2):
        x, weights = scrambled(rng, rng.integers(0, top, size).astype(dtype)), rng.random(size)
        assert_same(nd.bincount(x, minlength=5), np.bincount(x, minlength=5))
        expected = np.bincount(x, weights).astype(float)
        assert_same(nd.bincount(x, weights), expected, ulps=1000)


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("dtype", ["i1", "u4", "f4", "f8"])
def test_histogram(size, dtype):
    rng = np.random.default_rng(1)
    x = scrambled(rng, random_values(rng, dtype, (size, 2)).round(1))
    weights = rng.random(x.shape)
    for bins, limits in (10, None), (1, None), (30, (-1.5, 1.5)), ([-2, -0.5, 0, 0, 1, 100], None):
        for ours, theirs in zip(
            nd.histogram(x, bins, limits), np.histogram(x, bins, limits), strict=True
        ):
            assert_same(ours, theirs)
        ours = nd.histogram(x, bins, limits, weights=weights)[0]
        np.testing.assert_allclose(
            ours, np.histogram(x, bins, limits, weights=weights)[0], atol=1e-6
        )
    if size:
        assert_same(nd.histogram(x, density=True)[0], np.histogram(x, density=True)[0], ulps=2)


@pytest.mark.parametrize("edges", [5, 40_000])
def test_uneven_bins_over_many_pieces(edges):
    rng = np.random.default_rng(4)
    x = scrambled(rng, rng.integers(0, 50_000, (7, 300, 401)))
    weights, bins = scrambled(rng, rng.integers(0, 9, x.shape)), np.sort(rng.random(edges)) * 5e4
    assert_same(nd.histogram(x, bins)[0], np.histogram(x, bins)[0])
    expected = np.histogram(x, bins, weights=weights)[0].astype(float)
    assert_same(nd.histogram(x, bins, weights=weights)[0], expected)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_uneven_bins_take_no_memory_for_each_element():
    code = """
        import nthdim as nd
        def peak():
            return 1024 * int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
        x = nd.ones(8_000_000, dtype="u1")
        before = peak()
        with nd.options(threads=4):
            assert nd.histogram(x, [0, 1, 2, 5])[0].tolist() == [0, x.size, 0]
        assert peak() - before < 3 * x.size
    """
    subprocess.run([sys.executable, "-c", textwrap.dedent(code)], check=True)


def test_histogram_leaves_out_nan():
    x = [0.5, np.nan, np.inf, 1.0]
    assert (
        nd.histogram(x, 2, (0, 1))[0].tolist() == nd.histogram(x, [0, 0.5, 1])[0].tolist() == [0, 2]
    )
    days = np.array(["2024-01-05", "2024-02-01", "NaT"], "M8[D]")
    assert nd.histogram(days, np.arange("2024-01", "2024-04", dtype="M8[M]"))[0].tolist() == [1, 1]


@pytest.mark.parametrize("size", SIZES)
def test_digitize(size):
    x = np.append(np.random.default_rng(2).integers(-3, 9, size), np.nan)
    for bins in [0, 1, 1, 4.5, 7], [7, 4.5, 1, 1, 0], [2], []:
        for right in False, True:
            assert_same(nd.digitize(x, bins, right), np.digitize(x, bins, right))


@pytest.mark.parametrize("size", SIZES)
def test_interp(size):
    rng = np.random.default_rng(3)
    xp = np.sort(rng.normal(size=40))
    x = np.concatenate([rng.normal(size=size) * 2, xp, [np.nan, np.inf, -np.inf]])
    for fp in rng.normal(size=40), np.where(xp > 0, np.inf, 1), random_values(rng, "c16", 40):
        for options in {}, {"left": -9, "right": 9}, {"period": 1.5}:
            with np.errstate(invalid="ignore"):
                expected = np.interp(x, xp, fp, **options)
            np.testing.assert_allclose(
                nd.interp(x, xp, fp, **options), expected, rtol=1e-13, atol=1e-14
            )
    assert_same(nd.interp([[0, 1, 2]], [1], [5], left=4), [[4.0, 5.0, 5.0]])


def test_they_compile():
    def body(x):
        counts, edges = nd.histogram(x, 5)
        return nd.interp(x, edges[1:], counts).sum() + nd.bincount(nd.digitize(x, edges)).max()

    x = np.random.default_rng(4).normal(size=1000)
    assert_same(nd.compile(body)(x), body(x))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: nd.bincount([1, -1]), ValueError, "bincount: .* negative"),
        (lambda: nd.bincount([1.5]), TypeError, "bincount: .* float64"),
        (lambda: nd.bincount([2**62]), MemoryError, "bincount"),
        (lambda: nd.bincount([1], [1, 2]), ValueError, r"weights of shape \(2,\)"),
        (lambda: nd.histogram([1, np.nan]), ValueError, "histogram: .* not finite"),
        (lambda: nd.histogram([1], 0), ValueError, "at least one bin"),
        (lambda: nd.histogram([1], [2, 1]), ValueError, "must not decrease"),
        (lambda: nd.histogram([1, 1 + 1e-15], 100), ValueError, "100 bins apart"),
        (lambda: nd.digitize([1], [0, 2, 1]), ValueError, "digitize: .* rise"),
        (lambda: nd.interp(1, [1, 2], [1]), ValueError, "interp: xp has 2"),
        (lambda: nd.interp(1, [], []), ValueError, "interp: xp has 0"),
    ],
)
def test_bad_input(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_bincount_with_many_bins():
    rng = np.random.default_rng(0)
    x, weights = rng.integers(300_001, size=400_000), rng.random(400_000)
    np.testing.assert_array_equal(nd.bincount(x), np.bincount(x))
    np.testing.assert_array_equal(nd.bincount(x, weights), np.bincount(x, weights))
