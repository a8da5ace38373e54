"""Variable elimination as an engine."""

from typing import Any

from causalzoo.inference.engines import Job, Offer
from causalzoo.inference.estimates import Estimate
from causalzoo.inference.exact.cohorts import Cohort
from causalzoo.inference.exact.single import one_row, signed

_FIRST_ROWS = 2**14  # from which a large cohort's cost is told
_QUICK_TO_PLAN = 100  # factors


class Elimination:
    methods: tuple[str, ...] = ("auto", "exact")
    exact = True

    def offer(self, job: Job) -> Offer | None:
        if job.question.whole:
            return None
        if job.single:
            return Offer(one_row)  # whose cost is known only once it is planned, and a small one never is
        first = job if job.rows <= _FIRST_ROWS or job.draws else job.take(slice(0, _FIRST_ROWS))
        terms = _planned(first)
        job.afford(cost := _cost(terms))
        # Each piece is planned for itself, so those of a large network are made longer.
        longer = max(sum(term.factors for term in terms) / _QUICK_TO_PLAN, 1)
        return Offer(_Answer(terms, job.rows) if first is job else _Answer(), max(cost / longer, 2000))


class _Answer:
    """Answers any piece of a cohort, without planning again if the piece is the rows that were planned."""

    def __init__(self, terms: list[Cohort] | None = None, whole: int = 0) -> None:
        self.terms, self.whole = terms, whole

    def __reduce__(self) -> tuple[Any, ...]:
        return _Answer, ()

    def __call__(self, job: Job) -> Estimate:
        terms = self.terms if self.terms and job.rows == self.whole else _planned(job)
        job.afford(_cost(terms))
        variables = [job.model.mechanisms[name] for _, name in job.question.targets]
        return signed(variables, job.question.signs, [term.answer() for term in terms])


def _planned(job: Job) -> list[Cohort]:
    return [Cohort(job, term) for term in job.question.terms]


def _cost(terms: list[Cohort]) -> float:
    return sum(term.cost for term in terms)
