"""Writing NetCDF, TIFF and FITS."""

import subprocess
import sys

import netCDF4
import nthdim as nd
import numpy as np
import pytest
import rasterio
import tifffile
import xarray as xr
from astropy.io import fits
from astropy.wcs import WCS
from format_helpers import month, noise, reads_as
from rasterio.transform import Affine
from store_helpers import files, same

pytestmark = pytest.mark.filterwarnings("ignore")

READERS = {
    "a.nc": lambda path: xr.load_dataarray(path).values,
    "a.tif": tifffile.imread,
    "a.fits": fits.getdata,
}


@pytest.fixture(autouse=True)
def in_a_fresh_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("dtype", ["u1", "i1", "i2", "u2", "i4", "u8", "f4", "f8"])
@pytest.mark.parametrize("name", READERS)
def test_arrays(name, dtype):
    for shape in (7,), (3, 700, 150), (2, 1, 3, 5, 4), (1, 1):
        values = noise(shape, dtype)
        same(nd.save(name, values, "w"), values)
        theirs = READERS[name](name)
        same(theirs.astype(theirs.dtype.newbyteorder("=")), values)


@pytest.mark.parametrize("calendar", ["standard", "360_day"])
def test_a_dataset_in_netcdf(calendar):
    days = month(0, (70, 90), calendar)
    days["packed"] = days.tas - 280
    days.packed.encoding = {"dtype": "i2", "scale_factor": 0.01, "_FillValue": -32768}
    days["is_hot"] = days.tas > 285
    days["lag"] = ("time", np.arange(days.time.size).astype("m8[h]").astype("m8[ns]"))
    days["name"] = ("bnds", ["début", ""])
    days["code"] = ("bnds", [b"ab", b"c"])
    days["none"] = ("nothing", np.zeros(0))
    days.attrs |= {"n": 3, "big": 2**40, "floats": [0.5, np.inf], "words": ["a", "b"], "é": "ü"}
    days.attrs |= {"empty": "", "history": "long " * 20_000}
    group = nd.save("ours.nc", days)
    days.to_netcdf("theirs.nc")
    expected = xr.load_dataset("theirs.nc")
    xr.testing.assert_identical(xr.load_dataset("ours.nc"), expected)
    xr.testing.assert_identical(xr.load_dataset("ours.nc", engine="nthdim"), expected)
    reads_as(group["packed"], expected.packed.values)
    with netCDF4.Dataset("ours.nc", "a") as file:
        assert file["tas"].filters()["zlib"] and file["tas"].filters()["shuffle"]
        assert file["tas"].chunking() == [1, 70, 90]
        assert file["packed"].dtype == file["packed"]._FillValue.dtype == np.int16
        file.createVariable("more", "f4", ("lat",))[:] = 1
    same(nd.open("ours.nc/more"), np.ones(70, "f4"))


def test_a_tree_in_netcdf():
    days = month(0).drop_vars(["time_bnds", "height"])
    del days.time.attrs["bounds"]
    tree = xr.DataTree.from_dict({"/": days, "a/b": days.tas.mean("lon").to_dataset()})
    nd.save("a.nc", tree)
    with xr.open_datatree("a.nc") as read:
        xr.testing.assert_identical(read.load(), tree)


def test_a_copy_keeps_its_name_and_packing():
    packing = {"dtype": "i2", "scale_factor": np.float32(0.01), "_FillValue": -1}
    month(0).to_netcdf("a.nc", encoding={"tas": packing})
    expected = xr.load_dataset("a.nc").tas.values
    for name in "b.nc", "b.zarr", "b.fits", "b.tif":
        copy = nd.save(name, nd.open("a.nc/tas"))
        assert copy.info["storage_dtype"] == "int16"
        np.testing.assert_allclose(copy, expected, rtol=1e-6)
    nd.save("c.nc", xr.open_dataset("a.nc", engine="nthdim"))
    xr.open_dataset("a.nc", engine="nthdim").to_netcdf("d.nc")
    for name in "b.nc", "c.nc", "d.nc":
        same(xr.load_dataset(name).tas, expected)
    np.testing.assert_array_equal(fits.getdata("b.fits"), expected)


def test_times_and_flags_alone():
    times = np.array(["2001-02-03T04", "NaT"], "M8[s]")
    nd.save("a.nc/when", times, dims=["x"])
    np.testing.assert_array_equal(xr.load_dataset("a.nc").when, times)
    same(nd.save("b.nc", [True, False]), np.array([True, False]))


def test_tiff_keeps_its_georeferencing():
    values = noise((2, 40, 60), "i2")
    grid = {"crs": "EPSG:32633", "transform": Affine(30, 0, 500_000, 0, -30, 4_000_000)}
    layout = {"width": 60, "height": 40, "count": 2, "dtype": "int16", "interleave": "band"}
    with rasterio.open("a.tif", "w", nodata=-9, **grid, **layout) as file:
        file.write(values)
        file.update_tags(sensor="a < b")
    scene = nd.open("a.tif")
    for key in np.s_[:, :, :], np.s_[:, 5:, 7:], np.s_[:, ::-1, 3::4]:
        nd.save("b.tif", scene[key], "w")
        with rasterio.open("a.tif") as old, rasterio.open("b.tif") as new:
            same(new.read(), values[key])
            assert (new.crs, new.nodata, new.tags()["sensor"]) == (old.crs, -9, "a < b")
            assert new.xy(2, 3) == old.xy(range(40)[key[1]][2], range(60)[key[2]][3])
    assert "ModelTiepoint" not in scene.T.attrs


