"""From a user's `given` to evidence: states, sets of states, numbers, ranges and cohorts."""

import math
import os
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from causalzoo.inference.soft_evidence import place_of_test
from causalzoo.inference.worlds import Allowed, Place, World
from causalzoo.queries.by_entry import given_by_entry, table_by_entry
from causalzoo.scm.errors import DataError, QueryError, choices
from causalzoo.scm.model import Model, Variable
from causalzoo.scm.numeric import Continuous
from causalzoo.scm.values import as_number, encode

Given = Any  # a mapping, a row (a Series), or a cohort (a DataFrame or the path of a table)

_SEVERAL = (list, tuple, set, frozenset, range)


@dataclass(frozen=True)
class Likelihood:
    weights: Mapping[Any, float]


def likelihood(weights: Mapping[Any, float]) -> Likelihood:
    """In `given`: soft evidence, such as a test's result, by how likely it is under each state.

    Only the ratios of the weights count. A state that is left out has the weight 0.
    """
    if _is_pandas(weights, "Series"):
        weights = dict(weights)
    if not isinstance(weights, Mapping):
        raise QueryError(
            f"likelihood takes weights by state, as in {{'Yes': 0.9, 'No': 0.2}}, not {weights!r}."
        )
    numbers = {state: as_number(f"The weight of {state!r}", weight) for state, weight in weights.items()}
    if not (all(0 <= weight < math.inf for weight in numbers.values()) and any(numbers.values())):
        raise QueryError(f"Weights must be finite, none below 0 and not all 0, but they are {dict(weights)}.")
    return Likelihood(numbers)


@dataclass(slots=True)
class Evidence:
    """`values` holds an index for each `seen` place or, if there is a cohort's `index`, a column.

    Soft evidence is seen in a world of its own, where the variable reports whether a test of its natural
    value came out as it did. `soft` has, for each such place, the world that it is about and the weights.
    """

    seen: list[Place] = field(default_factory=list)
    values: list[Any] = field(default_factory=list)
    allowed: list[tuple[Place, Allowed]] = field(default_factory=list)
    index: Any = None
    ignored: list[Any] = field(default_factory=list)
    soft: dict[Place, tuple[World, Likelihood]] = field(default_factory=dict)

    @property
    def places(self) -> list[Place]:
        """What the evidence is about."""
        seen = [(self.soft[place][0], place[1]) if place in self.soft else place for place in self.seen]
        return seen + [place for place, _ in self.allowed]

    def refuse_soft(self) -> None:
        for _, name in self.soft:
            raise QueryError(f"This call takes no likelihood. Give a state of {name}, or a list of states.")

    def add(self, model: Model, world: World, given: Given) -> None:
        if given is None:
            return
        if type(given) is not dict:
            if is_cohort(given):
                self._add_cohort(model, world, given)
                return
            given = _as_mapping(given)
        if not given.keys() <= model.mechanisms.keys() and model.vectors:
            given = given_by_entry(model, given)
        for name, value in given.items():
            variable = model.mechanisms.get(name) or model.variable(name)
            code = variable.codes.get(value) if type(value) in (str, int) else None
            if code is None and isinstance(value, Likelihood):
                self._add_soft(model, world, variable, value)
                continue
            found = _observation(variable, value) if code is None else code
            if isinstance(found, Allowed):
                self.allowed.append(((world, variable.name), found))
            else:
                self.seen.append((world, variable.name))
                self.values.append(found if self.index is None else np.full(len(self.index), found))

    def _add_soft(self, model: Model, world: World, variable: Variable, soft: Likelihood) -> None:
        name = variable.name
        if variable.states is None:
            raise QueryError(f"{name} is a number, and a likelihood is for states. Declare a reading of it.")
        if name in world.settings:
            raise QueryError(f"The intervention decides {name}, so it takes no likelihood. Leave one out.")
        weights = np.zeros(len(variable.states))
        weights[[int(encode(variable, state)) for state in soft.weights]] = list(soft.weights.values())
        if len(weights) > 1:
            place = place_of_test(model, world, name, weights, len(self.soft))
            self.soft[place] = world, soft
            self.seen.append(place)
            self.values.append(0 if self.index is None else np.zeros(len(self.index), int))

    def _add_cohort(self, model: Model, world: World, cohort: Any) -> None:
        from causalzoo.formats.columns import encode_numbers, encode_states, match_columns
        from causalzoo.formats.tables import read_table

        if self.index is not None:
            raise QueryError("A question takes one cohort. Join the tables into one.")
        frame = read_table(cohort, model.mechanisms) if isinstance(cohort, str | os.PathLike) else cohort
        frame = table_by_entry(model, frame)
        columns = match_columns(frame.columns, model.mechanisms)
        if len(frame.columns) and not columns:
            raise DataError(
                f"None of the cohort's columns ({', '.join(map(repr, frame.columns[:8]))}) is a variable of "
                f"{model.name}. {choices(frame.columns[0], model.mechanisms)}"
            )
        self.index, used = frame.index, set(columns.values())
        self.ignored = [column for column in frame.columns if column not in used]
        self.values = [np.full(len(frame), code) for code in self.values]
        for name, column in columns.items():
            states, cells = model.mechanisms[name].states, frame[column]
            self.seen.append((world, name))
            self.values.append(
                encode_numbers(cells, name) if states is None else encode_states(cells, name, states)
            )


