"""Combines frames of the sky by a clipped mean, which drops cosmic rays and satellite trails."""

import argparse
import tempfile
from pathlib import Path

import matplotlib.pyplot as plt
import nthdim as nd
import numpy as np

SHAPE = (30, 300, 400)


def observe() -> tuple[np.ndarray, np.ndarray]:
    """A sky of stars, and noisy frames of it that have outliers."""
    rng = np.random.default_rng(0)
    y, x = np.indices(SHAPE[1:])
    stars = zip(rng.integers(0, SHAPE[1:], (80, 2)), rng.uniform(20, 400, 80), strict=True)
    sky = 100 + sum(peak * np.exp(-((y - at[0]) ** 2 + (x - at[1]) ** 2) / 6) for at, peak in stars)
    frames = rng.poisson(sky, SHAPE).astype("uint16")
    frames[rng.random(SHAPE) < 0.001] += 2000
    for frame in frames[::10]:
        frame[abs(y - rng.uniform(-1, 1) * (x - 200) - 150) < 1] += 1500
    return sky, frames


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("picture", nargs="?", default="stack.png", help="where to draw the result")
    picture = parser.parse_args().picture

    sky, frames = observe()
    with tempfile.TemporaryDirectory() as folder:
        stack = nd.save(Path(folder, "frames.zarr"), frames, chunks=(1, *SHAPE[1:]))
        clipped, _, _ = nd.sigma_clipped_stats(stack, sigma=3, axis=0)
        results = map(np.asarray, nd.compute(stack[0], stack.mean(axis=0), clipped))
        images = dict(zip(["one frame", "mean", "clipped mean"], results, strict=True))

    figure, panels = plt.subplots(1, 3, figsize=(12, 3.4), layout="constrained")
    print("image           error in counts")
    for panel, (name, image) in zip(panels, images.items(), strict=True):
        print(f"{name:16}{np.std(image - sky):15.1f}")
        panel.imshow(image, cmap="gray", vmin=90, vmax=180)
        panel.set(title=name, xticks=[], yticks=[])
    figure.savefig(picture)


if __name__ == "__main__":
    main()
