"""`compare_estimators`: six estimates of one policy's outcome, or of a contrast, from one data set."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from causalzoo.inference.estimators import weighting as ipw
from causalzoo.inference.estimators.adjusting import adjusted
from causalzoo.inference.estimators.doubly_robust import doubly_robust
from causalzoo.inference.estimators.incidence import Ends, censored_by
from causalzoo.inference.estimators.lines import Line, line_of
from causalzoo.inference.estimators.records import Arm, NoEstimate, Records, records_of
from causalzoo.inference.estimators.stages import Stage, stages_of
from causalzoo.inference.fit_record import is_fitted
from causalzoo.inference.settings import Settings
from causalzoo.inference.worlds import World
from causalzoo.progress import watched
from causalzoo.queries.asking import target_names
from causalzoo.queries.effects.outcomes import measures
from causalzoo.queries.effects.results import check_scale, compared
from causalzoo.queries.fitting.data import prepare, sliced_variables
from causalzoo.queries.fitting.estimator_results import Estimators, Weighting
from causalzoo.queries.fitting.fit import fit
from causalzoo.queries.fitting.programs import source_of
from causalzoo.queries.fitting.timelines import endings, usual_event
from causalzoo.queries.interventions import Do, world_of
from causalzoo.queries.rungs import Source
from causalzoo.queries.text.estimators import NAMES, diagram_notes
from causalzoo.scm.errors import DataError, QueryError
from causalzoo.scm.model import Model, Variable
from causalzoo.scm.options import check_level
from causalzoo.scm.policy import Without
from causalzoo.scm.values import encode, state_numbers

_OF_DATA = ("cluster", "weighting")
_OF_FIT = (*_OF_DATA, "keep", "method", "draws", "executor", "device")

Found = tuple[np.ndarray, list[Arm]]  # the rows that were used, and each policy's estimate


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
    (source, table), scale = source_of(model, data), check_scale(scale)
    check_level(level)
    if strange := [option for option in fitting if option not in _OF_FIT]:
        raise QueryError(
            f"compare_estimators has no option {strange[0]!r}. It passes on fit's {', '.join(_OF_FIT)}."
        )
    if scale != "difference" and versus is None:
        raise QueryError(
            "A ratio needs a policy to compare with. Pass versus=, or {} for the natural course."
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
    values = (0, 1) if number.event else state_numbers(number.outcome) or outcome
    extent, bounded = (float(np.nanmin(values)), float(np.nanmax(values))), values is not outcome
    study = _Study(
        replace(records, among=among), np.nan_to_num(outcome), extent if bounded else None, worlds, fitted
    )

    def line(estimator: Callable[[], Found]) -> Line:
        try:
            study.check_followable()
            used, arms = estimator()
            return line_of(arms, records.units, float(records.weights @ used), extent, bounded, scale, level)
        except NoEstimate as reason:
            return Line(obstacle=str(reason))

    sets = [[], records.baseline, records.baseline + records.varying]
    adjusting = {key: line(lambda: study.by_adjusting(key)) for key in dict.fromkeys(map(tuple, sets))}  # noqa: B023
    lines = [
        *(adjusting[tuple(own)] for own in sets),
        line(study.by_weighting),
        Line(effect.value, *effect.interval(level))._replace(cases=float(records.weights.sum())),
        line(lambda: study.by_both(fitting.get("executor"))),
    ]
    weighting = None
    if not lines[NAMES.index("IPW")].obstacle:
        weighting = Weighting(
            study.records, study.stages, worlds, study.chances, every.index, every.weights > 0
        )
    notes = diagram_notes(records, worlds)
    covariates = records.baseline, records.varying
    return Estimators(
        effect.title,
        dict(zip(NAMES, lines, strict=True)),
        level,
        notes,
        *covariates,
        effect,
        fitted,
        weighting,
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


@dataclass
class _Study:
    """`outcome` is the target as a number, with 0 for a blank. It lies within any `limits`."""

    records: Records
    outcome: np.ndarray
    limits: tuple[float, float] | None
    worlds: Sequence[World]
    fitted: Model

    @cached_property
    def stages(self) -> list[Stage]:
        return stages_of(self.records)

    @cached_property
    def chances(self) -> ipw.Chances:
        return ipw.fitted_chances(self.records, self.stages, self.fitted)

    @property
    def complete(self) -> np.ndarray:
        return ~np.any([own.at_risk & ~own.kept for own in self.stages], 0)

    def check_followable(self) -> None:
        for name, setting in (item for world in self.worlds for item in world.settings.items()):
            if isinstance(setting, World) or (isinstance(setting, Variable) and name in setting.parents):
                raise NoEstimate(f"{name} is set from a value that it would have had, which no record shows")
        if not self.records.treatments:
            raise NoEstimate("the policy sets nothing that comes before the outcome")
        for name in self.records.reads:
            self.records.known(name)

    def by_adjusting(self, covariates: Sequence[str]) -> Found:
        records = self.records
        needed = [records.target, *records.treatments, *records.reads]
        used = np.all([*map(records.settled, needed), *map(records.known, covariates)], 0)
        return used, adjusted(records, self.outcome, self.limits, used, self.worlds, covariates)

    def by_weighting(self) -> Found:
        lasts = (ipw.last_weights(self.records, self.stages, world, self.chances) for world in self.worlds)
        return self.complete, [ipw.weighted(self.records, self.outcome, last) for last in lasts]

    def by_both(self, executor: Executor | None) -> Found:
        arms = doubly_robust(self.records, self.stages, self.outcome, self.limits, self.worlds, executor)
        return self.complete, arms
