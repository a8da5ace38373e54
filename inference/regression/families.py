"""The Family seam: how one kind of column is fitted, and the law that its fitted parts make.

A family is a frozen record of plain numbers. Its parts are regressions and the noise's shape. The law scores
a value, draws it through its noise and finds the noise behind it, as any other law does.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor
from torch.distributions import Beta
from torch.distributions import Normal as NormalDistribution

from causalzoo.inference.regression import noise
from causalzoo.inference.regression.glm import Fit
from causalzoo.inference.regression.parts import MEAN, SPREAD, TOPS, ZEROS, AnyParts, PartFitter
from causalzoo.scm.expressions import Call, Expression, constant
from causalzoo.scm.laws import Categorical, Law, Ordinal
from causalzoo.scm.nesting import with_leaves
from causalzoo.scm.numeric import Continuous, Count, WithAtoms


class Family:
    """It makes no value below `low` or above `high`."""

    name: ClassVar[str]
    low, high = -math.inf, math.inf

    def fit(self, rows: PartFitter) -> None:
        raise NotImplementedError

    def law(self, parts: AnyParts) -> Law:
        raise NotImplementedError


def _call(function: Callable[..., Tensor], *operands: Expression, shape: tuple[int, ...] = ()) -> Any:
    return Call(shape, function, operands)


@dataclass(frozen=True)
class _Exp:
    """exp(`power` × a predictor), which is held between `low` and `high`."""

    power: float = 1.0
    low: float = -300.0
    high: float = 300.0

    def __call__(self, eta: Tensor) -> Tensor:
        return (eta if self.power == 1 else self.power * eta).clamp(self.low, self.high).exp()


def _scale(parts: AnyParts) -> Expression:
    """The root of the variance whose log the spread's regression gives."""
    return _call(_Exp(0.5), parts.predictor(SPREAD))


def _left_out(mean: Fit, squares: np.ndarray) -> np.ndarray:
    """Squared residuals, less the share of them that the fit took for signal."""
    cases = mean.sample.weights.sum()
    return squares * cases / max(cases - mean.size, min(cases, 1), 1e-300) if cases else squares


@dataclass(frozen=True)
class Normal(Family):
    """Least squares, and normal noise of one spread."""

    name = "normal"

    def fit(self, rows: PartFitter) -> None:
        mean = rows.regress(MEAN, rows.response, "identity")
        rows.spread(_left_out(mean, mean.scores**2) + 1e-18 * mean.sample.scale**2, learned=False)

    def law(self, parts: AnyParts) -> Law:
        arguments = [parts.predictor(MEAN), _scale(parts)]
        return Continuous(with_leaves(NormalDistribution(0.0, 1.0, validate_args=False), Tensor, arguments))


@dataclass(frozen=True)
class Real(Family):
    """Least squares. The spread follows the parents, and the noise has the residuals' shape."""

    name = "real"

    def fit(self, rows: PartFitter) -> None:
        mean = rows.regress(MEAN, rows.response, "identity")
        squares = _left_out(mean, mean.scores**2) + 1e-18 * mean.sample.scale**2
        rows.shape(np.copysign(np.sqrt(squares / np.exp(rows.spread(squares))), mean.scores))

    def law(self, parts: AnyParts) -> Law:
        return Continuous(noise.Shaped(loc=parts.predictor(MEAN), scale=_scale(parts), shape=parts.shape()))


@dataclass(frozen=True)
class Positive(Family):
    """The log of the mean is a sum of terms, and the noise multiplies it."""

    name, low = "positive", 0.0

    def fit(self, rows: PartFitter) -> None:
        mean = rows.regress(MEAN, rows.response, "positive")
        logs, weights = np.log(rows.response) - mean.eta, mean.sample.weights
        below = weights @ logs / max(weights.sum(), 1e-300)
        variances = np.exp(rows.spread(_left_out(mean, (logs - below) ** 2) + 1e-18))
        # The log lies below the log of the mean by about half its variance.
        logs -= below * variances * weights.sum() / max(weights @ variances, 1e-300)
        rows.shape(np.copysign(np.sqrt(_left_out(mean, logs**2) / variances), logs))

    def law(self, parts: AnyParts) -> Law:
        average = _call(_Exp(), parts.predictor(MEAN))
        return Continuous(noise.LogShaped(average=average, scale=_scale(parts), shape=parts.shape()))


