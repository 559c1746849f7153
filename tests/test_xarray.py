"""The xarray engine, against xarray on NumPy."""

import pickle
import subprocess
import sys
from pathlib import Path

import nthdim as nd
import numpy as np
import pandas as pd
import pytest
import xarray as xr

DATA = Path(__file__).parents[2] / "shared" / "data"
pytestmark = pytest.mark.filterwarnings("ignore:Consolidated metadata", "ignore:.*Zarr V3 spec")


def sample():
    rng = np.random.default_rng(0)
    sst = rng.normal(290, 5, (48, 6, 8))
    sst[rng.random(sst.shape) < 0.1] = sst[:, 0, 0] = np.nan
    time = pd.date_range("2000-01-01", periods=48, freq="MS", unit="ns")
    return xr.Dataset(
        {
            "sst": (("time", "lat", "lon"), sst, {"units": "K"}),
            "ships": (("time", "lat"), rng.integers(0, 9, (48, 6))),
            "land": (("lat", "lon"), np.isnan(sst[0])),
        },
        {
            "time": time,
            "lat": np.linspace(-50, 50, 6),
            "lon": np.arange(8.0),
            "area": (("lat", "lon"), rng.random((6, 8))),
            "basin": ("lon", list("aabbccé€")),
            "depth": 0.5,
        },
        {"title": "sample"},
    )


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    path = tmp_path_factory.mktemp("xarray") / "sample.zarr"
    sample().to_zarr(path, encoding={"sst": {"chunks": (10, 4, 4), "_FillValue": 1e20}})
    return path


@pytest.fixture
def ds(path):
    return xr.open_dataset(path, engine="nthdim")


def plain(path, **keywords):
    return xr.open_dataset(path, engine="zarr", **keywords).load()


def test_opens_as_xarray_does(ds, path):
    xr.testing.assert_identical(ds.as_numpy(), sample())
    xr.testing.assert_identical(pickle.loads(pickle.dumps(ds)).as_numpy(), sample())
    assert "nthdim.Array" in repr(ds) and "sst" in ds._repr_html_()
    chunked = xr.open_dataset(path, engine="nthdim", chunks={})
    xr.testing.assert_allclose(chunked.sst.mean("time").as_numpy(), sample().sst.mean("time"))
    assert xr.open_dataarray(path / "sst", engine="nthdim").dims == ("time", "lat", "lon")


@pytest.mark.parametrize(
    "keywords",
    [
        {},
        {"decode_times": False},
        {"mask_and_scale": False},
        {"decode_cf": False},
        {"drop_variables": "sst"},
    ],
    ids=str,
)
@pytest.mark.parametrize("name", ["sst.zarr", "sst_packed_v2.zarr"])
def test_real_stores(name, keywords, tmp_path):
    if not DATA.is_dir():
        pytest.skip("the sample data is absent")
    ours = xr.open_dataset(DATA / name, engine="nthdim", **keywords)
    xr.testing.assert_identical(ours.as_numpy(), plain(DATA / name, **keywords))
    if "sst" in (copy := nd.save(tmp_path / "copy.zarr", ours)):
        assert copy["sst"].info["storage_dtype"] == nd.open(DATA / name / "sst", decode=False).dtype
    xr.testing.assert_identical(plain(tmp_path / "copy.zarr", **keywords), ours.as_numpy())


@pytest.mark.parametrize("version", [2, 3])
def test_text_of_every_spelling(tmp_path, version):
    words = np.array([["", "ß", "three"], ["x y", "€€", "z"]])
    data = xr.Dataset(
        {
            "fixed": (("a", "b"), words),
            "free": (("a", "b"), words.astype(object)),
            "one": "alone",
        }
    )
    chunks = {name: {"chunks": (1, 2)} for name in ["fixed", "free"]}
    data.to_zarr(tmp_path / "a.zarr", zarr_format=version, encoding=chunks)
    xr.testing.assert_equal(xr.open_dataset(tmp_path / "a.zarr", engine="nthdim"), data)


def test_groups(tmp_path):
    tree = xr.DataTree.from_dict({"/": sample()[["land"]], "ocean/top": sample()[["sst"]]})
    tree.to_zarr(tmp_path / "tree.zarr")
    ours = xr.open_datatree(tmp_path / "tree.zarr", engine="nthdim")
    xr.testing.assert_equal(ours.map_over_datasets(xr.Dataset.as_numpy), tree)
    with pytest.raises(FileNotFoundError, match="no group"):
        xr.open_dataset(tmp_path / "tree.zarr", engine="nthdim", group="air")


