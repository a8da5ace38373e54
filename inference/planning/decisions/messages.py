"""Expected utility on a tree of contractions, in which changing one rule costs only a short walk.

Each edge holds the message that points towards one leaf, the focus. Moving the focus recomputes the
messages on the way, so a pass over all decisions costs a few contractions of the whole diagram.

A message is probability + i·STEP·probability·utility. Multiplying two gives the product rule that adds
their utilities, since STEP² is lost in rounding, so one complex product does the work of three real ones.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from causalzoo.inference.exact.factors import Coupled, Factor, Label
from causalzoo.inference.exact.kernels import NUMPY, ROWS, Kernel, product
from causalzoo.inference.exact.ordering import Tree

STEP = 2.0**-80
_ONE = np.ones((), complex)


class _Message(NamedTuple):
    """`kernel` of the messages on the edges `first` and `second` is the one for `edge`."""

    kernel: Kernel
    first: int
    second: int
    edge: int
    labels: tuple[Label, ...]


class Messages:
    """The first leaves are the rules, which have the axes `families` and, if `batched`, one for a batch.

    An edge has the number of the node below it. With `rescaled` no amount of evidence underflows.
    """

    def __init__(
        self,
        families: Sequence[tuple[Label, ...]],
        factors: Sequence[Factor | Coupled],
        tree: Tree,
        sizes: Sequence[int],
        batched: bool,
        rescaled: bool,
    ) -> None:
        self._sizes, self._rescaled = {**dict(enumerate(sizes)), ROWS: 64}, rescaled
        self.families = [(*labels, ROWS) if batched else labels for labels in families]
        self._labels = [*self.families, *(factor.labels for factor in factors)]
        self._arrays: list[Any] = [None] * len(families) + [
            (one.joined() if isinstance(one, Coupled) else one).array for one in factors
        ]
        self._above: dict[int, tuple[int, int]] = {}  # a node's parent and sibling
        self._up: dict[int, _Message] = {}
        self._down: dict[int, _Message] = {}
        self._paths: dict[tuple[int, int], list[_Message]] = {}
        self._one = len(self._labels) + len(tree.merges)
        self._labels += [()] * (len(tree.merges) + 1)
        self._arrays += [None] * len(tree.merges) + [_ONE]
        for node, (left, right, kept) in enumerate(tree.merges, start=self._one - len(tree.merges)):
            self._merge(node, left, self._one if right is None else right, kept)
        self._root = self._one - 1
        self._arrays = [None if array is None else np.asarray(array, complex) for array in self._arrays]
        self._plan_downwards()
        self._aligners = [self._aligner(rule) for rule in range(len(families))]
        self.nbytes = 2048 * len(self._labels) + sum(a.nbytes for a in self._arrays if a is not None)

    def _message(self, edges: tuple[int, int, int], labels: Sequence[Any], kept: Any) -> _Message:
        kernel, result = product(labels[0], labels[1], {*kept, ROWS}, self._sizes, NUMPY)
        if all(own in ((), result) for own in labels):
            kernel = np.multiply  # on small arrays, a third of the time of an einsum
        return _Message(_rescaling(kernel) if self._rescaled else kernel, *edges, result)

    def _merge(self, node: int, left: int, right: int, kept: frozenset[Label]) -> None:
        message = self._message((left, right, node), (self._labels[left], self._labels[right]), kept)
        self._labels[node] = message.labels
        if self._arrays[left] is None or self._arrays[right] is None:
            self._up[node], self._above[left], self._above[right] = message, (node, right), (node, left)
            return
        # No rule lies below, so this message never changes.
        self._arrays[node] = message.kernel(self._arrays[left], self._arrays[right])
        self._arrays[left], self._arrays[right], self._arrays[self._one] = None, None, _ONE

    def _plan_downwards(self) -> None:
        # A node has a higher number than those below it.
        for node in sorted({*range(len(self.families)), *self._up} - {self._root}, reverse=True):
            parent, sibling = self._above[node]
            edge, above = (self._one, ()) if parent == self._root else (parent, self._down[parent].labels)
            operands = above, self._labels[sibling]
            self._down[node] = self._message((edge, sibling, node), operands, self._labels[node])

    def _aligner(self, rule: int) -> tuple[list[int], tuple[Any, ...]]:
        """How to give the message that reaches a rule the rule's own axes."""
        labels = self._down[rule].labels
        wanted = self.families[rule]
        index = tuple(slice(None) if label in labels else None for label in wanted)
        return [labels.index(label) for label in wanted if label in labels], index

    def _path(self, start: int, end: int) -> list[_Message]:
        rising, falling = [start], [end]
        while rising[-1] != falling[-1]:
            lower = min(rising, falling, key=lambda line: line[-1])
            lower.append(self._above[lower[-1]][0])
        del rising[-1], falling[-1]
        path = [self._up[node] for node in rising[1:]] + [self._down[node] for node in reversed(falling)]
        return self._paths.setdefault((start, end), path)

    def walk(self, rules: Sequence[np.ndarray]) -> "Walk":
        """A walk that starts from these probabilities of each action."""
        edges = [*rules, *self._arrays[len(rules) :]]
        for kernel, first, second, edge, _ in self._up.values():
            edges[edge] = kernel(edges[first], edges[second])
        return Walk(self, edges, list(rules), self._root)

    def move(self, edges: list[Any], start: int, end: int) -> np.ndarray:
        """Turn the messages from the leaf `start` to the rule `end`, and give the one that reaches it."""
        path = self._paths.get((start, end))
        for kernel, first, second, edge, _ in self._path(start, end) if path is None else path:
            edges[edge] = kernel(edges[first], edges[second])
        order, index = self._aligners[end]
        return edges[end].transpose(order)[index]


class Walk:
    """The messages under the current `rules`. Only the rule last looked at may be replaced."""

    def __init__(self, messages: Messages, edges: list[Any], rules: list[np.ndarray], focus: int) -> None:
        self._messages, self._edges, self.rules, self._focus = messages, edges, rules, focus

    def copy(self) -> "Walk":
        return Walk(self._messages, self._edges.copy(), self.rules.copy(), self._focus)

    def look(self, rule: int) -> np.ndarray:
        """For each row and action of a rule, the row's weight and the utility if that action is taken."""
        if self._focus != rule and self._focus < len(self.rules):
            self._edges[self._focus] = self.rules[self._focus]
        start, self._focus = self._focus, rule
        return self._messages.move(self._edges, start, rule)


def _rescaling(kernel: Kernel) -> Kernel:
    def rescaled(first: np.ndarray, second: np.ndarray) -> np.ndarray:
        result = kernel(first, second)
        # Multiplying is several times quicker than dividing complex numbers.
        return result * (1 / max(result.real.max(), 1e-300))

    return rescaled
