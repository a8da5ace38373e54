"""From a torch or Pyro distribution of one number to its law."""

from collections.abc import Iterator
from typing import Any

import pyro.distributions as dist
import torch
from torch import Tensor
from torch import distributions as families
from torch.distributions import Distribution, Transform, constraints, transforms

from causalzoo.scm.errors import ModelError
from causalzoo.scm.expressions import Live
from causalzoo.scm.families import Folded, Mixture, MovedCount, Pushed, Step, ZeroInflated
from causalzoo.scm.laws import Categorical, Ordinal
from causalzoo.scm.nesting import leaves, map_leaves
from causalzoo.scm.numeric import Continuous, Count, Numeric, ZeroOrPositive

# Transformed distributions that state their own support rightly.
_NAMED = (
    *(families.LogNormal, families.Gumbel, families.Weibull, families.Pareto, families.Kumaraswamy),
    *(families.HalfNormal, families.HalfCauchy),
)
# Transforms that act entry by entry and keep all that they use as attributes.
_PLAIN = (
    *(families.ExpTransform, families.PowerTransform, families.SigmoidTransform),
    *(families.SoftplusTransform, families.TanhTransform),
)
_ABSTRACT = (Distribution, dist.TorchDistribution, families.ExponentialFamily)


def numeric_law(name: str, distribution: Any) -> Numeric:
    if not isinstance(distribution, Distribution):
        raise ModelError(f"{name} needs a torch or Pyro distribution, not {distribution!r}.")
    if distribution.event_shape:
        raise ModelError(
            f"{name} is drawn from a {type(distribution).__name__}, whose value is a vector. Declare it with "
            "pyro.sample, or declare the entries one by one."
        )
    return law_of(name, distribution)


def law_of(name: str, distribution: Any) -> Numeric:
    """The law of each entry of a distribution whose entries are independent."""
    own = map_leaves(
        _rebuilt(name, distribution), Tensor, lambda t: t.double() if t.is_floating_point() else t
    )
    # Values outside the support get probability zero from us, where torch would raise.
    _stop_validating(own)
    if own.support.is_discrete:
        return MovedCount(own) if isinstance(own, Pushed) else Count(own)
    return ZeroOrPositive(own) if isinstance(own, ZeroInflated) else Continuous(own)


def discrete_law(distribution: Any) -> Categorical | Ordinal | None:
    if not isinstance(distribution, families.Categorical | families.Bernoulli):
        return None
    # Reading the form that was given avoids torch's clamp of a zero probability. The other comes later.
    form = next(key for key in vars(distribution) if key in ("probs", "logits"))
    given, from_logits = vars(distribution)[form].double(), form == "logits"
    if isinstance(distribution, families.Bernoulli):
        pair = [torch.sigmoid(-given), torch.sigmoid(given)] if from_logits else [1 - given, given]
        return Ordinal(torch.stack(pair, -1))
    probs = given.softmax(-1) if from_logits else given / given.sum(-1, keepdim=True)
    return Ordinal(probs) if isinstance(distribution, dist.OrderedLogistic) else Categorical(probs)


def unmasked(distribution: Any) -> tuple[Any, list[tuple[Any, int]]]:
    """The distribution inside its wrappers, and their masks, each with the number of axes that it lacks."""
    masks = []
    while isinstance(
        distribution, families.Independent | dist.MaskedDistribution | dist.ExpandedDistribution
    ):
        if isinstance(distribution, dist.MaskedDistribution):
            masks.append((distribution._mask, len(distribution.event_shape)))
        distribution = distribution.base_dist
    return distribution, masks


def bare(name: str, distribution: Any) -> Any:
    """The distribution without the wrappers that change only its shape."""
    inner, masks = unmasked(distribution)
    if not isinstance(inner, dist.Delta) and not all(is_true(mask) for mask, _ in masks):
        raise ModelError(f"The distribution of {name} is masked, so it is no mechanism. Drop the mask.")
    _refuse_altered(name, inner)
    return inner


