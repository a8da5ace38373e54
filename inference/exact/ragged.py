"""Sum over a variable only in the rows in which it is blank.

A *ragged* slot takes a range of codes in each row: one code where it is seen, and all where it is blank.
An operand whose *scope* holds ragged slots has one *entry*, in place of a row, for each combination of
them. With a fifth of the cells blank, seven variables of three states need about 11 entries a row, where
a dense table has 2,187 cells.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from causalzoo.inference.exact.factors import Label
from causalzoo.inference.exact.kernels import Backend
from causalzoo.inference.rows import cell_numbers

Scope = tuple[Label, ...]  # the last runs fastest

MOST_CELLS = 2**25  # of one operand, over all the entries of a block


class TooManyEntries(Exception):
    """A block of rows holds too many blanks for the memory."""


class Block(dict[Label, np.ndarray]):
    """Some rows, as a column of codes for each slot. A blank code is -1."""

    def __init__(self, codes: Mapping[Label, np.ndarray], rows: slice, sizes: Sequence[int]) -> None:
        super().__init__((label, column[rows]) for label, column in codes.items())
        self.rows, self.sizes = rows.stop - rows.start, sizes
        self._latest: Entries | None = None

    def within(self, scope: Scope, cells: int = 1) -> "Entries":
        """The steps that share a scope follow each other, so only the latest is remembered."""
        if self._latest is None or self._latest.scope != scope:
            self._latest = Entries(self, scope)
        _check_room(len(self._latest.row) * cells)
        return self._latest


def _check_room(cells: float) -> None:
    if cells > MOST_CELLS:
        raise TooManyEntries


class Entries:
    """The entries of one scope. Rows with the same blanks share a *pattern*, which is listed once."""

    def __init__(self, block: Block, scope: Scope) -> None:
        import pandas as pd

        self.scope = scope
        keys = cell_numbers([block[label] < 0 for label in scope], [2] * len(scope), block.rows)
        self._kind, patterns = pd.factorize(keys)
        self._blank = (patterns >> np.arange(len(scope))[::-1, None] & 1).astype(float)
        self._counts = 1 + self._blank * np.array([[block.sizes[label] - 1] for label in scope])
        strides = _strides(self._counts)
        _check_room(strides[0].sum() * len(scope))
        firsts, self._pattern = _runs(lengths := strides[0].astype(np.intp))
        rest = np.arange(len(self._pattern)) - firsts.take(self._pattern)
        # Exact in double precision, where integer division is several times slower.
        self._digits = digits = np.floor(rest / strides[1:].take(self._pattern, 1))
        digits[1:] -= digits[:-1] * self._counts[1:].take(self._pattern, 1)
        self.starts, self.row = _runs(lengths.take(self._kind))
        self._listed = (firsts.take(self._kind) - self.starts).take(self.row)
        self._listed += np.arange(len(self.row))

    def shifted(self, places: np.ndarray, strides: Mapping[Label, int]) -> np.ndarray:
        """Each entry's place in a table, from that of its row's own codes."""
        steps = np.array([strides.get(label, 0) for label in self.scope], float)
        # A blank's states count up from its code of -1.
        return self._moved(places, steps @ self._digits + (steps @ self._blank).take(self._pattern))

    def places_in(self, part: Scope) -> np.ndarray:
        """Where each entry stands among those of `part`, some of this scope's slots."""
        if not part:
            return self.row
        own = [self.scope.index(label) for label in part]
        strides = _strides(self._counts[own])
        shifts = np.einsum("se,se->e", self._digits[own], strides[1:].take(self._pattern, 1))
        lengths = strides[0].astype(np.intp).take(self._kind)
        return self._moved(lengths.cumsum() - lengths, shifts)

    def _moved(self, by_row: np.ndarray, listed: np.ndarray) -> np.ndarray:
        return by_row.take(self.row) + listed.astype(np.intp).take(self._listed)

    def summed(self, array: Any, last: int, add: Callable[[Any, Any], Any], backend: Backend) -> Any:
        """`array` summed over the `last` slots of the scope."""
        firsts = np.flatnonzero((~self._digits[-last:].any(0)).take(self._listed))
        lengths = self._counts[-last:].prod(0).astype(np.intp).take(self._kind).take(self.row.take(firsts))
        array = array.reshape(-1).reshape(array.shape)  # laid out in order once, and not by each gather
        result = backend.columns(array, backend.place(firsts))
        # Most runs have one entry, and `reduceat` is slow on short runs, so the longer ones are gathered.
        for length in np.flatnonzero(np.bincount(lengths)[2:]) + 2:
            runs = np.flatnonzero(lengths == length)
            members = firsts.take(runs) + np.arange(length)[:, None]
            terms = backend.columns(array, backend.place(members.ravel()))
            result[..., backend.place(runs)] = add(terms.reshape(*array.shape[:-1], *members.shape), -2)
        return result


def _strides(counts: np.ndarray) -> np.ndarray:
    """For each pattern, its number of entries and then the stride of each slot."""
    strides = np.ones((len(counts) + 1, counts.shape[1]))
    for place in reversed(range(len(counts))):  # several times quicker than `cumprod` along this axis
        np.multiply(strides[place + 1], counts[place], out=strides[place])
    return strides


def _runs(lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where each run starts, and the run of every element. This is several times quicker than `repeat`."""
    ends = lengths.cumsum()
    _check_room(ends[-1])
    begins = np.zeros(ends[-1], np.intp)
    begins[ends[:-1]] = 1
    return ends - lengths, begins.cumsum(out=begins)
