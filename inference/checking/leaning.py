"""Whether the cases agree on a number that the model draws afresh for each of them."""

import numpy as np

from causalzoo.inference.learning.cases import Cases
from causalzoo.inference.settings import Settings
from causalzoo.inference.solving import solve_rows
from causalzoo.inference.worlds import UNTOUCHED, Question
from causalzoo.scm.errors import SamplingError
from causalzoo.scm.model import Model

_ROWS, _PARTICLES = 300, 2000
_BEYOND_CHANCE = 5.0  # standard errors


def leans_one_way(model: Model, cases: Cases, name: str) -> bool:
    """Over many cases, a hidden variable's posterior averages to its prior. A shared one's does not."""
    some, target = cases.thinned(_ROWS), ((UNTOUCHED, name),)
    given = Question(target, tuple((UNTOUCHED, own) for own in cases.columns))
    settings = Settings(seed=0, samples=_PARTICLES, progress=False)
    usual = solve_rows(model, Question(target), [], 1, settings).means
    try:
        found = solve_rows(model, given, list(some.columns.values()), len(some), settings).means
    except SamplingError:
        return False
    assert found is not None and usual is not None
    leanings = np.nan_to_num(found[:, 0] - usual[0, 0])
    return abs(leanings.sum()) > _BEYOND_CHANCE * np.sqrt(leanings @ leanings)
