"""Each operation gives the same in memory as it does on a stored array under a tiny budget."""

import os
import zlib

import nthdim as nd
import numpy as np
import pytest

ROUNDS = int(os.environ.get("NTHDIM_ROUNDS", "3"))
DTYPES = ["f4", "f8", "f4", "i2", "u1", "i8", "f2", "c8", "?", "M8[s]"]


def values(rng, shape, dtype):
    size = int(np.prod(shape))
    pattern = rng.choice(
        ["noise", "ties", "sorted", "seasons", "constant"], p=[0.3, 0.3, 0.15, 0.2, 0.05]
    )
    x = {
        "noise": lambda: rng.standard_normal(size) * 30,
        "ties": lambda: rng.integers(-2, 3, size) * rng.choice([-1.0, 1.0], size),
        "sorted": lambda: np.linspace(-90, 90, size)[:: rng.choice([-1, 1])],
        "seasons": lambda: 50 * np.sin(np.arange(size) / size * 20) + rng.random(size),
        "constant": lambda: np.full(size, 7.0),
    }[pattern]()
    kind = np.dtype(dtype).kind
    if kind == "c":
        x = x.round() + 1j * rng.integers(0, 3, size)
    x = x > 0 if kind == "b" else x if kind in "fc" else x.astype("i8")
    x = x.astype(dtype)
    if kind in "fcM":
        x[rng.random(size) < rng.choice([0, 0, 0.05, 0.9])] = "NaT" if kind == "M" else np.nan
    return x.reshape(shape)


def random_shape(rng):
    """Some tens of thousands of elements, of which a lane may be nearly all."""
    shape = [int(rng.choice([1, 2, 3, 7, 20, 45])) for _ in range(rng.integers(0, 3))]
    shape.insert(
        rng.integers(len(shape) + 1), int(rng.integers(12_000, 40_000) / np.prod(shape)) + 2
    )
    return tuple(shape)


