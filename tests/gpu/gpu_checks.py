"""Inputs for the GPU, and the comparison of its results with the CPU's."""

import nthdim as nd
import numpy as np
from math_cases import BFLOAT16, FLOATS, INTEGERS, assert_same, edge_values, random_values

REALS = [np.dtype(bool), *INTEGERS, *FLOATS, BFLOAT16]
TIME = np.dtype("M8[s]")


def is_float(dtype):
    return dtype in (*FLOATS, BFLOAT16)


def awkward(rng, dtype, shape, missing=0.02):
    """Random values with ties, the edges of the dtype, both zeros, and NaNs of any bits."""
    dtype = np.dtype(dtype)
    if dtype.kind == "M":
        ticks = rng.integers(-(2**62), 2**62, shape) >> rng.integers(0, 62, shape)
        return np.where(rng.random(shape) < missing, np.iinfo(np.int64).min, ticks).view(dtype)
    x, edges = random_values(rng, dtype, shape), edge_values(dtype)
    x = np.where(rng.random(shape) < 0.1, rng.choice(edges[edges == edges], shape), x)
    if dtype.kind == "b":
        return (x * rng.integers(1, 256, shape)).astype(np.uint8).view(bool)
    if is_float(dtype):
        word = f"u{dtype.itemsize}"
        nans = random_values(rng, word, shape) | np.array(np.nan, dtype).view(word)
        x = np.where(rng.random(shape) < missing, nans, x.view(word)).view(dtype)
    return x


def placed(x, device):
    """`x` on the device, with its axes ordered, reversed and spaced out as they are here."""
    if x.flags.c_contiguous:
        return nd.asarray(x, device=device)
    order = np.argsort([-abs(stride) for stride in x.strides], kind="stable")
    steps = [1 if x.shape[axis] < 2 else np.sign(x.strides[axis]) for axis in order]
    steps[-1] *= 1 + (abs(x.strides[order[-1]]) > x.itemsize)
    shape = [x.shape[axis] * abs(step) for axis, step in zip(order, steps, strict=True)]
    key, back = tuple(slice(None, None, step) for step in steps), tuple(np.argsort(order))
    memory = np.zeros(shape, x.dtype)
    memory[key].transpose(back)[...] = x
    return nd.permute_dims(nd.asarray(memory, device=device)[key], back)


def listed(results):
    return results if isinstance(results, tuple | list) else [results]


def check(device, function, *arrays, ulps=0, bits=False, signs=True, compiled=False):
    """`function` gives on the device what it gives on the CPU, and compiled what it gives eagerly.

    With `bits` even NaNs must be the same, and without `signs` the two zeros count as equal.
    """
    moved = [placed(np.asarray(x), device) for x in arrays]
    results = listed(function(*moved))
    for result, expected in zip(results, listed(function(*map(nd.asarray, arrays))), strict=True):
        assert result.device == device
        result, expected = np.asarray(result), np.asarray(expected)
        if not signs and is_float(expected.dtype):
            result, expected = (np.where(x == 0, np.zeros_like(x), x) for x in (result, expected))
        assert_same(result, expected, ulps)
        assert not bits or expected.dtype == bool or result.tobytes() == expected.tobytes()
    if compiled:
        for result, eager in zip(listed(nd.compile(function)(*moved)), results, strict=True):
            assert result.device == device
            assert_same(result, eager)
