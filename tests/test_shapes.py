import nthdim as nd
import numpy as np
import pytest
from arrays import assert_same, choose, random_array, random_shape


def axis_of(rng, rank):
    return int(rng.integers(-rank, rank))


def axes_of(rng, rank, count=None):
    count = rng.integers(rank + 1) if count is None else count
    return tuple(int(axis) - rank * int(rng.integers(2)) for axis in rng.permutation(rank)[:count])


def regrouped(rng, x):
    factors = [f for n in x.shape for f in ([2, n // 2] if n % 2 == 0 else [n])]
    cuts = sorted(rng.integers(0, len(factors) + 1, 2))
    return tuple(int(np.prod(part)) for part in np.split(factors, cuts))


def companions(rng, x, axis=None):
    def other():
        shape = list(x.shape)
        if axis is not None:
            shape[axis] = int(rng.integers(4))
        mixes = x.dtype.kind in "iuf" and rng.random() < 0.3
        return random_array(rng, shape, "i2" if mixes else x.dtype)

    return [x, *(other() for _ in range(rng.integers(3)))]


def widths(rng, x):
    return rng.integers(0, 9 if x.size < 1000 else 3, (x.ndim, 2)) * (x.size > 0)


def calls(rng, x):
    """For each function: its arguments and keywords."""
    rank, axis, pair = x.ndim, axis_of(rng, x.ndim), axes_of(rng, x.ndim, 2)
    length = x.shape[axis]
    yield "reshape", (x, regrouped(rng, x)), {"order": choose(rng, "CCF")}
    yield "permute_dims", (x, axes_of(rng, rank, rank)), {}
    yield "transpose", (x,), {}
    yield "moveaxis", (x, pair, axes_of(rng, rank, len(pair))), {}
    yield "swapaxes", (x, axis, 0), {}
    yield "expand_dims", (x, axes_of(rng, rank + 2, 2)), {}
    yield "squeeze", (x,), {}
    yield "flip", (x,), {"axis": choose(rng, [None, axis, axes_of(rng, rank)])}
    yield "broadcast_to", (x, (2, *x.shape)), {}
    yield "unstack", (x[:9],), {}
    yield "array_split", (x, int(rng.integers(1, 5)), axis), {}
    yield "split", (x, rng.integers(-3, 9, rng.integers(3)).tolist(), axis), {}
    yield "concat", (companions(rng, x, axis),), {"axis": choose(rng, [axis, axis, None])}
    yield "stack", (companions(rng, x),), {"axis": axis_of(rng, rank + 1)}
    yield choose(rng, ["vstack", "hstack", "column_stack"]), (companions(rng, x),), {}
    yield "roll", (x, int(rng.integers(-9, 9))), {"axis": choose(rng, [None, axis, pair])}
    yield "tile", (x, random_shape(rng, (0, 1, 2, 3), (0, 1, 2, 2))), {}
    yield "repeat", (x, int(rng.integers(4))), {"axis": choose(rng, [None, axis])}
    yield "repeat", (x, rng.integers(0, choose(rng, [3, 11]), length)), {"axis": axis}
    yield "pad", (x, widths(rng, x), choose(rng, ["edge", "reflect", "symmetric", "wrap"])), {}
    yield "pad", (x, widths(rng, x)), {"constant_values": random_array(rng, (rank, 2), x.dtype)}
    if rank > 1:
        yield "diagonal", (x, int(rng.integers(-4, 5)), *pair), {}
        yield choose(rng, ["tril", "triu"]), (x,), {"k": int(rng.integers(-4, 5))}


def test_every_rearrangement_agrees_with_numpy():
    rng = np.random.default_rng(0)
    shapes = [random_shape(rng, (1, 2, 3, 4)) for _ in range(250)]
    for shape in [*shapes, (150_000,), (400, 300), (40_000, 3), (2, 50, 1000)]:
        x = random_array(rng, shape)
        for name, args, keywords in calls(rng, x):
            result = getattr(nd, name)(*args, **keywords)
            expected = getattr(np, name)(*args, **keywords)
            note = (name, x.shape, x.strides, x.dtype, args[1:], keywords)
            assert_same(result, expected, note)
            if isinstance(result, nd.Array):
                shares = np.may_share_memory(np.asarray(result), x)
                assert shares == np.may_share_memory(expected, x), note


def test_methods_agree_with_numpy():
    x = np.arange(24, dtype="i2").reshape(2, 3, 4)[:, ::-1]
    for method in [
        lambda x: x.T,
        lambda x: x.mT,
        lambda x: x.reshape(6, -1),
        lambda x: x.reshape((4, 6)),
        lambda x: x.transpose(1, 0, 2),
        lambda x: x.transpose(None),
        lambda x: x.ravel("F"),
        lambda x: x.flatten(),
        lambda x: x[:1].squeeze(0),
        lambda x: x.swapaxes(0, 1).diagonal(1),
        lambda x: x.repeat([1, 2], axis=0).take([2, 0], axis=0),
        lambda x: x.compress([False, True], axis=1).nonzero(),
        lambda x: x.view("u1"),
        lambda x: x.view(">i4"),
        lambda x: x.copy("F"),
    ]:
        assert_same(method(nd.asarray(x)), method(x))
    assert nd.asarray(x).copy("F").strides == x.copy("F").strides
    assert nd.asarray(x).tobytes("F") == x.tobytes("F")
    windows = np.lib.stride_tricks.sliding_window_view(x, (2, 3), axis=(-2, -1))
    assert_same(nd.sliding_window_view(x, (2, 3), axis=(-2, -1)), windows)


def test_many_short_arrays_are_joined_in_order():
    parts = [np.arange(n, n + 700) for n in range(300)]
    assert_same(nd.concat(parts), np.concat(parts))
    assert_same(nd.stack(parts, axis=1), np.stack(parts, axis=1))


def test_reshape_copies_only_as_told():
    x = nd.arange(6).reshape(2, 3)
    assert not np.shares_memory(nd.reshape(x, 6, copy=True), x)
    with pytest.raises(ValueError, match="without a copy"):
        nd.reshape(x.T, 6, copy=False)


@pytest.mark.parametrize(
    ("call", "error"),
    [
        (lambda x: x.reshape(4, -1), ValueError),
        (lambda x: x.reshape(-1, -1), ValueError),
        (lambda x: x.reshape((1,) * 33), ValueError),
        (lambda x: x.T.view("f4"), ValueError),
        (lambda x: nd.permute_dims(x, (0, 0)), ValueError),
        (lambda x: nd.flip(x, 2), np.exceptions.AxisError),
        (lambda x: nd.squeeze(x, 0), ValueError),
        (lambda x: nd.expand_dims(x, tuple(range(32))), ValueError),
        (lambda x: nd.concat([]), ValueError),
        (lambda x: nd.concat([x, x.T]), ValueError),
        (lambda x: nd.concat([x, x[0]]), ValueError),
        (lambda x: nd.stack([x, x.T]), ValueError),
        (lambda x: nd.split(x, 2, axis=1), ValueError),
        (lambda x: nd.array_split(x, 2**62), MemoryError),
        (lambda x: nd.repeat(x, -1), ValueError),
        (lambda x: nd.repeat(x, [1, -1], axis=0), ValueError),
        (lambda x: nd.repeat(x, [2**62, 2**62], axis=0), MemoryError),
        (lambda x: nd.tile(x, (2**40, 2**40)), MemoryError),
        (lambda x: nd.pad(x, -1), ValueError),
        (lambda x: nd.pad(x, 2**62), MemoryError),
        (lambda x: nd.pad(x[:0], 1, "edge"), ValueError),
        (lambda x: nd.broadcast_to(x, (3, 3)), ValueError),
        (lambda x: nd.tril(x[0]), ValueError),
    ],
)
def test_bad_arguments_are_clear_errors(call, error):
    with pytest.raises(error):
        call(nd.zeros((2, 3)))


@pytest.mark.parametrize("call", [nd.zeros_like, lambda x: nd.full_like(x, 1), nd.fft.fft])
def test_a_length_that_is_not_known_yet_is_refused(call):
    x = nd.lazy(nd.ones(3, dtype="i1"))
    with pytest.raises(ValueError, match="depends on the data"):
        call(x[x > 0])
