"""Long tables, with a row for each case and time, as columns with a row for each case."""

import re
from collections.abc import Collection, Sequence
from typing import Any
from unicodedata import normalize

import numpy as np
import pandas as pd

from causalzoo.formats.columns import MISSING_MARKERS, encode_numbers
from causalzoo.formats.dates import holds_dates
from causalzoo.scm.errors import DataError
from causalzoo.scm.states import fold
from causalzoo.scm.values import is_blank

_SLICED = re.compile(r"(.+)_(0|[1-9][0-9]*)", re.DOTALL)


def split_slice(name: str) -> tuple[str, int] | None:
    """("Severity", 2) for Severity_2."""
    match = _SLICED.fullmatch(name)
    return (match[1], int(match[2])) if match else None


class Panel:
    """`case` and `slice` place each row, and `times` and `numbers` give each slice's time and number.

    `slices` are a model's own numbers, and `known` the times of the slices 0, 1, 2 and so on where they are
    settled already. With neither, the distinct times in order are those slices. With no `ids` all the rows
    are one series.
    """

    def __init__(
        self,
        ids: pd.Series | None,
        times: pd.Series,
        slices: Collection[int] = (),
        known: Sequence[float] | None = None,
    ) -> None:
        alone, ids = ids is None, pd.Series(1, times.index, name="series") if ids is None else ids
        self.rows, self._time = ids.index, times.name
        self.case, labels = pd.factorize(ids)
        if labels.dtype.kind == "O":  # stray spaces or wide digits make no second case
            merged, labels = pd.factorize(
                pd.Index([normalize("NFKC", str(one)).strip() or None for one in labels])
            )
            self.case = np.append(merged, -1)[self.case]
        self.ids = pd.Index(labels, name=str(ids.name))
        moments = _moments(times)
        for column, blank in ((ids, self.case < 0), (times, np.isnan(moments))):
            if blank.any():
                raise DataError(
                    f"{self._row(blank.argmax())} has no {column.name}. Fill it in, or remove the row."
                )
        found = np.unique(moments)
        if known is not None:
            self.times, self.numbers = self._as_known(found, np.array(known, float)), list(range(len(known)))
        elif slices:
            self.numbers = sorted(slices)
            self.times = self._as_numbered(found, times)
        else:
            self.times, self.numbers = found, list(range(len(found)))
        self.slice = np.searchsorted(self.times, moments)
        twice = pd.Index(self.case * len(self.times) + self.slice).duplicated()
        if twice.any():
            row = twice.argmax()
            raise DataError(
                f"{self._row(row)} repeats {times.name} {times.iloc[row]}, so the data are not one series. "
                "Pass id=, the column of the case, or absorbing= for a row a case with a time and a status."
                if alone
                else f"{self._row(row)} repeats {ids.name} {ids.iloc[row]} at {times.name} "
                f"{times.iloc[row]}. Keep one row for each case and time."
            )

    def _as_known(self, found: np.ndarray, known: np.ndarray) -> np.ndarray:
        if np.isin(found, known).all():
            return known
        if len(found) == len(known) and np.allclose(np.diff(found), np.diff(known)):
            return found  # the same schedule from another start
        raise DataError(
            f"The column {self._time!r} has the times {_some(found)}, but the model was built for "
            f"{_some(known)}. Use those times, or call from_edges with these data."
        )

    def _as_numbered(self, found: np.ndarray, times: pd.Series) -> np.ndarray:
        """Times that are slices' numbers mean those slices. Others must be one for each slice."""
        count, labelled = len(self.numbers), _is_labelled(times)
        if not labelled and times.dtype.kind not in "mM" and np.isin(found, self.numbers).all():
            return np.array(self.numbers, float)
        if len(found) == count:
            return found
        if labelled and len(times.cat.categories) == count:
            return np.arange(count, dtype=float)
        remedy = (
            "Round the times to the slices, or load the model with more of them."
            if len(found) > count
            else "That leaves open which slice each time is. Write the slices' numbers in that column."
        )
        raise DataError(
            f"The column {self._time!r} has {len(found):,} different times, but the model has {count} "
            f"slices ({_some(self.numbers)}). {remedy}"
        )

    def _row(self, row: Any) -> str:
        return f"{'Line' if self.rows.name == 'line' else 'Row'} {self.rows[row]}"

    def spread(self, column: np.ndarray) -> np.ndarray:
        """Encoded cells as (slices, cases), with a blank where a case has no row."""
        wide = np.full((len(self.times), len(self.ids)), _blank(column), column.dtype)
        wide[self.slice, self.case] = column
        return wide

    def refuse_unused(self, column: pd.Series, stem: str, numbers: Collection[int]) -> None:
        """An error if the column is filled at a time for which the model has no slice of it."""
        outside = ~np.isin(self.numbers, list(numbers))[self.slice]
        for row in np.flatnonzero(outside & column.notna().to_numpy()):
            if fold(str(column.iloc[row])) not in MISSING_MARKERS:
                raise DataError(
                    f"{self._row(row)} has a value of {column.name!r} in slice "
                    f"{self.numbers[self.slice[row]]}, but the model has {stem} only in the slices "
                    f"{_some(sorted(numbers))}. Renumber the times, or empty those cells."
                )

    def schedule(self, column: np.ndarray) -> list[Any] | None:
        """Each slice's value, if all cases have the same one in it."""
        seen = ~is_blank(column)
        values = np.zeros(len(self.times), column.dtype)
        values[self.slice[seen]] = column[seen]
        whole = len(np.unique(self.slice[seen])) == len(self.times)
        return values.tolist() if whole and (values[self.slice] == column)[seen].all() else None

    def varies(self, column: np.ndarray) -> bool:
        return bool(self._one_each(column)[1].any())

    def constant(self, column: np.ndarray, name: str) -> np.ndarray:
        """The one value that each case has, in whichever of its rows it is written."""
        values, differs = self._one_each(column)
        if differs.any():
            row = differs.argmax()
            raise DataError(
                f"{self._row(row)}: {name} differs between the rows of {self.ids.name} "
                f"{self.ids[self.case[row]]}, but a case has only one. Write the same value in all its "
                "rows, or leave all but one empty."
            )
        return values

    def _one_each(self, column: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        seen = ~is_blank(column)
        values = np.full(len(self.ids), _blank(column), column.dtype)
        values[self.case[seen]] = column[seen]
        return values, seen & (values[self.case] != column)


def _blank(column: np.ndarray) -> float:
    return np.nan if column.dtype.kind == "f" else -1


def _some(numbers: Any) -> str:
    texts = [f"{number:.12g}" for number in numbers]
    return ", ".join(texts if len(texts) < 7 else [*texts[:4], "…", texts[-1]])


def _is_labelled(times: pd.Series) -> bool:
    """Whether only the order of the column's categories says when they are."""
    if not (isinstance(times.dtype, pd.CategoricalDtype) and times.dtype.ordered):
        return False
    labels = times.dtype.categories
    return not (labels.dtype.kind in "iuf" and labels.is_monotonic_increasing)


def _moments(times: pd.Series) -> np.ndarray:
    """Times as numbers that sort as they do."""
    if _is_labelled(times):
        return np.where(times.isna(), np.nan, times.cat.codes)
    try:
        numbers = encode_numbers(times, str(times.name))
    except DataError as error:
        try:  # such as 2024-03, which only a column of times shows to be a date
            return _moments(pd.to_datetime(times, format="ISO8601", utc=True))
        except (ValueError, TypeError):
            raise DataError(f"{error} A time is a number, or a date such as 2024-03-01.") from None
    # Saved fits hold dates as seconds.
    return (numbers * 86_400).round(5) if holds_dates(times) else numbers
