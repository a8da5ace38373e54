"""A planned sum over some factors, run for one row or for many."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from causalzoo.inference.estimates import Estimate
from causalzoo.inference.exact.factors import Coupled, Factor, Label
from causalzoo.inference.exact.kernels import NUMPY, on_torch
from causalzoo.inference.exact.network import Network
from causalzoo.inference.exact.ordering import MOST_WIDTH, plan
from causalzoo.inference.exact.program import Program
from causalzoo.inference.exact.ragged import Block, TooManyEntries
from causalzoo.inference.exact.scaling import Arithmetic, RangeExceeded, Scale, agree
from causalzoo.scm.cache import Cache
from causalzoo.scm.errors import TooLargeError
from causalzoo.scm.tabulation import MOST_CELLS

MOST_COST = 3e11  # for one row: some minutes
_IN_CACHE = 2**18  # cells of a block of rows that stay near the processor
_ON_A_DEVICE = 2**26


class Contraction:
    """Planning is cheap, and tells the `cost` for one row before any large array exists.

    It expects to serve so many `rows`: one call at a time or, given the share of `blanks` in each slot that
    has any, in blocks. Other tables of the same shapes share its tree through `trees`.
    """

    def __init__(
        self,
        network: Network,
        factors: Sequence[Factor | Coupled],
        rows: int = 1,
        blanks: Mapping[Label, float] | None = None,
        device: str | None = None,
        trees: Cache | None = None,
    ) -> None:
        self.network, self.factors, self.rows, self.batched = network, factors, rows, blanks is not None
        self.backend = NUMPY if device is None else on_torch(device)
        labels = tuple([factor.labels for factor in factors])
        shape = labels, tuple(network.sizes), tuple(network.slots), tuple(network.outputs), rows
        key = *shape, tuple((blanks or {}).items())
        self.tree = (trees or Cache()).remember(key, lambda: plan(*shape, blanks))
        pairs = [self._pair_cells(factor) for factor in factors if isinstance(factor, Coupled)]
        self.cost, self.width = self.tree.cost / rows + 10 * sum(pairs), max([self.tree.width, *pairs])
        least = 4096 if self.tree.ragged else 64  # rows that repay the steps' overhead
        room = _IN_CACHE if device is None else _ON_A_DEVICE
        self.block = int(max(room / self.width, min(least, 2**22 / self.width), 1))
        self._cells = math.prod([network.sizes[label] for label in network.outputs])
        self._programs: dict[Arithmetic, Program | None] = {}

    def _pair_cells(self, factor: Coupled) -> int:
        """The cells that a row takes of a very large coupled table. A seen copy keeps all its states."""
        network, labels = self.network, factor.labels
        if (cells := math.prod([network.sizes[label] for label in labels])) <= MOST_CELLS:
            return 0
        sliced = set(labels[: -len(factor.copies)]).intersection(network.slots)
        sliced -= set() if self.tree.ragged else network.blanks
        return cells // math.prod([network.sizes[label] for label in sliced])

    @property
    def nbytes(self) -> int:
        return 2048 * len(self.factors) + sum(own.nbytes for own in list(self._programs.values()) if own)

    def check_size(self) -> None:
        if self.width > MOST_WIDTH or self.cost > MOST_COST:
            raise TooLargeError(
                f"The exact answer is too large for memory or time: it needs at least {self.width:.2g} "
                f"cells (the limit is {MOST_WIDTH:.2g}) and {self.cost:.2g} operations (the limit is "
                f'{MOST_COST:.2g}). Use method="sample", or ask about fewer variables.'
            )

    def answer(self, seen: Sequence[int]) -> Estimate:
        codes = self.network.codes(seen) if self.network.implied else seen
        return normalised(self.network, self.run(codes)[0])

    def run(self, codes: Any, rounding: bool = True) -> tuple[np.ndarray, Scale]:
        """Weights that are proportional, in each row, to the targets' distribution.

        With `rounding`, one that is nothing beside the largest of its row may come out as 0.
        """
        with suppress(RangeExceeded):
            low, cells = self._run("down", codes), self._cells // self.network.draws
            if not low[1].rounded or (rounding and agree(low, self._run("up", codes), cells)):
                return low
        return self._run("logs", codes)

    def _run(self, arithmetic: Arithmetic, codes: Any) -> tuple[np.ndarray, Scale]:
        if arithmetic not in self._programs:
            self.check_size()
            parts = self.network, self.factors, self.tree, self.rows, self.batched, self.backend
            try:
                self._programs[arithmetic] = Program(*parts, arithmetic)
            except RangeExceeded:
                self._programs[arithmetic] = None
        if (program := self._programs[arithmetic]) is None:
            raise RangeExceeded
        weights, scale = program.run(codes)
        return self.backend.fetch(weights), scale

    def run_rows(self, codes: Mapping[Label, np.ndarray], rows: int) -> np.ndarray:
        weights, size, start = np.empty((rows, self._cells)), self.block, 0
        while start < rows:
            own = slice(start, min(start + size, rows))
            try:
                weights[own] = self.run(Block(codes, own, self.network.sizes))[0]
                start, size = own.stop, min(2 * size, self.block)
            except TooManyEntries:
                if not (size := (own.stop - start) // 2):
                    raise TooLargeError(
                        "A row has too many blanks for an exact answer within the memory. "
                        'Use method="sample".'
                    ) from None
        return weights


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
