"""An outcome or an effect along an axis: time, a dose, or subgroups.

Each call takes the keywords of `Options`, `event` and `given` as the named effects do, and the intervals'
`level`.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, Unpack

import numpy as np

from causalzoo.inference.estimators import scales
from causalzoo.inference.fit_record import is_fitted
from causalzoo.inference.settings import Settings
from causalzoo.progress import watched
from causalzoo.queries.answers import Answer
from causalzoo.queries.asking import Options
from causalzoo.queries.effects.outcomes import measures
from causalzoo.queries.effects.results import Effect, check_scale, compared, given_text
from causalzoo.queries.effects.studies import study
from causalzoo.queries.evidence import Given, is_cohort
from causalzoo.queries.fitting.intervals import interval_arrays, uncertain
from causalzoo.queries.rungs import Source
from causalzoo.queries.simulation import drawn
from causalzoo.queries.text.curves import curve_notes, curve_rows
from causalzoo.queries.text.display import Page, Printed, label_text
from causalzoo.queries.text.effects import scaled_title, with_given
from causalzoo.scm.errors import QueryError
from causalzoo.scm.model import Model, Variable
from causalzoo.scm.options import check_level
from causalzoo.scm.reading import as_model
from causalzoo.scm.values import as_number, encode

MOST_POINTS = 200  # doses or subgroups
_DOSES = 15


class Points(NamedTuple):
    """Some estimates, their intervals (NaN without a fit) and their Monte Carlo errors."""

    estimate: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    stderr: np.ndarray

    @classmethod
    def of(
        cls, answers: Sequence[Effect], level: float, limits: tuple[float, float] | None = None
    ) -> "Points":
        """A point for each target of each answer. No interval passes the `limits`, such as a risk's."""
        parts = []
        for answer in answers:
            means, errors = answer.values, answer.estimate.means_error
            ends = interval_arrays(answer, level) if is_fitted(answer.asked.model) else [means * np.nan] * 2
            ends = np.clip(ends, *limits or (-np.inf, np.inf))
            parts.append(np.concatenate([means, *ends, np.zeros_like(means) if errors is None else errors]))
        return cls(*np.hstack(parts))


@dataclass(frozen=True, eq=False, repr=False)
class Curve(Printed):
    """`scale` is None for an outcome, and otherwise that of a comparison. `axis` is the table's index."""

    title: str
    outcome: str
    axis: Any
    points: Points
    scale: str | None
    level: float
    answers: Sequence[Answer]
    beside: dict[str, np.ndarray] = field(default_factory=dict)
    remarks: Sequence[str] = ()
    find_arms: Callable[[], dict[str, "Curve"]] = dict
    width = 100

    @property
    def table(self) -> Any:
        """A DataFrame with `estimate`, `lower` and `upper`. A model that was not fitted has no interval."""
        import pandas as pd

        return pd.DataFrame(dict(zip(Points._fields[:3], self.points, strict=False)) | self.beside, self.axis)

    @property
    def quiet(self) -> bool:
        return all(answer.quiet for answer in self.answers)

    @property
    def stderr(self) -> Any:
        """Each estimate's Monte Carlo error."""
        import pandas as pd

        return pd.Series(self.points.stderr, self.axis, name="stderr")

    @cached_property
    @watched
    def arms(self) -> dict[str, "Curve"]:
        """The two curves of a comparison over time, by their policies."""
        return self.find_arms()

    @property
    def notes(self) -> list[str]:
        """What the numbers rest on, in sentences."""
        labels = (f"{self.axis.name} {label_text(own)}" for own in self.axis[-len(self.answers) :])
        return [*self.remarks, *curve_notes(dict(zip(labels, self.answers, strict=True)), self.points)]

    def plot(self, ax: Any = None, arms: bool = False) -> Any:
        """Draw the curve and its band, or with `arms` the two that it compares, and return the axes."""
        from causalzoo.gallery.figures.studies import draw_curve

        if arms and not self.arms:
            raise QueryError("Only a comparison over time has two arms. Pass versus= to over_time.")
        return draw_curve(self, ax, self.arms if arms else {})

    def page(self) -> Page:
        return self.title, curve_rows(self.table, self.level), self.notes


def checked_options(level: float, given: Given, options: Any) -> dict[str, Any]:
    """With a seed, so that the points share their random numbers and the curve is smooth."""
    check_level(level)
    if is_cohort(given):
        raise QueryError(
            "A curve is for one population. Pass given= as a mapping, or move the fit with over()."
        )
    return {**options, "seed": Settings.of(options).seeded().seed}


