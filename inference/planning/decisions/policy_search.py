"""The best rules for a diagram, and the grounds on which they are known to be best.

If no rules rely on each other in a loop, as with perfect recall, one backward pass is exact. Otherwise the
rules are improved one at a time from several starts. That result is proven if it meets the value of a
better-informed decision maker, or else by trying every policy, where that is affordable.
"""

import math
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from causalzoo.inference.numerics.seeds import generator
from causalzoo.inference.planning.decisions.exhaustion import Exhaustion, cheapest_exhaustion
from causalzoo.inference.planning.decisions.influence import Choices, Diagram
from causalzoo.inference.planning.decisions.relevance import Problem, Structure, better_informed, structure_of
from causalzoo.inference.planning.decisions.replies import backward, improved, slack, value_of
from causalzoo.scm.errors import NotExactError, TooLargeError

INDUCTION, EXHAUSTION, BOUND = "backward induction", "exhaustive search", "upper bound"

_CHEAP, _AFFORDABLE = 5e6, 2e9  # to try every policy, in about nanoseconds
_ROOM = 2**24  # cells of all the messages for a batch of starts
_MOST_RELAXED = 64  # decisions, since remembering everything takes their square in reads
_MOST_ROWS = 2**14  # of a better-informed rule
_DETERRENT = 2.0**12  # a loss of so many times the stakes, beside which they still keep nine digits


class Solution(NamedTuple):
    """`proof` is None for the best policy found. No policy passes `bound`, if there is one."""

    value: float
    choices: Choices
    proof: str | None
    bound: float | None


class Search:
    """What can be kept between calls: the diagram and, once needed, the means of proof."""

    def __init__(self, problem: Problem, structure: Structure) -> None:
        self.diagram = Diagram(problem, structure)

    def solve(self, starts: int, seed: int, known: Choices | None = None, prove: bool = True) -> Solution:
        """`known` holds choices to start from, and to keep wherever nothing is better.

        A search passes through policies that meet every penalty, and the rounding of a huge one hides real
        gains. So such penalties are made milder. That can only raise a policy's value, and so a best policy
        whose value it leaves alone is best under the true penalties too.
        """
        diagram, found = self.diagram, self._searched(starts, seed, known, prove)
        worst, stakes = diagram.worst, diagram.ceiling + abs(found.value)
        while worst < 2 * (floor := -_DETERRENT * stakes) < 0:
            search = Search(replace(diagram.problem, floor=floor), diagram.structure)
            milder = search._searched(starts, seed, found.choices, prove)
            own = diagram.ceiling + abs(milder.value)
            if value_of(diagram, milder.choices) >= milder.value - 1e-13 * own:
                found, worst, stakes = milder, floor, own
            else:
                stakes = -floor
        return found

    def _searched(self, starts: int, seed: int, known: Choices | None, prove: bool) -> Solution:
        diagram = self.diagram
        if diagram.order is not None:
            value, choices = backward(diagram, diagram.order, known)
            return Solution(value, choices, INDUCTION, value)
        work, random = self._exhaustion.work, generator(seed)
        count = 1 if work <= _CHEAP else starts
        value, choices = improved(diagram, _starts(diagram, count, random, known), random)
        if work > _CHEAP:
            bound = self._bound if prove else None
            if bound is not None and value >= bound - slack(diagram, bound):
                return Solution(value, choices, BOUND, value)
            if work > _AFFORDABLE or not prove:
                return Solution(value, choices, None, bound)
        best, winner = self._exhaustion.best()
        if best > value + slack(diagram, best):
            # The rows that the winner never meets still need their best actions.
            tidied = improved(diagram, [choice[..., None] for choice in winner])
            value, choices = tidied if tidied[0] >= best - slack(diagram, best) else (best, winner)
        return Solution(value, choices, EXHAUSTION, value)

    @cached_property
    def _exhaustion(self) -> Exhaustion:
        return cheapest_exhaustion(self.diagram)

    @cached_property
    def _bound(self) -> float | None:
        diagram, known, bounds = self.diagram, self.diagram.problem.model.mechanisms, []
        for sees_causes in (False, True) if len(diagram.names) <= _MOST_RELAXED else ():
            problem = better_informed(diagram.problem, diagram.structure, sees_causes)
            structure = structure_of(problem)
            rows = (
                math.prod(len(known[read].states or "??") for read in own) for own in structure.reads.values()
            )
            if max(rows) > _MOST_ROWS:
                continue
            try:
                relaxed = Diagram(problem, structure)
            except (NotExactError, TooLargeError):
                continue
            if relaxed.order is not None and relaxed.tree.cost <= max(_AFFORDABLE / 50, diagram.tree.cost):
                bounds.append(backward(relaxed, relaxed.order)[0])
        return min(bounds, default=None)


def _starts(diagram: Diagram, count: int, random: np.random.Generator, known: Choices | None) -> Choices:
    """What is known, the result of a backward pass, constant rules, and random ones."""
    rules = range(len(diagram.names))
    count = max(min(count, int(_ROOM / diagram.tree.width / len(rules))), 1)
    batches = []
    for rule, first in enumerate(backward(diagram, rules[::-1], known)[1]):
        actions = diagram.shapes[rule][-1]
        batch = random.integers(actions, size=(*first.shape, count))
        batch[..., : count // 2] = random.integers(actions, size=count // 2)
        batch[..., : count // 4] = np.arange(count // 4) % actions
        batch[..., 0] = first
        batches.append(batch if known is None else np.concatenate([known[rule][..., None], batch], -1))
    return batches
