import numpy as np
import pandas as pd
import pytest
import torch
from scipy import optimize, special, stats

import causalzoo as cz
from causalzoo.inference.regression.terms import Factor, Predictor


def fitted(edges, data, weights=None, **options):
    return cz.fit(cz.from_edges(edges, data, **options), data, weights, seed=0, progress=False)


def reloaded(model, folder):
    model.save(folder / "fit.nc")
    return cz.load(folder / "fit.nc")


@pytest.mark.parametrize(("function", "kind"), [("log", "skewed"), ("sqrt", "flat"), ("sqrt", "zeros")])
def test_a_number_under_a_log_or_a_root_stays_in_its_domain(tmp_path, function, kind):
    random = np.random.default_rng(0)
    sex = random.integers(0, 2, 1500)
    x = random.uniform(0, 10, 1500) if kind == "flat" else random.lognormal(sex / 2, 0.8)
    x *= kind != "zeros" or random.random(1500) > 0.2 + 0.3 * sex
    data = pd.DataFrame({"sex": sex, "x": x, "y": 2 * getattr(np, function)(x) + random.normal(size=1500)})
    model = reloaded(fitted([("sex", "x"), ("x", "y")], data, formulas={"y": f"{function}(x)"}), tmp_path)
    assert cz.observe(model, "y", seed=0).mean == pytest.approx(data.y.mean(), abs=0.06)
    drawn = cz.simulate(model, 20_000, seed=0).x
    assert drawn.min() >= 0 and (drawn == 0).mean() == pytest.approx((x == 0).mean(), abs=0.01)
    assert drawn.mean() == pytest.approx(x.mean(), rel=0.04)
    with pytest.raises(cz.ModelError, match=rf"{function}\(x\), which has no value at -1"):
        cz.intervene(model, "y", do={"x": -1})
    if kind == "zeros":
        other = cz.counterfactual(model, "x", {"sex": 0}, {"sex": 1, "x": 0}, seed=0, samples=4000)
        assert other.mean > 0
        assert cz.observe(model, "sex", {"x": (0, 1e-9)}).probs[1] == pytest.approx(
            sex[x == 0].mean(), abs=0.01
        )
        with_blanks = cz.fit(model, data.assign(x=data.x.mask(data.index < 150)), seed=0)
        assert cz.observe(with_blanks, "y", seed=0).mean == pytest.approx(data.y.mean(), abs=0.06)


def test_a_long_tail_does_not_make_the_prior_tight():
    random = np.random.default_rng(0)
    x = random.lognormal(0, 2.5, 2000)
    y = random.random(2000) < special.expit(x - 2)
    best = optimize.minimize(
        lambda w: np.logaddexp(0, np.where(y, -1, 1) * (w[0] + w[1] * x)).sum(), [0, 0]
    ).x
    model = fitted([("x", "y")], pd.DataFrame({"x": x, "y": y}))
    assert cz.intervene(model, "y", {"x": 3.0}).probs[True] == pytest.approx(
        special.expit(best @ [1, 3]), abs=0.003
    )


@pytest.mark.parametrize("counted", [False, True])
def test_arms_with_different_spreads_get_welchs_interval(tmp_path, counted):
    random = np.random.default_rng(0)
    a = random.random(2000) < 0.1
    data = pd.DataFrame({"a": a, "y": (a + random.normal(size=2000) * np.where(a, 3, 1)).round()})
    table = data.value_counts().reset_index() if counted else data
    model = reloaded(fitted([("a", "y")], table, "count" if counted else None), tmp_path)
    welch = stats.ttest_ind(data.y[a], data.y[~a], equal_var=False).confidence_interval()
    assert tuple(cz.contrast(model, "y", {"a": True}, {"a": False}).interval()) == pytest.approx(
        welch, abs=0.05
    )
    assert cz.simulate(model, 20_000, {"a": True}, seed=0).y.std() == pytest.approx(data.y[a].std(), rel=0.02)


