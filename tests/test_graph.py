"""Deferred arrays and compiled functions give what eager calls give, bit for bit."""

import collections
import math
import pickle
import sys
import types
from concurrent.futures import ThreadPoolExecutor

import nthdim as nd
import numpy as np
import pytest
from math_cases import BFLOAT16, FLOATS, INTEGERS, assert_same, random_values, scrambled


def eagerly(function, *arrays):
    return function(*(nd.asarray(x) for x in arrays))


def lazily(function, *arrays):
    results = function(*(nd.lazy(x) for x in arrays))
    return nd.compute(*results) if isinstance(results, tuple) else results.compute()


def compiled(function, *arrays):
    return nd.compile(function)(*arrays)


@pytest.fixture(params=[eagerly, lazily, compiled])
def run(request):
    return request.param


def passes(*arrays):
    return [line.split(" ", 1)[1].split(" ->")[0] for line in nd.explain(*arrays).splitlines()[:-1]]


@pytest.mark.parametrize("dtype", [*INTEGERS, *FLOATS, BFLOAT16])
def test_search(run, dtype):
    tables = np.array([[0, 3, 9, 9, 10], [1, 2, 3, 4, 5]], dtype)
    values = np.array([[2, 4, 9], [0, 2, 6]], dtype)
    for side, expected in ("left", [[1, 2, 2], [0, 1, 5]]), ("right", [[1, 2, 4], [0, 2, 5]]):
        places = run(lambda t, v, side=side: nd.searchsorted(t, v, side=side), tables, values)
        assert places.tolist() == expected


@pytest.mark.parametrize("dtype", ["f4", "i4"])
def test_random_search(run, dtype):
    table, values = random_values(np.random.default_rng(0), dtype, (2, 20_000))
    places = run(lambda t, v: nd.searchsorted(nd.sort(t), v), table, values)
    assert_same(places, np.searchsorted(np.sort(table), values))


def test_selection(run):
    def select(x, n):
        return nd.nth_element(x, n, reverse=True)

    one = np.array(1, "i4")
    assert run(select, np.array([1, 20, 5], "i4"), one).item() == 5
    rows = np.array([[11, 20, 52], [67, 18, 29], [130, 24, 5], [0.3, -0.4, -15]], "f4")
    assert_same(run(select, rows, one), np.array([20, 29, 24, -0.4], "f4"))


def test_a_rank_is_a_run_time_input():
    select = nd.compile(lambda x, n: nd.nth_element(x, n, reverse=True))
    x = np.array([1, 20, 5], "i4")
    assert [select(x, np.array(n, "i4")).item() for n in range(3)] == [20, 5, 1]
    with pytest.raises((ValueError, IndexError), match="nth_element"):
        select(x, np.array(3, "i4"))


def test_overlapping_assignment(run):
    def transpose_corner(x):
        x[:2, :2] = x[:2, :2].T
        return x

    def shift(x):
        x[1:] = x[:-1]
        return x

    assert run(transpose_corner, np.array([[1, 2, 0], [3, 4, 0]])).tolist() == [
        [1, 3, 0],
        [2, 4, 0],
    ]
    wide = np.arange(30_000).reshape(3, -1)
    assert_same(run(shift, wide.copy()), wide[[0, 0, 1]])


def test_views_see_assignments(run):
    def body(x):
        y = x * 2
        before, row, column = y + 0, y[1], y.T[2]
        y[1:] += 100
        row[0] = -1
        y[y == 2] = 7
        y[[0], [0]] = x.sum()
        total = nd.zeros(3)
        total += row
        return before, y, column, total

    x = np.arange(6).reshape(2, 3)
    expected = [(2 * x).tolist(), [[15, 7, 4], [-1, 108, 110]], [4, 110], [-1, 108, 110]]
    assert [result.tolist() for result in run(body, x)] == expected


@pytest.mark.parametrize("dtype", ["c16", ">c8"])
def test_parts_of_complex_numbers_are_views(run, dtype):
    def body(z):
        real, column = z.real, z.T[1].imag
        z[0] = 10 + 20j
        real[1, ::2] = -1
        column += 100
        real.real[0, 0] = 5
        return z * 1, real * 1, column * 1, z[1].imag * 1

    z = np.arange(6).reshape(2, 3) * (1 + 2j)
    for actual, expected in zip(run(body, z.astype(dtype)), body(z.astype(dtype)), strict=True):
        assert_same(actual, expected)


