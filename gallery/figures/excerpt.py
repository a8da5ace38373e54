"""The part of a diagram that fits in a readable figure: a few time slices, or a neighbourhood."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Hashable
from dataclasses import dataclass

import networkx as nx

from causalzoo.formats.long import split_slice
from causalzoo.inference.identification.walks import reach

_MOST_REPEATS = 8


@dataclass(frozen=True)
class Slot:
    """A place in the grid of time slices. One that spans several times stands for omitted variables."""

    stem: str
    first: int
    last: int

    @property
    def heading(self) -> str:
        return f"t = {self.first}" if self.first == self.last else f"{self.first} to {self.last}"


@dataclass(frozen=True)
class Excerpt:
    """`shown` maps a variable to itself, or to the slot that stands for it. `note` says what is left out."""

    shown: dict[str, Hashable]
    slots: dict[Hashable, Slot]
    note: str = ""


def excerpt(graph: nx.DiGraph, marked: list[str], most: int, most_slices: int) -> Excerpt:
    """At most `most` boxes. The earlier of the `marked` variables have the first claim to be shown."""
    slots = _time_slots(graph)
    whole = _elided(graph, slots, marked, most_slices) if slots else _without_repeats(graph, marked)
    if len(set(whole.shown.values())) <= most:
        return whole
    return _neighbourhood(graph, marked, most // 3)


def _slot_of(name: object) -> Slot | None:
    """The stem and the time of a variable named `Name_t`."""
    found = split_slice(str(name))
    return found and Slot(*found, found[1])


def _time_slots(graph: nx.DiGraph) -> dict[str, Slot]:
    """The slots of the variables named `Name_t`, or nothing if the numbers do not behave like time."""
    slots = {name: slot for name in graph if (slot := _slot_of(name))}
    repeats = Counter(slot.stem for slot in slots.values())
    repeated = {slot.first for slot in slots.values() if repeats[slot.stem] > 1}
    slots = {name: slot for name, slot in slots.items() if slot.first in repeated}
    index = {time: position for position, time in enumerate(sorted(repeated))}
    lags: dict[str, list[int]] = defaultdict(list)
    for a, b in graph.edges:
        if a in slots and b in slots and (lag := index[slots[b].first] - index[slots[a].first]):
            lags[b].append(lag)
    # Only each variable's shortest lag counts, since an agent may read the whole past.
    moves = [min(own) for own in lags.values()]
    forward = bool(moves) and min(moves) > 0 and 2 * moves.count(1) >= len(moves)
    filled = 2 * len(slots) > len({slot.stem for slot in slots.values()}) * len(index)
    # Other variables go before or after the slices, so none may lie between two of them.
    between = (reach(slots, graph.successors) & reach(slots, graph.predecessors)) - set(slots)
    return slots if forward and filled and not between else {}


def _elided(graph: nx.DiGraph, slots: dict[str, Slot], marked: list[str], most: int) -> Excerpt:
    times = sorted({slot.first for slot in slots.values()})
    asked = [[slots[name].first for name in names if name in slots] for names in (marked[:2], marked)]
    wishes = [times[0], *asked[0], times[-1], *asked[1], times[1]]
    kept = list(dict.fromkeys(wishes))[: most - 1] if len(times) > most else times
    runs = [list(run) for keep, run in itertools.groupby(times, set(kept).__contains__) if not keep]
    spans = {time: (run[0], run[-1]) for run in runs if len(run) > 1 for time in run}
    shown: dict[str, Hashable] = {name: name for name in graph}
    places: dict[Hashable, Slot] = {}
    for name, slot in slots.items():
        if slot.first in spans:
            shown[name] = slot = Slot(slot.stem, *spans[slot.first])
        places[shown[name]] = slot
    if not spans:
        return Excerpt(shown, places)
    ranges = " and ".join(f"{first} to {last}" for first, last in sorted(set(spans.values())))
    lost = sum(shown[name] != name for name in marked)
    return Excerpt(shown, places, f"Slices {ranges} are folded into dots.{_lost(lost)}")


def _without_repeats(graph: nx.DiGraph, marked: list[str]) -> Excerpt:
    """Of many numbered variables with the same causes and effects, such as readings, only a few."""
    alike = defaultdict(list)
    for name in graph:
        if slot := _slot_of(name):
            alike[slot.stem, frozenset(graph.pred[name]), frozenset(graph.succ[name])].append(name)
    shown: dict[str, Hashable] = {name: name for name in graph}
    notes: list[str] = []
    for (stem, _, _), names in alike.items():
        if len(names) > _MOST_REPEATS:
            members = set(names)
            kept = [names[0], names[-1], *[name for name in marked if name in members][:2]]
            folded = [name for name in names if name not in kept]
            shown |= dict.fromkeys(folded, Slot(stem, len(notes), len(notes)))
            notes.append(f"Dots stand for {len(folded):,} more like {names[0]}.")
    return Excerpt(shown, {}, " ".join(notes) + _lost(sum(shown[name] != name for name in marked)))


def _lost(count: int) -> str:
    return f" Marked variables not shown: {count:,}." if count else ""


def _neighbourhood(graph: nx.DiGraph, marked: list[str], size: int) -> Excerpt:
    centres = marked[:size] or [max(graph, key=graph.degree)]
    undirected = graph.to_undirected(as_view=True)
    kept = dict.fromkeys(centres)
    # How the marked variables are linked matters more than their other neighbours.
    for centre in centres[1:]:
        if nx.has_path(undirected, centres[0], centre):
            causal = nx.has_path(graph, centres[0], centre)
            linked = kept | dict.fromkeys(
                nx.shortest_path(graph if causal else undirected, centres[0], centre)
            )
            kept = linked if len(linked) <= size else kept
    position = {name: index for index, name in enumerate(graph)}
    turns = list(kept)
    for name in turns:
        if len(kept) == size:
            break
        fresh = [other for other in nx.all_neighbors(graph, name) if other not in kept]
        # A few at a turn, so that one hub does not take all the room.
        for other in fresh[: min(3, size - len(kept))]:
            kept[other] = None
            turns.append(other)
        if len(fresh) > 3:
            turns.append(name)
    around = "the marked variables" if marked else f"{centres[0]}, the most connected"
    note = f"Showing {len(kept)} of {len(graph):,} variables: the neighbourhood of {around}."
    shown: dict[str, Hashable] = {name: name for name in sorted(kept, key=position.__getitem__)}
    return Excerpt(shown, {}, note + _lost(len(marked[size:])))
