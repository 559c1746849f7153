"""xarray's heavy calls keep to the memory budget, each in a process of its own."""

import subprocess
import sys

import nthdim as nd
import numpy as np
import pytest
import xarray as xr
from hiding import hiding

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
BUDGET = 30e6

# These take long to import, and are not what is measured.
PRELUDE = hiding("dask", "distributed", "flox", "numbagg")
MEASURE = """
import sys, netCDF4, nthdim as nd, numpy as np, scipy.interpolate, xarray as xr, zarr
path, out, work, budget = sys.argv[1:]
def status(name):
    return 1024 * int(open("/proc/self/status").read().split(name + ":")[1].split()[0])
def save(result):
    nd.save(out + ".zarr", result)
v = xr.open_mfdataset([path], engine="nthdim").v
days = v.groupby("time.dayofyear")
nd.set_options(memory=float(budget), threads=2)
before, code = status("VmRSS"), status("RssFile")
open("/proc/self/clear_refs", "w").write("5")
eval(work)
print(status("VmHWM") - before - (status("RssFile") - code))
"""


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    """Twenty years of daily maps, 117 MB."""
    path = tmp_path_factory.mktemp("budget") / "maps.zarr"
    coords = {"time": xr.date_range("2000-01-01", periods=7305), "lat": np.arange(50.0)}
    with nd.options(memory=BUDGET):
        noise = nd.random.default_rng(0).random((7305, 50, 80), dtype="f4")
        v = xr.DataArray(noise, coords, ("time", "lat", "lon"), name="v")
        nd.save(path, v, chunks={"time": 30})
    return path


@pytest.mark.parametrize(
    "work",
    [
        'v.groupby("time.month").mean(...).compute()',
        'v.resample(time="MS").median().compute()',
        "save(days - days.mean())",
        '(days - days.mean().compute()).to_netcdf(out + ".nc")',
        'v.rolling(time=5, center=True).construct("w").groupby("time.dayofyear")'
        '.quantile(0.9, ["time", "w"]).compute()',
        'v.weighted(v.lat).quantile(0.5, dim=["lat", "lon"]).compute()',
        '(v + 1).chunk(time=100).to_zarr(out + ".zarr")',
        'v.to_zarr(out + ".zarr", zarr_format=2)',
        'xr.apply_ufunc(np.sort, v, input_core_dims=[["time"]], output_core_dims=[["time"]], '
        'dask="parallelized").max("time").compute()',
        'save(v.ffill("time"))',
        'v.interp(lat=v.lat[:-1] + 0.5).mean("time").compute()',
        'v.polyfit("time", 1).compute()',
    ],
)
def test_the_peak_stays_within_the_budget(path, tmp_path, work):
    command = [
        sys.executable,
        "-W",
        "ignore",
        "-c",
        PRELUDE + MEASURE,
        path,
        tmp_path / "out",
        work,
    ]
    growth = subprocess.run([*command, str(BUDGET)], check=True, stdout=subprocess.PIPE).stdout
    assert int(growth) <= 1.1 * BUDGET + 32e6
