"""A model as an ordinary Pyro program: priors as sites, a plate over the cases, and no noise sites."""

from collections.abc import Collection, Mapping
from contextlib import nullcontext
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyro
import pyro.distributions as dist
import torch
from torch import Tensor

from causalzoo.inference.learning.cases import as_tensors, filled
from causalzoo.inference.learning.censoring import onto_support
from causalzoo.inference.learning.observed_data import ObservedData
from causalzoo.scm.errors import DataError
from causalzoo.scm.expressions import Expression, evaluate
from causalzoo.scm.laws import Deterministic, Discrete, Law
from causalzoo.scm.model import Model, Parameter, Variable
from causalzoo.scm.sites import Site


class _Plain(Site):
    def __call__(self, sample_shape: Any = ()) -> Tensor:
        return self.sample(sample_shape)

    def expand(self, batch_shape: Any, _instance: Any = None) -> "_Plain":
        return _Plain(self.name, self.law, self.states, batch_shape)


@dataclass(frozen=True, eq=False)
class Simulator:
    """Draws one case. The `written` parameters keep their values unless a handler gives them others."""

    model: Model
    written: Collection[str]

    def __call__(self) -> dict[str, Tensor]:
        values, known = _priors(self.model, self.written), dict[Expression, Tensor]()
        for name, variable in self.model.mechanisms.items():
            law = evaluate(variable.law, values, known)
            if isinstance(law, Deterministic):
                values[name] = pyro.deterministic(name, law.value, event_dim=0)
            else:
                values[name] = _latent(name, variable, _site(variable, law))
        return {name: values[name] for name in self.model.variables}


@dataclass(frozen=True, eq=False)
class Observer:
    """Observes the cases. The blanks of a column X are the site `X_blank`, if they matter."""

    observed: ObservedData

    def __post_init__(self) -> None:
        observed = self.observed
        for name in observed.cases.columns:
            variable = observed.model.mechanisms[name]
            if not variable.law.noise and (observed.seen[name] & ~observed.whole(variable.parents)).any():
                raise DataError(
                    f"{name} has no noise, and is filled where a parent of it is blank. Pyro cannot observe "
                    "that. Leave the column out, or use fit."
                )

    @cached_property
    def _columns(self) -> Mapping[str, Tensor]:
        return as_tensors({name: filled(own) for name, own in self.observed.columns.items()})

    def __call__(self) -> None:
        observed, count = self.observed, len(self.observed.cases)
        values, known = _priors(observed.model, ()), dict[Expression, Tensor]()
        imputed = {name: self._imputed(name) for name in observed.open if observed.seen[name].any()}
        weights = (
            pyro.poutine.scale(scale=torch.tensor(observed.cases.weights))
            if observed.weighted
            else nullcontext()
        )
        with pyro.plate("cases", count, dim=-1), weights:
            for name, variable in observed.model.mechanisms.items():
                is_computed = name in observed.computed and not observed.seen[name].all()
                if name not in observed.families and not is_computed:
                    values[name] = self._columns.get(name, torch.zeros((), dtype=torch.long))
                    continue
                law = evaluate(variable.law, values, known)
                if isinstance(law, Deterministic):
                    values[name] = law.value if variable.states is None else law.value.long()
                elif observed.seen[name].any():
                    values[name] = self._observed(variable, _site(variable, law), imputed.get(name))
                else:
                    values[name] = _latent(name, variable, _site(variable, law))

    def _observed(self, variable: Variable, site: _Plain, imputed: Tensor | None) -> Tensor:
        name, observed = variable.name, self.observed
        column = self._columns[name] if imputed is None else imputed
        rows = torch.tensor(np.array(observed.seen[name] if imputed is None else observed.needed[name]))
        pyro.sample(name, site if rows.all() else site.mask(rows), obs=column)
        if name not in observed.open or imputed is not None:
            return column
        return torch.where(rows, column, _latent(f"{name}_blank", variable, site.mask(~rows)))

    def _imputed(self, name: str) -> Tensor | None:
        """A column of numbers with free values in its blanks, which its own site then scores."""
        variable = self.observed.model.mechanisms[name]
        if variable.states is not None or not variable.law.noise:
            return None
        blank = torch.from_numpy(self.observed.open[name])
        start = dist.Normal(torch.zeros(int(blank.sum()), dtype=torch.float64), 1.0)
        flat = dist.TransformedDistribution(start, [onto_support(variable)]).to_event(1).mask(False)
        return self._columns[name].masked_scatter(blank, pyro.sample(f"{name}_blank", flat))


def _site(variable: Variable, law: Law) -> _Plain:
    return _Plain(variable.name, law, variable.states, law.batch_shape)


def _latent(name: str, variable: Variable, site: Any) -> Tensor:
    discrete = isinstance(variable.law, Discrete)
    value = pyro.sample(name, site, infer={"enumerate": "parallel"} if discrete else None)
    return value.long() if discrete else value.double()


def _priors(model: Model, written: Collection[str]) -> dict[str, Tensor]:
    values: dict[str, Tensor] = {}
    for name, parameter in model.parameters.items():
        if name in written:
            values[name] = pyro.deterministic(name, parameter.value)
        else:
            values[name] = pyro.sample(name, _whole(model, parameter, values)).double()
    return values


def _whole(model: Model, parameter: Parameter, values: Mapping[str, Tensor]) -> Any:
    """The prior, with all the parameter's entries as one event."""
    prior = evaluate(parameter.prior, values)
    above = ((values[name], model.parameters[name].value.ndim) for name in parameter.parameters)
    particles = torch.broadcast_shapes(*(value.shape[: value.ndim - rank] for value, rank in above))
    own = prior if particles else None
    while own is not None:  # its shapes were recorded for one value of the other parameters
        own._batch_shape, own = particles + own._batch_shape, vars(own).get("base_dist")
    entries = parameter.value.shape[: parameter.value.ndim - len(prior.event_shape)]
    return dist.Independent(prior.expand(torch.broadcast_shapes(prior.batch_shape, entries)), len(entries))
