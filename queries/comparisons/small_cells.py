"""How many of a fit's cases an answer is conditional on, so that a page can withhold those about a few."""

from collections.abc import Sequence

import numpy as np

from causalzoo.inference.fit_record import Fit
from causalzoo.inference.learning.pooling import LEAST_GROUP
from causalzoo.inference.settings import Settings
from causalzoo.inference.solving import solve_one
from causalzoo.inference.worlds import UNTOUCHED, Allowed, Place, Question
from causalzoo.queries.effects.outcomes import measures
from causalzoo.queries.estimated import Asked
from causalzoo.scm.numeric import Continuous

Condition = tuple[Place, Allowed]
_SEEDED = Settings(seed=0, progress=False)


def conditions_of(asked: Asked) -> list[Condition]:
    """An answer's evidence. One value of a continuous variable picks no cases, since its neighbours count."""
    evidence, mechanisms = asked.evidence, asked.model.mechanisms
    seen = [
        (place, Allowed(((code, code),))) for place, code in zip(evidence.seen, evidence.values, strict=True)
    ]
    return [
        (place, allowed)
        for place, allowed in (*seen, *evidence.allowed)
        if mechanisms[place[1]].states
        or allowed.point is None
        or not isinstance(mechanisms[place[1]].law, Continuous)
    ]


def cases_with(fit: Fit, conditions: Sequence[Condition]) -> float:
    """A fit keeps no rows, so this is the number that it expects, or any smaller count that it recorded."""
    limits = [(name, allowed) for (world, name), allowed in conditions if world == UNTOUCHED]
    least = fit.report.cases * _probability(fit, tuple(conditions))
    for name, counts in fit.posterior.counts.items():
        parents = [fit.mechanisms[own] for own in fit.mechanisms[name].parents if fit.mechanisms[own].states]
        if counts.shape == tuple(len(own.states or ()) for own in parents):
            # A saved fit says only whether a count is under LEAST_GROUP (negative) or not.
            counts = np.select(
                [counts < 0, counts == LEAST_GROUP], [LEAST_GROUP - 1, fit.report.cases], counts
            )
            counts = np.minimum(counts, fit.report.cases)  # rows that need no data count as infinite
            axes = {own.name: axis for axis, own in enumerate(parents)}
            met = [(axes[own], allowed) for own, allowed in limits if own in axes]
            for axis, allowed in met:
                counts = np.moveaxis(
                    np.moveaxis(counts, axis, -1) * allowed.holds(np.arange(counts.shape[axis])), -1, axis
                )
            least = min(least, counts.sum()) if met else least
    return float(least)


def _probability(fit: Fit, conditions: tuple[Condition, ...]) -> float:
    """By the chain rule. Each beginning is remembered, since a page's questions share most of theirs."""

    def last_given_the_rest() -> float:
        before, ((world, name), allowed) = conditions[:-1], conditions[-1]
        if not (chance := _probability(fit, before)):
            return 0.0
        (event,) = measures(fit, [fit.mechanisms[name]], allowed)
        estimate = solve_one(event.model, Question(((world, event.name),), (), before), [], _SEEDED)
        means = estimate.means if estimate.means is not None else estimate.moments(estimate.domains or [])[0]
        return 0.0 if estimate.status[0] else chance * means.item()

    return fit.cache.remember((cases_with, conditions), last_given_the_rest) if conditions else 1.0
