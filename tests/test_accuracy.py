"""The error of each transcendental function, in units in the last place."""

import nthdim as nd
import numpy as np
import pytest

pytestmark = [
    pytest.mark.filterwarnings("ignore::RuntimeWarning"),
    pytest.mark.skipif(np.finfo(np.longdouble).nmant < 63, reason="needs a wider reference"),
]

# The bounds for float64 that docs/math.md states. For narrower floats all are 1.
BOUNDS = {
    **dict.fromkeys(["exp", "exp2", "log", "sin", "cos", "pow", "cbrt"], 1),
    **dict.fromkeys(["expm1", "log1p", "log2", "log10", "acos", "hypot"], 1.5),
    **dict.fromkeys(["cosh", "asin"], 2),
    **dict.fromkeys(["tan", "atan", "atan2", "sinh", "tanh", "asinh", "acosh", "atanh"], 2.5),
}
COUNT = 30_000


def arguments(rng, dtype):
    """Every magnitude, ordinary ranges, and the neighbours of the points where methods change."""
    anything = rng.integers(0, 256, COUNT * dtype.itemsize, "u1").view(dtype)
    ordinary = [rng.uniform(-reach, reach, COUNT) for reach in (1, 3, 30, 110, 760, 1e8)]
    near_one = 1 + rng.uniform(-1, 1, COUNT) * 2.0 ** -rng.uniform(0, 50, COUNT)
    right_angles = np.pi / 2 * np.round(2 ** rng.uniform(0, 28, COUNT))
    parts = [anything, *ordinary, near_one, near_one - 1, -near_one, right_angles]
    return np.concatenate([part.astype(dtype) for part in parts])


def worst_error(name, *operands):
    actual = np.asarray(getattr(nd, name)(*operands))
    exact = getattr(np, name)(*(x.astype(np.longdouble) for x in operands))
    rounded = exact.astype(actual.dtype)
    finite = np.isfinite(rounded)
    np.testing.assert_array_equal(actual[~finite], rounded[~finite])
    below_largest = np.nextafter(np.finfo(actual.dtype).max, actual.dtype.type(0))
    units = np.spacing(np.minimum(abs(rounded[finite]), below_largest))
    return np.max(abs(actual[finite] - exact[finite]) / units)


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
@pytest.mark.parametrize("name", BOUNDS)
def test_error_bounds(name, dtype):
    rng, dtype = np.random.default_rng(0), np.dtype(dtype)
    operands = [arguments(rng, dtype)]
    if name == "pow":
        x, reach = operands[0], np.log(float(np.finfo(dtype).max)) * 1.1
        y = (rng.uniform(-reach, reach, len(x)) / np.log(abs(x))).astype(dtype)
        operands.append(np.where(x < 0, np.round(y), y))
    elif getattr(np, name).nin == 2:
        operands.append(arguments(rng, dtype))
    assert worst_error(name, *operands) <= (BOUNDS[name] if dtype == "f8" else 1)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_whole_results_are_exact(dtype):
    n = np.arange(11, dtype=dtype)
    for base, log in (2, nd.log2), (10, nd.log10):
        powers = np.array([base**i for i in range(11)], dtype)
        assert nd.pow(base, n).tolist() == powers.tolist()
        assert log(powers).tolist() == n.tolist()
    assert nd.cbrt(n * n * n).tolist() == n.tolist()
    assert nd.hypot(3 * n, 4 * n).tolist() == (5 * n).tolist()


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_a_power_does_not_depend_on_its_neighbours(dtype):
    x, y = np.random.default_rng(0).uniform(0.1, 9, (2, 1000)).astype(dtype)
    x[::7], y[::11] = 1, 0
    plain = np.asarray(nd.pow(x, y))
    x[::50] = -2
    np.testing.assert_array_equal(np.asarray(nd.pow(x, y))[x > 0], plain[x > 0])
