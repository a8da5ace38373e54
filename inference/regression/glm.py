"""Fit a mean by quasi-likelihood, which is right whatever the noise, and draw it by reweighting units."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg, special

from causalzoo.inference.learning.units import Units
from causalzoo.inference.numerics.threads import one_thread
from causalzoo.inference.regression.terms import Columns, Term

_MOST_CELLS = 2**21  # of a design that is held at once


class Link(NamedTuple):
    """`at` gives each row's loss, score and curvature from the response and the linear predictor.

    `scale` is the size of a large effect on that predictor, or None where the response's spread is. With a
    `steady` link the curvature is always 1.
    """

    at: Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray, Any]]
    of_mean: Callable[[float], float]
    scale: float | None
    steady: bool = False


def _identity(y: np.ndarray, eta: np.ndarray) -> tuple[np.ndarray, np.ndarray, Any]:
    return (y - eta) ** 2 / 2, y - eta, 1.0


def _logit(y: np.ndarray, eta: np.ndarray) -> tuple[np.ndarray, np.ndarray, Any]:
    held = eta.clip(max=700)
    odds = np.exp(held)
    rest = 1 / (1 + odds)
    return eta - held - np.log(rest) - y * eta, y - odds * rest, np.maximum(odds * rest * rest, 1e-12)


def _poisson(y: np.ndarray, eta: np.ndarray) -> tuple[np.ndarray, np.ndarray, Any]:
    mean = np.exp(eta.clip(-30, 300))
    return mean - y * eta, y - mean, mean


def _gamma(y: np.ndarray, eta: np.ndarray) -> tuple[np.ndarray, np.ndarray, Any]:
    ratio = y * np.exp(-eta.clip(-300, 300))
    return ratio + eta, ratio - 1, 1.0


def _log(mean: float) -> float:
    return float(np.log(max(mean, 1e-300)))


def _log_odds(mean: float) -> float:
    return float(special.logit(np.clip(mean, 1e-4, 1 - 1e-4)))


LINKS = {
    "identity": Link(_identity, float, None, steady=True),
    "logit": Link(_logit, _log_odds, 2.0),  # of a response that is 0 or 1
    "share": Link(_logit, _log_odds, 2.0),  # of one that lies between them
    "count": Link(_poisson, _log, 1.0),
    "positive": Link(_gamma, _log, 1.0, steady=True),
    "variance": Link(_gamma, _log, 4.0, steady=True),
}


def solved(curvature: np.ndarray, slopes: np.ndarray) -> np.ndarray:
    """By Cholesky's method, without SciPy's wrappers, which cost more than a small system."""
    *_, result, failure = linalg.lapack.dposv(curvature, slopes)
    if failure:
        raise np.linalg.LinAlgError("A regression's curvature is not positive definite.")
    return result


@dataclass(frozen=True)
class Sample:
    """The rows of one regression. `cases` gives each row's case among the `units`."""

    columns: Columns
    response: np.ndarray
    link: str
    cases: np.ndarray
    units: Units

    @cached_property
    def weights(self) -> np.ndarray:
        return self.units.weights[self.cases]

    @cached_property
    def mean(self) -> float:
        return float(self.weights @ self.response / max(self.weights.sum(), 1e-300))

    @cached_property
    def scale(self) -> float:
        """The size of a large effect on the linear predictor."""
        if known := LINKS[self.link].scale:
            return known
        spread = np.sqrt(self.weights @ (self.response - self.mean) ** 2 / max(self.weights.sum(), 1e-300))
        return float(spread) if spread > 1e-14 * abs(self.mean) else abs(self.mean) or 1.0

    @cached_property
    def nested(self) -> bool:
        """Whether some rows share a unit."""
        return self.units.clusters is not None or np.bincount(self.cases).max(initial=0) > 1

    def take(self, rows: np.ndarray) -> "Sample":
        return replace(
            self, columns=self.columns.take(rows), response=self.response[rows], cases=self.cases[rows]
        )


