"""DataFrame columns as the arrays that the engines take.

A cohort's answer costs less than reading its cells one by one would, so each column is first reduced to
its distinct values, by whatever is fastest for its type, and only those are interpreted.
"""

import decimal
import functools
import math
import numbers
import re
import string
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from causalzoo.formats.dates import days, holds_dates
from causalzoo.formats.numerals import LIKELY_POINT, UNKNOWN, decimal_mark, is_quantity, meanings, split_unit
from causalzoo.scm.errors import DataError, choices
from causalzoo.scm.states import State, fold, match_state

BLANK = -1
_NO_STATE = -2
# What R, SAS, SPSS, Stata, SQL and Excel write for a missing value.
EXTENDED_MISSING = frozenset(f".{letter}" for letter in string.ascii_lowercase + "_")
MISSING_MARKERS = EXTENDED_MISSING | {"", "na", "n/a", "#n/a", "<na>", "nan", "null", "#null!", "."}
CODES = "codes"  # in a table's attrs: for each labelled column, the stored code of each label
_WIDEST_LOOKUP = 64
_WORD_BREAK = re.compile(r"(?<![0-9]) | (?![0-9])")


@functools.lru_cache(maxsize=1 << 12, typed=True)
def name_key(name: Hashable) -> str:
    """What is left of a name without its case, spaces and underscores, bar those between two digits."""
    return _WORD_BREAK.sub("", fold(str(name).replace("_", " ")))


def match_columns(columns: Iterable[Hashable], variables: Iterable[str]) -> dict[str, Any]:
    """The column of each variable that has one: by exact name, else by `name_key`."""
    names = list(variables)
    known = set(names)
    exact: set[Hashable] = set()
    loose: dict[str, list[Hashable]] = {}
    for column in list(columns):
        if column in exact:
            raise DataError(f"The data has two columns called {column!r}. Remove or rename one of them.")
        if column in known:
            exact.add(column)
        else:
            loose.setdefault(name_key(column), []).append(column)
    matched: dict[str, Any] = {}
    claimed: dict[str, str] = {}
    for name in names:
        if name in exact:
            matched[name] = name
        elif loose and (candidates := loose.get(key := name_key(name))):
            if len(candidates) > 1:
                raise DataError(
                    f"The columns {' and '.join(map(repr, candidates))} could each be the variable {name}. "
                    f"Call the right one exactly {name!r}."
                )
            if key in claimed:
                raise DataError(
                    f"The column {candidates[0]!r} could be the variable {claimed[key]} or {name}. "
                    "Give it the exact name of one of them."
                )
            claimed[key] = name
            matched[name] = candidates[0]
    return matched


def encode_states(column: pd.Series, name: str, states: Sequence[State]) -> np.ndarray:
    """The index of each cell's state, or -1 for a blank, as int8 (wider past 127 states)."""
    positions, values = distinct_values(column)
    states = tuple(states)
    kinds = tuple(map(type, states))
    mark = column.attrs.get("decimal", LIKELY_POINT)
    try:
        lookup = [_state_code(states, kinds, value, mark) for value in values]
    except TypeError:
        raise DataError(f"The column {name!r} holds lists or the like. Put one state in each cell.") from None
    if _NO_STATE in lookup and (stored := codes_of(column)):
        # The whole column goes by its codes, since a label such as "1" may belong to another code.
        by_code = [_state_code(states, kinds, stored.get(value, value), mark) for value in values]
        lookup = lookup if _NO_STATE in by_code else by_code
    kind = np.min_scalar_type(-max(len(states), 2) - 1)
    in_order = lookup == list(range(len(lookup)))
    codes = positions.astype(kind) if in_order else np.array([*lookup, BLANK], kind).take(positions)
    if _NO_STATE in lookup and (wrong := np.flatnonzero(codes == _NO_STATE)).size:
        value = values[positions[wrong[0]]]
        raise DataError(
            f"{cell_place(column, name, wrong)}: {value!r} is no state of {name}. {choices(value, states)} "
            "Leave a cell empty if its value is not known."
        )
    return codes