def test_a_formula_with_several_spreads_is_least_squares_with_whites_errors():
    random = np.random.default_rng(0)
    a, x = random.random(3000) < 0.1, random.normal(size=3000)
    y = a + x * (1 + a) + random.normal(size=3000) * np.where(a, 4, 1)
    model = fitted([("a", "y"), ("x", "y")], pd.DataFrame({"a": a, "x": x, "y": y}), formulas={"y": "a + x"})
    design = np.stack([np.ones(3000), a, x], 1)
    inverse = np.linalg.pinv(design)
    best = inverse @ y
    effect = cz.contrast(model, "y", {"a": True, "x": 1.0}, {"a": False, "x": 0.0})
    error = np.linalg.norm((inverse[1] + inverse[2]) * (y - design @ best))
    assert effect.mean == pytest.approx(best[1] + best[2], abs=1e-4)
    assert np.ptp(effect.interval()) == pytest.approx(2 * 1.96 * error, rel=0.1)


def test_an_arm_without_noise_leaves_the_fit_sound():
    a = np.arange(400) % 2
    y = a * np.random.default_rng(0).normal(5, 1, 400)
    model = fitted([("a", "y")], pd.DataFrame({"a": a, "y": y}), families={"y": "real"})
    assert model.converged and cz.intervene(model, "y", {"a": 1}).mean == pytest.approx(
        2 * y.mean(), abs=1e-3
    )


@pytest.mark.parametrize(
    ("column", "order"),
    [
        (
            pd.Categorical(["Low", "High", "Medium"], ["Low", "Medium", "High"], True),
            ["Low", "Medium", "High"],
        ),
        (pd.Categorical([2, 10, 1], [10, 1, 2]), [1, 2, 10]),
        (["2", "10", "1"], ["1", "2", "10"]),
        ([2, 10, 1], [1, 2, 10]),
    ],
)
def test_an_ordinal_variable_takes_its_order_from_categories_or_numbers(column, order):
    data = pd.DataFrame({"a": [0, 1, 1], "y": column})
    assert cz.from_edges([("a", "y")], data, ordinal=["y"]).states("y") == order


def test_words_have_no_order_of_their_own(tmp_path):
    order = ["Low", "Medium", "High"]
    data = pd.DataFrame({"a": [0, 1, 1], "y": order})
    data.to_csv(path := tmp_path / "data.csv", index=False)
    for own in (data, data.astype({"y": "category"}), path):
        with pytest.raises(cz.DataError, match=r"lowest to highest, as in states="):
            cz.from_edges([("a", "y")], own, ordinal=["y"])
        assert cz.from_edges([("a", "y")], own, ordinal=["y"], states={"y": order}).states("y") == order


def test_numbers_as_text_are_read_as_in_a_file(tmp_path):
    data = pd.DataFrame({"a": np.arange(40) % 2, "y": [f"{n / 8}" for n in range(40)]})
    assert cz.from_edges([("a", "y")], data).states("y") is None
    data.loc[5, "y"] = "<0.1"
    data.to_csv(path := tmp_path / "data.csv", index=False)
    for own in (data, data.assign(y=[*range(39), "<0.1"]), path):
        with pytest.raises(cz.DataError, match=r"column 'y': '<0\.1' is not a plain number"):
            cz.from_edges([("a", "y")], own)
    assert len(cz.from_edges([("a", "y")], data, discrete=["y"]).states("y")) == 40


@pytest.mark.parametrize("batch", [(), (5, 1)])
@pytest.mark.parametrize(
    "shapes", [[(1, 7), (), (1, 7)], [(5, 7), (1, 7), (5, 1)], [(1, 7), (3, 1, 1), (5, 7)]]
)
def test_a_predictor_is_the_plain_sum_of_its_terms_with_or_without_a_gradient(batch, shapes):
    random = np.random.default_rng(0)
    x, t, a = (torch.tensor(random.integers(3, size=shape) * 1.0) for shape in shapes)
    line, hinge, one = Factor("x", centre=1, scale=2), Factor("t", centre=1, low=1), Factor("a", "is", 1)
    predictor = Predictor(("x", "t", "a"), ((), (line,), (hinge,), (one, hinge), (line, hinge), (one, line)))
    b = torch.tensor(random.normal(size=(*batch, 6)))
    u, h, i = (x - 1) / 2, (t - 1).relu(), a == 1
    expected = sum(own * term for own, term in zip(b.unbind(-1), (1, u, h, i * h, u * h, i * u), strict=True))
    for tracked in (False, True):
        with torch.set_grad_enabled(tracked):
            assert torch.allclose(predictor(b, x, t, a), expected)
