"""How strongly a variable goes with an event, from 0 to 1. It is NaN where either side never varies.

For a number this is the size of Pearson's correlation with the event. For states it is the largest such
correlation that any scoring of the states gives (Cramér's V).
"""

import math

import numpy as np


def point_biserial(shift: float, chance: float) -> float:
    """From the event's `chance`, and how far its cases lie from all cases, in standard deviations."""
    return min(abs(shift) * math.sqrt(chance / (1 - chance)), 1.0)


def cramers_v(shares: np.ndarray, joint: np.ndarray) -> float:
    """From each state's probability: alone, and jointly with the event."""
    chance, met = joint.sum(), shares > 0
    if not 0 < chance < 1 - 1e-14 or met.sum() < 2:
        return math.nan
    return point_biserial(math.sqrt(((joint / chance - shares)[met] ** 2 / shares[met]).sum()), chance)


def in_records(values: np.ndarray, happened: np.ndarray, discrete: bool) -> float:
    """Over the rows in which neither is NaN."""
    both = ~np.isnan(values + happened)
    values, happened = values[both], happened[both]
    if not len(values) or not np.ptp(values) or not np.ptp(happened):
        return math.nan
    if not discrete:
        return point_biserial((values[happened == 1].mean() - values.mean()) / values.std(), happened.mean())
    codes = values.astype(np.intp)
    return cramers_v(np.bincount(codes) / len(codes), np.bincount(codes, happened) / len(codes))
