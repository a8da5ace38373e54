"""What the ranges beside a point mean."""

from collections.abc import Iterable

from causalzoo.queries.ranges import OUTER, SHARP, Range

INTERVAL = "95% interval"
_MEANINGS = {
    SHARP: "“Any coupling” is the range of answers that the model's tables allow.",
    OUTER: "The outer bounds hold under any coupling, but may be wider than they need be.",
}


def range_notes(ranges: Iterable[Range]) -> list[str]:
    """What the labels mean."""
    return list(dict.fromkeys(_MEANINGS[one.label] for one in ranges if one.label in _MEANINGS))


def without_interval(sentences: Iterable[str]) -> list[str]:
    """Caveats for a display that shows the interval itself."""
    return [sentence for sentence in sentences if not sentence.startswith(INTERVAL)]


def beside(notes: list[str], ranges: Iterable[Range]) -> list[str]:
    """An answer's notes, less what its ranges already show."""
    return without_interval(notes) if any(one.kind == "interval" for one in ranges) else notes
