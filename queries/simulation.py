"""Draw cases from a model."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from causalzoo.inference.predictive import cases
from causalzoo.inference.sampling.engine import forward
from causalzoo.inference.settings import Settings
from causalzoo.inference.worlds import UNTOUCHED
from causalzoo.progress import watched
from causalzoo.queries.asking import pose, refusal
from causalzoo.queries.estimated import Asked
from causalzoo.queries.evidence import Given, is_cohort
from causalzoo.queries.interventions import Do, world_of
from causalzoo.queries.rungs import Source
from causalzoo.scm.errors import QueryError, TooLargeError
from causalzoo.scm.model import Model, Variable
from causalzoo.scm.opaque import Opaque
from causalzoo.scm.options import check_whole
from causalzoo.scm.reading import as_model
from causalzoo.scm.values import state_numbers

if TYPE_CHECKING:
    import pandas as pd

MOST_ROWS = 10**10
MOST_CELLS = 2**31  # in one DataFrame
_CELLS_A_CHUNK = 2**24


@watched
def simulate(
    model: Source,
    n: int,
    do: Do = None,
    seed: int | None = None,
    device: str | None = None,
    given: Given = None,
) -> "pd.DataFrame":
    """`n` cases of the world that `do` makes: a column a variable, holding state labels or numbers.

    `given` is what really happened, as in `counterfactual`: the cases are then like that one.
    """
    import pandas as pd

    model = as_model(model)
    check_whole("n", n, 0, MOST_ROWS)
    if n * len(model.mechanisms) > MOST_CELLS:
        raise TooLargeError(
            f"{n:,} cases of {len(model.mechanisms)} variables pass the limit of {MOST_CELLS:,} cells in "
            "memory. `causalzoo simulate` streams them to a file."
        )
    return pd.concat(simulate_chunks(model, n, do, seed, device, given))


def simulate_chunks(
    model: Model,
    n: int,
    do: Do = None,
    seed: int | None = None,
    device: str | None = None,
    given: Given = None,
) -> Iterator["pd.DataFrame"]:
    """The rows of `simulate`, some at a time."""
    import pandas as pd

    check_whole("n", n, 0, MOST_ROWS)
    settings, world = Settings(seed=seed, device=device).seeded(), world_of(model, do)
    if is_cohort(given):
        raise QueryError("simulate takes one case as given=, not a cohort. Ask once for each row.")
    asked = pose(model, [(world, name) for name in model.variables], [(UNTOUCHED, given)], settings)
    weighed, start = asked.question.evidence or isinstance(asked.model, Opaque), 0
    for columns in _given(asked, n) if weighed else _prior(asked, n):
        pairs = zip(map(model.variable, model.variables), columns, strict=True)
        rows = pd.RangeIndex(start, start := start + len(columns[0]))
        yield pd.DataFrame({one.name: labelled(one, codes) for one, codes in pairs}, rows, copy=False)


def _prior(asked: Asked, n: int) -> Iterator[Sequence[np.ndarray]]:
    model, question, _, settings = asked
    size = max(_CELLS_A_CHUNK // len(question.targets), 2**15)
    for start in range(0, max(n, 1), size):
        yield forward(
            model, question.targets, min(size, n - start), (int(settings.seed or 0), start), settings.device
        )


def _given(asked: Asked, n: int) -> Iterator[Sequence[np.ndarray]]:
    model, question, evidence, settings = asked
    for found in cases(model, question, evidence.values, n, settings):
        if found.cases is None or found.status[0]:
            raise refusal(asked, found)
        yield list(found.cases[0].T)


def drawn(model: Model, names: Sequence[str], n: int, seed: int) -> dict[str, np.ndarray]:
    """Some variables' natural values in `n` cases, as indices of states or as numbers."""
    return dict(zip(names, forward(model, [(UNTOUCHED, name) for name in names], n, (seed,)), strict=True))


def labelled(variable: Variable, codes: np.ndarray) -> Any:
    """An engine's column as users see it: numbers stay numbers, and other labels are categories."""
    import pandas as pd

    if getattr(variable, "dated", False):
        return pd.to_datetime(codes, unit="D")
    if codes.dtype.kind == "f" and (absent := np.isnan(codes)).any():  # declared on some branches only
        column = pd.Series(labelled(variable, np.nan_to_num(codes)))
        return (column.convert_dtypes() if column.dtype.kind in "ib" else column).mask(absent).array
    if variable.states is None:
        return codes.astype(np.int64) if variable.whole else codes
    codes = codes.astype(np.intp) if codes.dtype.kind == "f" else codes
    states: Sequence[Any] = variable.states
    if state_numbers(variable) and len(set(map(type, states))) == 1:
        return np.array(states).take(codes)
    if None in states:  # which no category may be
        return pd.Index(np.fromiter(states, object).take(codes), dtype=object)
    return pd.Categorical.from_codes(codes, pd.Index(states, tupleize_cols=False), validate=False)
