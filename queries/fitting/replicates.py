"""An answer put again under each draw of the posterior, in batches."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial

import numpy as np
from torch import Tensor

from causalzoo.inference.batches import each
from causalzoo.inference.credible_intervals import without_sampling_error
from causalzoo.inference.fit_record import as_fitted
from causalzoo.inference.numerics.seeds import derived
from causalzoo.inference.posterior import CHAINS
from causalzoo.inference.regression.hazards import has_events
from causalzoo.inference.regression.population import rows_of
from causalzoo.inference.regression.shifts import Centred
from causalzoo.inference.solving import solve_draws
from causalzoo.inference.worlds import twin_of
from causalzoo.progress import progress_bar
from causalzoo.queries.answers import Answer
from causalzoo.scm.errors import QueryError
from causalzoo.scm.tabulation import MOST_CELLS

_AT_ONCE = 2**21  # cells of the results, or of one parameter's draws, in a batch
_SAMPLED_DRAWS = 400
_FEWEST_DRAWS = 250
_AGENT_DRAWS = 200  # an agent optimises afresh under each
_THINNED_BEYOND = 2**23  # of one table over all draws, beyond which the draws are thinned


def points(answer: Answer) -> np.ndarray:
    """What an interval is about: (rows, states) for discrete targets, or else (rows, targets) of means."""
    found = answer.estimate.probs if answer.has_states else answer.moments(answer.estimate)[0]
    if found is None:
        raise QueryError(
            "An interval is by state or for means, but this target mixes numbers with states that are "
            "words. Ask about each variable in turn."
        )
    return found


def answer_draws(answer: Answer) -> np.ndarray:
    """`points` under each of the posterior's draws (or, if it is sampled, some), as (rows, draws, cells)."""
    if answer.asked.rows != 1:
        return np.concatenate(list(replicates(answer, np.arange(answer.asked.rows))))
    if "_draws" not in vars(answer):
        (vars(answer)["_draws"],) = replicates(answer, np.arange(1))
    return vars(answer)["_draws"]


def replicates(answer: Answer, rows: np.ndarray) -> Iterator[np.ndarray]:
    """For some of a cohort's `rows`, a block of (rows, draws, cells) at a time."""
    model, question, _, settings = answer.asked
    fit = as_fitted(model, "interval")
    variables = [node.variable for node in twin_of(model, question).nodes]
    names = dict.fromkeys(name for variable in variables for name in variable.parameters)
    if any(variable.agent is not None for variable in variables):
        afforded = _AGENT_DRAWS
    elif answer.method == "sample" or has_events(model):
        afforded = _SAMPLED_DRAWS
    else:
        afforded = max(_THINNED_BEYOND // _widest(answer), _FEWEST_DRAWS)
    # One draw of each chain in turn, so that the first k draws of any two answers are the same ones.
    chosen = np.arange(fit.report.draws).reshape(CHAINS, -1).T.ravel()
    count = len(chosen) if len(chosen) < 2 * afforded else afforded
    draws = {name: fit.posterior.draws[name][chosen[:count]] for name in names}
    if not draws:
        yield points(answer)[rows, None].repeat(count, 1)
        return
    size = 8 if answer.method == "sample" else max(_AT_ONCE // count // points(answer).shape[1], 1)
    starts, columns = range(0, max(len(rows), 1), size), answer.asked.columns
    bare = Answer(answer.asked._replace(settings=replace(settings.seeded(), executor=None)), answer.estimate)
    pieces = (
        (bare, [own[rows[i : i + size]] for own in columns], len(rows[i : i + size]), draws) for i in starts
    )
    with progress_bar(len(rows), "rows", settings.progress) as advance:
        for part in each(_block, pieces, settings.executor):
            yield part
            advance(len(part))


def _widest(answer: Answer) -> int:
    """The cells of the largest table that the exact engine builds for each draw."""
    rows = rows_of(answer.asked.model)
    tabled = answer.method == "exact" and (rows is None or rows.population.is_small)
    terms = answer.asked.question.terms if tabled else []
    groups = (nodes for term in terms for nodes in twin_of(answer.asked.model, term).copies().values())
    members = (
        {own for node in nodes for own in (node, *node.parents) if own.fixed is None} for nodes in groups
    )
    cells = max((math.prod(len(node.variable.states or "1") for node in own) for own in members), default=1)
    return cells if cells <= MOST_CELLS else 1  # a larger one is never built


def _block(answer: Answer, columns: list[np.ndarray], rows: int, draws: Mapping[str, Tensor]) -> np.ndarray:
    return without_sampling_error(partial(_solved, answer, columns, rows, draws), answer.has_states)


def _solved(
    answer: Answer, columns: list[np.ndarray], rows: int, draws: Mapping[str, Tensor], samples: int
) -> tuple[np.ndarray, np.ndarray]:
    """The values and their Monte Carlo errors, as (rows, draws, cells)."""
    model, question, _, settings = answer.asked
    count = len(next(iter(draws.values())))
    size = max(_AT_ONCE // max(_widest(answer), *(own[0].numel() for own in draws.values())), 1)
    parts = []
    for start in range(0, count, size):
        some = {name: own[start : start + size] for name, own in draws.items()}
        own = replace(settings, samples=samples, seed=derived(settings.seed or 0, "draws", start))
        if isinstance(answer.estimate, Centred) and len(answer.estimate.status) == 1:
            estimate = answer.estimate.centre.under(some)
        else:
            estimate = solve_draws(model, question, columns, rows, some, own)
        values = estimate.probs if answer.has_states else answer.moments(estimate)[0]
        errors = estimate.probs_error if answer.has_states else estimate.means_error
        assert values is not None
        both = np.stack([values, np.zeros_like(values) if errors is None else np.nan_to_num(errors)])
        parts.append(both.reshape(2, rows, min(size, count - start), values.shape[1]))
    values, errors = np.concatenate(parts, 2)
    return values, errors
