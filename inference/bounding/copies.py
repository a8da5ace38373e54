"""The twin network of one row, with its evidence worked in.

An observed variable is a constant to its children, so copies merge here that the twin network keeps
apart: setting a variable to its real value leaves one world.
"""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np

from causalzoo.inference.exact.factors import Factor, Label
from causalzoo.inference.grids import Grids, distinct
from causalzoo.inference.identification.walks import reach
from causalzoo.inference.worlds import Allowed, Node, Question, Twin
from causalzoo.scm.laws import Deterministic
from causalzoo.scm.model import Model, Variable
from causalzoo.scm.tabulation import has_small_table, probabilities, refuse_large, table


@dataclass(eq=False, slots=True)
class Copy:
    """A variable in the worlds that agree on its parents. `values` are those that the evidence allows.

    `rows` has an axis for each of `axes`, the parents that can vary, and a last one of which `kept` picks
    out the values. It is None for a continuous variable that is not known, and for that one's children.
    """

    label: Label
    variable: Variable
    parents: tuple["Copy", ...] = ()
    values: np.ndarray | None = None
    axes: tuple["Copy", ...] = ()
    rows: np.ndarray | None = None
    kept: np.ndarray = field(default_factory=lambda: np.zeros(1, int))
    noisy: bool = False

    @property
    def size(self) -> int:
        return 1 if self.values is None else len(self.values)

    @property
    def cases(self) -> int:
        """The values and, if some states are ruled out, one more case for all of those."""
        return self.size + (self.size < len(self.variable.states or ()))

    @property
    def keys(self) -> np.ndarray:
        """The values as they compare across worlds, where one number may have been computed in two ways."""
        assert self.values is not None
        if self.values.dtype.kind != "f":
            return self.values
        digits, exponents = np.frexp(self.values)
        return np.ldexp(digits.round(12), exponents)

    @property
    def own(self) -> tuple[Label, ...]:
        return (self.label,) if self.size > 1 else ()

    @property
    def family(self) -> tuple[Label, ...]:
        return (*(parent.label for parent in self.axes), *self.own)

    def factor(self) -> Factor:
        assert self.rows is not None
        chances = self.rows if self.size == self.rows.shape[-1] else self.rows[..., self.kept]
        return Factor(chances if self.size > 1 else chances[..., 0], self.family)


def ancestors(copies: Iterable[Copy]) -> list[Copy]:
    """These copies and all that they vary with, parents first."""
    return sorted(reach(copies, lambda copy: copy.axes), key=lambda copy: copy.label)


def shared_noise(copies: Iterable[Copy]) -> dict[Variable, list[Copy]]:
    """The mechanisms whose coupling joins two or more of `copies`."""
    groups: dict[Variable, list[Copy]] = {}
    for copy in copies:
        if copy.noisy:
            groups.setdefault(copy.variable, []).append(copy)
    return {variable: group for variable, group in groups.items() if len(group) > 1}


