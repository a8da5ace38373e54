"""The sampler as two engines: one pass where the evidence leaves nothing to chance, and sampling itself."""

import numpy as np

from causalzoo.inference.engines import Job, Offer
from causalzoo.inference.estimates import Estimate
from causalzoo.inference.sampling.engine import Sampler
from causalzoo.progress import progress_bar
from causalzoo.scm.numeric import Continuous


class OnePass:
    """Rows whose evidence fixes all the noise that matters.

    One case with a density among its evidence is tried `early`, since it then needs no table over what else
    might have been seen.
    """

    exact = True

    def __init__(self, early: bool) -> None:
        self.early = early
        self.methods: tuple[str, ...] = ("auto", "exact") if early else ("auto", "exact", "sample")

    def offer(self, job: Job) -> Offer | None:
        if self.early != (bool(job.question.allowed) and job.single and _sees_a_density(job)):
            return None
        if (found := Sampler(job).without_chance()) is not None:
            return Offer(lambda job: found)
        if job.single or job.draws or (complete := job.complete()).all() or not complete.any():
            return None
        some = Sampler(job.take(np.flatnonzero(complete))).without_chance()
        return None if some is None else Offer(lambda job: some, rows=complete)


class Sampling:
    methods: tuple[str, ...] = ("auto", "sample")
    exact = False

    def offer(self, job: Job) -> Offer:
        sampler = Sampler(job)
        return Offer(_sampled, 20 * sampler.first_count * len(sampler.course.steps))


def _sees_a_density(job: Job) -> bool:
    points = (name for (_, name), allowed in job.question.allowed if allowed.point is not None)
    return any(isinstance(job.model.mechanisms[name].law, Continuous) for name in points)


def _sampled(job: Job) -> Estimate:
    with progress_bar(None, "draws", job.settings.progress and not job.draws) as advance:
        return Sampler(job, advance).estimate(job.seed)
