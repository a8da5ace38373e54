"""A utility as a sum of small terms with the same mean, so that no table joins all their parents.

Sums and constant multiples are opened, also across variables, and a noisy number gives way to its mean.
"""

import functools
import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, distributions

from causalzoo.scm.batching import Select, Slot
from causalzoo.scm.expressions import Call, Constant, Expression, Input, constant, evaluate, pending
from causalzoo.scm.laws import Deterministic, same_number
from causalzoo.scm.model import Model, Variable
from causalzoo.scm.nesting import leaves, with_leaves
from causalzoo.scm.numeric import Numeric
from causalzoo.scm.opaque import Opaque, needs_diagram
from causalzoo.scm.sums import WeightedSum
from causalzoo.scm.tabulation import lookup

# A variable's weight, or pairs of a value (for a state, its index) and what it pays.
Payoff = float | tuple[tuple[float, float], ...]
Payoffs = tuple[tuple[str, Payoff], ...]
Weight = float | Expression  # in which no variable stands
Parts = list[tuple[Expression, Weight]]

_SIGNS = {"add": (1, 1), "radd": (1, 1), "sub": (1, -1), "subtract": (1, -1), "rsub": (-1, 1), "neg": (-1,)}
_WITH_MEAN = tuple(
    getattr(distributions, name)
    for name in ("Beta", "Binomial", "Exponential", "Gamma", "Laplace", "LogNormal", "Poisson", "Uniform")
)


class Term(NamedTuple):
    """The weighted sum of the `parts` of a utility that read the same variables."""

    name: str
    parents: tuple[str, ...]
    parts: Parts

    def values(self, model: Model, grids: Mapping[str, np.ndarray]) -> Any:
        """The term where its parents have the values in `grids`, which broadcast."""
        total = None
        for part, weight in self.parts:
            own = _values(part, model, grids)
            if weight != 1:
                own = own * (_values(weight, model, grids) if isinstance(weight, Expression) else weight)
            total = own if total is None else np.add(total, own, dtype=float)
        return total


class Scored(NamedTuple):
    """A model with further numeric variables, the `terms`, whose means add up to the utility's."""

    model: Model
    terms: tuple[str, ...]

    @property
    def nbytes(self) -> int:
        return 2**14 * len(self.model.mechanisms)


def split(model: Model, payoffs: Payoffs, closed: Collection[str], seen: Collection[str]) -> list[Term]:
    """The `closed` variables may get other mechanisms, and evidence tells of the `seen` ones' noise."""
    if isinstance(model, Opaque):  # its laws are those of one run
        raise needs_diagram(model, "A decision")
    roots: Parts = [
        (_payoff(model.mechanisms[name], pay), 1.0) if isinstance(pay, tuple) else (Input((), name), pay)
        for name, pay in payoffs
    ]
    groups: dict[tuple[str, ...], Parts] = {}
    for part, weight in _Opener(model, closed, seen).opened(roots):
        parents = sorted(_inputs(part).difference(model.parameters), key=model.position.__getitem__)
        groups.setdefault(tuple(parents), []).append((part, weight))
    label = " + ".join([name for name, _ in payoffs[:3]])
    return [Term(f"term {number} of {label}", *group) for number, group in enumerate(groups.items(), start=1)]


def scored(model: Model, terms: Sequence[Term]) -> Scored:
    variables = []
    for name, parents, parts in terms:
        parameters = tuple(sorted(_inputs(total := _summed(parts)).difference(parents)))
        variables.append(Variable(name, None, Deterministic(total), parents, parameters))
    return Scored(extended(model, after=variables), tuple(term.name for term in terms))


def extended(model: Model, before: Sequence[Variable] = (), after: Sequence[Variable] = ()) -> Model:
    """The model with more variables, first or last in its causal order, and the tables that it has."""
    variables = (*before, *model.mechanisms.values(), *after)
    longer = Model(model.name, {one.name: one for one in variables}, model.parameters, model.story)
    for variable in variables:
        if (table := model.cache.get(variable)) is not None:
            longer.cache.put(variable, table)
    return longer


