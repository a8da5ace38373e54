"""The range that the data leave for an answer.

It is the posterior's central interval. An answer that the data do not identify gets the bounds that hold
whatever the missing part does.
"""

from typing import Any, NamedTuple

import numpy as np

from causalzoo.inference.bounding.manski import extent, manski_bounds
from causalzoo.inference.credible_intervals import bootstrapped_means, central, widened
from causalzoo.inference.estimators.scales import Uncertain, ratio_ends
from causalzoo.inference.fit_record import as_fitted
from causalzoo.inference.numerics.seeds import generator
from causalzoo.inference.rows import distinct_rows
from causalzoo.queries.answers import Answer
from causalzoo.queries.fitting.replicates import answer_draws, points, replicates
from causalzoo.scm.errors import QueryError
from causalzoo.scm.labelled import aligned
from causalzoo.scm.options import check_level


class Interval(NamedTuple):
    lower: float
    upper: float

    def __repr__(self) -> str:
        return f"[{self.lower:.4g}, {self.upper:.4g}]"


def interval(answer: Answer, level: float = 0.95) -> Any:
    """`lower` and `upper`: a pair for a mean, or the columns of a DataFrame by state or by target.

    For a cohort they head a DataFrame by row, with a second level of columns for states or targets.
    """
    return shaped(answer, interval_arrays(answer, level))


def shaped(answer: Answer, ends: Any) -> Any:
    lower, upper = map(answer.by_state if answer.has_states else answer.by_target, ends)
    if isinstance(lower, float):
        return Interval(lower, upper)
    import pandas as pd

    if lower.ndim == 1:
        return pd.DataFrame(np.stack([lower.to_numpy(), upper.to_numpy()], 1), lower.index, Interval._fields)
    return pd.concat({"lower": lower, "upper": upper}, axis=1)


def interval_arrays(answer: Answer, level: float = 0.95) -> tuple[np.ndarray, np.ndarray]:
    """The two ends, as (rows, states) for discrete targets and otherwise as (rows, targets)."""
    as_fitted(answer.asked.model, "interval")
    check_level(level)
    if not answer.asked.rows:
        return points(answer), points(answer)
    known = vars(answer).setdefault("_intervals", {})
    if level not in known:
        if answer.scale != "difference":
            ends = _of_ratio(answer, level, interval_arrays)
        else:
            reach = _reach(answer)
            ends = _bounds(answer, level) if reach.unidentified else _from_draws(answer, level, reach)
        known[level] = np.where(answer.estimate.status[:, None] == 0, ends, np.nan)
    return tuple(known[level].copy())


def _reach(answer: Answer) -> Any:
    """The support that an interval needs. Thin combinations widen none unless something is hidden."""
    fit: Any = answer.asked.model
    return answer.support if fit.report.hidden else fit.support_of(answer, measured=False)


def worst_case_arrays(answer: Answer, level: float = 0.95) -> np.ndarray:
    """The ends if the combinations without data could have any outcome, or any number that the data show."""
    if answer.scale != "difference":
        return _of_ratio(answer, level, worst_case_arrays)
    none, _, unidentified = answer.support.totals.T
    unreached = np.maximum(none - unidentified, 0)[:, None]
    return _widened(answer, np.stack(interval_arrays(answer, level)), points(answer), unreached)


def uncertain(answer: Answer, level: float, ends_of: Any = interval_arrays) -> Uncertain:
    """An answer's means, by row or by target, for working out some function of several answers."""
    ends, draws = np.stack(ends_of(answer, level)), answer_draws(answer).swapaxes(0, 1)
    return Uncertain(draws.reshape(len(draws), -1), ends.reshape(2, -1))


def _of_ratio(ratio: Any, level: float, ends_of: Any) -> np.ndarray:
    gap, arm = (uncertain(own, level, ends_of) for own in (ratio.difference, ratio.smaller))
    lower, upper = ratio_ends(ratio.scale, gap, arm, ratio.is_first, level).reshape(2, *points(ratio).shape)
    return np.stack([np.minimum(lower, points(ratio)), np.maximum(upper, points(ratio))])


def _from_draws(answer: Answer, level: float, reach: Any) -> np.ndarray:
    rows = answer.asked.rows
    if rows == 1:
        ends = central(answer_draws(answer), level)
    else:
        first, inverse = distinct_rows(answer.asked.columns, rows)
        ends = np.concatenate([central(part, level) for part in replicates(answer, first)], 1)[:, inverse]
    return _widened(answer, ends, points(answer), reach.totals[:, 2:])


def _widened(answer: Answer, ends: np.ndarray, centre: np.ndarray, unsupported: np.ndarray) -> np.ndarray:
    known = _extent(answer) if answer.has_states or unsupported.any() else (0.0, 0.0, False)
    return widened(ends, centre, unsupported, known, answer.asked.question.signs or [1.0])


def _bounds(answer: Answer, level: float) -> np.ndarray:
    model, question, _, settings = answer.asked
    low, high, finite = _extent(answer)
    whole = np.stack([np.full_like(points(answer), -np.inf), np.full_like(points(answer), np.inf)])
    if not finite:
        return whole
    found = manski_bounds(as_fitted(model, "interval"), question, settings, low, high, level)
    ends, error = found or (whole, 1.0)
    return _widened(answer, ends, points(answer), np.full((1, 1), error))


def _extent(answer: Answer) -> tuple[Any, Any, bool]:
    if "_extent" not in vars(answer):
        model, question, _, settings = answer.asked
        vars(answer)["_extent"] = extent(as_fitted(model, "interval"), question, settings)
    return vars(answer)["_extent"]


def standardize(answer: Answer, weights: Any, level: float) -> Any:
    """A DataFrame of `value`, `lower` and `upper`, by state or by target."""
    import pandas as pd

    report = as_fitted(answer.asked.model, "interval").report
    check_level(level)
    rows, index = answer.asked.rows, answer.asked.evidence.index
    if weights is not None and index is not None:
        weights = aligned("weights", weights, [("row", list(index))], QueryError)
    sizes = np.ones(rows) if weights is None else np.asarray(weights, float)
    if index is None or sizes.shape != (rows,) or not (sizes >= 0).all() or not sizes.any():
        raise QueryError(
            "standardize takes the answer for a cohort (given=DataFrame), and a count for each row or none."
        )
    if answer.scale != "difference":
        raise QueryError("The rows' ratios do not average to the cohort's. Ask fitted.over(table) for it.")
    if answer.estimate.status.any():
        raise QueryError(
            f"{np.count_nonzero(answer.estimate.status):,} rows have no answer. See answer.impossible."
        )
    centre = np.average(points(answer), 0, sizes)[None]
    if answer.support.unidentified:
        ends = np.average(interval_arrays(answer, level), 1, sizes)[:, None]
    else:
        means = bootstrapped_means(replicates(answer, np.arange(rows)), sizes, generator(report.cells))
        ends = central(means[None], level)
        ends = _widened(answer, ends, centre, np.average(answer.support.totals[:, 2:], 0, sizes)[None])
    labels = answer.probs.columns if answer.has_states else [variable.name for variable in answer.variables]
    return pd.DataFrame({"value": centre[0], "lower": ends[0, 0], "upper": ends[1, 0]}, labels)
