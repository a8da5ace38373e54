"""`over_time`: a risk or a mean in each slice, under a policy or compared between two."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, Unpack

import numpy as np

from causalzoo.inference.engines import Job
from causalzoo.inference.estimators.incidence import cumulative_incidence, filled_means
from causalzoo.inference.fit_record import is_fitted
from causalzoo.inference.regression.standardisation import sums_hazards
from causalzoo.inference.worlds import UNTOUCHED, Place, World
from causalzoo.progress import watched
from causalzoo.queries.asking import Options, ask
from causalzoo.queries.effects.curves import Curve, Points, checked_options
from causalzoo.queries.effects.outcomes import Measure, measures, with_gaps
from causalzoo.queries.effects.results import A_POLICY, Effect, Ratio, check_scale, compared, given_text
from causalzoo.queries.evidence import Given
from causalzoo.queries.fitting.data import prepare, sliced_variables
from causalzoo.queries.fitting.timelines import endings, slice_times, usual_event
from causalzoo.queries.interventions import Do, world_of
from causalzoo.queries.rungs import Source
from causalzoo.queries.text import effects as words
from causalzoo.queries.text.curves import observed_note
from causalzoo.scm.errors import DataError, QueryError, UnknownNameError, choices
from causalzoo.scm.model import Model
from causalzoo.scm.reading import as_model


@watched
def over_time(
    model: Source,
    stem: str,
    do: Do = None,
    versus: Do = None,
    *,
    scale: str | None = None,
    event: Any = None,
    given: Given = None,
    level: float = 0.95,
    data: Any = None,
    weights: Any = None,
    id: str | None = None,
    time: str | None = None,
    absorbing: Mapping[str, Any] | None = None,
    **options: Unpack[Options],
) -> Curve:
    """The mean of `stem`_0, `stem`_1 and so on under `do`, or its contrast with that under `versus`.

    Without `do` it is the natural course, as `versus={}` is. The mean of an absorbing event is its risk. With
    `data`, which is read as in `fit`, the table also has the `observed` curve and the model's `natural` one.
    """
    import pandas as pd

    model, settings = as_model(model), checked_options(level, given, options)
    stems = sliced_variables(model)
    if not isinstance(stem, str) or stem not in stems:
        hint = choices(stem, stems) if stems else "It has none: they come from long data, with id= and time=."
        raise UnknownNameError(f"{model.name} has no variable with slices named {stem!r}. {hint}")
    scale = check_scale(scale, A_POLICY * (versus is None))
    slices, ends = dict(sorted(stems[stem].items())), endings(model, absorbing)
    last = slices[max(slices)]
    numbers = measures(model, list(slices.values()), usual_event(last, ends, event))
    axis, times = pd.Index(list(slices), name="slice"), slice_times(model, list(slices))
    outcome = numbers[-1].title.replace(last.name, stem, 1)
    curve = _Curves(model, numbers, outcome, axis, times, scale, level, given, settings).under
    found = curve([do, *[versus] * (versus is not None)])
    if data is None:
        return found
    if given is not None:
        raise QueryError("The observed curve is that of all the data. Leave out given=, or data=.")
    cases = prepare(
        model.source if is_fitted(model) else model, data, weights, id=id, time=time, absorbing=absorbing
    ).cases
    if not any(own.outcome.name in cases.columns for own in numbers):
        raise DataError(f"The data have no column {stem}, so they show no curve of it.")
    by_slice = {
        t: {own[t].name: ends[own[t].name] for own in stems.values() if t in own and own[t].name in ends}
        for t in slices
    }
    values = [own.of(cases.columns.get(own.outcome.name), len(cases)) for own in numbers]
    is_risk = last.name in ends
    observed = (cumulative_incidence if is_risk else filled_means)(cases, values, list(by_slice.values()))
    if ends and not is_risk:
        natural = [
            _among_survivors(model, own, by_slice.get(t - 1, {}), settings)
            for t, own in zip(slices, numbers, strict=True)
        ]
    else:
        natural = (curve([None]) if do or versus is not None else found).points.estimate.tolist()
    note = observed_note(is_risk, bool(ends) and not is_risk, np.nanmax(np.abs(natural - observed)))
    return replace(
        found, beside={**times, "natural": np.array(natural), "observed": observed}, remarks=[note]
    )


class _Curves(NamedTuple):
    """What the curves of one call share."""

    model: Model
    numbers: Sequence[Measure]
    outcome: str
    axis: Any
    times: dict[str, np.ndarray]
    scale: str
    level: float
    given: Given
    settings: Any

    def under(self, policies: Sequence[Do]) -> Curve:
        model, numbers, outcome, axis, times, scale, level, given, settings = self
        worlds = [world_of(model, policy) for policy in policies]
        answer = compared(model, numbers[-1], policies, None, given, settings)  # which speaks for the curve
        answers = _slices(answer, numbers, worlds, scale, given, settings)
        names = [words.policy_text(model, *own) for own in zip(policies, worlds, strict=True)]
        title = words.scaled_title(words.compared_text(outcome, names), scale if worlds[1:] else "difference")
        points = Points.of(answers, level, None if worlds[1:] else numbers[-1].limits)
        title = words.with_given(title, given_text(model, given))
        found = Curve(title, outcome, axis, points, None, level, [answer], times)
        if not policies[1:]:
            return found
        arms = dict(zip(names if names[0] != names[1] else ["do", "versus"], policies, strict=True))
        return replace(found, scale=scale, find_arms=partial(self.under_each, arms))

    def under_each(self, policies: Mapping[str, Do]) -> dict[str, Curve]:
        return {name: self.under([policy]) for name, policy in policies.items()}


def _slices(
    last: Effect, numbers: Sequence[Measure], worlds: Sequence[World], scale: str, given: Given, options: Any
) -> list[Effect]:
    """Answers whose targets are the slices in turn, asked as the `last` slice was."""
    model, question, _, settings = last.asked
    # One run of the particles passes every slice. An exact sum is for one, and so is a proof that hidden
    # variables leave an answer identified.
    apart = (is_fitted(model) and bool(model.report.hidden)) or (
        last.method == "exact"
        and not sums_hazards(Job(model, question, last.asked.columns, settings, single=False))
    )
    options = options if apart else {**options, "method": last.method}

    def asked(whole: Model, targets: Sequence[Place], signs: Any = None) -> Effect:
        return Effect(*ask(whole, targets, [(UNTOUCHED, given)], options, signs), last.title, numbers[-1])

    def compared_in(group: Sequence[Measure]) -> Effect:
        def arm(place: int) -> Effect:
            return asked(model, [(worlds[place], own.name) for own in group])

        if not worlds[1:]:
            return arm(0)
        if apart:
            gap = asked(model, [(world, group[0].name) for world in worlds], question.signs)
        else:
            whole, copies, gaps = with_gaps(group)
            both = World({**worlds[0].settings, **dict.fromkeys(copies, worlds[1])})
            gap = asked(whole, [(both, name) for name in gaps])
        return gap if scale == "difference" else Ratio(gap, scale, arm)

    return [compared_in([own]) for own in numbers] if apart else [compared_in(numbers)]


def _among_survivors(model: Model, number: Measure, ends: Mapping[str, Sequence[int]], options: Any) -> float:
    alive = {
        name: [state for code, state in enumerate(model.mechanisms[name].states or ()) if code not in codes]
        for name, codes in ends.items()
    }
    return compared(model, number, [None], None, alive, options).value
