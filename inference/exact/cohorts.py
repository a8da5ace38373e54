"""Answer a cohort exactly, summing in each row over little more than the blanks that bear on its targets.

The other factors only scale a row's weights. They matter only if they are zero, which `possibility` settles.
"""

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from causalzoo.inference.engines import Job
from causalzoo.inference.estimates import Estimate
from causalzoo.inference.exact.building import build
from causalzoo.inference.exact.engine import Contraction, normalised
from causalzoo.inference.exact.factors import Coupled, Factor, Label
from causalzoo.inference.exact.network import Network
from causalzoo.inference.exact.possibility import RowSet, Witnesses, packed, unpacked
from causalzoo.inference.exact.relevance import Relevance
from causalzoo.inference.grids import nearest
from causalzoo.inference.worlds import Question
from causalzoo.scm.errors import NotExactError
from causalzoo.scm.values import is_blank

_MOST_SEARCHED = 2**16  # cells of a table with zeros, past which every row sums over it instead
_A_FACTOR = 20  # nanoseconds a row, to tell whether it is relevant and possible


class _Tier(NamedTuple):
    rows: np.ndarray
    codes: dict[Label, np.ndarray]
    plan: Contraction
    key: Hashable


class Cohort:
    """One term of a job, planned. `cost` is in nanoseconds for each row and draw."""

    def __init__(self, job: Job, question: Question) -> None:
        self._job = job
        blanks = [packed(is_blank(column)) for column in job.columns]
        self._shape = question, tuple(map(bool, blanks))
        self._network = network = self._remembered(self._shape, self._built)
        if isinstance(network, str):
            raise NotExactError(network)
        codes = network.codes([_encoded(network, *pair) for pair in enumerate(job.columns)])
        everyone, scopes = (1 << job.rows) - 1, [factor.labels for factor in network.factors]
        unknown = dict.fromkeys(range(len(network.sizes)), everyone) | dict.fromkeys(network.slots, 0)
        unknown |= {slot: blanks[slot] for slot in network.blanks}
        relevance, outputs = Relevance(scopes, unknown), set(network.outputs)
        relevance.spread(
            {
                number: everyone
                for number, factor in enumerate(network.factors)
                if not outputs.isdisjoint(scopes[number]) or not _searchable(factor)
            }
        )
        constraints = {
            number: (factor.array > 0 if factor.logs is None else factor.logs > -math.inf, factor.labels)
            for number, factor in enumerate(network.factors)
            if not factor.harmless and relevance.factors[number] != everyone
        }
        witnesses = Witnesses(constraints, network.sizes, codes, job.rows)
        relevance.spread(witnesses.unsettled)
        for slot in network.blanks:
            if relevance.labels[slot] or any(relevance.factors[one] for one in relevance.holders[slot]):
                codes[slot] = witnesses.filled(slot, codes[slot], unknown[slot] ^ relevance.labels[slot])
        self._tiers = [
            self._tier(rows, numbers, codes, relevance.labels)
            for rows, numbers in relevance.tiers(everyone ^ witnesses.impossible)
        ]
        work = sum(tier.plan.cost * len(tier.rows) for tier in self._tiers) / job.rows
        self.cost = (work + _A_FACTOR * len(scopes)) / job.draw_count

    def answer(self) -> Estimate:
        """With draws of the parameters, the result has a row for each row and draw, the draws fastest."""
        network, job = self._network, self._job
        weights = np.zeros((job.rows, math.prod([network.sizes[label] for label in network.outputs])))
        for rows, codes, plan, key in self._tiers:
            weights[rows] = plan.run_rows(codes, len(rows))
            if not job.draws:
                job.model.cache.put(key, plan)  # now that its programs exist, they count towards the memory
        return normalised(network, weights.reshape(job.rows * network.draws, -1))

    def _remembered(self, key: Hashable, make: Callable[[], Any]) -> Any:
        return make() if self._job.draws else self._job.model.cache.remember(key, make)

    def _built(self) -> Network | str:
        try:
            return build(self._job.model, *self._shape, self._job.draws)
        except NotExactError as refusal:
            return str(refusal)

    def _tier(
        self,
        rows: RowSet,
        numbers: Sequence[int],
        codes: dict[Label, np.ndarray],
        summed: dict[Label, RowSet],
    ) -> _Tier:
        network, device = self._network, self._job.settings.device
        factors, own = (
            [network.factors[number] for number in numbers],
            unpacked(rows, self._job.rows).nonzero()[0],
        )
        slots = sorted({label for factor in factors for label in factor.labels if label in codes})
        # Rows and shares of blanks are rounded, so that cohorts of one kind share their plans.
        planned = 4 ** round(math.log(min(len(own), 2**18), 4))
        blanks = {
            slot: 2.0 ** round(math.log2(max(count / len(own), 1 / 32)))
            for slot in slots
            if (count := (summed[slot] & rows).bit_count())
        }
        key = self._shape, tuple(numbers), tuple(blanks.items()), planned, device
        part = replace(network, slots=slots, blanks=set(blanks))
        plan = self._remembered(key, lambda: Contraction(part, factors, planned, blanks, device))
        plan.check_size()
        whole = len(own) == self._job.rows
        return _Tier(
            own, {slot: codes[slot] if whole else codes[slot].take(own) for slot in slots}, plan, key
        )


def _searchable(factor: Factor | Coupled) -> bool:
    return factor.harmless or (isinstance(factor, Factor) and factor.array.size <= _MOST_SEARCHED)


def _encoded(network: Network, slot: Label, column: np.ndarray) -> np.ndarray:
    if slot not in network.masks:
        return column
    numbers, size = network.masks[slot], network.sizes[slot]
    if numbers is None:
        return np.where(column < 0, np.intp(size - 1), column)
    place = nearest(numbers, column)
    matches = np.isclose(numbers[place], column, rtol=1e-9, atol=1e-12)
    return np.where(matches, place, np.where(np.isnan(column), size - 1, size - 2))
