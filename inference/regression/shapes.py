"""The shape of a learned noise: its quantiles at some standard normal scores, joined by lines."""

import math
from functools import cache

import numpy as np
from scipy import special

from causalzoo.inference.learning.units import Units

STEP = 0.5  # between the scores at which a shape is known
_FEWEST = 10  # residuals in each mean from which it is found


def knot_scores(knots: int) -> np.ndarray:
    return STEP * (np.arange(knots) - knots // 2)


NORMAL_SHAPE = knot_scores(3)


@cache
def quadrature(knots: int) -> tuple[np.ndarray, np.ndarray]:
    """`shape @ basis` is the noise at Gauss-Legendre nodes within each piece, which have the `weights`."""
    points, weights = np.polynomial.legendre.leggauss(4)
    z = (np.arange(-8, 8, STEP)[:, None] + STEP * (points + 1) / 2).ravel()
    weights = np.tile(weights, len(z) // 4) * np.exp(-(z**2) / 2)
    place, each = z / STEP + knots // 2, np.eye(knots)
    piece = place.astype(int).clip(0, knots - 2)
    return each[:, piece] + (place - piece) * np.diff(each)[:, piece], weights / weights.sum()


def moments(shapes: np.ndarray, *powers: int) -> list[np.ndarray]:
    basis, weights = quadrature(shapes.shape[-1])
    values = shapes @ basis
    return [values**power @ weights for power in powers]


def skewness_and_kurtosis(shape: np.ndarray) -> tuple[float, float]:
    second, third, fourth = map(float, moments(shape, 2, 3, 4))
    return third / second**1.5, fourth / second**2


class Shape:
    """The quantile function of some standardised residuals. It is found from means of ten or more of them."""

    def __init__(self, residuals: np.ndarray, cases: np.ndarray, units: Units, knots: int | None) -> None:
        weights = units.weights[cases]
        total = max(weights.sum(), 1e-300)
        count = max(min(total, len(weights) if units.survey else math.inf), 1)
        reach = np.clip(-special.ndtri(min(_FEWEST / count, 0.5)) // STEP, 0, 6)
        self._scores = knot_scores(knots or 2 * int(reach) + 3)
        order, bins = residuals.argsort(), np.empty(len(residuals), int)
        share = ((ordered := weights[order]).cumsum() - ordered / 2) / total
        # Bins are narrow in the tails, where the function is steep.
        edges = special.ndtr(np.arange(-4, 4, STEP / 4))
        edges = np.unique((edges * count // _FEWEST).clip(1, count // _FEWEST - 1)) * _FEWEST / count
        bins[order] = (np.diff(np.searchsorted(edges, share), prepend=-1) > 0).cumsum() - 1
        self._weights = np.bincount(bins, weights)
        self._means = np.bincount(bins, weights * residuals) / self._weights
        size = len(self._weights)
        cells = np.bincount(units.of_case[cases] * size + bins, units.loadings[cases], units.count * size)
        self._loadings = cells.reshape(units.count, size)
        # An outlier counts as far as its bin's mean shows it, or it would widen the whole shape.
        within = np.bincount(bins, weights * (residuals - self._means[bins]) ** 2) / self._weights
        squares = self._means**2 + np.minimum(within, self._means**2 / 4 + 0.01)
        variance = self._weights @ squares / total - (self._weights @ self._means / total) ** 2
        self._variance = max(variance, 1e-8)
        self.value = self._shapes(self._weights[None])[0]
        self.size = len(self.value) - 2.0

    def draws(self, shifts: np.ndarray, random: np.random.Generator) -> np.ndarray:
        return self._shapes(np.maximum(self._weights + shifts @ self._loadings, 1e-3 * self._weights))

    def _shapes(self, weights: np.ndarray) -> np.ndarray:
        """Each bin's mean stands at the mean score of its share of a normal, which keeps the tails' means."""
        if len(self._means) < 3:
            return np.tile(self._scores, (len(weights), 1))
        shares = weights / weights.sum(1, keepdims=True)
        density = np.exp(-(special.ndtri(shares.cumsum(1)[:, :-1]) ** 2) / 2) / math.sqrt(2 * math.pi)
        at = -np.diff(density, prepend=0, append=0) / shares
        inner = self._scores[1:-1]
        shapes = np.array([np.interp(inner, own, self._means) for own in at])
        ends = []
        for side, past in ((0, at < inner[0]), (-1, at > inner[-1])):
            past[:, side] = True
            tail = (shares * past) / (shares * past).sum(1, keepdims=True)
            distance = np.maximum(np.abs((tail * at).sum(1) - inner[side]), STEP / 4)
            ends.append(shapes[:, side] + (tail @ self._means - shapes[:, side]) * STEP / distance)
        rises = np.diff(np.column_stack([ends[0], shapes, ends[1]]), prepend=0)
        rises[:, 1:] = rises[:, 1:].clip(min=1e-4)
        mean, square = moments(shapes := rises.cumsum(1), 1, 2)
        # All have the residuals' own variance, since the spread's regression moves the scale already.
        return (shapes - mean[:, None]) * np.sqrt(self._variance / (square - mean**2))[:, None]
