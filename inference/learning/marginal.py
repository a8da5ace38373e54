"""The likelihood of the rows with open blanks, which are summed and integrated out. Equal rows count once."""

import math
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Executor
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from causalzoo.inference.batches import each
from causalzoo.inference.exact.kernels import ROWS
from causalzoo.inference.learning.cases import filled
from causalzoo.inference.learning.circuit import Circuit, Leaf
from causalzoo.inference.learning.imputation import Imputation
from causalzoo.inference.learning.log_terms import Family, RowTerms
from causalzoo.inference.learning.observed_data import ObservedData
from causalzoo.inference.learning.quadrature import Quadrature
from causalzoo.inference.rows import cell_numbers, distinct_rows
from causalzoo.scm.errors import TooLargeError

MOST_CELLS = 2**28  # in the factors that differ from row to row

Arrays = Mapping[str, np.ndarray]


class _Lookup(NamedTuple):
    """Where a table's factor finds its cells. If known members pick among them, `codes` says how, by row.

    The cell after the table's last stands for 1, in rows where the variable drops out.
    """

    cells: np.ndarray
    codes: np.ndarray | None

    def at(self, rows: Any) -> np.ndarray:
        return self.cells if self.codes is None else self.cells.take(self.codes[rows], axis=-1)


class Marginal:
    """`rows` are the data's rows that it scores, and `kind` says which of its distinct rows each of them is.

    A *copy* is a distinct row, with its blank numbers set to a point of the quadrature. With a count of
    `imputed` copies, all its blanks are drawn instead.
    """

    def __init__(
        self, observed: ObservedData, families: Sequence[Family], device: str | None, imputed: int = 0
    ) -> None:
        self.model, self.families = observed.model, list(families)
        names = dict.fromkeys(name for family in families for name in (*family.members, *family.shown))
        opened = {
            name: np.broadcast_to(observed.open[name], len(observed.cases))
            for family in families
            for name in family.members
            if name in observed.open
        }
        self.rows = np.flatnonzero(np.any(list(opened.values()), 0))
        scored = [np.broadcast_to(observed.scored(f), len(observed.cases)) for f in families]
        partly = [mask[self.rows] for f, mask in zip(families, scored, strict=True) if f.name not in opened]
        ranges = {name: own for name, own in observed.ranges.items() if name in opened}
        partly += [ends[self.rows] for own in ranges.values() for ends in own]
        first, self.kind = distinct_rows(
            [*(observed.columns[name][self.rows] for name in names), *partly], len(self.rows)
        )
        self.first, self.weights = self.rows[first], np.bincount(self.kind, observed.cases.weights[self.rows])
        summed = () if imputed else opened
        self.domains = {name: domain for name in summed if (domain := observed.domain(name)) is not None}
        blanks = {name: rows[self.first] for name, rows in opened.items() if name not in self.domains}
        self.copies: Quadrature | Imputation | None = None
        if imputed:
            self.copies = Imputation(observed, families, self.first, imputed)
        elif blanks:
            ranges = {name: own.take(self.first) for name, own in ranges.items()}
            self.copies = Quadrature(
                self.model, {n: observed.columns[n][self.first] for n in blanks}, blanks, ranges
            )
        self.owner = self.copies.owner if self.copies else np.arange(len(first))
        source = self.first[self.owner]
        self.columns = {name: observed.columns[name][source] for name in names}
        self.scored = {family.name: mask[source] for family, mask in zip(families, scored, strict=True)}
        self.masks = [self._mask(name) for name in self.domains]
        self.by_row = [family for family in families if not family.shape]
        self._place_points()
        self.circuit = self._circuit(device)

    def _mask(self, name: str) -> np.ndarray:
        column = self.columns[name]
        return (column == self.domains[name].numpy()[:, None]) | ~(column >= 0)

    def _lookup(self, family: Family) -> _Lookup:
        shape = family.shape or ()
        cells = np.arange(math.prod(shape)).reshape(shape)
        known = [axis for axis, name in enumerate(family.members) if name not in self.domains]
        if not known:
            return _Lookup(cells, None)
        cells = np.moveaxis(cells, known, range(-len(known), 0))
        cells = cells.reshape(*cells.shape[: -len(known)], -1)
        columns = [filled(self.columns[family.members[axis]]) for axis in known]
        codes = cell_numbers(columns, [shape[axis] for axis in known], len(self.owner))
        cells = np.concatenate([cells, np.full_like(cells[..., :1], math.prod(shape))], -1)
        if family.name not in self.domains:
            codes = np.where(self.scored[family.name], codes, cells.shape[-1] - 1)
        return _Lookup(cells, codes)

    def _circuit(self, device: str | None) -> Circuit:
        label = {name: number for number, name in enumerate(self.domains)}
        sizes, leaves = [len(domain) for domain in self.domains.values()], []
        for family in self.families:
            own = tuple(label[name] for name in family.members if name in label)
            shared = family.shape and self.lookups[family.name].codes is None
            leaves.append(
                Leaf(own if shared else (*own, ROWS), 1 if family.shape else 8, bool(family.parameters))
            )
        cells = sum(math.prod(sizes[label[n]] for n in f.members if n in label) for f in self.by_row)
        if cells * len(self.owner) > MOST_CELLS:
            raise TooLargeError(
                f"Summing out the blanks among the parents of {self.by_row[0].name} and others needs "
                f"{float(cells) * len(self.owner):.2g} cells, and the limit is {MOST_CELLS:.2g}. Give the "
                "variables that are numbers, or that read numbers, fewer parents with blanks."
            )
        leaves += [Leaf((number, ROWS), 0, False) for number in label.values()]
        return Circuit(leaves, sizes, len(self.owner), device)

    def _place_points(self) -> None:
        self.log_weights = self.copies.fill(self.columns) if self.copies else 0.0
        self._terms = RowTerms(self.model, self.by_row, self.columns, self.domains)
        self.lookups = {family.name: self._lookup(family) for family in self.families if family.shape}

    def follow(self, shares: np.ndarray) -> float:
        """Move the quadrature's points to the posterior that the copies' `shares` describe."""
        moved = self.copies.follow(shares) if self.copies else 0.0
        if isinstance(self.copies, Quadrature):
            self._place_points()
        return moved

    def settle(self, tables: Arrays, values: Mapping[str, Tensor]) -> bool:
        """Move or draw the copies until they follow each row's posterior."""
        logs = partial(self.log_arrays, values)
        copies = self.copies
        if not isinstance(copies, Imputation):
            return not copies or any(self.follow(self.score(tables, logs())[1]) < 0.15 for _ in range(30))
        if not copies.drawn or self.follow(self.score(tables, logs())[1]) > 0.5:
            by_row = copies.draw(tables, values)
            self._place_points()
            own = np.concatenate([block for _, block, _ in self.sweep(tables, logs(), None)])
            self.log_weights = by_row[self.owner] - math.log(copies.count) - own.clip(min=-1e200)
        return True

    def log_factors(self, values: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """For each family without a table, an axis for each member that is summed out, then the copies."""
        factors = self._terms(values)
        for family in self.by_row:
            logs, scored = factors[family.name], self.scored[family.name]
            if family.name not in self.domains and not scored.all():
                logs = torch.where(torch.from_numpy(scored), logs, 0.0)
            sizes = [len(self.domains[name]) for name in family.members if name in self.domains]
            factors[family.name] = logs.expand(*sizes, len(self.owner))
        return factors

    def log_arrays(self, values: Mapping[str, Tensor]) -> dict[str, np.ndarray]:
        with torch.no_grad():
            return {name: own.numpy() for name, own in self.log_factors(values).items()}

    def sweep(
        self,
        tables: Arrays,
        logs: Arrays,
        weights: np.ndarray | None,
        executor: Executor | None = None,
        chosen: np.ndarray | None = None,
    ) -> Iterator[tuple[Any, np.ndarray, list[Any]]]:
        """By block of copies: which they are, their log-likelihoods, and the posteriors of the cells.

        With `chosen` copies, only those are run, and each has posteriors of its own.
        """
        size = self.circuit.block
        count = len(self.owner if chosen is None else chosen)
        blocks: list[Any] = [slice(start, start + size) for start in range(0, count, size)]
        blocks = blocks if chosen is None else [chosen[block] for block in blocks]
        flat = {name: np.append(tables[name], 1.0) for name in self.lookups}
        tops = {name: own.max(tuple(range(own.ndim - 1))) for name, own in logs.items()}
        offsets = sum(tops.values(), np.zeros(len(self.owner))) + self.log_weights

        def factor(name: str, rows: Any) -> np.ndarray:
            if name in flat:
                return flat[name].take(self.lookups[name].at(rows))
            below = logs[name][..., rows] - tops[name][rows]
            # A far outlier keeps a sliver of weight, so that two of them cannot make a row impossible.
            return np.exp(np.maximum(below, -150)) * (below > -1e100)

        def piece(rows: Any) -> tuple[Any, ...]:
            arrays = [factor(f.name, rows) for f in self.families] + [
                m[:, rows].astype(float) for m in self.masks
            ]
            return arrays, None if weights is None else weights[rows], chosen is not None

        results = each(self.circuit.run, map(piece, blocks), executor)
        for rows, (own, posteriors) in zip(blocks, results, strict=True):
            yield rows, own + offsets[rows], posteriors[: len(self.families)]

    def score(
        self, tables: Arrays, logs: Arrays, executor: Executor | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each distinct row's log-likelihood, and each copy's share of its row."""
        by_copy = np.concatenate([own for _, own, _ in self.sweep(tables, logs, None, executor)])
        return self.copies.combine(by_copy) if self.copies else (by_copy, np.ones(len(by_copy)))

    def expect(
        self, tables: Arrays, logs: Arrays, executor: Executor | None = None
    ) -> tuple[np.ndarray, np.ndarray, dict[str, np.ndarray]]:
        """`score`, and the expected counts of the cells of each table or log factor that has parameters."""
        by_row, shares = (
            self.score(tables, logs, executor)
            if self.copies
            else (np.empty(len(self.owner)), np.ones(len(self.owner)))
        )
        wanted = [family.name for family in self.families if family.parameters]
        counts = {name: np.zeros((logs[name] if name in logs else tables[name]).shape) for name in wanted}
        for rows, own, posteriors in self.sweep(tables, logs, self.weights[self.owner] * shares, executor):
            if not self.copies:
                by_row[rows] = own
            for family, posterior in zip(self.families, posteriors, strict=False):
                if posterior is None:
                    continue
                total, lookup = counts[family.name], self.lookups.get(family.name)
                if lookup is None:
                    total[..., rows] = posterior
                elif lookup.codes is None:
                    total += posterior
                else:
                    sums = np.bincount(lookup.at(rows).ravel(), posterior.ravel(), total.size + 1)
                    total += sums[:-1].reshape(total.shape)
        return by_row, shares, counts
