"""A value keeps its meaning through every save and edit, or is refused."""

import json
import shutil
from pathlib import Path

import cftime
import nthdim as nd
import numpy as np
import pytest
import xarray as xr
import zarr
from store_helpers import files, same

pytestmark = pytest.mark.filterwarnings(
    "ignore:Consolidated metadata", "ignore::cftime.CFWarning", "ignore:Ambiguous reference date"
)
NAN = np.nan
DAYS = {"units": "days since 2000-01-01"}
CALENDARS = ["standard", "proleptic_gregorian", "julian", "noleap", "all_leap", "360_day"]


def dates(*texts):
    return np.array(texts, "M8[ns]")


@pytest.mark.parametrize("dtype", ["f8", "f4", "i2", "i8"])
@pytest.mark.parametrize("source", [np.asarray, nd.lazy, lambda x: nd.save(None, x)])
def test_attributes_say_that_values_are_packed_already(tmp_path, dtype, source):
    numbers = np.array([1, -9, 3], dtype)
    saved = nd.save(tmp_path, source(numbers), attrs={"scale_factor": 2, "_FillValue": -9})
    for array in saved, nd.open(tmp_path):
        same(array, np.array([2, NAN, 6]))
    same(nd.open(tmp_path, decode=False), numbers)


@pytest.mark.parametrize("dtype", ["f8", "f4", "i2"])
@pytest.mark.parametrize("stored", ["f8", "f4", "i2"])
@pytest.mark.parametrize("keyword", ["attrs", "packing"])
def test_a_packing_is_applied_whatever_the_dtypes(tmp_path, dtype, stored, keyword):
    values = np.array([280, 290, 300], dtype)
    saved = nd.save(tmp_path, values, storage_dtype=stored, **{keyword: {"scale_factor": 0.25}})
    assert saved.tolist() == nd.open(tmp_path).tolist() == [280, 290, 300]
    same(nd.open(tmp_path, decode=False), np.array([1120, 1160, 1200], stored))


def test_a_packing_that_makes_no_sense_is_refused():
    with pytest.raises(ValueError, match="scale_factor is both"):
        nd.save(None, [1.0], attrs={"scale_factor": 2}, packing={"scale_factor": 2})
    with pytest.raises(ValueError, match='no "scale"'):
        nd.save(None, [1.0], packing={"scale": 2})


@pytest.mark.parametrize("stored", ["i2", "i4", "f4"])
def test_undecoded_numbers_are_not_packed_again(tmp_path, stored):
    packing = {"scale_factor": 0.5, "_FillValue": -1}
    nd.save(tmp_path / "a", [1.5, NAN], storage_dtype="i2", packing=packing)
    nd.save(tmp_path / "b", nd.open(tmp_path / "a", decode=False), storage_dtype=stored)
    same(nd.open(tmp_path / "b"), np.array([1.5, NAN]))


def test_unpacking_drops_attributes_in_packed_units():
    attrs = {"scale_factor": 0.5, "valid_range": [0, 9], "long_name": "rain"}
    packed = nd.save(None, np.int16([3]), attrs=attrs)
    assert "valid_range" in nd.save(None, packed).attrs
    assert nd.save(None, packed, storage_dtype="f4").attrs == {"long_name": "rain"}


@pytest.mark.parametrize("stored", [None, "float32", "int16", "int64"])
@pytest.mark.parametrize("numbers", [[0.0, 10, 20], [0, 10, 20]])
def test_counts_of_time_stay_counts(tmp_path, stored, numbers):
    nd.save(tmp_path, numbers, storage_dtype=stored, attrs=DAYS)
    assert nd.open(tmp_path, decode=False).tolist() == [0, 10, 20]
    same(nd.open(tmp_path), dates("2000-01-01", "2000-01-11", "2000-01-21"))


def test_times_are_counted_by_the_units_that_they_are_saved_with(tmp_path):
    march = np.array(["2000-03-01"], "M8[D]")
    same(nd.save(tmp_path / "a", march, storage_dtype="i4", attrs=DAYS), march)
    nd.save(tmp_path / "b", march, storage_dtype="i4", attrs=DAYS | {"calendar": "noleap"})
    nd.save(tmp_path / "c", march, packing=DAYS | {"calendar": "360_day"})
    nd.save(tmp_path / "d", np.array([48], "m8[h]"), storage_dtype="i4", attrs={"units": "days"})
    assert [nd.open(tmp_path / name, decode=False).item() for name in "abcd"] == [60, 59, 60, 2]


