"""Units of time, and arithmetic on datetimes and timedeltas."""

import itertools

import nthdim as nd
import numpy as np
import pytest
from math_cases import assert_same

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning", "ignore::DeprecationWarning")

UNITS = ["Y", "3M", "M", "W", "D", "6h", "15m", "s", "ms", "us"]
DATES = np.array(["1582-10-04", "1969-12-31T23:59:59", "2024-02-29T12:00", "NaT"], "M8[s]")
SPANS = np.array([-90, 0, 45, "NaT"], "m8[m]")


def test_conversion_between_units():
    seconds = np.random.default_rng(0).integers(-(10**11), 10**11, 2000)
    for old, new in itertools.product(UNITS, repeat=2):
        dates = np.concatenate([seconds.view("M8[s]"), DATES]).astype(f"M8[{old}]")
        assert_same(nd.astype(dates, f"M8[{new}]"), dates.astype("M8[us]").astype(f"M8[{new}]"))
    assert_same(nd.astype(SPANS, "m8[h]"), SPANS.astype("m8[h]"))
    assert_same(nd.astype(DATES, "M8"), DATES)


def test_times_that_do_not_fit_are_errors():
    late = nd.asarray(np.array(["2500-01-01"], "M8[D]"))
    with pytest.raises(OverflowError, match=r"2500-01-01 is outside the range of datetime64\[ns\]"):
        late.astype("M8[ns]")
    with pytest.raises(OverflowError):
        late + np.timedelta64(1, "ns")
    long = nd.asarray(np.array([2**62, 2**62], "m8[s]"))
    for overflow in (
        long.sum,
        long.cumsum,
        lambda: long + long,
        lambda: long * 2,
        lambda: long * 2.0,
    ):
        with pytest.raises(OverflowError):
            overflow()
    assert_same(long.mean(), np.timedelta64(2**62, "s"))


BINARY = [
    "add", "subtract", "multiply", "divide", "floor_divide", "remainder", "maximum", "minimum",
    "fmax", "fmin", "equal", "not_equal", "less", "less_equal", "greater", "greater_equal",
]  # fmt: skip


@pytest.mark.parametrize("name", BINARY)
def test_arithmetic(name):
    times = [DATES, DATES.astype("M8[M]"), SPANS, SPANS.astype("m8[s]") * 7]
    pairs = list(itertools.product(times, repeat=2))
    if name in BINARY[:5]:
        numbers = [np.array([-7, 0, 2]), np.array([-0.5, 3.25, np.nan])]
        pairs += [*itertools.product(times, numbers), *itertools.product(numbers, times)]
    for x, y in pairs:
        if {x.dtype.kind, y.dtype.kind} == {"m", "M"} and name not in ("add", "subtract"):
            with pytest.raises(TypeError, match=name):
                getattr(nd, name)(x, y)
            continue
        try:
            expected = getattr(np, name)(x[:, None], y)
        except TypeError:
            with pytest.raises(TypeError, match=name):
                getattr(nd, name)(x[:, None], y)
        else:
            assert_same(getattr(nd, name)(x[:, None], y), expected)


def test_months_do_not_mix_with_days():
    month = np.timedelta64(1, "M")
    assert_same(nd.add(DATES.astype("M8[Y]"), month), DATES.astype("M8[Y]") + month)
    for other in DATES, SPANS:
        with pytest.raises(TypeError, match="add"):
            nd.add(other, month)


def test_unary_functions():
    for name in "abs", "negative", "isnat", "isnan", "isfinite", "isinf":
        assert_same(getattr(nd, name)(SPANS), getattr(np, name)(SPANS))
    assert_same(nd.diff(DATES), np.diff(DATES))


@pytest.mark.parametrize("repeats", [1, 100_000])
def test_reductions_propagate_or_skip_nat(repeats):
    for times in DATES, SPANS:
        x = np.repeat(times, repeats)
        known = x[:-repeats]
        for name in "min", "max", "argmin", "argmax":
            assert_same(getattr(nd, name)(x), getattr(np, name)(x))
            assert_same(getattr(nd, "nan" + name)(x), getattr(np, name)(known))
    assert np.isnat(np.asarray(nd.sum(x))) and np.isnat(np.asarray(nd.nanmax(x[-1:])))
    assert_same(nd.nansum(x), known.sum())
    assert_same(nd.nanmean(x), known.mean())
    assert_same(nd.cumsum(x), x.cumsum())
    assert_same(
        nd.mean(np.array(["2000-01-01", "2000-01-03"], "M8[ns]")), np.datetime64("2000-01-02", "ns")
    )
