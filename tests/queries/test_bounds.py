import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import torch
from pytest import approx

import causalzoo as cz
from causalzoo.inference.bounding import engine
from causalzoo.queries.asking import ask
from causalzoo.queries.bounds import bound_arrays
from causalzoo.queries.interventions import world_of
from causalzoo.queries.ranges import ranges_of
from tests.couplings import Network, brute_range, random_network, random_population


def drug(untreated, treated, declare=cz.categorical):
    rows = np.array([[1 - untreated, untreated], [1 - treated, treated]])
    return Network({"X": [], "Y": ["X"]}, {"X": np.array([0.4, 0.6]), "Y": rows}).model(declare)


@pytest.mark.parametrize(("p0", "p1"), [(0.2, 0.7), (0.6, 0.8), (0.7, 0.4), (1e-9, 3e-9), (0.014, 0.016)])
def test_tian_and_pearl_under_exogeneity(p0, p1):
    model = drug(p0, p1)
    low, high = max(0, p1 - p0), min(p1, 1 - p0)
    for effect, among in ((cz.necessity_and_sufficiency, 1), (cz.necessity, p1), (cz.sufficiency, 1 - p0)):
        found = effect(model, "X", "Y").bounds()
        assert found == approx((low / among, high / among), rel=1e-6, abs=1e-15)
        assert found.sharp and "sharp" in repr(found)


def is_sharp(found):
    return found.attrs["sharp"] if isinstance(found, pd.DataFrame) else found.sharp


def test_the_form_by_state():
    found = cz.counterfactual(drug(0.6, 0.8), "Y", do={"X": 0}, given={"X": 1, "Y": 1}).bounds()
    assert list(found.columns) == ["lower", "upper"] and list(found.index) == [0, 1]
    assert found.to_numpy() == approx(np.array([[0.25, 0.5], [0.5, 0.75]]))
    assert is_sharp(found) and "sharp" in repr(found)


def test_a_pair_keeps_its_label_in_another_process():
    lower, upper = found = cz.necessity(drug(0.6, 0.8), "X", "Y").bounds()
    assert (found.lower, found.upper) == (lower, upper)
    assert pickle.loads(pickle.dumps(found)).sharp


def test_rungs_one_and_two_are_points():
    model = cz.load("sepsis")
    for answer in (
        cz.observe(model, given={"PressorGiven_0": "Yes"}),
        cz.intervene(model, do=model.policies["early_pressor"], given={"Severity_2": "Severe"}),
        cz.contrast(model, do={"PressorGiven_0": "Yes"}, versus={"PressorGiven_0": "No"}),
    ):
        found = answer.bounds()
        assert found["lower"].tolist() == found["upper"].tolist() == answer.probs.tolist()


def test_setting_the_real_value_leaves_no_doubt():
    given = {"PressorGiven_0": "No", "Mortality_28d": "Deceased"}
    found = cz.counterfactual(cz.load("sepsis", slices=12), do={"PressorGiven_0": "No"}, given=given).bounds()
    assert found.loc["Deceased"].tolist() == approx([1, 1]) and is_sharp(found)


@pytest.mark.parametrize("real", [[1], [0, 1]])
def test_evidence_in_two_worlds_that_turn_out_to_be_one(real):
    model = drug(0.6, 0.8)
    givens = [(world_of(model, None), {"X": 1, "Y": real}), (world_of(model, {"X": 1}), {"Y": 1})]
    found = cz.Answer(*ask(model, [(world_of(model, {"X": 0}), "Y")], givens, {})).bounds()
    assert found.to_numpy() == approx(np.array([[0.25, 0.5], [0.5, 0.75]]))  # Tian and Pearl's, given X and Y


def test_a_real_value_that_the_evidence_only_implies():
    parents = {"X": [], "Seen": ["X"], "M": ["X"], "Y": ["M", "X"]}
    network = random_network(np.random.default_rng(0), parents, {"X": 2, "Seen": 2, "M": 3, "Y": 3})
    network.tables["Seen"] = np.eye(2)
    found = cz.counterfactual(network.model(), "Y", do={"X": 1}, given={"Seen": 1, "Y": 2}).bounds()
    assert found.to_numpy() == approx(np.array([[0, 0], [0, 0], [1, 1]])) and is_sharp(found)


# Only M's coupling matters: A and B follow from their parents, and Y is never seen.
ONE = {"W": [], "X": ["W"], "A": ["W", "X"], "M": ["A"], "S": ["M", "W"], "Y": ["M", "X"]}


