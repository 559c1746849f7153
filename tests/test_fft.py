import nthdim as nd
import numpy as np
import pytest
from arrays import assert_same, choose, random_shape, scrambled

REAL_INPUT = ["rfft", "ihfft", "rfftn"]


def check(rng, name, shape, **keywords):
    dtype = choose(rng, ["f4", ">f8", "i2"] + ["c8", "c16"] * 2 * (name not in REAL_INPUT))
    values = rng.normal(size=shape) * 9 + (dtype[0] == "c" and 1j) * rng.normal(size=shape)
    x = scrambled(rng, values.astype(dtype))
    ours = np.asarray(getattr(nd.fft, name)(x, **keywords))
    expected = getattr(np.fft, name)(x.astype(np.promote_types(dtype, "f8")), **keywords)
    note = (name, shape, dtype, keywords)
    assert (ours.shape, ours.dtype.kind) == (expected.shape, expected.dtype.kind), note
    assert ours.real.itemsize == (4 if dtype in ("f4", "c8") else 8), note
    error = np.linalg.norm((ours - expected).ravel())
    assert error <= 10 * np.finfo(ours.dtype).eps * np.linalg.norm(expected.ravel()), note


@pytest.mark.parametrize("name", ["fft", "ifft", "rfft", "irfft", "hfft", "ihfft"])
def test_transforms_along_one_axis(name):
    rng = np.random.default_rng(0)
    for _ in range(150):
        shape = random_shape(rng, (1, 2, 3), (2, 3, 4, 7, 16, 30))
        n, norm = choose(rng, [None, 1, 5, 8, 37]), choose(rng, ["backward", "ortho", "forward"])
        check(rng, name, shape, n=n, axis=int(rng.integers(len(shape))), norm=norm)
    check(rng, name, (300, 500), axis=0)


@pytest.mark.parametrize("name", ["fft", "ifft", "rfft", "irfft"])
@pytest.mark.parametrize("n", [2**18, 2 * 3**11, 2 * 131_101, 3 * 5**7])
def test_long_transforms(name, n):
    rng = np.random.default_rng(n)
    check(rng, name, (n,), n=n)
    check(rng, name, (n // 3, 2), n=n, axis=0, norm="ortho")


@pytest.mark.parametrize("name", ["fftn", "ifftn", "rfftn", "irfftn"])
def test_transforms_over_several_axes(name):
    rng = np.random.default_rng(1)
    for _ in range(100):
        shape = random_shape(rng, (1, 2, 3, 4), (2, 3, 4, 7))
        axes = rng.permutation(len(shape))[: rng.integers(len(shape)) + 1].tolist()
        check(rng, name, shape)
        check(rng, name, shape, axes=axes, s=[choose(rng, [-1, 3, 6]) for _ in axes])


def test_frequencies_and_shifts():
    for n in [1, 6, 7]:
        assert_same(nd.fft.fftfreq(n, 0.1), np.fft.fftfreq(n, 0.1))
        assert_same(nd.fft.rfftfreq(n, dtype="f4"), np.fft.rfftfreq(n).astype("f4"))
        x = np.arange(3 * n).reshape(3, n)
        assert_same(nd.fft.fftshift(x), np.fft.fftshift(x))
        assert_same(nd.fft.ifftshift(x, axes=-1), np.fft.ifftshift(x, axes=-1))


def test_empty_lanes_are_padded_or_refused():
    assert nd.fft.fft(nd.zeros(0), n=2).tolist() == [0, 0]
    assert nd.fft.rfft(nd.zeros((0, 4))).shape == (0, 3)
    with pytest.raises(ValueError, match="at least one point"):
        nd.fft.fft(nd.zeros(0))
    with pytest.raises(MemoryError):
        nd.fft.fft(nd.zeros(1), n=2**50)
    with pytest.raises(TypeError, match="not real"):
        nd.fft.rfft([1j])


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize(
    "name", [kind + end for kind in ["fft", "ifft", "rfft", "irfft"] for end in "2n"]
)
@pytest.mark.parametrize(
    "keywords",
    [
        {},
        {"axes": None},
        {"s": None, "axes": None, "norm": None},
        {"s": (3, 5), "axes": None},
        {"s": (3,), "axes": None},
        {"s": (-1, -1, -1), "axes": None},
        {"axes": (1, 1)},
        {"axes": (2, 0, 2)},
    ],
)
def test_numpys_defaults_for_several_axes(name, keywords):
    x = np.random.default_rng(0).random((3, 4, 6))
    expected = getattr(np.fft, name)(x, **keywords)
    for module in nd.fft, np.fft:
        ours = np.asarray(getattr(module, name)(nd.asarray(x), **keywords))
        np.testing.assert_allclose(ours, expected, atol=1e-12, strict=True)
