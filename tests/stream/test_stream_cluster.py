"""Work on a Dask cluster of two processes."""

import os
import signal
import stat

import nthdim as nd
import numpy as np
import pytest

distributed = pytest.importorskip("distributed")


@pytest.fixture(scope="module")
def client():
    layout = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": None,
    }
    with distributed.LocalCluster(**layout) as cluster, distributed.Client(cluster) as client:
        yield client


class Tally(distributed.WorkerPlugin):
    """Notes the size of each task's reply."""

    def setup(self, worker):
        self.worker, worker.replies = worker, []

    def transition(self, key, start, finish, **_):
        if (start, finish) == ("executing", "memory") and "nthdim_tiles" in str(key):
            self.worker.replies.append(len(self.worker.data[key]))


@pytest.fixture
def x(client, seasons, tmp_path):
    (tmp_path / "spill").mkdir()
    x = nd.save(tmp_path / "x.zarr", seasons, chunks=(4, 60, 100), blocks=(4, 60, 100))
    client.register_plugin(Tally(), name="tally")
    with nd.options(executor=client, memory="3MB", spill_dir=tmp_path / "spill"):
        yield x


def replies(client):
    return [
        size
        for sizes in client.run(lambda dask_worker: dask_worker.replies).values()
        for size in sizes
    ]


WORK = {
    "reductions": lambda x: nd.stack([x.sum(), x.std(), x.max(), x.argmin().astype("f4")]),
    "maximum over time": lambda x: x.max(axis=0),
    "anomaly": lambda x: nd.sqrt(abs(x - x.mean())),
    "copy": lambda x: x,
    "quantiles of a mask": lambda x: nd.quantile((x > 19).astype("f4"), [0, 0.01, 0.5, 0.99, 1]),
    "a function with a halo": lambda x: nd.map_blocks(np.gradient, x, halo=(1, 0, 0), axis=0),
    "a function of lanes": lambda x: nd.apply_gufunc(lambda t: np.ptp(t, -1), "(n)->()", x, axis=0),
    "quantiles over time": lambda x: nd.nanquantile(x, [0.1, 0.9], axis=0),
    "quantiles of everything": lambda x: nd.quantile(x, [0.1, 0.5]),
    "median filter": lambda x: nd.median_filter(x, footprint=np.eye(3), axes=(0, 2)),
    "clipped mean": lambda x: nd.sigma_clipped_stats(x, 1.5, axis=0)[0],
    "deviation of everything": lambda x: nd.median_abs_deviation(x[:100], axis=None),
    "masked median": lambda x: nd.median(x, axis=0, where=x > 0),
    "weighted median by month": lambda x: nd.median(x, 0, by=np.arange(400) % 12, weights=abs(x)),
    "median by stored labels": lambda x: nd.median(x[:100], by=(x[100:200] % 5).astype("i1")),
    "top_k": lambda x: nd.top_k(x, 9, axis=None)[1],
    "sort": lambda x: nd.sort(x, axis=None),
    "argsort": lambda x: nd.argsort(x[:100], axis=None),
    "mask": lambda x: x[x > 3],
}


@pytest.mark.parametrize("name", WORK)
def test_workers_do_the_work_and_keep_the_data(client, x, seasons, tmp_path, name):
    layout = {"chunks": (400, 10, 10)} if name == "copy" else {}
    saved = nd.save(tmp_path / "out.zarr", WORK[name](x), **layout)
    sizes = replies(client)
    assert len(sizes) >= 2 and sum(sizes) < seasons.nbytes / 8
    np.testing.assert_allclose(
        np.asarray(saved), np.asarray(WORK[name](nd.asarray(seasons))), rtol=1e-5, atol=1e-3
    )
    assert not list((tmp_path / "spill").iterdir()) and not (tmp_path / "out.zarr/.nthdim").exists()


def test_results_in_memory_and_other_targets(x, seasons, tmp_path):
    for operand in 2, seasons[:3, None], seasons[3:6, None]:
        np.testing.assert_array_equal(np.asarray(x[:99] * operand), seasons[:99] * operand)
    for target in None, tmp_path / "out.zip", tmp_path / "out.npy":
        np.testing.assert_array_equal(np.asarray(nd.save(target, x + 1)), seasons + 1)
    packed = nd.save(tmp_path / "p.zarr", x + 1, storage_dtype="i2", attrs={"scale_factor": 0.01})
    np.testing.assert_allclose(np.asarray(packed), seasons + 1, atol=0.0051)
    x[:7] = x[:7] * 3
    x *= np.arange(400, dtype="f4")[:, None, None] < 5
    np.testing.assert_array_equal(np.asarray(x[:5]), seasons[:5] * 3)
    assert not np.asarray(x[5:]).any()


