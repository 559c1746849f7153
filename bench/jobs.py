"""Races groups, weights, filters and robust statistics against the usual tools for them."""

import argparse
import sys
import warnings
from collections.abc import Iterator
from functools import partial
from typing import Any

import nthdim as nd
import numpy as np
from numpy.typing import NDArray
from race import Entry, Race, Work, close, named, run

Array = NDArray[Any]

Q = [0.1, 0.5, 0.9]


def normal(*shape: int, dtype: str = "float32", seed: int = 0) -> Array:
    return np.random.default_rng(seed).standard_normal(shape, dtype=dtype)


def near(ours: Any, theirs: Any) -> None:
    """For peers that compute in float32, or by a slightly different definition."""
    np.testing.assert_allclose(np.asarray(ours), np.asarray(theirs), rtol=1e-3, atol=1e-3)


def daily(values: Array, start: str = "1961") -> Any:
    import xarray as xr

    time = xr.date_range(start, periods=len(values), calendar="noleap", use_cftime=True)
    return xr.DataArray(values, {"time": time}, ("time", "y", "x"), attrs={"units": "K"})


def day_of_year() -> Race:
    from xclim.core.calendar import percentile_doy

    x = normal(30 * 365, 30, 40)
    labels, labelled = np.arange(len(x)) % 365, daily(x)

    def by_numpy() -> Array:
        days = (np.arange(day, len(x), 365)[:, None] + np.arange(-2, 3) for day in range(365))
        windows = (x[each[(each >= 0) & (each < len(x))]] for each in days)
        return np.stack([np.quantile(window, 0.9, axis=0) for window in windows])

    def by_xclim() -> Array:
        found = percentile_doy(labelled, window=5, per=90, alpha=1, beta=1)
        return found.squeeze().transpose("dayofyear", "y", "x").values

    ours = partial(nd.nanquantile, x, 0.9, axis=0, by=labels, window=5)
    return Race("", ours, {"NumPy": by_numpy, "xclim": by_xclim}, agree=near)


def weighted(shape: tuple[int, ...], dtype: str, method: str) -> Race:
    import xarray as xr

    x, weights = normal(*shape, dtype=dtype), np.random.default_rng(1).random(shape[0])
    peers: dict[str, Work] = {
        "NumPy": lambda: np.quantile(x, Q, axis=0, weights=weights, method=method)
    }
    if method == "linear":
        labelled = xr.DataArray(x).weighted(xr.DataArray(weights))
        peers = {"xarray": lambda: labelled.quantile(Q, dim="dim_0")}
    return Race("", lambda: nd.quantile(x, Q, 0, weights=weights, method=method), peers, agree=near)


def median_by_label(groups: int) -> Race:
    import duckdb
    import flox
    import numpy_groupies as npg
    import polars as pl

    x = normal(5_000_000)
    labels = np.random.default_rng(1).integers(0, groups, len(x))
    frame = pl.DataFrame({"label": labels, "x": x})
    database = duckdb.connect()
    database.register("source", frame.to_arrow())
    database.execute("create table frame as select * from source")
    query = "select median(x) as x from frame group by label order by label"
    peers: dict[str, Work] = {
        "Polars": lambda: frame.group_by("label").median().sort("label")["x"],
        "DuckDB": lambda: database.execute(query).fetchnumpy()["x"],
        "flox": lambda: flox.groupby_reduce(x, labels, func="median")[0],
    }
    if groups < 1000:
        peers["numpy_groupies"] = lambda: npg.aggregate_np(labels, x, np.median)
    return Race("", lambda: nd.median(x, by=labels), peers, agree=close)


