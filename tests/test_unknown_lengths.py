"""Every public call on a deferred `x[mask]` gives the eager result, or says to compute first."""

import inspect
import operator
import pickle
import warnings

import nthdim as nd
import numpy as np
import pytest
from nthdim._numpy_forms import FORMS

ROWS = 12
ROUTES = {"lazy": {}, "streamed": {"memory": 2000}}
SELECTIONS = {"some": 5, "two": 2, "none": 0}

# These take no array, describe it instead of giving values, or change state outside it.
NOT_OF_VALUES = {
    *["compile", "create", "create_group", "explain", "open", "options", "remove", "save"],
    *["set_options", "empty", "empty_like", "from_dlpack", "wrap", "resize", "einsum_path"],
    *["shape", "size", "shares_memory", "may_share_memory", "savez", "savez_compressed"],
    *["savetxt", "array_repr", "array_str", "array2string", "ndarray", "fromfile", "loadtxt"],
    *["genfromtxt", "append", "insert", "delete", "tofile", "dump"],
}


def arguments(x):
    """The array in the first few places, beside arguments of the usual kinds."""
    yield from [(x,), (x, x), (x, x, x), ([x, x],), (x, 0), (x, 1), (x, -1), (x, 2), (x, 0.5)]
    yield from [(x, 0, 1), (x, 1, 0), (x, 2, 0.5), (x, [0, 1]), (x, [-1, 1]), (x, "f4"), (x, None)]
    yield from [(x > 0, x), (x > 0, x, 0), (np.arange(3.0), x), (x, np.arange(3.0))]


KEYWORDS = [
    *[{"axis": 0}, {"axis": -1}, {"axis": 0, "keepdims": True}, {"initial": 3}, {"ord": np.inf}],
    *[{"include_initial": True, "axis": -1}, {"prepend": 0}, {"returned": True}, {"order": "K"}],
    *[{"return_counts": True, "return_inverse": True}, {"s": [-1], "axes": [0]}],
]


def calls(function, is_ours):
    for index in range(len(list(arguments(np.zeros(1))))):
        yield f"arguments {index}", lambda x, i=index: function(*list(arguments(x))[i])
    names = set(inspect.signature(function).parameters) if is_ours else set()
    for keywords in KEYWORDS:
        if names.issuperset(keywords):
            yield str(keywords), lambda x, keywords=keywords: function(x, **keywords)
    for name in names & {"where", "weights"}:
        yield name, lambda x, name=name: function(x, **{name: x > 0})


def public(owner):
    for name in dir(owner):
        member = getattr(owner, name)
        if name[0] != "_" and name not in NOT_OF_VALUES and inspect.isroutine(member):
            yield f"{owner.__name__}.{name}", member


def assigned(key):
    def assign(x):
        x = x.copy()
        x[key] = 7
        return x

    return assign


def written_to_memory(x):
    target = nd.zeros(nd.compute(x)[0].shape, x.dtype)
    target[...] = x
    return target


KEYS = [0, 1, -1, None, ..., slice(None), slice(1, None), slice(2), slice(None, None, -1), [1, 0]]
OTHER_CALLS = {
    **{f"[{key}]": lambda x, key=key: x[key] for key in KEYS},
    **{f"[..., {key}]": lambda x, key=key: x[..., key] for key in KEYS if key is not ...},
    **{f"[{key}] = 7": assigned(key) for key in KEYS},
    **{name: operator.attrgetter(name) for name in ["T", "mT", "real", "imag"]},
    **{f.__name__: f for f in [float, bool, list, np.asarray, operator.neg]},
    **{f"reshape {s}": lambda x, s=s: x.reshape(s) for s in [(-1, 3), (3, -1), (1, -1, 1), (0,)]},
    "mask": lambda x: x[x > 0],
    "mask of rows": lambda x: x[x[:, 0] > 0, 1],
    "mask beside indices": lambda x: x[x[:, 0] > 0, [1]],
    "mask of columns": lambda x: x[:, x.sum(0) > 0] * 2,
    "in place": lambda x: operator.iadd(x.copy(), x),
    "out": lambda x: nd.add(x, 1, out=nd.zeros(nd.compute(x)[0].shape)),
    "written to memory": written_to_memory,
    "pickle": lambda x: pickle.loads(pickle.dumps(x)),
    "save": lambda x: nd.save(None, x),
    "save in one chunk": lambda x: np.array(nd.save(None, x, chunks=-1).chunks),
    "complex": lambda x: nd.round(x * 1j, 1).imag,
    "view": lambda x: x.view("u1"),
    "column-major": lambda x: x.T.ravel(order="K"),
    "gram": lambda x: x.T @ x,
    "einsum": lambda x: nd.einsum("ij,ik->jk", x, x),
    "tensordot": lambda x: nd.tensordot(x, x, ([0], [0])),
    "least": lambda x: nd.sort(x, axis=0)[0],
    "map_blocks": lambda x: nd.map_blocks(np.negative, x),
    "apply_gufunc": lambda x: nd.apply_gufunc(np.sum, "(i)->()", x, axis=-1),
    "compile": lambda x: nd.compile(lambda x: x * 2 + 1)(x),
    "normal": lambda x: nd.random.default_rng(0).normal(x),
    "choice": lambda x: nd.random.default_rng(0).choice(x, 2),
    "permutation": lambda x: nd.random.default_rng(0).permutation(x),
}


