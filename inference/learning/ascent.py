"""Stochastic gradient ascent on minibatches, which SVI and the members of an ensemble share."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from pyro.optim import PyroOptim

from causalzoo.inference.learning.problem import Problem

UNSETTLED = "the optimiser had not settled when its steps ran out"
_MOST_ROUNDS = 160
_STAGES = ((1, 4), (0.3, 2), (0.1, 2))  # a share of the rate, and the rounds without a gain that end it
_GAIN = 0.5  # in log density
_STALE = 20  # steps, after which a batch's points of integration are moved again


class Minibatches:
    """Parts of some rows, each weighted to stand for them all. `at` goes round them."""

    def __init__(self, problem: Problem, rows: np.ndarray, size: int, anchor: Any = 1.0) -> None:
        total = problem.observed.cases.weights[rows].sum()
        # Each part would lay out the cells of conjugate tables in its own way.
        parts = np.array_split(rows, math.ceil(len(rows) / size))
        self.parts = [problem] if problem.split else [problem.on(own, total) for own in parts]
        self.anchor, self.steps, self.settled = anchor, 0, [-_STALE] * len(self.parts)
        self.offsets = np.zeros((len(self.parts), 1))

    def at(self, point: np.ndarray) -> tuple[float, np.ndarray]:
        """An estimate of the log posterior and its gradient."""
        number, self.steps = self.steps % len(self.parts), self.steps + 1
        part = self.parts[number]
        if self.steps - self.settled[number] >= _STALE:
            self.settled[number] = self.steps
            part.settle(point)
        value, gradient = part.value_and_gradient(point, self.anchor)
        return value, gradient + self.offsets[number]

    def centre_on(self, point: np.ndarray) -> None:
        """Near `point`, most of a part's error is its error there, which is then taken off (as in SVRG)."""
        gradients = np.array([self.at(point)[1] for _ in self.parts])
        self.offsets = gradients.mean(0) - gradients


class Adam(PyroOptim):
    """For one array. Any optimiser of torch's takes two seconds to import a compiler that it never calls."""

    def __init__(self, rate: float) -> None:
        self.rate, self.steps = rate, 0
        self.mean = self.square = np.zeros(())

    def move(self, gradient: np.ndarray) -> np.ndarray:
        self.steps += 1
        self.mean, self.square = 0.9 * self.mean + 0.1 * gradient, 0.99 * self.square + 0.01 * gradient**2
        mean, square = self.mean / (1 - 0.9**self.steps), self.square / (1 - 0.99**self.steps)
        return self.rate * mean / (np.sqrt(square) + 1e-8)

    def __call__(self, params: Any, *_: Any, **__: Any) -> None:
        """A step of Pyro's SVI, whose gradient is that of a loss."""
        (own,) = params
        own.detach().numpy()[...] -= self.move(own.grad.numpy())


def ascend(run_round: Callable[[Adam], float], rate: float) -> bool:
    """Run rounds of steps at falling rates, until the rounds' scores stop rising. Did they?"""
    rounds, best = iter(range(_MOST_ROUNDS)), -math.inf
    for share, patience in _STAGES:
        adam, waited = Adam(rate * share), 0
        while waited < patience:
            if next(rounds, None) is None:
                return False
            score = run_round(adam)
            best, waited = (score, 0) if score > best + _GAIN else (best, waited + 1)
    return True
