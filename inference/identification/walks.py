"""Walks over a diagram, without networkx."""

from collections import deque
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import Any, TypeVar

Item = TypeVar("Item", bound=Hashable)


class Links(dict[str, list[str]]):
    """A model's edges, read as a DiGraph's are. `compare` needs no more, and networkx is slow to import."""

    def __init__(self, model: Any, internal: bool = True) -> None:
        """Without `internal` variables, such as the one that ties a fit's roots, it is the user's diagram."""
        shown = {name: own for name, own in model.mechanisms.items() if internal or not own.internal}
        super().__init__({name: [] for name in shown})
        parents = {name: [one for one in own.parents if one in shown] for name, own in shown.items()}
        self.predecessors = parents.__getitem__
        self.successors = self.__getitem__
        for name in self:
            for parent in self.predecessors(name):
                self[parent].append(name)


def reach(starts: Iterable[Item], step: Callable[[Item], Iterable[Item]]) -> set[Item]:
    """The starts and all that repeated steps lead to: with `graph.predecessors`, their ancestors.

    networkx takes one start at a time, which is quadratic for the many treatments of a long horizon.
    """
    found = set(starts)
    pending = list(found)
    while pending:
        for name in step(pending.pop()):
            if name not in found:
                found.add(name)
                pending.append(name)
    return found


def breadth_first(
    starts: Iterable[Item], step: Callable[[Item], Iterable[Item]]
) -> Iterator[tuple[Item, Item]]:
    """All that `reach` finds, the nearest first, each with what led to it. A start leads to itself."""
    pending = deque((start, start) for start in starts)
    found = {start for start, _ in pending}
    while pending:
        yield (last := pending.popleft())
        following = [own for own in step(last[0]) if own not in found]
        found.update(following)
        pending.extend((own, last[0]) for own in following)


def connected(groups: Iterable[Iterable[Hashable]]) -> list[list[int]]:
    """The positions of the groups, gathered so that those which share an item are together."""
    holder: dict[Hashable, int] = {}
    above: list[int] = []

    def top(position: int) -> int:
        while above[position] != position:
            above[position] = position = above[above[position]]
        return position

    for position, items in enumerate(groups):
        above.append(position)
        for item in items:
            above[top(holder.setdefault(item, position))] = position
    found: dict[int, list[int]] = {}
    for position in range(len(above)):
        found.setdefault(top(position), []).append(position)
    return list(found.values())


def in_order(graph: Iterable[str], names: Iterable[str]) -> list[str]:
    """The names in the graph's own order, so that no result depends on how a set was hashed."""
    wanted = set(names)
    return [name for name in graph if name in wanted]
