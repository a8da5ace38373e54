"""The tree along which messages pass. What has no rule below it is worked out once, and not in each pass."""

import itertools
import math
from collections.abc import Collection, Sequence
from heapq import heappop, heappush
from typing import NamedTuple

from causalzoo.inference.exact.factors import Label
from causalzoo.inference.exact.ordering import HOPELESS, MOST_ORDERS, is_cheap, orders

MOST_WIDTH = 2**24  # cells of one message: 256 MiB
MOST_AXES = 51  # of one product: einsum has 52 letters, and a batch takes one

_Merge = tuple[int, int, frozenset[Label], float]
_Operand = tuple[float, int, float, frozenset[Label]]  # its cells, number, share of the passes, and labels


class Tree(NamedTuple):
    """`cost` is about the nanoseconds of a pass, `width` the cells of the largest message, and `axes` the
    most labels in one product.

    A merge has two operands, the labels that it keeps and the cells of its product. Operands are numbered
    on from the leaves. A `lone` label is in one of those only, and gets a further leaf of ones. So no label
    is summed out of one operand alone, and the two messages along an edge have the same axes.
    """

    merges: list[_Merge]
    lone: list[Label]
    cost: float
    width: float
    axes: int


def planned(leaves: Sequence[Collection[Label]], rules: int, sizes: Sequence[int], passes: int) -> Tree:
    """A tree for about so many `passes`, with the cost of one. The first leaves are the `rules`."""
    labels, holders, trees = list(map(frozenset, leaves)), [0] * len(sizes), []
    for label in itertools.chain(*leaves):
        holders[label] += 1
    for label in (lone := [label for label, count in enumerate(holders) if count == 1]):
        labels.append(frozenset([label]))
        holders[label] += 1
    shares = [1.0] * rules + [1 / passes] * (len(labels) - rules)
    for order in itertools.islice(orders(labels, sizes, frozenset(), sizes), MOST_ORDERS):
        merges, cost, width, axes = _by_buckets(labels, shares, sizes, holders.copy(), order)
        trees.append(Tree(merges, lone, cost, width, axes))
        best = min(trees, key=lambda tree: (tree.width > MOST_WIDTH, tree.cost))
        if is_cheap(best.cost * passes, len(trees), len(leaves)) or (trees[3:] and best.width > HOPELESS):
            break
    return best


def _by_buckets(
    leaves: Sequence[frozenset[Label]],
    shares: Sequence[float],
    sizes: Sequence[int],
    holders: list[int],
    order: Sequence[Label],
) -> tuple[list[_Merge], float, float, int]:
    """Each operand waits for the first of its labels to be summed out, and is then merged with the others."""
    size, turn = [*map(float, sizes)].__getitem__, dict(zip(order, itertools.count())).__getitem__
    buckets: list[list[_Operand]] = [[] for _ in range(len(order) + 1)]
    merges, cost, width, axes = list[_Merge](), 0.0, 1.0, 0
    for number, labels in enumerate(leaves):
        cells = math.prod(map(size, labels))
        heappush(buckets[min(map(turn, labels)) if labels else -1], (cells, number, shares[number], labels))
        cost, width = cost + shares[number] * cells, cells if cells > width else width

    def price(pair: tuple[_Operand, _Operand]) -> float:
        (cells, _, first, left), (_, _, second, right) = pair
        return math.prod(map(size, right - left), start=cells) * (first if first > second else second)

    for bucket in buckets:
        while len(bucket) > 1:
            if 2 < len(bucket) <= 5:
                left, right = min(itertools.combinations(bucket, 2), key=price)
                bucket.remove(left)
                bucket.remove(right)
            else:
                left, right = heappop(bucket), heappop(bucket)
            labels, product, ended = left[3] | right[3], left[0] * right[0], []
            axes = max(axes, len(labels))
            for label in left[3] & right[3]:
                holders[label] -= 1
                product /= size(label)
                if holders[label] == 1:
                    ended.append(label)
            labels, cells = labels.difference(ended), product / math.prod(map(size, ended))
            share = left[2] if left[2] > right[2] else right[2]
            operand = cells, len(leaves) + len(merges), share, labels
            heappush(buckets[min(map(turn, labels)) if labels else -1], operand)
            merges.append((left[1], right[1], labels, product))
            # With one operand the same in all passes, the products of a batch are a matrix product.
            cost += share * (cells + (0.7 if left[2] == right[2] == 1 else 0.1) * product)
            cost += left[0] * left[2] + right[0] * right[2]
            if (width := cells if cells > width else width) > HOPELESS:
                return [], max(cost, width), width, axes
    return merges, cost, width, axes