@dataclass(frozen=True)
class Counts(Family):
    """The log of the mean is a sum of terms, and the variance is a multiple of the mean."""

    name, low = "count", 0.0
    least: int = 0

    def fit(self, rows: PartFitter) -> None:
        mean = rows.regress(MEAN, rows.response - self.least, "count")
        rows.spread(_left_out(mean, mean.scores**2 / mean.curvatures) + 1e-6)

    def law(self, parts: AnyParts) -> Law:
        average = _call(_Exp(low=-30, high=14), parts.predictor(MEAN))
        ratio = _call(_Exp(low=1e-6, high=10), parts.predictor(SPREAD))  # never under a Poisson's
        return Count(noise.Overdispersed(average=average, ratio=ratio, least=self.least))


@dataclass(frozen=True)
class ZeroInflated(Family):
    """A hurdle: one regression for whether it is zero, and others for how large it is if not."""

    name, low = "zero_inflated", 0.0
    whole: bool = False

    @property
    def above(self) -> Family:
        return Counts(1) if self.whole else Positive()

    def fit(self, rows: PartFitter) -> None:
        zero = rows.response == 0
        rows.regress(ZEROS, zero * 1.0, "logit")
        self.above.fit(rows.where(~zero))

    def law(self, parts: AnyParts) -> Law:
        gate, above = _call(torch.sigmoid, parts.predictor(ZEROS)), vars(self.above.law(parts))
        return (Count if self.whole else WithAtoms)(noise.Hurdle(above["distribution"], gate=gate))


def _concentrations(eta: Tensor, spread: Tensor) -> Tensor:
    """Of a beta whose variance is exp(spread) × mean × (1 − mean)."""
    size = (-spread).clamp(0.05, 30).expm1().unsqueeze(-1)
    return size * torch.stack([eta, -eta], -1).clamp(-30, 30).sigmoid()


@dataclass(frozen=True)
class Bounded(Family):
    """The log odds of its share of the range are a sum of terms. `ends` says which ends it can reach."""

    name = "bounded"
    low: float = 0.0
    high: float = 1.0
    at_low: bool = False
    at_high: bool = False

    def fit(self, rows: PartFitter) -> None:
        for part, reached, end in ((ZEROS, self.at_low, self.low), (TOPS, self.at_high, self.high)):
            if reached:
                rows.regress(part, (rows.response == end) * 1.0, "logit")
                rows = rows.where(rows.response != end)
        mean = rows.regress(MEAN, (rows.response - self.low) / (self.high - self.low), "share")
        rows.spread(_left_out(mean, mean.scores**2 / mean.curvatures) + 1e-12)

    def law(self, parts: AnyParts) -> Law:
        both = _call(_concentrations, parts.predictor(MEAN), parts.predictor(SPREAD), shape=(2,))
        at_low, at_high = (
            _call(torch.sigmoid, parts.predictor(part)) if reached else constant(torch.tensor(0.0))
            for part, reached in ((ZEROS, self.at_low), (TOPS, self.at_high))
        )
        share = with_leaves(Beta(1.0, 1.0, validate_args=False), Tensor, [both])
        distribution = noise.Ended(base=share, at_low=at_low, at_high=at_high, low=self.low, high=self.high)
        return WithAtoms(distribution) if self.at_low or self.at_high else Continuous(distribution)


def _between_cuts(*etas: Tensor) -> Tensor:
    above = torch.stack(torch.broadcast_tensors(*etas), -1).cummin(-1).values.sigmoid()
    return torch.nn.functional.pad(above, (1, 0), value=1) - torch.nn.functional.pad(above, (0, 1))


@dataclass(frozen=True)
class Ordered(Family):
    """Cumulative log odds, of `count` states or of a number with a few whole `values`."""

    name = "ordinal"
    count: int
    values: tuple[float, ...] = ()

    def fit(self, rows: PartFitter) -> None:
        levels = np.searchsorted(self.values, rows.response) if self.values else rows.response
        rows.cumulative(levels, self.count)

    def law(self, parts: AnyParts) -> Law:
        etas = (parts.predictor(MEAN, cut) for cut in range(self.count - 1))
        probs = _call(_between_cuts, *etas, shape=(self.count,))
        return Count(noise.Graded(probs=probs, values=tuple(self.values))) if self.values else Ordinal(probs)


