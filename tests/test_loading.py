"""Nothing that nthdim decides to load is larger than the memory budget."""

import copy
import pickle
import subprocess
import sys
import traceback
import warnings

import dask.array
import h5py
import netCDF4
import nthdim as nd
import numpy as np
import pytest
import xarray as xr
import zarr
from numpy.testing.overrides import (
    get_overridable_numpy_array_functions,
    get_overridable_numpy_ufuncs,
)

BUDGET = 4_000_000
VALUES = np.random.default_rng(0).normal(size=(1100, 1000)).astype("f4")


@pytest.fixture(autouse=True)
def small_budget():
    with nd.options(memory=BUDGET):
        yield


class WasRead(BaseException):
    pass


def is_our_doing(error):
    """NumPy asks us only about some arguments, and calls `asarray` on the rest."""
    if all(part.stop - part.start == 1 for part in error.args[0]):
        return False  # It read one element, as of a list of axes.
    frames = traceback.extract_tb(error.__traceback__)
    return any(frame.filename.endswith("nthdim/_numpy.py") for frame in frames)


class Unreadable:
    def __init__(self, shape, dtype):
        self.shape, self.dtype = shape, np.dtype(dtype)

    def __getitem__(self, key):
        raise WasRead(key)


def calls_of(x):
    """The array in each of the first three places, beside arguments of the usual kinds."""
    yield from [(x,), (x, x), (x, x, x), ([x, x],), ([x, x], [x, x]), (x, 1), (x, 0, 1), (x, 1, x)]
    yield from [(x, [0, 1]), ([0, 1], x), (x, x.shape), (x, "f4"), (np.sum, 0, x), (x, np.sum)]


READ_AT_ONCE = {
    # They stream, to give a Python value or to learn a length or a spacing.
    *("allclose", "array_equal", "array_equiv", "gradient", "nonzero"),
    # With some arguments they are copies, which stream into a spill file.
    *("clip", "copy", "diff", "histogram", "histogram_bin_edges", "matrix_power", "nan_to_num"),
    # They read a few rows, or a mask that fits the budget.
    *("take", "unwrap"),
}


