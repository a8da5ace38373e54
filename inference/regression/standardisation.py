"""The g-formula over a fitted diagram's own rows, as an engine.

Each row of the population is weighed by the evidence on the roots, and then run through the mechanisms. If
nothing is left to chance the answer is an exact sum.
"""

from collections.abc import Callable
from dataclasses import fields, replace
from functools import partial

import numpy as np

from causalzoo.inference.engines import AFFORDABLE_A_ROW, Job, Offer
from causalzoo.inference.estimates import ANSWERED, IMPOSSIBLE, TOO_FEW_DRAWS, Estimate, concatenated
from causalzoo.inference.numerics.seeds import generator
from causalzoo.inference.regression.hazards import has_events
from causalzoo.inference.regression.neighbours import Roots
from causalzoo.inference.regression.population import rows_of, without_population
from causalzoo.inference.regression.shifts import Centre, Centred
from causalzoo.inference.regression.sweeps import left_to_chance, sweep, systematic
from causalzoo.inference.sampling.streams import NeedsChance
from causalzoo.inference.sampling.summary import LEAST_EFFECTIVE
from causalzoo.scm.errors import NotExactError

_PARTICLES, _PARTICLES_A_ROW = 2**16, 2**11
_A_CASE = 16  # particles for each of the population's rows, so that their chance is small beside the data's
_MOST_PARTICLES = 2**20
_MOST_SUMMED = 2**22  # a cohort's rows × the population's
_AT_ONCE = 2**19  # particles
_SMOOTHER = 8  # how many times fewer particles do as well where events are summed over


class Standardisation:
    """It stands `early` among the engines, and again after the exact ones for a small population of states.

    Rows that show every root need no population, and what it cannot sum of them goes back to `dispatch`.
    """

    methods: tuple[str, ...] = ("auto", "exact", "sample")
    exact = True

    def __init__(self, early: bool, dispatch: Callable[[Job], Estimate]) -> None:
        self.early, self.dispatch = early, dispatch

    def offer(self, job: Job) -> Offer | None:
        if (rows := rows_of(job.model)) is None:
            return None
        if self.early == (rows.population.is_small and not sums_hazards(job)):
            return None
        roots = Roots(job)
        known = roots.known
        if known.all():
            return Offer(self._known)
        if known.any():
            return Offer(partial(self._apart, known))
        if job.question.whole:
            return None
        summed = job.rows == 1 or job.rows * len(roots.population) <= _MOST_SUMMED
        cost = 50.0 * len(roots.population) * len(roots.names) + 1e3 * _PARTICLES_A_ROW
        return Offer(partial(_standardised, summed), min(cost, AFFORDABLE_A_ROW))

    def _apart(self, known: np.ndarray, job: Job) -> Estimate:
        groups = np.flatnonzero(known), np.flatnonzero(~known)
        order = np.concatenate(groups).argsort()[:, None] * job.draw_count + np.arange(job.draw_count)
        return concatenated([self.dispatch(job.take(rows)) for rows in groups]).take(order.ravel())

    def _known(self, job: Job) -> Estimate:
        if not job.question.whole and (job.draws or job.settings.method != "sample"):
            try:
                smooth = job.rows == 1 and left_to_chance(Roots(job)) is not None
                return _standardised(True, job, drawing=bool(job.draws) or smooth)
            except (NeedsChance, NotExactError):
                pass
        return self.dispatch(replace(job, model=without_population(job.model)))


def sums_hazards(job: Job) -> bool:
    """Whether only events lie between the roots and the targets. Then one pass gives all their slices."""
    return rows_of(job.model) is not None and has_events(job.model) and left_to_chance(Roots(job)) == 0


def _standardised(summed: bool, job: Job, drawing: bool = True) -> Estimate:
    roots = Roots(job)
    everyone = 1 if roots.known.all() else len(roots.population)
    if summed and job.settings.method != "sample":
        try:
            return _in_blocks(job, everyone, None)
        except NeedsChance:
            if not drawing:
                raise
    if job.settings.method == "exact":
        raise NotExactError("Some noise between the roots and the target is left to chance.")
    fewer = 1 if left_to_chance(roots) is None else _SMOOTHER
    usual = int(np.clip(_A_CASE * everyone, _PARTICLES, _MOST_PARTICLES * fewer)) // fewer
    usual = usual if job.rows == 1 else _PARTICLES_A_ROW
    found = _in_blocks(
        job, usual if job.draws else job.settings.samples or usual, 0 if job.draws else job.seed[0]
    )
    if job.single and found.status[0]:
        raise NotExactError("The evidence is too sharp for the rows alone.")
    return found


def _in_blocks(job: Job, count: int, seed: int | None) -> Estimate:
    """With no `seed` the `count` particles of each row are the population's rows, and nothing is drawn."""
    size = max(_AT_ONCE // (count * (8 if job.draws else 1)), 1)
    blocks = (
        [job] if job.rows <= size else [job.take(slice(at, at + size)) for at in range(0, job.rows, size)]
    )
    return concatenated([_block(block, count, seed) for block in blocks])


def _block(job: Job, count: int, seed: int | None) -> Estimate:
    roots = Roots(job)
    chances = roots.chances()
    picked = systematic(chances, count, generator(seed, "rows", job.start)) if seed is not None else None
    found = sweep(roots, picked, chances, None if seed is None else (seed, job.start))
    status = np.where(found.effective > 0, ANSWERED, IMPOSSIBLE).astype(np.int8)
    if job.draws:
        return Centre.of(roots, found, picked, status).under(job.draws)
    if seed is None:
        return found.estimate("exact", status, found.values[0], spreads=True)
    status[(found.effective > 0) & (found.effective < min(LEAST_EFFECTIVE, count / 2))] = TOO_FEW_DRAWS
    errors = np.sqrt((found.influence**2).sum(1))
    result = found.estimate("sample", status, found.values[0], spreads=True, errors=errors)
    result.samples, result.effective_samples = np.full(job.rows, count), found.effective
    if job.rows > 1 or job.settings.samples:
        return result
    parts = {own.name: getattr(result, own.name) for own in fields(result) if own.init}
    return Centred(**parts, centre=Centre.of(roots, found, picked, status))
