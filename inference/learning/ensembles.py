"""Neural mechanisms: several networks, trained by Adam, each with a Laplace fit of its last layer.

A network's posterior has many modes, which no chain crosses. Networks that start apart and see different rows
show how much they disagree, and the last layer, in which a network is linear, adds the error that they share.
"""

import itertools
import math
from typing import NamedTuple

import numpy as np

from causalzoo.inference.batches import each
from causalzoo.inference.learning.ascent import UNSETTLED, Adam, Minibatches, ascend
from causalzoo.inference.learning.newton import value_and_gradient
from causalzoo.inference.learning.problem import Problem
from causalzoo.inference.learning.reweighting import reweighted_scores
from causalzoo.inference.learning.scores import case_scores
from causalzoo.inference.learning.units import Units
from causalzoo.inference.numerics.seeds import generator
from causalzoo.inference.numerics.threads import one_thread
from causalzoo.inference.posterior import ENSEMBLE, LAST_LAYER, Posterior
from causalzoo.scm.families import Step

MEMBERS = 6
_FOLDS = 5  # a member's training stops when it gets no better on one of them
_BATCH = 512  # rows, or a quarter of that where each has copies for its blanks
_MOST_SCORED = 8192  # rows that judge a member, or measure its curvature
_MOST_LAST = 1500  # weights of a last layer
_RATE = 0.02
_ROUND = 50  # steps
_WARM_UP = 8  # rounds in which a network may sit on a plateau


class _Member(NamedTuple):
    point: np.ndarray
    draws: np.ndarray
    settled: bool


def inner_weights(problem: Problem, random: np.random.Generator) -> np.ndarray:
    """Which coordinates belong to hidden layers: they have no effect when the later weights are zero."""
    space, found = problem.space, np.zeros(problem.size, bool)
    vectors = [span for span in space.spans.values() if span.stop - span.start > 1]
    if len(vectors) < 2:
        return found

    # Any blend of the terms will do, and this one needs no sum over the blanks.
    counts = {family.name: np.ones(()) for family in problem.likelihood.families}
    counts |= {name: own + 1 for name, own in problem.known.counts.items()}

    def gradient(free: np.ndarray) -> np.ndarray:
        value, whole = value_and_gradient(problem.completed(counts), free)
        return np.abs(whole - value_and_gradient(space.log_prior, free)[1]) * math.isfinite(value)

    at_zero = gradient(np.zeros(space.size))
    anywhere = 0.3 * random.standard_normal(space.size)
    for place, span in enumerate(vectors[:-1]):
        if at_zero[span].max() < 1e-12:
            cut = anywhere.copy()
            cut[np.r_[*vectors[place + 1 :]]] = 0
            found[problem.split :][span] = gradient(cut)[span].max() < 1e-12 < gradient(anywhere)[span].max()
    return found


def has_flow(problem: Problem) -> bool:
    """A flow is as flexible as a network, and its density has kinks at which Newton's method stalls."""
    laws = (vars(family.variable.law).get("distribution") for family in problem.families)
    steps = (step for law in laws for step in getattr(law, "transforms", ()))
    return any(isinstance(step, Step) for step in steps) and problem.space.size > len(problem.space.spans)


def ensemble(problem: Problem, inner: np.ndarray, draws: int, units: Units | None, seed: int) -> Posterior:
    last = np.flatnonzero(~inner) if (~inner).sum() <= _MOST_LAST else np.zeros(0, int)
    dealt = generator(0).permutation(draws) % MEMBERS  # so that any part of the draws has all members
    pieces = ((number, problem, last, dealt == number, units, seed) for number in range(MEMBERS))
    members = list(each(_member, pieces, problem.executor))
    # Weights cannot be averaged, so the centre is the member that is most like the others.
    some = _sample(problem, np.arange(len(problem.observed.cases)), generator(seed))
    logs = np.stack([some.by_case(member.point, settle=True) for member in members]).clip(min=-1e3)
    centre = members[np.abs(logs[:, None] - logs).sum((1, 2)).argmin()].point
    points = np.empty((draws, len(centre)))
    for number, member in enumerate(members):
        points[dealt == number] = member.draws
    trouble = None if all(member.settled for member in members) else UNSETTLED
    return Posterior.of(
        LAST_LAYER if len(last) else ENSEMBLE, problem.values(centre), problem.values(points), trouble
    )


