"""A store that is shared: by tasks, by machines, with other tools, and on other file systems."""

import asyncio
import fcntl
import os
import shutil
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import nthdim as nd
import numpy as np
import pytest
import zarr
from store_helpers import counting, files, same

PATIENCE = 60


class Hook:
    """A source of zeros that calls `action` whenever a computation reads it."""

    dtype = np.dtype("int32")

    def __init__(self, shape, action):
        self.shape = shape
        self.action = action

    def __getitem__(self, key):
        self.action()
        return np.broadcast_to(np.int32(0), self.shape)[key]


def traced(injections, code, *arguments):
    """Runs `code` in a process whose system calls fail, or kill it, as `injections` say."""
    if not shutil.which("strace"):
        pytest.skip("strace is not installed")
    calls = ",".join(injection.split(":")[0] for injection in injections)
    trace = ["strace", "-f", "-o", os.devnull, f"--trace={calls}"]
    trace += [f"--inject={injection}" for injection in injections]
    program = [sys.executable, "-B", "-c", f"import sys, nthdim as nd\n{code}", *arguments]
    return subprocess.run([*trace, *program], timeout=PATIENCE).returncode


@pytest.mark.parametrize("nested", [False, True])
def test_a_task_cannot_write_into_the_transaction_of_another(home, nested):
    stored = nd.save(home, [1, 2])

    async def other():
        assert (stored.tolist(), stored.shape) == ([1, 2], (2,))
        with pytest.raises(ValueError, match="another task"):
            stored[1] = 20
        with pytest.raises(ValueError, match="another task"), stored.transaction():
            pass
        nd.save(None, [0])[0] = 1

    async def owner():
        with pytest.raises(KeyError), stored.transaction():
            stored.append([3])
            await asyncio.create_task(other())
            stored[0] = 10
            assert stored.tolist() == [10, 2, 3]
            raise KeyError

    async def later():
        stored[1] = 5

    async def main():
        await asyncio.create_task(owner())
        await asyncio.create_task(later())

    if nested:
        with stored.transaction():
            asyncio.run(main())
    else:
        asyncio.run(main())
    assert stored.tolist() == [1, 5]


@pytest.mark.parametrize("lost", ["one chunk", "everything"])
@pytest.mark.parametrize("length", [2, 4])
def test_a_commit_whose_staged_files_vanish_fails(tmp_path, lost, length):
    stored = nd.save(tmp_path, [1, 2, 3, 4], chunks=2)
    before = files(tmp_path)
    with pytest.raises(OSError, match="vanished"), stored.transaction():
        stored[:length] = 9
        staged = sorted((tmp_path / ".nthdim").iterdir())
        for file in staged if lost == "everything" else staged[:1]:
            file.unlink()
    nd.open(tmp_path, "r+")
    assert files(tmp_path) == before


def test_a_writer_that_only_a_file_lock_shows_is_respected(tmp_path):
    """That is how a writer on another machine looks over NFS."""
    stored, staging = nd.save(tmp_path, [1, 2]), tmp_path / ".nthdim"
    with (
        stored.transaction(),
        (staging / "lock").open("a") as lock,
        pytest.raises(BlockingIOError),
    ):
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    staging.mkdir()
    (staging / "theirs").touch()
    with ThreadPoolExecutor() as pool, (staging / "lock").open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        write = pool.submit(nd.open(tmp_path, "r+").append, [3])
        with pytest.raises(TimeoutError):
            write.result(0.2)
        assert (staging / "theirs").exists()
    assert stored.tolist() == [1, 2, 3]


def test_names_that_the_file_system_confuses_are_refused(tmp_path):
    """A link plays the file system that ignores case."""
    group = nd.create_group(tmp_path)
    (tmp_path / "t").symlink_to("T")
    with pytest.raises(FileExistsError, match="T and t"), group.transaction():
        nd.save(tmp_path / "T", [1])
        nd.save(tmp_path / "t", [2])
    assert list(group) == []
    upper = nd.save(tmp_path / "T", [1])
    with pytest.raises(FileExistsError, match="T and t"):
        nd.save(tmp_path / "t", [2], mode="w")
    assert upper.tolist() == [1]
    (tmp_path / "t").unlink()
    if not (tmp_path / "t").exists():
        assert (nd.save(tmp_path / "t", [2]).tolist(), upper.tolist()) == ([2], [1])


@pytest.mark.parametrize("chunks", [7, 7300, 10**9])
@pytest.mark.parametrize("change", ["write", "delete", "add"])
def test_a_change_by_another_tool_is_noticed_at_every_size(tmp_path, chunks, change):
    theirs = zarr.create_array(tmp_path, shape=(chunks,), chunks=(1,), dtype="i4")
    theirs[-1] = int(change != "add")
    stored = nd.open(tmp_path)
    total, elsewhere = stored.sum(), stored[:5].sum()
    theirs[-1] = 2 * (change != "delete")
    with pytest.raises(ValueError, match="has changed"):
        total.item()
    assert elsewhere.item() == 0


