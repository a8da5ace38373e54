"""A diagram's default fit, on data whose truth is known and that a normal, linear fit gets wrong."""

import json
from concurrent.futures import Executor

import h5netcdf
import numpy as np
import pandas as pd
import pytest
from scipy import interpolate, special, stats

import causalzoo as cz
from causalzoo.formats.fits import read_fit

TRIANGLE = [("z", "a"), ("z", "y"), ("a", "y")]
N = 3000


@pytest.fixture
def random():
    return np.random.default_rng(1)


def fitted(edges, data, fitting=None, **options):
    return cz.fit(cz.from_edges(edges, data, **options), data, seed=0, progress=False, **fitting or {})


def coins(random, chances):
    return (random.random(len(chances)) < chances) * 1


def assert_finds(answer, truth, within):
    """The interval covers the truth, and reaches no further from it than `within`."""
    ends = answer.interval()
    lower, upper = ends.loc[1] if isinstance(ends, pd.DataFrame) else ends
    assert truth - within < lower < truth < upper < truth + within


def effect(model, **options):
    return cz.average_effect(model, "a", "y", seed=0, **options)


def curved(random, rows=N):
    z = random.normal(size=rows)
    a = coins(random, special.expit(0.6 * z**2 - 1))
    return pd.DataFrame({"z": z, "a": a, "y": z**2 + a + random.normal(size=rows)})


def test_curved_confounding_is_removed_and_described(random):
    model = fitted(TRIANGLE, curved(random))
    assert_finds(effect(model), 1, 0.2)
    assert "y: a real number" in str(model) and str(model).count("curves or steps in z") == 2


def test_a_learned_propensity_is_a_term_of_the_outcome(random):
    x = pd.DataFrame(random.normal(size=(N, 6))).add_prefix("x")
    chance = special.expit(x @ [1, 1, 1, -1, -1, -1])
    a = coins(random, chance)
    y = a + 4 * chance + 3 * x @ [1, -1, 0, 1, -1, 0] + random.normal(size=N)
    model = fitted([("a", "y"), *((name, child) for name in x for child in "ay")], x.assign(a=a, y=y))
    assert model.coefficients("y").estimate["propensity(a[1])"] == pytest.approx(4, abs=1)
    assert effect(model).value == pytest.approx(1, abs=0.15)


def test_a_skewed_confounder(random):
    z = random.lognormal(size=N)
    data = pd.DataFrame({"z": z, "a": coins(random, z / (1 + z)), "y": np.log(z) + random.normal(size=N)})
    assert_finds(effect(fitted(TRIANGLE, data)), 0, 0.2)


@pytest.mark.parametrize(
    ("values", "truth"), [(10 * np.arange(11) - np.arange(11) ** 2, 7), ([0, 0, 10, -5, 2], 10)]
)
def test_a_dose_or_a_code_gets_its_own_effects(random, values, truth):
    a = random.integers(1, len(values), N)
    data = pd.DataFrame(
        {"a": a, "z": (z := random.normal(size=N)), "y": np.take(values, a) + z + random.normal(size=N)}
    )
    assert_finds(cz.contrast(fitted([("a", "y"), ("z", "y")], data), "y", {"a": 2}, {"a": 1}), truth, 0.3)


def test_firms_coded_as_numbers_are_adjusted_for(random):
    firm, level = random.integers(0, 30, N), random.normal(size=30)
    price = 10 + level[firm] + random.normal(0, 0.5, N)
    sales = 50 - 1.5 * price + 2.6 * level[firm] + random.normal(size=N)
    model = fitted(TRIANGLE, pd.DataFrame({"z": (1001 + firm).astype(str), "a": price, "y": sales}))
    within = np.linalg.lstsq(np.c_[price, np.eye(30)[firm]], sales)[0][0]
    assert cz.contrast(model, "y", {"a": 11}, {"a": 10}).mean == pytest.approx(within, abs=0.02)


def test_many_parents_with_an_interaction(random):
    data = pd.DataFrame(random.normal(size=(1200, 40))).add_prefix("x")
    edges = [("a", "y"), *((name, child) for name in data for child in "ay")]
    a, each = coins(random, special.expit(data.x0 * data.x1)), 1 + (data.x2 > 0)
    model = fitted(edges, data.assign(a=a, y=2 * data.x0 * data.x1 + a * each + random.normal(size=1200)))
    assert_finds(effect(model), each.mean(), 0.4)
    found = cz.contrast(model, "y", {"a": 1}, {"a": 0}, data).mean
    assert np.sqrt(((found - each) ** 2).mean()) < 0.25


