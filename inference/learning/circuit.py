"""The exact engine's contraction, run forwards for each row's likelihood and backwards for expected counts.

The gradient of a log-likelihood with respect to a factor, times that factor, is the posterior probability
of each of its cells. The backward sweep is written out because a fit needs it row by row as well as
summed, and automatic differentiation gives only the sum.
"""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from causalzoo.inference.exact.engine import MOST_WIDTH
from causalzoo.inference.exact.factors import Label
from causalzoo.inference.exact.kernels import NUMPY, ROWS, Backend, Kernel, on_torch, product
from causalzoo.inference.exact.ordering import plan
from causalzoo.scm.errors import TooLargeError

_DEEPEST = 16  # table entries that are multiplied before the rows are rescaled
_IN_MEMORY = 2**21  # cells of all the results of one block of rows


class Leaf(NamedTuple):
    """A factor that is worth `depth` table entries. ROWS is its last label if it differs by row."""

    labels: tuple[Label, ...]
    depth: int
    wanted: bool


class _Step(NamedTuple):
    left: int
    right: int
    kernel: Kernel
    rescaled: tuple[int, ...] | None


class Circuit:
    def __init__(self, leaves: Sequence[Leaf], sizes: Sequence[int], rows: int, device: str | None) -> None:
        self.leaves, self.device = list(leaves), device
        slot = len(sizes)
        labels = [[slot if label == ROWS else label for label in leaf.labels] for leaf in leaves]
        tree = plan(labels, [*sizes, 2**40], [slot], [], 16 * rows)
        if tree.width > MOST_WIDTH // 16:
            raise TooLargeError(
                f"Summing out the blanks needs a table of {tree.width:.2g} cells for each row, and the "
                f"limit is {MOST_WIDTH // 16:.2g}. Give the variables with blanks fewer parents."
            )
        self.merges, self.sizes = tree.merges, {**dict(enumerate(sizes)), ROWS: 256}
        cells = sum(math.prod(sizes[label] for label in merge.labels) for merge in tree.merges)
        room = _IN_MEMORY * (1 if device is None else 64)
        self.block = int(max(min(room // cells, room // 1024), min(256, 2**24 // cells), 1))
        self._backward: dict[tuple[int, bool], Kernel] = {}

    def __getstate__(self) -> dict[str, Any]:
        kept = {name: value for name, value in vars(self).items() if name not in ("_compiled", "backend")}
        return {**kept, "_backward": {}}

    @cached_property
    def backend(self) -> Backend:
        return NUMPY if self.device is None else on_torch(self.device)

    @cached_property
    def _compiled(self) -> tuple[list[_Step], list[Leaf]]:
        """The steps, and a description of every operand. The last operand is the number 1."""
        nodes, steps, one = list(self.leaves), [], Leaf((), 0, False)
        for left, right, kept in self.merges:
            a, b = nodes[left], one if right is None else nodes[right]
            kernel, labels = product(a.labels, b.labels, kept | {ROWS}, self.sizes, self.backend)
            deep = a.depth + b.depth > _DEEPEST
            axes = tuple(axis for axis, label in enumerate(labels) if label != ROWS) if deep else None
            steps.append(_Step(left, -1 if right is None else right, kernel, axes))
            nodes.append(Leaf(labels, 1 if deep else a.depth + b.depth, a.wanted or b.wanted))
        return steps, [*nodes, one]

    def run(
        self, arrays: Sequence[np.ndarray], weights: np.ndarray | None = None, by_row: bool = False
    ) -> tuple[np.ndarray, list[Any]]:
        """Each row's log-likelihood and, given `weights`, the weighted posterior of each wanted leaf's cells.

        That is summed over the rows for a leaf that they share, unless `by_row`.
        """
        (steps, nodes), backend = self._compiled, self.backend
        library, first = backend.library, len(arrays)
        values: list[Any] = [*map(backend.place, arrays), *[None] * len(steps), backend.place(np.ones(()))]
        scales: dict[int, Any] = {}
        log_scale: Any = 0.0
        for number, (left, right, kernel, axes) in enumerate(steps, first):
            result = kernel(values[left], values[right])
            if axes is not None:
                top = library.amax(result, axes, keepdims=True) if axes else result
                scales[number] = top = top + (top == 0)
                result, log_scale = result / top, log_scale + library.log(top).reshape(-1)
            values[number] = result
        total = values[-2]
        with np.errstate(divide="ignore"):
            logs = backend.fetch(library.log(total) + log_scale)
        if weights is None:
            return logs, []
        gradients: dict[int, Any] = {len(values) - 2: backend.place(weights) / (total + (total == 0))}
        for number in range(len(values) - 2, first - 1, -1):
            if nodes[number].wanted:
                gradient, (left, right, _, _) = gradients.pop(number), steps[number - first]
                if number in scales:
                    gradient = gradient / self._by_row(scales[number], number, by_row)
                for own, other in ((left, right), (right, left)):
                    if nodes[own].wanted:
                        gradients[own] = self._back(number, own, other, by_row)(gradient, values[other])
        return logs, [
            backend.fetch(gradients[i] * self._by_row(values[i], i, by_row)) if leaf.wanted else None
            for i, leaf in enumerate(self.leaves)
        ]

    def _by_row(self, array: Any, number: int, by_row: bool) -> Any:
        return array[..., None] if by_row and ROWS not in self._compiled[1][number].labels else array

    def _back(self, result: int, own: int, other: int, by_row: bool) -> Kernel:
        """From the gradient of a merge's result, and the other operand, to the gradient of operand `own`."""
        if (own, by_row) in self._backward:
            return self._backward[own, by_row]
        nodes, backend = self._compiled[1], self.backend
        source, wanted = (
            (*labels, ROWS) if by_row and ROWS not in labels else labels
            for labels in (nodes[result].labels, nodes[own].labels)
        )
        kernel, labels = product(source, nodes[other].labels, frozenset(wanted), self.sizes, backend)
        order = [labels.index(label) for label in wanted if label in labels]
        index = tuple(slice(None) if label in labels else None for label in wanted)

        def back(gradient: Any, value: Any) -> Any:
            array = backend.permute(kernel(gradient, value), order)
            if len(order) == len(wanted):
                return array
            array = array[index]
            shape = [n if x == ROWS else self.sizes[x] for x, n in zip(wanted, array.shape, strict=True)]
            return backend.library.broadcast_to(array, shape)

        return self._backward.setdefault((own, by_row), back)
