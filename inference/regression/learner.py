"""Learn mechanisms that do not depend on each other: choose each one's family, and fit that family's parts.

Each trial of a family and each fit is one piece of work for an executor, with a random stream of its own.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch

from causalzoo.inference.batches import each
from causalzoo.inference.numerics.seeds import generator
from causalzoo.inference.numerics.threads import one_thread
from causalzoo.inference.regression.dictionary import location_and_scale
from causalzoo.inference.regression.families import Family
from causalzoo.inference.regression.mechanisms import Mechanism
from causalzoo.inference.regression.parts import SHAPE, SPREAD, Observations, PartFitter
from causalzoo.inference.regression.regression import Cause, Guide, Regression, overlap_of
from causalzoo.inference.regression.shapes import Shape
from causalzoo.inference.regression.terms import Predictor
from causalzoo.scm.numeric import Continuous, log_mass

_MOST_TRIED = 2000  # rows on which families are compared
_TRIAL_ROUNDS = 4  # of the search. A wrong family would go on to mend its scale, term by term.
_MOST_SCORES = 11  # log odds that a parent hands on


class Task(NamedTuple):
    """One mechanism to learn, in the best of some `families`."""

    rows: Observations
    guide: Guide
    families: Sequence[Family]
    seed: int


@dataclass(frozen=True)
class Learned:
    """A family's fitted parts, without their rows."""

    family: Family
    parts: Mapping[str, Regression | Shape]
    overlap: Predictor | None

    @property
    def regressions(self) -> dict[str, Regression]:
        return {part: own for part, own in self.parts.items() if isinstance(own, Regression)}

    @cached_property
    def mechanism(self) -> Mechanism:
        predictors, widths, chosen, cases = {}, {}, {}, {}
        for part, own in self.regressions.items():
            predictors[part], widths[part] = own.predictor, own.fit.widths.tolist()
            # The fit's prior is on the mean of the predictor, which the intercept is not.
            widths[part][0] += float(np.abs(own.fit.means) @ own.fit.widths)
            chosen[part] = list(map(own.predictor.terms.index, own.chosen))
            cases[part] = own.fit.cases.tolist()
        levels = {name: None for own in self._means for name in own.levels}
        knots = len(self.parts[SHAPE].value) if SHAPE in self.parts else 0
        return Mechanism(self.family, predictors, widths, knots, chosen, list(levels), cases, self.overlap)

    @property
    def values(self) -> dict[str, np.ndarray]:
        return {part: own.value for part, own in self.parts.items()}

    @property
    def size(self) -> float:
        """How many numbers the data settled."""
        return sum(own.size for own in self.parts.values())

    def draws(self, shifts: np.ndarray, random: np.random.Generator) -> dict[str, np.ndarray]:
        return {part: own.draws(shifts, random) for part, own in self.parts.items()}

    def refitted(self, rows: Observations) -> "Learned":
        """The same family and terms on other rows."""
        return _fitted(self.family, PartFitter(rows, Guide({}), generator(0), dict(self.parts)), self.overlap)

    def causes(self, names: Mapping[str, str]) -> list[Cause]:
        """What it hands on to a child, which calls some of its parents by `names`."""
        causes = [own.cause(names) for own in self._means]
        return causes if len(causes) <= _MOST_SCORES else [replace(own, states=None) for own in causes]

    @property
    def _means(self) -> list[Regression]:
        return [own for part, own in self.regressions.items() if part != SPREAD]


def learn_mechanisms(tasks: Sequence[Task], executor: Executor | None = None) -> Iterator[Learned]:
    """Each in the family that best predicts its rows."""
    samples = [_sample(task) if task.families[1:] and len(task.rows.response) else None for task in tasks]
    trials = each(
        _trial, ((own, family) for own in filter(None, samples) for family in own.families), executor
    )
    best = [
        _best([next(trials) for _ in own.families], own.rows.weights) if own else task.families[0]
        for task, own in zip(tasks, samples, strict=True)
    ]
    return each(_learned, zip(tasks, best, strict=True), executor)


def _learned(task: Task, family: Family) -> Learned:
    overlap = overlap_of(task.guide, task.rows.weights.sum())
    fitter = PartFitter(task.rows, task.guide, generator(task.seed, "terms"))
    return _fitted(family, fitter, overlap if overlap.terms else None)


@one_thread()
def _fitted(family: Family, fitter: PartFitter, overlap: Predictor | None) -> Learned:
    family.fit(fitter)
    learned = Learned(family, fitter.parts, overlap)
    for own in learned.regressions.values():
        own.fit.forget_rows()
    return learned


def _sample(task: Task) -> Task:
    """The same rows under any seed, which should not decide a family."""
    order = generator(0, "rows").permutation(len(task.rows.response))
    return task._replace(
        rows=task.rows.take(np.sort(order[:_MOST_TRIED])),
        guide=replace(task.guide, members=1, rounds=_TRIAL_ROUNDS),
    )


class _Trial(NamedTuple):
    """`logs` are the rows' log chances, and `outside` their chances of a value that a rival rules out."""

    family: Family
    size: float
    smooth: bool
    logs: np.ndarray
    outside: Mapping[Family, np.ndarray]


def _trial(task: Task, family: Family) -> _Trial:
    learned, response = _learned(task, family), torch.tensor(task.rows.response)
    law = learned.mechanism.law_at(learned.values, list(task.rows.values.values()))
    # The chance of a value to within its rounding can be compared between densities, counts and atoms.
    gaps = np.diff(np.unique(task.rows.response))
    half = max(gaps.min() / 2 if len(gaps) else 0, 1e-3 * location_and_scale(task.rows.response)[1])
    logs = log_mass(*law.scores(response - half, response + half)).nan_to_num(-50).clamp(min=-50)
    outside, zeros = {}, torch.zeros_like(response)
    for rival in task.families[task.families.index(family) + 1 :]:
        outside[rival] = -log_mass(*law.scores(zeros + rival.low, zeros + rival.high)).expm1().numpy()
    return _Trial(family, learned.size, isinstance(law, Continuous), logs.numpy(), outside)


def _best(trials: Sequence[_Trial], weights: np.ndarray) -> Family:
    """By Akaike's criterion, where the preferred of two gives way only beyond chance, as in Vuong's test.

    The earlier is preferred, unless it would make values that the later rules out.
    """
    best = trials[0]
    for rival in trials[1:]:
        gains = rival.logs - best.logs
        chance = 2 + 2 * math.sqrt(weights @ (gains - np.average(gains, weights=weights)) ** 2)
        invents = best.outside[rival.family] @ weights >= 3 or (best.smooth and not rival.smooth)
        if gains @ weights - rival.size + best.size > (-chance if invents else chance):
            best = rival
    return best.family
