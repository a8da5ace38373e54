"""Survival tables, with a row for each case that gives its time and status, read as if they were long."""

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd

from causalzoo.formats.columns import encode_numbers
from causalzoo.formats.dates import holds_dates
from causalzoo.formats.long import Panel
from causalzoo.scm.errors import DataError

MOST_INTERVALS = 200

Statuses = Sequence[tuple[np.ndarray, Sequence[int]]]  # each encoded column, and the codes of its events


class FollowUp(Panel):
    """The slices are even intervals, which end at `times`. A row's `slice` is its last, or -1 if it has none.

    A case that is censored inside an interval is at risk in it if it was followed for half of it.
    """

    def __init__(self, times: pd.Series, statuses: Statuses, known: Sequence[float] | None = None) -> None:
        self.rows, self.case = times.index, np.arange(len(times))
        self.ids = self.rows
        spans = _spans(times)
        if (wrong := ~(spans >= 0)).any():
            raise DataError(
                f"{self._row(wrong.argmax())} has no {times.name}, or one below zero. It is how long the "
                "case was followed: fill it in, or remove the row."
            )
        self.times = _intervals(spans) if known is None else np.array(known, float)
        self.numbers, width = list(range(len(self.times))), np.diff(self.times, prepend=0)[-1]
        happened = np.any([np.zeros(len(spans), bool), *(np.isin(*own) for own in statuses)], 0)
        ended = np.searchsorted(self.times, spans * (1 - 1e-12))
        if (late := ended == len(self.times)).any():
            raise DataError(
                f"{self._row(late.argmax())} has the {times.name} {spans[late][0]:g}, but the model ends at "
                f"{self.times[-1]:g}. Call from_edges with these data."
            )
        self.slice = np.where(happened, ended, np.searchsorted(self.times - width / 2, spans, "right") - 1)

    def history(self, column: np.ndarray, rest: int) -> np.ndarray:
        """A status as (slices, cases): the state `rest` before a case's last slice, and a blank after it."""
        slices = np.arange(len(self.times))[:, None]
        return np.where(slices == self.slice, column, np.where(slices < self.slice, rest, -1)).astype(
            column.dtype
        )


def _spans(times: pd.Series) -> np.ndarray:
    if times.dtype.kind != "m" and holds_dates(times):
        raise DataError(f"{times.name} holds dates. With one row a case, give how long each was followed.")
    try:
        return encode_numbers(times, str(times.name))
    except DataError as error:
        raise DataError(f"{error} With one row a case, the time is how long it was followed.") from None


def _intervals(spans: np.ndarray) -> np.ndarray:
    """The times' own step if they have one that is not too fine, and else a round one."""
    longest = spans.max()
    if not longest:
        return np.zeros(1)
    thousandths = (1000 * spans).round()
    if longest < 1e12 and np.allclose(1000 * spans, thousandths, 1e-12, 1e-9):
        step = np.gcd.reduce(thousandths.astype(np.int64))
        if step and thousandths.max() <= MOST_INTERVALS * step:
            return np.arange(step if spans.min() else 0, thousandths.max() + 1, step) / 1000
    unit = 10.0 ** math.floor(math.log10(longest / MOST_INTERVALS))
    width = next(own * unit for own in (1, 2, 5, 10) if longest <= MOST_INTERVALS * own * unit)
    return np.array([float(f"{k * width:.12g}") for k in range(1, math.ceil(longest / width - 1e-9) + 1)])