@watched
def dose_response(
    model: Source,
    treatment: str,
    outcome: str,
    values: Sequence[Any] | None = None,
    *,
    versus: Any = None,
    scale: str | None = None,
    event: Any = None,
    given: Given = None,
    level: float = 0.95,
    **options: Unpack[Options],
) -> Curve:
    """The outcome's mean with the treatment set to each of `values`, or its contrast with the value `versus`.

    The values default to the treatment's states, or to even steps over the middle 95% of its distribution.
    """
    import pandas as pd

    model, settings = as_model(model), checked_options(level, given, options)
    dose = model.variable(treatment)
    if outcome == treatment:
        raise QueryError(f"{treatment} is both the treatment and the outcome. Name two variables.")
    scale = check_scale(scale, f"a value of {treatment} to compare with. Pass versus=" * (versus is None))
    values = _usual_values(model, dose) if values is None else _listed("values", values)
    values = [value if dose.states is None else dose.states[int(encode(dose, value))] for value in values]
    others = [{treatment: versus}] * (versus is not None)
    policies = ([{treatment: value}, *others] for value in values)
    (number,) = measures(model, [model.variable(outcome)], event)
    answers, text = [compared(model, number, own, scale, given, settings) for own in policies], number.title
    title = f"{text} with {treatment} set to each value" + f", against {versus}" * bool(others)
    axis = pd.Index(values, name=treatment, tupleize_cols=False)
    title = with_given(scaled_title(title, scale), given_text(model, given))
    points = Points.of(answers, level, None if others else number.limits)
    return Curve(title, text, axis, points, scale if others else None, level, answers)


@watched
def subgroup_effects(
    model: Source,
    treatment: str,
    outcome: str,
    by: str,
    *,
    cuts: Sequence[float] | None = None,
    treated: Any = None,
    untreated: Any = None,
    scale: str | None = None,
    event: Any = None,
    given: Given = None,
    level: float = 0.95,
    **options: Unpack[Options],
) -> Curve:
    """The average effect among the cases with each value of `by`, or of a number between its `cuts`.

    These default to its quartiles. A difference also gets each group's gap from the first, with its interval.
    """
    import pandas as pd

    model, settings, scale = as_model(model), checked_options(level, given, options), check_scale(scale)
    groups, given = _groups(model, model.variable(by), cuts), dict({} if given is None else given)
    if by in given or by == outcome:
        raise QueryError(f"{by} makes the subgroups, so it cannot be given, or be the outcome, as well.")
    cases = [
        study(model, treatment, outcome, treated, untreated, event, given | {by: own}, settings, scale)
        for own in groups
    ]
    answers = [case.difference("Average effect", case.treated, case.untreated) for case in cases]
    points, beside = Points.of(answers, level), {}
    if scale == "difference" and is_fitted(model) and answers[1:]:
        first, *later = (uncertain(answer, level) for answer in answers)
        ends = np.hstack([[[np.nan]] * 2, *(scales.difference_ends(own, first, level) for own in later)])
        gaps = np.r_[np.nan, points.estimate[1:] - points.estimate[0]]
        beside = {"gap": gaps, "gap lower": ends[0], "gap upper": ends[1]}
    (number,) = measures(model, [cases[0].outcome], event)
    title = scaled_title(cases[0].title(f"Average effect by {by}", number.text), scale)
    axis = pd.Index(groups, name=by, tupleize_cols=False, dtype=object)
    title = with_given(title, given_text(model, given))
    return Curve(title, number.title, axis, points, scale, level, answers, beside)


def _listed(option: str, values: Any) -> list[Any]:
    if isinstance(values, str) or not hasattr(values, "__len__") or not 0 < len(values) <= MOST_POINTS:
        raise QueryError(f"{option}= is a list of 1 to {MOST_POINTS} values, not {values!r:.60}.")
    return values.tolist() if hasattr(values, "tolist") else list(values)


def _sample(model: Model, variable: Variable) -> np.ndarray:
    return drawn(model, [variable.name], 20_000, 0)[variable.name]


def _usual_values(model: Model, dose: Variable) -> list[Any]:
    if dose.states is not None:
        return _listed("values", dose.states)
    sample = _sample(model, dose)
    low, high = np.quantile(sample, [0.025, 0.975], method="nearest")
    places = 0 if (sample == sample.round()).all() else 2 - int(np.floor(np.log10(high - low or 1)))
    return np.unique(np.linspace(low, high, _DOSES).round(places)).tolist()


def _groups(model: Model, by: Variable, cuts: Any) -> list[Any]:
    import pandas as pd

    if by.states is not None:
        if cuts is not None:
            raise QueryError(f"{by.name} has states, which are its subgroups. Leave out cuts=.")
        return _listed("by", by.states)
    if cuts is None:
        sample = _sample(model, by)
        cuts = [float(f"{cut:.3g}") for cut in np.quantile(sample, [0.25, 0.5, 0.75], method="lower")]
        cuts = [cut for cut in cuts if sample.min() <= cut < sample.max()] or [np.median(sample)]
    edges = sorted({-np.inf, np.inf, *(as_number(by.name, cut) for cut in _listed("cuts", cuts))})
    return [pd.Interval(low, high) for low, high in zip(edges, edges[1:], strict=False)]