def one_free(seed):
    rng = np.random.default_rng(seed)
    sizes = {"W": 4, "X": 2, "A": 4, "M": 3, "S": 2, "Y": 3}
    return rng, random_network(rng, ONE, sizes, certain={"A"}, zeros=0.1 * (seed % 2))


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("given", [{"S": 1}, {"X": 0, "M": [0, 2]}, {"W": 1, "S": 0, "X": 0}])
def test_sharp_when_the_parents_are_partly_observed(seed, given):
    rng, network = one_free(seed)
    try:
        found = cz.counterfactual(network.model(), "Y", do={"X": 1}, given=given).bounds()
    except cz.ImpossibleEvidenceError:
        assert not (random_population(rng, network).holds(given)).any()
        return
    assert is_sharp(found)
    for state in range(3):
        expected = brute_range(
            rng, network, "M", lambda p, s=state: (p.world({"X": 1})["Y"] == s, p.holds(given))
        )
        assert found.loc[state].tolist() == approx(expected, abs=1e-7)


def test_pairwise_bounds_that_no_coupling_attains_together():
    """Three fair coins cannot all differ in pairs, though each pair can."""

    def rotation():
        w = cz.categorical("W", [1 / 3] * 3)
        x = cz.bernoulli("X", 0.5)
        a = cz.deterministic("A", (w + x) % 3, range(3))
        cz.bernoulli("Y", torch.full((3,), 0.5)[a])

    found = cz.necessity(rotation, "X", "Y").bounds()
    assert found == approx((0, 2 / 3)) and found.sharp


@pytest.mark.parametrize("seed", range(4))
def test_sharp_for_contrasts_joint_targets_and_evidence_across_worlds(seed):
    rng = np.random.default_rng(seed)
    parents = {"W": [], "X": ["W"], "M": ["X"], "Y": ["M", "W"], "Z": ["M", "X"]}
    network = random_network(rng, parents, {"W": 2, "X": 3, "M": 3, "Y": 2, "Z": 2}, certain={"Y"})
    model, given = network.model(cz.ordinal), {"Z": 1}

    def check(found, question):
        assert tuple(found) == approx(brute_range(rng, network, "M", question), abs=1e-7)

    def gain(p):
        return p.world({"X": 1})["M"] - p.world({"X": 2})["M"], p.holds(given)

    found = cz.average_effect(model, "X", "M", treated=1, untreated=2, given=given).bounds()
    assert found.sharp
    check(found, gain)

    def both(p):
        return (p.world({"X": 1})["M"] == 0) & (p.world({"X": 2})["M"] != 0), p.holds(given)

    found = cz.necessity_and_sufficiency(
        model, "X", "M", treated=1, untreated=2, event=0, given=given
    ).bounds()
    assert found.sharp
    check(found, both)

    joint = cz.counterfactual(model, ["M", "W"], do={"X": 1}, given=given).bounds()
    check(joint.loc[2, 1], lambda p: ((p.world({"X": 1})["M"] == 2) * (p.world()["W"] == 1), p.holds(given)))

    # Z reads its own world's M and, through N, that of X = 0, so the evidence depends on the coupling.
    parents = {"X": [], "M": ["X"], "N": ["M"], "Z": ["M", "N"], "Y": ["M"]}
    network = random_network(rng, parents, {"X": 3, "M": 3, "N": 2, "Z": 2, "Y": 2})
    found = cz.intervene(network.model(cz.ordinal), "Y", do={"N": cz.under({"X": 0})}, given=given).bounds()

    def nested(p):
        do = {"N": p.world({"X": 0})["N"]}
        return p.world(do)["Y"], p.holds(given, do)

    assert is_sharp(found)
    check(found.loc[1], nested)


def random_question(rng):
    """A model of five variables, a question as causalzoo takes it, and the same question for a population."""
    names = list("ABCDE")
    parents = {
        n: [p for p in names[max(0, i - 3) : i] if rng.random() < 0.7][-2:] for i, n in enumerate(names)
    }
    sizes = {name: int(rng.integers(2, 4)) for name in names}
    network = random_network(rng, parents, sizes, certain=set(rng.choice(names + [""] * 15, 2)), zeros=0.1)
    seen = [name for name in names if rng.random() < 0.3 or (name == "E" and rng.random() < 0.8)]
    given = {n: [0, 2] if sizes[n] == 3 and rng.random() < 0.3 else int(rng.integers(sizes[n])) for n in seen}
    kind, target = rng.integers(5), str(rng.choice(["D", "E", "E"]))

    def ask(model):
        flip = cz.Policy(["A", "B"], lambda a, b: (a + b + 1) % 2)
        do = [{"A": 1}, {"B": flip}, {"A": 1, "C": cz.under({"A": 0})}][min(kind, 2)]
        if kind == 3:
            return cz.intervene(model, target, do=do, given=given)
        if kind == 4:
            return cz.contrast(model, target, do=do, versus={"B": 0}, given=given)
        return cz.counterfactual(model, target, do=do, given=given)

    def truth(population):
        do = [
            {"A": 1},
            {"B": lambda v: (v["A"] + v["B"] + 1) % 2},
            {"A": 1, "C": population.world({"A": 0})["C"]},
        ]
        own = do[min(kind, 2)]
        evidence = population.holds(given, own if kind == 3 else None)
        if not (population.weights * evidence).sum() > 1e-9:
            return None
        after, other = population.world(own)[target], population.world({"B": 0})[target]
        return [
            population.mean(1 * (after == s) - (kind == 4) * (other == s), evidence)
            for s in range(sizes[target])
        ]

    return network, ask, truth


