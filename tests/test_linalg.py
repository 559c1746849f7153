import nthdim as nd
import numpy as np
import pytest
from arrays import assert_same, choose, random_shape, scrambled

SHAPES = [(1, 1), (3, 3), (2, 1, 4, 4), (0, 3, 3), (0, 0), (2000, 2, 2), (150, 150)]
OBLONG = [*SHAPES, (5, 2), (2, 2, 5), (0, 3), (3, 0), (400, 70), (40, 90)]


@pytest.fixture(params=["f4", "f8", "c8", "c16"])
def normal(request):
    rng, dtype = np.random.default_rng(0), np.dtype(request.param)

    def draw(shape):
        values = rng.normal(size=shape) + (dtype.kind == "c" and 1j) * rng.normal(size=shape)
        return scrambled(rng, np.asarray(values).astype(dtype))

    return draw


def assert_close(ours, expected, leeway=300):
    ours, expected = np.asarray(ours), np.asarray(expected)
    assert (ours.shape, ours.dtype) == (expected.shape, expected.dtype)
    tolerance = leeway * np.finfo(expected.dtype).eps
    scale = np.abs(expected[np.isfinite(expected)]).max(initial=0)
    np.testing.assert_allclose(ours, expected, rtol=tolerance, atol=tolerance * scale)


def adjoint(x):
    return np.asarray(x).conj().mT


def assert_orthonormal(columns):
    gram = adjoint(columns) @ np.asarray(columns)
    assert_close(gram, np.broadcast_to(np.eye(gram.shape[-1], dtype=gram.dtype), gram.shape))


def positive_definite(x):
    return x @ adjoint(x) + x.shape[-1] * np.eye(x.shape[-1], dtype=x.dtype)


def test_products_of_whole_numbers_are_numpys_in_every_dtype_and_layout():
    rng = np.random.default_rng(1)
    large = [(130, 70, 300), (1, 100_000, 1), (900, 600, 1), (1, 600, 900), (200, 1, 200)]
    for sides in [tuple(rng.choice([0, 1, 2, 3, 9, 20], 3)) for _ in range(400)] + large * 4:
        stack = random_shape(rng, (0, 0, 1, 2), (1, 2, 3)) if max(sides) < 99 else ()

        def operand(matrix, stack=stack):
            own = [choose(rng, [n, 1]) for n in stack[rng.integers(len(stack) + 1) :]]
            dtype = choose(rng, ["?", "i1", "u2", "i4", "i8", "f4", ">f8", "c8"])
            return scrambled(rng, rng.integers(0, 5, (*own, *matrix)).astype(dtype))

        a, b = operand(sides[:2]), operand(sides[1:])
        a = a[0] if a.shape == (1, sides[1]) else a
        b = b[:, 0] if b.shape == (sides[1], 1) else b
        assert_same(nd.asarray(a) @ b, np.matmul(a, b), (a.shape, b.shape))
        assert_same(nd.dot(a, b), np.dot(a, b))


@pytest.mark.parametrize("dtype", ["i2", "u4", "i8"])
@pytest.mark.parametrize(("m", "k", "n"), [(17, 4200, 259), (3000, 3, 2), (40, 9000, 3)])
def test_integer_products_across_the_edges_of_tiles(dtype, m, k, n):
    rng = np.random.default_rng(2)
    a, b = (rng.integers(0, 999, shape).astype(dtype) for shape in [(3, m, k), (k, n)])
    assert_same(nd.matmul(scrambled(rng, a), scrambled(rng, b)), a @ b)


def test_other_products(normal):
    a, b = normal((4, 3, 70)), normal((3, 70))
    for name, args, keywords in [
        ("vecdot", (a, b), {}),
        ("vecdot", (a, b[0]), {}),
        ("vecdot", (a, b), {"axis": -2}),
        ("cross", (a, b), {"axis": -2}),
        ("tensordot", (a, b), {}),
        ("tensordot", (a, b), {"axes": ([2, 1], [-1, 0])}),
        ("tensordot", (b, b[0]), {"axes": 0}),
        ("outer", (a[0, 0], b[:, 0]), {}),
        ("trace", (a,), {"offset": 1}),
        ("diagonal", (a,), {"offset": -1}),
        *[("matrix_power", (a[..., :3], n), {}) for n in (-2, 0, 1, 5)],
    ]:
        expected = getattr(np.linalg, name)(*args, **keywords)
        assert_close(getattr(nd.linalg, name)(*args, **keywords), expected, 3000)


