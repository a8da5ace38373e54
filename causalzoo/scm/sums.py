"""A number that adds up many variables. The exact engine knows it, and takes its terms one at a time."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from torch import Tensor

from causalzoo.scm.expressions import Call, Input
from causalzoo.scm.laws import Deterministic
from causalzoo.scm.model import Variable


@dataclass(frozen=True)
class WeightedSum:
    weights: tuple[float, ...]

    def __call__(self, *values: Tensor) -> Any:
        return sum(weight * value.double() for weight, value in zip(self.weights, values, strict=True))

    def linear_in(self, positions: object) -> bool:
        return True


def total(name: str, weights: Mapping[str, float]) -> Variable:
    """The variable Σ weight × number, over one or more named numbers."""
    value: Any = Call((), WeightedSum(tuple(weights.values())), tuple(Input((), term) for term in weights))
    return Variable(name, None, Deterministic(value), tuple(weights))


def weights_of(variable: Variable) -> tuple[float, ...] | None:
    """The weight of each parent, if `total` made the variable."""
    function = getattr(getattr(variable.law, "value", None), "function", None)
    return function.weights if isinstance(function, WeightedSum) else None