class Design:
    """The terms' columns less their means, in blocks of rows. The first term is the intercept."""

    def __init__(self, sample: Sample, terms: Sequence[Term], whole: bool = False) -> None:
        self.sample, self.terms, rows = sample, terms, sample.columns.rows
        size = max(rows if whole else 0, _MOST_CELLS // len(terms), 4096)
        self._blocks = [slice(start, start + size) for start in range(0, max(rows, 1), size)]
        first = (sample.columns.take(self._blocks[0]) if rows > size else sample.columns).design(terms)
        self.means = first.mean(1) if rows else np.zeros(len(terms))
        self.means[0] = 0
        first -= self.means[:, None]
        self.first = first

    def __iter__(self) -> Iterator[tuple[slice, np.ndarray]]:
        yield self._blocks[0], self.first
        for rows in self._blocks[1:]:
            block = self.sample.columns.take(rows).design(self.terms)
            block -= self.means[:, None]
            yield rows, block


class Fit:
    """The average of the penalised fits of some `members`, each a list of the terms' places.

    Each term's coefficient has a normal prior about zero, whose spread is in `widths`. `point` holds the
    coefficients of the terms less their `means`.
    """

    def __init__(
        self,
        design: Design,
        widths: np.ndarray,
        members: Sequence[np.ndarray] = (),
        start: np.ndarray | None = None,
    ) -> None:
        self.design, self.sample, self.means, self.widths = design, design.sample, design.means, widths
        self.members = list(members) or [np.arange(len(widths))]
        self._link, self._centre = LINKS[self.sample.link], np.zeros(len(widths))
        self._centre[0] = self._link.of_mean(self.sample.mean)
        linear = self.sample.link == "identity"
        self.dispersion = self._whole = self.sample.scale**2 if linear else 1.0
        self.gram: np.ndarray = np.empty(0)
        self._move_to(self._centre if start is None else self._uncentred(start, -1))
        self._converge()
        # Whether a mean leaves next to no residual.
        self.is_exact = linear and self.dispersion < 1e-8 * self._whole and len(self.eta) > 0

    @property
    def coefficients(self) -> np.ndarray:
        return self._uncentred(self.point)

    @property
    def penalty(self) -> np.ndarray:
        """The prior's precision in the units of `gram`, and never so small that rounding swamps it."""
        return np.maximum(self.dispersion / self.widths**2, 1e-13 * self.gram.diagonal())

    @property
    def size(self) -> float:
        """How many of the first member's numbers the data, and not the prior, settle."""
        return len(self.inverse) - float(self._penalty[self.members[0]] @ self.inverse.diagonal())

    @cached_property
    def inverse(self) -> np.ndarray:
        """Of the first member's curvature."""
        return self._solved(self.members[0], np.eye(len(self.members[0])))

    @cached_property
    def cases(self) -> np.ndarray:
        """For each term, the cases for which it is not zero. A case with several rows counts once in all."""
        cases, zero = self.sample.cases, -self.means[:, None]
        counts = self.sample.units.counts[cases] / np.bincount(cases)[cases]
        return sum(((block != zero) @ counts[rows] for rows, block in self.design), np.zeros(len(zero)))

    @one_thread()
    def draws(self, shifts: np.ndarray, random: np.random.Generator) -> np.ndarray:
        """One Newton step for each row of `shifts`, from the members in turn. The prior moves too."""
        scores, root = self._pulls
        pushes = shifts @ scores + random.standard_normal((len(shifts), len(root))) @ root.T
        drawn, first = np.empty_like(pushes), random.integers(count := len(self.members))
        for turn in range(min(count, len(shifts))):
            places, own = self.members[member := (first + turn) % count], drawn[turn::count]
            own[:] = self._points[member] + self.point - self._points.mean(0)
            own[:, places] += self._solved(places, pushes[turn::count, places].T).T
        return self._uncentred(drawn)

    def forget_rows(self) -> None:
        """Keep only what the coefficients and their draws need, which is small to hold and to send."""
        _ = self._pulls, self.cases
        del self.design, self.sample, self.eta, self.scores, self.curvatures

    def _uncentred(self, coefficients: np.ndarray, sign: int = 1) -> np.ndarray:
        """The coefficients of the terms as they are. The sign -1 goes the other way."""
        result = coefficients.copy()
        result[..., 0] -= sign * coefficients @ self.means
        return result

    def _solved(self, places: np.ndarray, slopes: np.ndarray) -> np.ndarray:
        return solved(self._curvature[places][:, places], slopes)

    def _move_to(self, point: np.ndarray) -> None:
        sample, known = self.sample, self._link.steady and self.gram.size
        self.point, self.loss, self.gradient = point, 0.0, np.zeros(len(point))
        self.eta, self.scores, self.curvatures = np.empty((3, sample.columns.rows))
        self.gram = self.gram if known else np.zeros((len(point),) * 2)
        with np.errstate(over="ignore", invalid="ignore"):
            for rows, block in self.design:
                self.eta[rows], weights = point @ block, sample.weights[rows]
                found = self._link.at(sample.response[rows], self.eta[rows])
                loss, self.scores[rows], self.curvatures[rows] = found
                self.loss += float(weights @ loss)
                self.gradient += block @ (weights * self.scores[rows])
                if not known:
                    scaled = block * np.sqrt(weights * self.curvatures[rows])
                    self.gram += scaled @ scaled.T

    def _converge(self) -> None:
        linear, single = self.sample.link == "identity", len(self.members) == 1
        for _ in range(60 if single else 4):
            self._penalty, before, last = self.penalty, self.point, self.dispersion
            target = self.gradient + self.gram @ (before - self._centre)
            self._curvature = self.gram + np.diag(self._penalty)
            vars(self).pop("inverse", None)
            self._points = np.tile(self._centre, (len(self.members), 1))
            for own, places in zip(self._points, self.members, strict=True):
                own[places] += self._solved(places, target[places])
            step = self._points.mean(0) - before
            gain, height = step @ self._curvature @ step, self._objective()
            if self._link.at is _gamma:
                # Its loss is a line on one side, down which a step could run far and then only crawl back.
                step /= max(np.sqrt(gain / self._curvature[0, 0]), 1)
            # An average of members is no minimum, so its loss may rise by a little.
            slack = 1e-12 * abs(height) + last * (1e-9 if single else len(step))
            for _ in range(40):
                self._move_to(before + step)
                if self._objective() <= height + slack:
                    break
                step /= 2
            self.dispersion = self._dispersion()
            if (gain <= 1e-3 * last or linear) and self.dispersion > last / 2:
                break

    def _objective(self) -> float:
        return self.loss + float(self._penalty @ (self.point - self._centre) ** 2) / 2

    def _dispersion(self) -> float:
        weights = self.sample.weights
        if self.sample.link == "logit" or not (cases := weights.sum()):
            return self._whole
        # With no residual to go by, the noise may be all there is.
        left = cases - self.size
        squares = float(weights @ (self.scores**2 / self.curvatures)) + max(1 - left, 0) * self._whole
        return max(squares / max(left, 1), 1e-18 * self._whole)

    @cached_property
    def _pulls(self) -> tuple[np.ndarray, np.ndarray]:
        """The units' scores, and a root of the variance that the prior and the unseen noise add to them."""
        variance = self._unseen_noise() + np.diag(self.penalty)
        return self._unit_scores(), np.linalg.cholesky(variance * self.dispersion)

    def _unit_scores(self) -> np.ndarray:
        """(units, terms): each unit's score, as it would be had the fit not seen that unit."""
        sample, units, first = self.sample, self.sample.units, self.members[0]
        scores: Any = sum(
            units.fold(sample.cases[rows]) @ (block * self.scores[rows]).T for rows, block in self.design
        )
        # A unit's leverage, in the direction in which it pulls the fit.
        pulls, held = scores[:, first] @ self.inverse, np.zeros(units.count)
        own = np.where(units.loadings == units.weights, units.weights, 1)[sample.cases] * self.curvatures
        for rows, block in self.design:
            unit = units.of_case[sample.cases[rows]]
            moved = np.einsum("pr,rp->r", block[first], pulls[unit])
            held += np.bincount(unit, own[rows] * moved**2, units.count)
        leverage = held / np.maximum((pulls * scores[:, first]).sum(1), 1e-300)
        return scores / (1 - leverage.clip(0, 0.9))[:, None]

    def _unseen_noise(self) -> np.ndarray:
        """The variance that the residuals cannot show, because the fit follows them.

        That is so for a case that has a term to itself, or a group in which an event never happens. There the
        model's own variance stands in, as far as a row's predictor is uncertain.
        """
        variance = np.zeros_like(self.gram)
        for rows, block in self.design:
            own, curvatures = block[self.members[0]], self.curvatures[rows]
            uncertain = np.einsum("pr,pr->r", self.inverse @ own, own) * np.maximum(curvatures, 1)
            some = np.flatnonzero(uncertain > 0.05)
            sizes = uncertain[some].clip(max=1) * np.sqrt((self.sample.weights[rows] * curvatures)[some])
            scaled = block[:, some] * sizes
            variance += scaled @ scaled.T
        return variance
