"""Order functions on inputs whose right values are known, and on bad ones."""

import os
import signal
import subprocess
import sys
import textwrap
import threading

import nthdim as nd
import numpy as np
import pytest
from order_reference import FLOATS, INTEGERS, assert_same_bits, assert_same_values

nan, inf = np.nan, np.inf


def values(x):
    return np.asarray(x).tolist()


@pytest.mark.parametrize("dtype", [*INTEGERS, *FLOATS])
def test_search_in_rows(dtype):
    tables = np.array([[0, 3, 9, 9, 10], [1, 2, 3, 4, 5]], dtype)
    keys = np.array([[2, 4, 9], [0, 2, 6]], dtype)
    assert values(nd.searchsorted(tables, keys)) == [[1, 2, 2], [0, 1, 5]]
    assert values(nd.searchsorted(tables, keys, side="right")) == [[1, 2, 4], [0, 2, 5]]
    assert values(nd.searchsorted(tables, 4)) == [2, 3]


@pytest.mark.parametrize(
    ("table", "keys", "places"),
    [
        (np.array([2**60, 2**60 + 1, 2**60 + 2], "uint64"), np.int64(2**60 + 2), 2),
        (np.array([1, 5, 9], "int8"), [5, 300, -300], [1, 3, 0]),
        ([2, 6, nan, nan], [1, 3, 7, inf, nan], [0, 1, 2, 2, 2]),
        ([-0.0, 0.0, -0.0, 1], [0.0, -0.0], [0, 0]),
        (np.array([0.1, 0.7], "float32"), 0.7, 1),
        (np.array([0.1, 0.7], "float32"), np.float64(0.7), 2),
        (np.array([1, 2, 3], "uint8"), 2**70, 3),
        ([1.0, 2.0, 3.0], [2 - 1j, 2 + 0j, 2 + 1j], [1, 1, 2]),
        (np.array([0, 2, 1], "uint8").view(bool), [False, True, 2], [0, 1, 3]),
        (np.array([1, 2, 256], ">i2"), 256, 2),
        (
            np.array(["2000-01", "2000-02", "NaT"], "M8[M]"),
            np.array(["2000-01-01T00", "2000-01-01T01", "NaT"], "M8[h]"),
            [0, 1, 2],
        ),
        (np.array(["2000", "NaT"], "M8[ns]"), np.array(["1000", "2500"], "M8[Y]"), [0, 1]),
        (np.array([1, 2], "m8[s]"), np.array([1000, 1001], "m8[ms]"), [0, 1]),
    ],
)
def test_search(table, keys, places):
    assert values(nd.searchsorted(table, keys)) == places


def test_search_reads_a_huge_table_only_where_it_must():
    table = np.broadcast_to(np.int8(5), 2**50)
    assert values(nd.searchsorted(table, [5, 300, -300, 5.5])) == [0, 2**50, 0, 2**50]


def test_nth_element_with_an_array_for_n():
    n = nd.asarray(np.int32(1))
    assert nd.nth_element(np.array([1, 20, 5], "int32"), n, reverse=True).item() == 5
    x = np.array([[11, 20, 52], [67, 18, 29], [130, 24, 5], [0.3, -0.4, -15]], "float32")
    assert_same_bits(nd.nth_element(x, n, reverse=True), np.array([20, 29, 24, -0.4], "float32"))
    assert nd.nth_element(x, 0, axis=None, keepdims=True).shape == (1, 1)
    assert nd.nth_element(np.array([5, 0, 9, 2], "uint8"), 3, reverse=True).item() == 0
    assert nd.nth_element(np.array([5, -128, 9, 2], "int8"), 3, reverse=True).item() == -128


def test_nan_comes_last_and_zeros_tie():
    assert_same_bits(nd.sort([4, -nan, -inf, nan, 1]), np.array([-inf, 1, 4, -nan, nan]))
    assert_same_bits(nd.sort([nan, 0.0, 1, -0.0], descending=True), np.array([1, 0.0, -0.0, nan]))
    assert values(nd.argsort([0.0, -0.0, 0.0, -1])) == [3, 0, 1, 2]
    for shift in range(4):
        assert values(nd.top_k(np.roll([5, 8, nan, 1], shift), 2)[0]) == [8, 5]
    assert values(nd.sort(np.array([256, 1, 2], ">i2"))) == [1, 2, 256]
    assert values(nd.argsort(np.array([7, 0, 1], "uint8").view(bool))) == [1, 0, 2]


