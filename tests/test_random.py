import itertools
import pickle
from collections import Counter

import nthdim as nd
import numpy as np
import pytest
from scipy import stats

COUNT = 100_000
CONTINUOUS = [
    ("random", (), stats.uniform()),
    ("uniform", (-2, 5), stats.uniform(-2, 7)),
    ("standard_normal", (), stats.norm()),
    ("normal", (3, 2), stats.norm(3, 2)),
    ("lognormal", (1, 0.5), stats.lognorm(0.5, scale=np.e)),
    ("exponential", (4,), stats.expon(scale=4)),
    ("gamma", (0.5, 2), stats.gamma(0.5, scale=2)),
    ("beta", (0.5, 3), stats.beta(0.5, 3)),
]
DISCRETE = [
    ("integers", (-3, 40), stats.randint(-3, 40)),
    ("binomial", (9, 0.3), stats.binom(9, 0.3)),
    ("binomial", (5000, 0.6), stats.binom(5000, 0.6)),
    ("poisson", (2.5,), stats.poisson(2.5)),
    ("poisson", (900,), stats.poisson(900)),
]


def draw(name, args, seed=0):
    return np.asarray(getattr(nd.random.default_rng(seed), name)(*args, size=COUNT))


@pytest.mark.parametrize(("name", "args", "law"), CONTINUOUS + DISCRETE)
def test_values_follow_their_law_and_the_seed_alone(name, args, law):
    values = draw(name, args)
    points = np.quantile(values, np.linspace(0.001, 0.999, 200), method="lower")
    observed = np.searchsorted(np.sort(values), points, side="right") / COUNT
    assert abs(observed - law.cdf(points)).max() < 2 / COUNT**0.5
    for threads in [1, 5]:
        with nd.options(threads=threads):
            assert np.array_equal(draw(name, args), values)
    assert not np.array_equal(draw(name, args, seed=1), values)


def test_no_two_draws_blocks_or_generators_share_values():
    rng = nd.random.default_rng(0)
    others = [nd.random.default_rng(seed) for seed in [1, 2**64, [0, 0], [0, 1], None, None]]
    sources = [rng, rng, *rng.spawn(2), *others]
    words = np.concat([source.integers(2**64, size=40_000, dtype="u8") for source in sources])
    assert np.unique(words).size == words.size


def test_a_pickled_generator_goes_on_where_it_was():
    rng = nd.random.default_rng(3)
    rng.random()
    assert pickle.loads(pickle.dumps(rng)).random(4).tolist() == rng.random(4).tolist()


def test_parameters_broadcast():
    rng = nd.random.default_rng(0)
    assert rng.normal([[1], [2]], [0, 0, 0]).tolist() == [[1] * 3, [2] * 3]
    assert rng.integers([1, 5], [2, 6], size=(20_000, 2)).tolist() == [[1, 5]] * 20_000
    assert rng.poisson(0).shape == ()
    assert rng.random(2, dtype="f4").dtype == "f4"


@pytest.mark.parametrize(("dtype", "low", "high"), [("?", 0, 1), ("i1", -128, 127), ("u1", 0, 255)])
def test_integers_reach_both_ends_of_their_dtype(dtype, low, high):
    values = np.asarray(nd.random.default_rng(0).integers(low, high, 9999, dtype, endpoint=True))
    assert (values.dtype, values.min(), values.max()) == (dtype, low, high)


def test_permutations_are_complete_and_equally_likely():
    rng = nd.random.default_rng(0)
    assert np.array_equal(np.sort(rng.permutation(COUNT)), np.arange(COUNT))
    seen = Counter(tuple(rng.permutation([7, 8, 9]).tolist()) for _ in range(3000))
    assert stats.chisquare([seen[order] for order in itertools.permutations([7, 8, 9])])[1] > 1e-3
    rows = np.arange(200).reshape(100, 2)
    rng.shuffle(rows)
    assert (rows[:, 1] - rows[:, 0] == 1).all() and (np.diff(rows[:, 0]) < 0).any()


def test_choice_respects_weights_and_replacement():
    rng = nd.random.default_rng(0)
    counts = np.bincount(rng.choice(4, COUNT, p=[0.1, 0, 0.9, 0]), minlength=4)
    assert counts[[1, 3]].sum() == 0 and abs(counts[0] / COUNT - 0.1) < 0.005
    assert sorted(rng.choice([5, 6, 7], 2, replace=False, p=[0.5, 0, 0.5]).tolist()) == [5, 7]
    for pool in [300, 5000, 2**60]:
        assert len(set(rng.choice(pool, 300, replace=False).tolist())) == 300


@pytest.mark.parametrize(
    "call",
    [
        lambda rng: rng.normal(0, -1),
        lambda rng: rng.normal([0, 0, 0], size=2),
        lambda rng: rng.uniform(0, np.inf),
        lambda rng: rng.beta(0, 1),
        lambda rng: rng.binomial(3, 1.5),
        lambda rng: rng.poisson(1e30),
        lambda rng: rng.integers(3, 3),
        lambda rng: rng.integers(257, dtype="u1"),
        lambda rng: rng.choice(3, 4, replace=False),
        lambda rng: rng.choice(2, p=[-1, 2]),
        lambda rng: nd.random.default_rng(-1),
    ],
)
def test_impossible_parameters_are_value_errors(call):
    with pytest.raises(ValueError):
        call(nd.random.default_rng(0))
