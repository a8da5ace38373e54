"""Each learned mechanism against the data: a panel for each of its parents."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from causalzoo.gallery.figures import style
from causalzoo.inference.regression.calibration import Binned

MOST_PANELS = 24
_ACROSS = 3


class Panel(NamedTuple):
    """`states` are the parent's, or None for a number."""

    mean: str
    parent: str
    states: Sequence[Any] | None
    dated: bool
    bins: Binned


def draw_mechanisms(panels: Sequence[Panel], title: str) -> Figure:
    shown = panels[:MOST_PANELS]
    across = min(len(shown), _ACROSS)
    down = -(-len(shown) // across)
    first = style.axes(None, (max(3.1 * across, 5.0), 2.3 * down + 0.8))
    figure: Any = first.figure
    first.remove()
    with style.styled():
        for place, panel in enumerate(shown, 1):
            handles = _draw_panel(figure.add_subplot(down, across, place), panel)
        more = f" (the first {len(shown)} of {len(panels)} panels)" * (len(panels) > len(shown))
        figure.suptitle(title + more, x=0.01, ha="left", fontsize=11, **style.LITERAL)
        labels = ["the data, with 95% intervals", "the mechanism, on the same cases"]
        figure.legend(handles, labels, loc="outside lower left", ncols=2, fontsize=9)
    return figure


def _draw_panel(ax: Axes, panel: Panel) -> list[Any]:
    bins, states = panel.bins, panel.states or ()
    at = (bins.at * 86_400).astype("datetime64[s]") if panel.dated else bins.at
    data = ax.errorbar(at, bins.observed, 1.96 * bins.errors, fmt="o", ms=3.5, linewidth=1, color=style.INK)
    (fitted,) = ax.plot(at, bins.fitted, "_" if states else "-", ms=16, mew=2, color=style.VERMILION)
    if states:
        ticks = np.round(bins.at).astype(int)[:: len(bins.at) // 9 + 1]
        ax.set_xticks(ticks, [style.shortened(str(states[tick]), 10) for tick in ticks], **style.LITERAL)
        ax.margins(x=0.5 / len(bins.at))
    ax.tick_params("x", labelrotation=30 * (panel.dated or len(states) > 3))
    ax.set_xlabel(style.shortened(panel.parent), **style.LITERAL)
    ax.set_ylabel(style.shortened(panel.mean, 26), **style.LITERAL)
    return [data, fitted]
