"""A decision problem with finitely many actions, written as factors and planned once."""

import itertools
import math
from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np
import torch

from causalzoo.inference.exact.building import build
from causalzoo.inference.exact.factors import Coupled, Factor, Label
from causalzoo.inference.planning.decisions.axes import check_rows, finite_read
from causalzoo.inference.planning.decisions.messages import STEP, Messages, Walk
from causalzoo.inference.planning.decisions.relevance import Problem, Structure
from causalzoo.inference.planning.decisions.rules import Rule, action_labels, filled
from causalzoo.inference.planning.decisions.terms import extended, uniform_root
from causalzoo.inference.planning.decisions.trees import MOST_WIDTH, planned
from causalzoo.inference.worlds import Place, Question, World
from causalzoo.scm.errors import ImpossibleEvidenceError, ModelError, TooLargeError
from causalzoo.scm.expressions import evaluate
from causalzoo.scm.laws import Deterministic
from causalzoo.scm.model import Model, Variable
from causalzoo.scm.policy import table_mechanism
from causalzoo.scm.tabulation import refuse_large

MOST_COST = 2e10  # of one contraction, in about nanoseconds
TREMBLE = 1e-9  # the chance of a slip, which gives a value to the rows that a policy never reaches
_PASSES, _PASSES_OF_A_SEARCH = 32, 1024  # to plan for
_INFINITE = (
    "The utility is infinite for some actions or outcomes, so it has no mean. Use a large finite "
    "penalty, or leave those actions out through ranges= or actions=."
)

Choices = list[np.ndarray]  # for each decision, the place of its action in each row


class InfiniteUtility(ModelError):
    """Some action or outcome has no finite utility."""


class Diagram:
    """Decisions are numbered in causal order. `shapes` gives the axes of each one's reads and actions."""

    def __init__(self, problem: Problem, structure: Structure) -> None:
        self.problem, self.structure, self.names = problem, structure, list(structure.reads)
        model, world, choosers = _undecided(problem)
        families = [
            [*(problem.place(world, name, read) for read in reads), choosers[name]]
            for name, reads in structure.reads.items()
        ]
        terms = [model.mechanisms[name] for name in problem.terms]
        scopes = [[(world, parent) for parent in term.parents] for term in terms]
        places = tuple(dict.fromkeys(place for group in (*families, *scopes) for place in group))
        allowed = tuple(((world, name), limits) for name, limits in problem.evidence)
        network = build(model, Question(places, allowed=allowed), [])
        label = dict(zip(places, network.outputs, strict=True))
        domain = dict(zip(places, network.domains or (), strict=True))
        self._sizes, self._families = network.sizes, [tuple(map(label.__getitem__, one)) for one in families]
        self.axes = [
            tuple(finite_read(model.mechanisms[place[1]], domain[place]) for place in family[:-1])
            for family in families
        ]
        self.shapes = [tuple(len(domain[place]) for place in family) for family in families]
        for name, axes in zip(self.names, self.axes, strict=True):
            check_rows(name, axes)
        self.unit, payoffs = _payoffs(model, terms, [[domain[place] for place in own] for own in scopes])
        self._factors = _chance(network.factors, {family[-1] for family in self._families}) + [
            Factor(table, tuple(map(label.__getitem__, scope)))
            for table, scope in zip(payoffs, scopes, strict=True)
        ]
        order = structure.order()
        self.order = None if order is None else self.numbers(order)
        leaves = [*self._families, *(factor.labels for factor in self._factors)]
        self.tree = planned(leaves, len(families), self._sizes, _PASSES if order else _PASSES_OF_A_SEARCH)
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

    @property
    def nbytes(self) -> int:
        return int(4096 * len(self._factors) + 64 * self.tree.width * len(self.names))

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
        walk = self.single.walk(self.uniform)
        if not walk.look(self.order[0] if self.order else 0).real.any():
            seen = ", ".join(name for name, _ in self.problem.evidence)
            raise ImpossibleEvidenceError(
                f"The evidence on {seen} is impossible: it has probability zero under "
                f"{self.problem.model.name}. Check the values, or leave one out."
            )
        return walk

    def rules(self, choices: Choices) -> list[Rule]:
        """The tables, with how likely each row is and what each action is worth in it."""
        firm = [identity[choice] for identity, choice in zip(self.identities, choices, strict=True)]
        walks = self.single.walk(firm), self.single.walk([trembling(rule, -1) for rule in firm])
        model, rules = self.problem.model, []
        for number, (name, axes) in enumerate(zip(self.names, self.axes, strict=True)):
            exact, slipping = (np.broadcast_to(walk.look(number), self.shapes[number]) for walk in walks)
            message = np.where(exact.real > 0, exact, slipping)
            values = message.imag / np.where(message.real > 0, message.real, np.nan) * self.unit
            reach, variable = exact.real[..., 0], model.mechanisms[name]
            actions, numeric = action_labels(variable, self.problem.actions[name]), variable.states is None
            probs = filled(firm[number].real, message.real[..., 0] > 0)
            rules.append(Rule(name, axes, actions, probs, numeric, np.asarray(reach / reach.sum()), values))
        return rules


