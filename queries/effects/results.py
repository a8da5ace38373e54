"""An answer that is one number: a mean, a difference of two, or their ratio."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from causalzoo.inference.estimates import Estimate
from causalzoo.inference.estimators import scales
from causalzoo.inference.settings import Settings
from causalzoo.inference.solving import solve_rows
from causalzoo.inference.worlds import UNTOUCHED, Question
from causalzoo.progress import watched
from causalzoo.queries.answers import Answer
from causalzoo.queries.asking import ask
from causalzoo.queries.effects.outcomes import Measure
from causalzoo.queries.estimated import Asked
from causalzoo.queries.evidence import Evidence, Given, is_cohort
from causalzoo.queries.interventions import Do, world_of
from causalzoo.queries.text.effects import (
    compared_text,
    effect_rows,
    odds_need_an_event,
    policy_text,
    scaled_title,
    undefined_ratio,
    with_given,
)
from causalzoo.queries.text.phrases import evidence_text
from causalzoo.scm.errors import QueryError, choices
from causalzoo.scm.model import Model
from causalzoo.scm.values import yes_and_no

A_POLICY = "a policy to compare with. Pass versus=, or {} for the natural course"


class Effect(Answer):
    """An answer whose headline is `value`. `stderr`, `interval()` and `bounds()` are those of that number."""

    def __init__(
        self, asked: Asked, estimate: Estimate, title: str | None = None, measure: Measure | None = None
    ) -> None:
        super().__init__(asked, estimate, title)
        self.measure = measure

    @property
    def value(self) -> Any:
        """A number or, for a cohort, a Series. None if the outcome's states are words and none is named."""
        return self.by_target(self.values)

    @property
    def values(self) -> Any:
        """`value` as an array of (rows, targets)."""
        variable, means, probs = self.variables[0], self.moments(self.estimate)[0], self.estimate.probs
        if means is None and probs is not None and (usual := yes_and_no(variable)):
            return probs[:, [variable.codes[usual[0]]]]
        return means

    @cached_property
    def sd(self) -> Any:
        """The spread of the individual effects behind a difference of means. It rests on the coupling."""
        if self.asked.question.signs is None or self.scale != "difference" or self.mean is None:
            return None
        return self.by_row(self.distribution.sd(), self.variables[0].name)

    @cached_property
    @watched
    def arms(self) -> tuple["Effect", ...]:
        """The two means that are compared, each as an answer of its own."""
        return tuple(self._arm(place) for place in range(len(self.asked.question.terms)))

    def moments(self, estimate: Estimate) -> tuple[np.ndarray | None, None]:
        """An effect is a mean alone: the spread of the 0s and 1s behind a chance would only mislead."""
        return super().moments(estimate)[0], None

    def rows(self) -> list[list[str]]:
        """The table that is printed."""
        is_number = self.measure is not None and self.variables[0].states is None
        return effect_rows(self) if is_number else super().rows()

    def on(self, scale: str | None) -> "Effect":
        """This difference of two means on a `scale`."""
        if check_scale(scale) == "difference":
            return self
        ratio = Ratio(self, str(scale), self._arm)
        if self.asked.evidence.index is None and not np.isfinite(ratio.value):
            means = scales.both(self.value, ratio.smaller.value, ratio.is_first)
            raise QueryError(undefined_ratio(ratio.scale, *map(float, means)))
        return ratio

    def _arm(self, place: int) -> "Effect":
        return put(self.asked._replace(question=self.asked.question.terms[place]), self.measure)


class Ratio(Effect):
    """The ratio of two means, or of their odds. `difference` is the same comparison as a difference.

    The ratio is worked out from that and the `smaller` of the two means, which `is_first` or second. `arm`
    asks for either.
    """

    def __init__(self, difference: Effect, scale: str, arm: Callable[[int], Effect]) -> None:
        if scale == "odds_ratio" and difference.measure and difference.measure.event is None:
            raise QueryError(odds_need_an_event(difference.measure.outcome.name))
        self.difference, self.scale, self.is_first = difference, scale, bool(np.nansum(difference.values) < 0)
        self.smaller = arm(0 if self.is_first else 1)
        both = difference, self.smaller
        errors = (0 if own.estimate.means_error is None else own.estimate.means_error for own in both)
        value, error = scales.ratio_and_error(
            scale, difference.values, self.smaller.values, self.is_first, *errors
        )
        sampled = next((own for own in both if own.method != "exact"), difference)
        estimate = replace(sampled.estimate, domains=None, probs=None, probs_error=None, spreads=None)
        estimate.means, estimate.means_error = value, error if error.any() else None
        estimate.couplings = difference.coupling
        super().__init__(
            difference.asked, estimate, scaled_title(difference.title, scale), difference.measure
        )

    @cached_property
    @watched
    def support(self) -> Any:
        return replace(self.difference.support, answer=self)

    def plot(self, ax: Any = None, density: bool | None = None) -> Any:
        """Draw the ratio and its interval beside 1, and return the axes."""
        if density or self.asked.evidence.index is not None:
            return super().plot(ax, density)
        from causalzoo.gallery.figures.studies import draw_ratio

        return draw_ratio(self, ax)


def put(asked: Asked, measure: Measure | None, title: str | None = None) -> Effect:
    """Ask a variant of a question whose evidence is known to be possible."""
    model, question, _, settings = asked
    return Effect(asked, solve_rows(model, question, asked.columns, asked.rows, settings), title, measure)


def compared(
    model: Model, number: Measure, policies: Sequence[Do], scale: str | None, given: Given, options: Any
) -> Effect:
    """The number's mean under one policy, or its comparison under two, where `given` really held."""
    check_scale(scale)
    worlds = [world_of(model, policy) for policy in policies]
    names = [policy_text(model, *own) for own in zip(policies, worlds, strict=True)]
    title = with_given(compared_text(number.title, names), given_text(model, given))
    targets, signs = [(world, number.name) for world in worlds], (1.0, -1.0) if worlds[1:] else None
    return Effect(*ask(number.model, targets, [(UNTOUCHED, given)], options, signs), title, number).on(scale)


def given_text(model: Model, given: Given) -> str:
    """This checks it against the user's own model, whose variables are the ones to suggest."""
    if is_cohort(given):
        return "each row"
    (evidence := Evidence()).add(model, UNTOUCHED, given)
    return evidence_text(Asked(model, Question(()), evidence, Settings()))


def check_scale(scale: str | None, lacking: str | None = None) -> str:
    """`lacking` says what a ratio would need, if the call compares nothing."""
    if scale is not None and scale not in scales.SCALES:
        raise QueryError(f"There is no scale {scale!r}. {choices(scale, scales.SCALES)}")
    if lacking and scale not in (None, "difference"):
        raise QueryError(f"A ratio needs {lacking}.")
    return scale or "difference"
