"""Reading NetCDF and HDF5."""

import pickle

import h5py
import hdf5plugin
import netCDF4
import nthdim as nd
import numpy as np
import pytest
import xarray as xr
from format_helpers import month, noise, reads_as
from servers import Web
from store_helpers import same

pytestmark = pytest.mark.filterwarnings("ignore")
# h5py would otherwise use the plugins of netCDF4, which belong to another copy of the library.
hdf5plugin.register(force=True)

FORMATS = ["NETCDF3_CLASSIC", "NETCDF3_64BIT", "NETCDF3_64BIT_DATA"]
FORMATS += ["NETCDF4_CLASSIC", "NETCDF4"]


@pytest.mark.parametrize("unlimited", [[], ["time"]])
@pytest.mark.parametrize("format", FORMATS)
def test_datasets_read_as_xarray_reads_them(tmp_path, format, unlimited):
    days = month(1)
    days["packed"] = days.tas - 280
    days["double"] = days.tas - 280
    days["odd"] = ("time", np.arange(28, dtype="i1"), {"list": [1.5, 2], "note": "", "é": "ü"})
    days["name"] = ("lat", np.array(["a", "bc", "", "def", "g"]))
    days["spelled"] = ("time", np.array([b"ab", b"c"] * 14))
    codes = {"dtype": "i2", "_FillValue": -32768}
    single = {"scale_factor": np.float32(0.01), "add_offset": np.float32(0.3)}
    encoding = {"packed": codes | single, "double": codes | {"scale_factor": 0.01}}
    path = tmp_path / "a.nc"
    days.to_netcdf(path, "w", format, engine="netcdf4", unlimited_dims=unlimited, encoding=encoding)
    expected = xr.load_dataset(path)
    ours = xr.open_dataset(path, engine="nthdim")
    assert isinstance(ours.tas.data, nd.Array) and isinstance(ours.packed.data, nd.Array)
    xr.testing.assert_identical(ours.load(), expected)
    raw = [xr.load_dataset(path, engine=e, mask_and_scale=False) for e in ("nthdim", "netcdf4")]
    xr.testing.assert_identical(*raw)
    group = nd.open(path)
    assert sorted(group) == sorted(expected.variables)
    for name in "tas", "packed", "double", "odd", "time", "time_bnds", "height":
        reads_as(group[name], expected[name].values)
    assert nd.open(path / "tas").dims == ("time", "lat", "lon")
    assert nd.open(path / "packed", decode=False).dtype == np.int16
    reads_as(pickle.loads(pickle.dumps(group["tas"][3:])), expected.tas[3:])


def test_a_lone_record_variable_is_not_padded(tmp_path):
    values = noise((7, 3), "i1")
    with netCDF4.Dataset(tmp_path / "a.nc", "w", format="NETCDF3_CLASSIC") as file:
        file.createDimension("t", None)
        file.createDimension("x", 3)
        file.createVariable("v", "i1", ("t", "x"))[:] = values
        file.long = "x" * 50_000
    reads_as(nd.open(tmp_path / "a.nc/v"), values)


def test_dimensions_of_netcdf4(tmp_path):
    path = tmp_path / "a.nc"
    with netCDF4.Dataset(path, "w") as file:
        for name, length in {"t": None, "x": 3, "y": 2, "z": 4}.items():
            file.createDimension(name, length)
        file.createVariable("long", "f4", ("x", "t"))[:] = noise((3, 5))
        file.createVariable("short", "f4", ("t",), fill_value=-1)[:2] = [1, 2]
        file.createVariable("y", "i4", ("x",))[:] = [1, 2, 3]
        file.createVariable("z", "i4", ("z", "x"))[:] = noise((4, 3), "i4")
        file.createVariable("unwritten", "i2", ("x",), fill_value=7)
        inner = file.createGroup("ocean").createGroup("deep")
        inner.createDimension("level", 2)
        inner.createVariable("salt", "f8", ("level", "x"))[:] = noise((2, 3))
        for number in range(30):
            inner.createVariable(f"v{number}", "u1", ("x",))[:] = number
            inner.setncattr(f"a{number}", number)
    root = nd.open(path)
    assert list(root) == ["long", "ocean", "short", "unwritten", "y", "z"]
    same(root["short"], np.array([1, 2, np.nan, np.nan, np.nan], "f4"))
    assert (root["y"].dims, root["z"].dims) == (("x",), ("z", "x"))
    assert root["ocean/deep/salt"].dims == ("level", "x")
    dropped = {"drop_variables": ["y", "z"]}
    ours = xr.open_datatree(path, engine="nthdim", **dropped)
    with xr.open_datatree(path, **dropped) as theirs:
        xr.testing.assert_identical(ours.load(), theirs.load())


