"""Writes the stores of this folder with whichever nthdim is installed: `write.py FOLDER`."""

import subprocess
import sys
from pathlib import Path

import nthdim as nd
import numpy as np
import xarray as xr

RAMP = np.arange(24).reshape(4, 2, 3)
REWRITE = "nd.open(sys.argv[1], 'r+')[...] = np.arange(24).reshape(4, 2, 3)"


def edit_into_ramp(path):
    stored = nd.save(path, -RAMP[:3].astype("float32"), chunks=(2, 2, 3), attrs={"name": "ramp"})
    stored[...] = RAMP[1:]
    stored.insert(0, RAMP[:2])
    stored.delete(1, 2)


def kill_while_rewriting(path, start, call, nth):
    """Kills a writer of RAMP over `start` at its `nth` use of a system call."""
    nd.save(path, start, chunks=(2, 2, 3))
    code = f"import sys, nthdim as nd, numpy as np; nd.set_options(threads=1); {REWRITE}"
    trace = ["strace", "-o", "/dev/null", f"--inject={call}:signal=KILL:when={nth}"]
    assert subprocess.run([*trace, sys.executable, "-B", "-c", code, path]).returncode == -9


def write(folder):
    nd.save(folder / "lz4.zarr", RAMP.astype("float32"), chunks=(2, 2, 3), blocks=(1, 2, 3))
    nd.save(folder / "zstd.zip", RAMP, compression="zstd")
    nd.save(folder / "raw.zarr", RAMP.astype("uint8"), compression=None, chunks=RAMP.shape)
    nd.save(folder / "months.zarr", RAMP.astype(">M8[M]"), storage_dtype="uint32")
    nd.save(folder / "plain.npy", RAMP.astype("float64"))
    dims = ("t", "y", "x")
    days = np.datetime64("2000-01-01", "ns") + np.arange(4) * np.timedelta64(1, "D")
    dataset = xr.Dataset({"v": (dims, RAMP * 1.0), "packed": (dims, RAMP * 1.0)})
    dataset = dataset.assign_coords(t=days, y=["north", "south"])
    dataset["packed"].encoding = {"dtype": "int16", "scale_factor": 0.5, "_FillValue": -1}
    for suffix in "zarr", "zip":
        nd.save(folder / f"dataset.{suffix}", dataset)
        edit_into_ramp(folder / f"edited.{suffix}")
    # The renames are those of the journal, the guarded metadata, two chunks and the metadata.
    kill_while_rewriting(folder / "killed_before_commit.zarr", RAMP, "renameat", 1)
    kill_while_rewriting(folder / "killed_between_chunks.zarr", -RAMP, "renameat", 4)
    kill_while_rewriting(folder / "killed_before_commit.zip", RAMP, "fdatasync", 1)


if __name__ == "__main__":
    Path(sys.argv[1]).mkdir()
    write(Path(sys.argv[1]))
