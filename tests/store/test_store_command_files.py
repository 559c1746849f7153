"""The `nthdim` command on NetCDF, TIFF and FITS."""

import itertools

import nthdim as nd
import numpy as np
import pytest
import rasterio
import xarray as xr
from astropy.io import fits
from format_helpers import month, noise
from rasterio.transform import Affine
from store_helpers import same
from test_store_command import run as run

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.fixture
def days(run):
    """Four months in a file each, whose names are in the opposite order."""
    months = [month(number, (60, 70)) for number in range(4)]
    for number, each in enumerate(months):
        each.tas.encoding = {"zlib": True, "chunksizes": (1, 60, 70), "_FillValue": 1e20}
        each.to_netcdf(f"tas_{9 - number}.nc")
    return xr.concat(months, "time", data_vars="minimal", coords="minimal", compat="override")


def test_quantiles_of_many_files(run, days):
    line = "quantile tas_*.nc --variable tas -q 0.05 0.95 --axis time -o limits.nc --memory 1MB"
    run(line)
    limits = xr.load_dataset("limits.nc")
    expected = days.tas.quantile([0.05, 0.95], "time", skipna=False).assign_coords(height=2.0)
    xr.testing.assert_allclose(limits.tas, expected)
    assert (limits.tas.units, limits.lat.units, limits.title) == ("K", "degrees_north", "days")
    assert "--overwrite" in run(line, status=1)
    run(line, "--overwrite")
    assert "--variable" in run("stats tas_*.nc", status=1)
    assert "4 files" in run("info tas_*.nc -v tas")


def test_groups_and_labels_of_many_files(run, days):
    run("stats tas_*.nc -v tas -s max --by month --sel time=2001-02:2001-03 -o a.nc/hottest")
    hottest = xr.load_dataset("a.nc").hottest
    assert hottest.month.values.tolist() == [2, 3]
    same(hottest, np.stack([days.tas.values[31:59].max(0), days.tas.values[59:90].max(0)]))
    run("stats tas_9.nc -v tas -s min -o a.nc/coldest --overwrite", status=1)
    run("stats tas_9.nc tas_8.nc -v tas -s max --axis time -o a.tif")
    with rasterio.open("a.tif") as file:
        same(file.read(1), days.tas.values[:59].max(0))
        assert file.xy(0, 1) == pytest.approx((2, 60))


@pytest.mark.parametrize("name", ["all.zarr", "all.nc"])
def test_many_files_become_one(run, days, name):
    run("convert tas_*.nc", name)
    xr.testing.assert_identical(xr.load_dataset(name), days)
    run("convert tas_9.nc tas_8.nc tas_7.nc --overwrite", status=2)


def test_convert_goes_between_all_formats(run):
    values = noise((5, 6, 7), "u2")
    inputs = ["a.zarr", "a.npy", "a.nc/data", "a.tif", "a.fits"]
    for name in inputs:
        nd.save(name, values)
    ends = ["zarr", "npy", "nc", "tif", "fits"]
    for name, end in itertools.product(inputs, ends):
        run("convert --overwrite", name, f"b.{end}")
        same(nd.open("b.nc/data" if end == "nc" else f"b.{end}"), values)


def test_a_median_of_images_stays_in_its_place(run):
    frames = noise((3, 8, 9), "i2")
    grid = {"crs": "EPSG:32633", "transform": Affine(30, 0, 500_000, 0, -30, 4_000_000)}
    for number, frame in enumerate(frames):
        with rasterio.open(f"{number}.tif", "w", "GTiff", 9, 8, 1, dtype="int16", **grid) as file:
            file.write(frame, 1)
        fits.writeto(f"{number}.fits", frame, fits.Header({"OBJECT": "M 31", "CRPIX1": 5.0}))
    for end in "tif", "fits":
        run(f"stats ?.{end} -s median --axis 0 --sel x=2: -o median.{end}")
        same(nd.open(f"median.{end}"), np.median(frames[..., 2:], axis=0))
        run(f"sort 0.{end} -o sorted.{end}")
        assert not {"CRPIX1", "ModelTiepoint"} & set(nd.open(f"sorted.{end}").attrs)
    with rasterio.open("median.tif") as file:
        assert (file.crs, file.xy(0, 0)) == (grid["crs"], (500_075, 3_999_985))
    assert [fits.getval("median.fits", key) for key in ("OBJECT", "CRPIX1")] == ["M 31", 3]
