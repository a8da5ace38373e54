"""Good rules for a model that has no exact answer, from simulated cases that all actions share.

Each action of a decision is tried on the same random numbers, and each row takes the one that did best.
Decisions not yet settled act at random, so that every row is met.
"""

import math
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch
from torch import Tensor

from causalzoo.inference.numerics.line_search import golden_section
from causalzoo.inference.numerics.seeds import generator
from causalzoo.inference.planning.decisions.axes import Read, check_rows, reads_from_cases, rows_of
from causalzoo.inference.planning.decisions.influence import finite
from causalzoo.inference.planning.decisions.ramps import Ramps, slopes_of
from causalzoo.inference.planning.decisions.relevance import Problem, Structure
from causalzoo.inference.planning.decisions.rules import (
    Rule,
    action_labels,
    filled,
    is_whole,
    with_fewer_cuts,
)
from causalzoo.inference.planning.decisions.terms import scored
from causalzoo.inference.planning.decisions.thresholds import Banded, Trials, sharpened
from causalzoo.inference.sampling.course import Course
from causalzoo.inference.sampling.particles import Particles
from causalzoo.inference.sampling.proposals import proposal_for
from causalzoo.inference.sampling.streams import Streams
from causalzoo.inference.sampling.summary import LEAST_EFFECTIVE
from causalzoo.inference.worlds import Question, World
from causalzoo.scm.errors import ModelError, QueryError, SamplingError, TooLargeError
from causalzoo.scm.expressions import Call, Input
from causalzoo.scm.laws import Deterministic
from causalzoo.scm.model import Variable

MOST_WORK = 2e10  # cases × variables × runs: some minutes
_USUAL_WORK = 2e8
_SWEEPS, _COARSE, _REFINEMENTS = 4, 17, 36
_MOST_SHARPENED = 32  # actions

_Cases = tuple[np.ndarray, np.ndarray, list[np.ndarray]]


@dataclass
class _Actor:
    """A decision's mechanism. Until it has a `table` of actions for its rows, it takes the `random` ones."""

    random: np.ndarray
    reads: tuple[Read, ...] = ()
    table: np.ndarray | None = None
    met: np.ndarray | None = None  # the rows that some case has had

    def rows(self, columns: Sequence[np.ndarray]) -> np.ndarray:
        return rows_of(self.reads, columns, len(self.random))

    def by_row(self, cases: _Cases) -> tuple[np.ndarray, np.ndarray]:
        weights, utilities, columns = cases
        rows, size = self.rows(columns), math.prod(map(len, self.reads))
        reach = np.bincount(rows, weights, size)
        return reach, np.bincount(rows, weights * utilities, size) / np.where(reach > 0, reach, np.nan)

    def sharpen(self, axes: Sequence[int], actions: np.ndarray, tried: Sequence[_Cases]) -> None:
        """`tried` holds the cases under each of the `actions`."""
        assert self.table is not None and self.met is not None
        weights, utilities, columns = zip(*tried, strict=True)
        table = Banded(self.reads, np.searchsorted(actions, self.table), self.met)
        trials = Trials(columns[0], np.stack(weights), np.stack(utilities))
        self.reads, chosen, self.met = sharpened(table, axes, trials)
        self.table = actions[chosen]

    def __call__(self, *seen: Tensor) -> Tensor:
        taken = self.random if self.table is None else self.table[self.rows([one.numpy() for one in seen])]
        return torch.from_numpy(taken)[None]


