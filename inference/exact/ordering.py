"""Choose the order of a contraction, and know its cost before it runs.

Variable elimination gives the order. It plans a causal network, whose variables each stand in many
factors, several times faster than a general einsum planner does, and finds narrower trees.
"""

import heapq
import itertools
import math
import random
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from causalzoo.inference.exact.factors import Label

MOST_WIDTH = 2**26  # cells of one intermediate result: 512 MiB
MOST_FOLDED = 2**18  # cells of a table that is worked out once for all values of its slots
_MOST_RAGGED = 2**21  # the same, where it spares the rows their entries
_PLANNING_COST = 40_000  # of trying a simple order, for each factor, in the unit of `Tree.cost`
MOST_ORDERS = 24
HOPELESS = 2**31  # cells of a result, past which an order is not followed to its end
_RAGGED_STEP, _RAGGED_ENTRY, _RAGGED_DIGIT = 70_000, 20, 6  # what keeping track of entries costs


class Merge(NamedTuple):
    """Multiply two operands (or take one, if `right` is None) and sum out all but `labels` and the slots.

    Operands are numbered on from the factors, in the order in which merges make them.
    """

    left: int
    right: int | None
    labels: frozenset[Label]


class Tree(NamedTuple):
    """`cost` is about the nanoseconds for all rows; `width` is the cells of the largest result for one.

    A `folded` merge is worked out once for all codes of its slots, and then only looked up. A slot with
    blanks is an axis like any other or, if `ragged`, takes all its states only where it is blank.
    """

    merges: list[Merge]
    cost: float
    width: float
    folded: Collection[int] = ()
    ragged: bool = False


def plan(
    factors: Sequence[Sequence[Label]],
    sizes: Sequence[int],
    slots: Iterable[Label],
    outputs: Iterable[Label],
    rows: int,
    blanks: Mapping[Label, float] | None = None,
) -> Tree:
    """The cheapest of some orders. More are tried while that costs little beside the contraction.

    `blanks` gives the slots that have any, with their shares of the rows.
    """
    blanks = blanks or {}
    indexed, kept = frozenset(slots).difference(blanks), frozenset(outputs)
    leaves = [(frozenset(labels) - indexed, indexed.intersection(labels)) for labels in factors]
    usual: list[float] = list(sizes)
    for label, share in blanks.items():
        usual[label] = 1 + share * (sizes[label] - 1)
    candidates = orders([labels for labels, _ in leaves], sizes, kept, usual, frozenset(blanks))
    best = Tree([], math.inf, math.inf)
    for tried, order in enumerate(candidates, start=1):
        # The first orders tell whether ragged slots pay.
        both = blanks and (tried <= 4 or not best.merges)
        for lengths in (sizes, usual) if both else (usual if best.ragged else sizes,):
            merger = _Merger(leaves, sizes, lengths, kept, rows, frozenset(blanks))
            tree = merger.follow(order, best.cost if best.width <= MOST_WIDTH else math.inf)
            best = min(tree, best, key=lambda one: (one.width > MOST_WIDTH, one.cost))
            if is_cheap(best.cost, tried, len(factors)):
                return best
        if tried == MOST_ORDERS or (tried >= 4 + bool(blanks) and best.width > HOPELESS):
            break
    return best


def is_cheap(cost: float, tried: int, factors: int) -> bool:
    """Whether another order would cost more to find than it could save. The first ones are the quickest."""
    return cost < 4 * tried * min(tried, 4) * _PLANNING_COST * factors


def orders(
    factors: Sequence[frozenset[Label]],
    sizes: Sequence[int],
    kept: frozenset[Label],
    usual: Sequence[float],
    blanks: frozenset[Label] = frozenset(),
) -> Iterator[list[Label]]:
    yield (first := greedy(factors, sizes, kept, by_fill=False))
    if blanks:
        # What is never seen may sum to one table, in which a row has only to look up its own blanks.
        yield greedy(factors, sizes, kept | blanks, by_fill=False) + [one for one in first if one in blanks]
    # Factors come causes first, and a dynamic model is narrowest along its time, forwards or backwards.
    for sweep in (factors[::-1], factors):
        yield list(dict.fromkeys(label for labels in sweep for label in sorted(labels - kept)))[::-1]
    yield greedy(factors, usual, kept, by_fill=True)
    for seed in itertools.count():
        yield greedy(factors, (sizes, usual)[seed % 2], kept, seed % 3 > 0, random.Random(seed))