class _Opener:
    def __init__(self, model: Model, closed: Collection[str], seen: Collection[str]) -> None:
        self.model, self.closed, self.seen = model, closed, seen
        self.varying: dict[Expression, bool] = {}

    def opened(self, roots: Parts) -> Parts:
        """Weights flow down from the roots, so that what many sums share is opened once."""
        parts: dict[Expression, Parts] = {}
        upwards, stack = [], [(root, False) for root, _ in roots]
        while stack:
            whole, done = stack.pop()
            if done:
                upwards.append(whole)
            elif whole not in parts:
                parts[whole] = self._parts(whole)
                stack += [(whole, True), *[(part, False) for part, _ in parts[whole]]]
        shares: dict[Expression, list[tuple[Weight, Weight]]] = {root: [(own, 1.0)] for root, own in roots}
        weights = {}
        for whole in reversed(upwards):
            weights[whole] = _summed(shares[whole])
            for part, factor in parts[whole]:
                shares.setdefault(part, []).append((weights[whole], factor))
        return [(part, weights[part]) for part in shares if not parts[part]]

    def _parts(self, expression: Expression) -> Parts:
        if isinstance(expression, Input):
            mean = self._mean(expression.name)
            return [] if mean is None else [(mean, 1.0)]
        if not isinstance(expression, Call):
            return []
        if isinstance(expression.function, WeightedSum):
            return list(zip(expression.operands, expression.function.weights, strict=True))
        call = getattr(expression.function, "call", None)
        if call is None or call.in_place or call.result.dtype == torch.bool:
            return []
        name, operands = getattr(call.function, "__name__", "").strip("_"), iter(expression.operands)
        if name == "sum" and len(expression.operands[0].shape) == 1:
            stacked = expression.operands[0]
            if isinstance(stacked, Call) and hasattr(stacked.function, "axis"):
                return [(part, 1.0) for part in stacked.operands]
        if call.keywords or not all(isinstance(one, Slot | int | float) for one in call.arguments):
            return []
        if any(one.shape for one in expression.operands):
            return []
        return self._linear(name, [next(operands) if type(one) is Slot else one for one in call.arguments])

    def _linear(self, name: str, operands: Sequence[Any]) -> Parts:
        """Each of the `operands` is an expression or a plain number."""
        if len(operands) == len(_SIGNS.get(name, ())):
            return list(zip(map(_expression, operands), _SIGNS[name], strict=True))
        if name in ("double", "clone"):
            return [(operands[0], 1.0)]
        if name in ("mul", "rmul", "multiply"):
            fixed, varying = sorted(operands, key=self._varies)
            return [] if self._varies(fixed) else [(_expression(varying), _weight(fixed))]
        if name in ("div", "truediv") and not self._varies(operands[1]):
            return [
                (_expression(operands[0]), Call((), torch.div, (_expression(1), _expression(operands[1]))))
            ]
        return []

    def _mean(self, name: str) -> Any:
        variable = self.model.mechanisms.get(name)
        if variable is None or variable.states is not None or name in self.closed:
            return None
        law = variable.law
        if isinstance(law, Deterministic):
            return law.value
        if name in self.seen or not isinstance(law, Numeric):
            return None
        if isinstance(law.distribution, distributions.Normal):
            return law.distribution.loc
        if isinstance(law.distribution, _WITH_MEAN):
            return Call((), _Mean(law.distribution), tuple(leaves(law.distribution, Expression)))
        return None

    def _varies(self, expression: Weight) -> bool:
        if not isinstance(expression, Call):
            return isinstance(expression, Input) and expression.name in self.model.mechanisms
        if expression not in self.varying:
            for call in pending([expression], self.varying):
                self.varying[call] = any(map(self._varies, call.operands))
        return self.varying[expression]


@dataclass(frozen=True)
class _Mean:
    distribution: Any

    def __call__(self, *values: Tensor) -> Tensor:
        return with_leaves(self.distribution, Expression, values).mean


def _payoff(variable: Variable, pairs: Sequence[tuple[float, float]]) -> Expression:
    if variable.states is None:
        return Call((), _paid, (Input((), variable.name), constant(torch.tensor(pairs, dtype=torch.float64))))
    worth = dict(pairs)
    table = np.array([worth.get(code, 0.0) for code in range(len(variable.states))])
    return lookup(Constant(table.shape, torch.from_numpy(table)), [variable.name])


def _paid(value: Tensor, pairs: Tensor) -> Tensor:
    return same_number(value.double().unsqueeze(-1), pairs[:, 0]).double() @ pairs[:, 1]


class _Weighted:
    """Takes a part and its weight, then the next part and its weight, and adds up their products."""

    def __call__(self, *values: Tensor) -> Tensor:
        pairs = zip(values[::2], values[1::2], strict=True)
        return functools.reduce(torch.add, [part.double() * weight for part, weight in pairs])

    def linear_in(self, positions: frozenset[int]) -> bool:
        return not any(position % 2 for position in positions)


def _summed(pairs: Sequence[tuple[Any, Any]]) -> Any:
    """The sum of some products. It is a plain number if all their factors are."""
    if len(pairs) == 1 and pairs[0][1] == 1:
        return pairs[0][0]
    factors = [one for pair in pairs for one in pair]
    if any(isinstance(one, Expression) for one in factors):
        return Call((), _Weighted(), tuple(map(_expression, factors)))
    return sum(map(math.prod, pairs))


def _weight(fixed: Weight) -> Weight:
    if isinstance(fixed, Constant):
        return float(fixed.value)
    return fixed if isinstance(fixed, Expression) else float(fixed)


def _expression(one: Weight) -> Expression:
    return one if isinstance(one, Expression) else Constant((), torch.scalar_tensor(one, dtype=torch.float64))


def _inputs(expression: Expression) -> set[str]:
    names, met, stack = set(), set(), [expression]
    while stack:
        if isinstance(one := stack.pop(), Input):
            names.add(one.name)
        elif isinstance(one, Call) and one not in met:
            met.add(one)
            stack += one.operands
    return names


def _values(expression: Expression, model: Model, grids: Mapping[str, np.ndarray]) -> np.ndarray:
    """Most parts are a variable or a table of variables, which numpy reads in a third of torch's time."""

    def read(name: str) -> Tensor:
        return torch.from_numpy(grids[name]) if name in grids else model.parameter_values[name]

    if isinstance(expression, Input) and expression.name in grids:
        return grids[expression.name]
    if isinstance(expression, Call) and isinstance(select := expression.function, Select):
        table, *chosen = expression.operands
        if isinstance(table, Constant) and len(chosen) == select.rank:
            return select(table.value.numpy(), *[_values(one, model, grids) for one in chosen])  # type: ignore
    return evaluate(expression, read).detach().numpy()
