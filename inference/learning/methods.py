"""Learn a model's parameters: split them into independent blocks, and give each the method that suits it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from torch import Tensor

from causalzoo.inference.identification.walks import connected
from causalzoo.inference.learning import nuts
from causalzoo.inference.learning.case_counts import case_counts
from causalzoo.inference.learning.centres import centre_of
from causalzoo.inference.learning.conjugate import concentration, is_lookup
from causalzoo.inference.learning.ensembles import ensemble, has_flow, inner_weights
from causalzoo.inference.learning.laplace import MOST_JOINT, Laplace
from causalzoo.inference.learning.log_terms import Family
from causalzoo.inference.learning.modes import find_mode
from causalzoo.inference.learning.observed_data import ObservedData
from causalzoo.inference.learning.problem import Problem
from causalzoo.inference.learning.reweighting import reweighted_points
from causalzoo.inference.learning.space import Space
from causalzoo.inference.learning.svi import best_normal
from causalzoo.inference.learning.units import Units
from causalzoo.inference.numerics.seeds import generator
from causalzoo.inference.posterior import NUTS, PRIOR, REWEIGHTING, SVI, Draws, Posterior
from causalzoo.inference.settings import Settings
from causalzoo.progress import progress_bar
from causalzoo.scm.errors import TooLargeError

METHODS = ("auto", "laplace", "nuts", "svi")
_MOST_FOR_A_START = 1000  # coordinates whose curvature is worked out only to start another method
_NORMAL, _NEAR, _FAR = 0.01, 0.5, 1.5  # misfits
_MOST_FOR_NUTS = 130_000  # of `nuts.cost`
_NOT_NORMAL = 'the posterior is far from the normal shape of a Laplace fit (method="nuts" samples it, slowly)'


class _Wanted(NamedTuple):
    """`units` are given if the cases are not simply independent."""

    method: str
    draws: int
    units: Units | None
    seed: int


def blocks(observed: ObservedData) -> list[tuple[list[Family], list[str]]]:
    """Families and parameters, joined where they share a parameter or an open variable."""
    families, parameters = list(observed.families.values()), list(observed.model.parameters.values())
    links = [(*f.parameters, *(name for name in f.members if name in observed.open)) for f in families]
    links += [(parameter.name, *parameter.parameters) for parameter in parameters]
    found, counted = [], ([], [])  # type: ignore[var-annotated]
    for group in connected(links):
        own = [families[i] for i in group if i < len(families)]
        names = [parameters[i - len(families)].name for i in group if i >= len(families)]
        # Tables that only need counting go together, which spares the set-up of a block for each.
        plain = len(names) == 1 and all(f.shape and observed.open.keys().isdisjoint(f.members) for f in own)
        conjugate = plain and concentration(observed.model.parameters[names[0]]) is not None
        if own and conjugate and all(map(is_lookup, own)):
            counted[0].extend(own)
            counted[1].extend(names)
        else:
            found.append((own, names))
    return [counted, *found] if counted[0] else found


def learn(observed: ObservedData, method: str, draws: int, settings: Settings) -> Posterior:
    parts, random, cases = [], generator(settings.seed), observed.cases
    units = cases.units(int(settings.seed or 0)) if cases.survey or cases.clusters is not None else None
    with progress_bar(None, "steps", settings.progress) as advance:
        for families, names in blocks(observed):
            wanted = _Wanted(method, draws, units, int(random.integers(2**62)))
            if families:
                problem = Problem(observed, families, names, settings, advance)
                parts.append(_posterior(problem, wanted, random))
                problem.executor = None  # it may be shut down by the time that the draws are made
            else:
                space = Space(observed.model, names)
                centre = space.values(space.centre())
                parts.append(Posterior.of(PRIOR, centre, space.draws(draws, wanted.seed)))
    return Posterior.joined(parts)


def _posterior(problem: Problem, wanted: _Wanted, random: np.random.Generator) -> Posterior:
    method, draws, units, seed = wanted
    space, stochastic = problem.space, method in ("auto", "svi")
    if stochastic and ((inner := inner_weights(problem, generator(seed))).any() or has_flow(problem)):
        return ensemble(problem, inner, draws, units, seed)
    if space.size > (_MOST_FOR_A_START if stochastic and space.hierarchical else MOST_JOINT):
        if not stochastic or problem.marginal:
            raise TooLargeError(
                f"{', '.join(list(space.spans)[:4])} hold {problem.size:,} numbers that must be fitted "
                'together. So many need method="svi", and no blanks or hidden variables to sum out.'
            )
        problem.space = Space(problem.model, space.spans)  # in which a normal guide fits better
        start = np.append(np.zeros(problem.split), problem.space.centre())
        guide, trouble = best_normal(problem, start, None, 1.0, seed)
        return _of_points(problem, SVI, start + guide.draws(draws, random), trouble, units)
    laplace = Laplace(problem, find_mode(problem, random), seed)
    misfits = laplace.misfits()
    # A hierarchical posterior peaks in a funnel. What is not measured passes, unless the cases are few.
    misfit = math.inf if space.hierarchical else max(misfits.values(), default=_NEAR)
    if not space.size and (method == "auto" or not (problem.marginal and problem.size)):
        method = "laplace"  # which for complete tables is their exact posterior
    elif method == "auto":
        method = _chosen(problem, misfit)
    if method == "laplace":
        found = _at_the_mode(laplace, wanted, misfits)
    else:
        found = _sampled(laplace, wanted._replace(method=method), awkward=misfit > _NEAR)
    counts, prior_cases = case_counts(problem, laplace.mode.expected.counts)
    return replace(found, counts=counts, prior_cases=prior_cases)


def _chosen(problem: Problem, misfit: float) -> str:
    """Laplace's normal if its `misfit` is small, or else NUTS if that is affordable, or else SVI."""
    # With few cases any misfit counts, since the mode then understates the noise.
    few = problem.cases < 10 * max(problem.space.size, 10)
    if misfit <= (_NORMAL if few else _NEAR):
        return "laplace"
    if nuts.cost(problem) <= _MOST_FOR_NUTS:
        return "nuts"
    return "svi" if misfit > _FAR or (few and not problem.marginal) else "laplace"


