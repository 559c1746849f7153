"""What `nd.wrap` shows of a source, and how it reads one."""

import threading

import nthdim as nd
import numpy as np
import pytest

NUMBERS = np.arange(6, dtype="i2").reshape(2, 3)
ATTRS = {"long_name": "height", "scale_factor": 0.5, "valid_range": [0, 9]}


def h5py_source(folder):
    source = (
        pytest.importorskip("h5py").File(folder / "a.h5", "w").create_dataset("a", data=NUMBERS)
    )
    source.attrs.update(ATTRS, long_name=np.bytes_("height"), link=source.ref)
    source.dims[0].label, source.dims[1].label = "y", "x"
    return source


def netcdf_source(folder):
    file = pytest.importorskip("netCDF4").Dataset(folder / "a.nc", "w")
    file.createDimension("y", 2)
    file.createDimension("x", 3)
    source = file.createVariable("a", "i2", ("y", "x"))
    source[:] = NUMBERS
    source.setncatts(ATTRS)
    return source


def zarr_source(folder):
    zarr = pytest.importorskip("zarr")
    return zarr.create_array(folder / "a", data=NUMBERS, dimension_names="yx", attributes=ATTRS)


def zarr_v2_source(folder):
    attributes = {**ATTRS, "_ARRAY_DIMENSIONS": ["y", "x"]}
    zarr = pytest.importorskip("zarr")
    return zarr.create_array(folder / "a", data=NUMBERS, zarr_format=2, attributes=attributes)


def xarray_source(folder):
    return pytest.importorskip("xarray").DataArray(NUMBERS, dims=("y", "x"), attrs=ATTRS)


@pytest.mark.parametrize(
    "make", [h5py_source, netcdf_source, zarr_source, zarr_v2_source, xarray_source]
)
def test_dims_and_attributes_are_shown_and_saved_without_changing_values(make, tmp_path):
    source = make(tmp_path)
    wrapped = nd.wrap(source)
    assert (wrapped.dims, dict(wrapped.attrs)) == (("y", "x"), ATTRS)
    saved = nd.save(tmp_path / "saved.zarr", wrapped.T)
    assert (saved.dims, dict(saved.attrs)) == (("x", "y"), {"long_name": "height"})
    np.testing.assert_array_equal(saved, np.asarray(source[:]).T, strict=True)


@pytest.mark.parametrize(("units", "is_kept"), [("m", True), ("days since 2000-01-01", False)])
def test_saved_units_do_not_turn_numbers_into_times(units, is_kept):
    source = pytest.importorskip("xarray").DataArray(NUMBERS, attrs={"units": units})
    saved = nd.save(None, nd.wrap(source))
    assert ("units" in saved.attrs) == is_kept
    np.testing.assert_array_equal(saved, NUMBERS, strict=True)


@pytest.mark.parametrize("dtype", ["f4", ">i8", "u1"])
def test_chunks_and_dtype_take_the_place_of_the_sources(dtype):
    wrapped = nd.wrap(NUMBERS.astype(">i2"), chunks=(1, -1), dtype=dtype)
    assert (wrapped.chunk_shape, wrapped.dims) == ((1, 3), None)
    np.testing.assert_array_equal(wrapped[:, ::-2], NUMBERS[:, ::-2].astype(dtype), strict=True)


@pytest.mark.parametrize("chunks", [(1,), (0, 1), (1, 1, 1)])
def test_chunks_must_fit(chunks):
    with pytest.raises(ValueError, match="do not fit"):
        nd.wrap(NUMBERS, chunks=chunks)


def test_zarr_python_is_read_in_parallel_and_its_errors_come_through(monkeypatch):
    zarr = pytest.importorskip("zarr")
    source = zarr.create_array({}, shape=(1024, 4096), chunks=(1, 4096), dtype="f8")
    both_read = threading.Barrier(2, timeout=20)

    def read(self, key):
        both_read.wait()
        raise KeyError("lost chunk")

    monkeypatch.setattr(zarr.Array, "__getitem__", read)
    with nd.options(memory="16MB", threads=2), pytest.raises(KeyError, match="lost chunk"):
        float(nd.wrap(source).sum())
