"""Answer one row by tempering its evidence, and by seeking out the regions to which a sample was blind."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from causalzoo.inference.numerics.seeds import generator
from causalzoo.inference.sampling.course import Course
from causalzoo.inference.sampling.margins import FEW, RARE, Blind, Margins
from causalzoo.inference.sampling.particles import Particles
from causalzoo.inference.sampling.population import Averaged, Weighted
from causalzoo.inference.sampling.proposals import Proposal, proposal_for
from causalzoo.inference.sampling.smc import LOG_LIKELIHOOD, NOISE, Cloud, Goal, Smc, State
from causalzoo.inference.sampling.streams import Streams
from causalzoo.inference.sampling.summary import Estimand, statistics
from causalzoo.scm.model import Model

_LATER = "log weight after the evidence"
RUNS = 64  # from which an error is judged; fewer make a pilot
_APART = 3  # blind spots that are sought one by one; the others are sought together


class _Given(Streams):
    """Serves each draw of a run from columns of standard normal noise, so that a run is a function of it."""

    resamples = False

    def __init__(self, noise: Tensor | None, columns: dict[Any, slice], seed: Sequence[int]) -> None:
        super().__init__(seed)
        self._noise, self._columns, self._calls = noise, columns, Counter[str]()

    def uniform(self, name: str, shape: Sequence[int]) -> Tensor:
        return torch.special.ndtr(self._normal(name, shape)).clamp_(1e-300, 1 - 2**-53)

    def _normal(self, name: str, shape: Sequence[int]) -> Tensor:
        self._calls[name] += 1
        key = name, self._calls[name], tuple(shape[2:])
        if self._noise is None:
            start = max((own.stop for own in self._columns.values()), default=0)
            self._columns[key] = slice(start, start + math.prod(shape[2:]))
        if self._noise is None or key not in self._columns:
            return super()._normal(name, shape)
        return self._noise[self._columns[key]].T.reshape(shape)


@dataclass
class SmcDraws:
    """Weighted particles, and for each about how rare its region is: before the evidence, and after it."""

    particles: Weighted
    rarity_before: Tensor
    rarity_after: Tensor

    def hidden_share(self, draws: float) -> float:
        """The posterior probability of the regions that so many plain `draws` hardly reach."""
        return float(self.particles.log_weights.softmax(1)[self.rarity_before > draws / FEW].sum())

    def hidden_error(self, plan: Estimand, effective: float) -> np.ndarray:
        """What the regions that so many draws of the posterior hardly reach add to their error of a mean.

        A region that they will meet adds its sampling error, and one that they will not, all that it holds.
        """
        weights, rarity = self.particles.log_weights.softmax(1), self.rarity_after
        shares = weights * (rarity > effective / FEW) / rarity.clamp(min=effective)
        misses = [one - (weights * one).sum() for one in statistics(self.particles, plan, weights)]
        return np.array([float((shares * miss.square()).sum().sqrt()) for miss in misses])


class RareEventSampler:
    def __init__(
        self,
        model: Model,
        course: Course,
        columns: Sequence[Tensor],
        plan: Estimand,
        advance: Callable[[int], Any],
    ) -> None:
        self._model, self._course, self._columns, self._plan = model, course, columns, plan
        # Each run needs some particles in every rare state, and its weights are mended as it goes.
        self._proposal = Proposal(floor=min(10 * proposal_for(course.drawn, 1.0).floor, 1 / 32))
        self._advance = advance
        self._places: dict[Any, slice] = {}

    def sample(
        self, blind: Sequence[Blind], tail: bool, runs: int, size: int, seed: Sequence[int]
    ) -> SmcDraws:
        """Raises SamplingError if the evidence cannot be reached."""
        self._random, self._wanted = generator(*seed, "smc"), {one.key for one in blind}
        self._places.clear()
        self._averaged = {
            node: own for node, own in self._run(None, 2)[0].values.items() if type(own) is Averaged
        }
        smc = Smc(self._evaluate, size, self._random)
        cloud = smc.start(runs, max((own.stop for own in self._places.values()), default=1))
        early = [one for one in blind if one.key[0] in self._course.upstream]
        cloud, before = smc.split(cloud, lambda state: torch.zeros(()), _goals(early, cloud))
        cloud = smc.temper(cloud, before)
        goals = _goals([one for one in blind if one.width is None and self._course.has_numbers], cloud)
        cloud, after = smc.split(
            cloud, lambda state: state[LOG_LIKELIHOOD], goals + self._tails(cloud, goals) * tail
        )
        rarities = [boost(cloud.state).reshape(1, -1) for boost in (before, after)]
        particles = self._weighted(cloud.state)
        particles.log_weights = particles.log_weights + cloud.log_weights.reshape(1, -1) - rarities[1]
        if not tail and goals:  # the way to a threshold is no blinder than any other tail
            behind = torch.stack([goal.score(cloud.state) > 0 for goal in goals]).any(0)
            rarities[1] = rarities[1] * behind.reshape(1, -1)
        return SmcDraws(particles, rarities[0].exp(), rarities[1].exp())

    def _tails(self, cloud: Cloud, others: Sequence[Goal]) -> list[Goal]:
        """To go where a particle adds most to the error of a mean, short of the jumps that `others` seek."""
        if not self._course.has_numbers:
            return []
        particles = self._weighted(cloud.state)
        weights = (cloud.log_weights.reshape(1, -1) + particles.log_weights).softmax(1)
        centres = [one.median() for one in statistics(particles, self._plan, weights)]

        def score(state: State) -> Tensor:
            own = self._weighted(state)
            pairs = zip(statistics(own, self._plan, own.log_weights.exp()), centres, strict=True)
            misses = torch.stack([(one - centre).abs() for one, centre in pairs]).amax(0)
            found = (misses * own.log_weights.exp()).reshape(state[_LATER].shape)
            for other in others:
                found = found.masked_fill(other.score(state) > 0, 0)
            return found

        return [Goal(score, tail=True)]

    def _run(self, noise: Tensor | None, count: int) -> tuple[Particles, Margins]:
        streams = _Given(noise, self._places, [int(self._random.integers(2**63))])
        watch = Margins(self._wanted)
        self._advance(count)
        with torch.no_grad():
            shape, proposal = (1, count), self._proposal
            return Particles(
                self._model, self._course, self._columns, shape, streams, {}, None, proposal, watch
            ), watch

    def _evaluate(self, noise: Tensor) -> State:
        runs, size, _ = noise.shape
        particles, watch = self._run(noise.flatten(0, 1).T.contiguous(), runs * size)

        def shaped(value: Tensor | Averaged) -> Tensor:
            own = value.values.shape[-1:] if isinstance(value, Averaged) else ()
            value = value.values if isinstance(value, Averaged) else value
            return value.expand(1, runs * size, *own).reshape(runs, size, *own)

        likelihood = particles.log_likelihood
        later = (particles.log_weights - likelihood).nan_to_num(0, neginf=-math.inf)
        found: dict[Any, Any] = {LOG_LIKELIHOOD: likelihood, _LATER: later}
        found |= watch.margins | {node: particles.values[node] for node in self._plan.targets}
        return {NOISE: noise} | {key: shaped(value) for key, value in found.items()}

    def _weighted(self, state: State) -> Weighted:
        flat = {node: state[node].flatten(0, 1)[None] for node in self._plan.targets}
        values = {
            node: self._averaged[node]._replace(values=own) if node in self._averaged else own
            for node, own in flat.items()
        }
        later = state[_LATER].reshape(1, -1)
        return Weighted((1, later.shape[1]), later, values, replicates=len(state[_LATER]))


def _goals(blind: Sequence[Blind], cloud: Cloud) -> list[Goal]:
    def nearest_of(some: Sequence[Blind]) -> Goal:
        return Goal(lambda state: torch.stack([one.score(state[one.key]) for one in some]).amax(0))

    rare = [one for one in blind if (one.score(cloud.state[one.key]) > 0).double().mean() < RARE]
    ordered = sorted(rare, key=lambda one: -one.draws)
    groups = [[one] for one in ordered[:_APART]] + [ordered[_APART:]]
    return [nearest_of(some) for some in groups if some]
