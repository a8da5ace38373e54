"""How strongly each variable goes with failure: what the records alone would point at."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from causalzoo.inference.planning.correlations import cramers_v, in_records, point_biserial
from causalzoo.inference.planning.decisions.single_changes import when_seen
from causalzoo.inference.worlds import UNTOUCHED
from causalzoo.queries.answers import Answer
from causalzoo.queries.asking import ask
from causalzoo.queries.attribution.runs import MANY, Failure, Log, chances
from causalzoo.scm.errors import NotExactError, TooLargeError


def in_log(log: Log, name: str) -> float:
    discrete = log.failure.model.mechanisms[name].states is not None
    return in_records(log.columns[name], log.failed, discrete) if name in log.columns else math.nan


def all_in_model(failure: Failure, names: Sequence[str]) -> dict[str, float]:
    """For some discrete variables, or nothing where they are better asked singly."""
    if len(names) >= MANY:
        with suppress(NotExactError, TooLargeError):
            splits = when_seen(failure.model, names, (failure.flag, 0))
            return {name: cramers_v(*split) for name, split in splits.items()}
    return {}


def in_model(failure: Failure, name: str, options: Mapping[str, Any]) -> float:
    def seen(target: str, given: Mapping[str, Any] | None = None) -> Any:
        return Answer(*ask(failure.model, [(UNTOUCHED, target)], [(UNTOUCHED, given)], options))

    share = float(chances(seen(failure.flag), 0)[0])
    if not 0 < share < 1:
        return math.nan
    overall, among = seen(name), seen(name, failure.given)
    if failure.model.mechanisms[name].states is not None:
        return cramers_v(overall.estimate.probs[0], share * among.estimate.probs[0])
    varies = overall.sd > 1e-12 * abs(overall.mean)
    return point_biserial((among.mean - overall.mean) / overall.sd, share) if varies else math.nan
