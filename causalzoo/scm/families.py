"""Distributions that are built from others, each with its true support and its quantiles in both tails.

torch's own versions lack a quantile function, take the support of a transformed distribution from its last
transform alone, and rely on a batch shape that a record does not have.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor
from torch.distributions import ComposeTransform, Distribution, biject_to, constraints
from torch.special import log_ndtr

from causalzoo.inference.numerics.roots import root
from causalzoo.scm.nesting import Composite
from causalzoo.scm.numeric import Count, Numeric, log_mass
from causalzoo.scm.quantiles import from_score, ndtri_exp, score


class Built(Distribution):
    """`to_score` and `from_score` move between its values and standard normal scores."""

    arg_constraints: ClassVar[dict[str, Any]] = {}

    def __init__(self, base: Any, **parts: Any) -> None:
        vars(self).update(base=base, **parts)
        super().__init__(validate_args=False)


@dataclass(frozen=True)
class Step(Composite):
    """A monotone transform that is known only by its two directions, as a flow is."""

    forward: Callable[[Tensor], Tensor]
    inv: Callable[[Tensor], Tensor]
    codomain: Any = constraints.real
    sign: int | None = None

    def __call__(self, value: Tensor) -> Tensor:
        return self.forward(value)


def _with_slope(function: Callable[[Tensor], Tensor], at: Tensor) -> tuple[Tensor, Tensor]:
    """A function of each entry, and its derivative there."""
    wanted = torch.is_grad_enabled()
    with torch.inference_mode(False), torch.enable_grad():
        step = torch.zeros_like(at, requires_grad=True)
        value = function(at + step)
        if value.shape != step.shape:  # the function itself has a batch
            step = torch.zeros_like(value, requires_grad=True)
            value = function(at + step)
        (slope,) = torch.autograd.grad(value.sum(), step, create_graph=wanted)
    return value if wanted else value.detach(), slope


class Pushed(Built):
    """`base` through monotone `transforms`."""

    base: Any
    transforms: Sequence[Any]

    @property
    def support(self) -> Any:
        return _Image(self)

    def pulled(self, value: Tensor) -> tuple[Tensor, Tensor]:
        """The base's value, and where there is one."""
        reached = value == value
        for transform in reversed(self.transforms):
            reached = reached & transform.codomain.check(value)
            value = transform.inv(value)
        if self.base.support.is_discrete:
            value = torch.where(torch.isclose(value, value.round(), 1e-7, 1e-6), value.round(), value)
        return value, reached & (value == value)

    def log_prob(self, value: Tensor) -> Tensor:
        if self.base.support.is_discrete:
            return self.base.log_prob(self.pulled(value)[0])
        stretch: Any = 0.0
        for transform in reversed(self.transforms):
            if isinstance(transform, Step):
                before, slope = _with_slope(transform.inv, value)
                stretch = stretch + slope.abs().log()
            else:
                before = transform.inv(value)
                stretch = stretch - transform.log_abs_det_jacobian(before, value)
            value = before
        return self.base.log_prob(value) + stretch

    def direction(self, like: Tensor) -> Any:
        """1 where the transforms rise together, and -1 where they fall."""
        if all(transform.sign is not None for transform in self.transforms):
            return math.prod(transform.sign for transform in self.transforms)
        middle = from_score(self.base, like.new_zeros(()))
        with torch.no_grad():
            return _with_slope(self._forward, middle)[1].sign()

    def to_score(self, value: Tensor) -> Tensor:
        return self.direction(value) * score(self.base, self.pulled(value)[0])

    def from_score(self, z: Tensor) -> Tensor:
        # The median needs no direction, which would cost a quantile for each case.
        return self._forward(from_score(self.base, self.direction(z) * z if z.ndim or z else z))

    def _forward(self, value: Tensor) -> Tensor:
        for transform in self.transforms:
            value = transform(value)
        return value


class _Image(constraints.Constraint):
    def __init__(self, pushed: Pushed) -> None:
        self.pushed, self.is_discrete = pushed, pushed.base.support.is_discrete

    def check(self, value: Tensor) -> Tensor:
        ranges = [self.pushed.base.support, *(transform.codomain for transform in self.pushed.transforms)]
        if all(isinstance(one, type(constraints.real)) for one in ranges):
            return value == value
        before, reached = self.pushed.pulled(value)
        return reached & self.pushed.base.support.check(before)


@biject_to.register(_Image)
def _onto_image(image: _Image) -> Any:
    if any(isinstance(transform, Step) for transform in image.pushed.transforms):
        return biject_to(image.pushed.transforms[-1].codomain)
    return ComposeTransform([biject_to(image.pushed.base.support), *image.pushed.transforms])


