"""Positivity where a variable is hidden: the share of an answer that needs cases which the records lack.

A table that reads a hidden variable can have ample expected counts in every row and still be guesswork. What
identifies it is each observed variable's law given the earlier ones of its district and their parents, so
those are the combinations that need cases. At a front door they pair each treatment with each mediator.
Where the hidden variable is itself inferred, a row's count is uncertain, and is worth fewer cases.
"""

import math
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from causalzoo.inference.identification.hidden import District, Verdict, is_natural
from causalzoo.inference.identification.positivity import Inquiry
from causalzoo.inference.learning.conjugate import LITTLE
from causalzoo.inference.rows import distinct_rows
from causalzoo.inference.solving import solve_draws, solve_rows
from causalzoo.inference.worlds import UNTOUCHED, Node, Question, World
from causalzoo.scm.model import Model

_MOST_COMBINATIONS = 1024
_AT_ONCE = 2**21  # cells of a cohort's joint laws
_DRAWS = 100
_PARTICLES = 4000  # under each draw, where the counts are sampled
_NONE = 1.5  # cases, which the priors alone can put in a combination
_AMPLE = 500  # cases, beside which those count for nothing
_ORDINARY = 5.0  # times its share of the records, up to which an answer may weigh a rare combination


def unmatched_shares(asked: Inquiry, verdict: Verdict, requisite: Sequence[Node]) -> dict[str, np.ndarray]:
    """By variable, (rows, 3) as in `Support.shares`."""
    model, names = asked.model, {node.variable.name for node in requisite}
    checks = [
        (name, _world(model, district), history, False)
        for district in verdict.districts
        for name, history in _histories(model, district, names)
    ]
    checks += [
        (node.variable.name, node.world, _discrete(model, node.variable.parents), True)
        for node in requisite
        if node.variable.name in verdict.inferred and node.variable.parameters
    ]
    shares: dict[str, np.ndarray] = {}
    for name, world, history, inferred in checks:
        if history and (own := _unmatched(asked, world, history, inferred)) is not None:
            shares[name] = shares.get(name, 0) + own
    return shares


def _world(model: Model, district: District) -> World:
    """What the district reads is as in the question, and the rest as in the records."""

    def home(node: Node) -> World:
        # A policy may read the natural value of the variable that it sets.
        dropped = node.variable.name if is_natural(model, node) else None
        return World({name: own for name, own in node.world.settings.items() if name != dropped})

    around = (own for node in district.nodes for own in (node, *node.parents))
    return World({node.variable.name: home(node) for node in around})


def _histories(
    model: Model, district: District, requisite: Collection[str]
) -> Iterator[tuple[str, list[str]]]:
    """The variables on which each member's law is conditioned, the nearest first."""
    graph, place = district.graph, model.position.__getitem__
    members = {node.variable.name for node in district.nodes} & graph.observed
    ancestors = graph.ancestors(members, graph.observed)
    for name in sorted(members.intersection(requisite), key=place):
        earlier = graph.district({name}, (own for own in ancestors if place(own) <= place(name))) - {name}
        further = set().union(*(graph.parents[own] for own in earlier))
        ranked = (
            own for part in (graph.parents[name], earlier, further) for own in sorted(part, key=place)[::-1]
        )
        yield name, _discrete(model, ranked)


def _discrete(model: Model, names: Iterable[str]) -> list[str]:
    """The first of `names` that have states, as many as can be tabulated together."""
    chosen, size = [], 1
    for name in dict.fromkeys(names):
        if 0 < size * (count := len(model.mechanisms[name].states or ())) <= _MOST_COMBINATIONS:
            chosen.append(name)
            size *= count
    return chosen


def _unmatched(asked: Inquiry, world: World, history: list[str], inferred: bool) -> np.ndarray | None:
    model, settings = asked.model, asked.settings
    in_records = Question(tuple((UNTOUCHED, name) for name in history))
    usual = solve_rows(model, in_records, [], 1, settings).probs
    assert usual is not None
    counts = usual[0] * model.report.cases
    if inferred:
        counts = np.minimum(counts, _worth(asked, in_records))
    if counts.min() >= _AMPLE or not asked.rows:
        return None
    leaning = (counts < _AMPLE) * _NONE / np.maximum(counts, _NONE)
    kinds = np.stack([counts < _NONE, counts < LITTLE, leaning], -1)
    question = asked.question._replace(targets=tuple((world, name) for name in history), signs=None)
    first, inverse = distinct_rows(asked.columns, asked.rows)
    parts = []
    for rows in np.array_split(first, math.ceil(len(first) * len(counts) / _AT_ONCE)):
        needed = solve_rows(model, question, [own[rows] for own in asked.columns], len(rows), settings).probs
        assert needed is not None
        parts.append(np.where(needed <= _ORDINARY * usual, 0, needed) @ kinds)
    return np.concatenate(parts)[inverse]


def _worth(asked: Inquiry, question: Question) -> np.ndarray:
    """For each combination, the plain count that would be as uncertain as its share is."""
    draws = {name: own[:: max(len(own) // _DRAWS, 1)] for name, own in asked.model.posterior.draws.items()}
    found = solve_draws(asked.model, question, [], 1, draws, replace(asked.settings, samples=_PARTICLES))
    assert found.probs is not None
    noise = 0 if found.probs_error is None else (np.nan_to_num(found.probs_error) ** 2).mean(0)
    return found.probs.mean(0) ** 2 / np.maximum(found.probs.var(0) - noise, 1e-300)
