"""A decision problem with finitely many actions, written as factors and planned once."""

import itertools
import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np
import torch

from causalzoo.inference.exact.building import Builder
from causalzoo.inference.exact.factors import Factor, Label
from causalzoo.inference.grids import Grids
from causalzoo.inference.planning.decisions.axes import Read, check_rows, finite_read
from causalzoo.inference.planning.decisions.messages import STEP, Messages, Walk
from causalzoo.inference.planning.decisions.relevance import Problem, Structure
from causalzoo.inference.planning.decisions.rules import Rule, action_labels, filled
from causalzoo.inference.planning.decisions.trees import MOST_AXES, MOST_WIDTH, planned
from causalzoo.inference.worlds import Node, Twin
from causalzoo.scm.errors import ImpossibleEvidenceError, ModelError, TooLargeError
from causalzoo.scm.laws import Deterministic
from causalzoo.scm.tabulation import refuse_large

MOST_COST = 2e10  # of one contraction, in about nanoseconds
TREMBLE = 1e-9  # the chance of a slip, which gives a value to the rows that a policy never reaches
_PASSES, _PASSES_OF_A_SEARCH = 32, 1024  # to plan for
_INFINITE = (
    "The utility is infinite, or beyond 1e280, for some actions or outcomes, so it has no mean. Use a finite "
    "penalty such as -1e9, or leave those actions out through ranges= or actions=."
)

Choices = list[np.ndarray]  # for each decision, the place of its action in each row


class InfiniteUtility(ModelError):
    """Some action or outcome has no finite utility."""


class Diagram:
    """Decisions are numbered in causal order. `shapes` gives the axes of each one's reads and actions.

    `worst` is the least value of any term, and `ceiling` the sum of their greatest gains.
    """

    def __init__(self, problem: Problem, structure: Structure) -> None:
        self.problem, self.structure, self.names = problem, structure, list(structure.reads)
        decisions = [structure.at[name] for name in self.names]
        reads = [_read(node, structure.reads[node.variable.name]) for node in decisions]
        scopes = [[structure.at[parent] for parent in term.parents] for term in problem.terms]
        allowed = [(structure.at[name], limits) for name, limits in problem.evidence]
        wanted = dict.fromkeys(itertools.chain(*reads, *scopes))
        chance = _chance(structure.nodes, {*wanted, *(node for node, _ in allowed)}, set(decisions))
        builder = Builder(Grids(problem.model), Twin(chance, {}), allowed)
        actions = [_decide(builder, node, problem.actions[node.variable.name]) for node in decisions]
        builder.write(chance)
        label, domain = {}, {}
        for node in wanted:
            label[node], domain[node] = builder.axis(node)
        self._sizes, self._families, self._domains = builder.network.sizes, [], []
        for name, own, action in zip(self.names, reads, actions, strict=True):
            self._families.append((*map(label.__getitem__, own), action))
            self._domains.append([*map(domain.__getitem__, own)])
            check_rows(name, self._domains[-1])
        self.shapes = [tuple(map(self._sizes.__getitem__, family)) for family in self._families]
        for node, name in zip(decisions, self.names, strict=True):
            # A state that is no action has no weight, but its utility may be infinite. An action stands in.
            if node in domain and len(taken := problem.actions[name]) < len(domain[node]):
                domain[node] = np.where(np.isin(domain[node], taken), domain[node], int(taken[0]))
        domains = [[*map(domain.__getitem__, scope)] for scope in scopes]
        self.unit, self.worst, self.ceiling, payoffs = _payoffs(problem, domains)
        self._factors = builder.network.factors + [
            Factor(table, tuple(map(label.__getitem__, scope)))
            for table, scope in zip(payoffs, scopes, strict=True)
        ]
        order = structure.order()
        self.order = None if order is None else self.numbers(order)
        leaves = [*self._families, *[factor.labels for factor in self._factors]]
        self.tree = planned(leaves, len(decisions), self._sizes, _PASSES if order else _PASSES_OF_A_SEARCH)
        self._check_size()
        eyes = {count: np.eye(count, dtype=complex) for count in {shape[-1] for shape in self.shapes}}
        self.identities = [eyes[shape[-1]] for shape in self.shapes]

    def _check_size(self) -> None:
        width = self.tree.width
        if width > MOST_WIDTH or self.tree.cost > MOST_COST:
            raise TooLargeError(
                f"The exact search needs a table of {width:.2g} cells (the limit is {MOST_WIDTH:.2g}) and "
                f'{self.tree.cost:.2g} operations (the limit is {MOST_COST:.2g}). Use method="sample".'
            )
        if self.tree.axes > MOST_AXES:
            raise TooLargeError(
                f"The exact search needs a table over {self.tree.axes} variables. "
                'Leave out those that never vary, or use method="sample".'
            )

    @property
    def nbytes(self) -> int:
        return int(4096 * len(self._factors) + 64 * self.tree.width * len(self.names))

    @cached_property
    def axes(self) -> list[tuple[Read, ...]]:
        known = self.problem.model.mechanisms
        return [
            tuple(finite_read(known[read], values) for read, values in zip(reads, domains, strict=True))
            for reads, domains in zip(self.structure.reads.values(), self._domains, strict=True)
        ]

    def numbers(self, names: Sequence[str]) -> list[int]:
        number = {name: place for place, name in enumerate(self.names)}
        return [number[name] for name in names]

    def _messages(self, batched: bool) -> Messages:
        rescaled = bool(self.problem.evidence)
        return Messages(self._families, self._factors, self.tree, self._sizes, batched, rescaled)

    @cached_property
    def single(self) -> Messages:
        return self._messages(batched=False)

    @cached_property
    def batched(self) -> Messages:
        return self._messages(batched=True)

    @cached_property
    def uniform(self) -> list[np.ndarray]:
        tables = {shape: np.full(shape, 1 / shape[-1], complex) for shape in set(self.shapes)}
        return [tables[shape] for shape in self.shapes]

    @cached_property
    def start(self) -> Walk:
        """Every action equally likely, so that each row that can arise at all does. Walk on a copy."""
        walk = self.single.walk(self.uniform, first := self.order[0] if self.order else 0)
        if not np.count_nonzero(walk.look(first).real):
            seen = ", ".join(name for name, _ in self.problem.evidence)
            raise ImpossibleEvidenceError(
                f"The evidence on {seen} is impossible: it has probability zero under "
                f"{self.problem.model.name}. Check the values, or leave one out."
            )
        return walk

    def rules(self, choices: Choices) -> list[Rule]:
        """The tables, with how likely each row is and what each action is worth in it."""
        firm = [identity[choice] for identity, choice in zip(self.identities, choices, strict=True)]
        walks = self.single.walk(firm, 0), self.single.walk([trembling(rule, -1) for rule in firm], 0)
        model, rules = self.problem.model, []
        for number, (name, axes) in enumerate(zip(self.names, self.axes, strict=True)):
            exact, slipping = (walk.look(number) for walk in walks)
            message = np.where(exact.real > 0, exact, slipping)
            values = message.imag / np.where(message.real > 0, message.real, np.nan) * self.unit
            reach, variable = exact.real[..., 0], model.mechanisms[name]
            actions, numeric = action_labels(variable, self.problem.actions[name]), variable.states is None
            probs = filled(firm[number].real, message.real[..., 0] > 0)
            rules.append(Rule(name, axes, actions, probs, numeric, np.asarray(reach / reach.sum()), values))
        return rules


