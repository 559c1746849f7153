"""`map_blocks` and `apply_gufunc`, in memory and streamed."""

import threading
import traceback

import dask.array as da
import nthdim as nd
import numpy as np
import pytest
from scipy import ndimage


@pytest.fixture(params=["in memory", "stored", "stored under a tiny budget"])
def place(request, tmp_path):
    """Gives an ndarray as nthdim's array, in each of the ways that functions are run."""
    names = iter(range(99))

    def stored(values):
        chunks = [max(1, length // 3) for length in values.shape]
        return nd.save(tmp_path / f"{next(names)}.zarr", values, chunks=chunks)

    with nd.options(memory="200kB" if "tiny" in request.param else "1GB"):
        yield nd.asarray if request.param == "in memory" else stored


@pytest.fixture(scope="module")
def cube():
    return np.random.default_rng(0).standard_normal((50, 41, 37))


def same(ours, expected):
    assert isinstance(ours, nd.Array)
    ours = np.asarray(ours)
    assert (ours.shape, ours.dtype) == (expected.shape, expected.dtype)
    np.testing.assert_allclose(ours, expected, rtol=1e-12, atol=1e-12)


@pytest.mark.parametrize("mode", ["reflect", "constant", "nearest"])
def test_a_halo_gives_the_filter_of_the_whole(place, cube, mode):
    smooth = nd.map_blocks(
        ndimage.median_filter, place(cube), halo=(2, 0, 1), size=(5, 1, 3), mode=mode
    )
    expected = ndimage.median_filter(cube, size=(5, 1, 3), mode=mode)
    same(smooth, expected)
    same(smooth[1::7, 3, ::-2], expected[1::7, 3, ::-2])
    same(smooth[-1], expected[-1])


def test_a_dict_gives_the_halo_of_some_axes(place, cube):
    greatest = nd.map_blocks(
        ndimage.maximum_filter, place(cube), halo={0: 2, -1: 1}, size=(5, 1, 3)
    )
    same(greatest, ndimage.maximum_filter(cube, size=(5, 1, 3)))
    with pytest.raises(TypeError, match="dict"):
        nd.map_blocks(np.sin, place(cube), whole={0: False})


def test_numbers_reach_the_function_as_they_are(place, cube):
    single = cube.astype("f4")
    same(nd.map_blocks(lambda a, x, b: a - x * b, 1, place(single), 2.0), 1 - single * 2.0)


def test_inputs_broadcast_and_whole_axes_are_not_cut(place, cube):
    def scaled_totals(x, weights):
        return np.cumsum(x * weights, axis=0).astype("f4")

    ours = nd.map_blocks(scaled_totals, place(cube), cube[0, 0], whole=0)
    same(ours, scaled_totals(cube, cube[0, 0]))
    same(nd.map_blocks(np.hypot, place(cube), 2.0, dtype="f8"), np.hypot(cube, 2.0))


def test_a_function_cannot_change_its_source_or_an_earlier_result(place, cube):
    local = threading.local()

    def doubled_in_place(x):
        x *= 2
        if getattr(local, "buffer", x[:0]).shape != x.shape:
            local.buffer = np.empty_like(x)
        local.buffer[...] = x
        return local.buffer

    original = cube.copy()
    x = place(original)
    both = nd.map_blocks(doubled_in_place, x) + nd.map_blocks(doubled_in_place, x + 1) - x
    same(both, 2 * cube + 2 * (cube + 1) - cube)
    same(x, cube)


def spread_and_extremes(x):
    return x.std(-1), np.stack([x.argmin(-1), x.argmax(-1)], -1)


GUFUNCS = {
    "reduction": (lambda x: np.ptp(x, axis=-1), "(n)->()", {}),
    "along time": (lambda x: np.sort(x, -1), "(n)->(n)", {"axis": 0}),
    "keepdims": (lambda x: x.mean(-1), "(n)->()", {"axis": 1, "keepdims": True}),
    "matrices": (lambda x: x.swapaxes(-1, -2), "(n,m)->(m,n)", {"axes": [(0, 2), (1, 0)]}),
    "several results": (spread_and_extremes, "(n)->(),(k)", {"output_sizes": {"k": 2}}),
    "vectorized": (lambda row: row[row > 0].sum(), "(n)->()", {"vectorize": True}),
    "keywords": (lambda x, q: np.quantile(x, q, axis=-1), "(n)->()", {"q": 0.3}),
    "no core": (lambda x: x > 0, "()->()", {"output_dtypes": bool}),
}


@pytest.mark.parametrize("name", GUFUNCS)
def test_gufuncs_follow_dask(place, cube, name):
    f, signature, keywords = GUFUNCS[name]
    ours = nd.apply_gufunc(f, signature, place(cube), **keywords)
    if name == "vectorized":
        keywords = {**keywords, "output_dtypes": float}
    theirs = da.apply_gufunc(f, signature, da.from_array(cube, chunks=-1), **keywords)
    assert isinstance(ours, tuple) == isinstance(theirs, tuple)
    pairs = zip(ours, theirs, strict=True) if isinstance(ours, tuple) else [(ours, theirs)]
    for result, expected in pairs:
        same(result, expected.compute())


def test_each_input_has_its_own_core(place, cube):
    points = np.linspace(-1, 1, 5)
    below = nd.apply_gufunc(
        lambda x, p: (x[..., None] < p[..., None, :]).sum(-2), "(n),(m)->(m)", place(cube), points
    )
    same(below, (cube[..., None] < points).sum(-2))


def test_a_function_shares_its_pass_with_its_neighbours_and_its_other_results(counted, seasons):
    x, source = counted(seasons, (400, 6, 10))
    elements = []

    def summary(tile):
        elements.append(tile.size)
        return spread_and_extremes(tile)

    with nd.options(memory="3MB"):
        roots = nd.map_blocks(np.sqrt, abs(x), dtype="f4")
        results = nd.apply_gufunc(
            summary, "(n)->(),(k)", roots, axes=[0, (), 0], output_dtypes=["f4", int],
            output_sizes={"k": 2},
        )  # fmt: skip
        assert not elements
        spread, extremes, top = nd.compute(*results, x.max(axis=0))
    assert source.passes == 1
    assert sum(elements) == seasons.size and len(elements) > 3
    np.testing.assert_allclose(spread, np.sqrt(abs(seasons)).std(0), rtol=1e-4)
    np.testing.assert_array_equal(extremes[1], abs(seasons).argmax(0))
    np.testing.assert_array_equal(top, seasons.max(0))


def test_more_temporaries_make_smaller_tiles(counted, seasons):
    def largest_tile(temporaries):
        sizes = []

        def note(tile):
            sizes.append(tile.nbytes)
            return tile

        with nd.options(memory="8MB"):
            x = counted(seasons, (1, 60, 100))[0]
            float(nd.map_blocks(note, x, dtype="f4", temporaries=temporaries).sum())
        return max(sizes)

    assert 100 * largest_tile(100) <= 8e6 < 100 * largest_tile(0)


def test_an_exception_reaches_the_caller_with_its_traceback(place, cube):
    class OwnError(Exception):
        pass

    def broken_function(tile):
        raise OwnError("no")

    with pytest.raises(OwnError) as caught:
        np.asarray(nd.map_blocks(broken_function, place(cube), dtype="f8"))
    assert traceback.extract_tb(caught.value.__traceback__)[-1].name == "broken_function"
    with pytest.raises(OwnError, match="on ones to find its dtype"):
        nd.map_blocks(broken_function, place(cube))


def test_an_empty_array_is_never_handed_to_the_function(place):
    result = nd.apply_gufunc(None, "(n)->()", place(np.ones((0, 3))), output_dtypes="i2")
    same(result, np.ones(0, "i2"))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: nd.map_blocks(np.ravel, x, dtype="f8"), ValueError, "gave shape"),
        (lambda x: nd.map_blocks(np.sin, x, dtype="i4"), TypeError, "gave float64 where int32"),
        (lambda x: nd.map_blocks(np.sin, x, halo=(1, 1)), ValueError, "halo"),
        (lambda x: nd.map_blocks(np.sin, x, halo=-1), ValueError, "halo -1 is negative"),
        (lambda x: nd.map_blocks(lambda tile: None, x), TypeError, "returned None"),
        (lambda x: nd.map_blocks(np.sin, x, whole=3), np.exceptions.AxisError, "axis 3"),
        (lambda x: nd.map_blocks(np.sin), ValueError, "at least one array"),
        (lambda x: nd.apply_gufunc(np.sum, "n->", x), ValueError, "not a signature"),
        (lambda x: nd.apply_gufunc(np.sort, "(n)->(k)", x), ValueError, "output_sizes"),
        (lambda x: nd.apply_gufunc(np.dot, "(n),(n)->()", x), ValueError, "2 inputs"),
        (lambda x: nd.apply_gufunc(np.dot, "(n),(n)->()", x, x.T), ValueError, "both length"),
        (lambda x: nd.apply_gufunc(np.sort, "(n)->(n),(n)", x), TypeError, "not a tuple"),
    ],
)
def test_mistakes_are_named(place, cube, call, error, message):
    with pytest.raises(error, match=message):
        np.asarray(call(place(cube)))
