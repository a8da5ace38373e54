"""Turn the tables that are written out in a model into unknowns."""

import math
from collections.abc import Collection
from dataclasses import replace

import numpy as np
import torch

from causalzoo.inference.learning.conjugate import FreeTable
from causalzoo.inference.learning.observed_data import MOST_TABULAR
from causalzoo.scm.expressions import Input
from causalzoo.scm.laws import Discrete
from causalzoo.scm.model import Model
from causalzoo.scm.tabulation import lookup, state_counts, table


def written_tables(model: Model, keep: Collection[str]) -> tuple[list[str], list[str]]:
    """Of the noisy mechanisms without parameters, those that become free tables and those that stay."""
    freed, written = [], []
    for name, variable in model.mechanisms.items():
        if variable.parameters or not variable.law.noise or variable.agent is not None:
            continue
        shape = state_counts(model, variable) or []
        small = shape and math.prod(shape) <= MOST_TABULAR
        if name in keep or not (small and isinstance(variable.law, Discrete)):
            written.append(name)
        # A table of zeros and ones is a function of the parents, with nothing to learn.
        elif not variable.parents or np.count_nonzero(table(model, variable)) > math.prod(shape[:-1]):
            freed.append(name)
    return freed, written


def with_free_tables(model: Model, names: Collection[str]) -> Model:
    """The written numbers stay as the parameters' values, and play no part in their priors."""
    if not names:
        return model
    mechanisms, parameters = dict(model.mechanisms), dict(model.parameters)
    for name in names:
        variable, key = model.mechanisms[name], f"P({name})"
        while key in parameters or key in mechanisms:
            key += "'"
        rows = torch.tensor(table(model, variable))
        parameters[key] = replace(FreeTable.of(key, rows.shape), value=rows)
        law = replace(variable.law, probs=lookup(Input(tuple(rows.shape), key), variable.parents))  # type: ignore[type-var]
        mechanisms[name] = replace(variable, law=law, parameters=(key,))
    return replace(model, mechanisms=mechanisms, parameters=parameters, function=None)
