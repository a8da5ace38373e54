"""What a slice takes over from those before it with no parameter: a state that lasts, and a running total."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
import torch
from torch import Tensor


@dataclass(frozen=True)
class Gate:
    """Once a variable in `after` has one of its listed states, the gated variable has no chance to change.

    It keeps the state of `held`, its previous slice, or in the first slice has the state `rest`. Its own
    absorbing states are `final`. Those of an `event` stop the other events too.
    """

    after: Mapping[str, Sequence[int]]
    held: str | None
    rest: int
    final: Sequence[int]
    event: bool

    __hash__ = object.__hash__

    def closed(self, columns: Mapping[str, np.ndarray]) -> Any:
        return reduce(
            np.logical_or, (columns[n] == code for n, own in self.after.items() for code in own), False
        )

    def __call__(self, probs: Tensor, *values: Tensor) -> Tensor:
        """The chances, from those of a case at risk and the values of `after`."""
        named = dict(zip(self.after, values, strict=True))
        closed = reduce(torch.logical_or, (named[n] == code for n, own in self.after.items() for code in own))
        kept = self.rest if self.held is None else named[self.held].unsqueeze(-1)
        return held(probs, closed, kept)


def rest_state(absorbing: Collection[int]) -> int:
    """The first state that absorbs nobody."""
    return min(set(range(len(absorbing) + 1)).difference(absorbing))


def held(probs: Tensor, closed: Tensor, kept: Tensor | int) -> Tensor:
    """The chances, but where a gate is `closed` the certainty of the state that is `kept`."""
    certain = torch.arange(probs.shape[-1], device=probs.device) == kept
    return torch.where(closed.unsqueeze(-1), certain.double(), probs)


@dataclass(frozen=True)
class Total:
    """`new` × a variable's value + `old` × the total so far. `numbers` are what its states count as."""

    numbers: Sequence[float] | None
    new: float
    old: float

    __hash__ = object.__hash__

    def __call__(self, value: Tensor, before: Tensor | float = 0.0) -> Tensor:
        if self.numbers is not None:
            value = value.new_tensor(self.numbers, dtype=torch.float64)[value]
        return self.new * value + self.old * before
