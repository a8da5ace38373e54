import numpy as np
import pandas as pd
import pyro
import pytest
import torch
from torch.distributions import HalfCauchy, HalfNormal, Normal

import causalzoo as cz
from causalzoo.inference.learning import ensembles, methods
from tests.second_device import second_device


def line():
    slope, noise = cz.parameter("slope", 0.0, Normal(0, 5)), cz.parameter("noise", 1.0, HalfNormal(5.0))
    cz.normal("y", torch.tensor([0.0, 1.0])[cz.bernoulli("a", 0.5)] + slope * cz.normal("x", 0, 1), noise)


def points(count):
    random = np.random.default_rng(0)
    data = pd.DataFrame({"x": random.normal(3, 1, count), "a": random.integers(2, size=count)})
    return data.assign(y=data.a + 2 * data.x + random.normal(size=count))


def test_svi_on_minibatches_gives_least_squares_and_its_error():
    data, before = points(20_000), (torch.get_rng_state(), set(pyro.get_param_store().keys()))
    fitted = cz.fit(line, data, method="svi", seed=0, progress=False)
    error, draws = (data.x @ data.x) ** -0.5, fitted.draws["slope"]
    assert draws.mean() == pytest.approx(data.x @ (data.y - data.a) * error**2, abs=0.2 * error)
    assert (
        draws.std() == pytest.approx(error, rel=0.12)
        and fitted.methods["slope"] == "SVI"
        and fitted.converged
    )
    assert "come from SVI" in " ".join(cz.intervene(fitted, "y", do={"x": 1.0}).notes)
    assert torch.get_rng_state().equal(before[0]) and set(pyro.get_param_store().keys()) == before[1]


def test_the_likelihood_runs_on_a_device():
    def fitted(device):
        return cz.fit(line, points(200), method="laplace", seed=0, device=device).draws["slope"]

    with second_device():
        there = fitted("cuda")
    assert torch.allclose(there, fitted(None))


def test_thousands_of_group_effects_go_to_svi():
    def groups():
        tau, mu = cz.parameter("tau", 1.0, HalfCauchy(5.0)), cz.parameter("mu", 0.0, Normal(0, 10.0))
        effects = cz.parameter("effects", torch.zeros(1200), Normal(mu * torch.ones(1200), tau))
        cz.normal("y", effects[cz.categorical("g", torch.ones(1200) / 1200)], 1)

    random, g = np.random.default_rng(0), np.arange(6000) // 5
    data = pd.DataFrame({"g": g, "y": random.normal(3, 2, 1200)[g] + random.normal(size=6000)})
    fitted, means = cz.fit(groups, data, keep="g", seed=0, progress=False), data.groupby("g").y.mean()
    assert fitted.methods["tau"] == "SVI"
    assert fitted.draws["tau"].mean() == pytest.approx((means.var() - 1 / 5) ** 0.5, abs=0.03)
    assert fitted.draws["mu"].std() == pytest.approx(means.sem(), rel=0.2)


def test_a_network_of_parameters_leaves_its_saddle_and_has_an_interval():
    def network():
        inner, shifts, outer = (
            cz.parameter(name, torch.zeros(12), Normal(torch.zeros(12), 3.0)) for name in "vbw"
        )
        hidden = torch.tanh(inner * cz.normal("x", 0, 1) + shifts)
        cz.normal("y", hidden @ outer, cz.parameter("noise", 1.0, HalfNormal(1.0)))

    random = np.random.default_rng(0)
    x, grid = random.uniform(-3, 3, 400), pd.DataFrame({"x": np.linspace(-2.8, 2.8, 29)})
    fitted = cz.fit(
        network, pd.DataFrame({"x": x, "y": np.sin(2 * x) + 0.2 * random.normal(size=400)}), seed=0
    )
    answer, truth = cz.observe(fitted, "y", given=grid), np.sin(2 * grid.x)
    ends = answer.interval()
    assert np.abs(answer.mean - truth).max() < 0.15 and 0.06 < (ends.upper - ends.lower).median() < 0.2
    assert ((ends.lower < truth) & (truth < ends.upper)).mean() > 0.85
    assert "last-layer Laplace" in " ".join(cz.intervene(fitted, "y", do={"x": 1.0}).notes)


