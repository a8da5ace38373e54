"""Pyro's NUTS, run in coordinates that the normal approximation has already made round."""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from causalzoo.inference.batches import each
from causalzoo.inference.learning.problem import Problem
from causalzoo.inference.numerics.seeds import derived, generator
from causalzoo.inference.posterior import CHAINS, mixing
from causalzoo.scm.isolation import isolated

MOST_R_HAT = 1.05
LEAST_EFFECTIVE = 100
MOST_DIVERGENT = 0.01
_A_MECHANISM = 10_000  # terms that take as long as Python's run through one mechanism
_DOUBLING = 100  # coordinates, which double the cost of a draw


class Chains(NamedTuple):
    """`points` holds one chain after another. `trouble` says what went wrong, if anything."""

    points: np.ndarray
    diverging: np.ndarray
    trouble: str | None


class Target(NamedTuple):
    """A posterior, with the normal that is near it. An `awkward` one is not so near, and warms up longer."""

    problem: Problem
    centre: np.ndarray
    factor: np.ndarray
    anchor: np.ndarray
    awkward: bool


def cost(problem: Problem) -> float:
    """About what a draw costs, in terms of the likelihood. Points of integration could not follow a chain."""
    if problem.marginal and problem.marginal.copies:
        return math.inf
    computed = [family for family in problem.families if family.name not in problem.tables.reads]
    mechanisms = len(problem.families if problem.marginal else computed)
    terms = len(problem.observed.cases) * sum(not family.shape for family in computed)
    return (terms + _A_MECHANISM * mechanisms) * (1 + problem.size / _DOUBLING)


def sample(target: Target, draws: int, seed: int) -> Chains:
    pieces = ((target, draws // CHAINS, derived(seed, "chain", number)) for number in range(CHAINS))
    chains = list(each(_chain, pieces, target.problem.executor))
    points, diverging = (np.concatenate(part) for part in zip(*chains, strict=True))
    r_hat, effective = mixing(torch.from_numpy(points))
    troubles = [
        f"R-hat is {r_hat.max():.2f}" * (not r_hat.max() <= MOST_R_HAT),
        f"only {effective.min():.0f} draws are effective" * (not effective.min() >= LEAST_EFFECTIVE),
        f"{diverging.sum()} draws diverged" * bool(diverging.mean() > MOST_DIVERGENT),
        "the chains never moved" * bool((points == points[0]).all()),
    ]
    return Chains(points, diverging, " and ".join(filter(None, troubles)) or None)


def _chain(target: Target, draws: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    from pyro.infer import MCMC, NUTS

    problem, centre, factor, anchor, awkward = target

    def potential(position: dict[str, Tensor]) -> Tensor:
        scores = position["scores"]
        log_density, gradient = problem.value_and_gradient(centre + factor @ scores.detach().numpy(), anchor)
        # Pyro takes the gradient by differentiation, so it is handed a plane that has it.
        return -log_density - torch.from_numpy(gradient @ factor) @ (scores - scores.detach())

    start = generator(seed).standard_normal(len(centre))
    if problem.value_and_gradient(centre + factor @ start, anchor)[0] == -math.inf:
        start *= 0
    kernel = NUTS(
        potential_fn=potential,
        adapt_mass_matrix=awkward and problem.marginal is not None,
        target_accept_prob=0.85 if problem.space.hierarchical else 0.75,
        max_tree_depth=7,
    )
    warm_up = (150 if problem.marginal else 75) if awkward else 40
    with isolated(seed), torch.enable_grad():
        run = MCMC(kernel, draws, warm_up, {"scores": torch.from_numpy(start)}, disable_progbar=True)
        run.run()
    diverging = np.zeros(draws, bool)
    diverging[run._diagnostics[0]["divergences"]] = True
    return centre + run.get_samples()["scores"].numpy() @ factor.T, diverging
