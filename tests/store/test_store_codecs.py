"""Codecs and spellings of Zarr that nthdim reads but does not write."""

import json
import lzma
import shutil

import netCDF4
import nthdim as nd
import numcodecs
import numpy as np
import pytest
import zarr
from store_helpers import counting, files, same
from zarr.codecs import numcodecs as v3

pytestmark = pytest.mark.filterwarnings("ignore")
BYTES = {"name": "bytes", "configuration": {"endian": "little"}}


def change_metadata(path, change):
    document = json.loads(path.read_text())
    change(document)
    path.write_text(json.dumps(document))


def one_chunk(path, dtype, shape, codecs, chunk):
    """Opens a Zarr v3 array with these codecs, whose only chunk has these bytes."""
    zarr.create_array(
        path,
        shape=shape,
        chunks=shape,
        dtype=dtype,
        chunk_key_encoding={"name": "v2"},
        overwrite=True,
    )
    change_metadata(path / "zarr.json", lambda document: document.update(codecs=codecs))
    (path / ".".join("0" * len(shape))).write_bytes(bytes(chunk))
    return nd.open(path, "r+")


def codec(name, **settings):
    return {"name": name, "configuration": settings}


def check_read_only(path, name):
    before, stored = files(path), nd.open(path, "r+")
    for edit in lambda: stored.__setitem__(0, 1), lambda: stored.delete(0, 1):
        with pytest.raises(ValueError, match=f'codec "{name}" is only read'):
            edit()
    assert files(path) == before


def quoted(value):
    """The settings of codecs with their numbers as text."""
    if isinstance(value, list):
        return [quoted(item) for item in value]
    return value and {name: str(setting) for name, setting in value.items()}


@pytest.mark.parametrize("as_text", [False, True])
@pytest.mark.parametrize("mode", ["zarr", "nczarr"])
def test_what_netcdf_c_writes(tmp_path, mode, as_text):
    variables = {
        **{dtype: (dtype, {"zlib": True}) for dtype in ["f4", "f8", "i2", "u1", "i8"]},
        "checked": ("f4", {"zlib": True, "fletcher32": True}),
        "unshuffled": ("f4", {"zlib": True, "shuffle": False}),
    }
    values, path = counting(7, 30) / 2, tmp_path / "a.zarr"
    with netCDF4.Dataset(f"file://{path}#mode={mode},file", "w") as dataset:
        dims = [dataset.createDimension(*dim) for dim in [("y", 7), ("x", 30)]]
        for name, (dtype, filters) in variables.items():
            dataset.createVariable(name, dtype, dims, chunksizes=(4, 20), **filters)[:] = (
                values.astype(dtype)
            )
        dataset.createVariable("scalar", "f4")[...] = 2.5

    def quote(document):
        document.update({name: quoted(document[name]) for name in ["filters", "compressor"]})
        document["fill_value"] = str(document["fill_value"])

    for name, (dtype, _) in variables.items():
        if as_text:
            change_metadata(path / name / ".zarray", quote)
        same(nd.open(path / name, decode=False), values.astype(dtype))
    assert nd.open(path / "scalar").item() == 2.5


@pytest.mark.parametrize("shape", [(5, 7), (3, 4, 5)])
@pytest.mark.parametrize("separator", "./")
def test_v2_keys_whose_separator_is_not_recorded(tmp_path, shape, separator):
    path, values = tmp_path / "a", counting(*shape)
    values[:2] = 0
    keys = {"name": "v2", "separator": separator}
    zarr.create_array(
        path, data=values, chunks=(2,) * len(shape), zarr_format=2, chunk_key_encoding=keys
    )
    change_metadata(path / ".zarray", lambda document: document.pop("dimension_separator"))
    for home in path, shutil.make_archive(tmp_path / "a", "zip", path):
        same(nd.open(home), values)
        same(nd.open(home)[[2, 0], 1], values[[2, 0], 1])
        assert nd.open(home).sum().item() == values.sum()
    # Replacing it must remove the old chunks.
    same(nd.save(path, np.zeros(shape), mode="w"), np.zeros(shape))
    assert not [name for name, content in files(path).items() if content and name[0].isdigit()]


