import itertools
from concurrent.futures import Executor

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from scipy import special

import causalzoo as cz

TRIANGLE = [("L", "A"), ("L", "Y"), ("A", "Y")]
ROBUST = "doubly robust"


def compared(edges, data, *question, formulas=None, **options):
    layout = {key: options.pop(key) for key in ("id", "time", "absorbing") if key in options}
    model = cz.from_edges(edges, data, formulas=formulas, **layout)
    return cz.compare_estimators(model, data, *question, seed=0, draws=200, progress=False, **options)


def covers(found, name, truth):
    return found.table.lower[name] < truth < found.table.upper[name]


def curved(rows=3000, seed=1):
    """A has no effect."""
    random = np.random.default_rng(seed)
    cause = random.normal(size=rows)
    treated = 1 * (random.random(rows) < special.expit(0.6 * cause**2 - 1))
    return pd.DataFrame({"L": cause, "A": treated, "Y": cause**2 + random.normal(size=rows)})


def test_curved_confounding_is_learned_and_a_wrong_formula_is_called_out():
    learned = compared(TRIANGLE, curved(), "Y", {"A": 1}, {"A": 0})
    assert all(covers(learned, name, 0) for name in ("baseline-adjusted", "g-formula", ROBUST))
    assert not learned.disagree and "disagree" not in repr(learned)
    straight = compared(TRIANGLE, curved(), "Y", {"A": 1}, {"A": 0}, formulas={"A": "L", "Y": "A + L"})
    assert straight.table.estimate[["IPW", "g-formula"]].min() > 0.6 and covers(straight, ROBUST, 0)
    assert straight.disagree and "disagree beyond chance" in straight.notes[0]


def strata(rows=6000):
    random = np.random.default_rng(0)
    cause = random.integers(2, size=rows)
    treated = 1 * (random.random(rows) < 0.2 + 0.5 * cause)
    outcome = 1 * (random.random(rows) < 0.1 + 0.3 * cause + treated * (0.1 + 0.3 * cause))
    return pd.DataFrame({"L": cause, "A": treated, "Y": outcome}, index=np.arange(rows)[::-1])


def test_weights_propensities_and_balance_match_their_formulas():
    data = strata()
    found = compared(TRIANGLE, data, "Y", {"A": 1}, {"A": 0})
    chance = data.groupby("L").A.transform("mean")
    assert list(found.propensity) == pytest.approx(list(chance), abs=1e-3)
    assert list(found.weights) == pytest.approx(list(data.A / chance + (1 - data.A) / (1 - chance)), abs=0.01)
    assert found.weights.index.equals(data.index)
    groups = data.groupby("A").L
    gap = (groups.mean()[1] - groups.mean()[0]) / np.sqrt(groups.var(ddof=0).mean())
    assert list(found.balance.loc["L = 1"]) == pytest.approx([*groups.mean()[::-1], gap, 0], abs=1e-3)
    assert len(found.plot_overlap().patches) == 2 and len(found.plot_balance().get_yticklabels()) == 1
    pyplot.close("all")


@pytest.mark.parametrize("on_treated", [False, True])
def test_in_full_strata_it_is_standardisation_on_every_scale(on_treated):
    data = strata()
    shares = (data[data.A == 1] if on_treated else data).L.value_counts(normalize=True)
    untreated, treated = data.groupby(["A", "L"]).Y.mean().unstack() @ shares
    for scale, value in (("difference", treated - untreated), ("ratio", treated / untreated)):
        table = compared(TRIANGLE, data, "Y", {"A": 1}, {"A": 0}, scale=scale, on_treated=on_treated).table
        assert list(table.estimate[1:]) == pytest.approx([value] * 5, rel=0.006)
        widths = table.upper - table.lower
        assert widths[ROBUST] == pytest.approx(widths["baseline-adjusted"], rel=0.02)


def test_copies_of_a_case_in_one_cluster_add_nothing():
    data = strata(1500).assign(family=np.arange(1500))
    once = compared(TRIANGLE, data, "Y", {"A": 1}, {"A": 0}).table
    copied = compared(TRIANGLE, pd.concat([data] * 4), "Y", {"A": 1}, {"A": 0}, cluster="family").table
    assert list(copied.upper - copied.lower) == pytest.approx(list(once.upper - once.lower), rel=0.15)


def follow_up(rows, policy=None, rivals=True, seed=0):
    """Treatment lowers L, which drives treatment, both events and dropout. Returns visits and Y's risk."""
    random, parts, events = np.random.default_rng(seed), [], 0
    people = pd.DataFrame({"id": np.arange(rows), "L": 0.0, "A": 0})
    for t in range(3):
        count = len(people)
        level = 0.5 * people.L - 0.7 * people.A + random.normal(size=count)
        treated = 1 * (policy(level) if policy else random.random(count) < special.expit(level))
        rival = (random.random(count) < special.expit(level - 3)) & rivals
        dead = ~rival & (random.random(count) < special.expit(level - 1.5 - treated))
        people = people.assign(t=t, L=level, A=treated, D=1 * rival, Y=np.where(rival, np.nan, dead))
        parts.append(people)
        leaves = (random.random(count) < special.expit(level - 2)) & (policy is None)
        people, events = people[~(rival | dead | leaves)], events + dead.sum()
    return pd.concat(parts), events / rows


