from types import SimpleNamespace

import numpy as np
import pytest
import torch
from scipy import stats
from torch import distributions

from causalzoo.scm.quantiles import from_score, score


def summed_poisson(mean):
    """By brute force, since SciPy's own quantiles of so large a count are off by one in the upper tail."""
    counts = np.arange(mean - 10 * int(mean**0.5), mean + 10 * int(mean**0.5))
    weights = np.cumprod(mean / counts)
    cumulative = weights.cumsum() / weights.sum()
    return SimpleNamespace(ppf=lambda levels: counts[np.searchsorted(cumulative, levels)])


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (lambda n: distributions.Poisson(n(40)), stats.poisson(40)),
        (lambda n: distributions.Poisson(n(0.01)), stats.poisson(0.01)),
        (lambda n: distributions.Poisson(n(1e7)), summed_poisson(10**7)),
        (lambda n: distributions.Binomial(n(12), n(0.3)), stats.binom(12, 0.3)),
        (lambda n: distributions.Binomial(n(12), n(1)), stats.randint(12, 13)),
        (lambda n: distributions.Geometric(n(0.2)), stats.geom(0.2, loc=-1)),
        (lambda n: distributions.NegativeBinomial(n(3), n(0.6)), stats.nbinom(3, 0.4)),
    ],
)
def test_many_quantiles_of_one_count(ours, theirs):
    scores = np.random.default_rng(0).uniform(-5, 5, 2000)
    found = from_score(ours(lambda number: torch.tensor(number, dtype=torch.float64)), torch.tensor(scores))
    np.testing.assert_array_equal(found, theirs.ppf(stats.norm.cdf(scores)))


def spread(low, high, seed):
    return torch.tensor(10 ** np.random.default_rng(seed).uniform(low, high, 3000))


FAR = torch.linspace(-30, 30, 3000, dtype=torch.float64)


@pytest.mark.parametrize(
    "count",
    [
        distributions.Poisson(spread(-3, 5, 0)),
        distributions.Binomial(spread(0, 3, 0).round(), spread(-2, 0, 1)),
        distributions.NegativeBinomial(spread(-1, 2, 0), spread(-2, -0.01, 1)),
        distributions.Geometric(spread(-4, 0, 0)),
    ],
)
def test_a_count_of_its_own_for_each_case_is_the_least_that_reaches_the_score(count):
    found = from_score(count, FAR)
    assert (score(count, found) >= FAR).all()
    assert ((found == 0) | (score(count, (found - 1).clamp(min=0)) < FAR)).all()


def test_a_count_that_is_certain():
    zero = torch.zeros((), dtype=torch.float64)
    for count in (distributions.Poisson(zero), distributions.Geometric(zero + 1)):
        assert not from_score(count, FAR).any()


def test_the_far_tails_of_a_beta():
    a, b = spread(-1, 2, 0), spread(-1, 2, 1)
    found = from_score(distributions.Beta(a, b), FAR)
    assert ((found >= 0) & (found <= 1 + 1e-12)).all()
    low = (FAR < 0) & (found > 1e-100)
    np.testing.assert_allclose(stats.norm.ppf(stats.beta.cdf(found, a, b))[low], FAR[low], rtol=1e-3)
