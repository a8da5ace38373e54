"""A decision problem, and what its graph alone says: which reads matter, and which rules rest on which.

Reads are pruned as in Lauritzen and Nilsson (2001), and reliance is Koller and Milch's (2003).
"""

import graphlib
import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from operator import or_
from typing import NamedTuple

from causalzoo.inference.identification.d_connection import Requisite
from causalzoo.inference.planning.decisions.requisite import EVERYONE, Graph
from causalzoo.inference.planning.decisions.terms import Term
from causalzoo.inference.worlds import Allowed, Node, Place, World, unfold
from causalzoo.scm.errors import QueryError
from causalzoo.scm.model import Model, Variable


@dataclass(frozen=True, eq=False)
class Problem:
    """Maximise the summed means of `terms` in `world`, given `evidence`.

    Each decision has `actions` (indices of states, or numbers) or a range. It reads its natural value if
    its own name is among its reads. `kept` lists pairs of a decision and a read that stays in its
    table even if it does not matter. No term counts as less than `floor`.
    """

    model: Model
    terms: Sequence[Term]
    world: World
    evidence: tuple[tuple[str, Allowed], ...]
    reads: Mapping[str, tuple[str, ...]]
    actions: Mapping[str, tuple[float, ...]]
    ranges: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    kept: frozenset[tuple[str, str]] = frozenset()
    floor: float = -math.inf

    def place(self, world: World, decision: str, read: str) -> Place:
        """Where a decision finds what it reads, in a `world` that sets the decisions."""
        if read != decision:
            return world, read
        return World({name: one for name, one in world.settings.items() if name != decision}), read


class Structure(NamedTuple):
    """The `reads` that matter, by decision in causal order.

    `reliant` has for each rule the decisions whose best choice depends on it, as bits in that order.
    `nodes` are those of the twin, in which a decision's parents are all that it may read, and `at` has those
    of the world that is decided in.
    """

    reads: dict[str, tuple[str, ...]]
    reliant: list[int]
    nodes: list[Node]
    at: dict[str, Node]

    def causes(self, terms: Sequence[Term]) -> list[int]:
        """For each term the decisions that it descends from, as bits."""
        found = {self.at[name]: 1 << bit for bit, name in enumerate(self.reads)}
        for node in self.nodes:
            found[node] = reduce(or_, [found[parent] for parent in node.parents], found.get(node, 0))
        return [reduce(or_, [found[self.at[name]] for name in term.parents], 0) for term in terms]

    def order(self, fixed: Collection[str] = ()) -> list[str] | None:
        """The decisions that are not `fixed`, each after those that it relies on. None if there is a loop."""
        free = {bit: name for bit, name in enumerate(self.reads) if name not in fixed}
        among = sum(1 << bit for bit in free)
        if not any((self.reliant[bit] & among) >> (bit + 1) for bit in free):
            return list(reversed(free.values()))
        relies = {
            free[bit]: sorted(name for rule, name in free.items() if self.reliant[rule] >> bit & 1)
            for bit in reversed(free)
        }
        try:
            return list(graphlib.TopologicalSorter(relies).static_order())
        except graphlib.CycleError:
            return None


class _Graph(Graph):
    """A decision's parents are its reads. `at` has the variables of the world that is decided in."""

    def __init__(self, problem: Problem) -> None:
        model, settings = problem.model, dict(problem.world.settings)
        for name, reads in problem.reads.items():
            settings[name] = Variable(name, model.mechanisms[name].states, model.mechanisms[name].law, reads)
        world, time = World(settings), model.position.__getitem__
        names = sorted([name for name, _ in problem.evidence], key=time) + sorted(problem.reads, key=time)
        names += [parent for term in problem.terms for parent in term.parents]
        twin = unfold(model, [(world, name) for name in dict.fromkeys(names)])
        super().__init__(twin)
        self.at = at = {name: node for (own, name), node in twin.at.items() if own is world}
        numbered = sorted([(self.number[at[name]], name) for name in problem.reads])
        self.decisions = {name: number for number, name in numbered}
        self.stakes = {self.add_child(map(at.__getitem__, term.parents)): EVERYONE for term in problem.terms}
        # A set of states or a range leaves its variable open, and tells only what a child of it could.
        self.seen = {
            name: self.add_child([at[name]]) if allowed.point is None else self.number[at[name]]
            for name, allowed in problem.evidence
        }

    def needs(self, decisions: Sequence[int]) -> Requisite:
        return self.requisite(decisions, self.stakes, self.seen.values())

    def prune(self, decisions: Sequence[int], values: Sequence[int]) -> bool:
        """Cut the reads whose `values` these decisions do not need, and say whether there were any."""
        useless = [
            (parent, decision)
            for bit, decision in enumerate(decisions)
            for parent in self.parents[decision]
            if not values[parent] >> bit & 1
        ]
        for edge in useless:
            self.cut(*edge)
        return bool(useless)


def structure_of(problem: Problem) -> Structure:
    graph = _Graph(problem)
    if problem.evidence:
        _check_evidence(graph)
    decisions = list(graph.decisions.values())
    chained = False
    while graph.prune(decisions, (needs := graph.needs(decisions)).values):
        # Pruning one decision's reads has freed another's. Such a chain mostly runs from last to first.
        for decision in reversed(decisions) if chained else ():
            graph.prune([decision], graph.needs([decision]).values)
        chained = True
    reads = {}
    for name, node in graph.decisions.items():
        if len(graph.parents[node]) < len(own := problem.reads[name]):
            left, pairs = set(graph.parents[node]), zip(own, graph.at[name].parents, strict=True)
            own = tuple(
                read for read, one in pairs if graph.number[one] in left or (name, read) in problem.kept
            )
        reads[name] = own
    reliant = [needs.mechanisms[node] & ~(1 << bit) for bit, node in enumerate(decisions)]
    return Structure(reads, reliant, list(graph.number), graph.at)


def _check_evidence(graph: _Graph) -> None:
    descent = graph.descent(list(graph.decisions.values()))
    for effect, node in graph.seen.items():
        if descent[node]:
            name = next(name for bit, name in enumerate(graph.decisions) if descent[node] >> bit & 1)
            raise QueryError(
                f"given= holds {effect}, which depends on the decision {name} and so is not known when it is "
                "made. Leave it out, or fix the decision with do=."
            )


def better_informed(problem: Problem, structure: Structure, sees_causes: bool) -> Problem:
    """The problem with nothing forgotten and, if it `sees_causes`, nothing hidden in the past either."""
    graph = _Graph(replace(problem, reads=structure.reads))
    known: dict[str, None] = {}
    reads: dict[str, tuple[str, ...]] = {}
    position, descent = problem.model.position, graph.descent(list(graph.decisions.values()))
    for bit, name in enumerate(graph.decisions):
        if sees_causes:
            past = (own for own, node in graph.at.items() if not descent[graph.number[node]] >> bit)
            known.update((own, None) for own in past if position[own] < position[name])
        known.update(dict.fromkeys(structure.reads[name]))
        reads[name] = tuple(known)
        known[name] = None
    return replace(problem, reads=reads, kept=frozenset())
