"""Inputs for the order functions, and the order itself written plainly."""

import ml_dtypes
import numpy as np

INTEGERS = ["int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"]
FLOATS = ["float16", ml_dtypes.bfloat16, "float32", "float64"]
REALS = ["bool", *INTEGERS, *FLOATS, "M8[s]", "m8[D]"]
DTYPES = [*REALS, "complex64", "complex128"]
PATTERNS = ["random", "ties", "sorted", "reversed", "constant", "pipe", "missing", "clustered"]


def is_float(dtype):
    return np.dtype(dtype) in [np.dtype(float_type) for float_type in FLOATS]


def make(rng, shape, dtype, pattern="random"):
    """Values with the awkward ones of their dtype among them."""
    dtype, size = np.dtype(dtype), int(np.prod(shape))
    if dtype.kind == "c":
        parts = [make(rng, size, "float32", "ties" if i == 0 else pattern) for i in range(2)]
        return np.stack(parts, -1).view("complex64").astype(dtype).reshape(shape)
    if is_float(dtype):
        x = (rng.standard_normal(size) * 100).astype(dtype)
        odd = np.array([0.0, -0.0, np.inf, -np.inf, np.nan, -np.nan], dtype)
    elif dtype.kind == "b":
        x, odd = rng.random(size) < 0.5, np.array([True])
    else:
        plain = np.dtype("int64") if dtype.kind in "mM" else dtype
        limits = np.iinfo(plain)
        x = rng.integers(limits.min, limits.max, size, plain, endpoint=True).view(dtype)
        odd = np.array([0, limits.max, limits.min + 1, limits.min], plain).view(dtype)
    if size == 0:
        return x.reshape(shape)
    if pattern == "ties":
        x = rng.choice(np.concatenate([x[:3], odd]), size)
    elif pattern == "constant":
        x[:] = x[0]
    elif pattern == "clustered" and dtype.kind != "b":
        # Neighbouring bit patterns, far from a few others.
        bits = x.view(f"u{dtype.itemsize}")
        bits[5:] = bits[0] ^ rng.integers(0, 100, len(bits[5:]), bits.dtype)
    elif pattern == "missing":
        x[rng.random(size) < 0.9] = odd[-1]
    elif pattern == "random":
        x[rng.integers(0, size, size // 20)] = rng.choice(odd, size // 20)
    elif pattern != "clustered":
        x = x[argsort(x)]
        x = {"sorted": x, "reversed": x[::-1], "pipe": np.concatenate([x[::2], x[1::2][::-1]])}
        x = x[pattern].copy()
    return x.reshape(shape)


def scatter_in_memory(rng, x):
    """The same values with other strides: permuted, reversed or with gaps."""
    order = rng.permutation(x.ndim)
    steps = rng.choice([1, 1, -1, 2], x.ndim)
    room = np.zeros(
        [x.shape[axis] * abs(step) for axis, step in zip(order, steps, strict=True)], x.dtype
    )
    view = room[tuple(slice(None, None, step) for step in steps)].transpose(np.argsort(order))
    view[...] = x
    return view


def missing(x):
    return np.asarray(x != x)


def argsort(x, axis=-1, descending=False):
    """Stable in both directions, with missing values last."""
    if x.dtype.kind == "c":
        return np.argsort(-x if descending else x, axis, kind="stable")
    if is_float(x.dtype):
        with np.errstate(invalid="ignore"):
            key = np.where(missing(x), 0, x.astype("float64"))
        key = -key if descending else key
    else:
        key = x.view("int64") if x.dtype.kind in "mM" else x
        key = ~key if descending else key
    return np.lexsort((key, missing(x)), axis)


def sort(x, axis=-1, descending=False):
    return np.take_along_axis(x, argsort(x, axis, descending), axis)


def assert_same_bits(actual, expected):
    actual, expected = np.asarray(actual), np.asarray(expected)
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    assert actual.tobytes() == expected.tobytes()


def assert_same_values(actual, expected):
    actual, expected = np.asarray(actual), np.asarray(expected)
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    assert ((actual == expected) | (missing(actual) & missing(expected))).all()
