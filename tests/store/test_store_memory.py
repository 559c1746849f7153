"""Edits keep to the memory budget, or are refused."""

import subprocess
import sys
import zipfile

import nthdim as nd
import numpy as np
import pytest
from store_helpers import files, same

BUDGET = 20e6
SHAPE = (130, 250, 1000)
MEASURE = """
import sys, numpy as np, nthdim as nd
def status(name):
    return 1024 * int(open("/proc/self/status").read().split(name + ":")[1].split()[0])
a = nd.open(sys.argv[1], "r+")
nd.set_options(memory=float(sys.argv[2]), threads=16)
for edit in sys.argv[3:]:
    before = status("VmRSS")
    open("/proc/self/clear_refs", "w").write("5")
    exec(edit)
    print(status("VmHWM") - before)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize(
    "edits",
    [
        ["a.delete(0, 1)", "a.insert(0, 3)"],
        ["a[:, 5] = 0", "a[:, [5], 7] = 1", "a.resize((130, 250, 999))"],
    ],
)
def test_edits_on_many_threads(tmp_path, edits):
    values = np.random.default_rng(0).random(SHAPE, dtype="f4")
    values[0] = 3
    nd.save(tmp_path / "a", values, chunks=(8, 250, 1000), compression=None)
    command = [sys.executable, "-c", MEASURE, tmp_path / "a", str(BUDGET), *edits]
    growths = subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout.split()
    assert max(map(int, growths)) <= 1.1 * BUDGET + 32e6
    if len(edits) == 3:
        values[:, 5] = 0
        values[:, 5, 7] = 1
        values = values[..., :999]
    same(nd.open(tmp_path / "a"), values)


@pytest.mark.parametrize("name", ["a.zip", "a.zarr"])
def test_a_commit_of_too_many_chunks_is_refused(tmp_path, name):
    values = np.ones((1000, 1000), "u1")
    refusal = pytest.raises(
        MemoryError, match=r"save or an edit of 1000000 chunks needs .* larger chunks"
    )
    with nd.options(memory=BUDGET):
        for source in values, nd.lazy(values) + 1:
            with refusal:
                nd.save(tmp_path / name, source, chunks=(1, 1))
        assert not list(tmp_path.iterdir())
        stored = nd.create(tmp_path / name, values.shape, "u1", chunks=(1, 1))
        with refusal:
            stored[...] = 1
        stored[3, :5] = 1
    assert stored[3, :7].tolist() == [1] * 5 + [0] * 2


def test_a_chunk_larger_than_the_budget_is_refused(tmp_path):
    stored = nd.save(
        tmp_path / "a", np.ones((30, 10**6), "u1"), chunks=(30, 10**6), compression=None
    )
    before = files(tmp_path)
    with (
        nd.options(memory="1MB"),
        pytest.raises(MemoryError, match=r"delete: .*one chunk needs 3\d MB"),
    ):
        stored.delete(0, 1)
    assert files(tmp_path) == before


def test_a_zip_whose_directory_is_read_and_written_in_several_pieces(tmp_path):
    values, path = np.arange(1, 9001).reshape(90, 100), tmp_path / "a.zip"
    stored = nd.save(path, values, chunks=(1, 1), compression=None)
    stored[5, :3] = values[5, :3] = -1
    stored[7, 7] = values[7, 7] = 0
    same(nd.open(path), values)
    with zipfile.ZipFile(path) as file:
        assert len(file.namelist()) == values.size and file.testzip() is None
