"""What a deferred result of a stored array means, while the array changes."""

import nthdim as nd
import numpy as np
import pytest
import zarr

VALUES = np.arange(60_000.0).reshape(300, 200)
CHANGED = pytest.raises(ValueError, match=r"changed since|resized")


@pytest.fixture(params=[None, "a.zarr", "a.zip", "a.npy"])
def a(request, tmp_path):
    chunks = None if request.param == "a.npy" else (50, 100)
    with nd.options(memory="100kB"):
        yield nd.save(request.param and tmp_path / request.param, VALUES, chunks=chunks)


def test_a_changed_input_is_an_error(a):
    for cell in (0, 0), (17, 133), (299, 199):
        doubled, live = a * 2, nd.lazy(a) * 2
        # Twice, so that a file can get its old inode back.
        a[cell] = -1
        a[cell] = -2
        with CHANGED:
            doubled.compute()
        assert np.asarray(live)[cell] == -4
    total = a.sum()
    a.append(VALUES[:1])
    with CHANGED:
        float(total)


@pytest.mark.parametrize("name", [None, "a.zarr", "a.zip"])
def test_a_change_among_very_many_chunks(tmp_path, name):
    a = nd.create(name and tmp_path / name, (50_000,), "i1", chunks=(1,))
    for cell in 1, 2, 1:
        total = a.sum()
        a[cell] += 1
        with CHANGED:
            int(total)


def test_an_input_that_has_not_changed_is_none(a):
    total, same = a.sum(), a.sum()
    with pytest.raises(KeyError), a.transaction():
        a[0] = 5
        raise KeyError
    with a.transaction():
        assert float(same) == VALUES.sum()
        a[0] = 5
        assert float(a[0].sum()) == 1000
        with CHANGED:
            float(total)
    # It was computed before the change, and is small enough to be kept.
    assert float(same) == VALUES.sum()


def test_other_members_of_a_group_may_change(tmp_path):
    nd.create_group(tmp_path / "g.zarr")
    a = nd.save(tmp_path / "g.zarr/a", VALUES, chunks=(10, 20))
    mean = a.mean(axis=0)
    nd.save(tmp_path / "g.zarr/twice", a * 2)
    np.testing.assert_array_equal(
        np.asarray(nd.save(tmp_path / "g.zarr/mean", mean)), VALUES.mean(0)
    )


def test_a_write_by_another_tool_is_noticed(tmp_path):
    total = nd.save(tmp_path / "a.zarr", VALUES, chunks=(50, 100)).sum()
    zarr.open_array(tmp_path / "a.zarr", mode="r+")[100, 150] = 0
    with CHANGED:
        float(total)


def test_operands_in_memory_are_taken_as_they_were(a):
    offsets = np.ones(200)
    shifted = a + offsets
    offsets[:] = 9
    np.testing.assert_array_equal(np.asarray(shifted), VALUES + 1)


def test_a_copy_survives_any_edit(a):
    b, (c,) = a.copy(), nd.persist(a + 1)
    a[...] = 0
    np.testing.assert_array_equal(np.asarray(c), VALUES + 1)
    a[...] = b
    np.testing.assert_array_equal(np.asarray(a), VALUES)
    b[0, 0] = 7
    assert b[0, :2].tolist() == [7, 1]


def test_results_written_over_their_source(a):
    model = VALUES.copy()
    for x in a, model:
        x[...] = x[::-1]
        x[1:] = x[:-1] * 2
        x[::2, ::-3] = x[1::2, :67] + x[0, :67]
        x += 1
        x -= x.max(axis=0)
        x[x < -500] = 3
        x[:200] = x[:200].T
        x.sort(axis=0)
    np.testing.assert_array_equal(np.asarray(a), model)
    a.append(a.mean(axis=0))
    a.insert(0, a[-2:] * 2)
    assert a.shape == (303, 200)
    np.testing.assert_allclose(np.asarray(a[1]), model.mean(axis=0) * 2)


def test_a_result_saved_over_its_source(tmp_path):
    path = tmp_path / "a.zarr"
    nd.save(path, VALUES, chunks=(50, 100))
    with nd.options(memory="100kB"):
        nd.save(path, nd.open(path) * 2, mode="w")
        nd.save(path, nd.sort(nd.open(path), axis=None, descending=True), mode="w")
        a = nd.open(path)
        nd.save(path, a[a > 10], mode="w")
    np.testing.assert_array_equal(np.asarray(nd.open(path)), 2 * VALUES.ravel()[:5:-1])


