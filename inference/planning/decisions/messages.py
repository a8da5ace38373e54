"""Expected utility on a tree of contractions, in which changing one rule costs only a short walk.

Each edge holds the message that points towards one leaf, the focus. Moving the focus recomputes the
messages on the way, so a pass over all decisions costs a few contractions of the whole diagram.

A message is probability + i·STEP·probability·utility. Multiplying two gives the product rule that adds
their utilities, since STEP² is lost in rounding, so one complex product does the work of three real ones.
"""

from collections.abc import Callable, Sequence
from functools import partial
from string import ascii_letters
from typing import Any

import numpy as np

from causalzoo.inference.exact.factors import Coupled, Factor, Label
from causalzoo.inference.exact.kernels import NUMPY, ROWS, SMALL, Kernel, product
from causalzoo.inference.planning.decisions.trees import Tree

STEP = 2.0**-80

# A kernel, the two edges whose messages it multiplies, and the edge that gets the result.
_Step = tuple[Kernel, int, int, int]
_Axes = tuple[Label, ...]


class Messages:
    """The first leaves are the rules, which have the axes `families` and, if `batched`, one for a batch.

    An edge has the number of the node below it, and that node's axes whichever way its message points.
    With `rescaled` no amount of evidence underflows.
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
        self._sizes, self._batch = {**dict(enumerate(sizes)), ROWS: 64}, (ROWS,) * batched
        labels = [own + self._batch for own in families] + [factor.labels for factor in factors]
        arrays: list[Any] = [None] * len(families) + [
            (one.joined() if isinstance(one, Coupled) else one).array.astype(complex, copy=False)
            for one in factors
        ]
        labels += [(label,) for label in tree.lone]
        arrays += [np.ones(sizes[label], complex) for label in tree.lone]
        self._up: dict[int, _Step] = {}
        self._down: dict[int, _Step] = {}  # from a node's parent and sibling
        self._paths: dict[tuple[int, int], list[_Step]] = {}
        first: Any  # the axes of a merge's operands and result, as letters or as labels
        second: Any
        result: Any
        kernel: Callable[[Any, Any, Any], Kernel]
        for node, (left, right, kept, cells) in enumerate(tree.merges, start=len(labels)):
            first, second, array = labels[left], labels[right], None
            if cells <= SMALL and not batched:
                # One lettering serves all three products, and costs more than any of them takes.
                letter = dict(zip(dict.fromkeys(first + second), ascii_letters, strict=False))
                own = tuple(filter(kept.__contains__, letter))
                first, second = ascii_letters[: len(first)], "".join(map(letter.__getitem__, second))
                result, kernel = "".join(map(letter.__getitem__, own)), _small
                up = _small(first, second, result)
            else:
                up, own = product(first, second, {*kept, ROWS}, self._sizes, NUMPY)
                result, kernel = own, self._large
            if arrays[left] is None:
                self._down[left] = kernel(result, second, first), node, right, left
            if arrays[right] is None:
                self._down[right] = kernel(result, first, second), node, left, right
            if arrays[left] is None or arrays[right] is None:
                self._up[node] = up, left, right, node
            else:  # No rule lies below, so this message never changes.
                array = (_rescaling(up) if rescaled else up)(arrays[left], arrays[right])
                arrays[left] = arrays[right] = None
            labels.append(own)
            arrays.append(array)
        for steps in (self._up, self._down) if rescaled else ():
            steps.update({node: (_rescaling(step[0]), *step[1:]) for node, step in steps.items()})
        self._arrays, self._root = arrays, node

    def _large(self, left: _Axes, right: _Axes, wanted: _Axes) -> Kernel:
        kernel, labels = product(left, right, wanted, self._sizes, NUMPY)
        if labels == wanted:
            return kernel
        order = list(map(labels.index, wanted))
        return lambda first, second: kernel(first, second).transpose(order)

    def _path(self, start: int, end: int) -> list[_Step]:
        rising, falling, source, target = [], [], start, end
        while source != target:
            if source < target:  # A node has a higher number than those below it.
                source = self._down[source][1]
                rising.append(self._up[source])
            else:
                falling.append(self._down[target])
                target = self._down[target][1]
        return self._paths.setdefault((start, end), rising[:-1] + falling[::-1])

    def walk(self, rules: Sequence[np.ndarray], focus: int) -> "Walk":
        """A walk that starts from these probabilities of each action, with its messages towards one rule."""
        edges = [*rules, *self._arrays[len(rules) :]]
        edges[self._root] = np.ones(rules[0].shape[-1:] if self._batch else (), complex)
        falling = self._paths.get((self._root, focus)) or self._path(self._root, focus)
        above = {step[1] for step in falling}
        for kernel, first, second, edge in [
            step for step in self._up.values() if step[3] not in above
        ] + falling:
            edges[edge] = kernel(edges[first], edges[second])
        return Walk(self, edges, list(rules), focus)

    def move(self, edges: list[Any], start: int, end: int) -> None:
        """Turn the messages from the rule `start` to the rule `end`."""
        for kernel, first, second, edge in self._paths.get((start, end)) or self._path(start, end):
            edges[edge] = kernel(edges[first], edges[second])


class Walk:
    """The messages under the current `rules`. Only the rule last looked at may be replaced."""

    def __init__(self, messages: Messages, edges: list[Any], rules: list[np.ndarray], focus: int) -> None:
        self._messages, self._edges, self.rules, self._focus = messages, edges, rules, focus

    def copy(self) -> "Walk":
        return Walk(self._messages, self._edges.copy(), self.rules.copy(), self._focus)

    def look(self, rule: int) -> np.ndarray:
        """For each row and action of a rule, the row's weight and the utility if that action is taken."""
        if self._focus != rule:
            self._edges[self._focus] = self.rules[self._focus]
            self._messages.move(self._edges, self._focus, rule)
            self._focus = rule
        return self._edges[rule]


def _small(left: str, right: str, result: str) -> Kernel:
    if result in (left, right) and result.endswith(left) and result.endswith(right):
        return np.multiply  # a third of the time of an einsum
    return partial(np.einsum, f"{left},{right}->{result}")


def _rescaling(kernel: Kernel) -> Kernel:
    def rescaled(first: np.ndarray, second: np.ndarray) -> np.ndarray:
        result = kernel(first, second)
        # Multiplying is several times quicker than dividing complex numbers.
        return result * (1 / max(result.real.max(), 1e-300))

    return rescaled
