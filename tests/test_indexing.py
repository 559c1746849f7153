import weakref

import nthdim as nd
import numpy as np
import pytest
from arrays import assert_same, choose, random_array, random_shape, scrambled


def random_slice(rng, length):
    def bound():
        return choose(rng, [None, int(rng.integers(-length - 2, length + 3))])

    return slice(bound(), bound(), choose(rng, [None, None, 1, -1, 2, -3]))


def random_key(rng, shape, arrays):
    """Mostly valid, and now and then out of bounds or of the wrong shape."""
    key, axis, common = [], 0, random_shape(rng, (0, 1, 1, 2), (1, 2, 3))
    kinds = ["int", "slice", "slice", "new", "ellipsis"]
    kinds += ["indices", "indices", "list", "mask", "flag"] * arrays
    while axis < len(shape) and rng.random() < 0.85:
        kind, length = choose(rng, kinds), shape[axis]
        reach = max(length, 1) + (rng.random() < 0.03)
        used = 1
        if kind == "int":
            key.append(choose(rng, [int, np.int16])(rng.integers(-reach, reach)))
        elif kind == "slice":
            key.append(random_slice(rng, length))
        elif kind in ("indices", "list"):
            lengths = [choose(rng, [n, n, 1]) for n in common]
            indices = np.asarray(rng.integers(-reach, reach, lengths))
            dtype = choose(rng, ["i8", "i8", "i1", ">i4"] + ["u2"] * bool((indices >= 0).all()))
            key.append(
                indices.tolist() if kind == "list" else scrambled(rng, indices.astype(dtype))
            )
        elif kind == "mask":
            used = int(rng.integers(1, len(shape) - axis + 1))
            key.append(random_array(rng, shape[axis : axis + used], bool))
        elif kind == "ellipsis":
            used = int(rng.integers(0, len(shape) - axis + 1))
            key.append(...)
            kinds.remove(kind)
        else:
            used = 0
            key.append(None if kind == "new" else bool(rng.integers(2)))
        axis += used
    return tuple(key)


def ours(rng, key):
    wrap = rng.random() < 0.5
    key = tuple(nd.asarray(k) if wrap and isinstance(k, np.ndarray) else k for k in key)
    return key[0] if len(key) == 1 and rng.random() < 0.8 else key


@pytest.mark.filterwarnings("error::DeprecationWarning")
@pytest.mark.parametrize("arrays", [False, True])
def test_random_keys_read_and_write_as_in_numpy(arrays):
    rng = np.random.default_rng(int(arrays))
    for _ in range(3000):
        x = random_array(rng, random_shape(rng))
        key = random_key(rng, x.shape, arrays)
        note = (x.shape, x.strides, x.dtype, key)
        try:
            expected = x[key]
        except (IndexError, DeprecationWarning):
            with pytest.raises(IndexError):
                nd.asarray(x)[ours(rng, key)]
            continue
        result = nd.asarray(x)[ours(rng, key)]
        assert_same(result, expected, note)
        assert result.dtype == x.dtype
        assert np.shares_memory(np.asarray(result), x) == np.shares_memory(expected, x), note

        lengths = [choose(rng, [n, n, n, 1]) for n in expected.shape]
        values = random_array(rng, lengths[rng.integers(len(lengths) + 1) :], x.dtype)
        written = x.copy()
        written[key] = values
        nd.asarray(x)[ours(rng, key)] = values
        assert_same(nd.asarray(x), written, note)


