"""What a computed cell says of the one blank number behind it: its value, or the range in which it lies.

A total gives its missing part. A flag for "under the detection limit", or a time cut off at the end of a
study, gives a range. Quadrature across such a step is neither accurate nor stable, so it is kept inside.
"""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.distributions import biject_to, constraints

from causalzoo.inference.numerics.roots import root
from causalzoo.scm.expressions import evaluate
from causalzoo.scm.laws import same_number
from causalzoo.scm.model import Model, Variable

_GRID = np.sinh(np.linspace(-20, 20, 321))  # in spreads about the centre
_POINT = 1e-6  # the relative width below which a range is one value


class Ranges(NamedTuple):
    """Each row's ends on the real line of `onto_support`. They may be infinite."""

    low: np.ndarray
    high: np.ndarray

    @property
    def bounded(self) -> np.ndarray:
        return np.isfinite(self.low) | np.isfinite(self.high)

    def take(self, rows: np.ndarray) -> "Ranges":
        return Ranges(self.low[rows], self.high[rows])

    def inside(self, points: np.ndarray, spread: float) -> tuple[np.ndarray, np.ndarray]:
        """Points shaped (rows, points) moved into the ranges, and the log of the slope of that move."""
        low, high = self.low[:, None], self.high[:, None]
        below, above = np.isfinite(low), np.isfinite(high)
        log_share, log_rest = -np.logaddexp(0, -points), -np.logaddexp(0, points)
        cases, depth = [below & above, below, above], -spread * log_rest
        with np.errstate(invalid="ignore"):
            moved = [low + (high - low) * np.exp(log_share), low + depth, high - depth]
        slopes = [np.log(high - low) + log_share + log_rest, *[np.log(spread) + log_share] * 2]
        return np.select(cases, moved, points), np.select(cases, slopes, 0.0)


class Implied(NamedTuple):
    """A row has a value with the log of the formula's slope there, or a range, or neither."""

    values: np.ndarray
    log_jacobians: np.ndarray
    ranges: Ranges


def onto_support(variable: Variable) -> Any:
    """From the real line onto the variable's support, where that is the same for all its parents' values."""
    try:
        return biject_to(evaluate(vars(variable.law)["distribution"].support, {}))
    except (KeyError, TypeError, AttributeError, NotImplementedError):
        return biject_to(constraints.real)


def centre_and_spread(values: np.ndarray, transform: Any) -> tuple[float, float]:
    free = transform.inv(torch.tensor(values)).numpy()
    free = free[np.isfinite(free)]
    return (free.mean(), free.std() or 1.0) if len(free) else (0.0, 1.0)


def implied(model: Model, name: str, blank: str, cells: Mapping[str, Tensor], usual: np.ndarray) -> Implied:
    """`cells` hold `name` and all else that it is computed from. `usual` are values seen of `blank`."""
    transform, seen = onto_support(model.mechanisms[blank]), cells[name].double()
    centre, spread = centre_and_spread(usual, transform)

    def formula(value: Tensor) -> Tensor:
        found = {**cells, blank: value}

        def read(one: str, anew: bool = False) -> Tensor:
            if anew or one not in found:
                found[one] = evaluate(model.mechanisms[one].law, read).value
            return found[one]

        return read(name, anew=True).double()

    def side(free: np.ndarray) -> np.ndarray:
        result = formula(transform(torch.from_numpy(free)))
        signs = torch.where(result.isfinite() & same_number(result, seen), 0.0, (result - seen).sign())
        return torch.where(result.isnan(), 2.0, signs).numpy().astype(np.int8)

    low, high = _ends(side, centre + spread * _GRID, len(seen))
    with np.errstate(invalid="ignore"):
        middle = (low + high) / 2
        step = _POINT * (np.abs(middle) + spread)
        narrow = np.isfinite(middle) & (high - low <= step)
        before, at, after = (transform(torch.from_numpy(middle + move)) for move in (-step, 0, step))
    # A jump across the value seen is no solution.
    solved = narrow & torch.isclose(formula(at), seen, 1e-6, 1e-9).numpy()
    log_jacobians = ((formula(after) - formula(before)) / (after - before)).abs().log().numpy()
    ranges = Ranges(np.where(narrow, -np.inf, low), np.where(narrow, np.inf, high))
    return Implied(np.where(solved, at.numpy(), np.nan), np.where(solved, log_jacobians, 0.0), ranges)


def _ends(side: Callable[[np.ndarray], np.ndarray], grid: np.ndarray, rows: int) -> Ranges:
    """Where `side` is zero, if that is one stretch or one crossing; otherwise the whole line."""
    sides = np.stack([side(np.full(rows, point)) for point in grid])
    defined, each, last = sides != 2, np.arange(rows), len(grid) - 1
    ends = defined.argmax(0), last - defined[::-1].argmax(0)
    places = np.arange(len(grid), dtype=np.int16)[:, None]
    sides = np.where(places < ends[0], sides[ends[0], each], sides)
    sides = np.where(places > ends[1], sides[ends[1], each], sides)
    changes = sides[1:] != sides[:-1]
    count, first, final = changes.sum(0), changes.argmax(0), last - changes[::-1].argmax(0)
    single = (count == 1) | ((count == 2) & (sides[first + 1, each] == 0))

    def end(outside: np.ndarray, inside: np.ndarray, far: float) -> np.ndarray:
        own = sides[outside, each]
        inner = root(lambda point: np.where(side(point) == own, -1, 1), grid[outside], grid[inside], 1e-14)
        return np.where(single & (own != 0), inner, far)

    return Ranges(end(first, first + 1, -np.inf), end(final, final - 1, np.inf))
