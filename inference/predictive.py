"""The predictive distribution beyond its mean: all of one number's, and joint draws of cases."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from causalzoo.inference.distributions import Mixture, packed
from causalzoo.inference.estimates import Estimate
from causalzoo.inference.numerics.seeds import derived, generator
from causalzoo.inference.settings import Settings
from causalzoo.inference.solving import solve_one, solve_rows
from causalzoo.inference.worlds import Question
from causalzoo.scm.errors import NotExactError, TooLargeError
from causalzoo.scm.model import Model
from causalzoo.scm.opaque import Opaque
from causalzoo.scm.values import state_numbers

_KEPT, _KEPT_A_ROW = 2**22, 512  # of a sampler's draws
_MOST_BATCHES = 32  # beyond the least number, which add effective draws


def mixture_of(
    model: Model,
    question: Question,
    values: Sequence[Any],
    rows: int | None,
    settings: Settings,
    found: Estimate,
) -> tuple[Mixture | None, Estimate]:
    """The distribution of the target, or of a contrast in one case. `rows` is None but for a cohort."""

    def solve(own: Question, method: str) -> Estimate:
        how = replace(settings, method=method)
        return (
            solve_one(model, own, values, how) if rows is None else solve_rows(model, own, values, rows, how)
        )

    if question.signs is not None and found.method == "exact":
        with suppress(NotExactError, TooLargeError):
            if (joint := solve(question._replace(signs=None), "exact")).domains is not None:
                return _listed(model, question, joint), joint
    if question.signs is None and found.domains is not None:
        return _listed(model, question, found), found
    found = solve(question._replace(whole=_KEPT if rows is None else _KEPT_A_ROW), settings.method)
    return None if found.mixture is None else Mixture.of(found.mixture), found


def _listed(model: Model, question: Question, found: Estimate) -> Mixture:
    pairs = zip(question.targets, found.domains or (), strict=True)
    numbers = [state_numbers(model.mechanisms[name]) or domain for (_, name), domain in pairs]
    cells = np.tensordot(question.signs or (1.0,), np.meshgrid(*numbers, indexing="ij"), 1)
    return Mixture.of(packed(found.probs, cells.reshape(1, -1)))


def cases(
    model: Model, question: Question, codes: Sequence[int], count: int, settings: Settings
) -> Iterator[Estimate]:
    """`count` joint draws of the targets, in batches, each with (1, draws, targets) as its `cases`.

    A batch gives about as many as it has effective draws, so that few cases come twice.
    """
    literal = isinstance(model, Opaque)
    size = int(np.clip(2**24 // len(question.targets), 2**10, 2**12 if literal else 2**16))
    size = min(size, max(count, 256) * (4 if question.evidence else 1)) if literal else size
    question, left = question._replace(whole=size, cases=True), count
    for batch in range(max(count, 1)):
        seed = derived(settings.seed, "cases", batch + 1)
        found: Any = solve_one(
            model, question, codes, replace(settings, method="sample", samples=size, seed=seed)
        )
        if not found.status[0]:
            worth = size if found.samples[0] == 1 else max(found.effective_samples[0], count / _MOST_BATCHES)
            found.cases = found.cases[:, generator(seed).permutation(size)[: min(round(worth), left)]]
            left -= found.cases.shape[1]
        yield found
        if not left:
            return
