import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import causalzoo as cz

LONG = {"id": "id", "time": "t"}


def coins(numbers, stem="X"):
    def model():
        for number in numbers:
            cz.bernoulli(f"{stem}_{number}", 0.5)

    return model


def visits(times):
    """Of 100 cases, 10 show X at the first time, 50 at the second and 90 at the third."""
    rows = [(i, t, int(i < ones)) for t, ones in zip(times, (10, 50, 90), strict=False) for i in range(100)]
    return pd.DataFrame(rows, columns=["id", "t", "X"])


@pytest.mark.parametrize(
    ("numbers", "times", "expected"),
    [
        ((1, 2, 3), (1, 2, 3), (10, 50, 90)),
        ((1, 2, 3), (0, 6, 12), (10, 50, 90)),
        ((0, 6, 12), (6, 12), (None, 10, 50)),
        ((0, 1, 2, 3), (1, 3), (None, 10, None, 50)),
        ((0, 1, 2, 3), (1, 2, 3), (None, 10, 50, 90)),
    ],
)
def test_times_meet_the_models_own_slices(numbers, times, expected):
    model = cz.fit(coins(numbers), visits(times), **LONG)
    assert model.report.cells == 100 * len(times)
    for number, ones in zip(numbers, expected, strict=True):
        assert cz.observe(model, f"X_{number}").mean == pytest.approx(
            0.5 if ones is None else (ones + 0.5) / 101
        )


def test_labelled_times_are_placed_by_their_categories():
    data = visits(["mid", "late"])
    data["t"] = pd.Categorical(data.t, ["early", "mid", "late"], ordered=True)
    assert cz.observe(cz.fit(coins((1, 2, 3)), data, **LONG), "X_2").mean == pytest.approx(10.5 / 101)


def test_times_that_could_be_several_slices_are_refused():
    with pytest.raises(cz.DataError, match="leaves open which slice"):
        cz.fit(coins((0, 1, 2)), visits((0, 12)), **LONG)
    built = cz.from_edges([("X[t-1]", "X")], visits((0, 6, 12)), **LONG)
    with pytest.raises(cz.DataError, match="built for 0, 6, 12"):
        cz.fit(built, visits((6, 18)))


def test_a_filled_cell_is_never_left_unused():
    def model():
        coins((0, 1, 2))()
        coins((0, 1), "A")()

    data = visits((0, 1, 2)).assign(A=1)
    with pytest.raises(cz.DataError, match="Row 200 has a value of 'A' in slice 2"):
        cz.fit(model, data, **LONG)
    data["A"] = np.where(data.t < 2, "1", "NA")
    assert cz.fit(model, data, **LONG).report.cells == 500
    with pytest.raises(cz.DataError, match="different values of X_0"):
        cz.fit(model, data.assign(X_0=1), **LONG)


@pytest.mark.parametrize(("parent", "formula"), [("t", None), ("t", "C(t)"), ("visit", "C(visit)")])
def test_the_time_as_a_parent_gives_the_kaplan_meier_curve(tmp_path, parent, formula):
    """The hazards 0.1, 0.25 and 0.5 have evenly spaced log odds."""
    histories = [(1,)] * 80 + [(0, 1)] * 180 + [(0, 0, 1)] * 270 + [(0, 0, 0)] * 270
    rows = [(i, 6 * t, t, dead) for i, own in enumerate(histories) for t, dead in enumerate(own)]
    data = pd.DataFrame(rows, columns=["id", "t", "visit", "Dead"])
    formulas = formula and {"Dead": formula}
    built = cz.from_edges([(parent, "Dead")], data, formulas=formulas, absorbing={"Dead": 1}, **LONG)
    cz.fit(built, data, seed=0).save(tmp_path / "fit.nc")
    model = cz.load(tmp_path / "fit.nc")
    risks = [cz.observe(model, f"Dead_{t}").probs[1] for t in range(3)]
    assert risks == pytest.approx([0.1, 0.325, 0.6625], abs=1e-3)
    assert set(cz.simulate(model, 20, seed=0)[f"{parent}_2"]) == {data[parent].max()}


def test_nothing_causes_the_time():
    with pytest.raises(cz.ModelError, match="t is the time"):
        cz.from_edges([("X", "t")], visits((0, 1, 2)), **LONG)


def test_a_row_of_empty_cells_is_a_spacer(tmp_path):
    (path := tmp_path / "visits.csv").write_text(visits((0, 1)).to_csv(index=False) + ",,\n,,\n")
    report = cz.fit(cz.from_edges([("X[t-1]", "X")], path, **LONG), path).report
    assert (report.cases, report.cells) == (100, 200)


def test_a_sampled_interval_is_that_of_the_exact_recursion_under_each_draw():
    """Every visit's coin weighs the particles and only the last ones matter, so the first few do not do."""
    random, rows = np.random.default_rng(0), []
    w, coin = random.normal(size=400), np.zeros(400)
    for t in range(20):
        coin = 1 * (random.random(400) < expit(coin + 0.1 * w - 0.5))
        rows.append(pd.DataFrame({"id": range(400), "t": t, "w": w, "coin": coin}))
    data, formulas = pd.concat(rows), {"coin": "coin[t-1] + w"}
    model = cz.from_edges([("coin[t-1]", "coin"), ("w", "coin")], data, formulas=formulas, id="id", time="t")
    fitted = cz.fit(model, data, seed=0, draws=400, progress=False)
    answer = cz.intervene(fitted, "coin_19", {"w": 0.0} | {"coin_0": 0}, method="sample", seed=0)
    terms = list(fitted.coefficients("coin").index)
    draws = fitted.draws["coefficients(coin)"].numpy()
    base, lag, chance = draws[:, 0], draws[:, next(i for i, own in enumerate(terms) if "coin" in own)], 0
    for _ in range(19):
        chance = chance * expit(base + lag) + (1 - chance) * expit(base)
    lower, upper = np.quantile(chance, [0.025, 0.975])
    assert tuple(answer.interval().loc[1]) == pytest.approx((lower, upper), abs=0.15 * (upper - lower))


def test_an_answer_keeps_its_interval_through_a_pickle_and_a_band_stays_within_a_risks_range():
    random = np.random.default_rng(0)
    data = pd.DataFrame({"id": np.arange(1200) // 4, "t": np.arange(1200) % 4, "x": random.normal(size=1200)})
    data["dead"] = 1 * (random.random(1200) < 0.003 + 0.1 * (data.t == 3) * expit(data.x))
    data = data[data.groupby("id").dead.cumsum() == data.dead]
    model = cz.from_edges([("x[t-1]", "x"), ("x", "dead")], data, id="id", time="t", absorbing={"dead": 1})
    fitted = cz.fit(model, data, seed=0, progress=False)
    answer = cz.observe(fitted, "dead_3", seed=0)
    assert pickle.loads(pickle.dumps(answer)).interval().equals(answer.interval())
    table = cz.over_time(fitted, "dead", seed=0).table
    assert (table.lower >= 0).all() and (table.lower < table.estimate).all()
