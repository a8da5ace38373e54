"""Write a question as factors. The noise is summed out, never enumerated."""

import functools
import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from torch import Tensor

from causalzoo.inference.exact.draft import Draft
from causalzoo.inference.exact.factors import Coupled, Factor, Label
from causalzoo.inference.exact.network import Network
from causalzoo.inference.exact.numbers import add_number
from causalzoo.inference.grids import DRAWS, Grids
from causalzoo.inference.worlds import Allowed, Node, Question, Twin, twin_of
from causalzoo.scm.couplings import has_closed_form
from causalzoo.scm.errors import NotExactError, TooLargeError
from causalzoo.scm.model import Model, Variable
from causalzoo.scm.tabulation import refuse_large

_indices = functools.cache(np.arange)

_MOST_CELLS = 2**26  # of all tables together


def build(
    model: Model, question: Question, blanks: Sequence[int], draws: Mapping[str, Tensor] | None = None
) -> Network:
    """The factors of `question`, in causal order. `blanks` tells which seen places are blank in some row."""
    return _Asked(model, question, blanks, draws).network


class Builder(Draft):
    """Writes the nodes of a `twin`, some of which may take only the values that are `allowed`."""

    def __init__(self, grids: Grids, twin: Twin, allowed: Iterable[tuple[Node, Allowed]]) -> None:
        super().__init__(grids, twin.copies())
        self.cells = 0
        self.noisy: dict[Variable, list[Factor]] = {}
        for node, limit in allowed:
            self.limits.setdefault(node, []).append(limit)

    def write(self, nodes: Sequence[Node]) -> None:
        """The factors of `nodes`, whose parents come first or are defined already, and of the limits."""
        _refuse_early(nodes)
        for node in nodes:
            self._visit(node)
        self._couple()
        for node, limits in self.limits.items():
            for allowed in limits:
                self.add(allowed.holds(self.domain(node)).astype(float), (node,))

    def axis(self, node: Node, taken: Collection[Label] = ()) -> tuple[Label, np.ndarray]:
        """A label that is not `taken`, and its values: all of a node's states, or those of a number."""
        own, states = self.domain(node), node.variable.states
        domain, label = own if states is None else np.arange(len(states)), self.labels.get(node)
        return self.copy(node, domain) if label is None or label in taken else label, domain

    def copy(self, node: Node, domain: np.ndarray) -> Label:
        """A new label that runs over `domain`, and has the node's value."""
        own = self.domain(node)
        refuse_large(node.variable.name, len(domain) * len(own))
        self.add((own[:, None] == domain).astype(float), (node, label := self.new_label(len(domain))))
        return label

    def _visit(self, node: Node) -> None:
        if node.fixed is not None:
            self.define(node, np.array([node.fixed]))
        elif node.variable.states is not None:
            self._discrete(node)
        else:
            add_number(self, node)

    def _discrete(self, node: Node) -> None:
        table, axes = self.grids.table(node)
        count, filled = table.shape[-1], int(np.count_nonzero(table))
        positive = filled == table.size
        self.cells += table.size
        if self.cells > _MOST_CELLS:
            raise TooLargeError(f"The question's tables pass the limit of {_MOST_CELLS:,} cells in memory.")
        certain = not positive and filled * count == table.size
        if (
            certain
            and node not in self.indexed
            and self.follows(node, np.arange(count), table.argmax(-1), axes)
        ):
            return
        self.define(node, _indices(count))
        factor = self.factor(table, (*axes, node), positive)
        if certain or count == 1 or len(self.copies[node.variable]) == 1:
            self.network.factors.append(factor)
        else:
            self.noisy.setdefault(node.variable, []).append(factor)

    def _couple(self) -> None:
        for variable, copies in self.noisy.items():
            if not has_closed_form(variable.law.coupling, len(variable.states or ()), len(copies)):
                raise NotExactError(
                    f"{variable.name} differs in {len(copies)} worlds; Gumbel-max is solved for two only."
                )
            self.network.factors.append(Coupled(copies, variable.law.coupling) if copies[1:] else copies[0])


class _Asked(Builder):
    def __init__(
        self, model: Model, question: Question, blanks: Sequence[int], draws: Mapping[str, Tensor] | None
    ) -> None:
        twin = twin_of(model, question)
        super().__init__(
            Grids(model, draws), twin, [(twin.at[place], own) for place, own in question.allowed]
        )
        seen = [twin.at[place] for place in question.seen]
        targets = [twin.at[place] for place in question.targets]
        self.network.slots = [self.new_label(0) for _ in seen]
        self.slots = set(self.network.slots)
        self.indexed = {
            node: slot
            for node, slot in zip(seen, self.network.slots, strict=True)
            if node.fixed is None and len(node.variable.states or ()) > 1
        }
        self.network.blanks = {slot for slot in self.indexed.values() if blanks[slot]}
        needed = {parent for node in twin.nodes for parent in node.parents}.union(seen, self.limits)
        self.lone_target = targets[0] if len(targets) == 1 and targets[0] not in needed else None
        if draws:
            self.labels[DRAWS] = self.new_label(len(self.grids.domains[DRAWS]))
            self.network.outputs.append(self.labels[DRAWS])
            self.network.draws = len(self.grids.domains[DRAWS])
            self.add(np.ones(self.network.draws), (DRAWS,), harmless=True)
        self.write(twin.nodes)
        for position, node in enumerate(seen):
            if self.indexed.get(node) != self.network.slots[position]:
                self._mask(node, position)
        if self.lone_target is None or self.lone_target in self.grids.domains:
            self._ask(targets)
        self._in_causal_order(model)

    def _in_causal_order(self, model: Model) -> None:
        times = [0] * len(self.network.sizes)
        for node, label in self.labels.items():
            times[label] = model.position[node.variable.name] if isinstance(node, Node) else 0
        self.network.factors.sort(key=lambda one: max(map(times.__getitem__, one.labels), default=0))

    def _mask(self, node: Node, position: int) -> None:
        """Evidence as a factor whose rows say which values each code allows."""
        domain, states = self.domain(node), node.variable.states
        self.network.masks[position] = domain if states is None else None
        refuse_large(node.variable.name, len(domain) ** 2)
        rows: Any = (
            np.arange(len(states))[:, None] == domain if states else np.eye(len(domain) + 1, len(domain))
        )
        rows = np.vstack([rows, np.ones(len(domain))])
        self.network.sizes[self.network.slots[position]] = len(rows)
        self.add(rows, (self.network.slots[position], node))

    def _ask(self, targets: Sequence[Node]) -> None:
        self.network.domains, taken = [], set(self.slots)
        for node in targets:
            label, domain = self.axis(node, taken)
            taken.add(label)
            self.network.outputs.append(label)
            self.network.domains.append(domain)


def _refuse_early(nodes: Sequence[Node]) -> None:
    """Meet a table that is sure to be too large before building those that lead up to it."""
    for node in nodes:
        if len(node.parents) > 8:
            noisy = [len(parent.variable.states or "1") for parent in node.parents if parent.has_noise]
            refuse_large(node.variable.name, math.prod(noisy))
