"""How strong a hidden confounder must be to remove an effect.

The E-value is VanderWeele and Ding's (2017). The rest is Cinelli and Hazlett's (2020): a confounder that
explains the shares `r2_treatment` and `r2_outcome` of what the covariates leave of the two variances moves a
regression's coefficient by a known amount.
"""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

_KNOTS = (0.1, 0.3, 0.5, 0.7, 0.9)
_CELLS = 2**22  # of the design, at a time


def e_value(ratio: float) -> float:
    """The risk ratio that a confounder needs with both treatment and outcome to explain `ratio` away."""
    ratio = max(ratio, 1 / ratio) if ratio else math.inf
    return ratio + math.sqrt(ratio * (ratio - 1))


def as_risk_ratio(standardised: Any) -> Any:
    """VanderWeele's approximation, for a difference of means in standard deviations of the outcome."""
    return np.exp(0.91 * np.clip(standardised, -700, 700))


def robustness_value(effect: float, reach: float) -> float:
    """The equal shares that remove `effect`. For a regression `reach` is its standard error times √df."""
    return 2 * abs(effect) / ((abs(effect) + math.hypot(effect, 2 * reach)) or 1)


def bias_factor(r2_treatment: Any, r2_outcome: Any) -> Any:
    """The bias, in units of `reach`: the outcome's residual standard deviation over the treatment's."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.sqrt(np.divide(r2_outcome * r2_treatment, 1 - r2_treatment))


def as_strong_as(r2_treatment: float, r2_outcome: float) -> tuple[float, float]:
    """The most that a confounder explains if it is as strong as a covariate with these partial R²s."""
    if r2_treatment >= 0.5 or r2_outcome >= 1:
        return min(r2_treatment / max(1 - r2_treatment, 1e-12), 1.0), 1.0
    odds = r2_treatment / (1 - r2_treatment)
    # Adjusting for the treatment, a collider, ties the confounder to the covariate by the square of `odds`.
    return odds, min((1 + odds) ** 2 / (1 - odds**2) * r2_outcome / (1 - r2_outcome), 1.0)


class Leftover(NamedTuple):
    """The bias for each unit of `bias_factor`, and each covariate's two partial R²s."""

    reach: float
    partial: dict[str, tuple[float, float]]


def leftover(
    treatment: np.ndarray,
    values: tuple[float, float],
    outcome: np.ndarray,
    covariates: Mapping[str, np.ndarray],
) -> Leftover | None:
    """Of the effect of one of a treatment's two `values` against the other, or None if it does not vary."""
    rows, change = np.ones(len(outcome), bool), abs(values[0] - values[1])
    if not isinstance(values[0], float):  # the codes of two states
        rows, treatment, change = np.isin(treatment, values), 1.0 * (treatment == values[0]), 1
    if len(np.unique(treatment[rows])) < 2:
        return None
    varied = {name: own[rows] for name, own in covariates.items() if np.ptp(own)}
    reach, partial = _regressed(treatment[rows], outcome[rows], varied)
    return Leftover(change * reach, partial)


def _regressed(treatment: np.ndarray, outcome: np.ndarray, covariates: Mapping[str, np.ndarray]) -> Leftover:
    """From least squares on a curve in each number and a mean for each code. The outcome's has the treatment.

    The cases are simulated, and so many that the terms cost no degrees of freedom.
    """
    bases = [_Basis.of(column) for column in covariates.values()]
    edges = np.cumsum([3, *(len(basis.points) for basis in bases)])
    gram, step = np.zeros((edges[-1],) * 2), max(_CELLS // edges[-1], 1)
    ends = np.stack([outcome - outcome.mean(), treatment - treatment.mean(), np.ones(len(outcome))], 1)
    for start in range(0, len(outcome), step):
        rows = slice(start, start + step)
        terms = (basis.terms(column[rows]) for basis, column in zip(bases, covariates.values(), strict=True))
        design = np.hstack([ends[rows], *terms])
        gram += design.T @ design
    sizes = np.sqrt(np.maximum(gram.diagonal(), 1e-300))
    inverse = np.linalg.inv(gram / sizes / sizes[:, None] + 1e-10 * np.eye(len(gram)))

    def left(dropped: slice) -> np.ndarray:
        """The two sums of squares. Inverting a block of the inverse adjusts for all that is outside it."""
        kept = np.r_[0, 1, dropped]
        (outcomes, crossed), (_, treatments) = np.linalg.inv(inverse[np.ix_(kept, kept)])[:2, :2]
        return np.array([treatments, max(outcomes - crossed**2 / treatments, 0)]) * sizes[1::-1] ** 2

    full = left(slice(0, 0))
    shares = (1 - full / left(slice(a, b)) for a, b in zip(edges[:-1], edges[1:], strict=True))
    partial = {name: (max(a, 0.0), max(b, 0.0)) for name, (a, b) in zip(covariates, shares, strict=True)}
    return Leftover(math.sqrt(full[1] / full[0]), partial)


class _Basis(NamedTuple):
    """Indicators of the codes `points`, or hinges there."""

    points: np.ndarray

    @classmethod
    def of(cls, column: np.ndarray) -> "_Basis":
        if column.dtype.kind == "f":
            points = np.unique(np.quantile(column, (0, *_KNOTS), method="lower"))
            return cls(points[points < column.max()])
        return cls(np.unique(column)[1:])

    def terms(self, column: np.ndarray) -> np.ndarray:
        if column.dtype.kind == "f":
            return np.maximum(column[:, None] - self.points, 0)
        return column[:, None] == self.points
