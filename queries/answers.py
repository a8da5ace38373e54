"""The answer to a question: its estimate, with its interval, bounds, wording and figure."""

from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np

from causalzoo.inference.distributions import Mixture
from causalzoo.inference.estimates import Estimate
from causalzoo.inference.fit_record import as_fitted, is_fitted
from causalzoo.inference.numerics.seeds import generator
from causalzoo.inference.predictive import mixture_of
from causalzoo.inference.settings import Settings
from causalzoo.progress import watched
from causalzoo.queries.asking import refusal
from causalzoo.queries.estimated import Asked, Estimated
from causalzoo.queries.text.answers import answer_rows, notes
from causalzoo.queries.text.display import Page, Printed
from causalzoo.queries.text.phrases import question_text
from causalzoo.scm.errors import NotExactError, QueryError, SamplingError
from causalzoo.scm.options import check_whole
from causalzoo.scm.values import state_numbers

_MOST_DRAWN = 2**27


class Answer(Estimated, Printed):
    """For a cohort each result has a row for each of its rows, and NaN where a row is `impossible`."""

    def __init__(self, asked: Asked, estimate: Estimate, title: str | None = None) -> None:
        self.asked, self.estimate = asked, estimate
        if title:
            self.title = title

    @cached_property
    def title(self) -> str:
        return question_text(self.asked)

    @cached_property
    @watched
    def distribution(self) -> Mixture:
        """Of a number or, in a contrast, of its difference between the worlds for one and the same case."""
        (variable, *others), (model, question, evidence, settings) = self.variables, self.asked
        if others or (variable.states and not state_numbers(variable)) or self.scale != "difference":
            raise QueryError(
                f"A distribution is of one number, or of its difference between two worlds. “{self.title}” "
                "is neither. For states read .probs, or name the one that counts with event=."
            )
        rows = None if evidence.index is None else len(evidence.index)
        mixture, found = mixture_of(model, question, evidence.values, rows, settings, self.estimate)
        if rows is None and found.status[0]:
            raise refusal(self.asked, found)
        assert mixture is not None
        return mixture

    @watched
    def quantile(self, q: Any) -> Any:
        """The least value at which `cdf` reaches `q`. For several levels, a Series or a column each."""
        levels = _numbers("q", q)
        if not ((levels >= 0) & (levels <= 1)).all():
            raise QueryError(f"q must lie between 0 and 1, not {q!r}.")
        return self._by_point(self.distribution.quantile, levels)

    def cdf(self, x: Any) -> Any:
        """P(number ≤ x). For several values, a Series or a column each."""
        return self._by_point(
            lambda one: self.distribution.cdf(np.full(self.asked.rows, one)), _numbers("x", x)
        )

    def draw(self, n: int, seed: int | None = None) -> Any:
        """`n` values of the number: an array or, for a cohort, a DataFrame with a column a draw."""
        check_whole("n", n, 0, _MOST_DRAWN // max(self.asked.rows, 1))
        drawn = self.distribution.draw(n, generator(Settings(seed=seed).seed, "draw"))
        if self.asked.evidence.index is None:
            return drawn[0]
        import pandas as pd

        return pd.DataFrame(drawn, self.asked.evidence.index)

    def _by_point(self, function: Callable[[float], np.ndarray], points: np.ndarray) -> Any:
        name, index = self.variables[0].name, self.asked.evidence.index
        if not points.ndim:
            return self.by_row(function(float(points)), name)
        import pandas as pd

        table = np.array([function(point) for point in points]).reshape(len(points), self.asked.rows).T
        return pd.Series(table[0], points, name=name) if index is None else pd.DataFrame(table, index, points)

    @watched
    def interval(self, level: float = 0.95) -> Any:
        """The range that the uncertainty of a fitted model's parameters leaves."""
        return as_fitted(self.asked.model, "interval").interval_of(self, level)

    @cached_property
    @watched
    def support(self) -> Any:
        """How much of a fitted model's answer rests on parent combinations with little or no data."""
        return as_fitted(self.asked.model, "support").support_of(self)

    @watched
    def bounds(self) -> Any:
        """The range over all couplings that fit the model's tables."""
        from causalzoo.queries.bounds import bounds

        return bounds(self)

    @property
    def notes(self) -> list[str]:
        """What the numbers rest on, in sentences."""
        return notes(self)

    @watched
    def plot(self, ax: Any = None, density: bool | None = None) -> Any:
        """Draw the answer on `ax`, or on new axes, and return the axes.

        By default one continuous number is drawn as its `density`, and a contrast or a cohort as means.
        """
        from causalzoo.gallery.figures.answers import draw_answer

        mixture = self.distribution if density else None
        estimate, is_single = self.estimate, self.asked.evidence.index is None
        if density is None and is_single and estimate.probs is None and self.moments(estimate)[1] is not None:
            with suppress(QueryError, NotExactError, SamplingError):
                mixture = self.distribution
        return draw_answer(self, self.title, ax, mixture)

    def rows(self) -> list[list[str]]:
        """The table that is printed."""
        return answer_rows(self)

    def page(self) -> Page:
        model = self.asked.model
        return model.page_of(self) if is_fitted(model) else (self.title, self.rows(), self.notes)


def _numbers(name: str, value: Any) -> np.ndarray:
    with suppress(TypeError, ValueError):
        numbers = np.asarray(value, dtype=float)
        if numbers.ndim < 2 and not np.isnan(numbers).any():
            return numbers
    raise QueryError(f"{name} must be a number or a list of numbers, not {value!r}.")
