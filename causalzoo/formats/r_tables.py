"""Two habits of R's `write.table` and `write.csv`: row names under no heading, and a bare NA for a blank."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence

from causalzoo.formats.columns import name_key
from causalzoo.formats.headers import Grid
from causalzoo.scm.errors import DataError

_BARE_VALUES = re.compile(r"NaN|NA|Inf|TRUE|FALSE|(?<=\d)[eT](?=[-+\d])")


def header_is_short(rows: Grid) -> bool:
    """Whether the first row has one cell fewer than all others, and these start with distinct names."""
    body = [row for row in rows[1:] if row]
    names = {row[0] for row in body} - {""}
    return bool(body) and len(names) == len(body) and all(len(row) == len(rows[0]) + 1 for row in body)


def has_row_names(source: str, rows: Grid, quoted: bool, separator: str, expected: Collection[str]) -> bool:
    """Whether each row starts with a name of its own. `quoted` says that the first one is in quotes.

    Two other things give rows one cell too many: a separator that closes each line, and a decimal comma.
    """
    if not (rows[0] and header_is_short(rows) and all(rows[0])):
        return False
    body = [row for row in rows[1:] if row]
    counted = len(body) > 1 and [row[0] for row in body] == [str(n + 1) for n in range(len(body))]
    known = [name_key(cell) in expected for cell in rows[0]]
    if not any(row[-1].strip() for row in body):
        if counted and not quoted and separator != " ":
            raise DataError(
                f"Each row of {source} has one cell more than the header, and ends in an empty one. Either "
                "the first cell is a row name or the last separator is spare. Give the header one more name."
            )
        return quoted and all(row[0].isdigit() for row in body)
    if quoted:
        return any(known) or (not expected and len(known) > 1) or counted
    return (counted and known[0]) if separator == "," else (any(known) or counted)


def quotes_all_text(lines: Sequence[str], separator: str) -> bool:
    """Whether the header and every word of these lines stand in quotes, so that a bare NA is no word."""
    pieces = "".join(lines).split('"')
    outside = _BARE_VALUES.sub("", " ".join(pieces[::2]).replace(separator, " "))
    return bool(lines) and len(pieces) > lines[0].count('"') + 1 > 1 and not re.search(r"[^\W\d]", outside)


def without_bare_na(lines: Iterable[str], separator: str) -> Iterator[str]:
    """The lines, with an empty cell for each NA that stands outside quotes."""
    edge = f"[^{re.escape(separator)}\r\n]"
    bare, inside = re.compile(f"NA(?<!{edge}NA)(?!{edge})"), 0
    for line in lines:
        pieces = line.split('"')
        # The pieces outside quotes are searched as one text. No line holds a zero byte.
        outside, count = bare.subn('""', "\0".join(pieces[inside::2]))
        if count:
            pieces[inside::2] = outside.split("\0")
        yield '"'.join(pieces) if count else line
        inside = (inside + len(pieces) - 1) % 2
