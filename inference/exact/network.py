"""A question as factors.

Evidence that changes from row to row is an axis too: a *slot*, which is indexed and not summed.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from causalzoo.inference.exact.factors import Coupled, Factor, Label


class Implied(NamedTuple):
    """A slot that follows from earlier ones: `table` indexed by those `sources`."""

    table: np.ndarray
    sources: tuple[Label, ...]


@dataclass
class Network:
    """`slots` lists the question's seen places and then the implied ones.

    A slot among the `blanks` is summed over in the rows in which its code is -1. A seen place among the
    `masks` has a slot of its own, whose last code is for a blank. If it is a number, `masks` holds the values
    that its codes stand for, and the code after them matches none.

    The product of the factors, summed over all but `outputs`, is proportional to the targets' joint
    distribution over `domains`. For a lone target that is known by its moments, `domains` is None and the
    output holds 1, E[X - shift] and E[(X - shift)²]. If the parameters vary, the first output runs over
    their `draws`.
    """

    factors: list[Factor | Coupled] = field(default_factory=list)
    sizes: list[int] = field(default_factory=list)
    slots: list[Label] = field(default_factory=list)
    implied: list[Implied] = field(default_factory=list)
    blanks: set[Label] = field(default_factory=set)
    masks: dict[Label, np.ndarray | None] = field(default_factory=dict)
    outputs: list[Label] = field(default_factory=list)
    domains: list[np.ndarray] | None = None
    shift: float = 0.0
    draws: int = 1
    couplings: Mapping[str, str] = field(default_factory=dict)

    def codes(self, seen: Sequence[Any]) -> dict[Label, Any]:
        """Every slot's code, or column of codes."""
        codes = dict(zip(self.slots, seen, strict=False))
        for slot, (table, sources) in zip(self.slots[len(seen) :], self.implied, strict=True):
            codes[slot] = table[tuple([codes[source] for source in sources])]
        return codes


def without_irrelevant(network: Network) -> list[Factor | Coupled]:
    """The factors that reach the targets, and those that might make the evidence impossible."""
    slots = set(network.slots)
    holders: dict[Label, list[int]] = {}
    for position, factor in enumerate(network.factors):
        for label in factor.labels:
            if label not in slots:
                holders.setdefault(label, []).append(position)
    stack = [position for position, factor in enumerate(network.factors) if not factor.harmless]
    stack += [position for label in network.outputs for position in holders[label]]
    kept: set[int] = set()
    while stack:
        position = stack.pop()
        if position not in kept:
            kept.add(position)
            for label in network.factors[position].labels:
                stack += holders.pop(label, ())
    return [network.factors[position] for position in sorted(kept)]
