import pickle

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import stats
from torch.distributions import HalfNormal, Normal

import causalzoo as cz


def trial():
    a, b = (cz.parameter(name, 0.0, Normal(0, 10)) for name in "ab")
    cz.normal("Y", a + b * cz.bernoulli("A", 0.5), cz.parameter("s", 1.0, HalfNormal(5.0)))


def coins():
    cz.bernoulli("Y", torch.tensor([0.5, 0.4])[cz.bernoulli("A", 0.5)])


def clinics(binary=False):
    random = np.random.default_rng(0)
    clinic = np.arange(3000) // 50
    y = random.normal(0, 0.5, 60)[clinic] + random.normal(size=3000)
    return pd.DataFrame({"clinic": clinic, "A": clinic % 2, "Y": 1 * (y > 0) if binary else y})


def error_of_effect(model, data, **options):
    fitted = cz.fit(model, data, seed=0, progress=False, **options)
    ends = cz.contrast(fitted, "Y", do={"A": 1}, versus={"A": 0}, seed=0).interval()
    return np.ptp(ends if model is trial else ends.loc[1]) / 3.92


def sandwich(data, unit, weights=1.0):
    """The linearised error of a difference of weighted means."""
    data = data.assign(w=weights, unit=unit).dropna()
    total = data.groupby("A").w.transform("sum")
    mean = (data.w * data.Y).groupby(data.A).transform("sum") / total
    scores = data.w * (data.Y - mean) / total * (2 * data.A - 1)
    return np.sqrt((scores.groupby(data.unit).sum() ** 2).sum())


@pytest.mark.parametrize("model", [trial, coins])
def test_clusters_give_the_cluster_robust_error(model):
    data = clinics(model is coins)
    found = error_of_effect(model, data, cluster="clinic")
    assert found == pytest.approx(sandwich(data, data.clinic), rel=0.1)
    assert found > 2 * error_of_effect(model, data)


def test_a_samplers_draws_follow_the_clusters_too():
    data = clinics()
    fitted = cz.fit(trial, data, seed=0, cluster="clinic", method="svi", progress=False)
    estimate, lower, upper = fitted.coefficients("Y").loc["b"]
    error = sandwich(data, data.clinic)
    assert estimate == pytest.approx(data.groupby("A").Y.mean().diff()[1], abs=0.2 * error)
    assert (upper - lower) / 3.92 == pytest.approx(error, rel=0.1)


def test_a_tables_coefficients_are_its_chances():
    data = clinics(True)[:200]
    ones, zeros = data.query("A == 1").Y.sum() + 0.5, (1 - data.query("A == 1").Y).sum() + 0.5
    found = cz.fit(coins, data, seed=0).coefficients("Y", 0.9).loc["P(Y)[A=1, Y=1]"]
    assert found.estimate == pytest.approx(ones / (ones + zeros))
    assert [found.lower, found.upper] == pytest.approx(stats.beta.ppf([0.05, 0.95], ones, zeros), abs=0.012)


def test_clusters_count_where_blanks_are_summed_out():
    data = clinics(True)
    data["A"] = data.A.mask(np.random.default_rng(1).random(len(data)) < 0.2)
    assert error_of_effect(coins, data, cluster="clinic") == pytest.approx(
        sandwich(data, data.clinic), rel=0.12
    )


@pytest.mark.parametrize("model", [trial, coins])
def test_survey_weights_give_the_design_based_error_on_any_scale(model):
    data = clinics(model is coins).assign(w=np.random.default_rng(2).lognormal(9, 0.7, 3000).round())
    found = error_of_effect(model, data, weights="w", weighting="survey")
    assert found == pytest.approx(sandwich(data, data.index, data.w), rel=0.1)
    assert found == pytest.approx(error_of_effect(model, data, weights=data.w / 77, weighting="survey"))
    for weights in ("w", data.w / 77):
        with pytest.raises(cz.DataError, match='weighting="survey"'):
            cz.fit(model, data, weights)


def test_a_large_table_of_counts_needs_no_weighting():
    table = pd.DataFrame(np.indices((2,) * 7).reshape(7, -1).T, columns=list("AYCDEFG"))
    table["n"] = np.random.default_rng(0).integers(500, 9000, len(table))
    assert cz.fit(coins, table, "n").report.cases == table.n.sum()


def test_a_reweighted_fit_says_so_and_pickles():
    fitted = cz.fit(trial, clinics(), cluster="clinic", seed=0)
    assert set(fitted.methods.values()) == {"reweighting"} and "60 clusters" in repr(fitted)
    assert pickle.loads(pickle.dumps(fitted.posterior)).draws["b"].equal(fitted.draws["b"])


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"clinic": 1}, {"cluster": "clinic"}, "one cluster"),
        ({"clinic": [None, *"ab" * 1499, "a"]}, {"cluster": "clinic"}, "cluster is blank"),
        ({}, {"cluster": "clinics"}, "no column 'clinics'"),
        ({}, {"weighting": "sample"}, "no weighting 'sample'"),
    ],
)
def test_a_bad_design_is_refused(change, options, message):
    with pytest.raises(cz.CausalZooError, match=message):
        cz.fit(trial, clinics().assign(**change), **options)
