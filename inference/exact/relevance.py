"""Which factors each row of a cohort needs. What it has seen cuts its targets off from most of them."""

from collections import OrderedDict, defaultdict
from collections.abc import Iterator, Mapping, Sequence

from causalzoo.inference.exact.factors import Label
from causalzoo.inference.exact.possibility import RowSet

_A_PLAN = 2500  # rows that take as long to run as a plan takes to make


class Relevance:
    """The rows in which each of the `factors`, and each of their `labels`, is connected to some seeds.

    A connection passes through a label only in the rows in which it is `unknown`.
    """

    def __init__(self, scopes: Sequence[Sequence[Label]], unknown: Mapping[Label, RowSet]) -> None:
        self._scopes, self._unknown = scopes, unknown
        self._holders: dict[Label, list[int]] = defaultdict(list)
        for number, scope in enumerate(scopes):
            for label in scope:
                self._holders[label].append(number)
        self.factors: list[RowSet] = [0] * len(scopes)
        self.labels: dict[Label, RowSet] = dict.fromkeys(self._holders, 0)

    def spread(self, seeds: Mapping[int, RowSet]) -> None:
        waiting, factors, labels = OrderedDict(seeds), self.factors, self.labels
        while waiting:
            number, rows = waiting.popitem(last=False)
            factors[number] = rows = factors[number] | rows
            for label in self._scopes[number]:
                if (reached := labels[label] | rows & self._unknown[label]) != labels[label]:
                    labels[label] = reached
                    for other in self._holders[label]:
                        if other != number:
                            waiting[other] = waiting[other] | reached if other in waiting else reached

    def tiers(self, rows: RowSet) -> Iterator[tuple[RowSet, list[int]]]:
        """The `rows` in a few groups, each with the factors that any of them needs.

        Most rows need few, and a few need most. A group is split off while that repays its plan.
        """
        counts = [own.bit_count() for own in self.factors]
        order = sorted((number for number, count in enumerate(counts) if count), key=lambda one: -counts[one])
        beyond = [0]  # the rows that need more than so many of the commonest factors
        for number in reversed(order):
            beyond.append(beyond[-1] | self.factors[number] & rows)
        beyond.reverse()
        left = [own.bit_count() for own in beyond]

        def cost(factors: int) -> float:
            first = factors * (total - left[factors] + _A_PLAN)
            return first + (left[factors] and len(order) * (left[factors] + _A_PLAN))

        while total := rows.bit_count():
            taken = min((count for count, more in enumerate(left) if more < total), key=cost)
            own, rows = rows ^ beyond[taken], beyond[taken]
            yield own, sorted(number for number in order[:taken] if self.factors[number] & own)