def test_a_prior_without_a_plate_is_refused_but_a_hidden_variable_is_fitted():
    def program():
        b, x = (
            pyro.sample("b", pyro.distributions.Normal(0.0, 3.0)),
            pyro.sample("x", pyro.distributions.Normal(0.0, 1.0)),
        )
        pyro.sample("y", pyro.distributions.Normal(b * x, cz.parameter("noise", 1.0, HalfNormal(5.0))))

    data = points(200).drop(columns="a")
    with pytest.raises(cz.ModelError, match=r"shared=\['b'\]"):
        cz.fit(program, data, progress=False)
    fitted = cz.fit(program, cz.simulate(program, 200, seed=0).drop(columns="b"), seed=0, progress=False)
    assert "drawn afresh for each case" in " ".join(repr(fitted).split())


def small_network():
    inner, outer = (cz.parameter(name, torch.zeros(3), Normal(torch.zeros(3), 3.0)) for name in "vw")
    cz.normal("y", torch.tanh(inner * cz.normal("x", 0, 1)) @ outer, 1.0)


@pytest.mark.parametrize("executor", ["dask"], indirect=True)
def test_an_ensemble_on_an_executor_is_that_of_one_process(executor, monkeypatch):
    monkeypatch.setattr(ensembles, "MEMBERS", 2)
    data = cz.simulate(small_network, 30, seed=0)
    data.loc[:2, "x"] = np.nan  # each member then moves points of integration
    here, there = (cz.fit(small_network, data, seed=0, draws=100, executor=own) for own in (None, executor))
    assert here.methods["v"].startswith("ensemble")
    for name in "vw":
        assert here.draws[name].equal(there.draws[name])
        assert here.parameter_values[name].equal(there.parameter_values[name])


@pytest.mark.parametrize("method", ["NUTS", "SVI"])
def test_many_coefficients_for_their_cases_leave_the_noise_its_size(method, monkeypatch):
    if method == "SVI":
        monkeypatch.setattr(methods, "_MOST_FOR_NUTS", 0)

    def regression(x, y=None):
        weights = pyro.sample("weights", pyro.distributions.Normal(torch.zeros(65), 10.0).to_event(1))
        noise = pyro.sample("noise", pyro.distributions.LogNormal(0.0, 3.0))
        with pyro.plate("data", len(x)):
            pyro.sample("y", pyro.distributions.Normal(x @ weights, noise), obs=y)

    random = np.random.default_rng(0)
    x, y = random.normal(size=(130, 65)), random.normal(size=130)
    fitted = cz.fit(regression, {"x": x, "y": y}, seed=0, draws=100)
    assert fitted.methods["noise"] == method
    unbiased = np.sqrt(np.linalg.lstsq(x, y)[1][0] / 65)
    errors = unbiased * np.sqrt(np.linalg.inv(x.T @ x).diagonal())
    assert fitted.parameter_values["noise"].item() == pytest.approx(unbiased, rel=0.06)
    assert (fitted.draws["weights"].std(0).numpy() / errors).mean() == pytest.approx(1, abs=0.08)


def test_blank_numbers_leave_a_hierarchical_prior_its_spread():
    """The joint mode, at which EM stops, has a spread of 3.3."""

    def groups():
        tau = cz.parameter("tau", 1.0, HalfNormal(2.0))
        effects = cz.parameter("effects", torch.linspace(-1, 1, 20), Normal(torch.zeros(20), tau))
        odds = effects[cz.categorical("g", torch.ones(20) / 20)] + cz.normal("x", 0, 1)
        cz.bernoulli("y", torch.sigmoid(odds))

    data = cz.simulate(groups, 400, seed=0)
    data.loc[:39, "x"] = np.nan
    lower, upper = np.quantile(cz.fit(groups, data, keep="g", seed=0).draws["tau"], [0.025, 0.975])
    assert lower < torch.linspace(-1, 1, 20).std() < upper < 2
    assert not cz.fit(groups, data, keep="g", seed=0, method="laplace").converged
