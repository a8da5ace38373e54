"""`X=a` and its relatives, read with the model in hand, since a name or a label may hold any character."""

import json
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from causalzoo.formats.numerals import readings
from causalzoo.queries.by_entry import given_by_entry
from causalzoo.queries.evidence import likelihood
from causalzoo.scm.errors import QueryError
from causalzoo.scm.model import Model, Variable
from causalzoo.scm.numeric import Continuous
from causalzoo.scm.policy import under, without
from causalzoo.scm.states import find_state, match_state
from causalzoo.scm.values import as_number

_SIGN = re.compile(r"!=|<=|>=|=|<|>")


class _Range(NamedTuple):
    """Each end is a number and a nudge: (1, 1) lies just above 1, and (1, -1) just below."""

    low: tuple[float, int] = (-math.inf, 0)
    high: tuple[float, int] = (math.inf, 0)

    def holds(self, number: float) -> bool:
        return self.low <= (number, 0) <= self.high


def split(model: Model, text: str, flag: str) -> tuple[list[Variable], str, str]:
    """The variables that the longest fitting name means, the sign after it, and the rest."""
    signs = list(_SIGN.finditer(text))
    if not signs:
        raise QueryError(f"{flag} takes NAME=VALUE, with no spaces unless it is quoted, not {text!r}.")
    for sign in reversed(signs):
        if found := named(model, text[: sign.start()]):
            return list(found), sign[0], text[sign.end() :]
    name = text[: signs[0].start()].strip()
    raise model.unknown(name)


def named(model: Model, name: str) -> dict[Variable, int | None]:
    """The variable of that name or, where `{t}` stands for the time, that of every slice, with its time."""
    for spelling in (name, name.strip()):
        if spelling in model.mechanisms:
            return {model.mechanisms[spelling]: None}
    if name.strip() in model.vectors:
        return {model.variable(name.strip()): None}
    if "{t}" not in name:
        return {}
    pattern = re.compile(r"(\d+)".join(map(re.escape, name.strip().split("{t}"))))
    matches = ((variable, pattern.fullmatch(own)) for own, variable in model.mechanisms.items())
    return {variable: int(match[1]) for variable, match in matches if match}


def _by_entry(model: Model, texts: Iterable[str]) -> Iterator[str]:
    """`X=[1,2]` for a vector is `X[0]=1` and `X[1]=2`. An entry that is null is left out."""
    for text in texts:
        name, _, value = (part.strip() for part in text.partition("="))
        if name in model.vectors and model.vectors[name].ndim and isinstance(whole := _json(value), list):
            yield from (f"{entry}={own}" for entry, own in given_by_entry(model, {name: whole}).items())
        else:
            yield text


def interventions(model: Model, texts: Iterable[str], flag: str = "--do") -> dict[str, Any]:
    do: dict[str, Any] = {}
    for text in _by_entry(model, texts):
        variables, sign, value = split(model, text, flag)
        if sign == "!=" and all(getattr(own, "gate", None) for own in variables):
            for own in variables:
                do[own.name] = without(*((own.states or ())[at] for at in sorted(_chosen(own, sign, value))))
            continue
        if sign != "=":
            raise QueryError(
                f"{flag} sets a variable to one value, as in {variables[0].name}=a, not {text!r}."
            )
        for variable in variables:
            setting = _setting(model, variable, value, flag)
            if do.setdefault(variable.name, setting) != setting:
                raise QueryError(f"{flag} sets {variable.name} twice, to different values. Keep one.")
    return do


def _setting(model: Model, variable: Variable, value: str, flag: str) -> Any:
    if match_state(variable.states or (), value) is None:
        if inner := re.fullmatch(r"\s*under\((.*)\)\s*", value):
            return under(interventions(model, filter(str.strip, inner[1].split(";")), flag))
        if isinstance(chances := _json(value), dict):
            return chances
    return one_value(variable, value)


def one_value(variable: Variable, text: str) -> Any:
    """A state's label, or a number."""
    if variable.states is None:
        return as_number(variable.name, text.replace("\N{MINUS SIGN}", "-"))
    return variable.states[find_state(variable.name, variable.states, text)]


def evidence(model: Model, texts: Iterable[str], flag: str = "--given") -> dict[str, Any]:
    """What `given=` takes. All the conditions on one variable must hold."""
    conditions: dict[Variable, list[tuple[str, str]]] = {}
    for text in _by_entry(model, texts):
        variables, sign, value = split(model, text, flag)
        for variable in variables:
            conditions.setdefault(variable, []).append((sign, value))
    given = {}
    for variable, parts in conditions.items():
        (sign, value), *others = parts
        weights = _json(value) if match_state(variable.states or (), value) is None else None
        if sign == "=" and isinstance(weights, dict):
            if others:
                raise QueryError(f"{variable.name} has a likelihood and other evidence. Keep one.")
            given[variable.name] = likelihood(weights)
            continue
        found = (_numbers if variable.states is None else _states)(variable, parts)
        if isinstance(found, list | set) and not found:
            said = " and ".join(f"{variable.name}{sign}{value}" for sign, value in parts)
            raise QueryError(f"No value meets {said}. To allow either of two, write {variable.name}=a,b.")
        given[variable.name] = found
    return given


