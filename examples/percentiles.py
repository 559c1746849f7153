"""The 5th, 50th and 95th percentile over time of each pixel of a stored array."""

import argparse
import tempfile
import time
from pathlib import Path

import nthdim as nd


def generate(path: Path) -> Path:
    """Stores a year of daily temperatures on a 200 x 200 grid, with 5% of them missing."""
    rng, shape = nd.random.default_rng(0), (365, 200, 200)
    season = 8 * nd.sin(nd.linspace(0, 2 * nd.pi, shape[0]))[:, None, None]
    latitude = nd.linspace(300, 270, shape[1])[:, None]
    cube = latitude + season + rng.normal(0, 2, shape)
    cube[rng.uniform(0, 1, shape) < 0.05] = nd.nan
    nd.save(path, cube.astype("float32"), dims=["time", "y", "x"])
    return path


def report(path: Path) -> None:
    cube = nd.open(path)
    if not isinstance(cube, nd.Array):
        raise SystemExit(f"{path} is a group; name one of its arrays: {', '.join(cube)}")
    start = time.perf_counter()
    limits = nd.nanpercentile(cube, [5, 50, 95], axis=0).compute()
    milliseconds = 1000 * (time.perf_counter() - start)
    print(limits)
    print(f"Read {cube.dtype} of shape {cube.shape} and took its exact percentiles")
    print(f"along the first axis in {milliseconds:.0f} ms.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("array", nargs="?", type=Path, help="a Zarr array or a .npy file")
    path = parser.parse_args().array
    with tempfile.TemporaryDirectory() as folder:
        try:
            report(path or generate(Path(folder, "cube.zarr")))
        except (OSError, ValueError) as error:
            raise SystemExit(str(error)) from None


if __name__ == "__main__":
    main()
