"""Failure attribution against closed forms and plain correlations."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy import stats

import causalzoo as cz
from causalzoo.queries.attribution import correlation, repairs, runs

FAILED = {"Works": 0}


def series():
    """Works only if both parts do. An alarm follows a failure and causes nothing."""
    pump, valve = cz.bernoulli("Pump", 0.6), cz.bernoulli("Valve", 0.9)
    works = cz.bernoulli("Works", 0.8 * pump * valve)
    cz.bernoulli("Alarm", 1 - works)


def linear():
    heat, load = cz.normal("Heat", 0, 1), cz.normal("Load", 0, 1)
    cz.normal("Score", 0.5 * heat + 0.2 * load, 1)


@pytest.fixture(scope="module")
def model():
    return cz.load(series)


def test_chances_and_correlations_match_closed_forms(model):
    causes = cz.attribute(model, FAILED)
    works = 0.8 * 0.6 * 0.9
    assert causes.ranking == ["Pump", "Valve"] and causes.repairs == {"Pump": 1, "Valve": 1}
    assert causes.table.chance.tolist() == pytest.approx(np.array([0.4 * 0.9, 0.6 * 0.1]) * 0.8 / (1 - works))
    assert causes.correlations["Pump"] == pytest.approx(works * 0.4 / np.sqrt(0.24 * works * (1 - works)))
    assert causes.method == "exact" and causes.answers["Pump"].probs[1] == causes.table.chance["Pump"]


def test_one_run_and_a_symptom(model):
    causes = cz.attribute(model, FAILED, {"Pump": 1, "Valve": 0, "Works": 0}, candidates=["Alarm", "Valve"])
    assert causes.table.chance.to_dict() == pytest.approx({"Valve": 0.8, "Alarm": 0})
    assert causes.correlation_ranking[0] == "Alarm" and "none helps" in str(causes)


def test_a_log_is_averaged_over_its_failures(model, tmp_path):
    log = cz.simulate(model, 500, seed=0).assign(Note="x")
    failed = log[log.Works == 0]
    log.to_csv(tmp_path / "runs.csv", index=False)
    for given in (log, tmp_path / "runs.csv"):
        causes = cz.attribute(model, FAILED, given)
        assert causes.table.chance["Pump"] == pytest.approx(0.8 * ((failed.Pump == 0) & failed.Valve).mean())
        assert causes.correlations["Valve"] == pytest.approx(abs(log.Valve.corr(log.Works)))
    assert cz.attribute(model, FAILED, log).runs.index.equals(failed.index)
    for only in (failed, failed.drop(columns="Works")):
        alone = cz.attribute(model, FAILED, only)
        assert alone.table.chance.tolist() == pytest.approx(causes.table.chance.tolist())
        assert alone.correlations_from == "model"


def test_a_blank_outcome_counts_by_its_chance_and_an_impossible_row_is_reported(model):
    log = pd.DataFrame({"Pump": [0, 1, 1, 0], "Valve": 1, "Works": [0, None, 1, 0], "Alarm": [1, None, 0, 0]})
    causes = cz.attribute(model, FAILED, log)
    assert causes.table.chance["Pump"] == pytest.approx(0.8 / (1 + 0.2))
    assert np.isnan(causes.correlations["Valve"]) and "1 impossible" in str(causes)


def test_states_correlate_by_cramers_v():
    beach = cz.load("beach")
    log = cz.simulate(beach, 1000, seed=0)
    causes = cz.attribute(beach, {"BeachGoers": ["Few", "Some"]}, log)
    counts = pd.crosstab(log.Season, log.BeachGoers == "Many")
    assert causes.correlations["Season"] == pytest.approx(stats.contingency.association(counts))
    assert causes.repairs["Season"] == "Summer"


def test_named_repairs_and_several_conditions(model):
    half = cz.Policy(["Valve"], lambda valve: {1: 0.5, 0: 0.5})
    causes = cz.attribute(model, {"Works": 0, "Alarm": 1}, {"Pump": 0, "Valve": 1}, repairs={"Pump": half})
    assert causes.table.chance["Pump"] == pytest.approx(0.4) and "by policy" in str(causes)


def test_numbers_and_a_range():
    model, low = cz.load(linear), {"Score": (None, -0.5)}
    run = {"Heat": -1.0, "Load": 0.0, "Score": -1.2}
    causes = cz.attribute(model, low, run)
    assert causes.table.chance.tolist() == [1, 0] and causes.method == "exact"
    assert cz.attribute(model, low, run, repairs={"Load": (0, 10)}).repairs["Load"] == 4
    # The noise lies below 0, and the repair lifts the score by 1.
    causes = cz.attribute(model, low, {"Heat": -1.0, "Load": 0.0}, repairs={"Heat": 1}, seed=0)
    assert causes.table.chance["Heat"] == pytest.approx(1 - 2 * stats.norm.cdf(-1), abs=0.01)
    assert causes.repairs["Load"] == pytest.approx(stats.norm.ppf(0.99), abs=0.1)
    cut = -0.5 / np.sqrt(1.29)
    spread = np.sqrt(1.29 * stats.norm.cdf(cut) * stats.norm.sf(cut))
    assert causes.correlations["Heat"] == pytest.approx(0.5 * stats.norm.pdf(cut) / spread, abs=0.015)
    log = cz.simulate(model, 300, seed=0)
    causes, failed = cz.attribute(model, low, log, repairs={"Heat": 1}), log[log.Score <= -0.5]
    assert causes.table.chance["Heat"] == pytest.approx(
        (failed.Score + 0.5 * (1 - failed.Heat) > -0.5).mean()
    )
    assert causes.correlations["Load"] == pytest.approx(abs(log.Load.corr(log.Score <= -0.5)))


def test_a_constant_number_asks_for_a_named_repair():
    def stuck():
        cz.bernoulli("Works", cz.deterministic("Gain", 0.2))

    assert "No other value is known for Gain" in str(cz.attribute(stuck, FAILED))
    assert cz.attribute(stuck, FAILED, repairs={"Gain": 0.6}).table.chance.item() == pytest.approx(0.5)


def test_the_same_call_audits_a_sepsis_patient():
    sepsis, died = cz.load("sepsis"), {"Mortality_28d": "Deceased"}
    patient = {"FluidGiven_0": "Yes", "PressorGiven_0": "No", "PressorGiven_1": "No", "PressorGiven_2": "Yes"}
    causes = cz.attribute(sepsis, died, patient, candidates="PressorGiven_1")
    plain = cz.counterfactual(
        sepsis, do={"PressorGiven_1": "Yes"}, given=patient | died, method="sample", seed=0
    )
    assert causes.table.chance.item() == pytest.approx(plain.probs["Alive"], abs=4 * plain.stderr)


def test_a_fitted_model_gives_intervals(model):
    log = cz.simulate(model, 2000, seed=0)
    fitted = cz.fit(cz.from_edges([("Pump", "Works"), ("Valve", "Works")], log), log, seed=0)
    truth = 0.4 * 0.9 * 0.8 / (1 - 0.8 * 0.6 * 0.9)
    for given in (None, log):
        lower, upper = cz.attribute(fitted, FAILED, given).interval(0.99).loc["Pump"]
        assert truth - 0.1 < lower < truth < upper < truth + 0.1
    with pytest.raises(cz.CausalZooError, match="fit"):
        cz.attribute(model, FAILED, log).interval()


def test_names_stay_text_in_a_page_and_a_figure():
    def odd():
        cz.bernoulli("Prevented", 0.1 + 0.8 * cz.categorical("<b>$x$", [0.5, 0.5], ["$a^", "b$"]))

    causes = cz.attribute(odd, {"Prevented": 0})
    assert "<b>$x" not in causes._repr_html_()
    ax = causes.plot(Figure().add_subplot())
    ax.figure.draw_without_rendering()
    assert ax.patches[0].get_width() == pytest.approx(0.8)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"failure": "Works"}, "must say what went wrong"),
        ({"failure": {"Work": 0}}, "Did you mean 'Works'"),
        ({"failure": {"Pump": 0}}, "no variable to repair"),
        ({"given": {"Works": 1}}, "did not fail"),
        ({"given": {"Alarm": 0}}, "impossible"),
        ({"given": pd.DataFrame({"Works": [1, 1]})}, "nothing to explain"),
        ({"given": pd.DataFrame({"Works": [0], "Alarm": [0]})}, "Every failed run"),
        ({"candidates": ["Works"]}, "the failure itself"),
        ({"repairs": {"Pump": 3}}, "no state 3"),
        ({"repairs": {"Pump": []}}, "is empty"),
        ({"repairs": ["Pump"]}, "must map names"),
    ],
)
def test_bad_input_is_refused(model, arguments, message):
    with pytest.raises(cz.CausalZooError, match=message):
        cz.attribute(model, **{"failure": FAILED, **arguments})


def relay(stages):
    signal = cz.bernoulli("Stage_0", 0.9)
    for stage in range(1, stages + 1):
        signal = cz.bernoulli(f"Stage_{stage}", 0.9 * signal.double())


def test_a_long_chain_matches_its_closed_form_without_a_question_for_each_stage(monkeypatch):
    monkeypatch.setattr(runs.Run, "prevented", lambda *_: pytest.fail("asked singly"))
    monkeypatch.setattr(correlation, "ask", lambda *_: pytest.fail("asked singly"))
    causes, works = cz.attribute(cz.load(relay, stages=60), {"Stage_60": 0}), 0.9**61
    alive = 0.9 ** np.arange(1, 61)[::-1]
    assert causes.ranking == [f"Stage_{stage}" for stage in reversed(range(60))]
    assert causes.table.chance.tolist() == pytest.approx((1 - alive) * works / alive / (1 - works))
    assert causes.table.correlation.tolist() == pytest.approx(
        np.sqrt(works * (1 - alive) / (alive * (1 - works)))
    )


@pytest.mark.parametrize("seen", [0, 5, None])
def test_one_pass_agrees_with_a_question_for_each_repair(seen, monkeypatch):
    model = cz.load("sepsis", slices=2)
    patient = cz.simulate(model, 50, seed=0).query("Mortality_28d == 'Deceased'").iloc[0][:seen].to_dict()
    together = cz.attribute(model, given=patient)
    assert all(repair.known for repair in together.found.values())
    for module in (repairs, correlation):
        monkeypatch.setattr(module, "MANY", 99)
    singly = cz.attribute(model, given=patient)
    pd.testing.assert_frame_equal(together.table, singly.table, atol=1e-12, rtol=0)
    assert together.coupling == singly.coupling


def test_many_candidates_take_the_method_that_is_asked_for():
    causes = cz.attribute(cz.load(relay, stages=9), {"Stage_9": 0}, method="pyro", samples=2000, seed=0)
    assert {repair.figures.method for repair in causes.found.values()} == {"pyro"}


def test_an_impossible_run_is_refused_in_a_long_chain():
    with pytest.raises(cz.ImpossibleEvidenceError):
        cz.attribute(cz.load(relay, stages=12), {"Stage_12": 0}, {"Stage_2": 0, "Stage_5": 1})


@pytest.mark.parametrize(
    "failure, text, sale",
    [
        (pd.Interval(-np.inf, 0, "left"), "Profit < 0", 0),
        (pd.Interval(0, np.inf, "right"), "Profit > 0", 1),
        (pd.Interval(-1, 1, "left"), "-1 ≤ Profit < 1", 1 / 3),
        (pd.Interval(0, 1, "right"), "0 < Profit ≤ 1", 1),
        ((None, 0), "Profit ≤ 0", 1 / 3),
    ],
)
def test_an_open_bound_is_shown_as_it_was_written(failure, text, sale):
    def shop():
        cz.deterministic("Profit", cz.bernoulli("Sale", 0.5) - cz.bernoulli("Theft", 0.5))

    assert f"prevented {text}?" in str(cz.attribute(shop, {"Profit": failure}))
    answer = cz.observe(shop, "Sale", given={"Profit": failure})
    assert f"given {text}" in str(answer)
    assert answer.probs[1] == pytest.approx(sale)
