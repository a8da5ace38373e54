"""Sequential Monte Carlo on standard normal noise, in independent runs whose spread gives the error.

Tempering leads particles to sharp evidence (Del Moral, Doucet and Jasra, 2006), and multilevel splitting
leads them into rare regions (Au and Beck, 2001). After each step Metropolis moves spread them out again.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from causalzoo.inference.numerics.roots import root
from causalzoo.inference.sampling.population import systematic
from causalzoo.scm.errors import ModelError, SamplingError

NOISE, LOG_LIKELIHOOD = "noise", "log likelihood"

State = dict[Any, Tensor]  # what is known of each particle, as (runs, particles, ...)
Score = Callable[[State], Tensor]

_KEPT = 0.6  # the effective share of the particles that a step of tempering leaves
_PASSED = 0.25  # the share of them beyond the next level; longer strides lose the rarest regions
_MOST_STEPS, _MOST_MOVES, _RAREST = 300, 12, 1e-21
_STEP_SIZES = 3.0 ** -torch.arange(20, dtype=torch.float64)


class Cloud(NamedTuple):
    """The weights of one run add up to its estimate of the mass of what it samples."""

    state: State
    log_weights: Tensor

    @property
    def log_mass(self) -> float:
        return float(self.log_weights.logsumexp((0, 1)))


class Goal(NamedTuple):
    """Particles are to reach a `score` above 0 or, for a `tail`, as high as adds to the score's mean."""

    score: Score
    tail: bool = False


