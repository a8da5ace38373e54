"""The ways that the world might be: values of parameters, posterior draws or rival models."""

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from causalzoo.inference.estimates import Estimate
from causalzoo.inference.fit_record import is_fitted
from causalzoo.inference.settings import Settings
from causalzoo.inference.solving import solve_draws
from causalzoo.queries.decisions.problems import several
from causalzoo.queries.decisions.sites import Site, changed
from causalzoo.queries.decisions.utility import Utility, ask_utility, method_of
from causalzoo.queries.evidence import Given
from causalzoo.queries.interventions import Do, world_of
from causalzoo.queries.text.decisions import scenario_text
from causalzoo.scm.errors import ImpossibleEvidenceError, QueryError, TooLargeError
from causalzoo.scm.model import Model
from causalzoo.scm.reading import as_model

MOST_SCENARIOS = 100_000
MOST_SITES = 5_000  # scenarios that differ in more than parameters, and so take a plan each


class Group(NamedTuple):
    """One scenario or, with `draws` of some parameters, one for each draw."""

    site: Site
    draws: Mapping[str, Tensor] | None = None

    def estimate(self, utility: Utility, policy: Do, given: Given, settings: Settings) -> Estimate:
        model = self.site.model
        world = world_of(model, self.site.under(policy))
        asked, estimate = ask_utility(model, utility, {world: 1.0}, [(world, given)], settings)
        if not self.draws:
            return estimate
        estimate = solve_draws(asked.model, asked.question, asked.columns, 1, self.draws, settings)
        if estimate.status.any():
            raise ImpossibleEvidenceError(
                "The evidence is impossible, or too rare to sample, in "
                f"{np.count_nonzero(estimate.status):,} of "
                "the scenarios. Leave those out, or leave out given=."
            )
        return estimate


class Means(NamedTuple):
    means: np.ndarray
    stderr: float
    method: str


class Scenarios(NamedTuple):
    kind: str
    labels: list[Any]
    groups: list[Group]

    def means(self, utility: Utility, policy: Do, given: Given, settings: Settings) -> Means:
        """One policy's mean utility in each scenario."""
        found = [group.estimate(utility, policy, given, settings) for group in self.groups]
        errors = [float(one.means_error.max()) for one in found if one.means_error is not None]
        means = np.concatenate([one.means[:, 0] for one in found if one.means is not None])
        return Means(means, max(errors, default=0.0), method_of(found))


def scenarios_of(source: Any, over: Any) -> Scenarios:
    if isinstance(source, Mapping | list | tuple):
        rivals = source if isinstance(source, Mapping) else dict(enumerate(source))
        if not rivals:
            raise QueryError("There are no rival models. Give one or more.")
        parts = {
            label: _of_model(as_model(model), [{}] if over is None else over)
            for label, model in rivals.items()
        }
        labels = [
            label if over is None else f"{label}, {own}" for label in parts for own in parts[label].labels
        ]
        groups = [group for part in parts.values() for group in part.groups]
        return Scenarios("rival model" if over is None else "scenario", labels, groups)
    model = as_model(source)
    if over is not None:
        return _of_model(model, over)
    if not is_fitted(model):
        raise QueryError(
            f"Say what is in doubt about {model.name}: pass over={{name: [values]}}, a list of rival "
            "models, or a fitted model."
        )
    draws = {name: model.posterior.draws[name] for name in model.parameters}
    return Scenarios(
        "posterior draw", list(range(len(next(iter(draws.values()))))), [Group(Site(model, {}), draws)]
    )


def _of_model(model: Model, over: Any) -> Scenarios:
    changes: Sequence[Any]
    if isinstance(over, Mapping) and over:
        axes = [several(f"The values of {name} in over", values) for name, values in over.items()]
        _check_count(math.prod(map(len, axes)), MOST_SCENARIOS)
        changes = [dict(zip(over, values, strict=True)) for values in itertools.product(*axes)]
    else:
        changes = several("over", over)
        _check_count(len(changes), MOST_SCENARIOS)
    sites = [changed(model, one, "over") for one in changes]
    labels = [scenario_text(place, one) for place, one in enumerate(changes)]
    names = dict.fromkeys(name for one in changes for name in one or ())
    if not names or any(site.do for site in sites):
        _check_count(len(sites), MOST_SITES)
        return Scenarios("scenario", labels, list(map(Group, sites)))
    draws = {name: torch.stack([site.model.parameters[name].value for site in sites]) for name in names}
    return Scenarios("scenario", labels, [Group(Site(model, {}), draws)])


def _check_count(count: int, most: int) -> None:
    if count > most:
        raise TooLargeError(f"over makes {count:,} scenarios, and the limit is {most:,}. Give fewer values.")
