"""PSIS leave-one-out scores, on a sample of the rows where they are many."""

import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor

from causalzoo.inference.fit_record import Fit
from causalzoo.inference.learning.cases import Cases
from causalzoo.inference.learning.likelihood import log_likelihood
from causalzoo.inference.numerics.seeds import generator
from causalzoo.inference.regression.marginals import optimism, with_independent_roots
from causalzoo.inference.rows import distinct_rows
from causalzoo.inference.settings import Settings
from causalzoo.progress import progress_bar
from causalzoo.scm.model import Model

_AT_ONCE = 2**22  # draws × rows
_PILOT_DRAWS = 16
_FLOOR = -1e9  # stands for a draw that rules a row out, since PSIS takes no infinity

# From (draws, cases) of log-likelihoods to each case's log density when left out, and its Pareto k.
Psis = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]


class Elpd(NamedTuple):
    """One fit's line of a ranking, and by sampled row its `pareto_k`, which is trusted up to `k_limit`."""

    elpd: float
    se: float
    difference: float
    difference_se: float
    parameters: float
    worst_k: float
    doubtful_cases: float
    pareto_k: np.ndarray
    k_limit: float


def scored_model(fit: Fit) -> Model:
    return with_independent_roots(fit.without_agents())


def ranked(
    fits: Mapping[str, Fit],
    every: Mapping[str, Cases],
    draws: int,
    most_rows: int,
    psis: Psis,
    settings: Settings,
) -> tuple[dict[str, Elpd], np.ndarray, int]:
    """The fits, the best first, on `every` one's reading of the same cases.

    Also the rows that were sampled, and the count of distinct ones.
    """
    one = next(iter(every.values()))
    first, kinds = distinct_rows(list(one.columns.values()), len(one))
    counts, every = np.bincount(kinds, one.weights), {name: own.take(first) for name, own in every.items()}
    plain = {name: log_likelihood(scored_model(fits[name]), own)[0] for name, own in every.items()}
    chances = np.ones(len(first))
    if len(first) > most_rows:
        p_loo = sum(_pilot_p_loo(fits[name], own, plain[name]) for name, own in every.items())
        chances = _inclusion_probabilities(counts * p_loo, most_rows)
    rows, left, within, pareto_k = _systematic_sample(chances, generator(settings.seed)), {}, {}, {}
    with progress_bar(len(rows) * len(fits), "rows", settings.progress) as advance:
        for name, fit in fits.items():
            scores = _loo_scores(fit, every[name].take(rows), counts[rows], draws, psis, advance)
            left[name], within[name], pareto_k[name] = scores
            excess = optimism(fit)
            plain[name], left[name] = plain[name] - excess, left[name] - excess
    total = partial(_estimated_total, counts, rows, chances[rows])
    order, found = sorted(fits, key=lambda name: -total(plain[name], left[name])[0]), {}
    for name in order:
        shapes, limit = pareto_k[name], min(1 - 1 / math.log10(min(draws, fits[name].report.draws)), 0.7)
        found[name] = Elpd(
            *total(plain[name], left[name]),
            *total(plain[name] - plain[order[0]], left[name] - left[order[0]]),
            (counts / chances)[rows] @ (within[name] - left[name]),
            shapes.max(),
            float(counts[rows] @ ~(shapes <= limit)),
            shapes,
            limit,
        )
    return found, first[rows], len(first)


def _thinned(fit: Fit, draws: int) -> dict[str, Tensor]:
    count = min(draws, fit.report.draws)
    return {name: own[np.arange(count) * fit.report.draws // count] for name, own in fit.draws.items()}


def _pilot_p_loo(fit: Fit, cases: Cases, plain: np.ndarray) -> np.ndarray:
    """Each row's variance in log-likelihood over a few draws: about what leaving it out costs."""
    logs = log_likelihood(scored_model(fit), cases, _thinned(fit, _PILOT_DRAWS))
    return np.square(np.clip(logs - plain, -100, 100)).mean(0)


def _inclusion_probabilities(sizes: np.ndarray, wanted: int) -> np.ndarray:
    """Chances in proportion to `sizes`, but at most 1 and never tiny, that add up to `wanted`."""
    sizes, certain = sizes + 0.2 * sizes.mean() + 1e-300, np.zeros(len(sizes), bool)
    while True:
        chances = np.where(certain, 1.0, sizes * (wanted - certain.sum()) / sizes[~certain].sum())
        if chances.max() <= 1:
            return chances
        certain = chances >= 1


def _systematic_sample(chances: np.ndarray, random: np.random.Generator) -> np.ndarray:
    order = random.permutation(len(chances))
    reached = np.floor(random.random() + np.append(0, chances[order].cumsum()))
    return np.sort(order[(np.diff(reached) > 0) | (chances[order] == 1)])


def _loo_scores(
    fit: Fit, cases: Cases, counts: np.ndarray, draws: int, psis: Psis, advance: Any
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each row's log predictive density with one such case left out, that with none, and its Pareto k."""
    from scipy.special import logsumexp

    thinned, parts = _thinned(fit, draws), []
    size = _AT_ONCE // min(draws, fit.report.draws)
    for start in range(0, len(cases), size):
        rows = np.arange(start, min(start + size, len(cases)))
        logs = log_likelihood(scored_model(fit), cases.take(rows), thinned).clip(min=_FLOOR)
        # A row that counts for less than one case can only be left out as far as it is in.
        share, average = np.minimum(counts[rows], 1), 1 / len(logs)
        left, shapes = share * logs.mean(0), np.zeros(len(rows))
        if (varies := np.ptp(share * logs, axis=0) > 1e-9).any():
            left[varies], shapes[varies] = psis((share * logs)[:, varies])
        left += logsumexp((1 - share) * logs, 0, average)
        parts.append((left, logsumexp(logs, 0, average), shapes))
        advance(len(rows))
    left, within, shapes = np.concatenate(parts, 1)
    return left, within, shapes


def _estimated_total(
    counts: np.ndarray, rows: np.ndarray, chances: np.ndarray, plain: np.ndarray, exact: np.ndarray
) -> tuple[float, float]:
    """A sum over the cases and its standard error, of which the sampling's part is Hájek's."""
    losses, rest, cases = counts[rows] * (exact - plain[rows]) / chances, 1 - chances, counts.sum()
    sampling = rest @ (losses - np.average(losses, weights=rest)) ** 2 if rest.any() else 0.0
    each = plain.copy()
    each[rows] = exact
    spread = counts @ (each - counts @ each / cases) ** 2
    return float(counts @ plain + losses.sum()), math.sqrt(spread + sampling)
