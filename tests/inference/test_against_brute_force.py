import itertools

import numpy as np
import pandas as pd
import pytest

import causalzoo as cz
from causalzoo.inference.exact import ordering
from causalzoo.inference.exact.building import build
from causalzoo.inference.exact.engine import Contraction, normalised
from tests.oracle import KINDS, brute_force, random_do, random_evidence, random_toy, twin_worlds


def questions(toy, random):
    """(query, its arguments, the right answer) on each rung."""
    do, given = random_do(toy, random), random_evidence(toy, random)
    targets = random.choice(toy.names, random.integers(1, 3), replace=False).tolist()
    pairs, arguments = twin_worlds(toy, do), {"target": targets, "given": given}
    yield cz.observe, arguments, brute_force(toy, twin_worlds(toy, {}), targets, real=given)
    yield cz.intervene, {**arguments, "do": do}, brute_force(toy, pairs, targets, altered=given)
    yield cz.counterfactual, {**arguments, "do": do}, brute_force(toy, pairs, targets, real=given)


@pytest.mark.parametrize("zeros", [False, True])
@pytest.mark.parametrize("kind", [*KINDS, None])
def test_every_rung_is_exact(kind, zeros):
    random = np.random.default_rng([len(kind or ""), zeros])
    for _ in range(25):
        toy = random_toy(random, kind, zeros)
        model = cz.load(toy)
        for query, arguments, expected in questions(toy, random):
            # The first call contracts directly, the second plans, and the fourth folds ahead.
            for _ in range(4):
                if expected is None:
                    with pytest.raises(cz.ImpossibleEvidenceError):
                        query(model, **arguments)
                else:
                    answer = query(model, **arguments)
                    assert answer.method == "exact"
                    np.testing.assert_allclose(answer.probs, expected, atol=1e-9, rtol=0)


def random_cohort(toy, random, rows=12):
    """Rows with different blanks, some of them impossible, and each row's evidence."""
    givens = [{k: v for k, v in random_evidence(toy, random).items() if np.isscalar(v)} for _ in range(rows)]
    return pd.DataFrame(givens, columns=toy.names, index=np.arange(rows) * 10), givens


@pytest.mark.parametrize("zeros", [False, True])
def test_cohorts_are_exact_on_every_route(zeros, monkeypatch):
    random = np.random.default_rng(zeros)
    for trial in range(20):
        toy = random_toy(random, zeros=zeros)
        do, (cohort, givens) = random_do(toy, random), random_cohort(toy, random)
        pairs, target = twin_worlds(toy, do), toy.names[-1 - trial % 2]
        rows = [brute_force(toy, pairs, [target], real=given) for given in givens]
        expected = np.array([np.full(toy.size(target), np.nan) if row is None else row for row in rows])
        answer = cz.counterfactual(cz.load(toy), target, do, cohort)
        np.testing.assert_allclose(answer.probs, expected, atol=1e-9)
        assert answer.impossible.tolist() == [row is None for row in rows]
        assert answer.probs.index.equals(cohort.index)

        model, question, evidence, _ = answer.asked
        network = build(model, question, [1] * 4)
        codes, shares = network.codes(evidence.values), dict.fromkeys(network.blanks, 0.5)
        codes |= {slot: codes[slot] % network.sizes[slot] for slot in network.masks}
        for ragged, device, in_logs in np.ndindex(2, 2, 2):
            with monkeypatch.context() as patch:
                patch.setattr(ordering, "_PLANNING_COST", -1)
                patch.setattr(ordering, "MOST_ORDERS", 2)
                patch.setattr(ordering, "_RAGGED_DIGIT", -1e9 if ragged else 1e9)
                for limit in ("MOST_FOLDED", "_MOST_RAGGED"):
                    patch.setattr(ordering, limit, [0, 12, 2**18][trial % 3])
                one = Contraction(network, network.factors, 4096, shares, "cpu" if device else None)
            one._programs |= {"down": None} if in_logs else {}
            found = normalised(network, one.run_rows(codes, len(cohort))).probs
            np.testing.assert_allclose(found, expected, atol=1e-9)


def test_sampling_agrees_and_its_error_is_honest():
    random, seeds, scores = np.random.default_rng(5), itertools.count(), []
    for trial in range(140):
        toy = random_toy(random, zeros=trial % 2)
        model = cz.load(toy)
        for query, arguments, expected in questions(toy, random):
            if expected is not None:
                answer = query(model, **arguments, method="sample", samples=4000, seed=next(seeds))
                assert answer.method == "sample"
                assert np.abs(answer.probs - expected).max() <= 4.5 * answer.stderr + 1e-12
                cell = np.abs(expected - 0.5).argmin()
                if 0.05 < expected[cell] < 0.95:
                    scores.append(
                        (answer.probs.iloc[cell] - expected[cell]) / answer.estimate.probs_error[0, cell]
                    )
    assert len(scores) > 150
    assert 0.91 <= np.mean(np.abs(scores) < 2) <= 0.99


def test_a_sampled_cohort_agrees():
    random = np.random.default_rng(6)
    for trial in range(8):
        toy = random_toy(random, zeros=True)
        model, do, (cohort, _) = cz.load(toy), random_do(toy, random), random_cohort(toy, random)
        exact = cz.counterfactual(model, "D", do, cohort)
        sampled = cz.counterfactual(model, "D", do, cohort, method="sample", seed=trial)
        assert sampled.impossible.equals(exact.impossible)
        gaps = (sampled.probs - exact.probs).abs().max(axis=1)
        assert not (gaps > 4.5 * sampled.stderr + 1e-12).any()
