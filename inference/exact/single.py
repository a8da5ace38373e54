"""One row at a time. Most questions come once, so work is done ahead only for one that keeps coming back."""

import math
from collections.abc import Sequence
from operator import mul
from typing import Any

import numpy as np

from causalzoo.inference.engines import AFFORDABLE_A_ROW, Job
from causalzoo.inference.estimates import Estimate
from causalzoo.inference.exact import direct
from causalzoo.inference.exact.building import build
from causalzoo.inference.exact.engine import Contraction
from causalzoo.inference.exact.factors import Coupled, Factor
from causalzoo.inference.exact.network import Network, without_irrelevant
from causalzoo.inference.worlds import Question
from causalzoo.scm.model import Model, Variable
from causalzoo.scm.values import state_numbers

_COMES_BACK = 3  # the call at which a question is compiled
_REPEATED = 4096  # the calls that it is then expected to serve


class Compiled:
    """A question that is ready for any states of its seen places.

    If those have few combinations, the conditional distribution is one `table` with a row for each.
    """

    def __init__(self, model: Model, question: Question) -> None:
        self.variables, self.signs = [model.mechanisms[name] for _, name in question.targets], question.signs
        self.plans: list[Contraction] = []
        self.table: Estimate | None = None
        sizes = [len(model.mechanisms[name].states or ()) for _, name in question.seen]
        self.strides = [math.prod(sizes[place + 1 :]) for place in range(len(sizes))]
        if math.prod(sizes) <= _REPEATED:
            terms = [direct.every_row(*_factors(model, term), sizes) for term in question.terms]
            self.table = None if None in terms else signed(self.variables, self.signs, terms)  # type: ignore[arg-type]

    @property
    def nbytes(self) -> int:
        arrays = self.table.arrays().values() if self.table else ()
        return sum(own.nbytes for own in (*self.plans, *arrays))

    @property
    def is_quick(self) -> bool:
        return all(plan.cost < AFFORDABLE_A_ROW for plan in self.plans)

    def __call__(self, codes: Sequence[int]) -> Estimate | None:
        """None for a row that needs plans, while there are none."""
        if self.table is not None:
            row = sum(map(mul, codes, self.strides))
            if not self.table.status[row]:
                return self.table.row(row)
        if not self.plans:
            return None
        return signed(self.variables, self.signs, [plan.answer(codes) for plan in self.plans])


def one_row(job: Job) -> Estimate:
    model, question, codes = job.model, job.question, job.values
    known = model.cache.get(question) or 0  # the number of calls so far, until it is compiled
    if isinstance(known, int) and known + 1 < _COMES_BACK:
        variables = [model.mechanisms[name] for _, name in question.targets]
        found = signed(variables, question.signs, [_once(job, term) for term in question.terms])
        model.cache.put(question, known + 1)
        return found
    compiled = model.cache.put(question, Compiled(model, question)) if isinstance(known, int) else known
    for plan in compiled.plans:
        _afford(job, plan)
    if (estimate := compiled(codes)) is None:
        # The table leaves out evidence too unlikely to go unscaled, which is rare.
        repeats = _REPEATED if codes and compiled.table is None else 1
        plans = [Contraction(*_factors(model, term), repeats) for term in question.terms]
        compiled.plans = [_afford(job, plan) for plan in plans]
        estimate = compiled(codes)
        model.cache.put(question, compiled)  # now that its programs exist, they count towards the memory
    assert estimate is not None
    return estimate


def _once(job: Job, term: Question) -> Estimate:
    tables = direct.of_tables(job.model, term, job.values)
    if tables is not None and (found := direct.from_tables(tables)):
        return found
    built = _factors(job.model, term)
    found = direct.one_row(*built, job.values) if tables is None else None
    return found or _afford(job, Contraction(*built)).answer(job.values)


def _factors(model: Model, term: Question) -> tuple[Network, list[Factor | Coupled]]:
    network = build(model, term, [0] * len(term.seen))
    return network, without_irrelevant(network)


def _afford(job: Job, plan: Contraction) -> Contraction:
    if plan.cost > AFFORDABLE_A_ROW:
        plan.check_size()
        job.afford(plan.cost)
    return plan


def signed(
    variables: Sequence[Variable], signs: Sequence[float] | None, terms: Sequence[Estimate]
) -> Estimate:
    """A question's exact answer from those of its terms, whose targets are the `variables`."""
    if signs is None:
        return terms[0]
    couplings = {name: coupling for term in terms for name, coupling in term.couplings.items()}
    result = Estimate("exact", np.max([term.status for term in terms], 0), couplings=couplings)
    if len(set(variables)) == 1 and variables[0].states is not None:
        result.domains, result.probs = terms[0].domains, _weighted(signs, [term.probs for term in terms])
    if all(variable.states is None or state_numbers(variable) for variable in variables):
        means = [
            term.probs @ np.array(state_numbers(variable) or term.domains[0])[:, None]
            if term.domains
            else term.means
            for variable, term in zip(variables, terms, strict=True)
        ]
        result.means = _weighted(signs, means)
    return result


def _weighted(signs: Sequence[float], arrays: Sequence[Any]) -> Any:
    return sum(map(mul, signs, arrays))
