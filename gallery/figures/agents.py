"""Figures of decision theories and of games."""

import itertools
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Patch, Rectangle

from causalzoo.gallery.figures import style
from causalzoo.queries.text.agents import payoff_text, reasoning_text
from causalzoo.queries.text.display import label_text, number_text
from causalzoo.scm.errors import TooLargeError

_MOST_STRATEGIES = 27


@contextmanager
def _agent_rows(theories: Any, given: Axes | None, title: str) -> Iterator[tuple[Axes, dict[Any, str]]]:
    """Axes with a row for each agent, and a colour for each state."""
    colours = dict(zip(theories.states, itertools.cycle(style.PALETTE)))
    with style.chart(given, (6.4, 1.3 + 0.5 * len(theories.agents)), title) as (ax, keys):
        style.rows(ax, [f"{name}\n{reasoning_text(agent)}" for name, agent in theories.agents.items()])
        keys |= {label_text(state): Patch(color=colour) for state, colour in colours.items()}
        yield ax, colours


def draw_theories(theories: Any, given: Axes | None = None) -> Axes:
    """Each agent's expected utility for each state, with its choice in full colour."""
    with _agent_rows(theories, given, "What each agent expects (its choice in full colour)") as (ax, colours):
        for row, agent in enumerate(theories.agents.values()):
            height = 0.8 / len(agent.states)
            for place, (state, mean) in enumerate(zip(agent.states, agent.means, strict=True)):
                if not np.isnan(mean):
                    colour = colours[state] if state in agent.best else style.tint(colours[state], 0.35)
                    bar = ax.barh(row - 0.4 + (place + 0.5) * height, mean, height * 0.9, color=colour)
                    ax.bar_label(bar, [number_text(mean)], padding=3, fontsize=8)
        ax.margins(x=0.15)
        ax.xaxis.set_major_formatter(lambda value, _: number_text(value))
        ax.locator_params(axis="x", nbins=4)
        ax.set_xlabel("expected utility")
    return ax


def draw_flips(theories: Any, given: Axes | None = None) -> Axes:
    """A band for each agent, coloured by what it chooses along the range."""
    sweep = theories.sweep
    with _agent_rows(theories, given, "What each agent chooses") as (ax, colours):
        for row, (name, flips) in enumerate(sweep.flips.items()):
            edges, (first, *tied) = [sweep.low, *(flip.at for flip in flips), sweep.high], sweep.first[name]
            shades = [style.FAINT if tied else colours[first], *(colours[flip.above] for flip in flips)]
            ax.barh(row, np.diff(edges), 0.45, edges[:-1], color=shades)
            if tied:
                ax.text(np.mean(edges[:2]), row, "indifferent", ha="center", va="center", color=style.MUTED)
            for flip in flips:
                ax.text(flip.at, row - 0.25, f"{flip.at:.4g}", ha="center", va="bottom", fontsize=8)
        ax.set_xlim(sweep.low, sweep.high)
        style.xlabel(ax, sweep.name)
    return ax


@style.styled()
def draw_payoffs(table: Any, ax: Axes | None = None) -> Axes:
    """The payoffs in a grid, with the cells that the equilibrium plays shaded."""
    count = len(table.players)
    rows, columns = (*table.strategies, ["payoff"])[:2]
    if max(len(rows), len(columns)) > _MOST_STRATEGIES:
        raise TooLargeError(f"A figure holds {_MOST_STRATEGIES} strategies a player. Read .payoffs instead.")
    ax = style.axes(ax, (max(1.7 + 1.35 * len(columns), 4.6), 1.3 + 0.45 * len(rows)))
    down, across = (*table.equilibrium.strategies, {"payoff": 1.0})[:2]
    for i, j in np.ndindex(len(rows), len(columns)):
        chance = down.get(rows[i], 0) * across.get(columns[j], 0)
        shade = style.tint(style.BLUE, 0.12 + 0.25 * chance) if chance else style.FAINT
        ax.add_patch(Rectangle((j - 0.5, i - 0.5), 1, 1, facecolor=shade, edgecolor="white", linewidth=2))
        text = payoff_text(table.array[:count, i, j])
        ax.text(j, i, text, ha="center", va="center", fontsize=9, weight="bold" if chance else "normal")
    ax.set(xlim=(-0.5, len(columns) - 0.5), ylim=(len(rows) - 0.5, -0.5))
    ax.set_xticks(range(len(columns)), columns, **style.LITERAL)
    ax.set_yticks(range(len(rows)), rows, **style.LITERAL)
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
    for axis, player in zip((ax.yaxis, ax.xaxis), table.players, strict=False):
        axis.set_label_text(player.name, **style.LITERAL)
    ax.set_title(f"{table.title} ({'best' if count == 1 else 'equilibrium'} shaded)", **style.LITERAL)
    return ax
