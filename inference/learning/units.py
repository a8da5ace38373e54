"""The one source of sampling uncertainty: each independent unit of the data gets a random weight."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from causalzoo.inference.numerics.seeds import generator

# More units than this are dealt at random into so many, which are independent too. It bounds the cost of
# a draw, and moves a standard error by about one part in a hundred.
_MOST_UNITS = 4096


@dataclass(frozen=True)
class Units:
    """How the cases fall into independent units.

    `weights` holds one for each case. They are counts of like cases or, with `survey`, sampling weights that
    have been scaled to a mean of 1. `clusters` numbers each case's cluster from 0. Without it a case is its
    own unit, and a count of c stands for c units.
    """

    weights: np.ndarray
    clusters: np.ndarray | None = None
    survey: bool = False
    seed: int = 0

    @cached_property
    def of_case(self) -> np.ndarray:
        """The number of each case's unit."""
        own = np.arange(len(self.weights)) if self.clusters is None else self.clusters
        count = int(own.max(initial=0)) + 1
        if count <= _MOST_UNITS:
            return own
        return (generator(self.seed, "units").permutation(count) % _MOST_UNITS)[own]

    @property
    def count(self) -> int:
        return int(self.of_case.max(initial=0)) + 1

    @property
    def counts(self) -> np.ndarray:
        """How many real cases each stands for."""
        return np.ones(len(self.weights)) if self.survey else self.weights

    @cached_property
    def loadings(self) -> np.ndarray:
        """What each case's score is multiplied by before it is added to its unit's.

        The scores of c independent cases vary as one score does times √c.
        """
        return self.weights if self.survey or self.clusters is not None else np.sqrt(self.weights)

    @cached_property
    def freedom(self) -> float:
        """The degrees of freedom of a variance over the units: Kish's effective count of them, less 1."""
        sizes = self.loadings if self.clusters is None else np.bincount(self.clusters, self.weights)
        return max(float(self.weights.sum() ** 2 / max((sizes**2).sum(), 1e-300)) - 1, 1.0)

    def fold(self, cases: np.ndarray | None = None) -> Any:
        """The (units, rows) matrix that adds up rows of scores. `cases` gives each row's case."""
        from scipy import sparse

        cases = np.arange(len(self.weights)) if cases is None else cases
        entries = self.loadings[cases], self.of_case[cases], np.arange(len(cases) + 1)
        return sparse.csc_array(entries, (self.count, len(cases)))

    def shifts(self, draws: int, student: bool = True) -> np.ndarray:
        """(draws, units) of weights less 1, as in a Bayesian bootstrap. They are the same at every call.

        An estimate moves by `shifts @ fold() @ scores` times the inverse of its curvature. How much units
        vary is itself estimated, so each draw has its own scale, which gives the tails of `student`'s t.
        """
        random = generator(self.seed, "shifts")
        if (self.loadings == self.weights).all():
            shifts = random.standard_exponential((draws, self.count))
            shifts -= 1
        else:
            # A count's weight is the sum of its cases', and so is nearer to normal.
            cases = np.full(self.count, np.inf)
            np.minimum.at(cases, self.of_case, np.maximum(self.weights, 1))
            shifts = (random.standard_gamma(cases, (draws, self.count)) - cases) / np.sqrt(cases)
        if student:
            shifts *= np.sqrt(self.freedom / random.chisquare(self.freedom, (draws, 1)))
        return shifts
