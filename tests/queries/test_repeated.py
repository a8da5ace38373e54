"""A question that comes back takes shorter routes, which must give what it gave at first."""

import itertools
import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch

import causalzoo as cz
from causalzoo.inference.exact import single
from causalzoo.queries.series import Labels, series_constructor
from causalzoo.scm.tables import Table
from causalzoo.scm.tabulation import from_tables
from tests.oracle import brute_force, random_do, random_toy, twin_worlds


def coin():
    bias = cz.categorical("bias", [0.2, 0.3, 0.5], states=[True, "1", 2.5])
    cz.categorical("side", torch.tensor([[1.0, 0.0], [0.5, 0.5], [0.25, 0.75]])[bias], states=["H", "T"])


def warmed(ask, times=5):
    return [ask() for _ in range(times)][-1]


@pytest.mark.parametrize("tabulated", [True, False])
def test_every_call_agrees_with_brute_force(tabulated, monkeypatch):
    if not tabulated:
        monkeypatch.setattr(single.direct, "every_row", lambda *arguments: None)
    random = np.random.default_rng(tabulated)
    for trial in range(12):
        toy = random_toy(random, zeros=trial % 2)
        model, do, target = cz.load(toy), random_do(toy, random), toy.names[-1]
        seen, pairs = random.choice(toy.names, 2, replace=False).tolist(), twin_worlds(toy, do)
        for states in 2 * list(itertools.product(*map(model.states, seen))):
            given = dict(zip(seen, states, strict=True))
            if (expected := brute_force(toy, pairs, [target], real=given)) is None:
                with pytest.raises(cz.ImpossibleEvidenceError):
                    cz.counterfactual(model, target, do, given)
                continue
            seeing = cz.observe(model, target, given).probs
            np.testing.assert_allclose(seeing, cz.observe(replace(model), target, given).probs, atol=1e-12)
            np.testing.assert_allclose(cz.counterfactual(model, target, do, given).probs, expected, atol=1e-9)
            gap = cz.contrast(model, target, do, None, given).probs
            np.testing.assert_allclose(gap, expected - seeing, atol=1e-9)


def test_values_are_still_checked_and_read_as_at_first():
    model = cz.load(coin)
    warmed(lambda: cz.observe(model, "side", {"bias": 2.5}))
    for value, heads in [(True, 1), ("1", 0.5), (np.float64(2.5), 0.25), ("2.5", 0.25), ([True, "1"], 0.7)]:
        assert cz.observe(model, "side", {"bias": value}).probs["H"] == pytest.approx(heads)
    with pytest.raises(cz.UnknownNameError):
        cz.observe(model, "side", {"bias": "fair"})
    assert warmed(lambda: cz.observe(model, "side", {"bias": 2.5}, method="sample")).method == "sample"


def test_evidence_too_unlikely_for_the_table_is_still_answered():
    def rare():
        cause = cz.bernoulli("cause", 0.5)
        for name in "abc":
            cz.bernoulli(name, torch.tensor([1e-150, 2e-150], dtype=torch.float64)[cause])

    model = cz.load(rare)
    for _ in range(5):
        assert cz.observe(model, "cause", dict.fromkeys("abc", 1)).probs[1] == pytest.approx(8 / 9)
        assert cz.observe(model, "cause", dict.fromkeys("abc", 0)).probs[1] == pytest.approx(1 / 2)


@pytest.mark.parametrize("target", ["side", ["side", "bias"]])
def test_changing_an_answer_harms_no_other(target):
    model = cz.load(coin)
    first = cz.observe(model, target).probs.copy(deep=True)
    for _ in range(5):
        answer = cz.observe(model, target)
        pd.testing.assert_series_equal(answer.probs, first)
        answer.probs.iloc[0] = answer.estimate.probs[0, 0] = 7
        answer.probs.index.names = ["renamed"] * first.index.nlevels
        answer.probs.name, answer.probs.attrs["note"] = "mine", 1


@pytest.mark.parametrize("states", [["b", "a"], [1, 0], [True, "1"], [("a", 1), ("b", 2)]])
def test_labels_are_those_that_pandas_would_make(states):
    pd.testing.assert_index_equal(
        Labels(states, ["x"]).index, pd.Index(states, name="x", tupleize_cols=False)
    )


@pytest.mark.parametrize("seed", range(6))
def test_one_row_of_a_wide_network_agrees_with_the_planner(seed):
    random, tables = np.random.default_rng(seed), []
    for place in range(70):
        parents = [tables[at] for at in random.permutation(place)[: random.integers(3)]]
        shape = [*(len(parent.states) for parent in parents), random.integers(1, 5)]
        probs = random.dirichlet(np.ones(shape[-1]), shape[:-1])
        tables.append(Table(f"v{place}", tuple(range(shape[-1])), tuple(one.name for one in parents), probs))
    model = from_tables(tables, "wide")
    target, *seen = random.permutation(model.variables).tolist()
    rows = cz.simulate(model, 4, seed=seed)[seen[: (5, 30, 69)[seed % 3]]]
    alone = [cz.observe(model, target, given).probs for given in rows.to_dict("records")]
    np.testing.assert_allclose(alone, cz.observe(model, target, rows).probs, atol=1e-12)


def test_the_series_is_an_ordinary_one():
    labels = pd.Index(["a", "b"], name="x")
    ours, theirs = series_constructor()(np.array([0.25, 0.75]), labels), pd.Series([0.25, 0.75], labels)
    assert series_constructor().__name__ == "internal"
    for use in (lambda s: s, lambda s: pickle.loads(pickle.dumps(s)), lambda s: s.to_frame("p").p * s["b"]):
        pd.testing.assert_series_equal(use(ours), use(theirs))
    ours["c"] = 1.0
    assert ours.to_dict() == {"a": 0.25, "b": 0.75, "c": 1.0}
    assert list(labels) == ["a", "b"]