def greedy(
    factors: Sequence[Collection[Label]],
    sizes: Sequence[float],
    kept: frozenset[Label],
    by_fill: bool,
    jitter: random.Random | None = None,
) -> list[Label]:
    """Eliminate next the label with the smallest result, or that joins the fewest unjoined neighbours."""
    around: dict[Label, set[Label]] = defaultdict(set)
    for labels in factors:
        for label in labels:
            around[label].update(labels)
    for label, others in around.items():
        others.discard(label)
    size = sizes.__getitem__

    def score(label: Label) -> float:
        others = around[label]
        if len(others) > 40:
            return 1e30 * len(others)
        value: float = math.prod(map(size, others))
        if by_fill:
            fill = sum(size(one) * (sum(map(size, others - around[one])) - size(one)) for one in others)
            value = fill + math.log(value) / 100
        return value * jitter.uniform(1, 1.6) if jitter else value

    scores = {label: score(label) for label in around if label not in kept}
    heap = sorted((value, label) for label, value in scores.items())
    order = []
    while heap:
        value, label = heapq.heappop(heap)
        if scores.get(label) != value:
            continue
        order.append(label)
        del scores[label]
        others = around.pop(label)
        if len(others) > 12 and math.prod(map(size, others)) > HOPELESS:
            return order + list(scores)
        for one in others:
            joined = around[one]
            joined |= others
            joined.discard(one)
            joined.discard(label)
        for one in others - kept:
            if (value := score(one)) != scores[one]:
                scores[one] = value
                heapq.heappush(heap, (value, one))
    return order


class _Operand(NamedTuple):
    cells: float  # in one row
    combinations: float  # of its slots; infinite once it is computed row by row
    number: int
    labels: frozenset[Label]
    slots: frozenset[Label]
    coded: float = 1.0  # the combinations of the slots with blanks that it has been summed over