@pytest.mark.parametrize("dtype", ["u1", "f4", "f8", "c16"])
def test_large_selections_read_and_write_as_in_numpy(dtype):
    rng = np.random.default_rng(2)

    def indices(length, count):
        return rng.integers(-length, length, count)

    runs = np.repeat(rng.random(3000) < 0.5, 100)
    cases = [
        ((300_000,), indices(300_000, 200_000)),
        ((1_100_000,), indices(1_100_000, 100_000) // 7 * 7 % 1_100_000),
        ((300_000,), rng.random(300_000) < 0.5),
        ((300_000,), runs),
        ((500, 600), runs.reshape(500, 600)),
        ((100_000, 3), indices(100_000, 70_000)),
        ((100_000, 3), rng.random(100_000) < 0.1),
        ((500, 600), (slice(None), indices(600, 1500))),
        ((500, 600), (indices(500, 90_000), indices(600, 90_000))),
        ((500, 600), np.ix_(indices(500, 400), indices(600, 400))),
        ((20, 50, 30, 10), (slice(None), indices(50, 70), slice(None, None, 2))),
    ]
    for shape, key in cases:
        x = random_array(rng, shape, dtype)
        assert_same(nd.asarray(x)[key], x[key], shape)
        for values in [1, np.ascontiguousarray(random_array(rng, x[key].shape, dtype))]:
            expected = x.copy()
            expected[key] = values
            nd.asarray(x)[key] = values
            assert_same(nd.asarray(x), expected, shape)


def test_take_and_nonzero_agree_with_numpy():
    rng = np.random.default_rng(3)
    shapes = [random_shape(rng, (1, 2, 3), (1, 2, 3, 5)) for _ in range(200)]
    for shape in [*shapes, (700, 400), (3, 90_000, 1), (90_000, 3)]:
        x, axis = random_array(rng, shape), int(rng.integers(-len(shape), len(shape)))
        indices = rng.integers(-shape[axis], shape[axis], random_shape(rng, (0, 1, 2)))
        assert_same(nd.take(x, indices, axis=axis), np.take(x, indices, axis=axis))
        assert_same(nd.take(x, indices), np.take(x, indices))

        lengths = [choose(rng, [n, n, 1]) for n in shape]
        lengths[axis] = int(rng.integers(5))
        indices = scrambled(rng, rng.integers(-shape[axis], shape[axis], lengths))
        taken = np.take_along_axis(x, indices, axis)
        assert_same(nd.take_along_axis(x, indices, axis=axis), taken)
        expected = x.copy()
        np.put_along_axis(expected, indices, x.flat[0], axis)
        nd.put_along_axis(x, indices, x.flat[0], axis)
        assert_same(nd.asarray(x), expected)

        mask = random_array(rng, shape, bool).astype(choose(rng, ["?", "f4", "i8"]))
        assert_same(nd.nonzero(mask), np.nonzero(mask))
        assert_same(nd.argwhere(mask), np.argwhere(mask))
        flat = np.flatnonzero(mask)
        assert_same(nd.flatnonzero(mask), flat)
        assert_same(nd.unravel_index(flat, shape), np.nonzero(mask))
        assert_same(nd.ravel_multi_index(np.nonzero(mask), shape), flat)
        condition = rng.random(shape[axis]) < 0.5
        assert_same(nd.compress(condition, x, axis), np.compress(condition, x, axis))


def test_flat_indices_are_exact_in_huge_shapes():
    for shape in [(2**26 - 1, 2**26 - 3), (2**31, 2**31 - 1)]:
        flat = np.array([0, shape[1] - 1, shape[1], shape[0] * shape[1] - 1])
        assert_same(nd.unravel_index(flat, shape), np.unravel_index(flat, shape))
    with pytest.raises(ValueError, match="outside shape"):
        nd.unravel_index([6], (2, 3))
    with pytest.raises(ValueError, match="outside shape"):
        nd.ravel_multi_index(([0], [-1]), (2, 3))


def test_one_element_is_a_copy_so_swapping_works():
    x = nd.asarray([1, 2, 3])
    x[0], x[1] = x[1], x[0]
    assert x.tolist() == [2, 1, 3]
    x[2, ...][...] = 9
    assert x.tolist() == [2, 1, 9]


def test_a_source_that_overlaps_its_target_acts_as_if_copied():
    x = nd.asarray([[1, 2, 0], [3, 4, 0]])
    x[:2, :2] = x[:2, :2].T
    assert x.tolist() == [[1, 3, 0], [2, 4, 0]]

    wide = np.arange(600_000.0).reshape(6, -1)
    x = nd.array(wide)
    x[1:] = x[:-1]
    assert_same(x, wide[[0, 0, 1, 2, 3, 4]])

    order = np.random.default_rng(4).permutation(5000)
    x = nd.array(order)
    x[x] = x
    assert_same(x, np.arange(5000))
    x[x[::-1]] = np.asarray(x)
    assert_same(x, np.arange(5000)[::-1])


def test_a_slice_that_starts_before_the_array_and_walks_down_is_empty():
    x = nd.arange(5)
    assert x[-9::-1].shape == (0,)
    x[-9::-1] = 7
    assert x.tolist() == [0, 1, 2, 3, 4]


def test_a_failed_assignment_writes_nothing():
    x = nd.zeros(100_000, dtype="i1")
    for key, value, error in [
        (np.arange(100_001), 1, IndexError),
        (np.array([1, 2**64 - 1], "u8"), 1, IndexError),
        (np.ones(5, bool), 1, IndexError),
        (slice(None), [1, 2], ValueError),
        (np.ones(100_000, bool), [1, 2], ValueError),
        (0, 128, OverflowError),
        (slice(2), [1, -129], OverflowError),
        (0, float("nan"), ValueError),
        (0, 1j, TypeError),
    ]:
        with pytest.raises(error):
            x[key] = value
    assert not np.asarray(x).any()


@pytest.mark.parametrize("key", [0, slice(None), [0], np.array([True, False]), ...], ids=str)
def test_read_only_and_broadcast_memory_refuses_assignment(key):
    frozen = np.zeros(2)
    frozen.flags.writeable = False
    for x in [nd.asarray(frozen), nd.broadcast_to(nd.zeros(1), (2,))]:
        with pytest.raises(ValueError, match="read-only"):
            x[key] = 1


@pytest.mark.parametrize(
    "key", [1.0, "a", [0.5], 10**30, (0, 0), (..., ...), {1}, [slice(1)]], ids=str
)
def test_a_bad_key_is_an_index_error(key):
    with pytest.raises(IndexError):
        nd.zeros(3)[key]


def test_update_slice_writes_a_whole_block_or_nothing():
    x, block = nd.arange(9).reshape(3, 3), nd.arange(4).reshape(2, 2)
    for start in [(0, 2), (-1, 0), (0,)]:
        with pytest.raises(IndexError):
            nd.update_slice(x, block, start)
    nd.update_slice(x, block, (0, 1))
    assert x.tolist() == [[0, 0, 1], [3, 2, 3], [6, 7, 8]]
    with pytest.raises(TypeError, match="in place"):
        nd.update_slice([1, 2], [3], 0)


def test_more_than_2_to_the_32_elements_can_be_indexed():
    x = nd.broadcast_to(nd.arange(4), (2**31, 4))
    assert x.size == 2**33
    assert x[[2**31 - 1], 3].tolist() == [3]
    assert x[-2:, ::-1].tolist() == [[3, 2, 1, 0]] * 2


def test_iteration_goes_over_the_first_axis():
    x = nd.arange(4).reshape(2, 2)
    assert [row.tolist() for row in x] == [[0, 1], [2, 3]]
    assert [int(value) for value in reversed(x[1])] == [3, 2]
    assert 3 in x and 4 not in x and None not in x
    with pytest.raises(TypeError):
        iter(x[0, 0])


def test_short_vectors_read_and_write_as_in_numpy():
    rng = np.random.default_rng(5)
    for _ in range(1500):
        length = int(rng.integers(1, 36))
        x = random_array(rng, (length,), choose(rng, ["u1", "f2", "f4", "i8", "c16", ">i2"]))
        indices = scrambled(rng, rng.integers(-length, length, rng.integers(36)))
        key = choose(rng, [indices, random_array(rng, x.shape, bool), random_slice(rng, length)])
        our_key = key if isinstance(key, slice) else nd.asarray(key)
        assert_same(nd.asarray(x)[our_key], x[key])
        count = len(x[key])
        values = choose(rng, [7, x[::-1][:count] if count <= length else x[:1]])
        expected = x.copy()
        expected[key] = np.copy(values)
        nd.asarray(x)[our_key] = values if isinstance(values, int) else nd.asarray(values)
        assert_same(nd.asarray(x), expected)


def test_an_element_that_anything_still_sees_keeps_its_value():
    x = nd.arange(100.0)
    held = [x[0], x[1][...], np.asarray(x[2]), memoryview(x[3]), nd.lazy(x[4]), x[5].__array__()]
    watched = weakref.ref(x[6])
    for index in range(10, 100):
        assert float(x[index]) == index
        assert watched() is None or float(watched()) == 6
    assert [float(np.asarray(element)) for element in held] == [0, 1, 2, 3, 4, 5]
    assert [float(element) for element in list(x)] == list(range(100))


def test_elements_of_different_arrays_keep_their_dtypes():
    sources = [np.arange(3).astype(dtype) for dtype in ["u1", "f8", ">f8", "c16", "M8[s]", "M8[D]"]]
    for source in sources * 2:
        for index in range(3):
            assert_same(nd.asarray(source)[index], source[index, ...])


def test_views_release_their_memory_and_weak_references():
    source = np.arange(1000.0)
    x, alive = nd.asarray(source), weakref.ref(source)
    views = [x[start:] for start in range(50)]
    watched = weakref.ref(views[-1])
    del source, x, views[1:]
    assert (watched(), alive() is None, len(views[0])) == (None, False, 1000)
    del views
    assert alive() is None


def test_the_error_of_a_slice_bound_reaches_the_caller():
    class Broken:
        def __index__(self):
            raise KeyError("bound")

    with pytest.raises(KeyError, match="bound"):
        nd.arange(5)[Broken() :]
