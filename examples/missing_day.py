"""Finds the days that are missing from a stored time series, and inserts them in place.

The maps and their dates change in one transaction, so no reader and no crash finds them at odds.
"""

import tempfile
from pathlib import Path

import nthdim as nd
import numpy as np

DAY = np.timedelta64(1, "D")


def generate(path: Path) -> None:
    """Stores a year of daily maps that warm steadily, without the 10th of April."""
    days = nd.concat([nd.arange(99), nd.arange(100, 365)])
    group = nd.create_group(path)
    nd.save(group.path / "time", np.datetime64("2025-01-01") + days * DAY, dims=["time"])
    maps = 280 + 0.05 * days[:, None, None] + nd.zeros((90, 180))
    nd.save(group.path / "temperature", maps.astype("float32"), dims=["time", "y", "x"])


def repair(group: nd.Group) -> None:
    time, maps = group["time"], group["temperature"]
    with group.transaction():
        steps = (nd.diff(time) // DAY).compute()
        # From the end, so that an insertion does not move the gaps that remain.
        for before in reversed(nd.flatnonzero(steps > 1).tolist()):
            later = nd.arange(1, int(steps[before]))
            share = (later / steps[before])[:, None, None]
            dates, between = nd.compute(
                time[before] + later * DAY, maps[before] * (1 - share) + maps[before + 1] * share
            )
            time.insert(before + 1, dates)
            maps.insert(before + 1, between)
            print("Inserted", *dates.tolist())


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "daily.zarr")
        generate(path)
        repair(nd.open(path, "r+"))
        group = nd.open(path)
        print("Shape", group["temperature"].shape)
        for day in range(98, 101):
            print(group["time"][day], f"{float(group['temperature'][day, 0, 0]):.2f} K")


if __name__ == "__main__":
    main()