def test_in_place_product_writes_through():
    x = nd.asarray([[1, 2], [3, 4]])
    view = x[:]
    view @= x
    assert x.tolist() == [[7, 10], [15, 22]]


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_square_matrices(normal, shape):
    x, n = normal(shape), shape[-1]
    good = positive_definite(x)
    assert_close(nd.linalg.cholesky(np.tril(good)), np.linalg.cholesky(good))
    assert_close(
        nd.linalg.cholesky(np.triu(good), upper=True), np.linalg.cholesky(good, upper=True)
    )
    assert_close(nd.linalg.inv(good + x), np.linalg.inv(good + x))
    for b in [normal((n,)), normal((*shape[:-1], 2)), normal((3, *[1] * len(shape[:-2]), n, 2))]:
        assert_close(nd.linalg.solve(good + x, b), np.linalg.solve(good + x, b))
    for ours, expected in zip(nd.linalg.slogdet(x), np.linalg.slogdet(x), strict=True):
        assert_close(ours, expected, 3000)
    assert_close(nd.linalg.det(x / 7), np.linalg.det(x / 7), 30_000)

    values, vectors = map(np.asarray, nd.linalg.eigh(np.tril(good)))
    assert_close(values, np.linalg.eigvalsh(good))
    assert_close(nd.linalg.eigvalsh(good), values)
    assert_close(good @ vectors, vectors * values[..., None, :])
    assert_orthonormal(vectors)

    values, vectors = map(np.asarray, nd.linalg.eig(x))
    assert_close(x @ vectors, vectors * values[..., None, :])
    assert_close(np.linalg.norm(vectors, axis=-2), np.ones_like(values.real))
    assert_close(
        np.sort(abs(np.asarray(nd.linalg.eigvals(x)))), np.sort(abs(np.linalg.eigvals(x))), 3000
    )


@pytest.mark.parametrize("shape", OBLONG, ids=str)
@pytest.mark.parametrize("deficient", [False, True])
def test_any_matrices(normal, shape, deficient):
    x, short = normal(shape), min(shape[-2:])
    if deficient:
        x[..., 1::3] = x[..., :1]
        x[..., 2::5] = 0
    for mode in ["reduced", "complete"]:
        q, r = map(np.asarray, nd.linalg.qr(x, mode=mode))
        assert q.shape == np.linalg.qr(x, mode=mode).Q.shape and not np.tril(r, -1).any()
        assert_close(q @ r, x)
        assert_orthonormal(q)
    for full in [False, True]:
        u, s, vh = map(np.asarray, nd.linalg.svd(x, full_matrices=full))
        assert vh.shape[-2] == (shape[-1] if full else short)
        assert_close(u[..., :short] * s[..., None, :] @ vh[..., :short, :], x)
        assert_orthonormal(u)
        assert_orthonormal(adjoint(vh))
    assert_close(nd.linalg.svdvals(x), np.linalg.svdvals(x))
    if x.size:
        assert_same(nd.linalg.matrix_rank(x), np.linalg.matrix_rank(x, rtol=None))
        assert_close(
            nd.linalg.pinv(x), np.linalg.pinv(x, rtol=None), 1e6 if x.real.itemsize == 8 else 300
        )


@pytest.mark.parametrize("scale", [1e-300, 1e-12, 1e300])
def test_decompositions_take_any_magnitude(scale):
    x = positive_definite(np.random.default_rng(2).normal(size=(150, 150))) * scale
    assert_close(nd.linalg.svd(x).S, np.linalg.svdvals(x))
    assert_close(nd.linalg.eigh(x).eigenvalues, np.linalg.eigvalsh(x))
    assert_close(np.sort(np.asarray(nd.linalg.eigvals(x)).real), np.linalg.eigvalsh(x))
    assert_close(nd.matmul(*nd.linalg.qr(x)), x)


def test_norms(normal):
    x = normal((2, 4, 3))
    for order in [0, 1, 2, -1, 3.5, np.inf, -np.inf]:
        for axis in [None, 1, (0, 2)]:
            keywords = {"ord": order, "axis": axis, "keepdims": axis == 1}
            assert_close(nd.linalg.vector_norm(x, **keywords), np.linalg.vector_norm(x, **keywords))
    for order in ["fro", "nuc", 1, -1, 2, -2, np.inf, -np.inf]:
        assert_close(nd.linalg.matrix_norm(x, ord=order), np.linalg.matrix_norm(x, ord=order))
        assert_close(nd.linalg.norm(x, order, (2, 0), True), np.linalg.norm(x, order, (2, 0), True))
    assert_close(nd.linalg.norm(x), np.linalg.norm(x))