@pytest.mark.parametrize("dtype", ["?", "i1", ">u2", "i4", ">i8", "f2", ">f4", "f8", "c8", ">c16"])
def test_dtypes_and_layouts(tmp_path, dtype):
    values = noise((9, 70, 130), dtype)
    compact = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    compact.set_layout(h5py.h5d.COMPACT)
    with h5py.File(tmp_path / "a.h5", "w", userblock_size=1024) as file:
        file["contiguous"] = values
        file["scalar"] = values[0, 0, 0]
        file["empty"] = values[:0]
        file.create_dataset("compact", data=values[0, :9, :9], dcpl=compact)
        file.create_dataset("chunked", data=values, chunks=(2, 30, 64))
        file.create_dataset("zipped", data=values, chunks=(2, 30, 64), shuffle=True, compression=1)
    with h5py.File(tmp_path / "a.h5") as file:
        for name, array in nd.open(tmp_path / "a.h5").items():
            reads_as(array, file[name][()])


@pytest.mark.parametrize("compression", [None, "gzip"])
@pytest.mark.parametrize("libver", ["earliest", "latest"])
def test_every_index_of_chunks(tmp_path, libver, compression):
    values = noise((41, 53), "i2")
    early = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    early.set_alloc_time(h5py.h5d.ALLOC_TIME_EARLY)
    layouts = [{"chunks": (41, 53)}, {"dcpl": early}, {"dcpl": early, "maxshape": (50, 70)}]
    layouts += [{"chunks": (1, 1)}, {"chunks": (1, 1), "maxshape": (None, 53)}]
    for most in (41, 53), (90, 90), (None, 53), (41, None), (60, None), (None, 70), (None, None):
        layouts.append({"maxshape": most})
    with h5py.File(tmp_path / "a.h5", "w", libver=libver) as file:
        for number, layout in enumerate(layouts):
            layout = {"chunks": (4, 5), "compression": compression, "fillvalue": 3} | layout
            file.create_dataset(f"full{number}", data=values, **layout)
            file.create_dataset(f"sparse{number}", (41, 53), "i2", **layout)[9:20, 30:] = 1
            file.create_dataset(f"unwritten{number}", (41, 53), "i2", **layout)
            file.create_dataset(f"shrunk{number}", data=values, **layout).resize((30, 21))
    with h5py.File(tmp_path / "a.h5") as file:
        for name, array in nd.open(tmp_path / "a.h5").items():
            np.testing.assert_array_equal(array, file[name][...], name)


FILTERS = {
    "lzf": {"compression": "lzf", "shuffle": True},
    "szip": {"compression": "szip"},
    "fletcher32": {"compression": "gzip", "fletcher32": True, "shuffle": True},
    "scaleoffset": {"scaleoffset": 0},
    "zstd": hdf5plugin.Zstd(),
    "bzip2": hdf5plugin.BZip2(),
    "lz4": hdf5plugin.LZ4(nbytes=1000),
    "blosc": hdf5plugin.Blosc(),
}


@pytest.mark.parametrize("name", FILTERS)
def test_filters(tmp_path, name):
    # A filter skips the chunks of noise that it cannot shrink.
    values = np.concatenate([noise((20, 100), "i4"), np.arange(3000, dtype="i4").reshape(30, 100)])
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("v", data=values, chunks=(10, 64), **FILTERS[name])
    reads_as(nd.open(tmp_path / "a.h5/v"), values)
    assert name in str(nd.open(tmp_path / "a.h5/v").info)


