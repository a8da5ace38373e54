"""The posterior's mode: by Newton's method where nothing is open, and otherwise by EM from a good start."""

import math
from functools import partial

import numpy as np
import torch
from torch import Tensor

from causalzoo.inference.learning.em import Mode, first_pass, iterate
from causalzoo.inference.learning.newton import (
    Density,
    curvature,
    differenced,
    maximize,
    positive_definite,
    value_and_gradient,
)
from causalzoo.inference.learning.problem import Expected, Problem
from causalzoo.inference.learning.shrinkage import is_worth_learning
from causalzoo.inference.learning.space import Space

MOST_PASSES = 1000
_RESTARTS = 8
_OPENING = 30  # passes of EM before Newton's method
_MOST_NEWTON = 100
_STRIDE = 10.0  # standard errors


def find_mode(problem: Problem, random: np.random.Generator) -> Mode:
    counts = problem.tables.gathered(problem.known.counts)
    seen = _shares_seen(problem, counts)
    if not problem.marginal:
        problem.tables.learn_priors(counts, seen)
    logs = np.log(problem.tables.normalised(counts + problem.tables.prior))
    point, converged = _known_terms_alone(problem, logs, random)
    if problem.hidden and not problem.marginal:
        start = _best_restart(problem, point, random)[problem.split :]
        top = maximize(problem.known_density, start, None, 1e-8, 300)
        point, converged = np.append(logs, top.point), top.converged
    if not problem.marginal:
        # Only a mechanism that is no free table can rule a row out.
        if problem.fixed or problem.space.size or problem.tables.constants.size or problem.known.by_row:
            first_pass(problem, point)
        return Mode(point, Expected(math.nan, problem.known.counts), converged)
    if problem.hidden:
        point = _best_restart(problem, point, random)
    for _ in range(2 if seen else 0):
        early = iterate(problem, point, 3)
        problem.tables.learn_priors(problem.tables.gathered(early.expected.counts), seen)
        point = early.point
    if not (problem.space.size and problem.censored):
        return iterate(problem, point, MOST_PASSES)
    return _by_newton(problem, iterate(problem, point, _OPENING).point)


def _shares_seen(problem: Problem, counts: np.ndarray) -> dict[str, float]:
    """For each table whose prior is worth learning, the share of cases that show its state and a parent's."""
    tables, seen = problem.tables.free_tables(counts), dict[str, float]()
    for family in problem.families:
        name = family.parameters[0] if family.parameters else ""
        if name in tables and is_worth_learning(tables[name].sum(-1)):
            *parents, own = (problem.observed.seen[member].mean() for member in family.members)
            seen[name] = own * np.mean(parents)
    return seen


def _by_newton(problem: Problem, point: np.ndarray) -> Mode:
    """Censoring can hide nearly all the information, and EM then takes tiny steps far from the mode."""
    tables, split = problem.tables, problem.split

    def expect(at: np.ndarray) -> Expected:
        if problem.expect(at).log_density > -math.inf:
            problem.settle(at)
        return problem.expect(at, gradient=True)

    def gradient_given(logs: np.ndarray, free: np.ndarray) -> np.ndarray:
        return problem.expect(np.append(logs, free), gradient=True).gradient

    for _ in range(_MOST_NEWTON):
        expected = expect(point)
        gradient, free, counts = expected.gradient, point[split:], tables.posterior(expected.counts)
        logs = np.log(tables.normalised(counts))
        steps = 0.01 / np.sqrt(_curvatures(problem.completed(expected.counts), free) + 1e-300)
        information = differenced(partial(gradient_given, point[:split]), free, steps)
        step = positive_definite(information, -1) @ gradient
        decrement = gradient @ step + counts @ (logs - np.log(tables.from_logs(point[:split]))) ** 2
        if decrement < 1e-3:
            return Mode(np.append(logs, free + step), expected, True)
        # The points of integration follow only a step of a few standard errors. Densities carry their error.
        for length in min(_STRIDE / math.sqrt(decrement), 1) * 0.3 ** np.arange(6):
            trial = np.append(logs, free + length * step)
            if expect(trial).log_density > expected.log_density - 1:
                break
        else:
            break
        point = trial
    return Mode(point, expect(point), False)