def check_inside(found, point, slack=1e-8):
    assert (found["lower"].to_numpy() - slack <= point).all() and (
        point <= found["upper"].to_numpy() + slack
    ).all()


@pytest.mark.parametrize("method", ["best", "marginals"])
def test_every_coupling_lies_inside(method, monkeypatch):
    if method == "marginals":
        monkeypatch.setattr(engine, "swept", lambda term: None)
        monkeypatch.setattr(engine, "programmed", lambda terms: None)
    rng, wide = np.random.default_rng(7), 0
    for _ in range(45):
        network, ask, truth = random_question(rng)
        try:
            answers = [ask(network.model(declare)) for declare in (cz.ordinal, cz.categorical)]
        except cz.ImpossibleEvidenceError:
            continue
        found = answers[0].bounds()
        wide += (found["upper"] - found["lower"]).max() > 0.01
        for answer in answers:
            check_inside(found, answer.probs.to_numpy(), 1e-8 + 5 * answer.stderr)
        for _ in range(8):
            if (point := truth(random_population(rng, network))) is not None:
                check_inside(found, point)
    assert wide > 15


def test_a_fully_observed_chain_is_sharp_and_beats_frechet():
    parents = {"X": [], "M": ["X"], "Y": ["M"]}
    tables = {"X": [0.5, 0.5], "M": [[0.8, 0.2], [0.3, 0.7]], "Y": [[0.9, 0.1], [0.4, 0.6]]}
    model = Network(parents, {name: np.array(table) for name, table in tables.items()}).model()
    found = cz.counterfactual(model, "Y", do={"X": 0}, given={"X": 1, "M": 1, "Y": 1}).bounds()
    # M changes with a chance from 5/7 to 1, and Y then with one from 5/6 to 1.
    assert found.loc[0].tolist() == approx([25 / 42, 1]) and is_sharp(found)


@pytest.mark.parametrize("slices", [3, 8])
def test_sepsis_lies_within_frechet(slices):
    model, do, given = cz.load("sepsis", slices=slices), {"PressorGiven_0": "Yes"}, {"PressorGiven_0": "No"}
    answer = cz.counterfactual(
        model, do=do, given={**given, "Mortality_28d": "Deceased"}, method="sample", seed=0, samples=2000
    )
    found = answer.bounds()
    died, would = (cz.counterfactual(model, do=one, given=given).probs["Deceased"] for one in (given, do))
    assert not is_sharp(found) and "outer" in repr(found)
    assert max(0, died + would - 1) / died - 1e-9 <= found.loc["Deceased", "lower"]
    assert found.loc["Deceased", "upper"] <= min(died, would) / died + 1e-9
    check_inside(found, answer.probs.to_numpy(), 4 * answer.stderr)


def test_a_long_record():
    model = cz.load("sepsis", slices=48)
    record = cz.simulate(model, 1, seed=1).iloc[0].filter(regex="Given|Sev|Hemo|Comorb|Mort").to_dict()
    other = {"Yes": "No", "No": "Yes"}[record["PressorGiven_46"]]
    answer = cz.counterfactual(model, do={"PressorGiven_46": other}, given=record)
    found = answer.bounds()
    check_inside(found, answer.probs.to_numpy(), 0)
    assert (found["upper"] - found["lower"]).max() > 0


