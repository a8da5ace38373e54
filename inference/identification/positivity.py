"""Positivity in each mechanism: how much of an answer passes through parents that the data hardly show.

Each share is the mean of a flag: one more variable, which reads the same parents as the mechanism.
"""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from causalzoo.inference.fit_record import Fit
from causalzoo.inference.learning.conjugate import LITTLE
from causalzoo.inference.planning.decisions.terms import extended
from causalzoo.inference.regression.blueprints import Regressed
from causalzoo.inference.regression.population import rows_of
from causalzoo.inference.settings import Settings
from causalzoo.inference.solving import solve_rows
from causalzoo.inference.worlds import Node, Question, World
from causalzoo.scm.expressions import Call, Input, constant
from causalzoo.scm.laws import Deterministic, Discrete
from causalzoo.scm.model import Variable
from causalzoo.scm.tabulation import lookup

_NONE = 0.5  # expected cases, below which a combination has no data
_TRIED = 5  # values of a formula's numeric parents
_SLICES, _PARTICLES = 6, 2**13


class Inquiry(NamedTuple):
    """A question put to a fitted model."""

    model: Fit
    question: Question
    columns: Sequence[np.ndarray]
    rows: int
    settings: Settings


def by_pairs(counts: np.ndarray) -> np.ndarray:
    """A regression pools its parents' combinations, so each counts as its rarest pair of states."""
    others = itertools.combinations(range(counts.ndim), max(counts.ndim - 2, 0))
    return reduce(
        np.minimum, (counts.sum(axes, keepdims=True) for axes in others), np.full(counts.shape, np.inf)
    )


def thin_shares(
    asked: Inquiry, nodes: Sequence[Node], sampled: bool
) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray]]:
    """By variable, (rows, 2): the chance of a combination of parents with no data, and with little or none.

    Then, by variable that is set, the share of cases whose chance of the state that they get is under
    1 / √cases. `sampled` says whether the answer was.
    """
    checked = dict(_checked(nodes))
    flags = {node: {**_thin_flags(asked.model, node.variable), **_unlikely_flags(node)} for node in checked}
    thin: dict[str, np.ndarray] = {}
    unlikely: dict[str, dict[World, np.ndarray]] = {}
    for (node, kind), mean in _means(asked, flags, sampled).items():
        if isinstance(kind, int):
            thin.setdefault(node.variable.name, np.zeros((asked.rows, 2)))[:, kind] += mean * checked[node]
        else:
            own = unlikely.setdefault(kind, {})
            own[node.world] = np.fmax(own.get(node.world, 0), mean)
    return thin, {name: np.minimum(sum(own.values()), 1) for name, own in unlikely.items()}


def _checked(nodes: Sequence[Node]) -> Iterator[tuple[Node, float]]:
    """Of many slices that share a learned mechanism, an even few, each with the number that it stands for."""
    groups: dict[Any, list[Node]] = {}
    for node in nodes:
        groups.setdefault((node.world, getattr(node.variable, "key", node)), []).append(node)
    for own in groups.values():
        places = np.linspace(0, len(own) - 1, min(len(own), _SLICES)).round().astype(int)
        yield from ((own[place], len(own) / len(places)) for place in places)


def _means(asked: Inquiry, flags: dict[Node, dict[Any, Variable]], sampled: bool) -> dict[Any, np.ndarray]:
    """One pass of a population gives all of a world's flags, but a table of them all would be too large."""
    model, question, columns, rows, settings = asked
    population = rows_of(model)
    in_one_pass = population is not None and (sampled or not population.population.is_small)
    groups: dict[Any, dict[Any, Variable]] = {}
    for number, (node, kind) in enumerate((node, kind) for node, own in flags.items() for kind in own):
        named = replace(flags[node][kind], name=f"\0flag {number}", states=None if in_one_pass else (0, 1))
        groups.setdefault(node.world if in_one_pass else node, {})[node, kind] = named
    if population is not None:  # a flag may read the earlier events, which must then be drawn
        method = "sample" if sampled else "auto"
        settings = replace(settings, method=method, samples=_PARTICLES if rows == 1 else None, seed=0)
    found: dict[Any, np.ndarray] = {}
    for group in groups.values():
        flagged = extended(model, after=list(group.values()))
        targets = tuple((node.world, flag.name) for (node, _), flag in group.items())
        estimate = solve_rows(
            flagged, question._replace(targets=targets, signs=None), columns, rows, settings
        )
        means = estimate.moments(estimate.domains or ())[0] if estimate.means is None else estimate.means
        found |= dict(zip(group, means.T, strict=True))
    return found


def _flag(value: Any, parents: tuple[str, ...]) -> Variable:
    return Variable("", None, Deterministic(value), parents)


def _unlikely_flags(node: Node) -> dict[str, Variable]:
    """For each parent that the node's world sets."""
    variable, found = node.variable, {}
    if not isinstance(variable, Regressed) or (overlap := variable.mechanism.overlap) is None:
        return {}
    parents = variable.parents[: len(overlap.inputs)]
    for name, parent in zip(overlap.inputs, parents, strict=True):
        own = [term[0].parent == name for term in overlap.terms]
        if any(own) and parent in node.world.settings:
            operands = constant(torch.tensor(own, dtype=torch.float64)), *(Input((), one) for one in parents)
            found[parent] = _flag(Call((), _past_half, (Call((), overlap, operands),)), parents)
    return found


def _past_half(scarcity: Tensor) -> Tensor:
    return (scarcity > 0.5).double()


def _thin_flags(model: Fit, variable: Variable) -> dict[int, Variable]:
    """0 for no data and 1 for little or none, unless every combination has enough."""
    posterior = model.posterior
    parents = tuple(name for name in variable.parents if model.mechanisms[name].states)
    shape = tuple(len(model.mechanisms[name].states or ()) for name in parents)
    # A slice that the data never reached has the cases of those with which it is tied.
    tied = (
        n
        for n, own in posterior.counts.items()
        if own.shape == shape and model.mechanisms[n].parameters == variable.parameters
    )
    name = variable.name if variable.name in posterior.counts else next(tied, None)
    if name is None or variable.agent is not None or (counts := posterior.counts[name]).min() >= LITTLE:
        return {}
    if name not in posterior.prior_cases:
        counts = np.where(_written_rows(model, variable, parents, shape), np.inf, counts)
    tables = (torch.tensor(counts < limit, dtype=torch.float64) for limit in (_NONE, LITTLE))
    return {
        kind: _flag(lookup(constant(own), parents), parents) for kind, own in enumerate(tables) if own.any()
    }


def _written_rows(fit: Fit, variable: Variable, parents: tuple[str, ...], shape: tuple[int, ...]) -> Any:
    """The combinations whose law no parameter moves, such as that of the dead, and which need no data."""
    if not isinstance(variable.law, Discrete):
        return False
    inputs = {
        name: torch.arange(size).reshape(-1, *[1] * (len(shape) - axis))
        for axis, (name, size) in enumerate(zip(parents, shape, strict=True))
    }
    for name in set(variable.parents).difference(parents):
        if name not in fit.report.ranges:
            return False
        low, high = fit.report.ranges[name]
        inputs[name] = torch.linspace(low, high, _TRIED, dtype=torch.float64)
    drawn = {name: fit.posterior.draws[name][0] for name in variable.parameters}
    first, second = (
        vars(variable.law_given({**inputs, **own}))["probs"] for own in (fit.parameter_values, drawn)
    )
    same = (first == second).all(-1)
    return np.broadcast_to(np.atleast_1d(same.numpy()).all(-1), shape)
