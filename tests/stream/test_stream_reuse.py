"""A small deferred result is computed once, unless it is live."""

import shutil

import nthdim as nd
import numpy as np
import pytest

X = np.random.default_rng(0).normal(size=(3000, 40))


@pytest.fixture
def stored(tmp_path):
    return nd.save(tmp_path / "x.zarr", X, chunks=(100, 10))


def reads_the_store(*arrays):
    return "load" in nd.explain(*arrays)


@pytest.mark.parametrize("memory", [None, "2MB"])
def test_a_loop_over_top_k_makes_one_pass(stored, tmp_path, memory):
    with nd.options(memory=memory):
        values, indices = nd.top_k(stored @ X[0], 10)
    assert reads_the_store(indices)
    assert int(indices[0]) == np.argmax(X @ X[0])
    shutil.rmtree(tmp_path / "x.zarr")
    expected = np.sort(X @ X[0])[::-1][:10]
    np.testing.assert_allclose([float(value) for value in values], expected)


@pytest.mark.parametrize("axis", [None, 0])
def test_statistics_are_kept_when_something_else_is_computed(stored, axis):
    mean, std = stored.mean(axis), stored.std(axis) * 2
    for row in range(2):
        expected = (X[row] - X.mean(axis)) / (2 * X.std(axis))
        np.testing.assert_allclose((stored[row] - mean) / std, expected)
        assert not reads_the_store(mean, std)


def test_one_quantile_brings_the_others(stored):
    limits = nd.quantile(stored, [0.1, 0.9], axis=0)
    np.asarray(limits[0])
    assert not reads_the_store(limits[1])
    np.testing.assert_allclose(limits[1], np.quantile(X, 0.9, axis=0))


def test_a_part_is_computed_alone_but_a_loop_computes_all(stored):
    sums = stored.sum(1)
    assert float(sums[5]) == pytest.approx(X[5].sum())
    assert reads_the_store(sums)
    next(iter(sums))
    assert not reads_the_store(sums)


def test_large_results_are_not_kept(stored):
    doubled = stored * 2
    doubled.compute()
    assert reads_the_store(doubled)


def test_a_kept_result_is_not_changed_through_its_copies(stored):
    top = stored.max(0)
    top.compute()[:] = 0
    np.asarray(top)[:] = 0
    np.testing.assert_array_equal(top, X.max(0))
    top[0] = -1
    assert top[:2].tolist() == [-1, X[:, 1].max()]


def test_live_results_stay_live(stored):
    source = X.copy()
    live = [nd.lazy(stored).max(), nd.lazy(source).max(), nd.wrap(source).max()]
    assert [float(x) for x in live] == [X.max()] * 3
    stored[0, 0] = source[0, 0] = 99
    assert [float(x) for x in live] == [99] * 3
