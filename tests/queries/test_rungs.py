import numpy as np
import pandas as pd
import pytest
import torch

import causalzoo as cz
from causalzoo.inference import solving
from causalzoo.inference.exact import ragged

TREAT = torch.tensor([[0.24, 0.76], [0.77, 0.23]], dtype=torch.float64)
CURE = torch.tensor([[0.93, 0.87], [0.73, 0.69]], dtype=torch.float64)


def kidney():
    size = cz.categorical("Size", [0.51, 0.49], states=["Small", "Large"])
    treatment = cz.categorical("Treatment", TREAT[size], states=["Open", "Needle"])
    cz.bernoulli("Cured", CURE[size, treatment])


@pytest.fixture(scope="module")
def model():
    return cz.load(kidney)


def test_compare_shows_the_gap_and_its_path(model):
    found = cz.compare(model, "Cured", {"Treatment": "Open"}, factual={"Treatment": "Needle", "Cured": 0})
    seen = (0.51 * 0.24 * 0.93 + 0.49 * 0.77 * 0.73) / (0.51 * 0.24 + 0.49 * 0.77)
    done = 0.51 * 0.93 + 0.49 * 0.73
    imagined = (0.51 * 0.76 * 0.06 + 0.49 * 0.23 * 0.04) / (0.51 * 0.76 * 0.13 + 0.49 * 0.23 * 0.31)
    assert [one.probs[1] for one in (found.seeing, found.doing, found.imagining)] == pytest.approx(
        [seen, done, imagined]
    )
    assert found.gap[1] == pytest.approx(seen - done)
    assert [str(path) for path in found.backdoors] == ["Treatment ← Size → Cured"]


def test_a_policy_is_seen_where_the_records_agree_with_it(model):
    by_size = cz.Policy(["Size"], lambda size: "Open" if size == "Large" else "Needle")
    found = cz.compare(model, "Cured", {"Treatment": by_size})
    assert found.doing.mean == pytest.approx(0.51 * 0.87 + 0.49 * 0.73)
    assert found.seeing.mean == pytest.approx(np.average([0.87, 0.73], weights=[0.51 * 0.76, 0.49 * 0.77]))


def test_a_cohort_keeps_its_index_and_reports_other_columns(model):
    cohort = pd.DataFrame({"id": [7, 8, 9], "Size": ["Small", None, "Large"]}, index=["a", "a", "c"])
    answer = cz.intervene(model, "Cured", {"Treatment": "Open"}, cohort)
    assert answer.probs[1].tolist() == pytest.approx([0.93, 0.832, 0.73])
    assert answer.probs.index.tolist() == ["a", "a", "c"] and answer.ignored == ["id"]
    assert cz.observe(model, "Cured", cohort[:0]).probs.shape == (0, 2)


def test_simulate_follows_the_model_and_its_seed(model):
    rows = cz.simulate(model, 100_000, {"Treatment": "Open"}, seed=1)
    assert set(rows["Treatment"]) == {"Open"} and rows["Cured"].mean() == pytest.approx(0.832, abs=0.005)
    assert rows.equals(cz.simulate(model, 100_000, {"Treatment": "Open"}, seed=1))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"target": "Cure"}, "Did you mean 'Cured'"),
        ({"given": {"size": "Small"}}, "Did you mean 'Size'"),
        ({"do": {"Treatment": "Opne"}}, "Did you mean 'Open'"),
        ({"do": {"Treatment": 0}}, "no state 0"),
        ({"do": {"Treatment": None}}, "None"),
        ({"do": {"Treatment": cz.Policy(["Cured"], lambda cured: "Open")}}, "its own effects"),
        ({"do": {"Treatment": cz.Policy([], lambda: {"Open": 0.4})}}, "sum to 1"),
        ({"given": pd.DataFrame({"Size": ["Small", "Huge"]})}, "Huge"),
        ({"method": "exakt"}, "Did you mean 'exact'"),
        ({"metod": "exact"}, "Did you mean 'method'"),
        ({"samples": 0}, "samples"),
    ],
)
def test_bad_input_names_its_cause(model, arguments, message):
    with pytest.raises(cz.CausalZooError, match=message):
        cz.intervene(model, **{"target": "Size", **arguments})


def test_a_contraction_too_large_is_refused_and_then_sampled():
    def lattice():
        row = [torch.tensor(0)] * 31
        for i in range(30):
            for j in range(1, 31):
                row[j] = cz.bernoulli(f"X_{i}_{j}", 0.3 + 0.2 * row[j] + 0.2 * row[j - 1])

    model = cz.load(lattice)
    with pytest.raises(cz.TooLargeError, match="memory"):
        cz.observe(model, "X_29_30", method="exact")
    answer = cz.observe(model, "X_29_30", seed=0)
    assert answer.method == "sample" and answer.probs[1] == pytest.approx(0.5, abs=4 * answer.stderr)


@pytest.fixture(scope="module")
def patients():
    rows = cz.simulate(cz.load("sepsis"), 3000, seed=0).filter(regex="^(?!.*Doses)")
    return rows.mask(np.random.default_rng(0).random(rows.shape) < 0.2)


def audit(cohort, **options):
    return cz.counterfactual(cz.load("sepsis"), given=cohort, do={"PressorGiven_1": "Yes"}, **options).probs


def test_a_cohort_with_blanks_equals_its_rows_one_by_one(patients, monkeypatch):
    found, model = audit(patients), cz.load("sepsis")
    for row in range(15):
        one = cz.counterfactual(model, given=patients.iloc[row], do={"PressorGiven_1": "Yes"})
        np.testing.assert_allclose(found.iloc[row], one.probs, atol=1e-12)
    monkeypatch.setattr(ragged, "MOST_CELLS", 2**17)
    np.testing.assert_allclose(audit(patients), found, atol=1e-12)


def test_an_executor_gives_the_results_of_one_process(patients, executor, monkeypatch):
    monkeypatch.setattr(solving, "_ONE_PIECE", 1e7)
    assert audit(patients, executor=executor).equals(audit(patients))
    sampled = {"method": "sample", "seed": 3}
    assert audit(patients[:30], executor=executor, **sampled).equals(audit(patients[:30], **sampled))
