"""Tell which rows of a cohort are possible, with no sum: find values for their blanks that no zero forbids.

Each table with zeros is a constraint. Arc consistency proves rows impossible, and choosing one value after
another while it is maintained gives the others a *witness*. A set of rows is an integer with a bit for each,
so one operation serves them all.
"""

from collections import OrderedDict, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache, reduce
from operator import or_

import numpy as np

from causalzoo.inference.exact.factors import Label

RowSet = int
Layer = tuple[int, list[tuple[int, int, int]]]  # how many nodes it leads to, and edges: from, state, to


def packed(mask: np.ndarray) -> RowSet:
    return int.from_bytes(np.packbits(mask, bitorder="little").tobytes(), "little")


def unpacked(rows: RowSet, count: int) -> np.ndarray:
    octets = np.frombuffer(rows.to_bytes(-(-count // 8), "little"), np.uint8)
    return np.unpackbits(octets, count=count, bitorder="little").view(bool)


class Witnesses:
    """`supports` are Boolean tables with their labels. `codes` has a column, with -1 for a blank, for each
    label that is seen at all.

    Propagation alone finds rows that are `impossible`, and blanks that have only one value left.
    """

    def __init__(
        self,
        supports: Mapping[int, tuple[np.ndarray, Sequence[Label]]],
        sizes: Sequence[int],
        codes: Mapping[Label, np.ndarray],
        rows: int,
    ) -> None:
        self._rows, everyone = rows, (1 << rows) - 1
        self._constraints = {
            number: (_diagram(table.tobytes(), table.shape), labels)
            for number, (table, labels) in supports.items()
        }
        self._holders: dict[Label, list[int]] = defaultdict(list)
        for number, (_, labels) in supports.items():
            for label in labels:
                self._holders[label].append(number)
        self._allowed = {label: [everyone] * sizes[label] for label in self._holders}
        self._complete: set[Label] = set()  # the labels with no blank, which have no state to lose
        for label in self._holders.keys() & codes.keys():
            if not (blank := packed(codes[label] < 0)):
                self._complete.add(label)
            self._allowed[label] = [packed(codes[label] == state) | blank for state in range(sizes[label])]
        self._failed: dict[int, RowSet] = defaultdict(int)
        self._propagate(supports, everyone)
        self.impossible = reduce(or_, self._failed.values(), 0)
        self._failed.clear()

    def undetermined(self) -> dict[Label, RowSet]:
        """The rows in which each label of a constraint may still take several states."""
        found = {}
        for label, allowed in self._allowed.items():
            one = several = 0
            for rows in allowed:
                several |= one & rows
                one |= rows
            found[label] = several ^ (several & self.impossible)
        return found

    def choose(self, wanted: Mapping[Label, RowSet]) -> dict[int, RowSet]:
        """Settle some labels in some rows. Gives the constraints at which rows came to a dead end, which
        proves nothing, and concerns only the blanks that are connected to those.
        """
        for label, rows in wanted.items():
            allowed, taken, changed = self._allowed[label], 0, 0
            for state, own in enumerate(allowed):
                allowed[state] ^= (dropped := own & taken)
                taken |= own & rows
                changed |= dropped
            if changed:
                self._propagate(self._holders[label], changed)
        return self._failed

    def filled(self, label: Label, codes: np.ndarray, blanks: RowSet) -> np.ndarray:
        """`codes` with the witnesses' states in some `blanks`. Any will do outside the constraints."""
        if not blanks:
            return codes
        codes, allowed = codes + unpacked(blanks, self._rows), self._allowed.get(label, [0])
        for bit in range((len(allowed) - 1).bit_length()):
            rows = reduce(or_, [own for state, own in enumerate(allowed) if state >> bit & 1]) & blanks
            codes += unpacked(rows, self._rows) * codes.dtype.type(1 << bit)
        return codes

    def _propagate(self, numbers: Iterable[int], rows: RowSet) -> None:
        waiting = OrderedDict.fromkeys(numbers, rows)
        while waiting:
            number, rows = waiting.popitem(last=False)
            for label, changed in self._revise(number, rows):
                for other in self._holders[label]:
                    if other != number:
                        waiting[other] = waiting.get(other, 0) | changed

    def _revise(self, number: int, rows: RowSet) -> list[tuple[Label, RowSet]]:
        """Drop the states that lie on no path through a constraint's diagram, and tell in which rows."""
        layers, labels = self._constraints[number]
        reached, flows = [rows], []
        for (nodes, edges), label in zip(layers, labels, strict=True):
            allowed, before, reached = self._allowed[label], reached, [0] * nodes
            flows.append((len(before), flow := [before[node] & allowed[state] for node, state, _ in edges]))
            for (_, _, node), passing in zip(edges, flow, strict=True):
                if passing:
                    reached[node] |= passing
        through = reached[0] if reached else 0
        if through != rows:
            self._failed[number] |= rows ^ through
        if self._complete.issuperset(labels):
            return []
        changes = []
        for (_, edges), label, (nodes, flow) in zip(layers[::-1], labels[::-1], flows[::-1], strict=True):
            allowed, after, reached = self._allowed[label], reached, [0] * nodes
            kept, changed = [0] * len(allowed), 0
            for (start, state, end), passing in zip(edges, flow, strict=True):
                if passing := passing & after[end]:
                    kept[state] |= passing
                    reached[start] |= passing
            for state, own in enumerate(kept):
                if dropped := (allowed[state] & through) ^ own:
                    allowed[state] ^= dropped
                    changed |= dropped
            if changed:
                changes.append((label, changed))
        return changes


@lru_cache(maxsize=256)
def _diagram(cells: bytes, shape: tuple[int, ...]) -> list[Layer]:
    """A Boolean table as a reduced decision diagram: a layer for each axis, and a path for each true cell."""
    layers, nodes = [], {cells: 0}
    for size in shape:
        edges, before, nodes = [], nodes, {}
        for rest, node in before.items():
            length = len(rest) // size
            for state in range(size):
                if 1 in (part := rest[state * length : (state + 1) * length]):
                    edges.append((node, state, nodes.setdefault(part, len(nodes))))
        layers.append((len(nodes), edges))
    return layers
