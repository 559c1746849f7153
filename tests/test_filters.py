"""Median, rank and percentile filters against SciPy, and centred rolling windows against xarray."""

import nthdim as nd
import numpy as np
import pytest
import xarray as xr
from arrays import assert_same, choose, tied_values
from scipy import ndimage

MODES = {
    "reflect": "symmetric",
    "mirror": "reflect",
    "nearest": "edge",
    "wrap": "wrap",
    "constant": "constant",
}
DTYPES = ["u1", "i1", "u2", "i2", "i4", "f4", "f8", "i8"]
# They reach the network with no, one and two tiled axes, both histograms and the sliding window.
CASES = [
    ((700,), (9,)),
    ((3000,), (301,)),
    ((70, 150), (3, 3)),
    ((150, 700), (5, 5)),
    ((90, 400), (8, 7)),
    ((200, 700), (11, 11)),
    ((140, 150), (23, 30)),
    ((150, 90), (41, 1)),
    ((40, 90, 3), (5, 5, 1)),
    ((20, 30, 70), (3, 3, 3)),
    ((20, 24, 40), (5, 7, 9)),
    ((4, 6, 9, 20), (1, 2, 3, 4)),
]


def noisy(rng, shape, dtype):
    if rng.random() < 0.4:
        return tied_values(rng, shape, dtype, missing=0)
    if np.dtype(dtype).kind == "f":
        return rng.standard_normal(shape).astype(dtype)
    return rng.integers(-(2**40), 2**40, shape).astype(dtype)


