"""Expected utility on a tree of contractions, in which changing one rule costs only a short walk.

Each edge holds the message that points towards one leaf, the focus. Moving the focus recomputes the
messages on the way, so a pass over all decisions costs a few contractions of the whole diagram.

A message is probability + i·STEP·probability·utility. Multiplying two gives the product rule that adds
their utilities, since STEP² is lost in rounding, so one complex product does the work of three real ones.
"""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from causalzoo.inference.exact.factors import Coupled, Factor, Label
from causalzoo.inference.exact.kernels import NUMPY, ROWS, Kernel, product
from causalzoo.inference.exact.ordering import Tree

STEP = 2.0**-80
_ONE = np.ones((), complex)

# A kernel, the two edges whose messages it multiplies, and the edge that gets the result.
_Step = tuple[Kernel, int, int, int]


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
        self._batch = (ROWS,) * batched
        self.families = [(*own, *self._batch) for own in families]
        labels = [*self.families, *(factor.labels for factor in factors)]
        arrays: list[Any] = [None] * len(families) + [
            (one.joined() if isinstance(one, Coupled) else one).array.astype(complex, copy=False)
            for one in factors
        ]
        self._above: dict[int, tuple[int, int]] = {}  # a node's parent and sibling
        self._up: dict[int, _Step] = {}
        self._down: dict[int, _Step] = {}
        self._paths: dict[tuple[int, int], list[_Step]] = {}
        one = -1  # the last edge, whose message is always 1
        labels += [()] * (len(tree.merges) + 1)
        arrays += [None] * len(tree.merges) + [_ONE]
        for node, (left, right, kept) in enumerate(tree.merges, start=len(families) + len(factors)):
            right = one if right is None else right
            kernel, labels[node] = self._product(labels[left], labels[right], kept)
            if arrays[left] is None or arrays[right] is None:
                self._up[node] = kernel, left, right, node
                self._above[left], self._above[right] = (node, right), (node, left)
            else:  # No rule lies below, so this message never changes.
                arrays[node] = kernel(arrays[left], arrays[right])
                arrays[left], arrays[right], arrays[one] = None, None, _ONE
        self._arrays, self._root = arrays, node
        # A node has a higher number than those below it.
        arriving: dict[int, tuple[Label, ...]] = {self._root: ()}
        for node in [*range(len(families)), *self._up][-2::-1]:
            parent, sibling = self._above[node]
            kernel, arriving[node] = self._product(arriving[parent], labels[sibling], labels[node])
            self._down[node] = kernel, one if parent == self._root else parent, sibling, node
        self._aligners = [_aligner(arriving[rule], own) for rule, own in enumerate(self.families)]

    def _product(
        self, left: tuple[Label, ...], right: tuple[Label, ...], kept: Collection[Label]
    ) -> tuple[Kernel, tuple[Label, ...]]:
        kept, labels = {*kept, ROWS} if self._batch else kept, left or right
        kernel: Kernel = np.multiply  # on small arrays, a third of the time of an einsum
        if (left and right and left != right) or not all(map(kept.__contains__, labels)):
            kernel, labels = product(left, right, kept, self._sizes, NUMPY)
        return _rescaling(kernel) if self._rescaled else kernel, labels

    def _path(self, start: int, end: int) -> list[_Step]:
        rising, falling, source, target = [], [], start, end
        while source != target:
            if source < target:
                source = self._above[source][0]
                rising.append(self._up[source])
            else:
                falling.append(self._down[target])
                target = self._above[target][0]
        return self._paths.setdefault((start, end), rising[:-1] + falling[::-1])

    def walk(self, rules: Sequence[np.ndarray]) -> "Walk":
        """A walk that starts from these probabilities of each action."""
        edges = [*rules, *self._arrays[len(rules) :]]
        for kernel, first, second, edge in self._up.values():
            edges[edge] = kernel(edges[first], edges[second])
        return Walk(self, edges, list(rules), self._root)

    def move(self, edges: list[Any], start: int, end: int) -> np.ndarray:
        """Turn the messages from the leaf `start` to the rule `end`, and give the one that reaches it."""
        path = self._paths.get((start, end))
        for kernel, first, second, edge in self._path(start, end) if path is None else path:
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


def _aligner(labels: Sequence[Label], wanted: Sequence[Label]) -> tuple[list[int], tuple[Any, ...]]:
    """How to give the message that reaches a rule the rule's own axes."""
    index = tuple([slice(None) if label in labels else None for label in wanted])
    return [labels.index(label) for label in wanted if label in labels], index


def _rescaling(kernel: Kernel) -> Kernel:
    def rescaled(first: np.ndarray, second: np.ndarray) -> np.ndarray:
        result = kernel(first, second)
        # Multiplying is several times quicker than dividing complex numbers.
        return result * (1 / max(result.real.max(), 1e-300))

    return rescaled