@dataclass(frozen=True)
class MovedCount(Numeric):
    """A `Pushed` count, such as 1 + a Poisson. Its values need not be whole."""

    def scores(self, low: Tensor, high: Tensor) -> tuple[Tensor, Tensor]:
        pushed = self.distribution
        sign, middle = torch.as_tensor(pushed.direction(low)), self.push(torch.zeros_like(low))
        ends = []
        for end in (low, high):
            before, reached = pushed.pulled(end)
            ends.append(torch.where(reached, before, sign * torch.where(end > middle, math.inf, -math.inf)))
        start, stop = Count(pushed.base).scores(torch.minimum(*ends), torch.maximum(*ends))
        return torch.where(sign > 0, start, -stop), torch.where(sign > 0, stop, -start)


class Mixture(Built):
    """`base` holds the components along its last axis, and `weights` their shares."""

    arg_constraints = {"weights": constraints.nonnegative}
    base: Any
    weights: Tensor

    @property
    def support(self) -> Any:
        return constraints.nonnegative_integer if self.base.support.is_discrete else constraints.real

    @property
    def mean(self) -> Tensor:
        return (self.weights * self.base.mean).sum(-1)

    def log_prob(self, value: Tensor) -> Tensor:
        return self._mixed(Numeric(self.base).log_prob(value.unsqueeze(-1)))

    def to_score(self, value: Tensor) -> Tensor:
        z = Numeric(self.base).score(value.unsqueeze(-1))
        return _from_tails(self._mixed(log_ndtr(z)), self._mixed(log_ndtr(-z)))

    def from_score(self, z: Tensor) -> Tensor:
        ends = torch.broadcast_tensors(from_score(self.base, z.unsqueeze(-1)), self.weights)[0]
        return _solved(self, z, ends.amin(-1), ends.amax(-1))

    def _mixed(self, logs: Tensor) -> Tensor:
        return (self.weights.log() + logs).logsumexp(-1)


class Folded(Built):
    """The absolute value of a continuous `base`."""

    base: Any
    support = constraints.nonnegative

    def log_prob(self, value: Tensor) -> Tensor:
        return torch.logaddexp(Numeric(self.base).log_prob(value), Numeric(self.base).log_prob(-value))

    def to_score(self, value: Tensor) -> Tensor:
        low, high = Numeric(self.base).scores(-value, value)
        return _from_tails(log_mass(low, high), torch.logaddexp(log_ndtr(low), log_ndtr(-high)))

    def from_score(self, z: Tensor) -> Tensor:
        half = ndtri_exp(log_ndtr(-z) - math.log(2))
        far = torch.maximum(from_score(self.base, half).abs(), from_score(self.base, -half).abs())
        return _solved(self, z, torch.zeros_like(far), far)


class ZeroInflated(Built):
    """Zero with the chance `gate`, and otherwise a draw from `base`, which is never negative."""

    arg_constraints = {"gate": constraints.unit_interval}
    base: Any
    gate: Tensor

    @property
    def support(self) -> Any:
        return self.base.support if self.base.support.is_discrete else constraints.nonnegative

    @property
    def mean(self) -> Tensor:
        return (1 - self.gate) * self.base.mean

    def log_prob(self, value: Tensor) -> Tensor:
        zero, whole = value == 0, self.base.support.is_discrete
        drawn = Numeric(self.base).log_prob(value if whole else torch.where(zero, 1.0, value))
        drawn = drawn + self._log(1 - self.gate)
        return torch.where(zero, self._log(self.gate + drawn.exp() * whole), drawn)

    def to_score(self, value: Tensor) -> Tensor:
        z, rest = Numeric(self.base).score(value), self._log(1 - self.gate)
        return _from_tails(torch.logaddexp(self.gate.log(), rest + log_ndtr(z)), rest + log_ndtr(-z))

    def from_score(self, z: Tensor) -> Tensor:
        above = log_ndtr(-z) - self._log(1 - self.gate)
        return torch.where(above < 0, from_score(self.base, -ndtri_exp(above.clamp(max=-1e-15))), 0.0)

    @staticmethod
    def _log(chance: Tensor) -> Tensor:
        """With a gradient at zero too."""
        return torch.where(chance > 0, chance.clamp(min=1e-300).log(), -math.inf)


def _from_tails(below: Tensor, above: Tensor) -> Tensor:
    """The score, from the logarithms of the probability on either side."""
    return torch.where(below < above, 1.0, -1.0) * ndtri_exp(torch.minimum(below, above))


def _solved(distribution: Any, z: Tensor, low: Tensor, high: Tensor) -> Tensor:
    """The least value from `low` to `high` whose score reaches `z`."""
    whole = distribution.support.is_discrete

    def gap(points: np.ndarray) -> np.ndarray:
        values = torch.as_tensor(points, device=z.device)
        return (distribution.to_score(values.floor() if whole else values) - z).detach().cpu().numpy()

    start, stop = (end.detach().cpu().numpy() for end in (low, high))
    found = root(gap, start, stop, 0.25 / max(np.nanmax(stop - start), 1) if whole else 1e-15)
    found = np.where(gap(start) >= 0, start, np.floor(found) if whole else found)
    return torch.as_tensor(found, device=z.device)