def total_by_label(name: str, shape: tuple[int, ...], groups: int) -> Race:
    import flox
    import numbagg

    x = normal(*shape)
    labels = np.random.default_rng(1).permutation(len(x)) % groups
    by_numbagg = getattr(numbagg, f"group_{name}")
    last, expected = np.moveaxis(x, 0, -1), np.arange(groups)

    def by_flox(engine: str) -> Array:
        found = flox.groupby_reduce(
            last, labels, func=name, expected_groups=expected, engine=engine
        )
        return np.moveaxis(found[0], -1, 0)

    peers: dict[str, Work] = {
        "numbagg": lambda: np.moveaxis(by_numbagg(x, labels, axis=0, num_labels=groups), -1, 0),
        "flox": partial(by_flox, "numbagg"),
    }
    return Race("", lambda: getattr(nd, name)(x, 0, by=labels, groups=groups), peers, agree=near)


def picture(shape: tuple[int, ...], dtype: str) -> Array:
    """Smooth waves with noise on them, over most of the range of an integer dtype."""
    waves = sum(np.sin(along / 40) for along in np.indices(shape, "f4", sparse=True)) / len(shape)
    x = np.clip(0.5 + 0.3 * waves + 0.05 * normal(*shape), 0, 1)
    return (x * (1 if dtype.startswith("float") else np.iinfo(dtype).max)).astype(dtype)


def median_filter(shape: tuple[int, ...], dtype: str, size: int) -> Race:
    import cv2
    import diplib
    from scipy import ndimage

    x = picture(shape, dtype)
    peers: dict[str, Work] = {}
    if len(shape) == 2 and (size <= 5 or dtype == "uint8"):
        peers["OpenCV"] = lambda: cv2.medianBlur(x, size)
    else:
        kernel, image = diplib.Kernel(size, "rectangular"), diplib.Image(x, None)
        peers["DIPlib"] = lambda: diplib.MedianFilter(image, kernel, ["zero order"])
        # For larger windows SciPy takes several times as long as DIPlib.
        if size ** len(shape) < 50:
            peers["SciPy"] = lambda: ndimage.median_filter(x, size, mode="nearest")
    return Race("", lambda: nd.median_filter(x, size, mode="nearest"), peers)


def combine(name: str, frames: int) -> Race:
    from astropy.stats import sigma_clipped_stats
    from scipy import stats

    x = 1000 + 10 * normal(frames, 400, 500)
    x[np.random.default_rng(1).random(x.shape) < 0.01] += 500
    if name == "sigma_clipped_stats":
        peers = {"astropy": lambda: sigma_clipped_stats(x, axis=0)}
        return Race("", lambda: nd.sigma_clipped_stats(x, axis=0), peers, agree=near)
    arguments = {"mode": [x.astype("uint16")], "trim_mean": [x, 0.2]}.get(name, [x])
    ours, theirs = (partial(getattr(module, name), *arguments) for module in (nd, stats))
    return Race("", ours, {"SciPy": theirs}, agree=near)


def interp() -> Race:
    x = normal(3650, 40, 50)
    xp, fp = (np.sort(normal(100, 40, 50, seed=seed), axis=0) for seed in (1, 2))

    def by_loop() -> Array:
        result = np.empty((40, 50, len(x)))
        for pixel in np.ndindex(40, 50):
            result[pixel] = np.interp(x[:, *pixel], xp[:, *pixel], fp[:, *pixel])
        return np.moveaxis(result, -1, 0)

    return Race("", lambda: nd.interp(x, xp, fp, axis=0), {"NumPy": by_loop}, agree=close)


def quantile_mapping() -> Race:
    # xsdba 0.7 cannot be imported if it finds xclim 1.0, which it does not need here.
    sys.modules["xclim"] = None
    from xsdba import EmpiricalQuantileMapping

    observed, past, future = (normal(3650, 30, 40, seed=seed) + seed for seed in range(3))
    q = (np.arange(50) + 0.5) / 50

    def ours() -> Any:
        modelled = nd.nanquantile(past, q, axis=0)
        shifts = nd.nanquantile(observed, q, axis=0) - modelled
        return future + nd.interp(future, modelled, shifts, axis=0)

    labelled = [daily(each) for each in (observed, past, future)]

    def by_xsdba() -> Array:
        mapping = EmpiricalQuantileMapping.train(*labelled[:2], nquantiles=50, kind="+")
        return mapping.adjust(labelled[2], interp="linear").transpose("time", "y", "x").values

    return Race("", ours, {"xsdba": by_xsdba}, agree=near)


