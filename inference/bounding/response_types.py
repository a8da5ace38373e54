"""Sharp bounds on a binary treatment's effect under any hidden confounding, by linear programming.

A unit's response type is its pair of potential outcomes (untreated, treated). Data come in arms: groups
with the same mix of response types that come by their treatment in different ways. A survey is one arm, a
trial two, and an instrument gives one for each of its values. The unknowns are each arm's shares of
(treatment taken, outcome if untreated, outcome if treated). Arms that agree on the mix can always be glued
into one population, so this equals Balke and Pearl's program, yet grows only linearly with the arms.
"""

import numpy as np

from causalzoo.scm.errors import DataError

TAKEN, IF_UNTREATED, IF_TREATED = np.indices((2, 2, 2)).reshape(3, 8)
OUTCOME = np.where(TAKEN, IF_TREATED, IF_UNTREATED)

# HiGHS's tolerance is an absolute 1e-7, which would swallow rare outcomes if the shares summed to 1.
_POPULATION = 1e5
_INFEASIBLE = 2


def mean_range(arms: np.ndarray, score: np.ndarray) -> tuple[float, float] | None:
    """The least and greatest mean score in the first arm, or None if no population fits all the arms.

    `arms[a, x, y]` is P(treatment x, outcome y) in arm a. `score` has a value for each of the eight kinds
    of unit, and is written in terms of TAKEN, IF_UNTREATED and IF_TREATED.
    """
    from scipy import sparse
    from scipy.optimize import linprog

    count = len(arms)
    cells = np.eye(4)[:, 2 * TAKEN + OUTCOME]
    # The fourth type's share follows from the other three.
    types = np.eye(4)[:3, 2 * IF_UNTREATED + IF_TREATED]
    each = sparse.eye_array(count, format="csr")
    constraints = sparse.vstack([sparse.kron(each, cells), sparse.kron(each[1:] - each[:-1], types)])
    totals = np.concatenate([arms.ravel() * _POPULATION, np.zeros(3 * (count - 1))])
    objective = np.concatenate([score, np.zeros(8 * (count - 1))])
    ends = []
    for sign in (1, -1):
        solution = linprog(sign * objective, A_eq=constraints, b_eq=totals, method="highs")
        if solution.status == _INFEASIBLE:
            return None
        if not solution.success:
            raise DataError(f"The linear program for these counts was not solved: {solution.message}")
        ends.append(float(sign * solution.fun / _POPULATION) + 0.0)
    return min(ends), max(ends)
