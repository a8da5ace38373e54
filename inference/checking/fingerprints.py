"""What a saved fit keeps of a model's code, to tell later whether that has changed."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from causalzoo.scm.expressions import Expression
from causalzoo.scm.model import Model
from causalzoo.scm.nesting import leaves

_PROBES = 16
_MOST_REPEATED = 8  # parts of one law


def structure(model: Model) -> dict[str, dict[str, str]]:
    return {
        "variables": {
            name: f"a {type(own.law).__name__} with the states {own.states and list(map(str, own.states))} "
            f"and the parents {list(own.parents)}"
            for name, own in model.without_agents().mechanisms.items()
        },
        "parameters": {
            name: f"a parameter of shape {tuple(own.value.shape)}" for name, own in model.parameters.items()
        },
    }


def probes(fitted: Model, source: Model) -> np.ndarray:
    """A number for each mechanism that changes if its code does: a blend of its law at fixed inputs."""
    return np.array([sum(map(_blend, parts), 0.0) for parts in _laws(fitted, source)])


def changed(fitted: Model, source: Model, saved: np.ndarray) -> str | None:
    """The first mechanism that does not give its `saved` probe.

    A part of a law that is the same at all inputs may have been held once, or repeated for each.
    """
    names = fitted.without_agents().mechanisms
    for name, parts, probe in zip(names, _laws(fitted, source), saved, strict=True):
        totals = np.array([sum(map(_blend, parts), 0.0)])
        for own in [own for own in parts if own.shape[:1] != (_PROBES,)][:_MOST_REPEATED]:
            totals = np.append(totals, totals + _blend(own.expand(_PROBES, *own.shape)) - _blend(own))
        if not np.isclose(totals, probe, rtol=1e-6, equal_nan=True).any():
            return name
    return None


def _laws(fitted: Model, source: Model) -> Iterator[list[Tensor]]:
    """The parts of each mechanism's law. A program's arguments have none."""
    model, known = fitted.without_agents(), dict[Expression, Tensor]()
    values, turns = dict(model.parameter_values), torch.arange(_PROBES, dtype=torch.float64)
    for place, (name, variable) in enumerate(model.mechanisms.items(), 1):
        law, wave = variable.law_given(values, known), torch.sin((turns + 1) ** 2 * place)
        if name in getattr(source, "roots", ()):
            yield []
            values[name] = turns.long() % len(variable.states) if variable.states else (wave + 1.1) / 2.2
        else:
            yield leaves(law, Tensor)
            values[name] = law.quantile((wave + 1) / 2) if hasattr(law, "quantile") else law.push(wave)


def _blend(part: Tensor) -> float:
    return (part.flatten().double() @ (2 + torch.arange(part.numel()).double().cos())).item()
