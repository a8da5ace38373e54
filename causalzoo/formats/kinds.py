"""Whether a column holds states or numbers, and which states, where no model says so."""

from collections import Counter
from collections.abc import Collection, Mapping
from contextlib import suppress
from numbers import Real
from typing import Any
from unicodedata import normalize

import numpy as np
import pandas as pd
import pyarrow as pa

from causalzoo.formats.columns import (
    EXTENDED_MISSING,
    MISSING_MARKERS,
    codes_of,
    distinct_values,
    encode_numbers,
    plain_numbers,
    without_unit,
)
from causalzoo.formats.dates import holds_dates
from causalzoo.formats.numerals import is_quantity
from causalzoo.scm.errors import DataError
from causalzoo.scm.states import State, fold

MOST_STATES = 1000
_MANY_NUMBERS = 10  # distinct ones, among which a word is a slip and no state


def infer_states(
    columns: Mapping[str, pd.Series], discrete: Collection[str], from_file: bool
) -> dict[str, tuple[State, ...] | None]:
    """Text, categories, truth values and 0/1 are states, as is all in `discrete`. Other numbers, and dates,
    get None.

    In a file all is text, and NA and its like may be blanks: see `_blank_marks`.
    """
    from_file = from_file or any("decimal" in column.attrs for column in columns.values())
    columns = {name: with_categories(column) for name, column in columns.items()}
    labels = {name: _labels(column, name in discrete) for name, column in columns.items()}
    blanks = _blank_marks(columns, labels) if from_file else set()
    found = {}
    for name, own in labels.items():
        if codes_of(columns[name]):
            pass  # value labels are states, whatever they spell
        elif own is not None and name not in discrete and _holds_quantities(name, columns[name], own):
            own = None
        elif own is not None and from_file and all(isinstance(label, str) for label in own):
            own = _from_text(name, columns[name], own, blanks, name in discrete)
        elif own is not None and name not in discrete and _is_numeric_text(name, columns[name], own):
            own = None
        if own is not None and len(own) > MOST_STATES:
            raise DataError(
                f"The column {name!r} has {len(own):,} different labels, such as {own[0]!r}, and a "
                f"variable may have {MOST_STATES:,} states. If they are numbers, convert the column. "
                "Otherwise group them."
            )
        found[name] = None if own is None else tuple(own)
    return found


def in_order(name: str, column: pd.Series, states: tuple[State, ...]) -> tuple[State, ...]:
    """An ordinal variable's states, as its categories or its numbers order them. Words have no order."""
    if len(states) < 3 or getattr(with_categories(column).dtype, "ordered", False):
        return states
    labels = pd.Series(states, dtype=object, name=column.name)
    labels.attrs = column.attrs
    with suppress(DataError):
        numbers = encode_numbers(labels, name)
        if len(np.unique(numbers[~np.isnan(numbers)])) == len(states):
            return tuple(states[place] for place in numbers.argsort())
    raise DataError(
        f"{name} is ordinal, but nothing says in which order its labels come "
        f"({', '.join(map(repr, states[:8]))}). List them from lowest to highest, as in "
        f"states={{{name!r}: [...]}}, or make the column an ordered Categorical."
    )


def with_categories(column: pd.Series) -> pd.Series:
    """Arrow's form of a categorical column as pandas' own."""
    if not (isinstance(column.dtype, pd.ArrowDtype) and pa.types.is_dictionary(column.dtype.pyarrow_dtype)):
        return column
    result = pd.Series(pa.array(column.array).to_pandas().array, column.index, name=column.name)
    result.attrs = column.attrs
    return result


