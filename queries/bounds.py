"""The range of an answer over all couplings that fit the model's tables.

Data can fix a table but never how its rows are coupled, so a counterfactual's point rests on an assumption.
Its bounds do not. They are *sharp* if couplings attain them, and otherwise *outer*: true, but perhaps wide.
"""

from typing import Any, NamedTuple

from causalzoo.inference.bounding.targets import bound_ratio, bound_targets
from causalzoo.inference.bounding.terms import CHEAP, FULL, Range
from causalzoo.queries.estimated import Estimated
from causalzoo.scm.errors import NotExactError


class _Pair(NamedTuple):
    lower: float
    upper: float


class Bounds(_Pair):
    """A pair (lower, upper) that also says whether it is `sharp`."""

    sharp = False

    def __repr__(self) -> str:
        return f"[{self.lower:.4g}, {self.upper:.4g}] ({_word(self.sharp)})"


def bounds(answer: Estimated) -> Any:
    """`lower` and `upper`: a pair for a mean, or the columns of a DataFrame by state or by target.

    For a cohort they head a DataFrame by row, with a second level of columns for states or targets.
    A DataFrame says in `attrs["sharp"]` whether couplings attain them all.
    """
    found, shaped = bound_arrays(answer), answer.by_state if answer.has_states else answer.by_target
    lower, upper, sharp = shaped(found.lower), shaped(found.upper), found.sharp
    if isinstance(lower, float):
        pair = Bounds(lower, upper)
        pair.sharp = sharp
        return pair
    import pandas as pd

    frame = pd.concat({"lower": lower, "upper": upper}, axis=1, names=[_word(sharp)])
    frame.attrs["sharp"] = sharp
    return frame


def bound_arrays(answer: Any, cheap: bool = False) -> Range:
    """As arrays of (rows, states) or (rows, targets). `cheap` ones take under a second, and may be wider."""
    if answer.scale != "difference":
        return bound_ratio(answer.scale, *(bound_arrays(arm, cheap) for arm in answer.arms))
    (model, question, _, settings), estimate = answer.asked, answer.estimate
    points = estimate.probs if answer.has_states else answer.moments(estimate)[0]
    if points is None:
        raise NotExactError(
            "Bounds are by state or for means, but this target mixes numbers with states that are words. "
            "Ask about each variable in turn."
        )
    effort = CHEAP if cheap else FULL
    return bound_targets(model, question, answer.asked.columns, estimate, points, effort, settings)


def _word(sharp: bool) -> str:
    return "sharp" if sharp else "outer"
