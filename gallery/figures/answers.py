"""Figures of one answer, and of the three rungs side by side."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from causalzoo.gallery.figures import style
from causalzoo.gallery.figures.cohorts import draw_cohort
from causalzoo.gallery.figures.readings import Reading, read, rung_colour
from causalzoo.inference.distributions import Mixture
from causalzoo.queries.estimated import Estimated

MOST_BARS = 20


@dataclass(frozen=True)
class Line:
    """One line of a chart: a heading if it has no colour, and otherwise one of a reading's values."""

    label: str
    colour: str = ""
    reading: Reading | None = None
    column: int = 0


def draw_answer(
    answer: Estimated, title: str, ax: Axes | None = None, mixture: Mixture | None = None
) -> Axes:
    """Chances as bars, or a number as its mean and spread, with any interval and bounds."""
    if mixture is not None and (answer.asked.evidence.index is not None or mixture.sd()[0] > 0):
        return _draw_density(answer, title, ax, mixture)
    if answer.asked.evidence.index is not None:
        return draw_cohort(answer, title, ax)
    reading, signed = read(answer), answer.asked.question.signs is not None
    shown = np.sort(np.argsort(-np.abs(reading.values[0]), kind="stable")[:MOST_BARS])
    lines = [Line(reading.labels[column], rung_colour(answer), reading, column) for column in shown]
    what = "probability" if reading.by_state else "mean"
    label = f"difference in {what}" if signed else what
    if len(shown) < len(reading.labels):
        label += f": the largest {len(shown)} of {len(reading.labels):,}"
    return draw_lines(lines, title, label + sampled_text([answer]), signed, ax)


def _draw_density(answer: Estimated, title: str, given: Axes | None, mixture: Mixture) -> Axes:
    """Above the mean, with its interval. A cohort's is that of a case from a row at random."""
    colour, name = rung_colour(answer), answer.variables[0].name
    points, heights = mixture.pooled().curve()
    with style.chart(given, (6.8, 3.4), title) as (ax, keys):
        ax.fill_between(points, heights, color=style.tint(colour, 0.3), linewidth=0)
        ax.plot(points, heights, color=colour, label="_density")
        drop = 0.12 * heights.max()
        if answer.asked.evidence.index is None and not (reading := read(answer)).by_state:
            mean = reading.values[0, 0]
            (keys["mean"],) = ax.plot(mean, -drop, "o", color=colour, markersize=9, label="_value")
            for own in (own for own in reading.ranges if own.kind == "interval"):
                keys[own.label] = _range(ax, -drop, own.kind, own.lower[0, 0], own.upper[0, 0])
            ax.annotate(reading.text(mean), (mean, -drop), (0, -16), "data", "offset points", ha="center")
        ax.set(ylim=(-3 * drop * bool(keys), 9 * drop), yticks=[], ylabel="density")
        ax.spines[["left", "top", "right"]].set_visible(False)
        label = name if answer.asked.question.signs is None else f"one case's difference in {name}"
        style.xlabel(ax, label + sampled_text([answer]))
    return ax


def sampled_text(answers: Sequence[Estimated]) -> str:
    errors = [np.nanmax(answer.stderr) for answer in answers if answer.method != "exact"]
    return f"\nsampled, standard error up to {max(errors):.2g}" if errors else ""


def draw_lines(lines: list[Line], title: str, label: str, signed: bool, given: Axes | None) -> Axes:
    height = 1.55 + (0.36 if len(lines) < 7 else 0.26) * len(lines)
    with style.chart(given, (6.8, height), title) as (ax, keys):
        for y, line in enumerate(lines):
            if line.reading:
                keys |= _mark(ax, y, line, line.reading, signed)
            elif line.colour:
                style.beside(ax, 0, y, "never seen", ax.get_yaxis_transform(), color=style.MUTED)
        style.rows(ax, [style.shortened(line.label) for line in lines])
        for line, text in zip(lines, ax.get_yticklabels(), strict=True):
            text.set(weight="normal" if line.colour else "bold")
        ax.spines[["left", "top", "right"]].set_visible(False)
        _limit(ax, any(line.reading and line.reading.by_state for line in lines), signed)
        style.xlabel(ax, label)
    return ax


def _mark(ax: Axes, y: int, line: Line, reading: Reading, signed: bool) -> style.Keys:
    value, keys = reading.values[0, line.column], style.Keys()
    reach = [value]
    text = reading.text(value, signed)
    for own in reading.ranges:
        ends = [own.lower[0, line.column], own.upper[0, line.column]]
        if np.isfinite(ends).all():
            reach += ends
            keys[own.label] = _range(ax, y, own.kind, *ends)
        else:
            text += f"\n{own.label}: unlimited"
    if reading.by_state or signed:
        ax.barh(y, value, 0.64, color=line.colour, label="_value")
    else:
        if reading.spreads is not None and (sd := reading.spreads[0, line.column]) > 0:
            reach += [value - sd, value + sd]
            ax.barh(y, 2 * sd, 0.5, value - sd, color=style.tint(line.colour, 0.3))
            keys["± 1 standard deviation"] = Patch(color=style.tint(style.MUTED, 0.3))
        ax.plot(value, y, "o", color=line.colour, markersize=9, label="_value")
    style.beside(ax, max(*reach, 0) if signed else max(reach), y, text)
    return keys


def _range(ax: Axes, y: float, kind: str, lower: float, upper: float) -> Patch | Line2D:
    """An interval is a whisker, and bounds are a dashed frame."""
    if kind == "interval":
        ax.plot([lower, upper], [y, y], "|-", color=style.INK, linewidth=1.3, zorder=4, label="_interval")
        return Line2D([], [], color=style.INK, linewidth=1.3)
    frame = ax.barh(y, upper - lower, 0.86, lower, zorder=3)[0]
    frame.set(facecolor="none", edgecolor=style.INK, linestyle=(0, (2, 1.5)), linewidth=0.9)
    return frame


def _limit(ax: Axes, by_state: bool, signed: bool) -> None:
    """Leave room on the right for the numbers, but put no tick on a chance above 1."""
    low, high = ax.dataLim.intervalx
    if by_state or signed:
        low, high = min(low, 0), max(high, 0)
        ax.axvline(0, color=style.MUTED, linewidth=0.8)
    span = (high - low) or abs(high) or 1
    left = 0 if by_state and not signed else low - 0.05 * span
    ax.set_xlim(left, high + 0.2 * span)
    ax.locator_params(axis="x", nbins=6)
    if by_state:
        ax.set_xticks([tick for tick in ax.get_xticks() if left <= tick <= min(high + 0.2 * span, 1.0001)])
