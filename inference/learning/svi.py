"""Pyro's SVI on minibatches, for a posterior that is too large for NUTS and too far from Laplace's normal."""

from collections import deque
from typing import Any, NamedTuple

import numpy as np
import pyro
import pyro.distributions as dist
import torch
from pyro.infer import SVI, Trace_ELBO
from torch import Tensor

from causalzoo.inference.learning.ascent import UNSETTLED, Adam, Minibatches, ascend
from causalzoo.inference.learning.problem import Problem
from causalzoo.inference.numerics.seeds import generator
from causalzoo.scm.isolation import isolated

_BATCH = 4096
_RANK = 10  # of the guide's covariance, beside its diagonal
_RATE = 0.05
_ROUND = 25  # steps, and twice as many where the posterior has not been made round
_AVERAGED = 5  # last rounds, whose average has less of the steps' noise


class Guide(NamedTuple):
    """A normal: `mean + scale * (noise + loadings @ more noise)`."""

    mean: Tensor
    scale: Tensor
    loadings: Tensor

    @classmethod
    def of(cls, parameters: Tensor) -> "Guide":
        return cls(parameters[:, 0], parameters[:, 1].exp(), parameters[:, 2:])

    def at(self, noise: Tensor) -> Tensor:
        size = len(self.mean)
        return self.mean + self.scale * (noise[..., :size] + noise[..., size:] @ self.loadings.T)

    @property
    def law(self) -> Any:
        return dist.LowRankMultivariateNormal(self.mean, self.scale[:, None] * self.loadings, self.scale**2)

    def draws(self, count: int, random: np.random.Generator) -> np.ndarray:
        return self.at(torch.from_numpy(random.standard_normal((count, sum(self.loadings.shape))))).numpy()


def best_normal(
    problem: Problem, centre: np.ndarray, factor: np.ndarray | None, anchor: Any, seed: int
) -> tuple[Guide, str | None]:
    """The law of `scores` in `centre + factor @ scores`, and what went wrong.

    A `factor` makes the posterior roughly round. Without one the scores are just the moves from `centre`.
    """
    random, size, rank = generator(seed, "SVI"), len(centre), min(len(centre), _RANK)
    batches = Minibatches(problem, random.permutation(len(problem.observed.cases)), _BATCH, anchor)
    if factor is not None:
        batches.centre_on(centre)
    start = 0.01 * random.standard_normal((size, 2 + rank))
    start[:, :2] = 0, -3 if factor is None else -1
    steps, history = _ROUND * (2 if factor is None else 1), deque[Tensor](maxlen=_AVERAGED)

    def model() -> None:
        scores: Any = pyro.sample("scores", dist.Normal(torch.zeros(1), 1.0).to_event(1).mask(False))
        move = scores.detach().numpy()
        value, gradient = batches.at(centre + (move if factor is None else factor @ move))
        whitened = torch.from_numpy(gradient if factor is None else gradient @ factor)
        # Pyro takes the gradient by differentiation, so it is handed a plane that has it.
        pyro.factor("posterior", max(value, -1e100) + whitened @ (scores - scores.detach()))

    def guide() -> None:
        parameters = pyro.param("guide")
        scores = Guide.of(parameters).at(torch.from_numpy(random.standard_normal(size + rank)))
        # With its own parameters held, the gradient's noise vanishes as the guide nears the posterior
        # ("sticking the landing").
        log_density = Guide.of(parameters.detach()).law.log_prob(scores)
        pyro.sample("scores", dist.Delta(scores, log_density, event_dim=1))

    def run_round(adam: Adam) -> float:
        svi = SVI(model, guide, adam, Trace_ELBO(max_plate_nesting=0))
        elbo, mean = 0.0, torch.zeros(start.shape, dtype=torch.float64)
        for _ in range(steps):
            elbo -= svi.step() / steps
            mean += pyro.param("guide").detach() / steps
        history.append(mean)
        return elbo

    with isolated(), pyro.get_param_store().scope(), torch.enable_grad():
        pyro.param("guide", torch.from_numpy(start))
        settled = ascend(run_round, _RATE)
    return Guide.of(torch.stack([*history]).mean(0)), None if settled else UNSETTLED
