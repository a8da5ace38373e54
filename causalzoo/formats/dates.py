"""Dates and times as numbers: days since the start of 1970."""

import datetime
import re

import numpy as np
import pandas as pd

from causalzoo.scm.errors import DataError

_ISO = re.compile(r"\d{4}[-/]\d\d?[-/]\d\d?([T ]\d\d?:.*)?")
_LOCAL = re.compile(r"\d\d?([-/.])\d\d?\1\d{4}( \d\d?:.*)?")
_TRIED = 20  # cells


def holds_dates(column: pd.Series) -> bool:
    """By its type, or by most of its first filled cells."""
    if column.dtype.kind in "Mm":
        return True
    if column.dtype.kind in "biuf" or isinstance(column.dtype, pd.CategoricalDtype):
        return False
    cells = column.iloc[:1000].dropna()
    cells = (cells if len(cells) else column.dropna()).tolist()[:_TRIED]
    return 2 * sum(map(_is_date, cells)) > len(cells)


def _is_date(cell: object) -> bool:
    if isinstance(cell, str):
        return bool(_ISO.fullmatch(cell.strip()) or _LOCAL.fullmatch(cell.strip()))
    return isinstance(cell, datetime.date)


def days(column: pd.Series, blanks: frozenset[str]) -> np.ndarray:
    """NaN for a blank, and infinity for a cell that is no date. A duration counts its own days."""
    if column.dtype.kind == "m":
        return (column / pd.Timedelta(days=1)).to_numpy(float, na_value=np.nan)
    if column.dtype.kind == "M":
        return _since_1970(column)
    positions, values = pd.factorize(column)
    texts = pd.Series([str(value).strip() for value in values])
    found = _since_1970(texts, texts.str.fullmatch(_LOCAL.pattern).any() and _day_first(texts, column.name))
    found = np.where(texts.str.casefold().isin(blanks), np.nan, np.nan_to_num(found, nan=np.inf))
    return np.append(found, np.nan)[positions]


def _since_1970(cells: pd.Series, day_first: bool = False) -> np.ndarray:
    times = pd.to_datetime(cells, format="mixed", dayfirst=day_first, errors="coerce", utc=True)
    return ((times - pd.Timestamp(0, tz="UTC")) / pd.Timedelta(days=1)).to_numpy(float, na_value=np.nan)


def _day_first(texts: pd.Series, name: object) -> bool:
    first, second = texts.str.extract(r"^(\d\d?)[-/.](\d\d?)[-/.]").astype(float).max()
    if (first > 12) == (second > 12):
        raise DataError(
            f"The column {name!r} holds dates such as {texts[0]!r}, and its cells do not settle whether "
            "the day or the month comes first. Write them as year-month-day, as in 2024-01-31."
        )
    return bool(first > 12)