@pytest.mark.parametrize("dtype", ["u1", "i4", "u8"])
def test_bytes_read_as_another_dtype_are_a_view(run, dtype):
    def body(x):
        bits = x[1:].view(dtype)
        x[2] = 7
        bits[0, :1] = 3
        return x, bits

    x = np.arange(12, dtype="u4").reshape(3, 4)
    for actual, expected in zip(run(body, x.copy()), body(x), strict=True):
        assert_same(actual, expected)


BODIES = [
    lambda x: nd.concat([x, x[::-1] + 1]).reshape(-1)[3:],
    lambda x: nd.broadcast_to(x.T.reshape(5, 1, 4), (5, 2, 4)).mean(axis=(0, 1)),
    lambda x: nd.stack([nd.roll(x, 1, axis=0), nd.tril(x), nd.flip(x)]),
    lambda x: nd.take_along_axis(x, nd.argsort(x), axis=1)[:, [0, 2]],
    lambda x: nd.pad(nd.tile(nd.repeat(x, 2, axis=0), (1, 2)), 1),
    lambda x: nd.top_k(x, 2)[1] + nd.top_k(x, 2)[0],
    lambda x: nd.nanquantile(x, [0.1, 0.9], axis=0) - nd.median(x),
    lambda x: nd.median(x[x > 0]) + (x[x > 0] * 2).sum() + x[x < 0][0],
    lambda x: nd.sort(x[x[:, 0] > -1].reshape(-1)),
    lambda x: nd.nonzero(x > 0)[1],
    lambda x: nd.cumulative_sum(nd.diff(x, prepend=0) ** 2, axis=0, include_initial=True),
    lambda x: nd.round(x * (1 + 2j), 2).imag.astype("f4").view("i4"),
    lambda x: nd.isclose(x, nd.nan_to_num(nd.sqrt(x)).clip(0, 1)) | (nd.zeros_like(x) > x),
    lambda x: nd.linalg.solve(x @ x.T, x).sum() + abs(nd.fft.rfft(x * 2)).max(),
    lambda x: sum(row.std() for row in x) + x[2, 3],
]


@pytest.mark.parametrize("body", BODIES)
def test_operations_defer(run, body):
    x = np.random.default_rng(1).normal(size=(4, 5))
    assert_same(run(body, x), eagerly(body, x))


UNARY = [nd.abs, nd.exp, nd.sin, nd.tanh, nd.square, nd.floor, nd.isnan, lambda x: x * 0.3 + 1]
BINARY = [nd.add, nd.multiply, nd.divide, nd.maximum, nd.less, nd.remainder, nd.hypot]
FOLDS = [nd.sum, nd.nanmean, nd.std, nd.max, nd.argmin, nd.prod]


def random_program(seed):
    def program(*inputs):
        rng, values = np.random.default_rng(seed), list(inputs)

        def any_of(items):
            return items[-1 - min(rng.geometric(0.25) - 1, len(items) - 1)]

        for _ in range(rng.integers(3, 25)):
            x, y, z, axis = any_of(values), any_of(values), any_of(values), int(rng.integers(2))
            match rng.integers(10):
                case 0 | 1:
                    values.append(UNARY[rng.integers(len(UNARY))](x))
                case 2 | 3 | 4:
                    values.append(BINARY[rng.integers(len(BINARY))](x, y))
                case 5:
                    values.append(nd.where(x > 0, y, z))
                case 6:
                    values.append(x.astype(rng.choice(["f2", "f4", "f8", "i2"])))
                case 7:
                    values.append(FOLDS[rng.integers(len(FOLDS))](x, axis=axis, keepdims=True))
                case 8:
                    values.append(x.T if rng.random() < 0.6 else x[::-1])
                case 9:
                    values.append(
                        nd.cumsum(x, axis) if rng.random() < 0.5 else nd.sort(x)[:, -1, None]
                    )
        return any_of(values), values[-1].sum(), (values[-2] * values[0]).var(axis=0)

    return program


