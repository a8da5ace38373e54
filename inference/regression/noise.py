"""The distributions of learned numbers. Each maps a standard normal score to a value, and knows its mean."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from scipy import special
from torch import Tensor
from torch.distributions import Beta, Distribution, constraints
from torch.special import ndtri

from causalzoo.inference.numerics.chebyshev import interpolated
from causalzoo.inference.regression.shapes import STEP, knot_scores, quadrature
from causalzoo.scm.families import ZeroInflated
from causalzoo.scm.laws import pick
from causalzoo.scm.numeric import Numeric, log_mass, truncated
from causalzoo.scm.quantiles import lower_tail

_TINY = 1e-15


class Scored(Distribution):
    """Built from keywords, which may be a record's expressions."""

    arg_constraints: ClassVar[dict[str, Any]] = {}
    has_moments = True  # its mean and stddev hold for any batch

    def __init__(self, **parts: Any) -> None:
        vars(self).update(parts)
        super().__init__(validate_args=False)

    def __repr__(self) -> str:
        return f"{type(self).__name__}()"

    def to_score(self, value: Tensor) -> Tensor:
        raise NotImplementedError

    def from_score(self, z: Tensor) -> Tensor:
        raise NotImplementedError

    def cdf(self, value: Tensor) -> Tensor:
        return lower_tail(self.to_score(value))

    def icdf(self, value: Tensor) -> Tensor:
        return self.from_score(ndtri(value))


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
                self._log_moment, self.scale, *((40, 1e-11) if self.shape.ndim == 1 else (12, 1e-4))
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
        size, count = self.average / (self.ratio - 1), value - self.least
        ways = (count + size).lgamma() - size.lgamma() - (count + 1).lgamma()
        return ways - size * self.ratio.log() + count * (1 - 1 / self.ratio).log()

    def to_score(self, value: Tensor) -> Tensor:
        operands = self.average / (self.ratio - 1), (value - self.least + 1).relu(), 1 / self.ratio
        z = _from_tails(_special(special.betainc, *operands), _special(special.betaincc, *operands))
        return torch.where(value < self.least, -math.inf, z)

    def from_score(self, z: Tensor) -> Tensor:
        """Adds up the chances of 0, 1, 2 and so on, for those cases that have not yet reached theirs."""
        parts = torch.broadcast_tensors(
            self.average / (self.ratio - 1), self.ratio, lower_tail(z).clamp(max=1 - 1e-10)
        )
        size, ratio, left = (part.detach().reshape(-1) for part in parts)
        log_chance, growth = -size * ratio.log(), 1 - 1 / ratio
        counts, going, count = torch.zeros_like(left), torch.arange(len(left), device=left.device), 0
        while len(going):
            passed = torch.zeros_like(left)
            for _ in range(4 + count // 2):
                left = left - log_chance.exp()
                passed += left > 0
                log_chance = log_chance + (growth * (size + count) / (count + 1)).log()
                count += 1
            counts[going] += passed
            more = (left > 0) & ((log_chance > -40) | (growth * (size + count) > count))
            going, size, left, log_chance, growth = (
                own[more] for own in (going, size, left, log_chance, growth)
            )
        return counts.reshape(parts[0].shape) + self.least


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
        return _from_tails((self.probs * reached).sum(-1), (self.probs * ~reached).sum(-1))

    def from_score(self, z: Tensor) -> Tensor:
        place = (lower_tail(z).unsqueeze(-1) > self.probs.cumsum(-1)[..., :-1]).sum(-1)
        return z.new_tensor(self.values)[place]


class Hurdle(ZeroInflated):
    """Its `base` is never zero, and knows its moments."""

    has_moments = True

    @property
    def stddev(self) -> Tensor:
        return ((1 - self.gate) * (self.base.stddev**2 + self.gate * self.base.mean**2)).sqrt()


class EndedBeta(Scored):
    """`low` with the chance `at_low`, else `high` with the chance `at_high`, else a beta between them."""

    concentrations: Tensor
    at_low: Tensor
    at_high: Tensor
    low: float
    high: float

    @property
    def support(self) -> Any:
        return constraints.interval(self.low, self.high)

    @property
    def mean(self) -> Tensor:
        return self.low + (self.high - self.low) * self._moment(self._beta.mean)

    @property
    def stddev(self) -> Tensor:
        mean, square = self._beta.mean, self._beta.variance + self._beta.mean**2
        return (self.high - self.low) * (self._moment(square) - self._moment(mean) ** 2).relu().sqrt()

    def log_prob(self, value: Tensor) -> Tensor:
        within = (self._between / (self.high - self.low)).log() + self._beta.log_prob(self._inside(value))
        end = torch.where(value <= self.low, self.at_low, (1 - self.at_low) * self.at_high)
        return torch.where((value > self.low) & (value < self.high), within, end.clamp(min=1e-300).log())

    def to_score(self, value: Tensor) -> Tensor:
        below = _special(special.betainc, *self.concentrations.unbind(-1), self._inside(value))
        z = ndtri((self.at_low + self._between * below * (value > self.low)).clamp(1e-300, 1 - _TINY))
        return torch.where(value >= self.high, math.inf, z)

    def from_score(self, z: Tensor) -> Tensor:
        below = (lower_tail(z) - self.at_low) / self._between
        share = _special(special.betaincinv, *self.concentrations.unbind(-1), below.clamp(_TINY, 1 - _TINY))
        value = torch.where(below <= 0, self.low, self.low + (self.high - self.low) * share)
        return torch.where((below >= 1) & (self.at_high > 0), self.high, value)

    @property
    def _beta(self) -> Beta:
        return Beta(*self.concentrations.unbind(-1), validate_args=False)

    @property
    def _between(self) -> Tensor:
        return ((1 - self.at_low) * (1 - self.at_high)).clamp(min=1e-300)

    def _moment(self, of_beta: Tensor) -> Tensor:
        return self._between * of_beta + (1 - self.at_low) * self.at_high

    def _inside(self, value: Tensor) -> Tensor:
        """The share of the range, or a harmless one at its ends."""
        share = (value - self.low) / (self.high - self.low)
        return torch.where((value > self.low) & (value < self.high), share, 0.5)


@dataclass(frozen=True)
class WithEnds(Numeric):
    """A value at an end of the range fixes the noise only to a range, and any other value fixes it."""

    def scores(self, low: Tensor, high: Tensor) -> tuple[Tensor, Tensor]:
        return super().scores(low.nextafter(low.new_tensor(-math.inf)), high)

    def abduct(self, value: Tensor, fresh: Tensor) -> Tensor:
        start, stop = self.scores(value, value)
        ended = (value <= self.distribution.low) | (value >= self.distribution.high)
        return torch.where(ended, truncated(fresh, start, stop), stop)


def _special(function: Any, *operands: Tensor) -> Tensor:
    """One of SciPy's special functions, which torch lacks."""
    return torch.as_tensor(function(*(own.detach().cpu().numpy() for own in operands))).to(operands[0])


def _from_tails(below: Tensor, above: Tensor) -> Tensor:
    return torch.where(below < 0.5, ndtri(below), -ndtri(above))
