"""The regressions that estimators need, on the learner of a diagram's mechanisms."""

from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit

from causalzoo.inference.batches import each
from causalzoo.inference.estimators.records import Records
from causalzoo.inference.estimators.stages import Stage
from causalzoo.inference.learning.units import Units
from causalzoo.inference.numerics.seeds import generator
from causalzoo.inference.regression.glm import Sample
from causalzoo.inference.regression.regression import MEMBERS, Guide, Regression, regress
from causalzoo.inference.regression.terms import Columns
from causalzoo.inference.rows import distinct_rows
from causalzoo.scm.values import is_blank

_FEW_MEMBERS = 6  # sets of terms that are averaged, where only the prediction is wanted


class Inputs(NamedTuple):
    """Columns without blanks, and how many states each has: None for a number."""

    columns: dict[str, np.ndarray]
    sizes: dict[str, int | None]

    @classmethod
    def of(cls, records: Records, names: Sequence[str], rows: np.ndarray, now: int | None = None) -> "Inputs":
        """A blank among the `rows` is marked as one. Names count their slices back from `now`."""
        found = cls({}, {})
        for name in names:
            column, size, blank = records.columns[name], records.size(name), is_blank(records.columns[name])
            stem, number = records.slices.get(name, (name, 0))
            label, lacking = (
                name if now is None or stem == name else f"{stem}[{number - now}]",
                blank[rows].any(),
            )
            if size:
                found.add(label, np.where(blank, size * lacking, column), size + lacking)
                continue
            found.add(
                label, np.where(blank, np.median(column[~blank]), column) if blank.any() else column, None
            )
            if lacking:
                found.add(f"{label} is blank", blank.astype(np.intp), 2)
        return found

    def add(self, name: str, column: np.ndarray, size: int | None) -> None:
        self.columns[name], self.sizes[name] = column, size and int(size)

    def take(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        return {name: column[rows] for name, column in self.columns.items()}


@dataclass(frozen=True)
class Learned:
    """A mean as a function of some inputs. Without a regression it is `low` throughout.

    A `span` says that it lies from `low` to that much more, and that its log odds there are the sum of terms.
    """

    regression: Regression | None
    low: float
    span: float | None

    def mean(self, columns: Mapping[str, np.ndarray], rows: int) -> np.ndarray:
        if self.regression is None:
            return np.full(rows, self.low)
        sums = self.regression.predict(columns, rows)
        return sums if self.span is None else self.low + self.span * expit(sums)

    def moves(
        self, columns: Mapping[str, np.ndarray], shares: np.ndarray, shifts: np.ndarray, seed: int
    ) -> np.ndarray:
        """How far the average of `mean` moves under each of the units' `shifts`, to first order."""
        if (regression := self.regression) is None:
            return np.zeros(len(shifts))
        if self.span is not None:
            chances = (self.mean(columns, len(shares)) - self.low) / self.span
            shares = shares * self.span * chances * (1 - chances)
        values = regression.predictor.columns(columns, len(shares))
        slopes = np.array([values.design([term])[0] @ shares for term in regression.predictor.terms])
        return (regression.draws(shifts, generator(seed, "moves")) - regression.value) @ slopes


def learn(
    inputs: Inputs,
    response: np.ndarray,
    rows: np.ndarray,
    units: Units,
    limits: tuple[float, float] | None,
    *,
    cases: np.ndarray | None = None,
    treatments: Sequence[str] = (),
    whole: bool = False,
    like: Learned | None = None,
) -> Learned:
    """The mean of `response` in some `rows`, which belong to `cases` if they are not the cases themselves.

    Only a `whole` fit has `moves`. The terms are those of `like`, if it has the same inputs and link.
    """
    response, cases = response[rows], np.flatnonzero(rows) if cases is None else cases[rows]
    if not len(response) or np.ptp(response) <= 1e-12 * np.abs(response).max():
        return Learned(None, float(response[0]) if len(response) else np.mean(limits or 0).item(), None)
    columns = {name: own for name, own in inputs.take(rows).items() if np.ptp(own)}
    low, span, link = 0.0, None, "identity"
    if limits is not None and limits[0] <= response.min() and response.max() <= limits[1]:
        low, span = limits[0], limits[1] - limits[0]
        response = (response - low) / span
        link = "logit" if np.isin(response, (0, 1)).all() else "share"
    if not (whole or units.survey) and units.clusters is None and all(inputs.sizes[name] for name in columns):
        codes = np.unique(response, return_inverse=True)[1]
        first, kinds = distinct_rows([*columns.values(), codes], len(response))
        units, cases = replace(units, weights=np.bincount(kinds, units.weights[cases])), np.arange(len(first))
        columns, response = {name: own[first] for name, own in columns.items()}, response[first]
    causes: dict[str, Any] = {name: [] for name in treatments if name in columns}
    sizes = {name: inputs.sizes[name] for name in columns}
    guide = Guide(sizes, causes=causes, members=MEMBERS if whole else _FEW_MEMBERS)
    sample = Sample(Columns(columns, len(response)), response, link, cases, units)
    old = like and like.regression
    if old and old.predictor.inputs == tuple(columns) and old.fit.sample.link == link:
        return Learned(old.refitted(sample), low, span)
    return Learned(regress(sample, guide, generator(units.seed, "terms")), low, span)


class Event(NamedTuple):
    """Something that may happen to the cases `at_risk`, at the time of the variable `name`."""

    name: str
    history: Sequence[str]
    at_risk: np.ndarray
    happens: np.ndarray


class CrossFitting(NamedTuple):
    """Each row's fold. The folds' fits run on the `executor`."""

    folds: np.ndarray
    executor: Executor | None


def chances(records: Records, events: Sequence[Event], crossing: CrossFitting | None) -> list[np.ndarray]:
    """Each event's chance in each row, learned from the other folds or else from all rows.

    Events of one variable whose histories are alike share one regression, which also reads the slice.
    """
    found, groups = np.ones((len(events), len(records.weights))), dict[Any, dict[int, Any]]()
    for place, event in enumerate(events):
        stem, now = records.slices.get(event.name, (event.name, None))
        inputs = Inputs.of(records, event.history, event.at_risk, now)
        inputs.add("\1slice", np.full(len(records.weights), float(now or 0)), None)
        own = Inputs(inputs.take(event.at_risk), inputs.sizes)
        groups.setdefault((stem, frozenset(inputs.sizes.items())), {})[place] = own
    cells, pieces = [], []
    for members in groups.values():
        first, *_ = members.values()
        columns = {
            name: np.concatenate([own.columns[name] for own in members.values()]) for name in first.sizes
        }
        member, cases = np.nonzero([events[place].at_risk for place in members])
        happens = np.array([events[place].happens for place in members])[member, cases] * 1.0
        folds = np.zeros_like(cases) if crossing is None else crossing.folds[cases]
        for held in (folds == fold for fold in np.unique(folds)):
            cells.append((np.array([*members])[member[held]], cases[held]))
            rows = held if crossing is None else ~held
            pieces.append((Inputs(columns, first.sizes), happens, rows, held, records.units, cases))
    executor = None if crossing is None else crossing.executor
    for places, chance in zip(cells, each(_held_out, pieces, executor), strict=True):
        found[places] = chance
    return list(found)


def _held_out(
    inputs: Inputs, happens: np.ndarray, rows: np.ndarray, held: np.ndarray, units: Units, cases: np.ndarray
) -> np.ndarray:
    return learn(inputs, happens, rows, units, (0, 1), cases=cases).mean(inputs.take(held), int(held.sum()))


def staying(
    records: Records, stages: Sequence[Stage], crossing: CrossFitting | None
) -> dict[str, np.ndarray]:
    """By watched cell, each row's chance of having it."""
    events = [
        Event(own.watched, [*own.history, *filter(None, [own.treatment])], own.at_risk, own.kept)
        for own in stages
        if own.watched
    ]
    return {event.name: own for event, own in zip(events, chances(records, events, crossing), strict=True)}


def propensities(
    records: Records, stages: Sequence[Stage], crossing: CrossFitting | None
) -> dict[str, np.ndarray]:
    """By treatment, (rows, states). Each state is set against all the others."""
    treated = {own.treatment: own for own in stages if own.treatment}
    found = {name: np.ones((len(records.weights), records.size(name) or 0)) for name in treated}
    for state in range(max((own.shape[1] for own in found.values()), default=0)):
        names = [name for name, own in found.items() if (own.shape[1] == 2) <= state < own.shape[1]]
        events = [
            Event(n, treated[n].history, treated[n].at_risk, records.columns[n] == state) for n in names
        ]
        for name, own in zip(names, chances(records, events, crossing), strict=True):
            found[name][:, state] = own
            if found[name].shape[1] == 2:
                found[name][:, 0] = 1 - own
    return {name: own / np.maximum(own.sum(1, keepdims=True), 1e-300) for name, own in found.items()}
