"""What an engine is: it looks at a job, and offers to answer it at some cost or declines."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Protocol

import numpy as np
from torch import Tensor

from causalzoo.inference.estimates import Estimate
from causalzoo.inference.settings import Settings
from causalzoo.inference.worlds import Question
from causalzoo.scm.errors import TooLargeError
from causalzoo.scm.model import Model
from causalzoo.scm.values import is_blank

# In about nanoseconds: "auto" is exact when all of it is cheap, or a row costs no more than sampling it.
_AFFORDABLE = 3e10
AFFORDABLE_A_ROW = 1e8


@dataclass(slots=True)
class Job:
    """A question with its evidence: one row, a cohort, or a cohort under each of some `draws`.

    `values` has an entry for each seen place. For a `single` row that is the index of a state, since its
    numbers are in `question.allowed`. Otherwise it is a column, of indices (-1 for a blank) or numbers (NaN).
    `draws` holds parameters with the draws along a first axis. The answer then has rows × draws rows, the
    draws fastest. `start` is where this piece begins in its cohort.
    """

    model: Model
    question: Question
    values: Sequence[Any]
    settings: Settings
    rows: int = 1
    single: bool = True
    draws: Mapping[str, Tensor] | None = None
    start: int = 0

    @property
    def columns(self) -> Sequence[np.ndarray]:
        return [np.array([code]) for code in self.values] if self.single else self.values

    @property
    def draw_count(self) -> int:
        return len(next(iter(self.draws.values()))) if self.draws else 1

    @property
    def seed(self) -> tuple[int, ...]:
        """The entropy of this piece's random numbers."""
        seed = int(self.settings.seeded().seed or 0)
        return (seed,) if self.single or self.draws else (seed, self.start)

    def complete(self) -> np.ndarray:
        """Which rows have no blank."""
        complete = np.ones(self.rows, bool)
        for column in self.columns:
            complete &= ~is_blank(column)
        return complete

    def take(self, rows: np.ndarray | slice) -> "Job":
        """Some rows of a cohort."""
        if not isinstance(rows, slice):
            return replace(self, values=[column.take(rows) for column in self.values], rows=len(rows))
        values, count = [column[rows] for column in self.values], len(range(self.rows)[rows])
        return replace(self, values=values, rows=count, start=self.start + rows.start)

    def afford(self, cost: float) -> None:
        """Decline an exact answer that takes `cost` for each row and draw, if sampling is much cheaper."""
        total = cost * self.rows * self.draw_count
        if self.settings.method == "auto" and cost > AFFORDABLE_A_ROW and total > _AFFORDABLE:
            raise TooLargeError("The exact answer costs more than sampling.")


class Offer(NamedTuple):
    """`answer` takes the job or, for a cohort, any piece of it, so it must pickle for an executor.

    `cost` is in about nanoseconds for each row and draw, and sets the size of the pieces. At 0 the job stays
    whole. With `rows`, a mask, the offer is for those rows of a cohort, and later engines get the others.
    """

    answer: Callable[[Job], Estimate]
    cost: float = 0.0
    rows: np.ndarray | None = None


class Engine(Protocol):
    """`methods` are the values of `method=` under which it is asked. An `exact` one must be affordable.

    It declines by offering None or, to say why, by raising NotExactError or TooLargeError. Its answer may
    raise them too. Every plain query passes each engine before its own, so declining must be quick.
    """

    methods: tuple[str, ...]
    exact: bool

    def offer(self, job: Job) -> Offer | None: ...
