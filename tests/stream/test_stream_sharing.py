"""Steps that need the same elements share one read of them."""

import nthdim as nd
import numpy as np
import pytest

MAPS, SERIES = (2, 60, 100), (400, 6, 10)


def laplacian(x):
    return nd.roll(x, 1, 1) + nd.roll(x, -1, 1) + nd.roll(x, 1, 2) + nd.roll(x, -1, 2) - 4 * x


def padded_mean(x):
    wide = nd.pad(x, [(0, 0), (1, 1), (1, 1)], mode="edge")
    return wide[:, 2:, 1:-1] + wide[:, :-2, 1:-1] + wide[:, 1:-1, 2:] + wide[:, 1:-1, :-2]


def standardised(x):
    centred = x - nd.median(x, axis=0)
    return centred / nd.median(abs(centred), axis=0)


@pytest.mark.parametrize(
    ("chunks", "work", "passes"),
    [
        (MAPS, lambda x: nd.diff(x, axis=2), 1),
        (MAPS, lambda x: nd.diff(x, n=2, axis=0), 1.3),
        (MAPS, lambda x: x[:, 1:] * x[:, :-1], 1),
        (MAPS, lambda x: x[:, ::2] - x[:, 1::2], 1),
        (MAPS, lambda x: (x + 1)[:, ::-1] - (x + 1), 1),
        (MAPS, lambda x: nd.gradient(x, axis=1), 1),
        (MAPS, laplacian, 1),
        (MAPS, lambda x: laplacian(laplacian(x)), 1),
        (MAPS, padded_mean, 1),
        (MAPS, lambda x: x - x.mean(axis=(1, 2), keepdims=True), 1),
        (SERIES, lambda x: x - nd.median(x, axis=0), 1),
        (SERIES, lambda x: (x > nd.quantile(x, 0.9, axis=0)).sum(axis=0), 1),
        (SERIES, lambda x: (x - x.mean(axis=0)) / x.std(axis=0), 1),
        (SERIES, standardised, 1),
    ],
)
def test_one_read_serves_every_step(counted, seasons, chunks, work, passes):
    x, source = counted(seasons, chunks)
    with nd.options(memory="4MB"):
        result = work(x)
    assert "spill" not in nd.explain(result)
    right = np.asarray(work(nd.asarray(seasons)))
    np.testing.assert_allclose(np.asarray(result), right, rtol=1e-5, atol=1e-5)
    assert source.passes <= passes


def test_the_best_scores_of_many_queries_are_not_spilled():
    table = nd.create(None, (50_000_000, 64), "f4")
    queries = np.ones((100, 64), "f4")
    with nd.options(memory="100MB"):
        for scores, axis in (table @ queries.T, 0), (queries @ table.T, 1):
            assert "\n1 pass, " in nd.explain(nd.top_k(scores, 10, axis=axis)[0])


def test_work_on_different_parts_of_an_array_is_not_spilled(counted, seasons):
    x, source = counted(seasons, MAPS)
    with nd.options(memory="2MB"):
        totals = nd.stack([nd.take(x + 1, [i, i + 200], axis=0).max() for i in range(0, 200, 2)])
    assert "spill" not in nd.explain(totals)
    assert (
        totals.tolist() == (np.maximum(seasons[:200:2], seasons[200::2]).max((1, 2)) + 1).tolist()
    )
    assert source.passes <= 1