def is_cohort(given: Given) -> bool:
    return isinstance(given, str | os.PathLike) or _is_pandas(given, "DataFrame")


def _is_pandas(value: Any, kind: str) -> bool:
    # Nobody holds a pandas object before pandas is imported, and importing it takes a while.
    return "pandas" in sys.modules and isinstance(value, getattr(sys.modules["pandas"], kind))


def _as_mapping(given: Given) -> Mapping[str, Any]:
    if _is_pandas(given, "Series"):
        cells = zip(given.index.tolist(), given.tolist(), given.array.isna(), strict=True)
        return {name: value for name, value, blank in cells if not blank}
    if not isinstance(given, Mapping):
        raise QueryError(f"given must map names to values, or be a DataFrame, not {given!r}.")
    return given


def _observation(variable: Variable, value: Any) -> int | Allowed:
    if getattr(value, "ndim", 0):
        value = value.tolist()
    if variable.states is None:
        return _numbers(variable, value)
    if not isinstance(value, _SEVERAL) or (isinstance(value, tuple) and value in variable.states):
        return int(encode(variable, value))
    codes = sorted({int(encode(variable, state)) for state in value})
    if not codes:
        raise QueryError(f"No state of {variable.name} is allowed by an empty list. Name at least one.")
    return Allowed(tuple((code, code) for code in codes)) if codes[1:] else codes[0]


def _numbers(variable: Variable, value: Any) -> Allowed:
    """A pair is a range, in which None is no limit. A list or set holds the allowed values."""
    name, smooth = variable.name, isinstance(variable.law, Continuous)
    if _is_pandas(value, "Interval"):
        return _range(name, value.left, value.right, value.open_left, value.open_right)
    if isinstance(value, slice):
        return _range(name, value.start, value.stop)
    if not isinstance(value, _SEVERAL):
        value = [value]
    unlimited = any(end is None or (hasattr(end, "__float__") and abs(end) == math.inf) for end in value)
    if len(value) == 2 and (isinstance(value, tuple) or (isinstance(value, list) and (smooth or unlimited))):
        return _range(name, *value)
    if not value or (smooth and len(value) > 1):
        raise QueryError(f"Evidence on {name} is a number or a range (low, high), not {value!r}.")
    return Allowed(tuple((number, number) for number in sorted({encode(variable, one) for one in value})))


def _range(name: str, start: Any, stop: Any, open_start: bool = False, open_stop: bool = False) -> Allowed:
    low = -math.inf if start is None else as_number(name, start)
    high = math.inf if stop is None else as_number(name, stop)
    if low > high:
        raise QueryError(f"The range for {name} runs from {low:g} down to {high:g}. Put the lower end first.")
    ends = (
        low if open_start and math.isfinite(low) else None,
        high if open_stop and math.isfinite(high) else None,
    )
    # An open end moves inwards by just more than the rounding that `Allowed` forgives.
    if open_start and math.isfinite(low):
        low += 2e-12 + 2e-9 * abs(low)
    if open_stop and math.isfinite(high):
        high -= 2e-12 + 2e-9 * abs(high)
    return Allowed(((low, high),), ends)
