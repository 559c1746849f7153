"""Indexing, assignment and resizing, against NumPy."""

import sys
from pathlib import Path

import ml_dtypes
import nthdim as nd
import numpy as np
import pytest
import zarr
from store_helpers import chunk_files, counting, read_by_others, same

DTYPES = ["?", "i1", "u2", ">i4", "u8", "f2", "f4", ">f8", "c8", ">c16", "M8[s]", "m8[5ms]"]
RESIZES = [
    ((30, 100), (20, 20), (10, 13), (30, 100), None),
    ((30, 130), (50, 50), (20, 25), (40, 130), (30, 130)),
    ((10, 78, 55, 21), (3, 30, 30, 21), (3, 12, 6, 21), (5, 80, 10, 21), (5, 78, 10, 21)),
    ((30, 100), (30, 44), (30, 2), (30, 10), (30, 10)),
]
STORED_AS = [
    ("f4", "f4"),
    ("i4", "i4"),
    ("u4", ">M8[M]"),
    ("i8", "<m8[ps]"),
    ("u8", ">i8"),
    ("u4", "u8"),
]


def random_key(rng, shape):
    key, points = [], rng.integers(1, 5)
    for length in shape:
        kind = rng.integers(7) if length else 0
        if kind < 3:
            start, stop = (rng.choice([None, *range(-length - 1, length + 2)]) for _ in "ab")
            key.append(slice(start, stop, rng.choice([1, 1, 2, 5, -1, -3])))
        elif kind == 3:
            key.append(int(rng.integers(-length, length)))
        elif kind == 4:
            key.append(rng.integers(-length, length, (points,) if rng.integers(2) else (2, 1)))
        elif kind == 5 and length >= points:
            key.append(rng.permutation(length) < points)
        else:
            key.append(slice(None))
        if rng.integers(8) == 0:
            key.append(None)
    return tuple(key)


@pytest.mark.parametrize("dtype", [*DTYPES, ml_dtypes.bfloat16])
@pytest.mark.parametrize("compression", ["lz4", "zstd", None])
def test_every_dtype_comes_back(tmp_path, dtype, compression):
    values = (counting(70, 90) % 101).astype(dtype)
    same(nd.save(tmp_path / "a", values, compression=compression), values)
    same(nd.open(tmp_path / "a"), values)
    if dtype is not ml_dtypes.bfloat16:
        native = values.astype(values.dtype.newbyteorder("="))
        same(zarr.open_array(tmp_path / "a")[...], native)


@pytest.mark.parametrize("shape", [(), (0,), (3, 0, 2), (1,) * 32, (1_000_003,), (70, 130, 150)])
@pytest.mark.parametrize("compression", ["lz4", "zstd", None])
def test_default_layouts(home, shape, compression):
    values = np.random.default_rng(0).normal(280, 1, shape).astype("f4")
    stored = nd.save(home, values, compression=compression)
    same(stored, values)
    same(stored.T, values.T)
    if home and home.is_dir():
        read_by_others(home, values)


