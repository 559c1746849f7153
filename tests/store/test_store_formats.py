"""Reading what other programs wrote, and being read by them."""

import json
import math
import pickle
import shutil
import zipfile

import nthdim as nd
import numcodecs
import numpy as np
import pytest
import xarray as xr
import zarr
from store_helpers import counting, files, read_by_others, same, zarr_store
from zarr import codecs

pytestmark = pytest.mark.filterwarnings("ignore")

V2_CODECS = [
    {"compressors": None, "order": "F"},
    *(
        {"compressors": numcodecs.Blosc(name, shuffle=shuffle, blocksize=size)}
        for name in ["lz4", "lz4hc", "zstd", "zlib", "blosclz"]
        for shuffle, size in [(0, 0), (1, 1000), (2, 0)]
    ),
    *(
        {"compressors": getattr(numcodecs, name)()}
        for name in ["Zstd", "LZ4", "GZip", "Zlib", "BZ2", "CRC32", "Adler32", "Fletcher32"]
    ),
    {"filters": [numcodecs.Delta("f4"), numcodecs.Shuffle(4)]},
    {"filters": [numcodecs.FixedScaleOffset(5, 10, "f4", "i4")]},
    {"filters": [numcodecs.Quantize(1, "f4")]},
    {"filters": [numcodecs.AsType("f8", "f4")]},
]
V3_CODECS = [
    {},
    {"compressors": None, "serializer": codecs.BytesCodec(endian="big")},
    {"compressors": [codecs.ZstdCodec(checksum=True), codecs.Crc32cCodec()]},
    {"compressors": [codecs.Crc32cCodec(), codecs.GzipCodec()]},
    {"filters": codecs.TransposeCodec(order=(1, 2, 0)), "compressors": codecs.BloscCodec()},
    {"shards": {"shape": (16, 60, 40), "index_location": "start"}},
    {"chunk_key_encoding": {"name": "v2", "separator": "/"}},
    {"chunk_key_encoding": {"name": "default", "separator": "."}},
]


def agrees(stored, expected):
    same(stored, expected)
    for key in [
        np.s_[3:9, 4, ::-2],
        np.s_[1, 1, 1, ...],
        np.s_[-1, -1],
        np.s_[:, [2, 33], [49, 0]],
    ]:
        same(stored[key], expected[key])


def test_fixtures_read_as_zarr_python_reads_them(data):
    documents = [*data.glob("fixtures/**/zarr.json"), *data.glob("fixtures/**/.zarray")]
    places = [(document.parent, document.parent, "") for document in documents]
    for archive in data.glob("fixtures/**/*.zip"):
        names = [
            n for n in zipfile.ZipFile(archive).namelist() if n.endswith(("/zarr.json", "/.zarray"))
        ]
        places += [(archive / n.rsplit("/", 1)[0], archive, n.rsplit("/", 1)[0]) for n in names]
    compared = 0
    for path, root, inner in places:
        try:
            theirs = zarr.open(zarr_store(root), path=inner, mode="r")
            expected = None if isinstance(theirs, zarr.Group) else theirs[...]
        except ValueError:
            expected = np.array("unreadable")
        if expected is None:
            assert isinstance(nd.open(path), nd.Group)
        elif expected.dtype.kind in "biufc":
            same(nd.open(path, decode=False), expected)
            compared += 1
        else:
            with pytest.raises(TypeError, match=r"data type .* is not supported"):
                nd.open(path)
    assert compared > 100


@pytest.mark.parametrize(
    ("version", "layout"), [(2, each) for each in V2_CODECS] + [(3, each) for each in V3_CODECS]
)
def test_codecs(tmp_path, version, layout):
    values = counting(20, 70, 50, dtype="f4") % 1000
    theirs = zarr.create_array(
        tmp_path, shape=values.shape, dtype="f4", chunks=(8, 30, 40), zarr_format=version, **layout
    )
    theirs[:15] = values[:15]
    agrees(nd.open(tmp_path), theirs[...])
    if version == 3:
        stored, expected = nd.open(tmp_path, "r+"), theirs[...]
        stored[2:17, ::3] = expected[2:17, ::3] = -1
        stored.delete(1, 4, axis=1)
        read_by_others(tmp_path, np.delete(expected, [1, 2, 3], axis=1))


def test_nested_shards_are_read_but_not_written(tmp_path):
    inner = codecs.ShardingCodec(chunk_shape=(2, 5, 10))
    layout = {"shards": (8, 20, 40), "chunks": (4, 10, 20), "serializer": inner}
    zarr.create_array(tmp_path, data=counting(20, 70, 50), **layout)
    agrees(nd.open(tmp_path), counting(20, 70, 50))
    with pytest.raises(ValueError, match="only read"):
        nd.open(tmp_path, "r+")[0] = 1


