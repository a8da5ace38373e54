import numpy as np
import pytest
from pgmpy.inference import VariableElimination

import causalzoo as cz
from causalzoo.inference.exact.building import build
from causalzoo.inference.exact.engine import Contraction

PATIENT = {
    "FluidGiven_0": "Yes",
    "PressorGiven_0": "No",
    "PressorGiven_1": "No",
    "PressorGiven_2": "Yes",
    "Mortality_28d": "Deceased",
}


@pytest.fixture(scope="module")
def sepsis():
    return cz.load("sepsis")


def dead(answer):
    return answer.probs["Deceased"]


def test_pressors_look_harmful_and_help(sepsis):
    seen, done = (
        [dead(query(sepsis, **{how: {"PressorGiven_0": state}})) for state in ("Yes", "No")]
        for query, how in ((cz.observe, "given"), (cz.intervene, "do"))
    )
    assert seen[0] > seen[1] + 0.05 and done[0] < dead(cz.observe(sepsis)) - 0.005 < done[1] - 0.01


def test_treating_by_need_is_the_best_named_policy(sepsis):
    mortality = {name: dead(cz.intervene(sepsis, do=do)) for name, do in sepsis.policies.items()}
    assert sorted(mortality, key=mortality.get) == ["early_pressor", "always", "clinician", "never"]
    assert mortality["clinician"] == pytest.approx(dead(cz.observe(sepsis)))


def test_sequential_treatment_agrees_with_pgmpy(sepsis):
    do = sepsis.policies["always"]
    engine = VariableElimination(cz.to_pgmpy(sepsis).do(list(do)))
    expected = engine.query(["Mortality_28d"], {**do, "Severity_1": "Severe"}, show_progress=False).values
    np.testing.assert_allclose(cz.intervene(sepsis, do=do, given={"Severity_1": "Severe"}).probs, expected)


def test_one_patient_differs_from_the_population(sepsis):
    do = {"PressorGiven_1": "Yes"}
    imagined = cz.counterfactual(sepsis, do=do, given=PATIENT)
    sampled = cz.counterfactual(sepsis, do=do, given=PATIENT, method="sample", seed=0)
    assert 0.1 < imagined.probs["Alive"] < cz.intervene(sepsis, do=do).probs["Alive"] - 0.2
    assert dead(imagined) == pytest.approx(dead(sampled), abs=4 * sampled.stderr)


def test_a_long_stay_is_exact_at_a_cost_linear_in_its_length():
    costs = {}
    for slices in (24, 48):
        model = cz.load("sepsis", slices=slices)
        answer = cz.counterfactual(model, do=model.policies["early_pressor"], given=PATIENT)
        assert answer.method == "exact"
        network = build(model, answer.asked.question, [0] * len(PATIENT))
        costs[slices] = Contraction(network, network.factors).cost
    assert costs[48] < 2.3 * costs[24]
    sampled = cz.counterfactual(
        model, do=model.policies["early_pressor"], given=PATIENT, method="sample", seed=0
    )
    assert dead(answer) == pytest.approx(dead(sampled), abs=4 * sampled.stderr)


def test_seeing_sun_tells_the_season_and_making_it_does_not():
    beach = cz.load("beach")
    assert cz.observe(beach, "Season", {"Sunny": "Yes"}).probs["Summer"] == pytest.approx(0.85 / 2.05)
    assert cz.intervene(beach, "Season", {"Sunny": "Yes"}).probs.tolist() == pytest.approx([0.25] * 4)


def test_last_wednesday_by_surgery_and_with_its_real_crowd():
    found = cz.compare(cz.load("beach"), "BeachGoers")
    assert found.doing.probs.tolist() == pytest.approx([0.2, 0.55, 0.25])
    assert found.imagining.probs.tolist() == pytest.approx([0.2 / 0.75, 0.55 / 0.75, 0])