def _curvatures(density: Density, free: np.ndarray) -> np.ndarray:
    return np.abs(curvature(density, free).diagonal())


def _known_terms_alone(
    problem: Problem, logs: np.ndarray, random: np.random.Generator
) -> tuple[np.ndarray, bool]:
    """The mode given the terms without blanks, from the best of some starts."""
    space = problem.space
    if not space.size:
        return logs, True
    density = problem.known_density
    starts = [space.centre()]
    if not problem.model.story.illustrative:
        starts.append(space.point(problem.model.parameter_values))
    log_densities = [value_and_gradient(density, start)[0] for start in starts]
    if max(log_densities) < -1e100 or problem.known.by_row:
        draws = space.draws(64 if max(log_densities) < -1e100 else 4, int(random.integers(2**62)))
        starts += [
            space.point(dict(zip(draws, one, strict=True))) for one in zip(*draws.values(), strict=True)
        ]
        log_densities += [value_and_gradient(density, start)[0] for start in starts[len(log_densities) :]]
    start = starts[int(np.argmax(log_densities))]
    if max(log_densities) < -1e100:
        problem.refuse(np.concatenate([logs, start]))
    if space.hierarchical:
        return np.concatenate([logs, _in_the_bulk(problem, start)]), True
    maximum = maximize(density, start, None, 1e-8, 300)
    return np.concatenate([logs, maximum.point]), maximum.converged


def _in_the_bulk(problem: Problem, start: np.ndarray) -> np.ndarray:
    """A typical point of a hierarchical posterior, whose mode is in a funnel where the groups have no spread.

    The groups are fitted under first priors, then the priors to the groups, and then the groups again.
    """
    space, (upper, spreads) = problem.space, problem.space.hyperparameters()
    density, centred = problem.known_density, Space(problem.model, space.spans)

    def along(density: Density, point: np.ndarray, moving: np.ndarray) -> np.ndarray:
        def placed(part: Tensor) -> Tensor:
            return torch.tensor(point).masked_scatter(torch.from_numpy(moving), part)

        top = maximize(lambda part: density(placed(part)), point[moving], None, 1e-2, 30)
        return placed(torch.from_numpy(top.point)).numpy()

    values = space.values(along(density, start, ~spreads))
    values = centred.values(along(centred.log_prior, centred.point(values), upper))
    return along(density, space.point(values), ~spreads)


def _best_restart(problem: Problem, point: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """A hidden variable's states look alike at first, and EM cannot tell them apart without a push."""
    tables, model, split = problem.tables, problem.model, problem.split
    near = [f for f in problem.families if not set(problem.hidden).isdisjoint(f.members)]
    pushed = np.zeros(len(point))
    for name in {name for family in near for name in family.parameters} & tables.spans.keys():
        pushed[tables.spans[name]] = 1
    if problem.space.size:
        # Each coordinate is pushed by about as much as one case leaves it uncertain.
        even = iterate(problem, point, 3)
        point, free = even.point, even.point[split:]
        seen = _curvatures(problem.completed(even.expected.counts), free)
        prior = _curvatures(problem.space.log_prior, free)
        pushed[split:] = 0.5 / np.sqrt(prior + seen / problem.cases + 1e-300)
    starts = [point + pushed * random.normal(size=len(point)) for _ in range(_RESTARTS)]
    values = model.parameter_values
    written = np.concatenate([np.log(tables.cells(values) + 1e-3), problem.space.point(values)])
    if not model.story.illustrative:
        starts.append(written + 0.05 * pushed * random.normal(size=len(point)))
    starts = [start for start in starts if problem.expect(start).log_density > -math.inf] or [point]
    trials = [iterate(problem, start, 60, rough=True) for start in starts]
    best = max(trial.expected.log_density for trial in trials)
    # The data cannot say which hidden state has which label. The numbers written in the model can.
    tied = [trial.point for trial in trials if trial.expected.log_density > best - 1]

    def distance(one: np.ndarray) -> float:
        cells = tables.from_logs(one[:split]) - tables.from_logs(written[:split])
        return float(np.abs(cells).sum() + np.abs(np.tanh(one[split:] - written[split:])).sum())

    return min(tied, key=distance)
