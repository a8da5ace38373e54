"""The parameters that are not conjugate, as one vector of unconstrained coordinates."""

import itertools
import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.distributions import (
    AffineTransform,
    Independent,
    Normal,
    StickBreakingTransform,
    biject_to,
    constraints,
)

from causalzoo.scm.errors import ModelError
from causalzoo.scm.expressions import evaluate
from causalzoo.scm.isolation import isolated
from causalzoo.scm.model import Model, Parameter


def spans_of(sizes: Mapping[str, int]) -> dict[str, slice]:
    """Where each part lies, when they are laid end to end."""
    ends = itertools.accumulate(sizes.values())
    return {name: slice(end - size, end) for (name, size), end in zip(sizes.items(), ends, strict=True)}


def _as_normal(prior: Any) -> Normal | None:
    while isinstance(prior, Independent):
        prior = prior.base_dist
    return prior if type(prior).log_prob is Normal.log_prob else None


class _LogRatios(StickBreakingTransform):
    """Probabilities by their log ratios to the last. Data that fix some ratios leave a straight ridge."""

    def _call(self, free: Tensor) -> Tensor:
        return torch.constant_pad_nd(free, (0, 1)).softmax(-1)

    def _inverse(self, probs: Tensor) -> Tensor:
        logs = probs.clamp(min=1e-300).log()
        return logs[..., :-1] - logs[..., -1:]

    def log_abs_det_jacobian(self, free: Tensor, probs: Tensor) -> Tensor:
        return torch.constant_pad_nd(free, (0, 1)).log_softmax(-1).sum(-1)


