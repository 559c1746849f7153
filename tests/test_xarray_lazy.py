"""Our arrays as xarray's lazy ones: loading, writing, and living beside other libraries."""

import subprocess
import sys

import dask.array
import nthdim as nd
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hiding import hiding
from xarray_calls import daily_maps

pytestmark = pytest.mark.filterwarnings("ignore:Consolidated metadata", "ignore::RuntimeWarning")


@pytest.fixture
def plain():
    plain = daily_maps(70, 4, 5)
    return plain.assign(seen=plain.time.where(plain.v[:, 1].notnull().drop_vars("lat")))


@pytest.fixture
def path(plain, tmp_path):
    nd.save(tmp_path / "maps.zarr", plain, chunks={"time": 10})
    return tmp_path / "maps.zarr"


@pytest.fixture
def ds(path):
    return xr.open_dataset(path, engine="nthdim")


def reread(path):
    return xr.load_dataset(path, engine="netcdf4" if path.suffix == ".nc" else "zarr")


def python(code):
    subprocess.run([sys.executable, "-W", "ignore", "-c", code], check=True)


OPENERS = {
    "load_dataset": lambda path: xr.load_dataset(path, engine="nthdim"),
    "load": lambda path: xr.open_dataset(path, engine="nthdim").load(),
    "compute": lambda path: xr.open_dataset(path, engine="nthdim", chunks={}).compute(),
    "tree": lambda path: xr.open_datatree(path, engine="nthdim").load().to_dataset(),
}


@pytest.mark.parametrize("opener", OPENERS)
def test_what_is_loaded_survives_overwriting_its_store(plain, path, opener):
    loaded = OPENERS[opener](path)
    assert all(type(x.data) is np.ndarray for x in loaded.values())
    loaded.to_zarr(path, mode="w")
    xr.testing.assert_identical(reread(path), plain)


@pytest.mark.parametrize("mode", ["w", "a", "r+"])
def test_what_is_not_loaded_survives_it_too(plain, path, ds, mode):
    ds.assign(v=ds.v + ds.n, n=ds.n[::-1].variable).to_zarr(path, mode=mode)
    expected = plain.assign(v=plain.v + plain.n, n=plain.n[::-1].variable)
    xr.testing.assert_equal(reread(path), expected)


def test_a_write_to_loaded_values_stays(plain, path, ds):
    for v in ds.v, ds.v * 2, ds.cell.broadcast_like(ds.v), xr.zeros_like(ds.v):
        v.load()
        v.values[0] = -1
        assert (v[0] == -1).all() and not (v[1] == -1).any()
    xr.testing.assert_identical(reread(path), plain)


def test_editing_a_loaded_result_leaves_the_deferred_one(plain, ds):
    mean = ds.n.mean("time")
    mean.compute().values[:] = -1
    xr.testing.assert_allclose(mean.compute(), plain.n.mean("time"))


@pytest.mark.parametrize(
    ("name", "keywords"),
    [
        ("a.nc", {}),
        ("a.nc", {"encoding": {"v": {"zlib": True, "chunksizes": (30, 3, 2)}}}),
        ("a.nc", {"unlimited_dims": ["time"]}),
        ("a.nc", {"compute": False}),
        ("a.zarr", {}),
        ("a.zarr", {"zarr_format": 2}),
        ("a.zarr", {"encoding": {"v": {"chunks": (5, 2, 5), "shards": (30, 4, 5)}}}),
        ("a.zarr", {"compute": False}),
    ],
    ids=str,
)
def test_xarrays_writers(plain, ds, tmp_path, monkeypatch, name, keywords):
    monkeypatch.setattr("nthdim._xarray.writing._SLAB_BYTES", 1000)
    ds, plain = (x.assign(top=x.v.max(), twice=x.v * 2) for x in (ds, plain))
    write = ds.to_netcdf if name.endswith(".nc") else ds.to_zarr
    delayed = write(tmp_path / name, **keywords)
    if "compute" in keywords:
        delayed.compute()
    xr.testing.assert_identical(reread(tmp_path / name), plain)


@pytest.mark.parametrize("place", ["folder", "memory"])
def test_to_zarr_appends_and_overwrites_regions(plain, ds, tmp_path, place):
    store = tmp_path / "a.zarr" if place == "folder" else {}
    ds[["v"]].isel(time=slice(33)).chunk(time=7, lat=-1).to_zarr(store)
    ds[["v"]].isel(time=slice(33, None)).to_zarr(store, append_dim="time")
    (ds[["v"]].isel(time=slice(5, 9)) + 1).to_zarr(store, region="auto")
    plain.v[5:9] += 1
    written = xr.load_dataset(store, engine="zarr")
    xr.testing.assert_equal(written, plain[["v"]])
    assert written.v.encoding["chunks"] == (7, 4, 5)


def test_a_dataset_from_before_an_append_says_so(plain, path, ds):
    nd.save(path, plain.assign_coords(time=plain.time + pd.Timedelta("70D")), append_dim="time")
    assert ds.v.shape == plain.v.shape
    for use in ds.compute, lambda: ds.n.sum().compute(), lambda: ds.v[-1].values:
        with pytest.raises(ValueError, match="resized"):
            use()


def test_open_mfdataset(plain, tmp_path):
    for start in 0, 35:
        nd.save(tmp_path / f"part{start}.zarr", plain.isel(time=slice(start, start + 35)))
    joined = xr.open_mfdataset(str(tmp_path / "part*.zarr"), engine="nthdim", data_vars="minimal")
    assert joined.v.data.flags is None
    xr.testing.assert_identical(joined.compute(), plain)


