"""Casts, promotion and elementwise functions, against NumPy."""

import itertools
import operator

import nthdim as nd
import numpy as np
import pytest
from math_cases import (
    BFLOAT16,
    COMPLEX,
    FLOATS,
    INTEGERS,
    NUMBERS,
    assert_same,
    edge_values,
    random_values,
    scrambled,
)

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

EXACT_UNARY = [
    "bitwise_invert", "ceil", "conj", "floor", "imag", "isfinite", "isinf", "isnan", "logical_not",
    "negative", "positive", "real", "signbit", "trunc",
]  # fmt: skip
ROUNDED_UNARY = [
    "abs", "acos", "acosh", "asin", "asinh", "atan", "atanh", "cbrt", "cos", "cosh", "exp", "exp2",
    "expm1", "log", "log10", "log1p", "log2", "sign", "sin", "sinh", "sqrt", "square", "tan",
    "tanh",
]  # fmt: skip
EXACT_BINARY = [
    "add", "bitwise_and", "bitwise_left_shift", "bitwise_or", "bitwise_right_shift", "bitwise_xor",
    "copysign", "equal", "fmod", "greater", "greater_equal", "less", "less_equal", "logical_and",
    "logical_or", "logical_xor", "nextafter", "not_equal", "remainder", "subtract",
]  # fmt: skip
ROUNDED_BINARY = [
    "atan2", "divide", "fmax", "fmin", "hypot", "logaddexp", "maximum", "minimum", "multiply",
    "pow",
]  # fmt: skip


def check(name, *operands, ulps=0):
    try:
        expected = getattr(np, name)(*operands)
    except TypeError:
        with pytest.raises(TypeError, match=name):
            getattr(nd, name)(*operands)
    else:
        assert_same(getattr(nd, name)(*operands), expected, ulps)


@pytest.mark.parametrize("name", EXACT_UNARY + ROUNDED_UNARY)
def test_unary_functions(name):
    for dtype in NUMBERS:
        if (name, dtype.kind) not in [("conj", "b"), ("positive", "b"), ("exp2", "c")]:
            check(name, edge_values(dtype), ulps=4 * (name in ROUNDED_UNARY))


@pytest.mark.parametrize("name", EXACT_BINARY + ROUNDED_BINARY)
def test_binary_functions(name):
    for dtype in NUMBERS:
        x = y = edge_values(dtype)
        if name == "pow":
            y = y[y >= 0] if dtype.kind == "i" else y
            x = x[x != 0] if dtype.kind == "c" else x
        if name == "nextafter" and dtype == "f2":
            y = y[y != 0]  # From one zero to the other, NumPy's float16 departs from the standard.
        check(name, x[:, None], y, ulps=16 * (name in ROUNDED_BINARY))


@pytest.mark.parametrize("dtype", INTEGERS + FLOATS)
def test_floor_division(dtype):
    rng = np.random.default_rng(0)
    x = edge_values(dtype)
    x = np.concatenate([x[np.isfinite(x)], random_values(rng, dtype, 100)])
    for part in x, x[abs(x.astype(float)) < 1000]:
        check("floor_divide", part[:, None], part, ulps=dtype.kind == "f")
        check("remainder", part[:, None], part)


def test_floor_division_of_infinities_follows_the_standard():
    quotients = nd.floor_divide([np.inf, np.inf, 1.0, -1.0], [2.0, -2.0, -np.inf, np.inf])
    assert_same(quotients, [np.inf, -np.inf, -0.0, -0.0])


@pytest.mark.parametrize(
    "name",
    [
        "acos",
        "acosh",
        "asin",
        "asinh",
        "atan",
        "atanh",
        "cos",
        "cosh",
        "exp",
        "log",
        "sin",
        "sinh",
        "sqrt",
        "tan",
        "tanh",
    ],
)
def test_complex_functions_at_extremes(name):
    sizes = np.array([0, 1e-310, 1e-200, 1e-9, 0.5, 1, 2, 30, 705, 1e9, 1e200, 1.7e308, np.inf])
    parts = np.concatenate([sizes, -sizes, [np.nan]])
    z = np.empty((len(parts), len(parts)), complex)
    z.real, z.imag = parts[:, None], parts
    actual, expected = np.asarray(getattr(nd, name)(z)), getattr(np, name)(z)
    finite = np.isfinite(z) & np.isfinite(expected)
    np.testing.assert_allclose(actual[finite], expected[finite], rtol=2e-15, atol=1e-320)
    for ours, theirs in (actual.real, expected.real), (actual.imag, expected.imag):
        np.testing.assert_allclose(abs(ours), abs(theirs), rtol=1e-14, atol=1e-300)
        np.testing.assert_array_equal(np.signbit(ours)[finite], np.signbit(theirs)[finite])


def test_every_cast():
    for source, target in itertools.product([*NUMBERS, BFLOAT16], repeat=2):
        x = edge_values(source)
        if target.kind in "iu" and source.kind not in "biu":
            x = x[(x.real >= 0) & (x.real < 128)]
        lossy = source.kind == "c" and target.kind not in "bc"
        expected = (x.real if lossy else x).astype(target)
        assert_same(nd.astype(np.tile(x, 40)[::-1], target), np.tile(expected, 40)[::-1])


