"""The likelihood of some families: counts and densities where nothing is blank, and the rest summed out."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from causalzoo.inference.learning.cases import Cases
from causalzoo.inference.learning.imputation import copies_to_impute
from causalzoo.inference.learning.log_terms import TINY, Family, Joint, RowTerms, log_table
from causalzoo.inference.learning.marginal import Marginal
from causalzoo.inference.learning.normal_blanks import with_joints
from causalzoo.inference.learning.observed_data import ObservedData
from causalzoo.inference.rows import cell_numbers
from causalzoo.scm.errors import DataError
from causalzoo.scm.model import Model

IMPOSSIBLE = math.log(TINY) + 1
_AT_ONCE = 2**21  # cells of the tables of a batch of draws

Values = Mapping[str, Tensor]


def count_cells(observed: ObservedData, names: Sequence[str], rows: Any) -> np.ndarray:
    """The weight of `rows` in each cell of the table of the discrete variables `names`."""
    sizes = [len(observed.model.mechanisms[name].states or ()) for name in names]
    if not rows.any():
        return np.zeros(sizes)
    cells = cell_numbers([observed.columns[name] for name in names], sizes, len(observed.cases))
    weights = observed.cases.weights if observed.weighted else None
    if not rows.all():
        cells, weights = cells[rows], None if weights is None else weights[rows]
    return np.bincount(cells, weights, math.prod(sizes)).reshape(sizes).astype(float)


def as_table(logs: Tensor) -> np.ndarray:
    own = logs.detach().numpy()
    return np.exp(own) * (own > IMPOSSIBLE)


class KnownTerms:
    """The terms in which nothing is blank. For the families in `marginal`, its rows are left out."""

    def __init__(
        self,
        observed: ObservedData,
        families: Sequence[Family],
        marginal: Marginal | None = None,
        device: str | None = None,
    ) -> None:
        self.observed, self.families = observed, families
        self.rows = {family.name: observed.closed(family) for family in families}
        if marginal:
            others = np.ones(len(observed.cases), bool)
            others[marginal.rows] = False
            self.rows.update({family.name: self.rows[family.name] & others for family in marginal.families})
        self.counts = {
            f.name: count_cells(observed, f.members, self.rows[f.name]) for f in families if f.shape
        }
        self.by_row = [family for family in families if not family.shape and self.rows[family.name].any()]
        # A joint term keeps its own columns, on the processor.
        place = torch.device(device) if device and not any(isinstance(f, Joint) for f in families) else None
        self.log_terms = RowTerms(observed.model, self.by_row, observed.columns, {}, place)
        self._weights = {
            f.name: torch.from_numpy(observed.cases.weights * self.rows[f.name]) for f in self.by_row
        }

    def total(self, values: Values) -> Any:
        """The log-likelihood of the families that have no table."""
        return sum((self._weights[name] * logs).sum() for name, logs in self.log_terms(values).items())

    def each_row(self, tables: Mapping[str, np.ndarray], values: Values) -> dict[str, np.ndarray]:
        """Each family's term in each row: -inf if the row is impossible and 0 if it is not scored."""
        terms = {name: logs.numpy() for name, logs in self.log_terms(values).items()}
        for family in self.families:
            if family.shape and self.rows[family.name].any():
                cells = tuple(self.observed.columns[name] for name in family.members)
                with np.errstate(divide="ignore"):
                    terms[family.name] = np.log(tables[family.name])[cells]
            elif family.name in terms:
                floor = IMPOSSIBLE if family.variable.states else -1e100
                terms[family.name] = np.where(terms[family.name] < floor, -np.inf, terms[family.name])
        return {
            name: np.where(self.rows[name], logs, np.zeros(len(self.observed.cases)))
            for name, logs in terms.items()
        }


