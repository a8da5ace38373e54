"""A question and its estimate, as plain results. The pandas objects are built when they are first read.

Bounds, wording and figures read this record. `Answer` adds them to it as methods, so none of them imports it.
"""

import itertools
from collections.abc import Hashable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from causalzoo.inference.estimates import IMPOSSIBLE, TOO_FEW_DRAWS, Estimate
from causalzoo.inference.settings import Settings
from causalzoo.inference.worlds import Question
from causalzoo.queries.evidence import Evidence
from causalzoo.queries.series import Labels, series_constructor
from causalzoo.scm.model import Model, Variable
from causalzoo.scm.values import state_numbers


class Asked(NamedTuple):
    """A question as the engines take it, which can be put again under other parameters or couplings."""

    model: Model
    question: Question
    evidence: Evidence
    settings: Settings

    @property
    def rows(self) -> int:
        return 1 if self.evidence.index is None else len(self.evidence.index)

    @property
    def columns(self) -> list[np.ndarray]:
        return [np.atleast_1d(value) for value in self.evidence.values]


class Estimated:
    asked: Asked
    estimate: Estimate
    scale = "difference"  # on which the terms of a contrast are compared

    @property
    def method(self) -> str:
        """The engine that ran: "exact", "sample" or "pyro"."""
        return self.estimate.method

    @property
    def quiet(self) -> bool:
        """Whether it was asked with `progress=False`, which holds for its interval and its printing too."""
        return not self.asked.settings.progress

    @property
    def variables(self) -> list[Variable]:
        """The targets. A contrast has one."""
        model, question = self.asked.model, self.asked.question
        targets = question.targets if question.signs is None else question.targets[:1]
        return [model.mechanisms[name] for _, name in targets]

    @property
    def has_states(self) -> bool:
        """Whether every target has. Intervals and bounds are then by state, and otherwise of means."""
        return all(variable.states for variable in self.variables)

    @property
    def states(self) -> list[Hashable] | None:
        """The labels of `probs`: states or numbers, in tuples for a joint target."""
        if self.estimate.domains is None:
            return None
        pairs = zip(self.variables, self.estimate.domains, strict=True)
        axes = [list(variable.states or domain.tolist()) for variable, domain in pairs]
        return axes[0] if len(axes) == 1 else list(itertools.product(*axes))

    @cached_property
    def probs(self) -> Any:
        """A Series by state or, for a cohort, a DataFrame with a column a state. None if continuous."""
        return self.by_state(self.estimate.probs)

    @cached_property
    def mean(self) -> Any:
        """The mean of a number, or of states that are numbers. Otherwise None."""
        return self.by_target(self.moments(self.estimate)[0])

    @cached_property
    def sd(self) -> Any:
        """The standard deviation of the target itself."""
        return self.by_target(self.moments(self.estimate)[1])

    @cached_property
    def stderr(self) -> Any:
        """The Monte Carlo error of a number's mean, or the largest of a probability. 0 when exact."""
        estimate = self.estimate
        by_state = estimate.probs is not None and self.has_states
        errors = estimate.probs_error if by_state or estimate.means_error is None else estimate.means_error
        return self.by_row(
            np.where(estimate.status, np.nan, 0.0) if errors is None else errors.max(1), "stderr"
        )

    @property
    def samples(self) -> Any:
        """How many draws were made, or None."""
        return None if self.method == "exact" else self.by_row(self.estimate.samples, "samples")

    @property
    def effective_samples(self) -> Any:
        """How many independent, equally weighted draws they are worth."""
        return None if self.method == "exact" else self.by_row(self.estimate.effective_samples, "effective")

    @property
    def coupling(self) -> dict[str, str]:
        """The coupling assumed for each variable whose noise joins two worlds."""
        return dict(self.estimate.couplings)

    @property
    def impossible(self) -> Any:
        """Which rows of a cohort have probability zero under the model."""
        return self.by_row(self.estimate.status == IMPOSSIBLE, "impossible")

    @property
    def unanswered(self) -> Any:
        """Which rows of a cohort are too unlikely for sampling to answer honestly."""
        return self.by_row(self.estimate.status == TOO_FEW_DRAWS, "unanswered")

    @property
    def ignored(self) -> list[Any]:
        """A cohort's columns that are no variable."""
        return list(self.asked.evidence.ignored)

    def moments(self, estimate: Estimate) -> tuple[np.ndarray | None, np.ndarray | None]:
        """The means and spreads of an estimate of this answer's targets, as (rows, targets)."""
        if estimate.means is not None or estimate.domains is None:
            return estimate.means, estimate.spreads
        pairs = zip(self.variables, estimate.domains, strict=True)
        numbers = [state_numbers(variable) if variable.states else domain for variable, domain in pairs]
        if any(one is None for one in numbers):
            return None, None
        return estimate.moments([np.asarray(one) for one in numbers])

    def by_state(self, array: np.ndarray | None) -> Any:
        """An array of (rows, cells) in the form of `probs`."""
        if array is None:
            return None
        model, question, evidence, _ = self.asked
        key = question.targets, question.signs
        if (labels := model.cache.get(key)) is None:
            first, *others = variables = self.variables
            states = self.states if others else first.states or self.states
            labels = Labels(states or (), [variable.name for variable in variables])
            if all(variable.states for variable in variables):
                model.cache.put(key, labels)
        if evidence.index is None:
            return series_constructor()(array[0].astype(float), labels.index)
        import pandas as pd

        return pd.DataFrame(array, evidence.index, labels.index.view(), copy=True)

    def by_target(self, array: np.ndarray | None) -> Any:
        """An array of (rows, targets) in the form of `mean`."""
        if array is None:
            return None
        names, index = [variable.name for variable in self.variables], self.asked.evidence.index
        if len(names) == 1:
            return self.by_row(array[:, 0], names[0])
        import pandas as pd

        return pd.Series(array[0], names) if index is None else pd.DataFrame(array, index, names)

    def by_row(self, array: Any, name: str) -> Any:
        """An array of (rows,) as one value or, for a cohort, a Series."""
        if self.asked.evidence.index is None:
            return array[0].item()
        import pandas as pd

        return pd.Series(array, self.asked.evidence.index, name=name)
