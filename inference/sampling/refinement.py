"""Decide which rows of a sampled answer need more than weighted draws, and get it for them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from causalzoo.inference.estimates import ANSWERED
from causalzoo.inference.sampling.course import Course
from causalzoo.inference.sampling.margins import Blind
from causalzoo.inference.sampling.rare_events import RUNS, RareEventSampler, SmcDraws
from causalzoo.inference.sampling.summary import Estimand, summarise
from causalzoo.scm.errors import ModelError, SamplingError

_MOST_CELLS = 2**22  # particles × nodes
_IDLE_ROWS = 4


@dataclass
class Refinement:
    """`blind` holds what each row's last draws were blind to, and `tail` whether a mean hung on a few."""

    sampler: Callable[[int], RareEventSampler]
    course: Course
    plan: Estimand
    seed: Sequence[int]
    single: bool
    samples: int | None
    blind: dict[int, list[Blind]] = field(default_factory=dict)
    tail: bool = False
    tried: set[int] = field(default_factory=set)

    @property
    def _size(self) -> int:
        """The particles in a run."""
        steps = len(self.course.steps)
        usual = 2 ** int(np.clip(np.log2(2**14 / steps), 6, 10 if self.single else 7))
        return max(usual, min((self.samples or 0) // 4, _MOST_CELLS // steps) // RUNS)

    def settle(self, result: Any, row: int, compare: bool = False) -> bool:
        """Answer a row by tempering and splitting, if they can. With `compare`, only if that is better."""
        if row in self.tried:
            return False
        self.tried.add(row)
        for size in (self._size, 4 * self._size):
            found = self._sample(row, self.single, RUNS, size, (*self.seed, int(row), size))
            if found is None:
                return False
            estimate: Any = summarise(found.particles, self.plan)
            # Runs that disagree widely on the probability of the evidence have not all found what matters.
            shares = found.particles.log_weights.softmax(1).reshape(RUNS, -1).sum(1)
            if shares.square().sum() < 4 / RUNS and estimate.status[0] == ANSWERED:
                if compare and not self._improves(result, row, found, estimate):
                    return False
                estimate.effective_samples = np.minimum(estimate.effective_samples, _worth(estimate))
                result.put(np.array([row]), estimate)
                return True
            if shares.square().sum() > 0.3:
                break
        return False

    def review(self, result: Any, rows: np.ndarray) -> None:
        """Send a few particles into each row's blind spots, and many if what they find there matters.

        Otherwise the error allows for it. Once the most doubtful rows have shown nothing, they stand for all.
        """
        numbers, upstream = self.course.has_numbers, self.course.upstream
        for row in rows:
            self.blind[row] = [one for one in self.blind.get(row, ()) if numbers or one.key[0] in upstream]
        near = {row: self.tail + sum(one.draws for one in self.blind[row]) for row in rows}
        idle, allowance, pilot = 0, np.zeros(1), (16, 256) if self.single else (8, 128)
        for row in sorted(filter(near.get, near), key=near.__getitem__, reverse=True):
            if idle < _IDLE_ROWS and (found := self._sample(row, self.tail, *pilot, (*self.seed, int(row)))):
                # What many particles would reach. A cohort's row gets them only if its error is misleading.
                gain = (RUNS * self._size / np.prod(pilot)) ** 0.5 if self.single else None
                promising = self._improves(result, row, found, summarise(found.particles, self.plan), gain)
                if promising and self.settle(result, row, compare=True):
                    idle = 0
                    continue
                error = found.hidden_error(self.plan, result.effective_samples[row]) if numbers else 0
                idle, allowance = idle + 1, np.maximum(allowance, error / near[row] ** 0.5)
            if numbers:
                result.means_error[row] = np.hypot(result.means_error[row], allowance * near[row] ** 0.5)

    def _improves(
        self, result: Any, row: int, found: SmcDraws, estimate: Any, gain: float | None = 1
    ) -> bool:
        """Whether the row's draws missed a part of the posterior, or have a true error well above that of
        the search's `estimate` over `gain`. Without a gain, the error that they hide must pass their own.
        """
        if found.hidden_share(result.samples[row]) > 0.25 / result.effective_samples[row] ** 0.5:
            return True
        if not self.course.has_numbers:
            return False
        stated, missed = result.means_error[row], found.hidden_error(self.plan, result.effective_samples[row])
        if gain is None:
            return bool((missed > stated).any())
        # A search that found nothing new, and still disagrees, has itself lost what the draws had reached.
        apart = np.abs(estimate.means[0] - result.means[row]) > 4 * np.hypot(stated, estimate.means_error[0])
        smaller = np.hypot(stated, missed) > 1.5 * estimate.means_error[0] / gain
        return bool(smaller.any() and not (apart & (missed < stated)).any())

    def _sample(self, row: int, tail: bool, runs: int, size: int, seed: Sequence[int]) -> SmcDraws | None:
        try:
            return self.sampler(row).sample(self.blind.get(row, ()), tail, runs, size, seed)
        except (SamplingError, ModelError):  # no particle meets the evidence, or a formula fails on the way
            return None


def _worth(estimate: Any) -> float:
    """How many independent draws would have this error."""
    with np.errstate(all="ignore"):
        if estimate.spreads is not None:
            counts = (estimate.spreads / estimate.means_error) ** 2
        elif estimate.probs is not None and estimate.probs.min() >= 0:
            counts = estimate.probs.max() * (1 - estimate.probs.max()) / estimate.probs_error.max() ** 2
        else:
            return np.inf
    return max(float(np.min(np.where(counts > 0, counts, np.inf))), RUNS)
