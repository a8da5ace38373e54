"""Fit a mean by quasi-likelihood, which is right whatever the noise, and draw it by reweighting units."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg, special

from causalzoo.inference.learning.units import Units
from causalzoo.inference.numerics.threads import one_thread
from causalzoo.inference.regression.design import Design
from causalzoo.inference.regression.terms import Columns, Term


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
    def size(self) -> float:
        return float(self.weights.sum())

    @cached_property
    def mean(self) -> float:
        return float(self.weights @ self.response / max(self.size, 1e-300))

    @cached_property
    def scale(self) -> float:
        """The size of a large effect on the linear predictor."""
        if known := LINKS[self.link].scale:
            return known
        spread = np.sqrt(self.weights @ (self.response - self.mean) ** 2 / max(self.size, 1e-300))
        return float(spread) if spread > 1e-14 * abs(self.mean) else abs(self.mean) or 1.0

    @cached_property
    def nested(self) -> bool:
        """Whether some rows share a unit."""
        return self.units.clusters is not None or np.bincount(self.cases).max(initial=0) > 1

    def take(self, rows: np.ndarray) -> "Sample":
        return replace(
            self, columns=self.columns.take(rows), response=self.response[rows], cases=self.cases[rows]
        )


class Fit:
    """The average of the penalised fits of some `members`, each a list of the places of its terms.

    `widths` gives each term the spread of its coefficient's normal prior about zero. Those terms that all
    members have stand first. `point` holds the coefficients of the design's centred columns.
    """

    def __init__(
        self,
        sample: Sample,
        widths: Mapping[Term, float],
        members: Sequence[np.ndarray] = (),
        start: np.ndarray | None = None,
        whole: bool = False,
    ) -> None:
        self.sample, self.design = sample, Design(sample.columns, list(widths), whole)
        self.widths, self.means = np.array(list(widths.values())), self.design.means
        self.members = list(members) or [np.arange(len(widths))]
        self._link, self._offsets, self._centre = LINKS[sample.link], self.design.offsets, 0 * self.widths
        self._centre[0] = self._link.of_mean(sample.mean)
        self.dispersion = self._whole = sample.scale**2 if sample.link == "identity" else 1.0
        self.gram: np.ndarray = np.empty(0)
        self.eta, self.scores, self.curvatures = np.empty((3, sample.columns.rows))
        self._move_to(self._centre if start is None else self._uncentred(start, -1))
        self._converge()
        # Whether a mean leaves next to no residual.
        self.is_exact = sample.link == "identity" and self.dispersion < 1e-8 * self._whole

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
        return len(self.members[0]) - float(self._penalty @ self.inverse.diagonal())

    @cached_property
    def inverse(self) -> np.ndarray:
        """Of the first member's curvature, with zeros for the other terms."""
        inverse, own = np.zeros_like(self.gram), np.ix_(self.members[0], self.members[0])
        inverse[own] = solved(self._curvature[own], np.eye(len(self.members[0])))
        return inverse

    @cached_property
    def cases(self) -> np.ndarray:
        """For each term, the cases for which it is not zero. A case with several rows counts once in all."""
        cases = self.sample.cases
        return self.design.where_not_zero(self.sample.units.counts[cases] / np.bincount(cases)[cases])

    @one_thread()
    def draws(self, shifts: np.ndarray, random: np.random.Generator) -> np.ndarray:
        """One Newton step for each row of `shifts`, from the members in turn. The prior moves too."""
        scores, root = self._pulls
        pushes = shifts @ scores + random.standard_normal((len(shifts), len(root))) @ root.T
        member = (np.arange(len(shifts)) + random.integers(len(self.members))) % len(self.members)
        starts = self._points + self.point - self._points.mean(0)
        return self._uncentred(starts[member] + self._steps(pushes, member))

    def forget_rows(self) -> None:
        """Keep only what the coefficients and their draws need, which is small to hold and to send."""
        _ = self._pulls, self.cases
        del self.design, self.sample, self.eta, self.scores, self.curvatures

    def _uncentred(self, coefficients: np.ndarray, sign: int = 1) -> np.ndarray:
        """The coefficients of the terms as they are. The sign -1 goes the other way."""
        result = coefficients.copy()
        result[..., 0] -= sign * coefficients @ self._offsets
        return result

    def _steps(self, pushes: np.ndarray, member: np.ndarray) -> np.ndarray:
        """Each push over the curvature of its member. The terms that all have are eliminated once."""
        if len(self.members) == 1:
            return solved(self._curvature, pushes.T).T
        common = int((np.bincount(np.concatenate(self.members)) == len(self.members)).cumprod().sum())
        (inner, cross), (_, outer) = (
            np.hsplit(own, [common]) for own in np.vsplit(self._curvature, [common])
        )
        both = solved(inner, np.hstack([cross, pushes[:, :common].T])).T
        slopes, steps = both[: len(outer)], both[len(outer) :]
        outer, left = outer - slopes @ cross, pushes[:, common:] - steps @ cross
        further = np.zeros_like(left)
        for number, places in enumerate(self.members):
            if len(places := places[places >= common] - common) and len(
                rows := np.flatnonzero(member == number)
            ):
                own = rows[:, None], places
                further[own] = solved(outer[places[:, None], places], left[own].T).T
        return np.hstack([steps - further @ slopes, further])

    def _move_to(self, point: np.ndarray) -> None:
        sample, known = self.sample, self._link.steady and self.gram.size
        self.point, self.loss, self._squares, self.gradient = point, 0.0, 0.0, np.zeros(len(point))
        self.gram = self.gram if known else np.zeros((len(point),) * 2)
        with np.errstate(over="ignore", invalid="ignore"):
            for rows, block in self.design:
                self.eta[rows], weights = block.combined(point), sample.weights[rows]
                found = self._link.at(sample.response[rows], self.eta[rows])
                loss, self.scores[rows], self.curvatures[rows] = found
                self.loss += float(weights @ loss)
                self.gradient += block.sums(scores := weights * self.scores[rows])
                self._squares += float(scores @ (self.scores[rows] / self.curvatures[rows]))
                if not known:
                    self.gram += block.gram(weights * self.curvatures[rows])

    def _converge(self) -> None:
        linear, count = self.sample.link == "identity", len(self.members)
        for _ in range(60 if count == 1 else 4):
            self._penalty, before, last = self.penalty, self.point, self.dispersion
            self._curvature = self.gram + np.diag(self._penalty)
            vars(self).pop("inverse", None)
            target = self.gradient + self.gram @ (before - self._centre)
            self._points = self._centre + self._steps(np.tile(target, (count, 1)), np.arange(count))
            step = self._points.mean(0) - before
            gain, height = step @ self._curvature @ step, self._objective()
            if self._link.at is _gamma:
                # Its loss is a line on one side, down which a step could run far and then only crawl back.
                step /= np.sqrt(max(gain / self._curvature[0, 0], 1))
            # An average of members is no minimum, so its loss may rise by a little.
            slack = 1e-12 * abs(height) + last * (1e-9 if count == 1 else len(step))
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
        if self.sample.link == "logit" or not (cases := self.sample.size):
            return self._whole
        # With no residual to go by, the noise may be all there is.
        left = cases - self.size
        squares = self._squares + max(1 - left, 0) * self._whole
        return max(squares / max(left, 1), 1e-18 * self._whole)

    @cached_property
    def _pulls(self) -> tuple[np.ndarray, np.ndarray]:
        """Each unit's score, as it would be had the fit not seen that unit, and a root of the variance that
        the prior and the unseen noise add.
        """
        variance = self._unseen_noise() + np.diag(self.penalty)
        scores, leverages = self.unit_scores()
        return scores / (1 - leverages)[:, None], np.linalg.cholesky(variance * self.dispersion)

    def unit_scores(self) -> tuple[np.ndarray, np.ndarray]:
        """(units, terms) of scores, and each unit's leverage in the direction in which it pulls the fit."""
        cases, units = self.sample.cases, self.sample.units
        scores: Any = sum(
            block.sums(units.fold(cases[rows]) * self.scores[rows]) for rows, block in self.design
        )
        pulls, held = scores @ self.inverse, np.zeros(units.count)
        own = np.where(units.loadings == units.weights, units.weights, 1)[cases] * self.curvatures
        for rows, block in self.design:
            unit = units.of_case[cases[rows]]
            held += np.bincount(unit, own[rows] * block.paired(pulls, unit) ** 2, units.count)
        return scores, (held / np.maximum(np.einsum("up,up->u", pulls, scores), 1e-300)).clip(0, 0.9)

    def _unseen_noise(self) -> np.ndarray:
        """The variance that the residuals cannot show, because the fit follows them.

        That is so for a case that has a term to itself, or a group in which an event never happens. There the
        model's own variance stands in, as far as a row's predictor is uncertain.
        """
        variance = np.zeros_like(self.gram)
        for rows, block in self.design:
            curvatures = self.curvatures[rows]
            uncertain = block.quadratic(self.inverse) * np.maximum(curvatures, 1)
            if (shares := np.where(uncertain > 0.05, uncertain.clip(max=1) ** 2, 0)).any():
                variance += block.gram(shares * self.sample.weights[rows] * curvatures)
        return variance
