"""Which operands a call is linear in, read from the operation that was recorded. Linear means affine here.

A function that is built by hand declares it with a method `linear_in(positions) -> bool`, which says whether
its result is linear in the operands at those positions jointly, while the others stay as they are.
"""

from collections.abc import Callable, Collection
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from causalzoo.scm.batching import Recorded, Select, Slot, operation_name
from causalzoo.scm.declarations import categorical, deterministic, normal
from causalzoo.scm.expressions import Call, Expression, Input, pending
from causalzoo.scm.isolation import isolated
from causalzoo.scm.model import Story
from causalzoo.scm.nesting import leaves
from causalzoo.scm.policy import BatchedRule
from causalzoo.scm.program import Program
from causalzoo.scm.reading import recorded as read_run
from causalzoo.scm.running import Runner


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


_ADDING = _names("add radd sub rsub subtract")
# These move or add up their floating operands. Any other operand picks among them.
_ARRANGING = _names(
    """neg negative pos positive sum mean cumsum diff trace stack cat concat concatenate hstack vstack
    column_stack unsqueeze squeeze reshape view flatten ravel unflatten expand broadcast_to
    t T mT transpose permute movedim swapaxes flip roll repeat tile unbind split chunk select narrow diag
    diagonal tril triu getitem setitem index_select gather take where masked_fill clone detach contiguous
    data double to cpu atleast_1d expand_as view_as reshape_as type_as"""
)
_MULTIPLYING = _names(
    "mul rmul multiply matmul rmatmul mm mv bmm dot vdot inner outer einsum tensordot linalg_vecdot"
)
# The places among the arguments that must not vary together. A single one must not vary at all.
_FACTORS = {
    **dict.fromkeys(("div", "truediv", "true_divide", "divide"), ({1},)),
    **dict.fromkeys(("rdiv", "rtruediv", "linalg_solve"), ({0},)),
    **dict.fromkeys(("addcmul", "addmm", "addmv"), ({1, 2},)),
    "addcdiv": ({2},),
    "linear": ({0, 1},),
    "lerp": ({0, 2}, {1, 2}),
}
_CLAMPS = _names("clamp clip clamp_min clamp_max relu")
_BY_SHAPE = _names("zeros_like ones_like full_like new_zeros new_ones new_full new_tensor")


def is_linear(call: Call, positions: frozenset[int]) -> bool:
    function = call.function
    if hasattr(function, "linear_in"):
        return function.linear_in(positions)
    if isinstance(function, Select):
        return positions == {0}
    if isinstance(function, partial) and function.func.__name__ == "_choose":
        return min(positions) > len(call.operands[0].shape)  # past the table of branches and what indexes it
    recorded, name = _recorded(call)
    if (
        recorded is None
        or not recorded.result.dtype.is_floating_point
        or recorded.keywords.get("rounding_mode")
    ):
        return False
    if name in _ARRANGING:
        slots = leaves((recorded.arguments, recorded.keywords), Slot)
        return all(slots[position].dtype.is_floating_point for position in positions)
    if name in _FACTORS and not leaves(recorded.keywords, Slot):
        places = [place for place, own in enumerate(recorded.arguments) if isinstance(own, Slot)]
        return not any(factors <= {places[position] for position in positions} for factors in _FACTORS[name])
    return name in _ADDING or (name in _MULTIPLYING and len(positions) == 1)


def reads(expression: Expression, names: Collection[str]) -> bool:
    parts = [expression, *(operand for call in pending([expression]) for operand in call.operands)]
    return any(isinstance(part, Input) and part.name in names for part in parts)


def is_linear_in(expression: Expression, names: Collection[str]) -> bool:
    varying: set[Call] = set()
    for call in pending([expression]):
        operands = enumerate(call.operands)
        if places := frozenset(
            i for i, own in operands if own in varying or (isinstance(own, Input) and own.name in names)
        ):
            if not is_linear(call, places):
                return False
            varying.add(call)
    return True


def unclamped(expression: Expression) -> Expression:
    """What a formula is before it is held between constant limits."""
    while (
        isinstance(expression, Call) and _recorded(expression)[1] in _CLAMPS and not expression.operands[1:]
    ):
        expression = expression.operands[0]
    return expression


def spelt_out(call: Call) -> Expression | None:
    """A policy's rule as an expression of its operands, which are named by position, if it can be read."""
    rule = call.function
    if not isinstance(rule, BatchedRule) or rule.target.states is not None:
        return None

    def policy() -> None:
        values = [
            normal(str(at), 0, 1)
            if states is None
            else states[categorical(str(at), np.ones(len(states)) / len(states))]
            for at, states in enumerate(own.states for own in rule.reads)
        ]
        deterministic("choice", rule.rule(*values))

    try:
        with isolated():
            model = read_run("the policy", Runner(Program(policy, {})), Story())
    except Exception:  # whatever the user's rule raises here, it is left to be called as it is
        return None
    return vars(model.mechanisms["choice"].law)["value"]


def unread(call: Call) -> set[int]:
    """The operands of which only the shape matters."""
    name = _recorded(call)[1]
    return {0} if name in _BY_SHAPE else {1} if name.endswith("_as") else set()


class Curve(NamedTuple):
    """A function of one number. `preimages` gives those that lead to a result, or NaN, along a last axis.

    They all meet the same slope, so it changes no posterior. `moments` takes a normal's mean and variance to
    those of its image.
    """

    preimages: Callable[[Tensor], Tensor]
    moments: Callable[[Any, Any], tuple[Any, Any]] | None = None


def curve_of(call: Call) -> Curve | None:
    recorded, name = _recorded(call)
    if recorded is None or len(set(call.operands)) > 1 or call.operands[0].shape:
        return None
    squared = name == "pow" and recorded.arguments[1:] == (2,)
    return _CURVES.get("square" if squared or (name == "mul" and len(call.operands) == 2) else name)


def _either_sign(power: float, result: Tensor) -> Tensor:
    return torch.stack([result**power, -(result**power)], -1).where(result[..., None] >= 0, torch.nan)


def _alone(inverse: Callable[[Tensor], Tensor], result: Tensor) -> Tensor:
    return inverse(result)[..., None]


def _squared(mean: Any, variance: Any) -> tuple[Any, Any]:
    return mean**2 + variance, 2 * variance**2 + 4 * mean**2 * variance


def _log_normal(mean: Any, variance: Any) -> tuple[Any, Any]:
    return np.exp(mean + variance / 2), np.expm1(variance) * np.exp(2 * mean + variance)


_CURVES = {
    "square": Curve(partial(_either_sign, 0.5), _squared),
    "abs": Curve(partial(_either_sign, 1)),
    "exp": Curve(partial(_alone, torch.log), _log_normal),
    "sigmoid": Curve(partial(_alone, torch.logit)),
    "tanh": Curve(partial(_alone, torch.atanh)),
}


def _recorded(call: Call) -> tuple[Any, str]:
    recorded = getattr(call.function, "call", None) or getattr(call.function, "__self__", None)
    if not isinstance(recorded, Recorded):
        return None, ""
    return recorded, operation_name(recorded.function).strip("_")
