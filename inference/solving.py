"""The dispatcher: give one row, a cohort or draws of the parameters to the first engine that covers them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from torch import Tensor

from causalzoo.inference.as_drawn import seen_as_drawn
from causalzoo.inference.as_recorded import as_recorded
from causalzoo.inference.batches import each
from causalzoo.inference.engines import Engine, Job, Offer
from causalzoo.inference.estimates import Estimate, concatenated
from causalzoo.inference.exact.elimination import Elimination
from causalzoo.inference.exact.single import Compiled
from causalzoo.inference.fit_record import is_fitted
from causalzoo.inference.gaussian.engine import ConditionalGaussian, LinearGaussian
from causalzoo.inference.pyro.engine import Literal
from causalzoo.inference.regression.deferred import DeferredStandardisation
from causalzoo.inference.rows import distinct_rows
from causalzoo.inference.sampling.offers import OnePass, Sampling
from causalzoo.inference.settings import METHODS, Settings
from causalzoo.inference.worlds import Question
from causalzoo.progress import progress_bar
from causalzoo.scm.errors import NotExactError, TooLargeError
from causalzoo.scm.labels import AS_DRAWN
from causalzoo.scm.model import Model
from causalzoo.scm.values import is_blank

ENGINES: tuple[Engine, ...] = (  # in order of preference
    Literal(),
    DeferredStandardisation(early=True, dispatch=lambda job: dispatch(job)),
    LinearGaussian(),
    OnePass(early=True),
    Elimination(),
    OnePass(early=False),
    ConditionalGaussian(),
    DeferredStandardisation(early=False, dispatch=lambda job: dispatch(job)),
    Sampling(),
)

_SERVING = {method: [engine for engine in ENGINES if method in engine.methods] for method in METHODS}
_ONE_PIECE = 5e8  # nanoseconds


def solve_one(model: Model, question: Question, codes: Sequence[int], settings: Settings) -> Estimate:
    """One row, whose seen places are discrete and not blank."""
    return dispatch(Job(model, question, codes, settings))


def compiled(model: Model, question: Question) -> Compiled | None:
    """What answers this question for other states with no more dispatch, once it has come back often."""
    found = model.cache.get(question)
    return found if isinstance(found, Compiled) else None


def solve_rows(
    model: Model, question: Question, columns: Sequence[np.ndarray], rows: int, settings: Settings
) -> Estimate:
    """A cohort, with one column for each seen place. Equal rows are answered once."""
    if not rows:
        return solve_rows(model, question._replace(seen=()), [], 1, settings).take(np.arange(0))
    used = [position for position, column in enumerate(columns) if not is_blank(column).all()]
    question = question._replace(seen=tuple(question.seen[position] for position in used))
    job = Job(model, question, [columns[position] for position in used], settings.seeded(), rows, False)
    first, inverse = distinct_rows(job.columns, rows)
    return dispatch(job.take(first)).take(inverse) if len(first) < rows else dispatch(job)


def solve_draws(
    model: Model,
    question: Question,
    columns: Sequence[np.ndarray],
    rows: int,
    draws: Mapping[str, Tensor],
    settings: Settings,
) -> Estimate:
    """Every row under every draw of the parameters. The result has rows × draws rows, the draws fastest."""
    # The draws are a sample themselves, so an answer's interval need not come by the answer's own route.
    settings = settings if settings.method in ("auto", "sample") else replace(settings, method="auto")
    return dispatch(Job(model, question, columns, settings, rows, False, draws))


def dispatch(job: Job, engines: Sequence[Engine] | None = None) -> Estimate:
    method, refusal = job.settings.method, None
    if any(name + AS_DRAWN in job.model.mechanisms for _, name in job.question.evidence):
        question, values = seen_as_drawn(job.model, job.question, job.values)
        job = replace(job, question=question, values=values)
    if is_fitted(job.model) and method != "pyro":
        job = as_recorded(job)
    engines = _SERVING[method] if engines is None else engines
    for place, engine in enumerate(engines):
        try:
            if (offer := engine.offer(job)) is None:
                continue
            if offer.cost and engine.exact:
                job.afford(offer.cost)
            if offer.rows is None:
                found = _in_pieces(offer, job) if offer.cost else offer.answer(job)
            else:
                own, others = np.flatnonzero(offer.rows), np.flatnonzero(~offer.rows)
                parts = [_in_pieces(offer, job.take(own)), dispatch(job.take(others), engines[place + 1 :])]
                found = concatenated(parts).take(np.concatenate([own, others]).argsort())
            return replace(found, method=method) if method == "sample" and found.method == "exact" else found
        except (NotExactError, TooLargeError) as error:
            if not engine.exact:
                raise
            refusal = refusal or error
    if isinstance(refusal, TooLargeError):
        raise refusal
    reason = f" {refusal}" if refusal else ""
    raise NotExactError(f'There is no exact answer.{reason} Use method="auto" or "sample".')


def _in_pieces(offer: Offer, job: Job) -> Estimate:
    """A cohort's pieces are cut and seeded in the same way with or without an executor."""
    if job.single or job.draws or not offer.cost:
        return offer.answer(job)
    size, executor = int(max(_ONE_PIECE / offer.cost, 1)), job.settings.executor
    starts = range(0, job.rows, size)
    shown = job.settings.progress and len(starts) > 1  # or the one piece's engine counts its own steps
    job = replace(job, settings=replace(job.settings, executor=None, progress=False))
    parts = []
    with progress_bar(job.rows, "rows", shown) as advance:
        for part in each(offer.answer, ((job.take(slice(at, at + size)),) for at in starts), executor):
            parts.append(part)
            advance(len(part.status))
    return concatenated(parts)
