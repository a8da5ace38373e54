"""Figures of a cohort's answers: a line for each of a few rows, or a histogram of many."""

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from causalzoo.gallery.figures import style
from causalzoo.gallery.figures.readings import Reading, focus, read, rung_colour
from causalzoo.queries.estimated import Estimated
from causalzoo.queries.text.display import label_text
from causalzoo.queries.text.effects import SCALE_WORDS
from causalzoo.queries.text.phrases import listed

MOST_LINES = 20
_MARKERS, _DASHES = "osD^v", ("-", "--", ":", "-.", (0, (5, 1, 1, 1, 1, 1)))


def draw_cohort(answer: Estimated, title: str, given: Axes | None = None) -> Axes:
    """Rows without an answer are counted under the axis."""
    reading, rows = read(answer, ranges=False), answer.asked.rows
    answered = answer.estimate.status == 0
    series = _series(answer, reading, answered)
    few = rows <= MOST_LINES
    names = listed(variable.name for variable in answer.variables)
    label = f"mean of {names}"
    if reading.by_state:
        label = f"P({names} = {reading.labels[next(iter(series))]})" if len(series) == 1 else f"P({names})"
    if answer.asked.question.signs is not None:
        label = f"difference in {label}" if answer.scale == "difference" else SCALE_WORDS[answer.scale]
    if 1 < len(series) < len(reading.labels):
        label += f": the largest {len(series)} of {len(reading.labels):,}"
    if not answered.all():
        label += f"\n{(~answered).sum():,} of {rows:,} rows have no answer"
    with style.chart(given, (6.8, 1.8 + 0.26 * rows if few else 3.6), title) as (ax, keys):
        if few:
            handles = _dots(ax, reading, series, list(map(label_text, answer.asked.evidence.index)))
        else:
            handles = _histograms(ax, reading.values[answered], series)
        style.xlabel(ax, label)
        if len(series) > 1:
            keys.update(zip((reading.labels[column] for column in series), handles, strict=True))
    return ax


def _series(answer: Estimated, reading: Reading, answered: np.ndarray) -> dict[int, str]:
    """The columns to draw, with their colours."""
    if len(reading.labels) == 1 or (reading.by_state and len(reading.labels) == 2):
        return {focus(reading.labels): rung_colour(answer)}
    sizes = np.abs(reading.values[answered]).sum(0)
    return dict(zip(sorted(np.argsort(-sizes, kind="stable")[: len(_MARKERS)]), style.PALETTE, strict=False))


def _dots(ax: Axes, reading: Reading, series: dict[int, str], index: list[str]) -> list[Artist]:
    style.rows(ax, list(map(style.shortened, index)))
    ax.grid(axis="y", color=style.tint(style.MUTED))
    return [
        ax.plot(reading.values[:, column], range(len(index)), marker, color=colour, label="_value")[0]
        for (column, colour), marker in zip(series.items(), _MARKERS, strict=False)
    ]


def _histograms(ax: Axes, values: np.ndarray, series: dict[int, str]) -> list[Artist]:
    shown = values[:, list(series)]
    # Equal answers differ by rounding, and numpy cannot cut so narrow a range into bins.
    alike = shown.size and np.ptp(shown) <= 1e-9 * np.abs(shown).max()
    middle, room = (shown.flat[0], 0.05 * abs(shown.flat[0]) or 0.05) if alike else (0, 0)
    edges = np.histogram_bin_edges(shown, 31, (middle - room, middle + room) if alike else None)
    ax.set_ylabel("rows")
    handles: list[Artist] = []
    for (column, colour), dashes in zip(series.items(), _DASHES, strict=False):
        look = {"fill": True} if len(series) == 1 else {"linestyle": dashes, "linewidth": 1.8}
        handles.append(ax.stairs(np.histogram(values[:, column], edges)[0], edges, color=colour, **look))
    return handles
