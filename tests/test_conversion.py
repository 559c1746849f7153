import array
import copy
import datetime
import gc
import pickle

import nthdim as nd
import numpy as np
import pytest
from arrays import DTYPES, assert_same, choose, random_array, random_shape


@pytest.fixture(params=DTYPES, ids=str)
def x(request):
    return random_array(np.random.default_rng(0), (3, 4), request.param)[::-1]


def test_numpy_shares_memory_both_ways(x):
    ours = nd.asarray(x)
    assert (ours.dtype, ours.shape, ours.strides) == (x.dtype, x.shape, x.strides)
    assert (ours.ndim, ours.size, ours.itemsize, ours.nbytes) == (2, 12, x.itemsize, x.nbytes)
    back = np.asarray(ours)
    assert (back.dtype, back.strides, back.ctypes.data) == (x.dtype, x.strides, x.ctypes.data)
    assert nd.asarray(ours) is ours
    for fresh in [nd.asarray(x, copy=True), nd.array(ours), ours.copy(), copy.deepcopy(ours)]:
        assert_same(fresh, x)
        assert fresh.dtype == x.dtype and not np.shares_memory(np.asarray(fresh), x)
    assert not np.shares_memory(np.array(ours), x)


def test_python_values_are_numpys(x):
    ours = nd.asarray(x)
    assert ours.tolist() == x.tolist()
    assert (ours.item(5), ours.item(-1, 2), ours[1, 1].item()) == (
        x.item(5),
        x.item(-1, 2),
        x.item(5),
    )
    assert ours.tobytes() == x.tobytes()


@pytest.mark.parametrize("protocol", [2, 5])
def test_pickling_gives_an_independent_writable_array(x, protocol):
    frozen = x.copy()
    frozen.flags.writeable = False
    restored = pickle.loads(pickle.dumps(nd.asarray(frozen), protocol))
    assert_same(restored, x)
    assert restored.flags.writeable


def test_dlpack_shares_memory_both_ways(x):
    if x.dtype.kind in "mM":
        with pytest.raises(BufferError):
            nd.asarray(x).__dlpack__()
        return
    shared = nd.from_dlpack(nd.asarray(x))
    assert_same(shared, x)
    assert np.shares_memory(np.asarray(shared), x) == x.dtype.isnative
    assert not np.shares_memory(np.asarray(nd.from_dlpack(nd.asarray(x), copy=True)), x)
    if x.dtype.isnative and x.dtype.name != "bfloat16":
        assert np.shares_memory(np.from_dlpack(nd.asarray(x)), x)
        assert np.shares_memory(np.asarray(nd.from_dlpack(x, copy=False)), x)


def test_read_only_memory_stays_so_in_every_export():
    frozen = nd.asarray(np.frombuffer(b"abc", "u1"))
    assert not np.asarray(frozen).flags.writeable
    assert not nd.from_dlpack(frozen).flags.writeable
    assert memoryview(frozen).readonly
    with pytest.raises(BufferError):
        frozen.__dlpack__(copy=False)


def test_exports_outlive_the_array():
    exports = [export(nd.arange(100_000)) for export in [np.asarray, np.from_dlpack, memoryview]]
    gc.collect()
    overwrites = [nd.full(100_000, -1) for _ in exports]
    assert all(export[99_999] == 99_999 for export in exports) and overwrites


def test_buffers_are_shared():
    source = array.array("f", [1, 2])
    nd.asarray(source, copy=False)[0] = 5
    assert memoryview(nd.asarray(source)[::-1]).tolist() == [2, 5]


def test_misaligned_memory_is_copied():
    field = np.array([(1, 2.5), (3, 4.5)], "i1,f8")["f1"][::-1]
    assert_same(nd.asarray(field), field)
    with pytest.raises(ValueError, match="without a copy"):
        nd.asarray(field, copy=False)


def test_results_reach_misaligned_memory():
    field = np.zeros(2, "i1,f8")["f1"]
    nd.sum(np.ones((3, 2)), axis=0, out=field)
    field += nd.arange(2)
    assert field.tolist() == [3, 4]


def test_round_works_as_for_a_numpy_scalar():
    assert [round(nd.asarray(x)) for x in (2.5, 3.5, 7)] == [2, 4, 7]
    assert type(round(nd.asarray(2.5))) is int
    assert_same(round(nd.asarray(1.2345), 2), np.array(1.23))


