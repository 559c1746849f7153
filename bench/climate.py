"""Climate work through xarray, against the same lines on Dask and flox.

scripts/bench climate [SCALE] [PATTERN]: 30 years of daily maps, 700 MB times SCALE, under a budget
of 150 MB. The peers have no limit. PATTERN picks races by name. The pattern "suite" times every
call of the test suite instead, on a tenth of the data.
"""

import math
import re
import shutil
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import nthdim as nd
import numpy as np
import xarray as xr
from race import duration, once

sys.path.append(str(Path(__file__).parents[1] / "tests"))
import xarray_calls

DAYS = 10957
CELLS = 16000
BUDGET = "150MB"
# The store's own chunks, and whole series, which order statistics over time need on Dask.
DASK_CHUNKS = {"as stored": {}, "by series": {"time": -1, "lat": "auto"}}


@dataclass
class Job:
    name: str
    work: Callable[[xr.Dataset], Any]
    target: float
    # xclim's spelling, which Dask then runs instead: it takes minutes over xarray's own.
    rival: Callable[[xr.Dataset], Any] | None = None
    is_saved: bool = False
    # On the store's chunks Dask refuses it, or spends a minute on its tasks alone.
    needs_series: bool = False


def threshold(ds: xr.Dataset) -> xr.DataArray:
    windows = ds.v.rolling(time=5, center=True).construct("window")
    return windows.groupby("time.dayofyear").quantile(0.9, ["time", "window"])


def hot_days(ds: xr.Dataset) -> xr.DataArray:
    return (ds.v.groupby("time.dayofyear") > threshold(ds)).resample(time="YS").sum()


def xclim_threshold(ds: xr.Dataset) -> xr.DataArray:
    from xclim.core.calendar import percentile_doy

    return percentile_doy(ds.v, window=5, per=90, alpha=1, beta=1).squeeze("percentiles")


def xclim_hot_days(ds: xr.Dataset) -> xr.DataArray:
    from xclim.core.calendar import resample_doy

    # The body of `tx90p`, without its checks of units and of missing days.
    return (ds.v > resample_doy(xclim_threshold(ds), ds.v)).resample(time="YS").sum()


def anomalies(period: str, ds: xr.Dataset) -> xr.DataArray:
    groups = ds.v.groupby(f"time.{period}")
    return groups - groups.mean()


def line(call: str, target: float) -> Job:
    needs_series = "groupby" in call and any(word in call for word in ("quantile", "median"))
    return Job(f"`{call}`", partial(xarray_calls.run, call), target, needs_series=needs_series)


JOBS = [
    line('v.quantile([0.05, 0.5, 0.95], "time")', 8),
    line('v.groupby("time.month").quantile([0.1, 0.9])', 8),
    line('v.groupby("time.season").quantile(0.9)', 8),
    Job(
        "day-of-year 90th percentile, 5-day window",
        threshold,
        15,
        xclim_threshold,
        needs_series=True,
    ),
    Job("days above it in each year", hot_days, 15, xclim_hot_days, needs_series=True),
    *(
        Job(f"anomalies by {by}, saved", partial(anomalies, by), 3, is_saved=True)
        for by in ("month", "dayofyear")
    ),
]


def contenders(job: Job, path: Path) -> dict[str, Callable[[], Any]]:
    """Each opens the store, and ends with values in memory or with the path of a new store."""

    def finish(result: Any, save: Callable[[Any, Path], Any], name: str) -> Any:
        if not job.is_saved:
            return result.compute()
        shutil.rmtree(target := path.with_name(name), ignore_errors=True)
        save(result.drop_encoding(), target)
        return target

    def ours() -> Any:
        with nd.options(memory=BUDGET):
            result = job.work(xr.open_dataset(path, engine="nthdim"))
            return finish(result, lambda x, target: nd.save(target, x), "ours.zarr")

    def on_dask(work: Callable[[xr.Dataset], Any], chunks: dict[str, Any]) -> Any:
        ds = xr.open_zarr(path).chunk(chunks)
        try:
            result = work(ds)
        except ValueError:
            # flox refuses the quantiles of a group that spans several chunks.
            with xr.set_options(use_flox=False):
                result = work(ds)
        if job.is_saved:
            # Zarr needs even chunks, and groups leave uneven ones.
            result = result.chunk(ds.v.chunksizes)
        return finish(result, xr.DataArray.to_zarr, "theirs.zarr")

    works = {"nthdim": ours}
    if job.rival:
        return works | {"xclim on Dask": partial(on_dask, job.rival, DASK_CHUNKS["by series"])}
    for name, chunks in DASK_CHUNKS.items():
        if chunks or not job.needs_series:
            works[f"Dask, {name}"] = partial(on_dask, job.work, chunks)
    return works


