"""Our arrays in the hands of NumPy, SciPy, scikit-learn and notebooks."""

import os
import subprocess
import sys
import xml.etree.ElementTree as ET

import nthdim as nd
import numpy as np
import pytest
import xarray as xr
from matplotlib.figure import Figure
from nthdim._numpy import _TWINS

X = np.random.default_rng(0).normal(size=(4, 4))

# Arguments are positional where NumPy allows it, so that their order is checked.
CALLS = {
    "sum prod mean nansum nanprod nanmean": lambda f, x: f(x, 0, "float32", None, True),
    "var std nanvar nanstd": lambda f, x: f(x, 1, None, None, 1, True),
    "min max amin amax nanmin nanmax any all ptp": lambda f, x: f(x, 1, None, True),
    "argmin argmax nanargmin nanargmax": lambda f, x: f(x, 1, keepdims=True),
    "cumsum cumprod nancumsum nancumprod": lambda f, x: f(x, 0, "float32"),
    "median nanmedian": lambda f, x: f(x, 0, None, False, True),
    "quantile percentile nanquantile nanpercentile": lambda f, x: f(
        x, [0.2, 0.9], 0, None, False, "lower", True
    ),
    "sort argsort": lambda f, x: f(x, None, "stable"),
    "lexsort": lambda f, x: f(x, 0),
    "partition argpartition": lambda f, x: f(x, [0, 1, 2], 0),
    "searchsorted": lambda f, x: f([-1, 0, 1], x, "right"),
    "unique": lambda f, x: f(x // 1, True, True, True),
    "unique_counts unique_inverse unique_all": lambda f, x: f(x * 0),
    "unique_values": lambda f, x: np.sort(f(x)),
    "isin": lambda f, x: f(x // 1, [0, 1], False, True),
    "count_nonzero expand_dims flip tril triu diagonal diff": lambda f, x: f(x, 1),
    "round around linalg.matrix_power repeat tile roll split array_split": lambda f, x: f(x, 2),
    "stack concatenate": lambda f, x: f([x, X], 1),
    "angle": lambda f, x: f(x, True),
    "transpose": lambda f, x: f(x, (1, 0)),
    "reshape": lambda f, x: f(x, (2, 8), "F"),
    "unravel_index": lambda f, x: f((x > 0).astype(int) * 5, (2, 3)),
    "swapaxes moveaxis": lambda f, x: f(x, 0, 1),
    "broadcast_to": lambda f, x: f(x, shape=(2, 4, 4)),
    "pad": lambda f, x: f(x, 1, "reflect"),
    "lib.stride_tricks.sliding_window_view": lambda f, x: f(x, 2, 0),
    "vstack hstack column_stack": lambda f, x: f([x, X]),
    "take": lambda f, x: f(x, [3, 0], 1, None, "raise"),
    "take_along_axis": lambda f, x: f(x, np.argsort(X), 1),
    "put_along_axis": lambda f, x: [y := x.copy(), f(y, np.argsort(X), X, 1)][0],
    "compress": lambda f, x: f([True, False, True], x, 1),
    "empty_like": lambda f, x: f(x, "int8", "K", True, (2, 0)),
    "zeros_like ones_like astype": lambda f, x: f(x, "int8"),
    "full_like": lambda f, x: f(x, 7, "int8"),
    "cumulative_sum cumulative_prod": lambda f, x: f(x, axis=1, include_initial=True),
    "clip": lambda f, x: f(x, a_min=None, a_max=0.5),
    "isclose allclose": lambda f, x: f(x, X + 0.1, 0, 0.2),
    "array_equal dot tensordot linalg.solve append broadcast_arrays": lambda f, x: f(x, X),
    "bincount": lambda f, x: f([0, 2, 2, 1], x[0], 5),
    "histogram": lambda f, x: f(x, 3, (-1, 1), True),
    "digitize": lambda f, x: f(x, [-1, 0, 1], True),
    "interp": lambda f, x: f(x, [0, 1], [5, 7], -1, 9),
    "linalg.cholesky": lambda f, x: f(x @ x.T),
    "linalg.svd": lambda f, x: f(x, False)[1],
    "linalg.norm": lambda f, x: f(x, 1, 0, True),
    "fft.fft fft.ifft fft.rfft fft.irfft fft.hfft fft.ihfft": lambda f, x: f(x, 6, 0, "ortho"),
    "fft.fft2 fft.ifft2 fft.rfft2 fft.irfft2 "
    "fft.fftn fft.ifftn fft.rfftn fft.irfftn": lambda f, x: f(x, (2, 6), (1, 0), "forward"),
    "where": lambda f, x: f(x > 0, x, 0),
    "einsum": lambda f, x: f("ij,kj->ik", x, X, optimize=True),
    "copy ravel squeeze nonzero flatnonzero argwhere matrix_transpose unstack real imag nan_to_num "
    "linalg.inv linalg.det linalg.slogdet linalg.svdvals linalg.vector_norm linalg.matrix_norm "
    "fft.fftshift fft.ifftshift shape ndim size iscomplexobj isrealobj": lambda f, x: f(x),
    "result_type": lambda f, x: f(x, "complex64").itemsize,
    "flipud fliplr atleast_1d atleast_2d atleast_3d diag ediff1d fix trace isreal iscomplex "
    "histogram_bin_edges linalg.diagonal linalg.trace linalg.matrix_transpose": lambda f, x: f(x),
    "outer inner vdot union1d array_equiv linalg.matmul linalg.vecdot "
    "linalg.tensordot": lambda f, x: f(x, X[::-1]),
    "linalg.outer linalg.cross": lambda f, x: f(x[0, :3], X[1, :3]),
    "isposinf isneginf": lambda f, x: f(x * np.where(X > 1, 1, np.inf)),
    "rot90": lambda f, x: [f(x[None, 1:], k, (2, 1)) for k in range(-1, 4)],
    "rollaxis": lambda f, x: [f(x[None, 1:], 1, start) for start in range(-3, 4)],
    "hsplit vsplit dsplit": lambda f, x: f(x.reshape(2, 2, 4), 2),
    "dstack": lambda f, x: f([x, X]),
    "delete": lambda f, x: f(x, [0, -1], 1),
    "extract": lambda f, x: f(x > 0, x),
    "select": lambda f, x: f([x > 1, x > 0], [x, 5], -1),
    "average": lambda f, x: f(x, 0, [1, 2, 3, 4], True),
    "gradient": lambda f, x: f(x, 2, [0, 1, 3, 7]),
    "trapezoid": lambda f, x: f(x, None, 2, 0),
    "may_share_memory shares_memory": lambda f, x: [f(x, x[1:]), f(x, x + 1)],
    "can_cast": lambda f, x: f(x, "float32"),
    "common_type": lambda f, x: f(x) is np.float64,
    "diag_indices_from": lambda f, x: f(x)[0].tolist(),
    "einsum_path": lambda f, x: len(f("ij,jk", x, x)[0]),
}
CASES = {name: call for names, call in CALLS.items() for name in names.split()}


def function(name):
    return eval(f"np.{name}")


def assert_agree(ours, theirs):
    if isinstance(theirs, tuple | list):
        for pair in zip(ours, theirs, strict=True):
            assert_agree(*pair)
    else:
        assert isinstance(ours, nd.Array | np.generic | int)
        np.testing.assert_allclose(np.asarray(ours), theirs, 1e-5, 1e-12, strict=True)


def test_every_dispatched_function_has_a_case():
    assert set(map(function, CASES)) == set(_TWINS)


@pytest.mark.parametrize("name", CASES)
def test_numpy_functions_run_in_our_engine(name):
    call = CASES[name]
    assert_agree(call(function(name), nd.asarray(X.copy())), call(function(name), X))


@pytest.mark.parametrize("dtype", ["f8", "f4", "i2", "u1", "c16"])
@pytest.mark.parametrize("place", [nd.asarray, lambda x: nd.save(None, x)])
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_compositions_agree_with_numpy(place, dtype):
    rng = np.random.default_rng(0)
    values = rng.integers(0, 9, (4, 5, 3)).astype(dtype)
    if values.dtype.kind == "f":
        values[1, 2, 0] = np.nan
    mask, weights, at = rng.random((5, 3)) < 0.5, rng.random((3, 4)), np.cumsum(rng.random(5))
    calls = [
        lambda x: np.average(x, (2, 0), weights, True, keepdims=True),
        lambda x: np.average(x, weights=np.ones(x.shape, "i1")),
        lambda x: np.average(x, 1, returned=True),
        lambda x: np.gradient(x),
        lambda x: np.gradient(x, 0.5, edge_order=2),
        lambda x: np.gradient(x, at, axis=1, edge_order=2),
        lambda x: np.gradient(x, [0, 2, 4, 6, 8], axis=-2),
        lambda x: np.trapezoid(x, at, axis=1),
        lambda x: np.trapezoid(x, x),
        lambda x: np.trapezoid(x[:0], dx=0.1, axis=0),
        lambda x: np.add.reduce(x, where=mask, initial=2),
    ]
    for axis in None, 1, (0, 2):
        for f in np.sum, np.nansum, np.mean, np.nanmean, np.var, np.nanstd, np.any, np.all:
            calls.append(lambda x, f=f, axis=axis: f(x, axis, where=mask, keepdims=1))
        for f in np.sum, np.min, np.max, np.nanmin, np.nanmax:
            calls.append(lambda x, f=f, axis=axis: f(x.real, axis, where=mask, initial=4))
            calls.append(lambda x, f=f, axis=axis: f(x.real[:, :0], axis, initial=4))
        calls.append(lambda x, axis=axis: np.prod(x[:1, :3], axis, initial=2, where=mask[:3]))
    for call in calls:
        ours, theirs = call(place(values)), call(values)
        pairs = zip(ours, theirs, strict=True) if isinstance(theirs, tuple) else [(ours, theirs)]
        for one, other in pairs:
            assert isinstance(one, nd.Array | np.generic)
            np.testing.assert_allclose(one, other, 1e-4, 1e-4, strict=True)


def test_compositions_refuse_what_numpy_does():
    x = nd.asarray(X)
    for error, call in [
        (ZeroDivisionError, lambda: np.average(x, 0, [1, -1, 0, 0])),
        (TypeError, lambda: np.average(x, weights=[1, 2, 3, 4])),
        (ValueError, lambda: np.average(x, 0, [1, 2])),
        (ValueError, lambda: np.max(x, where=X > 0)),
        (ValueError, lambda: np.sum(x[0], where=X > 0)),
        (ValueError, lambda: np.gradient(x[:1])),
        (ValueError, lambda: np.fliplr(x[0])),
    ]:
        with pytest.raises(error):
            call()


@pytest.mark.parametrize("place", [nd.asarray, nd.lazy, lambda x: nd.save(None, x)])
@pytest.mark.parametrize("order", "CFAK")
def test_orders_are_numpys(place, order):
    values = np.arange(24).reshape(2, 3, 4)
    views = [lambda x: x, np.transpose, lambda x: x.transpose(1, 2, 0)[::-1], lambda x: x[:, :1].T]
    if order != "A":
        views.append(lambda x: np.broadcast_to(x[0].T[:, None], (4, 2, 3)))
    for view in views[: 3 if order == "A" else 4 if place is not nd.asarray else 5]:
        ours, theirs = view(place(values)), view(values)
        assert np.ravel(ours, order).tolist() == np.ravel(theirs, order).tolist()
        assert ours.flatten(order).tolist() == theirs.flatten(order).tolist()
        assert ours.copy(order).tolist() == theirs.tolist()
        assert ours.tobytes(order) == theirs.tobytes(order)


class Unreadable:
    shape, dtype = (10**6, 10**3), np.dtype("float32")

    def __getitem__(self, key):
        raise AssertionError("it was read")


def test_numpy_functions_stay_deferred():
    x = nd.wrap(Unreadable())
    assert np.nanquantile(np.sin(x), [0.1, 0.9], axis=0).shape == (2, 1000)
    assert np.add.reduce(np.deg2rad(x) * np.ones(1000)).shape == (1000,)
    assert np.shape(np.where(np.isnan(x), 0, np.concatenate([x[:5], x[5:]]))) == x.shape


@pytest.mark.parametrize(
    "call",
    [
        lambda x: np.isclose(x, 0, atol=abs(X[0])),
        lambda x: np.einsum(x, [0, 1], [1]),
        lambda x: np.astype(x, "U3"),
        lambda x: np.take(x, [17, -30], mode="wrap"),
        lambda x: np.quantile(x, 0.5, 0, weights=abs(X), method="inverted_cdf"),
        lambda x: np.unique(x // 9, axis=0),
        lambda x: np.histogram(x, "auto")[0],
        lambda x: np.pad(x, 1, "linear_ramp"),
        lambda x: np.where(x > 0, "warm", "cold"),
        lambda x: np.concatenate([x, X], dtype="float32"),
        lambda x: np.kron(x, x),
        lambda x: np.insert(x, 1, 0, axis=0),
        lambda x: np.add.outer(x, x),
        lambda x: np.exp(x, dtype="float32"),
        lambda x: np.ma.filled(np.add(x, np.ma.masked_less(X, 0)), 9),
    ],
)
def test_what_we_lack_is_left_to_numpy(call):
    stored = nd.save(None, X)
    np.testing.assert_array_equal(call(stored), call(X), strict=True)
    assert stored.tolist() == X.tolist()


def test_numpy_writes_are_never_lost():
    x, stored = nd.zeros(3), nd.save(None, np.zeros(3))
    for write in [
        lambda x: np.copyto(x, 1),
        lambda x: np.add.at(x, [0], 1),
        lambda x: np.add(x, 1, out=x, where=[True, False, True]),
    ]:
        write(x)
        with pytest.raises(ValueError):
            write(stored)
    assert x.tolist() == [3, 1, 2]


def test_wrappers_come_first():
    result = np.add(nd.lazy(X), xr.DataArray(X))
    assert isinstance(result, xr.DataArray) and isinstance(result.data, nd.Array)


@pytest.mark.parametrize("defer", [nd.asarray, nd.lazy])
@pytest.mark.parametrize("dtype", ["float64", "int8", "bool"])
@pytest.mark.parametrize(
    "text",
    [
        "ij,jk",
        "ji",
        "ii",
        "ii->i",
        "ij->",
        "iij,kj->ki",
        "bij,bjk->bik",
        "...j,j",
        "...ij,...j->i...",
        "i,j",
        ",i",
        "i,i,i->i",
        "ij,jk,kl->li",
        "iu,ij->uj",
        "ij,iu->j",
        "Ba,aB",
    ],
)
def test_einsum(text, dtype, defer):
    rng, lengths = (
        np.random.default_rng(0),
        dict(zip("ijklbBau.", [3, 3, 4, 5, 2, 2, 3, 1, 2], strict=True)),
    )
    terms = text.split("->")[0].replace("...", "..").split(",")
    operands = [rng.integers(0, 9, [lengths[c] for c in term]).astype(dtype) for term in terms]
    assert_agree(nd.einsum(text, *map(defer, operands)), np.einsum(text, *operands))


@pytest.mark.parametrize(
    "text", ["ij", "ij,j,k", "i,j", "ij,i", "ij,j->q", "ij,j->ii", "i1,j", "...j,j->"]
)
def test_einsum_refuses_nonsense(text):
    with pytest.raises(ValueError, match="einsum"):
        nd.einsum(text, nd.ones((2, 3)), nd.ones(3))


def test_scipy_and_scikit_learn():
    """In a process of its own, since SciPy reads its switch when it is imported."""
    code = """
import nthdim as nd, numpy as np, sklearn
from scipy import fft, special, stats
from sklearn import decomposition, discriminant_analysis, linear_model, preprocessing

sklearn.set_config(array_api_dispatch=True)
rng = np.random.default_rng(0)
X = rng.normal(size=(200, 6)) @ rng.normal(size=(6, 6))

def pca(solver, **more):
    return lambda x: decomposition.PCA(3, svd_solver=solver, **more).fit(x).transform(x)

for work in [
    stats.zscore, stats.skew, stats.sem, lambda x: stats.ttest_1samp(x, 0).pvalue,
    lambda x: special.logsumexp(x, axis=0), lambda x: special.softmax(x, axis=1),
    lambda x: stats.pearsonr(x[:, 0], x[:, 1]).pvalue,
    fft.fft, fft.rfftn, pca("full"), pca("covariance_eigh"), pca("auto"),
    pca("randomized", power_iteration_normalizer="QR", random_state=0),
    lambda x: preprocessing.MinMaxScaler().fit_transform(x),
    lambda x: preprocessing.StandardScaler().fit_transform(x),
    lambda x: linear_model.Ridge(solver="svd").fit(x, x[:, 0]).predict(x),
]:
    ours = work(nd.asarray(X))
    assert isinstance(ours, nd.Array), work
    np.testing.assert_allclose(np.asarray(ours), work(X), rtol=1e-7, atol=1e-9)
"""
    subprocess.run(
        [sys.executable, "-c", code], env=os.environ | {"SCIPY_ARRAY_API": "1"}, check=True
    )


def page(x):
    return ET.fromstring(f"<div>{x._repr_html_()}</div>")


@pytest.mark.parametrize("place", [nd.asarray, nd.lazy])
def test_matplotlib_takes_the_columns_of_a_matrix(place):
    matrix = np.arange(12.0).reshape(3, 4)
    axes = Figure().subplots()
    medians = [line.get_ydata()[0] for line in axes.boxplot(place(matrix))["medians"]]
    assert medians == [4, 5, 6, 7]
    assert np.array_equal(axes.hist(place(matrix))[0], axes.hist(matrix)[0])


def test_a_bfloat16_tensor_is_an_argument():
    class Tensor:
        """Like PyTorch's, it lends its memory but refuses NumPy."""

        dtype = "torch.bfloat16"
        __dlpack__ = staticmethod(nd.asarray([3, 1, 2], dtype=nd.bfloat16).__dlpack__)

        def __array__(self, dtype=None, copy=None):
            raise TypeError("unsupported")

    assert nd.sort(Tensor()).tolist() == [1, 2, 3]
    assert nd.asarray([Tensor(), Tensor()]).dtype == nd.bfloat16


def test_a_notebook_shows_a_stored_array_with_its_text_escaped(tmp_path):
    hostile = '<script>alert("&")</script>'
    group = nd.create_group(tmp_path / "<i>", attrs={hostile: 1})
    x = nd.save(
        group.path / "<u>",
        np.ones((40, 30, 20)),
        chunks=10,
        dims=["<b>", "y", "x"],
        attrs={hostile: hostile},
    )
    text = "".join(page(x).itertext())
    for part in ["(40, 30, 20)", "float64", "<u>", "24 of (10, 10, 10)", "ratio", hostile * 2]:
        assert part in text
    # Each face has an outline, and a rule for each cut along its two axes.
    assert [face.get("d").count("M") for face in page(x).iter("path")] == [4, 5, 6]
    for shown in [x, x[0], group]:
        assert not {tag.tag for tag in page(shown).iter()} & {"script", "i", "u"}


@pytest.mark.parametrize("shape", [(), (0, 3), (7,), (10**9, 10**6), (2, 3, 4, 5, 6)])
def test_a_notebook_shows_any_shape_briefly(shape):
    x = nd.create(None, shape, "int8")
    assert str(shape) in "".join(page(x).itertext())
    assert len(x._repr_html_()) < 10_000


def test_a_notebook_computes_nothing():
    x = nd.wrap(Unreadable())
    assert "wrapped" in "".join(page(x).itertext())
    assert "median" in "".join(page(nd.median(x, 0)).itertext())
    assert "[0, 1, 2]" in "".join(page(nd.arange(3)).itertext())