@pytest.mark.parametrize(("shape", "dtype"), [((2000, 2000), ">f8"), ((2_000_000,), "i8")])
def test_no_numpy_function_loads(shape, dtype, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    x = nd.wrap(Unreadable(shape, dtype))
    functions = get_overridable_numpy_array_functions() | get_overridable_numpy_ufuncs()
    functions |= {getattr(np.add, name) for name in ("reduce", "accumulate", "outer", "reduceat")}
    loaded, streamed, refused = set(), set(), set()
    for function in functions:
        name = function.__name__
        for arguments in calls_of(x) if name != "unstack" else [(x[:9],)]:
            try:
                with warnings.catch_warnings(action="ignore"):
                    function(*arguments)
                streamed.add(name)
            except WasRead as error:
                if is_our_doing(error):
                    loaded.add(name)
            except MemoryError as error:
                if name in str(error):
                    refused.add(name)
            except Exception:
                pass  # These arguments do not suit it.
    assert loaded <= READ_AT_ONCE
    assert {"kron", "unwrap", "cov", "reduceat"} <= refused
    assert {"average", "flipud", "atleast_1d", "may_share_memory", "dstack", "sin"} <= streamed


@pytest.mark.parametrize(
    ("name", "call"),
    [
        ("numpy.kron", lambda x: np.kron(x, x)),
        ("numpy.take", lambda x: np.take(x, [1], mode="wrap")),
        ("numpy.where", lambda x: np.where(x > 0, "warm", x)),
        ("numpy.block", lambda x: np.block([[x[:300]], [x[300:600]], [x[600:]]])),
        ("numpy.exp", lambda x: np.exp(x, dtype="f8")),
        ("assignment", lambda x: nd.create(None, x.shape, "f4").__setitem__(np.arange(1100), x)),
        ("pickle", lambda x: pickle.dumps(x + 1)),
        ("byte order", lambda x: x.astype(">f4")),
    ],
)
def test_what_cannot_stream_names_the_call_before_reading(name, call):
    with pytest.raises(MemoryError, match=name):
        call(nd.wrap(Unreadable((1100, 1000), "f4")))


def test_a_length_that_depends_on_the_data_is_held_to_the_budget():
    x = nd.save(None, VALUES)
    with pytest.raises(MemoryError, match=r"numpy\.nonzero"):
        np.nonzero(x)
    np.testing.assert_array_equal(np.nonzero(x > 4), np.nonzero(VALUES > 4))
    np.testing.assert_array_equal(np.unwrap(x[x > 4]), np.unwrap(VALUES[VALUES > 4]))


def test_a_type_error_is_not_left_to_numpy():
    with pytest.raises(TypeError):
        np.sum(nd.wrap(Unreadable((3,), "f4")), axis="time")


def test_asking_loads_any_size():
    x = nd.save(None, VALUES)
    for loaded in np.asarray(x), x.compute(), copy.deepcopy(x):
        np.testing.assert_array_equal(loaded, VALUES)


def in_hdf5(folder, values):
    return h5py.File(folder / "x.h5", "w").create_dataset("x", data=values)


def in_netcdf(folder, values):
    file = netCDF4.Dataset(folder / "x.nc", "w")
    dims = [file.createDimension(f"d{axis}", n) for axis, n in enumerate(values.shape)]
    variable = file.createVariable("x", values.dtype, dims)
    variable[...] = values
    return variable


def in_memory_map(folder, values):
    np.save(folder / "x.npy", values)
    return np.load(folder / "x.npy", mmap_mode="r")


def in_xarray(folder, values):
    xr.DataArray(values).to_netcdf(folder / "x.nc")
    return xr.open_dataarray(folder / "x.nc")


SOURCES = [
    in_hdf5,
    in_netcdf,
    in_memory_map,
    in_xarray,
    lambda folder, values: np.asarray(in_memory_map(folder, values.T.copy())).T,
    lambda folder, values: zarr.create_array(folder / "x.zarr", data=values, chunks=(50, 1000)),
    lambda folder, values: dask.array.from_array(values, (50, 1000)),
    lambda folder, values: xr.DataArray(values).chunk({"dim_0": 50}),
]


@pytest.mark.parametrize("make", SOURCES)
def test_other_libraries_arrays_are_streamed(make, tmp_path):
    source = make(tmp_path, VALUES[:500])
    for ours, theirs in [
        (nd.max(source, axis=0), VALUES[:500].max(0)),
        (nd.subtract(nd.save(None, VALUES[500:1000]), source)[7], VALUES[507] - VALUES[7]),
        (nd.min([source, source]), VALUES[:500].min()),
    ]:
        assert "load" in nd.explain(ours)
        np.testing.assert_array_equal(ours, theirs)
    np.testing.assert_array_equal(nd.save(None, source), VALUES[:500])


def test_small_sources_are_read_at_once_until_they_add_up(tmp_path):
    source = in_hdf5(tmp_path, VALUES[:50])
    assert "load" in nd.explain(nd.concat([source] * 30))
    assert "load" in nd.explain(nd.asarray([source] * 30))
    median = nd.median(source)
    source.file.close()
    assert median.item() == np.median(VALUES[:50])


def test_a_memory_map_is_still_shared_and_written_in_place(tmp_path):
    mapped = np.memmap(tmp_path / "x", "f4", "w+", shape=(500, 1000))
    nd.asarray(mapped)[0, 0] = 5
    nd.add(mapped, 1, out=mapped)
    assert (mapped[0, 0], mapped[-1, -1]) == (6, 1)
    private = np.memmap(tmp_path / "x", "f4", "c", shape=(500, 1000))
    private[3, 3] = 9
    assert nd.max(private).item() == private[3, 3] == 9


def test_a_list_of_stored_arrays_is_stacked():
    x = nd.save(None, VALUES)
    mean = nd.mean([[x, x + 1], (x + 2, VALUES + 3)], axis=(0, 1))
    assert "load" in nd.explain(mean)
    np.testing.assert_allclose(mean[:3], VALUES[:3] + 1.5, atol=1e-5)
    np.testing.assert_array_equal(nd.asarray([x.max(), None], "f4"), [VALUES.max(), np.nan])


@pytest.mark.parametrize(
    "view",
    [
        lambda x: x[1:],
        lambda x: x[::-1, 900:3:-7].T,
        lambda x: x[None, 5, ::2, None].transpose(1, 2, 0),
        lambda x: x[3, 4, ...],
    ],
)
def test_a_pickled_view_refers_to_the_path(view, tmp_path):
    x = nd.save(tmp_path / "x.zarr", VALUES)
    pickled = pickle.dumps(view(x))
    assert len(pickled) < 1000
    np.testing.assert_array_equal(pickle.loads(pickled), view(VALUES), strict=True)


GROWTH = """
import sys, numpy as np, nthdim as nd
def peak():
    return int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) * 1024
mapped = np.load(sys.argv[1] + "/x.npy", mmap_mode="r")
a = nd.open(sys.argv[1] + "/x.npy")
before = peak()
with nd.options(memory="10MB"):
    assert float((a - mapped).max()) == 0 and float(nd.max([a, a])) == 1
print(peak() - before)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_a_memory_map_does_not_stay_resident(tmp_path):
    np.save(tmp_path / "x.npy", np.ones((3000, 4000)))
    run = subprocess.run([sys.executable, "-c", GROWTH, tmp_path], capture_output=True, check=True)
    assert int(run.stdout) < 11e6 + 32e6


@pytest.mark.parametrize(
    ("shape", "key"),
    [
        ((1100, 1000), ...),
        ((2, 1100, 1000), ...),
        ((2201, 1000), np.s_[:0:-2]),
        ((1100, 1000), None),
    ],
)
@pytest.mark.parametrize("dtype", ["f4", "f8", ">f4"])
def test_a_large_result_is_assigned_to_memory(shape, key, dtype):
    target, expected = nd.asarray(np.zeros(shape, dtype)), np.zeros(shape, dtype)
    target[key] = nd.save(None, VALUES)[None] + 1
    expected[key] = VALUES + 1
    np.testing.assert_array_equal(target, expected)


def test_a_large_assignment_may_read_its_target(tmp_path):
    np.save(tmp_path / "x.npy", VALUES)
    mapped = np.load(tmp_path / "x.npy", mmap_mode="r+")
    nd.add(nd.wrap(mapped)[::-1], 1, out=mapped)
    np.testing.assert_array_equal(mapped, VALUES[::-1] + 1)


def test_a_large_assignment_that_fails_writes_nothing():
    x, target = nd.save(None, VALUES), nd.asarray(np.zeros(VALUES.shape, "f4"))
    with pytest.raises(ValueError, match="cannot assign"):
        target[1:] = x
    with pytest.raises(IndexError):
        target[...] = x[nd.lazy(np.arange(1, 1101))]
    with pytest.raises(MemoryError, match="assignment"):
        target[np.arange(1100)] = x
    assert not target.any()


def test_a_large_selection_is_assigned_to_memory():
    x, target = nd.save(None, VALUES), nd.asarray(np.zeros(VALUES.size, "f4"))
    target[...] = x[x < 100]
    np.testing.assert_array_equal(target, VALUES.ravel())


def test_a_large_new_array_takes_a_large_result_of_its_own():
    x = nd.zeros(VALUES.shape, "f4")
    x[...] = nd.save(None, VALUES)
    x[...] = x[::-1] * 2
    np.testing.assert_array_equal(x, VALUES[::-1] * 2)


WRITING = """
import sys, numpy as np, nthdim as nd
def peak():
    return int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) * 1024
mapped = np.lib.format.open_memmap(sys.argv[1] + "/out.npy", "w+", "f8", (3000, 4000))
mapped[...] = 0
stored = nd.open(sys.argv[1] + "/x.npy")
before = peak()
with nd.options(memory="10MB"):
    nd.add(stored, 1, out=mapped)
print(peak() - before, mapped.min())
"""


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_a_result_goes_to_a_memory_map_within_the_budget(tmp_path):
    np.save(tmp_path / "x.npy", np.ones((3000, 4000)))
    run = subprocess.run([sys.executable, "-c", WRITING, tmp_path], capture_output=True, check=True)
    growth, least = map(float, run.stdout.split())
    assert least == 2 and growth < 11e6 + 32e6
