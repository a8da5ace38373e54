"""Parameters that are tables of probabilities, and that mechanisms read cell by cell. They are conjugate."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.distributions import Beta, Dirichlet, Independent, Uniform

from causalzoo.inference.learning.log_terms import Family, log_table
from causalzoo.inference.learning.shrinkage import TablePrior, learned_prior, vague_prior
from causalzoo.inference.learning.space import spans_of
from causalzoo.inference.numerics.seeds import generator
from causalzoo.scm.batching import Select
from causalzoo.scm.errors import ModelError
from causalzoo.scm.expressions import Call, Input, evaluate
from causalzoo.scm.model import Model, Parameter, Variable

LITTLE = 5.0  # cases, below which a row of a table has little data
_AMPLE = 100  # cases in a row, beside which one more counts for nothing


@dataclass(frozen=True, eq=False)
class FreeTable(Parameter):
    """A table with the default prior: one even case a row, unless `shrinkage` learns better."""

    @classmethod
    def of(cls, name: str, shape: Sequence[int]) -> "FreeTable":
        even = torch.full(tuple(shape), 1 / shape[-1], dtype=torch.float64)
        return cls(name, even, Dirichlet(even, validate_args=False))


def concentration(parameter: Parameter) -> np.ndarray | None:
    """The prior as Dirichlet counts, if it is one. A chance p has the two cells (1 - p, p)."""
    if isinstance(parameter, FreeTable):
        return parameter.prior.concentration.numpy()
    if parameter.parameters:
        return None
    prior, shape = evaluate(parameter.prior, {}), parameter.value.shape
    while isinstance(prior, Independent) or type(prior).__name__ == "ExpandedDistribution":
        prior = prior.base_dist
    if isinstance(prior, Dirichlet):
        return np.broadcast_to(prior.concentration.double().numpy(), shape)
    if isinstance(prior, Beta):
        return np.broadcast_to(prior._dirichlet.concentration.double().numpy()[..., ::-1], (*shape, 2))
    if isinstance(prior, Uniform) and (prior.low == 0).all() and (prior.high == 1).all():
        return np.ones((*shape, 2))
    return None


class Tables:
    """The cells of the conjugate parameters of `families`, end to end in one vector.

    `reads` gives, for each family that reads them, each cell's place in that vector followed by `constants`.
    """

    def __init__(self, model: Model, families: Sequence[Family]) -> None:
        self.model, self.learned = model, dict[str, TablePrior]()
        names = dict.fromkeys(name for family in families for name in family.parameters)
        priors = {name: own for name in names if (own := concentration(model.parameters[name])) is not None}
        dropped = {above for parameter in model.parameters.values() for above in parameter.parameters}
        while True:
            priors = {name: own for name, own in priors.items() if name not in dropped}
            self._arrange(priors)
            readers = [family for family in families if not priors.keys().isdisjoint(family.parameters)]
            reads = {family: self._read(family) for family in readers}
            dropped = {name for family, own in reads.items() if own is None for name in family.parameters}
            if not dropped:
                break
        self.reads = {family.name: own for family, own in reads.items() if own is not None}

    def _arrange(self, priors: Mapping[str, np.ndarray]) -> None:
        self.shapes = {name: own.shape for name, own in priors.items()}
        self.spans = spans_of({name: own.size for name, own in priors.items()})
        self.prior = np.concatenate([np.zeros(0), *(own.ravel() for own in priors.values())])
        widths = [np.full(math.prod(shape[:-1]), shape[-1]) for shape in self.shapes.values()]
        self.widths = np.concatenate([np.zeros(0, np.intp), *widths])
        self.starts, self.constants = self.widths.cumsum() - self.widths, np.zeros(0)

    def _read(self, family: Family) -> np.ndarray | None:
        """Found by trial: the family's table is worked out for two sets of cells that all differ."""
        if family.shape is None or not self.spans.keys() >= set(family.parameters):
            return None
        if is_lookup(family) and self.shapes[family.parameters[0]] == family.shape:
            span = self.spans[family.parameters[0]]
            return np.arange(span.start, span.stop).reshape(family.shape)
        one, other = (self.normalised(own) for own in generator(0).uniform(1, 2, (2, len(self.prior))))
        try:
            first, second = (
                log_table(self.model, family, self.values(own)).exp().numpy() for own in (one, other)
            )
        except ModelError:
            return None
        order = one.argsort()
        place = order[np.searchsorted(one[order], first - 1e-14).clip(max=len(one) - 1)]
        constant = (first == second).all(-1)
        matches = (np.abs(one[place] - first) + np.abs(other[place] - second) < 1e-12).all(-1)
        if not (matches | constant).all():
            return None
        fixed = np.where(first[constant] > 1e-290, first[constant], 0)
        place[constant] = len(one) + len(self.constants) + np.arange(fixed.size).reshape(fixed.shape)
        self.constants = np.append(self.constants, fixed)
        return place

    def totals(self, cells: np.ndarray) -> np.ndarray:
        """For each cell, along the last axis, the sum of its row."""
        return np.add.reduceat(cells, self.starts, -1).repeat(self.widths, -1) if len(self.starts) else cells

    def normalised(self, cells: np.ndarray) -> np.ndarray:
        return cells / self.totals(cells)

    def of_families(self, cells: np.ndarray) -> dict[str, np.ndarray]:
        cells = np.append(cells, self.constants)
        return {name: cells[place] for name, place in self.reads.items()}

    def gathered(self, counts: Mapping[str, np.ndarray]) -> np.ndarray:
        """The families' counts, added up in the cells that they read."""
        if not self.reads:
            return np.zeros(0)
        places = np.concatenate([place.ravel() for place in self.reads.values()])
        weights = np.concatenate([counts[name].ravel() for name in self.reads])
        return np.bincount(places, weights, len(self.prior))[: len(self.prior)]

    def posterior(self, counts: Mapping[str, np.ndarray]) -> np.ndarray:
        """The Dirichlet's counts: those of the families, and the prior's."""
        return self.gathered(counts) + self.prior

    def values(self, cells: np.ndarray) -> dict[str, Tensor]:
        """The parameters, with the leading axes that `cells` has."""
        found = {}
        for name, span in self.spans.items():
            own = cells[..., span].reshape(cells.shape[:-1] + self.shapes[name])
            is_chance = len(self.shapes[name]) > self.model.parameters[name].value.ndim
            found[name] = torch.from_numpy(np.array(own[..., 1] if is_chance else own))
        return found

    def cells(self, values: Mapping[str, Tensor]) -> np.ndarray:
        parts = [np.zeros(0)]
        for name, shape in self.shapes.items():
            own = values[name].numpy()
            parts.append((np.stack([1 - own, own], -1) if own.ndim < len(shape) else own).ravel())
        return np.concatenate(parts)

    def free_tables(self, cells: np.ndarray) -> dict[str, np.ndarray]:
        """The parts of `cells` that belong to tables with the default prior and with parents."""
        return {
            name: cells[self.spans[name]].reshape(shape)
            for name, shape in self.shapes.items()
            if isinstance(self.model.parameters[name], FreeTable) and len(shape) > 1 and shape[-1] > 1
        }

    def learn_priors(self, counts: np.ndarray, seen: Mapping[str, float]) -> None:
        """`seen` gives the tables whose priors are learned, and the share of their `counts` that was seen."""
        for name, own in self.free_tables(counts).items():
            if name in seen:
                self.learned[name] = learned_prior(own, seen[name])
                self.prior[self.spans[name]] = self.learned[name].counts()

    def prior_draws(self, counts: np.ndarray, draws: int, random: np.random.Generator) -> np.ndarray:
        """(draws, cells) of `prior`, under the uncertainty that the rows of each free table share."""
        found = np.tile(self.prior, (draws, 1))
        for name, own in self.free_tables(counts).items():
            if name in self.learned or own.sum(-1).min() < _AMPLE:
                found[:, self.spans[name]] = (self.learned.get(name) or vague_prior(own)).draws(draws, random)
        return found

    def from_logs(self, logs: np.ndarray) -> np.ndarray:
        """Rows of probabilities that are proportional to exp(logs), none of them zero."""
        if not len(self.starts):
            return logs
        logs = logs - np.maximum.reduceat(logs, self.starts, -1).repeat(self.widths, -1)
        return self.normalised(np.exp(np.maximum(logs, -34)))


def log_gammas(shapes: np.ndarray, draws: int, random: np.random.Generator) -> np.ndarray:
    """Logs of gamma draws, which for a small shape would themselves round to zero."""
    size = draws, shapes.shape[-1]
    return np.log(random.standard_gamma(shapes + 1, size)) - random.standard_exponential(size) / shapes


def reads_by_parents(variable: Variable) -> bool:
    """Whether the law is `parameter[parents]`, with the parents in their order."""
    rows = vars(variable.law).get("probs")
    whole = Select(len(variable.parents) + 1, (None,) * len(variable.parents) + (slice(None),))
    operands = rows.operands if isinstance(rows, Call) and rows.function == whole else (rows,)
    names = [isinstance(one, Input) and one.name for one in operands]
    return len(variable.parameters) == 1 and names == [*variable.parameters, *variable.parents]


def is_lookup(family: Family) -> bool:
    return family.parents == family.variable.parents and reads_by_parents(family.variable)
