"""What the data show of a model: which mechanisms they score, and which blanks must be summed out.

A blank with nothing seen downstream of it drops out of its row's likelihood. Any other is *open*.
"""

import math
from collections.abc import Iterable
from functools import reduce
from typing import Any

import numpy as np
import torch
from torch import Tensor

from causalzoo.inference.learning.cases import Cases, as_tensors, is_seen
from causalzoo.inference.learning.censoring import Implied, Ranges, implied
from causalzoo.inference.learning.log_terms import Family, Joint
from causalzoo.scm.errors import TooLargeError
from causalzoo.scm.laws import Deterministic
from causalzoo.scm.model import Model, Variable
from causalzoo.scm.numeric import Continuous, Count
from causalzoo.scm.tabulation import has_small_table, table

MOST_TABULAR = 2**22  # cells of a family that is scored through its table
MOST_COUNT = 1024  # values over which a blank count is summed
_MOST_BEHIND = 64  # variables among which formulas are looked through to solve for a blank


class Choice(Variable):
    """An agent's choice, which a fit takes as given: some function of its parents that is left unsaid."""


class ObservedData:
    def __init__(self, model: Model, cases: Cases) -> None:
        self.model, self.cases, self.columns = model, cases, dict(cases.columns)
        self.weighted = bool((cases.weights != 1).any())
        self.seen = {name: is_seen(self.columns.get(name)) for name in model.mechanisms}
        self.needed = dict(self.seen)
        self.ranges: dict[str, Ranges] = {}  # of blank numbers
        self.log_jacobians: Any = 0.0  # by row, of the formulas that were solved for a blank
        self.unsolved: dict[str, None] = {}  # computed numbers that are filled where that does not help
        formulas = [
            v for v in model.mechanisms.values() if isinstance(v.law, Deterministic) and not v.parameters
        ]
        plain = {variable.name for variable in formulas}
        for variable in model.mechanisms.values():
            if isinstance(variable, Choice):
                self._repeat(variable)
            elif variable.name in plain:
                self._derive(variable)
        if sum(self._solve(variable) for variable in formulas if variable.name in cases.columns):
            for variable in formulas:
                self._derive(variable)
        self.computed = {
            name
            for name, own in model.mechanisms.items()
            if isinstance(own.law, Deterministic) and (own.states is None or own.parameters)
        }
        self._sources: dict[str, tuple[dict[str, None], ...]] = {}
        every = [self._family(variable) for variable in model.mechanisms.values()]
        self.families: dict[str, Family] = {}
        for family in reversed(every):
            if self._is_scored(family) and self.needed[family.name].any():
                self.families[family.name] = family
                rows = self.needed[family.name]
                for parent in family.parents:
                    if self.needed[parent] is not np.True_:
                        self.needed[parent] = self.needed[parent] | rows
        self.families = dict(reversed(self.families.items()))
        partial = (name for name in self.families if name not in self.computed and not self.seen[name].all())
        self.open = {name: rows for name in partial if (rows := self.needed[name] & ~self.seen[name]).any()}
        for name in self.open.keys() - self.columns.keys():
            blank = np.nan if model.mechanisms[name].states is None else -1
            self.columns[name] = np.full(len(cases), blank, np.int8 if blank == -1 else float)

    @property
    def hidden(self) -> list[str]:
        """Variables with noise that are never seen, although something downstream of them is."""
        return [n for n in self.open if self.model.mechanisms[n].law.noise and not self.seen[n].any()]

    def _derive(self, variable: Variable) -> None:
        """Fill in a function of other variables, in the rows where those are known."""
        name = variable.name
        rows = self.whole(variable.parents) & ~self.seen[name]
        if not rows.any():
            return
        rows = np.flatnonzero(np.broadcast_to(rows, len(self.cases)))
        parents = {parent: self.columns[parent][rows] for parent in variable.parents}
        if has_small_table(self.model, variable):
            values = table(self.model, variable).argmax(-1)[tuple(parents.values())]
        else:
            values = variable.law_given(as_tensors(parents)).push(torch.zeros(())).numpy()
        kind = float if variable.states is None else np.min_scalar_type(-len(variable.states) - 1)
        blank = np.full(len(self.cases), np.nan if variable.states is None else -1, kind)
        self.columns[name] = column = self.columns.get(name, blank).copy()
        column[rows] = values
        self.seen[name] = is_seen(column)

    def _repeat(self, choice: Choice) -> None:
        """Fill in a choice from the rows in which the agent read the same, if several do and all agree."""
        name, count = choice.name, len(self.cases)
        rows = np.flatnonzero(np.broadcast_to(self.whole(choice.parents), count))
        if self.seen[name].all() or not self.seen[name].any() or not len(rows):
            return
        reads = np.stack([np.zeros(len(rows)), *(self.columns[parent][rows] for parent in choice.parents)], 1)
        kind, seen = np.unique(reads, axis=0, return_inverse=True)[1].ravel(), self.seen[name][rows]
        low, high = np.full(count, np.inf), np.full(count, -np.inf)
        np.minimum.at(low, kind[seen], self.columns[name][rows[seen]])
        np.maximum.at(high, kind[seen], self.columns[name][rows[seen]])
        settled = (np.isclose(low, high, 1e-6, 0) & (np.bincount(kind[seen], minlength=count) > 1))[
            kind
        ] & ~seen
        self.columns[name] = column = self.columns[name].copy()
        column[rows[settled]] = low[kind[settled]]
        self.seen[name] = is_seen(column)

    def _solve(self, variable: Variable) -> bool:
        """Learn from a formula's filled cells about the blank numbers behind them. Did any get a value?"""
        name, behind = variable.name, self._behind(variable)
        filled_in = np.broadcast_to(is_seen(self.cases.columns[name]), len(self.cases))
        numbers = [one for one in behind or () if isinstance(self.model.mechanisms[one].law, Continuous)]
        left, solved = filled_in & ~self.whole(numbers), False
        for blank in numbers:
            others = [name, *(one for one in behind or () if one != blank)]
            rows = np.flatnonzero(left & ~self.seen[blank] & self.whole(others))
            if len(rows):
                column = self.columns.get(blank, np.full(len(self.cases), np.nan))
                cells = as_tensors({one: self.columns[one][rows] for one in others})
                found = implied(self.model, name, blank, cells, column)
                self._take_in(blank, column, rows, found)
                left[rows] = np.isnan(found.values) & ~found.ranges.bounded
                solved |= not np.isnan(found.values).all()
        if variable.states is None and left.any():
            self.unsolved[name] = None
        return solved

    def _behind(self, variable: Variable) -> list[str] | None:
        """What a formula reads, looking through other formulas with blanks. None if a parameter is met."""
        found, met, stack = [], set(), list(variable.parents)
        while stack:
            if (name := stack.pop()) not in met:
                met.add(name)
                own = self.model.mechanisms[name]
                if not isinstance(own.law, Deterministic) or own.states or self.seen[name].all():
                    found.append(name)
                elif own.parameters or len(met) > _MOST_BEHIND:
                    return None
                else:
                    stack += own.parents
        return found

    def _take_in(self, name: str, column: np.ndarray, rows: np.ndarray, found: Implied) -> None:
        count = len(self.cases)
        self.columns[name] = column = column.copy()
        column[rows] = found.values
        self.seen[name] = is_seen(column)
        self.log_jacobians = self.log_jacobians + np.bincount(rows, found.log_jacobians, count)
        low, high = self.ranges.get(name, (np.full(count, -np.inf), np.full(count, np.inf)))
        inner = np.maximum(low[rows], found.ranges.low), np.minimum(high[rows], found.ranges.high)
        # Cells that contradict each other are left for the likelihood to refuse.
        low[rows], high[rows] = np.where(inner[0] < inner[1], inner, (low[rows], high[rows]))
        if (bounded := Ranges(low, high).bounded).any():
            self.ranges[name] = Ranges(low, high)
        self.needed[name] = self.needed[name] | self.seen[name] | bounded

    def _family(self, variable: Variable) -> Family:
        parents: dict[str, None] = {}
        parameters, shown = dict.fromkeys(variable.parameters), dict[str, None]()
        for parent in variable.parents:
            if parent not in self.computed or self.seen[parent].all():
                parents[parent] = None
                continue
            for own, theirs in zip((parents, parameters, shown), self._sources[parent], strict=True):
                own.update(theirs)
            if self.seen[parent].any():
                shown[parent] = None
        self._sources[variable.name] = parents, parameters, shown
        shape = tuple(len(self.model.mechanisms[name].states or ()) for name in (*parents, variable.name))
        tabular = 0 < math.prod(shape) <= MOST_TABULAR and not shown
        return Family(variable, tuple(parents), tuple(parameters), tuple(shown), shape if tabular else None)

    def _is_scored(self, family: Family) -> bool:
        """A computed number has no density. Only one with finitely many values tells of its parents."""
        finite = all(self.model.mechanisms[parent].states for parent in family.parents)
        return family.name not in self.computed or (finite and not family.parameters)

    def whole(self, names: Iterable[str]) -> Any:
        """The rows in which all of `names` are known."""
        return reduce(np.logical_and, (s for n in names if (s := self.seen[n]) is not np.True_), np.True_)

    def scored(self, family: Family) -> Any:
        """The rows in which a family has a term."""
        parts = family.families if isinstance(family, Joint) else (family,)
        return reduce(np.logical_or, (self.needed[part.name] for part in parts))

    def closed(self, family: Family) -> Any:
        """The rows in which a family has a term, and nothing in it is left to sum over."""
        if not isinstance(family, Joint):
            return self.whole(family.members)
        shut = (~self.open[name] for name in family.members if name in self.open)
        return reduce(np.logical_and, shut, self.scored(family))

    def domain(self, name: str) -> Tensor | None:
        """The values over which an open variable is summed, or None if it is integrated."""
        variable = self.model.mechanisms[name]
        if variable.states is not None:
            return torch.arange(len(variable.states))
        if not isinstance(variable.law, Count):
            return None
        largest = np.nanmax(self.columns[name]) if self.seen[name].any() else 100
        if 1.5 * largest + 20 > MOST_COUNT:
            raise TooLargeError(
                f"The count {name} has blanks and reaches {largest:,.0f}, but a blank count is summed "
                f"over at most {MOST_COUNT:,} values. Declare it as a continuous variable."
            )
        return torch.arange(int(1.5 * largest + 20), dtype=torch.float64)
