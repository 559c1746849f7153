"""Results of rank 0 are immutable and hashable, as NumPy's scalars are."""

import copy
import json
import operator
import pickle

import nthdim as nd
import numpy as np
import pandas as pd
import pytest

PLACES = {"memory": nd.asarray, "stored": lambda x: nd.save(None, x), "deferred": nd.lazy}
# Each gives 2 for [1, 2, 3].
RESULTS = {
    "median": nd.median,
    "mean": lambda x: x.mean(),
    "quantile": lambda x: nd.quantile(x, 0.5),
    "element": lambda x: x[1],
    "row": lambda x: list(x)[1],
    "arithmetic": lambda x: x.sum() / 3,
    "astype": lambda x: x[1].astype("f4"),
    "real": lambda x: x[1].real,
    "take": lambda x: nd.take(x, 1),
    "argmax": nd.argmax,
    "searchsorted": lambda x: nd.searchsorted(x, 3),
    "product": lambda x: x @ np.array([0, 1, 0]),
    "computed": lambda x: nd.compute(nd.median(x))[0].compute(),
    "compiled": nd.compile(lambda x: nd.median(x)),
    "pickled": lambda x: pickle.loads(pickle.dumps(copy.deepcopy(x[1]))),
}


@pytest.fixture(params=PLACES)
def x(request):
    return PLACES[request.param]([1, 2, 3])


@pytest.mark.parametrize("name", RESULTS)
def test_an_operator_in_place_makes_a_new_scalar(x, name):
    low = high = RESULTS[name](x)
    assert {low: "found"}[2] == "found"
    low -= 1
    high += 1
    assert (low.item(), high.item(), x.tolist()) == (1, 3, [1, 2, 3])
    assert {low, high} == {1, 3}


def test_an_operator_in_place_may_change_dtype_and_shape(x):
    total = x.sum()
    total /= 4
    assert total.item() == 1.5
    total += x
    assert total.tolist() == [2.5, 3.5, 4.5]
    x[0] += 5
    assert x.tolist() == [6, 2, 3]


def test_nothing_changes_a_scalar(x):
    scalar = x.max()
    for write in [
        lambda: operator.setitem(scalar, ..., 0),
        lambda: operator.setitem(scalar, (), 0),
        lambda: scalar.fill(0),
        lambda: nd.add(1, 1, out=scalar),
        lambda: np.copyto(scalar, 0),
    ]:
        with pytest.raises((TypeError, ValueError), match=r"scalar|read-only"):
            write()
    for make in nd.asarray, np.asarray, np.from_dlpack, nd.ravel, nd.copy, lambda s: s[...]:
        make(scalar)[...] = 0
    assert scalar.item() == 3


def test_the_standards_masked_assignment_works_until_a_scalar_is_hashed(x):
    scalar = x.max()
    duplicate = copy.copy(scalar)
    scalar[scalar > 0] = 5
    assert {scalar, duplicate} == {5, 3}
    with pytest.raises(TypeError, match="scalar"):
        scalar[scalar > 0] = 7


def test_arrays_of_rank_0_can_be_changed():
    whole = nd.zeros(2)
    for array in nd.asarray(0.0), nd.zeros(()), whole.sum().copy(), whole[0, ...]:
        same = array
        array += 1
        assert same.item() == 1
        with pytest.raises(TypeError, match="unhashable"):
            hash(array)
    assert whole.tolist() == [1, 0]


@pytest.mark.parametrize("dtype", ["?", "u8", ">i2", "f2", "f4", "c8", "M8[D]", "M8[ns]", "m8[s]"])
def test_hashes_are_numpys(dtype):
    values = np.array([1, 7]).astype(dtype)
    assert hash(nd.asarray(values)[1]) == hash(values[1])


def test_a_nan_keeps_its_hash():
    nan = nd.asarray([np.nan])[0]
    held = [(hash(nan), nan.item()) for _ in range(5)]
    assert len({code for code, _ in held}) == 1


@pytest.mark.parametrize(
    "call",
    [
        np.median,
        np.argmax,
        np.any,
        np.average,
        np.linalg.norm,
        np.add.reduce,
        lambda x: np.percentile(x, 30),
        lambda x: np.sqrt(x[0]),
        lambda x: np.dot(x, x),
        lambda x: np.matmul(x, x),
        lambda x: np.max(x, initial=7),
        lambda x: np.linalg.slogdet(x[:1, None]).sign,
    ],
)
def test_numpys_functions_give_numpys_scalars(call):
    values = np.array([1.0, 2.0, 4.0])
    ours, theirs = call(nd.asarray(values)), call(values)
    assert type(ours) is type(theirs) and ours == pytest.approx(theirs)
    assert call(nd.save(None, values)).item() == pytest.approx(theirs)


def test_numpys_median_goes_into_tables_and_json():
    median = np.median(nd.asarray([1, 2, 3]))
    assert pd.DataFrame({"median": [median]}).dtypes.iloc[0] == "float64"
    assert json.dumps(median) == "2.0"
