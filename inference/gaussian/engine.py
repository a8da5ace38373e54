"""The Gaussian engine's offers: a cached linear map for one case, and the filter for all else."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import torch

from causalzoo.inference.distributions import packed
from causalzoo.inference.engines import Job, Offer
from causalzoo.inference.estimates import Estimate, concatenated
from causalzoo.inference.gaussian.branches import MOST_CELLS, Branches
from causalzoo.inference.gaussian.normals import MAGNIFIED
from causalzoo.inference.gaussian.program import NotLinearError, is_normal
from causalzoo.inference.gaussian.questions import Filter
from causalzoo.inference.worlds import Question
from causalzoo.scm.errors import NotExactError, TooLargeError
from causalzoo.scm.model import Model
from causalzoo.scm.values import is_blank

_PILOT = 8  # rows that measure the cost of a cohort
_A_CELL = 30  # nanoseconds
_MOST_MAPPED = 2**22  # evidence × (evidence + targets) of a linear map
_STRAIGHT = {"call", "linear", "noise", "normal", "observe", "keep", "weigh_state", "match"}


class LinearGaussian:
    """One case, where no discrete variable is hidden. The targets' means are then linear in the numbers seen
    and their spreads are fixed, so a question that comes back costs one product of a matrix and a vector.
    """

    methods: tuple[str, ...] = ("auto", "exact")
    exact = True

    def offer(self, job: Job) -> Offer | None:
        model = job.model
        if not job.single or any(model.mechanisms[name].states for _, name in job.question.targets):
            return None
        if not model.cache.remember(is_normal, partial(_has_normals, model)):
            return None
        question, numbers = _with_numbers_seen(job)
        key = _Line, question, *job.values
        line = model.cache.get(key)
        if line is None:
            line = model.cache.put(key, _Line.of(model, question, len(job.values)))
        return Offer(partial(line.answer, numbers)) if isinstance(line, _Line) else None


class ConditionalGaussian:
    """Whatever is linear and normal given the discrete variables and the numbers that are always seen."""

    methods: tuple[str, ...] = ("auto", "exact")
    exact = True

    def offer(self, job: Job) -> Offer | None:
        model = job.model
        if all(model.mechanisms[name].states for name in model.mechanisms):
            return None
        question, columns = _in_columns(job)
        blank = [is_blank(column) for column in columns]
        rows = np.ones(job.rows, bool)
        while True:
            blanks = tuple(bool(own[rows].any()) for own in blank)
            found = _filter(model, question, blanks, bool(job.draws))
            if isinstance(found, Filter):
                break
            # A number that enters in another way is no obstacle in the rows that have it.
            for position in (blamed := getattr(found, "blamed", ())):
                rows &= ~blank[position]
            if not blamed or not rows.any():
                raise NotExactError(str(found))
        if job.single:
            return Offer(partial(_answer, blanks, 1))
        pilot = np.flatnonzero(rows)[:: max(int(rows.sum()) // _PILOT, 1)] * job.draw_count
        runs = [_run(found, job, columns, pilot)] if "choose" in found.program.kinds or job.rows > 64 else []
        work, cells = (
            max([getattr(run, own) / len(pilot) for run in runs] + [64]) for own in ("work", "most")
        )
        answer = partial(_answer, blanks, max(int(MOST_CELLS / 4 / cells), 1))
        return Offer(answer, _A_CELL * work, None if rows.all() else rows)


class _Line:
    def __init__(self, own: Filter) -> None:
        self.filter, self.calls, self.nbytes = own, 0, own.nbytes
        self.map: tuple[np.ndarray, np.ndarray, np.ndarray] | None = None

    @classmethod
    def of(cls, model: Model, question: Question, states: int) -> "_Line | bool":
        """Numbers that may be blank stay normal, so this filter exists only if they all enter linearly."""
        found = _filter(model, question, tuple(at >= states for at in range(len(question.seen))), False)
        if not isinstance(found, Filter) or not found.program.kinds <= _STRAIGHT or found.domains is not None:
            return False
        if found.curves:
            return False
        matched = (step.operands[1].detail for step in found.program.steps if step.kind == "match")
        return "keep" in found.program.kinds and all(key < states for key in matched) and cls(found)

    def answer(self, numbers: Sequence[float], job: Job) -> Estimate:
        if self.map is None:
            self.calls += 1
            if self.calls == 2 and len(numbers) * (len(numbers) + len(self.filter.numbers)) <= _MOST_MAPPED:
                self.map = self._mapped(job, len(numbers))
            if self.map is None:
                return self.filter.estimate(_run(self.filter, job, _in_columns(job)[1], np.arange(1)))
        offsets, gains, spreads = self.map
        question, means = job.question, offsets + np.dot(numbers, gains)
        result = Estimate("exact", np.zeros(1, np.int8), means=means, couplings=self.filter.couplings)
        result.spreads = spreads.copy() if question.signs is None else None
        result.mixture = packed(1.0, means, spreads) if question.whole else None
        return result

    def _mapped(self, job: Job, count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray] | None:
        """From a cohort of one row of zeros and one row for each number. None if evidence can contradict."""
        states = [np.full(count + 1, code) for code in job.values]
        branches = _run(
            self.filter, job, [*states, *np.eye(count, count + 1, 1) * MAGNIFIED], np.arange(count + 1)
        )
        if branches.settled or len(branches.owner) <= count:
            return None
        _, _, means, variances = self.filter.components(branches)
        return means[:1], (means[1:] - means[0]) / MAGNIFIED, np.sqrt(variances[:1])


def _has_normals(model: Model) -> bool:
    return any(map(is_normal, model.mechanisms.values()))


def _with_numbers_seen(job: Job) -> tuple[Question, list[float]]:
    """The question with its exact numbers among the seen places, so one filter serves all their values."""
    question, places, numbers, others = job.question, [], [], []
    for entry in question.allowed:
        place, allowed = entry
        (low, high), *further = allowed.ranges
        if low == high and not further and job.model.mechanisms[place[1]].states is None:
            places.append(place)
            numbers.append(low)
        else:
            others.append(entry)
    return Question(question.targets, (*question.seen, *places), tuple(others), *question[3:]), numbers


def _in_columns(job: Job) -> tuple[Question, list[np.ndarray]]:
    question, numbers = _with_numbers_seen(job)
    return question, [*job.columns, *(np.full(job.rows, float(number)) for number in numbers)]


def _filter(
    model: Model, question: Question, blanks: tuple[bool, ...], drawn: bool
) -> Filter | NotExactError:
    def built() -> Filter | NotExactError:
        try:
            return Filter(model, question, blanks, drawn)
        except NotExactError as refusal:
            kept = NotLinearError(str(refusal))  # without the traceback, which holds the whole draft
            kept.blamed = getattr(refusal, "blamed", ())
            return kept

    return model.cache.remember((Filter, question, blanks, drawn), built)


def _answer(blanks: tuple[bool, ...], block: int, job: Job) -> Estimate:
    question, columns = _in_columns(job)
    own = _filter(job.model, question, blanks, bool(job.draws))
    assert isinstance(own, Filter)

    def some(cases: np.ndarray) -> Estimate:
        try:
            return own.estimate(_run(own, job, columns, cases))
        except TooLargeError:
            if len(cases) == 1:
                raise
        return concatenated([some(half) for half in np.array_split(cases, 2)])

    count = job.rows * job.draw_count
    return concatenated([some(np.arange(at, min(at + block, count))) for at in range(0, count, block)])


def _run(own: Filter, job: Job, columns: Sequence[np.ndarray], cases: np.ndarray) -> Branches:
    """A case is a row under one draw of the parameters, the draws fastest."""
    rows, draws = np.divmod(cases, job.draw_count)
    given: dict[Any, Any] = {
        position: torch.from_numpy(column[rows].astype(float if column.dtype.kind == "f" else np.int64))
        for position, column in enumerate(columns)
    }
    for name in own.program.parameters:
        drawn = (job.draws or {}).get(name)
        given[name] = job.model.parameter_values[name] if drawn is None else drawn[draws]
    with torch.no_grad():
        return Branches(own.program, given, len(cases), job.settings.device)
