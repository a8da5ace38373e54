"""The axes of a rule's table: the states, values or bands of each variable that it reads."""

import math
from collections.abc import Mapping, Sequence, Sized
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from causalzoo.inference.rows import cell_numbers
from causalzoo.scm.errors import TooLargeError
from causalzoo.scm.model import Variable
from causalzoo.scm.policy import MOST_CASES
from causalzoo.scm.states import State, find_state

_FEW_VALUES = 32  # a number with no more gets a row for each

_MOST_BANDS = 64

_CASES_A_BAND = 400

_MOST_READS = 62  # numpy allows 64 axes, and the actions and a batch take one each


@dataclass(frozen=True)
class Read:
    """One axis of a table. A number falls between `cuts`, into the lower band if it lies on one.

    The `labels` are states, or the values of a number that has few, or None for the bands of any other.
    """

    name: str
    labels: tuple[State, ...] | None
    cuts: tuple[float, ...] | None = None

    def __len__(self) -> int:
        return len(self.labels) if self.labels is not None else len(self.cuts or ()) + 1

    @cached_property
    def _places(self) -> dict[State, int]:
        return {label: place for place, label in enumerate(self.labels or ())}

    def row(self, value: Any) -> Any:
        """The place of a state's label, or of each number."""
        if self.cuts is not None:
            return self.rows(np.asarray(value, dtype=float))
        place = self._places.get(value)
        return find_state(self.name, self.labels or (), value) if place is None else place

    def rows(self, column: np.ndarray) -> np.ndarray:
        """The places of an engine's column, which holds indices or numbers."""
        return column if self.cuts is None else np.searchsorted(self.cuts, column)


def finite_read(variable: Variable, values: Sequence[float] | np.ndarray = ()) -> Read:
    """A row for each state, or for each of a number's sorted `values`; any other takes the nearest row."""
    if variable.states is not None:
        return Read(variable.name, variable.states)
    numbers = np.asarray(values, dtype=float)
    return Read(variable.name, tuple(numbers.tolist()), tuple(((numbers[1:] + numbers[:-1]) / 2).tolist()))


def reads_from_cases(
    variables: Sequence[Variable], columns: Sequence[np.ndarray], cuts: Mapping[str, Sequence[float]]
) -> tuple[Read, ...]:
    """Axes to suit some cases. A number with many values and no `cuts` gets bands of equally many."""
    reads, smooth = {}, {}
    for variable, column in zip(variables, columns, strict=True):
        known = column[np.isfinite(column)]
        if variable.name in cuts:
            reads[variable.name] = Read(variable.name, None, tuple(cuts[variable.name]))
        elif variable.states is not None:
            reads[variable.name] = finite_read(variable)
        elif 0 < len(values := np.unique(known)) <= _FEW_VALUES:
            reads[variable.name] = finite_read(variable, values)
        else:
            smooth[variable.name] = known
    for name, known in smooth.items():
        room = len(known) / _CASES_A_BAND / math.prod(len(reads[one]) for one in reads if one not in smooth)
        bands = int(np.clip(room ** (1 / len(smooth)), 2, _MOST_BANDS))
        edges = np.quantile(known, np.arange(1, bands) / bands) if len(known) else np.empty(0)
        # Cuts are for people to read, so they keep only the digits that the spread calls for.
        digits = 3 - math.floor(math.log10(np.ptp(edges) or known.std() or 1.0)) if len(known) else 0
        reads[name] = Read(name, None, tuple(np.unique(edges.round(digits) + 0.0).tolist()))
    return tuple(reads[variable.name] for variable in variables)


def rows_of(reads: Sequence[Read], columns: Sequence[np.ndarray], count: int) -> np.ndarray:
    """Each of `count` cases' place in a flat table with these axes."""
    places = [read.rows(column.reshape(-1)) for read, column in zip(reads, columns, strict=True)]
    return cell_numbers(places, [len(read) for read in reads], count)


def check_rows(decision: str, reads: Sequence[Sized]) -> None:
    """Each of the `reads` is as long as its axis."""
    if (rows := math.prod(map(len, reads))) > MOST_CASES:
        raise TooLargeError(
            f"The rule for {decision} depends on {len(reads)} variables, which make "
            f"{float(min(rows, 10**300)):.3g} "
            f"rows, and the limit is {MOST_CASES:,}. Let it read fewer, such as the current state only."
        )
    if len(reads) > _MOST_READS:
        raise TooLargeError(
            f"The rule for {decision} depends on {len(reads)} variables, and the limit is {_MOST_READS}. "
            "Leave out those that never vary."
        )