def test_another_writer_is_never_served_from_the_cache(tmp_path):
    theirs = zarr.create_array(tmp_path, data=counting(100, 1000))
    ours = nd.open(tmp_path)
    for value in range(20):
        theirs[value, 5] = -value
        assert [ours[value, 5].item() for _ in range(3)] == [-value] * 3
    theirs.resize((3, 1000))
    assert ours.shape == (3, 1000)


@pytest.mark.parametrize("name", ["sst.zarr", "sst_packed_v2.zarr"])
def test_sst_reads_as_xarray_reads_it(data, tmp_path, name):
    theirs, ours = xr.open_zarr(data / name, consolidated=False), nd.open(data / name)
    assert set(ours) == set(theirs.variables)
    copy = nd.create_group(tmp_path / "copy.zarr")
    for variable, expected in theirs.variables.items():
        for array in ours[variable], nd.save(copy.path / variable, ours[variable]):
            same(array, expected.values)
            assert (array.dims, dict(array.attrs)) == (expected.dims, expected.attrs)
        same(nd.open(copy.path / variable, decode=False), zarr.open(data / name)[variable][...])
    xr.testing.assert_identical(xr.open_zarr(copy.path, consolidated=True), theirs)


def variables():
    floats = np.array([1.25, np.nan, -3.5, 100.0])
    times = np.array(["1999-12-31T12", "NaT", "2000-01-02", "2030-06-01T06"], "M8[ns]")
    packed = {"scale_factor": 0.25, "add_offset": 10.0, "_FillValue": -99}
    yield floats, {"dtype": "i2", **packed}
    yield floats, {"dtype": "i4", **packed}
    yield floats, {"dtype": "f4", **packed}
    yield floats.astype("f4"), {"_FillValue": 1e20}
    yield floats, {"missing_value": -9.0, "_FillValue": None}
    yield floats.round(), {"dtype": "i1", "_FillValue": -128}
    yield floats.round(), {"dtype": "i8", "_FillValue": -1}
    yield np.array([1, np.nan, 200, 3]), {"dtype": "i1", "_Unsigned": "true", "_FillValue": -1}
    yield np.array([True, False, False, True]), {}
    yield times, {}
    yield times, {"units": "hours since 1900-1-1", "dtype": "i4", "_FillValue": -1}
    yield times, {"units": "days since 2000-01-01 06:00:00", "dtype": "f8"}
    yield times - times[0], {}


@pytest.mark.parametrize(("values", "encoding"), list(variables()))
@pytest.mark.parametrize("version", [2, 3])
def test_xarray_encodings(tmp_path, values, encoding, version):
    source, copy = tmp_path / "source", nd.create_group(tmp_path / "copy")
    xr.Dataset({"v": ("x", values)}).to_zarr(source, zarr_format=version, encoding={"v": encoding})
    expected = xr.open_zarr(source).v.values
    same(nd.open(source / "v"), expected)
    stored = nd.save(copy.path / "v", nd.open(source / "v"))
    stored.append(expected[::-1])
    expected = np.concatenate([expected, expected[::-1]])
    if expected.dtype != bool:
        stored.resize(9)
        expected = np.append(expected, expected[1])
    same(stored, expected)
    same(xr.open_zarr(copy.path).v.values, expected)


@pytest.fixture
def packed(tmp_path):
    encoding = {"dtype": "i2", "scale_factor": 0.5, "add_offset": 100.0, "_FillValue": -7}
    dataset = xr.Dataset({"v": ("t", [100.0, 101.0])}, {"t": np.array([0, 1], "M8[D]")})
    dataset.to_zarr(tmp_path, encoding={"v": encoding})
    return nd.open(tmp_path, "r+")


def test_packed_writes_round_or_fail(packed):
    packed["v"][:] = [100.74, 99.24]
    for value, fault in [(96.5, "missing"), (1e6, "does not fit"), (np.inf, "does not fit")]:
        with pytest.raises(ValueError, match=fault):
            packed["v"][:] = [0, value]
    with pytest.raises(ValueError, match="encoding"):
        packed["v"].attrs["scale_factor"] = 2
    same(packed["v"], np.array([100.5, 99.0]))


