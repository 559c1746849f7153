"""Corrects a model's bias by quantile mapping, with a distribution of its own for each pixel.

Each future value is ranked among the model's past values at its pixel, and replaced by the observed
value of that rank.
"""

import tempfile
from pathlib import Path

import nthdim as nd

SHAPE = (3650, 30, 40)


def quantile_map(future: nd.Array, past: nd.Array, observed: nd.Array) -> nd.Array:
    """Time is the first axis of each, and `past` and `observed` cover the same days."""
    # searchsorted takes a table for each pixel along the last axis.
    future, past, observed = (nd.moveaxis(x, 0, -1) for x in (future, past, observed))
    ranks = nd.searchsorted(nd.sort(past), future)
    ranks = nd.minimum(ranks, past.shape[-1] - 1)
    return nd.moveaxis(nd.take_along_axis(nd.sort(observed), ranks), -1, 0)


def main() -> None:
    rng = nd.random.default_rng(0)
    wetness = nd.linspace(1, 4, SHAPE[2])

    def rain(bias: float) -> nd.Array:
        return (rng.gamma(2, size=SHAPE) ** bias * wetness).astype("float32")

    with tempfile.TemporaryDirectory() as folder:
        # The model exaggerates heavy rain.
        made = {"observed": rain(1.0), "past": rain(1.3), "future": rain(1.3)}
        stored = {name: nd.save(Path(folder, f"{name}.zarr"), x) for name, x in made.items()}
        corrected = nd.save(Path(folder, "corrected.zarr"), quantile_map(**stored))

        print("mm a day    median   99th percentile")
        for name, x in [*stored.items(), ("corrected", corrected)]:
            median, heavy = nd.percentile(x, [50, 99]).tolist()
            print(f"{name:10}{median:8.1f}{heavy:18.1f}")


if __name__ == "__main__":
    main()