def trembling(rule: np.ndarray, axis: int) -> np.ndarray:
    return rule * (1 - TREMBLE) + TREMBLE / rule.shape[axis]


def _read(decision: Node, reads: Sequence[str]) -> Sequence[Node]:
    if len(reads) == len(decision.parents):
        return decision.parents
    return [decision.parents[decision.variable.parents.index(read)] for read in reads]


def _chance(nodes: Sequence[Node], needed: set[Node], decisions: set[Node]) -> list[Node]:
    """The `needed` nodes and their ancestors, up to the `decisions`, whose place the rules take."""
    found = []
    for node in reversed(nodes):
        if node in needed and node not in decisions:
            needed.update(node.parents)
            found.append(node)
    return found[::-1]


def _decide(builder: Builder, node: Node, actions: Sequence[float]) -> Label:
    """Define a decision's node, and give the label of its `actions`."""
    states = node.variable.states
    values = np.array(actions, float if states is None else int)
    # Tables are read at one of a parent's states, or at all of them.
    partly = states is not None and 1 < len(actions) < len(states)
    builder.define(node, np.arange(len(states or ())) if partly else values)
    return builder.copy(node, values) if partly or len(actions) == 1 else builder.labels[node]


def _payoffs(
    problem: Problem, domains: Sequence[Sequence[np.ndarray]]
) -> tuple[float, float, float, list[np.ndarray]]:
    """The unit of utility, its worst term and its ceiling, and each term's message over its `domains`."""
    model, terms = problem.model, problem.terms
    shapes, edges = [tuple(map(len, own)) for own in domains], [0]
    for term, shape in zip(terms, shapes, strict=True):
        refuse_large(term.name, size := math.prod(shape))
        edges.append(edges[-1] + size)
    # The tables are parts of one array, so that many small ones are checked and scaled at once.
    cells = np.ones(edges[-1], complex)
    tables = [cells[a:b].reshape(shape) for a, b, shape in zip(edges, edges[1:], shapes, strict=False)]
    utilities = cells.imag
    with np.errstate(all="ignore"):
        for term, own, table in zip(terms, domains, tables, strict=True):
            grids = [one[(..., *(None,) * (len(own) - axis))] for axis, one in enumerate(own, start=1)]
            table.imag = term.values(model, dict(zip(term.parents, grids, strict=True)))
    np.maximum(utilities, problem.floor, out=utilities)
    lows, highs = (end.reduceat(utilities, edges[:-1]).tolist() for end in (np.minimum, np.maximum))
    total = sum([max(high, -low) for low, high in zip(lows, highs, strict=True)])
    if not math.isfinite(2 * total / STEP):
        for term, table in zip(terms, tables, strict=True):
            Deterministic(torch.tensor(table.imag)).checked(term.name, None)
        raise InfiniteUtility(_INFINITE)
    unit = 2.0 ** math.frexp(total)[1] / STEP  # a power of two changes no digit
    utilities /= unit
    return unit, min(lows), sum([high for high in highs if high > 0]), tables


def finite(utilities: np.ndarray) -> np.ndarray:
    if not np.isfinite(utilities).all():
        raise InfiniteUtility(_INFINITE)
    return utilities
