"""Reading CSV and its relatives, a block of lines at a time, with every cell kept as text."""

import csv
import gzip
import io
import itertools
import re
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple, TextIO

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from causalzoo.formats import r_tables
from causalzoo.formats.formula_injection import restore
from causalzoo.formats.headers import (
    HEADER_WITHIN,
    SAMPLE_ROWS,
    TableLayout,
    check_last_row,
    data_rows,
    find_header,
    plan_layout,
    stray_cell,
)
from causalzoo.formats.numerals import LIKELY_POINT, UNKNOWN
from causalzoo.formats.paths import codec, misencoded
from causalzoo.scm.errors import DataError

BLOCK_CHARACTERS = 1 << 23
LONGEST_LINE = 1 << 24
_SAMPLE_CHARACTERS = 1 << 20
_SEPARATORS = ",;\t|"
_DECLARED_SEPARATOR = re.compile(r'"?sep=(.)"?[,;\t]*\s*', re.IGNORECASE)


class _Dialect(NamedTuple):
    separator: str
    padded: bool = False
    bare_na_is_blank: bool = False


def read_delimited(path: Path, expected: Collection[str], encoding: str | None) -> Iterator[pd.DataFrame]:
    """The file's rows in blocks, indexed by line number."""
    with path.open("rb") as raw:
        size = path.stat().st_size
        packed = gzip.GzipFile(fileobj=raw) if path.suffix.lower() == ".gz" else raw
        text = io.TextIOWrapper(packed, encoding=codec(encoding), newline="")  # which closes `raw` as it goes
        blocks = _blocks(path, text, encoding)
        head = _split_lines(next(blocks, ""))
        dialect, layout, done = _survey(path, head, expected)
        if r_tables.quotes_all_text(head[done - 1 : done + SAMPLE_ROWS], dialect.separator):
            dialect = dialect._replace(bare_na_is_blank=True)
        block, last = "".join([*head[done:], next(blocks, "")]), pd.DataFrame()
        while True:
            position, following = raw.tell(), next(blocks, "")
            columns, numbers, lines, following = _parse(block, following, done, dialect, layout)
            frame = data_rows(layout, [restore(column) for column in columns], numbers)
            frame.attrs["progress"] = position / size if size and following else 1.0
            yield frame
            block, done, last = following, done + lines, frame if len(frame) else last
            if not block and not (block := next(blocks, "")):
                break
        check_last_row(layout, last)


def _blocks(path: Path, stream: TextIO, encoding: str | None) -> Iterator[str]:
    """The text in pieces that end with a line: first a sample, and then large ones."""
    characters = _SAMPLE_CHARACTERS
    while block := stream.read(characters):
        rest = stream.readline(LONGEST_LINE)
        if len(rest) == LONGEST_LINE:
            raise DataError(
                f"{path} has a line of over {LONGEST_LINE:,} characters. Save one case on each line."
            )
        if "\0" in block:
            raise misencoded(path, encoding, "it holds zero bytes")
        yield block + rest
        characters = BLOCK_CHARACTERS


def _split_lines(text: str) -> list[str]:
    # str.splitlines would also break at form feeds and Unicode separators inside a cell.
    return io.StringIO(text, newline="").readlines()


def _survey(path: Path, lines: list[str], expected: Collection[str]) -> tuple[_Dialect, TableLayout, int]:
    """The dialect, the layout and the number of lines up to the end of the header."""
    start = next((i for i, line in enumerate(lines) if line.strip()), None)
    if start is None:
        raise DataError(f"{path} is empty. It needs a row of column names and then the data.")
    if declared := _DECLARED_SEPARATOR.fullmatch(lines[start]):
        dialect, start = _Dialect(declared[1]), start + 1
    else:
        dialect = _find_dialect(lines[start : start + 2 * HEADER_WITHIN], expected)
    rows, ends = _sample(lines[start : start + SAMPLE_ROWS], dialect)
    if not rows:
        raise DataError(f"{path} has no row of column names. Check that it is a table.")
    header, _ = find_header(rows, expected)
    first = lines[start + ends[0]] if start + ends[0] < len(lines) else ""
    if r_tables.has_row_names(str(path), rows, first.startswith('"'), dialect.separator, expected):
        header, rows[0] = 0, ["", *rows[0]]
    rows[header] = restore(pa.array(rows[header], pa.string())).to_pylist()
    # Semicolons stand in for commas where the comma is the decimal mark, and 1.234 may then be a thousand.
    usual_mark = UNKNOWN if dialect.separator == ";" else LIKELY_POINT
    return dialect, plan_layout(str(path), "line", rows[header:], expected, usual_mark), start + ends[header]


