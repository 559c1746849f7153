"""Quantiles of each pixel of stored maps, which a sieve for each lane finds without a spill."""

import nthdim as nd
import numpy as np
import pytest

SHAPE, MAPS = (2000, 24, 50), (4, 24, 50)
PIXELS = SHAPE[1] * SHAPE[2]
Q = [0.05, 0.5, 0.95]
# Beside a sieve's own room, two threads hold a few copies of a slab of 32,768 elements.
TIGHT, ROOMY = 1000 * PIXELS + 850_000, 5000 * PIXELS


def series(pattern):
    rng = np.random.default_rng(2)
    noise = rng.standard_normal(SHAPE, dtype="f4")
    day = np.arange(SHAPE[0], dtype="f4")[:, None, None]
    return {
        "noise": lambda: noise,
        "trend": lambda: noise + day / 20,
        "seasons": lambda: noise + 10 * np.sin(day / 58),
        "rain": lambda: np.where(noise < 0.5, 0, np.expm1(3 * noise)),
        "rounded": lambda: (noise * 3).astype("i2"),
        "gaps": lambda: np.where(rng.random(SHAPE) < np.linspace(0, 1, 50), np.nan, noise),
    }[pattern]()


def same(streamed, loaded):
    np.testing.assert_array_equal(np.asarray(streamed), np.asarray(loaded), strict=True)


@pytest.mark.parametrize("pattern", ["noise", "trend", "seasons", "rain", "rounded", "gaps"])
def test_a_kilobyte_for_each_pixel_takes_no_spill(counted, pattern):
    values = series(pattern)
    x, source = counted(values, MAPS)
    with nd.options(memory=TIGHT):
        result = nd.nanquantile(x, Q, axis=0)
    assert "spill" not in nd.explain(result)
    same(result, nd.nanquantile(values, Q, axis=0))
    assert source.passes < 2.5


@pytest.mark.parametrize("threads", [1, 3])
def test_more_room_takes_one_read(counted, threads):
    values = series("noise")
    x, source = counted(values, MAPS)
    with nd.options(memory=ROOMY, threads=threads):
        result = nd.quantile(x, Q, axis=0)
    assert "spill" not in nd.explain(result)
    same(result, nd.quantile(values, Q, axis=0))
    assert source.passes == 1


@pytest.mark.parametrize(
    "work",
    [
        lambda x: nd.median(x, axis=0, keepdims=True),
        lambda x: nd.median(x[3:, ::2, 5:] > 0, axis=0),
        lambda x: nd.quantile(x.transpose(1, 2, 0), [[0], [1]], axis=-1, method="nearest"),
        lambda x: nd.percentile(x.reshape(250, 8, 24, 50), 90, axis=(0, 1)),
        lambda x: nd.sort(x, axis=0, descending=True)[17],
        lambda x: nd.median(abs(x - nd.median(x, axis=0)), axis=0),
        lambda x: nd.median(nd.diff(x, axis=0).astype("f8"), axis=0),
    ],
)
def test_other_selections_are_sieved_too(work):
    values = series("seasons")
    values[7, 3, 9] = np.nan
    with nd.options(memory=ROOMY // 3 * 2):
        result = work(nd.save(None, values, chunks=MAPS, blocks=MAPS))
    assert "spill" not in nd.explain(result)
    same(result, work(nd.asarray(values)))


def test_a_source_that_changes_between_reads_is_an_error():
    class Drifting:
        shape, dtype, chunks = SHAPE, np.dtype("f4"), MAPS
        rng = np.random.default_rng(0)

        def __getitem__(self, key):
            return self.rng.random([part.stop - part.start for part in key], dtype="f4")

    with nd.options(memory=TIGHT), pytest.raises(ValueError, match="other values each time"):
        nd.quantile(nd.wrap(Drifting()), Q, axis=0).compute()