def all_calls(with_numpy):
    yield from OTHER_CALLS.items()
    ours = [pair for owner in (nd, nd.linalg, nd.fft, nd.Array) for pair in public(owner)]
    theirs = [(f"np.{f.__name__}", f) for f in FORMS if f.__name__ not in NOT_OF_VALUES]
    for name, function in ours + (theirs if with_numpy else []):
        for label, call in calls(function, is_ours=not name.startswith("np.")):
            yield f"{name} {label}", call


def leaves(result):
    if isinstance(result, (tuple, list)):
        return [leaf for item in result for leaf in leaves(item)]
    values = np.asarray(result)
    if isinstance(result, nd.Array):
        promised = zip(result.shape, values.shape, strict=True)
        assert all(length in (None, true) for length, true in promised), "its shape was wrong"
    return [values]


def fault(call, values, mask, source):
    """What is wrong with `call` on the selection, if it is a call that deferred arrays can take."""
    try:
        call(nd.lazy(values))
        expected = leaves(call(nd.array(values[mask])))
    except Exception:
        return None
    try:
        for got, wanted in zip(leaves(call(source[nd.lazy(mask)])), expected, strict=True):
            assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape)
            if wanted.dtype.kind in "fc":
                np.testing.assert_allclose(got, wanted, rtol=1e-5, atol=1e-9)
            elif wanted.dtype.kind != "O":
                np.testing.assert_array_equal(got, wanted)
    except Exception as error:
        # Python requires a TypeError of `len`.
        is_refusal = isinstance(error, ValueError) or "the length depends" in str(error)
        if not (is_refusal and "compute the array first" in str(error)):
            return repr(error)[:200]
    return None


@pytest.mark.parametrize("selection", SELECTIONS)
@pytest.mark.parametrize("row", [(), (3,)], ids=["rank 1", "rank 2"])
@pytest.mark.parametrize("route", ["lazy", "streamed"])
def test_every_call_is_right_or_says_to_compute_first(route, row, selection):
    rng = np.random.default_rng(len(row))
    values = rng.normal(size=(ROWS, *row)) if row else rng.integers(0, 4, ROWS)
    mask = rng.permutation(ROWS) < SELECTIONS[selection]
    source = nd.lazy(values) if route == "lazy" else nd.save(None, values, chunks=5)

    assert source[nd.lazy(mask)].shape == (None, *row)
    with warnings.catch_warnings(), nd.options(**ROUTES[route]):
        warnings.simplefilter("ignore")
        is_full = (route, selection) == ("lazy", "some")
        faults = {name: fault(call, values, mask, source) for name, call in all_calls(is_full)}
    report = "\n".join(f"{name}: {text}" for name, text in faults.items() if text)
    assert not report, report


@pytest.mark.parametrize(
    "call",
    [
        *[nd.sqrt, nd.sum, nd.median, nd.sort, nd.transpose, nd.ravel, nd.cumsum, nd.argwhere],
        *[lambda x: x[1], lambda x: x[:, 1:], lambda x: x - x.mean(0), lambda x: x.T @ x],
        lambda x: x.item(1, 2),
        *[lambda x: np.min(x, initial=9), lambda x: nd.top_k(x, 2, axis=0), nd.linalg.svdvals],
    ],
)
def test_what_needs_no_length_is_not_refused(call):
    values = np.arange(12.0).reshape(4, 3)
    x = nd.lazy(values)
    for got, wanted in zip(
        leaves(call(x[x[:, 0] > 4])), leaves(call(nd.array(values[2:]))), strict=True
    ):
        np.testing.assert_allclose(got, wanted)


def test_numpy_is_told_that_a_size_is_unknown():
    x = nd.lazy(np.ones((4, 3)))
    assert [np.size(x[x[:, 0] > 0], axis) for axis in (0, 1, None)] == [None, 3, None]


def test_errors_show_the_unknown_length():
    x = nd.lazy(np.ones((4, 3)))
    rows = x[x[:, 0] > 0]
    with pytest.raises(ValueError, match=r"add: a length in shapes \(None, 3\) and \(4, 3\)"):
        rows + x
    with pytest.raises(TypeError, match="float64"):
        rows & rows
