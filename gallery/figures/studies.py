"""The figures of a study: curves with bands, forest plots and sensitivity."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter, PercentFormatter, StrMethodFormatter

from causalzoo.gallery.figures import style
from causalzoo.inference.fit_record import is_fitted
from causalzoo.queries.text.display import label_text, number_text
from causalzoo.queries.text.effects import SCALE_WORDS

_MOST_MARKED = 25  # points of a curve
_MOST_BENCHMARKS = 4
_ARMS = (style.VERMILION, style.BLUE)


def draw_curve(curve: Any, given: Axes | None, arms: Mapping[str, Any]) -> Axes:
    """A line with its band over an axis of numbers, and otherwise a whisker for each label."""
    scale = None if arms else curve.scale
    label = (
        f"{SCALE_WORDS[scale]} in {curve.outcome}".replace("ratio in", "ratio of") if scale else curve.outcome
    )
    label = label.replace("Mean of", "mean of")
    if curve.axis.dtype.kind not in "iuf":
        labels = list(map(label_text, curve.axis))
        return draw_forest(labels, curve.points, curve.title, label, scale, curve.level, given)
    x, order = np.asarray(curve.beside.get("time", curve.axis)), np.argsort(curve.axis)
    marker = "o" if len(x) <= _MOST_MARKED else None
    title = f"{curve.outcome} under each policy" if arms else curve.title
    with style.chart(given, (6.8, 4.0), title) as (ax, keys):
        for (name, own), colour in zip((arms or {"the model": curve}).items(), _ARMS, strict=False):
            estimate, lower, upper = (column[order] for column in own.points[:3])
            (keys[name],) = ax.plot(x[order], estimate, color=colour, marker=marker, markersize=4)
            if np.isfinite(upper).any():
                ax.fill_between(x[order], lower, upper, color=colour, alpha=0.18, linewidth=0)
        if "observed" in curve.beside and not scale:
            if not np.array_equal(curve.beside["natural"], curve.points.estimate):
                (keys["the natural course"],) = ax.plot(x, curve.beside["natural"], "--", color=style.MUTED)
            look: Any = (
                {"marker": "x", "linestyle": ""} if marker else {"drawstyle": "steps-post", "linewidth": 1}
            )
            (keys["observed"],) = ax.plot(x, curve.beside["observed"], color=style.INK, **look)
        _no_effect(ax, "y", scale)
        ax.xaxis.set_major_locator(MaxNLocator(integer=bool((x == x.round()).all()), steps=[1, 2, 5, 10]))
        ax.set_xlabel("time" if "time" in curve.beside else str(curve.axis.name), **style.LITERAL)
        band = f"\nwith its {100 * curve.level:g}% interval" * bool(np.isfinite(curve.points.upper).any())
        ax.set_ylabel(style.shortened(label, 44) + band, **style.LITERAL)
        if len(keys) == 1:
            keys.clear()
    return ax


def draw_ratio(ratio: Any, given: Axes | None) -> Axes:
    ends = ratio.interval() if is_fitted(ratio.asked.model) else (math.nan, math.nan)
    points = np.array([[ratio.value, *ends]]).T
    return draw_forest([""], points, ratio.title, SCALE_WORDS[ratio.scale], ratio.scale, 0.95, given)


def draw_forest(
    labels: Sequence[str],
    points: Any,
    title: str,
    label: str,
    scale: str | None,
    level: float,
    given: Axes | None,
    colours: Any = style.DOING,
    truth: float | None = None,
) -> Axes:
    """A line for each label. `points` holds the estimates, and then the ends of their intervals."""
    (estimate, lower, upper), places = points[:3], range(len(labels))
    with style.chart(given, (6.8, 1.4 + 0.36 * len(labels)), title) as (ax, keys):
        ax.scatter(estimate, places, color=colours)
        ax.update_datalim([(end, 0) for end in (*lower, *upper)])  # which skips those that are not finite
        for place, value, low, high in zip(places, estimate, lower, upper, strict=True):
            number, *ends = (f"{x:.3g}" if abs(x) < 1000 else number_text(x) for x in (value, low, high))
            text = number + f" [{', '.join(ends)}]" * (not math.isnan(high))
            text = "no estimate" if math.isnan(value) else text.replace("-", "−")
            style.beside(ax, 1, place, text, ax.get_yaxis_transform(), fontsize=9)
        if truth is not None:
            keys["the truth"] = ax.axvline(truth, color=style.INK, linestyle="--", linewidth=1, zorder=1)
        _no_effect(ax, "x", scale)
        left, right = np.clip([lower, upper], *ax.set_xlim(ax.get_xlim()))
        ax.hlines(places, left, right, colours)
        style.rows(ax, list(map(style.shortened, labels)))
        style.xlabel(ax, label + f", with its {100 * level:g}% interval" * bool(np.isfinite(upper).any()))
    return ax


def _no_effect(ax: Axes, axis: str, scale: str | None) -> None:
    """A line at no effect. Ratios get a logarithmic axis, on which halving is as far as doubling."""
    if scale is None:
        return
    (ax.axhline if axis == "y" else ax.axvline)(
        float(scale != "difference"), color=style.BASELINE, linewidth=0.8, zorder=0
    )
    low, high = getattr(ax.dataLim, f"interval{axis}")
    if scale != "difference" and 0 < 3 * low < high:
        ax.set(**{f"{axis}scale": "log"})
        own = getattr(ax, f"{axis}axis")
        own.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 200 * low else (1,)))
        own.set_major_formatter(StrMethodFormatter("{x:g}"))
        own.set_minor_formatter(NullFormatter())


def draw_sensitivity(found: Any, given: Axes | None) -> Axes:
    """What each strength of confounder leaves or, without a robustness value, the E-value's curve."""
    with style.chart(given, (6.4, 5.2), f"Sensitivity. {found.title}") as (ax, keys):
        (_risk_ratios if found.obstacle else _shares)(ax, found, keys)
    return ax