@pytest.mark.parametrize(
    ("x", "q", "expected"),
    [
        ([1, 7, inf], 0.5, 7),
        ([1, 7, inf], 0.75, inf),
        ([-inf, 7], 0.9, -inf),
        ([inf, inf], 0.5, inf),
        ([-inf, inf], 0.5, nan),
        ([-1.5e308, 1.5e308], 0.5, 0),
        ([1.5e308, 1.7e308], 0.5, 1.6e308),
        (np.array([-100, 100], "int8"), 0.5, 0),
        ([-(2**62) - 1, 2**62 + 3], 0.5, 1),
        (np.array([2**64 - 1, 2**63], "uint64"), 0.5, 1.5 * 2**63),
        ([1, nan], 0.0, nan),
        ([], 0.5, nan),
        (3, 0.5, 3),
    ],
)
def test_quantile(x, q, expected):
    np.testing.assert_allclose(nd.quantile(x, q).item(), expected, rtol=1e-15)
    if q == 0.5:
        np.testing.assert_allclose(nd.median(x).item(), expected, rtol=1e-15)


def test_median_of_times_and_complex_numbers():
    x = np.array([2, "NaT", 8], "m8[s]")
    assert np.isnat(np.asarray(nd.median(x)))
    assert np.asarray(nd.nanmedian(x)) == np.timedelta64(5, "s")
    days = np.array(["2000-01-01", "2000-01-05"], "M8[D]")
    assert np.asarray(nd.quantile(days, 0.25)) == np.datetime64("2000-01-02")
    assert values(nd.rolling_median(days, 2).astype("int64"))[1] == 10959
    z = np.array([[1 + 4j, 1 + 2j, 0, 9], [nan, 1j, 2j, 5]], "complex64")
    assert_same_values(nd.median(z, 1), np.array([1 + 3j, nan], "complex64"))
    assert_same_values(nd.nanmedian(z, 1), np.array([1 + 3j, 2j], "complex64"))


def test_median_of_equal_values():
    assert nd.median(np.full(1_000_000, 2.5)).item() == 2.5
    assert nd.median(np.broadcast_to(np.float32(2.5), (1000, 1000))).item() == 2.5


def test_shapes_of_results():
    x = np.ones((2, 0, 3), "float32")
    assert nd.sort(x, 1).shape == nd.argsort(x).shape == nd.rank(x).shape == (2, 0, 3)
    assert nd.top_k(x, 2)[0].shape == (2, 0, 2)
    assert_same_values(nd.nanmedian(x, 1), np.full((2, 3), nan, "float32"))
    assert nd.quantile(np.ones((2, 5, 3)), [[0.1], [0.2]], (0, 2), keepdims=True).shape == (
        2,
        1,
        1,
        5,
        1,
    )
    assert nd.quantile(np.ones((2, 5)), [], 0).shape == (0, 5)
    assert values(nd.median([[1, 2]], ())) == [[1, 2]]
    assert values(nd.sort([[3, 1], [0, 2]], axis=None)) == [0, 1, 2, 3]


def test_methods_work_in_place():
    base = np.array([[9, 0, 3, 0, 5], [2, 0, 8, 0, 1]], ">i4")
    x = nd.asarray(base)[:, ::2]
    assert values(x.argsort(kind="stable")) == [[1, 2, 0], [2, 0, 1]]
    assert x.sort() is None
    assert base.tolist() == [[3, 0, 5, 0, 9], [1, 0, 2, 0, 8]]
    x.partition(0, axis=0)
    assert base[0].tolist() == [1, 0, 2, 0, 8]
    with pytest.raises(ValueError, match="read-only"):
        nd.broadcast_to(x, (2, 2, 3)).sort()