class _Merger:
    """Turns an order of labels into merges of two operands. A row takes `lengths` of each label's `sizes`."""

    def __init__(
        self,
        leaves: Sequence[tuple[frozenset[Label], frozenset[Label]]],
        sizes: Sequence[int],
        lengths: Sequence[float],
        kept: frozenset[Label],
        rows: int,
        blanks: frozenset[Label],
    ) -> None:
        self.size, self.length, self.kept, self.rows = sizes.__getitem__, lengths.__getitem__, kept, rows
        self.blanks, self.ragged = blanks, frozenset() if lengths is sizes else blanks
        self.merges: list[Merge] = []
        self.folded: set[int] = set()
        self.cost, self.width, self.count = 0.0, 1.0, 0
        self.live: dict[int, _Operand] = {}
        self.holders: dict[Label, set[int]] = defaultdict(set)
        for labels, slots in leaves:
            operand = self._register(labels, self._cells(labels), slots, self._whole(slots))
            self.cost += operand.cells * min(operand.combinations, rows)

    def follow(self, order: Iterable[Label], most: float) -> Tree:
        """The tree has no merges if it is hopeless, or costs more than the `most`."""
        for label in order:
            if self.width > HOPELESS or self.cost > most:
                return Tree([], max(self.cost, self.width * self.rows), self.width)
            if self.holders[label]:
                self._merge_all([self.live[number] for number in self.holders[label]])
        self._merge_all(list(self.live.values()))
        for last in [one for one in self.live.values() if not one.labels <= self.kept]:
            self._merge(last, None)
        return Tree(self.merges, self.cost, self.width, self.folded, bool(self.ragged))

    def _cells(self, labels: Iterable[Label]) -> float:
        return math.prod(map(self.length, labels), start=1.0)

    def _whole(self, labels: Iterable[Label]) -> float:
        return math.prod(map(self.size, labels), start=1.0)

    def _coded(self, labels: Iterable[Label]) -> float:
        return math.prod([self.size(label) + 1 for label in labels], start=1.0)

    def _register(
        self,
        labels: frozenset[Label],
        cells: float,
        slots: frozenset[Label] = frozenset(),
        combinations: float = math.inf,
        coded: float = 1.0,
    ) -> _Operand:
        operand = self.live[self.count] = _Operand(cells, combinations, self.count, labels, slots, coded)
        for label in labels:
            self.holders[label].add(self.count)
        self.count += 1
        self.width = max(self.width, cells)
        return operand

    def _merge_all(self, bucket: list[_Operand]) -> None:
        if len(bucket) == 1:
            self._merge(bucket[0], None)
        heapq.heapify(bucket)
        while len(bucket) > 5:
            heapq.heappush(bucket, self._merge(heapq.heappop(bucket), heapq.heappop(bucket)))
        while len(bucket) > 2:
            left, right = min(itertools.combinations(bucket, 2), key=lambda pair: self._price(*pair))
            bucket = [
                *(one for one in bucket if one is not left and one is not right),
                self._merge(left, right),
            ]
        if len(bucket) == 2:
            self._merge(*bucket)

    def _price(self, left: _Operand, right: _Operand) -> tuple[float, float]:
        cells = self._cells(labels := left.labels | right.labels)
        return self._table(labels, cells, self._combinations(left, right)) or cells * self.rows, cells

    def _combinations(self, left: _Operand, right: _Operand) -> float:
        if left is right or math.isinf(left.combinations + right.combinations):
            return max(left.combinations, right.combinations)
        return self._whole(left.slots | right.slots) * left.coded * right.coded

    def _table(self, labels: frozenset[Label], cells: float, combinations: float) -> float:
        """The size of a result for all `combinations` of its slots, or 0 if the rows cost less one by one."""
        if self.ragged.isdisjoint(labels):
            size = cells * combinations
            return size if combinations == 1 or size <= min(MOST_FOLDED, cells * max(self.rows, 4)) else 0
        size = self._whole(labels) * combinations
        return size if size <= min(_MOST_RAGGED, (cells + _RAGGED_ENTRY) * self.rows + _RAGGED_STEP) else 0

    def _merge(self, left: _Operand, right: _Operand | None) -> _Operand:
        other = left if right is None else right
        joined, holders, gone = left.labels | other.labels, self.holders, (left.number, other.number)
        for label in joined:
            holders[label].difference_update(gone)
        labels = frozenset([label for label in joined if holders[label] or label in self.kept])
        del self.live[left.number]
        self.live.pop(other.number, None)
        cells, combinations = self._cells(labels), self._combinations(left, other)
        ended = (joined - labels) & self.blanks
        coded = self._coded(ended) if ended else 1.0
        size = self._table(labels, cells, combinations * coded)
        if not size and ended and self.ragged and right is not None:
            # A table may still hold them as axes, which the rows will sum over.
            wider = self._cells(labels | ended)
            if size := self._table(labels | ended, wider, combinations):
                labels, cells, coded = labels | ended, wider, 1.0
        # With one operand the same for all rows, the products are a matrix product, which is cheap.
        share = 0.1 if min(left.combinations, other.combinations) == 1 else 0.7
        if size:
            self.folded.add(len(self.merges))
            work = share * self._whole(joined) + self._whole(left.labels) + self._whole(other.labels)
            self.cost += size + work * combinations
            slots, inherited = left.slots | other.slots, left.coded * (1 if right is None else right.coded)
            result = self._register(labels, cells, slots, combinations * coded, inherited * coded)
        else:
            self.cost += self._by_row(left, other, labels, share) + cells * self.rows
            result = self._register(labels, cells)
        self.merges.append(Merge(left.number, None if right is None else right.number, labels))
        return result

    def _by_row(self, left: _Operand, right: _Operand, labels: frozenset[Label], share: float) -> float:
        joined = left.labels | right.labels
        if not (scope := joined & self.ragged):
            moved = sum(one.cells for one in (left, right) if one.combinations > 1)
            masked = 0 if self.blanks.isdisjoint(joined - labels) else 2 * min(left.cells, right.cells)
            return (share * self._cells(joined) + moved + masked) * self.rows
        entries = self._cells(scope)
        self.width = max(self.width, self._cells(scope | labels), 8 * entries, 2.0 ** (len(scope) - 32))
        moved = sum(2 * self._cells(one - scope) for one in (left.labels, right.labels, labels))
        digits = min(entries * self.rows, self._coded(scope) * (1 + self.rows / 4096)) * len(scope)
        an_entry = 0.7 * self._cells(joined - scope) + moved + _RAGGED_ENTRY
        return _RAGGED_STEP + _RAGGED_DIGIT * digits + an_entry * entries * self.rows
