"""Unroll a diagram over the slices of long data."""

from collections.abc import Collection, Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np

from causalzoo.formats.follow_up import FollowUp
from causalzoo.formats.long import Panel
from causalzoo.queries.fitting.diagrams import Diagram, split_lag
from causalzoo.queries.fitting.events import Events, gate, is_settled, rivals
from causalzoo.scm.errors import DataError, ModelError, TooLargeError
from causalzoo.scm.tabulation import causal_order
from causalzoo.scm.values import is_blank, yes_and_no_of

MOST_SLICES = 2000
_MANY_CASES = 30  # in each slice, among which a value that all share is no accident
_MANY_STAYS = 100  # in a state that nobody leaves, before it is taken to last


def unrolled(
    diagram: Diagram, panel: Panel, time: str, events: Events, blueprint: dict[str, Any]
) -> dict[str, dict[str, Any]]:
    """The plan of each variable. The slices of a column share a mechanism once they have the same parents."""
    if (slices := len(panel.times)) > MOST_SLICES:
        raise TooLargeError(
            f"The data has {slices:,} different times, and the limit is {MOST_SLICES:,}. Round them."
        )
    first = rivals(diagram, events)
    if isinstance(panel, FollowUp):
        varying, schedules, lasting = {*events, time}, _intervals(diagram, panel, time), {}
    else:
        _add_totals(diagram, panel)
        varying = _varying(diagram, panel, events)
        schedules = _schedules(diagram, panel, time, varying - events.keys())
        lasting = _lasting(diagram, panel, varying - events.keys())
    if len(panel.ids) == 1:
        blueprint["series"] = slices
    final, ordered = _final(diagram, panel, varying), {key: events[key] for key in first}
    plans, groups = {}, dict[tuple[str, tuple[str, ...], bool], list[dict[str, Any]]]()
    for t, key in ((t, key) for t in range(slices) for key in diagram.parents if key in varying or not t):
        now, label = (t, f"{key}_{t}") if key in varying else ((slices - 1) * (key in final), key)
        if label in plans:
            raise ModelError(f"{label} is both a column and a slice of another. Rename that column.")
        plan: dict[str, Any] = {"name": label, "parents": [], "states": diagram.listed(key)}
        plans[label] = plan
        plan.update({"slice": t} if key in varying else {})
        if key in schedules:
            plan["constant"] = schedules[key][t]
        elif key in diagram.totals:
            plan.update(_total(diagram, key, t))
        else:
            if key in events or key in lasting:
                codes = ordered if key in events else lasting
                plan["gate"] = gate(key, codes, t - 1 if t else None, t, first.get(key))
            every = _informative(diagram, key, events, first, lasting)
            plan["parents"] = _parents(label, every, now, slices, varying)
            late = [own for own in every if own not in plan["parents"] and isinstance(split_lag(own)[1], int)]
            if late and (key not in varying or t == slices - 1):
                raise ModelError(
                    f"{key} reads slice {now} at the latest, so its parent {late[0]} is before the data "
                    f"begin. Shorten the lag, or name a slice, as in {split_lag(late[0])[0]}[first]."
                )
            # Having a state at the start is another thing than entering it.
            whole = len(plan["parents"]) == len(every) and not (key in lasting and not t)
            groups.setdefault((key, tuple(plan["parents"]), whole), []).append(plan)
    for (key, inputs, whole), members in groups.items():
        if (
            "series" in blueprint
            and (key not in varying or not whole)
            and _as_seen(diagram, panel, key, members)
        ):
            continue
        if not members[1:]:  # in one slice the time is one number
            inputs = tuple(own for own in inputs if split_lag(own)[0] not in schedules)
        shared = key if whole else members[0]["name"]
        blueprint["columns"][shared] = diagram.described(key, inputs)
        for plan in members:
            plan.update(key=shared, parents=[plan["parents"][own] for own in inputs])
    undated = {
        key: [p for p in own if p in varying] for key, own in diagram.parents.items() if key not in varying
    }
    blueprint.update(final=sorted(final), undated={key: own for key, own in undated.items() if own})
    return plans


