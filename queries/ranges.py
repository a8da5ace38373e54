"""The ranges that are shown beside a point: a fit's interval, and the bounds over all couplings."""

import contextlib
from typing import Any, NamedTuple

import numpy as np

from causalzoo.inference.fit_record import is_fitted
from causalzoo.queries.estimated import Estimated
from causalzoo.scm.errors import NotExactError, SamplingError, TooLargeError, UnfollowableError

LEVEL = 0.95
_ROUNDING = 1e-9
SHARP, OUTER = "any coupling", "outer bounds"


class Range(NamedTuple):
    """`lower` and `upper` are (rows, states) if every target has states, and otherwise (rows, targets)."""

    kind: str  # "interval" or "bounds"
    label: str
    lower: np.ndarray
    upper: np.ndarray
    facts: dict[str, Any]


def ranges_of(
    answer: Estimated, level: float | None = LEVEL, bounds: bool | None = None, insist: bool = False
) -> list[Range]:
    """The interval at `level` if the model is fitted, and the bounds.

    With `bounds=None` these are given only if they are cheap and the coupling makes a difference. An
    interval that cannot be worked out is left out, so that the point is still shown, unless one `insist`s.
    """
    found = []
    if level is not None and is_fitted(model := answer.asked.model):
        with contextlib.suppress(*() if insist else (NotExactError, SamplingError, TooLargeError)):
            lower, upper = model.interval_ends(answer, level)
            found.append(Range("interval", f"{level * 100:g}% interval", lower, upper, {"level": level}))
    if bounds or (bounds is None and answer.coupling and answer.scale == "difference"):
        from causalzoo.queries.bounds import bound_arrays

        with contextlib.suppress(*() if bounds else (NotExactError, TooLargeError, UnfollowableError)):
            lower, upper, sharp = bound_arrays(answer, cheap=not bounds)
            if bounds or (upper - lower > _ROUNDING).any():
                found.append(Range("bounds", SHARP if sharp else OUTER, lower, upper, {"sharp": sharp}))
    return found
