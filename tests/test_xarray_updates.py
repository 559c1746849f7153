"""Appending to a dataset, writing a region of it and adding to it, against xarray in memory."""

import nthdim as nd
import numpy as np
import pytest
import xarray as xr

pytestmark = pytest.mark.filterwarnings("ignore:Consolidated metadata", "ignore:.*Zarr V3 spec")


def sample(calendar="standard", freq="D"):
    edges = xr.date_range("2020-02-26", periods=7, freq=freq, calendar=calendar).values
    tas = 280 + np.arange(36.0).reshape(6, 2, 3) / 4
    tas[4, 1] = np.nan
    packing = {"dtype": "i2", "scale_factor": 0.25, "add_offset": 280.0, "_FillValue": -99}
    return xr.Dataset(
        {
            "tas": xr.Variable(("time", "y", "x"), tas, {"units": "K"}, packing),
            "count": (("x", "time"), np.arange(18).reshape(3, 6)),
            "note": (("x", "time"), np.array(list("abcdefghijklmnopqé")).reshape(3, 6)),
            "edges": (("time", "side"), np.stack([edges[:-1], edges[1:]], 1)),
            "land": (("y", "x"), np.eye(2, 3, dtype=bool)),
        },
        {
            "time": ("time", edges[:-1], {"bounds": "edges"}),
            "y": np.float32([0.1, 0.2]),
            "x": ["Åre", "Oslo", "Umeå"],
            "height": 2.0,
        },
        {"title": "sample"},
    )


def check(path, expected):
    xr.testing.assert_identical(xr.open_dataset(path, engine="nthdim").as_numpy(), expected)
    if path.is_dir():
        xr.testing.assert_identical(xr.open_zarr(path, consolidated=True).load(), expected)


def contents(path):
    return {entry: entry.is_file() and entry.read_bytes() for entry in path.rglob("*")}


@pytest.mark.parametrize("calendar", ["standard", "noleap", "360_day"])
@pytest.mark.parametrize("name", ["a.zarr", "a.zip"])
def test_appending(tmp_path, calendar, name):
    path, data = tmp_path / name, sample(calendar)
    nd.save(path, data.isel(time=[0]))
    nd.save(path, data.isel(time=[1, 2]).drop_encoding().transpose(), append_dim="time")
    nd.save(tmp_path / "more.zarr", data.isel(time=[3, 4, 5]))
    for step, keywords in enumerate([{}, {"decode_times": False}, {"mask_and_scale": False}]):
        more = xr.open_dataset(tmp_path / "more.zarr", engine="nthdim", **keywords)
        group = nd.save(path, more.isel(time=[step]), "a", append_dim="time")
    check(path, data)
    assert group["tas"].info["storage_dtype"] == "int16"


@pytest.mark.parametrize("calendar", ["standard", "noleap"])
@pytest.mark.parametrize("dtype", ["i4", "f4", "f8"])
@pytest.mark.filterwarnings("ignore:Times can't be serialized")
def test_units_become_finer_where_new_times_need_it(tmp_path, calendar, dtype):
    daily, hourly = sample(calendar).isel(time=[0]), sample(calendar, "7h").isel(time=[4, 5])
    encoding = {"units": "days since 1900-01-01", "dtype": dtype}
    daily.time.encoding = encoding
    daily.edges.encoding = encoding
    daily.to_zarr(tmp_path)
    nd.save(tmp_path, hourly, append_dim="time")
    expected = xr.concat([daily, hourly], "time", data_vars="minimal")
    reopened = xr.open_zarr(tmp_path).load()
    for name in "time", "edges":
        errors = (reopened[name].values - expected[name].values).astype("m8[us]")
        assert abs(errors).max() <= np.timedelta64(dtype == "f8", "us")


@pytest.mark.parametrize("calendar", ["standard", "360_day"])
def test_an_axis_of_one_time_takes_later_hours(tmp_path, calendar):
    times = xr.date_range("2020-03-01", periods=2, freq="3h", calendar=calendar).values
    nd.save(tmp_path, xr.Dataset(coords={"time": times[:1]}))["time"].append(times[1])
    check(tmp_path, xr.Dataset(coords={"time": times}))


def test_appending_along_labels_of_text(tmp_path):
    nd.save(tmp_path, sample().isel(x=[0]))
    nd.save(tmp_path, sample().isel(x=[1, 2]), append_dim="x")
    check(tmp_path, sample())


def with_attrs(data, **attrs):
    return data.assign(tas=data.tas.drop_encoding().assign_attrs(attrs))


MISFITS = [
    (lambda d: d.drop_vars("count"), "lacks count"),
    (lambda d: d.assign(wind=d.tas), "no variable wind"),
    (lambda d: d.isel(y=[0]), "y has length 2 in the store, and 1 here"),
    (lambda d: d.assign_coords(y=[0.1, 0.3]), "coordinate y differs"),
    (lambda d: d.isel(x=[2, 1, 0]), "coordinate x differs"),
    (lambda d: d.assign_coords(height=10.0), "coordinate height differs"),
    (lambda d: d.assign(tas=d.tas.isel(y=0, drop=True)), r"tas has the dims \(time, y, x\)"),
    (lambda d: d.isel(time=0), "has the dims"),
    (lambda d: sample("noleap").isel(time=[5]), "noleap calendar"),
    (lambda d: d.assign_coords(time=[7]), "holds times"),
    (lambda d: d.assign(count=d["count"] + 0.5), "cannot hold the value"),
    (lambda d: d.assign(count=d.note), "count"),
    (lambda d: d.assign(tas=d.tas * 1000), "does not fit its packing"),
    (lambda d: with_attrs(d, units="degC"), "degC"),
    (lambda d: with_attrs(d, scale_factor=2), "packed in another way"),
]


