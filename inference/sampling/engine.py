"""Answer a question by sampling. Where too few particles carry weight, draw more, and in the end refuse."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from causalzoo.inference.engines import Job
from causalzoo.inference.estimates import ANSWERED, Estimate, concatenated
from causalzoo.inference.sampling.course import Course
from causalzoo.inference.sampling.margins import BlindSpots
from causalzoo.inference.sampling.particles import Particles
from causalzoo.inference.sampling.proposals import PRIOR, Proposal, proposal_for
from causalzoo.inference.sampling.rare_events import RareEventSampler
from causalzoo.inference.sampling.refinement import Refinement
from causalzoo.inference.sampling.streams import EvenStreams, NeedsChance, NoStreams, Streams
from causalzoo.inference.sampling.summary import LEAST_EFFECTIVE, Estimand, has_long_tail, layout, summarise
from causalzoo.inference.worlds import Place, Question
from causalzoo.scm.errors import ModelError, QueryError
from causalzoo.scm.model import Model
from causalzoo.scm.values import is_blank

_MOST_UNASKED = 2**22  # to which a single answer grows by itself
_MOST_UNASKED_A_ROW = 2**18
_AMPLE = 600  # effective draws that a single answer aims for, while they are cheap
_MOST_WORK = 2**30  # particles × nodes in such a run
_MOST_CELLS = 2**27  # alive at once
_AT_ONCE = 2**17  # particles, over the rows of one block


class Sampler:
    """Its rows are the job's, once for each draw of the parameters. `advance` is told of its draws."""

    def __init__(self, job: Job, advance: Callable[[int], Any] = abs) -> None:
        self._job, self._advance, self._rows = job, advance, np.arange(job.rows * job.draw_count)
        self._device = None if job.settings.device is None else torch.device(job.settings.device)
        # Summing over a last variable, instead of drawing it, may leave nothing to chance.
        self.course = _course(job.model, job.question, average=job.settings.method != "sample")
        self._refinement: Refinement | None = None

    @cached_property
    def first_count(self) -> int:
        """The particles a row."""
        samples = self._job.settings.samples
        if not self._job.single:
            return max(samples or 2_000, 2)
        usual = 2 ** int(np.clip(np.log2(2e7 / len(self.course.steps)), 15, 16))
        count = max(samples or usual, 2)
        # Even draws are best in powers of two: a few more than one would do worse.
        return count if count <= usual else 2 ** (count - 1).bit_length()

    def without_chance(self) -> Estimate | None:
        """The exact answer, if the evidence fixes all the noise that matters."""
        try:
            return self._attempt(self._rows, 1, None)
        except NeedsChance:
            return None

    def estimate(self, seed: Sequence[int]) -> Estimate:
        job, course, count = self._job, self.course, self.first_count
        for number, parent in course.equations:
            if (unsolved := is_blank(job.columns[parent]) & ~is_blank(job.columns[number])).any():
                return self._apart(unsolved, parent, seed)
        if not job.draws:
            self._refinement = Refinement(
                self._rare_events, course, self._plan, seed, job.single, job.settings.samples
            )
        most = min(_MOST_UNASKED, _MOST_WORK // len(course.steps), _MOST_CELLS // course.width)
        # Wide noise costs plain draws precision, so they get it only once the prior has proved too narrow.
        first = self._proposal(self._rows, 1.5 if job.single else 1.0)._replace(guided=job.single)
        result, refinement = self._widened(self._rows, count, (*seed, 0), first), self._refinement
        settled = np.zeros(len(self._rows), bool)
        while result.method == "sample":
            effective: Any = result.effective_samples
            # The few hard rows of a cohort share what one question would get.
            share = most // max(int((effective < LEAST_EFFECTIVE).sum()), 1)
            limit = 2 ** (max(share, min(most, _MOST_UNASKED_A_ROW)).bit_length() - 1)
            wanted = _AMPLE if job.single and 8 * count < limit else LEAST_EFFECTIVE
            short = (effective < wanted) & ~settled
            # Tempering takes over where very many more draws would be needed. For a cohort they come cheaper.
            if refinement and (job.single or 16 * count > limit):
                for row in np.flatnonzero(short & (effective * min(limit / count, 16) < 1.5 * wanted)):
                    settled[row] = refinement.settle(result, int(row))
            if count >= limit or not len(failed := np.flatnonzero(short & ~settled)):
                break
            shortfall = 1.5 * wanted / max(float(np.median(effective[failed])), 1)
            count = min(count * 2 ** math.ceil(math.log2(np.clip(shortfall, 2, 16))), limit)
            result.put(failed, self._widened(failed, count, (*seed, count), self._proposal(failed, 2.5)))
        if refinement and result.method == "sample":
            refinement.review(result, np.flatnonzero(~settled & (result.status == ANSWERED)))
        return result

    @cached_property
    def _plan(self) -> Estimand:
        job = self._job
        return job.model.cache.remember(
            (layout, self.course, bool(job.draws)),
            lambda: layout(job.model, self.course, job.question.signs, not job.draws),
        )

    def _rare_events(self, row: int) -> RareEventSampler:
        seen = self._seen(np.array([row]), None)
        return RareEventSampler(self._job.model, self.course, seen, self._plan, self._advance)

    def _apart(self, blank: np.ndarray, column: int, seed: Sequence[int]) -> Estimate:
        """The `blank` rows are asked without `column`, so that its variable can be solved for."""
        parts, groups = [], [np.flatnonzero(rows) for rows in (blank, ~blank) if rows.any()]
        for group, rows in enumerate(groups):
            job = self._job.take(rows)
            kept = [place for place in range(len(job.values)) if group or place != column]
            question = job.question._replace(seen=tuple(job.question.seen[place] for place in kept))
            job = replace(job, question=question, values=[job.values[place] for place in kept])
            parts.append(Sampler(job, self._advance).estimate((*seed, group + 1)))
        by_draw = self._rows.reshape(self._job.rows, -1)
        return concatenated(parts).take(by_draw[np.concatenate(groups).argsort()].ravel())

    def _proposal(self, rows: np.ndarray, thinning: float) -> Proposal:
        seen, own = zip(self._job.question.seen, self._job.columns, strict=True), rows // self._job.draw_count
        full = {self.course.twin.at[at].variable for at, column in seen if not is_blank(column[own]).any()}
        return proposal_for([variable for variable in self.course.drawn if variable not in full], thinning)

    def _widened(self, rows: np.ndarray, count: int, seed: Sequence[int], proposal: Proposal) -> Estimate:
        """Far out a formula may break down, as a scale of 1 + x / 8 does. Then the noise is left as it is."""
        if proposal.stretch > 1:
            with suppress(ModelError, QueryError):
                result = self._attempt(rows, count, seed, proposal)
                if result.means is None or np.isfinite(result.means[result.status == ANSWERED]).all():
                    return result
        return self._attempt(rows, count, seed, proposal._replace(stretch=1.0))

    @torch.no_grad()
    def _attempt(
        self, rows: np.ndarray, count: int, seed: Sequence[int] | None, proposal: Proposal = PRIOR
    ) -> Estimate:
        """Without a seed it raises NeedsChance at the first draw."""
        job, course, device, parts = self._job, self.course, self._device, []
        even = job.single and seed is not None
        block = max(min(_AT_ONCE * (1 if device is None else 128), _MOST_CELLS // course.width) // count, 1)
        for start in range(0, len(rows), block):
            some = rows[start : start + block]
            shape, kind = (len(some), count), EvenStreams if even else Streams
            streams = NoStreams(()) if seed is None else kind((*seed, start), device)
            read = course.parameters.intersection(job.draws or ())
            draws = {name: (job.draws or {})[name][some % job.draw_count].unsqueeze(1) for name in read}
            spots = BlindSpots(shape, course.evidence) if self._refinement and count >= 128 else None
            self._advance(len(some) * count)
            seen = self._seen(some, device)
            particles = Particles(job.model, course, seen, shape, streams, draws, device, proposal, spots)
            parts.append(summarise(particles, self._plan, even and course.jumps))
            if self._refinement and spots:
                self._refinement.blind.update({row: spots.blind.get(at, []) for at, row in enumerate(some)})
                self._refinement.tail = even and course.has_numbers and has_long_tail(particles, self._plan)
        return replace(concatenated(parts), couplings=course.couplings)

    def _seen(self, rows: np.ndarray, device: torch.device | None) -> list[Tensor]:
        own = rows // self._job.draw_count
        tensors = [torch.as_tensor(column[own], device=device)[:, None] for column in self._job.columns]
        return [tensor if tensor.is_floating_point() else tensor.long() for tensor in tensors]


def _course(model: Model, question: Question, average: bool) -> Course:
    return model.cache.remember((Course, question, average), lambda: Course(model, question, average))


@torch.no_grad()
def forward(
    model: Model, places: Sequence[Place], count: int, seed: Sequence[int], device: str | None = None
) -> list[np.ndarray]:
    """`count` joint draws of each place: indices of states, in a small integer type, or numbers."""
    course, on = (
        _course(model, Question(tuple(places)), False),
        None if device is None else torch.device(device),
    )
    states = [node.variable.states for node in course.targets]
    columns = [np.empty(count, np.min_scalar_type(-len(own)) if own else float) for own in states]
    block = max(min(2**16 if device is None else 2**22, 2**25 // len(columns)), 1024)
    for start in range(0, count, block):
        particles = Particles(
            model, course, [], (1, min(block, count - start)), Streams((*seed, start), on), {}, on
        )
        for column, node in zip(columns, course.targets, strict=True):
            column[start : start + block] = particles.values[node].cpu().numpy().reshape(-1)
    return columns
