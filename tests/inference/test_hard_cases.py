"""Rare causes, far tails, sharp readings and equations with explicit noise, against closed forms."""

import math

import numpy as np
import pandas as pd
import pyro
import pyro.distributions as dist
import pytest
import torch
from scipy import stats

import causalzoo as cz
from causalzoo.inference.engines import Job
from causalzoo.inference.sampling.engine import Sampler
from causalzoo.inference.settings import Settings
from causalzoo.inference.worlds import UNTOUCHED, Question


def close(answer, expected):
    return np.all(abs(answer.mean - expected) <= 4 * answer.stderr + 1e-9)


def rare_disease():
    ill = cz.bernoulli("Ill", 1e-6)
    cz.normal("Test", 10 * ill + 0.3 * cz.normal("Drift", 0, 1), 1)
    cz.normal("Cost", 1e6 * ill, 1)


@pytest.mark.parametrize("samples", [None, 4000])
def test_a_rare_state_is_not_missed(samples):
    odds = 1e-6 * math.exp((6.5**2 - 3.5**2) / 2 / 1.09)
    options = {"method": "sample", "samples": samples, "seed": 0}
    assert close(cz.observe(rare_disease, "Ill", {"Test": 6.5}, **options), odds / (1 + odds))
    assert close(cz.observe(rare_disease, "Cost", **options), 1)


def test_a_rare_state_keeps_its_noise_in_a_cohort_with_blanks():
    table = torch.tensor([[0.997, 0.002, 0.001], [0.2, 0.3, 0.5]], dtype=torch.float64)
    model = cz.load(lambda: cz.categorical("Y", table[cz.bernoulli("X", 0.001)]))
    cohort = pd.DataFrame({"Y": [0, 1, 2, None]})
    exact = cz.counterfactual(model, "Y", {"X": 1}, cohort)
    drawn = cz.counterfactual(model, "Y", {"X": 1}, cohort, method="sample", samples=20_000, seed=0)
    assert ((drawn.probs - exact.probs).abs().max(axis=1) < 4 * drawn.stderr).all()
    assert close(cz.observe(model, "X", cohort.iloc[2:3], method="sample", seed=0), 5e-4 / (5e-4 + 9.99e-4))


def test_an_event_that_was_never_drawn_has_an_error():
    model = cz.load(lambda: cz.deterministic("Far", cz.normal("X", 0, 1) > 4.6))
    assert close(cz.observe(model, "Far", samples=1000, seed=0), stats.norm.sf(4.6))
    assert cz.observe(model, "Far", seed=0).mean == pytest.approx(stats.norm.sf(4.6), rel=0.3)


def test_a_formula_that_fails_far_out_is_still_answered():
    def model():
        x = cz.normal("X", 0, 1)
        cz.normal("Y", x, 1 + x / 5.5)

    assert close(cz.observe(model, "Y", seed=1), 0)


@pytest.mark.parametrize("reading", [3.0, 90.0])
def test_a_sharp_or_surprising_reading(reading):
    model = cz.load(lambda: cz.normal("Y", cz.normal("X", 0, 10), 1e-4))
    assert close(cz.observe(model, "X", {"Y": reading}, seed=0), reading / (1 + 1e-10))


def test_guided_draws_have_honest_errors():
    def function():
        z = cz.normal("Z", 0, 1)
        treated = cz.bernoulli("T", torch.sigmoid(z))
        cz.normal("Y", 2 * z + treated, 0.5 + treated)

    model, z = cz.load(function), np.linspace(-12, 12, 4001)
    weights = stats.norm.pdf(z) / (1 + np.exp(z)) * stats.norm.pdf(3, 2 * z, 0.5)
    expected = weights @ (2 * z + 1 + 3 * (3 - 2 * z)) / weights.sum()
    answers = [
        cz.counterfactual(model, "Y", {"T": 1}, {"T": 0, "Y": 3}, samples=1000, seed=seed)
        for seed in range(300)
    ]
    assert {one.samples for one in answers} == {1000}
    assert 0.91 <= np.mean([abs(one.mean - expected) < 2 * one.stderr for one in answers]) <= 0.99