def test_a_skewed_mediator(random):
    t = coins(random, np.full(N, 0.5))
    m = random.lognormal(t / 2)
    model = fitted(
        [("t", "m"), ("m", "y")], pd.DataFrame({"t": t, "m": m, "y": coins(random, special.expit(m - 2))})
    )
    truth = stats.lognorm(1).expect(lambda m: special.expit(m - 2))
    assert_finds(cz.intervene(model, "y", {"t": 0}, seed=0), truth, 0.05)
    assert cz.simulate(model, 20_000, seed=0).m.min() > 0


def test_counts_stay_counts(random):
    z, a = coins(random, np.full(N, 0.3)), coins(random, np.full(N, 0.5))
    data = pd.DataFrame({"z": z, "a": a, "y": random.poisson(0.3 + 0.4 * z + a)})
    model, rates = fitted(TRIANGLE[1:], data), data.groupby(["z", "a"]).y.mean().unstack()
    by_poisson = np.diff(stats.poisson.sf(2, rates))[:, 0] @ [1 - z.mean(), z.mean()]
    assert effect(model, event=(3, None)).value == pytest.approx(by_poisson, abs=0.005)
    drawn = cz.simulate(model, 5000, seed=0).y
    assert drawn.min() == 0 and (drawn % 1 == 0).all()


def test_noise_that_multiplies(random):
    x = random.lognormal(size=N)
    model = fitted([("x", "y")], pd.DataFrame({"x": x, "y": 2 * x * random.gamma(4, 0.25, N)}))
    assert_finds(cz.intervene(model, "y", {"x": 5.0}), 10, 1)
    assert cz.counterfactual(model, "y", {"x": 2.0}, {"x": 1.0, "y": 3.0}).mean == pytest.approx(6, rel=0.05)


COLUMNS = {
    "a real number": lambda random, eta: eta + (1 + (eta > 0)) * random.gumbel(size=N),
    "a positive number": lambda random, eta: random.lognormal(eta / 2),
    "a count": lambda random, eta: random.poisson(random.gamma(2, np.exp(eta / 2))),
    "zero or positive": lambda random, eta: random.lognormal(eta / 2) * coins(random, special.expit(eta)),
    "a number from 0 to 1": lambda random, eta: (1.1 * special.expit(random.normal(eta)) - 0.05).clip(0, 1),
    "ordinal": lambda random, eta: np.digitize(random.logistic(eta), [-2, 0, 0.2, 3]) + 1,
}


@pytest.mark.parametrize("family", COLUMNS)
def test_each_family_is_found_and_keeps_a_case_as_it_was(tmp_path, random, family):
    z, a = random.normal(size=N), coins(random, np.full(N, 0.5))
    data = pd.DataFrame({"z": z, "a": a, "y": COLUMNS[family](random, z + a)})
    fitted(TRIANGLE[1:], data, {"draws": 100}).save(tmp_path / "fit.nc")
    model = cz.load(tmp_path / "fit.nc")
    assert f"y: {family}" in str(model)
    drawn = cz.simulate(model, 20_000, seed=0).y
    assert stats.ks_2samp(drawn, data.y).statistic < 0.03
    mean = cz.observe(model, "y")
    assert (mean.mean, mean.sd) == pytest.approx((drawn.mean(), drawn.std()), rel=0.08)
    treated = data[data.a == 1].head(40)
    again = cz.counterfactual(model, "y", {"a": cz.Policy("z", lambda z: 1)}, treated, seed=0, samples=200)
    assert again.mean.to_numpy() == pytest.approx(treated.y.to_numpy(), abs=1e-6)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"families": {"y": "positive"}}, "lie outside it"),
        ({"families": {"y": "gamma"}}, "no family 'gamma'"),
        ({"families": {"y": "real"}, "discrete": ["y"]}, "has states"),
        ({"formulas": {"y": "z + spline(a, 3)"}}, "more distinct values of a"),
    ],
)
def test_a_family_or_a_spline_that_cannot_be_is_refused(random, options, message):
    with pytest.raises(cz.CausalZooError, match=message):
        fitted(TRIANGLE, curved(random, 50), **options)