def _parents(label: str, every: Sequence[str], now: int, slices: int, varying: set[str]) -> dict[str, str]:
    """The variable that each parent means in slice `now`, if it has one yet that no other parent means."""
    found: dict[str, str] = {}
    for parent in sorted(every, key=lambda own: isinstance(split_lag(own)[1], str)):
        stem, when = split_lag(parent)
        number = 0 if when == "first" else slices - 1 if when == "last" else now - when
        name = stem if stem not in varying else f"{stem}_{number}"
        if number >= 0 and name not in found.values() and (name != label or not when):
            found[parent] = name
    return {parent: found[parent] for parent in every if parent in found}


def _informative(
    diagram: Diagram, key: str, events: Events, first: Mapping[str, list[str]], lasting: Events
) -> list[str]:
    """The parents, less those that have one state in all who are at risk."""

    def tells_nothing(stem: str, when: Any) -> bool:
        if stem in events and isinstance(when, int) and (when or stem in first.get(key, ())):
            return is_settled(diagram, stem, events[stem])
        return stem == key and key in lasting and when != "last" and is_settled(diagram, key, lasting[key])

    return [parent for parent in diagram.parents[key] if not tells_nothing(*split_lag(parent))]


def _varying(diagram: Diagram, panel: Panel, events: Events) -> set[str]:
    lags = (split_lag(parent) for own in diagram.parents.values() for parent in own)
    named = {*events, *diagram.totals, *(split_lag(source)[0] for _, source in diagram.totals.values())}
    named |= {stem for stem, when in lags if when and isinstance(when, int)}
    return named | {key for key in diagram.parents if key not in named and panel.varies(diagram.columns[key])}


def _final(diagram: Diagram, panel: Panel, varying: Collection[str]) -> set[str]:
    """The columns with one value a case that belong to the end of the study. The others are of its start.

    Such a column is an outcome if it causes nothing, unless the rows in which it is written say otherwise.
    """
    causes = {key: [split_lag(own)[0] for own in every] for key, every in diagram.parents.items()}
    fixed = {
        key: [own for own in every if own not in varying]
        for key, every in causes.items()
        if key not in varying
    }
    early, late = set[str](), set[str]()
    for key in reversed(causal_order(fixed) if fixed else ()):
        if any(key in own and (child in varying or child in early) for child, own in causes.items()):
            early.add(key)
    for key in causal_order(fixed) if fixed else ():
        written = panel.slice[~is_blank(diagram.columns[key])]
        spread = len(written) > len(panel.ids)
        by_rows = written.any() if len(written) and not spread else None
        named = any(split_lag(own)[1] == "last" for own in diagram.parents[key]) or late.intersection(
            fixed[key]
        )
        childless = all(key not in own for own in causes.values())
        if key not in early and (named or childless or (by_rows and diagram.parents[key])):
            late.add(key)
    return late


def _schedules(diagram: Diagram, panel: Panel, time: str, varying: set[str]) -> dict[str, list[Any]]:
    """The value in each slice of the time, and of any other root that the time alone settles."""
    found, many = {}, np.bincount(panel.slice).min() >= _MANY_CASES
    for key, parents in diagram.parents.items():
        may_be = key == time or (key in varying and not parents and many)
        if may_be and (values := panel.schedule(diagram.columns[key])) is not None:
            found[key] = values
    return found


def _intervals(diagram: Diagram, panel: Panel, time: str) -> dict[str, list[Any]]:
    """A survival table's time is, in the model, that at which each slice ends."""
    for parent in (parent for own in diagram.parents.values() for parent in own):
        stem, when = split_lag(parent)
        if stem in diagram.totals or (isinstance(when, int) and when and diagram.states[stem] is None):
            raise DataError(f"The data has one row a case, so it holds no history for {parent}.")
    if time not in diagram.parents:
        return {}
    whole = (panel.times == panel.times.round()).all()
    diagram.states[time] = diagram.states[time] and tuple(
        panel.times.astype(int if whole else float).tolist()
    )
    diagram.columns[time] = np.arange(len(panel.times)) if diagram.states[time] else panel.times
    return {time: diagram.columns[time].tolist()}