@pytest.mark.parametrize("dtype", ["u1", "i2", "f8", "c16"])
@pytest.mark.parametrize("compression", ["lz4", "zstd"])
@pytest.mark.parametrize("length", [1, 127, 128, 300_001])
def test_others_read_blocks_of_any_size(tmp_path, dtype, compression, length):
    values = (np.arange(length) // 3 % 50 + 1).astype(dtype)
    stored = nd.save(tmp_path / "a", values, chunks=length, blocks=length, compression=compression)
    read_by_others(tmp_path / "a", values)
    same(stored[length // 2 :: 7], values[length // 2 :: 7])


@pytest.mark.parametrize(("shape", "chunks", "blocks", "new", "start"), RESIZES)
@pytest.mark.parametrize(("storage", "dtype"), STORED_AS)
def test_resize_table(home, shape, chunks, blocks, new, start, storage, dtype):
    layout = {"chunks": chunks, "blocks": blocks, "storage_dtype": storage}
    stored = nd.create(home, shape, dtype, fill_value=4, mode="a", **layout)
    assert stored.resize(new, start) == stored.shape == new
    same(stored, np.full(new, 4).astype(dtype))
    if home:
        same(nd.create(home, shape, dtype, mode="a"), np.full(new, 4).astype(dtype))
        same(nd.open(home, decode=False), np.full(new, 4, storage))


@pytest.mark.parametrize("seed", range(9))
def test_random_edits_match_numpy(home, seed):
    rng = np.random.default_rng(seed)
    rank = 1 + seed % 3
    blocks = rng.integers(1, 4, rank)
    chunks, model = blocks * rng.integers(1, 4, rank), counting(*rng.integers(0, 10, rank))
    stored = nd.create(home, model.shape, "i4", fill_value=-1, chunks=chunks, blocks=blocks)
    stored[...] = model

    def fresh(shape):
        return rng.integers(-1, 1 << 30, shape, dtype="i4")

    for _ in range(40):
        axis = int(rng.integers(rank))
        length, grain = model.shape[axis], rng.choice([1, blocks[axis], chunks[axis]])
        start, count = rng.integers(length + 1), rng.integers(3) * grain
        start -= start % grain if rng.integers(2) else 0
        slab = fresh((*model.shape[:axis], count, *model.shape[axis + 1 :]))
        match rng.integers(6):
            case 0:
                model = np.concatenate([model, slab], axis)
                assert stored.append(slab, axis) == model.shape
            case 1:
                model = np.insert(model, [start] * count, slab, axis) if count else model
                assert stored.insert(start, slab, axis - rank) == model.shape
            case 2:
                stop = min(length, start + count)
                model = np.delete(model, slice(start, stop), axis)
                assert stored.delete(start, stop, axis) == model.shape
            case 3:
                shape = np.maximum(0, model.shape + rng.integers(-4, 5, rank))
                starts = rng.integers(np.minimum(shape, model.shape) + 1)
                for along, (at, change) in enumerate(zip(starts, shape - model.shape, strict=True)):
                    if change > 0:
                        model = np.insert(model, [at] * change, -1, along)
                    else:
                        model = np.delete(model, slice(at, at - change), along)
                assert stored.resize(shape, starts) == model.shape
            case _:
                key = random_key(rng, model.shape)
                stored[key] = model[key] = fresh(model[key].shape if rng.integers(4) else ())
        same(stored, model)
        key = random_key(rng, model.shape)
        same(stored[key], model[key])
    if home:
        read_by_others(home, model)


def test_large_selections(home):
    rng = np.random.default_rng(0)
    model = rng.normal(size=(90, 160, 170)).astype("f4")
    stored = nd.save(home, model, chunks=(32, 64, 128))
    points = tuple(rng.integers(0, 90, (3, 5000)))
    dense, sparse = model > -1, model > 3
    for key in [
        np.s_[::-1, 5::3, ::-2],
        np.s_[:, 7, 9],
        points,
        dense,
        sparse,
        np.s_[:, [9, 1, 9]],
    ]:
        same(stored[key], model[key])
        stored[key] = model[key] = model[key] + 1
        same(stored, model)
    stored.insert(3, model[:, :5], axis=1)
    same(stored, np.insert(model, [3] * 5, model[:, :5], axis=1))


def test_keys_that_other_stores_get_wrong(home):
    model = counting(2, 3, 4)
    stored = nd.save(home, model, chunks=(1, 2, 3))
    for key in [np.s_[0, :, [1, 2]], np.s_[::-1], np.s_[[1, 0, 1]], np.s_[-9::-1], True, []]:
        same(stored[key], model[key])
    same(nd.take(stored, [3, -4], axis=2), model.take([3, -4], axis=2))
    for key in [2, np.s_[0, [3]], np.s_[0, 0, 0, 0], np.array([2**64 - 1], "u8")]:
        with pytest.raises(IndexError):
            stored[key]
        with pytest.raises(IndexError):
            stored[key] = 0
    with pytest.raises(ValueError, match="cannot assign shape"):
        stored[0] = [1, 2]
    same(stored, model)


def test_slices_are_live_and_copies_are_not(home):
    stored = nd.save(home, counting(4, 6), chunks=(2, 4))
    row, element, copy = stored[1, ::-1], stored[1, 5], stored.copy()
    stored[...] = 0
    row[0] = 7
    same(row, np.array([7, 0, 0, 0, 0, 0], "i4"))
    assert (stored[1, 5].item(), element.item()) == (7, 12)
    stored[...] = copy
    same(stored, counting(4, 6))
    with pytest.raises(ValueError, match="read-only"):
        stored.reshape(-1)[0] = 1


def test_a_source_may_overlap_its_target(home):
    model = counting(9, 9)
    stored = nd.save(home, model, chunks=(4, 4), blocks=(2, 2))
    stored[1:], model[1:] = stored[:-1], model[:-1].copy()
    stored[:2, :2], model[:2, :2] = stored[:2, :2].T, model[:2, :2].T.copy()
    stored[...], model[...] = stored[::-1], model[::-1].copy()
    stored.insert(1, stored)
    model = np.insert(model, [1] * 9, model, 0)
    same(stored, model)
    if home:
        same(nd.save(home, nd.open(home)[::-1].T, mode="w"), model[::-1].T)


def test_computing_on_a_stored_array(home):
    stored = nd.save(home, [1, 2, 100, 3, 4, 200, 5, 300, 400], chunks=3)
    assert nd.median(stored).item() == 5
    stored.sort()
    stored += 1
    expected = np.array([2, 3, 4, 5, 6, 101, 201, 301, 401])
    same(stored, expected)
    same(nd.save(home, stored * 2, mode="w"), expected * 2)


def test_streaming_reads_its_target_as_it_was():
    model = np.arange(6_000_000).reshape(-1, 1000)
    stored = nd.save(None, model)
    stored[...] = stored[::-1]
    same(stored, model[::-1])


def test_views_raise_after_a_resize(path):
    stored = nd.save(path, counting(8))
    view, other = stored[2:4], nd.open(path, "r+")
    other.append([9])
    other.delete(0, 1)
    assert stored.shape == (8,)
    with pytest.raises(ValueError, match="resized"):
        np.asarray(view)
    with pytest.raises(ValueError, match="resized"):
        view[0] = 1
    with pytest.raises(ValueError, match="view"):
        stored[:].append([1])


def test_deleted_values_stay_deleted(home):
    stored = nd.save(home, counting(6), chunks=4)
    stored.resize((1,))
    stored.resize((6,))
    same(stored, np.array([1, 0, 0, 0, 0, 0], "i4"))


@pytest.mark.parametrize("layout", [{"chunks": (4,)}, {"chunks": (2,), "shards": (4,)}])
@pytest.mark.parametrize("deletes", [True, False])
def test_values_that_another_tool_cut_off_stay_deleted(tmp_path, layout, deletes):
    theirs = zarr.create_array(tmp_path, data=counting(6), **layout)
    zarr.core.sync.sync(theirs._async_array.resize((1,), delete_outside_chunks=deletes))
    stored = nd.open(tmp_path, "r+")
    stored.resize(6)
    same(stored, np.array([1, 0, 0, 0, 0, 0], "i4"))


def test_an_empty_array_grows_with_sensible_chunks(home):
    stored = nd.create(home, (0,), "f8")
    assert stored.chunk_shape[0] >= 100_000
    assert (stored.resize(3), stored.append([1, 2]), stored.append(5)) == ((3,), (5,), (6,))
    same(stored, np.array([0, 0, 0, 1, 2, 5.0]))


def test_negative_zero_is_not_the_fill_value(home):
    assert np.signbit(np.asarray(nd.save(home, np.full(8, -0.0), chunks=4))).all()


def test_a_vast_sparse_array_is_cheap(home):
    stored = nd.create(home, (1 << 30, 1 << 30), "u1", chunks=(64, 64))
    stored[-1, -1] = 7
    stored.delete(0, 64)
    stored.resize(((1 << 30) + 1, 1 << 30), (3, 0))
    same(stored[-2:, -1], np.array([0, 7], "u1"))
    with pytest.raises(MemoryError):
        np.asarray(stored)


def test_aligned_edits_and_appends_leave_chunks_alone(tmp_path):
    def inodes():
        return {chunk.stat().st_ino for chunk in chunk_files(tmp_path)}

    stored = nd.save(tmp_path, counting(42, 6), chunks=(4, 3), blocks=(2, 3))
    before = inodes()
    stored.insert(4, counting(8, 6))
    assert len(before & inodes()) == len(before)
    stored.delete(4, 12)
    assert inodes() == before
    stored.insert(5, counting(4, 6))
    assert len(before - inodes()) == 2
    before = inodes()
    stored.append(counting(6))
    assert len(before - inodes()) == 2


def test_wrong_edits_change_nothing(home):
    stored = nd.save(home, counting(3, 4))
    for error, edit in [
        (ValueError, lambda: stored.append(counting(2, 5))),
        (ValueError, lambda: stored.resize((3,))),
        (ValueError, lambda: stored.resize((3, -1))),
        (ValueError, lambda: stored.resize((1, 4), (2, 0))),
        (ValueError, lambda: stored.resize((1 << 62, 1 << 62))),
        (ValueError, lambda: stored.delete(2, 1)),
        (IndexError, lambda: stored.insert(4, counting(4))),
        (IndexError, lambda: stored.delete(0, 4)),
        (np.exceptions.AxisError, lambda: stored.append(counting(4), axis=2)),
        (TypeError, lambda: nd.zeros(3).append([1])),
    ]:
        with pytest.raises(error):
            edit()
    np.append(stored, stored), np.delete(stored, 0), np.insert(stored, 0, 1), np.resize(stored, 2)
    same(stored, counting(3, 4))


def test_times_are_appended_as_the_same_instant(home):
    stored = nd.save(home, np.array(["2020-01-01"], "M8[D]"))
    stored.append(np.array(["2020-01-02T00"], "M8[h]"))
    noon = np.datetime64("2020-01-03T12")
    for value in [noon, [noon], "2020-01-03T12", noon.item()]:
        with pytest.raises(ValueError, match="2020-01-03T12"):
            stored.append(value)
        with pytest.raises(ValueError, match="2020-01-03T12"):
            stored[:1] = value
    stored.append(["2020-01-03"])
    same(stored, np.arange("2020-01-01", "2020-01-04", dtype="M8[D]"))


@pytest.mark.parametrize(
    ("dtype", "storage", "fits", "does_not"),
    [
        (">M8[M]", "u4", "1970-05", ["1969-12", "NaT"]),
        ("i8", "u8", 7, [-1]),
        ("u8", "i8", 7, [2**63]),
        ("i8", "i1", -128, [128]),
        ("i8", "f4", 2**24, [2**24 + 1]),
        ("f8", "i2", -3.0, [0.5, np.nan, np.inf, 40000.0]),
        ("f8", "f2", np.inf, [1e6]),
        ("c16", "f8", 2.5, [1j]),
    ],
)
def test_storage_dtype_keeps_values(dtype, storage, fits, does_not):
    stored = nd.create(None, 1, dtype, storage_dtype=storage)
    stored[0] = fits
    for value in does_not:
        with pytest.raises(ValueError, match="cannot hold"):
            stored[0] = value
    same(stored, np.array([fits], dtype))


def test_a_narrower_float_rounds():
    values = np.array([0.1, np.nan])
    same(nd.save(None, values, storage_dtype="f4"), values.astype("f4").astype("f8"))


def test_wrap_reads_only_what_is_asked_for(tmp_path):
    class Source:
        shape, dtype, read = (500, 600), np.dtype(">i4"), 0

        def __getitem__(self, key):
            if key[0].start == 499:
                raise LookupError("a bad row")
            self.read += model[key].size
            return model[key]

    model, source = counting(500, 600, dtype=">i4"), Source()
    wrapped = nd.wrap(source)
    for key in [np.s_[4, ::-7], np.s_[[1, 400], [599, 2]], np.s_[[3, 1], 5:9]]:
        same(wrapped[key], model[key])
    assert source.read < 200
    same(nd.save(tmp_path / "a", wrapped.T), model.T)
    with pytest.raises(LookupError, match="a bad row"):
        np.asarray(wrapped[499])
    with pytest.raises(ValueError, match="read-only"):
        wrapped[0] = 1
    with pytest.raises(TypeError):
        nd.wrap([1, 2])


def test_a_wrapped_source_may_read_its_target(home):
    x = counting(6, 2)
    a = nd.save(home, x, chunks=(2, 2))
    a.insert(1, nd.wrap(a))
    x = np.insert(x, [1] * 6, x, axis=0)
    same(a, x)
    with a.transaction():
        a[0] = x[0] = 0
        a.insert(0, nd.wrap(a[3::-1]))
        same(a, x := np.concatenate([x[3::-1], x]))
    if home:
        same(nd.save(home, nd.wrap(a)[::-1], mode="w"), x[::-1])


@pytest.mark.parametrize("name", ["a.zarr", "a.zip", "a.npy"])
def test_views_raise_after_edits_that_restore_the_shape(tmp_path, name):
    a = nd.save(tmp_path / name, counting(4))
    view = a[:2]
    a[0] = 7
    same(view, np.int32([7, 2]))
    a.delete(0, 1)
    a.append(5)
    with pytest.raises(ValueError, match="resized"):
        np.asarray(view)
    same(a[:2], np.int32([2, 3]))


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("name", ["a.zarr", "a.zip"])
def test_appends_in_a_transaction_write_each_chunk_about_once(tmp_path, name):
    def written():
        return int(Path("/proc/self/io").read_text().split("wchar:")[1].split()[0])

    rows = np.random.default_rng(0).random((200, 1000), "f4")
    a = nd.create(tmp_path / name, (0, 1000), "f4", chunks=(64, 1000))
    before = written()
    with a.transaction():
        for row in rows:
            a.append(row)
        with pytest.raises(KeyError), a.transaction():
            a.append(rows[0])
            raise KeyError
        same(a[-3:], rows[-3:])
    assert written() - before < 1.5 * rows.nbytes
    same(nd.open(tmp_path / name), rows)
