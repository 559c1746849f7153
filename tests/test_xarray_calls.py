"""Users' xarray calls on our arrays, against the same calls on NumPy's."""

import importlib.util
import re
import subprocess
import sys
from pathlib import Path

import nthdim as nd
import numpy as np
import pytest
import xarray as xr
from hiding import hiding
from xarray_calls import CALLS, daily_maps, run

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
OPTIONAL = ["bottleneck", "dask", "distributed", "flox", "numbagg", "zarr"]
IS_BARE = importlib.util.find_spec("bottleneck") is None
# xarray itself cannot do these without Bottleneck or numbagg.
NEED_BOTTLENECK = (".rank(", '.ffill("', '.bfill("')


@pytest.fixture(scope="module", params=["standard", "360_day"])
def datasets(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("calls") / "maps.zarr"
    plain = daily_maps(550, 4, 5, request.param)
    nd.save(path, plain, chunks={"time": 100})
    return xr.open_dataset(path, engine="nthdim"), plain


@pytest.mark.parametrize("call", CALLS)
def test_call_is_deferred_and_agrees(datasets, call):
    needs_bottleneck = any(name in call for name in NEED_BOTTLENECK)
    if IS_BARE and needs_bottleneck:
        pytest.skip("xarray needs Bottleneck for it")
    ours, plain = datasets
    result = run(call, ours)
    with xr.set_options(use_flox=False, use_numbagg=False, use_bottleneck=needs_bottleneck):
        # Chunks change no value, and on NumPy's arrays they need Dask.
        expected = run(re.sub(r"\.chunk\(.*?\)", "", call), plain)
    pairs = [(result, expected)]
    if isinstance(result, xr.Dataset):
        assert set(result) == set(expected) and result.attrs == expected.attrs
        pairs = [(result[name], expected[name]) for name in result]
    is_picked = "stations, lon=stations" in call or "isel(time=n" in call
    assert isinstance(pairs[0][0].data, nd.Array) and (is_picked or pairs[0][0].data.flags is None)
    for got, wanted in pairs:
        assert (got.name, got.attrs) == (wanted.name, wanted.attrs)
        # Here float32 stays float32, where SciPy and some of NumPy's quantiles give float64.
        may_be_narrow = (".interp" in call or ".quantile" in call) and got.dtype == np.float32
        assert got.dtype == wanted.dtype or may_be_narrow
        got = got.compute()
        assert isinstance(got.data, np.ndarray)
        xr.testing.assert_allclose(got, wanted, rtol=2e-5, atol=0 if "polyfit" in call else 5e-4)


@pytest.mark.skipif(IS_BARE, reason="this is that run")
def test_calls_without_the_optional_packages():
    arguments = ["-q", "--tb=short", "--disable-plugin-autoload", "-pno:cacheprovider", __file__]
    code = hiding(*OPTIONAL) + f"import pytest, sys; sys.exit(pytest.main({arguments}))"
    done = subprocess.run(
        [sys.executable, "-c", code], cwd=Path(__file__).parents[1], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout[-4000:] + done.stderr
