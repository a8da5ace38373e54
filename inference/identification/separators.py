"""Minimal d-separating sets, listed with polynomial delay.

A minimal d-separator is a minimal vertex cut in the moral graph of the ancestors of the variables in the
question. Here each family is joined through a hub that cannot be cut, not by a clique, so the graph grows
with the number of edges and not with the square of the number of parents. The search is Takata's: take the
cut closest to one side, then branch on which of its members is the first to join that side.
"""

from collections import defaultdict
from collections.abc import Collection, Hashable, Iterator, Mapping

from causalzoo.inference.identification.walks import reach

Parents = Mapping[str, Collection[str]]
Neighbours = dict[Hashable, list[Hashable]]


def _moral_graph(parents: Parents, starts: set[str], given: set[str]) -> Neighbours:
    neighbours: Neighbours = defaultdict(list)
    for child in reach(starts | given, parents.__getitem__):
        hub = object()
        for member in {child, *parents[child]} - given:
            neighbours[hub].append(member)
            neighbours[member].append(hub)
    return neighbours


def _spread(neighbours: Neighbours, starts: set, walls: set) -> tuple[set, set]:
    """All that the starts reach without crossing a wall, and the walls that they touch."""
    walls = walls - starts
    found = reach(starts, lambda own: () if own in walls else neighbours[own])
    return found - walls, found & walls


def minimal_separators(
    parents: Parents, first: set[str], second: set[str], allowed: list[str], given: set[str]
) -> Iterator[set[str]]:
    """Each minimal subset of `allowed` that, with `given`, d-separates `first` from `second`.

    The three sets are disjoint. The separator closest to `first` comes first, and the order of `allowed`
    fixes the order of the rest.
    """
    neighbours = _moral_graph(parents, first | second, given)
    cuttable = set(allowed) - first - second - given
    far_side, unavoidable = _spread(neighbours, second, cuttable)
    if far_side & first:
        return

    def branches(side: set, cut: set[str], kept: set[str]) -> Iterator[tuple[set, set[str]]]:
        for name in allowed:
            if name in cut and name not in kept and name not in unavoidable:
                yield side | {name}, kept
                kept = kept | {name}

    stack: list[Iterator[tuple[set, set[str]]]] = [iter([(set(first), set())])]
    while stack:
        branch = next(stack[-1], None)
        if branch is None:
            stack.pop()
            continue
        side, kept = branch
        _, border = _spread(neighbours, side, cuttable)
        _, cut = _spread(neighbours, second, border)
        if kept <= cut:
            yield set(cut)
            stack.append(branches(_spread(neighbours, side, cut)[0], cut, kept))
