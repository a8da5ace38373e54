"""One answer, in words and as an object."""

import json
from argparse import Namespace
from collections.abc import Sequence
from typing import Any

import numpy as np

from causalzoo.cli.inputs import picked
from causalzoo.cli.results import paragraphs
from causalzoo.cli.terminal import Output, plain
from causalzoo.queries.answers import Answer
from causalzoo.queries.effects.results import Effect
from causalzoo.queries.ranges import LEVEL, ranges_of
from causalzoo.queries.text.answers import beside_interval, with_ranges
from causalzoo.queries.text.display import Page, columns_text, label_text, number_text
from causalzoo.queries.text.ranges import beside, range_notes
from causalzoo.scm.values import as_number


def range_options(arguments: Namespace) -> tuple[float | None, bool | None, bool]:
    """The options of `ranges_of`. A cohort gets its ranges only on request."""
    if arguments.cohort is not None:
        return arguments.interval, bool(arguments.bounds), True
    asked = arguments.interval is not None
    return arguments.interval if asked else LEVEL, arguments.bounds, asked


def whole_parts(answer: Answer, arguments: Namespace) -> dict[str, Any]:
    """What --quantile and --cdf ask for, by label."""
    asked, labels = _points(answer, arguments), {"quantile": "quantile {}", "cdf": "P(≤ {})"}
    parts = {labels[key].format(point): value for key, own in asked.items() for point, value in own.items()}
    with_sd = parts and isinstance(answer, Effect) and answer.sd is not None
    return {"sd": answer.sd, **parts} if with_sd else parts


def _points(answer: Answer, arguments: Namespace) -> dict[str, dict[str, Any]]:
    # A comma in a level can only separate, while in another number it could group digits.
    texts = {
        "quantile": [one for text in arguments.quantile for one in text.split(",")],
        "cdf": arguments.cdf,
    }
    points = {key: [as_number(f"--{key}", text) for text in own] for key, own in texts.items() if own}
    return {key: {f"{x:.10g}": getattr(answer, key)(x) for x in own} for key, own in points.items()}


def _draws(answer: Answer, arguments: Namespace) -> list[float] | None:
    return None if arguments.draw is None else answer.draw(arguments.draw, arguments.seed).tolist()


def answer_page(answer: Answer, arguments: Namespace) -> Page:
    ranges = ranges_of(answer, *range_options(arguments))
    rows = with_ranges(answer, answer.rows(), {one.label: (one.lower, one.upper) for one in ranges})
    parts = whole_parts(answer, arguments).items()
    rows += [[name, number_text(value), *[""] * len(ranges)] for name, value in parts]
    notes = beside(answer.notes, ranges) + range_notes(ranges)
    for one in (one for one in ranges if one.kind == "interval"):
        notes = beside_interval(answer, notes, one.lower, one.upper)
    if drawn := _draws(answer, arguments):
        notes.append(f"Draws: {' '.join(map(number_text, drawn))}")
    return answer.title, rows, notes


def answer_output(answer: Answer, arguments: Namespace, page: Page | None = None) -> Output:
    """`page` is the `answer_page`, if that is at hand."""

    def text() -> str:
        title, rows, notes = page or answer_page(answer, arguments)
        return "\n".join([paragraphs([title]), columns_text(rows), paragraphs(notes)])

    def data() -> dict[str, Any]:
        found = answer_data(answer, arguments)
        if points := _points(answer, arguments):
            found |= points | {"sd": answer.sd}
        return found if arguments.draw is None else found | {"draws": _draws(answer, arguments)}

    return Output(text, data)


def answer_data(answer: Answer, arguments: Namespace) -> dict[str, Any]:
    """Read from the estimate's arrays, since `probs` would import pandas."""
    means, spreads = answer.moments(answer.estimate)

    def shaped(array: np.ndarray) -> Any:
        return by_state(answer.states, array) if answer.has_states else by_target(answer, array)

    ranges = {
        one.kind: {"lower": shaped(one.lower), "upper": shaped(one.upper), **one.facts}
        for one in ranges_of(answer, *range_options(arguments))
    }
    scaled = {}
    if isinstance(answer, Effect):
        scaled = {"value": by_target(answer, answer.values), "scale": answer.scale}
    return {
        "question": answer.title,
        "target": [variable.name for variable in answer.variables],
        "probs": by_state(answer.states, answer.estimate.probs),
        "mean": by_target(answer, means),
        **scaled,
        "sd": by_target(answer, spreads),
        **picked(answer, "stderr method samples effective_samples coupling"),
        "bounds": ranges.get("bounds"),
        "interval": ranges.get("interval"),
        "notes": answer.notes,
    }


def by_state(states: Sequence[Any] | None, array: np.ndarray | None) -> dict[str, float] | None:
    return None if states is None or array is None else dict(zip(keys(states), array[0], strict=True))


def by_target(answer: Answer, array: np.ndarray | None) -> Any:
    names = [variable.name for variable in answer.variables]
    return None if array is None else dict(zip(names, array[0], strict=True)) if names[1:] else array[0, 0]


def keys(states: Sequence[Any]) -> list[str]:
    """The states' labels or, if two of those read alike, the states as JSON."""
    labels = list(map(label_text, states))
    return labels if len(set(labels)) == len(labels) else [json.dumps(plain(state)) for state in states]