def _lasting(diagram: Diagram, panel: Panel, varying: set[str]) -> Events:
    """The states that nobody leaves, of the variables that read their own past. Log odds cannot say never."""
    found = {}
    for key, parents in diagram.parents.items():
        if key in varying and diagram.states[key] and f"{key}[t-1]" in parents:
            wide, codes = panel.spread(diagram.columns[key]), []
            for code in range(len(diagram.states[key])):
                later = wide[1:][np.logical_or.accumulate(wide[:-1] == code) & (wide[1:] >= 0)]
                codes += [code] * bool(len(later) >= _MANY_STAYS and (later == code).all())
            found.update({key: codes} if 0 < len(codes) < len(diagram.states[key]) else {})
    return found


def _numbers(diagram: Diagram, key: str) -> list[float] | None:
    """What the states count as in a total, if they count."""
    if (states := diagram.states[key]) is None or all(isinstance(state, Real) for state in states):
        return states and list(map(float, states))
    return [float(state == pair[0]) for state in states] if (pair := yes_and_no_of(states)) else None


def _add_totals(diagram: Diagram, panel: Panel) -> None:
    """Give each total a column, from which a formula takes its knots, and find columns that are totals."""
    for key, (kind, source) in diagram.totals.items():
        if is_blank(diagram.columns[source]).all():
            raise DataError(f"{key} needs a column {source} with filled cells.")
        if diagram.states[source] and _numbers(diagram, source) is None:
            raise ModelError(
                f"{key} needs numbers, or yes and no, and {source} has {diagram.listed(source)}."
            )
        diagram.columns[key] = _running(diagram, panel, kind, source)
    for key, parents in diagram.parents.items():
        source, *others = [own for own in parents if own != f"{key}[t-1]"] or [key]
        stem, lag = split_lag(source)
        if others or stem == key or key in diagram.totals or diagram.states[key] or lag not in (0, 1):
            continue
        if (diagram.states[stem] is None or _numbers(diagram, stem)) and panel.slice.any():
            for kind in ("cumsum", "cummean"):
                if np.allclose(diagram.columns[key], _running(diagram, panel, kind, source), 1e-9, 0):
                    diagram.totals[key] = kind, source


def _running(diagram: Diagram, panel: Panel, kind: str, source: str) -> np.ndarray:
    stem, lag = split_lag(source)
    column, numbers = diagram.columns[stem], _numbers(diagram, stem)
    sums = panel.spread(column if numbers is None else np.append(numbers, np.nan)[column]).cumsum(0)
    own = np.pad(sums, ((lag, 0), (0, 0)))[panel.slice, panel.case]
    return own if kind == "cumsum" else own / np.maximum(panel.slice + 1 - lag, 1)


def _total(diagram: Diagram, key: str, t: int) -> dict[str, Any]:
    kind, source = diagram.totals[key]
    stem, lag = split_lag(source)
    if (count := t + 1 - lag) < 1:
        return {"constant": 0.0}
    new, old = (1.0, 1.0) if kind == "cumsum" else (1 / count, 1 - 1 / count)
    parents = [f"{stem}_{t - lag}", *[f"{key}_{t - 1}"] * (count > 1)]
    return {"parents": parents, "total": {"numbers": _numbers(diagram, stem), "new": new, "old": old}}


def _as_seen(diagram: Diagram, panel: Panel, key: str, plans: list[dict[str, Any]]) -> bool:
    """One series shows its start only once, so the model starts from those values. A blank takes the next."""
    column = panel.spread(diagram.columns[key])[:, 0]
    if not len(filled := np.flatnonzero(~is_blank(column))):
        return False
    for plan in plans:
        at = filled[min(np.searchsorted(filled, plan.get("slice", 0)), len(filled) - 1)]
        plan.update(parents=[], constant=column[at].item())
        plan.pop("gate", None)
    return True
