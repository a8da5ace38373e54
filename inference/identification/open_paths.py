"""The shortest open paths, which show why two variables are d-connected. They are found
without listing every path.

A search moves between steps (variable, whether an arrowhead led into it). When a collider counts as open
if it is an ancestor of the conditioning set, the shortest open walk never repeats a variable, so
breadth-first search finds the shortest path with a given beginning. Lawler's partition by beginnings
gives the next ones.
"""

from __future__ import annotations

import heapq
import itertools
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

from causalzoo.inference.identification.walks import Links, breadth_first, reach

if TYPE_CHECKING:
    import networkx as nx

Step = tuple[str, bool]
Walk = tuple[Step, ...]


@dataclass(frozen=True, repr=False)
class OpenPath:
    """A path that carries dependence. `arrows[i]` stands between `nodes[i]` and `nodes[i + 1]`."""

    nodes: tuple[str, ...]
    arrows: tuple[str, ...]

    def __repr__(self) -> str:
        rest = (f" {arrow} {node}" for arrow, node in zip(self.arrows, self.nodes[1:], strict=True))
        return f"{self.nodes[0]}{''.join(rest)}"


@dataclass(frozen=True)
class _Rules:
    """Which steps keep a path open."""

    graph: nx.DiGraph | Links
    relevant: set[str]
    conditioned: set[str]
    open_colliders: set[str]

    def after(self, step: Step) -> Iterator[Step]:
        name, by_arrowhead = step
        free = name not in self.conditioned
        if name in self.open_colliders if by_arrowhead else free:
            yield from ((parent, False) for parent in self.graph.predecessors(name))
        if free:
            yield from ((child, True) for child in self.graph.successors(name) if child in self.relevant)

    def complete(self, start: Walk, targets: set[str]) -> Walk | None:
        """The shortest open path to a target that begins with `start`."""
        used, before = {name for name, _ in start}, dict[Step, Step]()
        for step, last in breadth_first(
            start[-1:], lambda at: (s for s in self.after(at) if s[0] not in used)
        ):
            before[step] = last
            if step[0] in targets:
                tail = []
                while step != start[-1]:
                    tail.append(step)
                    step = before[step]
                return (*start, *reversed(tail))
        return None

    def distances(self, targets: set[str]) -> dict[Step, int]:
        """The fewest edges from each step to a target, were a path free to cross itself."""
        earlier, distance = defaultdict[Step, list[Step]](list), dict[Step, int]()
        for step in itertools.product(self.relevant, (False, True)):
            for following in self.after(step):
                earlier[following].append(step)
        for step, following in breadth_first(itertools.product(targets, (False, True)), earlier.__getitem__):
            distance[step] = distance.get(following, -1) + 1
        return distance


def _written(walk: Walk) -> OpenPath:
    return OpenPath(tuple(name for name, _ in walk), tuple("→" if head else "←" for _, head in walk[1:]))


def open_path(graph: nx.DiGraph, first: list[str], second: list[str], given: set[str]) -> OpenPath | None:
    """A shortest open path between two groups of variables, or None if `given` d-separates them."""
    ends = set(second) - given
    relevant = reach([*first, *second, *given], graph.predecessors)
    rules = _Rules(graph, relevant, given, reach(given, graph.predecessors))
    distance = rules.distances(ends)
    starts = [(name, False) for name in first if (name, False) in distance]
    walk = rules.complete((min(starts, key=distance.__getitem__),), ends) if starts else None
    return _written(walk) if walk else None


def open_backdoors(
    graph: nx.DiGraph | Links, treated: list[str], targets: list[str], seen: set[str], most: int
) -> list[OpenPath]:
    """The `most` shortest open paths that begin with an arrow into a treatment."""
    conditioned = seen.union(treated)
    ends = set(targets) - conditioned
    relevant = reach(conditioned | ends, graph.predecessors)
    distance = _Rules(graph, relevant, conditioned, reach(conditioned, graph.predecessors)).distances(ends)

    # Each entry stands for all paths with one beginning, and is searched only once its bound comes up.
    queue: list[tuple[int, int, Walk, Walk | None]] = []
    tickets = itertools.count()

    def offer(start: Walk) -> None:
        if start[-1] in distance:
            heapq.heappush(queue, (len(start) + distance[start[-1]], next(tickets), start, None))

    for treatment in treated:
        for parent in graph.predecessors(treatment):
            offer(((treatment, False), (parent, False)))

    rules: dict[str, _Rules] = {}
    found: list[OpenPath] = []
    while queue and len(found) < most:
        _, ticket, start, path = heapq.heappop(queue)
        treatment = start[0][0]
        if treatment not in rules:
            others = conditioned - {treatment}
            rules[treatment] = _Rules(graph, relevant, others, reach(others, graph.predecessors))
        if path is None:
            if path := rules[treatment].complete(start, ends):
                heapq.heappush(queue, (len(path), ticket, start, path))
            continue
        found.append(_written(path))
        for length in range(len(start), len(path)):
            used = set(found[-1].nodes[: length + 1])
            for step in rules[treatment].after(path[length - 1]):
                if step[0] not in used:
                    offer((*path[:length], step))
    return found
