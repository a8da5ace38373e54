"""Records as an estimator sees them: treatments, covariates and an outcome, told apart by the diagram."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch

from causalzoo.inference.estimators.incidence import Ends
from causalzoo.inference.identification.walks import Links, reach
from causalzoo.inference.learning.cases import Cases, as_tensors, filled
from causalzoo.inference.learning.units import Units
from causalzoo.inference.regression.histories import rest_state
from causalzoo.inference.rows import distinct_rows
from causalzoo.inference.worlds import World
from causalzoo.scm.model import Model, Variable
from causalzoo.scm.tabulation import probabilities
from causalzoo.scm.values import is_blank

Stems = Mapping[str, Mapping[int, Variable]]  # X_0, X_1 and so on, by X and by slice


class NoEstimate(Exception):
    """These records leave one estimator without an answer, for the reason given."""


class Arm(NamedTuple):
    """One policy's estimate. `influence` is how far one more case like each row would move it.

    `effective` is the number of equally weighted cases that it is worth, and `unsupported` the share of the
    cases that no follower speaks for. `moves` is what a regression adds under each of the units' shifts.
    """

    value: float
    influence: np.ndarray
    effective: float
    unsupported: float = 0.0
    moves: np.ndarray | None = None


@dataclass(frozen=True)
class Records:
    """`columns` holds the variables that some row shows, and `slices` the stem and slice of those with one.

    No treatment affects the `baseline` covariates, and one affects each of the `varying`. A variable is
    `moot` in the rows in which an absorbing state came first; `ends` are the variables that have one.
    With `among`, a treatment and its code, the estimates are for the cases that really had that.
    """

    model: Model
    columns: dict[str, np.ndarray]
    units: Units
    slices: Mapping[str, tuple[str, int]]
    target: str
    treatments: list[str]
    reads: list[str]
    baseline: list[str]
    varying: list[str]
    hidden: list[str]
    moot: dict[str, np.ndarray]
    ends: Ends
    among: tuple[str, int] | None = None

    @property
    def weights(self) -> np.ndarray:
        return self.units.weights

    @property
    def population(self) -> np.ndarray:
        """1 for the rows that the estimates are for."""
        return (
            np.ones(len(self.weights))
            if self.among is None
            else 1.0 * (self.columns[self.among[0]] == self.among[1])
        )

    def take(self, rows: np.ndarray, weights: np.ndarray) -> "Records":
        clusters = None if self.units.clusters is None else self.units.clusters[rows]
        columns, moot = (
            {name: own[rows] for name, own in part.items()} for part in (self.columns, self.moot)
        )
        return replace(
            self, columns=columns, moot=moot, units=replace(self.units, weights=weights, clusters=clusters)
        )

    def known(self, name: str) -> np.ndarray:
        if name not in self.columns:
            raise NoEstimate(f"it needs {name}, which the data never show")
        return ~is_blank(self.columns[name])

    def is_moot(self, name: str) -> np.ndarray:
        return self.moot.get(name, np.zeros(len(self.weights), bool))

    def settled(self, name: str) -> np.ndarray:
        """The rows that do not lack `name`."""
        return self.known(name) | self.is_moot(name)

    def size(self, name: str) -> int | None:
        """How many states it has, or None for a number."""
        return len(self.model.mechanisms[name].states or ()) or None

    def cells(self, names: Sequence[str]) -> np.ndarray:
        """A number for each row's combination of the discrete variables among `names`."""
        return distinct_rows([self.columns[name] for name in names if self.size(name)], len(self.weights))[1]

    def under(self, setting: object, name: str, values: Mapping | None = None) -> np.ndarray:
        """What a setting or a mechanism gives `name` in each row: chances by state, or a number."""
        states, rows = self.size(name), len(self.weights)
        if isinstance(setting, Variable):
            inputs = as_tensors({parent: filled(self.columns[parent]) for parent in setting.parents})
            with torch.no_grad():
                law = setting.law_given({**(values or {}), **inputs})
            found = (probabilities(law, states) if states else law.push(torch.zeros(()))).numpy()
        else:
            assert isinstance(setting, int | float)
            found = np.eye(states)[int(setting)] if states else np.array(setting)
        return np.broadcast_to(found, (rows, states) if states else rows)

    def of_recorded(self, name: str, chances: np.ndarray) -> np.ndarray:
        """Each row's chance of the state of `name` that it shows, and 1 where that is moot."""
        own = chances[np.arange(len(chances)), filled(self.columns[name])]
        return np.where(self.is_moot(name), 1.0, own)