def test_views_that_no_store_can_keep_refuse_writes(a):
    for view in a.reshape(-1), a.view("i8"), nd.diagonal(a):
        with pytest.raises(ValueError, match="read-only"):
            view[0] = 1


def test_a_result_keeps_its_options(tmp_path):
    a = nd.save(tmp_path / "a.zarr", VALUES, chunks=(1, 200))
    with nd.options(memory="50kB"):
        ordered = nd.sort(a.ravel())
    assert "spills" in nd.explain(ordered) and "spills" in nd.explain(ordered[::2] + 1)
    assert "spills" not in nd.explain(nd.sort(a.ravel()))
    with nd.options(threads=1):
        assert "spills" in nd.explain(ordered)


def test_the_median_of_chunks_of_three():
    assert float(nd.median(nd.save(None, [1, 2, 100, 3, 4, 200, 5, 300, 400], chunks=(3,)))) == 5


def test_compiled_functions_stream_stored_arrays(a):
    spread = nd.compile(lambda x: x.max(axis=0) - x.min(axis=0))
    assert "tiles" in nd.explain(spread(a)) and set(spread(a).tolist()) == {59_800}
    scaled = nd.compile(lambda factor: (a * factor).sum())
    assert float(scaled(np.float64(2))) == 2 * VALUES.sum()
    a[0, 0] = 1
    assert float(scaled(np.float64(1))) == VALUES.sum() + 1


CREATED = {
    "zeros": lambda: nd.zeros((300, 200), dtype="f4"),
    "full": lambda: nd.full((300, 200), 2.5),
    "ones_like": lambda: nd.ones_like(VALUES),
    "arange": lambda: nd.arange(7, 200_000, 3, dtype="i4"),
    "arange of floats": lambda: nd.arange(0.1, 7000, 0.1, dtype="f4"),
    "arange of times": lambda: nd.arange(
        np.datetime64("2000-01-01T00"), np.datetime64("2007-01-01T00")
    ),
    "linspace": lambda: nd.linspace(-1, 1 / 3, 70_001),
    "linspace of integers": lambda: nd.linspace(-5, 9, 70_001, dtype="i8", endpoint=False),
    "eye": lambda: nd.eye(300, 200, k=-3),
    "meshgrid": lambda: nd.meshgrid(np.arange(300), np.arange(200))[1],
    "normal": lambda: nd.random.default_rng(1).normal(3, 2, (30, 50, 70)),
    "integers": lambda: nd.random.default_rng(1).integers(0, np.arange(1, 201), (300, 200)),
}


@pytest.mark.parametrize("name", CREATED)
def test_arrays_larger_than_the_budget_are_made_as_they_are_saved(name):
    right = np.asarray(CREATED[name]())
    with nd.options(memory="100kB"):
        x = CREATED[name]()
        assert x.strides is None
        saved = nd.save(None, x, chunks=[max(n // 7, 1) for n in x.shape])
        assert np.asarray(saved).tobytes() == np.asarray(x).tobytes() == right.tobytes()
        assert saved.dtype == right.dtype


def test_such_an_array_can_still_be_filled():
    with nd.options(memory="100kB"):
        x = nd.zeros(VALUES.shape)
        before, column = x + 1, x[:, 5]
        for row in range(300):
            x[row] = VALUES[row]
        np.testing.assert_array_equal(np.asarray(x), VALUES)
        assert float(before.max()) == 1 and column.tolist() == VALUES[:, 5].tolist()


@pytest.mark.parametrize("memory", [0, -5, "", "lots", "12 parsecs", float("nan")])
def test_a_budget_that_is_no_size(memory):
    with pytest.raises(ValueError, match="memory must be"):
        nd.options(memory=memory)


@pytest.mark.parametrize("first", [0, 1e-300])
def test_a_product_does_not_overflow_before_its_time(first):
    values = np.full(300_000, 2.0)
    values[0], values[1500:] = first, 1 if first else 2
    for x in nd.asarray(values), nd.save(None, values, chunks=(5000,)):
        with nd.options(memory="1MB"):
            np.testing.assert_array_equal(np.asarray(nd.cumprod(x)), np.cumprod(values))
            assert float(nd.prod(x)) == np.prod(values)


def test_indices_out_of_bounds(a):
    for rows in [300], np.array([2**64 - 1], "u8"):
        with pytest.raises(IndexError, match="out of bounds"):
            (a + 0)[rows, [0]].compute()
    assert nd.quantile(a, []).compute().shape == (0,)


def test_the_bytes_of_a_swapped_store():
    values = np.arange(4, dtype=">i4")
    assert nd.save(None, values).view("u1").tolist() == values.view("u1").tolist()
