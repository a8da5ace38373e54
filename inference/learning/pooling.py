"""A number's range and a fitted table, without what they would tell of single cases."""

import numpy as np
from scipy import sparse

from causalzoo.inference.learning.shrinkage import vague_prior

LEAST_GROUP = 10  # cases
_SWEEPS = 12


def rough_range(column: np.ndarray) -> list[float]:
    """Round numbers near the tenth least and the tenth greatest values, if there are so many."""
    values = column[~np.isnan(column)]
    if len(values) < 2 * LEAST_GROUP:
        return []
    low, high = np.partition(values, [LEAST_GROUP - 1, -LEAST_GROUP])[[LEAST_GROUP - 1, -LEAST_GROUP]]
    step = 10.0 ** np.floor(np.log10((high - low) / 3)) if high > low else 1.0
    return [float((np.ceil(low / step) - 1) * step), float((np.floor(high / step) + 1) * step)]


def pooled_rows(
    centre: np.ndarray, draws: np.ndarray, counts: np.ndarray, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """The table and its draws, in which the rows with under ten of `counts` keep only their averages.

    These are taken over groups of ten or more cases, for each parent in turn. In each draw the rows are dealt
    out at random, so that they vary as much as before, and are then fitted proportionally to those averages.
    """
    thin, states = np.flatnonzero(counts < LEAST_GROUP), centre.shape[-1]
    cases = counts.ravel()[thin]
    every = np.concatenate([centre[None], draws]).reshape(len(draws) + 1, -1, states)
    if cases.sum() < LEAST_GROUP:
        prior = vague_prior(np.zeros(centre.shape) + 1).draws(len(draws), random)
        rows = np.concatenate([every[:1] * 0 + 1, random.gamma(prior).reshape(every[1:].shape)])[:, thin]
        every[:, thin] = _normalised(rows)
    else:
        places = np.unravel_index(thin, counts.shape)
        groups = [_merged(np.bincount(own, cases))[own] for own in places]
        # The rows' own counts could be solved for from the draws, so they are weighed as their groups are.
        weights = np.exp(sum(np.log(np.bincount(own, cases) / np.bincount(own))[own] for own in groups))
        own = every[:, thin].transpose(1, 0, 2)
        rows = np.take_along_axis(own, random.random((*own.shape[:2], 1)).argsort(0), 0)
        rows[:, 0] = 1
        every[:, thin] = _fitted_to(_normalised(rows), own, groups, weights / weights.max()).swapaxes(0, 1)
    return every[0].reshape(centre.shape), every[1:].reshape(draws.shape)


def _merged(cases: np.ndarray) -> np.ndarray:
    """A group for each state. The rarest share one, until each group has ten cases."""
    groups, number, held = np.zeros(len(cases), int), 0, 0.0
    for state in np.argsort(cases, kind="stable"):
        groups[state], held = number, held + cases[state]
        if held >= LEAST_GROUP:
            number, held = number + 1, 0.0
    return np.minimum(groups, number - 1)


def _fitted_to(
    rows: np.ndarray, wanted: np.ndarray, groups: list[np.ndarray], weights: np.ndarray
) -> np.ndarray:
    """Iterative proportional fitting of (rows, draws, states) to the groups' weighted sums of `wanted`."""
    sums = [sparse.csr_array((weights, (own, np.arange(len(own))))) for own in groups]
    targets = [one @ wanted.reshape(len(rows), -1) for one in sums]
    for _ in range(_SWEEPS):
        for own, one, target in zip(groups, sums, targets, strict=True):
            rows = _normalised(rows * (target / (one @ rows.reshape(len(rows), -1)))[own].reshape(rows.shape))
    return rows


def _normalised(rows: np.ndarray) -> np.ndarray:
    rows = rows + 1e-12
    return rows / rows.sum(-1, keepdims=True)
