"""A diagram's absorbing events: their states, their order within a slice, and the gates that they make."""

import graphlib
import itertools
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from causalzoo.formats.columns import name_key
from causalzoo.formats.long import split_slice
from causalzoo.inference.regression.histories import rest_state
from causalzoo.queries.fitting.absorption import codes_of
from causalzoo.queries.fitting.diagrams import Diagram, split_lag
from causalzoo.queries.fitting.formulas import Factor
from causalzoo.scm.errors import DataError, ModelError, UnknownNameError, choices
from causalzoo.scm.tabulation import causal_order

Events = dict[str, list[int]]  # the codes of each column's absorbing states


def with_baseline_hazards(
    parents: dict[str, list[str]], time: str, ends: Collection[str], formulas: Collection[str], survival: bool
) -> str:
    """Make the time a parent of each event that has no formula. Returns its name in the diagram."""
    clock = time if time in parents else next((k for k in parents if name_key(k) == name_key(time)), time)
    causes = parents.get(clock, [])
    if causes and not survival:
        raise ModelError(f"{clock} is the time, which nothing causes. Remove the edge from {causes[0]}.")
    for key in ends:
        if key not in parents and not causes:
            raise UnknownNameError(
                f"absorbing= names {key!r}, which is in no edge. {choices(key, parents)} An event needs an "
                f"edge from each of its causes, or from {clock} if it has none."
            )
        # In a survival table, what causes the time causes the events.
        every = [*parents.get(key, ()), *(own for own in causes if own not in ends)]
        parents[key] = list(dict.fromkeys(every + [clock] * (key not in formulas)))
        parents.update({clock: []} if clock in parents or key not in formulas else {})
    return clock


def events_of(diagram: Diagram, ends: Mapping[str, Any], survival: bool) -> Events:
    found = {}
    for key, named in ends.items():
        if (states := diagram.states[key]) is None:
            raise ModelError(f"absorbing= needs a discrete variable, and {key} was declared a number.")
        found[key] = codes_of(key, states, named)
        if found[key][1:]:  # events that compete have no order, whatever their column's type says
            diagram.ordinal.discard(key)
        living = [state for code, state in enumerate(states) if code not in found[key]]
        if survival and living[1:]:
            raise DataError(
                f"{key} has the states {living[0]!r} and {living[1]!r} beside its events, but only one can "
                "mean censored. List the others in absorbing=, as competing events."
            )
        if not living:  # nobody was censored
            rest = 0 if 0 not in states and not isinstance(states[0], str) else f"no {key}"
            diagram.states[key] = (*states, rest)
    return found


def labels(states: Sequence[Any], codes: Sequence[int]) -> Any:
    return [states[code] for code in codes] if codes[1:] else states[codes[0]]


def rivals(diagram: Diagram, events: Events) -> dict[str, list[str]]:
    """For each event, in order, those that come before it in a slice and rule it out there.

    The edges settle the order. So does a column that is blank where another shows its event, and otherwise
    the order is that of `events`. Events that a row shows together do not rule each other out: the later
    one reads the earlier.
    """
    shown = {key: np.isin(diagram.columns[key], codes) for key, codes in events.items()}
    blanks = {key: diagram.columns[key] < 0 for key in events}
    before = {key: [p for p in own if not split_lag(p)[1]] for key, own in diagram.parents.items()}
    causal_order(before)
    found: dict[str, list[str]] = {key: [] for key in events}
    pairs = list(itertools.combinations(events, 2))
    gaps = {(a, b): int((shown[a] & blanks[b]).sum() - (shown[b] & blanks[a]).sum()) for a, b in pairs}
    for pair in sorted(pairs, key=lambda pair: not gaps[pair]):
        first, second = pair if gaps[pair] >= 0 else pair[::-1]
        try:
            graphlib.TopologicalSorter({**before, second: [*before[second], first]}).prepare()
        except graphlib.CycleError:
            first, second = second, first
        before[second].append(first)
        if not (shown[first] & shown[second]).any():
            found[second].append(first)
        elif first not in diagram.parents[second]:
            diagram.parents[second].append(first)
            diagram.formulas.get(second, []).append(frozenset([Factor(first)]))
    return {key: found[key] for key in causal_order(before) if key in events}


def gate(stem: str, codes: Events, last: int | None, now: int, first: Sequence[str] | None) -> dict[str, Any]:
    """The fields of a `Gate`. `first` are an event's rivals, and None is for a state that only lasts."""
    earlier = () if last is None else [stem] if first is None else codes
    after = {f"{key}_{last}": codes[key] for key in earlier} | {
        f"{key}_{now}": codes[key] for key in first or ()
    }
    return {
        "after": after,
        "held": None if last is None else f"{stem}_{last}",
        "rest": rest_state(codes[stem]),
        "final": codes[stem],
        "event": first is not None,
    }


def gate_wide(
    diagram: Diagram, plans: dict[str, dict[str, Any]], ends: Mapping[str, Any], blueprint: dict[str, Any]
) -> None:
    """Events whose slices have a column each. Within a slice they come in the order of `ends`."""
    numbers = {
        stem: sorted(at[1] for key in plans if (at := split_slice(key)) and at[0] == stem) for stem in ends
    }
    codes: Events = {}
    for stem, own in numbers.items():
        states = {diagram.states[f"{stem}_{number}"] for number in own}
        if not own or None in states:
            raise UnknownNameError(
                f"absorbing= needs a discrete variable with slices, such as {stem}_0 and {stem}_1, or time=."
            )
        if len(states) > 1 or own != numbers[next(iter(ends))]:
            raise ModelError(f"The slices of {stem} need the same states, and all events the same slices.")
        codes[stem] = codes_of(stem, shared := states.pop(), ends[stem])
        blueprint["absorbing"][stem] = labels(shared, codes[stem])
    for stem, own in numbers.items():
        for last, now in zip([None, *own], own, strict=False):
            plan, others = plans[f"{stem}_{now}"], list(ends)
            first = [key for key in others if f"{key}_{now}" in plan["parents"]]
            first += [
                key
                for key in others[: others.index(stem)]
                if plan["name"] not in diagram.parents[f"{key}_{now}"] and key not in first
            ]
            plan.update(slice=now, gate=gate(stem, codes, last, now, first))
            after = plan["gate"]["after"]
            plan["parents"] = [
                key for key in plan["parents"] if key not in after or not is_settled(diagram, key, after[key])
            ]
            blueprint["columns"][plan["key"]] = diagram.described(plan["key"], plan["parents"])


def is_settled(diagram: Diagram, key: str, codes: Sequence[int]) -> bool:
    """Whether all who are at risk have one state of `key`, so that it tells a mechanism nothing."""
    return len(diagram.states[key]) == len(codes) + 1
