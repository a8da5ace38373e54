"""When a column is blank, as far as other columns tell: a small table of rates, chosen by the data."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

import numpy as np

from causalzoo.scm.model import Model

_BANDS = 8  # into which a number is cut
_MOST_READS = 4
_MOST_CANDIDATES = 24
_MOST_CELLS = 2**16


class Banding(NamedTuple):
    """How a column becomes `size` codes. Code 0 is a blank."""

    size: int
    cuts: np.ndarray | None = None

    def codes(self, column: np.ndarray) -> np.ndarray:
        if self.cuts is None:
            return column.astype(np.intp) + 1
        return np.where(np.isnan(column), 0, np.searchsorted(self.cuts, column) + 1)


class BlankRule(NamedTuple):
    """`rates` holds the share of blanks for each combination of the codes of `reads`."""

    reads: dict[str, Banding]
    rates: np.ndarray

    def chance(self, columns: Mapping[str, np.ndarray]) -> np.ndarray:
        place: np.ndarray = np.zeros((), np.intp)
        for name, banding in self.reads.items():
            place = place * banding.size + banding.codes(columns[name])
        return self.rates[place]


def blank_rule(
    model: Model,
    name: str,
    blank: np.ndarray,
    weights: np.ndarray,
    columns: Mapping[str, np.ndarray],
    candidates: Collection[str],
) -> BlankRule:
    """Add, one at a time, the candidate that best predicts `name`'s blanks, while it clearly beats chance."""
    parents, position = model.mechanisms[name].parents, model.position
    nearest = sorted(candidates, key=lambda own: (own not in parents, abs(position[own] - position[name])))
    bandings = {own: _banding(model, own, columns[own]) for own in nearest[:_MOST_CANDIDATES]}
    codes = {own: banding.codes(columns[own]) for own, banding in bandings.items()}
    reads: dict[str, Banding] = {}
    place, size, lost = np.zeros(len(blank), np.intp), 1, weights * blank
    score, cells = _log_likelihood(place, weights, lost)
    while len(reads) < _MOST_READS:
        tried = {
            own: _log_likelihood(place * banding.size + codes[own], weights, lost)
            for own, banding in bandings.items()
            if own not in reads and size * banding.size <= _MOST_CELLS
        }
        gains = {own: _beyond_chance(new - score, count - cells) for own, (new, count) in tried.items()}
        best = max(gains, key=gains.__getitem__, default=None)
        if best is None or gains[best] <= 0:
            break
        reads[best], (score, cells) = bandings[best], tried[best]
        place, size = place * reads[best].size + codes[best], size * reads[best].size
    totals, rates = np.bincount(place, weights, size), np.full(size, lost.sum() / weights.sum())
    return BlankRule(reads, np.divide(np.bincount(place, lost, size), totals, out=rates, where=totals > 0))


def _banding(model: Model, name: str, column: np.ndarray) -> Banding:
    states = model.mechanisms[name].states
    if states is not None:
        return Banding(len(states) + 1)
    cuts = np.unique(np.nanquantile(column, np.arange(1, _BANDS) / _BANDS))
    return Banding(len(cuts) + 2, cuts)


def _log_likelihood(place: np.ndarray, weights: np.ndarray, lost: np.ndarray) -> tuple[float, int]:
    """The log-likelihood of the blanks with a rate for each cell, and how many cells hold a case."""
    from scipy.special import xlogy

    totals, blanks = np.bincount(place, weights), np.bincount(place, lost)
    kept = np.maximum(totals - blanks, 0)
    score = xlogy(blanks, blanks) + xlogy(kept, kept) - xlogy(totals, totals)
    return float(score.sum()), int(np.count_nonzero(totals))


def _beyond_chance(gain: float, cells: int) -> float:
    """Twice the gain of a useless split is chi-squared, and passes this limit about once in 300 tries."""
    return 2 * gain - (cells + 4 * np.sqrt(cells) + 4)