class Space:
    """With `standardised`, a normal that hangs on other parameters is held as its standard score.

    That removes the funnel which a hierarchical prior has when the data are few.
    """

    def __init__(self, model: Model, names: Iterable[str], standardised: bool = False) -> None:
        wanted, self.standardised = set(names), standardised
        self.parameters = [own for name, own in model.parameters.items() if name in wanted]
        self.hierarchical = any(parameter.parameters for parameter in self.parameters)
        self._fixed: dict[str, tuple[Any, Any]] = {}
        self._shapes = {}
        for parameter in self.parameters:
            prior, transform = self._prior(parameter, model.parameter_values)
            if not parameter.parameters:
                self._fixed[parameter.name] = prior, transform
            self._shapes[parameter.name] = tuple(transform.inverse_shape(parameter.value.shape))
        self._sizes = [math.prod(shape) for shape in self._shapes.values()]
        self.size, self.spans = sum(self._sizes), spans_of(dict(zip(self._shapes, self._sizes, strict=True)))
        # Most priors are fixed normals, whose density is several times quicker for all at once.
        self._normals = {n: own for n, (prior, _) in self._fixed.items() if (own := _as_normal(prior))}
        self._means, self._precisions = torch.zeros(2, self.size, dtype=torch.float64)
        for name, own in self._normals.items():
            self._means[self.spans[name]] = own.loc.expand(self._shapes[name]).reshape(-1)
            self._precisions[self.spans[name]] = own.scale.expand(self._shapes[name]).reshape(-1) ** -2

    def _prior(self, parameter: Parameter, values: Mapping[str, Tensor]) -> tuple[Any, Any]:
        if parameter.name in self._fixed:
            return self._fixed[parameter.name]
        prior, shape = evaluate(parameter.prior, values), parameter.value.shape
        prior._validate_args = False
        own = prior.batch_shape + prior.event_shape
        if len(own) > len(shape) or any(
            a not in (1, b) for a, b in zip(own[::-1], shape[::-1], strict=False)
        ):
            raise ModelError(
                f"{parameter.name} has the shape {tuple(shape)}, but its prior has {tuple(own)}. Make "
                "them agree."
            )
        if self.standardised and parameter.parameters and (normal := _as_normal(prior)):
            return prior, AffineTransform(normal.loc, normal.scale)
        try:
            transform = biject_to(prior.support)
        except NotImplementedError:
            raise ModelError(
                f"The prior of {parameter.name} is a {type(prior).__name__}, which is not continuous. "
                "Declare a discrete unknown as a variable."
            ) from None
        return prior, _LogRatios() if isinstance(transform, StickBreakingTransform) else transform

    def hyperparameters(self) -> tuple[np.ndarray, np.ndarray]:
        """The coordinates that another parameter's prior reads, and those of them that are constrained."""
        read = {name for parameter in self.parameters for name in parameter.parameters}
        values = self.values(np.zeros(self.size))
        upper = np.repeat([name in read for name in self.spans], self._sizes)
        supports = (self._prior(own, values)[0].support for own in self.parameters)
        real = [isinstance(getattr(own, "base_constraint", own), type(constraints.real)) for own in supports]
        return upper, upper & ~np.repeat(real, self._sizes)

    def unpack(self, point: Tensor) -> tuple[dict[str, Tensor], Tensor]:
        """The parameters' values, and the prior's log density in these coordinates, up to a constant."""
        values: dict[str, Tensor] = {}
        total = (point - self._means).square() @ self._precisions / -2
        for parameter, free in zip(self.parameters, point.split(self._sizes), strict=True):
            values[parameter.name] = free = free.reshape(self._shapes[parameter.name])
            if parameter.name not in self._normals:
                prior, transform = self._prior(parameter, values)
                values[parameter.name] = value = transform(free)
                total = (
                    total + prior.log_prob(value).sum() + transform.log_abs_det_jacobian(free, value).sum()
                )
        return values, total

    def log_prior(self, point: Tensor) -> Tensor:
        return self.unpack(point)[1]

    def values(self, points: np.ndarray) -> dict[str, Tensor]:
        """The values at one point or, with a leading axis, at several."""
        if self.hierarchical and points.ndim == 1:
            return self.unpack(torch.tensor(points))[0]
        if self.hierarchical:
            each = [self.values(point) for point in points]
            return {name: torch.stack([one[name] for one in each]) for name in self._shapes}
        pairs = zip(self._shapes.items(), torch.tensor(points).split(self._sizes, -1), strict=True)
        return {n: self._fixed[n][1](free.reshape(points.shape[:-1] + shape)) for (n, shape), free in pairs}

    def point(self, values: Mapping[str, Tensor]) -> np.ndarray:
        parts = [
            self._prior(own, values)[1].inv(values[own.name]).reshape(-1).numpy() for own in self.parameters
        ]
        return np.nan_to_num(np.concatenate([np.zeros(0), *parts]), nan=0, posinf=10, neginf=-10)

    def draws(self, count: int, seed: int) -> dict[str, Tensor]:
        """From the prior."""

        def drawn(parameter: Parameter, values: Mapping[str, Tensor], *lead: int) -> Tensor:
            prior, shape = self._prior(parameter, values)[0], parameter.value.shape
            return prior.expand((*lead, *shape[: len(shape) - len(prior.event_shape)])).sample().double()

        found: dict[str, Tensor] = {}
        with isolated(seed):
            for own in self.parameters:
                above = ({name: found[name][i] for name in own.parameters} for i in range(count))
                found[own.name] = (
                    torch.stack([drawn(own, one) for one in above])
                    if own.parameters
                    else drawn(own, {}, count)
                )
        return found

    def centre(self) -> np.ndarray:
        """A point in the middle of the prior, which owes nothing to the values written in the model."""
        values: dict[str, Tensor] = {}
        for parameter in self.parameters:
            prior, transform = self._prior(parameter, values)
            middle = transform(torch.zeros(self._shapes[parameter.name], dtype=torch.float64))
            for statistic in ("mode", "mean"):
                try:
                    value = getattr(prior, statistic).double().expand_as(middle)
                except NotImplementedError:
                    continue
                if (transform.inv(value).abs() < 1e30).all() and (transform.inv(value) > -700).all():
                    middle = value
            values[parameter.name] = middle
        return self.point(values)
