"""The tree along which messages pass. What has no rule below it is worked out once, and not in each pass."""

import heapq
import itertools
import math
from collections.abc import Collection, Sequence
from typing import Any

from causalzoo.inference.exact.factors import Label
from causalzoo.inference.exact.ordering import HOPELESS, MOST_ORDERS, Merge, Tree, is_cheap, orders

MOST_WIDTH = 2**24  # cells of one message: 256 MiB

_Operand = tuple[float, int, float, frozenset[Label]]  # its cells, number, share of the passes, and labels
_NOTHING: Any = 0.0, None, 0.0, frozenset()  # the partner of an operand that is summed alone


def planned(leaves: Sequence[Collection[Label]], rules: int, sizes: Sequence[int], passes: int) -> Tree:
    """A tree for about so many `passes`, with the cost of one. The first leaves are the `rules`."""
    labels, trees = list(map(frozenset, leaves)), []
    shares = [1.0] * rules + [1 / passes] * (len(leaves) - rules)
    for order in itertools.islice(orders(labels, sizes, frozenset(), sizes), MOST_ORDERS):
        trees.append(_by_buckets(labels, shares, sizes, order))
        best = min(trees, key=lambda tree: (tree.width > MOST_WIDTH, tree.cost))
        if is_cheap(best.cost * passes, len(trees), len(leaves)) or (trees[3:] and best.width > HOPELESS):
            break
    return best


def _by_buckets(
    leaves: Sequence[frozenset[Label]], shares: Sequence[float], sizes: Sequence[int], order: Sequence[Label]
) -> Tree:
    """Each operand waits for the first of its labels to be summed out, and is then merged with the others."""
    size, turn = [*map(float, sizes)].__getitem__, dict(zip(order, itertools.count())).__getitem__
    buckets: list[list[_Operand]] = [[] for _ in range(len(order) + 1)]
    holders, merges, cost, width = [0] * len(sizes), list[Merge](), 0.0, 1.0

    def place(number: int, share: float, labels: frozenset[Label]) -> None:
        nonlocal cost, width
        cells = math.prod(map(size, labels))
        heapq.heappush(buckets[min(map(turn, labels)) if labels else -1], (cells, number, share, labels))
        cost, width = cost + share * cells, cells if cells > width else width

    def price(pair: Any) -> float:
        (_, _, first, left), (_, _, second, right) = pair
        return math.prod(map(size, left | right)) * (first if first > second else second)

    for number, labels in enumerate(leaves):
        place(number, shares[number], labels)
        for label in labels:
            holders[label] += 1
    for bucket in buckets:
        while bucket[1:] if bucket is buckets[-1] else bucket:
            if 2 < len(bucket) <= 5:
                left, right = min(itertools.combinations(bucket, 2), key=price)
                bucket.remove(left)
                bucket.remove(right)
            else:
                left, right = heapq.heappop(bucket), heapq.heappop(bucket) if bucket else _NOTHING
            for label in left[3] & right[3]:
                holders[label] -= 1
            joined, share = left[3] | right[3], max(left[2], right[2])
            kept = frozenset([label for label in joined if holders[label] > 1])
            place(len(leaves) + len(merges), share, kept)
            merges.append(Merge(left[1], right[1], kept))
            # With one operand the same in all passes, the products of a batch are a matrix product.
            cost += share * (0.7 if left[2] == right[2] == 1 else 0.1) * math.prod(map(size, joined))
            cost += left[0] * left[2] + right[0] * right[2]
            if width > HOPELESS:
                return Tree([], max(cost, width), width)
    return Tree(merges, cost, width)