class Smc:
    """`evaluate` gives the state that follows from some noise. A density is a `Score`, beside the prior's."""

    def __init__(self, evaluate: Callable[[Tensor], State], size: int, random: np.random.Generator) -> None:
        self._evaluate, self._size, self._random = evaluate, size, random
        self._tried, self._taken = torch.ones(2, 3 * len(_STEP_SIZES), dtype=torch.float64)

    def start(self, runs: int, dimensions: int) -> Cloud:
        noise = torch.from_numpy(self._random.standard_normal((runs, self._size, dimensions)))
        return Cloud(self._evaluate(noise), noise.new_zeros(runs, self._size))

    def temper(self, cloud: Cloud, start: Score) -> Cloud:
        """From the density `start` to the likelihood, in steps that leave most particles effective."""
        power = 0.0
        for _ in range(_MOST_STEPS):
            gains = cloud.state[LOG_LIKELIHOOD] - start(cloud.state)
            alive = (gains + cloud.log_weights).isfinite()
            if not alive.any():
                raise SamplingError
            step = _step(
                cloud.log_weights[alive], gains[alive], 1 - power, _KEPT * self._size / alive.shape[1]
            )
            power = 1.0 if step == 1 - power else power + step

            def density(state: State, power: float = power) -> Tensor:
                return power * state[LOG_LIKELIHOOD] + (1 - power) * start(state)

            weights = torch.where(alive, cloud.log_weights + step * gains, -math.inf)
            cloud = self._moved(self._resampled(Cloud(cloud.state, weights)), density)
            if power == 1:
                return cloud
        raise SamplingError

    def split(self, cloud: Cloud, density: Score, goals: Sequence[Goal]) -> tuple[Cloud, Score]:
        """A cloud from `density` times a boost, and the log of that boost.

        Each level on the way to a goal adds a cloud, so the boost is about 1 / P(getting as far).
        """
        clouds, ladders = [cloud], []
        for goal in goals:
            levels, stages = self._climb(cloud, density, goal)
            rarities = [cloud.log_mass - stage.log_mass for stage in stages]
            clouds += [Cloud(one.state, one.log_weights + r) for one, r in zip(stages, rarities, strict=True)]
            heights = torch.tensor([0, *np.exp(rarities)], dtype=torch.float64).cumsum(0)
            ladders.append((goal.score, torch.tensor(levels, dtype=torch.float64), heights))

        def boost(state: State) -> Tensor:
            total = torch.ones_like(state[LOG_LIKELIHOOD])
            for score, levels, heights in ladders:
                total += heights[torch.bucketize(score(state).nan_to_num(-math.inf), levels)]
            return total.log()

        state = {key: torch.cat([one.state[key] for one in clouds], 1) for key in cloud.state}
        return Cloud(state, torch.cat([one.log_weights for one in clouds], 1)), boost

    def _climb(self, cloud: Cloud, density: Score, goal: Goal) -> tuple[list[float], list[Cloud]]:
        levels: list[float] = []
        stages: list[Cloud] = []
        parts = []  # of the score's mean, from beyond each level
        while _PASSED ** len(levels) > _RAREST:
            scores = goal.score(cloud.state).nan_to_num(-math.inf)
            live = scores[cloud.log_weights.isfinite()]
            parts.append(cloud.log_mass + float(live.mean().log()))
            below = live[live < live.max()]
            if not len(below) or (parts[-1] < max(parts) - 6 if goal.tail else bool((live > 0).all())):
                break
            level = min(float(live.quantile(1 - _PASSED)), float(below.max()), math.inf if goal.tail else 0.0)

            def beyond(state: State, level: float = level) -> Tensor:
                return torch.where(goal.score(state) > level, density(state), -math.inf)

            passed = Cloud(cloud.state, cloud.log_weights.masked_fill(scores <= level, -math.inf))
            if passed.log_weights.isfinite().any(1).double().mean() < 0.4:  # a plateau, which few have left
                break
            try:
                cloud = self._moved(self._resampled(passed), beyond)
            except (ModelError, SamplingError):  # so far out, the model's own formulas fail
                break
            levels.append(level)
            stages.append(cloud)
        return levels, stages

    def _resampled(self, cloud: Cloud) -> Cloud:
        """Each run by itself. One that has died out borrows the best run's particles, but has no weight."""
        masses = cloud.log_weights.logsumexp(1)
        runs = torch.where(masses.isfinite(), torch.arange(len(masses)), masses.argmax())
        chosen = systematic(cloud.log_weights[runs].softmax(1), self._uniform((len(runs), 1)), self._size)
        state = {key: value[runs[:, None], chosen] for key, value in cloud.state.items()}
        return Cloud(state, (masses[:, None] - math.log(self._size)).expand(-1, self._size))

    def _moved(self, cloud: Cloud, density: Score) -> Cloud:
        """Crank-Nicolson moves, about the prior, a normal fit or a wider one, while they make a difference.

        Each particle picks one of many step sizes, since modes differ in width. Those that work get picked.
        """
        state, height = cloud.state, density(cloud.state)
        first, fit = state[NOISE], _Fit(state[NOISE])
        shape, spread, moved = height.shape, first.flatten(0, 1).var(0), 0.0
        before, stuck = fit.whitened(first), torch.ones(height.shape, dtype=torch.bool)
        white = before
        for _ in range(_MOST_MOVES):
            kind = self._kinds(shape)
            about, size = (kind // len(_STEP_SIZES))[..., None], _STEP_SIZES.repeat(3)[kind][..., None]
            fitted, widths = about > 0, torch.where(about > 1, fit.widening(shape[0]), 1.0)
            fresh = torch.from_numpy(self._random.standard_normal(first.shape)).mul_(widths * size)
            tried = fresh.addcmul_((1 - size**2).sqrt(), torch.where(fitted, white, state[NOISE]))
            new = self._evaluate(torch.where(fitted, fit.coloured(tried), tried))
            new_white, new_height = fit.whitened(new[NOISE]), density(new)
            against_fit = _squares(new_white / widths) - _squares(white / widths)
            against_fit += _squares(state[NOISE]) - _squares(new[NOISE])
            taken = self._uniform(shape).log() < new_height - height + fitted[..., 0] * against_fit / 2
            state = {key: _either(taken, new[key], value) for key, value in state.items()}
            white, height = _either(taken, new_white, white), torch.where(taken, new_height, height)
            self._tried = self._tried / 2 + kind.flatten().bincount(minlength=len(self._tried))
            self._taken = self._taken / 2 + kind[taken].bincount(minlength=len(self._tried))
            stuck &= ~taken
            # One less the correlation with the start, in the direction that has changed least.
            plain = ((state[NOISE] - first).square().mean((0, 1)) / spread).min() / 2
            travel = min(float(plain), float((white - before).square().mean((0, 1)).min() / 2))
            if stuck.double().mean() < 0.1 and (travel > 0.6 or travel < moved + 0.02):
                break
            moved = travel
        if stuck.double().mean() > 0.9:  # narrower than a double can resolve
            raise SamplingError
        return Cloud(state, cloud.log_weights)

    def _kinds(self, shape: Sequence[int]) -> Tensor:
        merits = (self._taken / self._tried).reshape(3, -1) * _STEP_SIZES**0.5
        merits = merits / merits.sum(1, keepdim=True).sqrt()
        running = (merits.flatten() / merits.sum() * 0.9 + 0.1 / merits.numel()).cumsum(0)
        return torch.bucketize(self._uniform(shape), running[:-1])

    def _uniform(self, shape: Sequence[int]) -> Tensor:
        return torch.from_numpy(self._random.random(shape))


class _Fit:
    """A normal for each half of the runs, from the other half: one fitted to a particle would favour it."""

    def __init__(self, noise: Tensor) -> None:
        others = noise.reshape(2, -1, noise.shape[-1]).flip(0)
        self._mean = others.mean(1, keepdim=True)
        centred = others - self._mean
        variances, self._axes = torch.linalg.eigh(centred.mT @ centred / others.shape[1])
        # Evidence leaves most directions as in the prior, which chance would blur by this much.
        blur = 2 * math.sqrt(others.shape[2] / others.shape[1])
        scales = variances.clamp(min=1e-24).sqrt()[:, None]
        self._scales = torch.where((scales - 1).abs() < blur, 1.0, scales)

    def widening(self, runs: int) -> Tensor:
        """For each run, by how much to widen the narrow directions, in whose tails particles would stick."""
        return (1 / self._scales).clamp(1, 3).repeat_interleave(runs // 2, 0)

    def whitened(self, noise: Tensor) -> Tensor:
        halves = noise.reshape(2, -1, noise.shape[-1])
        return ((halves - self._mean) @ self._axes / self._scales).reshape(noise.shape)

    def coloured(self, white: Tensor) -> Tensor:
        halves = white.reshape(2, -1, white.shape[-1])
        return ((halves * self._scales) @ self._axes.mT + self._mean).reshape(white.shape)


def _step(log_weights: Tensor, gains: Tensor, most: float, kept: float) -> float:
    """The longest step whose conditional effective sample is `kept` (Zhou, Johansen and Aston, 2016)."""
    shares, gains = log_weights.log_softmax(0), gains - gains.max()

    def loss(log_step: Any) -> float:
        tilt = math.exp(log_step) * gains
        return float((shares + 2 * tilt).logsumexp(0) - 2 * (shares + tilt).logsumexp(0)) + math.log(kept)

    return most if loss(math.log(most)) < 0 else min(math.exp(root(loss, -200, math.log(most), 1e-4)), most)


def _either(taken: Tensor, new: Tensor, old: Tensor) -> Tensor:
    return torch.where(taken.reshape(taken.shape + (1,) * (old.ndim - 2)), new, old)


def _squares(noise: Tensor) -> Tensor:
    return torch.linalg.vecdot(noise, noise)
