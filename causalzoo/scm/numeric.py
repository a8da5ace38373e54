"""Laws of numbers: a standard normal score, pushed through a distribution's quantile function."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from torch import Tensor
from torch.distributions import Distribution, Normal, constraints
from torch.special import log_ndtr, ndtri

from causalzoo.scm.errors import ModelError
from causalzoo.scm.laws import Law, Noise
from causalzoo.scm.nesting import leaves
from causalzoo.scm.quantiles import FARTHEST, from_score, lower_tail, ndtri_exp, score
from causalzoo.scm.states import State


@dataclass(frozen=True)
class Numeric(Law):
    distribution: Any

    noise: ClassVar[Noise] = "normal"
    coupling: ClassVar[str] = "inverse-cdf"

    @property
    def batch_shape(self) -> torch.Size:
        # The distribution's own attribute is that of the single case with which it was recorded.
        if isinstance(self.distribution, Normal):
            return torch.broadcast_tensors(self.distribution.loc, self.distribution.scale)[0].shape
        return self.push(leaves(self.distribution, Tensor)[0].new_zeros((), dtype=torch.float64)).shape

    def checked(self, name: str, states: Sequence[State] | None) -> "Numeric":
        if isinstance(self.distribution, Normal):
            loc, scale = self.distribution.loc.detach(), self.distribution.scale.detach()
            if math.isfinite(loc.sum() + scale.sum()) and scale.min() > 0:
                return self
        for distribution in _with_bases(self.distribution):
            for argument, constraint in distribution.arg_constraints.items():
                value = vars(distribution).get(argument)
                if value is None or constraints.is_dependent(constraint):
                    continue
                while isinstance(constraint, constraints.independent):
                    constraint = constraint.base_constraint
                if constraint.event_dim:
                    continue
                wrong = ~constraint.check(value) | value.isinf()
                if wrong.any():
                    raise ModelError(
                        f"The {argument} of {name} must be finite and within {constraint}, but it is "
                        f"{value.masked_select(wrong)[0].item():.6g} for some values of its parents."
                    )
        return self

    def log_prob(self, value: Tensor) -> Tensor:
        inside = self.distribution.support.check(value)
        if inside.all():
            return self.distribution.log_prob(value)
        median = self.push(value.new_zeros(())).detach()
        return torch.where(inside, self.distribution.log_prob(torch.where(inside, value, median)), -math.inf)

    def push(self, noise: Tensor) -> Tensor:
        return from_score(self.distribution, noise)

    def abduct(self, value: Tensor, fresh: Tensor) -> Tensor:
        return truncated(fresh, *self.scores(value, value))

    def scores(self, low: Tensor, high: Tensor) -> tuple[Tensor, Tensor]:
        """The range of the noise that leads to a value from `low` to `high`."""
        return self.score(low), self.score(high)

    def score(self, value: Tensor) -> Tensor:
        """The z with Φ(z) = P(X ≤ value), also outside the support."""
        inside = self.distribution.support.check(value) & value.isfinite()
        if inside.all():
            return score(self.distribution, value)
        median = self.push(value.new_zeros(()))
        beyond = torch.where(value > median, math.inf, -math.inf)
        return torch.where(inside, score(self.distribution, torch.where(inside, value, median)), beyond)


@dataclass(frozen=True)
class Continuous(Numeric):
    """The value fixes the noise."""

    def abduct(self, value: Tensor, fresh: Tensor) -> Tensor:
        noise = score(self.distribution, value)
        # The end of a range has an infinite score.
        return noise if isinstance(self.distribution, Normal) else noise.nan_to_num(0, FARTHEST, -FARTHEST)


@dataclass(frozen=True)
class Count(Numeric):
    """A whole number, which fixes the noise only to a range."""

    def scores(self, low: Tensor, high: Tensor) -> tuple[Tensor, Tensor]:
        return super().scores(low.ceil() - 1, high.floor())


@dataclass(frozen=True)
class WithAtoms(Numeric):
    """A value that has a chance of its own, such as a zero, fixes the noise only to a range."""

    def scores(self, low: Tensor, high: Tensor) -> tuple[Tensor, Tensor]:
        return super().scores(low.nextafter(low.new_tensor(-math.inf)), high)


class ZeroOrPositive(WithAtoms):
    """A saved fit of a declared model names the class of each law, and so this one keeps its name."""


def log_mass(low: Tensor, high: Tensor) -> Tensor:
    """log P(low < Z < high) for a standard normal Z."""
    low, high, _ = _in_lower_half(low, high)
    top = log_ndtr(high)
    return torch.where(low < high, top + torch.log1p(-(log_ndtr(low) - top).exp()), -math.inf)


def truncated(fresh: Tensor, low: Tensor, high: Tensor) -> Tensor:
    """Turn standard normal draws into draws given that they lie between `low` and `high`."""
    low, high, sign = _in_lower_half(low, high)
    if (high < 5 - FARTHEST).any():
        noise = ndtri_exp(torch.logaddexp(log_ndtr(low) + log_ndtr(-fresh), log_ndtr(high) + log_ndtr(fresh)))
    else:
        noise = ndtri(torch.lerp(lower_tail(low), lower_tail(high), lower_tail(fresh)))
    return sign * noise.clamp(low, high).nan_to_num(0, FARTHEST, -FARTHEST)


def _in_lower_half(low: Tensor, high: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The range, mirrored if it lies above zero, where Φ has no digits left."""
    mirror = low > 0
    return torch.where(mirror, -high, low), torch.where(mirror, -low, high), torch.where(mirror, -1, 1)


def _with_bases(distribution: Distribution) -> list[Distribution]:
    inner = [part for part in vars(distribution).values() if isinstance(part, Distribution)]
    return [distribution, *(base for part in inner for base in _with_bases(part))]
