"""Six estimates in one table, with the weights and the balance behind one of them."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from causalzoo.inference.estimators.analysis import Analysis
from causalzoo.inference.estimators.balance import Balance
from causalzoo.inference.estimators.lines import Line
from causalzoo.queries.effects.results import Effect
from causalzoo.queries.fitting.fitted import FittedModel
from causalzoo.queries.fitting.results import Tabled
from causalzoo.queries.text import estimators as words
from causalzoo.scm.errors import QueryError


@dataclass(frozen=True, eq=False, repr=False)
class Estimators(Tabled):
    """`effect` is the g-formula as an answer of the `fitted` model, which also gives the weights.

    `counted` marks those of the cases, by their `labels`, that the `analysis` holds.
    """

    title: str
    lines: dict[str, Line]
    level: float
    explanation: list[str]
    effect: Effect
    fitted: FittedModel
    analysis: Analysis
    labels: Any
    counted: np.ndarray

    @property
    def baseline(self) -> list[str]:
        """The covariates that no treatment affects."""
        return self.analysis.records.baseline

    @property
    def time_varying(self) -> list[str]:
        return self.analysis.records.varying

    @property
    def weighting(self) -> Analysis | None:
        return None if self.lines["IPW"].obstacle else self.analysis

    @property
    def table(self) -> Any:
        """A DataFrame by estimator. `effective` is the smaller of a contrast's two sample sizes."""
        rows = [(*line[:4], min(line.effective, default=math.nan)) for line in self.lines.values()]
        return pd.DataFrame(rows, pd.Index(list(self.lines), name="estimator"), Line._fields[:5])

    @cached_property
    def weights(self) -> Any:
        """Each case's inverse-probability weight, or 0 if it followed no policy to the end.

        Those of each policy's followers add up to the number of cases that the estimate is for.
        """
        return self._by_case(self._weighting("weights").case_weights(), "weight", 0.0)

    @cached_property
    def propensity(self) -> Any:
        """Each case's chance of treatment: a Series or, for several treatments, a DataFrame."""
        scores = self._weighting("propensity scores").propensities()
        found = [self._by_case(values, name, math.nan) for name, values in scores.items()]
        return pd.concat(found, axis=1) if found[1:] else found[0]

    @cached_property
    def balance(self) -> Any:
        """By covariate: the groups' means, and their standardised difference before and after weighting."""
        records, found = self.analysis.records, self._weighting("balance table").balance()
        index = pd.Index([words.covariate_label(records, row) for row in found], name="covariate")
        return pd.DataFrame([row[3:] for row in found], index, Balance._fields[3:], float)

    @property
    def disagree(self) -> bool:
        """Whether the g-formula and the doubly robust estimate each lie outside the other's interval."""
        first, second = self.lines["g-formula"], self.lines["doubly robust"]
        return all(
            a.estimate < b.lower or a.estimate > b.upper for a, b in ((first, second), (second, first))
        )

    def plot(self, ax: Any = None, truth: float | None = None) -> Any:
        """Draw the estimates and intervals on `ax`, or on new axes, and return the axes."""
        from causalzoo.gallery.figures.estimators import draw_estimators

        return draw_estimators(self, ax, truth)

    def plot_overlap(self, ax: Any = None) -> Any:
        """Draw the propensity scores of the treated above those of the others."""
        from causalzoo.gallery.figures.estimators import draw_overlap

        return draw_overlap(self._weighting("propensity scores"), ax)

    def plot_balance(self, ax: Any = None) -> Any:
        """Draw each covariate's standardised difference before and after weighting."""
        from causalzoo.gallery.figures.estimators import draw_balance

        return draw_balance(self.balance, ax)

    def rows(self) -> list[list[str]]:
        return words.estimator_rows(self.lines, self.level)

    @property
    def notes(self) -> list[str]:
        return words.estimator_notes(self)

    def _by_case(self, values: np.ndarray, name: str, otherwise: float) -> Any:
        every = np.full(len(self.counted), otherwise)
        every[self.counted] = values
        return pd.Series(every, self.labels, name=name)

    def _weighting(self, wanted: str) -> Analysis:
        if self.weighting is None:
            raise QueryError(
                f"There is no IPW estimate, and so no {wanted}, since {self.lines['IPW'].obstacle}."
            )
        return self.weighting
