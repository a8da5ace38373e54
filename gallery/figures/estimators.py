"""Figures of estimators side by side, and of what their weights rest on: overlap and balance."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter

from causalzoo.gallery.figures import style
from causalzoo.gallery.figures.studies import draw_forest
from causalzoo.queries.text.display import label_text
from causalzoo.queries.text.effects import SCALE_WORDS
from causalzoo.queries.text.estimators import BALANCED
from causalzoo.scm.values import as_number

_BINS = 40
_MOST_COVARIATES = 30


def draw_estimators(estimators: Any, given: Axes | None, truth: float | None) -> Axes:
    """The three that condition in the colour of seeing, and those that intervene in that of doing."""
    lines, scale = estimators.lines, estimators.effect.scale
    points = np.array([line[:3] for line in lines.values()]).T
    colours = [style.SEEING] * 3 + [style.DOING] * (len(lines) - 3)
    label = "estimate" if scale == "difference" else SCALE_WORDS[scale]
    truth = None if truth is None else as_number("truth", truth)
    return draw_forest(
        list(lines), points, estimators.title, label, scale, estimators.level, given, colours, truth
    )


def draw_overlap(weighting: Any, given: Axes | None) -> Axes:
    """Each group's histogram has its own total, so a small one shows beside a large one. Times are pooled."""
    records, scores = weighting.records, weighting.propensities()
    (name, *others), edges = scores, np.linspace(0, 1, _BINS + 1)
    state = label_text(records.model.mechanisms[name].states[weighting.treated(name)])
    text = f"{records.slices[name][0] if others and name in records.slices else name} = {state}"
    with style.chart(given, (6.8, 3.6), "Overlap") as (ax, keys):
        for sign, label, colour in ((1, text, style.VERMILION), (-1, "the others", style.BLUE)):
            counts = np.zeros(_BINS)
            for own, values in scores.items():
                rows = ~np.isnan(values) & ((records.columns[own] == weighting.treated(own)) == (sign > 0))
                counts += np.histogram(values[rows], edges, weights=records.weights[rows])[0]
            # On a root scale the few cases that carry the large weights still show.
            shares = sign * np.sqrt(counts / max(counts.sum(), 1e-300))
            keys[f"{label} ({counts.sum():,.0f})"] = ax.stairs(
                shares, edges, fill=True, color=colour, alpha=0.85
            )
        ticks = np.sqrt([0.01, 0.05, 0.1, 0.25, 0.5, 1])
        ax.set_yticks([tick for tick in (*-ticks, 0, *ticks) if ax.dataLim.y0 <= tick <= ax.dataLim.y1])
        ax.yaxis.set_major_formatter(FuncFormatter(lambda root, _: f"{root**2:.0%}"))
        ax.axhline(0, color="white", linewidth=0.8)
        ax.set(xlim=(0, 1), ylabel="share of each group")
        style.xlabel(ax, f"propensity score: the fitted chance of {text}" + ", at each time" * bool(others))
    return ax


def draw_balance(table: Any, given: Axes | None) -> Axes:
    sizes = table[["before", "after"]].abs().max(axis=1)
    worst = table.iloc[np.argsort(-sizes, kind="stable")[:_MOST_COVARIATES]]
    places, title = range(len(worst)), f"Balance: the worst {len(worst)} of {len(table)}"
    size = 6.8, 1.6 + 0.24 * len(worst)
    with style.chart(given, size, title if len(worst) < len(table) else "Balance") as (ax, keys):
        (keys["before weighting"],) = ax.plot(worst["before"], places, "o", color=style.SEEING, mfc="none")
        (keys["after"],) = ax.plot(worst["after"], places, "o", color=style.DOING)
        keys[f"within {BALANCED}"] = ax.axvspan(-BALANCED, BALANCED, color=style.FAINT, zorder=0)
        ax.axvline(0, color=style.BASELINE, linewidth=0.8, zorder=1)
        ax.set_xlabel("difference between the groups, in standard deviations")
        style.rows(ax, list(map(style.shortened, worst.index)), 9)
    return ax