@pytest.mark.parametrize(
    ("family", "seen", "expected"),
    [
        (lambda x: dist.Logistic(x, 1.0), 50, 51),
        (lambda x: dist.Laplace(x, 1.0), -900, -899),
        (lambda x: dist.Cauchy(x, 1.0), 1e9, 1e9 + 1),
        (lambda x: dist.Gumbel(x, 1.0), 2, 3),
        (lambda x: dist.Exponential(1 / (1 + x)), 900, 1800),
        (lambda x: dist.Exponential(1 + x), 0, 0),
        (lambda x: dist.Uniform(x, x + 1), 0, 1),
    ],
)
def test_a_case_keeps_its_rank_in_the_tails(family, seen, expected):
    model = cz.load(lambda: pyro.sample("Y", family(pyro.sample("X", dist.Bernoulli(0.5)))))
    answer = cz.counterfactual(model, "Y", {"X": 1}, {"X": 0, "Y": seen})
    assert answer.mean == pytest.approx(expected, abs=1e-4)


def test_a_range_far_in_a_tail():
    far = cz.observe(lambda: cz.normal("X", 0, 1), "X", {"X": (50, 51)}, seed=0)
    assert close(far, stats.truncnorm(50, 51).mean())
    counts = np.arange(40, 80)
    chances = stats.poisson.pmf(counts, 2)
    many = cz.observe(
        lambda: cz.continuous("N", dist.Poisson(2.0)), "N", {"N": (40, None)}, samples=2000, seed=0
    )
    assert close(many, counts @ chances / chances.sum())


def explicit_noise():
    hidden, for_x, for_y = (pyro.sample(name, dist.Normal(0.0, 1.0)) for name in ("H", "U_X", "U_Y"))
    x = pyro.deterministic("X", hidden + 2 * for_x)
    pyro.sample("Y", dist.Delta(x + hidden + 3 * for_y))


def test_evidence_on_an_equation_with_explicit_noise():
    cohort = pd.DataFrame({"X": [1, None, 1], "Y": [3, 3, None]})
    answer = cz.counterfactual(explicit_noise, "Y", {"X": 2}, cohort, seed=0)
    assert close(answer, [4, 5 - 3 * 6 / 17, 2.2])
    assert close(cz.observe(explicit_noise, "H", {"X": 1, "Y": 3}, seed=0), (1 / 4 + 2 / 9) / (5 / 4 + 1 / 9))
    known = cz.counterfactual(explicit_noise, "Y", {"X": 2}, {"H": 0, "X": 1, "Y": 3})
    assert (known.method, known.mean) == ("exact", pytest.approx(4))


@pytest.mark.parametrize("method", ["auto", "sample"])
def test_a_total_is_solved_for_whichever_part_a_row_leaves_blank(method):
    def model():
        a, b, c = cz.normal("A", 0, 1), cz.normal("B", 0, 2), cz.normal("C", 0, 1)
        cz.deterministic("Total", a + b + c)
        cz.normal("Y", a + 2 * b, 1)

    rows = [[1, 2, 3, 6], [None, 2, 3, 6], [1, None, 3, 6], [None, None, 1, 6], [None, 2, 3, None]]
    cohort = pd.DataFrame([*rows, [None, None, None, 6], [1, 2, 3, 7]], columns=["A", "B", "C", "Total"])
    answer = cz.observe(model, "Y", cohort, method=method, seed=0)
    assert (abs(answer.mean - [5, 5, 5, 9, 4, 9, np.nan]) <= 4 * answer.stderr + 1e-9)[:6].all()
    assert answer.mean.isna().tolist() == [False] * 6 + [True]


