"""Bounds for every row of a cohort. Equal rows are bounded once."""

from collections.abc import Sequence

import numpy as np

from causalzoo.inference.batches import each
from causalzoo.inference.bounding.engine import bound_row
from causalzoo.inference.bounding.terms import Effort, Range
from causalzoo.inference.rows import distinct_rows
from causalzoo.inference.settings import Settings
from causalzoo.inference.worlds import Question, couplings, twin_of
from causalzoo.progress import progress_bar
from causalzoo.scm.errors import TooLargeError
from causalzoo.scm.model import Model

_PIECE = 16  # rows


def bound_rows(
    model: Model,
    question: Question,
    columns: Sequence[np.ndarray],
    wanted: np.ndarray,
    points: np.ndarray,
    by_state: bool,
    effort: Effort,
    settings: Settings,
) -> Range:
    """Bounds shaped like `points`, which stand for the rows that are not `wanted` or rest on no coupling."""
    if not any(couplings(twin_of(model, term).copies()) for term in question.terms):
        return Range(points, points, True)
    columns = [column[wanted] for column in columns]
    count = int(wanted.sum())
    # A single question has no need of pandas, which is slow to import.
    first, inverse = distinct_rows(columns, count) if count > 1 else (np.arange(count),) * 2
    if len(first) > effort.rows:
        raise TooLargeError(
            f"Bounds take up to {effort.rows:,} distinct rows, not {len(first):,}. Pass fewer."
        )
    rows = np.empty((len(first), len(columns)))
    for position, column in enumerate(columns):
        own = column[first]
        rows[:, position] = own if own.dtype.kind == "f" else np.where(own < 0, np.nan, own)
    pieces = (
        (model, question, rows[at : at + _PIECE], by_state, effort) for at in range(0, len(rows), _PIECE)
    )
    found: list[Range | None] = []
    with progress_bar(len(rows), "rows", settings.progress) as advance:
        for piece in each(_bound_piece, pieces, settings.executor):
            found += piece
            advance(len(piece))
    ends = np.stack([points[wanted][first]] * 2)
    for place, one in enumerate(found):
        if one is not None:
            ends[:, place] = one.lower, one.upper
    lower, upper = points.copy(), points.copy()
    lower[wanted], upper[wanted] = ends[:, inverse]
    return Range(lower, upper, all(one is None or one.sharp for one in found))


def _bound_piece(
    model: Model, question: Question, rows: np.ndarray, by_state: bool, effort: Effort
) -> list[Range | None]:
    twin = twin_of(model, question)
    return [bound_row(model, question, twin, row, by_state, effort) for row in rows.tolist()]