def trembling(rule: np.ndarray, axis: int) -> np.ndarray:
    return rule * (1 - TREMBLE) + TREMBLE / rule.shape[axis]


def _undecided(problem: Problem) -> tuple[Model, World, Mapping[str, Place]]:
    """A world in which each decision follows a root with one state for each of its actions."""
    model, roots = problem.model, {}
    for name, actions in problem.actions.items():
        direct = actions == tuple(range(len(model.mechanisms[name].states or ())))
        roots[name] = uniform_root(model, name if direct else f"the action for {name}", len(actions))
    settings = dict(roots)
    if indirect := {name: root for name, root in roots.items() if root.name != name}:
        model = extended(model, before=list(indirect.values()))
    for name, root in indirect.items():
        states, values = model.mechanisms[name].states, np.array(problem.actions[name])
        table = values.astype(float) if states is None else np.eye(len(states))[values]
        settings[name] = table_mechanism(model, name, [root.name], table)
    world = World({**problem.world.settings, **settings})
    return model, world, {name: (world, root.name) for name, root in roots.items()}


def _chance(factors: Sequence[Factor | Coupled], decided: set[Label]) -> list[Factor | Coupled]:
    """The factors less the roots' own, which come before their children's. The rules take their place."""
    kept = []
    for factor in factors:
        if len(factor.labels) == 1 and factor.labels[0] in decided:
            decided = decided - {factor.labels[0]}
        else:
            kept.append(factor)
    return kept


def _payoffs(
    model: Model, terms: Sequence[Variable], domains: Sequence[Sequence[np.ndarray]]
) -> tuple[float, list[np.ndarray]]:
    """The unit of utility, and each term's message over its parents' `domains`."""
    shapes = [tuple(map(len, own)) for own in domains]
    for term, shape in zip(terms, shapes, strict=True):
        refuse_large(term.name, math.prod(shape))
    # The tables are parts of one array, so that many small ones are checked and scaled at once.
    edges = [0, *itertools.accumulate(map(math.prod, shapes))]
    cells = np.ones(edges[-1], complex)
    tables = [cells[a:b].reshape(shape) for a, b, shape in zip(edges, edges[1:], shapes, strict=False)]
    utilities = cells.imag
    for term, own, table in zip(terms, domains, tables, strict=True):
        grids = (torch.from_numpy(one.reshape(-1, *[1] * later)) for later, one in enumerate(own[::-1]))
        inputs = dict(zip(term.parents[::-1], grids, strict=True))
        inputs.update((name, model.parameter_values[name]) for name in term.parameters)
        table.imag = evaluate(vars(term.law)["value"], inputs).detach().numpy()
    largest = np.maximum.reduceat(np.abs(utilities), edges[:-1]).tolist()
    if not math.isfinite(2 * (total := sum(largest)) / STEP):
        for term, table in zip(terms, tables, strict=True):
            Deterministic(torch.tensor(table.imag)).checked(term.name, None)
        raise InfiniteUtility(_INFINITE)
    unit = 2.0 ** math.frexp(total)[1] / STEP  # a power of two changes no digit
    utilities /= unit
    return unit, tables


def finite(utilities: np.ndarray) -> np.ndarray:
    if not np.isfinite(utilities).all():
        raise InfiniteUtility(_INFINITE)
    return utilities
