"""Answer a question exactly, for one row or a batch, with a plan that the model remembers."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property, partial
from typing import Any

import numpy as np
from torch import Tensor

from causalzoo.inference.estimates import Estimate
from causalzoo.inference.exact.building import build
from causalzoo.inference.exact.factors import Coupled
from causalzoo.inference.exact.kernels import NUMPY, on_torch
from causalzoo.inference.exact.network import Network, without_irrelevant
from causalzoo.inference.exact.ordering import Tree, plan
from causalzoo.inference.exact.program import Program
from causalzoo.inference.exact.ragged import TooManyEntries
from causalzoo.inference.exact.scaling import Arithmetic, RangeExceeded, agree
from causalzoo.inference.grids import nearest
from causalzoo.inference.worlds import Question
from causalzoo.scm.errors import NotExactError, TooLargeError
from causalzoo.scm.model import Model
from causalzoo.scm.tabulation import MOST_CELLS

MOST_WIDTH = 2**26  # cells of one intermediate result: 512 MiB
MOST_COST = 3e11  # for one row: some minutes
_IN_CACHE = 2**17  # cells of a block of rows that stay near the processor
_ON_A_DEVICE = 2**26
_WORTH_RAGGED = 3000  # the cost of a row above which it may pay to sum over its blanks alone
_ROUGH = 3  # orders to try for a first comparison


class Contraction:
    """A planned question. Planning is cheap, and tells the `cost` for one row before any large array exists.

    `rows` is the size of the batch to plan for, or None for single questions.
    """

    def __init__(
        self,
        model: Model,
        question: Question,
        blanks: Sequence[float],
        rows: int | None = None,
        draws: Mapping[str, Tensor] | None = None,
        device: str | None = None,
        repeats: int = 1,
        ragged: bool = False,
    ) -> None:
        self.network = network = build(model, question, blanks, draws, ragged)
        self.factors = without_irrelevant(network)
        self.rows, self.batched, self.draws = rows or repeats, rows is not None, bool(draws)
        self.backend = NUMPY if device is None else on_torch(device)
        self._room = _IN_CACHE if device is None else _ON_A_DEVICE
        self._blanks = blanks
        self._cells = math.prod([network.sizes[label] for label in network.outputs[self.draws :]])
        self._out_of_range: set[Arithmetic] = set()
        self._programs: dict[Arithmetic, Program] = {}

    def planned(self, most_orders: int) -> Tree:
        network, labels = self.network, [factor.labels for factor in self.factors]
        return plan(
            labels, network.sizes, network.slots, network.outputs, self.rows, network.ragged, most_orders
        )

    @cached_property
    def tree(self) -> Tree:
        return self.planned(24)

    @cached_property
    def cost(self) -> float:
        return self.tree.cost / self.rows + 10 * sum(self._pairs)

    @cached_property
    def width(self) -> float:
        return max([self.tree.width, *self._pairs])

    @cached_property
    def _pairs(self) -> list[int]:
        """The cells that a row takes of each very large coupled table. A seen copy keeps all its states."""
        sizes, slots, found = self.network.sizes, self.network.slots, []
        for factor in self.factors:
            if isinstance(factor, Coupled):
                labels = factor.labels
                if (cells := math.prod([sizes[label] for label in labels])) > MOST_CELLS:
                    sliced = [label for label in labels[: -len(factor.copies)] if label in slots]
                    found.append(cells // math.prod([sizes[label] for label in sliced]))
        return found

    @cached_property
    def block(self) -> int:
        least = 1024 if self.network.ragged else 64  # rows that repay the steps' overhead
        return int(max(self._room / self.width, min(least, 2**22 / self.width), 1))

    @property
    def nbytes(self) -> int:
        return 2048 * len(self.factors) + sum(program.nbytes for program in self._programs.values())

    def check_size(self) -> None:
        if self.width > MOST_WIDTH or self.cost > MOST_COST:
            raise TooLargeError(
                f"The exact answer is too large for memory or time: it needs at least {self.width:.2g} "
                f"cells (the limit is {MOST_WIDTH:.2g}) and {self.cost:.2g} operations (the limit is "
                f'{MOST_COST:.2g}). Use method="sample", or ask about fewer variables.'
            )

    def run(self, codes: Sequence[Any]) -> np.ndarray:
        """Weights that are proportional, in each row, to the targets' distribution."""
        try:
            return self._run("plain", codes)[0]
        except RangeExceeded:
            self._programs.pop("plain", None)
            self._out_of_range.add("plain")  # later rows are likely to be the same
            # Entries too small to hold are rounded down, and then up. Mostly that makes no difference.
            with suppress(RangeExceeded):
                low, high = self._run("down", codes), self._run("up", codes)
                if agree(low, high, self._cells):
                    return low[0]
            return self._run("logs", codes)[0]

    def _run(self, arithmetic: Arithmetic, codes: Sequence[Any]) -> tuple[np.ndarray, Any]:
        weights, log_scale = (self._programs.get(arithmetic) or self._compiled(arithmetic)).run(codes)
        return self.backend.fetch(weights), log_scale

    def _compiled(self, arithmetic: Arithmetic) -> Program:
        self.check_size()
        if arithmetic not in self._out_of_range:
            with suppress(RangeExceeded):
                parts = self.network, self.factors, self.tree, self.rows, self.batched, self.backend
                return self._programs.setdefault(arithmetic, Program(*parts, arithmetic))
        self._out_of_range.add(arithmetic)
        raise RangeExceeded

    def run_rows(self, columns: Sequence[np.ndarray], rows: int) -> np.ndarray:
        codes = [self._codes(position, column) for position, column in enumerate(columns)]
        starts = range(0, max(rows, 1), self.block)
        return np.concatenate(
            [self._run_block(codes, start, min(start + self.block, rows)) for start in starts]
        )

    def _run_block(self, codes: Sequence[np.ndarray], start: int, stop: int) -> np.ndarray:
        try:
            weights = self.run([column[start:stop] for column in codes])
        except TooManyEntries:
            if stop - start == 1:
                raise TooLargeError(
                    'A row has too many blanks for an exact answer within the memory. Use method="sample".'
                ) from None
            middle = (start + stop) // 2
            return np.concatenate(
                [self._run_block(codes, start, middle), self._run_block(codes, middle, stop)]
            )
        return np.broadcast_to(weights, (stop - start, weights.shape[1]))

    def _codes(self, position: int, column: np.ndarray) -> np.ndarray:
        slot, numbers = self.network.slots[position], self.network.numbers.get(position)
        if slot in self.network.ragged or (numbers is None and not self._blanks[position]):
            return column
        size = self.network.sizes[slot]
        if numbers is None:
            # Read as unsigned, a blank is the largest code.
            return np.minimum(column.view(f"u{column.itemsize}"), size - 1).view(column.dtype)
        place = nearest(numbers, column)
        matches = np.isclose(numbers[place], column, rtol=1e-9, atol=1e-12)
        return np.where(matches, place, np.where(np.isnan(column), size - 1, size - 2))

    def estimate(self, weights: np.ndarray) -> Estimate:
        """With draws of the parameters, the result has a row for each row and draw, the draws fastest."""
        return normalised(self.network, weights.reshape(-1, self._cells) if self.draws else weights)