def test_dask_by_name(plain, path, ds):
    opened = xr.open_dataset(path, engine="nthdim", chunks={}, chunked_array_type="dask")
    for v in opened.v, ds.v.chunk(time=10, chunked_array_type="dask"):
        assert isinstance(v.data, dask.array.Array) and v.chunks[0] == (10,) * 7
        xr.testing.assert_identical(v.compute(), plain.v)


def test_beside_dasks_variables(plain, ds):
    theirs = plain.n.chunk(time=20)
    for result in ds.v - theirs, -(theirs - ds.v), np.subtract(ds.v, theirs):
        assert result.data.flags is None
        xr.testing.assert_equal(result.compute(), plain.v - plain.n)
    xr.testing.assert_identical(ds.assign(n=theirs).compute(), plain)


@pytest.mark.parametrize(
    "call",
    [
        'ds.seen > pd.Timestamp("2000-02-01")',
        'ds.seen + pd.Timedelta("36h")',
        'ds.seen.max("time")',
        'ds.seen.mean("time")',
        "ds.seen.dt.dayofyear",
        'ds.v.idxmax("time")',
        'ds.v.convert_calendar("noleap").idxmax("time")',
        'ds.n.convert_calendar("noleap").idxmin("time")',
        'ds.n.assign_coords(lon=list("abcde")).idxmax("lon")',
        "(ds.v > 290).shift(time=1)",
        "(ds.v > 290).where(ds.n > 2)",
        "ds.v.where(ds.v > 303, drop=True)",
        'ds.v.isel(time=ds.n.argmax("time"))',
        "ds.v.groupby(ds.region).mean()",
        'ds.set_coords("region").v.groupby("region").max()',
        'ds.v.pad(lat=2, mode="linear_ramp")',
        'ds.v.interpolate_na("time", max_gap="2D")',
    ],
)
def test_calls_that_need_values_or_other_dtypes(plain, ds, call):
    result, expected = (eval(call, {"ds": x, "pd": pd}) for x in (ds, plain))
    assert result.dtype == expected.dtype
    agree = xr.testing.assert_allclose if result.dtype.kind == "f" else xr.testing.assert_equal
    agree(result.compute(), expected)


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        ("median()", [2, np.nan, np.nan, 8]),
        ("quantile(0.25)", [1.5, np.nan, np.nan, 8]),
        ("std()", [1, np.nan, np.nan, 0]),
        ("sum()", [4, 0, np.nan, 8]),
        ("count()", [2, 0, np.nan, 1]),
        ("first()", [1, np.nan, np.nan, 8]),
        ("last()", [3, np.nan, np.nan, 8]),
        ("cumsum()", [1, 4, 0, 8]),
    ],
)
def test_months_that_are_empty_or_all_nan(tmp_path, call, expected):
    time = pd.to_datetime(["2000-01-01", "2000-01-02", "2000-02-01", "2000-04-01"])
    nd.save(tmp_path / "a.zarr", xr.DataArray([1, 3, np.nan, 8], {"time": time}, name="v"))
    months = xr.open_dataset(tmp_path / "a.zarr", engine="nthdim").v.resample(time="MS")
    np.testing.assert_array_equal(eval(f"months.{call}", {"months": months}), expected)


def test_a_grouped_statistic_is_one_step_that_reads_once(ds):
    windows = ds.v.rolling(time=5, center=True).construct("w")
    for result in (
        ds.v.groupby("time.dayofyear").median(),
        ds.v.resample(time="2D").median(),
        windows.groupby("time.dayofyear").median(["time", "w"]),
    ):
        plan = nd.explain(result)
        assert plan.count("median") == plan.count("load") == 1


def test_explain_and_persist_take_labelled_objects(plain, ds):
    assert nd.explain(ds.v.median("time")) == nd.explain(nd.nanmedian(ds.v.data, 0))
    assert "nanmedian" in nd.explain(ds[["v", "n"]].median("time"))
    (kept,) = nd.persist(ds)
    assert isinstance(kept.v.data, nd.Array)
    xr.testing.assert_identical(kept.compute(), plain)


@pytest.mark.parametrize("hidden", [[], ["dask", "distributed", "flox"]], ids=str)
def test_other_engines_are_unchanged(path, hidden):
    python(f"""
{hiding(*hidden)}
import xarray as xr

def kinds():
    v = xr.open_zarr({str(path)!r}).v
    return [type(x.data) for x in (v, v.groupby("time.month").mean(), v.quantile(0.5, "lat"))]

rank = xr.Variable.rank
before = kinds()
assert xr.Variable.rank is rank
assert before[0].__module__ == {"numpy" if hidden else "dask.array.core"!r}
xr.open_dataset({str(path)!r}, engine="nthdim").compute()
assert kinds() == before
""")


def test_an_array_that_was_put_in_by_hand(path):
    python(f"""
import nthdim as nd, numpy as np, xarray as xr
assert type(xr.DataArray(nd.open({str(path / "v")!r})).compute().data) is np.ndarray
""")


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ("xr.__version__ = '2024.11.0'", "too old"),
        ("del xr.Variable._unstack_once", "has no"),
        ("xr.Variable.rank = lambda self, axis: None", "takes no dim"),
    ],
)
def test_an_unknown_xarray_is_refused_and_left_alone(path, change, cause):
    python(f"""
import pytest, xarray as xr
{change}
chunk = xr.Dataset.chunk
with pytest.raises(ImportError, match="cannot work with xarray .*{cause}"):
    xr.open_dataset({str(path)!r}, engine="nthdim")
assert xr.Dataset.chunk is chunk
""")