@dataclass(frozen=True)
class _Softmax:
    reference: int

    def __call__(self, *etas: Tensor) -> Tensor:
        # The states lie first in memory, along which torch stacks and sums several times as fast.
        if len(etas) == 1:
            return torch.stack([-etas[0], etas[0]]).sigmoid().movedim(0, -1)
        every = [*etas[: self.reference], etas[0].new_zeros(()), *etas[self.reference :]]
        return torch.stack(torch.broadcast_tensors(*every)).softmax(0).movedim(0, -1)


@dataclass(frozen=True)
class States(Family):
    """The log odds of each state against the `reference`, each from the cases in those two."""

    name = "states"
    count: int
    reference: int = 0

    @property
    def others(self) -> dict[str, int]:
        """The state of each part."""
        others = [state for state in range(self.count) if state != self.reference]
        return {MEAN if self.count == 2 else f"{MEAN} {state}": state for state in others}

    def fit(self, rows: PartFitter) -> None:
        for part, state in self.others.items():
            own = rows.where((rows.response == state) | (rows.response == self.reference))
            own.regress(part, (own.response == state) * 1.0, "logit", (self.reference, state))

    def law(self, parts: AnyParts) -> Law:
        etas = map(parts.predictor, self.others)
        return Categorical(_call(_Softmax(self.reference), *etas, shape=(self.count,)))


FAMILIES: dict[str, Any] = {
    family.name: family for family in (Normal, Real, Positive, Counts, ZeroInflated, Bounded, Ordered, States)
}
KINDS = ("normal", "real", "positive", "zero_inflated", "bounded", "count")  # that a user may ask for
_MOST_GRADES = 11
_SMALL_COUNT = 10  # whole numbers that never fall so low are as well taken for real ones


def of_states(codes: np.ndarray, count: int, ordinal: bool) -> Family:
    commonest = int(np.bincount(codes, minlength=count).argmax())
    return Ordered(count) if ordinal else States(count, commonest if count > 2 else 0)


def of_kind(kind: str, values: np.ndarray) -> Family | None:
    """The family of one of the `KINDS` for a column's filled `values`, or None if they lie outside it."""
    low, high = (float(values.min()), float(values.max())) if len(values) else (1.0, 1.0)
    whole = bool((values == values.round()).all())
    if kind == "bounded":
        usual = 0.0, 1.0 if high <= 1 else 100.0
        ends = usual if low >= 0 and high <= 100 else (math.floor(low), math.ceil(high))
        return Bounded(ends[0], ends[1], low == ends[0], high == ends[1]) if ends[0] < ends[1] else None
    return {
        "normal": Normal(),
        "real": Real(),
        "positive": Positive() if low > 0 else None,
        "zero_inflated": ZeroInflated(whole) if low >= 0 else None,
        "count": Counts() if low >= 0 and whole else None,
    }[kind]


def candidates(values: np.ndarray, graded: bool, nonnegative: bool) -> list[Family]:
    """The families that a number's `values` allow, plainest first. With `nonnegative`, none goes below 0."""
    distinct = np.unique(values)
    if len(distinct) < 2 and not nonnegative:
        return [Real()]
    low, high, whole = distinct[0], distinct[-1], bool((distinct == distinct.round()).all())
    small = whole and low < _SMALL_COUNT
    offered = {
        "real": not nonnegative,
        "positive": not small or nonnegative,
        "bounded": low >= 0 and not whole and (high <= 1 or 90 < high <= 100),
        "count": small and not (nonnegative and low > 0),
        "zero_inflated": low == 0,
    }
    found = [own for kind in offered if offered[kind] and (own := of_kind(kind, values))]
    few = graded and whole and len(distinct) > 1 and high - low < _MOST_GRADES
    return [*found, Ordered(len(distinct), tuple(distinct.tolist()))] if few else found
