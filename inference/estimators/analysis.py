"""One study's records under each estimator, with the weights and the balance behind one of them."""

from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from causalzoo.inference.estimators.adjusting import adjusted
from causalzoo.inference.estimators.balance import Balance, balance
from causalzoo.inference.estimators.doubly_robust import doubly_robust
from causalzoo.inference.estimators.lines import Line, line_of
from causalzoo.inference.estimators.records import Arm, NoEstimate, Records
from causalzoo.inference.estimators.stages import Stage, stages_of
from causalzoo.inference.estimators.weighting import (
    Chances,
    Weights,
    fitted_chances,
    weighted,
    weights_by_stage,
)
from causalzoo.inference.worlds import World
from causalzoo.scm.model import Model, Variable
from causalzoo.scm.values import yes_and_no


@dataclass
class Analysis:
    """`outcome` is the target as a number, or NaN, within any `limits`. IPW reads the `fitted` model."""

    records: Records
    worlds: Sequence[World]
    outcome: np.ndarray
    limits: tuple[float, float] | None
    fitted: Model
    scale: str
    level: float

    @cached_property
    def stages(self) -> list[Stage]:
        return stages_of(self.records)

    @cached_property
    def chances(self) -> Chances:
        return fitted_chances(self.records, self.stages, self.fitted)

    @cached_property
    def weights(self) -> list[list[Weights]]:
        """By policy and stage."""
        return [list(weights_by_stage(self.records, self.stages, own, self.chances)) for own in self.worlds]

    def by_adjusting(self, covariates: Sequence[str]) -> Line:
        records = self.records

        def found(outcome: np.ndarray) -> tuple[np.ndarray, list[Arm]]:
            needed = [records.target, *records.treatments, *records.reads]
            used = np.all([*map(records.settled, needed), *map(records.known, covariates)], 0)
            return used, adjusted(records, outcome, self.limits, used, self.worlds, covariates)

        return self._line(found)

    def by_weighting(self) -> Line:
        return self._line(
            lambda outcome: (
                self._complete,
                [weighted(self.records, outcome, own[-1]) for own in self.weights],
            )
        )

    def by_both(self, executor: Executor | None = None) -> Line:
        return self._line(
            lambda outcome: (
                self._complete,
                doubly_robust(self.records, self.stages, outcome, self.limits, self.worlds, executor),
            )
        )

    def treated(self, name: str) -> int:
        """The state whose chance is the propensity: the one that affirms, or that `do` sets, or the last."""
        variable, setting = self.records.model.mechanisms[name], self.worlds[0].settings.get(name)
        if usual := yes_and_no(variable):
            return variable.codes[usual[0]]
        return setting if isinstance(setting, int) else len(variable.codes) - 1

    def propensities(self) -> dict[str, np.ndarray]:
        every = [(own.treatment, own.at_risk) for own in self.stages if own.treatment]
        stages = [own for own in every if own[0] not in self.records.ends] or every
        return {
            n: np.where(rows, self.chances.treatments[n][:, self.treated(n)], np.nan) for n, rows in stages
        }

    def case_weights(self) -> np.ndarray:
        pairs = zip(self.worlds, self.weights, strict=True)
        largest = np.max([own[-1].after for world, own in pairs if world.settings], 0)
        return largest * np.average(self.records.population, weights=self.records.weights)

    def balance(self) -> list[Balance]:
        treated = {name: self.treated(name) for name in self.records.treatments}
        return list(balance(self.records, self.stages, self.worlds, self.chances, self.weights, treated))

    @property
    def _complete(self) -> np.ndarray:
        return ~np.any([own.at_risk & ~own.kept for own in self.stages], 0)

    def _line(self, estimator: Callable[[np.ndarray], tuple[np.ndarray, list[Arm]]]) -> Line:
        """The `estimator` gives the rows that it used, and each policy's estimate."""
        extent = self.limits or (float(np.nanmin(self.outcome)), float(np.nanmax(self.outcome)))
        try:
            self._check_followable()
            used, arms = estimator(np.nan_to_num(self.outcome))
            cases = float(self.records.weights @ used)
            return line_of(arms, self.records.units, cases, extent, bool(self.limits), self.scale, self.level)
        except NoEstimate as reason:
            return Line(obstacle=str(reason))

    def _check_followable(self) -> None:
        for name, setting in (item for world in self.worlds for item in world.settings.items()):
            if isinstance(setting, World) or (isinstance(setting, Variable) and name in setting.parents):
                raise NoEstimate(f"{name} is set from a value that it would have had, which no record shows")
        if not self.records.treatments:
            raise NoEstimate("the policy sets nothing that comes before the outcome")
        for name in self.records.reads:
            self.records.known(name)