@pytest.mark.parametrize("written", [None, "%Y-%m-%d", "%d/%m/%Y"])
def test_a_date_is_time(random, written):
    day = random.integers(0, 700, 1500)
    a, dates = (
        coins(random, special.expit((day - 350) / 150)),
        pd.Series(pd.Timestamp("2020-01-01") + pd.to_timedelta(day, "D")),
    )
    data = pd.DataFrame(
        {
            "z": dates.dt.strftime(written) if written else dates,
            "a": a,
            "y": day / 100 + a + random.normal(size=1500),
        }
    )
    model = fitted(TRIANGLE, data)
    assert_finds(effect(model), 1, 0.3)
    assert cz.intervene(model, "y", {"z": "2020-04-10", "a": 0}).mean == pytest.approx(1, abs=0.15)
    assert cz.simulate(model, 5, seed=0).z.isin(dates).all()


def test_dates_whose_order_is_open_are_refused():
    data = pd.DataFrame({"z": [f"0{k % 9 + 1}/0{k // 9 + 1}/2024" for k in range(30)], "y": np.arange(30.0)})
    with pytest.raises(cz.DataError, match="day or the month"):
        fitted([("z", "y")], data)


@pytest.mark.parametrize("long", [False, True])
def test_clusters_and_repeated_visits_get_the_interval_of_their_means(random, long):
    clinic = np.arange(1200) // 10
    y = random.normal(size=120)[clinic] + random.normal(size=1200)
    data = pd.DataFrame({"clinic": clinic, "t": np.arange(1200) % 10, "a": clinic % 2, "y": y})
    options = {"id": "clinic", "time": "t"} if long else {"fitting": {"cluster": "clinic"}}
    found = cz.average_effect(fitted([("a", "y")], data, **options), "a", "y_3" if long else "y").interval()
    means = data.groupby("clinic").y.mean()
    assert tuple(found) == pytest.approx(
        stats.ttest_ind(means[1::2], means[::2]).confidence_interval(), abs=0.05
    )


def test_few_clusters_get_students_interval_about_the_jackknifes_error(random):
    clinic = np.arange(180) // 30
    data = pd.DataFrame(
        {"clinic": clinic, "a": clinic % 2, "y": random.normal(random.normal(size=6)[clinic])}
    )
    model = fitted([("a", "y")], data, {"cluster": "clinic", "draws": 8000})
    arms = data.groupby("clinic").y.mean().to_numpy().reshape(3, 2)
    error = np.linalg.norm(arms - arms.mean(0)) / 2
    assert np.ptp(effect(model).interval()) == pytest.approx(2 * stats.t.ppf(0.975, 5) * error, rel=0.1)


def test_an_executor_learns_the_mechanisms_of_one_process(random, executor):
    data = curved(random, 400).assign(w=random.normal(size=400), m=random.lognormal(size=400))
    data = data.mask((random.random(data.shape) < 0.1) & (data.columns == "w"))
    edges, work = [*TRIANGLE, ("z", "m"), ("m", "y"), ("w", "y")], []

    class Counting(Executor):
        def submit(self, *piece):
            work.append(piece)
            return executor.submit(*piece)

    here, there = (fitted(edges, data, {"draws": 100, "executor": own}) for own in (None, Counting()))
    assert len(work) > 5 and here.draws.keys() == there.draws.keys()
    assert all(np.array_equal(here.draws[name], there.draws[name]) for name in here.draws)


def test_the_units_of_the_outcome_do_not_matter(random):
    data = curved(random, 600)
    plain, tiny = (effect(fitted(TRIANGLE, data.assign(y=data.y * unit))).interval() for unit in (1, 1e-12))
    assert np.multiply(tiny, 1e12) == pytest.approx(plain, abs=0.02)


def test_linear_data_cost_little_beside_least_squares(random):
    x = random.normal(size=(1000, 4))
    a = coins(random, special.expit(x[:, 0] - x[:, 1] / 2))
    data = pd.DataFrame(x).add_prefix("x").assign(a=a, y=a + x.sum(1) + random.normal(size=1000))
    model = fitted([("a", "y"), *((f"x{k}", child) for k in range(4) for child in "ay")], data)
    design = np.c_[a, x, np.ones(1000)]
    assert np.ptp(effect(model).interval()) < 1.25 * 3.92 * np.linalg.inv(design.T @ design)[0, 0] ** 0.5


