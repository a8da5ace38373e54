"""Whole distributions, cases given evidence, soft evidence, explanations and noise, against closed forms."""

import itertools
import math

import numpy as np
import pandas as pd
import pyro.distributions as dist
import pytest
import torch
from scipy import stats

import causalzoo as cz


def dosing():
    sick = cz.bernoulli("Sick", 0.3)
    x = cz.normal("X", 2.0 * sick, 1)
    cz.normal("Y", x + 3 * sick, 1 + sick)
    cz.continuous("Stay", dist.Gamma(2.0 + sick, 1.0))


@pytest.fixture(scope="module")
def model():
    return cz.load(dosing)


@pytest.mark.parametrize(("method", "error"), [("auto", 1e-9), ("sample", 0.005), ("pyro", 0.008)])
def test_a_mixture_on_every_rung(model, method, error):
    def below(y, sick, means, spreads):
        return np.dot([1 - sick, sick], stats.norm.cdf(y, means, spreads))

    options = {"method": method, "seed": 0}
    odds = 3 / 7 * stats.norm.pdf(3, 5, 5**0.5) / stats.norm.pdf(3, 0, 2**0.5)
    for answer, truth in [
        (cz.observe(model, "Y", **options), (0.3, [0, 5], [2**0.5, 5**0.5])),
        (cz.intervene(model, "Y", {"X": 1}, **options), (0.3, [1, 4], [1, 2])),
        (
            cz.counterfactual(model, "Y", {"X": 0}, {"Y": 3}, **options),
            (odds / (1 + odds), [1.5, 3 - 2 * 0.8], [0.5**0.5, 0.8**0.5]),
        ),
    ]:
        assert answer.cdf(1.5) == pytest.approx(below(1.5, *truth), abs=2 * error)
        found = answer.quantile([0.05, 0.5, 0.9])
        assert [below(y, *truth) for y in found] == pytest.approx(list(found.index), abs=2 * error)
        assert (
            stats.kstest(answer.draw(500, seed=1), np.vectorize(lambda y, t=truth: below(y, *t))).pvalue
            > 0.01
        )


def test_a_skewed_number_and_a_cohort(model):
    assert cz.observe(model, "Stay", {"Sick": 1}, seed=0).quantile(0.99) == pytest.approx(
        stats.gamma.ppf(0.99, 3), 0.01
    )
    cohort = pd.DataFrame({"Sick": [0, 1, 1], "Stay": [None, None, -1]}, list("abc"))
    for target, medians in {"Y": [0, 5], "Stay": stats.gamma.median([2, 3])}.items():
        answer = cz.observe(model, target, cohort, seed=0)
        found = answer.quantile(0.5)
        assert list(found[:2]) == pytest.approx(medians, abs=0.15) and math.isnan(found["c"])
        assert answer.cdf([0, 1]).shape == answer.draw(2).shape == (3, 2)


def test_a_table_of_numbers_has_steps(model):
    answer = cz.observe(model, "Sick")
    assert list(answer.quantile([0, 0.7, 0.71, 1])) == [0, 0, 1, 1]
    assert list(answer.cdf([-0.1, 0, 0.9, 1])) == pytest.approx([0, 0.7, 0.7, 1])
    with pytest.raises(cz.QueryError, match="between 0 and 1"):
        answer.quantile(50)
    with pytest.raises(cz.QueryError, match="one number"):
        cz.observe(cz.load("beach"), "Season").cdf(0)


@pytest.mark.parametrize("method", ["auto", "sample", "pyro"])
def test_the_spread_of_individual_effects(model, method):
    # A case's X is 2 higher, and its own noise counts twice.
    effect = cz.contrast(model, "Y", {"Sick": 1}, {"Sick": 0}, method=method, seed=0)
    assert (effect.mean, effect.sd, effect.cdf(4)) == pytest.approx((5, 1, stats.norm.cdf(-1)), abs=0.015)
    coin = cz.load(lambda: cz.bernoulli("Y", 0.2 + 0.5 * cz.bernoulli("T", 0.5)))
    helped = cz.contrast(coin, "Y", {"T": 1}, {"T": 0}, method=method, seed=0)
    assert (helped.sd, helped.cdf(-1), helped.cdf(0)) == pytest.approx((0.5, 0, 0.5), abs=0.01)


def test_a_density_is_drawn(model):
    (curve,) = [
        one for one in cz.observe(model, "X", {"Sick": 1}).plot().lines if one.get_label() == "_density"
    ]
    assert curve.get_ydata() == pytest.approx(stats.norm.pdf(curve.get_xdata(), 2), abs=1e-4)


def test_cases_like_the_one_that_happened(model):
    cases = cz.simulate(model, 3000, {"X": 0}, given={"Sick": 0, "Y": 3}, seed=0)
    assert list(cases) == model.variables and list(cases.index) == list(range(3000))
    assert (cases.X == 0).all() and (cases.Sick == 0).all() and cases.Y.nunique() > 2900
    assert stats.kstest(cases.Y, stats.norm(1.5, 0.5**0.5).cdf).pvalue > 0.01
    assert cases.equals(cz.simulate(model, 3000, {"X": 0}, given={"Sick": 0, "Y": 3}, seed=0))
    with pytest.raises(cz.ImpossibleEvidenceError):
        cz.simulate(lambda: cz.bernoulli("X", 0), 5, given={"X": 1})


