"""Figures that check a fit: a predictive check, and a ranking of fits."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from causalzoo.gallery.figures import style

MOST_SUMMARIES = 10
MOST_FITS = 30


def draw_check(check: Any, given: Axes | None = None) -> Axes:
    """The summaries that lie furthest from their replicates, against the limit for a misfit."""
    worst = check.worst.head(MOST_SUMMARIES)
    places, z, flagged = np.arange(len(worst)), worst["z"].to_numpy(), worst["flagged"].to_numpy()
    with style.chart(given, (6.8, 1.5 + 0.4 * len(worst)), "Largest departures") as (ax, keys):
        keys["within chance"] = ax.axvspan(-check.limit, check.limit, color=style.FAINT)
        ax.axvline(0, color=style.BASELINE, linewidth=0.8)
        for rows, label, marker, colour in (
            (~flagged, "observed", "o", style.BLUE),
            (flagged, "misfit", "D", style.VERMILION),
        ):
            if rows.any():
                ax.hlines(places[rows], 0, z[rows], colour, linewidth=1)
                keys[label] = ax.plot(z[rows], places[rows], marker, color=colour)[0]
        ax.set_xlabel("observed less replicated, in standard deviations")
        style.rows(ax, list(map(_two_lines, worst.index, worst["other"])), 8.5)
    return ax


def _two_lines(summary: str, other: object) -> str:
    """A correlation's label breaks before its second variable."""
    first, joint, second = summary.rpartition(f", {other}") if isinstance(other, str) else (summary, "", "")
    lines = [f"{first},", f"{other}{second}"] if joint else [summary]
    return "\n".join(style.shortened(line, 44) for line in lines)


def draw_ranking(ranking: Any, given: Axes | None = None) -> Axes:
    table, title = ranking.table.head(MOST_FITS), "How well each fit predicts a case that is left out"
    with style.chart(given, (6.8, 1.3 + 0.4 * len(table)), title) as (ax, _):
        ax.axvline(0, color=style.BASELINE, linewidth=0.8)
        ax.errorbar(table["difference"], range(len(table)), xerr=2 * table["difference_se"], fmt="o")
        ax.set_xlabel("elpd less the best fit's, with two standard errors")
        style.rows(ax, [style.shortened(str(name)) for name in table.index])
    return ax
