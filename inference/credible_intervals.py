"""From an answer's values under the posterior's draws, as (rows, draws, cells), to its interval."""

import warnings
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

_FINE_CHANCE = 0.004  # a sampling error of a probability that is not worth more particles
_MOST_PARTICLES = 2**24  # over all the draws of one row


def central(values: np.ndarray, level: float) -> np.ndarray:
    quantile = np.nanquantile if np.isnan(values).any() else np.quantile
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        return quantile(values, [(1 - level) / 2, (1 + level) / 2], 1)


def widened(
    ends: np.ndarray,
    centre: np.ndarray,
    unsupported: np.ndarray,
    extent: tuple[Any, Any, bool],
    signs: Sequence[float],
) -> np.ndarray:
    """The `unsupported` share of the cases could have any outcome in the `extent`."""
    low, high, finite = extent
    slack = unsupported * (high - low)
    ends = np.stack([np.minimum(ends[0] - slack, centre), np.maximum(ends[1] + slack, centre)])
    if not finite:
        return ends
    least, most = (sum(pick(sign * low, sign * high) for sign in signs) for pick in (np.minimum, np.maximum))
    return np.clip(ends, least, most)


def without_sampling_error(
    solve: Callable[[int], tuple[np.ndarray, np.ndarray]], chances: bool
) -> np.ndarray:
    """`solve` gives the values and their Monte Carlo errors from so many particles."""
    samples = 1000
    while True:
        values, errors = solve(samples)
        if not errors.any():
            return values
        noise = (errors**2).mean(1, keepdims=True)
        share = np.nan_to_num(noise / (values.var(1, keepdims=True) + 1e-300))
        settled = (share < 0.6) | (chances & (noise < _FINE_CHANCE**2))
        if settled.all() or 4 * samples * values[..., 0].size > _MOST_PARTICLES:
            break
        samples *= 4
    # Each draw's own sampling error widens the spread, and is taken out again as far as it can be measured.
    centre = values.mean(1, keepdims=True)
    return centre + (values - centre) * np.sqrt(1 - np.minimum(share, 0.8))


def bootstrapped_means(
    blocks: Iterable[np.ndarray], counts: np.ndarray, random: np.random.Generator
) -> np.ndarray:
    """(draws, cells) of means over the rows. Each draw of the parameters meets a Bayesian bootstrap."""
    start, sums, totals = 0, 0.0, 0.0
    for block in blocks:
        shares = random.standard_gamma(counts[start : start + len(block), None], block.shape[:2])[..., None]
        sums, totals, start = sums + (shares * block).sum(0), totals + shares.sum(0), start + len(block)
    return np.asarray(sums / totals)
