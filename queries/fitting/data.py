"""From a table as people keep it (a path or a DataFrame; wide or long; with counts) to cases."""

import os
from collections.abc import Collection, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from causalzoo.formats.columns import encode_numbers, encode_states, match_columns
from causalzoo.formats.follow_up import FollowUp, Statuses
from causalzoo.formats.long import Panel, split_slice
from causalzoo.formats.tables import read_table
from causalzoo.inference.fit_record import Fit
from causalzoo.inference.learning.cases import Cases
from causalzoo.queries.by_entry import table_by_entry
from causalzoo.queries.fitting.absorption import absorb, slice_codes
from causalzoo.queries.fitting.programs import Program
from causalzoo.queries.fitting.sampling_design import (
    read_clusters,
    read_weights,
    refuse_unlike_counts,
    with_design,
)
from causalzoo.scm.errors import DataError, QueryError, UnknownNameError, choices
from causalzoo.scm.model import Model, Variable
from causalzoo.scm.seen import as_seen
from causalzoo.scm.values import is_blank


class Prepared(NamedTuple):
    """`rows` counts the table's own rows, `ignored` its unused columns, `ended` cells left out after an
    absorbing state. `moot` counts the blanks that follow one, and so are not missing.
    """

    cases: Cases
    rows: int
    ignored: list[str]
    ended: int = 0
    moot: int = 0


def prepare(
    model: Model,
    data: Any,
    weights: Any = None,
    *,
    id: str | None = None,
    time: str | None = None,
    absorbing: Mapping[str, Any] | None = None,
    cluster: str | None = None,
    weighting: str | None = "counts",
) -> Prepared:
    """The columns of `data` that are variables of `model`, encoded, with a row and a weight for each case.

    With `id` and `time` the table is long: its column X fills the variables X_0, X_1 and so on. With no
    `weighting`, weights are counts only if they look like counts.
    """
    plan, data = getattr(model, "blueprint", {}), model.table(data) if isinstance(model, Program) else data
    stems = sliced_variables(model)
    options = [weights, cluster, id or plan.get("id"), time or plan.get("time")]
    named = [own for own in options if isinstance(own, str)]
    frame = as_frame(data, [*model.mechanisms, *stems, *named])
    frame = table_by_entry(model, frame)
    keys = [own for own in (plan.get("id"), plan.get("time")) if own is not None]
    if id is None and time is None and keys and len(match_columns(frame.columns, keys)) == len(keys):
        id, time = plan["id"], plan["time"]
    panel, ends = None, {**plan.get("absorbing", {}), **checked_mapping("absorbing", absorbing)}
    codes = slice_codes(stems, ends)
    if id is not None or time is not None:
        frame = without_spacers(frame) if weights is None or isinstance(weights, str) else frame
        long, statuses = _long_columns(model, frame), None
        if plan.get("survival"):
            events = [(frame[column], stems[stem][0]) for stem, column in long.items() if stem in ends]
            statuses = [(encoded(column, own), codes[own.name]) for column, own in events]
        elif id is None and ends and not plan.get("series"):
            raise QueryError(
                "Long data needs both id= and time=. A table with a row for each case, its time and its "
                "status is for a model that from_edges built from such a table."
            )
        slices = {number for stem in long for number in stems[stem]}
        panel = panel_of(frame, id, time, slices, plan.get("times"), statuses)
    sizes = column_of(frame, "weights=", weights) if isinstance(weights, str) else weights
    cases, used = _cases(model, frame, read_weights(frame, sizes), panel)
    if weighting is None and weights is not None:
        own = [sizes.name] if isinstance(weights, str) else []
        refuse_unlike_counts(cases, pd.DataFrame(cases.columns) if panel else frame.drop(columns=own))
    clusters = None if cluster is None else read_clusters(column_of(frame, "cluster=", cluster), panel)
    cases = with_design(cases, clusters, weighting)
    used.update(match_columns(frame.columns, named).values())
    ignored = [str(column) for column in frame.columns if column not in used]
    return Prepared(cases, len(frame), ignored, *absorb(model, cases, stems, ends))


def cases_for(fit: Fit, data: Any, weights: Any, **reading: Any) -> Cases:
    """`data` as that fit read them, without the rows of weight zero."""
    reading.setdefault("weighting", "survey" if fit.report.survey else "counts")
    return prepare(fit.source, data, weights, **reading).cases.counted()


def _cases(
    model: Model, frame: pd.DataFrame, sizes: np.ndarray, panel: Panel | None
) -> tuple[Cases, set[Any]]:
    """The cases, and the columns that they came from."""
    stems, matched = sliced_variables(model), match_columns(frame.columns, model.mechanisms)
    long = _long_columns(model, frame)
    columns = {name: encoded(frame[column], model.mechanisms[name]) for name, column in matched.items()}
    index, used = frame.index, set(matched.values())
    if isinstance(panel, FollowUp):
        for plan in getattr(model, "blueprint", {})["variables"]:
            if "gate" in plan and not plan["slice"] and (stem := plan["name"].removesuffix("_0")) in long:
                history = panel.history(encoded(frame[long[stem]], stems[stem][0]), plan["gate"]["rest"])
                columns.update({own.name: history[number] for number, own in stems[stem].items()})
                used.add(long[stem])
    elif panel is not None:
        columns = {name: panel.constant(column, name) for name, column in columns.items()}
        for stem, column in long.items():
            panel.refuse_unused(frame[column], stem, stems[stem])
            for name, cells in _spread(panel, frame[column], stems[stem]).items():
                columns[name] = _merged(panel, name, column, columns.get(name, cells), cells)
        sizes, index, used = panel.constant(sizes, "the count"), panel.ids, used | {*long.values()}
    elif unfilled := [stem for stem in long if not any(own.name in matched for own in stems[stem].values())]:
        raise DataError(
            f"The data has the column {long[unfilled[0]]!r}, where {model.name} has a variable for each "
            f"time, such as {next(iter(stems[unfilled[0]].values())).name}. If it has a row for each case "
            "and time, pass id= and time=."
        )
    if not columns:
        raise DataError(
            f"None of the data's columns ({', '.join(map(repr, frame.columns[:8]))}) is a variable of "
            f"{model.name}. {choices(next(iter(frame.columns), ''), model.mechanisms)}"
        )
    return Cases(as_seen(model, columns), sizes, index), used