@pytest.mark.parametrize(("size", "seeds"), [(1, 20), (7, 150), (90, 80), (520, 25)])
def test_random_programs(size, seeds):
    for seed in range(seeds):
        rng = np.random.default_rng([seed, size])
        shapes = [(size, size), (size, 1), (1, size), (size, size)]
        dtypes = rng.choice(["f8", "f8", ">f8", "f4", "f2", "i4"], 4)
        inputs = [
            random_values(rng, dtype, shape) for dtype, shape in zip(dtypes, shapes, strict=True)
        ]
        inputs = [scrambled(rng, x) if rng.random() < 0.5 else x for x in inputs]
        expected = eagerly(random_program(seed), *inputs)
        for run in lazily, compiled:
            for actual, wanted in zip(run(random_program(seed), *inputs), expected, strict=True):
                assert_same(actual, np.asarray(wanted).astype(wanted.dtype.newbyteorder("=")))


def test_chains_fuse_and_repeats_are_merged():
    x, row = nd.lazy(np.ones((1000, 1000))), nd.lazy(np.ones(1000))
    result = ((x - 1) * (x - 1) + nd.exp(row)).sum()
    assert passes(result) == ["exp", "subtract, multiply, add, sum"]
    assert nd.explain(result).endswith("2 passes, 8.0 MB read, peak memory 8.0 kB")
    assert passes(nd.sort(x) + 1, nd.sort(x)[0]) == ["sort", "add"]


def test_one_rank_of_a_sort_is_a_selection():
    values = np.random.default_rng(2).normal(size=(6, 300))
    values[2, :200] = np.nan
    for body in (
        lambda x: nd.sort(x)[..., 150],
        lambda x: nd.sort(x, axis=0, descending=True)[None, -1, ::2],
        lambda x: nd.sort(x, axis=None)[9, ...] - nd.sort(x, axis=None)[3, ...],
    ):
        names = passes(body(nd.lazy(values)))
        assert "nth_element" in names and "sort" not in names
        assert_same(lazily(body, values), eagerly(body, values))
    assert passes(nd.sort(nd.lazy(values))[0]) == ["sort"]


def test_very_deep_graphs(run):
    def body(x):
        for step in range(25_000):
            x = (x + step)[::-1] * 1
            x[0] = step
        return x

    assert_same(run(body, np.arange(3)), body(np.arange(3)))


def test_only_lazy_reads_its_source_late():
    source, operand = np.zeros(3), nd.ones(3)
    result = nd.lazy(source) + operand
    source[:], operand[:] = 10, 5
    assert result.tolist() == [11] * 3
    source[:] = 20
    assert "21" not in repr(result) and str(result) == "[21. 21. 21.]"
    source[:] = 30
    assert result.tolist() == [21] * 3
    large = nd.lazy(np.ones(2000, int)) ** nd.asarray(-1)
    assert "shape=(2000,)" in str(large)


def test_results_have_memory_of_their_own():
    source = np.arange(3)
    x = nd.lazy(source)
    same, first, second = nd.compute(x, x + 1, x + 1)
    same[:], first[:] = 9, 9
    x[0] = 7
    assert (source.tolist(), second.tolist(), x.tolist()) == ([0, 1, 2], [1, 2, 3], [7, 1, 2])
    constant = nd.compile(lambda: nd.arange(3))
    constant()[:] = 9
    assert constant().tolist() == [0, 1, 2]


def test_lengths_that_depend_on_the_data():
    x = nd.lazy(np.arange(6).reshape(3, 2))
    rows = x[x[:, 0] > 0]
    assert (rows.shape, rows.size, (rows + 1).T.shape) == ((None, 2), None, (2, None))
    assert rows[:, 1].tolist() == [3, 5] and "(None, 2)" in repr(rows)
    with pytest.raises(ValueError, match="depends on the data"):
        rows[-1]
    with pytest.raises(IndexError):
        rows[2].compute()


