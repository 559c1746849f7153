"""What released builds stored opens whole, and can be edited."""

import shutil
from pathlib import Path

import nthdim as nd
import numpy as np
import pytest
import xarray as xr
import zarr
from store_helpers import files, same, zarr_store

KEPT = Path(__file__).parent / "released"
SAMPLES = Path(__file__).parents[3] / "shared" / "data" / "released"
DTYPES = {
    "bfloat16": "bfloat16",
    "dataset": "float64",
    "edited": "float32",
    "interrupted": "float32",
    "lz4": "float32",
    "months": ">M8[M]",
    "plain": "float64",
    "raw": "uint8",
}


def stores(folder, shape):
    paths = sorted(folder.glob("[0-9a-f]*/*"))
    cases = [pytest.param(path, shape, id=f"{shape[0]}-{path.name}") for path in paths]
    return cases or [pytest.param(None, shape, marks=pytest.mark.skip("the samples are absent"))]


pytestmark = pytest.mark.parametrize(
    ("original", "shape"), stores(KEPT, (4, 2, 3)) + stores(SAMPLES, (6, 5, 8))
)


@pytest.fixture
def store(original, tmp_path):
    copy = shutil.copytree if original.is_dir() else shutil.copy
    return Path(copy(original, tmp_path / original.name))


def members(store):
    return ["v", "packed"] if store.stem == "dataset" else [""]


def numbers(array):
    return np.asarray(array.astype("int64"))


def test_it_opens_whole_and_reading_changes_nothing(store, shape):
    before, ramp = files(store), np.arange(np.prod(shape)).reshape(shape)
    for member in members(store):
        array = nd.open(store / member)
        same(numbers(array), ramp)
        assert array.dtype == nd.zeros(0, DTYPES.get(store.stem, "int64")).dtype
    if store.stem == "edited":
        assert array.attrs == {"name": "ramp"}
    if store.stem == "dataset":
        ours = xr.open_dataset(store, engine="nthdim").as_numpy()
        xr.testing.assert_identical(ours, xr.open_zarr(zarr_store(store), chunks=None))
        assert (ours["t"].dtype.kind, len(ours["y"])) == ("M", shape[1])
    assert files(store) == before


def test_it_can_be_edited(store, shape):
    ramp = np.arange(np.prod(shape)).reshape(shape)
    expected = np.concatenate([ramp[-1:], ramp[2:], ramp[:1]])
    expected[1, 0] = ramp[0, 1]
    for member in members(store):
        array = nd.open(store / member, "r+")
        values = array.copy()
        array.append(values[:1])
        array.delete(0, 2)
        array.insert(0, values[-1])
        array[1, 0] = values[0, 1]
        same(numbers(nd.open(store / member)), expected)
    assert not list(store.parent.rglob(".nthdim*"))
    if store.suffix == ".npy":
        np.testing.assert_array_equal(np.load(store), expected)
    elif store.stem != "bfloat16":
        theirs = zarr.open_array(zarr_store(store), path=members(store)[0], mode="r")
        np.testing.assert_array_equal(theirs[...], expected)
