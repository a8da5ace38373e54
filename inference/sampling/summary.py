"""Weighted particles to an estimate with an honest standard error.

Particles that descend from one first ancestor are not independent, so the variance is summed over
lineages (Chan and Lai, 2013). Without resampling that is the usual formula for importance sampling.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
import torch
from torch import Tensor

from causalzoo.inference.distributions import packed
from causalzoo.inference.estimates import ANSWERED, IMPOSSIBLE, TOO_FEW_DRAWS, Estimate
from causalzoo.inference.grids import finite_domains, nearest
from causalzoo.inference.numerics.seeds import generator
from causalzoo.inference.sampling.course import Course
from causalzoo.inference.sampling.margins import FEW
from causalzoo.inference.sampling.population import Averaged, Weighted, systematic
from causalzoo.inference.worlds import Node
from causalzoo.scm.errors import QueryError, TooLargeError
from causalzoo.scm.model import Model
from causalzoo.scm.values import state_numbers

LEAST_EFFECTIVE = 200
MOST_CELLS = 4096  # of a sampled joint distribution


@dataclass(frozen=True)
class Estimand:
    """What is reported: probabilities over `domains`, if any, and means if the targets are `numeric`.

    With neither, it is `whole` joint draws.
    """

    targets: Sequence[Node]
    signs: Sequence[float] | None
    domains: Sequence[np.ndarray] | None
    numeric: bool
    whole: int


def layout(model: Model, course: Course, signs: Sequence[float] | None, fixed_parameters: bool) -> Estimand:
    if course.cases:
        return Estimand(course.targets, None, None, False, course.whole)
    listed = signs is None and fixed_parameters and not all(node.variable.states for node in course.targets)
    domains = finite_domains(model, course.twin.nodes, course.targets) if listed else None
    return layout_of(course.targets, signs, course.whole, domains)


def layout_of(
    targets: Sequence[Node],
    signs: Sequence[float] | None,
    whole: int,
    domains: list[np.ndarray] | None = None,
) -> Estimand:
    """`domains` are the targets' values, if some are numbers and they can be listed."""
    variables = [node.variable for node in targets]
    numeric = all(variable.states is None or state_numbers(variable) for variable in variables)
    if all(variable.states is not None for variable in variables):
        domains = [np.arange(len(variable.states or ())) for variable in variables]
        if signs is not None:
            domains = domains[:1] if len({variable.name for variable in variables}) == 1 else None
    if domains is not None and math.prod(map(len, domains)) > MOST_CELLS:
        if any(variable.states is not None for variable in variables):
            raise TooLargeError(
                f"A sampled joint target may have {MOST_CELLS:,} cells. Ask about fewer variables."
            )
        domains = None
    if domains is None and not numeric:
        names = ", ".join(variable.name for variable in variables)
        raise QueryError(f"{names} have neither a joint table nor a mean each. Ask about them one at a time.")
    return Estimand(targets, signs, domains, numeric, whole)


def statistics(particles: Weighted, plan: Estimand, weights: Tensor) -> list[Tensor]:
    """For each mean that is reported, each particle's own, and 0 where it has no weight."""
    means = [_moments(node, particles.values[node])[0] for node in plan.targets]
    return [torch.where(weights > 0, one, 0.0) for one in _reported(plan, means)]