def test_casts_round_once_and_never_fail():
    assert nd.astype(np.array(1 + 2**-11 + 2**-40), "f2").item() == 1 + 2**-10
    assert nd.astype(np.array(1 + 2**-8 + 2**-40), BFLOAT16).item() == 1 + 2**-7
    assert nd.astype([np.nan, 1e30, -1.0], "i4").tolist() == [-(2**31), -(2**31), -1]
    assert nd.astype([2.0**63, 1.8e19], "u8").tolist() == [2**63, int(1.8e19)]
    assert nd.astype(np.array([0, 1, 2, 255], "u1").view(bool), "i4").tolist() == [0, 1, 1, 1]


@pytest.mark.parametrize(("dtype", "step"), [("f2", 2**-10), (BFLOAT16, 2**-7)])
def test_every_way_to_a_half_float_rounds_once(dtype, step):
    past_a_tie, pair = 1 + step / 2 + 2**-40, nd.asarray([1, 1 + step], dtype=dtype)
    assert nd.asarray([past_a_tie], dtype=dtype).item() == 1 + step
    assert nd.full((), past_a_tie, dtype=dtype).item() == 1 + step
    assert nd.create(None, (2,), dtype, fill_value=past_a_tie)[0].item() == 1 + step
    assert nd.quantile(pair, 0.5 + 2**-30).item() == 1 + step
    assert nd.searchsorted(pair, past_a_tie).item() == 1


def test_astype_options():
    x = nd.asarray([1.5, 2.5])
    assert x.astype("f8", copy=False) is x
    assert not np.shares_memory(x.astype("f8"), x)
    assert_same(x.astype(">i2"), np.array([1, 2], ">i2"))
    with pytest.raises(TypeError, match="float64 to int32"):
        x.astype("i4", casting="same_kind")


def test_promotion():
    for a, b in itertools.product(NUMBERS, repeat=2):
        assert nd.result_type(a, b) == np.result_type(a, b)
        for casting in "safe", "same_kind":
            assert nd.can_cast(a, b, casting) == np.can_cast(a, b, casting)
        for name in "add", "less", "divide":
            check(name, edge_values(a)[:, None][1:-1], np.ones(2, b), ulps=2)
    for dtype, number in itertools.product(NUMBERS, [True, 2, 2.5, 2j]):
        assert nd.result_type(dtype, number) == np.result_type(dtype, number)
        check("multiply", np.ones(3, dtype), number)
    assert nd.result_type(BFLOAT16, "f2") == "f4"
    assert (nd.asarray(np.ones(3, BFLOAT16)) * 2.5).dtype == BFLOAT16


def test_python_integers_out_of_range():
    x = nd.asarray(np.array([0, 255], "u1"))
    with pytest.raises(OverflowError, match="add: 300 is outside the range of uint8"):
        x + 300
    assert (x < 300).tolist() == (x > -1).tolist() == (x != 2**70).tolist() == [True, True]
    assert (x / 510).tolist() == [0, 0.5]
    assert_same(x.clip(-5, 300), x)
    assert_same(x.clip(max=300), x)
    assert (nd.asarray(np.array([2**64 - 1], "u8")) < 2**64).item()


def test_mixed_sign_integers_compare_exactly():
    signed, unsigned = np.array([-1, 2**60, 2**60 + 1]), np.array([2**64 - 1, 2**60 + 1], "u8")
    for compare in operator.lt, operator.le, operator.eq, operator.ne, operator.gt, operator.ge:
        expected = [[compare(int(a), int(b)) for b in unsigned] for a in signed]
        assert compare(nd.asarray(signed[:, None]), unsigned).tolist() == expected


@pytest.mark.parametrize(
    "shape", [(), (0, 3), (7,), (5, 3, 4), (9000, 3), (3, 70, 1100), (700, 500)]
)
def test_any_strides_and_broadcasting(shape):
    rng = np.random.default_rng(1)
    for dtype in ["i1", "f2", "f4", "i8", "c16"] * 3:
        x, y, flags = (
            scrambled(rng, random_values(rng, of, [n if rng.random() < 0.75 else 1 for n in shape]))
            for of in (dtype, rng.choice([dtype, "f4"]), bool)
        )
        check("add", x, y)
        check("where", flags, x, y)


def test_transposed_operands_keep_their_order():
    x = np.arange(12.0).reshape(3, 4).T
    assert nd.add(x, x).strides == x.strides


BINARY_OPERATORS = [
    "add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "and", "or", "xor", "lshift",
    "rshift",
]  # fmt: skip


