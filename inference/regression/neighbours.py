"""Which rows of the population are like a case: those that agree with what is seen of its roots."""

from functools import cached_property

import numpy as np

from causalzoo.inference.engines import Job
from causalzoo.inference.regression.population import MISMATCH, Root, rows_of, without_population
from causalzoo.inference.worlds import UNTOUCHED, Allowed, Place, Question, twin_of
from causalzoo.scm.values import is_blank

_FEWEST = 10.0  # cases on which an answer rests. Where fewer are near, the next nearest count too.


class Roots:
    """A job's evidence, split into that on the roots and the rest.

    `question` is the job's on the model without its population. Its first seen places are the roots that
    matter, in the order of `names`, and `columns` belong to the others.
    """

    def __init__(self, job: Job) -> None:
        rows, asked = rows_of(job.model), job.question
        assert rows is not None
        self.rows, self.population, (self.shifts,) = job.rows, rows.population, rows.parameters
        self.model = without_population(job.model)
        twin = job.model.cache.remember((Roots, asked), lambda: twin_of(job.model, asked))
        nodes = {
            node: node.variable.name
            for node in twin.nodes
            if isinstance(node.variable, Root) and node.has_noise
        }
        self.names = list(nodes.values())
        drawn = (node.variable for node in twin.nodes if node.has_noise and node not in nodes)
        self.most_states = max([2, *(len(own.states or ()) for own in drawn if not own.internal)])
        self.points: dict[str, np.ndarray] = {}
        self.ranges: list[tuple[str, Allowed]] = []
        seen: list[Place] = [(UNTOUCHED, name) for name in self.names]
        allowed, self.columns = [], []
        for place, column in zip(asked.seen, job.columns, strict=True):
            if twin.at[place] in nodes and place[1] not in self.points:
                self.points[place[1]] = column
            else:
                seen.append(place)
                self.columns.append(column)
        for place, limit in asked.allowed:
            name, is_root = place[1], twin.at[place] in nodes
            if is_root and limit.point is not None and name not in self.points:
                self.points[name] = np.full(job.rows, limit.point).astype(self.population.columns[name].dtype)
            elif is_root and name not in self.points:
                self.ranges.append((name, limit))
            else:
                allowed.append((place, limit))
        self.question = Question(asked.targets, tuple(seen), tuple(allowed), asked.signs)

    @cached_property
    def known(self) -> np.ndarray:
        """The job's rows that show every root that matters."""
        known = np.full(self.rows, len(self.points) == len(self.names) and not self.ranges)
        for column in self.points.values():
            known &= ~is_blank(column)
        return known

    def chances(self) -> np.ndarray:
        """(the job's rows, the population's rows), up to a factor for each of the former."""
        if self.known.all():
            return np.ones((self.rows, 1))
        population = self.population
        if not self.points and not self.ranges:
            return np.tile(population.weights, (self.rows, 1))
        cases, distance = population.weights, np.zeros((self.rows, len(population)))
        for name, limit in self.ranges:
            cases = cases * limit.holds(population.columns[name].astype(float))
        for name, column in self.points.items():
            own = population.columns[name]
            if name in population.bandwidths:
                distance += np.nan_to_num(((own - column[:, None]) / population.bandwidths[name]) ** 2 / 2)
            else:
                distance -= np.log(MISMATCH) * ((own != column[:, None]) & (column[:, None] >= 0))
        distance -= distance.min(1, keepdims=True, where=cases > 0, initial=1e300)
        near, few = np.exp(-distance.clip(min=0)), np.arange(self.rows)
        for _ in range(100):
            few = few[(near[few] @ cases) ** 2 < min(_FEWEST, cases.sum() / 3) * (near[few] ** 2 @ cases)]
            if not len(few):
                break
            distance[few] /= 2
            near[few] = np.exp(-distance[few].clip(min=0))
        return near * cases

    def values(self, picked: np.ndarray | None, count: int) -> list[np.ndarray]:
        """Each seen place's value for (rows, particles): what is seen, or else that of the `picked` row."""
        found = []
        for name in self.names:
            own, seen = self.population.columns[name], self.points.get(name)
            if seen is not None and not is_blank(seen).any():
                found.append(seen[:, None])
                continue
            own = own[None] if picked is None else own[picked]
            found.append(own if seen is None else np.where(is_blank(seen)[:, None], own, seen[:, None]))
        every = [*found, *(column[:, None] for column in self.columns)]
        return [own if own.size == 1 else np.broadcast_to(own, (self.rows, count)) for own in every]
