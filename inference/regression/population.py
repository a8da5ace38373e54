"""The roots of a fitted diagram follow a weighted list of rows, which keeps every dependence among them."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor
from torch.distributions import Normal, constraints

from causalzoo.inference.learning.units import Units
from causalzoo.inference.regression.dictionary import location_and_scale
from causalzoo.inference.regression.noise import Scored
from causalzoo.scm.expressions import Call, Input, constant
from causalzoo.scm.laws import Categorical, Ordinal
from causalzoo.scm.model import Model, Parameter, Variable
from causalzoo.scm.numeric import Continuous
from causalzoo.scm.states import State

MISMATCH = 1e-12  # the chance of a state that is not the row's, so that a new kind of case is not impossible


@dataclass(frozen=True, eq=False)
class Population:
    """`cases` stand behind each row, and give it its `weights`. A draw adds `shifts @ loadings` to those."""

    columns: Mapping[str, np.ndarray]
    weights: np.ndarray
    cases: np.ndarray
    loadings: Any

    def plain(self) -> dict[str, Any]:
        own = self.loadings.tocoo()
        loadings = [*own.coords, own.data, own.shape]
        return {"columns": self.columns, "weights": self.weights, "cases": self.cases, "loadings": loadings}

    @classmethod
    def from_plain(cls, plain: Mapping[str, Any]) -> "Population":
        *places, values, shape = plain["loadings"]
        return cls(**{**plain, "loadings": sparse.csr_array((values, places), tuple(shape))})

    @classmethod
    def of_cells(cls, columns: Mapping[str, np.ndarray], cases: np.ndarray) -> "Population":
        """A few rows, each with a shift of its own."""
        return cls(columns, cases, cases, sparse.eye_array(len(cases), format="csr"))

    def __len__(self) -> int:
        return len(self.weights)

    @property
    def is_small(self) -> bool:
        """Whether it is a few rows of states, which the exact engine takes as one more table."""
        return len(self) <= 1024 and not self.bandwidths

    def __call__(self, shifts: Tensor) -> Tensor:
        """The rows' chances."""
        flat = shifts.detach().cpu().numpy().reshape(-1, shifts.shape[-1])
        weights = np.maximum(self.weights + flat @ self.loadings, 1e-9 * self.weights)
        weights /= weights.sum(1, keepdims=True)
        return torch.as_tensor(weights).to(shifts).reshape(*shifts.shape[:-1], -1)

    def share_outside(self, name: str, low: float, high: float) -> float:
        return float(
            np.average((self.columns[name] < low) | (self.columns[name] > high), weights=self.weights)
        )

    @cached_property
    def bandwidths(self) -> dict[str, float]:
        """How near a row must lie to a number that is seen. Half the usual, as bias has no interval."""
        numbers = {name: own for name, own in self.columns.items() if own.dtype.kind == "f"}
        narrowing = max(min(self.weights.sum(), len(self)), 1) ** -0.2 / 2
        return {
            name: narrowing * location_and_scale(own[:: len(own) // 20_000 + 1])[1]
            for name, own in numbers.items()
        }

    def variables(
        self, name: str, states: Mapping[str, Sequence[State] | None]
    ) -> tuple[dict[str, Variable], Parameter]:
        """An internal variable `name` that picks a row, and the roots, which read theirs from it."""
        shifts = torch.zeros(self.loadings.shape[0], dtype=torch.float64)
        parameter = Parameter(f"shifts({name})", shifts, Normal(shifts, 1.0, validate_args=False))
        chances: Any = Call((len(self),), self, (Input((len(shifts),), parameter.name),))
        rows: Any = range(len(self))
        found: dict[str, Variable] = {
            name: Rows(name, rows, Ordinal(chances), (), (parameter.name,), internal=True, population=self)
        }
        for root, column in self.columns.items():
            own: Any = states[root]
            values = torch.from_numpy(column if own is None else column.astype(np.int16))
            value: Any = Call((), _Column(values), (Input((), name),))
            if own is None:
                law: Any = OwnValue(Nearby(loc=value, bandwidth=self.bandwidths[root]))
            else:
                law = Categorical(Call((len(own),), _OwnState(len(own)), (value,)))  # type: ignore[arg-type]
            found[root] = Root(root, own and tuple(own), law, (name,))
        return found, parameter


def population_of(
    columns: Mapping[str, np.ndarray],
    cases: np.ndarray,
    units: Units,
    shifts: np.ndarray,
    imputation: np.ndarray | None = None,
) -> tuple[Population, np.ndarray]:
    """The rows in `columns` of the given `cases`, and the draws of their shifts.

    A case with blanks has a row for each `imputation`, counted from 0, and any other has -1 there. The draws
    take the imputations in turn.
    """
    share, loadings = np.ones(len(cases)), units.fold(cases)
    if imputation is not None and (count := int(imputation.max()) + 1):
        imputed = np.flatnonzero(imputation >= 0)
        share[imputed] = 1 / count
        own = sparse.csr_array(
            (units.weights[cases[imputed]] / count, (imputation[imputed], imputed)), (count, len(cases))
        )
        loadings = sparse.vstack([loadings * share, own], "csr")
        shifts = np.hstack([shifts, count * np.eye(count)[np.arange(len(shifts)) % count] - 1])
    population = merged(columns, units.weights[cases] * share, units.counts[cases] * share, loadings)
    if len(population) > shifts.shape[1] // 4:
        return population, shifts
    own = sparse.eye_array(len(population), format="csr")
    return replace(population, loadings=own), shifts @ population.loadings


def indicators(codes: np.ndarray, count: int) -> Any:
    """(rows, count), with a 1 at each row's code."""
    return sparse.csr_array((np.ones(len(codes)), codes, np.arange(len(codes) + 1)), (len(codes), count))


def _ranks(codes: np.ndarray) -> np.ndarray:
    """Among the distinct codes. Counting is faster than sorting, where it takes no more room."""
    if codes.max() > 4 * len(codes):
        return np.unique(codes, return_inverse=True)[1]
    return (np.bincount(codes) > 0).cumsum()[codes] - 1


def merged(
    columns: Mapping[str, np.ndarray], weights: np.ndarray, cases: np.ndarray, loadings: Any
) -> Population:
    """Equal rows become one. They are sorted, so that an even sample of them is a stratified one."""
    kind = np.zeros(len(weights), int)
    for column in columns.values():
        if kind.max() + 1 == len(kind):  # as soon happens with numbers
            break
        codes = np.unique(column, return_inverse=True)[1] if column.dtype.kind == "f" else column
        kind = _ranks(kind * (int(codes.max()) + 1) + codes)
    first = np.empty(kind.max() + 1, int)
    first[kind] = np.arange(len(kind))
    rows = {name: own[first] for name, own in columns.items()}
    sums = np.bincount(kind, weights), np.bincount(kind, cases)
    return Population(rows, *sums, loadings @ indicators(kind, len(first)))


@dataclass(frozen=True, eq=False, repr=False)
class Rows(Variable):
    population: Population = field(kw_only=True)


@dataclass(frozen=True, eq=False, repr=False)
class Root(Variable):
    dated: bool = False

    @cached_property
    def alone(self) -> Variable:
        """The root with a law that allows any value, for questions in which it is always seen or set."""
        if self.states is None:
            zero = constant(torch.zeros((), dtype=torch.float64))
            return Variable(self.name, None, OwnValue(Nearby(loc=zero, bandwidth=math.inf)))
        even: Any = constant(torch.full((len(self.states),), 1 / len(self.states), dtype=torch.float64))
        return Variable(self.name, self.states, Categorical(even))


def rows_of(model: Model) -> Rows | None:
    """A model's population, which stands first in it."""
    first = next(iter(model.mechanisms.values()))
    return first if type(first) is Rows else None


def without_population(model: Model) -> Model:
    def build() -> Model:
        mechanisms = {
            name: getattr(own, "alone", own) for name, own in model.mechanisms.items() if not own.internal
        }
        return Model(model.name, mechanisms, model.parameters)

    return model.cache.remember(Rows, build)


@dataclass(frozen=True, eq=False)
class _Column:
    values: Tensor

    def __call__(self, row: Tensor) -> Tensor:
        return self.values.to(row.device)[row]


@dataclass(frozen=True)
class _OwnState:
    count: int

    def __call__(self, state: Tensor) -> Tensor:
        own = state.unsqueeze(-1) == torch.arange(self.count, device=state.device)
        return own.double() * (1 - self.count * MISMATCH) + MISMATCH


class Nearby(Scored):
    """Draws are `loc` itself, so nobody is invented. A value that is seen is likelier the nearer it lies."""

    support, has_moments = constraints.real, False
    loc: Tensor
    bandwidth: float

    def from_score(self, z: Tensor) -> Tensor:
        return self.loc + 0 * z

    def to_score(self, value: Tensor) -> Tensor:
        return torch.where(value >= self.loc, math.inf, -math.inf).double()

    def log_prob(self, value: Tensor) -> Tensor:
        if self.bandwidth == math.inf:
            return value.new_zeros(()).expand(value.shape)
        return ((value - self.loc) / self.bandwidth) ** 2 / -2 - math.log(self.bandwidth * math.tau**0.5)


@dataclass(frozen=True)
class OwnValue(Continuous):
    def scores(self, low: Tensor, high: Tensor) -> tuple[Tensor, Tensor]:
        below = low.nextafter(low.new_tensor(-math.inf))
        return self.distribution.to_score(below), self.distribution.to_score(high)

    def abduct(self, value: Tensor, fresh: Tensor) -> Tensor:
        return fresh
