"""A utility as a sum of small terms with the same mean, so that no table joins all their parents.

Sums and constant multiples are opened, also across variables, and a noisy number gives way to its mean.
"""

import functools
import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, distributions

from causalzoo.scm.batching import Slot
from causalzoo.scm.expressions import Call, Constant, Expression, Input, constant, pending
from causalzoo.scm.laws import Categorical, Deterministic, same_number
from causalzoo.scm.model import Model, Variable
from causalzoo.scm.nesting import leaves, with_leaves
from causalzoo.scm.numeric import Numeric
from causalzoo.scm.opaque import Opaque, needs_diagram
from causalzoo.scm.sums import WeightedSum

# A variable, and its weight or pairs of a value (for a state, its index) and a payoff.
Payoffs = tuple[tuple[str, float | tuple[tuple[float, float], ...]], ...]
Weight = float | Expression  # in which no variable stands
Parts = list[tuple[Expression, Weight]]

_SIGNS = {"add": (1, 1), "radd": (1, 1), "sub": (1, -1), "subtract": (1, -1), "rsub": (-1, 1), "neg": (-1,)}
_WITH_MEAN = tuple(
    getattr(distributions, name)
    for name in ("Beta", "Binomial", "Exponential", "Gamma", "Laplace", "LogNormal", "Poisson", "Uniform")
)


class Scored(NamedTuple):
    """A model with further numeric variables, the `terms`, whose means add up to the utility's."""

    model: Model
    terms: tuple[str, ...]

    @property
    def nbytes(self) -> int:
        return 2**14 * len(self.model.mechanisms)


def scored(model: Model, payoffs: Payoffs, closed: frozenset[str], seen: frozenset[str]) -> Scored:
    """The `closed` variables may get other mechanisms, and evidence tells of the `seen` ones' noise."""
    key = Scored, payoffs, closed, seen
    return model.cache.remember(key, lambda: _scored(model, payoffs, closed, seen))


def extended(model: Model, before: Sequence[Variable] = (), after: Sequence[Variable] = ()) -> Model:
    """The model with more variables, first or last in its causal order, and the tables that it has."""
    variables = (*before, *model.mechanisms.values(), *after)
    longer = Model(model.name, {one.name: one for one in variables}, model.parameters, model.story)
    for variable in variables:
        if (table := model.cache.get(variable)) is not None:
            longer.cache.put(variable, table)
    return longer


def uniform_root(model: Model, name: str, count: int) -> Variable:
    """A variable whose states are equally likely, to be added to `model`, which is told its table."""
    law, table = _evenly(count)
    root = Variable(name, tuple(range(count)), law)
    model.cache.put(root, table)
    return root


@functools.lru_cache(64)
def _evenly(count: int) -> tuple[Categorical, np.ndarray]:
    table = np.full(count, 1 / count)
    return Categorical(constant(torch.from_numpy(table))), table  # type: ignore[arg-type]


def _scored(model: Model, payoffs: Payoffs, closed: frozenset[str], seen: frozenset[str]) -> Scored:
    if isinstance(model, Opaque):  # its laws are those of one run
        raise needs_diagram(model, "A decision")
    roots: Parts = [
        (Call((), _paid, (Input((), name), constant(torch.tensor(pay, dtype=torch.float64)))), 1.0)
        if isinstance(pay, tuple)
        else (Input((), name), pay)
        for name, pay in payoffs
    ]
    groups: dict[frozenset[str], Parts] = {}
    for part, weight in _Opener(model, closed, seen).opened(roots):
        groups.setdefault(frozenset(_inputs(part).difference(model.parameters)), []).append((part, weight))
    label, terms = " + ".join(name for name, _ in payoffs[:3]), {}
    for number, (parents, parts) in enumerate(groups.items(), start=1):
        name, term = f"term {number} of {label}", _summed(parts)
        in_order = tuple(sorted(parents, key=model.position.__getitem__))
        parameters = tuple(sorted(_inputs(term) - parents)) if model.parameters else ()
        terms[name] = Variable(name, None, Deterministic(term), in_order, parameters)
    return Scored(extended(model, after=list(terms.values())), tuple(terms))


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
        own = [next(operands) if isinstance(one, Slot) else _expression(one) for one in call.arguments]
        return [] if any(one.shape for one in own) else self._linear(name, own)

    def _linear(self, name: str, operands: Sequence[Expression]) -> Parts:
        if len(operands) == len(_SIGNS.get(name, ())):
            return list(zip(operands, _SIGNS[name], strict=True))
        if name in ("double", "clone"):
            return [(operands[0], 1.0)]
        if name in ("mul", "rmul", "multiply"):
            fixed, varying = sorted(operands, key=self._varies)
            return [] if self._varies(fixed) else [(varying, _weight(fixed))]
        if name in ("div", "truediv") and not self._varies(operands[1]):
            return [(operands[0], Call((), torch.div, (_expression(1), operands[1])))]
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

    def _varies(self, expression: Expression) -> bool:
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


def _weight(fixed: Expression) -> Weight:
    return float(fixed.value) if isinstance(fixed, Constant) else fixed


def _expression(one: Weight) -> Expression:
    return one if isinstance(one, Expression) else Constant((), torch.scalar_tensor(one, dtype=torch.float64))


def _inputs(expression: Expression) -> set[str]:
    operands = [expression, *(operand for call in pending([expression]) for operand in call.operands)]
    return {operand.name for operand in operands if isinstance(operand, Input)}