def records_of(
    model: Model, cases: Cases, target: str, worlds: Sequence[World], stems: Stems, ends: Ends, seed: int
) -> Records:
    # Names such as x_1 and x_2 mark times only in a study that is about such a variable.
    stems = {stem: part for stem, part in stems.items() if len(part) > 1}
    asked = {target, *ends, *(name for world in worlds for name in world.settings)}
    is_long = "times" in getattr(model, "blueprint", {})
    stems = (
        stems if is_long or any(own.name in asked for part in stems.values() for own in part.values()) else {}
    )
    slices = {own.name: (stem, number) for stem, part in stems.items() for number, own in part.items()}

    def later(name: str, other: str) -> bool:
        return name in slices and other in slices and slices[name][1] > slices[other][1]

    columns = {name: own for name, own in cases.columns.items() if not is_blank(own).all()}
    links = Links(model)
    after = reach([target], links.successors)
    chosen = {name for world in worlds for name in world.settings}
    treatments = [n for n in model.mechanisms if n in chosen - after and not later(n, target)]
    rules = [world.settings.get(name) for world in worlds for name in treatments]
    reads = list(dict.fromkeys(own for rule in rules if isinstance(rule, Variable) for own in rule.parents))
    ended = {
        name: np.isin(columns[name], codes)
        for name, codes in ends.items()
        if name in columns and not later(name, target)
    }
    # An outcome that the dead lack is that of a survivor, as in the model, and then death only censors.
    shown = ~is_blank(columns.get(target, np.full(len(cases), -1)))
    ends_all = target in ends or all(shown[rows].all() for rows in ended.values())
    kept = {name: ends[name] for name in ended if ends_all}
    moot = _carry_forward(model, columns, stems, kept, target)
    causes = reach([target, *treatments, *reads], links.predecessors) - after - {*treatments, *ends}
    # A function of other columns, such as a count of doses, is no further covariate.
    covariates = [
        name
        for name, own in model.mechanisms.items()
        if name in causes and name in columns and (own.law.noise or not columns.keys() >= set(own.parents))
    ]
    hidden = [n for n, own in model.mechanisms.items() if n in causes and n not in columns and own.law.noise]
    affected = reach(treatments, links.successors)
    # What is recorded after a death that treatment can cause depends on treatment, even without an edge.
    affected |= {name for end in affected.intersection(ended) for name in slices if later(name, end)}
    baseline, varying = ([name for name in covariates if (name in affected) == own] for own in (False, True))
    roles = treatments, reads, baseline, varying, hidden
    found = Records(model, columns, cases.units(seed), slices, target, *roles, moot, kept)
    _add_functions(found, [own for name, own in model.mechanisms.items() if name in causes - columns.keys()])
    return found


def _add_functions(records: Records, variables: Sequence[Variable]) -> None:
    """Give a column to each that follows from other columns, as a running total does."""
    columns = records.columns
    for own in variables:
        if not own.law.noise and not own.parameters and columns.keys() >= set(own.parents):
            values, known = records.under(own, own.name), np.all([*map(records.settled, own.parents)], 0)
            found, blank = (values.argmax(1), -1) if own.states else (values, np.nan)
            columns[own.name] = np.where(known, found, blank)


def _carry_forward(
    model: Model, columns: dict[str, np.ndarray], stems: Stems, ends: Ends, target: str
) -> dict[str, np.ndarray]:
    """After an absorbing state each variable keeps its last value, so one event stops the others."""
    moot, over = {}, np.zeros(len(next(iter(columns.values()))), bool)
    for number in sorted({number for part in stems.values() for number in part}) if ends else ():
        names = {part[number].name: part.get(number - 1) for part in stems.values() if number in part}
        parents = {name: names.keys() & model.mechanisms[name].parents for name in names}.__getitem__
        ending = [(reach([end], parents), np.isin(columns[end], ends[end])) for end in names if end in ends]
        for name, last in names.items():
            if name not in columns:
                continue
            blank = is_blank(columns[name])
            moot[name] = np.any(
                [over, *(blank & rows for before, rows in ending if name in ends or name not in before)], 0
            )
            held = (
                columns[last.name]
                if last and last.name in columns and (name != target or name in ends)
                else columns[name]
            )
            if name in ends:
                held = np.where(held < 0, rest_state(ends[name]), held)
            columns[name] = np.where(moot[name], held, columns[name])
        over = np.any([over, *(rows for _, rows in ending)], 0)
    return moot
