"""Saving and opening, against xarray's own `to_zarr` and its reading of Zarr."""

import itertools

import nthdim as nd
import numpy as np
import pandas as pd
import pytest
import xarray as xr
import zarr

# xarray and zarr-python warn of many of these encodings.
pytestmark = pytest.mark.filterwarnings("ignore")
NAN = np.nan

ENCODINGS = [
    {},
    {"_FillValue": 9},
    {"_FillValue": None, "missing_value": 9},
    {"dtype": "f4"},
    {"dtype": "f8", "_FillValue": 1e20},
    {"dtype": "i2", "_FillValue": -1},
    {"dtype": "i1", "_FillValue": -1, "_Unsigned": "true"},
    {"dtype": "i2", "scale_factor": 0.25, "add_offset": 2.0, "_FillValue": -99},
    {"dtype": "f4", "scale_factor": 0.25},
    {"dtype": "u1", "add_offset": -3.0, "missing_value": 255},
]
ATTRIBUTES = [
    {"long_name": "plain", "valid_range": [0, 200]},
    {"_FillValue": 9},
    {"missing_value": 9},
    {"scale_factor": 0.5, "add_offset": 1.0, "_FillValue": 9},
    {"units": "days since 2000-01-01"},
    {"units": "hours since 2000-01-01", "calendar": "360_day"},
]


def their(path, **keywords):
    return xr.load_dataset(path, engine="zarr", consolidated=False, **keywords)


def our(path, **keywords):
    return xr.open_dataset(path, engine="nthdim", **keywords)


def assert_same(actual, expected):
    xr.testing.assert_identical(actual.as_numpy(), expected)
    for name, variable in expected.variables.items():
        if variable.dtype.kind not in "OUT":
            assert actual[name].dtype == variable.dtype, name


def check_against_xarray(dataset, folder, compares_numbers=True):
    """Whoever writes and whoever reads, the values are those that xarray alone gives."""
    theirs, ours, again = (folder / name for name in ["theirs", "ours", "again"])
    dataset.to_zarr(theirs, consolidated=False)
    nd.save(ours, dataset)
    nd.save(again, our(theirs))
    expected = their(theirs)
    for actual in their(ours), our(ours), our(theirs), their(again):
        assert_same(actual, expected)
    for name, variable in expected.variables.items():
        if variable.dtype.kind in "biufmM":
            np.testing.assert_array_equal(np.asarray(nd.open(ours / name)), variable, name)
    if compares_numbers:
        assert_same(our(ours, decode_cf=False), their(theirs, decode_cf=False))


@pytest.mark.parametrize("dtype", ["u1", "i2", "i8", "f4", "f8"])
def test_numbers(tmp_path, dtype):
    values = np.array([[1, 9], [100, 0]], dtype)
    if values.dtype.kind == "f":
        values += np.array([[0.25, 0], [0, NAN]], dtype)
    pairs = [(encoding, {}) for encoding in ENCODINGS]
    pairs += itertools.product([{}, {"dtype": "f8"}], ATTRIBUTES)
    dataset = xr.Dataset()
    for nth, (encoding, attrs) in enumerate(pairs):
        is_scaled = {"scale_factor", "add_offset"} & set(encoding)
        # xarray scales integers with a marker in place, and fails.
        data = values.astype("f8") if is_scaled and dtype[0] != "f" else values
        if "_Unsigned" in encoding or "calendar" in attrs:
            data = np.nan_to_num(data).round()
        dataset[f"v{nth}"] = xr.Variable(("y", "x"), data, attrs, encoding)
    check_against_xarray(dataset, tmp_path)


def test_other_dtypes(tmp_path):
    variables = {
        "flag": xr.Variable("x", [True, False]),
        "small flag": xr.Variable("x", [True, False], encoding={"dtype": "i1"}),
        "wave": xr.Variable("x", [1j, 2], encoding={"_FillValue": 2 + 0j}),
        "half": xr.Variable("x", np.float16([1.5, NAN])),
        "swapped": xr.Variable("x", np.array([1, 2], ">i4")),
        "rounded": xr.Variable("x", [1.4, 2.6], encoding={"dtype": "i2"}),
        "long": xr.Variable("x", [2**62 + 1, 0], encoding={"_FillValue": -1}),
        "boxed": xr.Variable("x", np.array([1.5, 2.0], object)),
        "alone": xr.Variable((), 2.5, encoding={"dtype": "i2", "scale_factor": 0.5}),
        "bytes": xr.Variable("x", np.array([b"\xc5re", b""])),
        "boxed bytes": xr.Variable("x", np.array([b"\xc5re", b"a"], object)),
        "words": xr.Variable("x", ["Åre", ""]),
        "latin": xr.Variable("x", ["Åre", "a"], encoding={"dtype": "S1", "_Encoding": "latin1"}),
    }
    check_against_xarray(xr.Dataset(variables), tmp_path, compares_numbers=False)
    assert nd.open(tmp_path / "ours" / "long", decode=False)[0] == 2**62 + 1


