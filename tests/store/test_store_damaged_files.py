"""Files of other formats that are truncated or damaged."""

import h5py
import nthdim as nd
import numpy as np
import pytest
import tifffile
from astropy.io import fits
from format_helpers import month, noise

VALUES = noise((6, 30, 48), "i2")
ZIPPED = {"tas": {"zlib": True, "chunksizes": (4, 5, 6)}}


def latest_hdf5(path):
    with h5py.File(path, "w", libver="latest") as file:
        file.create_dataset("v", data=VALUES, maxshape=(None, 30, 48), compression="lzf")


WRITERS = {
    "classic.nc": lambda path: month(0).to_netcdf(path, format="NETCDF3_CLASSIC"),
    "records.nc": lambda p: month(0).to_netcdf(p, format="NETCDF3_64BIT", unlimited_dims=["time"]),
    "zipped.nc": lambda path: month(0).to_netcdf(path, encoding=ZIPPED),
    "latest.h5": latest_hdf5,
    "plain.tif": lambda path: tifffile.imwrite(path, VALUES, truncate=True),
    "tiles.tif": lambda path: tifffile.imwrite(path, VALUES, tile=(16, 16), compression="lzw"),
    "plain.fits": lambda path: fits.writeto(path, VALUES),
    "rice.fits": lambda path: fits.CompImageHDU(VALUES).writeto(path),
}


def read_all(path):
    node = nd.open(path)
    arrays = node.values() if isinstance(node, nd.Group) else [node]
    return [np.asarray(array) for array in arrays if array.size < 10**7]


@pytest.mark.parametrize("name", WRITERS)
def test_a_truncated_file_is_an_error_that_names_it(tmp_path, name):
    WRITERS[name](tmp_path / name)
    whole = (tmp_path / name).read_bytes()
    for length in np.linspace(0, len(whole.rstrip(b"\0")) - 20, 40, dtype=int):
        (tmp_path / name).write_bytes(whole[:length])
        with pytest.raises((OSError, ValueError), match=name):
            read_all(tmp_path / name)


@pytest.mark.parametrize("name", WRITERS)
def test_damage_never_crashes(tmp_path, name):
    WRITERS[name](tmp_path / name)
    whole = np.frombuffer((tmp_path / name).read_bytes(), "u1")
    rng = np.random.default_rng(0)
    refusals = 0
    for _ in range(100):
        damaged = whole.copy()
        # Most of the metadata is near the start.
        damaged[(rng.random(6) ** 4 * len(whole)).astype(int)] = rng.integers(0, 256, 6)
        (tmp_path / name).write_bytes(damaged)
        try:
            read_all(tmp_path / name)
        except (OSError, ValueError, TypeError, OverflowError) as error:
            assert name in str(error)
            refusals += 1
    assert refusals > 10


def test_a_damaged_chunk_is_an_error(tmp_path):
    month(0).to_netcdf(tmp_path / "a.nc", encoding=ZIPPED)
    with h5py.File(tmp_path / "a.nc") as file:
        chunk = file["tas"].id.get_chunk_info(2)
    with open(tmp_path / "a.nc", "r+b") as file:
        file.seek(chunk.byte_offset + 50)
        file.write(bytes(8))
    with pytest.raises(OSError, match=r"a.nc/tas: chunk 2: it is damaged"):
        np.asarray(nd.open(tmp_path / "a.nc/tas"))
