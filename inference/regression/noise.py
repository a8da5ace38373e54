"""The distributions of learned numbers. Each maps a standard normal score to a value, and knows its mean."""

import math
from typing import Any

import torch
from torch import Tensor
from torch.distributions import NegativeBinomial, constraints
from torch.special import ndtri

from causalzoo.inference.numerics.chebyshev import interpolated
from causalzoo.inference.regression.shapes import STEP, knot_scores, quadrature
from causalzoo.scm.families import Built, ZeroInflated
from causalzoo.scm.laws import pick
from causalzoo.scm.numeric import log_mass
from causalzoo.scm.quantiles import from_score, lower_tail, score

_TINY = 1e-15


class Scored(Built):
    """Built from keywords, which may be a record's expressions."""

    has_moments = True  # its mean and stddev hold for any batch

    def __init__(self, **parts: Any) -> None:
        super().__init__(parts.pop("base", None), **parts)


class Shaped(Scored):
    """loc + scale × Q(z), where Q has mean 0 and is linear between the values in `shape`, and beyond them."""

    support = constraints.real
    loc: Tensor
    scale: Tensor
    shape: Tensor

    @property
    def mean(self) -> Tensor:
        return self.loc

    @property
    def stddev(self) -> Tensor:
        basis, weights = map(self.shape.new_tensor, quadrature(self.shape.shape[-1]))
        return self.scale * ((self.shape @ basis) ** 2 @ weights).sqrt()

    def from_score(self, z: Tensor) -> Tensor:
        shape, place = self.shape, z / STEP + self.shape.shape[-1] // 2
        piece = place.floor().nan_to_num(0).clamp(0, shape.shape[-1] - 2).long()
        start, rise = (own[piece] if own.ndim == 1 else pick(own, piece) for own in (shape, shape.diff()))
        return torch.addcmul(self.loc, self.scale, torch.addcmul(start, place - piece, rise))

    def to_score(self, value: Tensor) -> Tensor:
        return self._inverted(value)[0]

    def log_prob(self, value: Tensor) -> Tensor:
        z, slope = self._inverted(value)
        return -(z**2 + math.log(2 * math.pi)) / 2 - (slope * self.scale).log()

    def _inverted(self, value: Tensor) -> tuple[Tensor, Tensor]:
        standard = (value - self.loc) / self.scale
        piece = (standard.unsqueeze(-1) > self.shape[..., 1:-1]).sum(-1)
        start, slope = pick(self.shape, piece), pick(self.shape.diff() / STEP, piece)
        return STEP * (piece - self.shape.shape[-1] // 2) + (standard - start) / slope, slope


class LogShaped(Scored):
    """mean × exp(scale × Q(z)), divided by what keeps the mean as it is."""

    support = constraints.positive
    average: Tensor
    scale: Tensor
    shape: Tensor

    @property
    def mean(self) -> Tensor:
        return self.average

    @property
    def stddev(self) -> Tensor:
        log_ratio = self._log_moment(2 * self.scale) - 2 * self._log_moment(self.scale)
        return self.average * log_ratio.expm1().relu().sqrt()

    def from_score(self, z: Tensor) -> Tensor:
        return self._logs().from_score(z).clamp(-700, 700).exp()

    def to_score(self, value: Tensor) -> Tensor:
        return self._logs().to_score(value.log())

    def log_prob(self, value: Tensor) -> Tensor:
        return self._logs().log_prob(value.log()) - value.log()

    def _logs(self) -> Shaped:
        if self.shape.shape[-2:-1].numel() > 1:
            moment = self._log_moment(self.scale)
        else:  # draws of the parameters need far fewer digits than a counterfactual at their centre
            moment = interpolated(
                self._log_moment, self.scale, *((40, 1e-11) if self.shape.ndim == 1 else (16, 1e-4))
            )
        return Shaped(loc=self.average.log() - moment, scale=self.scale, shape=self.shape)

    def _log_moment(self, scale: Tensor) -> Tensor:
        """log E exp(scale × Q), piece by piece."""
        edges = self.shape.new_tensor(knot_scores(self.shape.shape[-1]))
        slopes = scale.unsqueeze(-1) * self.shape.diff() / STEP
        at_zero = scale.unsqueeze(-1) * self.shape[..., :-1] - slopes * edges[:-1]
        edges[0], edges[-1] = -1e3, 1e3
        return (at_zero + slopes**2 / 2 + log_mass(edges[:-1] - slopes, edges[1:] - slopes)).logsumexp(-1)


class Overdispersed(Scored):
    """A negative binomial count, `least` or more, whose variance is `ratio` times its mean above that."""

    support = constraints.nonnegative_integer
    average: Tensor
    ratio: Tensor
    least: int

    @property
    def mean(self) -> Tensor:
        return self.average + self.least

    @property
    def stddev(self) -> Tensor:
        return (self.average * self.ratio).sqrt()

    def log_prob(self, value: Tensor) -> Tensor:
        return self._above().log_prob(value - self.least)

    def to_score(self, value: Tensor) -> Tensor:
        return torch.where(value < self.least, -math.inf, score(self._above(), (value - self.least).relu()))

    def from_score(self, z: Tensor) -> Tensor:
        return from_score(self._above(), z) + self.least

    def _above(self) -> NegativeBinomial:
        odds = self.ratio - 1
        return NegativeBinomial(self.average / odds, logits=odds.log(), validate_args=False)


class Graded(Scored):
    """One of a few whole `values`, with the chances `probs`."""

    support = constraints.real
    probs: Tensor
    values: tuple[float, ...]

    @property
    def mean(self) -> Tensor:
        return self.probs @ self.probs.new_tensor(self.values)

    @property
    def stddev(self) -> Tensor:
        return (self.probs @ self.probs.new_tensor(self.values) ** 2 - self.mean**2).relu().sqrt()

    def log_prob(self, value: Tensor) -> Tensor:
        return (self.probs * (value.unsqueeze(-1) == value.new_tensor(self.values))).sum(-1).log()

    def to_score(self, value: Tensor) -> Tensor:
        reached = value.unsqueeze(-1) >= value.new_tensor(self.values)
        below, above = (self.probs * reached).sum(-1), (self.probs * ~reached).sum(-1)
        return torch.where(below < 0.5, ndtri(below), -ndtri(above))

    def from_score(self, z: Tensor) -> Tensor:
        place = (lower_tail(z).unsqueeze(-1) > self.probs.cumsum(-1)[..., :-1]).sum(-1)
        return z.new_tensor(self.values)[place]


class Hurdle(ZeroInflated):
    """Its `base` is never zero, and knows its moments."""

    has_moments = True

    @property
    def stddev(self) -> Tensor:
        return ((1 - self.gate) * (self.base.stddev**2 + self.gate * self.base.mean**2)).sqrt()


class Ended(Scored):
    """`low` with the chance `at_low`, else `high` with the chance `at_high`, else low + width × `base`."""

    base: Any
    at_low: Tensor
    at_high: Tensor
    low: float
    high: float

    @property
    def support(self) -> Any:
        return constraints.interval(self.low, self.high)

    @property
    def mean(self) -> Tensor:
        return self.low + (self.high - self.low) * self._moment(self.base.mean)

    @property
    def stddev(self) -> Tensor:
        mean, square = self.base.mean, self.base.variance + self.base.mean**2
        return (self.high - self.low) * (self._moment(square) - self._moment(mean) ** 2).relu().sqrt()

    def log_prob(self, value: Tensor) -> Tensor:
        within = (self._between / (self.high - self.low)).log() + self.base.log_prob(self._inside(value))
        end = torch.where(value <= self.low, self.at_low, (1 - self.at_low) * self.at_high)
        return torch.where((value > self.low) & (value < self.high), within, end.clamp(min=1e-300).log())

    def to_score(self, value: Tensor) -> Tensor:
        below = lower_tail(score(self.base, self._inside(value)))
        z = ndtri((self.at_low + self._between * below * (value > self.low)).clamp(1e-300, 1 - _TINY))
        return torch.where(value >= self.high, math.inf, z)

    def from_score(self, z: Tensor) -> Tensor:
        below = (lower_tail(z) - self.at_low) / self._between
        share = from_score(self.base, ndtri(below.clamp(_TINY, 1 - _TINY)))
        value = torch.where(below <= 0, self.low, self.low + (self.high - self.low) * share)
        return torch.where((below >= 1) & (self.at_high > 0), self.high, value)

    @property
    def _between(self) -> Tensor:
        return ((1 - self.at_low) * (1 - self.at_high)).clamp(min=1e-300)

    def _moment(self, of_beta: Tensor) -> Tensor:
        return self._between * of_beta + (1 - self.at_low) * self.at_high

    def _inside(self, value: Tensor) -> Tensor:
        """The share of the range, or a harmless one at its ends."""
        share = (value - self.low) / (self.high - self.low)
        return torch.where((value > self.low) & (value < self.high), share, 0.5)