def test_discrete_cases_keep_their_labels():
    sepsis = cz.load("sepsis")
    do, given = sepsis.story.do, sepsis.story.factual
    share = (cz.simulate(sepsis, 20_000, do, given=given, seed=0).Mortality_28d == "Alive").mean()
    assert share == pytest.approx(cz.counterfactual(sepsis, None, do, given).probs["Alive"], abs=0.012)


TABLES = np.random.default_rng(0).dirichlet([1, 1, 1], (4, 3, 3))


def network(test=False):
    tables = torch.tensor(TABLES)
    a = cz.categorical("A", tables[0, 0, 0], ["x", "y", "z"])
    b = cz.categorical("B", tables[1, 0, a])
    c = cz.ordinal("C", tables[2, a, b])
    cz.deterministic("Score", 1.5 * c + b)
    cz.categorical("D", tables[3, b, c])
    cz.normal("Reading", 1.0 * c, 1)
    if test:
        cz.bernoulli("Test", torch.tensor([0.9, 0.2, 0.0])[b])


@pytest.mark.parametrize("method", ["auto", "sample", "pyro"])
def test_soft_evidence_is_an_observed_test(method):
    soft, plain, tested = cz.likelihood({0: 9, 1: 2}), cz.load(network), cz.load(network, test=True)
    for query in (cz.intervene, cz.counterfactual):
        for target in ("B", "D"):
            ours = query(plain, target, {"A": "y"}, {"B": soft, "Reading": 1.2}, method=method, seed=0)
            truth = query(tested, target, {"A": "y"}, {"Test": 1, "Reading": 1.2})
            assert list(ours.probs) == pytest.approx(list(truth.probs), abs=4 * ours.stderr + 1e-7)
    assert ours.title == "D had A = y, given a likelihood of B (0: 9, 1: 2), Reading = 1.2"


@pytest.mark.parametrize("weights", [{0: 0}, {0: -1, 1: 2}, {0: math.inf}, {7: 1}, [1, 2]])
def test_bad_weights_are_refused(weights):
    with pytest.raises(cz.QueryError):
        cz.observe(network, "A", {"B": cz.likelihood(weights)})


@pytest.mark.parametrize("seen", range(3))
def test_the_most_probable_explanation_against_brute_force(seen):
    def weight(a, b, c):
        chance = TABLES[0, 0, 0, a] * TABLES[1, 0, a, b] * TABLES[2, a, b, c] * TABLES[3, b, c, seen]
        return chance * stats.norm.pdf(0.4, c) * [1, 3, 2][b]

    cells = list(itertools.product(range(3), repeat=3))
    a, b, c = max(cells, key=lambda cell: weight(*cell))
    found = cz.most_probable(
        network, given={"D": seen, "Reading": 0.4, "B": cz.likelihood({0: 1, 1: 3, 2: 2})}
    )
    assert found.values == {"A": "xyz"[a], "B": b, "C": c, "Score": 1.5 * c + b}
    assert found.probability == pytest.approx(weight(a, b, c) / sum(weight(*cell) for cell in cells))


def test_what_has_no_explanation(model):
    with pytest.raises(cz.NotExactError, match="X is continuous"):
        cz.most_probable(model, {"Y": 1})
    with pytest.raises(cz.ImpossibleEvidenceError):
        cz.most_probable(cz.load(network, test=True), {"B": 2, "Test": 1})


def test_the_posterior_of_a_noise_site(model):
    normal = cz.observe(model, "U_Y", {"Sick": 0, "Y": 3})
    assert (normal.method, normal.mean, normal.sd) == ("exact", pytest.approx(1.5), pytest.approx(0.5**0.5))
    skewed = cz.counterfactual(model, "U_Stay", {"Sick": 0}, {"Sick": 1, "Stay": 4})
    assert skewed.mean == pytest.approx(stats.norm.ppf(stats.gamma.cdf(4, 3)))
    for method in ("auto", "pyro"):
        uniform = cz.observe(model, "U_Sick", {"Sick": 1}, method=method, seed=0)
        assert list(uniform.quantile([0.1, 0.9])) == pytest.approx([0.73, 0.97], abs=0.003)
    # The winner's score is a standard Gumbel, so its noise is that less its log probability.
    winner = cz.observe(network, "U_A", {"A": "y"}, seed=0).mean["U_A[y]"]
    assert winner == pytest.approx(np.euler_gamma - math.log(TABLES[0, 0, 0, 1]), abs=0.01)
    with pytest.raises(cz.QueryError, match="no noise"):
        cz.observe(network, "U_Score")


def test_an_explanation_is_refused_where_the_record_is_untrue_to_the_function():
    def program():
        y = cz.normal("Y", 0, 1)
        cz.bernoulli("B", 0.1 + 0.8 * ("1234.5" in repr(y)))

    model = cz.load(program)
    assert cz.most_probable(model, do={"Y": 2.0}).values == {"B": 0}
    with pytest.raises(cz.CausalZooError, match="needs a diagram"):
        cz.most_probable(model, do={"Y": 1234.5})
