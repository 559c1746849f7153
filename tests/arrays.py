"""Random arrays in every dtype and layout, and the comparison with NumPy's results."""

import ml_dtypes
import nthdim as nd
import numpy as np

DTYPES = [
    np.dtype(name)
    for name in [
        *["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8", "c8", "c16"],
        *[ml_dtypes.bfloat16, "M8[D]", "m8[15m]", ">i4", ">f8", ">c8", ">M8[M]"],
    ]
]


def choose(rng, options):
    return options[rng.integers(len(options))]


def random_shape(rng, ranks=(0, 1, 2, 3, 4), lengths=(0, 1, 1, 2, 3, 3, 4, 5, 7)):
    return tuple(choose(rng, lengths) for _ in range(choose(rng, ranks)))


def scrambled(rng, values):
    """The same values in fresh memory whose axes are shuffled, reversed or spaced out."""
    if rng.random() < 0.3:
        return values.copy()
    order = rng.permutation(values.ndim)
    steps = [choose(rng, [1, 1, 1, -1, 2]) for _ in order]
    memory = np.zeros([values.shape[axis] * abs(steps[axis]) for axis in order], values.dtype)
    view = memory.transpose(np.argsort(order))[(*(slice(None, None, s) for s in steps), ...)]
    view[...] = values
    return view


def random_array(rng, shape, dtype=None):
    dtype = np.dtype(choose(rng, DTYPES) if dtype is None else dtype)
    values = np.asarray(rng.integers(0, 2 if dtype.kind == "b" else 120, shape))
    if dtype.kind == "c":
        values = np.asarray(values + 1j * rng.integers(0, 9, shape))
    return scrambled(rng, values.astype(dtype))


def assert_same(ours, expected, note=""):
    """Same shape, values and dtype, byte order aside; or a sequence of such."""
    if isinstance(expected, tuple | list):
        assert type(ours) is type(expected) and len(ours) == len(expected), note
        for part, expected_part in zip(ours, expected, strict=True):
            assert_same(part, expected_part, note)
        return
    assert isinstance(ours, nd.Array), note
    ours, expected = np.asarray(ours), np.asarray(expected)
    assert ours.shape == expected.shape, note
    assert ours.dtype.newbyteorder("=") == expected.dtype.newbyteorder("="), note
    assert ours.astype(expected.dtype).tobytes() == expected.tobytes(), (note, ours, expected)


def tied_values(rng, shape, dtype="f8", missing=0.02):
    """Numbers of which about half are whole, and so tie. Floats have some NaN."""
    x = rng.integers(0, 30, shape).astype(dtype)
    if x.dtype.kind == "f":
        x += rng.random(shape) * (rng.random(shape) < 0.5)
        x[rng.random(shape) < missing] = np.nan
    return x