@pytest.mark.parametrize("source", ["memory", "nthdim", "zarr", "dask"])
@pytest.mark.parametrize("name", ["copy.zarr", "copy.zip"])
def test_saving_a_dataset(path, tmp_path, source, name):
    data = {
        "memory": sample,
        "nthdim": lambda: xr.open_dataset(path, engine="nthdim"),
        "zarr": lambda: xr.open_zarr(path, chunks=None),
        "dask": lambda: xr.open_zarr(path),
    }[source]()
    group = nd.save(tmp_path / name, data, chunks={"time": 12}, compression="zstd")
    assert group["sst"].chunk_shape == (12, 6, 8)
    reopened = xr.open_dataset(tmp_path / name, engine="nthdim").as_numpy()
    xr.testing.assert_identical(reopened, sample())
    if name == "copy.zarr":
        xr.testing.assert_identical(plain(tmp_path / name, consolidated=True), sample())


def test_saving_follows_the_encoding_and_keeps_times(tmp_path):
    data = sample()
    data.sst.encoding = {
        "dtype": "int16",
        "scale_factor": 0.01,
        "add_offset": 290,
        "_FillValue": -1 << 15,
    }
    data["seen"] = data.time.where(data.ships > 3)
    data["age"] = data.time - data.time[0]
    assert nd.save(tmp_path / "a.zarr", data)["sst"].info["storage_dtype"] == "int16"
    for engine in ["zarr", "nthdim"]:
        reopened = xr.open_dataset(tmp_path / "a.zarr", engine=engine).as_numpy()
        xr.testing.assert_allclose(reopened.sst, data.sst, atol=0.0051, rtol=0)
        xr.testing.assert_equal(reopened[["seen", "age"]], data[["seen", "age"]])


def test_saving_is_all_or_nothing_and_deletes_nothing(tmp_path):
    target, data = tmp_path / "a.zarr", sample()
    unfit = data.copy()
    unfit.sst.encoding = {"dtype": "int8", "scale_factor": 0.01, "_FillValue": -128}
    with pytest.raises(ValueError, match="does not fit"):
        nd.save(target, unfit)
    assert not target.exists()
    nd.save(target, data)
    for refused, mode in [(data, "w-"), (data[["sst"]], "w")]:
        with pytest.raises(FileExistsError):
            nd.save(target, refused, mode=mode)
    with pytest.raises(ValueError, match="does not fit"):
        nd.save(target, unfit, mode="w")
    xr.testing.assert_identical(plain(target), data)

    ds = xr.open_dataset(target, engine="nthdim")
    nd.save(
        target, ds.assign(sst=ds.sst + ds.ships, ships=ds.ships + ds.sst.count("lon")), mode="w"
    )
    expected = data.assign(sst=data.sst + data.ships, ships=data.ships + data.sst.count("lon"))
    xr.testing.assert_equal(plain(target), expected)


def test_compute_gives_numpy_backed_objects(ds):
    low, whole, total = nd.compute(ds.sst.min("time"), ds[["ships"]] + 1, nd.lazy([1, 2]).sum())
    assert {type(x.data) for x in (low, low.area, whole.ships)} == {np.ndarray}
    xr.testing.assert_equal(low, sample().sst.min("time"))
    assert int(total) == 3
    assert isinstance(ds.area.data, nd.Array)


def test_editing_a_dataset_never_edits_the_store(ds, path):
    before = ds.copy(deep=True)
    ds.sst[0] = 0
    ds["ships"] += 1
    assert (ds.sst[0] == 0).all() and ds.sst.data.flags is None
    xr.testing.assert_equal(ds.ships, sample().ships + 1)
    xr.testing.assert_identical(before.compute(), sample())
    xr.testing.assert_identical(plain(path), sample())


def test_without_dask_or_zarr(path, tmp_path):
    packages = tmp_path / "packages"
    packages.mkdir()
    for entry in Path(xr.__file__).parents[1].iterdir():
        if not entry.name.startswith(("dask", "distributed", "zarr")):
            (packages / entry.name).symlink_to(entry)
    code = f"""
import importlib.util, site, sys
site.addsitedir({str(packages)!r})
assert not importlib.util.find_spec("dask")
import nthdim as nd
assert "xarray" not in sys.modules
import xarray as xr
limits = xr.open_dataset({str(path)!r}, engine="nthdim").sst.quantile([0.1, 0.9], "time")
assert isinstance(limits.data, nd.Array)
nd.save({str(tmp_path / "a.zarr")!r}, limits)
assert type(limits.compute().data).__module__ == "numpy"
assert not xr.namedarray.parallelcompat.list_chunkmanagers()
"""
    subprocess.run([sys.executable, "-S", "-c", code], check=True)
    xr.testing.assert_allclose(
        plain(tmp_path / "a.zarr").sst, sample().sst.quantile([0.1, 0.9], "time")
    )


@pytest.mark.parametrize("center", [False, True])
def test_a_rolling_median_may_be_longer_than_the_axis(center):
    x = np.array([4.0, 1, np.nan, 7])
    ours = xr.DataArray(nd.lazy(x)).rolling(dim_0=9, center=center, min_periods=1).median()
    assert ours.values.tolist() == ([4] * 4 if center else [4, 2.5, 2.5, 4])