def _states(variable: Variable, parts: Sequence[tuple[str, str]]) -> Any:
    states = variable.states or ()
    allowed = set(range(len(states)))
    for sign, value in parts:
        chosen = _chosen(variable, sign, value)
        allowed &= chosen if sign != "!=" else allowed - chosen
    labels = [states[index] for index in sorted(allowed)]
    return labels[0] if len(labels) == 1 else labels


def _chosen(variable: Variable, sign: str, value: str) -> set[int]:
    states = variable.states or ()
    if sign in ("=", "!="):
        if (index := match_state(states, value)) is not None:
            return {index}
        if isinstance(several := _json(value), list):
            return {find_state(variable.name, states, one) for one in several}
        if found := _between_commas(variable, value):
            return found
    numbers = [readings(str(state)).get(".", math.nan) for state in states]
    if not any(map(math.isnan, numbers)) and (limits := _range(variable.name, sign, value)):
        return {index for index, number in enumerate(numbers) if limits.holds(number)}
    if sign not in ("=", "!="):
        label = f"{sign}{value}" if match_state(states, sign + value) is not None else states[0]
        raise QueryError(
            f"The states of {variable.name} are no numbers, so {sign} cannot compare them. Name those that "
            f"are allowed, as in {variable.name}={label}."
        )
    return {find_state(variable.name, states, part) for part in value.split(",")}


def _between_commas(variable: Variable, value: str) -> set[int] | None:
    """The states that `value` lists, each of which may hold commas of its own."""
    states, pieces = variable.states or (), value.split(",")
    longest = 1 + max(str(state).count(",") for state in states)
    # For each position, the ways to read the pieces before it. Two are enough to know of an ambiguity.
    ways: list[list[frozenset[int]]] = [[frozenset()]]
    for end in range(1, len(pieces) + 1):
        starts = range(max(end - longest, 0), end)
        last = {start: match_state(states, ",".join(pieces[start:end])) for start in starts}
        ways.append(
            list({way | {i} for start, i in last.items() if i is not None for way in ways[start]})[:2]
        )
    if len(ways[-1]) > 1:
        raise QueryError(
            f"{value!r} can list states of {variable.name} in more than one way. Write a JSON list, as in "
            f"{variable.name}={json.dumps([str(states[index]) for index in sorted(ways[-1][0])])}."
        )
    return set(ways[-1][0]) if ways[-1] else None


def _numbers(variable: Variable, parts: Sequence[tuple[str, str]]) -> Any:
    limits, lists = _Range(), []
    for sign, value in parts:
        if sign == "!=":
            raise QueryError(f"{variable.name} is a number, so != cannot be used. Give a range, with < or >.")
        if found := _range(variable.name, sign, value):
            limits = _Range(max(limits.low, found.low), min(limits.high, found.high))
        else:
            lists.append(_listed_numbers(variable, value))
    if lists:
        numbers = {number for number in lists[0].intersection(*lists) if limits.holds(number)}
        return numbers.pop() if len(numbers) == 1 else numbers
    (low, open_low), (high, open_high) = limits
    if limits.low > limits.high:
        return []
    if not (open_low or open_high):
        return low, high
    import pandas as pd

    return pd.Interval(low, high, "neither" if open_low and open_high else "right" if open_low else "left")


def _listed_numbers(variable: Variable, value: str) -> set[float]:
    if "," in value and (isinstance(variable.law, Continuous) or "." in readings(value)):
        raise QueryError(
            f"The comma in {variable.name}={value} has more than one reading. Write a number as 1234.5 and a "
            "range as 1..2. In a list of values, put a space after each comma."
        )
    return {one_value(variable, part) for part in value.split(",")}


def _range(name: str, sign: str, value: str) -> _Range | None:
    if sign[0] in "<>":
        number, strict = as_number(name, value), len(sign) == 1
        return _Range(low=(number, +strict)) if sign[0] == ">" else _Range(high=(number, -strict))
    start, dots, stop = value.partition("..")
    if not dots:
        return None
    if stop.startswith("."):
        raise QueryError(f"{name}={value} has three dots in a row. Write a range as 0.1..0.5.")
    return _Range((as_number(name, start or "-inf"), 0), (as_number(name, stop or "inf"), 0))


def _json(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return None