def _find_dialect(lines: list[str], expected: Collection[str]) -> _Dialect:
    """The dialect that shows most expected names and then gives most rows the width of their header."""

    def merit(dialect: _Dialect) -> tuple[int, bool, float, bool, int]:
        rows = [row for row in _sample(lines, dialect)[0] if row] or [[""]]
        header, matches = find_header(rows, expected)
        if named := r_tables.header_is_short(rows) and bool(matches or lines[0].startswith('"')):
            header, rows[0] = 0, ["", *rows[0]]
        width = len(rows[header])
        regular = np.mean([len(row) == width for row in rows[header:]]).item()
        return (
            matches,
            bool(matches) or (width > 1 and header < len(rows) - 1 + (len(rows) == 1)),
            regular,
            not named,
            width,
        )

    dialects = [_Dialect(separator, padded) for padded in (False, True) for separator in _SEPARATORS]
    merits = {dialect: merit(dialect) for dialect in dialects}
    best = max(dialects, key=merits.__getitem__)
    # Spaces also stand inside names and values, so they need two known names, or else R's quoted header.
    spaces = max(_Dialect(" ", padded=True), _Dialect(" "), key=merit)
    shown = merit(spaces)[0] > 1 or re.fullmatch(r'"[^"]*"( "[^"]*")+\s*', lines[0] if lines else "")
    return spaces if not merits[best][0] and shown else best


def _reader(lines: Iterable[str], dialect: _Dialect, strict: bool) -> "csv._reader":  # type: ignore[name-defined]
    return csv.reader(lines, delimiter=dialect.separator, skipinitialspace=dialect.padded, strict=strict)


def _sample(lines: list[str], dialect: _Dialect) -> tuple[list[list[str]], list[int]]:
    """The rows that can be read, and the line on which each ends. Faults are left for the full pass."""
    reader = _reader(lines, dialect, strict=False)
    rows, ends = [], []
    try:
        for row in reader:
            rows.append(row)
            ends.append(reader.line_num)
    except csv.Error:
        pass
    return rows, ends


def _parse(
    block: str, following: str, done: int, dialect: _Dialect, layout: TableLayout
) -> tuple[list[pa.ChunkedArray], np.ndarray, int, str]:
    """A block's columns and line numbers, the lines that it took, and what is left of the next block."""
    table = _parse_regular(block, dialect, len(layout.header))
    if table is not None:
        return table.columns, np.arange(done + 1, done + 1 + len(table)), len(table), following
    width, lines, spare = len(layout.header), _split_lines(block), io.StringIO(following, newline="")
    # In a single column, an empty line before the last value is how a spreadsheet saves an empty cell.
    if width > 1:
        empty_cells_until = 0
    else:
        empty_cells_until = len(lines) if following.strip() else len(_split_lines(block.rstrip()))
    source: Iterable[str] = itertools.chain(lines, spare)
    if dialect.bare_na_is_blank:
        source = r_tables.without_bare_na(source, dialect.separator)
    reader = _reader(source, dialect, strict=True)
    rows, numbers = [], []
    while (line := reader.line_num) < len(lines):
        try:
            row = next(reader)
        except csv.Error as error:
            raise DataError(
                f"{layout.source}, line {done + line + 1}: a value in quotes does not end where it should "
                f'({error}). Close the quotes, and write a quote inside a value twice: "".'
            ) from None
        if len(row) != width or width == 1:
            if not lines[line].strip() and line >= empty_cells_until:
                continue
            if dialect.separator == " " and 1 < len(row) < width and not lines[line].startswith("#"):
                raise DataError(
                    f"{layout.source}, line {done + line + 1} has {len(row)} of {width} values, and spaces "
                    "do not show which are missing. Write NA for each blank, or use commas."
                )
            for position in range(width, len(row)):
                if row[position].strip():
                    raise stray_cell(layout, done + line + 1, position, row[position])
            row = row[:width] + [""] * (width - len(row))
        rows.append(row)
        numbers.append(done + line + 1)
    columns = [pa.chunked_array([[row[i] or None for row in rows]], pa.large_string()) for i in range(width)]
    return columns, np.array(numbers, dtype=np.int64), reader.line_num, spare.read()


def _parse_regular(block: str, dialect: _Dialect, width: int) -> pa.Table | None:
    """The block by Arrow's fast parser, if each of its lines is exactly one full row, or else None.

    Arrow cannot pad a short row or tell on which line a row began, so other blocks go to Python's parser.
    """
    data = block.encode()
    last_line = data[max(data.rfind(b"\n", 0, -2), data.rfind(b"\r", 0, -2)) + 1 :]
    if dialect.padded or last_line.count(b'"') % 2 or not dialect.separator.isascii():
        return None
    names = [str(position) for position in range(width)]
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(data),
            pyarrow.csv.ReadOptions(column_names=names, block_size=len(data) + 1, use_threads=False),
            pyarrow.csv.ParseOptions(delimiter=dialect.separator),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.large_string()),
                null_values=["", "NA"] if dialect.bare_na_is_blank else [""],
                strings_can_be_null=True,
                quoted_strings_can_be_null=not dialect.bare_na_is_blank,
                check_utf8=False,
            ),
        )
    except pa.ArrowInvalid:
        return None
    if dialect.bare_na_is_blank and b'""' in data:
        table = pa.table([pc.if_else(pc.equal(cells, ""), None, cells) for cells in table.columns], names)
    lines = np.count_nonzero(np.frombuffer(data, np.uint8) == ord("\n")) + (not data.endswith((b"\n", b"\r")))
    if b"\r" in data:
        lines += data.count(b"\r") - data.count(b"\r\n")
    return table if len(table) == lines else None