@one_thread()
def _member(
    number: int, shared: Problem, last: np.ndarray, mine: np.ndarray, units: Units | None, seed: int
) -> _Member:
    """`mine` marks the draws that this member makes."""
    # Members that moved each other's points of integration would depend on where and when they ran.
    problem, random = shared.on(None), generator(seed, "member", number)
    of_case = problem.observed.cases.units(seed).of_case
    held = generator(seed, "folds").permutation(of_case.max() + 1)[of_case] % _FOLDS == number % _FOLDS
    judged, trained = (np.flatnonzero(own if own.any() else ~own) for own in (held, ~held))
    if len(trained) > 20:  # a bootstrap of the units, or the hidden layers would differ by their starts alone
        trained = trained.repeat(random.poisson(1, of_case.max() + 1)[of_case[trained]])
    batches = Minibatches(problem, random.permutation(trained), _BATCH // (4 if problem.marginal else 1))
    point, settled = _trained(batches, _sample(problem, judged, random), _start(problem, number, random))
    if not np.isfinite(problem.by_case(point, settle=True)).all():
        problem.refuse(point)
    if not len(last):
        return _Member(point, np.tile(point, (mine.sum(), 1)), settled)
    point, factor = _last_layer(problem, point, last, random)
    normals = random.standard_normal((len(mine), len(last)))
    normals = reweighted_scores(problem, units, point, factor, normals) if units else normals
    return _Member(point, point + normals[mine] @ factor.T, settled)


def _trained(batches: Minibatches, judges: Problem, point: np.ndarray) -> tuple[np.ndarray, bool]:
    """The point of the ascent at which the rows of `judges` are likeliest, and whether it settled."""
    best, rounds = (-math.inf, point), itertools.count(-_WARM_UP)

    def run_round(adam: Adam) -> float:
        nonlocal point, best
        for _ in range(_ROUND):
            point = point + adam.move(batches.at(point)[1])
        score = judges.observed.cases.weights @ judges.by_case(point, settle=True).clip(min=-1e6)
        best = (score, point) if score > best[0] else best
        return score + 1e9 * min(next(rounds), 0)  # each round of the warm-up counts as a gain

    settled = ascend(run_round, _RATE)
    return best[1], settled


def _sample(problem: Problem, rows: np.ndarray, random: np.random.Generator) -> Problem:
    """Some of `rows`. Conjugate tables need all, as in `Minibatches`."""
    total = problem.observed.cases.weights[rows].sum()
    return problem if problem.split else problem.on(random.permutation(rows)[:_MOST_SCORED], total)


def _start(problem: Problem, number: int, random: np.random.Generator) -> np.ndarray:
    """The first member starts from the user's own weights, and the others from random ones of their size."""
    space = problem.space
    free = space.point(problem.model.parameter_values)
    for parameter in space.parameters:
        own = free[space.spans[parameter.name]]
        if len(own) > 1 and (number or not np.ptp(own) or problem.model.story.illustrative):
            inputs = parameter.value.shape[-1] if parameter.value.ndim > 1 else 1
            own[:] = own.mean() + (own.std() or inputs**-0.5) * random.standard_normal(len(own))
    return np.append(np.zeros(problem.split), free)


def _last_layer(
    problem: Problem, trained: np.ndarray, last: np.ndarray, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """The point with its last layer fitted to all rows, and a root of the covariance.

    The curvature is the outer product of the cases' scores. Hidden units are nearly collinear, so the weights
    keep a prior about their trained values, as wide as they are large.
    """
    axes, spreads = np.zeros((len(trained), len(last))), np.ones(len(trained))
    axes[last, np.arange(len(last))] = 1
    for span in problem.space.spans.values():
        spreads[problem.split :][span] = max(np.sqrt(np.mean(trained[problem.split :][span] ** 2)), 1)
    some, ridge = _sample(problem, np.arange(len(problem.observed.cases)), random), spreads[last] ** -2.0
    some.settle(trained)
    scores = case_scores(some, trained, 1e-3 * axes) * 1e3
    information = scores.T * some.observed.cases.weights @ scores + np.diag(ridge)
    root = np.linalg.inv(np.linalg.cholesky(information)).T

    def penalised(point: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = problem.value_and_gradient(point)
        moved = (point - trained)[last]
        return value - ridge @ moved**2 / 2, gradient[last] - ridge * moved

    point, (value, gradient), length = trained, penalised(trained), 1.0
    for _ in range(12):
        trial = point + length * axes @ (root @ (gradient @ root))
        if (found := penalised(trial))[0] > value:
            point, (value, gradient) = trial, found
        else:
            length /= 3
    return point, axes @ root
