"""A fitted mechanism's coefficients, in the data's units."""

import itertools
from typing import Any

import numpy as np
import pandas as pd

from causalzoo.inference.fit_record import Fit
from causalzoo.inference.learning.conjugate import reads_by_parents
from causalzoo.inference.regression.blueprints import Regressed
from causalzoo.inference.regression.parts import SPREAD
from causalzoo.inference.regression.population import Root
from causalzoo.inference.regression.terms import in_own_units
from causalzoo.queries.text.mechanisms import input_states, part_text, scale_text, term_text
from causalzoo.scm.errors import QueryError
from causalzoo.scm.model import Variable
from causalzoo.scm.options import check_level


def coefficients(fit: Fit, name: str, level: float) -> Any:
    check_level(level)
    variable = mechanism_of(fit, name)
    if isinstance(variable, Root) or not variable.parameters:
        raise QueryError(
            f"{name} has no coefficients, as it is a root or was not fitted. Ask about its distribution "
            "with observe."
        )
    every = {
        key: np.concatenate([fit.parameter_values[key][None], fit.posterior.draws[key]])
        for key in variable.parameters
    }
    found = (
        _by_term(fit, variable, every) if isinstance(variable, Regressed) else _by_entry(fit, variable, every)
    )
    values = np.array(list(found.values()))
    lower, upper = np.quantile(values[:, 1:], [(1 - level) / 2, (1 + level) / 2], 1)
    table = pd.DataFrame(
        {"estimate": values[:, 0], "lower": lower, "upper": upper}, pd.Index(found, name="term")
    )
    if isinstance(variable, Regressed):
        table.attrs["scale"] = scale_text(variable)
    return table


def mechanism_of(fit: Fit, name: str) -> Variable:
    """A variable or, for the name of a column of long data, its last slice."""
    slices = [
        own for own in fit.mechanisms if own.rpartition("_")[0] == name and own.rpartition("_")[2].isdigit()
    ]
    return fit.variable(slices[-1] if slices and name not in fit.mechanisms else name)


def _by_term(fit: Fit, variable: Regressed, every: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    found: dict[str, np.ndarray] = {}
    states = input_states(fit, variable)
    for part, predictor in variable.mechanism.predictors.items():
        if part == SPREAD:
            continue
        prefix = part_text(part, states)
        for term, own in in_own_units(predictor.terms, every[f"{part}({variable.key})"].T):
            label = prefix + term_text(term, states)
            found[label] = found.get(label, 0) + own
    return found


def _by_entry(fit: Fit, variable: Variable, every: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """A table's chances, or the entries of a declared model's parameters."""
    found = {}
    for key, own in every.items():
        members = [fit.mechanisms[name] for name in (*variable.parents, variable.name)]
        tabled = reads_by_parents(variable) and own.shape[1:] == tuple(
            len(one.states or ()) for one in members
        )
        axes = (
            [[f"{one.name}={state}" for state in one.states or ()] for one in members]
            if tabled
            else [list(map(str, range(size))) for size in own.shape[1:]]
        )
        for cell, column in zip(itertools.product(*axes), own.reshape(len(own), -1).T, strict=True):
            found[f"{key}[{', '.join(cell)}]" if cell else key] = column
    return found
