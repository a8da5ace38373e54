import pickle

import numpy as np
import pandas as pd
import pytest
import torch
from matplotlib import pyplot
from scipy import special, stats

import causalzoo as cz

RISK = torch.tensor([[0.1, 0.3], [0.4, 0.6]], dtype=torch.float64)


def confounded():
    frail = cz.bernoulli("L", 0.5)
    cz.bernoulli("Y", RISK[frail, cz.bernoulli("A", 0.2 + 0.6 * frail.double())])


def mediated():
    a = cz.bernoulli("A", 0.5)
    cz.bernoulli("Y", RISK[cz.bernoulli("M", 0.2 + 0.5 * a.double()), a])


def odds(chance):
    return chance / (1 - chance)


def fitted_to(edges, data, **options):
    reading = {key: options.pop(key) for key in ("id", "time", "absorbing") if key in options}
    return cz.fit(cz.from_edges(edges, data, **reading), data, seed=0, progress=False, **options)


@pytest.mark.parametrize("method", ["exact", "sample"])
def test_each_scale_on_each_effect(method):
    def check(effect, value):
        assert effect.value == pytest.approx(value, abs=4 * effect.stderr + 1e-12) and effect.stderr < 0.1

    options = {"method": method, "seed": 0}
    for scale, link in {"difference": np.exp, "ratio": float, "odds_ratio": odds}.items():
        compare = (lambda a, b: a - b) if scale == "difference" else (lambda a, b, g=link: g(a) / g(b))
        check(cz.contrast(confounded, "Y", {"A": 1}, {"A": 0}, scale=scale, **options), compare(0.45, 0.25))
        check(cz.contrast(confounded, "Y", {"A": 0}, {}, scale=scale, **options), compare(0.25, 0.35))
        check(cz.average_effect(confounded, "A", "Y", scale=scale, event=0, **options), compare(0.55, 0.75))
        check(cz.effect_on_treated(confounded, "A", "Y", scale=scale, **options), compare(0.54, 0.34))
        check(cz.natural_direct_effect(mediated, "A", "Y", "M", scale=scale, **options), compare(0.36, 0.16))
        check(
            cz.natural_indirect_effect(mediated, "A", "Y", "M", scale=scale, **options), compare(0.31, 0.16)
        )


def test_a_cohort_gets_a_ratio_for_each_row_and_bounds_follow_the_scale():
    rows = cz.average_effect(confounded, "A", "Y", scale="ratio", given=pd.DataFrame({"L": [0, 1]}))
    assert list(rows.value) == pytest.approx([3, 1.5])
    cases = cz.contrast(confounded, "Y", {"A": 0}, {}, {"L": 1, "A": 1, "Y": 1}, scale="ratio")
    assert tuple(cases.bounds()) == pytest.approx((0, 2 / 3), abs=1e-7) and cases.bounds().sharp


def test_a_binary_outcome_prints_one_row_and_a_fit_leads_with_its_interval():
    assert cz.contrast(confounded, "Y", {"A": 1}, {"A": 0}).rows() == [["Y = 1", "0.2000"]]
    fitted = cz.fit(confounded, cz.simulate(confounded, 5000, seed=0), seed=0)
    _, header, row, *notes = repr(cz.contrast(fitted, "Y", {"A": 1}, {"A": 0})).split("\n")
    assert header.strip() == "95% interval" and " to " in row and "Exact." not in notes
    rough, fine = (
        cz.intervene(fitted, "Y", {"A": 1}, method="sample", samples=n, seed=0) for n in (400, 10**6)
    )
    assert "standard error" in repr(rough) and "standard error" not in repr(fine)