@pytest.mark.parametrize(
    "value",
    [
        *[True, 3, 2**63, 2.5, 1j, np.float32(2), np.float64(2), np.datetime64("2020-05")],
        *[[], [[], []], [True, False], [True, 2], [[1, 2], (3, 4.5)], [1, 2.5, 1j], range(3)],
        np.ma.array([1, 2]),
        *[[2**63], [1, 2**63], [np.int8(1), 2.0], [np.ones(2, "f4"), np.zeros(2, "f4")]],
    ],
    ids=repr,
)
def test_python_objects_get_numpys_dtype(value):
    assert_same(nd.asarray(value), np.asarray(value))


def test_lists_may_hold_arrays():
    x = nd.arange(4, dtype="i2")
    assert_same(nd.asarray([x[0], x[3]]), np.array([0, 3], "i2"))
    assert_same(nd.asarray([x[:2], x[2:]]), np.array([[0, 1], [2, 3]], "i2"))


@pytest.mark.parametrize(
    ("value", "dtype"),
    [
        ([1.9, -1.9, True], "i1"),
        ([2**64 - 1], "u8"),
        ([10**30, 0.1], "f4"),
        ([0, 0.5, 1j], "?"),
        (np.array([300]), "u1"),
        ([4], ">M8[M]"),
        (["2020-01-02", "2021"], "M8"),
        (["2020-01-02T03:04:05.678"], "M8[ns]"),
        (np.array(["2020-01"], "M8[M]"), "M8"),
        ([datetime.date(2020, 1, 2), None], "M8[s]"),
        ([datetime.timedelta(days=1)], "m8[h]"),
    ],
    ids=str,
)
def test_conversion_to_a_dtype_is_numpys(value, dtype):
    expected = np.asarray(value, dtype)
    assert_same(nd.asarray(value, dtype=dtype), expected)
    assert nd.asarray(value, dtype=dtype).dtype == expected.dtype


def endless_list():
    items = []
    items.append(items)
    return items


@pytest.mark.parametrize(
    ("value", "dtype", "error"),
    [
        ("2500-01-01", "M8[ns]", OverflowError),
        ([datetime.date(2500, 1, 1)], "M8[ns]", OverflowError),
        (np.datetime64("2500-01-01"), "M8[ns]", OverflowError),
        ([256], "u1", OverflowError),
        (float("inf"), "i8", OverflowError),
        ([[1], [2, 3]], None, ValueError),
        (endless_list(), None, ValueError),
        (np.zeros((1,) * 33), None, ValueError),
        ("text", None, TypeError),
        ([None], None, TypeError),
        (np.ma.array([1, 2], mask=[0, 1]), None, TypeError),
        (np.ma.array([1, 2], mask=[0, 1]), "f4", TypeError),
        (1, "U3", TypeError),
    ],
)
def test_what_cannot_be_converted_is_an_error(value, dtype, error):
    with pytest.raises(error):
        nd.asarray(value, dtype=dtype)


def test_only_rank_zero_is_a_python_scalar():
    x = nd.asarray(2.75, dtype="f4")
    assert (float(x), int(x), complex(x), bool(x), f"{x:.1f}") == (2.75, 2, 2.75 + 0j, True, "2.8")
    assert [10, 20, 30][nd.asarray(1)] == 20
    for convert, error in [(float, TypeError), (int, TypeError), (bool, ValueError)]:
        with pytest.raises(error):
            convert(nd.zeros(2))
    with pytest.raises(TypeError):
        [10, 20, 30][x]


@pytest.mark.parametrize(
    ("name", "args", "keywords"),
    [
        ("zeros", [(2, 0)], {}),
        ("ones", [300_000], {"dtype": ">i2"}),
        ("ones", [2], {"dtype": "m8[s]"}),
        ("full", [(2, 2), [1, 2]], {"dtype": "f2"}),
        ("full", [(), 1j], {}),
        ("zeros_like", [np.ones(2, "u2")], {}),
        ("ones_like", [[1.5]], {"shape": (2, 2)}),
        ("full_like", [np.ones(2, "i1"), 2.5], {}),
        ("eye", [3, 4], {"k": -1, "dtype": bool}),
        ("eye", [2], {"k": 5}),
        ("eye", [2], {"k": 2**70}),
        ("arange", [300_000], {}),
        ("arange", [5, -100, -7], {"dtype": "i1"}),
        ("arange", [3, 1], {}),
        ("arange", [0.1, 9.0, 0.1], {}),
        ("arange", [4], {"dtype": "c8"}),
        ("arange", [np.float32(2.5)], {"dtype": "f4"}),
        ("arange", ["2020-01", "2021-01", 5], {"dtype": "M8[M]"}),
        (
            "arange",
            [np.datetime64("2020"), np.datetime64("2020-01-03"), np.timedelta64(9, "h")],
            {},
        ),
        ("arange", [np.timedelta64(3, "s")], {}),
        ("linspace", [-1, 0.3, 300_000], {}),
        ("linspace", [0, 1, 7], {"endpoint": False, "dtype": "f4"}),
        ("linspace", [-5, 5, 4], {"dtype": "i8"}),
        ("linspace", [2, 3, 1], {}),
        ("linspace", [0, 4j, 5], {}),
        ("meshgrid", [[1, 2], [3.0, 4, 5], [6]], {}),
        ("meshgrid", [[1, 2], [3, 4, 5]], {"indexing": "ij"}),
    ],
)
def test_creation_agrees_with_numpy(name, args, keywords):
    assert_same(getattr(nd, name)(*args, **keywords), getattr(np, name)(*args, **keywords))