@pytest.mark.parametrize(("change", "cause"), MISFITS, ids=[cause for _, cause in MISFITS])
def test_an_append_that_does_not_fit_changes_nothing(tmp_path, change, cause):
    nd.save(tmp_path, sample().isel(time=slice(5)))
    before = contents(tmp_path)
    with pytest.raises((ValueError, TypeError), match=cause):
        nd.save(tmp_path, change(sample().isel(time=[5])), append_dim="time")
    assert contents(tmp_path) == before


@pytest.mark.parametrize("calendar", ["standard", "360_day"])
@pytest.mark.parametrize(
    "region", ["auto", {"time": "auto", "x": slice(1, None), "y": slice(-1, 2)}], ids=str
)
def test_a_region(tmp_path, calendar, region):
    data, part = sample(calendar), {"time": slice(2, 4), "x": slice(1, 3), "y": slice(1, 2)}
    nd.save(tmp_path, data)
    data.tas[part] += 1
    data.note[1:, 2:4] = "z"
    nd.save(tmp_path, data[["tas", "note"]].isel(part).transpose(), region=region)
    check(tmp_path, data)


@pytest.mark.parametrize(
    ("change", "keywords", "cause"),
    [
        (lambda d: d.isel(time=[0, 2]), {"region": "auto"}, "labels of time"),
        (lambda d: d.assign_coords(y=[0.2, 0.3]), {"region": "auto"}, "labels of y"),
        (lambda d: d, {"region": {"time": slice(2)}}, "length 2 along time"),
        (lambda d: d, {"region": {"time": slice(0, 6, 2)}}, "without a step"),
        (lambda d: d, {"region": {"depth": "auto"}}, "depth"),
        (lambda d: d.rename(tas="wind"), {"region": "auto"}, "no variable wind"),
        (lambda d: d, {"append_dim": "depth"}, "depth"),
        (lambda d: d, {"append_dim": "time", "mode": "w"}, "mode"),
        (lambda d: d.isel(time=[0]).rename(tas="wind"), {"mode": "a"}, "time has length 6"),
        (lambda d: d.assign_coords(y=[1, 2]), {"mode": "a"}, "coordinate y differs"),
    ],
)
def test_other_misfits_change_nothing(tmp_path, change, keywords, cause):
    nd.save(tmp_path, sample())
    before = contents(tmp_path)
    with pytest.raises(ValueError, match=cause):
        nd.save(tmp_path, change(sample()), **keywords)
    assert contents(tmp_path) == before


def test_adding_variables(tmp_path):
    path = tmp_path / "a.zarr"
    with pytest.raises(ValueError, match="time"):
        nd.save(path, sample(), append_dim="time")
    assert not path.exists()
    nd.save(path, sample(), mode="a")

    def extra(data):
        tas = (data.tas + 1).assign_attrs(units="K", comment="warmer")
        return xr.Dataset({"tas": tas, "peak": data.tas.max("time")}, attrs={"history": "more"})

    group = nd.save(path, extra(xr.open_dataset(path, engine="nthdim")), mode="a")
    check(path, sample().assign(extra(sample())).assign_attrs(history="more"))
    assert group["tas"].info["storage_dtype"] == "int16"


def test_trees(tmp_path):
    def tree(data):
        nodes = {"/": data[["edges"]], "air": data[["count"]], "air/low": data[["tas"]]}
        return xr.DataTree.from_dict(nodes | {"fixed": data[["land"]]})

    def check_tree(expected):
        xr.testing.assert_identical(xr.open_datatree(tmp_path, engine="zarr").load(), expected)
        (ours,) = nd.compute(xr.open_datatree(tmp_path, engine="nthdim"))
        assert isinstance(ours["air/low"].tas.data, np.ndarray)
        xr.testing.assert_identical(ours, expected)

    data = sample()
    nd.save(tmp_path, tree(data.isel(time=slice(4))), chunks={"time": 2})
    with pytest.raises(ValueError, match="air: the dataset lacks count"):
        nd.save(tmp_path, data[["edges"]].isel(time=[4]), append_dim="time")
    nd.save(tmp_path, tree(data.isel(time=[4, 5])), append_dim="time")
    check_tree(tree(data))
    data.tas[3] += 1
    nd.save(tmp_path, tree(data.isel(time=[3])), region="auto")
    check_tree(tree(data))
    nd.save(tmp_path, tree(sample()), mode="w")
    check_tree(tree(sample()))


def test_times_past_the_memory_budget_are_not_loaded(tmp_path):
    def times(values):
        return xr.Dataset({"when": (("step", "cell"), values)})

    first = np.zeros((1, 1 << 16), "M8[ns]")
    nd.save(tmp_path / "a.zarr", times(first))
    more = nd.broadcast_to(nd.lazy(first), (64, 1 << 16))
    with nd.options(memory="8MB"), pytest.raises(MemoryError, match="times or labels"):
        nd.save(tmp_path / "a.zarr", times(more), append_dim="step")
    assert nd.open(tmp_path / "a.zarr")["when"].shape == first.shape
