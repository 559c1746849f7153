"""Corrects a model's bias by quantile mapping, for each pixel and each month of the year.

Each future value is looked up among the quantiles of the model's past, and replaced by the observed
value at that quantile. The observations have gaps, and there are none over the sea.
"""

import tempfile
from pathlib import Path

import nthdim as nd
import numpy as np

DAYS = np.arange("2001", "2011", dtype="datetime64[D]")
MONTHS = DAYS.astype("datetime64[M]").astype(int) % 12
SHAPE = (len(DAYS), 30, 40)
QUANTILES = np.linspace(0, 1, 101)


def quantile_map(future: nd.Array, past: nd.Array, observed: nd.Array) -> nd.Array:
    """Time is the first axis of each, and `MONTHS` labels its days."""
    tables = (nd.nanquantile(x, QUANTILES, axis=0, by=MONTHS) for x in (past, observed))
    # Each table has the axes (quantile, month, y, x).
    modelled, measured = nd.persist(*tables)
    days = [np.flatnonzero(month == MONTHS) for month in range(12)]
    mapped = [
        nd.interp(future[days[month]], modelled[:, month], measured[:, month], axis=0)
        for month in range(12)
    ]
    return nd.concat(mapped)[np.argsort(np.concatenate(days))].astype(future.dtype)


def main() -> None:
    rng = nd.random.default_rng(0)
    wet_season = (2 + np.cos(MONTHS * np.pi / 6))[:, None, None]

    def rain(bias: float) -> nd.Array:
        return (rng.gamma(2, size=SHAPE) ** bias * wet_season).astype("float32")

    is_missing = (rng.random(SHAPE) < 0.05) | (nd.arange(SHAPE[2]) < 5)
    # The model exaggerates heavy rain.
    made = {
        "observed": nd.where(is_missing, nd.nan, rain(1.0)),
        "past": rain(1.3),
        "future": rain(1.3),
    }
    with tempfile.TemporaryDirectory() as folder:
        stored = {name: nd.save(Path(folder, f"{name}.zarr"), x) for name, x in made.items()}
        corrected = nd.save(Path(folder, "corrected.zarr"), quantile_map(**stored))

        print("mm a day    median   99th percentile")
        for name, x in [*stored.items(), ("corrected", corrected)]:
            median, heavy = nd.nanpercentile(x, [50, 99]).tolist()
            print(f"{name:10}{median:8.1f}{heavy:18.1f}")


if __name__ == "__main__":
    main()
