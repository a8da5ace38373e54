"""A comparison's numbers as marks that a page draws itself, so that they fit any screen."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from causalzoo.gallery.figures.comparisons import telling_columns
from causalzoo.queries.comparisons.ladder import RUNGS
from causalzoo.queries.text.comparisons.effect import Headline
from causalzoo.queries.text.comparisons.summary import Summary

MOST_OUTCOMES = 8


class Scale(NamedTuple):
    """The values at the two ends of a track."""

    low: float
    high: float

    @classmethod
    def around(cls, values: Iterable[float]) -> "Scale":
        finite = [value for value in values if np.isfinite(value)] or [0.0]
        margin = 0.06 * (max(finite) - min(finite)) or 1.0
        return cls(min(finite) - margin, max(finite) + margin)

    def span(self, one: float, other: float) -> str:
        """The style of a mark that runs between two values."""
        left, right = (
            100 * min(max((end - self.low) / (self.high - self.low), 0), 1) for end in sorted((one, other))
        )
        return f"left: {left:.2f}%; width: {right - left:.2f}%"


def effect_marks(effect: Headline) -> list[dict[str, Any]]:
    """For each line of the effect, its point and its interval beside the mark of no effect."""
    scale = Scale.around(
        [effect.null, *(one for line in effect.lines for one in (line.value, *(line.ends or ())))]
    )
    return [
        {
            "line": line,
            "null": scale.span(effect.null, effect.null),
            "point": scale.span(line.value, line.value),
            "interval": line.ends and scale.span(*line.ends),
        }
        for line in effect.lines
    ]


def rung_marks(summary: Summary) -> list[dict[str, Any]]:
    """For each rung its words, and a line for each outcome on which the rungs differ most.

    A chance is a bar from 0. A mean is a point, since means that are far from 0 would look alike as bars.
    """
    figures, is_mean = summary.figures, summary.figures.states is None
    columns = telling_columns(figures, MOST_OUTCOMES)
    ranges = [[one for one in own if one.lower.size == len(figures.headings)] for own in summary.ranges]

    def line(rung: int, column: int) -> dict[str, Any]:
        ends = (end[0, column] for own in ranges for one in own for end in (one.lower, one.upper))
        scale = Scale.around([*figures.values[:, column], *ends]) if is_mean else Scale(0, 1)
        value = figures.values[rung, column]
        spans = [(one, one.lower[0, column], one.upper[0, column]) for one in ranges[rung]]
        return {
            "heading": figures.headings[column],
            "text": figures.text(value),
            "kind": "point" if is_mean else "bar",
            "span": scale.span(value if is_mean else 0, value),
            "ranges": [
                (one.kind, f"{one.label}: {figures.text(low)} to {figures.text(high)}", scale.span(low, high))
                for one, low, high in spans
            ],
        }

    return [
        {
            "key": key,
            "name": words.name,
            "question": words.question,
            "lines": [
                line(place, column) for column in columns if not np.isnan(figures.values[place, column])
            ],
        }
        for place, (key, words) in enumerate(zip(RUNGS, summary.rungs, strict=True))
    ]