@pytest.mark.parametrize(
    "body",
    [
        *[nd.zeros_like, nd.squeeze, nd.unstack, nd.fft.fftshift, float, bool],
        *[nd.random.default_rng(0).permutation, nd.random.default_rng(0).choice],
        *[lambda x: nd.roll(x, -1), lambda x: x[:, None] - x, lambda x: x.reshape(-1, 2)],
    ],
)
def test_what_needs_an_unknown_length_says_so(body):
    x = nd.lazy(np.arange(4))
    with pytest.raises((ValueError, TypeError), match=r"^\D*(\d\D*){,3}depends on the data"):
        body(x[x > 0])


def test_arrays_of_unknown_length_compare():
    x = nd.lazy(np.arange(4))
    assert nd.array_equal(x[x > 1], [2, 3]) and nd.array_equal(x[x > 1], x[x >= 2])
    assert not nd.array_equal(x[x > 1], x[x > 0])


def test_errors_come_at_the_line_that_made_them():
    x = nd.lazy(np.ones(3))
    with pytest.raises(ValueError, match=r"add: shapes \(3,\) and \(2,\)"):
        x + np.ones(2)
    with pytest.raises(TypeError, match="bitwise_invert"):
        nd.compile(lambda x: ~x)(np.ones(3))
    with pytest.raises(ValueError, match=r"cannot assign shape \(3,\)"):
        x[1:] = x


@pytest.mark.parametrize("look", [bool, float, np.asarray, lambda x: x.item()])
def test_branching_on_a_traced_value_is_an_error(look):
    with pytest.raises(TypeError, match="cannot branch"):
        nd.compile(lambda x: x if look(x.sum()) else -x)(np.ones(3))
    assert (nd.ones(2) + 1).strides == (8,)


def test_drawing_random_numbers_is_an_error():
    rng = nd.random.default_rng(0)
    with pytest.raises(ValueError, match="cannot draw random numbers"):
        nd.compile(lambda x: x + rng.normal(size=3))(np.ones(3))


def test_other_arguments_pass_through():
    @nd.compile
    def scale(arrays, by=1, tags=None):
        return {"scaled": [x * by for x in arrays], "by": by, "tags": tags}

    for by in 2, 2.0, -0.0, 0.0:
        result = scale([np.arange(2), nd.ones(3)], by=by, tags={"unhashable"})
        assert_same(result["scaled"][0], np.arange(2) * by)
        assert math.copysign(1, result["by"]) == math.copysign(1, by)
        assert result["tags"] == {"unhashable"}


@pytest.mark.parametrize("make", [nd.asarray, np.asarray])
@pytest.mark.parametrize(
    "body",
    [
        lambda x, w: x * w,
        lambda x, w: x + (w * 2)[::-1].copy(),
        lambda x, w: x + w[0] + w.sum(),
        lambda x, w: x * float(w[1]),
        lambda x, w: x * w + float(w[0]),
        lambda x, w: x if w.max() > 5 else -x,
        lambda x, w: x + np.asarray(w).cumsum(),
    ],
)
def test_captured_arrays_are_never_stale(make, body):
    weights = make([1.0, 2.0, 3.0])
    model = types.SimpleNamespace(layers={"first": [make([1.0, 2.0, 3.0])]})
    x = nd.arange(3.0)

    def function(x):
        return body(x, weights) + body(x, model.layers["first"][0])

    fast = nd.compile(function)
    for change in range(5):
        if change == 1:
            weights[...] = 7
        elif change == 2:
            weights = make([4.0, 5.0, 1.0])
        elif change == 3:
            model.layers["first"][0] *= 3
        elif change == 4:
            model.layers = {"first": [make([0.0, 1.0, 0.0])]}
        assert_same(fast(x), function(x))


def test_dicts_keep_their_type():
    same = nd.compile(lambda arrays: arrays)
    assert type(same({"a": np.ones(1)})) is dict
    assert same(collections.defaultdict(int, a=np.ones(1)))["missing"] == 0


def test_a_large_ndarray_that_only_numpy_reads_is_never_stale():
    table = np.ones(100_000)
    fast = nd.compile(lambda x: x * float(table[-1]))
    fast(np.ones(1))
    table[-1] = 2
    assert fast(np.ones(1)).item() == 2


