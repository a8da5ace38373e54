"""The posterior of one block of parameters, which is independent of all the others.

A *point* holds the logs of the conjugate tables' cells and then, from `split` on, the *free* coordinates of
the other parameters.
"""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, NamedTuple, NoReturn

import numpy as np
import torch
from torch import Tensor

from causalzoo.inference.learning.conjugate import Tables
from causalzoo.inference.learning.likelihood import KnownTerms, Likelihood, as_table
from causalzoo.inference.learning.log_terms import TINY, Family, log_table
from causalzoo.inference.learning.newton import Density, differentiated, value_and_gradient
from causalzoo.inference.learning.observed_data import ObservedData
from causalzoo.inference.learning.space import Space
from causalzoo.inference.settings import Settings
from causalzoo.scm.errors import DataError, ModelError

_AMPLE = 100  # cases for each number, from which a group's effect is known apart from its prior


class Expected(NamedTuple):
    """The E step: the log posterior up to a constant, and each copy's share of its row.

    `counts` are of the cells of each family's table or log factor. `gradient` is along the free coordinates.
    """

    log_density: float
    counts: Mapping[str, np.ndarray] = {}
    shares: np.ndarray = np.zeros(0)
    gradient: np.ndarray = np.zeros(0)


class Problem:
    """`advance` is told of each step, for a progress bar."""

    def __init__(
        self,
        observed: ObservedData,
        families: Sequence[Family],
        names: Iterable[str],
        settings: Settings,
        advance: Callable[[int], Any] | None = None,
    ) -> None:
        self.observed, self.model, self.families = observed, observed.model, families
        self.executor, self.device, self.advance = settings.executor, settings.device, advance
        self.likelihood = Likelihood(observed, families, settings.device)
        self.marginal, self.tables = self.likelihood.marginal, Tables(self.model, families)
        self.cases, self.split = float(observed.cases.weights.sum()), len(self.tables.prior)
        others = [name for name in names if name not in self.tables.spans]
        size = sum(self.model.parameters[name].value.numel() for name in others)
        self.space = Space(self.model, others, standardised=self.cases < _AMPLE * size)
        self.shaped = [f for f in families if f.shape and f.parameters and f.name not in self.tables.reads]
        self.fixed = self.likelihood.tables({}, [family for family in families if not family.parameters])
        self.hidden = [family.name for family in families if family.name in observed.hidden]

    def __getstate__(self) -> dict[str, object]:
        return {**vars(self), "executor": None, "advance": None}

    def on(self, rows: np.ndarray | None, total: float = 0) -> "Problem":
        """The same parameters on some `rows`, weighted to stand for `total` cases, or else on all rows.

        Its points of integration are its own.
        """
        observed = self.observed
        if rows is not None:
            cases = observed.cases.take(rows)
            observed = ObservedData(
                self.model, replace(cases, weights=cases.weights * total / cases.weights.sum())
            )
        families = [observed.families[own.name] for own in self.families if own.name in observed.families]
        part = Problem(observed, families, (), Settings(device=self.device), self.advance)
        part.space = self.space
        return part

    @property
    def size(self) -> int:
        return self.split + self.space.size

    @cached_property
    def known(self) -> KnownTerms:
        """Every term in which nothing is blank, in whatever row."""
        return KnownTerms(self.observed, self.likelihood.families) if self.marginal else self.likelihood.known

    @property
    def censored(self) -> bool:
        return any(family.name in self.observed.ranges for family in self.families)

    def values(self, points: np.ndarray) -> dict[str, Tensor]:
        cells = self.tables.from_logs(points[..., : self.split])
        return {**self.tables.values(cells), **self.space.values(points[..., self.split :])}

    def parts(self, point: np.ndarray) -> tuple[dict[str, np.ndarray], dict[str, Tensor]]:
        """Every family's table, and the values of the parameters that are not conjugate."""
        values = self.space.values(point[self.split :])
        read = self.tables.of_families(self.tables.from_logs(point[: self.split]))
        return {**self.fixed, **read, **self.likelihood.tables(values, self.shaped)}, values

    def settle(self, point: np.ndarray) -> None:
        """Move any points of integration to the blanks' posterior, if these parameters allow one."""
        if self.marginal and self.marginal.copies:
            with suppress(ModelError, ValueError):
                self.likelihood.settle(*self.parts(point))

    def by_case(self, point: np.ndarray, settle: bool = False) -> np.ndarray:
        """Each row's log-likelihood."""
        if settle:
            self.settle(point)
        try:
            return np.nan_to_num(self.likelihood.each_row(*self.parts(point)), nan=-np.inf, neginf=-np.inf)
        except ModelError:
            return np.full(len(self.observed.cases), -np.inf)

    def refuse(self, point: np.ndarray) -> NoReturn:
        """Name the row that is impossible at this point, or else the parameters."""
        self.likelihood.refuse_impossible(*self.parts(point))
        names = ", ".join(parameter.name for parameter in self.space.parameters[:6])
        raise DataError(
            f"The likelihood or its gradient is not finite at any value tried for {names}. Check that "
            "their priors allow only values that the model can take, and that the data are on the scale it "
            "expects."
        )

    def known_density(self, free: Tensor) -> Tensor:
        """The log posterior of the free coordinates, given only the terms in which nothing is blank."""
        values, total = self.space.unpack(free)
        return total + self.known.total(values) + _weighed(self._log_tables(values), self.known.counts)

    def completed(self, counts: Mapping[str, np.ndarray]) -> Density:
        """The same given all the terms, had these expected `counts` been seen."""
        return partial(self._completed, counts)

    def _completed(self, counts: Mapping[str, np.ndarray], free: Tensor) -> Tensor:
        total, logs = self._terms(free)
        return total + _weighed(logs, counts)

    def _terms(self, free: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
        """The part of the log posterior that needs no counts, and the log tables and factors that do."""
        values, total = self.space.unpack(free)
        factors = self.marginal.log_factors(values) if self.marginal else {}
        return total + self.likelihood.known.total(values), self._log_tables(values) | factors

    def _log_tables(self, values: Mapping[str, Tensor]) -> dict[str, Tensor]:
        return {family.name: log_table(self.model, family, values) for family in self.shaped}

    def expect(self, point: np.ndarray, gradient: bool = False) -> Expected:
        """The log density is -inf where the data are impossible."""
        self._step()
        free = torch.tensor(point[self.split :], requires_grad=gradient)
        impossible = Expected(-math.inf, gradient=np.zeros(len(free)))
        with torch.set_grad_enabled(gradient):
            try:
                total, logs = self._terms(free)
            except (ModelError, ValueError):
                return impossible
            found = self._expected(self.tables.from_logs(point[: self.split]), total.item(), logs)
            if not found.log_density > -1e100:
                return impossible
            if gradient:
                found = found._replace(gradient=differentiated(total + _weighed(logs, found.counts), free)[1])
        return found

    def _expected(self, cells: np.ndarray, log_density: float, logs: Mapping[str, Tensor]) -> Expected:
        tables = self.fixed | self.tables.of_families(cells)
        tables |= {family.name: as_table(logs[family.name]) for family in self.shaped}
        log_density += self.tables.prior @ np.log(cells)
        counts = dict(self.likelihood.known.counts)
        for name, own in counts.items():
            seen = tables[name][own > 0]
            log_density += own[own > 0] @ np.log(np.maximum(seen, TINY)) if seen.all() else -math.inf
        if not self.marginal:
            return Expected(log_density, counts)
        factors = {name: own.detach().numpy() for name, own in logs.items() if name not in tables}
        by_row, shares, expected = self.marginal.expect(tables, factors, self.executor)
        counts |= {name: counts[name] + own if name in counts else own for name, own in expected.items()}
        return Expected(log_density + self.marginal.weights @ by_row, counts, shares)

    def value_and_gradient(self, point: np.ndarray, anchor: Any = 1.0) -> tuple[float, np.ndarray]:
        """The log posterior. A row's logs may all shift together, which the precision `anchor` restrains."""
        if not self.marginal and not self.split:
            self._step()
            return value_and_gradient(self.known_density, point)
        expected = self.expect(point, gradient=True)
        if expected.log_density == -math.inf:
            return -math.inf, np.zeros_like(point)
        logs = point[: self.split]
        cells, counts = self.tables.from_logs(logs), self.tables.posterior(expected.counts)
        shift = self.tables.totals(cells * (logs - np.log(cells)))
        gradient = counts - cells * (self.tables.totals(counts) + anchor * shift)
        return expected.log_density - (cells * anchor) @ shift**2 / 2, np.append(gradient, expected.gradient)

    def _step(self) -> None:
        if self.advance:
            self.advance(1)


def _weighed(logs: Mapping[str, Tensor], counts: Mapping[str, np.ndarray]) -> Any:
    """A factor without parameters has no counts."""
    return sum((torch.as_tensor(counts[name]) * own).sum() for name, own in logs.items() if name in counts)
