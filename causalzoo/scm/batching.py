"""Turn a torch call that was written for one case into one that serves a batch, in double precision.

Common operations are rewritten directly. Any other goes through `torch.vmap`, and what that cannot
take runs case by case. So `x.sum()` or `torch.stack([1 - p, p])` never mixes cases up.
"""

import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from typing import Any

import torch
from torch import Tensor
from torch.overrides import handle_torch_function, has_torch_function

from causalzoo.scm.errors import ModelError
from causalzoo.scm.nesting import Composite, leaves, with_leaves


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


_ROUNDING = _names("floor ceil round trunc sign floordiv floor_divide remainder mod fmod")
_ELEMENTWISE = _ROUNDING | _names(
    """add radd sub rsub subtract mul rmul multiply div rdiv truediv rtruediv true_divide divide pow rpow
    neg negative pos positive abs sqrt rsqrt square reciprocal exp expm1 exp2 log log1p log2 log10 sin cos
    tan tanh atan atan2 sinh cosh erf erfc lgamma sigmoid special_expit logit special_ndtr softplus relu
    elu gelu silu leaky_relu log_sigmoid clamp clip clamp_min clamp_max maximum minimum logaddexp xlogy
    lerp hypot where eq ne lt le gt ge and rand or ror xor rxor invert logical_and logical_or logical_not
    logical_xor bitwise_and bitwise_or bitwise_xor bitwise_not isnan isfinite nan_to_num to double long
    int bool clone detach contiguous"""
)
_ALONG_AN_AXIS = _names(
    "softmax log_softmax sum mean prod cumsum cumprod logsumexp amax amin argmax argmin unsqueeze any all"
)
_RESHAPING = _names("reshape view squeeze unsqueeze flatten ravel")


@dataclass(frozen=True)
class Slot:
    """Where an operand stands among a call's arguments, and what it was when the call was recorded."""

    shape: tuple[int, ...]
    dtype: torch.dtype


@dataclass(frozen=True)
class Recorded(Composite):
    """One torch call. `part` picks among several results; `in_place` calls change their first argument."""

    function: Callable[..., Any]
    arguments: tuple[Any, ...]
    keywords: dict[str, Any]
    result: Slot
    part: int | None = None
    in_place: bool = False

    def __reduce__(self) -> tuple[Any, ...]:
        # torch wraps some methods, such as `**`, under names by which pickle cannot find them again.
        method = next((name for name, own in vars(Tensor).items() if own is self.function), None)
        return _recorded, (method or self.function, *list(vars(self).values())[1:])

    def apply(self, *values: Tensor) -> Tensor:
        if self.in_place:
            values = (values[0].clone(), *values[1:])
        arguments, keywords = with_leaves((self.arguments, self.keywords), Slot, values)
        result = self.function(*arguments, **keywords)
        result = values[0] if self.in_place else result if self.part is None else result[self.part]
        return result.double() if result.is_floating_point() else result


def _recorded(function: Any, *others: Any) -> Recorded:
    return Recorded(getattr(Tensor, function) if isinstance(function, str) else function, *others)


def operation_name(function: Callable[..., Any]) -> str:
    name = getattr(function, "__name__", "")
    return getattr(function, "__self__").__name__ if name == "__get__" else name  # noqa: B009