def test_without_overlap_the_interval_grows_and_says_why(random):
    z = random.normal(size=N)
    data = pd.DataFrame({"z": z, "a": (z > 0) * 1, "y": z + (z > 0) + random.normal(size=N)})
    learned, written = (effect(fitted(TRIANGLE, data, formulas=own)) for own in (None, {"y": "a + z"}))
    assert np.ptp(learned.interval()) > 5 * np.ptp(written.interval())
    assert all("Poor overlap" in str(own) and own.support.unmatched["a"] > 0.8 for own in (learned, written))
    assert "Poor overlap" not in str(effect(fitted(TRIANGLE, curved(random, 500))))


def test_a_case_with_a_term_to_itself_leaves_it_as_uncertain_as_the_noise(random):
    data = pd.DataFrame({"g": ["one"] + ["rest"] * 499, "y": random.normal(size=500)})
    alone = cz.intervene(fitted([("g", "y")], data, formulas={"y": "g"}), "y", {"g": "one"})
    assert np.ptp(alone.interval()) == pytest.approx(3.92, rel=0.15)


def test_blanks_in_every_column(random):
    data = curved(random, 2000)
    hidden = data.mask(random.random(data.shape) < 0.2).assign(y=data.y)
    hidden.loc[(data.y > 2) & (random.random(2000) < 0.4), "z"] = np.nan
    model = fitted(TRIANGLE, hidden)
    assert_finds(effect(model), 1, 0.35)
    assert hidden.z.std() < 0.93 and cz.observe(model, "z").sd == pytest.approx(data.z.std(), abs=0.03)


def test_a_formula_gives_least_squares_in_the_datas_units_and_is_checked(random):
    data = curved(random, 800).assign(z=lambda d: 2000 + 5 * d.z)
    model = fitted(TRIANGLE, data, formulas={"y": "a + z"})
    design = np.c_[np.ones(800), data.a, data.z]
    best, inverse = np.linalg.lstsq(design, data.y)[0], np.linalg.pinv(design)
    table = model.coefficients("y").loc[["Intercept", "a", "z"]]
    assert table.estimate.to_numpy() == pytest.approx(best, rel=1e-4)
    errors = np.linalg.norm(inverse * (data.y - design @ best).to_numpy(), axis=1)
    assert (table.upper - table.lower).to_numpy() == pytest.approx(3.92 * errors, rel=0.1)
    assert "contradict the formula of y" in str(effect(model))
    assert "contradict" not in str(cz.observe(model, "a"))
    assert "contradict" not in str(effect(fitted(TRIANGLE, data, formulas={"y": "a + z + I(z**2)"})))


def test_a_learned_mechanisms_coefficients_give_its_predictions(random):
    z = random.normal(50, 10, 800)
    model = fitted(
        [("z", "y")], pd.DataFrame({"z": z, "y": np.abs(z - 50) / 5 - 3 + random.normal(size=800)})
    )
    names = {"z": 57.0, "Intercept": 1, "I": float, "log": np.log}
    total = sum(eval(term, names) * value for term, value in model.coefficients("y").estimate.items())
    assert total == pytest.approx(cz.intervene(model, "y", {"z": 57.0}).mean, abs=1e-3)


def test_a_natural_spline_is_scipys(random):
    z = random.permutation(np.linspace(0, 100, 1001))
    knots = np.linspace(5, 95, 5)
    curve = interpolate.CubicSpline(knots, [0, 3, -1, 2, 1], bc_type="natural")
    inside = z.clip(5, 95)
    data = pd.DataFrame({"z": z, "y": curve(inside) + curve(inside, 1) * (z - inside)})
    model = fitted([("z", "y")], data, formulas={"y": "spline(z, 4)"}, families={"y": "normal"})
    assert cz.observe(model, "y", data[["z"]]).mean.to_numpy() == pytest.approx(data.y.to_numpy(), abs=1e-4)


def test_roots_keep_a_dependence_of_three_and_survive_a_mistyped_row(random):
    a, b = random.normal(size=(2, N))
    c = np.abs(random.normal(size=N)) * np.sign(a * b)
    data = pd.DataFrame({"a": a, "b": b, "c": c, "y": c + random.normal(size=N)})
    data.loc[0, "a"] = 5000
    assert_finds(
        cz.observe(fitted([(name, "y") for name in "abc"], data), "y", {"a": 1, "b": 1}),
        (2 / np.pi) ** 0.5,
        0.6,
    )