def test_sets():
    found = nd.unique_all([[2.0, nan], [-0.0, 2.0], [nan, 0.0]])
    assert_same_bits(found.values, np.array([-0.0, 2, nan, nan]))
    assert values(found.indices) == [2, 0, 1, 4]
    assert values(found.inverse_indices) == [[1, 2], [0, 1], [3, 0]]
    assert values(found.counts) == [2, 2, 1, 1]
    assert values(nd.isin(np.array([44, 1, 2], "int8"), [300, 1.5, 2.0])) == [False, False, True]
    assert values(nd.isin([2.0**53, 0.0], [2**53 + 1, 0])) == [False, True]
    assert values(nd.isin(np.array([0.1], "float32"), 0.1)) == [True]


X = np.arange(6.0).reshape(2, 3)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: nd.sort(X, 2), np.exceptions.AxisError, "sort: axis 2 is out of bounds"),
        (lambda: nd.sort(X, kind="best"), ValueError, "kind must be one of"),
        (lambda: nd.argsort(1.0), np.exceptions.AxisError, "argsort: axis -1"),
        (lambda: nd.sort(np.array(["a"])), TypeError, "U1"),
        (lambda: nd.median(X, (0, -2)), ValueError, "median: axis -2 is repeated"),
        (lambda: nd.nth_element(X, 3), ValueError, "nth_element: n = 3 is outside"),
        (lambda: nd.nth_element(X, -1), ValueError, "n = -1 is outside"),
        (lambda: nd.nth_element([], 0), ValueError, "n = 0 is outside"),
        (lambda: nd.nth_element(X, 1.0), TypeError, "n must be one integer"),
        (lambda: nd.nth_element(X, [1]), TypeError, "n must be one integer"),
        (lambda: nd.partition(X, [0, 3]), ValueError, "partition: kth = 3"),
        (lambda: nd.top_k(X, 4), ValueError, "top_k: k = 4"),
        (lambda: nd.top_k(X, -1), ValueError, "k must not be negative"),
        (
            lambda: nd.quantile(X, [0.5, 1.5]),
            ValueError,
            "quantile: q must be from 0 to 1, not 1.5",
        ),
        (lambda: nd.nanpercentile(X, nan), ValueError, "nanpercentile: q must be from 0 to 100"),
        (lambda: nd.quantile(X, 1j), TypeError, "q must be real"),
        (lambda: nd.quantile(X, 0.5, method="best"), ValueError, "method must be one of"),
        (lambda: nd.quantile(np.ones(0, int), 0, method="lower"), ValueError, "nothing to choose"),
        (lambda: nd.rank(X, method="first"), ValueError, "rank: method must be one of"),
        (lambda: nd.rolling_median(X, 0), ValueError, "window must be from 1"),
        (lambda: nd.rolling_median(X, 4), ValueError, "window must be from 1"),
        (lambda: nd.rolling_median(X, 2, min_count=3), ValueError, "min_count must be from 1"),
        (lambda: nd.rolling_median(X + 1j, 2), TypeError, "complex128"),
        (lambda: nd.rolling_quantile(X, 2, 2.0), ValueError, "q must be from 0 to 1"),
        (lambda: nd.searchsorted(1.0, X), ValueError, "at least one axis"),
        (lambda: nd.searchsorted(X, np.ones((3, 3))), ValueError, r"\(2, 3\) and values \(3, 3\)"),
        (lambda: nd.searchsorted(X, X, "middle"), ValueError, "side must be one of"),
        (lambda: nd.searchsorted(X[0], 1, sorter=[0, 3, 1]), ValueError, "position 3 is outside"),
        (lambda: nd.searchsorted(X[0], 1, sorter=[0, 1]), ValueError, "sorter has shape"),
        (lambda: nd.searchsorted(X[0], np.datetime64("2000")), TypeError, "cannot look for"),
        (lambda: nd.sort(np.broadcast_to(1.0, 2**55)), MemoryError, "sort: cannot allocate"),
        (lambda: nd.unique(np.broadcast_to(1.0, 2**55)), MemoryError, "cannot allocate"),
    ],
)
def test_bad_input(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_results_do_not_depend_on_the_number_of_threads():
    x = np.random.default_rng(0).standard_normal(400_000)
    results = []
    for threads in 1, 2, 7:
        with nd.options(threads=threads):
            many = nd.partition(x, range(0, x.size, 9000))
            results.append([np.asarray(r).tobytes() for r in (many, nd.argpartition(x, 999))])
    assert results[0] == results[1] == results[2]


def test_input_that_another_thread_keeps_changing():
    rng = np.random.default_rng(0)
    x, versions = np.zeros(200_000), [rng.standard_normal(200_000), np.full(200_000, nan), 1.0]
    done = threading.Event()

    def scribble():
        while not done.is_set():
            for version in versions:
                x[...] = version

    writer = threading.Thread(target=scribble)
    writer.start()
    try:
        for _ in range(4):
            for order in nd.argsort(x), nd.top_k(x, 50)[1], nd.argpartition(x, 9):
                assert 0 <= np.asarray(order).min() <= np.asarray(order).max() < x.size
            for function in (
                nd.sort,
                nd.rank,
                lambda x: nd.partition(x, 9),
                lambda x: nd.searchsorted(x, x),
            ):
                assert function(x).shape == x.shape
            assert nd.nanquantile(x, [0.1, 0.9]).shape == (2,)
    finally:
        done.set()
        writer.join()


def run_alone(program):
    result = subprocess.run(
        [sys.executable, "-c", "import numpy as np, nthdim as nd\n" + textwrap.dedent(program)],
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert result.returncode == 0, result.stderr
    return result.stdout.strip()


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak size from /proc")
def test_selecting_from_a_long_axis_needs_little_memory():
    growth = run_alone("""
        def peak():
            return int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) * 1024

        x = np.empty(20_000_000, "float32")
        np.random.default_rng(0).random(out=x, dtype="float32")
        nd.median(x[:300_000])
        before = peak()
        nd.median(x), nd.median(x[::-1]), nd.nth_element(x.reshape(-1, 4), 77, axis=0)
        nd.median(x.reshape(-1, 1000)[:, :990].T)
        np.floor(x, out=x)
        nd.median(x)
        print((peak() - before) / x.nbytes)
    """)
    assert float(growth) < 0.1


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_threads_work_after_a_fork():
    assert (
        run_alone("""
        import os

        x = np.random.default_rng(0).random(500_000)
        right = np.asarray(nd.sort(x))
        if (child := os.fork()) == 0:
            os._exit(int((np.asarray(nd.sort(x)) != right).any()))
        print(os.waitpid(child, 0)[1] == 0)
    """)
        == "True"
    )


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs an interval timer")
def test_a_signal_stops_endless_work():
    assert (
        run_alone("""
        import signal

        signal.signal(signal.SIGALRM, signal.default_int_handler)
        signal.setitimer(signal.ITIMER_REAL, 0.2)
        try:
            nd.median(np.broadcast_to(np.float32(1), 2**55))
        except KeyboardInterrupt:
            print("stopped")
    """)
        == "stopped"
    )


@pytest.mark.parametrize("dtype", ["u2", "i1", "f2"])
def test_many_percentiles_of_narrow_elements_are_counted(dtype):
    x = np.random.default_rng(0).integers(-(2**15), 2**15, 1_100_000).astype(dtype)
    if dtype == "f2":
        x[::9] = np.nan
    expected = np.nanpercentile(x.astype("f4"), range(101), method="lower")
    assert nd.nanpercentile(x, range(101), method="lower").tolist() == expected.tolist()


@pytest.mark.parametrize(("dtype", "limit"), [("i2", 2**15), ("f2", 2**15), ("i8", 3000)])
def test_argsort_of_a_long_lane_with_thousands_of_values(dtype, limit):
    x = np.random.default_rng(0).integers(-limit, limit, 1_100_000).astype(dtype)
    if dtype == "f2":
        x[::9] = np.nan
    np.testing.assert_array_equal(nd.argsort(x), np.argsort(x.astype("f4"), stable=True))
