"""Keep products within the range of floating point.

Each operand carries a floor, a bound on the log of its smallest positive entry. When that gets low the
operand is rescaled row by row, and entries that are too small even then are rounded down. A second run rounds
them up, which brackets the result. If that leaves a gap, a third runs in logs.
"""

import math
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor

from causalzoo.inference.exact.kernels import Backend
from causalzoo.inference.exact.ragged import Entries

Arithmetic = Literal["down", "up", "logs"]

LOWEST = -340.0  # two such floors multiply to a normal double
WIDEST = -200.0  # the floor after rescaling


class RangeExceeded(Exception):
    """The entries of one factor lie too far apart for plain floating point."""


@dataclass(slots=True)
class Scale:
    """The log of what each row has been divided by so far, and whether any entry was rounded."""

    arithmetic: Arithmetic
    log: Any = 0.0
    rounded: bool = False

    def rescaled(self, array: Any, axes: tuple[int, ...], backend: Backend, entries: Entries | None) -> Any:
        """`array` with a largest entry of 1 in each row."""
        top = backend.library.amax(array, axes) if axes else array
        if entries is not None:
            top = backend.place(np.maximum.reduceat(backend.fetch(top), entries.starts))
        top = top + (top == 0)
        array = array / (top if entries is None else top[backend.place(entries.row)])
        self.log = self.log + backend.library.log(top).reshape(-1)
        tiny = (array < math.exp(WIDEST)) & (array > 0)
        if not tiny.any():
            return array
        self.rounded = True
        return backend.library.where(tiny, math.exp(WIDEST) if self.arithmetic == "up" else 0.0, array)


def agree(low: tuple[np.ndarray, Scale], high: tuple[np.ndarray, Scale], cells: int) -> bool:
    """Whether two results give the same distributions over `cells` values."""
    gap = torch.as_tensor(high[1].log - low[1].log, dtype=torch.float64).cpu().numpy().reshape(-1, 1)
    if np.abs(gap).max() > 500:
        return False
    slack = 1e-11 * low[0] + 1e-30 * low[0].reshape(-1, cells).max(1).repeat(cells).reshape(low[0].shape)
    return bool((np.abs(high[0] * np.exp(gap) - low[0]) <= slack).all())


def logarithm(array: Any) -> Any:
    if isinstance(array, Tensor):
        return array.log()
    with np.errstate(divide="ignore"):
        return np.log(array)