def test_the_columns_of_a_table(tmp_path):
    columns = {
        "name": pd.array(["Åre", None], "string"),
        "kind": pd.Categorical(["hill", "coast"]),
        "count": pd.array([1, None], "Int64"),
    }
    nd.save(tmp_path, pd.DataFrame(columns).to_xarray())
    saved = their(tmp_path)
    assert (list(saved["name"].values), list(saved["kind"].values)) == (
        ["Åre", ""],
        ["hill", "coast"],
    )
    np.testing.assert_array_equal(saved["count"], [1, NAN])


@pytest.mark.parametrize("calendar", ["standard", "julian", "noleap", "all_leap", "360_day"])
def test_times(tmp_path, calendar):
    times = xr.date_range("2000-02-27", periods=6, freq="12h", calendar=calendar).values
    encodings = [
        {"units": "hours since 1990-01-01"},
        {"units": "days since 1990-01-01 06:00", "dtype": "f8"},
        {"units": "minutes since 2000-01-01", "dtype": "i4", "_FillValue": -1},
        {"units": "days since 2000-01-01", "dtype": "i2", "scale_factor": 0.5},
    ]
    dataset = xr.Dataset(coords={"t": xr.Variable("t", times, encoding=encodings[0])})
    for nth, encoding in enumerate(encodings):
        dataset[f"thin{nth}"] = xr.Variable("t", times, encoding=encoding)
        dataset[f"wide{nth}"] = xr.Variable(("y", "x"), times.reshape(2, 3), encoding=encoding)
    if calendar == "standard":
        dataset["gaps"] = dataset.wide0.where(dataset.wide0 > times[1])
        dataset["gaps"].encoding = encodings[2]
        dataset["age"] = dataset.wide0 - times[0]
        dataset["age"].encoding = {"units": "hours"}
    check_against_xarray(dataset, tmp_path)


@pytest.mark.parametrize("dtype", ["M8[ns]", "m8[ns]"])
def test_lazy_times_are_saved_tile_by_tile(tmp_path, dtype):
    times = (np.arange(300_000).reshape(300, -1) * 10**9 + 1).astype(dtype)
    times[1, 1] = "NaT"

    class Source:
        shape, dtype, chunks, largest = times.shape, times.dtype, (10, 1000), 0

        def __getitem__(self, key):
            Source.largest = max(Source.largest, times[key].size)
            return times[key]

    with nd.options(memory="2MB"):
        nd.save(tmp_path, xr.Dataset({"t": (("y", "x"), nd.wrap(Source()))}), chunks={"y": 10})
    assert Source.largest < times.size
    assert_same(their(tmp_path), xr.Dataset({"t": (("y", "x"), times)}))


def test_text_with_a_false_encoding_hides_nothing(tmp_path):
    group = zarr.open_group(tmp_path)
    for name, data in {"bytes": np.array([b"\xc5re"]), "words": np.array(["Åre"])}.items():
        group.create_array(
            name, data=data, dimension_names=["x"], attributes={"_Encoding": "utf-8"}
        )
    assert our(tmp_path).words.values.tolist() == ["Åre"]
    with pytest.raises(UnicodeError):
        our(tmp_path).bytes.load()


def test_an_encoding_that_would_change_times_is_not_followed(tmp_path):
    times = np.array(["2020-01-01T00:00:01", "NaT"], "M8[ns]")
    for dtype in "i1", "i4", "f4":
        encoding = {"units": "seconds since 1970-01-01", "dtype": dtype}
        nd.save(tmp_path / dtype, xr.Dataset({"t": xr.Variable("x", times, encoding=encoding)}))
        np.testing.assert_array_equal(their(tmp_path / dtype).t, times)


