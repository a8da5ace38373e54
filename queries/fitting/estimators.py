"""`compare_estimators`: six estimates of one policy's outcome, or of a contrast, from one data set."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from causalzoo.inference.estimators.analysis import Analysis
from causalzoo.inference.estimators.incidence import Ends, censored_by
from causalzoo.inference.estimators.lines import Line
from causalzoo.inference.estimators.records import records_of
from causalzoo.inference.fit_record import is_fitted
from causalzoo.inference.settings import Settings
from causalzoo.inference.worlds import World
from causalzoo.progress import watched
from causalzoo.queries.asking import target_names
from causalzoo.queries.effects.outcomes import measures
from causalzoo.queries.effects.results import A_POLICY, check_scale, compared
from causalzoo.queries.fitting.data import prepare, sliced_variables
from causalzoo.queries.fitting.estimator_results import Estimators
from causalzoo.queries.fitting.fit import fit
from causalzoo.queries.fitting.programs import source_of
from causalzoo.queries.fitting.timelines import endings, usual_event
from causalzoo.queries.interventions import Do, world_of
from causalzoo.queries.rungs import Source
from causalzoo.queries.text.estimators import NAMES, diagram_notes
from causalzoo.scm.errors import DataError, QueryError
from causalzoo.scm.model import Model
from causalzoo.scm.options import check_level
from causalzoo.scm.policy import Without
from causalzoo.scm.values import encode

_OF_DATA = ("cluster", "weighting")
_OF_FIT = (*_OF_DATA, "keep", "method", "draws", "executor", "device")


@watched
def compare_estimators(
    model: Source,
    data: Any,
    target: str | None = None,
    do: Do = None,
    versus: Do = None,
    *,
    scale: str | None = None,
    event: Any = None,
    on_treated: bool = False,
    weights: Any = None,
    id: str | None = None,
    time: str | None = None,
    absorbing: Mapping[str, Any] | None = None,
    level: float = 0.95,
    seed: int | None = None,
    progress: bool = True,
    **fitting: Any,
) -> Estimators:
    """The naive, two adjusted, inverse-probability weighted, g-formula and doubly robust estimates.

    They are of the target's mean under `do`, compared on `scale` with that under `versus` if it is given;
    `versus={}` is the natural course. `event` is the outcome that counts, as in `average_effect`. With
    `on_treated` they are for the cases that really had what `do` sets. The model is fitted to `data` afresh,
    with the options of `fit`.
    """
    (source, table), scale = (
        source_of(model, data),
        check_scale(scale, None if versus is not None else A_POLICY),
    )
    check_level(level)
    if strange := [option for option in fitting if option not in _OF_FIT]:
        raise QueryError(
            f"compare_estimators has no option {strange[0]!r}. It passes on fit's {', '.join(_OF_FIT)}."
        )
    policies: Any = [source.story.do if do is None else do, *[versus] * (versus is not None)]
    seed, ends = int(Settings(seed=seed).seeded().seed or 0), endings(source, absorbing)
    worlds, removed = _worlds(source, policies, ends)
    name, among = _checked_target(source, target, worlds), _the_treated(worlds) if on_treated else None
    event, stems = usual_event(source.mechanisms[name], ends, event), sliced_variables(source)
    (number,) = measures(source, [source.mechanisms[name]], event)
    reading: dict[str, Any] = {"id": id, "time": time, "absorbing": absorbing}
    every = prepare(source, table, weights, **reading, **{key: fitting.get(key) for key in _OF_DATA}).cases
    before = {own[t].name: own[t - 1].name for own in stems.values() for t in own if t - 1 in own}
    cases = censored_by(every.take(np.flatnonzero(every.weights)), removed, before, ends)
    records = records_of(source, cases, name, worlds, stems, ends, seed)
    if unseen := [own for own in (name, *records.treatments) if own not in records.columns]:
        raise DataError(f"The data never show {unseen[0]}, which every estimator needs. Add that column.")
    if is_fitted(model):
        fitting = {"keep": model.report.written, **fitting}
    fitted = fit(source, data, weights, seed, progress=progress, **reading, **fitting)
    given = among and {among[0]: policies[0][among[0]]}
    (asked,) = measures(fitted, [fitted.mechanisms[name]], event)
    effect = compared(fitted, asked, policies, scale, given, {"seed": seed, "progress": progress})

    outcome = number.of(records.columns[name], len(cases))
    analysis = Analysis(replace(records, among=among), worlds, outcome, number.limits, fitted, scale, level)
    sets = [(), tuple(records.baseline), (*records.baseline, *records.varying)]
    lines = [
        *map(cache(analysis.by_adjusting), sets),
        analysis.by_weighting(),
        Line(effect.value, *effect.interval(level))._replace(cases=float(records.weights.sum())),
        analysis.by_both(fitting.get("executor")),
    ]
    named, notes = dict(zip(NAMES, lines, strict=True)), diagram_notes(records, worlds)
    return Estimators(
        effect.title, named, level, notes, effect, fitted, analysis, every.index, every.weights > 0
    )


def _worlds(model: Model, policies: Sequence[Do], ends: Ends) -> tuple[list[World], Ends]:
    """The policies less their `without`, and the codes that it removes, which in the records censor."""
    worlds = [world_of(model, policy) for policy in policies]
    first, *others = (
        {
            name: sorted(int(encode(model.mechanisms[name], state)) for state in own.states)
            for name, own in (policy or {}).items()
            if isinstance(own, Without) and name in ends
        }
        for policy in policies
    )
    if any(other != first for other in others):
        raise QueryError("Estimators compare policies that remove the same events. Put without() in both.")
    return [World({n: own for n, own in world.settings.items() if n not in first}) for world in worlds], first


def _checked_target(model: Model, target: str | None, worlds: Sequence[World]) -> str:
    name, *others = target_names(model, target)
    if others:
        raise QueryError(f"Estimators are compared on one target, not {target!r}. Ask about each in turn.")
    if not any(world.settings for world in worlds):
        raise QueryError("There is no treatment to estimate the effect of. Pass do=, as in {'Treatment': 1}.")
    if any(name in world.settings for world in worlds):
        raise QueryError(f"{name} is both the target and set by the policy. Name the outcome as the target.")
    return name


def _the_treated(worlds: Sequence[World]) -> tuple[str, int]:
    settings = [item for world in worlds for item in world.settings.items()]
    if len(settings) != len(worlds) or any(
        n != settings[0][0] or type(own) is not int for n, own in settings
    ):
        raise QueryError("The effect on the treated needs do= and versus= to set one treatment to a state.")
    return settings[0]  # type: ignore[return-value]
