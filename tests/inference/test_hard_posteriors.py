"""Narrow modes, far thresholds, long tails and surprising chains. `benchmarks/` runs many more of each."""

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import stats

import causalzoo as cz
from tests import hard_posteriors as hard


@pytest.mark.parametrize(
    ("question", "truth", "most", "options"),
    [
        (hard.narrow_cauchy, 0.889, 0.05, {}),
        (hard.glitch, 0.689, 0.02, {"samples": 65536}),
        (hard.rare_loss, 3.40, 0.4, {}),
    ],
)
def test_what_plain_draws_miss(question, truth, most, options):
    assert question().mean == pytest.approx(truth, rel=1e-3)
    answer, miss = hard.miss(question(), 0, **options)
    assert abs(miss) < 3 and answer.stderr < most


@pytest.mark.parametrize("make", [hard.rare_alarm, hard.jumping_walk, hard.sharp_chain])
def test_seeded_hard_questions(make):
    assert abs(hard.miss(make(np.random.default_rng(1)), 1)[1]) < 3


def test_a_search_for_one_peak_keeps_the_other():
    answer, miss = hard.miss(hard.clashing_readings(np.random.default_rng(204)), 204)
    assert abs(miss) < 3 and answer.stderr < 0.1


@pytest.mark.parametrize("beyond", [lambda x: x > 4.6, lambda x: (x.exp() / np.exp(4.6)).floor()])
def test_a_search_along_a_tail_keeps_a_step_that_the_draws_had_crossed(beyond):
    model = cz.load(lambda: cz.deterministic("Loss", 1e6 * beyond(cz.normal("X", 0, 1))))
    answer = cz.observe(model, "Loss", method="sample", seed=0)
    assert abs(answer.mean - 1e6 * stats.norm.sf(4.6)) < 3 * answer.stderr < 1.5


def test_a_cohorts_error_allows_for_a_threshold_that_no_draw_crosses():
    model = cz.load(lambda: cz.deterministic("Loss", 1e6 * (cz.normal("X", cz.normal("Z", 0, 1), 1) > 5)))
    seen = np.linspace(-0.5, 1, 12)
    answer = cz.observe(model, "Loss", pd.DataFrame({"Z": seen}), method="sample", seed=0)
    assert (abs(answer.mean - 1e6 * stats.norm.sf(5 - seen)) < 4 * answer.stderr).all()


def test_conditions_that_are_rare_only_together():
    def model():
        pair = torch.stack([cz.normal("A", 0, 1), cz.normal("B", 0, 1)])
        cz.deterministic("Loss", 1e7 * (pair > 3.2).all())

    answer = cz.observe(model, "Loss", seed=0)
    assert abs(answer.mean - 1e7 * stats.norm.sf(3.2) ** 2) < 4 * answer.stderr < 1


def test_cases_are_drawn_from_a_narrow_mode_too():
    question = hard.narrow_cauchy()
    cases = cz.simulate(question.model, 2000, given=question.given, seed=0)
    assert (cases.X > 4.5).mean() == pytest.approx(0.093, abs=0.03)
