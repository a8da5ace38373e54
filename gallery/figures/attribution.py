"""The figure of a failure's causes: what a repair would do, beside what correlation suggests."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from causalzoo.gallery.figures import style
from causalzoo.queries.text.attribution import repair_text

MOST_VARIABLES = 12


def draw_attribution(attribution: Any, given: Axes | None = None) -> Axes:
    """Two bars for each of the most promising variables."""
    names, title = attribution.ranking[:MOST_VARIABLES], attribution.title
    repairs = {name: attribution.found[name] for name in names}
    correlations = [attribution.correlations[name] for name in names]
    series = {
        "chance of prevention": ([repair.chance for repair in repairs.values()], style.IMAGINING, -0.2),
        f"correlation in the {attribution.correlations_from}": (correlations, style.SEEING, 0.2),
    }
    with style.chart(given, (6.8, 1.7 + 0.46 * len(names)), title) as (ax, keys):
        for label, (values, colour, offset) in series.items():
            bars = ax.barh(np.arange(len(names)) + offset, np.nan_to_num(values), 0.38, color=colour)
            texts = ["undefined" if np.isnan(value) else f"{value:.3f}" for value in values]
            ax.bar_label(bars, texts, padding=4, fontsize=9)
            keys[label] = bars[0]
        short = style.shortened
        style.rows(ax, [f"{short(name)}\n→ {short(repair_text(own))}" for name, own in repairs.items()])
        ax.set(xlim=(0, 1.12), xticks=np.linspace(0, 1, 6))
        if len(names) < len(attribution.found):
            ax.set_xlabel(f"the first {len(names)} of {len(attribution.found):,} variables")
    return ax