def _holds_quantities(name: str, column: pd.Series, labels: list[Any]) -> bool:
    """Whether a column holds many amounts with a unit. If they cannot all be read, that is an error."""
    texts = [label for label in labels if isinstance(label, str) and not _is_marker(label)]
    if len(texts) < _MANY_NUMBERS or isinstance(column.dtype, pd.CategoricalDtype):
        return False
    some = texts[:: len(texts) // MOST_STATES + 1]
    if without_unit(some) == some and 2 * sum(map(is_quantity, some)) < len(some):
        return False
    encode_numbers(column, name)
    return True


def _is_numeric_text(name: str, column: pd.Series, labels: list[Any]) -> bool:
    """Whether a column holds many numbers as text. As in a file, a word among them is an error."""
    written = [str(label) for label in labels]
    if isinstance(column.dtype, pd.CategoricalDtype) or sum(map(_is_like_number, written)) < _MANY_NUMBERS:
        return False
    encode_numbers(column, name)
    return not any(map(_is_code, written))


def _is_code(label: str) -> bool:
    return len(label) > 1 and label[0] == "0" and label.isdigit()


def _blank_marks(columns: Mapping[str, pd.Series], labels: Mapping[str, list[Any] | None]) -> set[str]:
    """The words, such as NA, with which a file marks its blanks, so that they are no state in any column.

    Such a word stands among numbers, or else beside two real states in several columns of a file that has
    no empty cell.
    """
    among_numbers: set[str] = set()
    among_words: Counter[str] = Counter()
    for own in labels.values():
        marks = {fold(label) for label in own or () if _is_marker(label)}
        written = [label for label in own or () if not _is_marker(label)]
        if written and all(_is_like_number(str(label)) for label in written):
            among_numbers |= marks
        elif len(written) > 1:
            among_words.update(marks)
    repeated = {mark for mark, count in among_words.items() if count > 1}
    if repeated and any(column.isna().any() for column in columns.values()):
        return among_numbers
    return among_numbers | repeated


def _is_like_number(label: str) -> bool:
    return label.lstrip("+-−").replace(".", "").replace(",", "").isdigit()


def _is_marker(label: object) -> bool:
    return isinstance(label, str) and fold(label) in MISSING_MARKERS


def _labels(column: pd.Series, discrete: bool) -> list[Any] | None:
    if isinstance(column.dtype, pd.CategoricalDtype):
        return [_plain(label) for label in column.dtype.categories.tolist()]
    if column.dtype.kind == "b":
        return [False, True]
    if column.dtype.kind in "iuf":
        return _of_numbers(column.to_numpy(float, na_value=np.nan), discrete)
    if not discrete and holds_dates(column):
        return None
    values = distinct_values(column)[1] if discrete else _telling_values(column)
    values = [one for one in values if (one.strip() if isinstance(one, str) else pd.isna(one) is not True)]
    if values and all(isinstance(value, bool | np.bool_) for value in values):
        return [False, True]
    if values and all(isinstance(value, Real) for value in values):
        return _of_numbers(np.array(values, float), discrete)
    texts = {
        normalize("NFC", " ".join(str(value).split())): value
        for value in sorted(map(_plain, values), key=lambda v: -len(str(v)))
    }
    return [text if isinstance(value, str) else value for text, value in sorted(texts.items())]


def _telling_values(column: pd.Series) -> list[Any]:
    """The distinct values or, of many plain numbers with no code among them, a few and the blanks' marks."""
    some = distinct_values(column.iloc[:MOST_STATES])[1][: 5 * _MANY_NUMBERS]
    if sum(_is_like_number(str(one)) for one in some) >= _MANY_NUMBERS:
        numbers = plain_numbers(column)
        if numbers is not None and not column.str.fullmatch(r"0\d+", na=False).any():
            return some + distinct_values(column[np.isnan(numbers)])[1]
    return distinct_values(column)[1]


def _plain(label: Any) -> Any:
    """A label that a saved fit can hold."""
    label = label.item() if isinstance(label, np.generic) else label
    return label if type(label) in (str, int, float, bool) else str(label)


def _of_numbers(numbers: np.ndarray, discrete: bool) -> list[Any] | None:
    if ((numbers == 0) | (numbers == 1) | np.isnan(numbers)).all():
        return [0, 1]
    values = np.unique(numbers[~np.isnan(numbers)]).tolist() if discrete else None
    return values and [int(value) if value.is_integer() else value for value in values]


def _from_text(
    name: str, column: pd.Series, labels: list[str], blanks: set[str], discrete: bool
) -> list[Any] | None:
    written = [label for label in labels if not _is_marker(label)]
    if not written and len(labels) > 1:  # a column of blanks spells them one way
        return labels
    if written and {fold(label) for label in written} <= {"true", "false"}:
        return [False, True]
    try:
        # A few amounts, such as 10 mg and 20 mg, are the names of groups.
        numbers = None if without_unit(written) != written else encode_numbers(column, name)
    except DataError:
        like_numbers = sum(map(_is_like_number, written))
        # Several numbers with decimals are measurements too, however few the rows are.
        measured = like_numbers > max(len(written) / 2, 3) and any(
            "." in own for own in written if _is_like_number(own)
        )
        if not discrete and (like_numbers >= _MANY_NUMBERS or like_numbers == len(written) or measured):
            raise
    else:
        if numbers is not None:
            return written if any(map(_is_code, written)) else _of_numbers(numbers, discrete)
    # Nobody names a state as these programs mark a blank, unless the column holds file extensions.
    blanks = blanks | {"#null!"} | (set() if any(label[0] == "." for label in written) else EXTENDED_MISSING)
    labels = [label for label in labels if fold(label) not in blanks]
    spellings: dict[str, str] = {}
    for label in labels:
        if (other := spellings.setdefault(fold(normalize("NFKC", label)).rstrip("."), label)) != label:
            raise DataError(
                f"The column {name!r} holds both {other!r} and {label!r}. List its states, as in "
                f"states={{{name!r}: [...]}}, if they are two. Otherwise spell them alike."
            )
    return labels