def sorted_windows(x, footprint, mode, **constant):
    widths = [(length // 2, (length - 1) // 2) for length in footprint.shape]
    padded = np.pad(x, widths, MODES[mode], **constant)
    windows = np.lib.stride_tricks.sliding_window_view(padded, footprint.shape)[..., footprint]
    # NumPy's vectorised sort may change the bits of a NaN.
    return np.sort(windows, kind="stable")


@pytest.mark.parametrize("seed", range(36))
def test_filters_equal_scipy(place, seed):
    rng = np.random.default_rng(seed)
    shape, size = CASES[seed % len(CASES)]
    x = noisy(rng, shape, "u1" if seed % 7 == 6 else choose(rng, DTYPES))
    footprint = np.ones(size, bool) if seed < 24 else rng.random(size) < 0.7
    count = int(footprint.sum())
    name, arguments = choose(
        rng,
        [
            ("median_filter", ()),
            ("median_filter", ()),
            ("rank_filter", (int(rng.integers(-count, count)),)),
            ("percentile_filter", (choose(rng, [0, 12.5, -30, 100]),)),
        ],
    )
    keywords = {"footprint": footprint, "mode": choose(rng, list(MODES)), "cval": 7}
    # For a vector, SciPy overlooks the holes in a footprint.
    expected = getattr(ndimage, name)(
        x[None], *arguments, **keywords | {"footprint": footprint[None]}
    )
    with nd.options(memory="1MB"):
        assert_same(getattr(nd, name)(place(x), *arguments, **keywords), expected[0], name)


@pytest.mark.parametrize("seed", range(14))
def test_nan_orders_last_or_is_left_out(place, seed):
    rng = np.random.default_rng(seed)
    shape, size = choose(rng, [((300,), (7,)), ((60, 70), (3, 3)), ((70, 140), (15, 12))])
    x = tied_values(rng, shape, choose(rng, ["f2", "f4", "f8"]), choose(rng, [0.05, 0.9]))
    footprint = rng.random(size) < choose(rng, [0.8, 1])
    mode = choose(rng, list(MODES))
    constant = {"constant_values": np.nan} if mode == "constant" else {}
    windows = sorted_windows(x, footprint, mode, **constant)
    keywords = {"footprint": footprint, "mode": mode, "cval": np.nan}
    assert_same(nd.median_filter(place(x), **keywords), windows[..., windows.shape[-1] // 2])
    present = (~np.isnan(windows)).sum(-1, keepdims=True)
    for ours, ranks in [
        (nd.median_filter(place(x), **keywords, skip_nan=True), present // 2),
        (nd.rank_filter(place(x), -1, **keywords, skip_nan=True), present - 1),
        (nd.rank_filter(place(x), 2, **keywords, skip_nan=True), present * 0 + 2),
    ]:
        assert_same(ours, np.take_along_axis(windows, ranks, -1)[..., 0])


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(("shape", "size"), [((1,), 5), ((3, 2), 9), ((5, 4), (2, 301))])
def test_a_window_may_be_longer_than_the_array(place, mode, shape, size):
    x = tied_values(np.random.default_rng(0), shape, "i2")
    windows = sorted_windows(x, np.ones(np.broadcast_to(size, x.ndim), bool), mode)
    assert_same(nd.median_filter(place(x), size, mode=mode), windows[..., windows.shape[-1] // 2])


@pytest.mark.parametrize(("dtype", "size"), [("f4", 70), ("u2", 240), ("u1", 201), ("u1", 260)])
def test_very_large_windows(dtype, size):
    rng = np.random.default_rng(0)
    x = noisy(rng, (270, 300), dtype)
    ours = np.asarray(nd.median_filter(x, size, mode="nearest"))
    padded = np.pad(x, size // 2, "edge")
    for row, column in [(0, 0), (269, 299), *rng.integers(0, 270, (40, 2))]:
        window = np.sort(padded[row : row + size, column : column + size], axis=None)
        assert ours[row, column] == window[size * size // 2]


def test_axes_and_other_dtypes():
    x = tied_values(np.random.default_rng(0), (9, 10, 11), "i8")
    assert_same(nd.median_filter(x, 3, axes=(0, -1)), ndimage.median_filter(x, (3, 1, 3)))
    assert_same(nd.median_filter(x, (5, 2), axes=(2, 0)), ndimage.median_filter(x, (2, 1, 5)))
    expected = ndimage.median_filter(x, 3)
    assert_same(nd.median_filter(x.astype("M8[s]"), 3), expected.astype("M8[s]"))
    assert_same(nd.median_filter(x > 14, 3), expected > 14)
    assert_same(nd.median_filter(x.astype("u8") + 2**63, 3), expected.astype("u8") + 2**63)
    assert nd.median_filter(x[:0], 3).shape == (0, 10, 11)
    assert nd.median_filter(np.array(4.0), 3) == 4


@pytest.mark.parametrize(
    ("keywords", "error", "message"),
    [
        ({}, TypeError, "give a size or a footprint"),
        ({"size": 0}, ValueError, "the window is empty"),
        ({"size": -3}, ValueError, "must not be negative"),
        ({"size": (3, 3, 3)}, ValueError, "does not suit 2 axes"),
        ({"size": 10**9}, ValueError, "over the limit"),
        ({"footprint": np.zeros((3, 3))}, ValueError, "the window is empty"),
        ({"footprint": np.broadcast_to(True, (10**6, 10**6))}, ValueError, "over the limit"),
        ({"size": 3, "mode": "edge"}, ValueError, "mode must be one of"),
        ({"size": 3, "mode": "constant", "cval": np.nan}, ValueError, "that uint8 can hold"),
        ({"size": 3, "axes": (0, 0)}, ValueError, "repeated"),
    ],
)
def test_mistakes_are_named(keywords, error, message):
    with pytest.raises(error, match=f"^median_filter: .*{message}"):
        nd.median_filter(np.ones((4, 4), "u1"), **keywords)


def test_a_rank_must_be_in_the_window():
    with pytest.raises(ValueError, match="rank 9 is outside a window of 9 cells"):
        nd.rank_filter(np.ones((4, 4)), 9, 3)
    with pytest.raises(ValueError, match="from -100 to 100"):
        nd.percentile_filter(np.ones((4, 4)), np.nan, 3)


@pytest.mark.parametrize("window", [1, 2, 5, 8, 31, 60])
@pytest.mark.parametrize("shape", [(60, 30), (20_000, 2)])
def test_centred_windows_equal_xarray(place, window, shape):
    x = tied_values(np.random.default_rng(window), shape, missing=0.1)
    least = window // 2 + 1
    with xr.set_options(use_bottleneck=False, use_numbagg=False):
        rolling = xr.DataArray(x).rolling(dim_0=window, center=True, min_periods=least)
        expected = rolling.reduce(lambda x, axis: np.asarray(nd.nanmedian(x, axis))).values
    assert_same(nd.rolling_median(place(x), window, 0, least, center=True), expected)
    ours = nd.rolling_quantile(place(x), window, 0.5, 0, least, center=True)
    np.testing.assert_allclose(ours, expected)
