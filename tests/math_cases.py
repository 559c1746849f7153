"""Inputs and comparisons that the tests of arithmetic share."""

import ml_dtypes
import numpy as np

INTEGERS = [np.dtype(f"{kind}{size}") for kind in "iu" for size in (1, 2, 4, 8)]
BFLOAT16 = np.dtype(ml_dtypes.bfloat16)
FLOATS = [np.dtype("f2"), np.dtype("f4"), np.dtype("f8")]
COMPLEX = [np.dtype("c8"), np.dtype("c16")]
NUMBERS = [np.dtype(bool), *INTEGERS, *FLOATS, *COMPLEX]


def edge_values(dtype):
    """The values of a dtype at which functions tend to go wrong, and a few ordinary ones."""
    if dtype.kind == "b":
        return np.array([False, True])
    if dtype.kind in "iu":
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        values = [low, low + 1, -100, -7, -2, -1, 0, 1, 2, 3, 7, 8, 63, 64, 100, high - 1, high]
        return np.array([value for value in values if value >= low], dtype)
    if dtype.kind == "c":
        parts = np.array([-2.5, -1, -0.25, 0, 0.5, 1, 3])
        return (parts[:, None] + 1j * parts).ravel().astype(dtype)
    info = ml_dtypes.finfo(dtype)
    tiny = [info.smallest_subnormal, info.smallest_normal, info.eps]
    sizes = np.array([0, *tiny, 0.1, 0.5, 1, 1.5, 2, 2.5, 3, 89, 710, info.max, np.inf], float)
    return np.concatenate([sizes, -sizes, [np.nan]]).astype(dtype)


def random_values(rng, dtype, shape):
    dtype = np.dtype(dtype)
    if dtype.kind in "iu":
        return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)
    if dtype.kind == "b":
        return rng.integers(0, 2, shape).astype(bool)
    if dtype.kind == "c":
        return (rng.normal(size=shape) + 1j * rng.normal(size=shape)).astype(dtype)
    return rng.normal(size=shape).astype(dtype)


def scrambled(rng, x):
    """The same values with the axes in another order in memory, some reversed or spaced out."""
    order = rng.permutation(x.ndim)
    steps = rng.choice([1, 1, 1, -1, 2, 3], x.ndim)
    room = np.zeros([x.shape[axis] * abs(steps[axis]) for axis in order], x.dtype)
    view = room.transpose(np.argsort(order))[(*(slice(None, None, step) for step in steps), ...)]
    view[...] = x
    return view


def assert_same(actual, expected, ulps=0):
    """Equal dtypes and shapes, and values within `ulps` roundings; when exact, equal signs too."""
    actual, expected = np.asarray(actual), np.asarray(expected)
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    if expected.dtype.kind in "biumM":
        np.testing.assert_array_equal(actual, expected)
        return
    info = ml_dtypes.finfo(expected.dtype)
    actual, expected = (
        x.astype(complex if x.dtype.kind == "c" else float) for x in (actual, expected)
    )
    tolerances = ulps * float(info.eps), ulps * float(info.smallest_subnormal)
    np.testing.assert_allclose(actual, expected, *tolerances)
    if ulps == 0 and expected.dtype.kind == "f":
        known = ~np.isnan(expected)
        np.testing.assert_array_equal(np.signbit(actual)[known], np.signbit(expected)[known])
