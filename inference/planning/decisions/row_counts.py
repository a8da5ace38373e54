"""How many records stand behind each row of a rule."""

import contextlib
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from causalzoo.inference.fit_record import is_fitted
from causalzoo.inference.learning.cases import Cases, is_seen
from causalzoo.inference.planning.decisions.axes import Read, finite_read, rows_of
from causalzoo.inference.planning.decisions.rules import Rule
from causalzoo.inference.rows import cell_numbers
from causalzoo.inference.sampling.engine import forward
from causalzoo.inference.settings import Settings
from causalzoo.inference.solving import solve_one
from causalzoo.inference.worlds import UNTOUCHED, Allowed, Question
from causalzoo.scm.errors import NotExactError, TooLargeError
from causalzoo.scm.model import Model, Variable

_MOST_PASSES = 500
_SIMULATED = 2**18
_NEAR = 0.25  # standard deviations, within which a recorded number is like the chosen one


def recorded_rule(cases: Cases, variable: Variable, reads: tuple[Read, ...]) -> Rule:
    """Each action as often as the records take it. A row that none shows takes the frequencies of all."""
    counts, complete = _counted(cases, (*reads, finite_read(variable)))
    totals, overall = counts.sum(-1, keepdims=True), counts.reshape(-1, counts.shape[-1]).sum(0)
    probs = np.where(totals > 0, counts, overall) / np.where(totals > 0, totals, overall.sum())
    reach, behind = np.asarray(totals[..., 0] / totals.sum()), np.asarray(complete.sum(-1))
    return Rule(variable.name, reads, variable.states or (), probs, reach=reach, cases=behind)


def _counted(cases: Cases, axes: Sequence[Read]) -> tuple[np.ndarray, np.ndarray]:
    """The records in each cell, where EM shares out those with blanks; and the complete records alone."""
    shape = [len(axis) for axis in axes]
    columns = [np.where(is_seen(cases.columns[a.name]), a.rows(cases.columns[a.name]), -1) for a in axes]
    pattern = cell_numbers([(column < 0).astype(np.int8) for column in columns], [2] * len(axes), len(cases))
    tallies = {}
    for kind in np.unique(pattern):
        rows = pattern == kind
        blank = tuple(axis for axis, column in enumerate(columns) if column[rows.argmax()] < 0)
        sizes = [1 if axis in blank else size for axis, size in enumerate(shape)]
        cells = cell_numbers([np.maximum(column[rows], 0) for column in columns], sizes, 0)
        tallies[blank] = np.bincount(cells, cases.weights[rows], math.prod(sizes)).reshape(sizes)
    complete = tallies.pop((), np.zeros(shape))
    # A start near the complete records keeps EM from filling cells for which nothing speaks.
    counts = complete + 1e-9 if tallies else complete
    for _ in range(_MOST_PASSES if tallies else 0):
        shares = sum(
            tally / np.maximum(counts.sum(blank, keepdims=True), 1e-300) for blank, tally in tallies.items()
        )
        before, counts = counts, complete + counts * shares
        if np.abs(counts - before).max() < 1e-6:
            break
    return counts, complete


def with_cases(model: Model, rule: Rule, evidence: Sequence[tuple[str, Allowed]]) -> Rule:
    """A rule for a fitted model, with the records that are like each row and took its action.

    A fit keeps no rows, so these are the counts that it expects, of records that match the discrete evidence.
    """
    if not is_fitted(model):
        return rule
    report = model.report
    limits = {name: allowed for name, allowed in evidence if model.mechanisms[name].states is not None}
    names = list(dict.fromkeys([*(read.name for read in rule.reads), rule.name, *limits]))
    if any(model.mechanisms[name].law.noise and name not in report.observed for name in names):
        return replace(rule, cases=np.zeros(rule.probs.shape[:-1]))
    columns, shares = _natural(model, names)
    for name, allowed in limits.items():
        shares = shares * allowed.holds(columns[name])
    rows = rows_of(rule.reads, [columns[read.name] for read in rule.reads], len(shares))
    taken, natural = rule.probs.argmax(-1).reshape(-1)[rows], columns[rule.name]
    if rule.numeric:
        alike = np.abs(np.array(rule.actions)[taken] - natural) <= _NEAR * natural.std()
    else:
        alike = np.array([model.mechanisms[rule.name].codes[one] for one in rule.actions])[taken] == natural
    counts = report.cases * np.bincount(rows, shares * alike, math.prod(rule.probs.shape[:-1]))
    return replace(rule, cases=counts.reshape(rule.probs.shape[:-1]))


def _natural(model: Model, names: Sequence[str]) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """Joint values of some variables when nobody intervenes, and their probabilities."""
    places, sizes = [(UNTOUCHED, name) for name in names], [len(model.states(name) or ()) for name in names]
    if 0 < math.prod(sizes) <= _SIMULATED:
        with contextlib.suppress(NotExactError, TooLargeError):
            probs: Any = solve_one(model, Question(tuple(places)), [], Settings("exact")).probs
            return dict(zip(names, np.indices(sizes).reshape(len(names), -1), strict=True)), np.ravel(probs)
    drawn = forward(model, places, _SIMULATED, (0,))
    return dict(zip(names, drawn, strict=True)), np.full(_SIMULATED, 1 / _SIMULATED)
