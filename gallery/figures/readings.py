"""An answer as plain numbers to draw, with its interval and bounds where it has them, and its colour."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from causalzoo.gallery.figures import style
from causalzoo.queries.estimated import Estimated
from causalzoo.queries.ranges import Range, ranges_of
from causalzoo.queries.text.display import label_text, number_text
from causalzoo.scm.states import fold


@dataclass(frozen=True)
class Reading:
    """`values` is (rows, labels): chances by state, or else means by target, whose sds are `spreads`."""

    labels: list[str]
    values: np.ndarray
    by_state: bool
    spreads: np.ndarray | None = None
    ranges: Sequence[Range] = ()

    def text(self, value: float, signed: bool = False) -> str:
        if not self.by_state:
            text = number_text(value)
        else:
            text = f"{value:.1e}" if 1e-12 < abs(value) < 5e-4 else f"{round(value, 3) + 0:.3f}"
        return (f"+{text}" if signed and value > 0 else text).replace("-", "−")


def read(answer: Estimated, ranges: bool = True) -> Reading:
    """With `ranges` also the interval and the bounds, which cost far more than the answer did."""
    estimate, (means, spreads) = answer.estimate, answer.moments(answer.estimate)
    by_state = answer.has_states
    if by_state or means is None:
        labels, chances = list(map(label_text, answer.states or ())), np.asarray(estimate.probs)
        return Reading(labels, chances, True, None, ranges_of(answer) if ranges and by_state else ())
    names = [variable.name for variable in answer.variables]
    return Reading(names, means, False, spreads, ranges_of(answer) if ranges else ())


def rung_colour(answer: Estimated) -> str:
    question = answer.asked.question
    worlds = {world for world, _ in (*question.targets, *answer.asked.evidence.places)}
    if len(worlds) > 1 and (question.signs is None or question.evidence):
        return style.IMAGINING
    return style.DOING if any(world.settings for world in worlds) else style.SEEING


def focus(labels: Sequence[str]) -> int:
    """The one of two states that stands for both: the one that affirms, or else the last."""
    return next((i for i, label in enumerate(labels) if fold(label) in ("yes", "true")), len(labels) - 1)