@pytest.mark.parametrize("dtype", ["f4", "f8", "i2"])
@pytest.mark.parametrize("keywords", [{}, {"mask_and_scale": False}, {"chunks": {}}], ids=str)
def test_a_packed_netcdf_file_keeps_its_values_and_packing(tmp_path, dtype, keywords):
    encoding = {"dtype": dtype, "scale_factor": np.float32(0.01), "_FillValue": -1}
    kelvin = xr.Variable(("y", "x"), np.float32([[280, 290, 300, NAN]]), encoding=encoding)
    xr.Dataset({"v": kelvin}).to_netcdf(tmp_path / "a.nc")
    with xr.open_dataset(tmp_path / "a.nc", **keywords) as source:
        nd.save(tmp_path / "a.zarr", source)
    opened = our(tmp_path / "a.zarr")
    assert isinstance(opened.v.data, nd.Array)
    opened.to_netcdf(tmp_path / "b.nc")
    for v in opened.v, xr.load_dataset(tmp_path / "b.nc").v:
        np.testing.assert_allclose(v, kelvin, rtol=1e-6)
        assert (v.encoding["dtype"], v.encoding["scale_factor"]) == (dtype, np.float32(0.01))


@pytest.mark.parametrize("calendar", ["standard", "noleap"])
@pytest.mark.parametrize("encoding", [{}, {"units": "days since 1999-01-01", "dtype": "i4"}])
def test_bounds_share_the_units_of_their_coordinate(tmp_path, calendar, encoding):
    edges = xr.date_range("2000-01-01T12", periods=5, freq="12h", calendar=calendar).values
    time = xr.Variable("time", edges[1::2], {"bounds": "edges"}, encoding)
    bounds = np.stack([edges[:-1:2], edges[2::2]], 1)
    v = xr.Variable("time", [1.0, 2.0], {"grid_mapping": "crs"})
    dataset = xr.Dataset({"edges": (("time", "n"), bounds), "v": v, "crs": 0}, {"time": time})
    nd.save(tmp_path / "a", dataset)
    nd.save(tmp_path / "b", our(tmp_path / "a", decode_coords="all"))
    for name in "ab":
        xr.testing.assert_identical(their(tmp_path / name), dataset)
        group = zarr.open_group(tmp_path / name)
        assert group["edges"].attrs["units"] == group["time"].attrs["units"]


@pytest.mark.parametrize(
    "keywords",
    [
        {"mask_and_scale": {"flags": False}},
        {"mask_and_scale": False},
        {"decode_times": {"seen": False}},
        {"decode_times": False},
        {"decode_times": xr.coders.CFDatetimeCoder(use_cftime=True)},
        {"decode_times": {"seen": xr.coders.CFDatetimeCoder(time_unit="s")}},
        {"use_cftime": True},
        {"decode_timedelta": False},
        {"decode_timedelta": True},
        {"concat_characters": False},
        {"decode_coords": False},
        {"decode_cf": False},
    ],
    ids=" ".join,
)
def test_keywords_work_as_with_xarrays_own_engine(tmp_path, keywords):
    dims = ("time", "x")
    numbers = np.int16([[0, 1, -1], [3, 4, 5]])
    days = {"units": "days since 2000-01-01"}
    variables = {
        "flags": (dims, numbers, {"_FillValue": -1}),
        "rain": (dims, numbers, {"_FillValue": -1, "scale_factor": 0.5, "coordinates": "name"}),
        "seen": (dims, numbers, days | {"missing_value": 9}),
        "far": (dims, numbers, {"units": "days since 2500-01-01"}),
        "spell": (dims, numbers, {"units": "days"}),
        "age": (dims, numbers.astype("m8[s]")),
        "name": (("x", "letter"), np.array([b"ab", b"c", b"de"]).view("S1").reshape(3, 2)),
        "time": ("time", [0, 1], days),
    }
    nd.save(tmp_path, xr.Dataset(variables))
    opened = our(tmp_path, **keywords)
    assert isinstance(opened.flags.data, nd.Array) and isinstance(opened.rain.data, nd.Array)
    assert_same(opened, their(tmp_path, **keywords))


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize("charset", ["utf-8", "latin1"])
def test_station_names(tmp_path, version, charset):
    names = np.array([name.encode(charset) for name in ["Åre", "Oslo", "x"]])
    letters = names.view("S1").reshape(3, -1)
    variables = {
        "bytes": ("station", names),
        "declared": ("station", names, {"_Encoding": charset}),
        "letters": (("station", "letter"), letters),
        "declared letters": (("station", "letter"), letters, {"_Encoding": charset}),
    }
    source, copy = tmp_path / "a.zarr", tmp_path / "b.zarr"
    encoding = {"letters": {"chunks": (2, 3)}}
    xr.Dataset(variables).to_zarr(source, zarr_format=version, encoding=encoding)
    expected = their(source)
    assert expected["declared letters"][0] == "Åre"
    assert_same(our(source), expected)
    assert nd._native._run_command(["nthdim", "convert", str(source), str(copy)]) == 0
    assert_same(their(copy), expected)
    nd.save(tmp_path / "c.zarr", our(source))
    assert_same(their(tmp_path / "c.zarr"), expected)
