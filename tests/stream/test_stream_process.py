"""What streaming does to its process and to the disk, seen from outside."""

import json
import os
import re
import resource
import signal
import stat
import subprocess
import sys
from pathlib import Path

import nthdim as nd
import numpy as np
import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
BUDGET = 40e6

MEASURE = """
import json, sys, numpy as np, nthdim as nd
folder, work, budget, threads = sys.argv[1], sys.argv[2], float(sys.argv[3]), int(sys.argv[4])
def status(name):
    return 1024 * int(open("/proc/self/status").read().split(name + ":")[1].split()[0])
x, packed = nd.open(folder + "/x.zarr"), nd.open(folder + "/packed.zarr")
def save(result, **layout):
    return nd.save(folder + "/out.zarr", result, mode="w", **layout)
nd.set_options(memory=budget, threads=threads)
before, code = status("VmRSS"), status("RssFile")
open("/proc/self/clear_refs", "w").write("5")
result = eval(work)
plan = None if result.strides or "stored" in repr(result) else nd.explain(result)
size = np.asarray(result).nbytes if plan else result.nbytes if result.strides else 0
growth, code = status("VmHWM") - before, status("RssFile") - code
print(json.dumps({"growth": growth, "code": code, "result": size, "plan": plan}))
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Holds two stores of 160 MB of float32."""
    folder = tmp_path_factory.mktemp("cubes")
    with nd.options(memory="64MB"):
        noise = nd.random.default_rng(0).random((400, 250, 400), dtype="f4")
        x = nd.save(folder / "x.zarr", noise, chunks=(4, 250, 400), blocks=(4, 250, 400))
        nd.save(folder / "packed.zarr", x, storage_dtype="i2", attrs={"scale_factor": 1e-4})
    return folder


def measure(folder, work, threads):
    command = [sys.executable, "-c", MEASURE, str(folder), work, str(BUDGET), str(threads)]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


@pytest.mark.parametrize(
    ("work", "threads"),
    [
        ("nd.nanquantile(x, [0.05, 0.5, 0.95], axis=0)", 2),
        ("nd.median(packed, axis=0)", 8),
        ("nd.median(x)", 8),
        ("nd.median(x[x > 0.5])", 2),
        ("nd.std(x * packed, axis=0)", 8),
        ("nd.top_k(x, 1000, axis=None)[1]", 2),
        ("nd.argsort(x[:100], axis=None)[:1000]", 2),
        ("x[:, :, 0].T @ x[:, 0]", 2),
        ("x + 1", 8),
        ("nd.apply_gufunc(lambda t: np.std(t, -1), '(n)->()', x, axis=0)", 2),
        ("save(nd.map_blocks(np.gradient, x, halo=(1, 0, 0), axis=0))", 8),
        ("nd.quantile(nd.maximum(x, 0.97), [0, 0.01, 0.5, 0.99, 1])", 2),
        ("packed.compute()", 2),
        ("save(x, chunks=(400, 25, 40))", 8),
        ("save(x - x.mean(axis=0))", 2),
        ("save(nd.sort(x, axis=None))", 2),
        ("save(nd.rank(x[:100], axis=0))", 2),
        ("save(nd.cumsum(packed, axis=0))", 2),
        ("save(nd.ones((400, 250, 400)))", 8),
        ("x.copy()[0].compute()", 2),
    ],
)
def test_the_process_keeps_to_its_budget_and_to_the_plan(folder, work, threads):
    measured = measure(folder, work, threads)
    assert measured["growth"] <= 1.1 * BUDGET + 32e6 + measured["result"]
    if measured["plan"]:
        amount, unit = re.search(r"peak memory ([\d.]+) (\w+)", measured["plan"]).groups()
        predicted = float(amount) * {"kB": 1e3, "MB": 1e6}[unit]
        # The plan leaves out the code that is paged in, and what each thread keeps for itself.
        assert measured["growth"] - measured["code"] <= predicted + 6e6 + threads * 1e6
        assert predicted <= BUDGET + measured["result"] + 1e5


STALL = """
import sys, time, numpy as np, nthdim as nd
class Stalling:
    shape, dtype, chunks, reads = (400, 5000), np.dtype("f4"), (4, 5000), 0
    def __getitem__(self, key):
        self.reads += 1
        if self.reads == 20:
            print("stalled", flush=True)
            if sys.stdin.readline() == "fail\\n":
                raise OSError("the source failed")
        return np.ones(self.shape, self.dtype)[key]
try:
    with nd.options(memory="1MB", spill_dir=sys.argv[1]):
        nd.save(sys.argv[2], nd.sort(nd.wrap(Stalling()), axis=0), mode="w")
    print("done", flush=True)
except BaseException as error:
    print(type(error).__name__, flush=True)
sys.stdin.read()
"""


def open_files(process, folder):
    links = Path(f"/proc/{process.pid}/fd").iterdir()
    return [link for link in links if os.readlink(link).startswith(str(folder))]


@pytest.mark.parametrize("existed", [False, True])
@pytest.mark.parametrize("ending", ["done", "OSError", "KeyboardInterrupt", "killed"])
def test_spill_files_are_private_and_go_away(tmp_path, ending, existed):
    spill, target = tmp_path / "spill", tmp_path / "out.zarr"
    spill.mkdir()
    if existed:
        nd.save(target, [1, 2, 3])
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    # A shell starts its background jobs with Ctrl-C ignored.
    listen = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)"
    with subprocess.Popen(
        [sys.executable, "-c", listen + STALL, spill, target], **pipes
    ) as process:
        assert process.stdout.readline() == "stalled\n"
        files = open_files(process, spill)
        assert files and all(stat.S_IMODE(file.stat().st_mode) == 0o600 for file in files)
        if ending == "killed":
            process.kill()
        else:
            if ending == "KeyboardInterrupt":
                process.send_signal(signal.SIGINT)
            process.stdin.write("fail\n" if ending == "OSError" else "\n")
            assert process.stdout.readline() == ending + "\n"
            assert not open_files(process, spill)
    assert not list(spill.iterdir())
    if ending == "done":
        assert nd.open(target).shape == (400, 5000)
    elif existed:
        assert nd.open(target).tolist() == [1, 2, 3]
    else:
        with pytest.raises(FileNotFoundError):
            nd.open(target)
        assert nd.save(target, [4]).tolist() == [4]


def test_a_full_spill_folder_is_named(tmp_path):
    x, limits = nd.save(None, np.ones(500_000)), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, limits[1]))
    try:
        with (
            nd.options(memory="200kB", spill_dir=tmp_path),
            pytest.raises(OSError, match=f"spilling to {tmp_path}"),
        ):
            nd.sort(x).compute()
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    with pytest.raises(FileNotFoundError, match="spill_dir"):
        nd.options(spill_dir=tmp_path / "absent")


def test_more_stored_arrays_than_files_can_be_open(tmp_path):
    days = [nd.save(tmp_path / f"{day}.npy", np.full(2000, day)) for day in range(300)]
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (len(os.listdir("/proc/self/fd")) + 150, limits[1]))
    try:
        with nd.options(memory="1MB"):
            assert set(nd.median(nd.stack(days), axis=0).tolist()) == {149.5}
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