@pytest.mark.parametrize("name", BINARY_OPERATORS)
def test_operators(name):
    plain, in_place = getattr(operator, f"__{name}__"), getattr(operator, f"__i{name}__")
    x = np.arange(1, 300_001, dtype=float if name == "truediv" else int) % 9 + 1
    y = x[::-1].copy()
    for left, right in (
        (nd.asarray(x), y),
        (x, nd.asarray(y)),
        (nd.asarray(x), 3),
        (3, nd.asarray(y)),
    ):
        result = plain(left, right)
        assert isinstance(result, nd.Array)
        assert_same(result, plain(np.asarray(left), np.asarray(right)))
    for step in 1, -2:
        memory = x.copy()
        target = nd.asarray(memory)[::step]
        assert in_place(target, y[::step]) is target
        assert_same(memory[::step], plain(x, y)[::step])


@pytest.mark.parametrize("shape", [(), (1,), (3,), (1025,), (300, 400)])
def test_in_place_operators_convert(shape):
    rng = np.random.default_rng(3)
    for dtype, other in ("f2", "f2"), ("f4", "f8"), ("i8", "i1"), ("c8", "f4"):
        x, y = random_values(rng, dtype, shape), random_values(rng, other, shape[::-1]).T
        target = nd.asarray(x, copy=True)
        target += y
        assert_same(target, (x + y).astype(dtype))


def test_in_place_operators_check_and_handle_overlap():
    x = nd.arange(5000)
    x[1:] += x[:-1]
    assert_same(x[1:], 2 * np.arange(1, 5000) - 1)
    with pytest.raises(TypeError, match="add: a result of float64 cannot be written to int64"):
        x += 0.5
    with pytest.raises(ValueError, match=r"\(2, 5000\) does not fit shape \(5000,\)"):
        x += np.ones((2, 1), int)
    repeated = nd.broadcast_to(x, (2, 5000))
    with pytest.raises(ValueError, match="read-only"):
        repeated += 1


def test_numpy_ufuncs_and_out():
    x, out = nd.asarray([1.0, 4.0]), np.ones(2)
    assert isinstance(np.sqrt(x), nd.Array) and isinstance(np.eye(2) @ x, nd.Array)
    out += x
    assert type(out) is np.ndarray and out.tolist() == [2, 5]
    assert nd.sqrt(x, out=out) is out and out.tolist() == [1, 2]
    assert np.add.reduce(x) == 5 and np.sum(x) == 5


def test_errors_name_the_operation():
    with pytest.raises(ValueError, match=r"add: shapes \(2,\) and \(3,\) do not broadcast"):
        nd.zeros(2) + nd.zeros(3)
    with pytest.raises(ValueError, match=r"pow: .* negative"):
        nd.arange(3) ** -1
    with pytest.raises(TypeError):
        nd.zeros(2) + "text"


@pytest.mark.parametrize("dtype", ["i2", "f4", "f8", *COMPLEX])
def test_derived_functions(dtype):
    x = (random_values(np.random.default_rng(2), dtype, (6, 50)) * 100).astype(dtype)
    for decimals in -1, 0, 2:
        check("round", x, decimals)
    for n, axis in (0, 0), (1, 1), (3, 0), (9, 0):
        check("diff", x, n, axis)
    check("diff", x, 1, 0, x.dtype.type(7), x[:2])
    check("angle", x, ulps=4)
    check("isclose", x, x * 1.000_01)
    if x.dtype.kind == "f":
        x = edge_values(x.dtype)
        check("nan_to_num", x)
        check("isclose", x[:, None], x)
        check("clip", x, -1.25, np.array([[0.75], [np.nan]], dtype), ulps=1)
        check("deg2rad", x, ulps=1)


def test_parts_of_complex_numbers_are_views():
    z = nd.asarray([1 + 2j, 3 + 4j])
    z.imag[...] = z.real[::-1]
    assert z.tolist() == [1 + 3j, 3 + 1j]


def test_limits_and_kinds():
    for dtype in FLOATS + COMPLEX:
        for field in "bits", "eps", "max", "min", "smallest_normal", "smallest_subnormal", "dtype":
            assert getattr(nd.finfo(dtype), field) == getattr(np.finfo(dtype), field)
    for dtype in INTEGERS:
        assert (nd.iinfo(dtype).min, nd.iinfo(dtype).max) == (
            np.iinfo(dtype).min,
            np.iinfo(dtype).max,
        )
    for dtype, kind in itertools.product(
        NUMBERS, ["bool", "integral", "numeric", ("real floating", np.int8)]
    ):
        assert nd.isdtype(dtype, kind) == np.isdtype(dtype, kind)


@pytest.mark.parametrize("dtype", ["i4", "f4", "c16"])
def test_isclose_of_large_arrays(dtype):
    rng = np.random.default_rng(0)
    x = (rng.normal(size=(200, 300)) * 1e6).astype(dtype)
    y = (x + rng.integers(20, size=x.shape)).astype(dtype)
    if dtype != "i4":
        x[0, :3], y[0, :3] = [np.nan, np.inf, np.inf], [np.nan, np.inf, -np.inf]
    for other in y, y[0], 1000:
        close = nd.isclose(x, other, equal_nan=True)
        assert close.strides is not None
        np.testing.assert_array_equal(close, np.isclose(x, other, equal_nan=True))