def _shares(ax: Axes, found: Any, keys: style.Keys) -> None:
    strongest = found.benchmarks.head(_MOST_BENCHMARKS)
    widths = np.minimum(np.maximum(2 * found.robustness, 1.3 * strongest.iloc[:, :2].max().fillna(0)), 0.99)
    x, y = np.meshgrid(*(np.linspace(0, 1, 150) ** 2 * max(width, 0.01) for width in widths))
    left = found.adjusted(x, y)
    levels = [
        own
        for own in MaxNLocator(8).tick_values(*np.quantile(left, [0.02, 0.98]))
        if abs(own) > 1e-9 * np.ptp(left)
    ]
    lines = ax.contour(x, y, left, levels, colors=style.BASELINE, linewidths=0.8, linestyles="-")
    ax.clabel(lines, fmt=lambda value: number_text(value).replace("-", "−"), fontsize=8, colors=style.MUTED)
    edges = {
        "the effect is gone": (found.difference, "-"),
        "its interval reaches zero": (found.limit_difference, "--"),
    }
    for label, (value, dashes) in edges.items():
        if value:
            ax.contour(x, y, left, [found.difference - value], colors=style.VERMILION, linestyles=dashes)
            (keys[label],) = ax.plot([], [], dashes, color=style.VERMILION)
    colours = style.BLUE, style.GREEN, style.ORANGE, style.PURPLE
    for (name, own), marker, colour in zip(strongest.iterrows(), "Dos^", colours, strict=False):
        point = ax.plot(*own.iloc[:2], marker, color=colour, clip_on=False, zorder=3)
        keys[f"as strong as {name}"] = point[0]
    ax.set_xlabel("share of the treatment's variance that the confounder explains")
    ax.set_ylabel("share of the outcome's")
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_formatter(PercentFormatter(1))


def _risk_ratios(ax: Axes, found: Any, keys: style.Keys) -> None:
    most = 2.5 * min(found.e_value, 1e6)
    pairs = {
        "estimate": (found.risk_ratio, found.e_value, "-"),
        "interval": (found.limit_ratio, found.limit_e_value, "--"),
    }
    for label, (ratio, e_value, dashes) in pairs.items():
        if ratio and ratio != 1:
            ratio = max(ratio, 1 / ratio)
            x = ratio + np.geomspace(1e-4, most, 400)
            (keys[f"{label}: E-value {e_value:.2f}"],) = ax.plot(
                x, ratio * (x - 1) / (x - ratio), dashes, color=style.VERMILION
            )
            ax.plot(e_value, e_value, "o", color=style.VERMILION)
    ax.set(xlim=(1, most), ylim=(1, most))
    ax.set(xlabel="the confounder's risk ratio with the treatment", ylabel="with the outcome")