def test_what_workers_cannot_read_is_read_here(x, seasons):
    total = seasons.sum(dtype="f8")
    for private in nd.wrap(seasons), nd.save(None, seasons):
        assert float(private.sum()) == pytest.approx(total, rel=1e-6)
    with x.transaction():
        x[0] = 0
        assert float(x.sum()) == pytest.approx(total - seasons[0].sum(), rel=1e-6)


def test_an_error_on_a_worker_leaves_nothing(x, tmp_path):
    (tmp_path / "x.zarr/c/70/0/0").write_bytes(b"damaged")
    for result in x + 1, nd.sort(x, axis=None):
        with pytest.raises(OSError, match="chunk c/70/0/0: it is damaged"):
            nd.save(tmp_path / "out.zarr", result)
        with pytest.raises(FileNotFoundError):
            nd.open(tmp_path / "out.zarr")
    assert not list((tmp_path / "spill").iterdir())


def test_spill_is_private_and_reclaimed(x, tmp_path):
    abandoned = tmp_path / "spill/nthdim-spill-abandoned"
    abandoned.mkdir()
    (abandoned / "lock").touch()
    (kept,) = nd.persist(x + 1)
    (folder,) = (tmp_path / "spill").iterdir()
    modes = {stat.S_IMODE(path.stat().st_mode) for path in folder.iterdir()}
    assert (stat.S_IMODE(folder.stat().st_mode), modes) == (0o700, {0o600})
    assert float(nd.sort(kept, axis=None)[-1]) == float(x.max() + 1)
    del kept
    assert not list((tmp_path / "spill").iterdir())


class Crash(distributed.WorkerPlugin):
    """Kills the worker that finishes the nth task of all, before it reports that."""

    def __init__(self, folder, nth):
        self.folder, self.nth = folder, nth

    def transition(self, key, start, finish, **_):
        if (start, finish) == ("executing", "memory") and "nthdim_tiles" in str(key):
            for turn in range(self.nth + 1):
                try:
                    (self.folder / f"turn{turn}").touch(exist_ok=False)
                except FileExistsError:
                    continue
                if turn == self.nth:
                    os.kill(os.getpid(), signal.SIGKILL)
                return


@pytest.mark.parametrize("nth", [2, 9])
def test_a_worker_is_killed(client, x, seasons, tmp_path, nth):
    """First while segments are spilled, and then while chunks are written."""
    client.wait_for_workers(2)
    client.register_plugin(Crash(tmp_path, nth), name="crash")
    saved = nd.save(tmp_path / "out.zarr", nd.sort(x, axis=None), chunks=(50_000,))
    assert (tmp_path / f"turn{nth}").exists()
    np.testing.assert_array_equal(np.asarray(saved), np.sort(seasons, axis=None))
    files = [path for path in (tmp_path / "out.zarr").rglob("*") if path.is_file()]
    assert len(files) == 1 + seasons.size // 50_000 and not list((tmp_path / "spill").iterdir())
    client.wait_for_workers(2)


def test_an_executor_must_be_a_client():
    with pytest.raises(TypeError, match="Client, not str"):
        nd.options(executor="threads")


def test_a_users_function_runs_on_the_workers_and_fails_with_its_own_exception(x):
    processes = nd.map_blocks(lambda tile: np.full(tile.shape, os.getpid()), x, dtype=int)
    assert os.getpid() not in nd.compute(processes.min(), processes.max())

    def broken_function(tile):
        raise ZeroDivisionError("in the tile")

    with pytest.raises(ZeroDivisionError, match="in the tile") as caught:
        float(nd.map_blocks(broken_function, x, dtype="f4").sum())
    assert "broken_function" in [entry.name for entry in caught.traceback]


def test_workers_read_many_files(client, seasons, tmp_path):
    for number, days in enumerate(np.split(seasons, 8)):
        packing = {"scale_factor": 0.01, "add_offset": float(number)}
        nd.save(tmp_path / f"{number}.nc/v", days, packing=packing, storage_dtype="i2")
    for x in nd.open_many(tmp_path / "*.nc", "v", 0), nd.open(tmp_path / "3.nc/v"):
        expected = np.asarray(x).max(axis=0)
        client.register_plugin(Tally(), name="tally")
        with nd.options(executor=client, memory="3MB"):
            np.testing.assert_array_equal(x.max(axis=0), expected)
        assert replies(client)
