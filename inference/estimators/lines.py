"""From each policy's estimate to one line of a table: the comparison and its interval."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from causalzoo.inference.estimators import scales
from causalzoo.inference.estimators.records import Arm, NoEstimate
from causalzoo.inference.learning.units import Units


class Line(NamedTuple):
    """`cases` have the cells that the estimator needs. `effective` has a size for each policy."""

    estimate: float = math.nan
    lower: float = math.nan
    upper: float = math.nan
    cases: float = 0.0
    effective: tuple[float, ...] = ()
    unsupported: float = 0.0
    is_learned: bool = False
    obstacle: str = ""


def line_of(
    arms: Sequence[Arm],
    units: Units,
    cases: float,
    extent: tuple[float, float],
    bounded: bool,
    scale: str,
    level: float,
) -> Line:
    """The outcome is `bounded` by its `extent`, or else that is only what the data show."""
    (low, high), signs = extent, np.array([1, -1])[: len(arms)]
    limits = extent if bounded else (-math.inf if scale == "difference" else 0, math.inf)
    values = np.array([arm.value for arm in arms])
    values = values.clip(*extent) if bounded else values
    if not np.isfinite(centre := signs @ scales.link(scale, values)):
        raise NoEstimate(f"the means {' and '.join(f'{own:.4g}' for own in values)} have no such ratio")
    slopes, sizes = signs * scales.slope(scale, values), np.array([arm.effective for arm in arms])
    influence = slopes @ np.array([arm.influence for arm in arms])
    if moves := [slope * arm.moves for slope, arm in zip(slopes, arms, strict=True) if arm.moves is not None]:
        variance = np.var(
            units.shifts(len(moves[0]), student=False) @ (units.fold() @ influence) + np.sum(moves, 0)
        )
    elif units.clusters is None:
        variance = np.square(units.loadings * influence).sum()
    else:
        sums = np.bincount(units.clusters, units.weights * influence)
        variance = sums @ sums * len(sums) / max(len(sums) - 1, 1)
    # A few followers who all fared alike show no spread. This keeps the rule of three's width for them.
    variance += 2 * bounded * np.square(slopes * (high - low) / sizes).sum()
    fewest = min(sizes.min(), math.inf if units.clusters is None else units.clusters.max() + 1)
    half = stdtrit(fewest - 1, (1 + level) / 2) * math.sqrt(variance) if fewest > 1.5 else math.inf
    slack = signs * np.array([arm.unsupported for arm in arms]) * (high - low)
    with np.errstate(invalid="ignore", over="ignore"):
        ends = np.array(
            [
                signs @ scales.link(scale, (values + side * slack).clip(*limits)) + side * half
                for side in (-1, 1)
            ]
        )
        if scale != "difference":
            centre, ends = np.exp(centre), np.exp(ends)
        elif bounded:
            ends = ends.clip(*((low - high, high - low) if arms[1:] else extent))
    unsupported = min(sum(arm.unsupported for arm in arms), 1.0)
    return Line(float(centre), ends[0], ends[1], cases, tuple(sizes.tolist()), unsupported, bool(moves))