@pytest.mark.parametrize(
    ("call", "error"),
    [
        (lambda: nd.zeros(-1), ValueError),
        (lambda: nd.zeros(2**60), MemoryError),
        (lambda: nd.ones((2**40, 2**40)), MemoryError),
        (lambda: nd.zeros(1, device="tpu"), ValueError),
        (lambda: nd.arange(0, 1, 0), ValueError),
        (lambda: nd.arange(float("inf")), ValueError),
        (lambda: nd.arange(1e300), MemoryError),
        (lambda: nd.arange(300, dtype="i1"), OverflowError),
        (lambda: nd.options(threads=0), ValueError),
        (lambda: nd.set_options(colour=1), TypeError),
    ],
)
def test_impossible_requests_are_clear_errors(call, error):
    with pytest.raises(error):
        call()


def test_array_equal_compares_shapes_and_exact_values():
    assert nd.array_equal([1, 2], np.array([1.0, 2.0], ">f4"))
    assert not nd.array_equal([1, 2], [[1, 2]])
    assert not nd.array_equal(np.uint64(2**60 + 1), np.int64(2**60))
    for missing in [np.array([np.nan, 1]), np.array(["NaT", "2020"], "M8[Y]")]:
        assert not nd.array_equal(missing, missing)
        assert nd.array_equal(missing, missing, equal_nan=True)
        assert not nd.array_equal(missing, missing[::-1], equal_nan=True)


def awkward_values(rng, shape, dtype):
    if dtype.kind == "c":
        parts = [awkward_values(rng, shape, np.empty(0, dtype).real.dtype) for _ in range(2)]
        return np.stack(parts, axis=-1).astype(parts[0].dtype).view(dtype)[..., 0]
    values = np.asarray(rng.normal(size=shape) * 10.0 ** rng.integers(-6, 10))
    values = np.asarray(choose(rng, [values, values.round(2), values.round(), values**3]))
    if dtype.kind == "f":
        values[rng.random(shape) < 0.1] = choose(rng, [np.nan, np.inf, -np.inf, -0.0])
        with np.errstate(over="ignore"):
            return values.astype(dtype)
    values = np.asarray(values % 2e4 - 1e4).astype("i8").astype(dtype)
    if dtype.kind in "mM":
        values[rng.random(shape) < 0.1] = "NaT"
    return values


@pytest.mark.skipif(np.lib.NumpyVersion(np.__version__) < "2.3.0", reason="floats print otherwise")
def test_printing_is_numpys():
    rng = np.random.default_rng(1)
    shapes = [random_shape(rng, (0, 1, 1, 2, 3), (0, 1, 2, 3, 5, 12, 40)) for _ in range(700)]
    for shape in [*shapes, (2000,), (8, 3, 100)]:
        dtype = choose(rng, [dtype for dtype in DTYPES if dtype.name != "bfloat16"])
        x = awkward_values(rng, shape, dtype)
        assert str(nd.asarray(x)) == str(x)
        assert repr(nd.asarray(x)) == repr(x).replace("array", "Array")


def test_bfloat16_prints_its_shortest_digits():
    assert repr(nd.asarray([0.1, 2], dtype="bfloat16")) == "Array([0.1, 2. ], dtype=bfloat16)"


def test_printing_many_short_axes_stays_short():
    assert len(repr(nd.broadcast_to(0, (2,) * 32))) < 200


@pytest.mark.parametrize("start", [0, 3])
def test_large_copies_keep_every_byte(start):
    x = np.random.default_rng(0).integers(256, size=17_000_001, dtype="u1")[start:]
    ours = nd.asarray(x)
    assert ours.tobytes() == np.asarray(ours.copy()).tobytes() == x.tobytes()
