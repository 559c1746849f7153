"""Lines of users' xarray scripts, which the tests and bench/climate.py both run.

`v` is a float32 cube of daily maps with gaps, `n` holds integers, and `ds` has both.
"""

import numpy as np
import xarray as xr

ORDER = """
v.median("time")
v.median()
v.quantile([0.05, 0.5, 0.95], "time")
v.quantile(0.9, "time", skipna=False)
v.quantile(0.3, ["lat", "lon"], method="nearest")
n.quantile(0.3, "time")
ds.quantile([0.1, 0.9], "time")
v.rank("time")
v.rank("lon", pct=True)
n.rank("time")
v.weighted(area).quantile([0.1, 0.9], dim=["lat", "lon"])
v.weighted(area).quantile(0.5, dim="lat")
v.weighted(area).quantile(0.5, dim="lat", skipna=False)
v.weighted(ds.cell).quantile(0.5, dim=["lon", "lat"])
"""
REDUCTIONS = """
v.mean("time")
v.mean("lon", skipna=False)
v.mean()
v.sum("time", min_count=1)
v.std(["lat", "time"], ddof=1)
v.var("time")
v.max("time") - v.min("time")
v.count("time")
(v / 290).prod("lat")
(v > 300).any("time")
(v > 270).all("lon")
(v > 295).sum("time")
n.argmax("time")
n.argmin(["lat", "lon"])["lon"]
v.idxmax("lat")
v.idxmin("lon", fill_value=-1)
v.cumsum("time")
(v / 290).cumprod("lon")
v.integrate("lat")
v.cumulative_integrate("lon")
ds.mean("time")
v.weighted(area).mean(["lat", "lon"])
v.weighted(area).std("lat")
v.weighted(ds.cell).sum(["lat", "lon"])
xr.corr(v, v**2, "time")
xr.cov(v, n, "time")
xr.dot(v.fillna(0), ds.cell, dim=["lat", "lon"])
v.polyfit("time", 1).polyfit_coefficients
v.fillna(290).polyfit("lon", 2, full=True).polyfit_residuals
v - xr.polyval(v.time, v.polyfit("time", 1).polyfit_coefficients) + 290
"""
ELEMENTWISE = """
(v - 273.15) * n / ds.cell + v.lat
np.sqrt(abs(np.sin(v)))
np.maximum(v, 290)
v.where(v > 288).fillna(0).clip(1, 295).round(1)
v.where(ds.region == 1, -1)
xr.where(v > 290, n, 0)
v.astype("float64")
v.isnull()
n.isin([1, 4])
n // 2 + n % 3
(v > 290) & ~(n == 2)
v - v.mean("time")
(v - v.mean("time")) / v.std("time")
v.combine_first(v.shift(time=1))
xr.zeros_like(v)
xr.full_like(n, 7) + n
xr.apply_ufunc(np.hypot, v, n, dask="parallelized", output_dtypes=["float32"])
xr.apply_ufunc(np.ptp, v, input_core_dims=[["time"]], kwargs={"axis": -1}, dask="parallelized")
xr.apply_ufunc(np.divmod, n, n + 1, output_core_dims=[[], []], dask="parallelized")[1]
xr.apply_ufunc(np.max, n, input_core_dims=[["time"]], vectorize=True, dask="parallelized")
xr.apply_ufunc(np.square, v, dask="allowed")
v.map_blocks(np.negative)
"""
SELECTION = """
v.sel(time=slice("2001-03", "2001-06")).isel(lon=slice(None, None, -2))
v.sel(lat=11, method="nearest")
v.sel(time=v.time.dt.month == 7)
v.sel(time=v.time.dt.season == "DJF").mean("time")
v.isel(time=[3, 1, 3], lon=[4, 0])
v.isel(time=2, lat=[0, 2], lon=slice(1, 4))
v.isel(lat=stations, lon=stations)
(v * 2).isel(lat=stations, lon=stations)
v.isel(time=n.argmax("time").compute()).drop_vars("time")
v.where((v.lat > 0), drop=True)
v.dropna("lat", how="all")
v.drop_isel(time=[0, 5])
v.thin(time=7)
v.sortby("lat", ascending=False)
v.reindex(lon=[1.0, 2.5, 4.0])
v.reindex(lon=[1.1, 2.6], method="nearest")
xr.align(v[5:], v[:-5], join="outer")[0]
"""
SHAPE = """
v.transpose("lon", "time", "lat")
v.stack(point=["lat", "lon"]).median("point")
v.stack(point=["lat", "lon"]).unstack()
v.stack(point=["lat", "lon"])[:, 1:].unstack()
n.stack(point=["lat", "lon"])[:, ::-1][:, 1:].unstack(fill_value=-1)
xr.concat([v, v + 1], "member").mean("member")
xr.concat([v[9:], v[:9]], "time")
v.expand_dims(member=2)
ds.cell.broadcast_like(v)
ds[["v", "n"]].to_dataarray()
v.shift(time=2)
n.shift(lon=-1, fill_value=0)
v.roll(lon=2, roll_coords=True)
v.diff("time")
v.pad(lon=1, mode="wrap")
v.pad(lat=(1, 2))
v.pad(lat=2, lon=1, mode="mean")
n.pad(lon=(1, 2), mode="median", stat_length=2)
v.chunk(time=30).mean("time")
ds.chunk({"time": -1, "lat": 2}).unify_chunks().max("time")
v.copy().persist() + 1
"""
WINDOWS = """
v.rolling(time=5).mean()
v.rolling(time=5, center=True, min_periods=2).mean()
v.rolling(time=4, center=True).sum()
v.rolling(time=7, min_periods=1).max()
v.rolling(time=7, center=True).std()
v.rolling(time=3).count()
v.rolling(time=7).median()
v.rolling(time=4, center=True, min_periods=2).median()
n.rolling(time=5, center=True).median()
(v > 290).rolling(time=3).sum()
v.rolling(lat=3, lon=3, center=True, min_periods=1).mean()
ds[["v", "n"]].rolling(time=3).min()
v.rolling(time=3).construct("w", stride=2).mean("w")
v.coarsen(time=7, boundary="trim").mean()
v.coarsen(lat=2, lon=2, boundary="pad").max()
v.coarsen(time=10, boundary="trim").construct(time=("decad", "day")).median("day")
v.ffill("time")
v.bfill("time", limit=1)
v.ffill("lon", limit=2)
v.interpolate_na("time")
v.interpolate_na("time", method="nearest", limit=1)
v.interp(lat=[-12.0, 3.0, 99.0])
v.interp(lat=stations * 9.0, lon=stations + 0.5)
v.interp(lon=[0.2, 3.7], method="nearest")
ds[["v", "cell"]].interp(lon=[1.5])
v.differentiate("lat")
v.differentiate("time", datetime_unit="D")
n.differentiate("lon", edge_order=2)
"""
GROUPS = """
v.groupby("time.month").mean()
v.groupby("time.month").mean(skipna=False)
v.groupby("time.month").mean(...)
v.groupby("time.month").mean(["lon", "time"])
v.groupby("time.season").mean("lat")
v.groupby("time.month").median()
v.groupby("time.month").quantile([0.1, 0.9])
v.groupby("time.season").quantile(0.9)
v.groupby("time.season").quantile(0.9, method="lower", skipna=False)
v.groupby("time.month").std(ddof=1)
v.groupby("time.year").var()
v.groupby("time.year").max()
v.groupby("time.season").min()
v.groupby("time.month").sum(min_count=55)
v.groupby("time.month").count()
n.groupby("time.month").sum()
n.groupby("time.season").mean()
(v > 300).groupby("time.year").sum()
(v > 300).groupby("time.month").any()
(v > 275).groupby("time.season").all()
(v / 290).groupby("time.year").prod()
v.groupby("time.year").cumsum()
v.groupby("time.month").first()
v.groupby("time.season").last(skipna=False)
v.groupby("time.dayofyear").mean()
v.transpose("lat", "time", "lon").groupby("time.month").mean()
ds.groupby("time.season").mean()
ds.groupby("time.year").quantile([0.5, 0.9])
ds.assign(day=ds.time.dt.day).groupby("time.year").max()
v.groupby(ds.region.compute()).mean()
v.groupby(ds.region.compute()).median(...)
v.groupby_bins("lat", [-90, -10, 10, 11, 90]).mean()
v.groupby(["time.year", "time.season"]).mean()
v.groupby("time.year").map(lambda year: year - year.mean("time"))
v.groupby("time.month") - v.groupby("time.month").mean()
v.groupby("time.dayofyear") - v.groupby("time.dayofyear").mean()
v.groupby("time.month") / v.groupby("time.month").max().compute()
ds[["v", "n"]].groupby("time.season") - ds[["v", "n"]].groupby("time.season").mean().compute()
v.groupby("time.month").fillna(v.groupby("time.month").mean())
v.groupby("time.month").where(v.groupby("time.month").mean() > 290, 0)
v.groupby("time.month").cumsum()
v.groupby("time.season").map(lambda days: days - days.mean("time"))
v - v.groupby("time.month").mean().sel(month=v.time.dt.month)
v.rolling(time=5, center=True).construct("w").groupby("time.dayofyear").quantile(0.9, ["time", "w"])
v.resample(time="MS").mean()
v.resample(time="MS").median()
v.resample(time="QS-DEC").quantile([0.1, 0.9])
v.resample(time="YS").max()
v.resample(time="10D").sum()
v.resample(time="YS").std()
v.resample(time="MS").count()
v.resample(time="MS").last()
(v > 295).resample(time="YS").sum("time")
ds[["v", "n"]].resample(time="YS").mean()
v.sel(time=v.time.dt.month != 3).resample(time="MS").median()
n.sel(time=n.time.dt.month != 3).resample(time="MS").sum()
v.resample(time="YS").map(lambda year: year.fillna(0).argmax("time"))
v[::10].resample(time="5D").ffill()
v[::10].resample(time="5D").interpolate()
"""
CALLS = [
    line
    for lines in (ORDER, REDUCTIONS, ELEMENTWISE, SELECTION, SHAPE, WINDOWS, GROUPS)
    for line in lines.strip().splitlines()
]


def daily_maps(days, lats, lons, calendar="standard"):
    rng = np.random.default_rng(0)
    time = xr.date_range("2000-01-01", periods=days, calendar=calendar, unit="ns")
    v = rng.standard_normal((days, lats, lons), np.float32) * 5 + 290
    v[rng.random(v.shape, np.float32) < 0.05] = v[:, 0, 0] = np.nan
    dims = ("time", "lat", "lon")
    return xr.Dataset(
        {
            "v": (dims, v, {"units": "K"}),
            "n": (dims, rng.integers(0, 9, v.shape, np.int16)),
            "cell": (dims[1:], rng.random((lats, lons)) + 0.5),
            "region": (dims[1:], rng.integers(0, 3, (lats, lons))),
        },
        {"time": time, "lat": np.linspace(-50, 50, lats), "lon": np.arange(float(lons))},
        {"title": "daily maps"},
    )


def run(call, ds):
    names = {
        "ds": ds,
        "v": ds.v,
        "n": ds.n,
        "area": np.cos(np.deg2rad(ds.lat)),
        "stations": xr.DataArray([1, 3, 2], dims="station"),
    }
    return eval(call, {"np": np, "xr": xr} | names)
