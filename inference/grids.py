"""The values that each node can take, and its law for every combination of its parents' values."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from causalzoo.inference.worlds import Node, World
from causalzoo.scm.errors import NotExactError
from causalzoo.scm.expressions import Expression
from causalzoo.scm.laws import Deterministic, Law
from causalzoo.scm.model import Model, Variable
from causalzoo.scm.numeric import Numeric, log_mass
from causalzoo.scm.tabulation import has_small_table, probabilities, refuse_large, table

DRAWS = "draws"  # the axis along which the parameters vary
Axis = Node | str


class Rows(NamedTuple):
    """An array with one axis for each of `axes`, and perhaps one more for a node's own values."""

    array: np.ndarray
    axes: tuple[Axis, ...]


class Grids:
    """`domains` holds each finite node's values: indices of states, or numbers. One value takes no axis.

    `draws` replaces some parameters by tensors with a leading axis.
    """

    def __init__(self, model: Model, draws: Mapping[str, Tensor] | None = None) -> None:
        self.model, self.draws = model, draws or {}
        self.domains: dict[Axis, np.ndarray] = {}
        if self.draws:
            self.domains[DRAWS] = np.arange(len(next(iter(self.draws.values()))))
        self._known: dict[World, dict[Expression, Tensor]] = {}

    def axes(self, *nodes: Node) -> tuple[Axis, ...]:
        """What the laws of `nodes` vary with."""
        parents = dict.fromkeys([parent for node in nodes for parent in node.parents])
        try:
            varying: tuple[Axis, ...] = tuple([parent for parent in parents if len(self.domains[parent]) > 1])
        except KeyError as missing:
            raise NotExactError(
                f"{missing.args[0].variable.name} is continuous and not observed, so the answer is an "
                "integral with no closed form."
            ) from None
        drawn = self.draws and any(name in self.draws for node in nodes for name in node.variable.parameters)
        return (DRAWS, *varying) if drawn else varying

    def shape(self, axes: Sequence[Axis]) -> tuple[int, ...]:
        return tuple(len(self.domains[axis]) for axis in axes)

    def law(self, node: Node, axes: Sequence[Axis]) -> Law:
        """The node's law, with a batch shape that broadcasts to that of `axes`."""
        variable = node.variable
        refuse_large(variable.name, math.prod(self.shape(axes)) * len(variable.states or "1"))
        inputs = {}
        for name, parent in zip(variable.parents, node.parents, strict=True):
            trailing = len(axes) - axes.index(parent) - 1 if parent in axes else None
            values = torch.tensor(self.domains[parent])
            inputs[name] = values[0] if trailing is None else values.reshape(-1, *[1] * trailing)
        for name in variable.parameters:
            value = self.draws.get(name)
            inputs[name] = (
                self.model.parameter_values[name]
                if value is None
                else value.reshape(len(value), *[1] * (len(axes) - 1), *value.shape[1:])
            )
        with torch.no_grad():
            return variable.law_given(inputs, None if axes else self._known.setdefault(node.world, {}))

    def spread(self, values: Tensor, axes: Sequence[Axis], own: tuple[int, ...] = ()) -> np.ndarray:
        return np.broadcast_to(values.detach().numpy(), self.shape(axes) + own)

    def table(self, node: Node) -> Rows:
        """P(node | parents) for a variable with states."""
        variable, axes = node.variable, self.axes(node)
        whole = self.model.cache.get(variable)
        if DRAWS not in axes and (whole is not None or has_small_table(self.model, variable)):
            whole = table(self.model, variable) if whole is None else whole
            if len(axes) < len(node.parents):
                whole = whole[tuple(slice(None) if p in axes else self.domains[p][0] for p in node.parents)]
            return Rows(whole, axes)
        count = len(variable.states or ())
        return Rows(self.spread(probabilities(self.law(node, axes), count), axes, (count,)), axes)

    def log_likelihood(self, node: Node, low: float, high: float) -> np.ndarray | None:
        """Of a number seen at a point or in a range, with a top of 0. None if a density is infinite."""
        law, ends = self.law(node, axes := self.axes(node)), torch.tensor([low, high], dtype=torch.float64)
        assert isinstance(law, Numeric)
        logs = self.spread(law.log_prob(ends[0]) if low == high else log_mass(*law.scores(*ends)), axes)
        return np.asarray(logs - max(logs.max(), -1e300)) if logs.max() < math.inf else None

    def values(self, node: Node) -> Rows:
        """The values of a number that has no noise."""
        axes = self.axes(node)
        return Rows(self.spread(self.law(node, axes).push(torch.zeros(())), axes), axes)


def finite_domains(model: Model, nodes: Sequence[Node], targets: Sequence[Node]) -> list[np.ndarray] | None:
    """The values of each target among `nodes`, if all have few enough to list."""
    grids = Grids(model)
    for node in nodes:
        if node.variable.states is not None:
            grids.domains[node] = np.arange(len(node.variable.states))
        elif node.fixed is not None:
            grids.domains[node] = np.array([node.fixed])
        elif not node.has_noise:
            try:
                if math.prod(grids.shape(grids.axes(node))) <= 2**16:
                    grids.domains[node] = distinct(grids.values(node).array)[0]
            except NotExactError:
                continue
    finite = all(node in grids.domains for node in targets)
    return [grids.domains[node] for node in targets] if finite else None


def computed(model: Model, variable: Variable, known: Mapping[str, float]) -> Any:
    """A variable's value if it has no noise and its parents are all `known`, and otherwise None."""
    if not (isinstance(variable.law, Deterministic) and known.keys() >= set(variable.parents)):
        return None
    inputs = {name: torch.from_numpy(np.array(known[name])) for name in variable.parents}
    return variable.law_given({**model.parameter_values, **inputs}).push(torch.zeros(())).item()


def distinct(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The sorted values, less those that differ by rounding alone, and each value's place among them."""
    exact, position = np.unique(values, return_inverse=True)
    with np.errstate(invalid="ignore"):
        new = np.concatenate([[True], ~(np.diff(exact) < 1e-13 * np.abs(exact[1:]))])
    return exact[new], (new.cumsum() - 1)[position].reshape(values.shape)


def nearest(domain: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The place in a sorted domain that lies closest to each value."""
    return np.searchsorted((domain[1:] + domain[:-1]) / 2, values)
