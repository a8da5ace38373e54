"""Whether weighting makes the treated like the untreated: standardised differences of the covariates."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from causalzoo.inference.estimators.records import Records
from causalzoo.inference.estimators.stages import Stage, causes_of
from causalzoo.inference.estimators.weighting import Chances, Weights
from causalzoo.inference.worlds import World
from causalzoo.scm.values import is_blank


class Balance(NamedTuple):
    """Of a covariate, or of the share in one `state` of it, when a `treatment` is given.

    The means are unweighted. `before` and `after` weighting are differences in standard deviations.
    """

    treatment: str
    covariate: str
    state: int | None
    treated: float
    untreated: float
    before: float
    after: float


def balance(
    records: Records,
    stages: Sequence[Stage],
    worlds: Sequence[World],
    chances: Chances,
    weights: Sequence[Sequence[Weights]],
    treated: Mapping[str, int],
) -> Iterator[Balance]:
    """At each treatment, of the cases that have followed either policy so far.

    Of two states, the `treated` one is set against the other. Of more, those who do as the first policy says
    are set against those who do as the second says or, where that makes no two groups, against the rest.
    """
    for place, stage in enumerate(stages):
        if (name := stage.treatment) is None or name in records.ends:
            continue
        sets = [arm for arm, world in enumerate(worlds) if name in world.settings]
        wanted, usual = (
            [records.under(worlds[arm].settings[name], name) for arm in sets],
            chances.treatments[name],
        )
        if usual.shape[1] == 2:
            wanted = [
                np.broadcast_to(own, usual.shape) for own in np.eye(2)[[treated[name], 1 - treated[name]]]
            ]
        elif not wanted[1:] or np.array_equal(wanted[0], wanted[1]):
            wanted[1:] = [1 - wanted[0]]
        earlier = records.weights * stage.at_risk * sum(weights[arm][place].before for arm in sets)
        tilt = usual[:, records.among[1]] if records.among else 1.0
        groups = [records.of_recorded(name, own) for own in wanted]
        plain = [records.weights * (earlier > 0) * own for own in groups]
        weighted = [
            earlier * tilt * own / np.maximum((usual * want).sum(1), 1e-300)
            for own, want in zip(groups, wanted, strict=True)
        ]
        for covariate in causes_of(records, name) if records.treatments[1:] else stage.history:
            column, size = records.columns[covariate], records.size(covariate)
            seen = ~is_blank(column)
            if not all(own[seen].any() for own in plain) or not np.ptp(column[seen & (earlier > 0)]):
                continue
            for state in [None] if size is None else range(size == 2, size):
                values = (column if state is None else column == state)[seen]
                means, after = (
                    [np.average(values, weights=own[seen]) for own in pair] for pair in (plain, weighted)
                )
                squares = [
                    np.average((values - mean) ** 2, weights=own[seen])
                    for mean, own in zip(means, plain, strict=True)
                ]
                spread = np.sqrt(np.mean(squares)) or values.std() or 1.0
                gaps = ((first - second) / spread for first, second in (means, after))
                yield Balance(name, covariate, state, *means, *gaps)