@pytest.mark.parametrize("calendar", CALENDARS)
@pytest.mark.parametrize("dtype", ["i4", "f8"])
@pytest.mark.parametrize("decode", [True, False])
def test_dates_are_written_on_the_calendar_of_the_axis(tmp_path, calendar, dtype, decode):
    units = "hours since 1850-02-03 06:00"
    nd.save(tmp_path, np.zeros(3, dtype), attrs={"units": units, "calendar": calendar})
    axis = nd.open(tmp_path, "r+", decode)
    days = [cftime.datetime(2020, 3, day, calendar=calendar) for day in range(1, 9)]
    axis[0] = np.datetime64("2020-03-01")
    axis[[1]] = days[1]
    axis[np.array([False, False, True])] = np.datetime64("2020-03-03T00")
    axis.append(np.datetime64("2020-03-05"))
    axis.insert(3, days[3])
    axis.append(days[5:7])
    axis.append(np.array(days[7:]))
    same(nd.open(tmp_path, decode=False), cftime.date2num(days, units).astype(dtype))


@pytest.mark.parametrize("calendar", CALENDARS)
def test_every_calendar_counts_as_cftime_does(calendar):
    rng = np.random.default_rng(0)
    units = "days since 1500-02-28"
    counts = np.append(rng.integers(-900_000, 900_000, 300), np.arange(30_000, 30_800))
    axis = nd.create(None, 0, "i8", attrs={"units": units, "calendar": calendar})
    axis.append(cftime.num2date(counts, units, calendar))
    same(axis, counts)


@pytest.mark.parametrize(
    ("attrs", "value", "cause"),
    [
        (DAYS | {"calendar": "noleap"}, np.datetime64("2020-02-29"), "has no 2020-02-29"),
        (DAYS | {"calendar": "360_day"}, np.datetime64("2020-01-31"), "has no 2020-01-31"),
        (DAYS | {"calendar": "noleap"}, np.datetime64("2020-01-01T12"), "cannot express"),
        (DAYS | {"calendar": "noleap"}, cftime.Datetime360Day(2020, 1, 1), "360_day calendar"),
        (DAYS | {"calendar": "noleap"}, np.timedelta64(1, "D"), "timedelta64"),
        (DAYS | {"calendar": "noleap"}, np.datetime64("NaT", "s"), "no _FillValue"),
        (DAYS | {"calendar": "lunar"}, np.datetime64("2020-01-01"), "lunar"),
        (DAYS, cftime.DatetimeNoLeap(2020, 1, 1), "noleap calendar"),
        (DAYS, np.timedelta64(1, "D"), "timedelta64"),
        (DAYS, 5, "undecoded"),
        ({"units": "months since 2000-01-01"}, np.datetime64("2020-01-01"), "not understood"),
        ({}, cftime.DatetimeNoLeap(2020, 1, 1), "units of time"),
    ],
)
def test_a_time_that_the_axis_cannot_hold_is_refused(tmp_path, attrs, value, cause):
    axis = nd.save(tmp_path, [0], attrs=attrs)
    before = files(tmp_path)
    with pytest.raises((ValueError, TypeError), match=cause):
        axis.append(value)
    assert files(tmp_path) == before


def test_counts_from_another_axis_are_written_as_their_dates():
    def axis(numbers, units, calendar="noleap"):
        return nd.save(None, numbers, attrs={"units": units, "calendar": calendar})

    early = axis([0], "days since 2000-01-01")
    early.append(axis([0.0, 24], "hours since 2001-01-01"))
    early.append(axis([367], "days since 2000-01-01"))
    with pytest.raises(ValueError, match="360_day"):
        early.append(axis([368], "days since 2000-01-01", "360_day"))
    assert early.tolist() == [0, 365, 366, 367]


def test_cftime_dates_go_into_datetime64():
    axis = nd.save(None, dates("2020-01-01"))
    axis.append(cftime.DatetimeGregorian(2020, 1, 2, 3))
    same(axis, dates("2020-01-01", "2020-01-02T03"))


@pytest.mark.parametrize("dtype", ["f2", "f4", ">f8", "c8", "M8[s]", "m8[D]"])
def test_cells_that_were_never_written_are_missing(tmp_path, dtype):
    saved = nd.save(tmp_path, np.array([4, 0, 6]).astype(dtype), chunks=1)
    saved.resize(5)
    (tmp_path / "c" / "0").unlink()
    assert np.isnan(np.asarray(saved)).tolist() == [True, False, False, True, True]