@pytest.mark.parametrize("removed", [False, True], ids=["total risk", "competing event removed"])
def test_a_dynamic_policy_with_dependent_censoring_and_a_competing_event(removed):
    visits, _ = follow_up(12_000)
    truth = follow_up(400_000, lambda level: level > 0, rivals=not removed)[1]
    edges = [*TRIANGLE, ("L[t-1]", "L"), ("A[t-1]", "L"), ("L", "D")]
    do = cz.every_slice("A_{t}", cz.Policy(["L_{t}"], lambda level: 1 * (level > 0)), 3)
    do |= cz.every_slice("D_{t}", 0, 3) if removed else {}
    found = compared(edges, visits, "Y_2", do, id="id", time="t", absorbing={"D": 1, "Y": 1})
    assert list(found.table.estimate[["IPW", ROBUST]]) == pytest.approx([truth] * 2, abs=0.018)
    assert found.table.upper[ROBUST] - found.table.lower[ROBUST] < 0.045
    assert found.balance.before.min() > 0.5 and found.balance.after.abs().max() < 0.15


def test_a_dose_has_no_weights_and_says_why():
    data = curved(300).assign(A=np.random.default_rng(0).normal(size=300))
    found = compared(TRIANGLE, data, "Y", {"A": 1.0}, {"A": 0.0})
    assert np.isnan(found.table.estimate[ROBUST])
    with pytest.raises(cz.QueryError, match="A is a number"):
        _ = found.balance


NUMBERS, GROUPS = (
    ["age", "smokeintensity", "smokeyrs", "wt71"],
    ["sex", "race", "education", "exercise", "active"],
)
TERMS = " + ".join([*(f"{x} + I({x}**2)" for x in NUMBERS), *map("C({})".format, GROUPS)])


def nhefs_edges(outcome):
    return [("qsmk", outcome), *itertools.product(NUMBERS + GROUPS, ["qsmk", outcome])]


def test_nhefs_gives_the_books_weights_and_about_its_effect():
    data = pytest.importorskip("causaldata").nhefs.load_pandas().data.dropna(subset="wt82_71")
    found = compared(
        nhefs_edges("wt82_71"), data, "wt82_71", {"qsmk": 1}, {"qsmk": 0}, formulas={"qsmk": TERMS}
    )
    assert [found.weights.min(), found.weights.max()] == pytest.approx([1.05, 16.7], rel=0.01)
    assert list(found.table.estimate[["g-formula", ROBUST]]) == pytest.approx([3.5, 3.5], abs=0.3)
    assert (
        found.balance.before["age"] == pytest.approx(0.28, abs=0.01) and found.balance.after.abs().max() < 0.1
    )


def test_a_policy_left_to_chance_with_a_numeric_confounder():
    data = curved()
    data["Y"] += data.A * (1 + data.L**2)
    found = compared(TRIANGLE, data, "Y", {"A": {1: 0.25, 0: 0.75}}, {"A": 0})
    assert list(found.table.estimate[["baseline-adjusted", "g-formula"]]) == pytest.approx(
        [0.5] * 2, abs=0.04
    )
    assert covers(found, ROBUST, 0.5)


def test_nhefs_gives_the_books_risk_ratio_of_death():
    data = pytest.importorskip("causaldata").nhefs.load_pandas().data
    model = cz.from_edges(nhefs_edges("death"), data, formulas={"qsmk": TERMS, "death": f"qsmk + {TERMS}"})
    effect = cz.average_effect(cz.fit(model, data, seed=0, draws=200), "qsmk", "death", scale="ratio", seed=0)
    assert effect.value == pytest.approx(0.955, abs=0.002) and effect.interval().lower < 0.85
    found = cz.sensitivity(effect)
    assert found.e_value == pytest.approx(1.27, abs=0.01) and found.limit_e_value == 1


def test_a_survival_table_gives_aalen_and_johansens_risk_or_with_an_event_removed_kaplan_and_meiers():
    counts = {(1, 1): 100, (1, 2): 150, (1, 0): 50, (2, 1): 140, (2, 2): 70, (2, 0): 490}
    data = pd.DataFrame([key for key, count in counts.items() for _ in range(count)], columns=["t", "S"])
    data = pd.concat([data.assign(A=0), data.assign(A=1)], ignore_index=True)
    layout = {"time": "t", "absorbing": {"S": [1, 2]}}
    removed = cz.every_slice("S_{t}", cz.without(2), 2)
    for do, event, risk in (
        ({}, 1, 0.1 + 0.75 * 0.2),
        (removed, 1, 1 - 0.9 * 0.8),
        ({}, None, 1 - 0.75 * 0.7),
    ):
        table = compared([("A", "S")], data, "S_1", {"A": 1} | do, event=event, **layout).table
        assert list(table.estimate[["IPW", ROBUST]]) == pytest.approx([risk] * 2, abs=0.004)
    with pytest.raises(cz.QueryError, match="same events"):
        compared([("A", "S")], data, "S_1", {"A": 1} | removed, {"A": 0}, **layout)


def test_folds_on_an_executor_give_the_results_of_one_process(executor):
    random = np.random.default_rng(0)
    data = pd.DataFrame({"id": np.arange(900) // 3, "t": np.arange(900) % 3, "L": random.normal(size=900)})
    data["A"] = 1 * (random.random(900) < special.expit(data.L))
    data["Y"] = data.L - data.A + random.normal(size=900)
    data = data[(data.id % 5 > 0) | (data.t < 2)]
    question = "Y_2", cz.every_slice("A_{t}", cz.Policy("L_{t}", lambda level: level > 0), 3), {}
    pieces = []

    class Counting(Executor):
        def submit(self, *call):
            pieces.append(call[1].__name__)
            return executor.submit(*call)

    here, there = (
        compared([*TRIANGLE, ("A[t-1]", "L")], data, *question, id="id", time="t", executor=own).table
        for own in (None, Counting())
    )
    assert here.equals(there) and here.estimate.notna().all()
    assert pieces.count("_fold") == 5 and pieces.count("_held_out") >= 10
