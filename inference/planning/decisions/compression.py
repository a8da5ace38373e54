"""A rule in few lines: rows that are treated alike are joined, and a read that does not matter goes."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from causalzoo.inference.learning.conjugate import LITTLE
from causalzoo.inference.planning.decisions.axes import Read
from causalzoo.inference.planning.decisions.rules import Rule


class Line(NamedTuple):
    """`when` has a place for each read, or None for any. `probs` are those of the rule's actions."""

    when: tuple[int | None, ...]
    probs: np.ndarray
    reach: float | None
    thin: bool


def lines_of(rule: Rule, only_met: bool) -> Iterator[Line]:
    """Lines that cover each row once or, with `only_met`, each row that the policy leads to."""
    flat, shape = rule.probs.reshape(-1, len(rule.actions)), rule.probs.shape[:-1]
    thin = np.zeros(shape, bool) if rule.cases is None or not only_met else rule.cases < LITTLE
    choices, kinds = np.unique(flat, axis=0, return_inverse=True)
    kinds = np.asarray(2 * kinds.reshape(shape) + thin)
    if only_met and rule.reach is not None:
        kinds = np.where(rule.reach > 0, kinds, -1)
    stack: list[tuple[int | None, ...]] = [(None,) * len(shape)]
    while stack:
        when = stack.pop()
        index = tuple(slice(None) if place is None else slice(place, place + 1) for place in when)
        block = kinds[index]
        kind = block.max()
        if not ((block == kind) | (block < 0)).all():
            axis = min((a for a in range(len(shape)) if block.shape[a] > 1), key=lambda a: _mixture(block, a))
            stack += [(*when[:axis], place, *when[axis + 1 :]) for place in reversed(range(shape[axis]))]
        elif kind >= 0:
            reach = None if rule.reach is None else float(rule.reach[index].sum())
            yield Line(when, choices[kind // 2], reach, bool(kind % 2))


def _mixture(block: np.ndarray, axis: int) -> float:
    """The entropy of the kinds that is left once `axis` is known, or infinity if it parts nothing."""
    parts = np.moveaxis(block, axis, 0).reshape(block.shape[axis], -1)
    met = parts >= 0
    joint = np.unique((parts * len(parts) + np.arange(len(parts))[:, None])[met], return_counts=True)[1]
    sizes = met.sum(1)[met.any(1)]
    if len(sizes) == 1 or (parts == parts[0]).all():
        return math.inf
    return round(float(sizes @ np.log(sizes) - joint @ np.log(joint)), 9)


def cell(read: Read, place: int) -> Any:
    """A state, a number, or a band as the text "(low, high]"."""
    if read.labels is not None:
        return read.labels[place]
    low, high = (-math.inf, *(read.cuts or ()), math.inf)[place : place + 2]
    return f"({low!r}, {high!r}]"
