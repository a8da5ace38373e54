"""Writing tables, a chunk at a time and atomically."""

import contextlib
import csv
import gzip
import io
import math
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.csv

from causalzoo.formats.atomic import atomic_path
from causalzoo.formats.formula_injection import defuse
from causalzoo.formats.paths import FilePath, checked_extension
from causalzoo.scm.errors import DataError

DELIMITED = (".csv", ".tsv", ".txt", ".csv.gz", ".tsv.gz", ".txt.gz")
PARQUET = (".parquet", ".pq")
EXCEL_ROWS, EXCEL_COLUMNS, EXCEL_CHARACTERS = 1_048_575, 16_384, 32_767
_SLICE_ROWS = 200_000

Sink = Callable[[pa.Table], None]


class TableWriter:
    """Takes the chunks of one table. Made by `table_writer`."""

    def __init__(self, path: FilePath, sink: Sink, most_rows: float) -> None:
        self._path, self._sink, self._most_rows = path, sink, most_rows
        self.columns: list[str] | None = None
        self.rows = 0

    def write(self, frame: pd.DataFrame) -> None:
        """Add rows. A named index is written too, unless it is a reader's line or row number."""
        _check_rows(self._path, self.rows + len(frame), self._most_rows)
        if frame.index.names not in ([None], ["line"], ["row"]):
            frame = frame.reset_index(allow_duplicates=True)
        names = [str(name) for name in frame.columns]
        for twice in (name for name, count in Counter(names).items() if count > 1):
            raise DataError(f"Cannot write {self._path} with two columns called {twice!r}. Rename one.")
        if self.columns not in (None, names):
            raise DataError(f"Cannot write {self._path}: the columns changed from {self.columns} to {names}.")
        table = pa.table([_to_arrow(column) for _, column in frame.items()], names=names)
        for start in range(0, max(len(table), 1), _SLICE_ROWS):
            self._sink(table.slice(start, _SLICE_ROWS))
        self.columns, self.rows = names, self.rows + len(frame)


@contextlib.contextmanager
def table_writer(path: FilePath, rows: int = 0) -> Iterator[TableWriter]:
    """A writer whose file appears only once the block ends without an error.

    A path that cannot be written is refused on entry. So is a workbook too short for `rows`, if given.
    """
    kind = checked_extension(path, (*DELIMITED, ".xlsx", *PARQUET), "write a table to")
    most_rows = EXCEL_ROWS if kind == ".xlsx" else math.inf
    _check_rows(path, rows, most_rows)
    open_sink = _text_sink if kind in DELIMITED else _parquet_sink if kind in PARQUET else _excel_sink
    with atomic_path(path) as scratch, open_sink(scratch, kind) as sink:
        writer = TableWriter(path, sink, most_rows)
        yield writer
        if writer.columns is None:
            writer.write(pd.DataFrame())


def write_table(frame: pd.DataFrame, path: FilePath) -> None:
    """Write a whole table in the format that the extension names."""
    with table_writer(path, len(frame)) as writer:
        writer.write(frame)


def _check_rows(path: FilePath, rows: int, most_rows: float) -> None:
    if rows > most_rows:
        raise DataError(
            f"Cannot write {rows:,} rows to {path}: an Excel sheet holds {most_rows:,} under its header. "
            "Write a .csv or .parquet file instead."
        )


def _to_arrow(column: pd.Series) -> pa.Array:
    """The column in its own type where Arrow has one, and otherwise as text."""
    try:
        cells = pa.array(column, from_pandas=True)
        kind = cells.type.value_type if pa.types.is_dictionary(cells.type) else cells.type
        if not (pa.types.is_null(kind) or isinstance(kind, pa.BaseExtensionType)):
            return cells.combine_chunks() if isinstance(cells, pa.ChunkedArray) else cells
    except (pa.ArrowException, OverflowError):
        pass
    blanks = column.isna().tolist()
    return pa.array([None if blank else str(cell) for cell, blank in zip(column, blanks, strict=True)], "str")


@contextlib.contextmanager
def _text_sink(path: Path, kind: str) -> Iterator[Sink]:
    separator = "," if kind.startswith(".csv") else "\t"
    started = False

    def write(table: pa.Table) -> None:
        nonlocal started
        if not started:
            header = io.StringIO()
            names = defuse(pa.array(table.column_names, pa.string())).to_pylist()
            csv.writer(header, delimiter=separator).writerow(names)
            file.write(header.getvalue().removesuffix("\r\n").encode() + b"\n")
            started = True
        if len(table):
            file.write(_as_lines(table, separator))

    # The fastest level takes a fraction of the default's time, for a slightly larger file.
    with (
        path.open("wb") as raw,
        gzip.GzipFile("", "wb", 1, raw, mtime=0) if kind.endswith(".gz") else raw as file,
    ):
        yield write


