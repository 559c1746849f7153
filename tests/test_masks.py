"""Masked cells never count as data."""

import collections

import dask.array
import netCDF4
import nthdim as nd
import numpy as np
import pytest

MASKED = np.ma.array([100, 7, 7], mask=[False, True, True])


@pytest.fixture
def variable(tmp_path):
    with netCDF4.Dataset(tmp_path / "x.nc", "w") as file:

        def make(values, dtype, **keywords):
            made = file.createVariable(
                "v", dtype, [file.createDimension("x", len(values))], **keywords
            )
            made[:] = values
            return made

        yield make


@pytest.mark.parametrize("fill", [None, 99])
@pytest.mark.parametrize("dtype", ["i2", "u2", "i4", "i8", "f4", "f8"])
def test_masked_cells_of_a_netcdf_variable_are_nan(variable, dtype, fill):
    v = variable(MASKED, dtype, fill_value=fill)
    for x in nd.wrap(v), v, [v, v]:
        assert nd.nanmedian(x).item() == nd.nanmean(x).item() == 100
    np.testing.assert_array_equal(nd.asarray(v, "f8"), [100, np.nan, np.nan])


def test_packed_variables_are_masked_too(variable):
    v = variable(MASKED, "i2")
    v.scale_factor = 0.5
    np.testing.assert_array_equal(nd.wrap(v), [50, np.nan, np.nan])


def test_integers_without_a_masked_cell_stay_integers(variable):
    v = variable([1, 2], "i2")
    wrapped = nd.wrap(v)
    assert (wrapped.dtype, wrapped.tolist()) == ("i2", [1, 2])
    v[0] = np.ma.masked
    with pytest.raises(TypeError, match="masked"):
        wrapped.tolist()


def test_masked_integers_are_never_rounded():
    with pytest.raises(TypeError, match="round"):
        nd.wrap(MASKED + 2**60).tolist()


@pytest.mark.parametrize("dtype", ["?", "i1", "c8", "M8[D]", "m8[s]"])
@pytest.mark.parametrize("make", [np.ma.asarray, lambda x: dask.array.from_array(x, 2)])
def test_wrapped_masks_of_every_dtype(make, dtype):
    assert nd.isnan(nd.wrap(make(MASKED.astype(dtype)))).tolist() == [False, True, True]


class Holder:
    def __array__(self, dtype=None, copy=None):
        return MASKED


@pytest.mark.parametrize(
    "hidden",
    [
        Holder(),
        [Holder()],
        [MASKED, MASKED],
        [[[1, 2, 3]], (MASKED,)],
        collections.deque([MASKED]),
        [1, np.ma.masked],
    ],
)
def test_a_hidden_mask_is_an_error(hidden):
    for call in nd.nanmean, lambda x: nd.asarray(x, "f4"), lambda x: nd.save(None, x):
        with pytest.raises(TypeError, match="masked"):
            call(hidden)
