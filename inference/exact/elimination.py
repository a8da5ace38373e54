"""Variable elimination as an engine, with one plan for all the rows."""

from functools import partial

import numpy as np

from causalzoo.inference.engines import AFFORDABLE_A_ROW, Job, Offer
from causalzoo.inference.estimates import Estimate
from causalzoo.inference.exact.engine import MOST_WIDTH, Contraction, blank_shares, for_rows
from causalzoo.inference.exact.single import one_row, signed
from causalzoo.scm.values import is_blank


class Elimination:
    methods: tuple[str, ...] = ("auto", "exact")
    exact = True

    def offer(self, job: Job) -> Offer | None:
        if job.question.whole:
            return None
        if job.single:
            return Offer(one_row)  # whose cost is known only once it is planned, and a small one never is
        counts = (int(np.count_nonzero(is_blank(column))) for column in job.columns)
        shape = blank_shares(counts, job.rows), job.rows
        plans = _plans(job, *shape)
        cost = max(sum(_cost(plan, job.draw_count) for plan in plans), 2000)
        # A plan for draws is not remembered by the model, and is never sent to an executor.
        return Offer(partial(_rows, *shape, plans if job.draws else None), cost)


def _cost(contraction: Contraction, draws: int) -> float:
    cost = contraction.cost / draws
    if cost > AFFORDABLE_A_ROW or contraction.width > MOST_WIDTH:
        contraction.check_size()
    return cost


def _plans(job: Job, blanks: tuple[float, ...], rows: int) -> list[Contraction]:
    device = job.settings.device
    return [for_rows(job.model, term, blanks, rows, device, job.draws) for term in job.question.terms]


def _rows(blanks: tuple[float, ...], planned: int, plans: list[Contraction] | None, job: Job) -> Estimate:
    plans = plans or _plans(job, blanks, planned)
    variables = [job.model.mechanisms[name] for _, name in job.question.targets]
    terms = [one.estimate(one.run_rows(job.columns, job.rows)) for one in plans]
    return signed(variables, job.question.signs, terms)