def _as_lines(table: pa.Table, separator: str) -> pa.Buffer:
    columns = [_spreadsheet_safe(column.combine_chunks()) for column in table.columns]
    # A lone blank is written as "", since an empty line is not taken for a row.
    if lone_blanks := len(columns) == 1 and columns[0].null_count > 0:
        columns = [columns[0].cast(pa.large_string()).fill_null("")]
    table = pa.table(columns, names=table.column_names)

    def render(quoting: str) -> pa.Buffer:
        lines = pa.BufferOutputStream()
        options = pyarrow.csv.WriteOptions(include_header=False, delimiter=separator, quoting_style=quoting)
        pyarrow.csv.write_csv(table, lines, options)
        return lines.getvalue()

    # Arrow quotes every string or none, and refuses the second when a value needs quotes.
    if not lone_blanks:
        with contextlib.suppress(pa.ArrowInvalid):
            return render("none")
    return render("needed")


def _spreadsheet_safe(cells: pa.Array) -> pa.Array:
    kind = cells.type
    if pa.types.is_dictionary(kind):
        return _spreadsheet_safe(cells.dictionary).take(cells.indices)
    if pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind):
        return cells
    if pa.types.is_nested(kind) or pa.types.is_binary(kind) or pa.types.is_duration(kind):
        cells = pa.array([None if cell is None else str(cell) for cell in cells.to_pylist()], pa.string())
    return defuse(cells.cast(pa.large_string()))


@contextlib.contextmanager
def _parquet_sink(path: Path, kind: str) -> Iterator[Sink]:
    import pyarrow.parquet as pq

    file = None

    def write(table: pa.Table) -> None:
        nonlocal file
        if file is None:
            file = stack.enter_context(pq.ParquetWriter(path, table.schema))
        try:
            table = table.cast(file.schema)
        except pa.ArrowException as error:
            raise DataError(
                f"A column changed its type between chunks ({error}), which Parquet cannot hold. "
                "Give it one type, or write a .csv file."
            ) from None
        file.write_table(table)

    with contextlib.ExitStack() as stack:
        yield write


@contextlib.contextmanager
def _excel_sink(path: Path, kind: str) -> Iterator[Sink]:
    import xlsxwriter

    done = 0

    def write(table: pa.Table) -> None:
        nonlocal done
        if table.num_columns > EXCEL_COLUMNS:
            raise DataError(f"An Excel sheet holds {EXCEL_COLUMNS:,} columns. Write a .csv file instead.")
        header = [] if done else [table.column_names]
        for row in (*header, *zip(*(column.to_pylist() for column in table.columns), strict=True)):
            for position, cell in enumerate(row):
                if cell is not None:
                    _write_cell(sheet, done, position, cell)
            done += 1

    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as spool:
        book = xlsxwriter.Workbook(path, {"constant_memory": True, "tmpdir": spool, "use_zip64": True})
        sheet = book.add_worksheet()
        sheet.freeze_panes(1, 0)
        try:
            yield write
            book.close()
        except xlsxwriter.exceptions.FileCreateError as error:
            raise error.args[0] from None
        finally:
            sheet.row_data_fh.close()


def _write_cell(sheet: Any, row: int, column: int, cell: object) -> None:
    if isinstance(cell, bool):
        sheet.write_boolean(row, column, cell)
    # Excel keeps 15 digits, which would change a longer id.
    elif (isinstance(cell, float) and math.isfinite(cell)) or (isinstance(cell, int) and abs(cell) < 10**15):
        sheet.write_number(row, column, cell)
    elif len(text := str(cell)) > EXCEL_CHARACTERS:
        raise DataError(
            f"Row {row + 1}, column {column + 1} has {len(text):,} characters, and an Excel cell holds "
            f"{EXCEL_CHARACTERS:,}. Write a .csv or .parquet file instead."
        )
    elif text.startswith("<r>") and text.endswith("</r>"):
        # XlsxWriter would copy such a string into the sheet as raw XML.
        sheet.write_rich_string(row, column, text[:1], text[1:2], text[2:])
    else:
        sheet.write_string(row, column, text)
