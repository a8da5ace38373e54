"""Move between a torch distribution's values and standard normal scores, accurately in both tails."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import pyro.distributions as dist
import torch
from torch import Tensor
from torch import distributions as families
from torch.distributions import Distribution
from torch.special import log_ndtr, ndtr, ndtri

from causalzoo.scm.tails import TAILED, chances, quantile

_LISTED = (dist.BetaBinomial, families.Bernoulli, families.Categorical)  # summed, value by value
# Symmetric about `loc`: the log of the probability beyond so many scales, and its inverse.
_SYMMETRIC: dict[type, tuple[Callable[[Tensor], Tensor], Callable[[Tensor], Tensor]]] = {
    families.Laplace: (lambda t: -t - math.log(2), lambda log: -log - math.log(2)),
    families.Cauchy: (
        lambda t: (t.reciprocal().atan() / math.pi).log(),
        lambda log: 1 / (math.pi * log.exp()).tan(),
    ),
    dist.Logistic: (lambda t: torch.nn.functional.logsigmoid(-t), lambda log: torch.log1p(-log.exp()) - log),
}
FARTHEST = 37.0  # the score beyond which a probability has no digits left, except in logarithms


def score(distribution: Any, value: Tensor) -> Tensor:
    """The z with Φ(z) = P(X ≤ value), for a value within the support."""
    if isinstance(distribution, families.Normal):
        return (value - distribution.loc) / distribution.scale
    if hasattr(distribution, "to_score"):
        return distribution.to_score(value)
    if isinstance(distribution, families.Exponential):
        log = -distribution.rate * value
        return torch.where(log > -0.7, ndtri(-torch.expm1(log)), -ndtri_exp(log))
    if tails := _entry(_SYMMETRIC, distribution):
        distance = (value - distribution.loc) / distribution.scale
        return -distance.sign() * ndtri_exp(tails[0](distance.abs()))
    if isinstance(distribution, TAILED):
        below, above = chances(distribution, value)
    elif isinstance(distribution, _LISTED):
        below = above = torch.zeros_like(value)
        for counts, masses in _listed(distribution, value):
            below = below + (masses * (counts <= value)).sum(0)
            above = above + (masses * (counts > value)).sum(0)
    elif _is_transformed(distribution):
        for transform in reversed(distribution.transforms):
            value = transform.inv(value)
        return _direction(distribution) * score(distribution.base_dist, value)
    else:
        below = distribution.cdf(value)
        above = 1 - below
    return torch.where(below < 0.5, ndtri(below), -ndtri(above))


def from_score(distribution: Any, z: Tensor) -> Tensor:
    """The inverse of `score`."""
    if isinstance(distribution, families.Normal):
        return torch.addcmul(distribution.loc, distribution.scale, z)
    if hasattr(distribution, "from_score"):
        return distribution.from_score(z)
    if isinstance(distribution, _LISTED):
        return _listed_quantile(distribution, z)
    if isinstance(distribution, families.Exponential):
        return -log_ndtr(-z) / distribution.rate
    if tails := _entry(_SYMMETRIC, distribution):
        return distribution.loc + distribution.scale * z.sign() * tails[1](log_ndtr(-z.abs()))
    if isinstance(distribution, TAILED):
        return quantile(distribution, lower_tail(-z.abs()).clamp(min=1e-300), z)
    if _is_transformed(distribution):
        value = from_score(distribution.base_dist, _direction(distribution) * z)
        for transform in distribution.transforms:
            value = transform(value)
        return value
    return distribution.icdf(ndtr(z).clamp(1e-300, 1 - 2**-53))


def lower_tail(z: Tensor) -> Tensor:
    """Φ(z). torch's `ndtr` gives zero below about -8."""
    return torch.erfc(-z / 2**0.5) / 2


def ndtri_exp(log: Tensor) -> Tensor:
    """The z with log Φ(z) = `log`."""
    z, far = ndtri(log.exp()), (log < -700) & log.isfinite()
    if not far.any():
        return z
    from scipy import special

    return torch.where(far, torch.as_tensor(special.ndtri_exp(log.detach().cpu().numpy())).to(z), z)


def _listed(distribution: Any, like: Tensor, descending: bool = False) -> Iterator[tuple[Tensor, Tensor]]:
    """A bounded count's values and their chances along a new first axis, a few million cells at a time."""
    shape = torch.broadcast_tensors(like, distribution.log_prob(like.new_zeros(())))[0].shape
    most = torch.as_tensor(getattr(distribution.support, "upper_bound", 1), device=like.device)
    counts = torch.arange(int(most.max()) + 1).to(like).reshape(-1, *[1] * len(shape))
    for block in (counts.flip(0) if descending else counts).split(max(2**22 // max(shape.numel(), 1), 1)):
        yield block, distribution.log_prob(torch.minimum(block, most)).exp() * (block <= most)


def _listed_quantile(distribution: Any, z: Tensor) -> Tensor:
    tail, ends = lower_tail(-z.abs()).clamp(min=1e-300), []
    for descending in (False, True):  # each half is measured from its own end
        running: Any = 0.0
        passed: Any = 0
        top = z.new_zeros(())
        for counts, masses in _listed(distribution, z, descending):
            top = torch.maximum(top, counts.max())
            sums = running + masses.cumsum(0)
            running, passed = sums[-1], passed + (sums < tail).sum(0)
        ends.append(top - passed if descending else passed.to(z))
    return torch.where(z <= 0, ends[0], ends[1])


def _is_transformed(distribution: Distribution) -> bool:
    # The half distributions fold their base, so they bring a cdf of their own.
    return type(distribution).cdf is families.TransformedDistribution.cdf


def _direction(distribution: Any) -> Any:
    sign = 1
    for transform in distribution.transforms:
        sign = sign * transform.sign
    return sign


def _entry(table: dict[type, Any], distribution: Distribution) -> Any:
    return next((table[kind] for kind in type(distribution).__mro__ if kind in table), None)
