"""What is left of an effect that a hidden variable keeps the data from identifying."""

from typing import Any

import numpy as np
import torch

from causalzoo.inference.fit_record import Fit
from causalzoo.inference.settings import Settings
from causalzoo.inference.solving import solve_rows
from causalzoo.inference.worlds import UNTOUCHED, Question
from causalzoo.scm.model import Model, Variable
from causalzoo.scm.values import state_numbers

_MOST_TREATED = 8  # variables that are set, whose joint table with the outcome is needed


def extent(model: Fit, question: Question, settings: Settings) -> tuple[Any, Any, bool]:
    """The least and the most that a target can be, and whether these are true limits or only the data's."""
    if all(model.mechanisms[name].states for _, name in question.targets):
        return 0.0, 1.0, True
    ranges, extents = model.report.ranges, list[Any]()
    for place in question.targets:
        variable = model.mechanisms[place[1]]
        alone = solve_rows(model, Question((place,)), [], 1, settings)
        scores = (
            None if alone.method == "exact" or place[1] in place[0].settings else _scores(model, variable)
        )
        if scores is not None:
            extents.append((scores.min().item(), scores.max().item(), True))
        elif alone.domains is not None:
            numbers = state_numbers(variable) or alone.domains[0]
            extents.append((min(numbers), max(numbers), not variable.parameters and alone.method == "exact"))
        else:
            assert alone.means is not None and alone.spreads is not None
            usual = alone.means[0, 0] + np.array([-3, 3]) * alone.spreads[0, 0]
            extents.append((*ranges.get(variable.name, usual), False))
    low, high, finite = np.array(extents).T
    return (low, high, finite.all()) if question.signs is None else (low.min(), high.max(), finite.all())


def _scores(model: Model, variable: Variable) -> torch.Tensor | None:
    """The values of a number that only scores one discrete variable, as an event's indicator does."""
    if variable.law.noise or variable.parameters or len(variable.parents) != 1:
        return None
    (parent,) = variable.parents
    if not (states := model.mechanisms[parent].states):
        return None
    return variable.law_given({parent: torch.arange(len(states))}).push(torch.zeros(()))


def manski_bounds(
    model: Fit, question: Question, settings: Settings, low: Any, high: Any, level: float
) -> tuple[np.ndarray, float] | None:
    """Those who got the treatment anyway show their outcome, and the rest could have any from low to high.

    It gives the two ends and their sampling error as a share of that range, or None where they do not apply.
    """
    observed, total = model.report.observed, np.zeros((2, 1, 1))
    for term, sign in zip(question.terms, question.signs or [1.0], strict=True):
        (world, name), *others = term.targets
        treated: Any = world.settings
        variable = model.mechanisms[name]
        plain = all(
            n in observed and model.mechanisms[n].states and isinstance(s, int) for n, s in treated.items()
        )
        seen = name in observed or (not variable.law.noise and set(variable.parents) <= set(observed))
        if (
            others
            or question.evidence
            or not (plain and seen)
            or name in treated
            or len(treated) > _MOST_TREATED
        ):
            return None
        places = ((UNTOUCHED, name), *((UNTOUCHED, own) for own in treated))
        joint = solve_rows(model, Question(places), [], 1, settings)
        if joint.domains is None or joint.probs is None:  # too many sampled values for a table
            return None
        shown = joint.probs.reshape([len(own) for own in joint.domains])[(slice(None), *treated.values())]
        known = shown if variable.states else shown @ np.array(joint.domains[0])
        ends = sign * np.stack([known + (1 - shown.sum()) * end for end in (low, high)])
        total = total + np.sort(ends, 0).reshape(2, 1, -1)
    # Hoeffding's inequality covers the sampling error of each end.
    cases = model.report.cases
    error = np.sqrt(np.log(2 / (1 - level)) / (2 * cases)) * np.abs(question.signs or [1.0]).sum()
    return total, error
