"""The curves that records show by themselves, where cases drop out and events compete.

`values` holds an outcome for each slice, with NaN for a blank. `ends` holds, for each slice, the codes of the
absorbing states by variable.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from causalzoo.inference.learning.cases import Cases
from causalzoo.inference.regression.histories import rest_state

Ends = Mapping[str, Sequence[int]]


def ended(cases: Cases, ends: Ends) -> np.ndarray:
    found = [np.isin(cases.columns[name], codes) for name, codes in ends.items() if name in cases.columns]
    return np.any([np.zeros(len(cases), bool), *found], 0)


def cumulative_incidence(cases: Cases, values: Sequence[np.ndarray], ends: Sequence[Ends]) -> np.ndarray:
    """Aalen and Johansen's estimate, which is one less Kaplan and Meier's where no event competes."""
    curve, risk, surviving, over = [], 0.0, 1.0, np.zeros(len(cases), bool)
    for value, own in zip(values, ends, strict=True):
        now = ended(cases, own)
        at_risk = cases.weights * (~over & (now | ~np.isnan(value)))
        if not at_risk.any():
            curve.append(np.nan if surviving else risk)
            continue
        shares, value = at_risk / at_risk.sum(), np.nan_to_num(value)
        risk += surviving * shares @ (value * now)
        # A state that absorbs nobody, such as being alive, counts for this slice alone.
        curve.append(risk + surviving * shares @ (value * ~now))
        surviving, over = surviving * (shares @ ~now), over | now
    return np.array(curve)


def filled_means(cases: Cases, values: Sequence[np.ndarray], ends: Sequence[Ends]) -> np.ndarray:
    """Among the cases that no earlier slice has ended."""
    curve, over = [], np.zeros(len(cases), bool)
    for value, own in zip(values, ends, strict=True):
        weights = cases.weights * (~over & ~np.isnan(value))
        curve.append(np.average(np.nan_to_num(value), weights=weights) if weights.any() else np.nan)
        over = over | ended(cases, own)
    return np.array(curve)


def censored_by(cases: Cases, removed: Ends, before: Mapping[str, str], ends: Ends) -> Cases:
    """Records in which a case that enters a `removed` state stays as `before`, and is then lost."""
    columns = dict(cases.columns)
    for name in removed.keys() & columns.keys():
        idle = rest_state(ends[name])
        last = cases.columns.get(before.get(name, ""), np.full(len(cases), idle))
        held = np.where(np.isin(last, removed[name]), -1, np.where(last < 0, idle, last))
        columns[name] = np.where(np.isin(columns[name], removed[name]), held, columns[name])
    return replace(cases, columns=columns)
