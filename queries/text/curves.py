"""A curve's table and notes."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from causalzoo.queries.text.answers import coupling_notes, error_matters
from causalzoo.queries.text.display import MOST_LINES, label_text, method_text, number_text
from causalzoo.queries.text.fits import caveats_without_spans, with_one_share_note


def rounding(widths: Any) -> Any:
    """A way to write numbers with the digits that the narrowest of some intervals deserves."""
    narrowest = min((width for width in widths if 1e-6 < width < math.inf), default=0.01)
    places = max(2 - math.floor(math.log10(narrowest)), 0)
    return lambda value: (
        f"{value:z,.{places}f}" if narrowest > 1e-5 and abs(value) < 1e15 else number_text(value)
    )


def curve_rows(table: Any, level: float) -> list[list[str]]:
    """A long curve is shown at even steps, with both its ends."""
    shown = table.iloc[np.unique(np.linspace(0, len(table) - 1, MOST_LINES // 2 + 1).round().astype(int))]
    shown = table if len(table) <= MOST_LINES else shown
    has_ends = table["lower"].notna().any()
    text = rounding((shown["upper"] - shown["lower"]).tail(len(shown) // 2 + 1)) if has_ends else number_text
    others = [name for name in table.columns[3:] if not name.endswith((" lower", " upper"))]
    rows = [[str(table.index.name), "estimate", *[f"{100 * level:g}% interval"] * int(has_ends), *others]]
    for label, row in shown.iterrows():

        def cell(name: str, row: Any = row) -> str:
            if name == "time" or math.isnan(row[name]):
                return "" if math.isnan(row[name]) else label_text(row[name])
            ends = [text(row[f"{name} {end}"]) for end in ("lower", "upper") if f"{name} {end}" in row]
            return text(row[name]) + f" [{', '.join(ends)}]" * bool(ends and has_ends)

        interval = [f"[{text(row['lower'])}, {text(row['upper'])}]"] * int(has_ends)
        rows.append([label_text(label), cell("estimate"), *interval, *map(cell, others)])
    return rows


def curve_notes(answers: Mapping[str, Any], points: Any) -> list[str]:
    model, error = next(iter(answers.values())).asked.model, np.nanmax(points.stderr, initial=0)
    exact = all(answer.method == "exact" for answer in answers.values())
    method = method_text(model, "exact" if exact else "sample", error)
    caveats = {name: caveats_without_spans(own) for name, own in answers.items()}
    caveats = with_one_share_note(caveats, answers)
    couplings = (note for answer in answers.values() for note in coupling_notes(answer) if answer.coupling)
    every = dict.fromkeys([*couplings, *(note for own in caveats.values() for note in own)])
    return [method] * error_matters(points.stderr, points.lower, points.upper) + list(every)


def observed_note(is_risk: bool, among_survivors: bool, gap: float) -> str:
    kind = "the Aalen-Johansen estimate" if is_risk else "the mean of the filled cells"
    return (
        f"Observed is {kind}, and natural is the model's own course"
        + " among those who have had no absorbing event" * among_survivors
        + f". They differ by at most {number_text(gap)}. A gap is a misfit, unless what the model knows of a "
        "case predicts its dropping out."
    )
