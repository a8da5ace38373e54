"""A network while it is written: which label and which values each node has."""

from collections.abc import Mapping, Sequence

import numpy as np

from causalzoo.inference.exact.factors import Factor, Label
from causalzoo.inference.exact.network import Implied, Network
from causalzoo.inference.grids import Axis, Grids
from causalzoo.inference.worlds import Allowed, Node, couplings
from causalzoo.scm.errors import NotExactError
from causalzoo.scm.model import Variable
from causalzoo.scm.tabulation import refuse_large


class Draft:
    """`indexed` nodes take the label of their slot. A `lone_target` has no child and no evidence."""

    def __init__(self, grids: Grids, copies: Mapping[Variable, list[Node]]) -> None:
        self.grids, self.copies, self.network = grids, copies, Network(couplings=couplings(copies))
        self.labels: dict[Axis, Label] = {}
        self.slots: set[Label] = set()
        self.indexed: dict[Node, Label] = {}
        self.limits: dict[Node, list[Allowed]] = {}
        self.lone_target: Node | None = None

    def new_label(self, size: int) -> Label:
        self.network.sizes.append(size)
        return len(self.network.sizes) - 1

    def define(self, node: Node, domain: np.ndarray) -> None:
        self.grids.domains[node] = domain
        if node in self.indexed:
            self.labels[node] = self.indexed[node]
            self.network.sizes[self.indexed[node]] = len(domain)
        elif len(domain) > 1:
            self.labels[node] = self.new_label(len(domain))

    def domain(self, node: Node) -> np.ndarray:
        if node not in self.grids.domains:
            raise NotExactError(
                f"{node.variable.name} is continuous, which the exact engine cannot sum over."
            )
        return self.grids.domains[node]

    def factor(self, array: np.ndarray, axes: Sequence[Axis | Label], harmless: bool = False) -> Factor:
        """A node with one value has no label, so its axis goes."""
        labels = [axis if type(axis) is int else self.labels.get(axis) for axis in axes]  # type: ignore[arg-type]
        if None in labels:
            array = array[(*(0 if label is None else slice(None) for label in labels), ...)]
            labels = [label for label in labels if label is not None]
        return Factor(array, tuple(labels), harmless)  # type: ignore[arg-type]

    def add(self, array: np.ndarray, axes: Sequence[Axis | Label], harmless: bool = False) -> Factor:
        self.network.factors.append(factor := self.factor(array, axes, harmless))
        return factor

    def follows(self, node: Node, domain: np.ndarray, place: np.ndarray, axes: Sequence[Axis]) -> bool:
        """Settle a node that is a function of constants, or of slots, with no axis to sum over."""
        if not axes:
            self.define(node, domain[place].reshape(1))
            return True
        sources = tuple(self.labels[axis] for axis in axes)
        if not self.slots.issuperset(sources) or not self.network.blanks.isdisjoint(sources):
            return False
        self.define(node, domain)
        if node in self.labels:
            self.slots.add(self.labels[node])
            self.network.slots.append(self.labels[node])
            self.network.implied.append(Implied(place, sources))
        return True

    def function(self, node: Node, place: np.ndarray, axes: Sequence[Axis]) -> None:
        count = len(self.grids.domains[node])
        refuse_large(node.variable.name, place.size * count)
        self.add((place[..., None] == np.arange(count)).astype(float), (*axes, node))
