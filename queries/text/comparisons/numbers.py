"""The numbers of a comparison's four answers, lined up under the same headings."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from causalzoo.queries.comparisons.ladder import Ladder
from causalzoo.queries.text.display import label_text, number_text
from causalzoo.scm.states import fold

_ROUNDING = 1e-9
_CANCELLED = 1e-13  # of the largest mean: what is left of terms that sum to zero
_ERRORS_OF_DOUBT = 3


@dataclass(frozen=True)
class Figures:
    """`values` and their Monte Carlo `errors` are by rung (0 is the baseline), and NaN where it has none.

    They are chances if `states` is set, and otherwise means. For a cohort they are averages over the
    `shared` rows, which every rung answers. `draws` holds, for the rungs of a fit whose interval is known,
    the values under the same draws of the parameters.
    """

    headings: list[str]
    states: list[Any] | None
    values: np.ndarray
    errors: np.ndarray
    shared: np.ndarray
    draws: Mapping[int, np.ndarray] = field(default_factory=dict)
    level: float = 0.95

    def text(self, value: float) -> str:
        if np.isnan(value):
            return "–"
        if self.states is None:
            return number_text(value if abs(value) > _CANCELLED * np.nanmax(abs(self.values)) else 0.0)
        if _ROUNDING < value < 5e-4:
            return f"{value * 100:.1g}%"
        return ">99.9%" if 0.9995 <= value < 1 - _ROUNDING else f"{abs(value):.1%}"

    def difference(self, first: int, second: int) -> np.ndarray:
        """One rung less another, with 0 wherever rounding, sampling or the fit's interval allows that."""
        gap = self.values[first] - self.values[second]
        doubt = _ERRORS_OF_DOUBT * np.hypot(self.errors[first], self.errors[second])
        shown = abs(gap) > doubt + _ROUNDING * (1 + abs(self.values[second]))
        if self.is_tested(first, second):
            count = min(len(self.draws[first]), len(self.draws[second]))
            gaps = (self.draws[first][:count] - self.draws[second][:count]) * np.sign(gap)
            shown &= np.nanquantile(gaps, (1 - self.level) / 2, 0) > 0
        return np.where(shown, gap, 0.0)

    def is_tested(self, *rungs: int) -> bool:
        """Whether differences between these rungs are held to the fit's interval."""
        return all(rung in self.draws for rung in rungs)

    def widest(self, gap: np.ndarray) -> int:
        """The heading to speak of. A binary target ties, and then people mean its "yes" or its last state."""
        tied = np.flatnonzero(abs(gap) >= abs(gap).max() * (1 - 1e-6))
        return int(next((i for i in tied if fold(self.headings[i]) in ("yes", "true")), tied[-1]))


def figures_of(comparison: Ladder, without: Collection[int] = ()) -> Figures:
    """The rungs `without` get no values."""
    answers = {
        rung: own for rung, own in enumerate(comparison.answers) if own is not None and rung not in without
    }
    variables = comparison.doing.variables
    means = {rung: answer.moments(answer.estimate)[0] for rung, answer in answers.items()}
    states = None
    if comparison.doing.has_states or any(mean is None for mean in means.values()):
        # The values that a number can take differ from world to world.
        states = list(dict.fromkeys(state for answer in answers.values() for state in answer.states or ()))
    headings = [f"mean {variable.name}" for variable in variables] if states is None else states
    shared = np.ones(1, bool)
    for answer in answers.values():
        shared = shared & (answer.estimate.status == 0)
    values, errors = np.full((4, len(headings)), np.nan), np.zeros((4, len(headings)))
    position = {state: place for place, state in enumerate(states or ())}
    for rung, answer in answers.items() if shared.any() else ():
        estimate = answer.estimate
        places = slice(None) if states is None else [position[state] for state in answer.states or ()]
        found, error = (
            (means[rung], estimate.means_error) if states is None else (estimate.probs, estimate.probs_error)
        )
        values[rung] = 0.0
        values[rung, places], errors[rung, places] = _average(found, shared), _average(error, shared)
    return Figures([label_text(heading) for heading in headings], states, values, errors, shared)


def _average(array: np.ndarray | None, rows: np.ndarray) -> np.ndarray | float:
    if array is None:
        return 0.0
    return array[0] if len(array) == 1 else array[rows].mean(0)
