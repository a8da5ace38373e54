"""Comparing mean utilities: which differ by rounding alone, and what each policy loses to the best."""

import numpy as np

TIE = 1e-12  # the share of a mean that rounding may have moved


def rounding(means: np.ndarray) -> np.ndarray:
    """How far rounding may have moved each mean, which may be what is left of larger terms."""
    sizes = np.abs(means)
    # The cap keeps ordinary payoffs apart beside a penalty such as -1e30.
    return TIE * sizes + min(TIE * np.nanmax(sizes), 1e-6)


def criteria(means: np.ndarray, weights: np.ndarray, sign: float) -> dict[str, np.ndarray]:
    """Of each policy, from `means` by scenario and policy. A scenario of weight zero counts in none."""
    gains, weights = sign * means[weights > 0], weights[weights > 0]
    regrets = gains.max(1, keepdims=True) - gains
    regrets[regrets <= TIE * np.abs(gains)] = 0
    best = regrets == 0
    return {
        "expected": sign * (weights @ gains),
        "worst case": sign * gains.min(0),
        "expected regret": weights @ regrets,
        "worst regret": regrets.max(0),
        "chance best": weights @ (best / best.sum(1, keepdims=True)),
    }


def least(losses: np.ndarray, then: np.ndarray) -> int:
    """The place of the least loss and, among those that tie, of the least of `then`."""
    return int(np.where(losses <= losses.min() + TIE * abs(losses.min()), then, np.inf).argmin())