def test_the_answer_is_the_mean_over_the_rows_of_any_table(random):
    z = random.normal(size=N)
    a = coins(random, special.expit(z))
    data = pd.DataFrame({"z": z, "a": a, "y": a * (1 + z) + random.normal(size=N)})
    model, other = fitted(TRIANGLE, data), pd.DataFrame({"z": random.normal(0.5, 0.5, 100)})
    for own, table in ((model, data), (model.over(other, seed=0), other)):
        by_row = cz.contrast(model, "y", {"a": 1}, {"a": 0}, table[["z"]]).mean
        assert effect(own).method == "exact" and effect(own).value == pytest.approx(by_row.mean(), abs=1e-9)
    assert np.ptp(effect(own).interval()) > 3.92 * other.z.std() / 10 and "another table" in str(own)
    with pytest.raises(cz.DataError, match="no filled cell of z"):
        model.over(data[["a"]])


def test_the_best_policy_and_the_blame_leave_the_population_out(random):
    z, a = random.normal(size=N), coins(random, np.full(N, 0.5))
    data = pd.DataFrame({"z": z, "a": a, "y": coins(random, special.expit(2 * a * z))})
    model = fitted(TRIANGLE, data)
    truth = 0.25 + stats.norm.expect(lambda z: special.expit(2 * z), lb=0)
    assert cz.optimize(model, "y", {"a": ["z"]}, seed=0).value == pytest.approx(truth, abs=0.025)
    assert "Population" not in str(cz.attribute(model, {"y": 0}, seed=0, samples=2000))


def test_nhefs_by_default():
    data = pytest.importorskip("causaldata").nhefs.load_pandas().data
    names = ["sex", "race", "age", "education", "smokeintensity", "smokeyrs", "exercise", "active", "wt71"]
    data = data[names].astype(float).assign(a=data.qsmk, y=data.wt82_71)
    edges = [("a", "y"), *((name, child) for name in names for child in "ay")]
    for own in (data, data.assign(education=data.education.map(dict(enumerate("abcde", 1))))):
        assert effect(fitted(edges, own)).value == pytest.approx(3.5, abs=0.3)


def test_a_saved_fit_answers_alike_and_holds_nobodys_values(tmp_path, random):
    data = curved(random, 600).assign(
        income=random.lognormal(10, 1, 600).round(), town=random.choice(list("abc"), 600)
    )
    data.loc[0, ["income", "town", "y"]] = 98_765_432, "hamlet", 77.125
    model = fitted([*TRIANGLE, ("income", "y"), ("town", "y")], data)
    for rows in (True, False):
        model.save(tmp_path / "fit.nc", rows=rows)
        loaded, whole = effect(cz.load(tmp_path / "fit.nc")), effect(model)
        allowed = 1e-9 if rows else np.ptp(whole.interval()) / 6
        assert (loaded.value, *loaded.interval()) == pytest.approx(
            (whole.value, *whole.interval()), abs=allowed
        )
        with h5netcdf.File(tmp_path / "fit.nc") as file:
            held = np.concatenate(
                [
                    own[...].ravel()
                    for group in file.groups.values()
                    for own in group.variables.values()
                    if own.dtype.kind == "f"
                ]
            )
        described = json.dumps(read_fit(tmp_path / "fit.nc")[0])
        assert any(repr(own) in described for own in (*data.z, 98_765_432)) == rows
        assert np.isin([*data.z, 98_765_432], held).any() == rows
    assert abs(cz.intervene(cz.load(tmp_path / "fit.nc"), "y", {"town": "hamlet"}).mean) < 10


def test_the_figure_sets_each_mechanism_beside_the_data(random):
    data = curved(random, 600)
    figure = fitted(TRIANGLE, data).plot(data, "y")
    assert [ax.get_xlabel() for ax in figure.axes] == ["z", "a"]
    seen, made = figure.axes[1].lines[0].get_ydata(), figure.axes[1].lines[-1].get_ydata()
    assert list(seen) == pytest.approx(data.groupby("a").y.mean().tolist()) and made == pytest.approx(
        list(seen), abs=0.01
    )