def test_a_variable_and_its_time_axis_grow_together(packed):
    with packed.transaction():
        packed["v"].resize(3, start=[1])
        packed["t"].append(np.array([48], "M8[h]"))
    with pytest.raises(ValueError, match="cannot express"):
        packed["t"].append(np.array([73], "M8[h]"))
    dataset = xr.open_zarr(packed.path, consolidated=True)
    same(dataset.v.values, np.array([100, np.nan, 101]))
    same(dataset.t.values, np.array([0, 1, 2], "M8[D]").astype("M8[ns]"))


def test_a_loaded_result_carries_no_packing(packed, tmp_path_factory):
    path = tmp_path_factory.mktemp("result")
    nd.save(path, packed["v"].copy(), attrs=packed["v"].attrs)
    same(nd.open(path, decode=False), np.array([100.0, 101.0]))


@pytest.mark.parametrize(
    ("attrs", "number", "expected"),
    [
        ({"units": "hours since 1-1-1 00:00:0.0"}, 17067072.0, "1948-01-01"),
        ({"units": "days since 0001-01-01", "calendar": "proleptic_gregorian"}, 719162, "1970"),
        ({"units": "Seconds since 1970-01-01T00:00:00Z"}, 1.5, "1970-01-01T00:00:01.5"),
        ({"units": "minutes since 2000-01-01 00:00:00 -6:00"}, 1, "2000-01-01T06:01"),
        ({"units": "day since 2000-01-01 00:00 UTC"}, -1, "1999-12-31"),
        ({"units": "days since 2000-01-01", "calendar": "noleap"}, 5, None),
        ({"units": "months since 2000-01-01"}, 5, None),
    ],
)
def test_time_units(tmp_path, attrs, number, expected):
    for array in nd.save(tmp_path, [number], attrs=attrs), nd.open(tmp_path):
        same(array, np.array([expected], "M8[ns]") if expected else np.array([number]))
    same(nd.open(tmp_path, decode=False), np.array([number]))


def test_a_time_past_datetime64_is_an_error(tmp_path):
    nd.save(tmp_path, [200_000], attrs={"units": "days since 2000-01-01"})
    with pytest.raises(OverflowError, match="undecoded"):
        np.asarray(nd.open(tmp_path))


def test_time_bounds_take_the_units_of_their_coordinate(tmp_path):
    edges = np.array([[0, 1], [1, 2]], "M8[D]").astype("M8[ns]")
    dataset = xr.Dataset({"b": (("t", "n"), edges)}, {"t": ("t", edges[:, 0], {"bounds": "b"})})
    dataset.t.encoding["units"] = "hours since 1960-01-01"
    dataset.to_zarr(tmp_path)
    same(nd.open(tmp_path / "b"), edges)


def test_a_fill_value_alone_masks_nothing(tmp_path):
    for version in 2, 3:
        path = tmp_path / str(version)
        zarr.create_array(path, data=counting(3), fill_value=2, zarr_format=version)
        same(nd.open(path), counting(3))


def test_metadata_as_people_and_windows_write_it(tmp_path):
    zarr.create_array(tmp_path, data=counting(3, dtype="i2"), attributes={"missing_value": "2"})
    document = tmp_path / "zarr.json"
    document.write_text(document.read_text(), encoding="utf-8-sig", newline="\r\n")
    same(nd.open(tmp_path), np.array([1, np.nan, 3], "f4"))


def test_a_member_of_a_new_zip_makes_it_a_group(tmp_path):
    for name in "a", "deep/b":
        stored = nd.save(
            tmp_path / "g.zip" / name, counting(4, 6), chunks=(2, -1), blocks=[1, None]
        )
        assert (stored.chunk_shape, stored.block_shape) == ((2, 6), (1, 6))
    group = zarr.open_consolidated(zarr_store(tmp_path / "g.zip"), mode="r")
    same(group["deep/b"][...], counting(4, 6))


def test_v2_is_read_only(tmp_path):
    zarr.open_group(tmp_path, zarr_format=2).create_array("a", data=counting(3))
    before = files(tmp_path)
    for change in [
        lambda: nd.open(tmp_path / "a", "r+"),
        lambda: nd.save(tmp_path / "b", [1]),
        lambda: nd.remove(tmp_path / "a"),
    ]:
        with pytest.raises(PermissionError, match="v2 is read-only"):
            change()
    assert files(tmp_path) == before


