"""EM with Anderson acceleration."""

import math
from typing import NamedTuple

import numpy as np

from causalzoo.inference.learning.newton import maximize
from causalzoo.inference.learning.problem import Expected, Problem

_MEMORY = 6  # earlier steps from which the next is extrapolated


class Mode(NamedTuple):
    point: np.ndarray
    expected: Expected
    converged: bool


def first_pass(problem: Problem, point: np.ndarray) -> Expected:
    problem.likelihood.settle(*problem.parts(point))
    expected = problem.expect(point)
    if expected.log_density == -math.inf:
        problem.refuse(point)
    return expected


def iterate(problem: Problem, point: np.ndarray, most: int, rough: bool = False) -> Mode:
    """Up to `most` passes. A `rough` run, which only ranks a start, settles sooner."""
    tables, split = problem.tables, problem.split
    expected, inverse = first_pass(problem, point), None
    history: list[tuple[np.ndarray, np.ndarray]] = []
    log_densities, reach = [expected.log_density], 1.0
    for _ in range(most):
        counts = tables.posterior(expected.counts)
        image, scale = np.log(tables.normalised(counts)), np.sqrt(counts)
        if problem.space.size:
            free, inverse, _ = maximize(problem.completed(expected.counts), point[split:], inverse, 1e-4, 8)
            image, scale = np.append(image, free), np.append(scale, np.abs(inverse.diagonal()) ** -0.5)
        point = np.append(np.log(tables.from_logs(point[:split])), point[split:])
        step = float(np.sum((scale * (image - point)) ** 2))
        if _is_settled(log_densities, step, bool(problem.hidden), rough):
            return Mode(image, expected, problem.likelihood.settle(*problem.parts(image)))
        if problem.marginal and problem.marginal.follow(expected.shares) > 0.5:
            problem.likelihood.settle(*problem.parts(image))
        history = [*history[-_MEMORY:], (image - point, image)]
        # Where the likelihood curves upwards, as near a saddle, the extrapolation points back: stride on.
        leap = _extrapolated(history, scale) if reach == 1 else point + reach * (image - point)
        forwards = (scale * (leap - point)) @ (scale * (image - point)) > 0
        leap = leap if forwards else point + 4 * (image - point)
        trial = problem.expect(leap)
        if trial.log_density >= expected.log_density - 1e-6:
            point, expected, reach = leap, trial, 1.0 if forwards and reach == 1 else 2 * max(reach, 4)
        else:
            point, expected, history, reach = image, problem.expect(image), history[-1:], 1.0
            if expected.log_density == -math.inf:
                problem.refuse(image)
        log_densities.append(expected.log_density)
    return Mode(point, expected, False)


def _extrapolated(history: list[tuple[np.ndarray, np.ndarray]], scale: np.ndarray) -> np.ndarray:
    """The mixture of the last EM results whose EM steps cancel best."""
    steps, images = (np.array(part) for part in zip(*history, strict=True))
    if len(history) == 1:
        return images[0]
    changes = np.diff(steps, axis=0) * scale
    weights = np.linalg.lstsq(changes @ changes.T, changes @ (steps[-1] * scale), rcond=1e-12)[0]
    return images[-1] - weights @ np.diff(images, axis=0)


def _is_settled(log_densities: list[float], step: float, hidden: bool, rough: bool) -> bool:
    """`step` is the squared length of the EM step, in standard errors of complete data."""
    window, least = (4, 0.05) if rough else (10, 0.005)

    def gain(passes: int) -> float:
        return log_densities[-1] - log_densities[-1 - passes] if len(log_densities) > passes else math.inf

    # With a hidden variable short steps prove little, since the likelihood can be nearly flat.
    short = not hidden and step < 0.01 and gain(2) < 0.3
    return short or step < 1e-12 or (step < 0.1 and gain(window) < least)
