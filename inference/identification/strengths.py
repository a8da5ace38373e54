"""How strongly a mechanism follows its parents, read from its law.

A diagram cannot tell a mediator with next to no noise from a front door, nor a useless test from a good one.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.distributions import Normal

from causalzoo.inference.learning.cases import as_tensors
from causalzoo.inference.learning.conjugate import LITTLE
from causalzoo.inference.learning.log_terms import TINY
from causalzoo.inference.sampling.engine import forward
from causalzoo.inference.worlds import UNTOUCHED
from causalzoo.scm.errors import ModelError
from causalzoo.scm.laws import Deterministic, Discrete
from causalzoo.scm.model import Model, Variable
from causalzoo.scm.tabulation import MOST_CELLS, state_counts, table

_CASES = 512  # at whose parents a law is read
_FAINT = 0.05  # the share of a variable's variance, above which its noise counts however few the cases
_FEWEST_WORTH = 100  # cases times reliability, for a measurement that is not reliable in itself
_RELIABLE = 0.25
_CONTEXTS = 64  # values of the other parents under which a measurement is tried
_MOST_READINGS = 4096  # combinations of the measurements of one variable


def is_function(model: Model, variable: Variable) -> bool:
    """Whether it is written as a function of its parents: `deterministic`, or a table of zeros and ones."""
    if not variable.law.noise:
        return True
    shape = state_counts(model, variable)
    if (
        variable.parameters
        or variable.agent is not None
        or not shape
        or np.prod(shape, dtype=float) > MOST_CELLS
    ):
        return False
    return bool((np.count_nonzero(table(model, variable), -1) == 1).all())


def has_faint_noise(model: Model, variable: Variable, cases: float) -> bool:
    """Whether a mechanism with numbers departs from a function of its parents by under five cases' worth.

    Tables are left to the counts of their rows.
    """
    if not variable.parents or variable.agent is not None or state_counts(model, variable):
        return False
    return bool(typical(model)) and 1 - explained(model, variable.parents, variable) <= min(
        _FAINT, LITTLE / cases
    )


def explained(model: Model, names: Sequence[str], child: Variable) -> float:
    """The share of a child's variance, with its other parents held still, that `names` account for."""
    if not (values := typical(model)):
        return 0.0
    inputs = {own: values[own] if own in names else values[own][:_CONTEXTS, None] for own in child.parents}
    law = child.law_given({**inputs, **model.parameter_values})
    if isinstance(law, Discrete):
        probs = law.probs.expand(_CONTEXTS, _CASES, -1)
        signal, noise = probs.var(1).sum(-1).mean(), (probs * (1 - probs)).sum(-1).mean()
    else:
        low, high = (law.push(torch.full((_CONTEXTS, _CASES), z).double()).double() for z in (-1, 1))
        signal, noise = ((low + high) / 2).var(-1).mean(), (((high - low) / 2) ** 2).mean()
    return float(signal / (signal + noise + TINY))


def reveals(model: Model, name: str, readings: Sequence[Variable], cases: float) -> bool:
    """Whether the law of `name` can be restored from that of its `readings`, whatever their other parents.

    Their reliability is a squared correlation. With a low one the posterior is far from its normal fit.
    """
    values, states = typical(model), model.mechanisms[name].states
    if not values:
        return False
    levels = torch.arange(len(states)) if states else values[name].unique()
    inputs = {
        **{parent: values[parent][:_CONTEXTS, None] for own in readings for parent in own.parents},
        **model.parameter_values,
        name: levels,
    }
    shape = _CONTEXTS, len(levels)
    laws = [own.law_given(inputs) for own in readings]
    least = min(_RELIABLE, _FEWEST_WORTH / cases)
    if not states:
        return any(_normal_reliability(law, shape) >= least for law in laws)
    joint = torch.ones(*shape, 1, dtype=torch.float64)
    for own, law in zip(readings, laws, strict=True):
        chances = _chances(own, law, shape)
        if joint.shape[-1] * chances.shape[-1] <= _MOST_READINGS:
            joint = (joint[..., None] * chances[..., None, :]).flatten(-2)
    joint = joint / joint.sum(-1, keepdim=True).clamp(min=TINY)
    correlations = torch.linalg.svdvals(joint / joint.sum(-2, keepdim=True).clamp(min=TINY).sqrt())
    return correlations.shape[-1] == len(states) and bool(correlations.min() ** 2 >= least)


def _normal_reliability(law: Any, shape: tuple[int, int]) -> float:
    """Normal noise of one size, about a mean that only rises or only falls, can be deconvolved."""
    normal = getattr(law, "distribution", None)
    if not isinstance(normal, Normal):
        return 0.0
    mean, scale = normal.loc.expand(shape), normal.scale.expand(shape)
    monotone = (mean.diff() > 0).all(-1) | (mean.diff() < 0).all(-1)
    signal = mean.var(-1) * monotone * (scale == scale[:, :1]).all(-1)
    return float((signal / (signal + scale[:, 0] ** 2)).min())


def _chances(variable: Variable, law: Any, shape: tuple[int, int]) -> Tensor:
    """(contexts, the parent's states, outcomes). A number's outcomes are its medians under those states."""
    if isinstance(law, Discrete):
        return law.probs.expand(*shape, -1)
    medians = law.push(torch.zeros(shape, dtype=torch.float64)).expand(shape)
    points = [medians] if isinstance(law, Deterministic) else [medians, law.push(torch.ones(shape).double())]
    outcomes = torch.cat(points, -1).T[..., None]
    return law.log_prob(outcomes).exp().expand(-1, *shape).permute(1, 2, 0)


def typical(model: Model) -> Mapping[str, Tensor]:
    """Some of the model's cases, the same each time, or none if they cannot be drawn."""

    def build() -> dict[str, Tensor]:
        with suppress(ModelError):
            columns = forward(
                model.without_agents(), [(UNTOUCHED, name) for name in model.mechanisms], _CASES, (0,)
            )
            return as_tensors(dict(zip(model.mechanisms, columns, strict=True)))
        return {}

    return model.cache.remember(typical, build)