def normalised(network: Network, weights: np.ndarray, least: float = 0.0) -> Estimate:
    """From contracted `weights` of (rows, cells). A row counts as impossible unless it passes `least`."""
    totals = weights[:, :1] if network.domains is None else np.add.reduce(weights, 1, keepdims=True)
    impossible = totals <= least
    shares = weights / (np.where(impossible, np.nan, totals) if np.count_nonzero(impossible) else totals)
    result = Estimate("exact", impossible[:, 0].view(np.int8), network.domains, couplings=network.couplings)
    if network.domains is None:
        result.means = shares[:, 1:2] + network.shift
        result.spreads = np.sqrt(np.maximum(shares[:, 2:] - shares[:, 1:2] ** 2, 0))
    else:
        result.probs = shares
    return result


def blank_shares(counts: Iterable[int], rows: int) -> tuple[float, ...]:
    """Each column's share of blanks, roughly, so that cohorts of one kind share a plan."""
    return tuple(count and 2.0 ** round(math.log2(max(count / rows, 1 / 16))) for count in counts)


def for_rows(
    model: Model,
    question: Question,
    blanks: tuple[float, ...],
    rows: int,
    device: str | None,
    draws: Mapping[str, Tensor] | None = None,
) -> Contraction:
    """The plan for a cohort: with dense axes for what may be blank, or ragged if that is much cheaper."""
    planned = 4 ** round(math.log(min(rows, 2**18), 4))
    key = question, blanks, planned, device
    found = None if draws else model.cache.get(key)
    if found is None:
        try:
            found = _cheaper(
                partial(Contraction, model, question, blanks, planned, draws, device), any(blanks)
            )
        except NotExactError as refusal:
            found = str(refusal)
    if not draws:
        model.cache.put(key, found)
    if isinstance(found, str):
        raise NotExactError(found)
    return found


def _cheaper(contraction: Callable[..., Contraction], has_blanks: bool) -> Contraction:
    dense = contraction()
    if not has_blanks:
        return dense
    rough = dense.planned(_ROUGH)
    if rough.cost < max(_WORTH_RAGGED * dense.rows, 6e5 * len(dense.factors)):
        dense.tree = rough
        return dense
    ragged = contraction(ragged=True)
    cost = ragged.planned(_ROUGH).cost
    # More orders can mend a dense plan several times over, but seldom eight times.
    return ragged if 8 * cost < rough.cost or cost < 0.7 * dense.tree.cost else dense
