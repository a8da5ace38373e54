"""Answer a cohort exactly, summing in each row over little more than the blanks that bear on its targets.

The other factors only scale a row's weights. They matter only if they are zero, which `possibility` settles.
"""

import math
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from causalzoo.inference.engines import Job
from causalzoo.inference.estimates import Estimate
from causalzoo.inference.exact.building import build
from causalzoo.inference.exact.engine import Contraction, normalised
from causalzoo.inference.exact.factors import Factor, Label
from causalzoo.inference.exact.network import Network
from causalzoo.inference.exact.possibility import RowSet, Witnesses, packed, unpacked
from causalzoo.inference.exact.relevance import Relevance
from causalzoo.inference.grids import nearest
from causalzoo.inference.worlds import Question
from causalzoo.scm.errors import NotExactError
from causalzoo.scm.values import is_blank

_MOST_SEARCHED = 2**16  # cells of a table with zeros, past which every row sums over it instead
_MOSTLY = 0.75  # of the rows, in which a variable that is never seen must be open for it to stay an axis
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
        self._tiers = [self._tier(*one) for one in _groups(network, codes, blanks, job.rows)]
        self.factors = len(network.factors)
        work = sum(tier.plan.cost * len(tier.rows) for tier in self._tiers) / job.rows
        self.cost = (work + _A_FACTOR * self.factors) / job.draw_count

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

    def _tier(self, rows: np.ndarray, numbers: list[int], codes: dict[Label, np.ndarray]) -> _Tier:
        # Rows and shares of blanks are rounded, so that cohorts of one kind share their plans.
        planned = 4 ** round(math.log(min(len(rows), 2**18), 4))
        shares = {slot: np.count_nonzero(column < 0) / len(rows) for slot, column in codes.items()}
        blanks = {slot: 2.0 ** round(math.log2(max(own, 1 / 32))) for slot, own in shares.items() if own}
        job, factors = self._job, [self._network.factors[number] for number in numbers]
        key = self._shape, tuple(numbers), tuple(codes), tuple(blanks.items()), planned, job.settings.device
        part = replace(self._network, slots=list(codes), blanks=set(blanks))
        plan = self._remembered(
            key, lambda: Contraction(part, factors, planned, blanks, job.settings.device, job.model.cache)
        )
        plan.check_size()
        return _Tier(rows, codes, plan, key)


def _groups(
    network: Network, codes: dict[Label, np.ndarray], blanks: Sequence[RowSet], rows: int
) -> Iterator[tuple[np.ndarray, list[int], dict[Label, np.ndarray]]]:
    """The rows that may be possible, in groups: with the factors to sum, and the codes of their slots.

    A blank that a row need not sum over is filled with a value that is possible.
    """
    everyone, outputs = (1 << rows) - 1, set(network.outputs)
    scopes = [factor.labels for factor in network.factors]
    needed, supports = {}, {}
    for number, factor in enumerate(network.factors):
        searchable = isinstance(factor, Factor) and factor.array.size <= _MOST_SEARCHED
        if not outputs.isdisjoint(scopes[number]) or not (factor.harmless or searchable):
            needed[number] = everyone
        elif not factor.harmless:
            supports[number] = _support(factor), scopes[number]
    witnesses = Witnesses(supports, network.sizes, codes, rows)
    missing = dict.fromkeys(range(len(network.sizes)), everyone) | dict.fromkeys(network.slots, 0)
    missing |= {slot: blanks[slot] for slot in network.blanks}
    undetermined = witnesses.undetermined()
    # What is never seen but often follows from the rest, like a running count, is as good as a column.
    for label in undetermined.keys() - codes.keys() - outputs:
        if undetermined[label].bit_count() < _MOSTLY * rows:
            codes[label] = np.full(rows, -1, np.min_scalar_type(-network.sizes[label] - 1))
    relevance = Relevance(
        scopes, missing | {label: own for label, own in undetermined.items() if label in codes}
    )
    relevance.spread(needed)
    summed = relevance.labels
    relevance.spread(witnesses.choose({label: own & ~summed[label] for label, own in undetermined.items()}))
    filled = cache(lambda slot: witnesses.filled(slot, codes[slot], missing[slot] ^ summed[slot]))
    for group, numbers in relevance.tiers(everyone ^ witnesses.impossible):
        slots = sorted({label for number in numbers for label in scopes[number]} & codes.keys())
        places = unpacked(group, rows).nonzero()[0]
        yield places, numbers, {slot: filled(slot).take(places) for slot in slots}


def _support(factor: Any) -> np.ndarray:
    return factor.array > 0 if factor.logs is None else factor.logs > -math.inf


def _encoded(network: Network, slot: Label, column: np.ndarray) -> np.ndarray:
    if slot not in network.masks:
        return column
    numbers, size = network.masks[slot], network.sizes[slot]
    if numbers is None:
        return np.where(column < 0, np.intp(size - 1), column)
    place = nearest(numbers, column)
    matches = np.isclose(numbers[place], column, rtol=1e-9, atol=1e-12)
    return np.where(matches, place, np.where(np.isnan(column), size - 1, size - 2))
