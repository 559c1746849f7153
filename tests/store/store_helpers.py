import numpy as np
import tensorstore
import zarr


def same(actual, expected):
    np.testing.assert_array_equal(np.asarray(actual), expected, strict=True)


def counting(*shape, dtype="int32"):
    return np.arange(1, np.prod(shape, dtype=int) + 1).astype(dtype).reshape(shape)


def zarr_store(path):
    return zarr.storage.ZipStore(path, mode="r") if path.is_file() else path


def read_by_others(path, expected):
    same(zarr.open_array(zarr_store(path), mode="r")[...], expected)
    kvstore = f"file://{path}|zip:" if path.is_file() else f"file://{path}/"
    array = tensorstore.open({"driver": "zarr3", "kvstore": kvstore}).result(timeout=20)
    same(array.read().result(timeout=20), expected)


def files(path):
    """Everything under `path`, with its contents."""
    if path.is_file():
        return {"": path.read_bytes()}
    return {
        str(entry.relative_to(path)): entry.is_file() and entry.read_bytes()
        for entry in path.rglob("*")
    }


def chunk_files(path):
    return sorted(entry for entry in (path / "c").rglob("*") if entry.is_file())
