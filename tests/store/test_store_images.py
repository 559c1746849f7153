"""Reading TIFF and FITS."""

import nthdim as nd
import numpy as np
import pytest
import rasterio
import tifffile
from astropy.io import fits
from format_helpers import noise, reads_as
from rasterio.transform import Affine
from store_helpers import same

pytestmark = pytest.mark.filterwarnings("ignore")

GRID = {"crs": "EPSG:32633", "transform": Affine(30, 0, 500_000, 0, -30, 4_000_000)}


@pytest.fixture
def tif(tmp_path):
    return tmp_path / "a.tif"


@pytest.mark.parametrize("compression", [None, "lzw", "zlib", "zstd", "packbits", "lzma"])
@pytest.mark.parametrize("dtype", ["u1", "i2", "u4", "i8", "f2", "f4", "f8", "c8"])
def test_tiff_codecs(tif, dtype, compression):
    predicts = compression not in (None, "packbits") and dtype not in ("c8", "i8")
    for shape, layout in [
        ((3, 37, 50), {"rowsperstrip": 8, "photometric": "minisblack", "byteorder": ">"}),
        ((2, 37, 50), {"tile": (16, 32), "bigtiff": True, "predictor": predicts}),
        ((37, 50, 3), {"photometric": "rgb", "predictor": predicts, "byteorder": ">"}),
        ((2, 3, 37, 50), {"photometric": "rgb", "planarconfig": "separate", "tile": (32, 16)}),
    ]:
        values = noise(shape, dtype)
        tifffile.imwrite(tif, values, compression=compression, **layout)
        reads_as(nd.open(tif), values)


@pytest.mark.parametrize(
    ("shape", "layout", "dims"),
    [
        ((5,), {}, ("x",)),
        ((1, 6, 1, 7, 1), {}, None),
        ((2, 1, 5, 6, 7), {"metadata": {"axes": "TCZYX"}}, tuple("tczyx")),
        ((2, 5, 6, 7), {"metadata": None}, (None, "y", "x")),
        ((5, 6, 7), {"truncate": True}, (None, "y", "x")),
        ((2, 5, 2, 6, 7), {"imagej": True}, tuple("tzcyx")),
        ((2, 1, 5, 6, 7), {"imagej": True, "truncate": True}, tuple("tcyx")),
        ((5, 6, 7, 3), {"imagej": True, "metadata": {"axes": "ZYXS"}}, tuple("zyxs")),
        ((2, 6, 5, 6, 7), {"ome": True, "metadata": {"axes": "CTZYX"}}, tuple("ctzyx")),
        ((1, 5, 6, 7, 3), {"ome": True, "metadata": {"axes": "TZYXS"}}, tuple("zyxs")),
    ],
)
def test_tiff_shapes(tif, shape, layout, dims):
    tifffile.imwrite(tif, noise(shape, "u1"), **layout)
    reads_as(nd.open(tif), tifffile.imread(tif))
    assert dims is None or nd.open(tif).dims == dims


@pytest.mark.parametrize("keywords", [{}, {"ome": True}, {"shaped": False}])
def test_further_series_go_by_number(tif, keywords):
    stack, thumbnail = noise((5, 20, 30), "u2"), noise((2, 3), "u1")
    with tifffile.TiffWriter(tif, **keywords) as file:
        file.write(stack)
        file.write(thumbnail)
    same(nd.open(tif), stack)
    same(nd.open(tif / "1"), thumbnail)


def test_samples_narrower_than_a_word(tif):
    tifffile.imwrite(tif, noise((2, 9, 13), "?"))
    reads_as(nd.open(tif), noise((2, 9, 13), "?"))
    for bits, dtype in (4, "uint8"), (12, "uint16"):
        values = noise((1, 9, 13), dtype) % 2**bits
        with rasterio.open(tif, "w", "GTiff", 13, 9, 1, dtype=dtype, nbits=bits) as file:
            file.write(values)
        reads_as(nd.open(tif), values[0])


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"interleave": "band", "compress": "lzw", "predictor": 2},
        {"tiled": True, "blockxsize": 16, "blockysize": 16, "sparse_ok": True},
        {"driver": "COG", "blocksize": 128, "compress": "zstd"},
    ],
)
def test_geotiff(tif, options):
    values = noise((2, 150, 260), "i2")
    values[:, :40] = -9
    layout = {
        "driver": "GTiff",
        "width": 260,
        "height": 150,
        "count": 2,
        "dtype": "int16",
    } | options
    with rasterio.open(tif, "w", nodata=-9, **GRID, **layout) as file:
        file.write(values)
        file.update_tags(sensor="a < b & c")
    numbers = tifffile.imread(tif)
    reads_as(nd.open(tif, decode=False), numbers)
    reads_as(nd.open(tif), np.where(numbers == -9, np.nan, numbers).astype("f4"))
    assert nd.open(tif).attrs["sensor"] == "a < b & c"
    assert nd.open(tif).attrs["ModelPixelScale"] == [30, 30, 0]