def test_groups(path):
    group = nd.create_group(path, attrs={"title": "test"})
    nd.save(path / "x", [10, 20], dims=["x"])
    nd.save(path / "v", [1.5, 2.5], dims=["x"], attrs={"units": "K"})
    nd.save(path / "gone", [1], dims=["y"])
    nd.create(path / "deep" / "er" / "a", (2,), "i1", dims=["z"])
    nd.remove(path / "gone")
    group["v"].attrs["scale"] = np.float32(2)
    assert list(group) == ["deep", "v", "x"]
    assert ("deep/er/a" in group, "gone" in group, "../x" in group) == (True, False, False)
    with pytest.raises(KeyError):
        group["gone"]
    expected = xr.Dataset({"v": ("x", [1.5, 2.5], {"units": "K", "scale": 2})}, {"x": [10, 20]})
    for consolidated in True, False:
        dataset = xr.open_zarr(zarr_store(path), consolidated=consolidated)
        xr.testing.assert_identical(dataset, expected.assign_attrs(title="test"))
    assert zarr.open_group(zarr_store(path), mode="r")["deep"]["er"]["a"].shape == (2,)
    assert list(pickle.loads(pickle.dumps(group["deep"]))) == ["er"]


def test_attributes(home):
    attrs = {"text": 'NaN "é\\', "limit": -math.inf, "nested": {"list": [1, 0.1, None, 2**64 - 1]}}
    stored = nd.save(home, [1], attrs=attrs, dims=["x"])
    stored.attrs.update(more=np.arange(2), gone=True)
    del stored.attrs["gone"]
    assert stored.attrs == {**attrs, "more": [0, 1]}
    if home:
        assert dict(zarr.open_array(zarr_store(home), mode="r").attrs) == stored.attrs
    with pytest.raises(ValueError, match="nested deeper"):
        stored.attrs["deep"] = json.loads("[" * 110 + "]" * 110)
    stored.attrs = {"only": 1}
    assert (stored.attrs, stored.dims, stored.info["checksums"]) == ({"only": 1}, ("x",), True)


@pytest.mark.parametrize("inside", [True, False])
def test_zips_that_other_programs_made(tmp_path, inside):
    zarr.create_array(tmp_path / "a.zarr", data=counting(20, 70, 50), chunks=(8, 30, 40))
    folders = (tmp_path / "a.zarr", ".") if inside else (tmp_path, "a.zarr")
    archive = tmp_path / "named.anything"
    shutil.move(shutil.make_archive(tmp_path / "b", "zip", *folders), archive)
    agrees(nd.open(archive), counting(20, 70, 50))
    stored = nd.open(archive, "r+")
    stored[0] = 5
    with zipfile.ZipFile(archive, "a") as theirs:
        theirs.writestr("notes.txt", "kept")
    stored.delete(1, 20)
    same(nd.open(archive), np.full((1, 70, 50), 5, "i4"))
    assert zipfile.ZipFile(archive).read("notes.txt") == b"kept"


def test_a_single_file_is_compacted(tmp_path):
    path, rng = tmp_path / "one", np.random.default_rng(0)
    stored = nd.create(path, 400_000, "u1", chunks=100_000, single_file=True)
    for _ in range(30):
        stored[:] = model = rng.integers(0, 256, 400_000, "u1")
        assert path.stat().st_size < 850_000
    assert zipfile.ZipFile(path).testzip() is None
    assert list(tmp_path.iterdir()) == [path]
    read_by_others(path, model)


@pytest.mark.parametrize("dtype", ["?", ">i2", "f8", "c8", "M8[ms]"])
@pytest.mark.parametrize("order", "CF")
def test_npy(tmp_path, dtype, order):
    values = counting(20, 70, 50).astype(dtype, order=order)
    np.save(tmp_path / "theirs.npy", values)
    agrees(nd.open(tmp_path / "theirs.npy"), values)
    stored = nd.save(tmp_path / "ours.npy", nd.open(tmp_path / "theirs.npy"))
    same(np.load(tmp_path / "ours.npy"), values)
    stored[3] = values[3] = values[4]
    stored.append(values[:, :9], axis=1)
    same(np.load(tmp_path / "ours.npy"), np.concatenate([values, values[:, :9]], 1, dtype=dtype))


@pytest.mark.parametrize("shape", [(), (0, 3), (3, 100_001)])
def test_npy_shapes(tmp_path, shape):
    same(nd.save(tmp_path / "a.npy", counting(*shape)), counting(*shape))
    same(np.load(tmp_path / "a.npy"), counting(*shape))
    same(nd.create(tmp_path / "a.npy", shape, "f4", 2, mode="w"), np.full(shape, 2, "f4"))


def test_a_pickle_refers_to_the_store(path):
    stored = nd.save(path, [1, 2])
    pickle.loads(pickle.dumps(stored))[0] = 5
    assert stored.tolist() == [5, 2]
