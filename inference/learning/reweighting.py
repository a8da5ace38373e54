"""Draws for cases that are clustered or carry survey weights, whose likelihood overstates what they show.

Each unit gets a random weight, the same for every block, and the parameters follow it.
"""

import math

import numpy as np
from scipy import sparse

from causalzoo.inference.learning.problem import Problem
from causalzoo.inference.learning.scores import case_scores
from causalzoo.inference.learning.units import Units
from causalzoo.inference.rows import cell_numbers


def reweighted_scores(
    problem: Problem, units: Units, centre: np.ndarray, factor: np.ndarray, normals: np.ndarray
) -> np.ndarray:
    """What takes the place of the standard `normals` in `centre + normals @ factor.T`.

    The data's part is one Newton step under the units' weights. The rest of the curvature is the prior's, and
    keeps its share of the normals.
    """
    scores = case_scores(problem, centre, factor)
    scores -= np.average(scores, 0, units.weights)
    shares, axes = np.linalg.eigh(scores.T * units.weights @ scores)
    left = axes * np.sqrt(np.maximum(1 - shares, 0)) @ axes.T
    return units.shifts(len(normals)) @ (units.fold() @ scores) + normals @ left


def reweighted_points(problem: Problem, units: Units, points: np.ndarray) -> np.ndarray:
    """A chain's draws, whose mean and covariance stand for the mode and the inverse curvature."""
    centre = points.mean(0)
    normals, spreads, axes = np.linalg.svd(points - centre, full_matrices=False)
    size = math.sqrt(len(points))
    factor = axes.T * spreads / size
    return centre + reweighted_scores(problem, units, centre, factor, normals * size) @ factor.T


def reweighted_counts(problem: Problem, units: Units, draws: int) -> np.ndarray:
    """(draws, cells) of the tables' counts in the terms without blanks: a Bayesian bootstrap of the units."""
    observed, fold, split = problem.observed, units.fold(), problem.split
    by_unit = sparse.csr_array((units.count, split))
    for name, reads in problem.tables.reads.items():
        columns = [observed.columns[member] for member in observed.families[name].members]
        rows = np.flatnonzero(np.broadcast_to(problem.known.rows[name], len(observed.cases)))
        cells = reads.ravel()[cell_numbers([own[rows] for own in columns], [*reads.shape], len(rows))]
        rows, cells = rows[cells < split], cells[cells < split]
        by_unit += fold @ sparse.csr_array((np.ones(len(rows)), (rows, cells)), (len(observed.cases), split))
    return np.maximum(1 + units.shifts(draws), 0) @ by_unit
