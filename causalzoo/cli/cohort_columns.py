"""The columns that answers add to a cohort, and their running totals."""

import itertools
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from causalzoo.cli.answers import keys
from causalzoo.inference.estimates import ANSWERED, IMPOSSIBLE, TOO_FEW_DRAWS
from causalzoo.queries.answers import Answer
from causalzoo.queries.effects.results import Effect
from causalzoo.queries.ranges import Range
from causalzoo.queries.text.ranges import range_notes

STATUS = "answer_status"
_STATUS_WORDS = {ANSWERED: "ok", IMPOSSIBLE: "impossible", TOO_FEW_DRAWS: "too few draws"}


def point_columns(answer: Answer, verb: str) -> dict[str, np.ndarray]:
    """A chance for each state or, for a number, the mean."""
    variables, means = answer.variables, answer.moments(answer.estimate)[0]
    if isinstance(answer, Effect) and answer.measure is not None and means is not None:
        return {verb: means[:, 0]}
    ending = "" if answer.asked.question.signs is None else " difference"
    if means is not None and not (answer.states and answer.has_states):
        return {f"mean({one.name}){ending}": column for one, column in zip(variables, means.T, strict=True)}
    assert answer.estimate.probs is not None
    states: list[Any] = answer.states or []
    axes = [list(dict.fromkeys(axis)) for axis in zip(*states, strict=True)] if variables[1:] else [states]
    parts = [[f"{one.name}={key}" for key in keys(axis)] for one, axis in zip(variables, axes, strict=True)]
    names = [f"P({', '.join(cell)}){ending}" for cell in itertools.product(*parts)]
    return dict(zip(names, answer.estimate.probs.T, strict=True))


def answer_columns(
    answers: dict[str, Answer], ranges: dict[str, list[Range]], verb: str, with_errors: bool
) -> dict[str, Any]:
    """The last answer says whether a row is possible. The others are blank where they have nothing to say."""
    columns: dict[str, Any] = {}
    for ending, answer in answers.items():
        points = {name + ending: cells for name, cells in point_columns(answer, verb).items()}
        columns |= points
        for limits in ranges[ending]:
            for name, lower, upper in zip(points, limits.lower.T, limits.upper.T, strict=True):
                columns |= {f"{name} {limits.kind} lower": lower, f"{name} {limits.kind} upper": upper}
        if with_errors:
            columns[f"stderr{ending}"] = answer.stderr.to_numpy()
    words = [_STATUS_WORDS[code] for code in sorted(_STATUS_WORDS)]
    return columns | {STATUS: pd.Categorical.from_codes(answer.estimate.status.astype(np.int8), words)}


def free_names(wanted: Iterable[str], taken: Collection[str]) -> dict[str, str]:
    """Each name as it is or, if the cohort has such a column, with the first free number after it."""

    def free(name: str) -> str:
        numbered = (f"{name} ({number})" for number in itertools.count(2))
        return next(one for one in itertools.chain([name], numbered) if one not in taken)

    return {name: free(name) for name in wanted}


@dataclass
class Tally:
    verb: str
    rows: int = 0
    impossible: int = 0
    unanswered: int = 0
    method: str = "exact"
    stderr: float = 0.0
    couplings: dict[str, str] = field(default_factory=dict)
    meanings: dict[str, None] = field(default_factory=dict)  # of the ranges' columns
    totals: dict[str, np.ndarray] = field(default_factory=dict)  # a column's sum and its count

    def add(self, answers: dict[str, Answer], ranges: dict[str, list[Range]]) -> None:
        for ending, answer in answers.items():
            self.meanings |= dict.fromkeys(range_notes(ranges[ending]))
            self.method = answer.method if self.method == "exact" else self.method
            self.stderr = float(np.nanmax(answer.stderr.to_numpy(), initial=self.stderr))
            for name, cells in point_columns(answer, self.verb).items():
                total = np.array([np.nansum(cells), np.count_nonzero(~np.isnan(cells))])
                self.totals[name + ending] = self.totals.get(name + ending, 0) + total
        status = answer.estimate.status
        self.couplings |= answer.coupling
        self.rows += len(status)
        self.impossible += int((status == IMPOSSIBLE).sum())
        self.unanswered += int((status == TOO_FEW_DRAWS).sum())

    def averages(self) -> dict[str, float]:
        """Over the rows that have an answer."""
        return {name: total / count if count else np.nan for name, (total, count) in self.totals.items()}
