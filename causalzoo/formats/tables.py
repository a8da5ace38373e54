"""Tables in files: CSV and its relatives, Excel, Parquet, Stata, SAS and SPSS, chosen by the extension."""

import math
from collections.abc import Generator, Iterable, Iterator

import pandas as pd

from causalzoo.formats.columns import name_key
from causalzoo.formats.paths import FilePath, checked_extension, encoding_of, in_encoding, reading
from causalzoo.formats.writers import DELIMITED, PARQUET, table_writer, write_table
from causalzoo.progress import watched
from causalzoo.scm.errors import DataError

__all__ = ["read_chunks", "read_table", "table_writer", "write_table"]

_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_STATISTICAL = (".dta", ".sav", ".zsav", ".por", ".sas7bdat", ".xpt")


@watched
def read_table(path: FilePath, expected: Iterable[str] = (), encoding: str | None = None) -> pd.DataFrame:
    """A whole file. See `read_chunks`."""
    blocks = list(_blocks(in_encoding(path, encoding), expected))
    frame = pd.concat([block for block in blocks if len(block)] or blocks[:1])
    frame.attrs = {key: value for key, value in blocks[0].attrs.items() if key != "progress"}
    return frame


def read_chunks(
    path: FilePath, expected: Iterable[str] = (), rows: int = 100_000, encoding: str | None = None
) -> Generator[pd.DataFrame, None, None]:
    """A file in pieces of at most `rows` rows. A table with no rows gives one empty piece.

    `expected` holds the model's variable names, which help to find the header, the separator and the sheet.
    The cells of a text file stay text, and an empty one is missing. The index is the line or row at which a
    person finds the case in the file. `attrs["decimal"]` is the file's decimal mark, which the encoders in
    `columns` honour, and `attrs["progress"]` is roughly the share of the file read so far. Text is UTF-8
    unless `encoding` names another.
    """
    if rows < 1:
        raise DataError(f"A chunk cannot have {rows} rows. Ask for 1 or more.")
    before, started = 0.0, False
    for block in _blocks(in_encoding(path, encoding), expected):
        after = block.attrs["progress"]
        size = math.ceil(len(block) / math.ceil(len(block) / rows)) if len(block) else 1  # no small rest
        for start in range(0, len(block), size):
            chunk = block.iloc[start : start + size]
            chunk.attrs["progress"] = after - (after - before) * (1 - (start + len(chunk)) / len(block))
            started = True
            yield chunk
        before = after
    if not started:
        yield block


def _blocks(path: FilePath, expected: Iterable[str]) -> Iterator[pd.DataFrame]:
    kind = checked_extension(path, (*DELIMITED, *_WORKBOOKS, *PARQUET, *_STATISTICAL), "read a table from")
    keys, encoding = frozenset(map(name_key, expected)), encoding_of(path)
    # Each reader loads a library that the others do not need.
    with reading(path) as file:
        if kind in DELIMITED:
            from causalzoo.formats.delimited import read_delimited

            yield from read_delimited(file, keys, encoding)
        elif kind in PARQUET:
            from causalzoo.formats.parquet import read_parquet

            yield from read_parquet(file, keys)
        elif kind in _STATISTICAL:
            from causalzoo.formats.statistical import read_statistical

            yield read_statistical(file, encoding)
        else:
            from causalzoo.formats.workbooks import read_workbook

            yield from read_workbook(file, keys)