class Copies:
    """`limits` is the row's evidence. `sizes` is indexed by label."""

    def __init__(
        self, model: Model, question: Question, twin: Twin, limits: Sequence[tuple[Node, Allowed]]
    ) -> None:
        self._model, self._grids = model, Grids(model)
        self.sizes: list[int] = []
        self._limits: dict[Node, list[Allowed]] = {}
        for node, allowed in limits:
            self._limits.setdefault(node, []).append(allowed)
        self._inner = {parent for node in twin.nodes for parent in node.parents}
        # The mean of a last continuous variable needs its parents alone, unless its noise is seen elsewhere.
        self._met = {node.variable for node in (*self._inner, *self._limits) if node.has_noise}
        self._of: dict[Node, Copy] = {}
        self._merge(twin.nodes)
        self.evidence = list(dict.fromkeys(self._of[node] for node in self._limits))
        self.targets = [self._of[twin.at[place]] for place in question.targets]

    def _merge(self, nodes: Sequence[Node]) -> None:
        unique: dict[object, Copy] = {}
        for node in nodes:
            parents = tuple(self._of[parent] for parent in node.parents)
            key = node.variable, node.fixed, tuple(map(_identity, parents))
            if key not in unique:
                unique[key] = Copy(len(self.sizes), node.variable, parents)
                self._fill(unique[key], node)
                self.sizes.append(unique[key].size)
            elif node in self._limits:
                self._of[node] = self._echo(unique[key], node)
                continue
            self._of[node] = unique[key]

    def _echo(self, first: Copy, node: Node) -> Copy:
        """Further evidence on a copy that has its children already: a noiseless child that repeats it."""
        echo = Copy(len(self.sizes), first.variable, (first,), axes=(first,))
        if first.values is not None:
            echo.axes = (first,) if first.size > 1 else ()
            self._restrict(echo, node, first.values, np.eye(first.size) if echo.axes else np.ones(1))
        self.sizes.append(echo.size)
        return echo

    def _fill(self, copy: Copy, node: Node) -> None:
        variable = node.variable
        copy.axes = tuple(parent for parent in copy.parents if parent.size > 1 or parent.values is None)
        copy.noisy = node.has_noise
        if node.fixed is not None:
            self._restrict(copy, node, np.array([node.fixed]), np.ones(1))
        elif any(parent.values is None for parent in copy.parents):
            copy.values = self._point(node)
        elif variable.states is not None:
            self._discrete(copy, node)
        elif isinstance(variable.law, Deterministic):
            self._function(copy, node, self._grids.values(self._on_grid(copy, node)).array)
        else:
            self._continuous(copy, node)

    def _on_grid(self, copy: Copy, node: Node) -> Node:
        """`node`, for which the grids now hold the values that its parents can still take."""
        for own, parent in zip(node.parents, copy.parents, strict=True):
            assert parent.values is not None
            self._grids.domains[own] = parent.values
        return node

    def _discrete(self, copy: Copy, node: Node) -> None:
        variable, count = node.variable, len(node.variable.states or ())
        if self._model.cache.get(variable) is not None or has_small_table(self._model, variable):
            rows = table(self._model, variable)
            for axis, parent in reversed(list(enumerate(copy.parents))):
                assert parent.values is not None
                if parent.size == 1 or parent.size < rows.shape[axis]:
                    rows = rows.take(parent.values if parent.size > 1 else parent.values[0], axis)
        else:
            axes = self._grids.axes(self._on_grid(copy, node))
            rows = self._grids.spread(probabilities(self._grids.law(node, axes), count), axes, (count,))
        if np.count_nonzero(rows) * count == rows.size:
            self._function(copy, node, rows.argmax(-1))
        else:
            self._restrict(copy, node, np.arange(count), rows)

    def _function(self, copy: Copy, node: Node, values: np.ndarray) -> None:
        """A copy that its parents fix. It keeps only those that make a difference."""
        for axis in reversed(range(values.ndim)):
            if (values == values.take([0], axis)).all():
                values, copy.axes = values.take(0, axis), copy.axes[:axis] + copy.axes[axis + 1 :]
        domain, place = distinct(np.asarray(values))
        refuse_large(node.variable.name, place.size * len(domain))
        copy.noisy = False
        self._restrict(copy, node, domain, (place[..., None] == np.arange(len(domain))).astype(float))

    def _restrict(self, copy: Copy, node: Node, domain: np.ndarray, rows: np.ndarray) -> None:
        possible = rows.reshape(-1, len(domain)).any(0)
        for allowed in self._limits.get(node, ()):
            possible &= allowed.holds(domain)
        if not possible.any():
            possible, rows = np.arange(len(domain)) == 0, np.zeros_like(rows)
        copy.kept = np.flatnonzero(possible)
        copy.values, copy.rows = domain[copy.kept], rows

    def _point(self, node: Node) -> np.ndarray | None:
        points = [allowed.point for allowed in self._limits.get(node, ()) if allowed.point is not None]
        return np.array(points[:1], float if node.variable.states is None else int) if points else None

    def _continuous(self, copy: Copy, node: Node) -> None:
        copy.values = self._point(self._on_grid(copy, node))
        ranges = [one for allowed in self._limits.get(node, ()) for one in allowed.ranges]
        if len(ranges) == 1 and (copy.values is not None or node not in self._inner):
            if (logs := self._grids.log_likelihood(node, *ranges[0])) is not None:
                copy.rows = np.exp(logs)[..., None]
        elif node.variable not in self._met:
            axes = self._grids.axes(node)
            with suppress(NotImplementedError):
                if (means := vars(self._grids.law(node, axes))["distribution"].mean).isfinite().all():
                    self._function(copy, node, self._grids.spread(means, axes))


def _identity(parent: Copy) -> object:
    return parent.keys[0] if parent.values is not None and parent.size == 1 else parent
