"""Answers that linearity identifies, where the diagram alone does not: instrumental variables.

Let an outcome be linear in some hidden numbers and in the parents that they move. If instruments move those
parents along separate paths, the slopes are identified (Brito and Pearl, 2002). What is left of the outcome
is then a known function of the records, so every question about what is observed has one answer.
"""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import torch

from causalzoo.inference.fit_record import Fit
from causalzoo.inference.gaussian.linearity import is_linear_in, reads
from causalzoo.inference.gaussian.program import is_normal
from causalzoo.inference.identification.projection import Projection
from causalzoo.inference.identification.strengths import typical
from causalzoo.inference.identification.walks import in_order, reach
from causalzoo.inference.settings import Settings
from causalzoo.inference.solving import solve_draws
from causalzoo.inference.worlds import Question, World, twin_of
from causalzoo.scm.model import Model, Variable

# Staiger and Stock's least first-stage F. Below it, an interval from the estimate's spread misleads.
STRONG = 10
_DRAWS, _PARTICLES = 400, 4000


def linear_instruments(
    model: Fit, question: Question, graph: Projection, hidden: Collection[str]
) -> dict[str, list[str]]:
    """By confounded cause, its instruments. Empty unless they account for all that `hidden` leaves open."""
    twin, found = twin_of(model, question), dict[str, list[str]]()
    natural = {
        node.variable.name
        for node in twin.nodes
        if node.fixed is None and node.variable is model.mechanisms[node.variable.name]
    }
    asked = {name for _, name in (*question.targets, *question.evidence)}
    asked |= {
        own.variable.name
        for node in twin.nodes
        if node.variable is not model.mechanisms[node.variable.name] or node.fixed is not None
        for own in (node, *node.parents)
    }
    if any(model.mechanisms[name].states for name in hidden) or not typical(model):
        return {}
    for name in in_order(model.mechanisms, {*natural, *asked}):
        if not (sources := graph.sources[name]).intersection(hidden) or (
            name in hidden and name not in asked
        ):
            continue
        if name not in graph.observed:
            return {}
        causes, tools, held = instruments_of(model, graph, name)
        if name not in natural or not causes:
            continue
        if not (
            is_additive(model, model.mechanisms[name], sources, causes)
            and _are_strong(model, tools, causes, held)
        ):
            return {}
        found |= dict.fromkeys(causes, tools)
    return found


def instruments_of(model: Model, graph: Projection, name: str) -> tuple[list[str], list[str], set[str]]:
    """The parents that share a hidden cause with `name`, their instruments, and its other parents."""
    upstream = {own for own in graph.observed if graph.sources[own] & graph.sources[name]}
    moved = {own for own in graph.observed if not upstream.isdisjoint(graph.ancestors({own}, graph.observed))}
    causes, held = graph.parents[name] & moved, graph.parents[name] - moved
    behind = reach(causes, lambda own: graph.parents[own] - held if own in moved else ())
    return in_order(model.mechanisms, causes), in_order(model.mechanisms, behind - moved), held


def is_additive(model: Model, variable: Variable, hidden: set[str], causes: Sequence[str]) -> bool:
    """Whether its mean is linear in the hidden numbers and the causes at once."""
    if not is_normal(variable) or not hidden.issubset(variable.parents):
        return False
    normal, states = (
        vars(variable.law)["distribution"],
        [name for name in causes if model.mechanisms[name].states],
    )
    if reads(normal.scale, hidden) or not is_linear_in(normal.loc, {*hidden, *causes}.difference(states)):
        return False
    # A state picks a coefficient, which must not be that of a hidden number.
    values = {**typical(model), **model.parameter_values}
    shifted = values | {name: values[name] + 1 for name in hidden}
    means = [
        vars(variable.law_given(own | {name: own[name].roll(turn) for name in states}))["distribution"].loc
        for turn in (0, 1)
        for own in (values, shifted)
    ]
    return torch.allclose(means[1] - means[0], means[3] - means[2], atol=1e-9 * float(means[0].abs().max()))


def _are_strong(model: Fit, tools: Sequence[str], causes: Sequence[str], held: Collection[str]) -> bool:
    """Cragg and Donald's test, on the posterior of what each instrument does to each cause.

    Instruments that act along one path give dependent rows, so they fail it as too few would.
    """
    values, draws = (
        typical(model),
        {name: own[:_DRAWS] for name, own in model.posterior.draws.items() if name in model.parameters},
    )
    fixed = {name: values[name].median().item() for name in (*tools, *held)}
    pairs = [
        pair
        for name in tools
        for ends in [
            range(len(model.mechanisms[name].states or ()))
            or values[name].quantile(values[name].new_tensor([0.1, 0.9])).tolist()
        ]
        for pair in ([World(fixed | {name: own}) for own in (end, ends[0])] for end in ends[1:])
    ]
    columns = []
    for cause in causes if pairs else ():
        questions = (Question(tuple((world, cause) for world in pair), signs=(1.0, -1.0)) for pair in pairs)
        found: Any = [
            solve_draws(model, own, [], 1, draws, Settings(samples=_PARTICLES, seed=0, progress=False))
            for own in questions
        ]
        by_state = model.mechanisms[cause].states is not None
        for moves in np.array([own.probs[:, 1:] if by_state else own.means for own in found]).transpose(
            2, 0, 1
        ):
            columns.append((moves.mean(1), np.atleast_2d(np.cov(moves))))
    if not 0 < len(columns) <= len(pairs):
        return False
    # One whitening for all the causes keeps their rank. Each is then put in units of its own error.
    sizes = [np.trace(spread) + 1e-300 for _, spread in columns]
    variances, axes = np.linalg.eigh(
        np.mean([spread / size for (_, spread), size in zip(columns, sizes, strict=True)], 0)
    )
    scaled = np.array([mean / np.sqrt(size) for (mean, _), size in zip(columns, sizes, strict=True)])
    whitened = scaled @ axes / np.sqrt(np.maximum(variances, 1e-12))
    return bool(np.linalg.svd(whitened, compute_uv=False).min() ** 2 >= STRONG * len(pairs))
