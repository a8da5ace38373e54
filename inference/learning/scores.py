"""Each row's score: the gradient of its log-likelihood."""

from collections.abc import Mapping

import numpy as np

from causalzoo.inference.learning.log_terms import TINY
from causalzoo.inference.learning.marginal import Marginal
from causalzoo.inference.learning.problem import Problem
from causalzoo.inference.numerics.seeds import generator

_MOST_SCORED = 20_000  # rows, beyond which a weighted sample of them measures the information
_STEP = 0.01  # standard deviations, over which a case's score is measured

Gradients = Mapping[str, Mapping[int, np.ndarray]]  # by family, and by coordinate that it depends on


def case_scores(problem: Problem, centre: np.ndarray, factor: np.ndarray) -> np.ndarray:
    """(cases, directions) of the log-likelihood's gradient along the columns of `factor`."""
    at_centre = problem.by_case(centre)
    scores = np.stack([problem.by_case(centre + _STEP * move) - at_centre for move in factor.T], 1) / _STEP
    return np.nan_to_num(scores, posinf=0, neginf=0)


def row_scores(
    problem: Problem, point: np.ndarray, cells: np.ndarray, curvatures: np.ndarray, seed: int
) -> np.ndarray:
    """For distinct rows, the gradient of their terms with blanks, times the root of their weight.

    `cells` are the tables' probabilities, and the `curvatures` of the free coordinates give their scales.
    """
    marginal, most = problem.marginal, min(_MOST_SCORED, 2**25 // max(problem.size, 1))
    assert marginal is not None
    weights = marginal.weights
    chance = np.minimum(weights * (most / weights.sum() if len(weights) > most else np.inf), 1)
    kept = generator(seed).random(len(chance)) < chance
    tables, values = problem.parts(point)
    logs, chosen = marginal.log_arrays(values), np.flatnonzero(kept[marginal.owner])
    shares = marginal.score(tables, logs)[1] if marginal.copies else np.ones(len(kept))
    gradients = _log_gradients(problem, marginal, point[problem.split :], 1e-3 / np.sqrt(curvatures))
    scores, place = np.zeros((int(kept.sum()), problem.size)), (kept.cumsum() - 1)[marginal.owner]
    for copies, _, posteriors in marginal.sweep(tables, logs, shares, None, chosen):
        own = _of_copies(problem, marginal, copies, posteriors, gradients)
        starts = np.flatnonzero(np.diff(place[copies], prepend=-1))
        scores[place[copies][starts]] += np.add.reduceat(own, starts) if marginal.copies else own
    scores[:, : problem.split] -= problem.tables.totals(scores[:, : problem.split]) * cells
    return scores * np.sqrt(weights[kept] / chance[kept])[:, None]


def _of_copies(
    problem: Problem,
    marginal: Marginal,
    copies: np.ndarray,
    posteriors: list[np.ndarray | None],
    gradients: Gradients,
) -> np.ndarray:
    """By Fisher's identity: the gradient of each cell's log, averaged over the cells' posterior."""
    count, split, rows = len(copies), problem.split, marginal.first[marginal.owner[copies]]
    scores = np.zeros((problem.size + 1, count))  # the last takes the cells that are no parameter
    for family, posterior in zip(marginal.families, posteriors, strict=True):
        if posterior is None:
            continue
        known, lookup = problem.known.rows[family.name], marginal.lookups.get(family.name)
        posterior = posterior.reshape(-1, count) * ~(known[rows] if known.ndim else known)
        cells = None if lookup is None else lookup.at(copies).reshape(len(posterior), -1)
        if family.name in problem.tables.reads:
            places = np.append(problem.tables.reads[family.name], split)[cells]
            places = np.where(places < split, places, problem.size) * count + np.arange(count)
            np.add.at(scores.reshape(-1), places.ravel(), posterior.ravel())
        for coordinate, gradient in gradients.get(family.name, {}).items():
            own = gradient[..., copies] if cells is None else np.append(gradient, np.float32(0))[cells]
            scores[split + coordinate] += (own.reshape(len(posterior), -1) * posterior).sum(0)
    return scores[:-1].T


def _log_gradients(problem: Problem, marginal: Marginal, free: np.ndarray, steps: np.ndarray) -> Gradients:
    """Of each family's log table or log factor."""

    def logs(at: np.ndarray) -> dict[str, np.ndarray]:
        values = problem.space.values(at)
        tables = problem.likelihood.tables(values, problem.shaped)
        return {n: np.log(np.maximum(own, TINY)) for n, own in tables.items()} | marginal.log_arrays(values)

    gradients: dict[str, dict[int, np.ndarray]] = {}
    for coordinate, move in enumerate(np.diag(steps)):
        above, below = logs(free + move), logs(free - move)
        for name in above:
            if (change := (above[name] - below[name]) / (2 * move[coordinate])).any():
                gradients.setdefault(name, {})[coordinate] = change.clip(-1e15, 1e15).astype(np.float32)
    return gradients
