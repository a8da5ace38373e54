"""How many cases stand behind each combination of a variable's discrete parents."""

import math
from collections.abc import Hashable, Mapping

import numpy as np

from causalzoo.inference.learning.likelihood import count_cells
from causalzoo.inference.learning.problem import Problem

_MOST_COUNTED = 2**16  # combinations

Counts = dict[str, np.ndarray]


def case_counts(problem: Problem, expected: Mapping[str, np.ndarray]) -> tuple[Counts, Counts]:
    """The `counts` and `prior_cases` of a posterior, from the `expected` counts of the families' cells."""
    found, prior_cases = {}, {}
    tables, observed = problem.tables, problem.observed
    counts = tables.gathered(expected)
    totals, prior = tables.totals(counts), tables.totals(tables.prior)
    totals = np.append(totals, np.full(len(tables.constants), np.inf))
    prior = np.append(prior, np.zeros(len(tables.constants)))
    tied: dict[Hashable, list[str]] = {}
    for family in problem.families:
        name, variable = family.name, family.variable
        discrete = [parent for parent in variable.parents if problem.model.mechanisms[parent].states]
        cells = math.prod(len(problem.model.mechanisms[parent].states or ()) for parent in discrete)
        if not family.parameters:
            continue
        if name in tables.reads and family.parents == variable.parents:
            rows = tables.reads[name][..., 0]
            found[name], prior_cases[name] = np.asarray(totals[rows]), np.asarray(prior[rows])
            continue
        if family.shape and family.parents == variable.parents:
            found[name] = np.asarray(expected[name].sum(-1))
        elif cells <= _MOST_COUNTED and all(observed.seen[own].any() for own in (*discrete, name)):
            found[name] = count_cells(observed, discrete, observed.whole([*discrete, name]))
        else:
            continue
        tied.setdefault((family.parameters, found[name].shape), []).append(name)
    for names in tied.values():
        found.update(dict.fromkeys(names, np.asarray(np.sum([found[n] for n in names], 0))))
    return found, prior_cases