def agree(ours: Any, theirs: Any, is_xclim: bool) -> None:
    if isinstance(ours, Path):
        ours, theirs = (xr.open_zarr(each).v[::97] for each in (ours, theirs))
    dims = list(ours.dims)
    ours, theirs = (x.reset_coords(drop=True).transpose(*dims) for x in (ours, theirs))
    if not is_xclim:
        is_count = isinstance(ours, xr.DataArray) and ours.dtype.kind == "i"
        # A value within rounding of its threshold may fall on either side.
        xr.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=2 if is_count else 1e-2)
    else:
        # xclim stretches the thresholds of 365 days over 366, so only their level is the same.
        np.testing.assert_allclose(float(ours.mean()), float(theirs.mean()), rtol=0.1)


def timed(work: Callable[[], Any]) -> tuple[float, Any]:
    """The best of three calls, or fewer if they are slow. The first may compile Numba's code."""
    first, result = once(work)
    repeats = 2 if first < 5 else 1 if first < 30 else 0
    return min([first, *(once(work)[0] for _ in range(repeats))]), result


def rows(jobs: list[Job], path: Path) -> Iterator[list[str]]:
    for job in jobs:
        works = contenders(job, path)
        us, ours = timed(works.pop("nthdim"))
        times = {}
        for peer, work in works.items():
            try:
                times[peer], theirs = timed(work)
            except (NotImplementedError, TypeError, ValueError) as error:
                print(f"{job.name}: {peer} cannot: {str(error)[:80]}", file=sys.stderr)
                continue
            try:
                agree(ours, theirs, peer.startswith("xclim"))
            except AssertionError as error:
                times[f"{peer} (another result)"] = times.pop(peer)
                print(f"{job.name}: {peer} disagrees: {error}", file=sys.stderr)
                continue
            print(f"{job.name}: {peer}, {duration(times[peer])}", file=sys.stderr)
        if not times:
            yield [job.name, duration(us), "none can", "", ""]
            continue
        peer = min(times, key=times.__getitem__)
        ratio = times[peer] / us
        verdict = f"{ratio:.1f}x" + ("" if ratio >= job.target else " (short)")
        theirs = f"{peer}, {duration(times[peer])}"
        yield [job.name, duration(us), theirs, verdict, f"{job.target:g}x"]


def main() -> None:
    warnings.simplefilter("ignore")
    words = sys.argv[1:]
    scale = float(words.pop(0)) if words and words[0][0].isdigit() else 1
    jobs = JOBS
    if words[:1] == ["suite"]:
        jobs, words, scale = [line(call, 1.5) for call in xarray_calls.CALLS], words[1:], scale / 10
    jobs = [job for job in jobs if re.search("|".join(words), job.name)]
    side = max(5, round(math.sqrt(CELLS * scale)))
    with tempfile.TemporaryDirectory(dir=".") as folder:
        path = Path(folder, "maps.zarr").resolve()
        # A month of maps in each chunk, with zarr-python's own codecs.
        chunks = {name: {"chunks": (30, side, side)} for name in ("v", "n")}
        xarray_calls.daily_maps(DAYS, side, side).to_zarr(path, encoding=chunks)
        print("| work | nthdim | fastest peer | ratio | target |")
        print("| --- | ---: | --- | ---: | ---: |")
        for cells in rows(jobs, path):
            print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