def encode_numbers(column: pd.Series, name: str) -> np.ndarray:
    """Each cell as a finite float64, or NaN for a blank. A date counts days since 1970."""
    if column.dtype.kind in "biuf":
        result = column.to_numpy(dtype=np.float64, na_value=np.nan)
        if (wrong := np.flatnonzero(np.isinf(result))).size:
            raise DataError(f"{cell_place(column, name, wrong)}: {_no_number(float(result[wrong[0]]), [])}")
        return result
    if (plain := plain_numbers(column)) is not None:
        return plain
    if holds_dates(column):
        result = days(column, MISSING_MARKERS)
        if (wrong := np.flatnonzero(np.isinf(result))).size:
            raise DataError(
                f"{cell_place(column, name, wrong)}: {column.iloc[wrong[0]]!r} is no date. Correct it, "
                "or leave the cell empty."
            )
        return result
    (positions, values), stored = distinct_values(column), codes_of(column)
    values = without_unit([stored.get(value, value) for value in values] if stored else values)
    mark = column.attrs.get("decimal") or decimal_mark(value for value in values if isinstance(value, str))
    found = [_numbers_in(value, mark) for value in values]
    result = np.array([*(each[0] if len(each) == 1 else np.inf for each in found), np.nan]).take(positions)
    if (wrong := np.flatnonzero(np.isinf(result))).size:
        first = positions[wrong[0]]
        raise DataError(f"{cell_place(column, name, wrong)}: {_no_number(values[first], found[first])}")
    return result


def codes_of(column: pd.Series) -> dict[str, Any]:
    """The stored code of each label, if the column came with value labels."""
    return column.attrs.get(CODES, {}).get(column.name, {})


def without_unit(values: list[Any]) -> list[Any]:
    """The values without the currency sign or the unit that they all carry, as in $3.50 or 61 kg."""
    parts = {
        one: split_unit(one) for one in values if isinstance(one, str) and fold(one) not in MISSING_MARKERS
    }
    units = {unit for _, unit in parts.values()}
    if len(units) != 1 or not units.pop():
        return values
    return [parts[one][0] if isinstance(one, str) and one in parts else one for one in values]


def distinct_values(column: pd.Series) -> tuple[np.ndarray, list[Any]]:
    """Each cell's position in a short list of values. Position -1 is a blank; some values may be unused."""
    dtype = column.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        return column.array.codes, dtype.categories.tolist()
    if isinstance(column.array, pd.arrays.ArrowExtensionArray):
        return _distinct_arrow(pa.array(column.array))
    if dtype.kind in "biuf":
        return _distinct_numbers(column)
    return _distinct_objects(np.asarray(column.array, dtype=object))


def _distinct_arrow(cells: pa.Array | pa.ChunkedArray) -> tuple[np.ndarray, list[Any]]:
    if isinstance(cells, pa.ChunkedArray):
        cells = cells.combine_chunks()
    encoded = cells if pa.types.is_dictionary(cells.type) else cells.dictionary_encode(null_encoding="encode")
    indices = (
        encoded.indices if pa.types.is_signed_integer(encoded.indices.type) else encoded.indices.cast("int64")
    )
    return (
        indices.fill_null(-1) if indices.null_count else indices
    ).to_numpy(), encoded.dictionary.to_pylist()


def _distinct_numbers(column: pd.Series) -> tuple[np.ndarray, list[Any]]:
    if isinstance(column.dtype, np.dtype) and len(column):
        cells = column.to_numpy()
        if cells.dtype.kind == "b":
            return cells.view(np.uint8), [False, True]
        # Small whole numbers are their own positions, which spares the hashing.
        low, high = np.fmin.reduce(cells).item(), np.fmax.reduce(cells).item()
        if -_WIDEST_LOOKUP < low <= high < _WIDEST_LOOKUP:
            low = math.floor(low)
            shifted = cells if cells.dtype.kind != "f" else np.fmax(cells, low - 1)
            whole = shifted.astype(np.intp)
            if shifted is cells or (whole == shifted).all():
                whole -= low
                return whole, list(range(low, int(high) + 1))
    positions, values = column.array.factorize()
    # A float32 0.1 means the state 0.1, which its float64 value would miss.
    found = np.asarray(values)
    return positions, (found.astype(str).astype(float) if found.dtype == np.float32 else found).tolist()