DELTA = {"id": lzma.FILTER_DELTA, "dist": 4}


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize(
    "settings",
    [
        {"preset": 0},
        {"check": lzma.CHECK_SHA256, "preset": 1},
        {"format": lzma.FORMAT_ALONE, "preset": 0},
        {"format": lzma.FORMAT_RAW, "filters": [DELTA, {"id": lzma.FILTER_LZMA2, "preset": 1}]},
        {"format": lzma.FORMAT_RAW, "filters": [{"id": lzma.FILTER_LZMA1, "preset": 1, "lp": 1}]},
    ],
)
def test_lzma(tmp_path, version, settings):
    values = counting(50, 300, dtype="f4") % 77
    compressor = (numcodecs if version == 2 else v3).LZMA(**settings)
    zarr.create_array(
        tmp_path, data=values, chunks=(30, 200), zarr_format=version, compressors=compressor
    )
    same(nd.open(tmp_path), values)
    if version == 3:
        check_read_only(tmp_path, "lzma")
        truncation_is_noticed(tmp_path)


def truncation_is_noticed(path):
    chunk = path / "c/0/0"
    chunk.write_bytes(chunk.read_bytes()[: chunk.stat().st_size // 2])
    with pytest.raises(OSError, match="chunk c/0/0: it is damaged"):
        np.asarray(nd.open(path))


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize("dtype", ["u2", "i2", "u4", "i4", "u8", "i8", "f2", "f4", "f8"])
def test_pcodec(tmp_path, version, dtype):
    values = (np.random.default_rng(0).random((50, 300)) * 1000).astype(dtype)
    if version == 2:
        layout = {"compressors": numcodecs.PCodec(equal_pages_up_to=1000)}
    else:
        layout = {"serializer": v3.PCodec()}
    zarr.create_array(tmp_path, data=values, chunks=(30, 300), zarr_format=version, **layout)
    same(nd.open(tmp_path), values)
    if version == 3:
        check_read_only(tmp_path, "pcodec")
        truncation_is_noticed(tmp_path)


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize("chunks", [(8, 8), (3, 7)])
def test_the_packbits_of_numcodecs(tmp_path, version, chunks):
    values = np.random.default_rng(0).random((10, 20)) < 0.4
    packbits = (numcodecs if version == 2 else v3).PackBits()
    zarr.create_array(
        tmp_path,
        data=values,
        chunks=chunks,
        zarr_format=version,
        filters=packbits,
        compressors=None,
    )
    same(nd.open(tmp_path), values)
    if version == 3:
        check_read_only(tmp_path, "packbits")
        truncation_is_noticed(tmp_path)


@pytest.mark.parametrize(
    ("values", "settings", "chunk"),
    [
        (np.array([1, 0, 0, 1, 1, 0, 0, 0, 0, 1], "?"), {}, [0b00011001, 0b10]),
        (np.array([1, 1, 0], "?"), {"padding_encoding": "first_byte"}, [5, 0b011]),
        (np.array([1, 1, 0], "?"), {"padding_encoding": "last_byte"}, [0b011, 5]),
        (np.array([0xABC, 0x123], "u2"), {"last_bit": 11}, [0xBC, 0x3A, 0x12]),
        (np.array([-4, 14, -16], "i4"), {"first_bit": 1, "last_bit": 4}, [0x7E, 0x08]),
        (np.array([1 - 2j], "c8"), {"first_bit": 16}, [0x80, 0x3F, 0x00, 0xC0]),
        (np.array([-2], "i8"), {}, [0xFE] + [0xFF] * 7),
    ],
)
def test_the_packbits_of_zarr_v3(tmp_path, values, settings, chunk):
    same(
        one_chunk(tmp_path, values.dtype, values.shape, [codec("packbits", **settings)], chunk),
        values,
    )
    check_read_only(tmp_path, "packbits")


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", "i2", "u8"])
def test_scale_offset(tmp_path, dtype):
    stored = (counting(40) * 3).astype(dtype)
    if stored.dtype.kind == "f":
        scale, expected = 0.7, stored / stored.dtype.type(0.7) + 5
    else:
        scale, expected = 3, stored // 3 + 5
    codecs = [codec("scale_offset", scale=scale, offset=5), BYTES]
    same(one_chunk(tmp_path, dtype, (40,), codecs, stored), expected)
    check_read_only(tmp_path, "scale_offset")
    same(one_chunk(tmp_path, dtype, (40,), [{"name": "scale_offset"}, BYTES], stored), stored)


def test_scale_offset_refuses_what_is_no_integer(tmp_path):
    for settings in {"scale": 2}, {"offset": 125}:
        with pytest.raises(OSError, match="is no int8"):
            one_chunk(
                tmp_path, "i1", (1,), [codec("scale_offset", **settings), BYTES], [3]
            ).tolist()


def test_floats_that_are_scaled_cast_and_transposed(tmp_path):
    stored = np.array([[0, 1, 2], [3, 4, 300]], ">u2")
    codecs = [
        codec("scale_offset", scale=0.1, offset=-10),
        codec(
            "cast_value",
            data_type="uint16",
            scalar_map={"encode": [["NaN", 0]], "decode": [[0, "NaN"]]},
        ),
        codec("transpose", order=[1, 0]),
        codec("bytes", endian="big"),
    ]
    expected = np.where(stored == 0, np.nan, stored / 0.1 - 10).T
    same(one_chunk(tmp_path, "f8", (3, 2), codecs, stored), expected)


HALVES = np.array([-2.5, -0.4, 0.5, 1.5, 2.6])
# Between float32 numbers: a tie whose even neighbour is below, the same negated, and just past it.
TIES = np.array([2**24 + 1, -(2**24) - 1, 2**60 + 2**36 + 1])


@pytest.mark.parametrize(
    ("stored", "dtype", "settings", "expected"),
    [
        (HALVES, "i2", {}, [-2, 0, 0, 2, 3]),
        (HALVES, "i2", {"rounding": "nearest-away"}, [-3, 0, 1, 2, 3]),
        (HALVES, "i2", {"rounding": "towards-zero"}, [-2, 0, 0, 1, 2]),
        (HALVES, "i2", {"rounding": "towards-positive"}, [-2, 0, 1, 2, 3]),
        (HALVES, "i2", {"rounding": "towards-negative"}, [-3, -1, 0, 1, 2]),
        (TIES, "f4", {}, [2**24, -(2**24), 2**60 + 2**37]),
        (TIES, "f4", {"rounding": "nearest-away"}, [2**24 + 2, -(2**24) - 2, 2**60 + 2**37]),
        (TIES, "f4", {"rounding": "towards-negative"}, [2**24, -(2**24) - 2, 2**60]),
        (np.array([0.1, -1e-60, np.inf]), "f4", {}, [0.1, 0, np.inf]),
        (np.array([1e9, -1e9]), "f2", {"out_of_range": "clamp"}, [np.inf, -np.inf]),
        (np.array([-1, 300], "i2"), "u1", {"out_of_range": "clamp"}, [0, 255]),
        (np.array([-1, 300], "i2"), "u1", {"out_of_range": "wrap"}, [255, 44]),
        (np.array([-1, 7], "i1"), "i8", {}, [-1, 7]),
        (np.array([np.nan, 7]), "i4", {"scalar_map": {"decode": [["NaN", -9]]}}, [-9, 7]),
        (np.array([-1], "i1"), "u4", {}, None),
        (np.array([np.nan]), "i4", {"out_of_range": "clamp"}, None),
        (np.array([1e300]), "f4", {}, None),
        (np.array([1e300]), "f4", {"rounding": "towards-zero"}, None),
    ],
)
def test_cast_value(tmp_path, stored, dtype, settings, expected):
    codecs = [codec("cast_value", data_type=stored.dtype.name, **settings), BYTES]
    array = one_chunk(tmp_path, dtype, stored.shape, codecs, stored)
    if expected is None:
        with pytest.raises(ValueError, match="does not fit"):
            array.tolist()
    else:
        same(array, np.array(expected, dtype))
        check_read_only(tmp_path, "cast_value")