@pytest.mark.parametrize("kind", ["zarr", "npy"])
@pytest.mark.parametrize("work", ["sum", "lazy", "save"])
def test_a_computation_never_mixes_two_states(tmp_path, kind, work):
    path, ones = tmp_path / f"a.{kind}", np.ones((16, 1 << 16), "i4")
    if kind == "zarr":
        theirs = zarr.create_array(path, data=ones, chunks=(1, 1 << 16))
    else:
        np.save(path, ones)
        os.utime(path, (0, 0))
        theirs = np.load(path, mmap_mode="r+")

    def rewrite():
        theirs[...] = 2

    stored = nd.lazy(nd.open(path)) if work == "lazy" else nd.open(path)
    with nd.options(memory="4MB", threads=1):
        result = stored + nd.wrap(Hook(ones.shape, rewrite))
        with pytest.raises(ValueError, match="changed during the computation"):
            nd.save(tmp_path / "result", result) if work == "save" else result.sum().item()


def test_readers_go_on_while_a_writer_waits_for_a_long_read(tmp_path):
    stored, gate = nd.save(tmp_path, [1, 2]), tmp_path / ".nthdim/gate"

    def is_open():
        try:
            with gate.open() as file:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except (BlockingIOError, FileNotFoundError):
            return False
        return True

    long_read = os.open(tmp_path, os.O_RDONLY)
    fcntl.flock(long_read, fcntl.LOCK_SH)
    with ThreadPoolExecutor() as pool:
        write = pool.submit(stored.append, [3])
        try:
            deadline = time.monotonic() + PATIENCE
            while not is_open():
                assert time.monotonic() < deadline
            assert all(stored.tolist() == [1, 2] for _ in range(200))
            assert not write.done()
        finally:
            os.close(long_read)
    assert stored.tolist() == [1, 2, 3]


def test_reads_that_overlap_do_not_keep_a_writer_out(tmp_path):
    stored, done = nd.save(tmp_path, counting(2)), threading.Event()
    slow = nd.wrap(Hook((2,), lambda: time.sleep(0.1)))

    def read(delay):
        time.sleep(delay)
        while not done.is_set():
            np.asarray(nd.lazy(stored) + slow)

    with ThreadPoolExecutor(4) as pool:
        readers = [pool.submit(read, delay) for delay in (0, 0.033, 0.066)]
        time.sleep(0.2)
        try:
            pool.submit(stored.fill, 7).result(PATIENCE)
        finally:
            done.set()
    assert ([reader.result() for reader in readers], stored.tolist()) == ([None] * 3, [7, 7])


@pytest.mark.parametrize(
    ("name", "old", "keywords"),
    [
        ("a.zip", None, ""),
        ("a.npy", None, ""),
        ("a.npy", "array", ""),
        ("a.zip", "empty file", ""),
        ("a", "array", "single_file=True"),
    ],
)
def test_the_next_write_removes_what_a_killed_save_left(tmp_path, name, old, keywords):
    path = tmp_path / name
    if old == "array":
        nd.save(path, [1])
    elif old:
        path.touch()
    save = f"nd.save(sys.argv[1], [2], mode='w', {keywords})"
    assert traced(["rename,renameat,renameat2:signal=KILL"], save, path) == -9
    assert list(tmp_path.glob(".nthdim-*"))
    if name == "a.npy" and old:
        nd.open(path, "r+")[0] = 3
    else:
        nd.save(path, [3], mode="w")
    assert (list(tmp_path.iterdir()), nd.open(path).tolist()) == ([path], [3])


@pytest.mark.parametrize("name", ["a.zip", "a.npy"])
def test_a_save_that_is_alive_keeps_its_draft(tmp_path, name):
    def rival():
        with ThreadPoolExecutor() as pool, pytest.raises(ValueError):
            pool.submit(nd.save, tmp_path / name, [1], chunks=0).result()

    same(nd.save(tmp_path / name, nd.wrap(Hook((3,), rival))), np.zeros(3, "i4"))
    assert list(tmp_path.iterdir()) == [tmp_path / name]


@pytest.mark.parametrize(
    "lacking",
    [
        ["fdatasync:error=EOPNOTSUPP"],
        ["renameat2:error=EINVAL"],
        ["renameat2:error=EINVAL", "link,linkat:error=EOPNOTSUPP"],
    ],
    ids=["full syncs", "flags of rename", "links too"],
)
def test_file_systems_that_lack_calls(tmp_path, lacking):
    code = """
for name in ["a.zarr", "a.zip", "a.npy"]:
    nd.save(f"{sys.argv[1]}/{name}", [2]).insert(0, [1])
open(f"{sys.argv[1]}/a", "w").close()
for single_file in [False, True, False]:
    nd.save(f"{sys.argv[1]}/a", [1, 2], mode="w", single_file=single_file)
"""
    assert traced(lacking, code, tmp_path) == 0
    assert [nd.open(path).tolist() for path in tmp_path.iterdir()] == [[1, 2]] * 4


def test_an_array_that_was_moved_aside_when_its_writer_died_comes_back(tmp_path):
    path = tmp_path / "a"
    nd.save(path, [1])
    save = "nd.save(sys.argv[1], [2], mode='w', single_file=True)"
    assert traced(["renameat2:error=EINVAL", "rename:signal=KILL:when=2"], save, path) == -9
    assert not path.exists()
    assert nd.create(path, 1, "i8", mode="a").tolist() == [1]
    assert list(tmp_path.iterdir()) == [path]