class Likelihood:
    def __init__(self, observed: ObservedData, families: Sequence[Family], device: str | None = None) -> None:
        joined = with_joints(observed, families)
        imputed = copies_to_impute(observed, joined)
        families = list(families) if imputed else joined
        self.observed, self.model, self.families = observed, observed.model, families
        self.joints = [family for family in families if isinstance(family, Joint)]
        summed = [family for family in families if not observed.open.keys().isdisjoint(family.members)]
        self.marginal = Marginal(observed, summed, device, imputed) if summed else None
        self.known = KnownTerms(observed, families, self.marginal, device)

    def tables(self, values: Values, families: Sequence[Family], *draws: int) -> dict[str, np.ndarray]:
        with torch.no_grad():
            return {f.name: as_table(log_table(self.model, f, values, *draws)) for f in families if f.shape}

    def settle(self, tables: Mapping[str, np.ndarray], values: Values) -> bool:
        """Move any points of integration to the blanks' posterior. Did they come to rest?"""
        return self.marginal is None or self.marginal.settle(tables, values)

    def each_row(self, tables: Mapping[str, np.ndarray], values: Values) -> np.ndarray:
        with torch.no_grad():
            total = sum(self.known.each_row(tables, values).values(), np.zeros(len(self.observed.cases)))
        if self.marginal:
            own = self.marginal.score(tables, self.marginal.log_arrays(values))[0]
            total[self.marginal.rows] += np.where(own < -1e100, -np.inf, own)[self.marginal.kind]
        return total - self.observed.log_jacobians

    def refuse_impossible(self, tables: Mapping[str, np.ndarray], values: Values) -> None:
        """An error for the first row that the model rules out, if there is one."""
        wrong = np.flatnonzero(~(self.each_row(tables, values) > -np.inf))
        if not len(wrong):
            return
        with torch.no_grad():
            terms = self.known.each_row(tables, values)
        families = self.observed.families
        broken = [families[n] for n in families if n in terms and not terms[n][wrong[0]] > -np.inf]
        cause = "its cells contradict each other"
        if broken:
            *parents, own = (self._cell_text(name, wrong[0]) for name in broken[0].members)
            cause = f"{own} cannot happen" + (f" with {', '.join(parents[:8])}" if parents else "")
        others = f" (the first of {len(wrong):,} such rows)" if len(wrong) > 1 else ""
        raise DataError(
            f"{self.observed.cases.place(wrong[0])}{others} is impossible under {self.model.name}: {cause}. "
            "Correct the row or the model, or leave the doubtful cell empty."
        )

    def _cell_text(self, name: str, row: int) -> str:
        states, value = self.model.mechanisms[name].states, self.observed.columns[name][row]
        return f"{name} = {value:g}" if states is None else f"{name} = {states[value]}"


def log_likelihood(model: Model, cases: Cases, draws: Values | None = None) -> np.ndarray:
    """log P(the filled cells of a row), as (draws, rows). The rows' weights play no part.

    `draws` gives parameters a leading axis. Without it there is one draw: the model's own values.
    """
    observed = ObservedData(model, cases)
    likelihood, values = Likelihood(observed, list(observed.families.values())), model.parameter_values
    tables = likelihood.tables(values, likelihood.families)
    likelihood.settle(tables, values)
    if not draws:
        return likelihood.each_row(tables, values)[None]
    varying = [family for family in likelihood.families if not draws.keys().isdisjoint(family.parameters)]
    result = np.empty((len(next(iter(draws.values()))), len(cases)))
    size = max(_AT_ONCE // max(sum(math.prod(family.shape or ()) for family in varying), 1), 1)
    every = {name: own.expand(len(result), *own.shape) for name, own in values.items()} | dict(draws)
    for start in range(0, len(result), size):
        some = {name: own[start : start + size] for name, own in every.items()}
        count = min(size, len(result) - start)
        drawn = likelihood.tables(some, varying, count)
        for number in range(count):
            result[start + number] = likelihood.each_row(
                tables | {name: own[number] for name, own in drawn.items()},
                {name: own[number] for name, own in some.items()},
            )
    return result
