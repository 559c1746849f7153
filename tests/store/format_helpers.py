import numpy as np
import xarray as xr


def noise(shape, dtype="f4", seed=0):
    """Values that use every byte of their dtype."""
    rng, dtype = np.random.default_rng(seed), np.dtype(dtype)
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        native = dtype.newbyteorder("=")
        return rng.integers(limits.min, limits.max, shape, native, endpoint=True).astype(dtype)
    values = rng.normal(0, 100, shape)
    if dtype.kind == "c":
        values = values + 1j * values[..., ::-1]
    return values > 0 if dtype.kind == "b" else values.astype(dtype)


def reads_as(array, expected):
    """Checks all of a stored array, and parts that cut across its chunks."""
    expected = np.asarray(expected)
    expected = expected.astype(expected.dtype.newbyteorder("="))
    keys = [...]
    if expected.ndim and expected.size:
        ends = [len(expected) - 1, 0, len(expected) // 2]
        keys += [-1, np.s_[::-2], np.s_[..., 1::3], np.s_[..., -1], ends, np.s_[..., [0, -1, 0]]]
    for key in keys:
        np.testing.assert_array_equal(np.asarray(array[key]), expected[key], strict=True)


def month(number, shape=(5, 6), calendar="standard"):
    """The daily maps of one month from January 2001 on, with bounds and a fixed coordinate."""
    on = {"calendar": calendar, "use_cftime": calendar != "standard"}
    starts = xr.date_range("2001-01-01", periods=number + 2, freq="MS", **on)
    edges = xr.date_range(starts[-2], starts[-1], freq="D", **on).values
    tas = 280 + noise((len(edges) - 1, *shape), seed=number) / 20
    tas[:, 0, 0] = np.nan
    days = xr.Dataset(
        {
            "tas": (("time", "lat", "lon"), tas, {"units": "K"}),
            "time_bnds": (("time", "bnds"), np.stack([edges[:-1], edges[1:]], 1)),
        },
        {
            "time": ("time", edges[:-1], {"bounds": "time_bnds"}),
            "lat": ("lat", np.linspace(60, 40, shape[0]), {"units": "degrees_north"}),
            "lon": ("lon", np.arange(shape[1]) * 2.0, {"units": "degrees_east"}),
            "height": 2.0,
        },
        {"title": "days"},
    )
    days.time.encoding = {"units": "days since 2001-01-01", "dtype": "f8"}
    return days
