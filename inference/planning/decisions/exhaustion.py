"""Try every policy: list the ways to fill some rules, and let the others reply.

The value is linear in each rule. So where only one rule replies, a few contractions give a small table, and
matrix products with it score all the listed policies.
"""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from causalzoo.inference.planning.decisions.influence import Diagram
from causalzoo.inference.planning.decisions.replies import Valued, as_tables, best_actions, winner

_AT_ONCE = 2**17  # cells of one result for a batch of policies
_MOST_BASIS = 2**22
_MOST_DECISIONS = 64


class Exhaustion:
    """Lists the possible `rows` of some rules; those in `order` reply. `work` is in about nanoseconds."""

    def __init__(self, diagram: Diagram, rows: Mapping[int, np.ndarray], order: Sequence[int]) -> None:
        self.diagram, self.rows, self.order = diagram, rows, order
        self.sizes = [(len(own), diagram.shapes[rule][-1]) for rule, own in rows.items()]
        self.policies = min(math.prod(actions ** min(count, 99) for count, actions in self.sizes), 2**99)
        self.cells = min(math.prod(count * actions for count, actions in self.sizes), 2**99)
        self.tabled = len(order) == 1 and self.cells * diagram.tree.width <= _MOST_BASIS
        self.work = 3 * diagram.tree.cost * (self.cells if self.tabled else self.policies)
        if self.tabled:
            self.work += (
                5 * self.policies * (math.prod(diagram.shapes[order[0]]) + self.cells ** (1 / len(rows)))
            )

    def best(self) -> Valued:
        if self.tabled:
            return self._replied(np.array([_best_number(self._table()[None], self.sizes)[2]]))
        size = int(max(_AT_ONCE / self.diagram.tree.width, 1))
        batches = (
            np.arange(start, min(start + size, self.policies)) for start in range(0, self.policies, size)
        )
        return max(map(self._replied, batches), key=lambda found: found[0])

    def _uniform(self, count: int) -> list[np.ndarray]:
        return [np.broadcast_to(rule[..., None], (*rule.shape, count)) for rule in self.diagram.uniform]

    def _replied(self, numbers: np.ndarray) -> Valued:
        """The best of the policies whose actions are the digits of `numbers`."""
        diagram, count, tables = self.diagram, len(numbers), self._uniform(len(numbers))
        for rule, own in self.rows.items():
            *shape, actions = diagram.shapes[rule]
            choices = np.zeros((math.prod(shape), count), int)
            for row in own:
                numbers, choices[row] = np.divmod(numbers, actions)
            tables[rule] = as_tables(diagram, rule, choices.reshape(*shape, count), count)
        walk = diagram.batched.walk(tables, self.order[0])
        for rule in self.order:
            walk.rules[rule] = as_tables(diagram, rule, best_actions(walk.look(rule), -2), count)
        return winner(diagram, walk, rule)

    def _table(self) -> np.ndarray:
        """The utility that passes through one cell of each listed rule, by the last rule's action and row."""
        diagram, tables, shape = self.diagram, self._uniform(self.cells), [r * a for r, a in self.sizes]
        for (rule, own), cells in zip(self.rows.items(), np.indices(shape), strict=True):
            actions = diagram.shapes[rule][-1]
            rows, taken = np.divmod(cells.ravel(), actions)
            basis = np.zeros((math.prod(diagram.shapes[rule]), self.cells), complex)
            basis[own[rows] * actions + taken, np.arange(self.cells)] = 1
            tables[rule] = basis.reshape(tables[rule].shape)
        worth = diagram.batched.walk(tables, self.order[0]).look(self.order[0]).imag
        return worth.reshape(-1, *worth.shape[-2:]).T.reshape(*shape, worth.shape[-2], -1)


def _best_number(tables: np.ndarray, sizes: Sequence[tuple[int, int]]) -> tuple[float, int, int]:
    """Over some tables and all ways to fill the rules left: the best score, its table and its digits."""
    if not sizes:
        scores = tables.max(1).sum(1)
        return scores.max(), int(scores.argmax()), 0
    (rows, actions), best = sizes[0], (-math.inf, 0, 0)
    ways, step = actions**rows, max(_AT_ONCE // max(tables[:, 0].size, rows * actions), 1)
    for start in range(0, ways, step):
        digits = np.arange(start, min(start + step, ways))[:, None] // actions ** np.arange(rows) % actions
        filled = np.eye(actions)[digits].reshape(len(digits), -1) @ tables.reshape(*tables.shape[:2], -1)
        score, place, number = _best_number(filled.reshape(-1, *tables.shape[2:]), sizes[1:])
        if score > best[0]:
            best = score, place // len(digits), start + place % len(digits) + ways * number
    return best


def cheapest_exhaustion(diagram: Diagram) -> Exhaustion:
    """List all rules but the largest, or only enough small ones to let a backward pass solve the rest."""
    walk, names = diagram.start.copy(), diagram.names
    rows = [np.flatnonzero(walk.look(rule).real[..., 0]) for rule in range(len(names))]
    by_size = sorted(range(len(rows)), key=lambda rule: -len(rows[rule]) * math.log(diagram.shapes[rule][-1]))
    listed, plans = set(names), []
    for rule in by_size[: len(names) if len(names) <= _MOST_DECISIONS else 1]:
        order = diagram.structure.order(listed - {names[rule]})
        if order is not None:
            listed.remove(names[rule])
            own = {other: rows[other] for other, name in enumerate(names) if name in listed}
            plans.append(Exhaustion(diagram, own, diagram.numbers(order)))
    return min(plans, key=lambda plan: plan.work)
