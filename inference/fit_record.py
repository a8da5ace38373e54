"""The record of a fit, and the one way to ask whether a model is one."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, TypeGuard

from torch import Tensor

from causalzoo.inference.posterior import Posterior
from causalzoo.scm.errors import QueryError
from causalzoo.scm.model import Model


@dataclass(frozen=True)
class Report:
    """`rows` are the table's, `cases` the sum of their counts, and `cells` the filled ones that were used.

    `observed` variables are seen in some row. `hidden` ones never are, but their effects are. `scored` ones
    have a term in the likelihood. `freed` tables were written out and are now fitted; `written` mechanisms
    are as they were. Each of `remarks` concerns answers that rest on all the variables that it names.
    `backgrounds` are the plans of the hidden causes that give a diagram's roots their joint law.
    `ranges` are the numbers' extremes, and `bulks` round numbers near their tenth least and tenth greatest.
    `clusters` counts the independent units, if `cluster=` named them. `survey` says what the weights are.
    """

    rows: int
    cases: float
    cells: int
    blanks: int
    ended: int
    draws: int
    ignored: list[str]
    observed: list[str]
    hidden: list[str]
    scored: list[str]
    freed: list[str]
    written: list[str]
    illustrative: bool
    ranges: dict[str, list[float]]
    remarks: list[tuple[list[str], str]]
    sums: dict[str, float] = field(default_factory=dict)
    backgrounds: list[dict[str, Any]] = field(default_factory=list)
    bulks: dict[str, list[float]] = field(default_factory=dict)
    clusters: int | None = None
    survey: bool = False


@dataclass(frozen=True, eq=False, repr=False)
class Fit(Model):
    """A model at its posterior's centre. `source` is what it was before, and `report` what the fit used.

    A diagram's `blueprint` builds the mechanisms that were learned, where they are not those of `source`.
    """

    source: Model = field(kw_only=True)
    posterior: Posterior = field(kw_only=True)
    report: Report = field(kw_only=True)
    blueprint: Mapping[str, Any] = field(default_factory=dict, kw_only=True)

    @property
    def draws(self) -> Mapping[str, Tensor]:
        """Posterior draws of every parameter, along a first axis that holds one chain after another."""
        return {name: self.posterior.draws[name] for name in self.parameters}

    def interval_of(self, answer: Any, level: float) -> Any:
        """What `answer.interval(level)` gives."""
        raise NotImplementedError

    def interval_ends(self, answer: Any, level: float) -> Any:
        """The same as two arrays of (rows, cells)."""
        raise NotImplementedError

    def support_of(self, answer: Any) -> Any:
        """What `answer.support` gives."""
        raise NotImplementedError

    def page_of(self, answer: Any) -> Any:
        """What `answer` prints."""
        raise NotImplementedError


def is_fitted(model: object) -> TypeGuard[Fit]:
    return isinstance(model, Fit)


def as_fitted(model: Model, wanted: str) -> Fit:
    if not is_fitted(model):
        raise QueryError(
            f"{model.name} has not been fitted, so its answers have no {wanted}: its numbers are given, "
            "and not estimated. Ask the model that fit(model, data) returns."
        )
    return model