def _at_the_mode(laplace: Laplace, wanted: _Wanted, misfits: Mapping[str, float]) -> Posterior:
    problem, mode = laplace.problem, laplace.mode
    label = "EM" if problem.marginal else "Laplace" if problem.space.size else "conjugate"
    draws = partial(laplace.draws, wanted.draws, wanted.units)
    trouble = None if mode.converged else "EM did not settle" if problem.marginal else "no mode was found"
    found = Posterior.of(REWEIGHTING if wanted.units else label, problem.values(mode.point), draws, trouble)
    skewed = {name: _NOT_NORMAL for name, own in misfits.items() if own > _FAR}
    return replace(found, troubles={**skewed, **found.troubles})


def _sampled(laplace: Laplace, wanted: _Wanted, awkward: bool) -> Posterior:
    """By SVI or NUTS, in coordinates that Laplace's normal has made round unless it is `awkward`."""
    (method, draws, units, seed), problem = wanted, laplace.problem
    if problem.size > MOST_JOINT:
        raise TooLargeError(
            f"This method takes up to {MOST_JOINT:,} numbers at once, not {problem.size:,}. "
            'Use method="auto".'
        )
    centre, factor, diverging = laplace.mode.point, laplace.factor, None
    if method == "svi":
        guide, trouble = best_normal(problem, centre, factor, laplace.anchor, seed)
        points = centre + guide.draws(draws, generator(seed)) @ factor.T
    else:
        awkward = awkward or bool(problem.hidden)
        if awkward and not problem.marginal:  # a better normal saves NUTS more steps than it costs
            guide = best_normal(problem, centre, factor, laplace.anchor, seed)[0]
            centre, factor = centre + factor @ guide.mean.numpy(), factor @ guide.law.scale_tril.numpy()
        target = nuts.Target(problem, centre, factor, laplace.anchor, awkward)
        points, diverging, trouble = nuts.sample(target, draws, seed)
    points = laplace.under_uncertain_priors(points, generator(seed, "priors"))
    label = SVI if method == "svi" else NUTS
    found = _of_points(problem, label, points, trouble, units, laplace.unidentified)
    return found if units else replace(found, diverging=diverging)


def _of_points(
    problem: Problem,
    method: str,
    points: np.ndarray,
    trouble: str | None,
    units: Units | None,
    unidentified: Sequence[str] = (),
) -> Posterior:
    def log_likelihood(values: Mapping[str, Tensor]) -> float:
        tables = problem.likelihood.tables(values, problem.likelihood.families)
        return problem.observed.cases.weights @ problem.likelihood.each_row(tables, values)

    values = problem.values(reweighted_points(problem, units, points) if units else points)
    label = REWEIGHTING if units else method
    return Posterior.of(label, centre_of(values, log_likelihood), Draws(values, unidentified), trouble)