@pytest.mark.parametrize("make", [nd.asarray, np.asarray])
def test_captured_arrays_are_found_by_indirect_ways(make):
    terms, named, queue = [make(1)], {"a": make(1)}, collections.deque([make(1)], 1)
    mapping, model = collections.UserDict(a=make(1)), types.SimpleNamespace(gain=make(1))
    fields = ["gain"]

    def function(x):
        x = x + sum(terms) + sum(named.values()) + queue[0] + mapping["a"]
        return x + sum(getattr(model, field) for field in fields)

    fast = nd.compile(function)
    for change in (
        lambda: None,
        lambda: terms.append(make(2)),
        lambda: named.update(b=make(2)),
        lambda: queue.append(make(2)),
        lambda: mapping.update(a=make(2)),
        lambda: setattr(model, "gain", make(2)),
    ):
        change()
        assert_same(fast(nd.zeros(2)), function(nd.zeros(2)))


def test_captured_arrays_outside_memory_are_never_stale():
    deferred, stored = nd.lazy(np.ones(2)) * 2, nd.create(None, (1,), "f8", fill_value=10)
    fast = nd.compile(lambda x: x + deferred + stored[-1])
    assert fast(np.zeros(2)).tolist() == [12, 12]
    deferred[1:][0] = 3
    assert fast(np.zeros(2)).tolist() == [12, 13]
    stored.append([20.0])
    assert fast(np.zeros(2)).tolist() == [22, 23]


def test_whatever_a_function_refers_to_is_read_anew(monkeypatch):
    class Base:
        __slots__ = ("gain",)

    class Model(Base):
        __slots__ = ()

    model, name, module = Model(), "w", types.ModuleType("weights_for_a_test")
    monkeypatch.setitem(sys.modules, module.__name__, module)

    @nd.compile
    def function(x):
        from weights_for_a_test import offset

        return x + getattr(Model, name) + model.gain + offset + number

    for number in 1, 2:
        Model.w, model.gain, module.offset = (nd.full(1, number * 10**k) for k in (1, 2, 3))
        assert function(np.zeros(1)).item() == 1111 * number


def test_operations_on_captured_arrays_fuse():
    weights = nd.ones(3)
    fast = nd.compile(lambda x: (x * nd.exp(weights)).sum())
    assert "exp, multiply, sum" in fast.explain(np.ones(3))


def test_writes_reach_arguments_but_not_captured_arrays():
    @nd.compile
    def bump(x, y):
        x += y

    x = np.zeros(2)
    bump(x, np.ones(2))
    bump(x, np.ones(2))
    assert x.tolist() == [2, 2]
    with pytest.raises(ValueError, match="overlaps"):
        bump(x, x)
    captured = nd.zeros(2)
    with pytest.raises(ValueError, match="captures"):
        nd.compile(lambda: captured.__setitem__(0, 1))()
    with pytest.raises(ValueError, match="captures"):
        nd.compile(lambda: captured[1:].__setitem__(0, 1))()
    with pytest.raises(TypeError, match="in place"):
        bump(np.zeros(2, "i1,f8")["f1"], np.ones(2))


@nd.compile
def doubled(x):
    return x * 2


def test_compiled_functions_nest_and_travel():
    class Model:
        bias = nd.ones(2)

        @nd.compile
        def predict(self, x):
            return doubled(x) + self.bias

    model = Model()
    assert "multiply, add" in Model.predict.explain(model, np.ones(2))
    with ThreadPoolExecutor(4) as pool:
        results = pool.map(lambda n: model.predict(np.full(2, n)).tolist(), range(20))
    assert list(results) == [[2 * n + 1] * 2 for n in range(20)]
    Model.bias = nd.zeros(2)
    assert model.predict(np.full(2, 1)).tolist() == [2, 2]
    assert pickle.loads(pickle.dumps(doubled)) is doubled
    assert passes(doubled(nd.lazy(np.ones(2))).sum()) == ["multiply, sum"]


def test_stored_arrays_as_inputs():
    stored = nd.create(None, (3,), "f8", fill_value=1)
    fast, late = nd.compile(lambda x: x + stored * stored[0]), nd.lazy(stored).sum()
    early = nd.lazy(np.zeros(3)) + stored
    assert fast(stored).tolist() == [2] * 3
    stored[...] = 2
    assert (fast(stored).tolist(), late.item()) == ([6] * 3, 6)
    with pytest.raises(ValueError, match="has changed since"):
        early.tolist()
