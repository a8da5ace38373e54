"""`sensitivity`: how strong a confounder that nobody measured must be to remove an effect."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from causalzoo.inference.estimators import confounding
from causalzoo.inference.fit_record import as_fitted, is_fitted
from causalzoo.inference.identification.adjustment_criterion import measured_confounders
from causalzoo.inference.worlds import World
from causalzoo.progress import watched
from causalzoo.queries.effects.outcomes import Measure, measures
from causalzoo.queries.effects.results import Effect, Ratio, put
from causalzoo.queries.simulation import drawn
from causalzoo.queries.text.display import Page, Printed
from causalzoo.queries.text.phrases import listed
from causalzoo.queries.text.sensitivity import benchmark_page, sensitivity_notes, sensitivity_rows
from causalzoo.scm.errors import QueryError
from causalzoo.scm.options import check_level

_CASES, _MOST_CELLS = 200_000, 2**23  # that are simulated


@dataclass(frozen=True, eq=False, repr=False)
class Sensitivity(Printed):
    """`e_value` and `robustness` are for the estimate, and the two `limit_` figures for the end of its
    interval that is nearest to no effect. `robustness` is a share of variance, or NaN for the `obstacle`.
    """

    title: str
    level: float
    difference: float
    risk_ratio: float
    limit_ratio: float | None
    limit_difference: float | None
    is_approximate: bool
    obstacle: str
    reach: float  # the bias for each unit of `bias_factor`
    partial: dict[str, tuple[float, float]]
    width = 100

    @property
    def e_value(self) -> float:
        return confounding.e_value(self.risk_ratio)

    @property
    def limit_e_value(self) -> float | None:
        return None if self.limit_ratio is None else confounding.e_value(self.limit_ratio)

    @property
    def robustness(self) -> float:
        return confounding.robustness_value(self.difference, self.reach)

    @property
    def limit_robustness(self) -> float | None:
        limit = self.limit_difference
        return None if limit is None else confounding.robustness_value(limit, self.reach)

    def adjusted(self, r2_treatment: Any, r2_outcome: Any) -> Any:
        """The difference, less the bias from a confounder that explains these shares of what is left."""
        bias = self.reach * confounding.bias_factor(np.asarray(r2_treatment), np.asarray(r2_outcome))
        return self.difference - math.copysign(1, self.difference) * bias

    @property
    def benchmarks(self) -> Any:
        """By covariate, the strongest first: the shares that a confounder as strong explains, at most."""
        import pandas as pd

        shares = np.reshape([confounding.as_strong_as(*own) for own in self.partial.values()], (-1, 2))
        table = pd.DataFrame(shares, pd.Index(self.partial, name="covariate"), ["r2_treatment", "r2_outcome"])
        table["adjusted"] = self.adjusted(*shares.T)
        return table.sort_values("adjusted", ascending=self.difference >= 0, kind="stable")

    @property
    def notes(self) -> list[str]:
        return sensitivity_notes(self)

    def plot(self, ax: Any = None) -> Any:
        """Draw what each strength of confounder would leave of the effect, and return the axes."""
        from causalzoo.gallery.figures.studies import draw_sensitivity

        return draw_sensitivity(self, ax)

    def pages(self) -> list[Page]:
        first = f"Sensitivity to a hidden confounder. {self.title}", sensitivity_rows(self), self.notes
        return [first, benchmark_page(self)] if self.partial else [first]


@watched
def sensitivity(effect: Effect, level: float = 0.95) -> Sensitivity:
    """The E-value and the robustness value of a `contrast` or a named effect, on any scale."""
    check_level(level)
    gap, number = _as_difference(effect)
    model, fitted = gap.asked.model, is_fitted(gap.asked.model)
    if fitted and gap.support.unidentified:
        raise QueryError(
            f"This effect is not identified, since {listed(gap.support.unidentified)} is never observed. So "
            "a hidden confounder is in the diagram already, and the effect's interval is what that leaves."
        )
    change, covariates, obstacle = _comparison(gap, number)
    names = [number.name, *change, *covariates]
    cases = drawn(model, names, max(min(_CASES, _MOST_CELLS // len(names)), 10_000), 0)
    outcome, ends = cases[number.name], np.array(gap.interval(level)) if fitted else None
    is_approximate = number.event is None and effect.scale == "difference"
    if is_approximate:
        spread = outcome.std() or math.inf
        ratio = float(confounding.as_risk_ratio(gap.value / spread))
        limits = None if ends is None else confounding.as_risk_ratio(ends / spread)
    else:
        ratios = effect if effect.scale == "ratio" else gap.on("ratio")
        ratio, limits = ratios.value, np.array(ratios.interval(level)) if fitted else None
    left = confounding.Leftover(math.nan, {})
    for name, values in change.items():
        found = confounding.leftover(cases[name], values, outcome, {own: cases[own] for own in covariates})
        left, obstacle = found or left, "" if found else f"{name} does not vary by itself"
    limit_ratio = None if limits is None else float(np.clip(1, *limits))
    limit = None if ends is None else float(np.clip(0, *ends))
    return Sensitivity(
        effect.title, level, gap.value, ratio, limit_ratio, limit, is_approximate, obstacle, *left
    )


def _as_difference(effect: Any) -> tuple[Effect, Measure]:
    if not isinstance(effect, Effect) or effect.asked.question.signs is None:
        raise QueryError(
            "sensitivity takes a comparison of two means: what contrast, average_effect or effect_on_treated "
            "returns."
        )
    if effect.asked.evidence.index is not None:
        raise QueryError("sensitivity takes one effect, and not a cohort's. Ask without the table in given=.")
    gap = effect.difference if isinstance(effect, Ratio) else effect
    if gap.measure is not None and gap.variables[0].states is None:
        return gap, gap.measure
    model, question, *_ = gap.asked
    (number,) = measures(model, gap.variables, None)
    targets = tuple((world, number.name) for world, _ in question.targets)
    asked = gap.asked._replace(model=number.model, question=question._replace(targets=targets))
    return put(asked, number), number


def _comparison(gap: Effect, number: Measure) -> tuple[dict[str, tuple[float, float]], list[str], str]:
    """The treatment with its two values and the covariates that it is adjusted for, or why there are none."""
    model, worlds = gap.asked.model, [world for world, _ in gap.asked.question.targets]
    first, second = (world.settings for world in worlds)
    name, *others = {**first, **second} or [""]
    values: Any = first.get(name), second.get(name)
    if others or any(value is None or isinstance(value, World) or hasattr(value, "law") for value in values):
        return {}, [], "it is for two fixed values of one treatment"
    hidden = as_fitted(model, "sensitivity").report.hidden if is_fitted(model) else ()
    internal = model.mechanisms.keys() - set(model.variables)
    covariates = measured_confounders(model, name, number.outcome.name, {*hidden, *internal})
    if covariates is None:
        return {}, [], "the effect is not identified by adjusting for covariates"
    return {name: values}, covariates, ""