def test_fill_values(tmp_path):
    def added(x, **keywords):
        saved = nd.save(None, x, **keywords)
        saved.resize(2)
        return saved[1].item()

    assert added([1.5], fill_value=-1) == -1
    assert (added([1]), added([1], fill_value=7), added([1.0], storage_dtype="i1")) == (0, 7, 0)
    assert added(nd.create(None, 1, "f4", fill_value=3)) == 3
    assert np.isnan(added(nd.save(tmp_path / "a.npy", [1.5])))
    assert np.isnan(added(nd.lazy([1.5]) + 1, storage_dtype="f4"))


def test_save_returns_what_open_gives(path):
    saved = nd.save(path, np.uint16([0, 5, 7]), attrs={"_FillValue": 0})
    assert nd.nanmedian(saved) == nd.nanmedian(nd.open(path)) == 6


def test_attributes_survive_edits(path):
    attrs = {"big": 2**100 + 1, "low": [-(2**63) - 1, 2**64], "text": '"\0NaN" 1' + "0" * 30}
    group = nd.create_group(path, attrs=attrs)
    nd.save(path / "a", [1], attrs=attrs).append([2])
    assert group.attrs == nd.open(path / "a").attrs == attrs
    if path.is_dir():
        assert dict(zarr.open_consolidated(path)["a"].attrs) == attrs


def listed(path):
    document = json.loads((path / "zarr.json").read_text())
    return list(document["consolidated_metadata"]["metadata"])


@pytest.mark.parametrize(
    "commit",
    [
        lambda group: group["a/x"].append([2]),
        lambda group: group["a/x"].__setitem__(0, 5),
        lambda group: group.attrs.update(title="t"),
    ],
)
def test_consolidated_metadata_lists_what_exists_in_order(tmp_path, commit):
    group = nd.create_group(tmp_path)
    for name in "a/x", "b/y", "a/z":
        nd.save(tmp_path / name, [1])
    assert listed(tmp_path) == ["a", "a/x", "a/z", "b", "b/y"]
    assert sorted(zarr.open_consolidated(tmp_path)["a"]) == ["x", "z"]
    (tmp_path / "b").rename(tmp_path / "c")
    shutil.rmtree(tmp_path / "a" / "z")
    commit(group)
    assert listed(tmp_path) == ["a", "a/x", "c", "c/y"]


@pytest.mark.parametrize("name", ["o.nc3", "o.GRIB", "o.npz", "o.png/", "o.hdf/tas"])
def test_the_name_of_another_format_is_refused(tmp_path, name):
    for x in [1.0], xr.Dataset({"v": ("x", [1.0])}):
        with pytest.raises(ValueError, match="not written"):
            nd.save(f"{tmp_path}/{name}", x)
    assert not files(tmp_path)


def test_a_store_or_member_may_have_any_name(tmp_path):
    nd.create_group(tmp_path / "a")
    (tmp_path / "a").rename(tmp_path / "a.nc")
    nd.save(tmp_path / "a.nc" / "model.fit", [1]).append([2])
    assert nd.open(tmp_path / "a.nc")["model.fit"].tolist() == [1, 2]


@pytest.mark.parametrize("name", ["a.zarr", "a.zip", "a.npy"])
def test_paths_mean_what_they_do_in_xarray(tmp_path, monkeypatch, name):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    nd.save(f"~/{name}/", [1])
    assert [entry.name for entry in tmp_path.iterdir()] == [name]
    url = f"file://{tmp_path}/{name}"
    for path in url, Path(url), f"file://localhost{tmp_path}/{name}", f"{name}/", Path("~", name):
        assert nd.open(path).tolist() == [1]
    nd.save(url, [2], mode="w")
    assert nd.open(name).tolist() == [2]
    nd.remove(f"~/{name}")
    assert not files(tmp_path)


ORIGINS = [
    *["2005-1-1 0:0:0 0", "2005-1-1 00:00:00.0 0:00", "2005-1-1 12", "2005-01-01_06:00:00"],
    *["19700101", "19700101T063000", "19700101 06:30", "197001010630", "1900", "1900-02"],
    *["01-JAN-1900", "15-Oct-1900 12:30:00", "01JAN1900", "January 2, 1900", "1900-Sep-02"],
    *["1900/01/02", "1900.01.02", "1/1/1900", "25/12/1900", "12/25/1900", "1900-01-01 06:00 PM"],
    *["1900-01-01 00:00:00+0530", "1900-01-01 -6:00", "1900-1-1T12Z", "1900-01-01 (UTC)"],
]