def test_singular_and_integer_matrices():
    assert nd.linalg.det([[1, 2], [3, 4]]).item() == -2
    assert nd.linalg.det(np.diag([1e200, 1e200, 1e-200])).item() == pytest.approx(1e200)
    assert [part.item() for part in nd.linalg.slogdet(np.zeros((3, 3)))] == [0, -np.inf]
    assert nd.linalg.eigvals([[0, -1], [1, 0]]).tolist() == [1j, -1j]


@pytest.mark.parametrize(
    ("name", "args"),
    [
        ("inv", [np.ones((3, 3))]),
        ("inv", [np.ones((2, 3))]),
        ("det", [np.ones(3)]),
        ("solve", [np.zeros((2, 2)), np.ones(2)]),
        ("cholesky", [-np.eye(2)]),
        ("svd", [np.full((2, 2), np.nan)]),
        ("eig", [np.full((2, 2), np.inf)]),
        ("eigh", [np.full((2, 2), np.nan)]),
    ],
)
def test_unsuitable_matrices_raise_numpys_error(name, args):
    with pytest.raises(np.linalg.LinAlgError, match=name):
        getattr(nd.linalg, name)(*args)


def test_mismatched_shapes_are_named():
    with pytest.raises(ValueError, match=r"matmul: shapes \(2, 3\) and \(2,\)"):
        nd.ones((2, 3)) @ nd.ones(2)
    with pytest.raises(ValueError, match=r"solve: shapes \(2, 2\) and \(3, 1\)"):
        nd.linalg.solve(nd.eye(2), nd.ones((3, 1)))


@pytest.mark.parametrize("side", [2, 3, 4])
def test_stacks_of_tiny_matrices(normal, side):
    a = np.ascontiguousarray(normal((9000, side, side)))
    for b in [np.ascontiguousarray(normal((9000, side, columns))) for columns in (1, side)]:
        assert_close(nd.matmul(a, b), a @ b)
    swaps = np.eye(side, dtype=a.dtype)[::-1] * 20 + a
    assert_close(nd.linalg.inv(swaps), np.linalg.inv(swaps))


@pytest.mark.parametrize(
    "x", [np.eye(40, k=1), np.triu(np.ones((40, 40))) * 1j, np.ones((260, 260))]
)
def test_eigenvectors_of_repeated_eigenvalues_are_finite(x):
    values, vectors = map(np.asarray, nd.linalg.eig(x))
    np.testing.assert_allclose(x @ vectors, vectors * values, atol=1e-11, equal_nan=False)
    np.testing.assert_allclose(np.linalg.norm(vectors, axis=0), 1)


def test_eigenvalues_of_awkward_matrices():
    rng, steps = np.random.default_rng(0), np.arange(41.0)
    bands, grades = np.eye(41, k=1) + np.eye(41, k=-1), 10.0 ** (-4 * steps)
    dense = rng.normal(size=(41, 41))
    graded = (dense + dense.T) * np.outer(grades, grades)
    wilkinson, parts = bands + np.diag(abs(steps - 20)), np.kron(np.eye(9), bands[:4, :4])
    for x in bands, wilkinson, parts, graded, graded[::-1, ::-1], np.ones((50, 50)), 0 * bands:
        assert_close(nd.linalg.eigvalsh(x), np.linalg.eigvalsh(x), leeway=50)
        values, vectors = map(np.asarray, nd.linalg.eigh(x))
        assert_close(vectors * values @ vectors.T, x)
    assert nd.linalg.eigvalsh(np.diag([3, 1e-300, -2])).tolist() == [-2, 1e-300, 3]


def test_what_single_precision_cannot_decompose_is_done_in_double():
    x = np.eye(200, dtype="f4")
    x[:2, :2] = [[3, 1], [1, 1 / 3]]
    b = np.ones(200, "f4")
    assert_close(nd.linalg.solve(x, b), np.linalg.solve(x, b))
    assert_close(nd.linalg.cholesky(x), np.linalg.cholesky(x))
    tiny = np.eye(200, dtype="f4") * np.float32(1e-40)
    assert_close(nd.linalg.solve(tiny, tiny), np.eye(200, dtype="f4"))
    with pytest.raises(np.linalg.LinAlgError, match="singular"):
        nd.linalg.solve(0 * x, b)


def test_symmetric_matrices_of_every_size():
    rng = np.random.default_rng(0)
    for n in [*range(1, 75), 127, 128, 129, 255, 256, 257, 513]:
        x = rng.normal(size=(n, n))
        x += x.T
        values, vectors = map(np.asarray, nd.linalg.eigh(x))
        assert_close(nd.linalg.eigvalsh(x), np.linalg.eigvalsh(x))
        assert_close(vectors * values @ vectors.T, x)
        assert_orthonormal(vectors)