def is_true(mask: Any) -> bool:
    return mask is None or bool(mask.all() if isinstance(mask, Tensor) else mask)


def _refuse_altered(name: str, distribution: Any) -> None:
    """A family is known by its class, so a subclass must draw as that family does."""
    changed: list[str] = []
    for kind in type(distribution).__mro__:
        if kind.__module__.partition(".")[0] not in ("torch", "pyro", "causalzoo"):
            changed += [method for method in ("sample", "rsample", "log_prob") if method in vars(kind)]
        elif issubclass(kind, Distribution):
            if issubclass(kind, families.TransformedDistribution) and "log_prob" in changed:
                changed.remove("log_prob")
            if changed and kind not in _ABSTRACT:
                raise ModelError(
                    f"{name} is drawn from a {type(distribution).__name__}, which changes the {changed[0]} "
                    f"of a {kind.__name__}. Derive it from TorchDistribution, with its own cdf and icdf."
                )
            return


def _rebuilt(name: str, distribution: Any) -> Any:
    distribution = bare(name, distribution)
    if isinstance(distribution, families.MixtureSameFamily):
        weights = vars(discrete_law(distribution.mixture_distribution))["probs"]
        return Mixture(_part(name, distribution.component_distribution), weights=weights)
    if isinstance(distribution, dist.ZeroInflatedDistribution):
        base, own = _part(name, distribution.base_dist), vars(distribution)
        if not getattr(base.support, "lower_bound", -1) == 0:
            raise ModelError(f"{name} adds zeros to a distribution that does not start at zero. Use a gate.")
        return ZeroInflated(
            base, gate=own["gate"] if "gate" in own else own["gate_logits"].double().sigmoid()
        )
    if not isinstance(distribution, families.TransformedDistribution) or isinstance(distribution, _NAMED):
        return distribution
    base, dtype = _rebuilt(name, distribution.base_dist), dtype_of(distribution)
    for transform in flattened(distribution.transforms):
        if isinstance(transform, families.AbsTransform):
            base = Folded(_part(name, base, whole=False))
        elif isinstance(base, Pushed):
            base = Pushed(base.base, transforms=[*base.transforms, _step(transform, dtype)])
        else:
            base = Pushed(_part(name, base), transforms=[_step(transform, dtype)])
    return base


def _part(name: str, distribution: Any, whole: bool = True) -> Any:
    law = law_of(name, distribution)
    if not isinstance(law, Continuous | Count if whole else Continuous):
        raise ModelError(f"{name} is built on a distribution with gaps. Declare that part as a variable.")
    return law.distribution


def flattened(chain: Any) -> Iterator[Transform]:
    for transform in chain:
        if isinstance(transform, families.ComposeTransform):
            yield from flattened(transform.parts)
        elif isinstance(transform, transforms.IndependentTransform):
            yield from flattened([transform.base_transform])
        elif type(transform) is families.AffineTransform:
            yield families.AffineTransform(transform.loc, transform.scale)
        else:
            yield transform


def _step(transform: Any, dtype: torch.dtype) -> Any:
    if type(transform) in (families.AffineTransform, *_PLAIN):
        return transform
    codomain = transform.codomain
    while isinstance(codomain, constraints.independent):
        codomain = codomain.base_constraint
    forward, back = (Live(lambda x, f=f: f(x.to(dtype)).double()) for f in (transform, transform.inv))  # type: ignore[misc]
    sign = vars(type(transform)).get("sign")
    return Step(forward, back, codomain, sign if isinstance(sign, int) else None)


def dtype_of(distribution: Any) -> torch.dtype:
    """The precision in which the model computes this distribution's values."""
    return next((t.dtype for t in leaves(distribution, Tensor) if t.is_floating_point()), torch.float32)


def _stop_validating(distribution: Distribution) -> None:
    distribution._validate_args = False
    for inner in leaves(vars(distribution), Distribution):
        _stop_validating(inner)