@pytest.mark.parametrize("libver", ["earliest", "latest"])
def test_what_is_refused_is_named_and_hides_nothing(tmp_path, libver):
    with h5py.File(tmp_path / "other.h5", "w") as file:
        file["v"] = [1, 2]
    (tmp_path / "raw").write_bytes(bytes(16))
    with h5py.File(tmp_path / "a.h5", "w", libver=libver) as file:
        file["good"] = [1, 2]
        file["good"].dims[0].label = "x"
        file["soft"] = h5py.SoftLink("/good")
        file["type"] = np.dtype("i2")
        file["records"] = np.zeros(2, [("a", "i4"), ("b", "f8")])
        file.create_dataset("ragged", (2,), h5py.vlen_dtype("i4"))
        file.create_dataset("bits", data=np.arange(64), **hdf5plugin.Bitshuffle())
        file.create_dataset("outside", (2,), "i8", external=[(str(tmp_path / "raw"), 0, 16)])
        file["linked"] = h5py.ExternalLink("other.h5", "v")
        layout = h5py.VirtualLayout((2,), "i8")
        layout[:] = h5py.VirtualSource(tmp_path / "other.h5", "v", (2,))
        file.create_virtual_dataset("virtual", layout)
    causes = {"records": "compound", "ragged": "variable length", "bits": "bitshuffle"}
    causes |= {"outside": "other files", "linked": "another file", "virtual": "virtual"}
    group = nd.open(tmp_path / "a.h5")
    assert set(group) == {"good", "soft", *causes}
    assert (group["soft"].tolist(), group["good"].dims) == ([1, 2], ("x",))
    for name, cause in causes.items():
        with pytest.raises(ValueError, match=rf"a.h5/{name}: .*{cause}.*nd.wrap"):
            group[name]
    assert set(xr.open_dataset(tmp_path / "a.h5", engine="nthdim")) == {"good", "soft"}


def test_they_are_read_only(tmp_path):
    month(0).to_netcdf(tmp_path / "a.nc")
    before = (tmp_path / "a.nc").read_bytes()
    for change in (
        lambda: nd.open(tmp_path / "a.nc", "r+"),
        lambda: nd.remove(tmp_path / "a.nc/tas"),
        lambda: nd.open(tmp_path / "a.nc/tas").__setitem__(0, 1),
        lambda: nd.save(tmp_path / "a.nc/new", [1], "w"),
    ):
        with pytest.raises((OSError, ValueError), match=r"read-only|written whole"):
            change()
    assert (tmp_path / "a.nc").read_bytes() == before


def test_a_rewritten_file_is_noticed(tmp_path):
    month(0).to_netcdf(tmp_path / "a.nc")
    tas = nd.open(tmp_path / "a.nc/tas")
    mean = tas.mean(axis=0)
    month(2).to_netcdf(tmp_path / "a.nc")
    with pytest.raises(ValueError, match=r"a.nc.*changed"):
        mean.compute()
    same(tas, month(2).tas.values)


@pytest.mark.parametrize("format", ["NETCDF3_CLASSIC", "NETCDF4"])
@pytest.mark.parametrize("name", ["a.nc", "no_extension"])
def test_at_a_url_only_what_is_wanted_is_fetched(tmp_path, name, format):
    days = month(0, (200, 300))
    encoding = {"tas": {"zlib": True, "chunksizes": (1, 200, 300)}} if format == "NETCDF4" else {}
    days.to_netcdf(tmp_path / name, format=format, encoding=encoding)
    with Web(tmp_path) as web:
        tas = nd.open(f"{web.url}/{name}")["tas"]
        same(tas[17], days.tas.values[17])
        assert len(web.requests) < 14
        reads_as(tas, days.tas.values)
        month(1, (200, 300)).to_netcdf(tmp_path / name, format=format, encoding=encoding)
        with pytest.raises(OSError, match="changed"):
            np.asarray(tas[3])
