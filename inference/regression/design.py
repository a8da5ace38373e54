"""A regression's design matrix, in blocks of rows, with the products that a fit needs."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from scipy import sparse

from causalzoo.inference.regression.terms import Columns, Lookup, Term, split

_MOST_CELLS = 2**21  # of a design that is held at once


class Block:
    """(terms, rows). The terms at the `places` are held in `dense`, and any others in the sparse `levels`."""

    def __init__(
        self, columns: Columns, terms: Sequence[Term], places: list[int], lookups: Sequence[Lookup]
    ) -> None:
        self.size, self.places = len(terms), np.array(places)
        self.dense = columns.design([terms[place] for place in places])
        self.levels: Any = None
        if lookups:
            found = np.column_stack([own.place_of(columns.values[own.parent]) for own in lookups])
            rows, which = np.nonzero(found >= 0)
            entries = np.ones(len(rows)), (found[rows, which], rows)
            self.levels = sparse.coo_array(entries, (self.size, columns.rows)).tocsc()

    def combined(self, coefficients: np.ndarray) -> np.ndarray:
        """`coefficients @ self`."""
        result = coefficients[..., self.places] @ self.dense
        if self.levels is not None:
            result += coefficients @ self.levels
        return result

    def sums(self, values: Any) -> np.ndarray:
        """`values @ self.T`, also for sparse values."""
        result = np.zeros((*values.shape[:-1], self.size))
        if self.levels is not None:
            result += values @ self.levels.T
        result[..., self.places] = values @ self.dense.T
        return result

    def gram(self, weights: np.ndarray) -> np.ndarray:
        scaled = self.dense * np.sqrt(weights)
        if self.levels is None:
            return scaled @ scaled.T
        gram = self.sums(self.levels * weights)
        gram[self.places] = gram[:, self.places].T
        gram[np.ix_(self.places, self.places)] = scaled @ scaled.T
        return gram

    def paired(self, coefficients: np.ndarray, which: np.ndarray) -> np.ndarray:
        """Each row with its own set of coefficients, `coefficients[which[row]]`."""
        result = np.einsum("pr,rp->r", self.dense, coefficients[:, self.places][which])
        if self.levels is not None:
            places, rows = self.levels.tocoo().coords
            result += np.bincount(rows, coefficients[which[rows], places], len(result))
        return result

    def quadratic(self, matrix: np.ndarray) -> np.ndarray:
        """The diagonal of `self.T @ matrix @ self`."""
        halfway = self.combined(matrix)
        result = np.einsum("pr,pr->r", self.dense, halfway[self.places])
        if self.levels is not None:
            places, rows = self.levels.tocoo().coords
            result += np.bincount(rows, halfway[places, rows], len(result))
        return result


class Design:
    """The terms' columns less their `offsets`, which are their `means` unless that would fill in their zeros.

    The first term is the intercept. A `whole` design is one block.
    """

    def __init__(self, columns: Columns, terms: Sequence[Term], whole: bool = False) -> None:
        self.columns, self.terms, self._split = columns, terms, split(terms)
        size = max(columns.rows * whole, _MOST_CELLS // len(terms), 4096)
        self._rows = [slice(start, start + size) for start in range(0, max(columns.rows, 1), size)]
        self.first = Block(columns.take(self._rows[0]) if self._rows[1:] else columns, terms, *self._split)
        count = self.first.dense.shape[1]
        self.means = self.first.sums(np.ones(count)) / max(count, 1)
        self.means[0], self.offsets = 0, np.zeros(len(terms))
        self.offsets[self.first.places] = self.means[self.first.places]
        self.first.dense -= self.offsets[self.first.places, None]

    def __iter__(self) -> Iterator[tuple[slice, Block]]:
        yield self._rows[0], self.first
        for rows in self._rows[1:]:
            block = Block(self.columns.take(rows), self.terms, *self._split)
            block.dense -= self.offsets[block.places, None]
            yield rows, block

    def where_not_zero(self, values: np.ndarray) -> np.ndarray:
        """For each term, the sum of the values of the rows in which it is not zero."""
        result = np.zeros(len(self.terms))
        for rows, block in self:
            result[block.places] += (block.dense != -self.offsets[block.places, None]) @ values[rows]
            result += 0 if block.levels is None else block.levels @ values[rows]
        return result
