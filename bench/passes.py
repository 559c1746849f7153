"""Streamed work beside the time of one read, which is that of `max`.

`passes.py [SCALE] [PATTERN]`. The cubes have 7,500 maps of 200 x 250 times SCALE pixels (1.5 GB
at 1), with four maps in a block, and the budget is 1 kB for each pixel. Quantiles are checked
against NumPy on some rows of pixels. Files go to a temporary folder in the working directory.
"""

import re
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import nthdim as nd
import numpy as np
from race import best_time, close, duration, once

STEPS, ROWS, COLUMNS = 7500, 200, 250
Q = [0.05, 0.5, 0.95]
DAY = np.arange(STEPS, dtype="f4")[:, None, None]
Job = Callable[[nd.Array], nd.Array]

CLIMATES: dict[str, Job] = {
    "seasonal": lambda noise: 285 + 10 * np.sin(DAY / 58) + 4 * noise,
    "trending": lambda noise: 285 + DAY / 500 + 4 * noise,
    "mostly zero": lambda noise: nd.maximum(noise - 0.7, 0) ** 2 * 400,
}
STENCILS: dict[str, Job] = {
    "`diff` over time": lambda x: nd.diff(x, axis=0),
    "`diff` along rows": lambda x: nd.diff(x, axis=2),
    "sum of four neighbours": lambda x: (
        x[:, 2:, 1:-1] + x[:, :-2, 1:-1] + x[:, 1:-1, 2:] + x[:, 1:-1, :-2]
    ),
}
PLANS: dict[str, Callable[[nd.Array, int], nd.Array]] = {
    "slices": lambda x, count: nd.concat([x[i : i + 2] for i in range(count)]).sum(),
    "gathers": lambda x, count: nd.stack(
        [nd.take(x, [i, i + 50], axis=0).sum() for i in range(count)]
    ),
    "groups": lambda x, count: nd.median(x, axis=0, by=np.arange(STEPS) % count),
    "sources": lambda x, count: nd.concat(
        [nd.create(None, (30, 100, 100), "f4") for _ in range(count)]
    ).mean(axis=0),
}


def cube(path: Path, climate: Job, columns: int) -> nd.Array:
    """Values in steps of 1/256, as instruments give them."""
    maps = (4, ROWS, columns)
    with nd.options(memory="300MB"):
        noise = nd.random.default_rng(0).random((STEPS, ROWS, columns), dtype="f4")
        values = nd.round(climate(noise) * 256) / 256
        return nd.save(path, values, chunks=maps, blocks=maps, mode="w")


def row(name: str, x: nd.Array, work: Job, target: float) -> str:
    """The best times of `work` and of `max`."""
    read = best_time(lambda: x.max().compute(), 0)
    seconds = best_time(lambda: work(x).compute(), 0)
    ratio = f"{seconds / read:.1f}x" + ("" if seconds / read <= target else " (short)")
    plan = nd.explain(work(x)).splitlines()[-1]
    return f"| {name} | {duration(seconds)} | {duration(read)} | {ratio} | {target:g}x | {plan} |"


def rows(path: Path, columns: int, pattern: str) -> Iterator[str]:
    quantiles = partial(nd.quantile, q=Q, axis=0)
    for climate in CLIMATES:
        name = f"three quantiles of each pixel, {climate}"
        if re.search(pattern, name):
            x = cube(path, CLIMATES[climate], columns)
            close(quantiles(x).compute()[:, ::50], np.quantile(np.asarray(x[:, ::50]), Q, axis=0))
            yield row(name, x, quantiles, 5)
    stencils = {name: work for name, work in STENCILS.items() if re.search(pattern, name)}
    if stencils:
        x = cube(path, CLIMATES["seasonal"], columns)
    for name, stencil in stencils.items():
        yield row(f"maximum of {name}", x, partial(maximum_of, stencil), 1.4)


def maximum_of(stencil: Job, x: nd.Array) -> nd.Array:
    return stencil(x).max()


def planning() -> None:
    print("\n| planning | each of 1,000 | each of 4,000 |\n| --- | ---: | ---: |")
    x = nd.create(None, (STEPS, ROWS, COLUMNS), "f4", chunks=(4, ROWS, COLUMNS)) + 1
    for name, work in PLANS.items():
        times = [once(partial(nd.explain, work(x, count)))[0] / count for count in (1000, 4000)]
        print(f"| {name} | {' | '.join(map(duration, times))} |", flush=True)


def main(scale: str = "1", pattern: str = "") -> None:
    columns = round(COLUMNS * float(scale))
    print("| work | time | `max` | ratio | target | plan |")
    print("| --- | ---: | ---: | ---: | ---: | --- |")
    with tempfile.TemporaryDirectory(dir=".") as folder, nd.options(memory=1000 * ROWS * columns):
        for line in rows(Path(folder, "cube.zarr").resolve(), columns, pattern):
            print(line, flush=True)
        if re.search(pattern, "planning"):
            planning()


if __name__ == "__main__":
    main(*sys.argv[1:])
