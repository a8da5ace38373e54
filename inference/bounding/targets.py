"""Bounds in the shape of an answer: by state, for each of several means, or for the ratio of two."""

from collections.abc import Sequence

import numpy as np

from causalzoo.inference.bounding.rows import bound_rows
from causalzoo.inference.bounding.terms import Effort, Range
from causalzoo.inference.estimates import ANSWERED, Estimate
from causalzoo.inference.estimators.scales import ratio
from causalzoo.inference.settings import Settings
from causalzoo.inference.worlds import Question
from causalzoo.scm.model import Model

_ROUNDING = 1e-8


def bound_targets(
    model: Model,
    question: Question,
    columns: Sequence[np.ndarray],
    estimate: Estimate,
    points: np.ndarray,
    effort: Effort,
    settings: Settings,
) -> Range:
    """Bounds around the estimate's `points`: its probabilities if all targets have states, else its means."""
    by_state, questions = all(model.mechanisms[name].states for _, name in question.targets), [question]
    if not by_state and question.signs is None:
        questions = [question._replace(targets=(target,)) for target in question.targets]
    parts = [
        bound_rows(model, one, columns, estimate.status == ANSWERED, own, by_state, effort, settings)
        for one, own in zip(questions, np.split(points, len(questions), 1), strict=True)
    ]
    lower, upper = np.hstack([part.lower for part in parts]), np.hstack([part.upper for part in parts])
    if estimate.method == "exact":
        # The point is one coupling's answer, so only rounding can put it just outside.
        slack = _ROUNDING * np.maximum(np.abs(lower), np.abs(upper)) + 1e-15
        lower = np.where(np.abs(points - lower) <= slack, np.minimum(lower, points), lower)
        upper = np.where(np.abs(points - upper) <= slack, np.maximum(upper, points), upper)
    return Range(lower, upper, all(part.sharp for part in parts))


def bound_ratio(scale: str, first: Range, second: Range) -> Range:
    """Sharp if the coupling matters to one of the two means only, as in the effect on the treated."""
    fixed = any(np.nanmax(own.upper - own.lower, initial=0) <= _ROUNDING for own in (first, second))
    lower, upper = ratio(scale, first.lower, second.upper), ratio(scale, first.upper, second.lower)
    return Range(lower, upper, first.sharp and second.sharp and fixed)