class _Simulation:
    def __init__(
        self, problem: Problem, structure: Structure, count: int, seed: int, thinning: float
    ) -> None:
        self.problem, self.count, self.seed, self.thinning = problem, count, seed, thinning
        random, (model, names) = generator(seed), scored(problem.model, problem.terms)
        self.model, self.actors, settings = model, {}, dict(problem.world.settings)
        for name, reads in structure.reads.items():
            self.actors[name] = actor = _Actor(random.choice(_candidates(problem, name), count))
            law = Deterministic(Call((), actor, tuple(Input((), read) for read in reads)))  # type: ignore[arg-type]
            settings[name] = Variable(name, model.mechanisms[name].states, law, reads)
        world, self.causes = World(settings), structure.causes(problem.terms)
        terms = [(world, term) for term in names]
        allowed = tuple(((world, name), limits) for name, limits in problem.evidence)
        self.courses = {
            name: Course(
                model, Question((*terms, *(problem.place(world, name, r) for r in reads)), (), allowed), False
            )
            for name, reads in structure.reads.items()
        }

    def run(self, name: str, whole: bool = False) -> _Cases:
        """Each case's weight and utility, and what the decision reads in it.

        Unless it is `whole`, the utility has only the terms that the decision affects. The others are the
        same under all its actions, and a huge penalty among them would round its gains away.
        """
        course, terms = self.courses[name], len(self.problem.terms)
        streams, proposal = Streams((self.seed, 1)), proposal_for(course.drawn, self.thinning)
        with torch.no_grad():
            run = Particles(self.model, course, [], (1, self.count), streams, {}, None, proposal)
        columns = [run.values[node].expand(1, self.count)[0].numpy() for node in course.targets]
        weights = run.log_weights.expand(1, self.count)[0].softmax(0).nan_to_num(0).numpy()
        if not 0 < weights @ weights <= 1 / LEAST_EFFECTIVE:
            raise SamplingError(
                f"Too few of {self.count:,} simulated cases carry weight to choose {name} by. Pass more "
                "samples=, and check that the evidence is possible."
            )
        bit = 1 << list(self.actors).index(name)
        utility = sum(own for own, by in zip(columns, self.causes, strict=False) if whole or by & bit)
        return weights, finite(np.where(weights > 0, utility, 0.0)), columns[terms:]

    def value(self) -> float:
        weights, utilities, _ = self.run(next(iter(self.actors)), whole=True)
        return float(weights @ utilities)

    def trial(self, name: str, table: np.ndarray | None) -> _Cases:
        actor = self.actors[name]
        before, actor.table = actor.table, table
        found = self.run(name)
        actor.table = before
        return found

    def worth(self, name: str, table: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each row's probability, and its mean utility (NaN if it was not met) under `table`."""
        return self.actors[name].by_row(self.trial(name, table))

    def reply(self, name: str, given: Collection[str]) -> None:
        """Take the best action in each row, and sharpen the bands that were not `given`.

        A row that is not met keeps the action that it has.
        """
        actor, candidates = self.actors[name], _candidates(self.problem, name)
        size = math.prod(map(len, actor.reads))
        axes = [i for i, read in enumerate(actor.reads) if read.labels is None and read.name not in given]
        sharpen = axes and name not in self.problem.ranges and len(candidates) <= _MOST_SHARPENED
        tried = (self.trial(name, np.full(size, action)) for action in candidates)
        kept = list(tried) if sharpen else []
        values = np.stack([actor.by_row(cases)[1] for cases in kept or tried], -1)
        scores = np.nan_to_num(values, nan=-np.inf)
        place = scores.argmax(-1)
        table = candidates[place]
        if name in self.problem.ranges:
            low, high = (
                candidates[np.maximum(place - 1, 0)],
                candidates[np.minimum(place + 1, len(candidates) - 1)],
            )
            whole = is_whole(self.problem.model.mechanisms[name])
            table = golden_section(
                lambda points: self.worth(name, points)[1],
                low,
                table,
                high,
                scores.max(-1),
                _REFINEMENTS,
                whole,
            )
        met = ~np.isnan(values).all(-1)
        actor.met = met if actor.met is None else actor.met | met
        actor.table = table if actor.table is None else np.where(met, table, actor.table)
        if sharpen:
            actor.sharpen(axes, candidates, kept)

    def rule(self, name: str) -> Rule:
        actor, variable = self.actors[name], self.problem.model.mechanisms[name]
        assert actor.table is not None and actor.met is not None
        shape = tuple(map(len, actor.reads))
        actions = np.unique(actor.table) if name in self.problem.ranges else _candidates(self.problem, name)
        probs = filled((actor.table[:, None] == actions).reshape(*shape, -1), actor.met.reshape(shape))
        reach = self.worth(name, actor.table)[0].reshape(shape)
        labels = action_labels(variable, actions.tolist())
        ramps = self.ramps(name, actions[probs.argmax(-1)]) if name in self.problem.ranges else None
        return Rule(name, actor.reads, labels, probs, not variable.states, reach, ramps=ramps)

    def comparable(self, rule: Rule, known: Rule) -> Rule:
        """The same rule, cut also where a `known` one is, so that each row has one action under both."""
        more = {read.name: read.cuts or () for read in known.reads}
        reads = tuple(
            read
            if read.labels
            else replace(read, cuts=tuple(sorted({*(read.cuts or ()), *more.get(read.name, ())})))
            for read in rule.reads
        )
        check_rows(rule.name, reads)
        (weights, _, columns), probs = self.run(rule.name), rule.on(reads)
        reach = np.bincount(rows_of(reads, columns, self.count), weights, probs[..., 0].size)
        return replace(rule, reads=reads, probs=probs, reach=reach.reshape(probs.shape[:-1]))

    def ramps(self, name: str, levels: np.ndarray) -> Ramps | None:
        """Slopes for a table of numbers, in the rows where they do better than a step."""
        actor = self.actors[name]
        axes = [axis for axis, read in enumerate(actor.reads) if read.labels is None and len(read) > 1]
        if not axes or is_whole(self.problem.model.mechanisms[name]):
            return None
        weights, utilities, columns = self.trial(name, levels.ravel())
        rows = actor.rows(columns)

        def means(weights: np.ndarray, values: np.ndarray) -> np.ndarray:
            with np.errstate(invalid="ignore"):
                totals = np.bincount(rows, weights * values, levels.size)
                return (totals / np.bincount(rows, weights, levels.size)).reshape(levels.shape)

        centres = {axis: means(weights, columns[axis]) for axis in axes}
        slopes = {axis: slopes_of(levels, own, axis) for axis, own in centres.items()}
        ramps = Ramps(actor.reads, levels, centres, slopes, self.problem.ranges[name])
        actor.random = ramps.on(columns)
        gains = means(*self.trial(name, None)[:2]) > means(weights, utilities)
        return replace(ramps, slopes={axis: own * gains for axis, own in slopes.items()})


def _candidates(problem: Problem, name: str) -> np.ndarray:
    if name not in problem.ranges:
        return np.array(problem.actions[name])
    points = np.linspace(*problem.ranges[name], _COARSE)
    return np.unique(points.round()) if is_whole(problem.model.mechanisms[name]) else points


def by_sampling(
    problem: Problem,
    structure: Structure,
    cuts: Mapping[str, Sequence[float]],
    samples: int | None,
    seed: int,
    starts: int,
    known: Mapping[str, Rule] | None,
) -> list[Rule]:
    order = structure.order()
    runs = sum(len(problem.actions.get(name, ())) or _COARSE + _REFINEMENTS for name in structure.reads)
    work = runs * (len(problem.model.mechanisms) + len(problem.terms)) * (_SWEEPS if order is None else 1)
    count = samples or int(np.clip(_USUAL_WORK / work, 10_000, 100_000))
    if count * work > MOST_WORK:
        raise TooLargeError(
            f"Choosing {len(structure.reads)} decisions from {count:,} simulated cases would take "
            f"{count * work:.2g} draws, and the limit is {MOST_WORK:.2g}. Decide less, or pass fewer "
            "samples=."
        )
    # Rules that rely on each other can settle on a poor pair. Cheap problems get more starts.
    tries = 1 if order is not None else int(np.clip(starts * _USUAL_WORK / 16 / (count * work), 1, starts))

    def search(thinning: float) -> list[Rule]:
        simulated = partial(_Simulation, problem, structure, count, seed, thinning)
        found = (_settled(simulated(), structure, cuts, start) for start in range(tries))
        best = next(found) if tries == 1 else max(found, key=_Simulation.value)
        rules = [with_fewer_cuts(best.rule(name)) for name in structure.reads]
        return [best.comparable(rule, known[rule.name]) if known else rule for rule in rules]

    # Wide noise finds a rare, costly tail. But far out a formula may break down, or the evidence be missed.
    with suppress(ModelError, QueryError, SamplingError):
        return search(1.5)
    return search(1.0)


def _settled(
    simulation: _Simulation, structure: Structure, cuts: Mapping[str, Sequence[float]], start: int
) -> _Simulation:
    """Start 0 is from random play. Of the others, half are constant rules and half random ones."""
    order, problem = structure.order(), simulation.problem
    for name, reads in structure.reads.items():
        axes = reads_from_cases(
            [problem.model.mechanisms[read] for read in reads], simulation.run(name)[2], cuts
        )
        check_rows(name, axes)
        simulation.actors[name].reads = axes
    random = generator(simulation.seed, start)
    for name, actor in simulation.actors.items() if start else ():
        size, actions = math.prod(map(len, actor.reads)), _candidates(problem, name)
        actor.table = (
            np.full(size, actions[start // 2 % len(actions)]) if start % 2 else random.choice(actions, size)
        )
    for _ in range(_SWEEPS if order is None else 1):
        before = [actor.table for actor in simulation.actors.values()]
        for name in order or reversed(structure.reads):
            simulation.reply(name, cuts)
        if all(map(np.array_equal, before, (actor.table for actor in simulation.actors.values()))):  # type: ignore[arg-type]
            break
    return simulation
