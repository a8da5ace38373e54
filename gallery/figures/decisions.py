"""Figures of a policy, of the value of information, and of a choice under doubt."""

import itertools
import textwrap
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Rectangle

from causalzoo.gallery.figures import style
from causalzoo.queries.text.display import number_text
from causalzoo.queries.text.policies import Shown, policy_notes, shown_rules

MOST_LINES, MOST_BARS, MOST_DOTS = 20, 20, 200
_LETTER, _LINE = 0.085, 0.24  # inches
_TICK: dict[str, Any] = {"color": style.VERMILION, "markersize": 16, "markeredgewidth": 2.5}


def draw_policy(policy: Any, ax: Axes | None = None) -> Axes:
    """Each rule as a table, with a colour for each action."""
    shown = shown_rules(policy, MOST_LINES)
    tables, notes = [one.rows() for one in shown], policy_notes(policy, shown)
    widths = [[max(map(len, column)) + 3 for column in zip(*rows, strict=True)] for rows in tables]
    width = max([40, *map(sum, widths)])
    notes = [line for note in notes for line in textwrap.wrap(note, width + 10)]
    height = sum(len(rows) + 0.7 for rows in tables) + len(notes)
    ax = style.axes(ax, (width * _LETTER + 0.2, height * _LINE + 0.2))
    with style.styled():
        top, colours = 0.0, dict[str, str]()
        for one, own in zip(shown, widths, strict=True):
            _draw_rule(ax, one, top, [0, *itertools.accumulate(own)], colours)
            top += len(one.rows()) + 0.7
        for line, note in enumerate(notes):
            ax.text(1, top + line, note, color=style.MUTED, size=8, va="center", **style.LITERAL)
        ax.set(xlim=(0, width), ylim=(max(height, 1) - 0.5, -0.6))
        ax.set_axis_off()
    return ax


def _draw_rule(ax: Axes, shown: Shown, top: float, edges: list[int], colours: dict[str, str]) -> None:
    action = len(shown.reads)
    ax.plot([0, edges[-2]], [top + 0.5] * 2, color=style.MUTED, linewidth=0.8)
    for line, row in enumerate(shown.rows()):
        if line and row[action] and ", " not in row[action]:
            colour = colours.setdefault(row[action], style.PALETTE[len(colours) % len(style.PALETTE)])
            corner, across = (edges[action], top + line - 0.44), edges[action + 1] - edges[action]
            ax.add_patch(Rectangle(corner, across, 0.88, color=style.tint(colour, 0.3), linewidth=0))
        for column, text in enumerate(row):
            quiet = column > action or (text == "any" and column < action)
            look: dict[str, Any] = {
                "color": style.MUTED if quiet else style.INK,
                "weight": "normal" if line else "bold",
            }
            ax.text(edges[column] + 1, top + line, text, size=9, va="center", **look, **style.LITERAL)


def draw_information(worth: Any, given: Axes | None = None) -> Axes:
    """Each variable's value as a bar, best first, with a mark at its cost."""
    names, results = zip(*itertools.islice(worth.alone.items(), MOST_BARS), strict=True)
    values, costs, places = [one.value for one in results], [one.cost for one in results], range(len(names))
    title = "What each observation is worth by itself"
    with style.chart(given, (6.4, 1.5 + 0.4 * len(names)), title) as (ax, keys):
        errors = [2 * one.stderr for one in results] if worth.method == "sample" else None
        bars = ax.barh(places, values, 0.55, xerr=errors, color=style.BLUE)
        if any(costs):
            keys |= {"value": bars[0], "cost": ax.plot(costs, places, "|", **_TICK)[0]}
        for place, one in enumerate(results):
            text = number_text(one.value) + (f", net {number_text(one.net)}" if any(costs) else "")
            style.beside(ax, max(one.value, one.cost), place, text)
        ax.set(xlim=(min(0, *costs), 1.45 * max(*values, *costs) or 1), xlabel="gain in mean utility")
        style.rows(ax, names)
    return ax


def draw_robust_choice(choice: Any, given: Axes | None = None) -> Axes:
    """Each policy's value in each scenario, with its expected value and its worst case."""
    means, columns, places = choice.means[choice.weights > 0], choice.columns, np.arange(len(choice.policies))
    means = means[:: -(-len(means) // MOST_DOTS)]
    heights = (places + np.linspace(-0.22, 0.22, len(means) + 2)[1:-1, None]).ravel()
    with style.chart(given, (6.4, 1.6 + 0.45 * len(places)), choice.title) as (ax, keys):
        (keys["one scenario"],) = ax.plot(means.ravel(), heights, "o", color=style.SKY, ms=4, alpha=0.7)
        (keys["expected"],) = ax.plot(columns["expected"], places, "D", color=style.INK, mfc="none", ms=8)
        (keys["worst case"],) = ax.plot(columns["worst case"], places, "|", **_TICK)
        chances = zip(choice.policies, columns["chance best"], strict=True)
        style.rows(ax, [f"{name}\nbest in {chance:.0%}" for name, chance in chances])
        ax.set_xlabel("mean outcome")
    return ax