def _long_columns(model: Model, frame: pd.DataFrame) -> dict[str, Any]:
    """The column X of each of the model's X_0, X_1 and so on that has one."""
    own = set(match_columns(frame.columns, model.mechanisms).values())
    found = match_columns(frame.columns, sliced_variables(model))
    return {stem: column for stem, column in found.items() if column not in own}


def _merged(panel: Panel, name: str, column: Any, own: np.ndarray, spread: np.ndarray) -> np.ndarray:
    """A slice may have a column of its own beside the long one."""
    if own is spread:
        return own
    if (differs := ~is_blank(own) & ~is_blank(spread) & (own != spread)).any():
        raise DataError(
            f"The columns {name!r} and {column!r} give {panel.ids.name} {panel.ids[differs.argmax()]} "
            f"different values of {name}. Correct one, or rename the column that is something else."
        )
    return np.where(is_blank(own), spread, own)


def checked_mapping(option: str, value: Any) -> Mapping[str, Any]:
    if value is not None and not isinstance(value, Mapping):
        raise QueryError(f"{option}= maps variables' names to values, as in {{'Name': ...}}, not {value!r}.")
    return value or {}


def as_frame(data: Any, expected: Iterable[str]) -> pd.DataFrame:
    frame = read_table(data, expected) if isinstance(data, str | os.PathLike) else data
    if not isinstance(frame, pd.DataFrame):
        raise DataError(f"The data must be a DataFrame or the path of a table, not a {type(data).__name__}.")
    if not len(frame):
        raise DataError("The data has no rows. Pass at least one case.")
    return frame


def without_spacers(frame: pd.DataFrame) -> pd.DataFrame:
    """In a long table a row of empty cells has no id, and so is no case."""
    if not frame.iloc[:, :1].isna().any(axis=None):
        return frame
    filled = frame.notna().any(axis=1)
    return frame[filled] if filled.any() else frame


def column_of(frame: pd.DataFrame, option: str, name: Any) -> pd.Series:
    found = match_columns(frame.columns, [name]) if isinstance(name, str) else {}
    if not found:
        raise UnknownNameError(
            f"The data has no column {name!r} for {option}. {choices(name, frame.columns)}"
        )
    return frame[found[name]]


def is_survival_table(frame: pd.DataFrame, id: Any, time: Any, ends: Collection[str]) -> bool:
    """Whether each case has one row, which says when it ended and how."""
    if id is None or time is None or not ends:
        return time is not None and bool(ends)
    return column_of(frame, "id=", id).is_unique and column_of(frame, "time=", time).nunique() > 1


def panel_of(
    frame: pd.DataFrame,
    id: Any,
    time: Any,
    slices: Collection[int] = (),
    known: Any = None,
    statuses: Statuses | None = None,
) -> Panel:
    """With `statuses` it is a survival table."""
    if time is None:
        raise QueryError("Long data needs both id= and time=, the columns of the case and of the time.")
    ids, times = None if id is None else column_of(frame, "id=", id), column_of(frame, "time=", time)
    if statuses is None:
        return Panel(ids, times, slices, known)
    if ids is not None and not ids.is_unique:
        raise DataError(f"The model was built from one row a case, but {id} repeats. Call from_edges again.")
    return FollowUp(times, statuses, known)


def encoded(column: pd.Series, variable: Variable) -> np.ndarray:
    if variable.states is None:
        return encode_numbers(column, variable.name)
    return encode_states(column, variable.name, variable.states)


def sliced_variables(model: Model) -> dict[str, dict[int, Variable]]:
    """The variables X_0, X_1 and so on, by X and by slice."""
    stems: dict[str, dict[int, Variable]] = {}
    # Long data say which variables are slices. Another column may have such a name too, as wt82_71 does.
    plan = getattr(model, "blueprint", {})
    whole = {own["name"] for own in plan["variables"] if "slice" not in own} if "final" in plan else ()
    for name, variable in model.mechanisms.items():
        if name not in whole and (parts := split_slice(name)) and parts[0] not in model.mechanisms:
            stems.setdefault(parts[0], {})[parts[1]] = variable
    return stems


def _spread(panel: Panel, column: pd.Series, variables: Mapping[int, Variable]) -> dict[str, np.ndarray]:
    by_states: dict[Any, np.ndarray] = {}
    found, places = {}, {number: place for place, number in enumerate(panel.numbers)}
    for number, variable in variables.items():
        if variable.states not in by_states:
            alike = [
                places.get(other, -1) for other, own in variables.items() if own.states == variable.states
            ]
            own = column if len(alike) == len(variables) else column.where(np.isin(panel.slice, alike))
            by_states[variable.states] = panel.spread(encoded(own, variable))
        if number in places:
            found[variable.name] = by_states[variable.states][places[number]]
    return found