@pytest.mark.parametrize(
    ("origin", "number"),
    [(origin, 1) for origin in ORIGINS]
    + [("-4713-01-01 12:00:00", 2451545), ("-0001-03-01", 730000), ("-100-1-1", 760000)],
)
@pytest.mark.parametrize("calendar", ["standard", "proleptic_gregorian"])
@pytest.mark.filterwarnings("ignore:Parsing dates")
def test_origins_are_read_as_xarray_reads_them(origin, number, calendar):
    attrs = {"units": f"days since {origin}", "calendar": calendar}
    expected = xr.decode_cf(xr.Dataset({"t": ("x", [number], attrs)})).t.values
    same(nd.save(None, [number], attrs=attrs), expected)


@pytest.mark.parametrize("origin", ["01/02/1900", "0000-01-01", "1582-10-10", "launch", "2000-13"])
def test_an_origin_that_is_no_one_date_leaves_numbers(origin):
    same(nd.save(None, [1], attrs={"units": f"days since {origin}"}), np.array([1]))


@pytest.mark.parametrize(
    "spell", [lambda text: text + "\0", lambda text: text.replace(" ", "\xa0 ")]
)
def test_text_attributes_as_c_programs_and_people_leave_them(spell):
    attrs = {"units": "days since 2000-01-01 06:00", "calendar": "standard", "scale_factor": " 2"}
    saved = nd.save(None, [1], attrs={name: spell(text) for name, text in attrs.items()})
    same(saved, dates("2000-01-03T06"))


def test_counts_that_were_stored_to_be_seen_as_numbers_stay_numbers(tmp_path):
    seen = {"dtype": "<f8", "stored_as": "float32"}
    attrs = {"units": "days since 01-JAN-1900", "_nthdim": seen}
    zarr.create_array(tmp_path, data=np.float32([1.5]), attributes=attrs)
    same(nd.open(tmp_path), np.array([1.5]))


def foreign(path, **attributes):
    """A group that zarr-python wrote, with the variables `odd` and `good`."""
    group = zarr.open_group(path)
    for name, attrs in [("odd", attributes), ("good", {})]:
        data = np.int16([2, -999, 4])
        group.create_array(name, data=data, dimension_names=["x"], attributes=attrs)
    return path


@pytest.mark.parametrize(
    ("attrs", "expected"),
    [
        ({"scale_factor": "0.5"}, [1, -499.5, 2]),
        ({"scale_factor": ["5.d-1"], "add_offset": " 1f "}, [2, -498.5, 3]),
        ({"missing_value": "-999."}, [2, NAN, 4]),
        ({"missing_value": "-999, 4"}, [2, NAN, NAN]),
        ({"_FillValue": "-9.99E+02"}, [2, NAN, 4]),
        ({"missing_value": "N/A"}, [2, -999, 4]),
        ({"missing_value": "", "_FillValue": "NaN", "add_offset": None}, [2, -999, 4]),
    ],
    ids=str,
)
@pytest.mark.filterwarnings("ignore::xarray.SerializationWarning")
def test_numbers_in_text_count(tmp_path, attrs, expected):
    source = foreign(tmp_path / "a.zarr", **attrs)
    dataset = xr.open_dataset(source, engine="nthdim")
    nd.save(tmp_path / "b.zarr", dataset)
    for values in nd.open(source / "odd"), dataset.odd, xr.open_zarr(tmp_path / "b.zarr").odd:
        np.testing.assert_array_equal(np.asarray(values), expected)


@pytest.mark.parametrize(
    "attrs", [{"scale_factor": "N/A"}, {"add_offset": "0,5"}, {"missing_value": "-999,0"}], ids=str
)
def test_one_odd_variable_never_hides_the_others(tmp_path, attrs, capfd):
    source, (name,) = foreign(tmp_path / "a.zarr", **attrs), attrs
    with pytest.raises(ValueError, match=f"odd: {name} cannot be"):
        nd.open(source / "odd")
    with pytest.warns(xr.SerializationWarning, match=f"'odd' is left out.*{name}"):
        assert list(xr.open_datatree(source, engine="nthdim")) == ["good"]
    assert xr.open_dataset(source, engine="nthdim", mask_and_scale=False).odd.attrs == attrs
    assert nd._native._run_command(["nthdim", "info", str(source)]) == 0
    assert "good" in capfd.readouterr().out
    assert nd._native._run_command(["nthdim", "convert", str(source), f"{tmp_path}/b.zarr"]) == 0
    assert nd.open(tmp_path / "b.zarr" / "odd", decode=False).attrs == attrs