@pytest.mark.parametrize("interleave", ["band", "pixel"])
def test_a_result_is_georeferenced_if_its_pixels_stay_in_place(interleave):
    grid = {"crs": "EPSG:32633", "transform": Affine(30, 0, 500_000, 0, -30, 4_000_000)}
    layout = {"width": 20, "height": 20, "count": 20, "dtype": "int16", "interleave": interleave}
    with rasterio.open("a.tif", "w", **grid, **layout) as file:
        file.write(noise((20, 20, 20), "i2"))
    scene = nd.open("a.tif")
    bands = scene if interleave == "band" else nd.moveaxis(scene, 2, 0)
    middle = nd.median(bands, axis=0)
    assert middle.tolist()
    in_place = [
        middle,
        np.ones((20, 20)) - middle,
        nd.median_filter(middle, 3),
        nd.quantile(bands, [0.1, 0.9], axis=0)[1],
        nd.stack([bands[0] / 2, bands[1]]),
        nd.sigma_clipped_stats(bands, axis=0)[2],
        (middle.T + 1).T,
        scene * 2,
    ]
    moved = [middle.T, middle[::-1], middle[1:], nd.roll(middle, 1, 0), nd.sort(middle)]
    for nth, result in enumerate([*in_place, *moved, bands.max(axis=1)]):
        nd.save("b.tif", result, "w")
        with rasterio.open("b.tif") as file:
            is_placed = (file.crs, file.transform) == (grid["crs"], grid["transform"])
            assert is_placed == (nth < len(in_place)), nth
            if result is in_place[-1]:
                same(file.read(), np.asarray(bands) * 2)


def test_a_result_has_the_header_of_its_first_frame():
    for number in range(3):
        cards = {"OBJECT": f"M {number}", "CRPIX1": 5.0, "BUNIT": "adu"}
        fits.writeto(f"frame{number}.fits", noise((20, 30), "u2"), fits.Header(cards))
    spread = nd.var(nd.open_many("frame*.fits"), axis=0)
    nd.save("spread.fits", spread)
    header = fits.getheader("spread.fits")
    assert (header["OBJECT"], header["CRPIX1"], header.get("BUNIT")) == ("M 0", 5, None)
    nd.save("spread.fits", spread, "w", attrs={})
    assert "OBJECT" not in fits.getheader("spread.fits")


def test_a_map_is_georeferenced_by_its_coordinates():
    tas = month(0).tas[0]
    same(nd.save("a.tif", tas), tas.values)
    with rasterio.open("a.tif") as file:
        assert (file.crs, file.xy(1, 2)) == ("EPSG:4326", (4, 55))
    with pytest.raises(ValueError, match=r"one variable; choose one of \(a, b\)"):
        nd.save("b.tif", xr.Dataset({"a": tas, "b": tas}))


def test_fits_keeps_its_header():
    sky = WCS(naxis=2)
    sky.wcs.ctype, sky.wcs.crval, sky.wcs.crpix = ["RA---TAN", "DEC--TAN"], [10, 41], [5, 6]
    sky.wcs.cdelt = [-1e-5, 1e-5]
    header = sky.to_header()
    header.update({"OBJECT": "M 31's " * 30 + "core", "HIERARCH ESO DET GAIN": 2.5, "OK": False})
    header["HISTORY"] = "bias"
    fits.CompImageHDU(noise((20, 30), "u2"), header).writeto("a.fits")
    nd.save("b.fits", nd.open("a.fits"))
    with fits.open("b.fits") as units:
        units.verify("exception")
        assert all(units[0].header[name] == header[name] for name in set(header) - {"HISTORY"})
        assert list(units[0].header["HISTORY"]) == ["bias"]
    nd.save("c.fits", nd.open("a.fits")[4:, 9:])
    cropped = WCS(fits.getheader("c.fits"))
    assert cropped.pixel_to_world_values(1, 2) == sky.pixel_to_world_values(10, 6)


@pytest.mark.parametrize("name", READERS)
def test_a_save_is_all_or_nothing(tmp_path, name):
    def fail(block):
        raise KeyError("half way")

    old = nd.save(name, noise((5, 6)))
    before = files(tmp_path)
    with pytest.raises(FileExistsError):
        nd.save(name, [[1.0]])
    with pytest.raises(KeyError):
        nd.save(name, nd.map_blocks(fail, old, dtype="f4"), "w")
    with pytest.raises((TypeError, ValueError), match=name):
        nd.save(name, np.zeros((2, 2), "M8[Y]"), "w")
    with pytest.raises(ValueError, match="only by saving"):
        nd.create("new/" + name, (2, 2), "f4")
    assert files(tmp_path) == before
    same(nd.save(name, old + 1, "w"), noise((5, 6)) + 1)


MEASURE = """
import sys, nthdim as nd
def status(name):
    return 1024 * int(open("/proc/self/status").read().split(name + ":")[1].split()[0])
nd.set_options(memory="10MB")
before = status("VmRSS")
nd.save(sys.argv[1], nd.open("big.npy") + 1)
print(status("VmHWM") - before)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("name", READERS)
def test_a_save_keeps_to_the_budget(name):
    np.lib.format.open_memmap("big.npy", "w+", "f8", (40, 500, 600)).flush()
    assert int(subprocess.check_output([sys.executable, "-c", MEASURE, name])) < 10e6 + 32e6
