"""Variables of a declared model with no mechanism, which follow the data's rows as a diagram's roots do."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from causalzoo.inference.regression.groups import opened
from causalzoo.inference.regression.population import Population
from causalzoo.scm.model import Model


def with_rows(model: Model, population: Population | Mapping[str, Any]) -> Model:
    """`population` may be the plain data of a saved fit. Any earlier one is replaced."""
    population = population if isinstance(population, Population) else opened(population)
    own = {name: variable for name, variable in model.mechanisms.items() if not variable.internal}
    name = "Population"
    while name in own:
        name += "'"
    added, shifts = population.variables(name, {root: model.states(root) for root in population.columns})
    added = {key: replace(new, whole=key in own and own[key].whole) for key, new in added.items()}
    mechanisms = {name: added[name], **own, **added}
    parameters = {**model.parameters, shifts.name: shifts}
    return Model(model.name, mechanisms, parameters, model.story, model.zoo_options, model.returns)
