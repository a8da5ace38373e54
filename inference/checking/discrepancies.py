"""The margins and pairwise associations of a table, each over the rows in which its cells are filled."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from causalzoo.inference.learning.cases import Cases
from causalzoo.scm.errors import TooLargeError
from causalzoo.scm.model import Model
from causalzoo.scm.values import is_blank

MOST_FEATURES = 800
_AT_ONCE = 2**22  # cells


class Feature(NamedTuple):
    """Whether a variable has a `state` or passes a `cut`; with neither, the number itself, standardised."""

    name: str
    state: int | None = None
    cut: float | None = None
    centre: float = 0.0
    scale: float = 1.0

    @property
    def is_number(self) -> bool:
        return self.state is None and self.cut is None

    def of(self, column: np.ndarray) -> np.ndarray:
        if self.state is not None:
            return column == self.state
        return np.nan_to_num((column - self.centre) / self.scale) if self.cut is None else column > self.cut


class Summaries:
    """A vector of each feature's mean, each number's spread, and the correlations of different variables."""

    def __init__(self, model: Model, cases: Cases) -> None:
        self.features = [one for name, own in cases.columns.items() for one in _features(model, name, own)]
        if len(self.features) > MOST_FEATURES:
            raise TooLargeError(
                f"These columns have {len(self.features):,} states and margins, and the pairs of at most "
                f"{MOST_FEATURES:,} are checked at once. Name some of them in variables=."
            )
        self.names = list(cases.columns)
        self.owner = np.array([self.names.index(feature.name) for feature in self.features])
        self.numbers = np.flatnonzero([feature.is_number for feature in self.features])
        self.pairs = np.nonzero(self.owner[:, None] < self.owner)

    def of(self, columns: Mapping[str, np.ndarray], weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The summaries, NaN where undefined, and about how far one more or one fewer case moves each."""
        counts, sums, squares, products = self._totals(columns, weights)
        with np.errstate(divide="ignore", invalid="ignore"):
            means = sums / counts
            variances = squares / counts - means**2
            spreads = np.sqrt(np.where(variances > 1e-12, variances, np.nan))
            both = spreads * spreads.T
            correlations = ((products / counts - means * means.T) / both)[self.pairs]
            alone, spread = 1 / np.diag(counts), np.nan_to_num(np.diag(spreads))[self.numbers]
            steps = alone, alone[self.numbers], (1 / (counts * both))[self.pairs]
        return np.concatenate([np.diag(means), spread, correlations]), np.concatenate(steps)

    def _totals(self, columns: Mapping[str, np.ndarray], weights: np.ndarray) -> tuple[np.ndarray, ...]:
        """At [i, j], sums of feature i over the rows that show both."""
        size, totals = _AT_ONCE // len(self.features), [0.0] * 4
        for start in range(0, len(weights), size):
            block = {name: columns[name][start : start + size] for name in self.names}
            root = np.sqrt(weights[start : start + size])
            values = np.array([feature.of(block[feature.name]) for feature in self.features], float)
            shown, rooted = np.array([~is_blank(own) for own in block.values()]) * root, values * root
            sums = rooted @ shown.T
            squares = sums.copy()  # an indicator is its own square
            squares[self.numbers] = (rooted * values)[self.numbers] @ shown.T
            parts = (shown @ shown.T)[self.owner], sums, squares
            found = [*(part[:, self.owner] for part in parts), rooted @ rooted.T]
            totals = [total + part for total, part in zip(totals, found, strict=True)]
        return tuple(map(np.asarray, totals))

    def in_units(self, values: np.ndarray) -> np.ndarray:
        """Summaries, along the last axis, with the numbers on their own scales again."""
        scales = [one.scale for one in self.features] + [self.features[i].scale for i in self.numbers]
        result = values.astype(float)
        result[..., : len(scales)] *= scales
        result[..., : len(self.features)] += [one.centre for one in self.features]
        return result


def _features(model: Model, name: str, column: np.ndarray) -> list[Feature]:
    states = model.mechanisms[name].states
    if states is not None:
        first = int(len(states) == 2)  # of two states, one says all
        return [Feature(name, i) for i in range(first, len(states))]
    # The tails and the middle show a wrong shape, and in pairs a bend, that means and slopes would miss.
    cuts = np.unique(np.nanquantile(column, [0.1, 0.5, 0.9]))
    number = Feature(name, centre=float(np.nanmean(column)), scale=float(np.nanstd(column)) or 1.0)
    return [number, *(Feature(name, cut=cut) for cut in cuts)]