def broadcasting(*ranks: int) -> Callable[[Callable[..., Tensor]], Callable[..., Tensor]]:
    """Mark a pure function whose leading tensors have `ranks` axes of their own, after any batch axes.

    A model's reader keeps it as one call, and runs it on whole batches as it is.
    """

    def mark(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
        @wraps(function)
        def whole(*arguments: Any) -> Tensor:
            tensors = arguments[: len(ranks)]
            if has_torch_function(tensors):
                return handle_torch_function(whole, tensors, *arguments)
            return function(*arguments)

        vars(whole)["ranks"] = ranks
        return whole

    return mark


def batched(call: Recorded) -> Callable[..., Tensor]:
    """The function of the operands' batched values that gives the call's batched result."""
    name = operation_name(call.function).strip("_")
    slots = tuple(leaves((call.arguments, call.keywords), Slot))
    if getattr(call.function, "ranks", None) == tuple(len(slot.shape) for slot in slots):
        return call.apply
    second = call.arguments[1] if len(call.arguments) > 1 else None
    axis = call.keywords.get("dim", call.keywords.get("axis", second))
    if call.part is None and not call.in_place:
        if name in _ELEMENTWISE and (name != "to" or len(slots) == 1):
            return _Elementwise(call, slots, name)
        if name == "getitem" and (index := _plain_index(call.arguments[1], len(slots[0].shape))):
            return Select(len(slots[0].shape), index)
        if name == "getitem" and isinstance(second, Slot) and second == Slot((1,), torch.long):
            return _OneRow(call, len(slots[0].shape))
        if name == "stack":
            rank = len(call.result.shape)
            return _Stack((axis or 0) % rank - rank)
        along = name in _ALONG_AN_AXIS and len(slots) == 1 and type(axis) is int and axis < 0
        if along and (slots[0].shape or name == "unsqueeze"):
            return call.apply
        if name in _RESHAPING and len(slots) == 1 and slots[0].dtype == call.result.dtype:
            return _Reshape(call, len(slots[0].shape))
        if name in ("expand", "broadcast_to") and len(slots) == 1:
            return _Expand(call, len(slots[0].shape))
        if name in ("matmul", "mm", "mv", "dot", "linear") and _is_product(call, name):
            return _Product(call, name == "linear", len(slots[0].shape), len(slots[1].shape))
    return _Mapped(call, slots)


@dataclass(frozen=True)
class _Elementwise:
    call: Recorded
    slots: tuple[Slot, ...]
    name: str

    def __call__(self, *values: Tensor) -> Tensor:
        rank = len(self.call.result.shape)
        floating = self.call.result.dtype.is_floating_point
        operands = []
        for value, slot in zip(values, self.slots, strict=True):
            if slot.dtype == torch.float32 and (not floating or self.name in _ROUNDING):
                # In single precision 0.1 * 7 <= 0.7, and a threshold must fall as it does in the model.
                value = value.float()
            elif floating and not value.is_floating_point() and self._is_number(slot):
                value = value.double()
            batch = value.shape[: value.ndim - len(slot.shape)]
            if batch and len(slot.shape) < rank:
                value = value.reshape(*batch, *[1] * (rank - len(slot.shape)), *slot.shape)
            operands.append(value)
        try:
            return self.call.apply(*operands)
        except (TypeError, RuntimeError):  # one of them stands where torch takes a single number
            return _Mapped(self.call, self.slots)(*values)

    def _is_number(self, slot: Slot) -> bool:
        return self.name != "where" or slot.dtype != torch.bool


@dataclass(frozen=True)
class _Reshape:
    call: Recorded
    rank: int

    def __call__(self, value: Tensor) -> Tensor:
        return value.reshape(value.shape[: value.ndim - self.rank] + self.call.result.shape)


@dataclass(frozen=True)
class _Expand:
    """Every distribution under a plate makes several such calls."""

    call: Recorded
    rank: int

    def __call__(self, value: Tensor) -> Tensor:
        shape, axis = self.call.result.shape, value.ndim - self.rank
        batch, own = value.shape[:axis], value.shape[axis:]
        if own == shape:
            return value
        return value.reshape(*batch, *[1] * (len(shape) - self.rank), *own).expand(*batch, *shape)


def _is_product(call: Recorded, name: str) -> bool:
    operands = [one for one in call.arguments if one is not None]
    if call.keywords or not all(isinstance(one, Slot) and one.dtype.is_floating_point for one in operands):
        return False
    ranks = tuple(len(one.shape) for one in operands)
    return ranks[0] in (1, 2) and ranks[1:] in (((2,), (2, 1)) if name == "linear" else ((1,), (2,)))


@dataclass(frozen=True)
class _Product:
    """A product of matrices or vectors. Unlike `vmap`, it makes no copy of the weights for each case."""

    call: Recorded
    linear: bool
    left: int
    right: int

    def __call__(self, left: Tensor, right: Tensor, bias: Tensor | None = None) -> Tensor:
        rows, columns = "i" * (self.left - 1), "k" * (self.right - 1)
        own = "kj" if self.linear else f"j{columns}"
        product = torch.einsum(f"...{rows}j,...{own}->...{rows}{columns}", left, right)
        return product if bias is None else product + (bias.unsqueeze(-2) if rows else bias)


def _plain_index(index: Any, rank: int) -> tuple[Any, ...] | None:
    """One entry an axis, if each is a whole number, a fixed slice or a single computed index."""
    parts = list(index) if isinstance(index, tuple) else [index]
    at = next((i for i, part in enumerate(parts) if part is Ellipsis), len(parts))
    parts[at : at + 1] = []
    parts[at:at] = [slice(None)] * (rank - len(parts))

    def plain(part: Any) -> bool:
        if isinstance(part, Slot):
            return not part.shape and part.dtype not in (torch.bool, torch.uint8)
        return type(part) is int or (type(part) is slice and not leaves(part, Slot))

    if not all(map(plain, parts)):
        return None
    return tuple(None if isinstance(part, Slot) else part for part in parts)


@dataclass(frozen=True)
class Select:
    """`table[index]` for a table of `rank` axes, where each None in `index` is the next operand."""

    rank: int
    index: tuple[Any, ...]

    def __call__(self, table: Tensor, *chosen: Tensor) -> Tensor:
        batch = table.shape[: table.ndim - self.rank]
        # Most tables are indexed along their first axes, and each view of one costs as much as the lookup.
        if self.index != (None,) * len(chosen) + (slice(None),) * (self.rank - len(chosen)):
            table = table[(..., *(slice(None) if part is None else part for part in self.index))]
            kept = [part for part in self.index if type(part) is not int]
            axes = [len(batch) + axis for axis, part in enumerate(kept) if part is None]
            table = table.movedim(axes, list(range(len(batch), len(batch) + len(axes))))
        if not chosen:
            return table
        cases = [
            torch.arange(size, device=table.device).reshape(size, *[1] * (len(batch) - axis - 1))
            for axis, size in enumerate(batch)
        ]
        try:
            return table[(*cases, *chosen)]
        except IndexError as error:
            raise ModelError(f"A table has too few rows for the values that index it: {error}.") from None


@dataclass(frozen=True)
class _OneRow:
    """`effects[group]` in a program that is read on one case, whose `group` has the shape (1,)."""

    call: Recorded
    rank: int

    def __call__(self, table: Tensor, index: Tensor) -> Tensor:
        rest = (slice(None),) * (self.rank - 1)
        return Select(self.rank, (None, *rest))(table, index[..., 0]).unsqueeze(-self.rank)


@dataclass(frozen=True)
class _Stack:
    axis: int

    def __call__(self, *values: Tensor) -> Tensor:
        return torch.stack(torch.broadcast_tensors(*values), self.axis)

    def linear_in(self, positions: object) -> bool:
        return True


@dataclass(frozen=True)
class Gathered:
    """Single numbers as the entries of an array."""

    shape: tuple[int, ...]

    def __call__(self, *values: Tensor) -> Tensor:
        return torch.stack(torch.broadcast_tensors(*values), -1).unflatten(-1, self.shape)

    def linear_in(self, positions: object) -> bool:
        return True


@dataclass(frozen=True)
class _Mapped:
    call: Recorded
    slots: tuple[Slot, ...]

    def __call__(self, *values: Tensor) -> Tensor:
        pairs = list(zip(values, self.slots, strict=True))
        if not self.call.result.dtype.is_floating_point:  # a threshold, as in `_Elementwise`
            pairs = [(value.float() if slot.dtype == torch.float32 else value, slot) for value, slot in pairs]
        batches = [value.shape[: value.ndim - len(slot.shape)] for value, slot in pairs]
        batch = torch.broadcast_tensors(*(torch.empty(()).expand(shape) for shape in batches))[0].shape
        size = math.prod(batch)
        axes = tuple(0 if own or self.call.in_place else None for own in batches)
        flat = [
            value if axis is None else value.expand(batch + slot.shape).reshape(size, *slot.shape)
            for (value, slot), axis in zip(pairs, axes, strict=True)
        ]
        try:
            result = self._one_by_one(flat, axes, size) if size <= 8 else self._at_once(flat, axes, size)
            return result.reshape(batch + self.call.result.shape)
        except (RuntimeError, IndexError, ValueError, TypeError) as error:
            raise ModelError(
                f"The model's call of {operation_name(self.call.function)} fails, or changes its shape, for "
                f"some values of its variables ({error}). Give it one shape for all of them."
            ) from error

    def _at_once(self, flat: list[Tensor], axes: tuple[int | None, ...], size: int) -> Tensor:
        try:
            with warnings.catch_warnings(action="ignore"):
                return torch.vmap(self.call.apply, in_dims=axes)(*flat)
        except (RuntimeError, TypeError):
            return self._one_by_one(flat, axes, size)

    def _one_by_one(self, flat: list[Tensor], axes: tuple[int | None, ...], size: int) -> Tensor:
        columns = [[value] * size if axis is None else value for value, axis in zip(flat, axes, strict=True)]
        return torch.stack([self.call.apply(*case) for case in zip(*columns, strict=True)])