def test_rows_that_are_solved_apart_keep_their_draws_of_the_parameters():
    def model():
        total = cz.deterministic("Total", (a := cz.normal("A", 0, 1)) + cz.normal("B", 0, 1))
        cz.deterministic("Y", cz.parameter("slope", 1.0, dist.Normal(0.0, 1.0)) * a + 0 * total)

    question = Question(((UNTOUCHED, "Y"),), tuple((UNTOUCHED, name) for name in ("A", "B", "Total")))
    columns = np.array([[1, 2, 3], [np.nan, 1, 5], [7, 1, 8.0]]).T
    draws, settings = {"slope": torch.tensor([1.0, 10.0]).double()}, Settings("sample", seed=0)
    found = Sampler(Job(cz.load(model), question, columns, settings, 3, False, draws)).estimate([0])
    assert found.means[:, 0] == pytest.approx([1, 10, 4, 40, 7, 70])


def test_the_error_of_a_long_tailed_mean_allows_for_its_skew():
    model = cz.load(lambda: cz.deterministic("Y", cz.normal("Z", cz.normal("X", 0, 1), 1.5).exp()))
    seen = np.linspace(-1, 1, 3000)
    answer = cz.observe(model, "Y", pd.DataFrame({"X": seen}), method="sample", seed=0)
    assert 0.94 < (abs(answer.mean - np.exp(seen + 1.5**2 / 2)) < 2 * answer.stderr).mean() < 0.97


def test_an_equation_weighs_by_its_slope():
    model = cz.load(lambda: cz.deterministic("Y", (1 + 3 * cz.bernoulli("K", 0.5)) * cz.normal("U", 0, 1)))
    densities = stats.norm.pdf(1, 0, [1, 4])
    assert close(cz.observe(model, "K", {"Y": 1}, seed=0), densities[1] / densities.sum())


def test_a_clamped_number_is_seen_at_its_limit_or_refused():
    model = cz.load(lambda: cz.deterministic("Y", cz.normal("U", 0, 1).clamp(min=0)))
    assert close(cz.observe(model, "U", {"Y": 0}, seed=0), -math.sqrt(2 / math.pi))
    with pytest.raises(cz.QueryError, match="Give a range"):
        cz.observe(model, "U", {"Y": 1})


def test_an_equation_is_solved_only_if_it_is_a_line_everywhere():
    def stepped():
        u = cz.normal("U", 0, 1)
        cz.deterministic("Y", u + 2 * ((u > 0.3) & (u < 0.9)))

    with pytest.raises(cz.QueryError, match="Give a range"):  # U is 2.5 or 0.5
        cz.observe(stepped, "U", {"Y": 2.5})
    limited = cz.load(lambda: cz.deterministic("Y", (120 + 10 * cz.normal("U", 0, 1)).clamp(min=0)))
    assert cz.observe(limited, "U", {"Y": 135}).mean == pytest.approx(1.5)


def test_an_equation_is_solved_for_the_parent_in_which_it_is_linear():
    def model():
        u, x = cz.normal("U", 0, 1), cz.normal("X", 1, 1)
        cz.deterministic("Y", u + x**2)

    x = np.linspace(-7, 9, 4001)
    weights = stats.norm.pdf(x, 1) * stats.norm.pdf(2 - x**2)
    assert close(cz.observe(model, "X", {"Y": 2}, seed=0), np.average(x, weights=weights))


def test_a_coupled_table_too_large_for_memory_is_refused():
    table = torch.rand(300, 300, generator=torch.Generator().manual_seed(0)).softmax(-1)

    def model():
        cz.categorical("Y", table[cz.categorical("Z", table[cz.bernoulli("X", 0.5)])])

    with pytest.raises(cz.TooLargeError):
        cz.counterfactual(model, "Y", {"X": 1}, {"X": 0, "Y": 7}, method="exact")


@pytest.mark.parametrize("reads", [[], ["Drift"]])
def test_a_policy_that_draws_for_itself_is_refused(reads):
    with torch.random.fork_rng(), pytest.raises(cz.QueryError, match="draws random numbers"):
        cz.intervene(rare_disease, "Test", {"Test": cz.Policy(reads, lambda *_: torch.randn(()))})


def test_a_state_may_be_none():
    cases = cz.simulate(lambda: cz.categorical("A", [0.5, 0.5], [None, "x"]), 50, seed=0)
    assert set(cases["A"]) == {None, "x"}