def test_a_cohort_has_each_rows_bounds():
    model = drug(0.0, 0.8)
    cohort = pd.DataFrame({"X": [1, 1, 0, 1, None], "Y": [1, 0, 1, 1, 1]}, index=list("abcde"))
    found = cz.counterfactual(model, "Y", do={"X": 0}, given=cohort).bounds()
    assert found.loc["c"].isna().all() and list(found["lower"].columns) == [0, 1]
    model = drug(0.6, 0.8)
    with ThreadPoolExecutor(2) as pool:
        found = cz.counterfactual(model, "Y", do={"X": 0}, given=cohort, executor=pool).bounds()
    assert found["lower"][1].tolist() == approx([0.5, 0, 1, 0.5, 2 / 3])
    assert found["upper"][1].tolist() == approx([0.75, 1, 1, 0.75, 5 / 6])
    means = cz.necessity(model, "X", "Y", given=cohort).bounds()
    assert means.loc["a"].tolist() == approx([0.25, 0.5]) and list(means.columns) == ["lower", "upper"]


def costs():
    age = cz.normal("Age", 60, 10)
    x = cz.bernoulli("X", torch.sigmoid((age - 60) / 10))
    y = cz.bernoulli("Y", (0.6 + 0.2 * x.double()) * age.clamp(1, 60) / 60)
    cz.deterministic("Fee", 100.0 * y - 10)
    cz.normal("Bill", 50.0 * y, 5)


def test_numbers_have_a_pair():
    question = {"do": {"X": 0}, "given": {"Age": 60, "X": 1, "Y": 1}}
    assert cz.counterfactual(costs, "Fee", **question).bounds() == approx((40, 65))
    assert cz.counterfactual(costs, "Bill", **question).bounds() == approx((25, 37.5))
    joint = cz.counterfactual(costs, ["Fee", "Bill"], **question).bounds()
    assert joint.loc[["Fee", "Bill"]].to_numpy() == approx(np.array([[40, 65], [25, 37.5]]))


@pytest.mark.parametrize(
    ("target", "given", "culprit"),
    [
        ("Bill", {"Age": 60, "X": 1, "Bill": 48.0}, "noise of Bill"),
        ("Y", {"X": 1, "Y": 1}, "Age is a number"),
    ],
)
def test_continuous_noise_is_refused_by_name(target, given, culprit):
    answer = cz.counterfactual(costs, target, do={"X": 0}, given=given, seed=0)
    with pytest.raises(cz.NotExactError, match=culprit):
        answer.bounds()
    assert not ranges_of(answer)


def test_cheap_bounds_are_the_same_where_they_come():
    answer = cz.compare(cz.load("beach"), "BeachGoers").imagining
    cheap, full = bound_arrays(answer, cheap=True), answer.bounds()
    assert [*cheap.lower[0], *cheap.upper[0]] == approx([*full["lower"], *full["upper"]])
    assert cheap.sharp == is_sharp(full)
    model = cz.load("sepsis")
    cohort = cz.simulate(model, 99, seed=0)
    assert not ranges_of(cz.counterfactual(model, do={"PressorGiven_0": "Yes"}, given=cohort))


def test_many_unlikely_readings_do_not_underflow():
    def readings():
        x = cz.bernoulli("X", 0.5)
        y = cz.bernoulli("Y", 0.6 + 0.2 * x.double())
        for t in range(400):
            cz.bernoulli(f"R{t}", 0.1 + 0 * y.double())
        z = cz.bernoulli("Z", 0.25 + 0.5 * y.double())
        cz.bernoulli("Seen", z.double())

    model, given = cz.load(readings), {"X": 1, "Seen": 1}
    plain = cz.counterfactual(model, "Z", do={"X": 0}, given=given).bounds()
    long = cz.counterfactual(model, "Z", do={"X": 0}, given=given | {f"R{t}": 1 for t in range(400)}).bounds()
    # Y falls for at least 0.2 of all cases, and Z then for at least half of those; P(Z = 1) is 0.65.
    assert long.loc[0, "lower"] == approx(0.1 / 0.65)
    assert long.to_numpy() == approx(plain.to_numpy())


def test_past_the_size_limit_one_mechanism_gets_outer_bounds():
    def shuffled():
        w = cz.categorical("W", [1 / 24] * 24)
        x = cz.bernoulli("X", 0.5)
        a = cz.categorical("A", [1 / 24] * 24)
        b = cz.deterministic("B", torch.where(x == 1, w, a), range(24))
        cz.bernoulli("Y", torch.linspace(0.2, 0.8, 24)[b])

    answer = cz.necessity(shuffled, "X", "Y")
    found, chances = answer.bounds(), np.linspace(0.2, 0.8, 24)
    apart = np.minimum(chances[:, None], 1 - chances) * (1 - np.eye(24))
    assert not found.sharp
    assert found == approx(
        (np.maximum(chances[:, None] - chances, 0).mean() / 0.5, apart.mean() / 0.5), abs=1e-6
    )