@pytest.mark.parametrize("method", ["exact", "sample"])
def test_a_trials_intervals_are_katzs_and_woolfs(method):
    counts = pd.DataFrame({"A": [1, 1, 0, 0], "Y": [1, 0, 1, 0], "n": [300, 700, 200, 800]})
    fitted = fitted_to([("A", "Y")], counts, weights="n", draws=4000)
    errors = {"ratio": 1 / 300 + 1 / 200 - 2 / 1000, "odds_ratio": (1 / counts.n).sum()}
    for (scale, variance), value in zip(errors.items(), (1.5, 12 / 7), strict=True):
        effect = cz.average_effect(fitted, "A", "Y", scale=scale, method=method, seed=0)
        expected = value * np.exp(np.array([-1.96, 1.96]) * variance**0.5)
        assert tuple(effect.interval()) == pytest.approx(expected, rel=0.015 if method == "exact" else 0.04)
    assert effect.plot().get_xlabel().startswith("odds ratio")
    pyplot.close("all")


def test_an_unidentified_ratio_holds_all_of_manskis():
    def model():
        u = cz.bernoulli("L", 0.5)
        cz.bernoulli("Y", RISK[u, cz.bernoulli("A", torch.tensor([0.2, 0.8])[u])])

    counts = pd.DataFrame({"A": [1, 1, 0, 0], "Y": [1, 0, 1, 0], "n": [2700, 2300, 800, 4200]})
    effect = cz.average_effect(cz.fit(model, counts, "n", seed=0), "A", "Y", scale="ratio")
    assert effect.interval().lower < 0.27 / 0.58 and effect.interval().upper > 0.77 / 0.08
    with pytest.raises(cz.QueryError, match="not identified"):
        cz.sensitivity(effect)


def dosed():
    weight = cz.normal("W", 0, 1)
    dose = cz.normal("Dose", 5 + weight, 1)
    cz.normal("Y", 10 * dose - dose**2 + weight * dose, 1)


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda: cz.average_effect(confounded, "A", "Y", scale="log"), "no scale 'log'"),
        (lambda: cz.average_effect(dosed, "Dose", "Y", scale="odds_ratio"), "Odds are those of an event"),
        (
            lambda: cz.average_effect(dosed, "Dose", "Y", treated=11, untreated=1, scale="ratio"),
            "neither below",
        ),
        (lambda: cz.dose_response(dosed, "Dose", "Y", scale="ratio"), "Pass versus="),
        (lambda: cz.dose_response(dosed, "Dose", "Y", []), "list of 1 to 200"),
        (lambda: cz.dose_response(dosed, "Dose", "Y", ["much"]), "much"),
        (lambda: cz.dose_response(dosed, "Dose", "Y", level=95), "level"),
        (lambda: cz.subgroup_effects(confounded, "A", "Y", "L", cuts=[1]), "has states"),
        (lambda: cz.over_time(confounded, "Y"), "no variable with slices"),
        (lambda: cz.over_time(cz.load("sepsis"), "Severity", scale="ratio"), "Pass versus="),
        (lambda: cz.sensitivity(cz.observe(confounded, "Y")), "comparison of two means"),
    ],
)
def test_a_bad_question_is_refused(ask, message):
    with pytest.raises(cz.CausalZooError, match=message):
        ask()


def test_a_dose_response_curve_and_bands_of_a_number():
    curve = cz.dose_response(dosed, "Dose", "Y", values=[1, 2, 5], seed=0)
    assert list(curve.table.estimate) == pytest.approx([9, 16, 25], abs=0.02)
    assert curve.table.lower.isna().all() and list(curve.table.index) == [1, 2, 5]
    ratios = cz.dose_response(dosed, "Dose", "Y", [1, 5], versus=1, scale="ratio", seed=0).table.estimate
    assert list(ratios) == pytest.approx([1, 25 / 9], abs=0.01)
    usual = cz.dose_response(dosed, "Dose", "Y").table.index
    assert [usual[0], usual[-1]] == pytest.approx([5 - 1.96 * 2**0.5, 5 + 1.96 * 2**0.5], abs=0.1)
    halves = cz.subgroup_effects(dosed, "Dose", "Y", "W", cuts=[0], seed=0)
    assert list(halves.table.estimate) == pytest.approx(9 + np.array([-1, 1]) * (2 / np.pi) ** 0.5, abs=0.02)
    assert len(curve.plot().lines) == 1 and len(halves.plot().get_yticklabels()) == 2
    pyplot.close("all")