def _distinct_objects(cells: np.ndarray) -> tuple[np.ndarray, list[Any]]:
    # Cells mostly share a few objects, and hashing their addresses is seven times faster than hashing them.
    positions, addresses = pd.factorize(np.frombuffer(cells.tobytes(), dtype=np.intp), size_hint=64)
    if len(addresses) > _WIDEST_LOOKUP:
        try:
            positions, values = pd.factorize(cells)
            return positions, values.tolist()
        except TypeError:
            return np.arange(len(cells)), cells.tolist()
    examples = np.empty(len(addresses), dtype=np.intp)
    examples[positions] = np.arange(len(cells))
    return positions, cells[examples].tolist()


@functools.lru_cache(maxsize=1 << 14, typed=True)
def _state_code(states: tuple[State, ...], kinds: tuple[type, ...], value: object, mark: str) -> int:
    """`kinds` only keys the cache, which would otherwise take the states (0, 1) for (False, True)."""
    if _is_missing(value):
        return BLANK
    index = match_state(states, value)
    if isinstance(value, str) and (index is None or fold(states[index]) != fold(value)):
        if fold(value) in MISSING_MARKERS:
            return BLANK
        if found := meanings(value, mark):
            matches = {match_state(states, number) for number in found} - {None}
            index = matches.pop() if len(matches) == 1 else None
    return _NO_STATE if index is None else index


def _is_missing(value: object) -> bool:
    return not isinstance(value, str) and pd.isna(value) is True


def plain_numbers(column: pd.Series) -> np.ndarray | None:
    """A column of text in which every cell is blank or an ungrouped finite number, else None."""
    if (mark := column.attrs.get("decimal")) == UNKNOWN or codes_of(column):
        return None
    try:
        cells = pa.array(column.array, from_pandas=True)
        if not (pa.types.is_string(cells.type) or pa.types.is_large_string(cells.type)):
            return None
        cells = pc.if_else(pc.is_in(cells, pa.array(["", "NA", "."], cells.type)), None, cells)
        if mark == ",":
            if pc.any(pc.match_substring(cells, ".")).as_py():
                return None
            cells = pc.replace_substring(cells, ",", ".")
        pc.cast(cells[:100], pa.float64())  # Arrow would try every cell of a column of words before it fails
        result = pc.cast(cells, pa.float64())
    except (pa.ArrowException, OverflowError):
        return None
    return None if pc.any(pc.is_inf(result)).as_py() else result.to_numpy(zero_copy_only=False)


def _numbers_in(value: object, mark: str) -> list[float]:
    if isinstance(value, str):
        return meanings(value, mark) or ([math.nan] if fold(value) in MISSING_MARKERS else [])
    if _is_missing(value):
        return [math.nan]
    return [float(value)] if isinstance(value, numbers.Real | decimal.Decimal | np.bool_) else []


def _no_number(value: object, found: list[float]) -> str:
    if len(found) == 2:
        return (
            f"{value!r} could be {found[0]:g} or {found[1]:g}, and the other cells do not settle it. "
            "Save the numbers without thousands separators, as a comma-separated file with decimal points."
        )
    if isinstance(value, str) and is_quantity(value):
        return (
            f"{value!r} is not a plain number. A unit is dropped only if every cell has the same one, and a "
            "percentage or a limit is not guessed at. Write plain numbers or, if these are labels, make the "
            "column discrete."
        )
    return f"{value!r} is not a finite number. Correct it, or leave the cell empty if it is not known."


def cell_place(column: pd.Series, name: str, wrong: np.ndarray) -> str:
    others = f" (the first of {wrong.size:,} such cells)" if wrong.size > 1 else ""
    unit = "Line" if column.index.name == "line" else "Row"
    return (
        f"{unit} {column.index[wrong[0]]}, column {(name if column.name is None else column.name)!r}{others}"
    )