def has_long_tail(particles: Weighted, plan: Estimand) -> bool:
    """Whether a few draws make most of the variance of a mean, so that those beyond them may matter."""
    if not (plan.numeric and particles.drew):
        return False
    weights = particles.log_weights.expand(particles.shape).softmax(1)
    squares = (
        (weights * (one - (weights * one).sum())).square() for one in statistics(particles, plan, weights)
    )
    count = max(min(FEW, particles.shape[1] // 256), 1)
    return any(2 * one.topk(count).values.sum() > one.sum() > 1e-24 for one in squares)


def summarise(particles: Weighted, plan: Estimand, jumps: bool = False) -> Estimate:
    """With `jumps`, a target may change by a step between neighbouring draws."""
    sample, values = _Sample(particles, jumps), [particles.values[node] for node in plan.targets]
    (rows, count), effective, enough = sample.weights.shape, sample.effective, sample.enough
    status = np.where(enough, ANSWERED, np.where(effective == 0, IMPOSSIBLE, TOO_FEW_DRAWS)).astype(np.int8)
    result = Estimate("sample" if particles.drew else "exact", status, plan.domains)
    result.samples, result.effective_samples = np.full(rows, count), effective
    unmet = particles.drew / np.maximum(effective, 1)[:, None]  # what is never drawn may still be possible
    if plan.domains is None and not plan.numeric:
        kept = _thinned(sample.weights, plan.whole)
        result.cases = np.stack([one.expand(rows, count).gather(1, kept).cpu().numpy() for one in values], -1)
    if plan.domains is not None:
        terms = [_shares(plan, values)] if plan.signs is None else [_shares(plan, [one]) for one in values]
        cells = range(math.prod(map(len, plan.domains)))
        result.probs, errors = sample.means(
            _reported(plan, [_share(one, at) for one in terms])[0] for at in cells
        )
        result.probs_error = np.maximum(errors, unmet)
    if plan.numeric:
        moments = [_moments(node, value) for node, value in zip(plan.targets, values, strict=True)]
        own = _reported(plan, [mean for mean, _ in moments])
        result.means, result.means_error = means, errors = sample.means(own, skewed=plan.domains is None)
        if particles.drew and (alike := errors < 1e-11).any():  # as an event is that is counted as a number
            drawn = [statistic.ndim == 2 and statistic.shape[1] > 1 for statistic in own]
            result.means_error = np.where(alike & np.isin(means.round(11), (0, 1)) & drawn, unmet, errors)
        if plan.whole:
            scales = torch.as_tensor(moments[0][1]).sqrt()
            result.mixture = _mixture(sample.weights, own[0], scales, plan.whole)
            result.mixture[~enough, :, 0] = np.nan
        if plan.signs is None:
            about = zip(moments, sample.weights.new_tensor(means).split(1, 1), strict=True)
            result.spreads = sample.means((mean - centre) ** 2 + v for (mean, v), centre in about)[0] ** 0.5
    return result


class _Sample:
    """Weighted means and their standard errors. A row with too few effective draws gets NaN."""

    def __init__(self, particles: Weighted, jumps: bool) -> None:
        self._particles, self._jumps, drew = particles, jumps, particles.drew
        logs = particles.log_weights.expand(particles.shape[0], particles.shape[1] if drew else 1)
        self.weights = logs.softmax(1).nan_to_num(0) if drew else (logs > -math.inf).double()
        concentration = self._by_lineage(self.weights).square().sum(1)
        self.effective = concentration.reciprocal().nan_to_num(posinf=0).cpu().numpy()
        self.enough = self.effective >= (LEAST_EFFECTIVE if drew else 1)

    def means(self, statistics: Iterable[Tensor], skewed: bool = False) -> np.ndarray:
        """The means and their errors, each as (rows, statistics)."""
        found = torch.stack([torch.stack(self._mean(one, skewed)) for one in statistics], -1).cpu().numpy()
        found[:, ~self.enough] = np.nan
        return found

    def _by_lineage(self, terms: Tensor) -> Tensor:
        lineage = self._particles.lineage
        return terms if lineage is None else torch.zeros_like(terms).scatter_add_(1, lineage, terms)

    def _mean(self, statistic: Tensor, skewed: bool) -> tuple[Tensor, Tensor]:
        weights, (rows, count), groups = self.weights, self.weights.shape, self._particles.replicates
        if not self._particles.drew:
            return statistic.expand(rows, 1)[:, 0], statistic.new_zeros(rows)
        statistic = torch.where(weights > 0, statistic, 0.0)
        mean = (weights * statistic).sum(1)
        terms = self._by_lineage(weights * (statistic - mean[:, None]))
        if not groups:
            squares = terms.square()
            error = squares.sum(1).sqrt()
            # A sample that missed a long tail has both too low a mean and too low a spread. The correction
            # has the order of the Edgeworth term, and its factor is set by coverage on lognormal targets.
            skewness = ((squares * terms).sum(1) / error**3).nan_to_num(0, 0, 0) if skewed else 0
            return mean, error * (1 + 3 * skewness**2)
        size = -(-count // groups)
        sums = torch.nn.functional.pad(terms, (0, -count % size)).reshape(rows, -1, size).sum(2)
        error = (sums.square().sum(1) * sums.shape[1] / (sums.shape[1] - 1)).sqrt()
        # Even draws can integrate a smooth function so well that rounding is all the error left.
        error = error.hypot(1e-12 * (weights * statistic).abs().sum(1))
        # They may also all fall on the same sides of a step, which moves with the next one.
        return mean, error.maximum(terms.abs().amax(1)) if self._jumps else error


def _thinned(weights: Tensor, count: int) -> Tensor:
    """`count` particles a row. They are random enough themselves, so the offsets need no seed."""
    return systematic(weights, torch.from_numpy(generator(0).random(count)).to(weights.device), count)


def _mixture(weights: Tensor, locs: Tensor, scales: Tensor, most: int) -> np.ndarray:
    weights, locs, scales = torch.broadcast_tensors(weights, locs, scales.to(weights.device))
    if weights.shape[1] > most:
        order = locs.argsort(1)
        kept = order.gather(1, _thinned(weights.gather(1, order), most))
        weights, locs, scales = torch.ones_like(kept), locs.gather(1, kept), scales.gather(1, kept)
    return packed(*(part.cpu().numpy() for part in (weights, locs, scales)))


def _reported(plan: Estimand, terms: list[Tensor]) -> list[Tensor]:
    """Each target's own term, or the one signed sum of a contrast."""
    return terms if plan.signs is None else [reduce(torch.add, map(torch.mul, terms, plan.signs))]


def _shares(plan: Estimand, values: Sequence[Any]) -> Tensor | Averaged:
    """Each particle's cell of the joint table of some targets, or its probabilities."""
    assert plan.domains
    if isinstance(first := values[0], Averaged):
        if first.numbers is None:
            return first
        cells = nearest(plan.domains[0], first.numbers.cpu().numpy())
        return Averaged(first.values @ first.values.new_tensor(np.eye(len(plan.domains[0]))[cells]))
    cell: Any = 0
    for node, value, domain in zip(plan.targets, values, plan.domains, strict=False):
        if node.variable.states is None:
            value = torch.as_tensor(nearest(domain, value.cpu().numpy()), device=value.device)
        cell = value + cell * len(domain)
    return cell


def _share(shares: Tensor | Averaged, cell: int) -> Tensor:
    return shares.values[..., cell] if isinstance(shares, Averaged) else (shares == cell).double()


def _moments(node: Node, value: Tensor | Averaged) -> tuple[Tensor, Tensor | float]:
    """The target's mean and variance given each particle."""
    tensor = value.values if isinstance(value, Averaged) else value
    numbers = value.numbers if isinstance(value, Averaged) else None
    if node.variable.states is None and numbers is None:
        return (tensor[..., 0], tensor[..., 1] ** 2) if isinstance(value, Averaged) else (tensor, 0.0)
    if numbers is None:
        numbers = torch.tensor(state_numbers(node.variable), dtype=torch.float64, device=tensor.device)
    if not isinstance(value, Averaged):
        return numbers[tensor], 0.0
    mean = tensor @ numbers
    return mean, (tensor * (numbers - mean[..., None]) ** 2).sum(-1)