def test_jpeg_is_refused_by_name(tif):
    tifffile.imwrite(tif, noise((16, 16), "u1"), compression="jpeg")
    with pytest.raises(ValueError, match=r"a.tif: .*JPEG.*nd.wrap"):
        nd.open(tif)


@pytest.mark.parametrize("dtype", ["u1", "i1", "i2", "u2", "i4", "u4", "i8", "u8", "f4", "f8"])
def test_fits_dtypes(tmp_path, dtype):
    values = noise((3, 200, 310), dtype)
    fits.writeto(tmp_path / "a.fits", values)
    reads_as(nd.open(tmp_path / "a.fits"), values)


@pytest.mark.parametrize("dtype", ["u1", "i2", "i4"])
@pytest.mark.parametrize("cards", [{"BLANK": 7}, {"BSCALE": 0.013, "BZERO": 1.7, "BLANK": 7}])
def test_scaled_fits(tmp_path, dtype, cards):
    unit = fits.PrimaryHDU(noise((20, 30), dtype))
    unit.data[3] = 7
    unit.header.update(cards)
    unit.writeto(tmp_path / "a.fits")
    reads_as(nd.open(tmp_path / "a.fits"), fits.getdata(tmp_path / "a.fits"))
    raw = fits.getdata(tmp_path / "a.fits", do_not_scale_image_data=True)
    reads_as(nd.open(tmp_path / "a.fits", decode=False), raw)


@pytest.mark.parametrize("codec", ["RICE_1", "GZIP_1", "GZIP_2", "HCOMPRESS_1", "PLIO_1"])
@pytest.mark.parametrize("dtype", ["u1", "i2", "u2", "i4", "f4", "f8"])
def test_tile_compressed_fits(tmp_path, codec, dtype):
    values = noise((2, 41, 58), dtype)
    layouts = [{}, {"tile_shape": (1, 16, 25)}]
    if codec == "PLIO_1":
        if dtype[0] == "f" or dtype == "u2":
            pytest.skip("it is for masks")
        values = values % 5
    if dtype[0] == "f":
        values[0, 5], values[1, 7, 3:9] = 0, 0
        if codec != "HCOMPRESS_1":
            values[1, 2, 3] = np.nan
            layouts += [{"quantize_method": 2}, {"quantize_method": 1, "tile_shape": (2, 41, 58)}]
        layouts += [{"quantize_method": 1, "dither_seed": 9990}]
        layouts += [{"quantize_level": 0}] * codec.startswith("GZIP")
    for layout in layouts:
        unit = fits.CompImageHDU(values, compression_type=codec, **layout)
        unit.writeto(tmp_path / "a.fz", overwrite=True)
        reads_as(nd.open(tmp_path / "a.fz"), fits.getdata(tmp_path / "a.fz"))


def test_fits_units_and_header(tmp_path):
    science = fits.ImageHDU(noise((4, 5)), name="SCI")
    cards = {"EXPTIME": 1.5e-7, "OBJECT": "M 31's " * 30 + "core", "FLAT": True, "N": -3}
    science.header.update(cards | {"HIERARCH ESO DET GAIN": 2.5})
    science.header["HISTORY"] = "one"
    science.header["HISTORY"] = "two"
    table = fits.BinTableHDU.from_columns([fits.Column("a", "J", array=[1])])
    units = [fits.PrimaryHDU(), table, science, fits.ImageHDU(noise((2, 2), "i2"), name="DQ")]
    fits.HDUList(units).writeto(tmp_path / "a.fits", checksum=True)
    image = nd.open(tmp_path / "a.fits")
    reads_as(image, science.data)
    more = {"EXTNAME": "SCI", "ESO DET GAIN": 2.5, "HISTORY": ["one", "two"]}
    assert dict(image.attrs) == cards | more
    for name in "3", "DQ":
        reads_as(nd.open(tmp_path / "a.fits" / name), units[3].data)
    with pytest.raises(ValueError, match=r"table.*nd.wrap"):
        nd.open(tmp_path / "a.fits/1")