def test_subgroups_and_their_gap_have_walds_intervals():
    data = cz.simulate(confounded, 8000, seed=0)
    fitted = cz.fit(confounded, data, seed=0, draws=4000)
    table, cells = cz.subgroup_effects(fitted, "A", "Y", "L").table, data.groupby(["A", "L"]).Y
    effects, variances = cells.mean()[1] - cells.mean()[0], (cells.var() / cells.size()).groupby("L").sum()
    assert list(table.lower) == pytest.approx(list(effects - 1.96 * variances**0.5), abs=0.003)
    gap = effects[1] - effects[0] + np.array([-1.96, 0, 1.96]) * variances.sum() ** 0.5
    assert list(table.loc[1, ["gap lower", "gap", "gap upper"]]) == pytest.approx(gap, abs=0.004)


def hazards(slices=4):
    frailty, dead = cz.normal("L", 0, 1), torch.tensor(0)
    for t in range(slices):
        treated = cz.bernoulli(f"A_{t}", torch.sigmoid(frailty))
        dead = cz.bernoulli(f"Y_{t}", torch.where(dead == 1, 1.0, torch.sigmoid(frailty - 1 - treated)))


def true_risks(treated):
    frailty = stats.norm.ppf((np.arange(4000) + 0.5) / 4000)[:, None]
    return 1 - ((1 - special.expit(frailty - 1 - treated)) ** np.arange(1, 5)).mean(0)


def test_sampled_curves_match_quadrature_and_exact_ones_each_slices_answer():
    always, never = (cz.every_slice("A_{t}", value, 4) for value in (1, 0))
    for scale, truth in (
        ("difference", true_risks(1) - true_risks(0)),
        ("ratio", true_risks(1) / true_risks(0)),
    ):
        curve = cz.over_time(hazards, "Y", always, never, scale=scale, method="sample", seed=0)
        assert ((curve.table.estimate - truth).abs() < 4 * curve.stderr).all() and curve.stderr.max() < 0.02
    curve = pickle.loads(pickle.dumps(curve))  # as a worker process returns it
    assert list(list(curve.arms.values())[1].table.estimate) == pytest.approx(true_risks(0), abs=0.008)
    sepsis = cz.load("sepsis")
    early = sepsis.policies["early_pressor"]
    each = [cz.intervene(sepsis, f"Severity_{t}", early).probs["Severe"] for t in range(3)]
    assert list(cz.over_time(sepsis, "Severity", early, event="Severe").table.estimate) == pytest.approx(each)


def visits(rows=3000):
    random, present, parts = np.random.default_rng(0), np.arange(rows), []
    treated = random.integers(2, size=rows)
    for month in range(0, 12, 3):
        dead = 1 * (random.random(len(present)) < 0.2 - 0.1 * treated[present])
        parts.append(pd.DataFrame({"id": present, "month": month, "A": treated[present], "Y": dead}))
        present = present[(dead == 0) & (random.random(len(present)) > 0.1)]
    return pd.concat(parts, ignore_index=True)


@pytest.mark.parametrize("method", ["exact", "sample"])
def test_a_fitted_curve_has_each_slices_interval_and_kaplan_and_meiers_beside_it(method):
    data = visits()
    fitted = fitted_to([("A", "Y")], data, id="id", time="month", absorbing={"Y": 1})
    curve = cz.over_time(fitted, "Y", {"A": 1}, {"A": 0}, scale="ratio", data=data, method=method, seed=0)
    table = curve.table
    for t in (0, 3):
        alone = cz.average_effect(fitted, "A", f"Y_{t}", scale="ratio")
        assert list(table.loc[t][:3]) == pytest.approx([alone.value, *alone.interval()], abs=0.02)
    assert list(table.observed) == pytest.approx(list(1 - (1 - data.groupby("month").Y.mean()).cumprod()))
    assert list(table.natural) == pytest.approx(list(table.observed), abs=0.015)
    assert list(table.time) == [0, 3, 6, 9] and "Aalen-Johansen" in repr(curve)
    assert len(curve.plot(arms=True).get_legend().get_texts()) == 4
    pyplot.close("all")