def stored(rng, x):
    chunks = [
        int(np.ceil(n ** rng.uniform(0.55, 1))) if n > 45 else int(rng.integers(1, n + 1))
        for n in x.shape
    ]
    blocks = [max(1, side // int(rng.integers(1, 4))) for side in chunks]
    return nd.save(None, x, chunks=chunks, blocks=blocks)


class Choices:
    """The arguments of one round, which both runs of it share."""

    def __init__(self, rng, shape):
        self.axis = int(np.argmax(shape)) if rng.random() < 0.6 else int(rng.integers(len(shape)))
        self.len = shape[self.axis]
        self.any_axis = None if rng.random() < 0.3 else self.axis
        self.axes = (
            rng.choice([None, self.axis, 0]) if rng.random() < 0.7 else (0, -1)[: len(shape)]
        )
        self.rank = int(rng.integers(self.len))
        self.flag = bool(rng.integers(2))
        self.method = rng.choice(
            ["linear", "lower", "midpoint", "hazen", "nearest", "inverted_cdf"]
        )
        self.indices = rng.integers(-self.len, self.len, rng.choice([3, self.len * 2]))
        self.along = rng.integers(0, self.len, shape)
        self.order = tuple(rng.permutation(len(shape)).tolist())
        starts = [int(rng.integers(n)) // 2 for n in shape]
        self.key = tuple(
            rng.choice([slice(s, None, rng.choice([1, 3])), slice(None, s, -2), slice(None)])
            for s in starts
        )
        self.factor = int(rng.choice([d for d in range(1, 50) if np.prod(shape) % d == 0]))
        self.pad = rng.choice(["constant", "edge", "reflect", "symmetric", "wrap"])
        self.ties = rng.choice(["average", "min", "max", "dense", "ordinal"])


def same(x):
    """A deferred array of the same values, if `x` is stored."""
    return x.astype(x.dtype)


def quantile_mapping(x, y, c):
    x, y = nd.moveaxis(x, c.axis, -1), nd.moveaxis(y, c.axis, -1)
    places = nd.searchsorted(nd.sort(x), x)
    return nd.take_along_axis(nd.sort(y), nd.minimum(places, c.len - 1), axis=-1)


def assigned(x, y, c):
    z = same(x)
    z[(slice(None),) * c.axis + (slice(c.rank // 2, c.rank),)] = y[(slice(0, 1),) * x.ndim]
    z[z < y] = np.zeros((), x.dtype)
    turned = z.T[::-1]
    z[c.key] = y[c.key]
    turned[..., ::2] = y.T[..., :1]
    z[(slice(None),) * c.axis + (c.indices[:3],)] = np.ones((), x.dtype)
    return z, z[..., 1::2], turned


def partition_ranks(x, c):
    parts = nd.partition(x, c.rank, axis=c.axis)
    before = (slice(None),) * c.axis + (slice(c.rank),)
    return nd.take(parts, [c.rank], axis=c.axis), nd.sort(parts[before], axis=c.axis)


ANY, REAL, NUMBERS, FLOATS = "fiucbM", "fiubM", "fiuc", "f"
EXACT = {
    "sort": (ANY, lambda x, y, c: nd.sort(x, axis=c.any_axis, descending=c.flag)),
    "argsort": (ANY, lambda x, y, c: nd.argsort(x, axis=c.any_axis, descending=c.flag)),
    "partition": (REAL, lambda x, y, c: partition_ranks(x, c)),
    "argpartition": (
        REAL,
        lambda x, y, c: nd.take(
            nd.take_along_axis(x, nd.argpartition(x, c.rank, axis=c.axis), axis=c.axis),
            [c.rank],
            axis=c.axis,
        ),
    ),
    "nth_element": (
        ANY,
        lambda x, y, c: nd.nth_element(x, c.rank, axis=c.any_axis, reverse=c.flag),
    ),
    "top_k": (ANY, lambda x, y, c: nd.top_k(x, min(c.len, 5), axis=c.any_axis, largest=c.flag)),
    "top_many": (ANY, lambda x, y, c: nd.top_k(x, c.rank, axis=c.any_axis, largest=c.flag)),
    "median": (
        ANY,
        lambda x, y, c: (nd.median(x, axis=c.axes, keepdims=c.flag), nd.nanmedian(x, axis=c.axes)),
    ),
    "nanquantile": (
        REAL,
        lambda x, y, c: nd.nanquantile(x, [0, 0.05, 0.5, 0.97, 1], axis=c.axes, method=c.method),
    ),
    "percentiles": (
        REAL,
        lambda x, y, c: nd.nanpercentile(
            x, np.arange(0, 100, 5).reshape(4, 5), axis=c.axes, method=c.method, keepdims=c.flag
        ),
    ),
    "rank": (ANY, lambda x, y, c: nd.rank(x, axis=c.any_axis, method=c.ties)),
    "rolling": (
        REAL,
        lambda x, y, c: nd.rolling_quantile(x, min(c.len, 9), 0.3, axis=c.axis, min_count=1),
    ),
    "unique_all": (ANY, lambda x, y, c: nd.unique_all(x)),
    "unique_counts": (ANY, lambda x, y, c: (*nd.unique_counts(x), nd.unique(y))),
    "isin": (ANY, lambda x, y, c: nd.isin(x, y[c.key], invert=c.flag)),
    "searchsorted": (
        ANY,
        lambda x, y, c: nd.searchsorted(
            nd.sort(x, axis=None), y, side="left" if c.flag else "right"
        ),
    ),
    "search_few": (ANY, lambda x, y, c: nd.searchsorted(nd.sort(x), y[..., :3])),
    "sorter": (REAL, lambda x, y, c: nd.searchsorted(x, y, sorter=nd.argsort(x))),
    "quantile_mapping": (REAL, quantile_mapping),
    "masked_median": (FLOATS, lambda x, y, c: (nd.median(x[x > 0]), x[y > 1])),
    "mask_in_memory": (
        ANY,
        lambda x, y, c: (x[c.along > c.rank], same(x)[np.arange(len(x)) % 3 == 0]),
    ),
    "reshaped_mask": (ANY, lambda x, y, c: same(x)[np.arange(len(x)) % 3 == 0].ravel()[::-2]),
    "diagonal": (ANY, lambda x, y, c: nd.diagonal(x.reshape(1, c.factor, -1), 0, -2, -1)),
    "nonzero": (REAL, lambda x, y, c: nd.nonzero(x < y)),
    "elementwise": (
        NUMBERS,
        lambda x, y, c: nd.where(x == y, x, x * 2 + y[(slice(0, 1),) * c.axis]),
    ),
    "slices": (ANY, lambda x, y, c: (same(x)[c.key], same(x)[None, -1], nd.flip(same(y)))),
    "transpose": (ANY, lambda x, y, c: nd.permute_dims(same(x), c.order)),
    "reshape": (
        ANY,
        lambda x, y, c: (
            x.reshape(c.factor, -1),
            x.T.reshape(-1, c.factor)[::-1, ::2],
            x.ravel()[::7],
        ),
    ),
    "regrouped_median": (REAL, lambda x, y, c: nd.median(x.reshape(c.factor, -1), axis=0)),
    "concat": (
        ANY,
        lambda x, y, c: (nd.concat([x, y, x], axis=c.any_axis), nd.stack([x, y], axis=c.axis)),
    ),
    "take": (
        ANY,
        lambda x, y, c: (
            nd.take(x, c.indices, axis=c.axis),
            nd.take(same(y), c.indices, axis=c.axis),
        ),
    ),
    "points": (ANY, lambda x, y, c: same(x)[tuple(c.along.ravel() % n - n for n in x.shape)]),
    "take_along_axis": (ANY, lambda x, y, c: nd.take_along_axis(x, c.along, axis=c.axis)),
    "roll": (ANY, lambda x, y, c: nd.roll(x, c.rank, axis=c.any_axis)),
    "pad": (
        NUMBERS,
        lambda x, y, c: nd.pad(x, [(min(n - 1, 2), min(n - 1, 1)) for n in x.shape], mode=c.pad),
    ),
    "repeat": (
        ANY,
        lambda x, y, c: (nd.repeat(x, np.arange(c.len) % 3, axis=c.axis), nd.tile(y, 2)),
    ),
    "triangle": (NUMBERS, lambda x, y, c: nd.triu(x[None], k=1)),
    "diff": (NUMBERS, lambda x, y, c: nd.diff(x, n=3, axis=c.axis)),
    "bits": (NUMBERS, lambda x, y, c: (x.view(f"u{x.itemsize}"), nd.imag(y))),
    "assignment": (REAL, assigned),
    "extremes": (
        ANY,
        lambda x, y, c: (nd.max(x, axis=c.axes), nd.nanmin(x, axis=c.axes, keepdims=True)),
    ),
    "places": (ANY, lambda x, y, c: (nd.argmax(x, axis=c.any_axis), nd.argmin(x, axis=c.any_axis))),
    "counts": (
        ANY,
        lambda x, y, c: (
            nd.any(x < y, axis=c.axes),
            nd.all(x == x, axis=c.axes),
            nd.count_nonzero(x == y, axis=c.axes),
        ),
    ),
    "whole_sums": (
        "iub",
        lambda x, y, c: (
            nd.sum(x, axis=c.axes),
            nd.prod(x, axis=c.axes),
            nd.cumsum(x, axis=c.any_axis),
        ),
    ),
    "mean_of_times": ("M", lambda x, y, c: nd.nanmean(x, axis=c.axes)),
    "histogram": (
        "fiu",
        lambda x, y, c: (
            *nd.histogram(nd.nan_to_num(x), 9),
            *nd.histogram(y, [-5, 0, 1, 50]),
            nd.digitize(y, [0, 3]),
        ),
    ),
    "bincount": ("iu", lambda x, y, c: nd.bincount(abs(x).ravel())),
}
ROUNDED = {
    "sums": (
        NUMBERS,
        lambda x, y, c: (
            nd.nansum(x, axis=c.axes),
            nd.mean(x, axis=c.axes),
            nd.nanmean(x * y, axis=c.axes),
        ),
    ),
    "spread": (
        NUMBERS,
        lambda x, y, c: (nd.nanstd(x, axis=c.axes), nd.var(x, axis=c.axes, keepdims=True)),
    ),
    "anomaly": (NUMBERS, lambda x, y, c: x - nd.nanmean(x, axis=c.axes, keepdims=True)),
    "cumulative": (
        FLOATS,
        lambda x, y, c: (nd.nancumsum(x, axis=c.any_axis), nd.cumprod(1 + x / 1e5, axis=c.axis)),
    ),
    "weights": (FLOATS, lambda x, y, c: nd.histogram(x, 5, range=(-9, 9), weights=abs(y))[0]),
    "matmul": (
        NUMBERS,
        lambda x, y, c: (
            x.ravel() @ y.ravel(),
            x.reshape(c.factor, -1) @ y.reshape(-1, c.factor),
            y[..., None] @ np.ones((1, 3), x.dtype),
        ),
    ),
}


def listed(results):
    return list(results) if isinstance(results, tuple) else [results]


@pytest.mark.parametrize("round", range(ROUNDS))
@pytest.mark.parametrize("name", [*EXACT, *ROUNDED])
def test_streamed_equals_in_memory(name, round):
    rng = np.random.default_rng([zlib.crc32(name.encode()), round])
    kinds, operation = {**EXACT, **ROUNDED}[name]
    dtypes = [d for d in DTYPES if np.dtype(d).kind in kinds and (name in EXACT or d != "f2")]
    shape, dtype = random_shape(rng), dtypes[0] if round == 0 else rng.choice(dtypes)
    x, y, choices = values(rng, shape, dtype), values(rng, shape, dtype), Choices(rng, shape)
    expected = listed(operation(nd.asarray(x), nd.asarray(y), choices))
    x, y = stored(rng, x), stored(rng, y)
    with nd.options(memory=int(rng.choice([1, 60_000, 400_000])), threads=int(rng.integers(1, 4))):
        results = listed(operation(x, y, choices))
        if round % 2:
            results = [nd.save(None, result) for result in results]
        results = nd.compute(*results)
    for result, right in zip(results, expected, strict=True):
        result, right = np.asarray(result), np.asarray(right)
        assert (result.dtype, result.shape) == (right.dtype, right.shape)
        if name == "sort":
            assert result.tobytes() == right.tobytes()
        elif name in EXACT or right.dtype.kind in "iu":
            np.testing.assert_array_equal(result, right)
        else:
            scale = np.nan_to_num(abs(right)).max(initial=1) * np.finfo(right.dtype).eps
            np.testing.assert_allclose(
                result, right, rtol=0, atol=(20_000 if name == "matmul" else 2000) * scale
            )
