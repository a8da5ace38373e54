"""The figure of the three rungs side by side."""

import numpy as np
from matplotlib.axes import Axes

from causalzoo.gallery.figures import style
from causalzoo.gallery.figures.answers import Line, draw_lines, sampled_text
from causalzoo.gallery.figures.readings import Reading, focus, read
from causalzoo.queries.comparisons.ladder import Ladder
from causalzoo.queries.text.comparisons.numbers import Figures, figures_of
from causalzoo.queries.text.comparisons.summary import RUNG_NAMES
from causalzoo.queries.text.comparisons.words import Wording
from causalzoo.queries.text.phrases import listed
from causalzoo.scm.errors import QueryError

MOST_GROUPS = 5
_UNSEEN = 5e-4  # a chance whose bar has no width
_COLOURS = (style.BASELINE, style.SEEING, style.DOING, style.IMAGINING)


def telling_columns(figures: Figures, most: int) -> list[int]:
    """The outcomes on which the rungs differ most or, where they agree, the likeliest."""
    highest, lowest = np.fmax.reduce(figures.values), np.fmin.reduce(figures.values)
    return sorted(np.lexsort((-highest, (lowest - highest).round(9)))[:most].tolist())


def _readings(comparison: Ladder, figures: Figures) -> list[Reading | None]:
    """The baseline and the three rungs in the same columns, each of one row, or None without an answer."""
    single = comparison.imagining.asked.evidence.index is None
    readings: list[Reading | None] = []
    for answer, values in zip(comparison.answers, figures.values, strict=True):
        if answer is None or np.isnan(values).all():
            readings.append(None)
        elif single and (figures.states is None or answer.states == figures.states):
            readings.append(read(answer))
        else:
            readings.append(Reading(figures.headings, values[None], figures.states is not None))
    return readings


def draw_comparison(comparison: Ladder, ax: Axes | None = None) -> Axes:
    """The baseline and the three rungs, for each state of the target or for its mean."""
    readings = _readings(comparison, figures := figures_of(comparison))
    first, columns = readings[0], telling_columns(figures, MOST_GROUPS)
    if first is None:
        raise QueryError("No row has an answer on every rung, so there is nothing to draw. Check the rows.")
    if first.by_state and len(first.labels) == 2:
        columns = [focus(first.labels)]
    elif first.by_state:
        columns = [own for own in columns if np.nanmax(figures.values[:, own]) >= _UNSEEN] or columns
    names, lines = listed(variable.name for variable in comparison.doing.variables), []
    for column in columns:
        state = first.labels[column]
        heading = f"{names} = {state}" if first.by_state and len(state) < 3 else state
        lines += [Line(heading)] * (len(columns) > 1)
        lines += [Line(*own, column) for own in zip(RUNG_NAMES, _COLOURS, readings, strict=True)]
    if not first.by_state:
        label = f"mean of {names}"
    elif len(columns) == 1:
        label = f"P({names} = {first.labels[columns[0]]})"
    else:
        label = "probability"
    if 1 < len(columns) < len(first.labels):
        label += f": the {len(columns)} of {len(first.labels):,} that differ most"
    if comparison.imagining.asked.evidence.index is not None:
        label += ", averaged over the rows that every rung answers"
    label += sampled_text([answer for answer in comparison.answers if answer])
    return draw_lines(lines, _title(Wording(comparison, figures)), label, False, ax)


def _title(wording: Wording) -> str:
    title = f"{wording.target} if we {wording.action()}" + f", given {wording.given}" * bool(wording.given)
    if not wording.facts:
        return title
    known = len(wording.comparison.imagining.asked.question.evidence)
    facts = wording.facts if len(wording.facts) <= 100 else f"{known} known values"
    return f"{title}\nImagined for a case with {facts}"
