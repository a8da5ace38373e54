"""A fitted diagram whose roots have plain mechanisms in place of its population, for what needs those."""

import math
from typing import Any

import numpy as np
import torch

from causalzoo.inference.learning.units import Units
from causalzoo.inference.numerics.seeds import derived
from causalzoo.inference.regression import families
from causalzoo.inference.regression.learner import Task, learn_mechanisms
from causalzoo.inference.regression.parts import Observations
from causalzoo.inference.regression.population import Population, rows_of
from causalzoo.inference.regression.regression import Guide
from causalzoo.scm.expressions import constant
from causalzoo.scm.laws import Categorical
from causalzoo.scm.model import Model, Variable
from causalzoo.scm.nesting import map_leaves
from causalzoo.scm.tabulation import lookup

_MOST_CELLS = 2**16


def with_independent_roots(model: Model) -> Model:
    """Each root has its own distribution, as the diagram alone would have it. That gives a case a density."""
    roots = [root for root, _ in _marginals(model)]
    return model.cache.remember(with_independent_roots, lambda: _replaced(model, roots)) if roots else model


def optimism(model: Model) -> float:
    """By how much those distributions flatter the log density of a case that they were fitted to."""
    rows = rows_of(model)
    return 0.0 if rows is None else sum(size for _, size in _marginals(model)) / rows.population.cases.sum()


def _marginals(model: Model) -> list[tuple[Variable, float]]:
    if (rows := rows_of(model)) is None:
        return []
    roots = (model.mechanisms[name] for name in rows.population.columns)
    return model.cache.remember(_marginals, lambda: [_marginal(rows.population, own) for own in roots])


def with_root_tables(model: Model) -> Model:
    """Each root is a table given those before it, if the roots are discrete and that is small."""
    rows = rows_of(model)
    names = [] if rows is None else list(rows.population.columns)
    sizes = [len(model.mechanisms[name].states or ()) for name in names]
    if rows is None or not 0 < math.prod(sizes) <= _MOST_CELLS:
        return model
    return _replaced(
        model,
        [
            _table(rows.population, model.mechanisms[name], names[:at], sizes[:at])
            for at, name in enumerate(names)
        ],
    )


def _replaced(model: Model, roots: list[Variable]) -> Model:
    mechanisms = {own.name: own for own in roots}
    mechanisms |= {
        name: own for name, own in model.mechanisms.items() if name not in mechanisms and not own.internal
    }
    return Model(model.name, mechanisms, model.parameters)


def _table(population: Population, root: Variable, parents: list[str], sizes: list[int]) -> Variable:
    counts = np.full((*sizes, len(root.states or ())), 1e-12)
    np.add.at(counts, tuple(population.columns[name] for name in (*parents, root.name)), population.weights)
    rows: Any = lookup(constant(torch.from_numpy(counts / counts.sum(-1, keepdims=True))), parents)
    return Variable(root.name, root.states, Categorical(rows), tuple(parents))


def _marginal(population: Population, root: Variable) -> tuple[Variable, float]:
    """A root's own distribution, and how many numbers it took from the data."""
    values = population.columns[root.name]
    if root.states is not None:
        return _table(population, root, [], []), len(np.unique(values)) - 1
    rows = Observations({}, values, np.arange(len(values)), Units(population.weights))
    candidates = [families.Normal(), *families.candidates(values, graded=True, nonnegative=False)]
    (learned,) = learn_mechanisms([Task(rows, Guide({}), candidates, derived(0, root.name))])
    law = map_leaves(learned.mechanism.law_at(learned.values, []), torch.Tensor, constant)
    return Variable(root.name, None, law), learned.size