def theil_sen(years: int) -> Race:
    from scipy import stats

    y = normal(years, 50, 60, dtype="float64")
    earlier, later = np.triu_indices(years, 1)

    def by_numpy() -> Array:
        rows = np.moveaxis(y, 0, -1).copy()
        slopes = ((row[:, later] - row[:, earlier]) / (later - earlier) for row in rows)
        return np.stack([np.median(each, axis=-1, overwrite_input=True) for each in slopes])

    peers = {"NumPy": by_numpy, "SciPy": lambda: stats.theilslopes(y, axis=0).slope}
    return Race("", lambda: nd.theil_sen(y, axis=0), peers, agree=close)


def lexsort(kinds: str) -> Race:
    import polars as pl

    rng, size = np.random.default_rng(0), 2_000_000
    keys = [rng.integers(0, 1000, size) if kind == "i" else rng.random(size) for kind in kinds]
    frame = pl.DataFrame(keys[::-1])
    order = pl.arg_sort_by(frame.columns, maintain_order=True)
    peers = {"NumPy": lambda: np.lexsort(keys), "Polars": lambda: frame.select(order).to_series()}
    return Race("", lambda: nd.lexsort(keys), peers)


def entries() -> Iterator[Entry]:
    yield "90th percentile by day of year, window 5, 10950 x 30 x 40", 25, day_of_year
    for method in "inverted_cdf", "linear":
        name = f"3 weighted quantiles, {method},"
        yield f"{name} 5e6 float64", 50, partial(weighted, (5_000_000,), "float64", method)
        yield f"{name} 365 x 100 x 100", 20, partial(weighted, (365, 100, 100), "float32", method)
    for groups in 300, 10_000, 200_000:
        yield f"median of 5e6 by {groups:,} labels", 3, partial(median_by_label, groups)
    for name in "nanmean", "nanmax":
        for shape, groups in ((10**7,), 300), ((10**7,), 200_000), ((3650, 100, 100), 12):
            race = partial(total_by_label, name, shape, groups)
            yield f"{name} of {' x '.join(map(str, shape))} by {groups:,} labels", 2, race
    filters = [
        *[((3000, 4000), dtype, 3, 1) for dtype in ("uint8", "uint16", "float32")],
        *[((3000, 4000), dtype, 5, 2) for dtype in ("uint8", "uint16", "float32")],
        *[((1500, 2000), "uint8", size, 2) for size in (7, 15, 31, 101)],
        *[((750, 1000), d, size, 40) for d in ("uint16", "float32") for size in (7, 11, 15)],
        *[((48, 128, 128), d, size, 40) for d in ("uint16", "float32") for size in (3, 5)],
        *[((500, 600), d, size, 25) for d in ("uint16", "float32") for size in (25, 51)],
    ]
    for shape, dtype, size, target in filters:
        name = f"median filter of {size}, {' x '.join(map(str, shape))} {dtype}"
        yield name, target, partial(median_filter, shape, dtype, size)
    for name in "sigma_clipped_stats", "median_abs_deviation", "trim_mean", "mode":
        for frames in 15, 60:
            yield f"{name} of {frames} frames of 400 x 500", 20, partial(combine, name, frames)
    yield "interp along time, 3650 x 40 x 50 through 100 points", 6, interp
    yield "quantile mapping, 3650 x 30 x 40", 10, quantile_mapping
    for years in 40, 100:
        yield f"Theil-Sen slopes of {years} x 50 x 60", 5, partial(theil_sen, years)
    yield "lexsort of 2e6 by an integer and a float", 3, partial(lexsort, "fi")
    yield "lexsort of 2e6 by three integers", 3, partial(lexsort, "iii")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="?", default="", help="run the rows that match this pattern")
    warnings.simplefilter("ignore")
    run(named(entries(), parser.parse_args().only))


if __name__ == "__main__":
    main()
