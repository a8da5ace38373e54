"""Keeping text in a CSV file from running as a formula when a spreadsheet opens it.

Such text is written after an apostrophe, and read back without it. Text that already starts with
apostrophes gets one more, so that the two steps undo each other for every string.
"""

import pyarrow as pa
import pyarrow.compute as pc

_TRIGGER = r"'*\s*[=+\-@]"
_HARMLESS = r"^[+-]([0-9.,]+([eE][+-]?[0-9]+)?)?$"


def defuse(cells: pa.Array) -> pa.Array:
    """The cells, with an apostrophe before each that could be a formula. Signed numbers stay as they are."""
    if (
        not _holds(cells, b"=+-@")
        or not pc.any(risky := pc.match_substring_regex(cells, "^" + _TRIGGER)).as_py()
    ):
        return cells
    risky = pc.and_not(risky, pc.match_substring_regex(cells, _HARMLESS))
    return pc.if_else(risky, pc.utf8_replace_slice(cells, 0, 0, "'"), cells)


def restore(cells: pa.Array | pa.ChunkedArray) -> pa.Array:
    """The cells as they were before `defuse`."""
    if not _holds(cells, b"'"):
        return cells
    defused = pc.match_substring_regex(cells, "^'" + _TRIGGER)
    return pc.if_else(defused, pc.utf8_replace_slice(cells, 0, 1, ""), cells)


def _holds(cells: pa.Array | pa.ChunkedArray, characters: bytes) -> bool:
    """Whether any may occur. Searching all the text at once is far faster than searching cell by cell."""
    texts = (bytes(chunk.buffers()[2] or b"") for chunk in getattr(cells, "chunks", [cells]))
    return any(character in text for text in texts for character in characters)
